"""Matrix products, on the cube cores."""

from __future__ import annotations

import math
from typing import Annotated, Any, NamedTuple

import pyasc
from pyasc import (
    Attr,
    CubeFormat,
    GlobalAddress,
    Input,
    MatmulType,
    Operator,
    Output,
    TCubeTiling,
    TensorSpec,
    TPosition,
)
from pyasc.operators.specs import transposed
from pyasc.templates.stages import global_tensor

from .casting import cast
from .tiles import FLOATS

_LARGEST_PART, _SMALLEST_PART = 256, 32  # rows or columns of C that a core takes at a time
_FEW_ROWS = 8  # which take as long as reading B does
_WIDEST_PART, _SHORTEST_RUN = 4096, 512  # for those: memory is quicker in long runs
_ENOUGH_PARTS, _WORTH_SHARING = 8, 2**20  # the latter in multiply-adds


class BatchAxis(NamedTuple):
    """A step is the number of matrices between neighbours along the axis: 0 where the operand is broadcast."""

    length: int
    step_a: int
    step_b: int


def _sum_dtype(dtype: Any) -> Any:
    return pyasc.int32 if dtype == pyasc.int8 else pyasc.float32


@pyasc.kernel(cube_only=True)
def matmul_kernel(
    a: GlobalAddress,
    b: GlobalAddress,
    bias: GlobalAddress | None,
    c: GlobalAddress,
    tiling: TCubeTiling,
    axes: tuple[BatchAxis, ...],
    parts: int,
    transpose_a: Annotated[bool, pyasc.ConstExpr] = False,
    transpose_b: Annotated[bool, pyasc.ConstExpr] = False,
) -> None:
    """The batch axes come innermost first."""
    mm = pyasc.Matmul(
        MatmulType(TPosition.GM, CubeFormat.ND, a.dtype, transpose_a),
        MatmulType(TPosition.GM, CubeFormat.ND, b.dtype, transpose_b),
        MatmulType(TPosition.GM, CubeFormat.ND, c.dtype),
        MatmulType(TPosition.GM, CubeFormat.ND, _sum_dtype(a.dtype)),
    )
    pyasc.REGIST_MATMUL_OBJ(pyasc.TPipe(), None, mm, tiling)
    m, n, k, height, width = tiling.m, tiling.n, tiling.k_a, tiling.single_core_m, tiling.single_core_n
    across, down = pyasc.ceildiv(n, width), pyasc.ceildiv(m, height)
    block, blocks = pyasc.GetBlockIdx(), pyasc.GetBlockNum()
    for part in range(parts * block // blocks, parts * (block + 1) // blocks):
        matrix, place = divmod(part, down * across)
        row, column = place // across * height, place % across * width
        rest, matrix_a, matrix_b = matrix, 0, 0
        for axis in axes:
            rest, index = divmod(rest, axis.length)
            matrix_a, matrix_b = matrix_a + index * axis.step_a, matrix_b + index * axis.step_b
        mm.SetTail(min(height, m - row), min(width, n - column))
        mm.SetTensorA(global_tensor(a + matrix_a * m * k + row * (1 if transpose_a else k)), transpose_a)
        mm.SetTensorB(global_tensor(b + matrix_b * k * n + column * (k if transpose_b else 1)), transpose_b)
        if bias is not None:
            mm.SetBias(global_tensor(bias + column))
        mm.IterateAll(global_tensor(c + (matrix * m + row) * n + column))
    mm.End()


def _batches(a: TensorSpec, b: TensorSpec) -> list[tuple[int, int]]:
    """The lengths of each batch axis in both, innermost first."""
    axes = range(3, max(a.ndim, b.ndim) + 1)
    return [(a.shape[-axis] if axis <= a.ndim else 1, b.shape[-axis] if axis <= b.ndim else 1) for axis in axes]


def _as_multiplied(name: str, x: TensorSpec, transpose: bool) -> TensorSpec:
    if transpose and x.ndim < 2:
        raise ValueError(f"transpose_{name} needs a matrix, but the shape of {name} is {x.shape}")
    return transposed(x) if transpose else x


def _infer(
    a: TensorSpec, b: TensorSpec, bias: TensorSpec | None, transpose_a: bool, transpose_b: bool
) -> tuple[int, ...]:
    a, b = _as_multiplied("a", a, transpose_a), _as_multiplied("b", b, transpose_b)
    if not a.ndim or not b.ndim or a.shape[-1] != b.shape[-min(2, b.ndim)]:
        raise ValueError(f"the rows of a must be as long as the columns of b: the shapes are {a.shape} and {b.shape}")
    if any(in_a != in_b and in_a != 1 and in_b != 1 for in_a, in_b in _batches(a, b)):
        raise ValueError(f"the batch axes of a and b do not broadcast: the shapes are {a.shape} and {b.shape}")
    columns = b.shape[-1:] if b.ndim > 1 else ()
    if bias is not None and bias.shape != (columns or (1,)):
        raise ValueError(f"bias must have one value per column of b, shape {columns or (1,)}, not {bias.shape}")
    if bias is not None and (bias.dtype is pyasc.int32) != (a.dtype is pyasc.int8):
        raise ValueError(
            f"bias must be int32 for int8 matrices, and a float for others: not {bias.dtype} for {a.dtype}"
        )
    return (*[in_b if in_a == 1 else in_a for in_a, in_b in reversed(_batches(a, b))], *a.shape[-2:-1], *columns)


def _split(matrices: int, m: int, n: int, k: int, transpose_b: bool) -> tuple[int, int, int]:
    """The height and width of the parts of C, and their number. They are nearly equal."""
    widest, unit = (_LARGEST_PART, _SMALLEST_PART) if m > _FEW_ROWS else (_WIDEST_PART, 2 * _SMALLEST_PART)
    down, across = pyasc.ceildiv(m, _LARGEST_PART), pyasc.ceildiv(n, widest)
    while True:
        height = min(m, pyasc.align_up(pyasc.ceildiv(m, down), 16))
        width = pyasc.align_up(pyasc.ceildiv(n, across), unit)
        parts = matrices * pyasc.ceildiv(m, height) * pyasc.ceildiv(n, width)
        is_small = max(height, width) <= unit or max(height, _FEW_ROWS) * width * k <= _WORTH_SHARING
        has_short_runs = m <= _FEW_ROWS and not transpose_b and width < 2 * _SHORTEST_RUN
        if parts >= (2 if has_short_runs else _ENOUGH_PARTS) or is_small:
            return height, min(n, width), parts
        down, across = (2 * down, across) if height > width else (down, 2 * across)


def _tile(
    plan: Any,
    a: TensorSpec,
    b: TensorSpec,
    bias: TensorSpec | None,
    c: TensorSpec,
    transpose_a: bool,
    transpose_b: bool,
) -> None:
    left, right = _as_multiplied("a", a, transpose_a).shape, _as_multiplied("b", b, transpose_b).shape
    m, n, k = math.prod(left[-2:-1]), right[-1] if b.ndim > 1 else 1, left[-1]
    axes, count_a, count_b = [], 1, 1
    for in_a, in_b in _batches(a, b):
        axes.append(BatchAxis(max(in_a, in_b), count_a * (in_a > 1), count_b * (in_b > 1)))
        count_a, count_b = count_a * in_a, count_b * in_b
    if count_b == 1 and (count_a == 1 or not transpose_a):  # one tall matrix
        m, axes = m * count_a, []
    if n == 1 and not axes and bias is None:  # a row times a matrix is quicker, and has the same bits
        a, b, m, n, transpose_a, transpose_b = b, a, 1, m, False, not transpose_a
    height, width, parts = _split(c.size // (m * n), m, n, k, transpose_b)
    if bias is not None and bias.dtype is not _sum_dtype(a.dtype):
        narrow, bias = bias, plan.workspace(bias.shape, pyasc.float32)
        plan.call(cast, narrow, pyasc.float32, out=bias)
    blocks = min(parts, plan.platform.aic_cores)
    tiling = TCubeTiling(blocks, m, n, k, k, height, width, k, base_m=128, base_n=128, base_k=64, is_bias=1)
    plan.launch(matmul_kernel, blocks, a, b, bias, c, tiling, tuple(axes), parts, transpose_a, transpose_b)


matmul = Operator(
    "MatMul",
    inputs=[
        Input("a", [*FLOATS, pyasc.int8], transposed_by="transpose_a"),
        Input("b", [*FLOATS, pyasc.int8], transposed_by="transpose_b"),
        Input("bias", {*FLOATS, pyasc.int32}, optional=True),
    ],
    outputs=[Output("c", [*FLOATS, pyasc.int32])],
    attrs=[Attr("transpose_a", bool, False), Attr("transpose_b", bool, False)],
    infer=_infer,
    tiling=_tile,
    doc="a @ b + bias, with NumPy's rules for vectors and batches. The bias has one value per column. "
    "int8 gives int32. transpose_a and transpose_b swap the last two axes of an operand first. Neither they nor a "
    "transposed view make a copy.",
)

"""Loading and filling L0A and L0B."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ...chip.table import BLOCK_BYTES, GM, L0A, L0B, L1, Space
from ...errors import CompileError
from ...ir import ops
from ...ir.dtypes import bfloat16, float32, half, int4, int8, int16, int32, uint8, uint16, uint32
from ...ir.expr import Scalar
from ...ir.memory import Access, per_block
from ...ir.reordering import Transpose
from ...ir.statements import Map
from .. import checks
from ..builder import Struct, emit, instruction, instruction_name, require, use_pipe
from ..memory.transfer import sides, transfer
from ..memory.workspace import InitGlobalMemory
from ..scalars import for_each
from ..tensors import GlobalTensor, LocalTensor, in_local
from .fractals import FRACTAL_BYTES, ROWS, U8, U16, at, cube_instruction, movable, numbers, scratch, switches, when
from .windows import IsResetLoad3dConfig, LoadData3DParamsV2, load_windows

_WIDE = (half, bfloat16, int16, uint16, float32, int32, uint32)
_DTYPES = (int4, int8, uint8, *_WIDE)
_FROM_L1 = ((L1, L0A), (L1, L0B))
_SQUARE_OF_PAIRS = BLOCK_BYTES * BLOCK_BYTES
_NIBBLES = Space("transposed pairs", 2 * U8 * _SQUARE_OF_PAIRS, temporary=True)


@dataclass(eq=False)
class LoadData2DParams(Struct):
    """`repeat_times` fractals from number `start_index`. `src_stride` is start to start, and `dst_gap` is a gap, both
    in fractals. `if_transpose` transposes each. From GM to L1, `addr_mode=1` walks backwards."""

    start_index: Scalar = 0
    repeat_times: Scalar = 0
    src_stride: Scalar = 0
    sid: Scalar = 0
    dst_gap: Scalar = 0
    if_transpose: Scalar = False
    addr_mode: Scalar = 0


LoadData2dParams = LoadData2DParams


@dataclass(eq=False)
class LoadData2dTransposeParams(Struct):
    """`start_index` and `src_stride` count squares. In fractals, `dst_gap` is the gap after a square's first one up to
    the next square, and `dst_frac_gap` that between a square's own."""

    start_index: Scalar = 0
    repeat_times: Scalar = 0
    src_stride: Scalar = 0
    dst_gap: Scalar = 0
    dst_frac_gap: Scalar = 0
    addr_mode: Scalar = 0


@dataclass(eq=False)
class InitConstValueParams(Struct):
    """`repeat_times` runs of `block_num` units, `dst_gap` apart. A unit is 32 bytes in L1, and 512 in L0A or L0B."""

    repeat_times: Scalar = 0
    block_num: Scalar = 0
    dst_gap: Scalar = 0
    init_value: Scalar = 0


@cube_instruction("MTE1, or MTE2 from GM", _DTYPES)
def LoadData(dst: LocalTensor, src: Any, params: Any, config: IsResetLoad3dConfig | None = None) -> None:
    """With `LoadData2DParams`, moves whole fractals from L1 to L0A or L0B, or from GM to any of the three. With
    `LoadData3DParamsV2`, moves a window of the im2col matrix of an image in L1."""
    is_3d = isinstance(params, LoadData3DParamsV2) or (checks.is_braces(params) and len(params) > 7)
    target, source = sides(dst, src, _FROM_L1 if is_3d else (*_FROM_L1, (GM, L1), (GM, L0A), (GM, L0B)))
    checks.supported(checks.same_dtype(dst=dst, src=src), _DTYPES[source.span.space is GM :])
    if is_3d:
        load_windows(target, source, checks.expect(params, LoadData3DParamsV2, "params"), config)
    else:
        _load_fractals(movable(target), movable(source), checks.expect(params, LoadData2DParams, "params"))


def _load_fractals(dst: Access, src: Access, params: LoadData2DParams) -> None:
    first, count, stride, gap = numbers(params, start_index=U16, repeat_times=U8, src_stride=U16, dst_gap=U16)
    transposes, is_backwards = switches(params, "if_transpose", "addr_mode")
    dst_step, src_step, length = (1 + gap) * FRACTAL_BYTES, stride * FRACTAL_BYTES, ROWS * per_block(dst.dtype)
    src = at(src, first * FRACTAL_BYTES)

    def forwards() -> None:
        transfer((count, length), at(dst, 0, dst_step), at(src, 0, src_step))

    def backwards() -> None:
        for_each(count, lambda step: transfer((length,), at(dst, step * dst_step), at(src, -step * src_step)))

    if dst.dtype.bits == 16 and src.span.space is L1:
        when(transposes, lambda: _transpose_squares(dst, src, count, dst_step, src_step, 0), forwards)
        return
    require(
        ops.not_(transposes),
        "field-overflow",
        "LoadData: if_transpose needs a 16-bit type and a source in L1: use LoadDataWithTranspose",
    )
    when(dst.span.space is L1 and is_backwards, backwards, forwards)


def _transpose_squares(
    dst: Access, src: Access, count: Scalar, dst_step: Scalar, src_step: Scalar, fractal_step: Scalar
) -> None:
    """A square's fractals lie one below the other if the type is narrow, and side by side if it is wide."""
    c0 = per_block(dst.dtype)
    side, width = max(ROWS, c0), min(ROWS, c0)
    for row in range(0, side, width):
        for column in range(0, side, c0):
            to = (row // ROWS + column // c0) * fractal_step + row % ROWS * BLOCK_BYTES
            start = row // c0 * FRACTAL_BYTES + column * BLOCK_BYTES + src.nbytes(row % c0)
            emit(
                Transpose((count, c0, width), at(dst, to, dst_step, BLOCK_BYTES), at(src, start, src_step, BLOCK_BYTES))
            )


def _transpose_nibbles(
    dst: Access, src: Access, count: Scalar, dst_step: Scalar, src_step: Scalar, fractal_step: Scalar
) -> None:
    """The even and the odd rows are transposed as bytes. Their low halves then make the even rows of the result."""
    dst, src, block = dst._replace(dtype=uint8), src._replace(dtype=uint8), BLOCK_BYTES
    planes = [at(scratch(_NIBBLES, uint8), plane * U8 * _SQUARE_OF_PAIRS) for plane in (0, 1)]
    for parity, plane in enumerate(planes):
        rows = at(src, parity * block, src_step, 2 * block)
        emit(Transpose((count, block, block), at(plane, 0, _SQUARE_OF_PAIRS, block), rows))
    even, odd = ops.operand(0, uint8), ops.operand(1, uint8)
    sources = tuple(at(plane, 0, _SQUARE_OF_PAIRS, ROWS // 2 * block, block) for plane in planes)
    for parity, value in enumerate((even & 15 | odd << 4, even >> 4 | odd & 240)):
        emit(
            Map(
                (count, 4, ROWS // 2, block), at(dst, parity * block, dst_step, fractal_step, 2 * block), value, sources
            )
        )


@cube_instruction("MTE1", _DTYPES)
def LoadDataWithTranspose(dst: LocalTensor, src: LocalTensor, params: LoadData2dTransposeParams) -> None:
    """Moves squares from L1 to L0A or L0B, and transposes each. A square is one fractal of a 16-bit type, two of an
    8-bit or a 32-bit one, and four of int4, which goes to L0B only."""
    target, source = sides(dst, src, _FROM_L1)
    dtype = checks.supported(checks.same_dtype(dst=dst, src=src), _DTYPES[target.span.space is L0A :])
    first, count, stride, gap, fractal_gap = numbers(
        checks.expect(params, LoadData2dTransposeParams, "params"),
        start_index=U16,
        repeat_times=U8,
        src_stride=U16,
        dst_gap=U16,
        dst_frac_gap=U16,
    )
    square = source.nbytes(max(ROWS, per_block(dtype)) ** 2)
    steps = (1 + gap) * FRACTAL_BYTES, stride * square, (1 + fractal_gap) * FRACTAL_BYTES
    (_transpose_nibbles if dtype is int4 else _transpose_squares)(target, at(source, first * square), count, *steps)


@cube_instruction("MTE2 in L1, and MTE1 in L0", _WIDE)
def InitConstValue(dst: LocalTensor, init_const_value_params: InitConstValueParams) -> None:
    """Sets runs of L1, L0A or L0B to one value."""
    target = in_local(dst, "dst", (L1, L0A, L0B))
    params, dtype = checks.expect(init_const_value_params, InitConstValueParams, "params"), target.dtype
    count, length, gap = numbers(params, repeat_times=32767, block_num=32767, dst_gap=32767)
    unit, value = target.span.space.alignment, checks.scalar(params.init_value, "init_value")
    use_pipe("MTE2" if target.span.space is L1 else "MTE1")
    shape = count, length * (unit // checks.supported(dtype, _WIDE).itemsize)
    emit(Map(shape, at(target, 0, (length + gap) * unit), ops.splat(value, dtype)))


@instruction("MTE3 in GM, MTE2 in L1, and MTE1 in L0", _WIDE)
def Fill(
    dst: Any = None, params: Any = None, value: Scalar = None, *, gm_workspace_addr: Any = None, size: Scalar = None
) -> None:
    """`Fill(local, params)` is `InitConstValue`, and `Fill(gm, size, value)` is `InitGlobalMemory`."""
    dst, params = gm_workspace_addr if dst is None else dst, size if params is None else params
    if isinstance(dst, LocalTensor) and value is None:
        InitConstValue(dst, params)
    else:
        use_pipe("MTE3")
        InitGlobalMemory(checks.expect(dst, GlobalTensor, "with a size and a value, dst"), params, value)


@dataclass(eq=False)
class LoadDataRepeatParam(Struct):
    """How often a 3D load repeats. Only once is supported."""

    repeat_stride: Scalar = 0
    repeat_time: Scalar = 1
    repeat_mode: Scalar = 0


def _only(value: Any, neutral: int, name: str, instead: str) -> None:
    holds = checks.integer(value, name) == neutral
    message = f"{instruction_name()} is not supported with a {name} other than {neutral}: {instead}"
    if holds is False:
        raise CompileError(message)
    require(holds, "field-overflow", message)


@cube_instruction()
def SetLoadDataRepeat(repeat_params: LoadDataRepeatParam) -> None:
    """Accepts a single repeat, which changes nothing."""
    times = checks.expect(repeat_params, LoadDataRepeatParam, "repeat_params").repeat_time
    _only(times, 1, "repeat_time", "call LoadData in a loop")


@cube_instruction()
def SetLoadDataBoundary(boundary_value: Scalar) -> None:
    """Accepts 0, which means that L1 is no ring buffer."""
    _only(boundary_value, 0, "boundary_value", "split the load where it would wrap round")

"""`Mmad`: the product of fractal matrices in L0."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from enum import IntEnum
from typing import Any

from ...chip.table import BIAS, BLOCK_BYTES, L0A, L0B, L0C, PipeID, Space
from ...errors import CompileError
from ...ir import events, ops
from ...ir.dtypes import bfloat16, float32, half, int4, int8, int32, uint32
from ...ir.expr import Scalar
from ...ir.memory import Access, per_block, whole
from ...ir.product import ROW_ALIGNMENT, Multiply
from ...ir.statements import Copy, Map
from .. import checks
from ..builder import Register, Struct, emit, note, require
from ..tensors import LocalTensor, in_local
from .fractals import (
    FRACTAL_BYTES,
    ROWS,
    at,
    cube_instruction,
    movable,
    numbers,
    require_fit,
    scratch,
    switches,
    up,
    when,
)
from .sums import STRIP_COLUMNS, in_strips, unit_flags

_DTYPES = (half, bfloat16, float32, int8, int4)
_LONGEST = 4095
_SELF_ORDERING = 10  # fractals of C, from which on the next Mmad needs no barrier
_HF32_DROPPED = 12  # bits of a float32's fraction
_IS_HF32, _TIES_AWAY = Register("is_hf32", False), Register("hf32_ties_away", False)
_LEFT, _RIGHT = (Space(f"Mmad's {side}", L0A.nbytes, temporary=True) for side in ("left", "right"))
_SUMS = Space("Mmad's sums", 2 * L0C.nbytes, temporary=True)


@dataclass(eq=False)
class MmadParams(Struct):
    """The sums start at zero if `cmatrix_init_val`, else at the bias table if `cmatrix_source`, and else at dst.
    `k_direction_align` says that a float32 A is padded to 16 columns. The last four fields are ignored."""

    m: Scalar = 0
    n: Scalar = 0
    k: Scalar = 0
    unit_flag: Scalar = 0
    cmatrix_source: Scalar = False
    cmatrix_init_val: Scalar = True
    _: KW_ONLY
    k_direction_align: Scalar = False
    is_bias: Scalar = False
    fm_offset: Scalar = 0
    en_ssparse: Scalar = False
    en_winograd_a: Scalar = False
    en_winograd_b: Scalar = False


@cube_instruction("M", _DTYPES)
def Mmad(dst: LocalTensor, fm: LocalTensor, filter: LocalTensor, bias: Any = None, params: Any = None) -> None:
    """`Mmad(dst, fm, filter, params)` multiplies `fm` (m x k, ZZ, in L0A) by `filter` (k x n, ZN, in L0B) into `dst`
    (NZ, in L0C, float32 or int32). With a `bias` in the bias table before `params`, the sums start there, provided that
    `cmatrix_init_val` is False. With m = 1, `fm` is k contiguous elements."""
    bias, params = (None, bias) if params is None else (bias, params)
    params = checks.expect(params, MmadParams, "params")
    c, a, b = in_local(dst, "dst", (L0C,)), in_local(fm, "fm", (L0A,)), in_local(filter, "filter", (L0B,))
    dtype = checks.supported(checks.same_dtype(fm=fm, filter=filter), _DTYPES)
    if c.dtype is not (wanted := float32 if dtype.kind == "f" else int32):
        raise CompileError(f"Mmad: the sums of {dtype} are {wanted}, but dst is {c.dtype}")
    m, n, k = numbers(params, m=_LONGEST, n=_LONGEST, k=_LONGEST)
    clears, from_table, is_bias, is_padded = switches(
        params, "cmatrix_init_val", "cmatrix_source", "is_bias", "k_direction_align"
    )
    if bias is None:
        row, clears = Access(whole(BIAS), c.dtype, name="the bias table"), ops.and_(clears, ops.not_(is_bias))
    else:
        row = in_local(bias, "bias", (BIAS, L0C))
        from_table = row.span.space is BIAS
        checks.same_dtype(dst=dst, bias=bias)
    if dtype is int4:
        require(k % 2 == 0, "field-overflow", "Mmad: with int4, k must be even, not {}", k)
        require(ops.or_(clears, ops.not_(from_table)), "field-overflow", "Mmad: int4 takes no bias")
    # Whole fractals of C are computed. With no rows, none of the primitives does anything.
    rows = ops.select(ops.and_(n > 0, k > 0), ops.select(m == 1, 1, up(m)), 0)
    columns, depth = up(n), up(k, per_block(dtype))
    require_fit(c.nbytes(up(rows) * columns), c)
    require_fit(a.nbytes(rows * depth), a)
    sums, c = scratch(_SUMS, c.dtype, c.nbytes(up(n, ROW_ALIGNMENT))), in_strips(c, up(m))
    shape, same = (rows, columns), ops.operand(0, c.dtype)

    def start() -> None:
        when(
            from_table,
            lambda: emit(Map(shape, sums, same, (at(row, 0, 0),))),
            lambda: emit(Map(shape, sums, same, (c,))),
        )

    with unit_flags(params.unit_flag, c, shape, is_mmad=True):
        when(clears, lambda: emit(Map(shape, sums, ops.splat(0, c.dtype))), start)
        pitch = a.nbytes(ROWS * ops.select(dtype is float32 and is_padded, up(k), depth))
        _multiply(sums, _as_strips(a, rows, depth, pitch), b, (rows, columns, k))
        emit(Map((columns // STRIP_COLUMNS, rows, STRIP_COLUMNS), _by_strips(c), same, (_by_strips(sums),)))
    when(m // ROWS * (n // ROWS) >= _SELF_ORDERING, lambda: note(events.Barrier(PipeID.PIPE_M)))


def _by_strips(sums: Access) -> Access:
    """A strip at a time. Along a row, the strips of L0C would all fall in one set of the CPU's cache."""
    step = sums.group_stride if sums.group else sums.nbytes(STRIP_COLUMNS)
    return sums._replace(strides=(step, *sums.strides), group=0, group_stride=0)


def _as_strips(a: Access, rows: Scalar, depth: Scalar, pitch: Scalar) -> Access:
    """A copy of a ZZ matrix in NZ, whose rows are evenly spaced. `pitch` is the bytes of a row of fractals."""
    c0, source = per_block(a.dtype), movable(a)
    height, strip = ops.minimum(rows, ROWS), rows * BLOCK_BYTES
    emit(
        Copy(
            (up(rows) // ROWS, depth // c0, height * per_block(source.dtype)),
            scratch(_LEFT, source.dtype, FRACTAL_BYTES, strip),
            at(source, 0, pitch, height * BLOCK_BYTES),
        )
    )
    return scratch(_LEFT, a.dtype, BLOCK_BYTES)._replace(group=c0, group_stride=strip, name=a.name)


def _multiply(sums: Access, a: Access, b: Access, shape: tuple[Scalar, ...]) -> None:
    """The ZN form of B is the NZ form of its transpose."""
    m, n, k = shape
    b = b._replace(strides=(BLOCK_BYTES,), group=a.group, group_stride=n * BLOCK_BYTES)

    def rounded() -> None:
        require_fit(ops.select(m > 0, b.nbytes(n * up(k, a.group)), 0), b)
        copy, value = b._replace(span=whole(_RIGHT)), _hf32(ops.operand(0, float32))
        emit(Map((m, k), a, value, (a,)))
        emit(Map((ops.select(m > 0, n, 0), k), copy, value, (b,)))
        emit(Multiply(shape, sums, a, copy, False, True))

    when(a.dtype is float32 and _IS_HF32.get(), rounded, lambda: emit(Multiply(shape, sums, a, b, False, True)))


def _hf32(x: Scalar) -> Scalar:
    bits, half_step = ops.bitcast(x, uint32), 1 << _HF32_DROPPED - 1
    tie = bits >> _HF32_DROPPED & 1 | ops.splat(ops.select(_TIES_AWAY.get(), 1, 0), uint32)
    return ops.select(x == x, ops.bitcast((bits + (half_step - 1) + tie) >> _HF32_DROPPED << _HF32_DROPPED, float32), x)


class HF32Mode(IntEnum):
    """Whether `Mmad` rounds float32 operands to 11 bits of fraction."""

    ENABLE, DISABLE = range(2)


class HF32TransMode(IntEnum):
    """How it rounds them: to nearest, with ties away from zero (NEAREST_ZERO) or to even."""

    NEAREST_ZERO, NEAREST_EVEN = range(2)


def _is_first(mode: Any, kind: type[IntEnum], name: str) -> Scalar:
    return checks.member(mode, kind, name) == 0 if isinstance(mode, IntEnum) else ops.truth(checks.scalar(mode, name))


@cube_instruction()
def SetHF32Mode(hf32_mode: Any) -> None:
    """Takes an `HF32Mode`, or True for ENABLE. It is off at first."""
    _IS_HF32.set(_is_first(hf32_mode, HF32Mode, "hf32_mode"))


@cube_instruction()
def SetHF32TransMode(trans_mode: Any) -> None:
    """Takes an `HF32TransMode`, or True for NEAREST_ZERO. It is NEAREST_EVEN at first."""
    _TIES_AWAY.set(_is_first(trans_mode, HF32TransMode, "trans_mode"))


@cube_instruction()
def SetMMLayoutTransform(mm_layout_mode: Scalar) -> None:
    """Chooses the order in which the device produces fractals, which changes no result. True is by rows."""
    checks.scalar(mm_layout_mode, "mm_layout_mode")


@cube_instruction()
def SetMMRowMajor() -> None:
    """The same as `SetMMLayoutTransform(True)`."""


@cube_instruction()
def SetMMColumnMajor() -> None:
    """The same as `SetMMLayoutTransform(False)`."""

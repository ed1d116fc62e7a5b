"""`GatherMask`: keeps some elements, and packs them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ...chip.table import BLOCK_BYTES
from ...errors import CompileError
from ...ir import ops
from ...ir.dtypes import bit, int32, integer
from ...ir.expr import Scalar, same
from ...ir.memory import MAX_LANES, Access
from ...ir.reordering import Compress
from ...ir.statements import Map, Shape
from .. import checks
from ..builder import Mutable, Register, Struct, emit, inline, instruction, synonyms
from ..dialects import cpp_order, differs
from ..tensors import LocalTensor, in_ub
from .elementwise import operands
from .enums import GatherMaskMode
from .fill import MOVABLE
from .forms import block_pitch, lanes_per_repeat, leave_raw_mask, strided
from .reducing import reduce
from .scratch import shifted


class _Default(int):
    """A value that the caller did not give."""


_LEFT_OUT = _Default(0)
_KEPT = Register("gather_mask_kept", 0)


@synonyms(repeat_time="repeat_times")
@dataclass(eq=False)
class GatherMaskParams(Struct):
    """The repeats, and the strides of the data and of the flags, in 32-byte blocks. In C++ both repeat strides
    start at 8."""

    src0_block_stride: Scalar = 1
    repeat_times: Scalar = 1
    src0_repeat_stride: Scalar = _LEFT_OUT
    src1_repeat_stride: Scalar = _LEFT_OUT

    def __setattr__(self, name: str, value: Any) -> None:
        if name.endswith("repeat_stride"):
            Mutable.__setattr__(self, f"_has_{name}", value is not _LEFT_OUT)
        super().__setattr__(name, 0 if value is _LEFT_OUT else value)


def _by_pattern(dst: Access, src: Access, pattern: Scalar, repeats: Scalar, lanes: Scalar) -> Scalar:
    """Keeps one lane in every `period`."""
    period = ops.select(pattern == 7, 1, ops.select(pattern < 3, 2, 4))
    phase = ops.select(pattern == 7, 0, ops.select(pattern < 3, pattern - 1, pattern - 3))
    dtype, kept = dst.dtype, (lanes - phase + period - 1) // period
    word, src = integer(dtype.bits, signed=False), src._replace(name="")  # unnamed, it may overlap dst
    shape: Shape = repeats, kept
    dst = dst._replace(dtype=word, strides=(kept * dtype.itemsize,))
    if ops.is_plain(period) and period * dtype.bits <= 64:  # a narrowing of whole periods
        src = src._replace(dtype=integer(period * dtype.bits, signed=False), group=src.group // period)
        if not src.group and same(src.strides[0], src.nbytes(kept)):
            shape, dst, src = (repeats * kept,), dst._replace(strides=()), src._replace(strides=())
        emit(Map(shape, dst, ops.cast(ops.operand(0, src.dtype) >> phase * dtype.bits, word), (src,)))
    else:
        byte = (ops.position() * period + phase) * dtype.itemsize
        offset = ops.position(-2) * src.strides[0] + byte // BLOCK_BYTES * block_pitch(src) + byte % BLOCK_BYTES
        table = src._replace(dtype=word, strides=(), group=0, group_stride=0)
        emit(Map(shape, dst, ops.lookup(0, offset, word), tables=(table,)))
    return repeats * kept


def _compress_row(dst: Access, src: Access, flags: Access, lanes: Scalar) -> Scalar:
    kept = ops.widen(reduce("sum", (lanes,), ops.cast(ops.operand(0, bit), int32), flags))
    emit(Compress((lanes,), dst, src, flags, (kept,)))
    return kept


@inline
def _by_flags(dst: Access, src: Access, flags: Access, flag_stride: Scalar, repeats: Scalar, lanes: Scalar) -> Scalar:
    total = 0
    for repeat in range(repeats):
        row, row_flags = shifted(src, repeat * src.strides[0]), shifted(flags, repeat * flag_stride)
        total += _compress_row(shifted(dst, total * dst.dtype.itemsize), row._replace(strides=()), row_flags, lanes)
    return total


@instruction("V", MOVABLE)
@cpp_order(gather_mask_mode="the variable that receives the count")
def GatherMask(
    dst: LocalTensor,
    src0: LocalTensor,
    src1_pattern: Any,
    reduce_mode: Scalar,
    mask: Scalar,
    params: GatherMaskParams,
    gather_mask_mode: GatherMaskMode = GatherMaskMode.DEFAULT,
) -> Scalar:
    """Packs the chosen elements of src0 into dst, and returns how many there are. Patterns 1 and 2 choose the even and
    the odd ones, 3 to 6 one in four, and 7 all; a tensor (uint16 for 16-bit data, else uint32) gives a bit for each.
    A repeat is 256 bytes, or with `reduce_mode` it is `mask` elements."""
    target, source = operands(MOVABLE, dst=dst, src0=src0)
    checks.member(gather_mask_mode, GatherMaskMode, "gather_mask_mode")
    params = checks.expect(params, GatherMaskParams, "params")
    block_stride, flag_stride = (
        checks.field(getattr(params, name), name, 255) for name in ("src0_block_stride", "src1_repeat_stride")
    )
    repeats, repeat_stride = (
        checks.field(getattr(params, name), name, 65535) for name in ("repeat_times", "src0_repeat_stride")
    )
    strides = ("src0_repeat_stride", "src1_repeat_stride")[: 1 + isinstance(src1_pattern, LocalTensor)]
    given = {name: getattr(params, f"_has_{name}", True) for name in strides}
    left_out = [name for name in strides if given[name] is not True]
    matters = ops.and_(repeats > 1, ops.not_(ops.all_of(*given.values())))
    differs(matters, f"{' and '.join(left_out)} would be 0", "8", *left_out)
    source, mask = strided(source, block_stride, repeat_stride), checks.integer(mask, "mask")
    lanes = ops.select(checks.scalar(reduce_mode, "reduce_mode"), mask, lanes_per_repeat(dst.dtype))
    lanes = ops.clamp(checks.field(lanes, "mask", 2**32 - 1), 0, MAX_LANES)
    if isinstance(src1_pattern, LocalTensor):
        flags, wanted = in_ub(src1_pattern, "src1_pattern"), integer(dst.dtype.bits, signed=False)
        if flags.dtype is not wanted:
            raise CompileError(
                f"GatherMask: for {dst.dtype} data src1_pattern must be {wanted}, not {flags.dtype}: ReinterpretCast it"
            )
        kept = _by_flags(target, source, flags._replace(dtype=bit), BLOCK_BYTES * flag_stride, repeats, lanes)
    else:
        kept = _by_pattern(target, source, checks.field(src1_pattern, "src1_pattern", 7, low=1), repeats, lanes)
    leave_raw_mask(mask)
    _KEPT.set(kept)
    return kept


@instruction()
def GetGatherMaskRemainCount() -> Scalar:
    """The number of elements that the latest `GatherMask` kept."""
    return _KEPT.get()

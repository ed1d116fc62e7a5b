"""Instructions that fill a tensor: with a scalar, with a block for each element, or with a ramp."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ...chip.table import BLOCK_BYTES, REPEAT_BYTES
from ...ir import ops
from ...ir.dtypes import DType, bfloat16, float16, float32, int16, int32, uint16, uint32
from ...ir.expr import Expr, Scalar
from ...ir.memory import Access, per_block
from ...ir.statements import Map
from .. import checks
from ..builder import Struct, emit, inline, instruction
from ..tensors import LocalTensor, in_ub
from .arithmetic import NUMBERS
from .elementwise import operands, scalar_operand
from .forms import MAX_REPEATS, Selection, dense, lanes_per_repeat, map_lanes, pieces, rectangles, strided
from .params import Tail, require_distinct_blocks
from .saturation import float_steps
from .scratch import VALUES, broadcast, private, shifted

MOVABLE = (float16, bfloat16, float32, int16, uint16, int32, uint32)


@dataclass(eq=False)
class BrcbRepeatParams(Struct):
    """The destination's strides, in 32-byte blocks."""

    dst_blk_stride: Scalar = 1
    dst_rep_stride: Scalar = 8


def _destination(dst: Access, tail: Tail, names: tuple[str, str]) -> tuple[Selection, Access]:
    selection = tail.select(lanes_per_repeat(dst.dtype))
    if tail.is_counted:
        return selection, dense(dst, selection.lanes)
    block_stride = checks.field(tail.repeat_params[0], names[0], 65535)
    require_distinct_blocks(selection, dst, block_stride)
    return selection, strided(dst, block_stride, checks.field(tail.repeat_params[1], names[1], 255))


@instruction("V", MOVABLE)
def Duplicate(
    dst: LocalTensor,
    scalar: Scalar,
    count: Any = None,
    repeat_times: Scalar = None,
    dst_block_stride: Scalar = None,
    dst_repeat_stride: Scalar = None,
    is_set_mask: bool = True,
    *,
    mask: Any = None,
) -> None:
    """Fills dst with a scalar."""
    tail = Tail.loose(count, mask, repeat_times, (dst_block_stride, dst_repeat_stride), is_set_mask)
    selection, target = _destination(operands(MOVABLE, dst=dst)[0], tail, ("dst_block_stride", "dst_repeat_stride"))
    map_lanes(selection, lambda: scalar_operand(scalar, "scalar", dst.dtype), target)


def block_rows(dst: Access, params: Any, block_limit: int) -> Access:
    """The destination of an instruction that writes eight whole blocks a repeat, over (repeat, block, lane)."""
    block_stride = ops.maximum(checks.field(params.dst_blk_stride, "dst_blk_stride", block_limit), 1)
    repeat_stride = checks.field(params.dst_rep_stride, "dst_rep_stride", 65535)
    return dst._replace(strides=(BLOCK_BYTES * repeat_stride, BLOCK_BYTES * block_stride))


@instruction("V", MOVABLE)
def Brcb(dst: LocalTensor, src0: LocalTensor, repeat_times: Scalar, repeat_params: BrcbRepeatParams) -> None:
    """Each repeat takes the next eight elements of src0, and fills one block of dst with each."""
    target, source = operands(MOVABLE, dst=dst, src0=src0)
    target = block_rows(target, checks.expect(repeat_params, BrcbRepeatParams, "repeat_params"), 65535)
    size = dst.dtype.itemsize
    emit(
        Map(
            (checks.field(repeat_times, "repeat_times", MAX_REPEATS), 8, BLOCK_BYTES // size),
            target,
            ops.operand(0, dst.dtype),
            (broadcast(source, 8 * size, size),),
        )
    )


def _first_repeat(first: Expr, dtype: DType) -> Access:
    """Builds it as the device does, each block from the one before."""
    lanes, row = per_block(dtype), private(VALUES, dtype)
    emit(Map((lanes,), row, float_steps(first + ops.cast(ops.position(), dtype))))
    previous = row._replace(strides=(BLOCK_BYTES,))
    emit(Map((7, lanes), shifted(previous, BLOCK_BYTES), float_steps(ops.operand(0, dtype) + lanes), (previous,)))
    return row


@inline
def _rounded_ramp(rows: Scalar, count: Scalar, where: Scalar, dst: Access, current: Access) -> None:
    element, lanes = ops.operand(0, dst.dtype), REPEAT_BYTES // dst.dtype.itemsize
    for row in range(rows):
        emit(Map((count,), shifted(dst, row * dst.strides[0])._replace(strides=()), element, (current,), where))
        emit(Map((lanes,), current, float_steps(element + lanes), (current,)))


@inline
def _ramp(selection: Selection, dst: Access, first: Expr, is_exact: Scalar) -> None:
    if is_exact:
        _exact_ramp(selection, dst, first)
    else:
        current = _first_repeat(first, dst.dtype)
        for part in tuple(rectangles(selection, [dst])):
            _rounded_ramp(part.rows, part.count, part.where, part.accesses[0], current)


def _exact_ramp(selection: Selection, dst: Access, first: Expr) -> None:
    for piece in pieces(selection, [dst]):
        index = ops.cast(piece.lane() + piece.repeat() * selection.lanes, float32 if dst.dtype.kind == "f" else int32)
        emit(
            Map(
                piece.shape,
                piece.accesses[0],
                ops.cast(ops.cast(first, index.dtype) + index, dst.dtype),
                (),
                piece.where,
            )
        )


@instruction("V", NUMBERS)
def CreateVecIndex(
    dst: LocalTensor,
    first_value: Scalar,
    count: Any = None,
    repeat_time: Scalar = None,
    dst_blk_stride: Scalar = None,
    dst_rep_stride: Scalar = None,
    *,
    mask: Any = None,
) -> None:
    """dst[i] = first_value + i, counting masked lanes too. Integers wrap. Floats are rounded block by block and then
    repeat by repeat, which shows only where the values are not representable."""
    dtype = checks.supported(in_ub(dst, "dst").dtype, NUMBERS)
    tail = Tail.loose(count, mask, repeat_time, (dst_blk_stride, dst_rep_stride))
    selection, target = _destination(in_ub(dst, "dst"), tail, ("dst_blk_stride", "dst_rep_stride"))
    start = dtype(checks.scalar(first_value, "first_value"))
    if dtype.kind != "f":
        _exact_ramp(selection, target, ops.splat(start, dtype))
        return
    length = ops.select(selection.counted, selection.total, selection.repeats * selection.lanes)
    is_exact = ops.and_(ops.eq(ops.trunc(start), start), abs(start) + length <= 2 ** (11 if dtype is float16 else 24))
    _ramp(selection, target, ops.splat(start, dtype), is_exact)

"""Reductions with a result for each repeat, each block or each pair of lanes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from ...chip.table import BLOCK_BYTES, REPEAT_BYTES
from ...errors import CompileError
from ...ir import ops
from ...ir.dtypes import DType, int32, integer, uint32
from ...ir.expr import Expr, Scalar, same
from ...ir.memory import Access, per_block
from ...ir.statements import Map
from .. import checks
from ..builder import current, emit, instruction
from ..tensors import LocalTensor, in_ub
from .arithmetic import FLOATS
from .elementwise import define
from .enums import ReduceOrder, ReduceType
from .forms import Rectangle, Selection, block_pitch, lanes_per_repeat, masked, rectangles, strided
from .reducing import LAST_EXTREME, LAST_INDEX, READS_RESULTS, index_if, reduce
from .saturation import float_steps
from .scratch import INDICES, VALUES, broadcast, private, shifted


class _Call(NamedTuple):
    """The arguments that all these instructions have."""

    dst: Any
    src: Any
    mask: Any
    repeats: Any
    dst_rep_stride: Any
    src_blk_stride: Any
    src_rep_stride: Any
    is_set_mask: bool

    @property
    def dtype(self) -> DType:
        in_ub(self.dst, "dst", 1), checks.expect(self.src, LocalTensor, "src")
        return checks.supported(checks.same_dtype(dst=self.dst, src=self.src), FLOATS)

    def resolve(self, output_bytes: int) -> tuple[Selection, Access, Access]:
        """The lanes, dst and src, where a repeat's output has this size."""
        dst_stride, *src_strides = (
            checks.field(getattr(self, name), name, 65535)
            for name in ("dst_rep_stride", "src_blk_stride", "src_rep_stride")
        )
        dst = in_ub(self.dst, "dst", min(output_bytes, BLOCK_BYTES))._replace(strides=(output_bytes * dst_stride,))
        src = strided(in_ub(self.src, "src"), *src_strides)
        return masked(self.mask, self.repeats, lanes_per_repeat(src.dtype), self.is_set_mask), dst, src


def _by_repeat(op: str, call: _Call, order: Any = ReduceOrder.ORDER_ONLY_VALUE) -> None:
    dtype = call.dtype
    order = ReduceOrder.ORDER_ONLY_VALUE if op == "sum" else checks.member(order, ReduceOrder, "order")
    sizes = {ReduceOrder.ORDER_ONLY_VALUE: dtype.itemsize, ReduceOrder.ORDER_ONLY_INDEX: uint32.itemsize}
    selection, dst, src = call.resolve(sizes.get(order, 2 * dtype.itemsize))
    keeps_result = op != "sum" and current().has(READS_RESULTS)
    if order is ReduceOrder.ORDER_ONLY_VALUE and not keeps_result:
        for part in rectangles(selection, [dst, src]):
            reduce(
                op,
                (part.rows, part.count),
                ops.operand(0, dtype),
                part.accesses[1],
                dst=part.accesses[0],
                where=part.where,
            )
        return
    values, indices = private(VALUES, dtype, dtype.itemsize), private(INDICES, int32, int32.itemsize)
    rows = sum(_extremes(op, part) for part in rectangles(selection, [src, values, indices]))
    _write_extremes(order, rows, dst, values, indices)
    if keeps_result:
        values, indices = values._replace(strides=()), indices._replace(strides=())
        best = reduce(op, (rows,), ops.operand(0, dtype), values)
        index = ops.position() * selection.lanes + ops.operand(1, int32)
        first = reduce("min", (rows,), index_if(ops.operand(0, dtype), ops.splat(best, dtype), index), values, indices)
        LAST_EXTREME.set(ops.widen(best))
        LAST_INDEX.set(ops.widen(first))


def _extremes(op: str, part: Rectangle) -> Scalar:
    """Finds each repeat's extreme and its lane, and gives the number of repeats that have one."""
    (src, values, indices), shape = part.accesses, (part.rows, part.count)
    element, extreme = ops.operand(0, src.dtype), ops.operand(1, src.dtype)
    reduce(op, shape, element, src, dst=values, where=part.where)
    reduce(
        "min",
        shape,
        index_if(element, extreme, ops.position()),
        src,
        broadcast(values, *values.strides),
        dst=indices,
        where=part.where,
    )
    return ops.select(part.count > 0, part.rows, 0)


def _write_extremes(order: ReduceOrder, rows: Scalar, dst: Access, values: Access, indices: Access) -> None:
    """An index is raw unsigned bits in an element's slot, or a uint32 when alone."""
    word = integer(dst.dtype.bits, signed=False)
    value = values, ops.bitcast(ops.operand(0, dst.dtype), word)
    index = indices, ops.cast(ops.operand(0, int32), uint32 if order is ReduceOrder.ORDER_ONLY_INDEX else word)
    slots = {
        ReduceOrder.ORDER_ONLY_VALUE: [value],
        ReduceOrder.ORDER_ONLY_INDEX: [index],
        ReduceOrder.ORDER_VALUE_INDEX: [value, index],
    }.get(order, [index, value])
    for place, (source, output) in enumerate(slots):
        emit(Map((rows, 1), shifted(dst, place * word.itemsize)._replace(dtype=output.dtype), output, (source,)))


def _is_active(part: Rectangle, lane: Expr, group: int) -> Scalar:
    """Whether a lane takes part, for a primitive that covers whole groups of lanes."""
    where = ops.substitute(part.where, {ops.position(): lane})
    return where if same(part.count % group, 0) else ops.and_(where, lane < ops.splat(part.count, int32))


def _by_block(op: str, call: _Call) -> None:
    dtype = call.dtype
    lanes = per_block(dtype)
    selection, dst, src = call.resolve(8 * dtype.itemsize)
    for part in rectangles(selection, [dst, src]):
        target, source = part.accesses
        reduce(
            op,
            (part.rows, -(-part.count // lanes), lanes),
            ops.operand(0, dtype),
            source._replace(strides=(*src.strides, block_pitch(src)), group=0, group_stride=0),
            dst=target._replace(strides=(*dst.strides, dtype.itemsize)),
            where=_is_active(part, ops.position(-2) * lanes + ops.position(), lanes),
        )


def _add_pairs(call: _Call) -> None:
    """Each pair is read as one integer of twice the width."""
    dtype = call.dtype
    selection, dst, src = call.resolve(REPEAT_BYTES // 2)
    word, pair = (integer(bits, signed=False) for bits in (dtype.bits, 2 * dtype.bits))
    halves = [ops.bitcast(ops.cast(ops.operand(0, pair) >> shift, word), dtype) for shift in (0, dtype.bits)]
    for part in rectangles(selection, [dst, src._replace(dtype=pair, group=src.group // 2)]):
        active = [_is_active(part, 2 * ops.position() + place, 2) for place in (0, 1)]
        first, second = (ops.select(flag, half, 0) for flag, half in zip(active, halves, strict=True))
        emit(
            Map(
                (part.rows, (part.count + 1) // 2),
                part.accesses[0],
                float_steps(first + second),
                (part.accesses[1],),
                ops.or_(*active),
            )
        )


def _op(reduce_type: Any) -> str:
    return checks.member(reduce_type, ReduceType, "reduce_type").name.lower()


@instruction("V", FLOATS)
def WholeReduceSum(
    dst: LocalTensor,
    src: LocalTensor,
    mask: Any,
    repeat_time: Scalar,
    dst_rep_stride: Scalar,
    src_blk_stride: Scalar,
    src_rep_stride: Scalar,
    is_set_mask: bool = True,
) -> None:
    """dst[r * dst_rep_stride] = the sum of repeat r, as a tree over adjacent lanes that rounds at every node."""
    _by_repeat("sum", _Call(dst, src, mask, repeat_time, dst_rep_stride, src_blk_stride, src_rep_stride, is_set_mask))


@instruction("V", FLOATS)
def RepeatReduceSum(
    dst: LocalTensor,
    src: LocalTensor,
    repeat_time: Scalar,
    mask: Any,
    dst_blk_stride: Scalar,
    src_blk_stride: Scalar,
    dst_rep_stride: Scalar,
    src_rep_stride: Scalar,
    is_set_mask: bool = True,
) -> None:
    """`WholeReduceSum` with its arguments in another order. `dst_blk_stride` is unused."""
    WholeReduceSum(dst, src, mask, repeat_time, dst_rep_stride, src_blk_stride, src_rep_stride, is_set_mask)


def _whole_extreme(name: str, op: str, adjective: str) -> Callable[..., None]:
    def body(
        dst: LocalTensor,
        src: LocalTensor,
        mask: Any,
        repeat_time: Scalar,
        dst_rep_stride: Scalar,
        src_blk_stride: Scalar,
        src_rep_stride: Scalar,
        order: ReduceOrder = ReduceOrder.ORDER_VALUE_INDEX,
        is_set_mask: bool = True,
    ) -> None:
        call = _Call(dst, src, mask, repeat_time, dst_rep_stride, src_blk_stride, src_rep_stride, is_set_mask)
        _by_repeat(op, call, order)

    return define(
        body,
        name,
        FLOATS,
        (
            f"For each repeat, its {adjective} element and that element's first lane, as `order` says. A lane is raw "
            "unsigned bits in an element's slot, or a uint32 when alone. `dst_rep_stride` counts one repeat's outputs."
        ),
    )


def _block_reduce(name: str, op: str, result: str) -> Callable[..., None]:
    def body(
        dst: LocalTensor,
        src: LocalTensor,
        repeat: Scalar,
        mask: Any,
        dst_rep_stride: Scalar,
        src_blk_stride: Scalar,
        src_rep_stride: Scalar,
        is_set_mask: bool = True,
    ) -> None:
        _by_block(op, _Call(dst, src, mask, repeat, dst_rep_stride, src_blk_stride, src_rep_stride, is_set_mask))

    return define(
        body,
        name,
        FLOATS,
        (f"dst[8 * r * dst_rep_stride + b] = the {result} of block b of repeat r, if the block has an active lane."),
    )


WholeReduceMax = _whole_extreme("WholeReduceMax", "max", "greatest")
WholeReduceMin = _whole_extreme("WholeReduceMin", "min", "least")
BlockReduceSum = _block_reduce("BlockReduceSum", "sum", "sum")
BlockReduceMax = _block_reduce("BlockReduceMax", "max", "maximum")
BlockReduceMin = _block_reduce("BlockReduceMin", "min", "minimum")


@instruction("V", FLOATS)
def PairReduceSum(
    dst: LocalTensor,
    src: LocalTensor,
    repeat_time: Scalar,
    mask: Any,
    dst_rep_stride: Scalar,
    src_blk_stride: Scalar,
    src_rep_stride: Scalar,
    is_set_mask: bool = True,
) -> None:
    """Adds each pair of adjacent lanes that has an active one. `dst_rep_stride` counts half repeats."""
    _add_pairs(_Call(dst, src, mask, repeat_time, dst_rep_stride, src_blk_stride, src_rep_stride, is_set_mask))


@instruction("V", FLOATS)
def ReduceRepeat(
    dst: LocalTensor,
    src: LocalTensor,
    mask: Any,
    repeat_time: Scalar,
    dst_rep_stride: Scalar,
    src_blk_stride: Scalar,
    src_rep_stride: Scalar,
    order: ReduceOrder = ReduceOrder.ORDER_VALUE_INDEX,
    *,
    reduce_type: ReduceType,
    is_set_mask: bool = True,
) -> None:
    """The newer name of `WholeReduceSum`, `WholeReduceMax` and `WholeReduceMin`. A sum ignores `order`."""
    call = _Call(dst, src, mask, repeat_time, dst_rep_stride, src_blk_stride, src_rep_stride, is_set_mask)
    _by_repeat(_op(reduce_type), call, order)


@instruction("V", FLOATS)
def ReduceDataBlock(
    dst: LocalTensor,
    src: LocalTensor,
    mask: Any,
    repeat_time: Scalar,
    dst_rep_stride: Scalar,
    src_blk_stride: Scalar,
    src_rep_stride: Scalar,
    *,
    reduce_type: ReduceType,
    is_set_mask: bool = True,
) -> None:
    """The newer name of `BlockReduceSum`, `BlockReduceMax` and `BlockReduceMin`, with the mask first."""
    call = _Call(dst, src, mask, repeat_time, dst_rep_stride, src_blk_stride, src_rep_stride, is_set_mask)
    _by_block(_op(reduce_type), call)


@instruction("V", FLOATS)
def ReducePairElem(
    dst: LocalTensor,
    src: LocalTensor,
    mask: Any,
    repeat_time: Scalar,
    dst_rep_stride: Scalar,
    src_blk_stride: Scalar,
    src_rep_stride: Scalar,
    *,
    reduce_type: ReduceType = ReduceType.SUM,
    is_set_mask: bool = True,
) -> None:
    """The newer name of `PairReduceSum`, with the mask first."""
    if _op(reduce_type) != "sum":
        raise CompileError("ReducePairElem has only SUM: split the pairs with GatherMask, then use Max or Min")
    PairReduceSum(dst, src, repeat_time, mask, dst_rep_stride, src_blk_stride, src_rep_stride, is_set_mask)

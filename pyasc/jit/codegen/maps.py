"""Staged maps and reductions."""

from __future__ import annotations

from collections.abc import Sequence

from ...ir import ops
from ...ir.dtypes import int32
from ...ir.expr import Expr, Scalar
from ...ir.faults import TABLE_ALIGNMENT, TABLE_BOUNDS
from ...ir.memory import MAX_LANES, Access
from ...ir.statements import Map, Reduce, Shape
from ..llvm.builder import I1, I64, Value, split, vector
from .context import Context
from .instructions import type_of
from .loops import LaneLoop
from .staged import generates
from .streams import Stream, gather

_UNROLL = 4


def _row_pointer(context: Context, access: Access, row: Sequence[Value]) -> Value:
    return context.pointer(access.span) + context.row_offset(access.strides, row)


def _disturbs(dst: Access, source: Access, shape: Shape) -> Scalar:
    """Whether a lane may be written before another lane has read it."""
    if dst.span.space is not source.span.space:
        return False
    gap = source.span.address - dst.span.address
    overlap = ops.and_(gap < dst.extent(shape), -gap < source.extent(shape))
    if (dst.dtype.bits, dst.group) != (source.dtype.bits, source.group):
        return overlap
    pairs = zip((*dst.strides, dst.group_stride), (*source.strides, source.group_stride), strict=True)
    in_place = ops.all_of(
        gap == 0, *[a == b for a, b in pairs], not dst.group or dst.group_stride >= dst.nbytes(dst.group)
    )
    return ops.and_(overlap, ops.not_(in_place))


def _lies_in(dst: Access, table: Access, shape: Shape) -> Scalar:
    start, span = dst.span.address, table.span
    return dst.span.space is span.space and ops.and_(span.lower < start + dst.extent(shape), start < span.upper)


@generates(Map)
def _map(context: Context, map_: Map, code: Value) -> None:
    """When operands overlap, each repeat writes into a copy in the mirror, which then replaces the original."""
    fn, mirror = context.fn, context.unit.layout.mirror

    def lookup(expr: Expr, offsets: Value, selected: Value | None) -> Value:
        return _lookup(context, map_.tables[expr.attr], code + expr.attr, offsets, selected)

    loop = LaneLoop(
        context,
        map_.sources,
        [(map_.dst, map_.value)],
        where=map_.where,
        lookup=lookup,
        max_unroll=0 if context.is_fallback else _UNROLL,
    )
    dangers = [_disturbs(map_.dst, source, map_.shape) for source in map_.sources]
    overlaps = context.scalar(ops.any_of(*dangers, *[_lies_in(map_.dst, table, map_.shape) for table in map_.tables]))
    count = context.scalar(map_.shape[-1])
    chunk, shift = fn.select(overlaps, map_.repeat_lanes, count), fn.select(overlaps, mirror, 0)
    with context.rows(map_.shape[:-1]) as row:
        sources = [Stream(context, source, _row_pointer(context, source, row)) for source in map_.sources]
        original = _row_pointer(context, map_.dst, row)
        dst = Stream(context, map_.dst, original + shift)
        with fn.range(0, count, chunk) as start, context.scope():
            stop = fn.minimum(start + chunk, count)
            begin, end = dst.offset(start), dst.offset(stop) + int(map_.dst.dtype.bits < 8)
            if map_.dst.group:
                begin, end = fn.value(0), context.scalar(map_.dst._replace(strides=()).extent(map_.shape[-1:]))
            if map_.where is not True or map_.dst.group or map_.dst.dtype.bits < 8:
                with fn.if_(overlaps, likely=False):
                    fn.move(dst.pointer + begin, original + begin, end - begin)
            loop.run(sources, [dst], start, stop, row)
            with fn.if_(overlaps, likely=False):
                fn.move(original + begin, dst.pointer + begin, end - begin)


def _lookup(context: Context, table: Access, code: Value, offsets: Value, selected: Value | None) -> Value:
    fn, span, size, width = context.fn, table.span, table.dtype.itemsize, split(offsets.type)[1]
    with context.scope():
        lower, upper = (context.scalar(bound) for bound in (span.lower, span.upper))
        address, base = context.scalar(span.address), context.base(span)
    places = fn.splat(address, width) + fn.cast("sext", offsets, vector(I64, width))
    is_outside = (places < fn.splat(lower, width)) | (places > fn.splat(upper - size, width))
    is_wrong = is_outside | (offsets & size - 1).ne(0)
    if selected is not None:
        is_wrong &= selected
    with context.if_(fn.cast("bitcast", is_wrong, f"i{width}").ne(0), likely=False), fn.range(0, width) as lane:
        place = fn.op(I64, f"extractelement {places}, {lane}")
        with context.if_(fn.op(I1, f"extractelement {is_wrong}, {lane}")):
            with context.if_(fn.op(I1, f"extractelement {is_outside}, {lane}")):
                context.outside(code + TABLE_BOUNDS, span, place, place + size)
            with fn.if_(((place - address) & size - 1).ne(0)):
                context.fault(code + TABLE_ALIGNMENT, [place, place + size, lower, upper, 0])
    return gather(fn, base, places if selected is None else fn.select(selected, places, 0), type_of(table.dtype, width))


@generates(Reduce)
def _reduce(context: Context, reduce: Reduce, code: Value) -> Value | None:
    count = reduce.shape[-1]
    reductions = [(reduce.op, reduce.value)]
    if reduce.dst and reduce.where is not True:
        reductions.append(("max", ops.const(1, int32)))  # stays at its identity if no lane is selected
    loop = LaneLoop(
        context, reduce.sources, [], reductions, reduce.where, longest_row=count if ops.is_plain(count) else MAX_LANES
    )
    with context.rows(reduce.shape[:-1]) as row:
        sources = [Stream(context, access, _row_pointer(context, access, row)) for access in reduce.sources]
        result, *any_selected = loop.run(sources, [], 0, context.scalar(count), row)
        if reduce.dst is None:
            return result
        with context.if_(any_selected[0] > 0 if any_selected else True):
            context.fn.store(result, _row_pointer(context, reduce.dst, row))
    return None

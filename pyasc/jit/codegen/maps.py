"""Staged maps and reductions."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext

from ...ir import ops
from ...ir.dtypes import int32, int64
from ...ir.expr import Expr, Scalar, Var, same
from ...ir.faults import TABLE_ALIGNMENT, TABLE_BOUNDS
from ...ir.memory import MAX_LANES, Access
from ...ir.statements import Map, Reduce, Shape
from ..llvm.builder import I1, I32, I64, Value, split
from . import short_rows
from .context import Context
from .cursors import Cursor
from .gathers import look_up
from .hoisting import invariants
from .instructions import type_of
from .loops import LaneLoop
from .staged import generates

_UNROLL = 4
_FAR = 2**31 - 1


def _row_pointer(context: Context, access: Access, row: Sequence[Value]) -> Value:
    return context.pointer(access.span) + context.row_offset(access.strides, row)


def _disturbs(dst: Access, source: Access, count: Scalar, gap: Scalar) -> Scalar:
    """Whether a lane may be written before another of its row has read it. The source starts `gap` bytes later."""
    ends = [side._replace(strides=()).extent((count,)) for side in (dst, source)]
    overlap = ops.and_(gap < ends[0], -gap < ends[1])
    if dst.dtype.bits > source.dtype.bits or dst.group != source.group:
        return overlap
    if not dst.group:
        return ops.and_(overlap, gap < 0)
    is_alike = dst.dtype.bits == source.dtype.bits and dst.group_stride == source.group_stride
    return ops.and_(overlap, ops.not_(ops.all_of(gap == 0, is_alike, dst.group_stride >= dst.nbytes(dst.group))))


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
        longest_row=map_.shape[-1] if ops.is_plain(map_.shape[-1]) else MAX_LANES,
        max_unroll=1 if context.is_fallback else _UNROLL,
    )
    dst_, count = map_.dst, context.scalar(map_.shape[-1])
    indices = [Var("row", int64) for _ in map_.shape[:-1]]
    dangers = [_lies_in(dst_, table, map_.shape) for table in map_.tables]
    for source in (source for source in map_.sources if source.span.space is dst_.span.space):
        drift = sum(index * (a - b) for index, a, b in zip(indices, source.strides, dst_.strides, strict=True))
        dangers.append(_disturbs(dst_, source, map_.shape[-1], source.span.address - dst_.span.address + drift))
    danger = ops.any_of(*dangers)
    for invariant in invariants([], set(indices).__contains__, danger):
        context.scalar(invariant)
    with context.rows(map_.shape[:-1]) as row:
        for index, value in zip(indices, row, strict=True):
            context.define(index, value)
        overlaps = context.scalar(danger)
        chunk = count if ops.is_plain(map_.shape[-1]) else fn.select(overlaps, map_.repeat_lanes, count)
        shift = fn.select(overlaps, mirror, 0)
        sources = [Cursor(context, source, _row_pointer(context, source, row)) for source in map_.sources]
        original = _row_pointer(context, map_.dst, row)
        dst = Cursor(context, map_.dst, original + shift)
        starts = nullcontext(fn.value(0)) if chunk is count else fn.range(0, count, chunk)
        with starts as start, context.scope():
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
        lower, upper, address = map(context.scalar, (span.lower, span.upper, span.address))
        base = context.base(span)
        bounds = [ops.clamp(end - span.address, -_FAR, _FAR) for end in (span.lower, span.upper - size)]
        least, greatest = (fn.splat(fn.cast("trunc", context.scalar(bound), I32), width) for bound in bounds)
    is_outside = (offsets < least) | (offsets > greatest)
    is_wrong = is_outside | (offsets & size - 1).ne(0)
    if selected is not None:
        is_wrong &= selected
    with context.if_(fn.cast("bitcast", is_wrong, f"i{width}").ne(0), likely=False), fn.range(0, width) as lane:
        place = address + fn.cast("sext", fn.op(I32, f"extractelement {offsets}, {lane}"), I64)
        with context.if_(fn.op(I1, f"extractelement {is_wrong}, {lane}")):
            with context.if_(fn.op(I1, f"extractelement {is_outside}, {lane}")):
                context.outside(code + TABLE_BOUNDS, span, place, place + size)
            with fn.if_(((place - address) & size - 1).ne(0)):
                context.fault(code + TABLE_ALIGNMENT, [place, place + size, lower, upper, 0])
    places = offsets + fn.splat(fn.cast("trunc", address, I32), width)
    return look_up(
        context, base, places if selected is None else fn.select(selected, places, 0), type_of(table.dtype, width)
    )


@generates(Reduce)
def _reduce(context: Context, reduce: Reduce, code: Value) -> Value | None:
    count = reduce.shape[-1]
    reductions = [(reduce.op, reduce.value)]
    if reduce.dst and reduce.where is not True:
        reductions.append(("max", ops.const(1, int32)))  # stays at its identity if no lane is selected
    loop = LaneLoop(
        context, reduce.sources, [], reductions, reduce.where, longest_row=count if ops.is_plain(count) else MAX_LANES
    )

    def sources(row: Sequence[Value]) -> list[Cursor]:
        return [Cursor(context, access, _row_pointer(context, access, row)) for access in reduce.sources]

    if reduce.dst is None:
        return loop.run(sources(()), [], 0, context.scalar(count))[0]
    fn, grouped = context.fn, 0
    if not context.is_fallback and (is_safe := short_rows.can_interleave(reduce)) is not False:
        grouped = ops.select(is_safe, reduce.shape[-2] & -short_rows.ROWS, 0)
    rows, middle = map(context.scalar, (reduce.shape[-2], grouped))
    with context.rows(reduce.shape[:-2]) as outer:
        if not same(grouped, 0):
            with fn.range(0, middle, short_rows.ROWS) as index, context.scope():
                row = [*outer, index]
                short_rows.reduce_rows(context, reduce, sources(row), _row_pointer(context, reduce.dst, row), row)
        with fn.range(middle, rows) as index, context.scope():
            result, *any_selected = loop.run(sources(row := [*outer, index]), [], 0, context.scalar(count), row)
            with context.if_(any_selected[0] > 0 if any_selected else True):
                fn.store(result, _row_pointer(context, reduce.dst, row))
    return None

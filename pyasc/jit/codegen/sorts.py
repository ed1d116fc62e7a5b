"""Sorting and compaction."""

from __future__ import annotations

import math

from ...ir.dtypes import DType
from ...ir.evaluate import bits_of
from ...ir.reordering import Compress, Sort
from ..llvm.builder import I1, I32, I64, Function, Operand, Value, Variable, split, vector
from .context import Context
from .cursors import Cursor
from .staged import generates

_GROUP, _RECORD = 32, 8
_NAN_KEY, _NO_KEY = 2**31 - 1, -(2**31) + 1


def _keys(fn: Function, records: Value, score: DType) -> Value:
    """Integers that compare as the records' scores are to be ordered."""
    bits, spare = fn.cast("trunc", records, vector(I32, split(records.type)[1])), 32 - score.bits
    magnitude = bits & (1 << score.bits - 1) - 1
    ordinary = fn.select(bits << spare < 0, 0 - magnitude, magnitude)
    return fn.select(magnitude > bits_of(math.inf, score), _NAN_KEY, ordinary)


def _sort_group(fn: Function, dst: Value, src: Value, count: Value, score: DType, width: int) -> None:
    """A record's place is the number of records that come before it, which needs no branches."""
    records, keys_at, places_at = (fn.alloca(vector(type_, _GROUP + 1), align=64) for type_ in (I64, I32, I32))
    fn.store(loaded := fn.load(vector(I64, _GROUP), src), records)  # local memory has the slack
    exists = fn.constants(I32, range(_GROUP)) < fn.splat(fn.cast("trunc", count, I32), _GROUP)
    keys = fn.select(exists, _keys(fn, loaded, score), _NO_KEY)
    fn.store(keys, keys_at)
    parts = [fn.shuffle(keys, None, range(first, first + width)) for first in range(0, _GROUP, width)]
    places = [fn.variable(0, part.type) for part in parts]
    for own, first in enumerate(range(0, _GROUP, width)):
        with fn.range(0, fn.minimum(count - first, width)) as lane:
            other = fn.splat(fn.load(I32, keys_at + 4 * (first + lane)), width)
            is_later = fn.constants(I32, range(width)) > fn.splat(fn.cast("trunc", lane, I32), width)
            for number, (part, place) in enumerate(zip(parts, places, strict=True)):
                loses_ties = fn.cast("sext", is_later, part.type) if number == own else -int(number > own)
                place.set(place.get() - fn.cast("sext", other > part + loses_ties, part.type))
    for number, place in enumerate(places):
        fn.store(place.get(), places_at + 4 * width * number)

    def move(lane: Operand) -> None:
        place = fn.cast("zext", fn.load(I32, places_at + 4 * lane), I64)
        fn.store(fn.load(I64, records + _RECORD * lane), dst + _RECORD * place)

    with fn.if_else(count.eq(_GROUP), likely=True) as otherwise:
        for known in range(_GROUP):
            move(known)
        otherwise()
        with fn.range(0, count) as lane:
            move(lane)


def _merge(fn: Function, dst: Value, src: Value, begin: Value, middle: Value, end: Value, score: DType) -> None:
    """Merges the two sorted runs between these byte offsets."""

    def is_out_of_order(a: Value, b: Value) -> Value:
        return _keys(fn, fn.load(I64, src + a), score) < _keys(fn, fn.load(I64, src + b), score)

    def take(left: Variable, right: Variable, forwards: bool) -> None:
        a, b = left.get(), right.get()
        takes_right = is_out_of_order(a, b) if forwards else ~is_out_of_order(a, b)
        place = a + b - middle + (0 if forwards else _RECORD)
        fn.store(fn.load(I64, src + fn.select(takes_right, b, a)), dst + place)
        step = _RECORD if forwards else -_RECORD
        moved = fn.cast("zext", takes_right, I64) * step  # arithmetic, since a branch would be mispredicted
        left.set(a + step - moved)
        right.set(b + moved)

    left, right, finished = fn.variable(begin), fn.variable(middle), fn.label()
    with fn.if_(middle < end), fn.if_(is_out_of_order(middle - _RECORD, middle)):
        with fn.if_((middle - begin).eq(end - middle)):  # from both ends at once, neither run can be overrun
            last_left, last_right = fn.variable(middle - _RECORD), fn.variable(end - _RECORD)
            with fn.range(begin, middle, _RECORD):
                take(left, right, forwards=True)
                take(last_left, last_right, forwards=False)
            fn.jump(finished)
        with fn.loop() as (_, done):
            take(left, right, forwards=True)
            fn.jump_if(left.get().eq(middle) | right.get().eq(end), done, likely=False)
    a, b = left.get(), right.get()
    fn.move(dst + (a + b - middle), src + a, middle - a)
    fn.move(dst + b, src + b, end - b)
    fn.place(finished)


@generates(Sort)
def _sort(context: Context, sort: Sort, code: Value) -> None:
    """Sorted groups are merged back and forth between the operands, starting so as to end in the destination."""
    fn, count = context.fn, context.scalar(sort.shape[1])
    passes = 64 - fn.intrinsic("ctlz", (count - 1) // _GROUP, fn.value(0, I1))
    nbytes = count * _RECORD
    with context.rows(sort.shape[:1]) as row:
        dst, src = (context.pointer(side.span) + context.row_offset(side.strides, row) for side in (sort.dst, sort.src))

        def holder(passes_left: Value) -> Value:
            return fn.select((passes_left & 1).eq(0), dst, src)

        with fn.range(0, count, _GROUP) as first:
            _sort_group(
                fn,
                holder(passes) + first * _RECORD,
                src + first * _RECORD,
                fn.minimum(count - first, _GROUP),
                sort.score,
                context.unit.target.vector_bytes // 4,
            )
        with fn.range(0, passes) as done:
            run = fn.value(_GROUP * _RECORD) << done
            with fn.range(0, nbytes, 2 * run) as begin:
                _merge(
                    fn,
                    holder(passes - done - 1),
                    holder(passes - done),
                    begin,
                    fn.minimum(begin + run, nbytes),
                    fn.minimum(begin + 2 * run, nbytes),
                    sort.score,
                )


@generates(Compress)
def _compress(context: Context, compress: Compress, code: Value) -> None:
    """Visits the set bits of each word. Counting to `kept` ends the row, even if dst overwrites the flags."""
    fn, dtype = context.fn, compress.src.dtype
    dst, flags = context.pointer(compress.dst.span), context.pointer(compress.flags.span)
    src = Cursor(context, compress.src, context.pointer(compress.src.span))
    count, kept = context.scalar(compress.shape[0]), context.scalar(compress.kept[0])
    written = fn.variable(0)
    with fn.range(0, count, 64) as first:
        word = fn.variable(fn.load(I64, flags + (first >> 3)))
        with fn.loop() as (_, done):
            bits, place = word.get(), written.get()
            fn.jump_if(bits.eq(0) | place.eq(kept), done, likely=False)
            lane = first + fn.intrinsic("cttz", bits, fn.value(1, I1))
            fn.jump_if(lane >= count, done, likely=False)
            fn.store(fn.load(f"i{dtype.bits}", src.pointer + src.offset(lane)), dst + place * dtype.itemsize)
            word.set(bits & bits - 1)
            written.set(place + 1)

"""Copies of short rows that lie apart in GM. Calling memmove would take longer than such a row does, and the CPU's own
prefetcher does not follow them."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable

from ...ir import ops
from ...ir.expr import Scalar
from ...ir.memory import GM, Access
from ...ir.statements import Copy
from ..abi import Core
from ..llvm.builder import I1, I64, Function, Operand, Value, vector
from ..llvm.target import CACHE_LINE
from .context import Context

_LEAST_BYTES, _MOST_BYTES = 32, 2048
_ROWS_AHEAD, _ENDS_AHEAD = 4, 16  # in rows: how far ahead whole rows are prefetched, or just their ends
_LEAST_STREAMED_BYTES = 4 * CACHE_LINE  # of a row that starts or ends within a line


def _side_in_gm(copy: Copy) -> Access:
    return copy.dst if copy.dst.span.space is GM else copy.src


def can_move(copy: Copy) -> Scalar:
    """Whether the rows are short, and none needs clipping."""
    gm, nbytes = _side_in_gm(copy), copy.dst.nbytes(copy.shape[-1])
    is_inside = ops.within(gm.span.address, 0, gm.span.upper - gm.extent(copy.shape))
    return ops.and_(is_inside, ops.within(nbytes, _LEAST_BYTES, _MOST_BYTES))


def _move_row(fn: Function, dst: Value, src: Value, nbytes: Value) -> None:
    """Its last vector may overlap the one before."""
    type_, last = vector(I64, _LEAST_BYTES // 8), nbytes - _LEAST_BYTES
    with fn.range(0, last, _LEAST_BYTES) as offset:
        fn.store(fn.load(type_, src + offset), dst + offset)
    fn.store(fn.load(type_, src + last), dst + last)


def _place_in_line(pointer: Value) -> Value:
    return pointer.fn.cast("ptrtoint", pointer, I64) & CACHE_LINE - 1


def _prefetch_row(fn: Function, start: Value, nbytes: Value, soon: bool) -> None:
    with fn.range(0, nbytes + _place_in_line(start), CACHE_LINE) as offset:
        fn.prefetch(start + offset, soon)


def _stream_lines(fn: Function, dst: Value, src: Value, start: Operand, stop: Value) -> None:
    with fn.range(start, stop, CACHE_LINE) as at:
        fn.store(fn.load(vector(I64, CACHE_LINE // 8), src + at), dst + at, CACHE_LINE, streaming=True)


def stream_row(fn: Function, dst: Value, src: Value, nbytes: Value) -> None:
    """Whole cache lines bypass the cache, which saves reading them first."""
    head = fn.minimum((0 - _place_in_line(dst)) & CACHE_LINE - 1, nbytes)
    tail = head + ((nbytes - head) & -CACHE_LINE)
    _stream_lines(fn, dst, src, head, tail)
    for start, stop in ((fn.value(0), head), (tail, nbytes)):
        with fn.if_(start < stop):
            fn.move(dst + start, src + start, stop - start)


def move(context: Context, copy: Copy) -> None:
    """Each case has a loop of its own: the fewer instructions a row takes, the more rows the CPU waits for at once."""
    fn, gm, nbytes = context.fn, _side_in_gm(copy), context.scalar(copy.dst.nbytes(copy.shape[-1]))
    accesses = (copy.dst, copy.src, *copy.upcoming)
    starts, pitch = [context.pointer(access.span) for access in accesses], context.scalar(gm.strides[-1])
    done = fn.label()

    def finish_if(condition: Value, move_row: Callable[[Value, Value], None], is_large: bool = True) -> None:
        with context.if_(condition):
            with context.rows(copy.shape[:-1]) as row:
                dst, src, *upcoming = [
                    start + context.row_offset(access.strides, row)
                    for start, access in zip(starts, accesses, strict=True)
                ]
                for start in upcoming if is_large else ():
                    _prefetch_row(fn, start, nbytes, soon=False)
                move_row(dst, src)
            fn.jump(done)

    def through_cache(dst: Value, src: Value) -> None:
        _prefetch_row(fn, (dst if gm is copy.dst else src) + pitch * _ROWS_AHEAD, nbytes, soon=True)
        _move_row(fn, dst, src, nbytes)

    def ragged(dst: Value, src: Value) -> None:
        for end in (dst, dst + nbytes):  # only the lines that are written in part will be read
            fn.prefetch(end + pitch * _ENDS_AHEAD)
        stream_row(fn, dst, src, nbytes)

    finish_if(context.field(Core.STREAMING).eq(0), through_cache, is_large=False)
    if gm is copy.dst and context.unit.target.is_x86:
        spread = functools.reduce(operator.or_, map(context.scalar, gm.strides), _place_in_line(starts[0]) | nbytes)
        finish_if((spread & CACHE_LINE - 1).eq(0), lambda dst, src: _stream_lines(fn, dst, src, 0, nbytes))
        finish_if(nbytes >= _LEAST_STREAMED_BYTES, ragged)
    finish_if(fn.value(1, I1), through_cache)
    fn.place(done)

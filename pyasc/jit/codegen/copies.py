"""Staged copies. Whatever part of a row lies outside its argument reads as zeros, and is not written."""

from __future__ import annotations

from ...ir import ops
from ...ir.expr import Var
from ...ir.faults import OUTPUT
from ...ir.memory import GM, Access
from ...ir.statements import Copy, Dump
from ...platforms import UB_BYTES
from ..abi import Core
from ..llvm.builder import I1, I64, Value, vector
from .context import Context
from .instructions import type_of
from .staged import generates
from .streams import CACHE_LINE

_SHORT_ROW_BYTES, _ROWS_AHEAD = 2048, 8
_ATOMIC_OPS = {"add": ops.add, "max": ops.maximum, "min": ops.minimum}


def _inside(context: Context, gm: Access, offset: Value, nbytes: Value) -> tuple[Value, Value]:
    """The part of a row at `offset` from the access's address that lies in the argument."""
    fn, start = context.fn, context.scalar(gm.span.address) + offset
    begin = fn.minimum(fn.maximum(0 - start, 0), nbytes)
    return begin, fn.minimum(fn.maximum(context.scalar(gm.span.upper) - start, begin), nbytes)


def read_row(context: Context, dst: Value, src: Access, offset: Value, nbytes: Value) -> None:
    fn, source = context.fn, context.pointer(src.span) + offset
    if src.span.space is not GM:
        fn.move(dst, source, nbytes)
        return
    begin, end = _inside(context, src, offset, nbytes)
    with fn.if_((end - begin).ne(nbytes), likely=False):
        fn.fill(dst, 0, nbytes)
    fn.move(dst + begin, source + begin, end - begin)


def _write_row(context: Context, copy: Copy, source: Value, offset: Value, nbytes: Value) -> None:
    target, size = context.pointer(copy.dst.span) + offset, copy.dst.dtype.itemsize
    begin, end = _inside(context, copy.dst, offset, nbytes)
    if copy.atomic:
        with context.fn.range(begin, end - (size - 1), size) as at:
            _combine_atomically(context, copy, target + at, source + at)
    elif context.unit.target.is_x86:
        with context.fn.if_else(context.field(Core.STREAMING).ne(0)) as otherwise:
            _stream(context, target + begin, source + begin, end - begin)
            otherwise()
            context.fn.move(target + begin, source + begin, end - begin)
    else:
        context.fn.move(target + begin, source + begin, end - begin)


def _stream(context: Context, target: Value, source: Value, nbytes: Value) -> None:
    """Whole cache lines bypass the cache, which saves reading them first."""
    fn = context.fn
    head = fn.minimum((0 - fn.cast("ptrtoint", target, I64)) & CACHE_LINE - 1, nbytes)
    tail = head + ((nbytes - head) & -CACHE_LINE)
    with fn.range(head, tail, CACHE_LINE) as at:
        fn.store(fn.load(vector(I64, CACHE_LINE // 8), source + at), target + at, CACHE_LINE, streaming=True)
    for start, stop in ((fn.value(0), head), (tail, nbytes)):
        with fn.if_(start < stop):
            fn.move(target + start, source + start, stop - start)


def _prefetch_later_row(context: Context, copy: Copy, row: list[Value], nbytes: Value) -> None:
    """The CPU's own prefetcher does not follow short rows that lie far apart."""
    fn, access = context.fn, copy.dst if copy.dst.span.space is GM else copy.src
    if access.span.space is not GM:
        return
    with context.if_(context.field(Core.STREAMING).ne(0) & (nbytes <= _SHORT_ROW_BYTES)):
        later = context.pointer(access.span) + context.row_offset(access.strides, [*row[:-1], row[-1] + _ROWS_AHEAD])
        if access is copy.dst and not copy.atomic and context.unit.target.is_x86:
            for end in (later, later + nbytes):  # only the lines that are written in part will be read
                with fn.if_((fn.cast("ptrtoint", end, I64) & CACHE_LINE - 1).ne(0)):
                    fn.prefetch(end)
        else:
            with fn.range(0, nbytes + (CACHE_LINE - 1), CACHE_LINE) as offset:
                fn.prefetch(later + offset)


@generates(Copy)
def _copy(context: Context, copy: Copy, code: Value) -> None:
    dst, src = copy.dst, copy.src
    nbytes = context.scalar(dst.nbytes(copy.shape[-1]))
    with context.rows(copy.shape[:-1]) as row:
        dst_offset, src_offset = (context.row_offset(side.strides, row) for side in (dst, src))
        if row:
            _prefetch_later_row(context, copy, row, nbytes)
        if dst.span.space is GM:
            _write_row(context, copy, context.pointer(src.span) + src_offset, dst_offset, nbytes)
        else:
            read_row(context, context.pointer(dst.span) + dst_offset, src, src_offset, nbytes)


def _combine_atomically(context: Context, copy: Copy, target: Value, source: Value) -> None:
    fn, dtype = context.fn, copy.dst.dtype
    type_, bits = type_of(dtype), f"i{dtype.bits}"
    old, addend = Var("old", dtype), Var("addend", dtype)
    context.define(addend, fn.load(type_, source))
    with fn.loop() as (_, done), context.scope():
        seen = fn.load(bits, target, dtype.itemsize, "monotonic")
        context.define(old, fn.cast("bitcast", seen, type_))
        new = fn.cast("bitcast", context.scalar(_ATOMIC_OPS[str(copy.atomic)](old, addend)), bits)
        outcome = fn.op(f"{{{bits}, i1}}", f"cmpxchg weak {target}, {seen}, {new} monotonic monotonic")
        fn.jump_if(fn.op(I1, f"extractvalue {outcome}, 1"), done, likely=True)


@generates(Dump)
def _dump(context: Context, dump: Dump, code: Value) -> None:
    """The record is put together in the mirror."""
    fn, record = context.fn, context.memory + context.unit.layout.mirror
    heading = [dump.label, dump.src.span.address, *dump.layout]
    for place, value in enumerate(heading):
        fn.store(context.scalar(value), record + 8 * place)
    nbytes = context.scalar(ops.minimum(dump.src.nbytes(dump.shape[0]), UB_BYTES))
    read_row(context, record + 8 * len(heading), dump.src, fn.value(0), nbytes)
    context.log(code + OUTPUT, record, nbytes + 8 * len(heading))

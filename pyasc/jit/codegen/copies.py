"""Staged copies. Whatever part of a row lies outside its argument reads as zeros, and is not written."""

from __future__ import annotations

from ...chip.table import UB_BYTES
from ...ir import ops
from ...ir.faults import OUTPUT
from ...ir.memory import GM, Access
from ...ir.statements import Copy, Dump
from ..abi import Core
from ..llvm.builder import Value
from . import tiles
from .atomics import combine_row
from .context import Context
from .staged import generates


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
    target = context.pointer(copy.dst.span) + offset
    begin, end = _inside(context, copy.dst, offset, nbytes)
    if copy.atomic:
        combine_row(context, copy.atomic, copy.dst, copy.src, target + begin, source + begin, end - begin)
    elif context.unit.target.is_x86:
        with context.fn.if_else(context.field(Core.STREAMING).ne(0)) as otherwise:
            tiles.stream_row(context.fn, target + begin, source + begin, end - begin)
            otherwise()
            context.fn.move(target + begin, source + begin, end - begin)
    else:
        context.fn.move(target + begin, source + begin, end - begin)


@generates(Copy)
def _copy(context: Context, copy: Copy, code: Value) -> None:
    fn, dst, src = context.fn, copy.dst, copy.src
    nbytes, done = context.scalar(dst.nbytes(copy.shape[-1])), fn.label()
    if len(copy.shape) > 1 and GM in (dst.span.space, src.span.space) and not copy.atomic and not context.is_fallback:
        with context.if_(tiles.can_move(copy)):
            tiles.move(context, copy)
            fn.jump(done)
    with context.rows(copy.shape[:-1]) as row:
        dst_offset, src_offset = (context.row_offset(side.strides, row) for side in (dst, src))
        if dst.span.space is GM:
            _write_row(context, copy, context.pointer(src.span) + src_offset, dst_offset, nbytes)
        else:
            read_row(context, context.pointer(dst.span) + dst_offset, src, src_offset, nbytes)
    fn.place(done)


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

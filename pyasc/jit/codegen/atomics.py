"""Atomic copies, which lock a range of GM and combine whole vectors with it."""

from __future__ import annotations

from ...ir import ops
from ...ir.memory import Access
from ...ir.statements import ATOMICS
from .. import locks
from ..llvm.builder import I32, I64, VOID, Value
from .context import Context
from .cursors import Cursor
from .loops import LaneLoop

_SPINS = 1000  # then the holder has probably lost its CPU


def _acquire(context: Context, lock: Value) -> None:
    fn, spins = context.fn, context.fn.variable(0)
    with fn.loop() as (_, held):
        fn.jump_if(fn.op(I32, f"atomicrmw xchg {lock}, i32 1 acquire").eq(0), held, likely=True)
        with fn.loop() as (_, free):
            fn.jump_if(fn.load(I32, lock, 4, "monotonic").eq(0), free)
            spins.set(spins.get() + 1)
            with fn.if_(spins.get() > _SPINS):
                fn.call(I32, "sched_yield")
            if context.unit.target.is_x86:
                fn.call(VOID, "llvm.x86.sse2.pause")


def combine_row(
    context: Context, op: str, dst: Access, src: Access, target: Value, source: Value, nbytes: Value
) -> None:
    fn, dtype = context.fn, dst.dtype
    fn.module.define(locks.SYMBOL, "external global i8")
    loop = LaneLoop(
        context, [dst, src], [(dst, ATOMICS[op](ops.operand(0, dtype), ops.operand(1, dtype)))], max_unroll=4
    )
    done = fn.variable(0)
    with fn.loop() as (_, end), context.scope():
        fn.jump_if(nbytes - done.get() < dtype.itemsize, end)
        old, new = Cursor(context, dst, target + done.get()), Cursor(context, src, source + done.get())
        address = fn.cast("ptrtoint", old.pointer, I64)
        room = locks.RANGE_BYTES - (address & locks.RANGE_BYTES - 1)
        count = fn.minimum(room + (dtype.itemsize - 1), nbytes - done.get()) // dtype.itemsize
        lock = fn.symbol(locks.SYMBOL) + (address // locks.RANGE_BYTES & locks.COUNT - 1) * locks.SPACING
        _acquire(context, lock)
        loop.run([old, new], [old], 0, count)
        fn.store(fn.value(0, I32), lock, 4, "release")
        done.set(done.get() + count * dtype.itemsize)

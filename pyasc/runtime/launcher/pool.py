"""The worker threads.

The caller gives each seat a contiguous share of the blocks, opens a gate and starts on share 0. A worker that arrives
while the gate is open takes its own share, and everyone steals from the others' when done. The caller waits only for
workers that came in, so a worker that has no CPU to run on delays nobody. `openmp.py` says when
PyTorch's threads take the workers' seats.
"""

from __future__ import annotations

import ctypes

from ...jit.llvm.builder import F64, I1, I32, I64, PTR, VOID, Function, Value
from . import openmp
from .blocks import default_floating_point, new_core, reserve, run_blocks
from .emit import (
    MICROSECOND,
    Ref,
    await_bell,
    local,
    new_bell,
    now,
    return_if,
    ring,
    routine,
    spinning,
    start_thread,
    the_pool,
    the_settings,
)
from .interrupts import TICK, handle_signals
from .structs import Job, Scratch, Seat

SPIN = 100 * MICROSECOND
_OPEN, _AWAITED = 1 << 32, 1 << 33
_INSIDE = _OPEN - 1
_CHUNKS_PER_SHARE, _SHORTEST_CHUNK = 32, 8 * MICROSECOND  # less is not worth moving to another cache


class _Lead(ctypes.Structure):
    """The caller's core, the pace that it measured, and how long its part took."""

    _fields_ = [("core", ctypes.c_void_p), ("nanoseconds_per_block", ctypes.c_double), ("elapsed", ctypes.c_int64)]


@routine(I64, Job, PTR, I64, hot=True)
def work(fn: Function, job: Ref, core: Value, index: Value) -> None:
    """Runs blocks until none is unclaimed, and gives their number."""
    pool, count = the_pool(fn), fn.variable(0)
    team, chunk = pool.team, pool.chunk
    with fn.range(index, index + team) as turn:
        seat = pool.seats[fn.select(turn < team, turn, turn - team)]
        with fn.loop() as (_, end):
            fn.jump_if(seat.acquire("next") >= seat.stop, end)
            start = seat.update("add", "next", chunk)
            stop = fn.minimum(start + chunk, seat.stop)
            run_blocks(fn, job, core, start, stop)
            count.set(count.get() + fn.maximum(stop - start, 0))
    fn.ret(count.get())


@routine(VOID, I64, Scratch, hot=True)
def join(fn: Function, index: Value, scratch: Ref) -> None:
    """Helps with the current job, if its gate is still open."""
    pool = the_pool(fn)
    # All of these are in the caller's cache, and would otherwise arrive one after another.
    for address in (
        pool.seats[index],
        pool.code,
        pool.job,
        pool.job + 64,
        pool.words,
        pool.words + 64,
        pool.words + 128,
    ):
        fn.prefetch(address)
    with fn.loop() as (_, end):
        gate = pool.acquire("gate")
        return_if((gate & _OPEN).eq(0))
        fn.jump_if(pool.replace("gate", gate, gate + 1), end)
    with fn.if_(index < pool.team):
        memory = reserve(fn, scratch, pool.job.code.memory_bytes)
        with fn.if_(memory.ne(0)), default_floating_point(fn):
            work(fn, pool.job, new_core(pool.job, memory), index)
    with fn.if_(pool.update("sub", "gate", 1).eq(_AWAITED + 1)):
        ring(pool.all_left)


@routine(VOID, _Lead)
def lead(fn: Function, caller: Ref) -> None:
    """The caller's part: it works, closes the gate, and waits for those inside."""
    pool, start = the_pool(fn), now(fn)
    count = work(fn, pool.job, caller.core, 0)
    with fn.if_(count > 0):
        caller.nanoseconds_per_block = fn.binary("fdiv", *(fn.cast("sitofp", n, F64) for n in (now(fn) - start, count)))
    return_if(pool.update("sub", "gate", _OPEN).eq(_OPEN))
    with spinning(fn, 5 * SPIN):
        return_if(pool.acquire("gate").eq(0))
    return_if((pool.update("or", "gate", _AWAITED) & _INSIDE).eq(0))
    with fn.loop():
        return_if(await_bell(pool.all_left, TICK))
        handle_signals(fn, pool.job)


@routine(VOID, _Lead)
def openmp_member(fn: Function, caller: Ref) -> None:
    index = fn.cast("sext", fn.call(I32, the_settings(fn).omp_thread_number), I64)
    with fn.if_else(index.eq(0)) as otherwise:
        start = now(fn)
        lead(fn, caller)
        caller.elapsed = now(fn) - start
        otherwise()
        join(fn, index, the_pool(fn).seats[index].guest_scratch)
        with fn.if_(index.eq(1)):
            openmp.publish_clock(fn)


def _run_on_openmp(caller: Ref) -> None:
    fn = caller.fn
    # The whole team, since OpenMP ends the threads that a smaller one leaves out.
    start, default = now(fn), fn.value(0, I32)
    fn.call(VOID, the_settings(fn).omp_parallel, openmp_member.address(fn), caller, default, default)
    end = now(fn)
    openmp.record_borrowing(fn, end, end - start - caller.elapsed)


@routine(I1, Seat, PTR, I64, I1)
def park(fn: Function, seat: Ref, counter: Value, seen: Value, briefly: Value) -> None:
    """Sleeps until `wake`, unless the counter has moved on. Gives false if `briefly` and nothing came."""
    seat.update("xchg", "parked", 1)
    with fn.if_(fn.load(I64, counter, 8, "seq_cst").eq(seen)), fn.loop() as (_, end):
        return_if(await_bell(seat.bell, 10 * TICK), 1)
        fn.jump_if(briefly, end)
        return_if(await_bell(seat.bell), 1)
    with fn.if_(seat.update("xchg", "parked", 0).eq(0)):
        await_bell(seat.bell)  # someone is ringing it just now
    fn.ret(fn.load(I64, counter, 8, "acquire").ne(seen))


@routine(VOID, Seat)
def wake(fn: Function, seat: Ref) -> None:
    """To be called after an atomic update of the counter that the thread parked on."""
    return_if(seat.acquire("parked", "seq_cst").eq(0))
    with fn.if_(seat.update("xchg", "parked", 0).ne(0)):
        ring(seat.bell)


@routine(PTR, PTR)
def worker(fn: Function, argument: Value) -> None:
    pool, index = the_pool(fn), fn.cast("ptrtoint", argument, I64)
    with fn.loop() as (again, _):
        seen = pool.acquire("generation")
        join(fn, index, pool.seats[index].scratch)
        with fn.if_(index < pool.acquire("team")), spinning(fn, pool.acquire("linger") * SPIN):
            fn.jump_if(pool.acquire("generation").ne(seen), again)
        park(fn, pool.seats[index], pool.at("generation"), seen, 0)


@routine(I64, I64)
def hire(fn: Function, team: Value) -> None:
    """Starts workers for a team of this size. Gives the size that the system allowed."""
    pool = the_pool(fn)
    with fn.range(pool.workers + 1, team) as index:
        seat = pool.seats[index]
        with fn.if_(seat.bell.eq(0)):
            seat.bell = new_bell(fn)
        return_if(seat.bell.eq(0), index)
        return_if(start_thread(fn, worker.address(fn), fn.cast("inttoptr", index, PTR)).eq(0), index)
        pool.workers = index
    fn.ret(team)


@routine(F64, Job, PTR, I64, I64, I1, I64, I64, hot=True)
def share(
    fn: Function, job: Ref, core: Value, first: Value, wanted: Value, linger: Value, expected: Value, time: Value
) -> None:
    """Runs the blocks from `first` on, `expected` nanoseconds of work, with up to `wanted` threads. Gives the time per
    block, or 0 if unknown. The caller owns the pool."""
    pool, caller = the_pool(fn), local(fn, _Lead)
    caller.core, caller.nanoseconds_per_block = core, 0.0
    borrowing, size = openmp.borrows(fn, job, time), fn.variable(wanted)
    with fn.if_(~borrowing):
        size.set(hire(fn, wanted))
    team, count = size.get(), job.instances - first
    with fn.range(0, team) as index:
        seat = pool.seats[index]
        seat.next, seat.stop = (first + (count * edge + team - 1) // team for edge in (index, index + 1))
    chunks = fn.minimum(fn.maximum(expected // _SHORTEST_CHUNK, team), team * _CHUNKS_PER_SHARE)
    pool.job, pool.code, pool.words, pool.chunk = job, job.code, job.words, (count + chunks - 1) // chunks
    pool.release("team", team)
    pool.release("linger", fn.cast("zext", linger, I64))
    pool.release("gate", _OPEN)
    with fn.if_else(borrowing) as otherwise:
        _run_on_openmp(caller)
        otherwise()
        pool.update("add", "generation", 1)
        with fn.range(1, team) as index:
            wake(fn, pool.seats[index])
        lead(fn, caller)
    fn.ret(caller.nanoseconds_per_block)

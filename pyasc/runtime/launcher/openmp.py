"""When to borrow PyTorch's OpenMP threads.

They spin for milliseconds after each call, and would starve our workers, so while they spin the main thread seats them
instead. OpenMP waits for every thread, though. One that must be woken, or that has no CPU, can hold a short launch up
for milliseconds, so sleeping ones are left alone, and after repeated stalls so are spinning ones, for a while.
"""

from __future__ import annotations

from ...jit.llvm.builder import I1, I32, I64, VOID, Function, Value
from .emit import MICROSECOND, MILLISECOND, Ref, return_if, routine, the_pool, the_settings, word
from .structs import Job

_TRUSTED = 100 * MICROSECOND  # how long an answer holds
_STALL, _LONGEST_AVOIDANCE = MILLISECOND // 2, 200 * MILLISECOND


def _decide(fn: Function, borrows: Value, until: Value) -> None:
    pool = the_pool(fn)
    pool.borrows, pool.decided_until = fn.cast("zext", borrows, I64), until


@routine(I1)
def is_running(fn: Function) -> None:
    """Whether a thread of the team is on a CPU just now. If that is unknown, borrowing it will find its clock."""
    clock, times = fn.cast("trunc", the_pool(fn).acquire("openmp_clock"), I32), fn.alloca("[4 x i64]")
    return_if(clock.eq(0), 1)
    for reading in (times, times + 16):
        return_if(fn.call(I32, "clock_gettime", clock, reading).ne(0), 1)
    fn.ret(word(times, 1).ne(word(times, 3)))


@routine(I1, Job, I64)
def borrows(fn: Function, job: Ref, time: Value) -> None:
    """Each calling thread would get a team of its own, so only the main thread borrows."""
    pool, settings = the_pool(fn), the_settings(fn)
    return_if(settings.omp_parallel.eq(0) | job.thread_state.eq(0), 0)
    return_if(fn.cast("sext", fn.call(I32, settings.omp_max_threads), I64) < settings.threads, 0)
    with fn.if_(time >= pool.decided_until):
        _decide(fn, is_running(fn), time + _TRUSTED)
    fn.ret(pool.borrows.ne(0))


@routine(VOID)
def publish_clock(fn: Function) -> None:
    """For a thread of the team."""
    clock = fn.variable(0, I32)
    fn.call(I32, the_settings(fn).thread_clock, fn.call(I64, "pthread_self"), clock.address)
    with fn.if_(the_pool(fn).acquire("openmp_clock").ne(found := fn.cast("sext", clock.get(), I64))):
        the_pool(fn).release("openmp_clock", found)


@routine(VOID, I64, I64)
def record_borrowing(fn: Function, end: Value, stall: Value) -> None:
    """`stall` is the time that OpenMP took beyond the caller's own part."""
    pool, avoids = the_pool(fn), fn.variable(0, I1)
    with fn.if_(stall > _STALL):
        avoids.set(end - pool.stalled_until < 4 * stall)
        pool.stalled_until = end + fn.select(avoids.get(), fn.minimum(16 * stall, _LONGEST_AVOIDANCE), 0)
    _decide(fn, ~avoids.get(), fn.select(stall > _STALL, pool.stalled_until, end + _TRUSTED))

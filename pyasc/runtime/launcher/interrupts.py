"""Ctrl-C in a running kernel.

Only the main thread can run Python's signal handlers, and it may be deep in a kernel's loop. So its loops poll the
pool's alarm, which a ticker thread rings now and then. The ticker ends when nobody has answered for a while.
"""

from __future__ import annotations

from ...jit.llvm.builder import I32, PTR, VOID, Function, Value
from .emit import MICROSECOND, MILLISECOND, Ref, null, return_if, routine, start_thread, the_pool
from .structs import CANCELLED, Alarm, Job

TICK = 20 * MILLISECOND
_IDLE_TICKS = 100


@routine(PTR, PTR)
def ticker(fn: Function, _: Value) -> None:
    pool, unanswered = the_pool(fn), fn.variable(0)
    with fn.loop():
        fn.call(I32, "usleep", fn.value(TICK // MICROSECOND, I32))
        unanswered.set(fn.select(pool.replace("alarm", Alarm.QUIET, Alarm.RINGING), 0, unanswered.get() + 1))
        with fn.if_(unanswered.get() >= _IDLE_TICKS):
            return_if(pool.replace("alarm", Alarm.RINGING, Alarm.STOPPED), 0)


@routine(VOID, hot=True)
def set_alarm(fn: Function) -> None:
    pool = the_pool(fn)
    return_if(pool.acquire("alarm").eq(Alarm.QUIET))
    with fn.if_(pool.update("xchg", "alarm", Alarm.QUIET).eq(Alarm.STOPPED)):
        start_thread(fn, ticker.address(fn), null(fn))


@routine(VOID, Job)
def handle_signals(fn: Function, job: Ref) -> None:
    """For the job's caller. If a handler raises, the job is cancelled, and the exception stays set."""
    return_if(job.thread_state.eq(0))
    with fn.if_(job.acquire("limit").ne(CANCELLED)):
        fn.call(VOID, "PyEval_RestoreThread", job.thread_state)
        with fn.if_(fn.call(I32, "PyErr_CheckSignals").ne(0)):
            job.update("min", "limit", CANCELLED)
        fn.call(PTR, "PyEval_SaveThread")
    set_alarm(fn)

"""The queue of a stream, and the thread that works through it.

The thread starts with the first task and holds a reference to the stream. It takes the GIL only to pass on news, and
to end, which it does when it has been idle for a moment. Finished tasks are freed by whoever holds the GIL next.
"""

from __future__ import annotations

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager

from ...jit.llvm.builder import I1, I32, I64, PTR, VOID, Function, Value
from .emit import (
    MICROSECOND,
    Ref,
    await_bell,
    call_method,
    drop,
    drop_all,
    keep,
    new_bell,
    now,
    return_if,
    ring,
    routine,
    set_word,
    singleton,
    spinning,
    start_thread,
    without_gil,
    word,
)
from .interrupts import TICK
from .jobs import free_scratch, has_news, run_job
from .log import free_log
from .pool import SPIN, park, wake
from .structs import CANCELLED, MAX_BACKLOG, NO_LIMIT, Action, Marker, Outcome, Queue, Task
from .tensors import follow_anchors

_BRIEF_WAIT = 50 * MICROSECOND


def held_by(task: Ref) -> Value:
    return task + ctypes.sizeof(Task)


@contextmanager
def _with_gil(fn: Function) -> Iterator[None]:
    """The body is skipped once the interpreter is shutting down."""
    with fn.if_(fn.call(I32, "Py_IsInitialized").ne(0)):
        state = fn.call(I32, "PyGILState_Ensure")
        yield
        fn.call(VOID, "PyGILState_Release", state)


@routine(VOID, Queue)
def reap(fn: Function, queue: Ref) -> None:
    """Frees the finished tasks. Dropping an object may run any code, so the list is consistent at that point."""
    with fn.loop():
        task = queue.oldest
        return_if(queue.freed.eq(queue.acquire("completed")))
        queue.oldest = task.next
        queue.freed += 1
        drop_all(fn, held_by(task), task.held)
        fn.call(VOID, "free", task)


@routine(VOID, Queue, Task)
def notify(fn: Function, queue: Ref, task: Ref) -> None:
    with _with_gil(fn):
        address = fn.call(PTR, "PyLong_FromVoidPtr", task)
        result = call_method(queue.stream, "_attend", word(held_by(task), 0, PTR), address)
        with fn.if_(result.eq(0)):
            fn.call(VOID, "PyErr_WriteUnraisable", queue.stream)
        drop(result)
        drop(address)


@routine(I1, Marker)
def pass_turnstile(fn: Function, marker: Ref) -> None:
    """Waits a tick for the marker. Each waiter lets the next one through."""
    with fn.if_(marker.acquire("reached").eq(0)), fn.if_(await_bell(marker.turnstile, TICK)):
        ring(marker.turnstile)
    fn.ret(marker.acquire("reached").ne(0))


@routine(VOID, Queue, Task)
def perform(fn: Function, queue: Ref, task: Ref) -> None:
    job, marker = task.job, task.marker
    with fn.if_(task.action.eq(Action.MARK)):
        marker.time = now(fn)
        with fn.if_(queue.acquire("failed").ne(0)):
            notify(fn, queue, task)
        fn.ret()
    return_if(queue.acquire("failed").ne(0) | job.acquire("limit").eq(CANCELLED))
    with fn.if_(task.action.eq(Action.LAUNCH)):
        with fn.if_else(follow_anchors(fn, task)) as otherwise:
            run_job(fn, job, queue.seat.scratch)
            otherwise()
            job.outcome = Outcome.SHRUNK
        return_if(~has_news(fn, job))
    with fn.if_(task.action.eq(Action.WAIT)):
        with fn.loop() as (_, end):
            fn.jump_if(pass_turnstile(fn, marker), end)
            return_if(job.acquire("limit").eq(CANCELLED))
        return_if(marker.failed.eq(0))
    notify(fn, queue, task)
    free_log(fn, job)


@routine(I1, Queue)
def await_task(fn: Function, queue: Ref) -> None:
    """Gives false when the thread has ended its service."""
    with spinning(fn, SPIN):
        return_if(queue.acquire("queued") > queue.completed, 1)
    with fn.if_(queue.acquire("retiring", "seq_cst").eq(0)):
        park(fn, queue.seat, queue.at("queued"), queue.completed, 1)
    return_if(queue.acquire("queued") > queue.completed, 1)
    busy = fn.variable(0, I1)
    with _with_gil(fn):
        reap(fn, queue)
        busy.set(queue.queued > queue.completed)
        with fn.if_(~busy.get()):
            free_scratch(queue.seat.scratch)
            fn.call(VOID, "PyThread_free_lock", queue.seat.bell)
            queue.thread = 0
            drop(queue.stream)
    fn.ret(busy.get())


@routine(PTR, Queue)
def serve(fn: Function, queue: Ref) -> None:
    with fn.loop():
        return_if(~await_task(fn, queue), 0)
        task = Ref(Task, fn.load(PTR, queue.at("current"), 8, "acquire"))
        perform(fn, queue, task)
        # From here on the task may be freed, and a marker's owner with it, so the turnstile opens first.
        with fn.if_(task.action.eq(Action.MARK)):
            task.marker.release("reached", 1)
            ring(task.marker.turnstile)
        # A task with no successor yet leaves a note, and the successor then introduces itself.
        with fn.if_(~task.replace("next", 0, 1)):
            queue.release("current", task.next)
        queue.release("completed", queue.completed + 1)


@routine(PTR, I64, PTR, I64, I64)
def new_task(fn: Function, action: Value, objects: Value, count: Value, room: Value) -> None:
    """A task that holds these objects, with `room` more bytes. Null with an exception set if there is no memory."""
    task = Ref(Task, fn.call(PTR, "malloc", 8 * count + room + ctypes.sizeof(Task)))
    with fn.if_(task.eq(0), likely=False):
        fn.ret(fn.call(PTR, "PyErr_NoMemory"))
    task.clear()
    task.action, task.held, task.job.limit = action, count, NO_LIMIT
    with fn.range(0, count) as i:
        set_word(held_by(task), i, keep(word(objects, i, PTR)))
    fn.ret(task)


@routine(PTR, Queue, Task)
def enqueue(fn: Function, queue: Ref, task: Ref) -> None:
    """Gives None, or null with an exception set."""
    with fn.if_(queue.thread.eq(0), likely=False):
        queue.seat.bell = new_bell(fn)
        with fn.if_(queue.seat.bell.ne(0)):
            queue.thread = start_thread(fn, serve.address(fn), queue)
        with fn.if_(queue.thread.eq(0)):
            drop_all(fn, held_by(task), task.held)
            fn.call(VOID, "free", task)
            fn.ret(fn.call(PTR, "PyErr_NoMemory"))
        keep(queue.stream)
    linked = fn.variable(0, I1)
    with fn.if_else(queue.freed.eq(queue.queued)) as otherwise:
        queue.oldest = task
        otherwise()
        linked.set(queue.newest.update("xchg", "next", fn.cast("ptrtoint", task, I64)).eq(0))
    with fn.if_(~linked.get()):
        queue.release("current", task)
    queue.newest = task
    queue.update("add", "queued", 1)
    wake(fn, queue.seat)
    reap(fn, queue)
    with fn.if_(((queue.queued - queue.freed) % MAX_BACKLOG).eq(0) & (queue.queued > queue.freed), likely=False):
        fn.ret(call_method(queue.stream, "_hold_back"))
    fn.ret(keep(singleton(fn, "None")))


@routine(PTR, Queue, I64, PTR, Marker)
def add_task(fn: Function, queue: Ref, action: Value, owner: Value, marker: Ref) -> None:
    objects = fn.alloca(PTR)
    set_word(objects, 0, owner)
    task = Ref(Task, new_task(fn, action, objects, 1, 0))
    return_if(task.eq(0), 0)
    task.marker = marker
    with fn.if_(action.eq(Action.MARK)):
        marker.ticket = queue.queued + 1
    fn.ret(enqueue(fn, queue, task))


@routine(I64, Queue)
def settle(fn: Function, queue: Ref) -> None:
    """Gives whether all the work was done, after the brief wait that is cheaper than sleeping."""
    ticket = queue.queued
    with fn.if_(queue.acquire("completed") < ticket), without_gil(fn), spinning(fn, _BRIEF_WAIT) as end:
        fn.jump_if(queue.acquire("completed") >= ticket, end)
    done = queue.acquire("completed") >= ticket
    reap(fn, queue)
    fn.ret(fn.cast("zext", done, I64))


@routine(VOID, Queue)
def cancel(fn: Function, queue: Ref) -> None:
    task = fn.variable(queue.oldest)
    with fn.range(queue.freed, queue.queued):
        current = Ref(Task, task.get())
        current.job.update("min", "limit", CANCELLED)
        task.set(current.acquire("next"))


@routine(VOID, Queue)
def retire(fn: Function, queue: Ref) -> None:
    queue.update("xchg", "retiring", 1)
    wake(fn, queue.seat)

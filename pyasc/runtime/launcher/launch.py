"""Starting a launch whose arguments are bound. The GIL is held on entry and on return."""

from __future__ import annotations

import ctypes

from ...jit.llvm.builder import I64, PTR, VOID, Function, Value
from .emit import (
    Ref,
    call_method,
    drop,
    keep,
    local,
    return_if,
    routine,
    set_word,
    singleton,
    the_pool,
    the_settings,
    without_gil,
    word,
)
from .jobs import begin_job, has_news, run_job
from .log import free_log
from .queue import enqueue, held_by, new_task
from .structs import CANCELLED, Action, Anchor, Code, Job, Queue, Scratch, Task


class Call(ctypes.Structure):
    """The first of `objects` owns the code, and the others own the arrays."""

    _fields_ = [
        ("code", ctypes.POINTER(Code)),
        ("blocks", ctypes.c_int64),
        ("queue", ctypes.POINTER(Queue)),
        ("words", ctypes.c_void_p),
        ("word_count", ctypes.c_int64),
        ("nbytes", ctypes.c_int64),
        ("digest", ctypes.c_int64),
        ("objects", ctypes.c_void_p),
        ("object_count", ctypes.c_int64),
        ("anchors", ctypes.POINTER(Anchor)),
        ("anchor_count", ctypes.c_int64),
        ("written", ctypes.c_void_p),  # for each tensor that the kernel writes, its step of the pattern and itself
        ("written_count", ctypes.c_int64),
        ("found", ctypes.c_void_p),  # the object of each step so far
    ]


@routine(PTR, Job, PTR)
def report(fn: Function, job: Ref, owner: Value) -> None:
    """Has Python print, warn and raise. The exception of a signal handler comes before any other."""
    pending = fn.alloca("[3 x ptr]")
    fn.call(VOID, "PyErr_Fetch", pending, pending + 8, pending + 16)
    address = fn.call(PTR, "PyLong_FromVoidPtr", job)
    result = call_method(owner, "report", address)
    drop(address)
    free_log(fn, job)
    return_if(word(pending, 0).eq(0), result)
    drop(result)
    fn.call(VOID, "PyErr_Restore", *(word(pending, i, PTR) for i in range(3)))
    fn.ret(0)


@routine(PTR, Call, inline=True)
def launch_now(fn: Function, call: Ref) -> None:
    pool, job = the_pool(fn), local(fn, Job)
    with fn.if_(pool.idle_scratch.eq(0), likely=False):
        pool.idle_scratch = fn.call(PTR, "calloc", 1, ctypes.sizeof(Scratch))
        with fn.if_(pool.idle_scratch.eq(0)):
            fn.ret(fn.call(PTR, "PyErr_NoMemory"))
    scratch = Ref(Scratch, pool.idle_scratch)
    pool.idle_scratch = scratch.next
    begin_job(fn, job, call.code, call.blocks, call.words, call.nbytes, call.digest)
    with fn.if_else(job.is_brief.ne(0)) as otherwise:
        run_job(fn, job, scratch)
        otherwise()
        with without_gil(fn) as state:
            with fn.if_(fn.call(I64, "pthread_self").eq(the_settings(fn).main_thread)):
                job.thread_state = state
            run_job(fn, job, scratch)
    scratch.next, pool.idle_scratch = pool.idle_scratch, scratch
    with fn.if_(has_news(fn, job) | job.limit.eq(CANCELLED), likely=False):
        fn.ret(report(fn, job, word(call.objects, 0, PTR)))
    fn.ret(keep(singleton(fn, "None")))


@routine(PTR, Call, hot=True)
def launch(fn: Function, call: Ref) -> None:
    """Gives None, or null with an exception set."""
    with fn.if_(call.queue.eq(0)):
        fn.ret(launch_now(fn, call))
    word_bytes, anchor_bytes = 8 * call.word_count, call.anchor_count * ctypes.sizeof(Anchor)
    task = Ref(Task, new_task(fn, Action.LAUNCH, call.objects, call.object_count, word_bytes + anchor_bytes))
    return_if(task.eq(0), 0)
    words = held_by(task) + 8 * call.object_count
    task.anchors, task.anchor_count = words + word_bytes, call.anchor_count
    fn.move(words, call.words, word_bytes)
    fn.move(task.anchors, call.anchors, anchor_bytes)
    begin_job(fn, task.job, call.code, call.blocks, words, call.nbytes, call.digest)
    fn.ret(enqueue(fn, call.queue, task))


@routine(PTR, Code, I64, Queue, PTR, I64, PTR, I64, I64, PTR, PTR)
def submit(
    fn: Function,
    code: Ref,
    blocks: Value,
    queue: Ref,
    words: Value,
    word_count: Value,
    anchors: Value,
    anchor_count: Value,
    nbytes: Value,
    owner: Value,
    arrays: Value,
) -> None:
    """The entry for the Python binder."""
    call, objects = local(fn, Call), fn.alloca("[2 x ptr]")
    set_word(objects, 0, owner)
    set_word(objects, 1, arrays)
    call.code, call.blocks, call.queue, call.nbytes, call.digest = code, blocks, queue, nbytes, 0
    call.words, call.word_count, call.objects, call.object_count = words, word_count, objects, 2
    call.anchors, call.anchor_count = anchors, anchor_count
    fn.ret(launch(fn, call))

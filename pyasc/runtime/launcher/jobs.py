"""Running one launch from start to end. Only a brief one may have the GIL meanwhile."""

from __future__ import annotations

from ...jit.abi import SHARED_BYTES, Core
from ...jit.llvm.builder import F64, I1, I64, PTR, VOID, Function, Operand, Value
from . import openmp
from .blocks import (
    CORE_BYTES,
    core_of,
    default_floating_point,
    is_waiting,
    new_core,
    prepare_core,
    record_fault,
    reserve,
    run_blocks,
)
from .emit import MICROSECOND, Ref, now, return_if, routine, set_word, the_pool, the_settings
from .interrupts import set_alarm
from .pool import SPIN, share
from .structs import NO_LIMIT, Code, Job, Outcome, Scratch

# The least work that pays for one more thread: one of ours that spins, one of OpenMP's, and one that must be woken.
_AWAKE_GRAIN, _BORROWED_GRAIN, _ASLEEP_GRAIN = 4 * MICROSECOND, 9 * MICROSECOND, 80 * MICROSECOND
_BYTES_PER_BLOCK = 256  # what starting a block costs, in the unit of `Code.cost`
_KEPT_SCRATCH_BYTES = 64 << 20


def _real(value: Value) -> Value:
    return value.fn.cast("sitofp", value, F64)


def _scaled(factor: Value, count: Value) -> Value:
    fn = factor.fn
    return fn.call(I64, "llvm.fptosi.sat.i64.f64", fn.binary("fmul", factor, _real(count)))


def _grain(job: Ref, time: Value, awake: Value, expected: Value) -> Value:
    fn = job.fn
    grain = fn.variable(fn.select(awake, _AWAKE_GRAIN, _ASLEEP_GRAIN))
    with fn.if_(expected >= _AWAKE_GRAIN), fn.if_(openmp.borrows(fn, job, time)):  # asking takes a moment
        grain.set(_BORROWED_GRAIN)
    return grain.get()


def _remember_if_brief(job: Ref, nanoseconds: Value) -> None:
    """Only for a job that the caller ran alone: the pace of its share says nothing about a helper's blocks."""
    ran_to_its_end = job.acquire("limit").eq(NO_LIMIT)
    with job.fn.if_(job.code.is_predictable.ne(0) & ran_to_its_end & (nanoseconds < _AWAKE_GRAIN)):
        job.code.release("brief_digest", job.digest)


@routine(VOID, Job, PTR, hot=True)
def sweep(fn: Function, job: Ref, core: Value) -> None:
    """Runs each block once. Recent launches predict whether helpers will pay; if they seem not to, the caller starts
    alone and looks at the clock now and then. It also works alone for as long as another job has the pool."""
    pool, threads, total = the_pool(fn), the_settings(fn).threads, job.instances
    with fn.if_(job.is_brief.ne(0)):
        run_blocks(fn, job, core, 0, total)
        fn.ret()
    start, size = now(fn), job.nbytes + total * _BYTES_PER_BLOCK
    with fn.if_(total.eq(1) | threads.eq(1)):
        run_blocks(fn, job, core, 0, total)
        _remember_if_brief(job, now(fn) - start)
        fn.ret()
    done, ahead, pace = fn.variable(0), fn.variable(_scaled(job.code.cost, size)), fn.variable(0.0, F64)
    time, awake = fn.variable(start), start - pool.acquire("last_busy") < SPIN  # or should be, as jobs come so closely
    grain = _grain(job, start, awake, ahead.get())
    with fn.loop() as (_, end):
        team = fn.minimum(fn.minimum(threads, total - done.get()), 1 + ahead.get() // grain)
        with fn.if_(team > 1), fn.if_(pool.replace("owned", 0, 1)):
            pace.set(share(fn, job, core, done.get(), team, awake, ahead.get(), time.get()))
            pool.release("owned", 0)
            fn.jump(end)
        stop = fn.minimum(4 * done.get() + 1, total)
        run_blocks(fn, job, core, done.get(), stop)
        time.set(now(fn))
        elapsed = time.get() - start
        pace.set(fn.binary("fdiv", _real(elapsed), _real(stop)))
        with fn.if_(stop.eq(total)):
            _remember_if_brief(job, elapsed)
            fn.jump(end)
        done.set(stop)
        ahead.set(fn.select(elapsed > _AWAKE_GRAIN, _scaled(pace.get(), total - stop), 0))

    work = _scaled(pace.get(), total)
    with fn.if_(work.eq(0) | (work > _AWAKE_GRAIN)):
        pool.release("last_busy", now(fn))
    with fn.if_(work > 0):
        # Running a long job alone is the worse mistake, so the estimate rises at once and falls by steps.
        cost, floor = fn.binary("fdiv", _real(work), _real(size)), fn.binary("fmul", job.code.cost, 0.125)
        job.code.cost = fn.select(fn.binary("fcmp ogt", cost, floor), cost, floor)


@routine(VOID, Job, PTR, PTR)
def run_in_rounds(fn: Function, job: Ref, core: Value, memory: Value) -> None:
    """Blocks that wait for each other return when they must wait, and are resumed in the next round."""
    stride = job.code.memory_bytes
    shared = memory + job.instances * stride
    fn.fill(shared, 0, SHARED_BYTES)
    job.cores = shared + SHARED_BYTES
    with fn.range(0, job.instances) as block:
        own = core_of(job, block)
        prepare_core(fn, own, job, memory + block * stride)
        set_word(own, Core.BLOCK, block)
        set_word(own, Core.SHARED, shared)
    with fn.loop() as (again, _):
        job.release("progressed", 0)
        sweep(fn, job, core)
        with fn.range(0, job.instances) as block, fn.if_(is_waiting(core_of(job, block))):
            fn.jump_if(job.acquire("progressed").ne(0), again)
            # A block that waits for one that faulted is not to blame.
            with fn.if_(job.acquire("limit").eq(NO_LIMIT)):
                record_fault(fn, job, core_of(job, block))
            fn.ret()
        fn.ret()


@routine(VOID, Job, Scratch, hot=True)
def run_job(fn: Function, job: Ref, scratch: Ref) -> None:
    waits, private = job.code.waits.ne(0), job.code.memory_bytes
    memory = reserve(fn, scratch, fn.select(waits, job.instances * (private + CORE_BYTES) + SHARED_BYTES, private))
    with fn.if_(memory.eq(0), likely=False):
        job.outcome = Outcome.OUT_OF_MEMORY
        fn.ret()
    core = new_core(job, memory)
    with fn.if_(job.thread_state.ne(0)):
        set_alarm(fn)
        set_word(core, Core.LIMIT, the_pool(fn).at("alarm"))
    with default_floating_point(fn), fn.if_else(waits) as otherwise:
        run_in_rounds(fn, job, core, memory)
        otherwise()
        sweep(fn, job, core)
    return_if(scratch.size <= _KEPT_SCRATCH_BYTES)
    free_scratch(scratch)


def free_scratch(scratch: Ref) -> None:
    scratch.fn.call(VOID, "free", scratch.data)
    scratch.data, scratch.size = 0, 0


@routine(VOID, Job, Code, I64, PTR, I64, I64, inline=True)
def begin_job(fn: Function, job: Ref, code: Ref, blocks: Value, words: Value, nbytes: Value, digest: Value) -> None:
    """Fills in a job and counts it. The GIL is held."""
    job.clear()
    fields: dict[str, Operand] = {
        "code": code,
        "words": words,
        "blocks": blocks,
        "nbytes": nbytes,
        "digest": digest,
        "is_brief": fn.cast("zext", digest.ne(0) & digest.eq(code.acquire("brief_digest")), I64),
        "limit": NO_LIMIT,
        "instances": blocks * code.instances_per_block,
    }
    for name, value in fields.items():
        setattr(job, name, value)
    set_word(code.launches, 0, fn.load(I64, code.launches, 8) + 1)


@routine(I1, Job, inline=True)
def has_news(fn: Function, job: Ref) -> None:
    """Whether Python must look at the finished job."""
    fn.ret(job.outcome.ne(Outcome.DONE) | job.outputs.ne(0) | job.warnings.data.ne(0))

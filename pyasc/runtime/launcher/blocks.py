"""Running blocks on one thread: its core, its memory and its floating-point mode."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from ...jit.abi import FAULT_VALUES, Core, Status
from ...jit.llvm import target
from ...jit.llvm.builder import I1, I32, I64, PTR, VOID, Function, Operand, Value
from .emit import Ref, locked, return_if, routine, set_word, the_pool, the_settings, word
from .interrupts import handle_signals
from .log import add_output, add_warning
from .structs import PAGE_BYTES, Alarm, Job, Outcome, Scratch

JOB, STATUS = Core.HOST, Core.HOST + 1
CORE_BYTES = -(-8 * (STATUS + 1) // 64) * 64
_MXCSR_DEFAULT, _MXCSR_FLAGS = 0x1F80, 0x3F


def _job(core: Value) -> Ref:
    return Ref(Job, word(core, JOB, PTR))


@routine(PTR, Scratch, I64, hot=True)
def reserve(fn: Function, scratch: Ref, nbytes: Value) -> None:
    """Gives page-aligned memory, or null."""
    with fn.if_(scratch.size < nbytes, likely=False):
        fn.call(VOID, "free", scratch.data)
        scratch.data = fn.call(PTR, "calloc", nbytes + PAGE_BYTES, 1)
        scratch.size = fn.select(scratch.data.eq(0), 0, nbytes)
    fn.ret(scratch.data + ((0 - fn.cast("ptrtoint", scratch.data, I64)) & (PAGE_BYTES - 1)))


@contextmanager
def default_floating_point(fn: Function) -> Iterator[None]:
    """Libraries turn on flush-to-zero for single threads. Results must not depend on which thread ran a block."""
    if target.host().is_x86:
        saved, default = fn.alloca(I32), fn.alloca(I32)
        fn.call(VOID, "llvm.x86.sse.stmxcsr", saved)
        unusual = (fn.load(I32, saved) & ~_MXCSR_FLAGS).ne(_MXCSR_DEFAULT)
        fn.store(fn.value(_MXCSR_DEFAULT, I32), default)
        setter = "llvm.x86.sse.ldmxcsr"
    elif target.host().is_arm:
        saved, default = fn.call(I64, "llvm.aarch64.get.fpcr"), fn.value(0)
        unusual, setter = saved.ne(0), "llvm.aarch64.set.fpcr"
    else:
        yield
        return
    with fn.if_(unusual, likely=False):
        fn.call(VOID, setter, default)
    yield
    with fn.if_(unusual, likely=False):
        fn.call(VOID, setter, saved)


@routine(VOID, PTR, I64, PTR, I64, I64)
def log_record(fn: Function, core: Value, code: Value, data: Value, nbytes: Value, once: Value) -> None:
    job, block = _job(core), word(core, Core.BLOCK)
    with locked(job), fn.if_else(once.ne(0)) as otherwise:
        add_warning(fn, job, code, block, data, nbytes)
        otherwise()
        add_output(fn, job, code, block, data, nbytes)


@routine(I1, PTR)
def poll(fn: Function, core: Value) -> None:
    job, pool = _job(core), the_pool(fn)
    with fn.if_(word(core, Core.LIMIT, PTR).eq(pool.at("alarm")) & pool.acquire("alarm").ne(Alarm.QUIET)):
        handle_signals(fn, job)
    fn.ret(word(core, Core.BLOCK) > job.acquire("limit"))


@routine(VOID, PTR, Job, PTR, hot=True)
def prepare_core(fn: Function, core: Value, job: Ref, memory: Value) -> None:
    streaming = fn.cast("zext", job.nbytes > the_settings(fn).cache_bytes, I64)
    fields: dict[int, Operand] = {
        Core.ARGUMENTS: job.words,
        Core.BLOCKS: job.blocks,
        Core.MEMORY: memory,
        Core.SHARED: 0,
        Core.LIMIT: job.at("limit"),
        Core.STREAMING: streaming,
        Core.LOG: log_record.address(fn),
        Core.RESUME: 0,
        Core.POLL: poll.address(fn),
        Core.STOP: 0,
        JOB: job,
        STATUS: Status.WAITING,
    }
    for index, value in fields.items():
        set_word(core, index, value)


def new_core(job: Ref, memory: Value) -> Value:
    core = job.fn.alloca(f"[{CORE_BYTES} x i8]", 64)
    prepare_core(job.fn, core, job, memory)
    return core


@routine(VOID, Job, PTR)
def record_fault(fn: Function, job: Ref, core: Value) -> None:
    """Keeps the lowest block's fault, and stops the blocks above it."""
    block = word(core, Core.BLOCK)
    with locked(job), fn.if_(job.update("min", "limit", block) > block):
        job.outcome, job.fault_block, job.fault_code = Outcome.FAULTED, block, word(core, Core.FAULT_CODE)
        fn.move(job.fault_values, core + 8 * Core.FAULT_VALUE, 8 * FAULT_VALUES)


def _enter(job: Ref, core: Value) -> Value:
    fn = job.fn
    status = fn.cast("zext", fn.call(I32, job.code.entry, core), I64)
    with fn.if_(status.eq(Status.FAULTED), likely=False):
        record_fault(fn, job, core)
    return status


def core_of(job: Ref, block: Value) -> Value:
    """Blocks that wait for each other have a core each, whichever thread runs them."""
    cores: Value = job.cores
    return cores + block * CORE_BYTES


def is_waiting(core: Value) -> Value:
    return word(core, STATUS) >= Status.WAITING


@routine(VOID, Job, PTR, I64, I64, hot=True)
def run_blocks(fn: Function, job: Ref, core: Value, start: Value, stop: Value) -> None:
    limit = word(core, Core.LIMIT, PTR)
    start, stop = fn.maximum(start, job.code.skipped_first), fn.minimum(stop, job.instances - job.code.skipped_last)
    with fn.range(start, stop) as block:
        set_word(core, Core.BLOCK, block)
        with fn.if_(block > fn.minimum(fn.load(I64, limit, 8, "monotonic"), job.acquire("limit")), likely=False):
            return_if(poll(fn, core))
        with fn.if_else(job.cores.eq(0)) as otherwise:
            set_word(core, Core.STOP, stop)
            _enter(job, core)
            fn.ret()
            otherwise()
            own = core_of(job, block)
            with fn.if_(is_waiting(own)):
                set_word(own, Core.LIMIT, limit)
                status = _enter(job, own)
                set_word(own, STATUS, status)
                with fn.if_(status.ne(Status.STUCK)):
                    job.release("progressed", 1)

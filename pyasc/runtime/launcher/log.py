"""The log of a launch: each block's output, and the warnings of `strict=False`.

What is kept does not depend on timing. A block's output ends at its first record past the cap, and a block is dropped
when the blocks below it have filled the launch's cap.
"""

from __future__ import annotations

import ctypes

from ...ir.output import MAX_BYTES_PER_BLOCK, MAX_BYTES_PER_LAUNCH, RECORD_HEADER_BYTES, record_bytes
from ...jit.llvm.builder import I1, I64, PTR, VOID, Function, Value
from .emit import Ref, return_if, routine, set_word, word
from .structs import OVERFLOWED, Buffer, Job


@routine(I1, Buffer, I64, I64, PTR, I64)
def append(fn: Function, buffer: Ref, code: Value, block: Value, data: Value, nbytes: Value) -> None:
    size = buffer.size + record_bytes(nbytes)
    with fn.if_(size > buffer.capacity):
        grown = fn.call(PTR, "realloc", buffer.data, 2 * size)
        return_if(grown.eq(0), 0)
        buffer.data, buffer.capacity = grown, 2 * size
    record = buffer.data + buffer.size
    for index, value in enumerate((code, block, nbytes)):
        set_word(record, index, value)
    fn.move(record + RECORD_HEADER_BYTES, data, nbytes)
    buffer.size = size
    fn.ret(1)


@routine(VOID, Job, I64, I64, PTR, I64)
def add_warning(fn: Function, job: Ref, code: Value, block: Value, data: Value, nbytes: Value) -> None:
    offset = fn.variable(0)
    with fn.loop() as (_, end):
        fn.jump_if(offset.get() >= job.warnings.size, end)
        record = job.warnings.data + offset.get()
        with fn.if_(word(record, 0).eq(code)):
            with fn.if_(block < word(record, 1)):
                set_word(record, 1, block)
                fn.move(record + RECORD_HEADER_BYTES, data, fn.minimum(nbytes, word(record, 2)))
            fn.ret()
        offset.set(offset.get() + record_bytes(word(record, 2)))
    append(fn, job.warnings, code, block, data, nbytes)


@routine(VOID, Job, I64, I64, PTR, I64)
def add_output(fn: Function, job: Ref, code: Value, block: Value, data: Value, nbytes: Value) -> None:
    with fn.if_(job.outputs.eq(0)):
        job.outputs = Ref(Buffer, fn.call(PTR, "calloc", job.instances, ctypes.sizeof(Buffer)))
    return_if(job.outputs.eq(0) | (block >= job.instances - job.dropped_outputs))
    buffer = job.outputs[block]
    return_if(buffer.capacity.eq(OVERFLOWED))
    before = buffer.size
    with fn.if_(nbytes.below(MAX_BYTES_PER_BLOCK) & (before + record_bytes(nbytes) <= MAX_BYTES_PER_BLOCK)):
        append(fn, buffer, code, block, data, nbytes)
    with fn.if_(buffer.size.eq(before)):
        buffer.capacity = OVERFLOWED
    job.output_bytes += buffer.size - before
    with fn.loop():
        last = job.outputs[job.instances - job.dropped_outputs - 1]
        return_if(job.output_bytes - last.size <= MAX_BYTES_PER_LAUNCH)
        job.output_bytes -= last.size
        job.dropped_outputs += 1
        fn.call(VOID, "free", last.data)
        last.data = 0


@routine(VOID, Job)
def free_log(fn: Function, job: Ref) -> None:
    fn.call(VOID, "free", job.warnings.data)
    return_if(job.outputs.eq(0))
    with fn.range(0, job.instances) as block:
        fn.call(VOID, "free", job.outputs[block].data)
    fn.call(VOID, "free", job.outputs)

"""What a finished job has to say: its output, its warnings and its fault."""

from __future__ import annotations

import ctypes
import struct
import sys
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

from ..errors import AscKernelWarning, Error, Frame, KernelWarning, LaunchError
from ..ir import faults
from ..ir.output import RECORD_HEADER_BYTES, BlockOutput, capped, format_record, record_bytes
from ..jit.variant import Variant
from .launcher.structs import OVERFLOWED, Buffer, Job, Outcome

_shown: dict[Any, Any] = {}  # lets the default filter show a warning once, as it does for Python code


class Notice(NamedTuple):
    """A warning, and the kernel's line that it is about."""

    warning: KernelWarning
    frame: Frame

    def issue(self) -> None:
        warnings.warn_explicit(self.warning, KernelWarning, self.frame.file, self.frame.line, registry=_shown)


def _records(buffer: Buffer) -> Iterator[tuple[int, int, bytes]]:
    """The block, code and data of each record."""
    data, offset = ctypes.string_at(buffer.data, buffer.size) if buffer.data else b"", 0
    while offset < len(data):
        code, block, nbytes = struct.unpack_from("3q", data, offset)
        start = offset + RECORD_HEADER_BYTES
        yield block, code, data[start : start + nbytes]
        offset += record_bytes(nbytes)


def _outputs(variant: Variant, job: Job) -> Iterator[BlockOutput]:
    # How far the blocks above a fault got is a matter of timing, unless they all ran until they had to wait.
    last = job.fault_block if job.outcome == Outcome.FAULTED and not _is_deadlock(job) else job.instances - 1
    for block in range(last + 1):
        buffer = job.outputs[block]
        texts = (
            format_record(variant.statements[code // faults.CHECKS_PER_STATEMENT], data)
            for _, code, data in _records(buffer)
        )
        yield BlockOutput(texts, buffer.size, buffer.capacity == OVERFLOWED)


def _is_deadlock(job: Job) -> bool:
    return bool(job.fault_code % faults.CHECKS_PER_STATEMENT == faults.DEADLOCK)


def write_output(variant: Variant, job: Job) -> None:
    if job.outputs and sys.stdout is not None:
        sys.stdout.write("".join(capped(_outputs(variant, job))))


def notices(variant: Variant, job: Job) -> list[Notice]:
    """One for each line, about the lowest block that went wrong there."""
    program = variant.program
    by_line: dict[tuple[str, int], Notice] = {}
    for block, code, data in sorted(_records(job.warnings)):
        fault = faults.decode(variant.statements, code, memoryview(data).cast("q").tolist())
        frame = (fault.statement.site.frames or [Frame("<kernel>", 0, program.name)])[-1]
        warning = fault.warning(program.name, program.names, block)
        warning = AscKernelWarning(*warning.args) if program.options.c_scalars else warning
        by_line.setdefault((frame.file, frame.line), Notice(warning, frame))
    return list(by_line.values())


def error(variant: Variant, job: Job) -> Error | None:
    program = variant.program
    if job.outcome == Outcome.FAULTED:
        fault = faults.decode(variant.statements, job.fault_code, job.fault_values[:])
        return fault.error(program.name, program.names, job.fault_block)
    if job.outcome == Outcome.OUT_OF_MEMORY:
        reason = "its blocks wait for each other, so each needs its own: launch fewer" if program.waits else "free some"
        return LaunchError(f"there is not enough memory for the cores' buffers; {reason}", kernel=program.name)
    if job.outcome == Outcome.SHRUNK:
        return LaunchError(
            "a tensor's storage was shrunk or freed while the launch was queued: synchronize the stream first",
            kernel=program.name,
        )
    return None

"""A variant whose code is loaded and ready to launch."""

from __future__ import annotations

import ctypes
from collections.abc import Hashable

from ..chip.platforms import Platform
from ..jit import abi, cache
from ..jit.variant import Variant
from . import report
from .launcher.structs import PAGE_BYTES, Code, Job

# Until a launch has been timed, take it to be slow: a kernel may do any amount of work on a few bytes.
_UNKNOWN_COST = 1000.0


class Compiled:
    def __init__(
        self, variant: Variant, platform: Platform, key: str, loaded: cache.Loaded, launches: ctypes.c_int64
    ) -> None:
        program = variant.program
        self.variant, self.platform, self.key, self.loaded = variant, platform, key, loaded
        self.written = program.written
        self.shapes_seen: set[Hashable] = set()  # the shapes of call that have a pattern, or can have none
        self._launches = launches
        self._code = Code(
            entry=loaded.library.address(abi.ENTRY),
            memory_bytes=-(-variant.memory_bytes // PAGE_BYTES) * PAGE_BYTES,
            instances_per_block=program.instances_per_block,
            waits=program.waits,
            is_predictable=program.is_predictable and not program.waits,
            launches=ctypes.addressof(launches),
            cost=_UNKNOWN_COST,
        )
        self.address = ctypes.addressof(self._code)

    def without_blocks(self, first: int, last: int) -> Compiled:
        """The same code, which leaves out so many blocks at each end of a launch, and does not count it."""
        part = Compiled(self.variant, self.platform, self.key, self.loaded, ctypes.c_int64())
        per_block = self._code.instances_per_block
        part._code.skipped_first, part._code.skipped_last = first * per_block, last * per_block
        return part

    def report(self, job_address: int) -> None:
        """Called by the launcher when a synchronous launch has news."""
        job = Job.from_address(job_address)
        report.write_output(self.variant, job)
        error = report.error(self.variant, job)
        for notice in report.notices(self.variant, job):
            notice.issue()
        if error is not None:
            raise error

"""The contract between compiled kernels and the native launcher.

A kernel exports `i32 pyasc_block(ptr core)`, which runs blocks from BLOCK on until one is not DONE, and returns its
`Status`. `core` points at 64-bit words laid out as `Core`.
"""

from __future__ import annotations

from enum import IntEnum

from ..ir.memory import GM, SHARED, UB, Space
from ..ir.nests import SPILLS
from ..ir.program import Program
from ..ir.statements import defined_in, parts

ENTRY = "pyasc_block"
TIMES = "pyasc_times"  # of a timed kernel: for each slot, two words that add up its nanoseconds and its runs
FAULT_VALUES = 6
SHARED_BYTES = SHARED.nbytes


class Core(IntEnum):
    ARGUMENTS = 0  # pointer to the argument words
    BLOCK = 1  # this instance's index, below BLOCKS * instances_per_block
    BLOCKS = 2  # the launch's block count
    MEMORY = 3  # pointer to `memory_bytes` private bytes, 4096-aligned, of any contents
    SHARED = 4  # pointer to SHARED_BYTES of the launch, zeroed before it; only for kernels that wait
    LIMIT = 5  # pointer to a word that loops poll: a block above its value calls POLL
    STREAMING = 6  # nonzero when the launch's arrays exceed the cache, so stores should bypass it
    LOG = 7  # void (ptr core, i64 code, ptr data, i64 bytes, i64 once): adds a record to the launch's log.
    #                  With `once`, the launch keeps just the lowest block's first record of that code.
    RESUME = 8  # zero at a block's start; the kernel sets it when it has to wait
    FAULT_CODE = 9  # set with FAULTED, WAITING and STUCK
    FAULT_VALUE = 10  # the first of FAULT_VALUES words
    POLL = 16  # i1 (ptr core): runs signal handlers, and says whether the block must return CANCELLED
    STOP = 17  # the block after the last to run; just one runs at a time in a kernel that waits
    HOST = 18  # from here on, the launcher's own


class Status(IntEnum):
    """A waiting block is called again later with the same core and memory. When all that remain are STUCK in one
    round, the launch is deadlocked, and the lowest one's fault is reported."""

    DONE = 0
    FAULTED = 1
    CANCELLED = 2
    WAITING = 3  # made progress, then had to wait
    STUCK = 4  # was resumed, but its wait is not over


class MemoryMap:
    """A core's private memory: the lazy copies, each space, a mirror of them all, and a waiting block's variables.

    Vector code may read and rewrite up to SLACK bytes past a space. The mirror holds the results of an instruction
    whose destination overlaps its sources.
    """

    SLACK = 512
    # Of UB. Keep it at half a page: large arrays start near a page's start, and a load waits for a recent store that
    # has the same place in another page.
    START = 2048

    def __init__(self, program: Program) -> None:
        statements = program.statements()
        spaces = [
            UB,
            SPILLS,
            *(part for statement in statements for part in parts(statement) if isinstance(part, Space)),
        ]
        self.offsets: dict[Space, int] = {}
        self.mirror = self.START
        for space in dict.fromkeys(spaces):
            if space is not GM and space is not SHARED:
                self.offsets[space] = self.mirror
                self.mirror += -(-space.nbytes // 64) * 64 + self.SLACK
        self.frame = 2 * self.mirror
        self.saved = defined_in(program.body) if program.waits else set()
        self.nbytes = self.frame + 8 * len(self.saved)

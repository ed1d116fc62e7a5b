"""Watches one core: the machine tells it about every instruction, access, note and signal."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from operator import attrgetter
from typing import Any

import numpy as np

from ...chip.table import CUBE_MEMORIES, HardEvent, PipeID
from ...ir import events as sync
from ...ir.hints import CubeSteps, L2Use
from ...ir.memory import GM, UB, Space, Span
from ...ir.statements import Primitive, Site, Statement
from ..machine.memory import Argument, Memory
from ..machine.region import Region
from ..timeline.recording import BlockRecording, Operations, Work, describe
from .buffers import RESERVED_FROM, Buffer, BufferMap
from .cache import LINE_BYTES, ScalarCache
from .clocks import READ, Clocks, M, Record, S, V, merge, number_of
from .events import Events
from .launch import Allocation, Counter, LaunchChecks, Waiter, subject
from .local import Element
from .origins import WRAP
from .overlap import forbidden_overlap
from .races import Operands, Races
from .unit_flags import UnitBits

_BARRIER_PIPES = {pipe: number_of(pipe.name.removeprefix("PIPE_")) for pipe in PipeID}
_LOCAL = frozenset({UB, *CUBE_MEMORIES})
_ALL_PIPES, (_ALLOC, _ENQUE, _DEQUE, _) = PipeID.PIPE_ALL, sync.QueueAction  # an enum's members are slow to look up
_PLACE, _ADDRESS = attrgetter("access", "shape", "written"), attrgetter("access.span.address")
_NO_SITE = Site((), "none")
_NEAR = 2**31  # elements that a 32-bit offset reaches
_TURN_OFF = {sync.Mode.COUNTER: "SetMaskNorm()", sync.Mode.ATOMIC: "SetAtomicNone()", sync.Mode.MASK: "ResetMask()"}

# What follows from a statement's regions alone: their buffers and how far they reach in UB, its operands, its work,
# and a broken overlap rule.
Survey = tuple[list[tuple[Space, int, int]], int, Operands, Work | None, tuple[Region, Region, str] | None]


class Monitor:
    def __init__(self, launch: LaunchChecks, block: int, surveys: dict[Statement, Survey]) -> None:
        self._launch, self._block = launch, block
        self._clocks, self._buffers = Clocks(), BufferMap()
        self._events = Events(self._clocks, self._report_sync)
        self._units = UnitBits(self._clocks, self._report_sync)
        self._cache = ScalarCache(block, self._clocks, launch.caches)
        self._races = Races(launch, self._clocks, self._buffers, self._cache)
        recording = launch.recording.blocks[block] = BlockRecording(self._buffers)
        self._log = recording.log
        self._issued = self._site = Site()
        self._pipe = self._signalling_pipe = S
        self._surveys, self._sites = surveys, launch.sites
        self._works: dict[Work, Work] = {}  # a loop repeats its vector work, which is kept once
        self._modes: dict[sync.Mode, Site] = {}

    def _report(self, id: str, message: str, site: Site, related: Site | None = None) -> None:
        self._launch.report(id, message, self._block, site, related)

    def _report_sync(self, *finding: Any) -> None:
        if self._launch.checks_pipes:
            self._report(*finding)

    def next_instruction(self) -> None:
        """What is issued next is another instruction, even if it has the same site."""
        self._issued = _NO_SITE

    def issue(self, site: Site) -> None:
        """Called before every statement. An instruction that moves on to another pipe keeps its frames."""
        issued, pipe = self._issued, self._pipe
        if site is issued:
            return
        if site.frames is not issued.frames or site.instruction != issued.instruction or site.pipe == issued.pipe:
            self._races.commit()
            self._signalling_pipe = S
        if pipe == M and self._site.instruction != "Mmad":
            self._clocks.drain()
        elif pipe != S:
            self._clocks.close(pipe)
        self._issued = site
        _, site, pipe = self._sites.get(id(site)) or self._launch.intern(site)
        self._site, self._pipe = site, pipe
        if pipe == M and site.instruction != "Mmad":  # a Matmul's calls return when the cube core is done
            self._clocks.drain()
        if site.instruction:
            self._log += Operations.issue, site, self._clocks.done[S]

    def _survey(self, statement: Statement, regions: list[Region], is_moved: bool) -> Survey:
        local, in_gm, buffers, reach, reads, writes = [], [], [], 0, 0, 0
        for region in regions:
            span = region.access.span
            if span.space is GM:
                in_gm.append(region)
            elif span.space in _LOCAL:
                buffers.append((span.space, span.lower, span.upper))
                if region.end > reach and span.space is UB:
                    reach = region.end
                if self._is_live(region):
                    local.append(region)
                    if region.written:
                        writes |= region.blocks()
                    else:
                        reads |= region.blocks()
        work = None
        if not is_moved and self._pipe != S and isinstance(statement, Primitive):
            work = describe(statement, map(_PLACE, regions))
            work = self._works.setdefault(work, work) if self._pipe == V else work
        broken = forbidden_overlap(statement, regions) if self._pipe == V else None
        return buffers, reach, (local, in_gm, reads, writes), work, broken

    def accessed(self, statement: Statement, regions: list[Region], recurs: bool, is_moved: bool) -> None:
        """A statement that `recurs` with these very regions is surveyed once, while its buffers are not freed. If it
        `is_moved`, the regions are its operands at other addresses."""
        pipe, site, survey = self._pipe, self._site, self._surveys.get(statement) if recurs else None
        if survey is None or survey[1] > self._buffers.peak or self._buffers.any_freed(survey[0]):
            survey = self._survey(statement, regions, is_moved)
            if recurs and not self._buffers.any_freed(survey[0]):
                self._surveys[statement] = survey
        _, _, operands, work, broken = survey
        is_new, records = self._races.check(operands, self._block, pipe, site)
        log, done = self._log, self._clocks.done
        if pipe == S:
            log += Operations.scalar_access, site, done[S]
        else:
            if is_new:
                log += Operations.start, site, done[S], pipe, done[pipe]
            if is_moved:
                log += Operations.moved_work, pipe, statement, (*map(_ADDRESS, regions),)
            elif work:
                log += Operations.work, pipe, work
        for region, allocation, record in records:
            self._touched_argument(region, allocation, record)
        if broken:
            dst, src, rule = broken
            places = [
                f"{region.access.name} ({self._buffers.describe(region, region.begin, region.end)})"
                for region in (dst, src)
            ]
            self._report(
                "operand-overlap",
                f"In {site.instruction}, {places[0]} overlaps {places[1]}, but {rule}. Use a separate destination.",
                site,
            )

    def passes_scalar(self, memory: Memory, span: Span, begin: int, end: int, written: bool) -> bool:
        """Does the work of `accessed` for one element, unless there may be something to report or to wait for."""
        allocation = self._launch.allocation(memory) if isinstance(memory, Argument) else None
        if allocation:
            is_special = end > _NEAR or bool(allocation.suspects) or bool(getattr(memory, "freed_at", None))
        else:
            is_special = end > self._buffers.peak or self._buffers.freed_at(span) is not None
        if is_special or self._pipe != S:
            return False
        if not self._races.ordered_scalar(Element(memory, written, begin, end), self._block, self._site):
            return False
        self._log += Operations.scalar_access, self._site, self._clocks.done[S]
        return True

    def _is_live(self, region: Region) -> bool:
        if region.end > self._buffers.peak and region.memory.space is UB:
            if self._buffers.peak <= RESERVED_FROM < region.end:
                self._reached_reserved(region.end)
            self._buffers.touched(region.end)
        freed = self._buffers.freed_at(region.access.span)
        if freed:
            self._report(
                "use-after-free",
                f"{subject(self._site)} uses "
                f"{self._buffers.describe(region, region.begin, region.end)} after {subject(freed)}, so the "
                "buffer's next user may overwrite it meanwhile. Free the tensor after its last use.",
                self._site,
                freed,
            )
        return not freed

    def _reached_reserved(self, end: int) -> None:
        self._report(
            "ub-reserved",
            (
                f"Buffers reach byte {end}, in the top 8 KiB of UB. That is harmless, unless the kernel is to run on a "
                "device and calls Select, AddDeqRelu or a high-level instruction that takes its scratch from there. "
                "Then pass reserved=8192 to the tiling, or make the buffers smaller."
            ),
            self._site,
        )

    def _touched_argument(self, region: Region, allocation: Allocation, record: Record) -> None:
        argument: Argument = region.memory  # type: ignore[assignment]
        allocation.accessed(record)
        if record.kind == READ:
            if allocation.suspects:
                allocation.suspects = [suspect for suspect in allocation.suspects if not suspect[0].overlaps(region)]
        elif region.has_unwritten() and not argument.is_workspace:
            self._launch.stored_unwritten(allocation, region, record)
        if argument.freed_at:
            self._report(
                "use-after-free",
                f"{subject(record.site)} uses '{argument.name}' after acl.free, so the device may have given its "
                "memory to something else. Free it after the last launch that uses it.",
                record.site,
                Site((argument.freed_at,)),
            )
        if region.end <= _NEAR:
            return
        last = min(region.end, argument.data.size) - 1
        if last >= min(2**32, _NEAR * region.dtype.itemsize):
            self._report(
                "index-overflow",
                (
                    f"{subject(record.site)} reaches element {last // region.dtype.itemsize} of '{argument.name}', at "
                    f"byte {last}. In C++, such an offset needs 64-bit variables throughout."
                ),
                record.site,
            )

    def first_reader(self, region: Region) -> int:
        """The blame for the present instruction, which is the first to read these unwritten bytes."""

        def what() -> str:
            offsets = region.begin + (region.bit_offsets[region.unwritten() != 0] >> 3)
            return self._buffers.describe(region, int(np.min(offsets)), int(np.max(offsets)) + region.dtype.itemsize)

        remedy = (
            "Memory that pyasc allocates starts unwritten: write it first, or clear it with plan.zero or acl.memset"
            if isinstance(region.memory, Argument)
            else "Fill the buffer first (Duplicate), or make the counts cover only what was loaded"
        )
        return self._launch.blame(self._site, what, remedy)

    def decided(self, blame: int, site: Site, is_index: bool = False) -> None:
        """Control flow or an address depends on a scalar that has a blame or an origin."""
        origins = self._launch.origins
        if blame > 0:
            self._launch.unwritten_matters(blame, f"{subject(site)} makes a decision on them", self._block, site)
        elif origins[-blame].id != WRAP:
            origins.matters(-blame, f"is used by {subject(site)}", self._block, site)
        elif is_index:
            origins.matters(-blame, f"is an offset, a count or a loop bound of {subject(site)}", self._block, site)

    def note(self, event: sync.Event) -> None:
        events, buffers, site = self._events, self._buffers, self._site
        match event:
            case sync.QueueStep():
                self._queue_step(*event)
            case sync.Barrier() if event.pipe is _ALL_PIPES:
                self._clocks.drain()
            case sync.Barrier():
                self._signalling_pipe = _BARRIER_PIPES[event.pipe]
                self._clocks.order(self._signalling_pipe, self._signalling_pipe)
            case sync.Flag():
                self._flag_step(*event)
            case sync.UnitFlags():
                self._units.step(event, site)
            case sync.Reclaim(first, stop):
                events.reuse(range(first, stop))
                buffers.forget_frees()
            case sync.Reset():
                events.reset()
                buffers.forget_frees()
            case sync.Allocation():
                allocated = Buffer(*event, site)
                if allocated.memory is UB and buffers.peak <= RESERVED_FROM < allocated.end:
                    self._reached_reserved(allocated.end)
                buffers.allocated(allocated)
            case sync.ModeChange(mode, is_on):
                self._modes.pop(mode, None)
                if is_on:
                    self._modes[mode] = site
            case sync.Convention.MANUAL_SYNC:
                self._races.auto_sync = False
            case sync.Convention.INSERTED_SYNC:
                self._launch.trust_inserted_sync()
            case sync.Convention.TWIN_CORES:
                self._launch.tolerates_twins = True

    def _queue_step(
        self, action: sync.QueueAction, event: HardEvent, buffer: int, lower: int, upper: int, memory: Space
    ) -> None:
        if action is _ALLOC:
            self._events.reuse(range(buffer, buffer + 1))
            self._buffers.taken(memory, lower, upper)
        elif action is _ENQUE:
            self._events.enque(self._site, event._name_, buffer)
        elif action is _DEQUE:
            self._events.deque(self._site, event._name_, buffer)
        else:
            self._events.free(self._site, event._name_, buffer)
            self._buffers.freed(memory, lower, upper, self._site)

    def _flag_step(self, action: sync.FlagAction, event: HardEvent, id: int) -> None:
        match action:
            case sync.FlagAction.SET:
                self._events.set_flag(self._site, event._name_, id)
            case sync.FlagAction.WAIT:
                self._events.wait_flag(self._site, event._name_, id)
            case sync.FlagAction.RESERVE:
                self._events.hold(self._site, event._name_, id)
            case sync.FlagAction.RELEASE:
                self._events.release(event._name_, id)

    def hint(self, hint: L2Use | CubeSteps) -> None:
        self._log += Operations.hint, hint

    def cache_step(self, step: sync.CacheStep, argument: Argument | None) -> None:
        if step.action is sync.CacheAction.FLUSH_ALL:
            self._cache.flush(None)
        elif argument:
            line = self._launch.allocation(argument).shadow, (argument.base + step.address) // LINE_BYTES
            (self._cache.load if step.action is sync.CacheAction.PRELOAD else self._cache.flush)(line)

    def _counter(self, region: Region) -> Counter:
        memory, address = region.memory, region.begin
        if isinstance(memory, Argument):
            self._launch.allocation(memory).is_read = True
            memory, address = memory.allocation, memory.base + address
        return self._launch.counters.setdefault((memory, address), Counter())

    def signal(self, region: Region) -> None:
        """Releases the scalar unit's work, and that of the pipe which this instruction has put a barrier on."""
        self._races.commit()
        clocks, counter = self._clocks, self._counter(region)
        clocks.close(S)
        clocks.start(S)
        own = (clocks.release(S)[S], *clocks.done[self._signalling_pipe][1:])
        self._log += Operations.signalled, own[S]
        merge(counter.released, {**clocks.others, self._block: own})
        for waiter in counter.waiters:
            if waiter.granted is None and waiter.is_over():
                waiter.granted = dict(counter.released)

    @contextmanager
    def waiting(self, region: Region, is_over: Callable[[], bool]) -> Iterator[None]:
        self._races.commit()
        counter, waiter = self._counter(region), Waiter(is_over)
        counter.waiters.append(waiter)
        try:
            yield
        finally:
            counter.waiters.remove(waiter)
        granted = counter.released if waiter.granted is None else waiter.granted
        self._clocks.others = dict(self._clocks.others)  # the cache remembers the old one
        merge(self._clocks.others, granted)
        self._log += Operations.waited, self._site, self._clocks.done[S], dict(granted)

    def finish(self) -> None:
        self._races.finish()
        self._events.finish()
        for mode, site in self._modes.items():
            if mode is not sync.Mode.MASK or sync.Mode.COUNTER not in self._modes:  # together they are one mistake
                self._report(
                    "state-leak",
                    f"The kernel ends with {mode.value} still set, and the core's next kernel would "
                    f"inherit it. Call {_TURN_OFF[mode]} after the last use.",
                    site,
                )

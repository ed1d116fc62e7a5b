"""Conflicting accesses that nothing orders, within a core and between cores."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from ...ir.memory import GM
from ...ir.statements import Site
from ..machine.memory import Argument, Memory
from ..machine.region import Region, Runs
from .buffers import BufferMap
from .clocks import ATOMIC, PIPES, READ, WRITE, ZERO, Clocks, Record, S, V, later
from .launch import LaunchChecks, subject
from .shadow import Shadow

CACHE_LINE = 64
_VERBS = {READ: "reads", WRITE: "writes", ATOMIC: "atomically updates"}


class Touch(NamedTuple):
    """An operand, and where its history is kept."""

    region: Region
    shadow: Shadow
    runs: Runs
    record: Record


Conflict = tuple[Region, int, int, Record, Record]  # the operand, the bytes, the earlier access and the later one


def _whole_lines(begin: int, end: int) -> tuple[int, int]:
    return begin // CACHE_LINE * CACHE_LINE, -(-end // CACHE_LINE) * CACHE_LINE


def _keeps(region: Region, begin: int, end: int) -> bool:
    base = region.memory.base if isinstance(region.memory, Argument) else 0
    return region.keeps(begin - base, end - base)


class Races:
    """The accesses of one instruction do not conflict with each other, so they enter the history when it ends."""

    def __init__(self, launch: LaunchChecks, clocks: Clocks, buffers: BufferMap) -> None:
        self._launch, self._clocks, self._buffers = launch, clocks, buffers
        self.auto_sync = launch.options.auto_sync
        self._ub = Shadow()
        self._pending: list[tuple[Shadow, Runs, Record]] = []

    def commit(self) -> None:
        for shadow, runs, record in self._pending:
            shadow.add(runs, record)
        self._pending.clear()

    def touch(self, region: Region, record: Record) -> Touch:
        memory = region.memory
        if not isinstance(memory, Argument):
            return Touch(region, self._ub, region.runs(), record)
        runs = [(begin + memory.base, end + memory.base) for begin, end in region.runs()]
        return Touch(region, self._launch.allocation(memory).shadow, runs, record)

    def remember(self, shadow: Shadow, runs: Runs, record: Record) -> None:
        self._pending.append((shadow, runs, record))

    def ordered_scalar(self, memory: Memory, begin: int, end: int, block: int, kind: int, site: Site) -> Record | None:
        """Starts and remembers a scalar access, if it comes after all that could conflict with it."""
        shadow, lower, upper, allocation = self._ub, begin, end, None
        if isinstance(memory, Argument):
            allocation, begin, end = self._launch.allocation(memory), begin + memory.base, end + memory.base
            shadow = allocation.shadow
            lower, upper = (begin, end) if kind == READ else _whole_lines(begin, end)
        new = Record(block, S, self._clocks.upcoming(S), kind, site)
        for _, _, history in shadow.intervals([(lower, upper)]):
            for old in history:
                if not (old.kind == kind == READ or self._is_ordered(old, new)):
                    return None
        if allocation and kind != READ:
            allocation.has_scalar_stores = True
        self._clocks.start(S)
        self.remember(shadow, [(begin, end)], new)
        return new

    def check(self, touches: list[Touch]) -> None:
        """One missing call often leaves several conflicts. Those that auto-sync resolves go first, and then the one
        with the pipe that has itself waited for most, since its remedy is the likeliest to cover the rest."""

        def rank(conflict: Conflict) -> tuple[bool, int]:
            region, _, _, old, new = conflict
            covered = later(self._clocks.done[new.pipe], self._clocks.snapshot(old.pipe))
            return self._is_automatic(region, old, new), sum(covered)

        conflicts = [conflict for touch in touches for conflict in self._conflicts(touch)]
        clean = True
        for region, begin, end, old, new in sorted(conflicts, key=rank, reverse=True):
            clean &= self._is_ordered(old, new) or self._resolve(region, begin, end, old, new)
        for region, shadow, runs, new in touches:
            if isinstance(region.memory, Argument) and new.kind != READ:
                allocation = self._launch.allocation(region.memory)
                allocation.has_scalar_stores |= new.pipe == S
                if clean and allocation.has_scalar_stores and not region.unchanged:
                    self._check_lines(region, shadow, runs, new)

    def _conflicts(self, touch: Touch) -> Iterator[Conflict]:
        seen, new = set(), touch.record
        for begin, end, history in touch.shadow.intervals(touch.runs):
            if history and (case := (id(history), _keeps(touch.region, begin, end))) not in seen:
                seen.add(case)
                for old in history:
                    if (old.kind != new.kind or new.kind == WRITE) and not self._is_ordered(old, new):
                        yield touch.region, begin, end, old, new

    def _is_ordered(self, old: Record, new: Record) -> bool:
        if old.block != new.block:
            return old.number <= self._clocks.others.get(old.block, ZERO)[old.pipe]
        return old.pipe == new.pipe == S or old.number <= self._clocks.done[new.pipe][old.pipe]

    def _resolve(self, region: Region, begin: int, end: int, old: Record, new: Record) -> bool:
        """Reports a conflict, unless something excuses it. Returns whether something did."""
        if old.block != new.block:
            if old.kind == new.kind and _keeps(region, begin, end):
                return True
            self._report("core-overlap", self._between_cores(self._bytes(region, begin, end), old, new), old, new)
            return False
        excused = not self._launch.checks_pipes or self._is_automatic(region, old, new)
        if not excused:
            self._report(
                "same-pipe-race" if old.pipe == new.pipe else "cross-pipe-race",
                self._between_pipes(self._bytes(region, begin, end), old, new),
                old,
                new,
            )
        # A reported race goes on as if fixed, so that the same missing call is not reported again for other operands.
        self._clocks.order(old.pipe, new.pipe)
        return excused

    def _is_automatic(self, region: Region, old: Record, new: Record) -> bool:
        """Whether the device's compiler orders these two."""
        if not self.auto_sync or any(record.site.instruction.startswith("asc_") for record in (old, new)):
            return False
        scalar = old if old.pipe == S else new
        stores_to_gm = scalar.kind != READ and region.memory.space is GM
        return old.pipe == new.pipe == V or (scalar.pipe == S and not stores_to_gm)

    def _check_lines(self, region: Region, shadow: Shadow, runs: Runs, new: Record) -> None:
        for begin, _, history in shadow.intervals([_whole_lines(*run) for run in runs]):
            for old in history:
                if old.kind == READ or S not in (old.pipe, new.pipe) or self._is_ordered(old, new):
                    continue
                if old.block == new.block and not self._launch.checks_pipes:
                    continue
                line = begin // CACHE_LINE * CACHE_LINE
                self._report(
                    "scalar-cache-line",
                    (
                        f"{subject(new.site)} in block {new.block} and {subject(old.site)} in block {old.block} write "
                        f"into one {CACHE_LINE}-byte cache line, {self._bytes(region, line, line + CACHE_LINE)}. A "
                        "scalar write stores the whole line back, so the other write can vanish. Keep the two a line "
                        "apart, or build the values in UB and store them with DataCopyPad."
                    ),
                    old,
                    new,
                )
                return

    def _bytes(self, region: Region, begin: int, end: int) -> str:
        base = getattr(region.memory, "base", 0)
        return self._buffers.describe(region, max(begin - base, 0), end - base)

    def _report(self, id: str, message: str, old: Record, new: Record) -> None:
        self._launch.report(id, message, new.block, new.site, old.site)

    @staticmethod
    def _between_cores(where: str, old: Record, new: Record) -> str:
        remedy = (
            "Put SyncAll() between the two"
            if old.kind != new.kind
            else "Give each block its own range (DataCopyPad stores an exact length), or use atomics or SyncAll()"
        )
        return (
            f"{subject(new.site)} in block {new.block} {_VERBS[new.kind]} {where}, which {subject(old.site)} in "
            f"block {old.block} {_VERBS[old.kind]}, and nothing orders the two cores. {remedy}."
        )

    @staticmethod
    def _between_pipes(where: str, old: Record, new: Record) -> str:
        first, then = PIPES[old.pipe], PIPES[new.pipe]
        if new.site.instruction.startswith("asc_"):
            pair = f"PIPE_{first}, PIPE_{then}, id"
            remedy = (
                f"asc_sync_pipe(PIPE_{first})"
                if first == then
                else f"asc_sync_notify({pair}) and asc_sync_wait({pair})"
            ) + ", or asc_sync(),"
        else:
            event = f"HardEvent.{first}_{then}, id"
            remedy = f"PipeBarrier(PIPE_{first})" if first == then else f"SetFlag({event}) and WaitFlag({event})"
        return (
            f"{subject(new.site)} on {then} {_VERBS[new.kind]} {where}, which {subject(old.site)} on {first} "
            f"{_VERBS[old.kind]}, and may start before that has finished. Put {remedy} between the two."
        )

"""Conflicting accesses that nothing orders, within a core and between cores."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from ...ir.memory import GM
from ...ir.statements import Site
from ..machine.memory import Argument, Memory
from ..machine.region import Region, Runs
from .buffers import BufferMap
from .cache import LINE_BYTES, ScalarCache, is_cached, whole_lines
from .clocks import ATOMIC, PIPES, READ, WRITE, ZERO, Clocks, Record, S, V, later
from .launch import LaunchChecks, subject
from .shadow import Shadow

_VERBS = {READ: "reads", WRITE: "writes", ATOMIC: "atomically updates"}


class Touch(NamedTuple):
    """An operand, and where its history is kept."""

    region: Region
    shadow: Shadow
    runs: Runs
    record: Record


Conflict = tuple[Region, int, int, Record, Record]  # the operand, the bytes, the earlier access and the later one


def _keeps(region: Region, begin: int, end: int) -> bool:
    base = region.memory.base if isinstance(region.memory, Argument) else 0
    return region.keeps(begin - base, end - base)


class Races:
    """The accesses of one instruction do not conflict with each other, so they enter the history when it ends."""

    def __init__(self, launch: LaunchChecks, clocks: Clocks, buffers: BufferMap, cache: ScalarCache) -> None:
        self._launch, self._clocks, self._buffers, self._cache = launch, clocks, buffers, cache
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
            lower, upper = (begin, end) if kind == READ else whole_lines(begin, end)
        new = Record(block, S, self._clocks.upcoming(S), kind, site)
        for _, _, history in shadow.intervals([(lower, upper)]):
            for old in history:
                if not (old.kind == kind == READ or self._is_ordered(old, new)):
                    return None
                if allocation and old.kind != READ and self._cache.misses((shadow, begin // LINE_BYTES), old, new):
                    return None
        if allocation and is_cached(new):
            self._cache.load((shadow, begin // LINE_BYTES))
            allocation.has_scalar_stores |= kind != READ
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
            if isinstance(region.memory, Argument):
                allocation, cached = self._launch.allocation(region.memory), is_cached(new)
                if cached and runs:
                    self._cache.load((shadow, runs[0][0] // LINE_BYTES))
                    allocation.has_scalar_stores |= new.kind != READ
                if clean and (cached or allocation.has_scalar_stores) and not region.unchanged:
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
        """A read cares about earlier writes to its own bytes, and a write about those to its whole lines."""
        for begin, end, history in shadow.intervals(runs if new.kind == READ else [whole_lines(*run) for run in runs]):
            for old in history:
                if old.kind == READ or not (is_cached(old) or is_cached(new)):
                    continue
                if old.block == new.block and not self._launch.checks_pipes:
                    continue
                for line in range(begin // LINE_BYTES, -(-end // LINE_BYTES)):
                    if self._cache.misses((shadow, line), old, new):
                        where = self._bytes(region, line * LINE_BYTES, (line + 1) * LINE_BYTES)
                        self._report(*self._through_cache(where, old, new), old, new)
                        return

    def _through_cache(self, where: str, old: Record, new: Record) -> tuple[str, str]:
        first, then = (f"{subject(record.site)} in block {record.block}" for record in (old, new))
        flush = "DataCacheCleanAndInvalid"
        if new.kind != READ and not (old.pipe == new.pipe and self._is_ordered(old, new)):
            return "scalar-cache-line", (
                f"{then} and {first} write into one {LINE_BYTES}-byte cache line, {where}. A scalar write stores the "
                "whole line back, so the other write can vanish. Keep the two a line apart, or build the values in UB "
                "and store them with DataCopyPad."
                + f" Or flush the line between the two, with {flush} on the core of the scalar write."
                * (old.block == new.block or self._is_ordered(old, new))
            )
        remedies = [f"after {subject(old.site)}, before the barrier or flag"] * is_cached(old)
        remedies += [f"before {subject(new.site)}, if its core has used the line before"] * is_cached(new)
        return "stale-cache", (
            f"{then} may {'miss' if new.kind == READ else 'undo'} what {first} wrote to the cache line at {where}. "
            f"Scalars reach GM through their core's own cache, which no barrier flushes. Call {flush} on the line "
            f"{', and '.join(remedies)}."
        )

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

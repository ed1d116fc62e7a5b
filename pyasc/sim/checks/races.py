"""Conflicting accesses that nothing orders, within a core and between cores."""

from __future__ import annotations

from collections.abc import Iterator

from ...ir.memory import GM
from ...ir.statements import Site
from ..machine.layouts import Runs, blocks_between
from ..machine.memory import Argument
from ..machine.region import Region
from .buffers import BufferMap
from .cache import LINE_BYTES, ScalarCache, is_cached, whole_lines
from .clocks import ATOMIC, PIPES, READ, WRITE, ZERO, Clocks, Record, S, V, later
from .launch import Allocation, LaunchChecks, runs_in_allocation, subject
from .local import Element, LocalHistory, Operand, Use
from .shadow import Shadow

_VERBS = {READ: "reads", WRITE: "writes", ATOMIC: "atomically updates"}


Conflict = tuple[Region, int, int, Record, Record]  # the operand, the bytes, the earlier access and the later one
InGM = tuple[Region, Allocation, Record]
# A statement's operands in the core's own memory and in GM, and the blocks that the former read and write.
Operands = tuple[list[Region], list[Region], int, int]


def kind_of(region: Region) -> int:
    return READ if not region.written else ATOMIC if region.atomic else WRITE


def _keeps(region: Region, begin: int, end: int) -> bool:
    base = region.memory.base if isinstance(region.memory, Argument) else 0
    return region.keeps(begin - base, end - base)


class Races:
    """The accesses of one instruction do not conflict with each other, so they enter the history when it ends."""

    def __init__(self, launch: LaunchChecks, clocks: Clocks, buffers: BufferMap, cache: ScalarCache) -> None:
        self._launch, self._clocks, self._buffers, self._cache = launch, clocks, buffers, cache
        self.auto_sync = launch.options.auto_sync
        self._local = LocalHistory()
        self._pending_uses: list[tuple[int, Use]] = []
        self._pending: list[tuple[Operand, Allocation, Record]] = []

    def commit(self) -> None:
        if self._pending_uses:
            for pipe, use in self._pending_uses:
                self._local.add(pipe, use)
            self._pending_uses.clear()
        if self._pending:
            for operand, allocation, record in self._pending:
                allocation.remember(operand, record)
            self._pending.clear()

    def finish(self) -> None:
        """Lets go of the block's history, without waiting for the cycle collector."""
        self.commit()
        self._local = LocalHistory()

    def ordered_scalar(self, element: Element, block: int, site: Site) -> bool:
        """Starts and remembers a scalar access, if it comes after all that could conflict with it."""
        memory, written, begin, end = element
        number = self._clocks.upcoming(S)
        if not isinstance(memory, Argument):
            blocks = blocks_between(begin, end)
            reads, writes = (0, blocks) if written else (blocks, 0)
            if self._local.suspects(S, self._clocks.done[S], reads, writes):
                return False
            self._clocks.start(S)
            self._pending_uses.append((S, Use(number, site, reads, writes, (element,))))
            return True
        allocation, begin, end = self._launch.allocation(memory), begin + memory.base, end + memory.base
        new, line = Record(block, S, number, WRITE if written else READ, site), (allocation.shadow, begin // LINE_BYTES)
        if written:
            allocation.settle()
        for _, _, history in allocation.shadow.intervals([whole_lines(begin, end) if written else (begin, end)]):
            for old in history:
                if not (old.kind == new.kind == READ or self._is_ordered(old, new)):
                    return False
                if old.kind != READ and self._cache.misses(line, old, new):
                    return False
        if is_cached(new):
            self._cache.load(line)
            allocation.has_scalar_stores |= written
        self._clocks.start(S)
        allocation.accessed(new)
        self._pending.append((element, allocation, new))
        return True

    def check(self, operands: Operands, block: int, pipe: int, site: Site) -> tuple[bool, list[InGM]]:
        """Checks a statement's operands, and only then starts its operation, since auto-sync may add waits. Returns
        whether the operation is a new one, and the operands in GM with their records."""
        clocks, conflicts, (local, in_gm, reads, writes) = self._clocks, [], operands
        for other in self._local.suspects(pipe, clocks.done[pipe], reads, writes):
            for region in local:
                for begin, end, use, wrote in self._local.conflicts(
                    other, clocks.done[pipe][other], region, region.blocks()
                ):
                    if other == pipe and region.is_borrowed and getattr(use.operands[0], "is_borrowed", False):
                        continue  # which of its bytes a call uses first and last is not known
                    old = Record(block, other, use.number, WRITE if wrote else READ, use.site)
                    conflicts.append((region, begin, end, old, Record(block, pipe, 0, kind_of(region), site)))
                    break
        records = self._check_gm(in_gm, conflicts, block, pipe, site) if in_gm or conflicts else []
        is_new = clocks.start(pipe)
        if local:
            self._pending_uses.append((pipe, tuple.__new__(Use, (clocks.issued[pipe], site, reads, writes, local))))
        return is_new, records

    def _check_gm(
        self, regions: list[Region], conflicts: list[Conflict], block: int, pipe: int, site: Site
    ) -> list[InGM]:
        """Also resolves the conflicts found so far, together with its own."""
        records, shared, number = [], [], self._clocks.upcoming(pipe)
        for region in regions:
            allocation = self._launch.allocation(region.memory)  # type: ignore[arg-type]
            records.append((region, allocation, new := Record(block, pipe, number, kind_of(region), site)))
            if region.written or allocation.first_write or pipe == S:
                if region.written and allocation.deferred:
                    allocation.settle()
                shared.append((region, allocation, runs := runs_in_allocation(region), new))
                conflicts += self._conflicts(region, allocation.shadow, runs, new)
        is_clean = not conflicts or self._resolve_all(conflicts)
        for region, allocation, runs, new in shared:
            if (cached := is_cached(new)) and runs:
                self._cache.load((allocation.shadow, runs[0][0] // LINE_BYTES))
                allocation.has_scalar_stores |= region.written
            if is_clean and (cached or allocation.has_scalar_stores) and not region.unchanged:
                self._check_lines(region, allocation.shadow, runs, new)
        if conflicts:  # waiting for them may have ended the operation
            number = self._clocks.upcoming(pipe)
            records = [(region, allocation, new._replace(number=number)) for region, allocation, new in records]
        for region, _, new in records:
            if region.addition:
                place = region.memory, region.begin, region.layout, region.dtype
                self._launch.sums.add(place, region.memory.name, *region.addition, new, self._is_ordered)
        self._pending += records
        return records

    def _resolve_all(self, conflicts: list[Conflict]) -> bool:
        """One missing call often leaves several conflicts. Those that auto-sync resolves go first, and then the one
        with the pipe that has itself waited for most, since its remedy is the likeliest to cover the rest."""
        done = self._clocks.done
        olds = {old for *_, old, new in conflicts if old.block == new.block}

        def rank(conflict: Conflict) -> tuple[bool, bool, int]:
            region, _, _, old, new = conflict
            is_covered = any(other.pipe != old.pipe and old.number <= done[other.pipe][old.pipe] for other in olds)
            covers = later(done[new.pipe], self._clocks.snapshot(old.pipe))
            return self._is_automatic(region, old, new), not is_covered, sum(covers)

        is_clean = True
        for conflict in sorted(conflicts, key=rank, reverse=True) if len(conflicts) > 1 else conflicts:
            is_clean &= self._is_ordered(*conflict[3:]) or self._resolve(*conflict)
        return is_clean

    def _conflicts(self, region: Region, shadow: Shadow, runs: Runs, new: Record) -> Iterator[Conflict]:
        seen = set()
        for begin, end, history in shadow.intervals(runs):
            if (case := (id(history), _keeps(region, begin, end))) not in seen:
                seen.add(case)
                for old in history:
                    if (old.kind != new.kind or new.kind == WRITE) and not self._is_ordered(old, new):
                        yield region, begin, end, old, new

    def _is_ordered(self, old: Record, new: Record) -> bool:
        if old.block != new.block:
            return old.number <= self._clocks.others.get(old.block, ZERO)[old.pipe]
        return old.pipe == new.pipe == S or old.number <= self._clocks.done[new.pipe][old.pipe]

    def _resolve(self, region: Region, begin: int, end: int, old: Record, new: Record) -> bool:
        """Reports a conflict, unless something excuses it. Returns whether something did."""
        if old.block != new.block:
            if old.kind == new.kind and _keeps(region, begin, end):
                return True
            message = self._between_cores(self._bytes(region, begin, end), old, new, region.repeats_itself())
            self._report("core-overlap", message, old, new)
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
        if not self.auto_sync or any(record.site.instruction.startswith(("asc_", "a raw ")) for record in (old, new)):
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
    def _between_cores(where: str, old: Record, new: Record, is_repeat: bool) -> str:
        if old.kind != new.kind:
            remedy = "Put SyncAll() between the two"
        elif is_repeat:
            remedy = (
                "Both store the same values, so one repeats the other's work: let a block with no share return early"
            )
        else:
            hint = " (DataCopyPad stores an exact length)" * (new.site.instruction == "DataCopy")
            remedy = f"Give each block its own range{hint}, or use atomics or SyncAll()"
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

"""What the checks know about a whole launch, and what they can only say at its end."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from ...ir.signature import Options
from ...ir.statements import Site
from ..findings import Finding, Findings
from ..machine.layouts import Runs
from ..machine.memory import Argument, Memory
from ..machine.region import Region
from ..timeline.recording import Recording
from .atomics import AtomicSums
from .cache import ScalarCache
from .clocks import READ, WRITE, Clock, Record, S, number_of
from .local import Operand
from .origins import Origin, Origins
from .shadow import Shadow

_MAX_BLAME = 255  # it is kept in a byte
_MAX_SUSPECT_STORES, _MAX_SITES = 256, 4096


def runs_in_allocation(operand: Operand) -> Runs:
    base = getattr(operand.memory, "base", 0)
    return [(begin + base, end + base) for begin, end in operand.runs()] if base else operand.runs()


@dataclass(eq=False)
class Allocation:
    """The history of the GM under one argument, or under several that overlap."""

    shadow: Shadow = field(default_factory=Shadow)
    # Reads, while nothing has written here: flat, as the bytes or the operand, and then a record's fields.
    deferred: list[Any] = field(default_factory=list)
    is_read: bool = False
    has_scalar_stores: bool = False
    first_write: Record | None = None
    # Stores of unwritten bytes. One that the kernel reads back was to a workspace, and is dropped.
    suspects: list[tuple[Region, int, Record]] = field(default_factory=list)

    def settle(self) -> None:
        """Enters the deferred reads, before a write is checked."""
        for read, *fields in zip(*[iter(self.deferred)] * (1 + len(Record._fields))):
            self.shadow.add([read] if type(read) is tuple else runs_in_allocation(read), Record(*fields))
        self.deferred.clear()

    def remember(self, operand: Operand, record: Record) -> None:
        if self.first_write is None and record.pipe != S:
            runs = runs_in_allocation(operand)  # one run is smaller to keep than its region, and many are larger
            self.deferred += runs[0] if len(runs) == 1 else operand, *record
        else:
            self.shadow.add(runs_in_allocation(operand), record)

    def accessed(self, record: Record) -> None:
        self.is_read |= record.kind != WRITE
        if record.kind != READ:
            self.first_write = self.first_write or record


@dataclass(eq=False)
class Waiter:
    """`granted` is what the signals had released at the moment when the wait could first end."""

    is_over: Callable[[], bool]
    granted: dict[int, Clock] | None = None


@dataclass
class Counter:
    """An int32 through which cores signal each other."""

    released: dict[int, Clock] = field(default_factory=dict)
    waiters: list[Waiter] = field(default_factory=list)


class LaunchChecks:
    """`tolerates_twins` allows two cores to write identical bytes to one place, as a Matmul's pair of cores does."""

    def __init__(self, kernel: str, options: Options, arguments: Sequence[Argument]) -> None:
        self.kernel, self.options = kernel, options
        self.found = Findings()
        self.recording = Recording(
            kernel, options.team_size if options.is_mixed else 1 if options.cube_only else options.task_ratio or 2
        )
        self.tolerates_twins = options.c_scalars
        self.checks_pipes = True
        self.counters: dict[tuple[Memory, int], Counter] = {}
        self.caches: dict[int, ScalarCache] = {}
        self.origins = Origins(self._origin_matters)
        self.sums = AtomicSums(self._order_matters, 2**20 + 2 * sum(argument.data.size for argument in arguments))
        self._arguments = arguments
        self._allocations = {argument.allocation: Allocation() for argument in arguments}
        self.sites: dict[int, tuple[Site, Site, int]] = {}
        self._interned: dict[Site, Site] = {}
        self._blames: dict[Site, int] = {}
        self._first_readers: list[tuple[Site, str, str]] = []
        self._blamed: set[int] = set()

    def report(self, id: str, message: str, block: int, site: Site, related: Site | None = None) -> None:
        self.found.add(Finding(id, message, self.kernel, block, site.frames, related.frames if related else ()))

    def _origin_matters(self, origin: Origin, effect: str, block: int, site: Site) -> None:
        self.report(origin.id, origin.message(subject(origin.site), effect), block, origin.site, site)

    def _order_matters(self, message: str, first: Record, last: Record) -> None:
        self.report("atomic-order", message, last.block, last.site, first.site)

    def allocation(self, argument: Argument) -> Allocation:
        return self._allocations[argument.allocation]

    def intern(self, site: Site) -> tuple[Site, Site, int]:
        """The site, the one object for all that equal it, and its pipe. Hashing is slow, so `sites` has those by id."""
        if len(self.sites) >= _MAX_SITES:
            self.sites.clear()
        known = self.sites[id(site)] = site, self._interned.setdefault(site, site), number_of(site.pipe)
        return known

    def trust_inserted_sync(self) -> None:
        """The device compiler replaces this kernel's flags and barriers with its own."""
        self.checks_pipes = False
        self.found.withdraw({"cross-pipe-race", "same-pipe-race", "flag-unpaired", "event-exhausted"})

    def blame(self, site: Site, what: Callable[[], str], remedy: str) -> int:
        """A number for an instruction that reads bytes which nothing has written."""
        if site not in self._blames and len(self._blames) < _MAX_BLAME:
            self._first_readers.append((site, what(), remedy))
            self._blames[site] = len(self._first_readers)
        return self._blames.get(site, _MAX_BLAME)

    def unwritten_matters(self, blame: int, effect: str, block: int, site: Site) -> None:
        if blame not in self._blamed:
            self._blamed.add(blame)
            reader, what, remedy = self._first_readers[blame - 1]
            self.report(
                "uninit-read",
                f"{subject(reader)} reads {what} that nothing has written, and {effect}. {remedy}.",
                block,
                reader,
                site,
            )

    def stored_unwritten(self, allocation: Allocation, region: Region, record: Record) -> None:
        if len(allocation.suspects) < _MAX_SUSPECT_STORES and region.unwritten().any():
            allocation.suspects.append((region, region.blame(), record))

    def finish(self) -> None:
        self.sums.finish()
        for allocation in self._allocations.values():
            for region, blame, record in allocation.suspects:
                if region.unwritten().any():
                    self.unwritten_matters(
                        blame,
                        f"they reach the output '{region.memory.name}' through {subject(record.site)}",
                        record.block,
                        record.site,
                    )
        for argument in self._arguments:
            self._check_coverage(argument, self.allocation(argument))
            if argument.is_workspace and argument.may_be_unwritten and self.allocation(argument).first_write:
                argument.keep_unwritten()
        self._allocations.clear()  # or the cycle collector would first walk their histories

    def _check_coverage(self, argument: Argument, allocation: Allocation) -> None:
        if allocation.is_read or allocation.first_write is None or argument.is_workspace:
            return
        base, size, written, gap = argument.base, argument.data.size, 0, None
        for begin, end, _ in allocation.shadow.intervals([(base, base + size)]):
            gap = written if gap is None and begin > base + written else gap
            written += end - begin
        if 0 < written < size:
            self.report(
                "output-unwritten",
                (
                    f"'{argument.name}' is never read, and {size - written} of its {size} bytes are never written, "
                    f"starting at byte {written if gap is None else gap}. Check the block count and the last tile's "
                    "length."
                ),
                allocation.first_write.block,
                allocation.first_write.site,
            )


def subject(site: Site) -> str:
    """The instruction and its line, as in "Add (line 12)"."""
    name = {"__getitem__": "a scalar read", "__setitem__": "a scalar write", "": "scalar code"}.get(
        site.instruction, site.instruction
    )
    return f"{name} (line {site.frames[-1].line})" if site.frames else name

"""What each block asked of its pipes, and what each request had to wait for. Nothing is priced yet."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, NamedTuple

from ...chip import platforms
from ...ir.hints import CubeSteps, L2Use
from ...ir.memory import Access
from ...ir.statements import Map, Primitive, Site, Statement
from ..checks.buffers import BufferMap
from ..checks.clocks import PIPES, ZERO, Clock, Clocks, S, V
from ..machine.region import Region

Place = tuple[Access, tuple[int, ...], bool]  # an operand, its shape, and whether it is written
Work = tuple[Any, tuple[int, ...], Any, tuple[Place, ...]]  # a primitive's class, shape, detail and places
_place = attrgetter("access", "shape", "written")


class Hints(NamedTuple):
    bypassing: frozenset[tuple[Any, bool]] = frozenset()  # each an argument's word, and whether for its writes
    steps: CubeSteps = CubeSteps()


@dataclass(slots=True)
class Operation:
    """It starts once each pipe of its block has finished as many operations as `after` says, and other blocks have
    come as far as `others` says. That of the scalar unit has `calls` and `accesses` in place of `work`."""

    site: Site
    after: Clock
    hints: Hints
    work: tuple[Work, ...] = ()
    calls: int = 0
    accesses: int = 0
    others: dict[int, Clock] | None = None


class BlockRecording:
    """The operations of the scalar unit are the stretches between issuing work to a pipe, and waiting for one."""

    def __init__(self, clocks: Clocks, buffers: BufferMap) -> None:
        self.buffers = buffers
        self.pipes: list[list[Operation]] = [[] for _ in PIPES]
        self.calls: defaultdict[Site, int] = defaultdict(int)
        self.accesses: defaultdict[Site, int] = defaultdict(int)
        self.signals: dict[int, int] = {}  # by a signal's scalar clock, how many stretches come before it
        self._clocks, self._hints = clocks, Hints()
        self._stretch: Operation | None = None
        self._done = self._after = ZERO  # the scalar unit's clock, and that without its own operations
        self._seen: dict[Work, Work] = {}  # a loop repeats its vector work, which is kept once

    def _scalar(self, site: Site) -> Operation:
        if (done := self._clocks.done[S]) is not self._done:
            self._done, self._after = done, (0, *done[1:])
        if self._stretch is None or self._stretch.after != self._after:
            self._stretch = Operation(site, self._after, self._hints)
            self.pipes[S].append(self._stretch)
        return self._stretch

    def issue(self, site: Site) -> None:
        if site.instruction:
            self._scalar(site).calls += 1
            self.calls[site] += 1

    def scalar_access(self, site: Site) -> None:
        self._scalar(site).accesses += 1
        self.accesses[site] += 1

    def describe(self, pipe: int, statement: Statement, regions: Sequence[Region]) -> Work | None:
        if pipe == S or not isinstance(statement, Primitive):
            return None
        detail = statement.value if isinstance(statement, Map) else _transposed(statement)
        work: Any = type(statement), statement.shape, detail, tuple(map(_place, regions))
        return self._seen.setdefault(work, work) if pipe == V else work

    def work(self, pipe: int, is_new: bool, site: Site, work: Work | None) -> None:
        if pipe == S:
            self.scalar_access(site)
            return
        if is_new:
            self._scalar(site)
            self._stretch = None
            self.pipes[pipe].append(Operation(site, (len(self.pipes[S]), *self._clocks.done[pipe][1:]), self._hints))
        if work:
            operation = self.pipes[pipe][-1]
            operation.work += (work,)
            operation.hints = self._hints

    def hint(self, hint: L2Use | CubeSteps) -> None:
        if isinstance(hint, CubeSteps):
            self._hints = self._hints._replace(steps=hint)
        else:
            change = frozenset.union if hint.bypasses else frozenset.difference
            self._hints = self._hints._replace(bypassing=change(self._hints.bypassing, [hint[:2]]))

    def signalled(self, number: int) -> None:
        self.signals[number], self._stretch = len(self.pipes[S]), None

    def waited(self, granted: dict[int, Clock], site: Site) -> None:
        self._stretch = None
        self._scalar(site).others = dict(granted)


def _transposed(statement: Statement) -> tuple[bool, bool]:
    return getattr(statement, "a_transposed", False), getattr(statement, "b_transposed", False)


class Recording:
    """`blocks` has an entry for each instance of the kernel. One that was not simulated shares another's."""

    def __init__(self, kernel: str, cores_per_cube: int) -> None:
        self.kernel = kernel
        self._cubes, self._cores_per_cube = platforms.get_platform().aic_cores, cores_per_cube
        self.blocks: dict[int, BlockRecording] = {}
        self.teams: list[tuple[int, ...]] = []  # the instances of each block of the launch
        self.is_mixed = False  # whether the first of those is the cube core
        self.arrays: dict[Any, range] = {}  # their addresses, by an argument's word

    @property
    def slots(self) -> int:
        """How many blocks of the launch run at a time."""
        return self._cubes if self.is_mixed else self._cubes * self._cores_per_cube // len(self.teams[0])

    @property
    def cores(self) -> int:
        return self.slots * len(self.teams[0])

"""What each block asked of its pipes, and what each request had to wait for. Nothing is priced yet."""

from __future__ import annotations

import functools
import itertools
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ...chip import platforms
from ...ir.hints import CubeSteps, L2Use
from ...ir.memory import Access
from ...ir.statements import Map, Primitive, Site, Statement
from ..checks.buffers import BufferMap
from ..checks.clocks import PIPES, Clock, S

Place = tuple[Access, tuple[int, ...], bool]  # an operand, its shape, and whether it is written
Work = tuple[Any, tuple[int, ...], Any, tuple[Place, ...]]  # a primitive's class, shape, detail and places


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


def describe(statement: Statement, places: Iterable[Place]) -> Work:
    detail = statement.value if isinstance(statement, Map) else _transposed(statement)
    return type(statement), statement.shape, detail, tuple(places)  # type: ignore[attr-defined]


class Operations:
    """Those of one block, by pipe. The scalar unit's are the stretches between issuing work to a pipe, and waiting for
    one. Each method takes an entry of a `BlockRecording`, in which `done` is the scalar unit's clock."""

    def __init__(self) -> None:
        self.pipes: list[list[Operation]] = [[] for _ in PIPES]
        self.calls, self.accesses = Counter[Site](), Counter[Site]()
        self.signals: dict[int, int] = {}  # by a signal's scalar clock, how many stretches come before it
        self._hints = Hints()
        self._stretch: Operation | None = None

    def _scalar(self, site: Site, done: Clock) -> Operation:
        after = (0, *done[1:])
        if self._stretch is None or self._stretch.after != after:
            self._stretch = Operation(site, after, self._hints)
            self.pipes[S].append(self._stretch)
        return self._stretch

    def issue(self, site: Site, done: Clock) -> None:
        self._scalar(site, done).calls += 1
        self.calls[site] += 1

    def scalar_access(self, site: Site, done: Clock) -> None:
        self._scalar(site, done).accesses += 1
        self.accesses[site] += 1

    def start(self, site: Site, done: Clock, pipe: int, after: Clock) -> None:
        self._scalar(site, done)
        self._stretch = None
        self.pipes[pipe].append(Operation(site, (len(self.pipes[S]), *after[1:]), self._hints))

    def work(self, pipe: int, work: Work) -> None:
        operation = self.pipes[pipe][-1]
        operation.work += (work,)
        operation.hints = self._hints

    def moved_work(self, pipe: int, statement: Primitive, addresses: Sequence[int]) -> None:
        operands = zip(statement.operands(), addresses, strict=True)
        places = [(access.at(address), shape, written) for (access, shape, written), address in operands]
        self.work(pipe, describe(statement, places))

    def hint(self, hint: L2Use | CubeSteps) -> None:
        if isinstance(hint, CubeSteps):
            self._hints = self._hints._replace(steps=hint)
        else:
            change = frozenset.union if hint.bypasses else frozenset.difference
            self._hints = self._hints._replace(bypassing=change(self._hints.bypassing, [hint[:2]]))

    def signalled(self, number: int) -> None:
        self.signals[number], self._stretch = len(self.pipes[S]), None

    def waited(self, site: Site, done: Clock, granted: dict[int, Clock]) -> None:
        self._stretch = None
        self._scalar(site, done).others = granted


class BlockRecording:
    """The `log` has methods of `Operations`, each followed by its arguments. It is flat since most simulations never
    ask for a timeline, and objects that pile up slow all of Python down."""

    def __init__(self, buffers: BufferMap) -> None:
        self.buffers = buffers
        self.log: list[Any] = []

    @functools.cached_property
    def operations(self) -> Operations:
        operations, entries = Operations(), iter(self.log)
        for method in entries:
            method(operations, *itertools.islice(entries, method.__code__.co_argcount - 1))
        return operations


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

"""The state of a kernel being traced, with a journal so that a branch's changes can be collected and undone."""

from __future__ import annotations

import bisect
import contextlib
import operator
from collections import deque
from collections.abc import Iterable
from typing import Any, NamedTuple

from ...errors import CompileError


class _Unbound:
    def __repr__(self) -> str:
        return "unbound"


UNBOUND: Any = _Unbound()
CONTAINERS = (list, dict, set, deque)
_NO_BETS: tuple[frozenset[str], Any] = frozenset(), None


def attribute_names(instance: Any) -> list[str]:
    slots = [
        name
        for cls in type(instance).__mro__
        if "__slots__" in vars(cls)
        for name, member in vars(cls).items()
        if type(member).__name__ == "member_descriptor"
    ]
    return [*getattr(instance, "__dict__", ()), *[name for name in slots if hasattr(instance, name)]]


class Variables:
    """The locals of one call."""

    def __init__(self) -> None:
        self.values: dict[str, Any] = {}
        self.finished = False  # nothing can read them any more


class Location:
    """A local, an attribute, or with no name the whole contents of one of the `CONTAINERS`."""

    __slots__ = ("holder", "name")

    def __init__(self, holder: Any, name: str | None) -> None:
        self.holder, self.name = holder, name

    def __hash__(self) -> int:
        return hash((id(self.holder), self.name))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Location) and self.holder is other.holder and self.name == other.name

    def __str__(self) -> str:
        if self.name is None:
            return f"a {type(self.holder).__name__}"
        return f"'{self.name}'" if isinstance(self.holder, Variables) else f"{type(self.holder).__name__}.{self.name}"

    def read(self) -> Any:
        if self.name is None:
            return tuple(self.holder.items() if isinstance(self.holder, dict) else self.holder)
        if isinstance(self.holder, Variables):
            return self.holder.values.get(self.name, UNBOUND)
        return getattr(self.holder, self.name, UNBOUND)

    def write(self, value: Any) -> None:
        if self.name is None:
            if not isinstance(value, tuple):
                raise CompileError(
                    f"the length of {self} depends on a run-time condition or loop: unroll the loop "
                    "with pyasc.static_range, or use pyasc.array"
                )
            self.holder.clear()
            (self.holder.extend if isinstance(self.holder, list | deque) else self.holder.update)(value)
        elif isinstance(self.holder, Variables):
            self.holder.values[self.name] = value
        elif value is UNBOUND:
            with contextlib.suppress(AttributeError):
                delattr(self.holder, self.name)
        else:
            (setattr if isinstance(self.holder, type) else object.__setattr__)(self.holder, self.name, value)


class Mark(NamedTuple):
    entries: int
    epoch: int


class Heap:
    """The epoch advances wherever paths fork. Changes to an object in the epoch of its birth are the same on every
    path that can reach it, so they are not journaled. Nor is a second change in one epoch."""

    def __init__(self) -> None:
        self.epoch = 0
        self._journal: list[tuple[Location, Any, int]] = []  # with the old value and the epoch
        self._births: dict[int, tuple[int, Any]] = {}
        self._bets: dict[int, tuple[frozenset[str], Any]] = {}
        self.touched: dict[Location, int] = {}  # the last epoch in which each was journaled

    def created(self, instance: Any) -> Any:
        self._births[id(instance)] = self.epoch, instance
        return instance

    def birth(self, instance: Any) -> int:
        """-1 for an object of the host's."""
        return self._births.get(id(instance), (-1,))[0]

    def bet(self, instance: Any, features: Iterable[str]) -> None:
        """Notes the features that the trace needs if kernel code changes the instance."""
        self._bets[id(instance)] = self.bets(instance).union(features), instance

    def bets(self, instance: Any) -> frozenset[str]:
        return self._bets.get(id(instance), _NO_BETS)[0]

    def changing(self, holder: Any, name: str | None) -> None:
        if self.birth(holder) != self.epoch:
            location = Location(holder, name)
            if self.touched.get(location) != self.epoch:
                self._journal.append((location, location.read(), self.epoch))
                self.touched[location] = self.epoch

    def write(self, location: Location, value: Any) -> None:
        self.changing(location.holder, location.name)
        location.write(value)

    def mark(self) -> Mark:
        return Mark(len(self._journal), self.epoch)

    def fork(self) -> None:
        self.epoch += 1

    def changed(self, since: Mark, first_epoch: int = 0) -> list[Location]:
        """The locations that were changed after the mark, and in this epoch or a later one."""
        start = bisect.bisect_left(self._journal, first_epoch, since.entries, key=operator.itemgetter(2))
        return [location for location, _, _ in self._journal[start:]]

    def undo(self, to: Mark) -> None:
        while len(self._journal) > to.entries:
            location, value, _ = self._journal.pop()
            location.write(value)
        self.fork()

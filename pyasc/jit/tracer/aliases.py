"""Decides which objects may be copied where paths meet.

A copy compiles better than a choice between the originals, but no longer follows an original that has another name.
So such a copy is a bet that neither is changed afterwards. A change starts the trace over, with a feature that keeps
their identity.
"""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable, Iterable
from types import MethodType
from typing import Any

from ...language.builder import Mutable
from .heap import CONTAINERS, Heap, Location, Variables, attribute_names
from .merging import Choice, freeze


class Path:
    """The state at the end of one path. Its young objects, born after `epoch`, can be reached only from `roots`."""

    def __init__(
        self,
        heap: Heap,
        epoch: int,
        read: Callable[[Location], Any],
        roots: Iterable[Location],
        has: Callable[[str], bool],
    ) -> None:
        self._heap, self._epoch, self._read, self._roots, self._has = heap, epoch, read, roots, has

    def is_young(self, value: Any) -> bool:
        return self._heap.birth(value) > self._epoch

    def frozen(self, location: Location) -> Any:
        is_library = isinstance(location.holder, Mutable) or getattr(location.holder, "is_library", None) is True

        def bets_of(value: Any) -> frozenset[str] | None:
            if getattr(type(value), "by_value", False) is True:
                is_aliased = not self.is_young(value) and not is_library
            elif self.is_young(value):
                is_aliased = self._references[id(value)] > 1
            else:
                return None
            if is_aliased:
                feature = f"the identity of a {type(value).__name__} in {location}"
                if self._has(feature):
                    return None
                self._heap.bet(value, {feature})
            return self._heap.bets(value)

        return freeze(self._read(location), self._read, bets_of)

    @functools.cached_property
    def _references(self) -> Counter[int]:
        """What lies in an object with two names has two names as well."""
        counts: Counter[int] = Counter()
        pending = [self._read(root) for root in self._roots if not self.is_young(root.holder)]
        while pending:
            value = pending.pop()
            if isinstance(value, tuple | Choice):
                pending += value.options if isinstance(value, Choice) else value
            elif isinstance(value, MethodType):
                pending.append(value.__self__)
            elif isinstance(value, functools.partial):
                pending += value.func, *value.args, *value.keywords.values()
            elif self.is_young(value):
                counts[id(value)] += 1
                pending += self._contents(value) if counts[id(value)] <= 2 else ()
        return counts

    def _contents(self, value: Any) -> list[Any]:
        if isinstance(value, Variables):
            return [getattr(value, "parent", None), *[self._read(Location(value, name)) for name in value.values]]
        names = [None] if isinstance(value, CONTAINERS) else attribute_names(value)
        return [self._read(Location(value, name)) for name in names]

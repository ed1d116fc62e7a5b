"""A core's scalar data cache, which nothing keeps coherent with copies or with other cores.

The machine's memory is coherent, so this only says where the device's would not be. No line is ever evicted.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Hashable
from typing import NamedTuple

from .clocks import READ, ZERO, Clock, Clocks, Record, S

LINE_BYTES = 64
_BYPASSING = frozenset({"ReadGmByPassDCache", "WriteGmByPassDCache", "SyncAll"})

Line = tuple[Hashable, int]  # an allocation, and a line's number in it


def is_cached(access: Record) -> bool:
    return access.pipe == S and access.site.instruction not in _BYPASSING


def whole_lines(begin: int, end: int) -> tuple[int, int]:
    return begin // LINE_BYTES * LINE_BYTES, -(-end // LINE_BYTES) * LINE_BYTES


class _Moment(NamedTuple):
    """What this core had issued, and what it knew other cores to have finished."""

    issued: Clock
    others: dict[int, Clock]


class ScalarCache:
    def __init__(self, block: int, clocks: Clocks, caches: dict[int, ScalarCache]) -> None:
        self._block, self._clocks, self._caches = block, clocks, caches
        self._loaded: dict[Line, _Moment] = {}
        self._flushes: dict[Line | None, list[_Moment]] = {}  # under None, those of the whole cache
        caches[block] = self

    def _now(self) -> _Moment:
        return _Moment(tuple(self._clocks.issued), self._clocks.others)

    def load(self, line: Line) -> _Moment:
        """When the line came into the cache."""
        return self._loaded.get(line) or self._loaded.setdefault(line, self._now())

    def flush(self, line: Line | None) -> None:
        """It is a scalar operation of its own, so that its number tells the stores before it from those after."""
        self._clocks.close(S)
        self._clocks.start(S)
        self._flushes.setdefault(line, []).append(self._now())
        self._clocks.close(S)
        if line is None:
            self._loaded.clear()
        else:
            self._loaded.pop(line, None)

    def misses(self, line: Line, write: Record, new: Record) -> bool:
        """Whether this core's `new` access may not see an earlier write to the line, or one may undo the other."""
        if is_cached(write):
            if write.block == new.block and is_cached(new):
                return False
            moment = self.load(line) if is_cached(new) else self._now()
            flushes = self._caches[write.block]._flushes_after(line, write.number)
            return not any(self._follows(moment, write._replace(number=number)) for number in flushes)
        if not is_cached(new):
            return False
        if new.kind == READ or write.pipe == S:
            return not self._follows(self.load(line), write)
        return not any(self._follows(self._flushes[key][-1], write) for key in (line, None) if key in self._flushes)

    def _flushes_after(self, line: Line, number: int) -> list[int]:
        """The numbers of the first flush of this line, and of the whole cache, after a scalar operation."""
        found = []
        for flushes in self._flushes.get(line, []), self._flushes.get(None, []):
            first = bisect_right(flushes, number, key=lambda flush: flush.issued[S])
            found += [flush.issued[S] for flush in flushes[first : first + 1]]
        return found

    def _follows(self, moment: _Moment, access: Record) -> bool:
        clock = moment.issued if access.block == self._block else moment.others.get(access.block, ZERO)
        return access.number <= clock[access.pipe]

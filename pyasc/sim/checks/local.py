"""The history of a core's own memory: what each pipe has touched, in order.

A correct kernel leaves few operations unordered, and seldom on the same bytes. So each has a bit for every 32-byte
block that it touches, and bytes are only compared where those bits meet.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Hashable, Iterator, Sequence
from operator import attrgetter
from typing import NamedTuple, Protocol

from ...ir.statements import Site
from ..machine.layouts import Runs
from ..machine.memory import Memory
from .clocks import PIPES, Clock, S

_NUMBER = attrgetter("number")
_TIDY_AFTER = 512  # operations of a pipe


class Operand(Protocol):
    @property
    def memory(self) -> Memory: ...
    @property
    def written(self) -> bool: ...
    def runs(self) -> Runs: ...
    def footprint(self) -> Hashable: ...


class Element(NamedTuple):
    """An operand that is one range of bytes, as that of a scalar access is."""

    memory: Memory
    written: bool
    begin: int
    end: int

    def runs(self) -> Runs:
        return [(self.begin, self.end)]

    def footprint(self) -> Hashable:
        return self


class Use(NamedTuple):
    """A statement of operation `number` of its pipe, with the blocks that it reads and writes."""

    number: int
    site: Site
    reads: int
    writes: int
    operands: Sequence[Operand]


def common_bytes(ours: Runs, theirs: Runs) -> tuple[int, int] | None:
    """The first range that is in both."""
    i = j = 0
    while i < len(ours) and j < len(theirs):
        begin, end = max(ours[i][0], theirs[j][0]), min(ours[i][1], theirs[j][1])
        if begin < end:
            return begin, end
        i, j = (i + 1, j) if ours[i][1] == end else (i, j + 1)
    return None


class LocalHistory:
    def __init__(self) -> None:
        self._uses: dict[int, list[Use]] = {}
        self._limits = [_TIDY_AFTER] * len(PIPES)
        # For a waiting pipe and another: the blocks of the other's uses after an operation, up to a place in its list.
        self._summaries: dict[tuple[int, int], tuple[int, int, int, int]] = {}

    def add(self, pipe: int, use: Use) -> None:
        uses = self._uses.setdefault(pipe, [])
        uses.append(use)
        if len(uses) > self._limits[pipe]:  # only the last use of the same bytes matters
            latest = {tuple([operand.footprint() for operand in use.operands]): place for place, use in enumerate(uses)}
            uses[:] = [uses[place] for place in sorted(latest.values())]
            self._limits[pipe] = 2 * len(uses) + _TIDY_AFTER
            self._summaries.clear()

    def suspects(self, waiter: int, done: Clock, reads: int, writes: int) -> list[int]:
        """The pipes with an unfinished use of these blocks that may conflict."""
        found = []
        for pipe, uses in self._uses.items():
            finished = done[pipe]
            if uses[-1].number <= finished or pipe == waiter == S:
                continue
            since, place, read, written = self._summaries.get((waiter, pipe)) or (-1, 0, 0, 0)
            if since != finished:
                place, read, written = bisect_right(uses, finished, key=_NUMBER), 0, 0
            for use in uses[place:]:
                read, written = read | use.reads, written | use.writes
            self._summaries[waiter, pipe] = finished, len(uses), read, written
            if writes & read or (reads | writes) & written:
                found.append(pipe)
        return found

    def conflicts(self, pipe: int, finished: int, new: Operand, blocks: int) -> Iterator[tuple[int, int, Use, bool]]:
        """The pipe's unfinished uses that conflict, latest first: the bytes, the use, and whether it wrote them."""
        for use in reversed(self._uses[pipe]):
            if use.number <= finished:
                return
            if blocks & (use.reads | use.writes if new.written else use.writes):
                for old in reversed(use.operands):
                    may_conflict = old.memory is new.memory and (old.written or new.written)
                    if may_conflict and (both := common_bytes(old.runs(), new.runs())):
                        yield *both, use, old.written

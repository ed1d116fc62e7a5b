"""The history of a core's own memory: what each pipe has touched, in order.

A correct kernel leaves few operations unordered, and seldom on the same bytes. So each has a bit for every 32-byte
block that it touches, and bytes are only compared where those bits meet.
"""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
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


@dataclass(slots=True)
class _Summary:
    """The blocks of a pipe's uses after operation `since`, among the first `count`."""

    since: int = -1
    count: int = 0
    touched: int = 0
    written: int = 0

    def update(self, uses: list[Use], since: int) -> None:
        if since != self.since:
            self.since, self.count, self.touched, self.written = since, bisect_right(uses, since, key=_NUMBER), 0, 0
        for _, _, reads, writes, _ in uses[self.count :]:
            if reads:
                self.touched |= reads
            if writes:
                self.touched |= writes
                self.written |= writes
        self.count = len(uses)


class LocalHistory:
    def __init__(self) -> None:
        self._uses: list[list[Use]] = [[] for _ in PIPES]
        self._latest: dict[int, int] = {}  # the number of each pipe's last use
        self._limits = [_TIDY_AFTER] * len(PIPES)
        self._summaries = [defaultdict[int, _Summary](_Summary) for _ in PIPES]  # for a waiting pipe, of each other

    def add(self, pipe: int, use: Use) -> None:
        uses, self._latest[pipe] = self._uses[pipe], use[0]
        uses.append(use)
        if len(uses) > self._limits[pipe]:  # only the last use of the same bytes matters
            latest = {tuple([operand.footprint() for operand in use.operands]): place for place, use in enumerate(uses)}
            uses[:] = [uses[place] for place in sorted(latest.values())]
            self._limits[pipe] = 2 * len(uses) + _TIDY_AFTER
            for summaries in self._summaries:
                summaries.pop(pipe, None)

    def suspects(self, waiter: int, done: Clock, reads: int, writes: int) -> list[int]:
        """The pipes with an unfinished use of these blocks that may conflict."""
        found = []
        for pipe, latest in self._latest.items():
            if latest > done[pipe] and not pipe == waiter == S:
                summary = self._summaries[waiter][pipe]
                if summary.since != done[pipe] or summary.count != len(self._uses[pipe]):
                    summary.update(self._uses[pipe], done[pipe])
                if (reads and reads & summary.written) or (writes and writes & summary.touched):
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

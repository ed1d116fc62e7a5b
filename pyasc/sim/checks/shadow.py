"""Who last touched each byte. Bytes with the same history share one interval, so memory follows the accesses made."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator

from .clocks import WRITE, Record

History = tuple[Record, ...]
Runs = Iterable[tuple[int, int]]

_PAGE_BITS = 16  # pages keep the lists short, and so insertion cheap
_PAGE = 1 << _PAGE_BITS
_MAX_HISTORY = 100  # forgetting some of thousands of readers can hide a race, but never invents one


def _pieces(runs: Runs) -> list[tuple[int, int, int]]:
    pieces = []
    for begin, end in runs:
        while end > (stop := (begin | _PAGE - 1) + 1):
            pieces.append((begin >> _PAGE_BITS, begin, stop))
            begin = stop
        if begin < end:
            pieces.append((begin >> _PAGE_BITS, begin, end))
    return pieces


def _after(history: History, record: Record) -> History:
    block, pipe, _, kind, _ = record
    if kind == WRITE:
        return (record,)
    kept = [old for old in history if old.block != block or old.pipe != pipe or old.kind != kind]
    if len(kept) >= _MAX_HISTORY:
        del kept[1]
    return (*kept, record)


class Shadow:
    def __init__(self) -> None:
        self._pages: dict[int, tuple[list[int], list[History]]] = {}  # where each interval starts, and its history

    def intervals(self, runs: Runs) -> Iterator[tuple[int, int, History]]:
        """The parts of the runs that have a history."""
        for page, begin, end in _pieces(runs):
            if page in self._pages:
                starts, histories = self._pages[page]
                last = bisect_left(starts, end) - 1
                for place in range(bisect_right(starts, begin) - 1, last + 1):
                    if histories[place]:
                        yield max(begin, starts[place]), end if place == last else starts[place + 1], histories[place]

    def add(self, runs: Runs, record: Record) -> None:
        known: dict[int, tuple[History, History]] = {}  # holds the old history too, so that its id stays its own
        for page, begin, end in _pieces(runs):
            if page not in self._pages:
                self._pages[page] = [page << _PAGE_BITS], [()]
            starts, histories = self._pages[page]
            first = _split(starts, histories, begin)
            stop = _split(starts, histories, end) if end % _PAGE else len(starts)
            for place in range(first, stop):
                old = histories[place]
                if id(old) not in known:
                    known[id(old)] = old, _after(old, record)
                histories[place] = known[id(old)][1]
            for place in range(min(stop, len(starts) - 1), max(first, 1) - 1, -1):
                if histories[place] == histories[place - 1]:
                    del starts[place], histories[place]


def _split(starts: list[int], histories: list[History], address: int) -> int:
    place = bisect_left(starts, address)
    if place == len(starts) or starts[place] != address:
        starts.insert(place, address)
        histories.insert(place, histories[place - 1])
    return place

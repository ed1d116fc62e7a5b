"""Vector clocks: which operations are known to finish before which others start."""

from __future__ import annotations

from typing import NamedTuple

from ...chip import table
from ...ir.statements import Site

PIPES = tuple(table.PIPES)
S, V, MTE2, MTE3, M = map(PIPES.index, ("S", "V", "MTE2", "MTE3", "M"))
READ, WRITE, ATOMIC = range(3)

Clock = tuple[int, ...]  # for each pipe, how many of its operations are done
ZERO: Clock = (0,) * len(PIPES)


class Record(NamedTuple):
    """An access by operation `number` of a block's pipe."""

    block: int
    pipe: int
    number: int
    kind: int
    site: Site


def number_of(pipe: str) -> int:
    """What is none of the pipes, as a Matmul's call, counts as the cube's."""
    return PIPES.index(pipe) if pipe in PIPES else M


def later(a: Clock, b: Clock) -> Clock:
    return tuple([x if x > y else y for x, y in zip(a, b)])


def merge(into: dict[int, Clock], clocks: dict[int, Clock]) -> None:
    for block, clock in clocks.items():
        known = into.get(block)
        into[block] = clock if known is None or known is clock else later(known, clock)


class Clocks:
    """`done[p]` is what has finished before pipe p's next operation starts, and `others` the same for other blocks.

    Scalar work is one operation until something else comes to depend on it, which keeps scalar loops cheap.
    """

    def __init__(self) -> None:
        self.issued = [0] * len(PIPES)
        self.done = [ZERO] * len(PIPES)
        self.others: dict[int, Clock] = {}
        self._open = [False] * len(PIPES)

    def start(self, pipe: int) -> bool:
        """Starts an operation on the pipe, unless one is still open."""
        if self._open[pipe]:
            return False
        self._open[pipe] = True
        self.issued[pipe] += 1
        return True

    def upcoming(self, pipe: int) -> int:
        """The number of the operation that `start` would start or continue."""
        return self.issued[pipe] + (not self._open[pipe])

    def close(self, pipe: int) -> None:
        self._open[pipe] = False

    def snapshot(self, pipe: int) -> Clock:
        """What a flag set on this pipe now would stand for."""
        clock = [*self.done[pipe]]
        clock[pipe] = self.issued[pipe]
        return tuple(clock)

    def release(self, pipe: int) -> Clock:
        self._open[pipe] = False
        return self.snapshot(pipe)

    def acquire(self, pipe: int, clock: Clock) -> None:
        """When the scalar unit waits, so does all that it issues later."""
        if pipe != S:
            self.done[pipe], self._open[pipe] = later(self.done[pipe], clock), False
            return
        scalars = self.done[S]
        shared = later(scalars, clock)  # by all the pipes that have never waited for themselves
        self.done = [shared if done is scalars else later(done, clock) for done in self.done]
        self._open = [False] * len(PIPES)

    def order(self, first: int, then: int) -> None:
        """A flag set and waited for at once, or on one pipe a barrier."""
        if first == then != S:
            self.done[then] = self.release(first)
        else:
            self.acquire(then, self.release(first))

    def drain(self) -> None:
        self.acquire(S, tuple(self.issued))

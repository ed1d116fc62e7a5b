"""Float atomic additions that nothing orders, and whose order changes the sum.

Those to one place are collected until one comes after them all, and then added again in another possible order.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

import numpy as np

from ..machine.memory import Array
from .clocks import Record

# Any float sum differs in its last bits. A change counts from this share of the smallest copy's largest value on.
_TOLERANCE = 1e-4
_MAX_ADDENDS = 256


@dataclass
class _Sum:
    """Within a chain, each addition is ordered after the one before it."""

    name: str
    start: Array
    records: list[Record] = field(default_factory=list)
    chains: list[list[Array]] = field(default_factory=list)


class AtomicSums:
    def __init__(self, report: Callable[[str, Record, Record], None], max_bytes: int) -> None:
        self._report, self._max_bytes, self._held = report, max_bytes, 0
        self._sums: dict[Hashable, _Sum] = {}

    def add(
        self,
        place: Hashable,
        name: str,
        before: Array,
        addend: Array,
        new: Record,
        is_ordered: Callable[[Record, Record], bool],
    ) -> None:
        if self._held > self._max_bytes:
            self.finish()
        found = self._sums.get(place)
        follows = found is not None and is_ordered(found.records[-1], new)
        if found and (
            len(found.records) >= _MAX_ADDENDS or (follows and all(is_ordered(old, new) for old in found.records))
        ):
            self._settle(found)
            found = None
        if found is None:
            found = self._sums[place] = _Sum(name, before)
            self._held += before.nbytes
        if not (follows and found.chains):
            found.chains.append([])
        found.chains[-1].append(addend)
        found.records.append(new)
        self._held += addend.nbytes

    def _settle(self, found: _Sum) -> None:
        self._held -= (len(found.records) + 1) * found.start.nbytes
        if len(found.chains) < 2:
            return
        addends = [*itertools.chain(*found.chains)]
        with np.errstate(all="ignore"):
            ours, other = sum(addends, found.start), sum(itertools.chain(*found.chains[::-1]), found.start)
            sizes = np.abs(np.array(addends).reshape(len(addends), -1)).max(1).tolist()
            least = min((size for size in sizes if size > 0), default=math.inf)
            differing = np.flatnonzero(np.abs(ours.astype(np.float64) - other.astype(np.float64)) > _TOLERANCE * least)
        if differing.size:
            first, last = found.records[0], found.records[-1]
            remedy = (
                "Put PipeBarrier(PIPE_MTE3) between the copies"
                if first.block == last.block
                else "Let the cores take turns with WaitPreBlock and NotifyNextBlock, or add their parts on one core"
            )
            self._report(
                f"Nothing orders the atomic additions to '{found.name}', and their order changes the result: a sum is "
                f"{float(ours.flat[differing[0]]):.9g} here, and {float(other.flat[differing[0]]):.9g} in another "
                f"order. {remedy}.",
                first,
                last,
            )

    def finish(self) -> None:
        for found in self._sums.values():
            self._settle(found)
        self._sums.clear()

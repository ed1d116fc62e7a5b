"""How a simulated call cut up its arrays, as its copies show."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..chip.table import GM
from ..ir.memory import Access
from ..ir.statements import Site
from ..sim.checks.launch import subject
from ..sim.timeline.recording import Operation, Recording


class Tiling(NamedTuple):
    """The most elements in one copy, the most copies of that line in one block, and the launch's blocks."""

    tile: int
    tiles: int
    blocks: int


class _Copy(NamedTuple):
    """One copy's side in GM."""

    access: Access
    shape: tuple[int, ...]
    is_written: bool

    def covers(self, offset: int) -> bool:
        """Whether it touches that byte of its array."""
        *rows, count = self.shape
        offset -= self.access.span.address
        for stride, length in sorted(zip(self.access.strides, rows, strict=False), reverse=True):
            offset -= min(max(offset, 0) // stride, length - 1) * stride if stride else 0
        return bool(0 <= offset < self.access._replace(strides=()).extent((count,)))


class _Line(NamedTuple):
    """The copies that one line makes in one block, to or from the array at `addresses`."""

    site: Site
    block: int
    blocks: int
    addresses: range
    copies: list[_Copy]


def _copies(operation: Operation) -> Iterator[_Copy]:
    every = (_Copy(*place) for *_, places in operation.work for place in places)
    return (copy for copy in every if copy.access.span.space is GM)


def _lines(recordings: Sequence[Recording]) -> Iterator[_Line]:
    for recording in recordings:
        for block, recorded in sorted(recording.blocks.items()):
            found = defaultdict(list)
            for operation in itertools.chain(*recorded.operations.pipes):
                for copy in _copies(operation):
                    found[operation.site, copy.access.span.argument].append(copy)
            for (site, argument), copies in found.items():
                yield _Line(site, block, len(recording.blocks), recording.arrays.get(argument, range(0)), copies)


def tiling_of(recordings: Sequence[Recording]) -> Tiling | None:
    found = (
        Tiling(max(math.prod(copy.shape) for copy in line.copies), len(line.copies), line.blocks)
        for line in _lines(recordings)
    )
    return max(found, default=None)


def _writer(recordings: Sequence[Recording], address: int) -> str | None:
    found = None
    for line in _lines(recordings):
        for number, copy in enumerate(line.copies, 1):
            if copy.is_written and copy.covers(address - line.addresses.start):
                tile = f"in its tile {number} of {len(line.copies)}"
                found = f"{subject(line.site)} in block {line.block} of {line.blocks}, {tile}"
    return found


def whereabouts(output: Any, wrong: Any, recordings: Sequence[Recording]) -> str:
    """Says where the wrong elements of a simulated call's output lie."""
    first, last = np.flatnonzero(wrong)[[0, -1]].tolist()
    text = f"The wrong elements lie from {first} to {last} of {output.size}"
    text += ", which is the tail." if first and wrong.reshape(-1)[first:].all() else "."

    def writer(element: int) -> str | None:
        return _writer(recordings, output.ctypes.data + element * output.itemsize)

    if not output.flags.c_contiguous:
        return text
    if found := writer(first):
        return f"{text} The first was stored by {found}."
    text += " No copy stored the first."
    return f"{text} The one before it was stored by {found}." if first and (found := writer(first - 1)) else text

"""How a simulated call cut up its arrays, as its copies show."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..chip.table import GM
from ..ir.statements import Site
from ..sim.checks.launch import subject
from ..sim.timeline.recording import Place, Recording


class Tiling(NamedTuple):
    """The most elements in one copy, the most copies of that line in one block, and the launch's blocks."""

    tile: int
    tiles: int
    blocks: int


class _Line(NamedTuple):
    """The copies that one line makes in one block."""

    recording: Recording
    block: int
    site: Site
    places: list[Place]


def _lines(recordings: Sequence[Recording]) -> Iterator[_Line]:
    for recording in recordings:
        for block, recorded in sorted(recording.blocks.items()):
            places = defaultdict(list)
            for operation in (operation for pipe in recorded.pipes for operation in pipe):
                for place in (place for work in operation.work for place in work[3] if place[0].span.space is GM):
                    places[operation.site, place[0].span.argument].append(place)
            yield from (_Line(recording, block, site, made) for (site, _), made in places.items())


def tiling_of(recordings: Sequence[Recording]) -> Tiling | None:
    found = (
        Tiling(max(math.prod(shape) for _, shape, _ in line.places), len(line.places), len(line.recording.blocks))
        for line in _lines(recordings)
    )
    return max(found, default=None)


def _covers(place: Place, offset: int) -> bool:
    access, (*rows, count), _ = place
    offset -= access.span.address
    for stride, length in sorted(zip(access.strides, rows, strict=False), reverse=True):
        offset -= min(max(offset, 0) // stride, length - 1) * stride if stride else 0
    return bool(0 <= offset < access._replace(strides=()).extent((count,)))


def _writer(recordings: Sequence[Recording], address: int) -> str | None:
    found = None
    for recording, block, site, places in _lines(recordings):
        for number, place in enumerate(places, 1):
            if place[2] and _covers(place, address - recording.arrays[place[0].span.argument].start):
                tile = f"in its tile {number} of {len(places)}"
                found = f"{subject(site)} in block {block} of {len(recording.blocks)}, {tile}"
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

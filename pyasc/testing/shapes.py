"""Awkward shapes: those at the edges of the chip's sizes, and of the tiling that an operator is seen to use."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator

from ..chip.platforms import get_platform
from ..chip.table import BLOCK_BYTES, REPEAT_BYTES
from .layout import Tiling
from .subjects import Shape

_PROBES = [4**power + 3 for power in range(6, 11)]  # elements
_MOST_ELEMENTS = 1 << 22


def _around(*lengths: int) -> list[int]:
    return [length + step for length in lengths for step in (-1, 0, 1)]


def from_the_chip(itemsize: int) -> list[Shape]:
    block, repeat, cores = BLOCK_BYTES // itemsize, REPEAT_BYTES // itemsize, get_platform().aiv_cores
    lengths = [1, 2, *_around(block, repeat, cores, cores * block), 1000, 1024, cores * repeat, 255 * repeat + 1]
    shapes: list[Shape] = [(length,) for length in lengths]
    shapes += [(1, 1), (2, block), (3, block + 1), (2, repeat), (3, repeat + 1), (17, 1), (5, 1000), (257, block)]
    shapes += zip(_around(cores), (block - 1, repeat, block + 1), strict=True)
    shapes += [
        (2 * cores + 1, repeat + 1),
        (1, 1, 1),
        (2, 3, block),
        (3, 17, repeat + 2),
        (2, 1, 3, block + 2),
        (1, 2, 3, 4, 5),
    ]
    return sorted(set(shapes), key=lambda shape: (math.prod(shape), len(shape)))


def from_the_tiling(itemsize: int, observe: Callable[[Shape], Tiling | None]) -> Iterator[Shape]:
    """For a vector, for long rows and for many rows: grows the shape until a block has several tiles, and then goes to
    the edges of one tile, and of one or more for every block."""
    repeat = REPEAT_BYTES // itemsize
    for before, after in ((), ()), ((2,), ()), ((), (repeat,)):
        unit, seen = math.prod(after), None
        for size in _PROBES:
            if (tiling := observe((*before, size // unit, *after))) is None:
                break
            if (seen := tiling).tiles > 1:
                break
        if seen:
            tile = max(1, seen.tile // unit)
            everywhere = tile * (1 if before else seen.blocks)
            for length in sorted({*_around(tile, everywhere), 2 * tile, 2 * everywhere, 3 * everywhere + 1} - {0}):
                if length * unit <= _MOST_ELEMENTS:
                    yield (*before, length, *after)


def smallest(shape: Shape, fails: Callable[[Shape], bool]) -> Shape:
    """Flattens a failing shape if it can, and shortens each axis by bisection. What it returns fails."""
    if len(shape) > 1 and fails(flat := (math.prod(shape),)):
        shape = flat
    for axis in range(len(shape)):
        passing = 0
        while shape[axis] - passing > 1:
            shorter = (*shape[:axis], (shape[axis] + passing) // 2, *shape[axis + 1 :])
            if fails(shorter):
                shape = shorter
            else:
                passing = shorter[axis]
    return shape

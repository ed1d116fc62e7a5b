"""Cuts a dense output into work items, and finds where each starts in an input of another shape."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import pyasc

MIN_ELEMENTS_PER_CORE = 1024


class Axis(NamedTuple):
    """An extent, and the input elements between its steps."""

    extent: int
    stride: int


class Grid(NamedTuple):
    """The output as rows of `cols`, each cut into `pieces` items of `width`. `rows` are the axes outside `cols`."""

    items: int
    items_per_block: int
    pieces: int
    width: int
    cols: Axis
    rows: tuple[Axis, ...]

    @property
    def num_blocks(self) -> int:
        return int(pyasc.ceildiv(self.items, self.items_per_block))


def merged(shape: Iterable[int], marks: Iterable[bool]) -> list[tuple[int, bool]]:
    """The extents and their marks, without those of 1, and with equally marked neighbours made one."""
    axes = [(extent, mark) for extent, mark in zip(shape, marks) if extent != 1]
    return [
        (math.prod(extent for extent, _ in group), mark)
        for mark, group in itertools.groupby(axes, lambda axis: axis[1])
    ]


def cut(axes: Sequence[Axis], width: int, elements: int) -> Grid:
    """The grid over these axes of the output, for as many cores as `elements` of work are worth."""
    *rows, cols = axes or [Axis(1, 1)]
    pieces = pyasc.ceildiv(cols.extent, width)
    items = pieces * math.prod(axis.extent for axis in rows)
    cores = max(1, min(pyasc.get_platform().aiv_cores, pyasc.ceildiv(elements, MIN_ELEMENTS_PER_CORE)))
    return Grid(items, max(1, pyasc.ceildiv(items, cores)), pieces, width, cols, tuple(rows))


def offset_of(index: int, axes: Sequence[Axis]) -> int:
    """Device code: the input offset of the `index`-th position of the axes, in row-major order."""
    offset = 0
    for axis in axes[:0:-1]:
        index, position = divmod(index, axis.extent)
        offset += position * axis.stride
    return offset + index * axes[0].stride if len(axes) else 0


def locate(grid: Grid, item: int) -> tuple[int, int, int]:
    """Device code: an item's offset in the input, its offset in the output, and its length there."""
    row, col = item, 0
    if grid.pieces > 1:
        row, col = item // grid.pieces, item % grid.pieces * grid.width
    return (
        offset_of(row, grid.rows) + col * grid.cols.stride,
        row * grid.cols.extent + col,
        min(grid.width, grid.cols.extent - col),
    )


def share(grid: Grid, block: int) -> tuple[int, int]:
    """Device code: the first item of a block, and the one after its last."""
    return block * grid.items_per_block, min((block + 1) * grid.items_per_block, grid.items)

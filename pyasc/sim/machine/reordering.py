"""Transposes, compaction and sorting."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence

import numpy as np

from ...ir.reordering import TILE, Compress, Sort, Transpose, TransposeRows
from .core import Core, execute
from .region import Region


@execute.register
def _transpose(statement: Transpose, core: Core, src: Region, dst: Region) -> None:
    dst.write(src.read().swapaxes(1, 2))


@execute.register
def _transpose_rows(statement: TransposeRows, core: Core, *regions: Region) -> None:
    sources, targets = regions[:TILE], regions[TILE:]
    (low, high), (first, last) = [
        (min(at.begin for at in side), max(at.end for at in side)) for side in (sources, targets)
    ]
    is_ordered = (low < last and first < high) or not _are_disjoint(targets)
    for step in range(statement.shape[0]) if is_ordered else [...]:
        rows = np.stack([src.look(step) for src in sources], axis=-1)
        for dst, row in zip(targets, np.moveaxis(rows.reshape(*rows.shape[:-2], TILE, -1), -2, 0), strict=True):
            dst.write(row, step)


def _are_disjoint(rows: Sequence[Region]) -> bool:
    blocks = [row.blocks() for row in rows]
    return not rows[0].revisits() and sum(blocks) == functools.reduce(operator.or_, blocks)


@execute.register
def _compress(statement: Compress, core: Core, src: Region, flags: Region, dst: Region) -> None:
    dst.write(np.resize(src.read()[flags.read()], statement.kept))


@execute.register
def _sort(statement: Sort, core: Core, src: Region, work: Region, dst: Region) -> None:
    records = src.read()
    scores = records.astype(f"u{statement.score.itemsize}").view(statement.score.dtype)
    is_nan = np.isnan(scores)
    dst.write(np.take_along_axis(records, np.lexsort((np.where(is_nan, 0, -scores), ~is_nan)), axis=1))

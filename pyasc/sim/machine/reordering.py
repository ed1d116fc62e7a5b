"""Transposes, compaction and sorting."""

from __future__ import annotations

import numpy as np

from ...ir.reordering import TILE, Compress, Sort, Transpose, TransposeRows
from .core import Core, execute
from .region import Region


@execute.register
def _transpose(statement: Transpose, core: Core, src: Region, dst: Region) -> None:
    dst.write(src.read().swapaxes(1, 2))


@execute.register
def _transpose_rows(statement: TransposeRows, core: Core, *regions: Region) -> None:
    for step in range(statement.shape[0]):
        rows = np.stack([src.read(step) for src in regions[:TILE]], axis=1).reshape(TILE, -1)
        for dst, row in zip(regions[TILE:], rows, strict=True):
            dst.write(row, step)


@execute.register
def _compress(statement: Compress, core: Core, src: Region, flags: Region, dst: Region) -> None:
    dst.write(np.resize(src.read()[flags.read()], statement.kept))


@execute.register
def _sort(statement: Sort, core: Core, src: Region, work: Region, dst: Region) -> None:
    records = src.read()
    scores = records.astype(f"u{statement.score.itemsize}").view(statement.score.dtype)
    is_nan = np.isnan(scores)
    dst.write(np.take_along_axis(records, np.lexsort((np.where(is_nan, 0, -scores), ~is_nan)), axis=1))

"""`Map`."""

from __future__ import annotations

import numpy as np

from ...ir.statements import Map
from .core import Core, execute
from .lanes import Lanes, disturbs, in_order
from .memory import Array
from .region import Key, Region
from .unwritten import tracks_unwritten


@execute.register
@tracks_unwritten
def _map(statement: Map, core: Core, *regions: Region) -> None:
    *sources, dst = regions
    if statement.filler or not disturbs(dst, sources, statement.repeat_lanes):
        operands = len(core.touched)
        lanes = Lanes(core, statement, sources, statement.where, ..., statement.tables)
        values = lanes.value(statement.value)
        if not (statement.tables and any(map(dst.overlaps, core.touched[operands:]))):
            _store(statement, lanes, values, dst, ...)
            for region in regions if lanes.where is not None else ():
                region.where = lanes.where
            return
        del core.touched[operands:]  # it looks up what it overwrites, so the order matters after all
    selected = None if statement.where is True else np.zeros(statement.shape, bool)
    for key in in_order(statement.shape, statement.repeat_lanes):
        lanes = Lanes(core, statement, sources, statement.where, key, statement.tables)
        _store(statement, lanes, lanes.value(statement.value), dst, key)
        if selected is not None:
            selected[key] = lanes.where
    for region in regions:
        region.where = selected


def _store(statement: Map, lanes: Lanes, values: Array, dst: Region, key: Key) -> None:
    unwritten, blame = lanes.unwritten(statement.value)
    dst.mark(unwritten, blame, key, lanes.where, lanes.origins(statement.value, unwritten))
    dst.write(values, key, lanes.where)  # last, since the lanes may be views of it

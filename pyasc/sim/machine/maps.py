"""`Map`."""

from __future__ import annotations

import numpy as np

from ...ir.statements import Map
from . import origins
from .core import Core, execute
from .formulas import formula
from .lanes import Lanes, disturbs, in_order
from .memory import Array
from .region import Key, Region
from .unwritten import tracks_unwritten


@execute.register
@tracks_unwritten
def _map(statement: Map, core: Core, *regions: Region) -> None:
    *sources, dst = regions
    if dst.in_steps is None:
        dst.in_steps = not statement.filler and disturbs(dst, sources, statement.repeat_lanes)
    if not dst.in_steps:
        if _ran_plainly(statement, core, sources, dst):
            return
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


def _ran_plainly(statement: Map, core: Core, sources: list[Region], dst: Region) -> bool:
    """The short way, for all lanes of operands that are written and have no origins."""
    prepared, values = formula(statement.value), {}
    if statement.where is not True or not prepared.only_operands or core.scalar_blame or core.scalar_origin:
        return False
    for leaf in prepared.leaves:
        source = sources[leaf.attr]
        if source.dtype is not leaf.dtype or source.has_unwritten() or source.origins() is not None:
            return False
        values[leaf] = source.look()
    result = prepared.evaluate(values)
    dst.mark(None, 0, ..., None, origins.started(core, prepared, values, sources, None, None))
    dst.write(result)
    return True


def _store(statement: Map, lanes: Lanes, values: Array, dst: Region, key: Key) -> None:
    unwritten, blame = lanes.unwritten(statement.value)
    dst.mark(unwritten, blame, key, lanes.where, lanes.origins(statement.value, unwritten))
    dst.write(values, key, lanes.where)  # last, since the lanes may be views of it

"""`Map`."""

from __future__ import annotations

import numpy as np

from ...ir.statements import Map
from .core import Core, execute
from .lanes import Lanes, disturbs, in_order
from .region import Region
from .unwritten import tracks_unwritten


@execute.register
@tracks_unwritten
def _map(statement: Map, core: Core, *regions: Region) -> None:
    *sources, dst = regions
    in_a_table = any(
        table.span.space is dst.memory.space and table.span.lower < dst.end and dst.begin < table.span.upper
        for table in statement.tables
    )
    ordered = not statement.filler and (in_a_table or disturbs(dst, sources))
    selected = None if statement.where is True else np.zeros(statement.shape, bool)
    for key in in_order(statement.shape, statement.repeat_lanes) if ordered else [...]:
        lanes = Lanes(core, statement, sources, statement.where, key, statement.tables)
        dst.write(lanes.value(statement.value), key, lanes.where)
        dst.mark(*lanes.unwritten(statement.value), key, lanes.where)
        if selected is not None:
            selected[key] = lanes.where
    for region in regions:
        region.where = selected

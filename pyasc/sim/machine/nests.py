"""The optimizer's statements. A lazy copy is made at once."""

from __future__ import annotations

import numpy as np

from ...ir.dtypes import uint8
from ...ir.memory import Access
from ...ir.nests import LazyCopy, Locate, Settle, Stage
from ...ir.statements import Copy, altered
from .core import Core, empty_result, execute
from .lanes import Lanes
from .memory import Array
from .reductions import identity, reduce_rows
from .region import Region
from .unwritten import tracks_unwritten


@empty_result.register
def _no_lanes(stage: Stage, core: Core) -> list[Array]:
    return [identity(op, value.dtype) for op, value in stage.reductions]


@execute.register
@tracks_unwritten
def _stage(stage: Stage, core: Core, *regions: Region) -> list[Array]:
    lanes = Lanes(core, stage, regions[: len(stage.sources)], True, tables=stage.tables)
    values = [np.array(np.broadcast_to(lanes.value(value), stage.shape)) for value in stage.values]
    results = [
        reduce_rows(op, value.dtype, np.broadcast_to(lanes.value(value), stage.shape), None)[0]
        for op, value in stage.reductions
    ]
    for dst, value in zip(regions[len(stage.sources) :], values, strict=True):
        dst.write(value)
        dst.mark(None, 0)
    return results


@execute.register
def _lazy_copy(copy: LazyCopy, core: Core) -> None:
    core.run(altered(Copy((copy.nbytes,), Access(copy.dst, uint8), Access(copy.src, uint8)), site=copy.site))


@execute.register(Locate)
@execute.register(Settle)
def _nothing_is_lazy(statement: Locate | Settle, core: Core) -> int:
    return 0

"""`Copy`."""

from __future__ import annotations

import numpy as np

from ...ir.memory import GM
from ...ir.statements import ATOMICS, Copy
from . import origins
from .core import Core, execute
from .formulas import combiner
from .lanes import disturbs, in_order
from .region import Region, spread, unsigned
from .unwritten import blame, tracks_unwritten


@execute.register
@tracks_unwritten
def _copy(statement: Copy, core: Core, src: Region, dst: Region) -> None:
    culprit = blame(core, (src, dst) if statement.atomic else (src,))
    dst.atomic = bool(statement.atomic)
    leaves, lanes = dst.memory.space is GM, statement.shape[-1]
    before = dst.before = dst.read() if leaves else None
    may_disturb = src.memory is dst.memory or dst.layout.revisits
    for key in in_order(statement.shape, lanes) if may_disturb and disturbs(dst, [src], lanes) else (...,):
        values, mask, numbers = src.look(key), src.unwritten(key) if culprit else None, src.origins(key)
        if statement.atomic:
            old = before if key is ... and leaves else dst.read(key)
            if statement.atomic == "add" and dst.dtype.kind == "f" and key is ...:
                dst.addition = old, values.copy()
            values = combiner(ATOMICS[statement.atomic], dst.dtype)(old, values)
            mask = spread((mask | dst.unwritten(key)) != 0, dst.dtype.itemsize) if culprit else None
        if core.scalar_blame:
            mask = spread(True, dst.dtype.itemsize)
        dst.write(values, key)
        dst.mark(mask, culprit, key, None, None if leaves else numbers)
        if leaves and numbers is not None:
            origins.stored(core, numbers, dst)
    if leaves and core.launch.checks.tolerates_twins:
        dst.changed = np.sort(dst.begin + (dst.bit_offsets[unsigned(before) != unsigned(dst.read())] >> 3))
        dst.unchanged = not dst.changed.size

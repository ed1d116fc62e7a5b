"""`Copy`."""

from __future__ import annotations

import numpy as np

from ...ir import ops
from ...ir.evaluate import evaluate
from ...ir.memory import GM
from ...ir.statements import ATOMICS, Copy
from .core import Core, execute
from .lanes import disturbs, in_order
from .region import Region, spread, unsigned
from .unwritten import blame, tracks_unwritten


@execute.register
@tracks_unwritten
def _copy(statement: Copy, core: Core, src: Region, dst: Region) -> None:
    culprit = blame(core, [src, dst] if statement.atomic else [src])
    dst.atomic = bool(statement.atomic)
    before = dst.read() if dst.memory.space is GM and core.launch.checks.tolerates_twins else None
    for key in in_order(statement.shape, statement.shape[-1]) if disturbs(dst, [src]) else [...]:
        values, mask = src.read(key), src.unwritten(key) if culprit else None
        if statement.atomic:
            old, new = ops.operand(0, dst.dtype), ops.operand(1, dst.dtype)
            values = evaluate(ATOMICS[statement.atomic](old, new), {old: dst.read(key), new: values})
            mask = spread((mask | dst.unwritten(key)) != 0, dst.dtype.itemsize) if culprit else None
        if core.scalar_blame:
            mask = spread(True, dst.dtype.itemsize)
        dst.write(values, key)
        dst.mark(mask, culprit, key)
    if before is not None:
        dst.changed = np.sort(dst.begin + (dst.bit_offsets[unsigned(before) != unsigned(dst.read())] >> 3))
        dst.unchanged = not dst.changed.size

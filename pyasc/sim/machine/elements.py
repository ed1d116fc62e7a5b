"""The short way through a scalar load or store, which scalar loops make by the million.

It is for an element that is in bounds and written, and about which the checks have nothing to say. Any other access is
left untouched, for the general way in `scalars.py`.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ...ir.dtypes import DType, bfloat16
from ...ir.expr import Scalar
from ...ir.memory import GM, UB, Access
from ...ir.statements import Site
from .memory import Array

if TYPE_CHECKING:
    from .core import Core


def converts_directly(value: Scalar, dtype: DType) -> bool:
    """Whether NumPy's assignment of the value to an element does what `ops.convert` does."""
    if dtype.kind != "f":
        return type(value) is int and dtype.limits[0] <= value <= dtype.limits[1]
    return dtype is not bfloat16 and (type(value) is float or (type(value) is int and abs(value) <= 2**53))


def ordinary_element(core: Core, site: Site, access: Access, index: int, written: bool) -> Array | None:
    """Records the access, and returns a view of the one element. Or returns None, having only issued the site."""
    core.begin(site)
    span, size = access.span, access.dtype.itemsize
    begin = span.address + index * size
    end = begin + size
    if (span.space is not GM and span.space is not UB) or begin < span.lower or begin < 0 or end > span.upper:
        return None
    memory = core.memory(span)
    if end > memory.data.size or (written and not memory.data.flags.writeable):
        return None
    if memory.origins is not None and any(memory.origins.data[begin:end]):
        return None
    is_unwritten = memory.may_be_unwritten and any(memory.unwritten.data[begin:end])
    if (is_unwritten and not written) or not core.monitor.passes_scalar(memory, span, begin, end, written):
        return None
    if is_unwritten:
        memory.unwritten[begin:end] = 0
    if written and span.space is GM:
        core.launch.journal.save(memory, begin, end)
    return np.ndarray(1, access.dtype.dtype, memory.data, begin)

"""UB that belongs to a place in the code rather than to a queue."""
from __future__ import annotations

from ...ir.dtypes import DType
from ...ir.expr import Scalar
from ..builder import Register
from ..enums import TPosition
from ..tensors import LocalTensor

_TOP = Register("static_top", 0)


def static_tensor(dtype: DType, count: Scalar) -> LocalTensor:
    tensor = LocalTensor(dtype, TPosition.VECCALC, _TOP.get(), count)
    _TOP.set(tensor._span.upper)
    return tensor

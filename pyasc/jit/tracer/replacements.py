"""What the tracer uses in place of native functions, in a table that `builtins` fills, and in place of `range`."""

from __future__ import annotations

import dataclasses
import functools
import sys
from collections.abc import Callable
from typing import Any

from ...ir import dtypes, ops
from ...ir.expr import Expr, Scalar
from .flow import Flow

Replacement = Callable[..., Any]
_REPLACEMENTS: dict[int, Replacement] = {}
_THROUGH_TRACER = {
    *map(id, (all, any, bool, enumerate, getattr, hasattr, isinstance, len, list, map, max, min, reversed, setattr)),
    *map(id, (sum, super, type, zip, dataclasses.replace, functools.reduce)),
}


def numpy_type(function: Any) -> Any:
    """The type of NumPy scalar that calling it gives, if it is such a type, or numba's name for one."""
    if type(function).__module__.startswith("numba.core.types") and (dtype := dtypes.find(str(function))):
        return dtype.dtype.type
    is_numpys = isinstance(function, type) and function.__module__ in ("numpy", "ml_dtypes")
    return function if is_numpys and dtypes.find(function) else None


def _cast(cls: Any, tracer: Flow, value: Any = 0) -> Any:
    if not isinstance(value, Expr):
        return cls(value)
    tracer.widening(cls(0))
    return dtypes.as_dtype(cls)(value)


def replacement(function: Any) -> Replacement | None:
    if cls := numpy_type(function):
        return functools.partial(_cast, cls)
    is_prange = function is getattr(sys.modules.get("numba"), "prange", range)
    return _REPLACEMENTS.get(id(range if is_prange else function))


def reads_through_tracer(function: Any) -> bool:
    """Whether a replacement looks into its arguments only by the tracer's methods, which watch what they read."""
    return id(function) in _THROUGH_TRACER


def replaces(*functions: Any) -> Callable[[Replacement], Replacement]:
    def register(new: Replacement) -> Replacement:
        _REPLACEMENTS.update(dict.fromkeys(map(id, functions), new))
        return new

    return register


class Range:
    """A `range` with a run-time bound."""

    def __init__(self, start: Scalar, stop: Scalar, step: Scalar) -> None:
        self.start, self.stop, self.step = start, stop, step

    def trips(self) -> Scalar:
        forward = self.step > 0
        low, high = ops.select(forward, self.start, self.stop), ops.select(forward, self.stop, self.start)
        span = ops.select(high - low > 0, high - low, 2**63 - 1)  # the difference may have wrapped
        if (low >= 0) is True:
            span = high - low
        # Bounds that change nothing, but let the compiler divide without regard to signs.
        span, stride = ops.maximum(span, 1), ops.maximum(abs(ops.maximum(self.step, 1 - 2**63)), 1)
        return ops.select(low < high, ops.floordiv(span - 1, stride) + 1, 0)

    def includes(self, value: Scalar) -> Scalar:
        offset = value - self.start
        place = ops.floordiv(offset, self.step)
        return ops.and_(ops.mod(offset, self.step) == 0, ops.within(place, 0, self.trips() - 1))

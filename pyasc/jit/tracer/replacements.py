"""The table of what the tracer calls in place of a native function. `builtins` fills it."""

from __future__ import annotations

import dataclasses
import functools
import sys
from collections.abc import Callable
from typing import Any

from ...ir import dtypes
from ...ir.expr import Expr

Replacement = Callable[..., Any]
_REPLACEMENTS: dict[int, Replacement] = {}
_THROUGH_TRACER = {
    *map(id, (all, any, bool, enumerate, getattr, hasattr, isinstance, len, list, map, max, min, reversed, setattr)),
    *map(id, (sum, super, type, zip, dataclasses.replace, functools.reduce)),
}


def replacement(function: Any) -> Replacement | None:
    if numba := sys.modules.get("numba"):  # what `@njit` helpers say in place of `range` and NumPy's casts
        if function is getattr(numba, "prange", range):
            function = range
        elif type(function).__module__.startswith("numba.core.types") and (dtype := dtypes.find(str(function))):
            function = dtype.dtype.type
    if isinstance(function, type) and function.__module__ in ("numpy", "ml_dtypes") and dtypes.find(function):
        return lambda _, value=0: dtypes.as_dtype(function)(value) if isinstance(value, Expr) else function(value)
    return _REPLACEMENTS.get(id(function))


def reads_through_tracer(function: Any) -> bool:
    """Whether a replacement looks into its arguments only by the tracer's methods, which watch what they read."""
    return id(function) in _THROUGH_TRACER


def replaces(*functions: Any) -> Callable[[Replacement], Replacement]:
    def register(new: Replacement) -> Replacement:
        _REPLACEMENTS.update(dict.fromkeys(map(id, functions), new))
        return new

    return register

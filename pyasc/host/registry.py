"""Finds operators by their type names, which is all that a file says about them. A name never leads to an import."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .operator import Operator

_LIBRARY = "pyasc.ops"
_defined: dict[str, Operator] = {}  # the user's latest operator of each name


def is_built_in(op: Operator) -> bool:
    return _LIBRARY in sys.modules and built_ins().get(op.name) is op


def add(op: Operator) -> None:
    if not str(getattr(op._tiling, "__module__", "")).startswith(f"{_LIBRARY}."):
        _defined[op.name] = op


def built_ins() -> dict[str, Operator]:
    library = sys.modules["pyasc"].ops
    return {op.name: op for op in (getattr(library, name) for name in library.__all__) if hasattr(op, "_prototype")}


def find(name: str, given: Iterable[Operator] = (), built_in: bool | None = None) -> Operator:
    """Looks in `given`, then among the user's operators and then ours; `built_in` picks one of the last two."""
    for op in given:
        if op.name == name and not built_in:
            return op
    if name in _defined and not built_in:
        return _defined[name]
    if built_in is not False and name in built_ins():
        return built_ins()[name]
    raise ValueError(
        f"there is no operator {name!r} in this process: import the module that defines it first, or "
        f"pass it in operators=[...]. The built-in ones are {', '.join(built_ins())}"
    )

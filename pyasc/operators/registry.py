"""Finds operators by their type names, which is all that a file says about them. A name never leads to an import."""

from __future__ import annotations

import gc
import inspect
import warnings
from collections.abc import Iterable

from . import huawei_names
from .operator import Operator, alive, built_ins, defined


def _count_alive(name: str) -> int:
    return len({op._identity for op in alive if op.name == name})


def _warn_of_namesakes(name: str, count: int, choice: str) -> None:
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("pyasc."):
        frame, level = frame.f_back, level + 1
    warnings.warn(
        f"{count} operators are named {name}, and a file holds only the name, so {choice} is used: "
        "pass just the one that you mean in operators=[...]",
        stacklevel=level,
    )


def find(name: str, given: Iterable[Operator] = (), built_in: bool | None = None) -> Operator:
    """Looks in `given`, then among the user's operators and then ours; `built_in` picks one of the last two."""
    named = list(dict.fromkeys(op for op in given if op.name == name))
    if named and not built_in:
        if len(named) > 1:
            _warn_of_namesakes(name, len(named), "the first one given")
        return named[0]
    if name in defined and not built_in:
        if _count_alive(name) > 1:
            gc.collect()  # an operator that was redefined lives on in a cycle until then
        if (count := _count_alive(name)) > 1:
            _warn_of_namesakes(name, count, "the one defined last")
        return defined[name]
    if built_in is not False and (ours := built_ins().get(huawei_names.TYPES.get(name, name))):
        return ours
    raise ValueError(
        f"there is no operator {name!r} in this process: import the module that defines it first, or "
        f"pass it in operators=[...]. The built-in ones are {', '.join(built_ins())}"
    )

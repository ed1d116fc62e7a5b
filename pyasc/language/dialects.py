"""Spellings that Python and C++ read differently. They keep Python's meaning, and warn where that matters."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from ..ir import ops
from ..ir.expr import Scalar
from ..ir.statements import Check
from .builder import current, emit, instruction_name, literal

P = ParamSpec("P")
R = TypeVar("R")


def differs(matters: Scalar, here: str, in_cpp: str, *keywords: str) -> None:
    """Warns at this line if `matters`. An `asc` kernel means what Huawei's Python package does, and gets no warning."""
    if matters is not False and not current().options.c_scalars:
        advice = " and ".join(f"{keyword}=" for keyword in keywords)
        message = f"{instruction_name()}: {here} here, but {in_cpp} in C++. Pass {advice} to say which you mean"
        emit(Check(ops.not_(matters), "cpp-differs", literal(message), lenient=True))


def cpp_order(**meanings: str) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Goes under `@instruction`. Each keyword is a parameter, and its value the one that C++ has in that position."""

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        names = list(inspect.signature(function).parameters)

        @functools.wraps(function)
        def checked(*args: P.args, **kwargs: P.kwargs) -> R:
            for name in [name for name in names[: len(args)] if name in meanings][:1]:
                differs(True, f"this position is {name}", meanings[name], name)
            return function(*args, **kwargs)

        return checked

    return decorate

"""The scalars of an eager kernel, where plain Python numbers would not do."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "neg", "pos", "abs")
_BITWISE = ("and", "or", "xor", "lshift", "rshift", "invert")
_MASKING = (operator.and_, operator.xor, operator.rshift, operator.mod)  # after these, a wrap was meant


def _operators(cls: type, names: tuple[str, ...], apply: Callable[..., Any]) -> None:
    for name in names:
        function = getattr(operator, f"__{name}__")
        setattr(cls, f"__{name}__", lambda *operands, function=function: apply(function, *operands))
        if hasattr(int, f"__r{name}__"):
            setattr(cls, f"__r{name}__", lambda a, b, function=function: apply(function, b, a))


class Float(float):
    """Gives inf or NaN where a Python float would raise."""

    __slots__ = ()


def _ieee(function: Callable[..., Any], *operands: Any) -> Any:
    if not all(type(operand) in (Float, float, int, bool) for operand in operands):
        return NotImplemented
    return Float(function(*map(np.float64, operands)))


class Unwritten:
    """A number read from unwritten bytes, or computed from one. With a negative `blame`, it has an origin
    instead. `used(blame, is_index)` is told when anything depends on it.

    Its subclasses are NumPy scalars, so that it passes for a number, but no int or float, whose value `range` and
    `math` would take without asking.
    """

    value: Any
    blame: int
    used: Callable[[int, bool], None]

    def use(self, is_index: bool = False) -> Any:
        self.used(self.blame, is_index)
        return self.value

    def __repr__(self) -> str:
        return f"{self.value}{' (unwritten)' * (self.blame > 0)}"

    __str__ = __repr__

    def __format__(self, spec: str) -> str:
        return format(self.value, spec)


class _UnwrittenInt(Unwritten, np.int64):  # type: ignore[misc]
    pass


class _UnwrittenFloat(Unwritten, np.float32):  # type: ignore[misc]
    pass


def unwritten(value: Any, blame: int, used: Callable[[int, bool], None]) -> Any:
    number = _UnwrittenFloat(0) if isinstance(value, float) else _UnwrittenInt(0)
    number.value, number.blame, number.used = value, blame, used
    return number


def _carry(function: Callable[..., Any], *operands: Any) -> Any:
    if not all(isinstance(operand, int | float | Unwritten) for operand in operands):
        return NotImplemented
    source = max((operand for operand in operands if isinstance(operand, Unwritten)), key=lambda number: number.blame)
    result = function(*[x.value if isinstance(x, Unwritten) else x for x in operands])
    return result if source.blame < 0 and function in _MASKING else unwritten(result, source.blame, source.used)


def _decide(function: Callable[..., Any], *operands: Any) -> Any:
    return function(*[x.use(function is operator.index) if isinstance(x, Unwritten) else x for x in operands])


_operators(Float, _ARITHMETIC, _ieee)
_operators(Unwritten, _ARITHMETIC + _BITWISE, _carry)
_operators(Unwritten, ("lt", "le", "gt", "ge", "eq", "ne", "index"), _decide)
for _function in (bool, int, float, round, divmod, math.floor, math.ceil, math.trunc):
    setattr(Unwritten, f"__{_function.__name__}__", lambda *operands, f=_function: _decide(f, *operands))

"""The scalars of an eager kernel, where plain Python numbers would not do."""
from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow")
_BITWISE = ("and", "or", "xor", "lshift", "rshift")


def _operators(cls: type, names: tuple[str, ...], apply: Callable[..., Any]) -> None:
    for name in names:
        function = getattr(operator, f"__{name}__")
        setattr(cls, f"__{name}__", lambda a, b, function=function: apply(function, a, b))
        setattr(cls, f"__r{name}__", lambda a, b, function=function: apply(function, b, a))
    for name in ("neg", "pos", "abs", *["invert"] * issubclass(cls, int)):
        setattr(cls, f"__{name}__", lambda a, function=getattr(operator, name): apply(function, a))


class Float(float):
    """Gives inf or NaN where a Python float would raise."""

    __slots__ = ()


def _ieee(function: Callable[..., Any], *operands: Any) -> Any:
    if not all(type(operand) in (Float, float, int, bool) for operand in operands):
        return NotImplemented
    return Float(function(*map(np.float64, operands)))


class Unwritten:
    """A number read from unwritten bytes, or computed from one. `used(blame)` is told when anything depends on it."""

    blame: int
    used: Callable[[int], None]

    def plain(self) -> Any:
        return Float(float.__float__(self)) if isinstance(self, float) else int.__int__(self)  # type: ignore[arg-type]

    def use(self) -> Any:
        self.used(self.blame)
        return self.plain()


class _UnwrittenInt(Unwritten, int):
    pass


class _UnwrittenFloat(Unwritten, float):
    pass


def unwritten(value: Any, blame: int, used: Callable[[int], None]) -> Any:
    number = _UnwrittenFloat(value) if isinstance(value, float) else _UnwrittenInt(value)
    number.blame, number.used = blame, used
    return number


def _carry(function: Callable[..., Any], *operands: Any) -> Any:
    if not all(isinstance(operand, int | float) for operand in operands):
        return NotImplemented
    source = next(operand for operand in operands if isinstance(operand, Unwritten))
    return unwritten(function(*[x.plain() if isinstance(x, Unwritten) else x for x in operands]), source.blame,
                     source.used)


_operators(Float, _ARITHMETIC, _ieee)
_operators(_UnwrittenFloat, _ARITHMETIC, _carry)
_operators(_UnwrittenInt, _ARITHMETIC + _BITWISE, _carry)
for _name in ("lt", "le", "gt", "ge", "eq", "ne", "bool", "int", "float"):
    setattr(Unwritten, f"__{_name}__", lambda a, *b, name=f"__{_name}__": getattr(a.use(), name)(*b))

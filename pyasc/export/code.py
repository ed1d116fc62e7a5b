"""What a recording is made of, besides the IR's scalars and control flow: C++ types, C++ text and calls."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from ..cpp_api.spelling import type_name
from ..errors import CompileError
from ..ir import dtypes, ops
from ..ir.dtypes import DType
from ..ir.expr import Expr, Scalar, Var, node
from ..ir.statements import Assign, Body, Enclosing, If, Statement


class Opaque(DType):
    """A C++ type that is no number. The tracer carries its values through branches and loops like any scalar's.

    One that is `shared` is never copied, and one with a `length` is an array."""

    def __init__(self, name: str, shared: bool, length: int) -> None:
        self.name, self.element, self.shared, self.length = name + f"[{length}]" * bool(length), name, shared, length
        self.kind, self.bits, self.itemsize, self._hash = "u", 64, 8, hash(name)


_interned = functools.cache(Opaque)


def opaque(name: str, shared: bool = False, length: int = 0) -> Opaque:
    return _interned(name, shared or bool(length), length)


VOID, ADDRESS = opaque("void"), opaque("GM_ADDR")


def no_equivalent(what: str) -> CompileError:
    return CompileError(f"{what} has no equivalent in Ascend C, so this kernel cannot be exported")


def device_type(dtype: DType) -> str:
    """The device has no `double`."""
    return dtype.name if isinstance(dtype, Opaque) else type_name(dtypes.float32 if dtype is dtypes.float64 else dtype)


def element(dtype: DType) -> str:
    """Scalars may become `float`, but memory may not."""
    if dtype is dtypes.float64:
        raise no_equivalent("memory of float64")
    return device_type(dtype)


def code(dtype: DType, template: str, *args: Scalar, bounds: tuple[int, int] | None = None) -> Expr:
    """C++ that binds as tightly as a call, with `$0` for the first argument, or `$(0)` if that must bind so too."""
    return node("code", dtype, tuple(map(ops.lift, args)), template, bounds)


def holes(count: int, first: int = 0) -> str:
    return ", ".join(f"${index}" for index in range(first, first + count))


def converted(value: Any, dtype: DType) -> Expr:
    """A kernel's scalar as one of this type. A run-time float64 is a `float` by then, so it is rounded only once."""
    if isinstance(value, Expr) and value.op != "const" and dtype in dtypes.HALVES:
        return value if value.dtype is dtype else ops.convert(ops.cast(value, dtypes.float32), dtype)
    return ops.convert(value, dtype)


@dataclass(eq=False)
class Let(Statement):
    """`variable = value`. With no value it only declares, and with no variable it only evaluates."""

    variable: Var | None
    value: Expr | None
    reads_memory: bool = False
    has_effect: bool = False
    is_pinned: bool = False  # the variable is needed as such
    needs_entry: bool = False  # it cannot be in a helper function

    @property
    def defines(self) -> tuple[Var, ...]:
        return () if self.variable is None else (self.variable,)


@dataclass(eq=False)
class Helper(Enclosing):
    """One call of one of the author's functions. `names` has what that function calls its variables."""

    name: str
    body: Body
    names: dict[Var, str] = field(default_factory=dict)


@dataclass(eq=False)
class For(Enclosing):
    """`for index in range(*bounds)`, or with no index an endless loop."""

    index: Var | None
    bounds: tuple[Expr, ...]
    body: Body

    @property
    def defines(self) -> tuple[Var, ...]:
        return () if self.index is None else (self.index,)


@dataclass(eq=False)
class Jump(Statement):
    """`break`, `continue` or `return`."""

    word: str
    value: Expr | None = None


def operands(statement: Statement) -> list[Expr]:
    """What a statement evaluates itself, without those inside it."""
    if isinstance(statement, Assign):
        return [ops.lift(value) for _, value in statement.pairs]
    if isinstance(statement, Let | Jump):
        return [] if statement.value is None else [statement.value]
    return [statement.condition] if isinstance(statement, If) else list(getattr(statement, "bounds", ()))


def variables(values: list[Expr], inlined: dict[Var, Expr] | None = None) -> Iterator[Var]:
    """Each as often as it is written out."""
    pending = values[::-1]
    while pending:
        value = pending.pop()
        if inlined and value in inlined:
            pending.append(inlined[value])  # type: ignore[index]
        elif isinstance(value, Var):
            yield value
        else:
            pending += value.args[::-1]

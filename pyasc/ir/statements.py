"""The statements of the IR: structured control flow and a handful of primitives."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from ..chip.table import REPEAT_BYTES
from ..errors import Frame
from . import ops
from .dtypes import DType, float16
from .events import Event
from .expr import Expr, Scalar, Var
from .memory import Access, Span

Shape = tuple[Scalar, ...]


class Site(NamedTuple):
    """Where a statement came from. The statements of one call of an instruction share one `Site` object."""

    frames: tuple[Frame, ...] = ()
    instruction: str = ""
    pipe: str = "S"


class Statement:
    """`number` identifies a traced statement in fault reports, and survives optimization."""

    site = Site()
    number = -1
    result: Var | None = None

    @property
    def bodies(self) -> tuple[list[Statement], ...]:
        return ()

    @property
    def defines(self) -> tuple[Var, ...]:
        return () if self.result is None else (self.result,)


Body = list[Statement]
S = TypeVar("S", bound=Statement)


def altered(statement: S, **changes: Any) -> S:
    """A copy with some fields changed, and the same site, number and result."""
    other = copy.copy(statement)
    vars(other).update(changes)
    return other


def rewrite(statement: Statement, change: Callable[[Body], Body]) -> Statement:
    """The statement with `change` applied to each body directly inside it."""
    bodies = {name: change(value) for name, value in vars(statement).items() if isinstance(value, list)}
    return altered(statement, **bodies) if bodies else statement


def walk(body: Body) -> Iterator[Statement]:
    pending = body[::-1]  # with no recursion, which would cost each statement its depth
    while pending:
        yield (statement := pending.pop())
        for inner in reversed(statement.bodies):
            pending += reversed(inner)


def fields_of(statement: Statement) -> Collection[str]:
    return statement.__dataclass_fields__  # type: ignore[attr-defined, no-any-return]


def parts(value: Any) -> Iterator[Any]:
    """Everything that a statement refers to, nested tuples flattened, without the statements inside it."""
    if isinstance(value, Statement):
        for name in fields_of(value):
            yield from parts(getattr(value, name))
    elif isinstance(value, tuple):
        for item in value:
            yield from parts(item)
    elif not isinstance(value, list):
        yield value


# Control flow


class Label:
    """Names a `Block`."""


@dataclass(eq=False)
class Assign(Statement):
    """Sets all the variables at once."""

    pairs: tuple[tuple[Var, Scalar], ...]

    @property
    def defines(self) -> tuple[Var, ...]:
        return tuple(variable for variable, _ in self.pairs)


@dataclass(eq=False)
class If(Statement):
    condition: Scalar
    then: Body
    otherwise: Body

    @property
    def bodies(self) -> tuple[Body, ...]:
        return self.then, self.otherwise


class Enclosing(Statement):
    """A statement with one body."""

    body: Body

    @property
    def bodies(self) -> tuple[Body, ...]:
        return (self.body,)


@dataclass(eq=False)
class Block(Enclosing):
    """Runs its body once. `Leave` jumps to its end."""

    label: Label
    body: Body


@dataclass(eq=False)
class Leave(Statement):
    label: Label


@dataclass(eq=False)
class Loop(Enclosing):
    """Repeats its body, with `index` counting from 0: `trips` times, or with None until it is left."""

    index: Var
    trips: Scalar | None
    body: Body

    @property
    def defines(self) -> tuple[Var, ...]:
        return (self.index,)


# Scalars


@dataclass(eq=False)
class Check(Statement):
    """Faults unless the condition holds. `message` is a `str.format` template for the values.

    A `lenient` check warns instead, and goes on.
    """

    condition: Scalar
    id: str
    message: str
    values: tuple[Scalar, ...] = ()
    lenient: bool = False


@dataclass(eq=False)
class Load(Statement):
    """`result` is element `index` of the source. An access is `checked` unless it is known to be in bounds."""

    src: Access
    index: Scalar
    checked: bool = True


@dataclass(eq=False)
class Store(Statement):
    dst: Access
    index: Scalar
    value: Expr
    checked: bool = True


@dataclass(eq=False)
class Print(Statement):
    """Logs the values, which the host formats with the C-style `template`."""

    template: str
    values: tuple[Scalar, ...]


@dataclass(eq=False)
class Note(Statement):
    """Tells the simulator about something that does not affect results, such as a flag or a queue event."""

    event: Event


@dataclass(eq=False)
class Discard(Statement):
    """The contents of the span's buffer are unspecified from here on."""

    span: Span


# Between cores


@dataclass(eq=False)
class Signal(Statement):
    """Atomically adds `value` to an int32 in GM or SHARED, or sets it, after all of this core's earlier writes."""

    dst: Access
    value: Scalar
    add: bool


@dataclass(eq=False)
class Wait(Statement):
    """Lets other blocks run until an int32 in GM or SHARED lies in `low..high`. `message` explains a deadlock."""

    src: Access
    low: Scalar
    high: Scalar
    message: str
    id: str = "barrier-deadlock"


# Vectors


class Operand(NamedTuple):
    access: Access
    shape: Shape
    written: bool


class Primitive(Statement):
    """Works on many elements. It does nothing if any length of its shape is below 1, and otherwise first checks the
    bounds of its operands, in order. Passes and the simulator need to know nothing more about a new primitive."""

    shape: Shape
    # Whether every byte of each written operand is written.
    writes_all = False

    def operands(self) -> list[Operand]:
        """What is read, then what is written."""
        raise NotImplementedError


@dataclass(eq=False)
class Copy(Primitive):
    """Moves rows in order, each read before it is written. With `atomic` (one of `ATOMICS`), elements are
    combined with those in GM. This is the only primitive that reaches GM."""

    shape: Shape
    dst: Access
    src: Access
    atomic: str | None = None
    upcoming: tuple[Access, ...] = ()  # worth prefetching meanwhile, row for row
    writes_all = True

    def operands(self) -> list[Operand]:
        return [Operand(self.src, self.shape, False), Operand(self.dst, self.shape, True)]


@dataclass(eq=False)
class Map(Primitive):
    """Stores `value` in the lanes that `where` selects. Both are expressions of the sources and the tables.

    Rows run in order, a repeat at a time, and a repeat reads all its lanes before it writes any. A map that is
    `filler` only pads what the previous primitive wrote, so it cannot fault.
    """

    shape: Shape
    dst: Access
    value: Expr
    sources: tuple[Access, ...] = ()
    where: Scalar = True
    tables: tuple[Access, ...] = ()
    filler: bool = False

    @property
    def writes_all(self) -> bool:  # type: ignore[override]
        return self.where is True

    @property
    def repeat_lanes(self) -> int:
        return 8 * REPEAT_BYTES // max(8, *[access.dtype.bits for access in (self.dst, *self.sources)])

    def operands(self) -> list[Operand]:
        return [*[Operand(source, self.shape, False) for source in self.sources], Operand(self.dst, self.shape, True)]


class Reduction(NamedTuple):
    """An `ordered` one combines each repeat of a row as a tree over adjacent lanes, then folds the repeats in order
    onto the identity, rounding at every step. Lanes that take no part count as the identity. In float32 it is the
    other way round, which is quicker and more accurate: each lane folds its repeats in order, then comes the tree."""

    combine: Callable[[Expr, Expr], Expr]
    identity: Callable[[DType], Any]
    ordered: bool


def saturate(value: Expr) -> Scalar:
    """A half or bfloat16 with infinities as the largest finite values, and NaN as 0."""
    largest = 65504.0 if value.dtype is float16 else float.fromhex("0x1.fep127")
    return ops.select(value == value, ops.clamp(value, -largest, largest), 0)


ATOMICS: dict[str, Callable[[Scalar, Scalar], Scalar]] = {
    "add": ops.add,
    "max": ops.maximum,
    "min": ops.minimum,
    "saturating_add": lambda a, b: saturate(a + b),
    "saturating_max": lambda a, b: saturate(ops.maximum(a, b)),
    "saturating_min": lambda a, b: saturate(ops.minimum(a, b)),
}
REDUCTIONS = {
    "sum": Reduction(ops.add, lambda dtype: 0, True),
    "saturating_sum": Reduction(lambda a, b: saturate(a + b), lambda dtype: 0, True),
    "product": Reduction(ops.mul, lambda dtype: 1, True),
    "max": Reduction(ops.maximum, lambda dtype: -math.inf if dtype.kind == "f" else dtype.limits[0], False),
    "min": Reduction(ops.minimum, lambda dtype: math.inf if dtype.kind == "f" else dtype.limits[1], False),
}


@dataclass(eq=False)
class Reduce(Primitive):
    """Reduces `value` along the last axis, into one element of `dst` per row. A row with no selected lane leaves its
    element alone. Without `dst` there is one row, which gives `result`: the identity if it is empty."""

    op: str
    shape: Shape
    value: Expr
    sources: tuple[Access, ...]
    dst: Access | None = None
    where: Scalar = True

    def operands(self) -> list[Operand]:
        written = [Operand(self.dst, (*self.shape[:-1], 1), True)] if self.dst else []
        return [*[Operand(source, self.shape, False) for source in self.sources], *written]


@dataclass(eq=False)
class Dump(Primitive):
    """Logs the source's elements, with a label and a shape to print them in."""

    shape: Shape
    src: Access
    label: Scalar
    layout: tuple[Scalar, ...] = ()

    def operands(self) -> list[Operand]:
        return [Operand(self.src, self.shape, False)]


def defined_in(body: Body) -> set[Expr]:
    """The variables that the statements set."""
    return {variable for statement in walk(body) for variable in statement.defines}


def mapped(value: Any, change: Callable[[Any], Any]) -> Any:
    """A statement or a field with `change` applied to each of its `parts`."""
    if isinstance(value, Statement):
        return altered(value, **{name: mapped(getattr(value, name), change) for name in fields_of(value)})
    if isinstance(value, tuple):
        return tuple.__new__(type(value), [mapped(item, change) for item in value])
    return [mapped(statement, change) for statement in value] if isinstance(value, list) else change(value)


def substituted(body: Body, replacements: Mapping[Expr, Scalar]) -> Body:
    """With some nodes of all its expressions replaced."""
    substitute = ops.substitution(replacements)
    return mapped(body, lambda part: substitute(part) if isinstance(part, Expr) else part)  # type: ignore[no-any-return]

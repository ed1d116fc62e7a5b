"""The statements that only the optimizer makes. The simulator's interpreter runs them too."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from ..chip.table import UB_BYTES
from .expr import Expr, Scalar, Var
from .memory import Access, Space, Span
from .statements import Body, Enclosing, Loop, Operand, Primitive, Shape, Statement, Wait, rewrite, walk

SPILLS = Space("spills", UB_BYTES)  # a row of each value that one stage of a nest leaves for a later one


def is_scalar_loop(loop: Loop) -> bool:
    return loop.trips is not None and not any(
        isinstance(inner, Loop | Primitive | Nest | Wait | Outlined) for inner in walk(loop.body)
    )


class Prefetch(NamedTuple):
    """A hint to fetch the lanes of `access` while a stage computes its own."""

    access: Access
    is_soon: bool  # into the nearest cache
    always: bool  # or else only in a launch whose arrays exceed the cache
    pace: int = 1  # the lanes that it fetches for each that is computed


@dataclass(eq=False)
class Stage(Primitive):
    """One loop over lanes. Each lane reads the sources and the tables, and then stores `values` in `dsts`. A
    destination is apart from every other operand, or coincides with it. `results` get the `reductions`."""

    shape: Shape
    sources: tuple[Access, ...]
    dsts: tuple[Access, ...] = ()
    values: tuple[Expr, ...] = ()
    reductions: tuple[tuple[str, Expr], ...] = ()
    results: tuple[Var, ...] = ()
    tables: tuple[Access, ...] = ()
    prefetches: tuple[Prefetch, ...] = ()

    @property
    def defines(self) -> tuple[Var, ...]:
        return self.results

    def operands(self) -> list[Operand]:
        return [
            Operand(access, self.shape, written)
            for accesses, written in ((self.sources, False), (self.dsts, True))
            for access in accesses
        ]


@dataclass(eq=False)
class Unchecked(Enclosing):
    """A loop for each axis, with stages and scalar accesses in them, and at the end an `Assign` of the results.

    The bounds of each span in it are not checked: they say what that access reaches over all the loops.
    """

    body: Body


def rewrite_axes(body: Body, change: Callable[[Loop], Statement], in_nest: bool = False) -> Body:
    """With `change` applied to each loop of each nest, from the inside out."""

    def visit(statement: Statement) -> Statement:
        is_inside = in_nest or isinstance(statement, Unchecked)
        statement = rewrite(statement, lambda inner: rewrite_axes(inner, change, is_inside))
        return change(statement) if in_nest and isinstance(statement, Loop) else statement

    return list(map(visit, body))


@dataclass(eq=False)
class Nest(Statement):
    """Runs `body` if the guard holds, and otherwise the `staged` statements that it stands for, which may fault.

    The guard covers every check of those, so the body is `Unchecked`. `probe` reads the data that the guard depends on,
    such as indices, and changes no memory.
    """

    probe: Body
    guard: Scalar
    body: Body
    staged: Body

    @property
    def bodies(self) -> tuple[Body, ...]:
        return self.probe, self.body, self.staged


@dataclass(eq=False)
class Once(Enclosing):
    """If the condition holds, the body would write what a thread's UB already has from the last time that it ran."""

    condition: Scalar
    body: Body


@dataclass(eq=False)
class LazyCopy(Statement):
    """A copy from GM to UB, in bounds, that need not be made until a `Settle` asks for it."""

    dst: Span
    src: Span
    nbytes: Scalar


@dataclass(eq=False)
class Locate(Statement):
    """`result` is the displacement at which a range of UB can be read: that of a lazy copy's source, or else 0."""

    start: Scalar
    end: Scalar


@dataclass(eq=False)
class Settle(Statement):
    """Makes the lazy copies that touch a range of UB, except those that are about to be `overwritten`."""

    start: Scalar
    end: Scalar
    overwritten: bool = False


@dataclass(eq=False)
class Timed(Enclosing):
    """Adds the time that the body takes, and one run, to a pair of counters."""

    slot: int
    body: Body


@dataclass(eq=False)
class Outlined(Enclosing):
    """Its body is compiled as a function of its own."""

    body: Body

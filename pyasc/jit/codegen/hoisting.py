"""Finds the scalars that are worth computing before a loop. No expression faults, so any may be moved."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from ...ir.expr import Expr, Scalar, Var, postorder
from ...ir.statements import Body, Check, Discard, Load, Loop, Store, parts


def invariants(body: Body, changes: Callable[[Var], bool], *others: Scalar) -> list[Expr]:
    """Those on the body's usual path, and among the others, that use no variable that `changes`."""
    varying: set[Expr] = set()
    found = []
    for expr in postorder([*others, *_usual_scalars(body)]):
        if expr.lanes or (isinstance(expr, Var) and changes(expr)) or any(arg in varying for arg in expr.args):
            varying.add(expr)
        else:
            found.append(expr)
    return found


def _usual_scalars(body: Body) -> Iterator[Scalar]:
    for statement in body:
        if isinstance(statement, Load | Store) and statement.checked:
            yield (statement.src if isinstance(statement, Load) else statement.dst).holds(statement.index)
        if isinstance(statement, Check):
            yield statement.condition
        elif not isinstance(statement, Discard):
            yield from parts(statement)
        if isinstance(statement, Loop):
            yield from _usual_scalars(statement.body)

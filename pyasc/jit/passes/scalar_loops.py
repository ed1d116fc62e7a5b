"""Checks the bounds of a `GetValue`/`SetValue` loop once, before it, so that LLVM can vectorize it."""

from __future__ import annotations

from ...ir import linear, ops
from ...ir.expr import Expr, Scalar, postorder
from ...ir.statements import (
    Assign,
    Body,
    Fused,
    If,
    Load,
    Loop,
    Primitive,
    Statement,
    Store,
    Wait,
    altered,
    rewrite,
    walk,
)

MAX_UNPOLLED_TRIPS = 2**28


def hoist_bounds_checks(body: Body) -> Body:
    return [
        _versioned(statement)
        if isinstance(statement, Loop) and is_scalar_loop(statement)
        else rewrite(statement, hoist_bounds_checks)
        for statement in body
    ]


def is_scalar_loop(loop: Loop) -> bool:
    return loop.trips is not None and not any(
        isinstance(inner, Loop | Primitive | Fused | Wait) for inner in walk(loop.body)
    )


def defined_in(loop: Loop) -> set[Expr]:
    defined: set[Expr] = set()
    for statement in walk([loop]):
        if isinstance(statement, Assign):
            defined.update(variable for variable, _ in statement.pairs)
        elif isinstance(statement, Loop):
            defined.add(statement.index)
        elif statement.result is not None:
            defined.add(statement.result)
    return defined


def _versioned(loop: Loop) -> Statement:
    """Runs a copy without checks if each access whose index is linear in the loop's is in bounds at both ends."""
    local = defined_in(loop)
    terms: list[Scalar] = [loop.trips <= MAX_UNPOLLED_TRIPS]  # type: ignore[operator]

    def is_invariant(*values: Scalar) -> bool:
        return not any(expr in local for expr in postorder(values))

    def step_of(index: Scalar) -> Scalar | None:
        step: Scalar = 0
        for atom, factor in linear.terms_of(index)[0].items():
            others = [arg for arg in atom.args if arg is not loop.index]
            if atom is loop.index:
                step += factor
            elif atom.op == "mul" and len(others) == 1 and is_invariant(*others):
                step += factor * others[0]
            elif not is_invariant(atom):
                return None
        return step

    def unchecked(statement: Statement) -> Statement:
        if not isinstance(statement, Load | Store):
            return statement
        access = statement.src if isinstance(statement, Load) else statement.dst
        if not is_invariant(*access.span[1:5]) or (step := step_of(statement.index)) is None:
            return statement
        ends = [ops.substitute(statement.index, {loop.index: at}) for at in (0, loop.trips - 1)]  # type: ignore[operator]
        terms.extend([ops.within(step, -(2**30), 2**30), *map(access.holds, ends)])
        return altered(statement, checked=False)

    body = [unchecked(statement) for statement in loop.body]
    if len(terms) == 1:
        return loop
    fast = altered(loop, body=body, trips=ops.minimum(loop.trips, MAX_UNPOLLED_TRIPS))
    return If(ops.all_of(*terms), [fast], [loop])

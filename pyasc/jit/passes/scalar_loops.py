"""Checks the bounds of a `GetValue`/`SetValue` loop once, before it, so that LLVM can vectorize it."""

from __future__ import annotations

from ...ir import ops
from ...ir.expr import Scalar
from ...ir.nests import Nest, is_scalar_loop
from ...ir.statements import Body, If, Load, Loop, Statement, Store, altered, defined_in, rewrite
from .analysis.polynomials import depends_on, step_of

_MAX_TRIPS = 2**28  # so that an index cannot wrap


def hoist_bounds_checks(body: Body) -> Body:
    return [
        statement
        if isinstance(statement, Nest)
        else _versioned(statement)
        if isinstance(statement, Loop) and is_scalar_loop(statement)
        else rewrite(statement, hoist_bounds_checks)
        for statement in body
    ]


def _versioned(loop: Loop) -> Statement:
    """Runs a copy without checks if each access whose index is linear in the loop's is in bounds at both ends."""
    local = defined_in([loop])
    terms: list[Scalar] = [loop.trips <= _MAX_TRIPS]  # type: ignore[operator]

    def is_invariant(*values: Scalar) -> bool:
        return not any(depends_on(value, local) for value in values)

    def unchecked(statement: Statement) -> Statement:
        if not isinstance(statement, Load | Store):
            return statement
        access = statement.src if isinstance(statement, Load) else statement.dst
        ends = [ops.substitute(statement.index, {loop.index: at}) for at in (0, loop.trips - 1)]  # type: ignore[operator]
        span, step = access.span, step_of(statement.index, loop.index)
        if step is None or not is_invariant(span.address, span.lower, span.upper, span.argument, step, *ends):
            return statement
        terms.extend([ops.within(step, -(2**30), 2**30), *map(access.holds, ends)])
        return altered(statement, checked=False)

    body = [unchecked(statement) for statement in loop.body]
    if len(terms) == 1:
        return loop
    fast = altered(loop, body=body, trips=ops.minimum(loop.trips, _MAX_TRIPS))
    return If(ops.all_of(*terms), [fast], [loop])

"""Takes the first iteration out of a loop that only differs from the others in where it starts from:

folded = x
for col in range(64, cols, 64):
    Max(work, folded, x[col], ...)
    folded = work
"""

from __future__ import annotations

from ...ir import ops
from ...ir.expr import Expr, Scalar
from ...ir.statements import Assign, Body, Check, If, Loop, Primitive, altered, defined_in, rewrite, substituted
from .analysis.polynomials import depends_on

_MAX_STATEMENTS, _MAX_LOOPS = 24, 8  # in a loop, and in a body


def peel_first_iterations(body: Body) -> Body:
    body, place, budget = [rewrite(statement, peel_first_iterations) for statement in body], 1, _MAX_LOOPS
    while place < len(body) and budget:
        start, loop = body[place - 1 : place + 1]
        if isinstance(start, Assign) and isinstance(loop, Loop) and _settles_at_once(start, loop):
            body[place - 1 :], budget = _peeled(start, loop, body[place + 1 :]), budget - 1
        place += 1
    return body


def _settles_at_once(start: Assign, loop: Loop) -> bool:
    *work, end = loop.body or [loop]
    if not isinstance(end, Assign) or loop.trips is None or set(end.defines) != set(start.defines):
        return False
    changing = defined_in([loop])
    return (
        len(work) <= _MAX_STATEMENTS
        and any(isinstance(statement, Primitive) for statement in work)
        and all(isinstance(statement, Check | Primitive) and statement.result is None for statement in work)
        and not any(depends_on(value, changing) for _, value in (*start.pairs, *end.pairs))
    )


def _peeled(start: Assign, loop: Loop, following: Body) -> Body:
    *work, end = loop.body
    assert isinstance(end, Assign) and loop.trips is not None
    first: dict[Expr, Scalar] = dict(start.pairs)
    later: dict[Expr, Scalar] = dict(end.pairs)
    is_choice = isinstance(loop.trips, Expr) and loop.trips.op == "select" and loop.trips.args[2].high <= 0
    runs = loop.trips.args[0] if is_choice and loop.trips.args[1].low > 0 else loop.trips > 0
    others = substituted(work, {**later, loop.index: loop.index + 1})
    rest = altered(loop, trips=ops.substitute(loop.trips, {runs: True} if is_choice else {}) - 1, body=others)
    branch = altered(
        If(runs, [*substituted(work, {**first, loop.index: 0}), rest], []), site=loop.site, number=loop.number
    )
    final = {variable: ops.select(runs, later[variable], value) for variable, value in first.items()}
    return [branch, altered(end, pairs=tuple(final.items())), *substituted(following, final)]

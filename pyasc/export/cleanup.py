"""Takes out of a recording what its author never wrote: the simulated core's own state, and needless variables."""

from __future__ import annotations

from collections import Counter
from collections.abc import Container

from ..ir import ops
from ..ir.expr import Expr, Var
from ..ir.statements import Assign, Body, If, Statement, altered, rewrite, walk
from .code import For, Helper, Let, operands, variables


def pruned(body: Body) -> Body:
    """Without the values that nothing uses, and the branches and helpers that are then empty."""
    while True:
        live = _live(body)
        before, body = sum(1 for _ in walk(body)), _keeping(body, live)
        if sum(1 for _ in walk(body)) == before:
            return body


def _live(body: Body) -> set[Var]:
    sources: dict[Var, list[Expr]] = {}
    pending: list[Expr] = []
    for statement in walk(body):
        if isinstance(statement, Assign):
            for variable, value in statement.pairs:
                sources.setdefault(variable, []).append(ops.lift(value))
        elif isinstance(statement, Let) and statement.variable is not None and not statement.has_effect:
            sources.setdefault(statement.variable, []).extend(operands(statement))
        else:
            pending += operands(statement)
    live: set[Var] = set()
    while pending:
        found = set(variables([pending.pop()])) - live
        live |= found
        pending += [value for variable in found for value in sources.get(variable, ())]
    return live


def _keeping(body: Body, live: set[Var]) -> Body:
    result: Body = []
    for statement in body:
        statement = rewrite(statement, lambda inner: _keeping(inner, live))
        if isinstance(statement, Assign):
            pairs = tuple(pair for pair in statement.pairs if pair[0] in live and pair[0] is not pair[1])
            result += [altered(statement, pairs=pairs)] * bool(pairs)
        elif isinstance(statement, Let) and statement.variable not in live:
            is_needed = statement.has_effect and statement.value is not None
            result += [altered(statement, variable=None) if is_needed else statement] * statement.has_effect
        elif not statement.bodies or any(statement.bodies) or (isinstance(statement, For) and statement.index is None):
            result.append(statement)
    return result


def mentions(body: Body, inlined: dict[Var, Expr] | None = None) -> Counter[Var]:
    """How often each variable is set or read, in the order of their first mentions."""
    return Counter(
        variable for inner in walk(body) for variable in (*variables(operands(inner), inlined), *inner.defines)
    )


def without_temporaries(body: Body, kept: Container[Var], named: Container[Var]) -> tuple[Body, dict[Var, Expr]]:
    """A function's body without the variables that are better written where they are used, and their values."""
    counts, inlined = mentions(body), dict[Var, Expr]()

    def fits(let: Let, user: Statement, is_next: bool) -> bool:
        is_whole = any(inlined.get(value, value) is let.variable for value in operands(user))  # type: ignore[call-overload]
        is_moved = is_whole and not isinstance(user, For) and (not isinstance(user, If) or let.variable not in named)
        if let.variable in named and not is_moved:
            return False
        if let.has_effect:
            return is_next and is_moved and len(operands(user)) == 1
        return (
            not let.reads_memory
            or (is_next and not isinstance(user, For | Assign))
            or (is_next and is_moved and len(operands(user)) == 1)
        )

    def simplified(body: Body) -> Body:
        result: Body = []  # backwards
        users: dict[Var, Statement] = {}
        for statement in reversed(body):
            assert not isinstance(statement, Helper)
            user = statement = rewrite(statement, simplified)
            if (
                isinstance(statement, Let)
                and statement.value is not None
                and statement.variable in users
                and counts[statement.variable] == 2
                and not (statement.is_pinned or statement.variable in kept)
                and fits(statement, users[statement.variable], users[statement.variable] is result[-1])
            ):
                inlined[statement.variable], user = statement.value, users[statement.variable]
            else:
                result.append(statement)
            users.update(dict.fromkeys(variables(operands(statement)), user))
        return result[::-1]

    return simplified(body), inlined

"""Small passes that remove what compiled code has no use for."""

from __future__ import annotations

from ...ir.expr import Expr, Scalar, postorder
from ...ir.statements import Assign, Body, Check, If, Note, Statement, altered, parts, rewrite, walk


def drop_notes_and_repeated_checks(body: Body, passed: dict[Scalar, None] | None = None) -> Body:
    kept: Body = []
    known = {} if passed is None else passed
    size = len(known)
    for statement in body:
        if isinstance(statement, Check):
            if statement.condition is True or statement.condition in known:
                continue
            known.update({} if statement.lenient else {statement.condition: None})
        if not isinstance(statement, Note):
            kept.append(rewrite(statement, lambda inner: drop_notes_and_repeated_checks(inner, known)))
    while len(known) > size:
        known.popitem()
    return kept


def drop_unused_assignments(body: Body) -> Body:
    """Most of what the tracer carries through loops and branches, hidden state above all, is never read."""
    while True:
        used = _used(body)
        size = sum(1 for _ in walk(body))
        body = _keep(body, used)
        if sum(1 for _ in walk(body)) == size:
            return body


def _used(body: Body) -> set[Expr]:
    sources: dict[Expr, list[Scalar]] = {}
    pending: list[Scalar] = []
    for statement in walk(body):
        if isinstance(statement, Assign):
            for variable, value in statement.pairs:
                sources.setdefault(variable, []).append(value)
        else:
            pending.extend(parts(statement))
    used: set[Expr] = set()
    while pending:
        found = list(postorder(pending, used))
        used.update(found)
        pending = [value for expr in found for value in sources.get(expr, ())]
    return used


def _keep(body: Body, used: set[Expr]) -> Body:
    def prune(statement: Statement) -> Statement | None:
        if isinstance(statement, Assign):
            pairs = tuple(pair for pair in statement.pairs if pair[0] in used)
            return altered(statement, pairs=pairs) if pairs else None
        statement = rewrite(statement, lambda inner: _keep(inner, used))
        return None if isinstance(statement, If) and not any(statement.bodies) else statement

    return [kept for kept in map(prune, body) if kept]

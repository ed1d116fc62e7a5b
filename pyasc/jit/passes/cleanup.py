"""Small passes that remove what compiled code has no use for."""

from __future__ import annotations

from ...ir.expr import Expr, Scalar, postorder, same
from ...ir.memory import GM
from ...ir.statements import Assign, Body, Check, If, Load, Note, Statement, Store, altered, parts, rewrite, walk


def drop_notes_and_repeated_checks(body: Body, passed: frozenset[Scalar] = frozenset()) -> Body:
    kept: Body = []
    known = set(passed)
    for statement in body:
        if isinstance(statement, Check):
            if statement.condition is True or statement.condition in known:
                continue
            known.update([] if statement.lenient else [statement.condition])
        if not isinstance(statement, Note):
            kept.append(rewrite(statement, lambda inner: drop_notes_and_repeated_checks(inner, frozenset(known))))
    return kept


def forward_stores(body: Body) -> Body:
    """A `GetValue` of the element just stored, such as a reduction's result, takes the value from a register."""
    kept: Body = []
    for statement in body:
        if isinstance(statement, Load) and (forwarded := _after(kept[-1:], statement)):
            kept[-1:] = forwarded
        else:
            kept.append(rewrite(statement, forward_stores))
    return kept


def _after(before: Body, load: Load) -> Body | None:
    """`before` and then the load, if some path through `before` ends by storing what it loads."""
    last = before[-1] if before else None
    if isinstance(last, Store) and load.result is not None and _reads_back(load, last):
        return [*before, Assign(((load.result, last.value),))]
    if isinstance(last, If) and not last.otherwise and (then := _after(last.then, load)):
        return [*before[:-1], altered(last, then=then, otherwise=[load])]
    return None


def _reads_back(load: Load, store: Store) -> bool:
    src, dst = load.src, store.dst
    return (
        src.dtype is dst.dtype
        and src.span.space is dst.span.space
        and src.span.space is not GM
        and all(map(same, (load.index, *src.span[1:4]), (store.index, *dst.span[1:4])))
    )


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

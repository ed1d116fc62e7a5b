"""Tells each matrix product which of its factors cannot change, so that it may keep them packed for the next."""

from __future__ import annotations

from ...ir import ops
from ...ir.dtypes import int64
from ...ir.memory import GM, Access, whole
from ...ir.product import KEPT, Multiply
from ...ir.program import Program
from ...ir.statements import Body, Statement, Store, altered, rewrite, walk
from .lazy_copies import is_never_written


def keep_factors(body: Body, program: Program) -> Body:
    """Each block starts with nothing kept: its memory may come from another launch."""

    def visit(statement: Statement) -> Statement:
        if not isinstance(statement, Multiply):
            return rewrite(statement, lambda inner: list(map(visit, inner)))
        lasting = [side.span.space is GM and is_never_written(side, program) for side in (statement.a, statement.b)]
        return altered(statement, lasting=tuple(lasting))

    if not any(isinstance(statement, Multiply) for statement in walk(body)):
        return body
    forget = [Store(Access(whole(space), int64), 0, ops.const(0, int64), checked=False) for space in KEPT]
    return [*forget, *map(visit, body)]

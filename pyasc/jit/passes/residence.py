"""Finds loops that fill UB with what is already there, such as the weights that every block copies in.

A thread runs its blocks in one UB. If nothing else writes those bytes, it fills them once.
"""

from __future__ import annotations

from ...ir import ops
from ...ir.expr import Expr, variables_in
from ...ir.memory import GM, UB, Span
from ...ir.program import Program
from ...ir.statements import Body, Fused, Statement, altered, parts, rewrite, walk
from .deferral import as_copy_in, is_never_written
from .regions import are_disjoint, touched_by, zone_of

_MOST_WRITERS = 256  # each candidate is compared with them all


def keep_resident(body: Body, program: Program) -> Body:
    if program.waits or not program.options.strict:  # it has a UB for each block, or may write anywhere
        return body
    writers = {statement: spans for statement in walk(body) if (spans := _written(statement))}
    fixed = program.fixed

    def visit(statement: Statement) -> Statement:
        loop = statement if isinstance(statement, Fused) else as_copy_in(statement, program)
        if loop is None:
            return rewrite(statement, lambda inner: list(map(visit, inner)))
        if not _fills_alike(loop, fixed):
            return statement
        own = set(walk(loop.staged))
        others = {zone_of(span) for writer, spans in writers.items() if writer not in own for span in spans}
        if not all(are_disjoint(zone_of(dst.span), zone) for dst, _ in loop.stores for zone in others):
            return statement
        return altered(loop, lasts=ops.all_of(*[is_never_written(load, program) for load in loop.loads]))

    return list(map(visit, body)) if len(writers) <= _MOST_WRITERS else body


def _written(statement: Statement) -> list[Span]:
    return [access.span for access, _, written in touched_by(statement) if written and access.span.space is UB]


def _fills_alike(loop: Fused, fixed: set[Expr]) -> bool:
    """Whether the loop goes from GM to UB, in the same way wherever and in whichever block it runs."""
    return (
        bool(loop.stores)
        and not loop.reductions
        and all(load.span.space is GM for load in loop.loads)
        and all(dst.span.space is UB for dst, _ in loop.stores)
        and not variables_in(parts(loop), fixed)
    )

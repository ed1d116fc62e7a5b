"""Does once what would come out the same again: copying in and widening the weights of every block, and checking a
table of offsets."""

from __future__ import annotations

from ...ir import ops
from ...ir.dtypes import bool_
from ...ir.expr import Expr, Var, variables_in
from ...ir.memory import GM, UB, Span
from ...ir.nests import SPILLS, Nest, Once, Unchecked
from ...ir.program import Program
from ...ir.statements import (
    Assign,
    Body,
    Copy,
    If,
    Loop,
    Map,
    Statement,
    Wait,
    altered,
    defined_in,
    parts,
    rewrite,
    walk,
)
from .analysis.polynomials import depends_on
from .analysis.regions import are_disjoint, touched_by, zone_of
from .lazy_copies import is_never_written

_MOST_WRITERS = 256  # each candidate is compared with them all


def keep_resident(body: Body, program: Program) -> Body:
    """A thread takes a run of blocks at a time, in one UB. If nothing else writes some bytes, a run fills them once."""
    if program.waits or not program.options.strict:  # it has a UB for each block, or may write anywhere
        return body
    writers = {statement: spans for statement in walk(body) if (spans := _written(statement))}

    def visit(statement: Statement) -> Statement:
        if not isinstance(statement, Nest | Copy):
            return rewrite(statement, lambda inner: list(map(visit, inner)))
        if not _fills_alike(statement, program.fixed):
            return statement
        work, own = _work_of(statement), set(walk([statement]))
        others = {
            zone_of(span)
            for writer, spans in writers.items()
            if writer not in own and not _pads(writer, statement)
            for span in spans
        }
        filled = {zone_of(span) for inner in walk(work) for span in _written(inner)}
        if not all(are_disjoint(a, b) for a in filled for b in others):
            return statement
        sources = [access for inner in walk(work) for access, _, written in touched_by(inner) if not written]
        lasts = ops.all_of(*[is_never_written(access, program) for access in sources if access.span.space is GM])
        return altered(statement, body=[Once(lasts, work)]) if isinstance(statement, Nest) else Once(lasts, work)

    return list(map(visit, body)) if len(writers) <= _MOST_WRITERS else body


def _written(statement: Statement) -> list[Span]:
    return [access.span for access, _, written in touched_by(statement) if written and access.span.space is UB]


def _pads(writer: Statement, copy: Statement) -> bool:
    """Whether it fills up the copy's last blocks, which is in the same buffer but leaves the copied bytes alone."""
    return isinstance(writer, Map) and writer.filler and writer.site is copy.site


def _work_of(statement: Nest | Copy) -> Body:
    return statement.body if isinstance(statement, Nest) else [statement]


def _fills_alike(statement: Nest | Copy, fixed: set[Expr]) -> bool:
    """Whether it goes from GM to UB, in the same way wherever and in whichever block it runs."""
    statements, own = list(walk(_work_of(statement))), defined_in(_work_of(statement))
    operands = [operand for inner in statements for operand in touched_by(inner)]
    guard, staged = (statement.guard, statement.staged) if isinstance(statement, Nest) else (True, [])
    return (
        any(written for *_, written in operands)
        and all(access.span.space in (SPILLS, UB if written else GM) for access, _, written in operands)
        and own.isdisjoint(defined_in(staged))
        and not variables_in([guard, *[part for inner in statements for part in parts(inner)]], fixed | own)
    )


def hoist_probes(body: Body, program: Program) -> Body:
    """A probe that reads the same table of offsets in each iteration of a loop does so once."""

    def visit(statement: Statement) -> Body:
        if isinstance(statement, Nest):
            return [statement]
        statement = rewrite(statement, lambda inner: hoist_probes(inner, program))
        if not isinstance(statement, Loop) or any(isinstance(inner, Wait) for inner in walk(statement.body)):
            return [statement]
        flags: list[Var] = []
        nests = {nest: _probing_once(nest, statement, flags) for nest in statement.body if isinstance(nest, Nest)}
        loop = altered(statement, body=[nests.get(inner, inner) for inner in statement.body])  # type: ignore[call-overload]
        return [Assign(tuple((flag, False) for flag in flags)), loop] if flags else [statement]

    return [new for statement in body for new in visit(statement)] if program.options.strict else body


def _probing_once(nest: Nest, loop: Loop, flags: list[Var]) -> Nest:
    def once(statement: Statement) -> Statement:
        if not isinstance(statement, Unchecked):
            return rewrite(statement, lambda inner: list(map(once, inner)))
        inside = list(walk(statement.body))
        read = [access.span for inner in inside for access, *_ in touched_by(inner)]
        written = {zone_of(span) for inner in walk(loop.body) for span in _written(inner)}
        changing = defined_in([loop]) - defined_in(statement.body)
        if any(span.space is not UB or not are_disjoint(zone_of(span), zone) for span in read for zone in written):
            return statement
        if not written or any(depends_on(part, changing) for inner in inside for part in parts(inner)):
            return statement
        flags.append(is_done := Var("probed", bool_, varies=True))
        return If(ops.not_(is_done), [statement, Assign(((is_done, True),))], [])

    return altered(nest, probe=list(map(once, nest.probe)))

"""Puts off the copies into UB that fusion could not forward, such as those of a kernel that prefetches its next tile.

Such a copy is only noted at run time. A fused loop that reads its bytes reads GM instead, and anything else that
touches them has the copy made first.
"""

from __future__ import annotations

from ...ir import ops
from ...ir.expr import Scalar
from ...ir.memory import GM, UB, Access, Span, whole
from ...ir.program import Program
from ...ir.statements import (
    Body,
    Copy,
    Discard,
    Fused,
    If,
    Load,
    Loop,
    Primitive,
    Settle,
    Statement,
    Store,
    altered,
    rewrite,
    walk,
)
from .group import Group, Refusal, obstacle
from .regions import Region, are_disjoint, touched_by, zone_of

_LEAST_BYTES = 512  # below this, copying is quicker than keeping track


def defer_copies(body: Body, program: Program) -> Body:
    if program.waits:
        return body
    read = [
        zone_of(load.span)
        for statement in walk(body)
        if isinstance(statement, Fused)
        for load in statement.loads
        if load.span.space is UB
    ]
    copies = {
        statement: loop
        for statement in _outside_fused(body)
        if (loop := as_copy_in(statement, program))
        and all(any(not are_disjoint(zone_of(dst.span), zone) for zone in read) for dst, _ in loop.stores)
    }
    repeated = {inner for statement in walk(body) if isinstance(statement, Loop) for inner in walk(statement.body)}
    zones = [zone_of(dst.span) for statement, loop in copies.items() if statement in repeated for dst, _ in loop.stores]
    return _Rewriter(program, copies, zones).body(body) if zones else body


def _outside_fused(body: Body) -> Body:
    return [
        found
        for statement in body
        for found in (
            [statement]
            if isinstance(statement, Fused) or not statement.bodies
            else [inner for arm in statement.bodies for inner in _outside_fused(arm)]
        )
    ]


def as_copy_in(statement: Statement, program: Program) -> Fused | None:
    """The statement as a loop that only copies from GM to UB, if that is what it does."""
    if isinstance(statement, Copy) and statement.src.span.space is GM and not obstacle(statement):
        group = Group(program)
        try:
            group.add(statement)
            statement = group.finish([statement], lambda region: True)[0]
        except Refusal:
            return None
    if not isinstance(statement, Fused) or statement.reductions or not statement.stores or statement.lasts is not False:
        return None
    is_plain_copy = all(
        dst.span.space is UB and value.op == "operand" and statement.loads[value.attr].span.space is GM
        for dst, value in statement.stores
    )
    return statement if is_plain_copy else None


def is_never_written(source: Access, program: Program) -> Scalar:
    """Whether no argument that the kernel writes overlaps the source's."""
    words = program.words
    apart = [
        ops.or_(words[read] + words[read + 1] <= words[written], words[written] + words[written + 1] <= words[read])
        for read in sorted(word for word in source.span.origins if isinstance(word, int))
        for written in sorted(program.written)
    ]
    return ops.all_of(*apart)


class _Rewriter:
    def __init__(self, program: Program, copies: dict[Statement, Fused], zones: list[Region]) -> None:
        self._program, self._copies, self._zones = program, copies, zones

    def body(self, body: Body) -> Body:
        return [new for statement in body for new in self._statement(statement)]

    def _may_be_pending(self, span: Span) -> bool:
        return span.space is UB and any(not are_disjoint(zone_of(span), zone) for zone in self._zones)

    def _statement(self, statement: Statement) -> Body:
        loop = self._copies.get(statement)
        if loop and all(self._may_be_pending(dst.span) for dst, _ in loop.stores):
            is_long = loop.stores[0][0].nbytes(loop.count) >= _LEAST_BYTES
            unchanging = [is_never_written(load, self._program) for load in loop.loads]
            return [self._fused(altered(loop, defers=ops.all_of(*unchanging, is_long)))]
        if isinstance(statement, Fused):
            return [self._fused(statement)]
        if isinstance(statement, Discard):
            return [Settle(statement.span, overwritten=True)] * self._may_be_pending(statement.span)
        settle = self._settled([operand.access for operand in touched_by(statement)])
        if isinstance(statement, Load | Store):
            return [*settle, statement]
        if isinstance(statement, Primitive):
            return [*[If(ops.truth(statement.shape[-1] > 0), settle, [])] * bool(settle), statement]
        return [rewrite(statement, self.body)]

    def _fused(self, fused: Fused) -> Fused:
        return altered(
            fused,
            staged=[Settle(whole(UB)), *fused.staged],
            pending=tuple(self._may_be_pending(access.span) for access in fused.accesses),
        )

    def _settled(self, accesses: list[Access]) -> Body:
        if not self._program.options.strict:  # it may reach any buffer
            return [Settle(whole(UB))] * any(access.span.space is UB for access in accesses)
        return [Settle(access.span) for access in accesses if self._may_be_pending(access.span)]

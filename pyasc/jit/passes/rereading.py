"""Has each pass over a row read it from GM, where it is in the cache by then, so that no pass need store it in UB.

The copy that brought the row in is repeated before each later pass. Fusion and liveness do the rest.
"""

from __future__ import annotations

from ...ir.expr import same
from ...ir.memory import GM
from ...ir.statements import (
    Body,
    Copy,
    Discard,
    Load,
    Map,
    Operand,
    Primitive,
    Signal,
    Statement,
    Store,
    Wait,
    altered,
    rewrite,
    walk,
)
from .group import obstacle, same_stream
from .regions import are_disjoint, region_of, touched_by

_MAX_DISTANCE = 64


def reread_rows(body: Body) -> Body:
    """For a strict kernel, whose accesses stay within their buffers."""
    repeats: dict[Statement, list[Statement]] = {}
    for place, statement in enumerate(body):
        if isinstance(statement, Copy) and statement.src.span.space is GM and not obstacle(statement):
            for reader in _later_passes(statement, body[place + 1 : place + _MAX_DISTANCE]):
                repeats.setdefault(reader, []).append(altered(statement))
    return [new for statement in body for new in (*repeats.get(statement, ()), rewrite(statement, reread_rows))]


def _later_passes(copy: Copy, following: Body) -> Body:
    """The first reader of the row after each piece of scalar code, for as long as the row and GM stay as they are.
    There are none if something else needs the row in UB anyway."""
    row, readers, is_new_pass = region_of(copy.dst, copy.shape, True), [], False
    for statement in following:
        if isinstance(statement, Discard) and same(statement.span.address, copy.dst.span.lower):
            break
        accesses = [access for inner in walk([statement]) for access in _accesses(inner)]
        touched = [
            (access, shape, written)
            for access, shape, written in accesses
            if not are_disjoint(region_of(access, shape, True), row)
        ]
        if reads := [(access, shape) for access, shape, written in touched if not written]:
            is_pass = isinstance(statement, Primitive) and not obstacle(statement)
            if not is_pass or not all(same_stream(a, copy.dst) and same(s[0], copy.shape[0]) for a, s in reads):
                return []
            readers += [statement] * is_new_pass
            is_new_pass = False
        changes_gm = any(written and access.span.space is GM for access, _, written in accesses)
        waits = any(isinstance(inner, Signal | Wait) for inner in walk([statement]))
        if changes_gm or waits or any(written for *_, written in touched):
            break
        is_new_pass |= any(isinstance(inner, Load | Store) for inner in walk([statement]))
    return readers


def _accesses(statement: Statement) -> list[Operand]:
    """A filler is usually dead, and then reads nothing."""
    is_filler = isinstance(statement, Map) and statement.filler
    return [operand for operand in touched_by(statement) if operand.written or not is_filler]

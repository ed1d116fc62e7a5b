"""Finds kernels whose blocks do nothing but add tiles to a run, and what decides how they do that.

A thread bookmarks how far its blocks took a run. When it next meets the same deciding values, it runs the first
block and adds the others' tiles in one step. The arrays may lie elsewhere, since the run's room covers that.
"""

from __future__ import annotations

from ...ir.expr import Scalar, postorder, variables_in
from ...ir.memory import GM
from ...ir.program import Program
from ...ir.statements import Assign, Block, Body, Check, Discard, Flush, Fused, If, Leave, Load, Loop, Skip, parts
from ..abi import BOOKMARK_WORDS, Bookmark
from .merging import tile_terms


class _HasEffects(Exception):
    pass


def skip_known_blocks(body: Body, program: Program) -> Body:
    fixed = program.fixed
    key: list[Scalar] = []
    rest: Body = []
    for statement in body:
        if isinstance(statement, Load) and statement.src.span.space is GM and not variables_in(parts(statement), fixed):
            key.append(statement.result)
        elif isinstance(statement, If) and [*map(type, statement.then + statement.otherwise)] == [Flush]:
            key.append(statement.condition)  # whether what the next statement loads may be written
        else:
            rest.append(statement)
    loops: list[Fused] = []
    try:
        key += [expr for expr in postorder(_deciding(rest, program, loops)) if expr in fixed]
    except _HasEffects:
        return body
    return [*body, Skip(tuple(key))] if loops and len(key) <= BOOKMARK_WORDS - Bookmark.KEY else body


def _deciding(body: Body, program: Program, loops: list[Fused]) -> list[Scalar]:
    """All that the statements compute, unless a guard fails. It adds the merged loops to `loops`."""
    found: list[Scalar] = []
    for statement in body:
        if isinstance(statement, Fused) and statement.merge:
            loops.append(statement)
            found += [statement.count, *tile_terms(statement, program)]
            found += [access.span.address for access in statement.accesses]
        elif isinstance(statement, Assign | Check | If | Loop | Block | Leave | Flush):
            found += parts(statement)
            found += [value for inner in statement.bodies for value in _deciding(inner, program, loops)]
        elif not isinstance(statement, Discard):
            raise _HasEffects
    return found

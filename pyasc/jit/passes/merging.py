"""Lets an element-wise loop from GM to GM run once over many tiles that follow each other, across blocks too.

Its tiles are only added to a *run*, which is computed when a tile does not continue it or something else touches GM.
A run is checked as one long tile, so each further tile needs just a few terms of its guard.
"""

from __future__ import annotations

import functools
from collections.abc import Hashable

from ...ir import ops
from ...ir.expr import Expr, Scalar, postorder, variables_in
from ...ir.memory import GM, Access
from ...ir.program import Program
from ...ir.statements import Body, Flush, Fused, If, Loop, Merge, Statement, altered, rewrite, walk
from .deferral import is_never_written
from .group import are_apart, bounds_of, gap_between
from .regions import touched_by

_LEAST_LANES = 16
_MOST_LANES = 2**18  # so that a run ends, and its block polls, within milliseconds


def merge_tiles(body: Body, program: Program) -> Body:
    if program.waits:
        return body
    fixed = program.fixed
    loops = [
        loop
        for nest in (body, *_nests(body))
        for loop in nest
        if isinstance(loop, Fused) and _can_merge(loop, fixed) and _is_undisturbed(loop, nest, nest is body)
    ]
    merged = {loop: _merge(loop, program, fixed) for loop in loops if _formula(loop) == _formula(loops[0])}
    return _Rewriter(program, merged).body(body, False) if merged else body


def _nests(body: Body) -> list[Body]:
    return [inner for statement in walk(body) if not isinstance(statement, Fused) for inner in statement.bodies]


def _can_merge(loop: Fused, fixed: set[Expr]) -> bool:
    values = [value for _, value in loop.stores]
    return (
        bool(loop.stores)
        and not loop.reductions
        and ops.lift(loop.count).high >= _LEAST_LANES
        and not any(expr.op == "position" for expr in postorder(values))
        and not any(variable.varies for variable in variables_in(values, fixed))
        and all(
            access.span.space is GM
            and access.dtype.bits >= 8
            and ops.is_plain(access.span.argument)
            and variables_in([access.span.address], fixed)
            and not variables_in([access.span.lower, access.span.upper], fixed)
            for access in loop.accesses
        )
    )


def _is_undisturbed(loop: Fused, nest: Body, is_outermost: bool) -> bool:
    """Whether no neighbour ends its run every time."""
    return not any(
        written or not is_outermost
        for other in nest
        if other is not loop and (not other.bodies or isinstance(other, Fused))
        for _, written in _gm_accesses(other)
    )


def _gm_accesses(statement: Statement) -> list[tuple[Access, bool]]:
    operands = [operand for inner in walk([statement]) for operand in touched_by(inner)]
    return [(access, written) for access, _, written in operands if access.span.space is GM]


def _formula(loop: Fused) -> Hashable:
    """Loops that differ in nothing but their tiles, as one for full tiles and one for the tail do, share a run."""
    arrays = [(access.span.argument, access.dtype.name) for access in loop.accesses]
    return *arrays, *[value.serial for _, value in loop.stores], len(loop.upcoming)


def _source_of(count: Expr, fixed: set[Expr]) -> Expr:
    """The one changing integer that the count is worked out from, as `align_up(n, 8)` is from `n`."""
    while True:
        changing = [arg for arg in count.args if variables_in([arg], fixed)]
        is_rounding = count.op in ("shr", "and", "cast") or (count.op == "linear" and len(count.args) == 1)
        if len(changing) != 1 or not is_rounding or changing[0].dtype.kind != "i":
            return count
        count = changing[0]


def _pairs(loop: Fused) -> list[tuple[Access, Access]]:
    """Each store with each load and each earlier store."""
    accesses = loop.accesses
    return [(a, accesses[place]) for place in range(len(loop.loads), len(accesses)) for a in accesses[:place]]


def tile_terms(loop: Fused, program: Program) -> list[Expr]:
    """The terms of the guard that do not follow from the tile's being within its run's room."""
    implied = {term for access in loop.accesses for term in bounds_of(access, access.nbytes(loop.count))}
    implied.update(
        are_apart(a, a.nbytes(loop.count), b, b.nbytes(loop.count), program, may_coincide=True)
        for pair in _pairs(loop)
        for a, b in (pair, pair[::-1])
    )
    terms = postorder([loop.guard], is_leaf=lambda expr: expr.op != "and")
    return [term for term in terms if term.op != "and" and term not in implied]


def _room(loop: Fused, program: Program) -> Scalar:
    limits = [(access.span.upper - access.span.address) // access.dtype.itemsize for access in loop.accesses]
    for a, b in _pairs(loop):
        gap = gap_between(a, b, program)
        apart = ops.maximum(gap // a.dtype.itemsize, -gap // b.dtype.itemsize)
        limits.append(ops.select(ops.and_(gap == 0, a.dtype.bits == b.dtype.bits), _MOST_LANES, apart))
    return functools.reduce(ops.minimum, limits, _MOST_LANES)


def _merge(loop: Fused, program: Program, fixed: set[Expr]) -> Merge:
    size = _source_of(ops.lift(loop.count), fixed)
    return Merge(
        _room(loop, program),
        size,
        ops.all_of(*[term for term in tile_terms(loop, program) if variables_in([term], fixed | {size})]),
        tuple(variables_in([value for _, value in loop.stores], fixed)),
    )


class _Rewriter:
    def __init__(self, program: Program, merged: dict[Fused, Merge]) -> None:
        self._program, self._merged = program, merged

    def body(self, body: Body, in_loop: bool) -> Body:
        return [new for statement in body for new in self._statement(statement, in_loop)]

    def _statement(self, statement: Statement, in_loop: bool) -> Body:
        is_loop = isinstance(statement, Loop)
        if isinstance(statement, Fused) and statement in self._merged:
            return [altered(statement, merge=self._merged[statement], staged=[Flush(), *statement.staged])]
        has_run = any(inner in self._merged for inner in walk([statement]))
        if has_run or (statement.bodies and not is_loop and not isinstance(statement, Fused)):
            return [rewrite(statement, lambda inner: self.body(inner, in_loop or is_loop))]
        touched = _gm_accesses(statement)
        # A loop may be waiting for an answer to what the block has written.
        if is_loop or any(written or in_loop for _, written in touched):
            return [Flush(), statement]
        unaffected = ops.all_of(*[is_never_written(access, self._program) for access, _ in touched])
        return [statement] if unaffected is True else [If(ops.not_(unaffected), [Flush()], []), statement]

"""Runs the full tiles of an element-wise loop from GM to GM as one long tile."""

from __future__ import annotations

import itertools

from ...ir import ops
from ...ir.dtypes import int64
from ...ir.expr import Scalar, Var, same
from ...ir.memory import GM, MAX_LANES
from ...ir.nests import Nest, Stage, Unchecked
from ...ir.program import Program
from ...ir.statements import Assign, Block, Body, If, Label, Leave, Loop, Statement, altered, rewrite, substituted
from .analysis.polynomials import depends_on
from .nests.footprints import origin
from .row_loops import is_lane_wise

_LONG_TILE = 1024  # lanes, which make what a tile itself costs negligible


def coalesce_tiles(body: Body, program: Program) -> Body:
    def visit(statement: Statement) -> Body:
        if isinstance(statement, Loop) and (stage := _only_stage(statement)):
            return _coalesced(statement, stage, program)
        return [statement if isinstance(statement, Nest) else rewrite(statement, lambda b: coalesce_tiles(b, program))]

    return [new for statement in body for new in visit(statement)]


def _only_stage(loop: Loop) -> Stage | None:
    match loop.body:
        case [Nest(probe=[], body=[Unchecked(body=[Stage() as stage, Assign(pairs=())])])] if loop.trips is not None:
            spans = [access.span for access, *_ in stage.operands()]
            moves = all(span.space is GM and depends_on(span.address, {loop.index}) for span in spans)
            is_fixed = not any(depends_on(span.argument, {loop.index}) for span in spans)
            return stage if moves and is_fixed and is_lane_wise(stage, loop.index) else None
    return None


def _coalesced(loop: Loop, stage: Stage, program: Program) -> Body:
    """A loop of guards counts the leading tiles that follow each other. The first iteration then does them all."""
    (nest,), index, (count,) = loop.body, loop.index, stage.shape
    assert isinstance(nest, Nest)

    def first(value: Scalar) -> Scalar:
        return ops.substitute(value, {index: 0})

    width, accesses = first(count), [operand.access for operand in stage.operands()]
    starts = [origin(access.span, program) + first(access.span.address) for access in accesses]
    most = ops.minimum(loop.trips, MAX_LANES // ops.clamp(width, 1, MAX_LANES))
    apart = []
    for (a, x), (b, y) in itertools.product(zip(accesses, starts), zip(stage.dsts, starts[len(stage.sources) :])):
        coincide = a.dtype.bits == b.dtype.bits and x == y
        apart.append(
            same(x, y) or ops.any_of(y - x >= a.nbytes(most * width), x - y >= b.nbytes(most * width), coincide)
        )
    follows = [access.span.address == first(access.span.address) + access.nbytes(index * width) for access in accesses]

    joined, tile, label = (
        Var("joined", int64, (0, MAX_LANES), varies=True),
        Var("i", int64, (0, index.high), varies=True),
        Label(),
    )
    goes_on = ops.all_of(nest.guard, count == width, *follows)
    counting = Loop(index, most, [If(ops.not_(goes_on), [Leave(label)], []), Assign(((joined, index),))])
    is_worth_it = ops.all_of(loop.trips > 2, width < _LONG_TILE, *apart)  # type: ignore[operator]
    lanes = ops.select(index == 0, (joined + 1) * count, count)
    reaching = [a._replace(span=a.span._replace(upper=a.span.address + a.nbytes(lanes))) for a in accesses]
    sources, dsts = tuple(reaching[: len(stage.sources)]), tuple(reaching[len(stage.sources) :])
    longer = altered(stage, shape=(lanes,), sources=sources, dsts=dsts)
    nest = altered(nest, body=[Unchecked([longer, Assign(())])])
    body = substituted([nest], {index: ops.select(tile == 0, 0, tile + joined)})
    return [
        Assign(((joined, 0),)),
        If(is_worth_it, [Block(label, [counting])], []),
        altered(loop, index=tile, trips=loop.trips - joined, body=body),  # type: ignore[operator]
    ]

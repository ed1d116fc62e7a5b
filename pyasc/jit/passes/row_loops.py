"""Rewrites a nest's innermost loop, where it holds one stage: dense rows become one long row, and the rows of a running
sum are interleaved."""

from __future__ import annotations

from collections.abc import Callable

from ...ir import ops
from ...ir.expr import Expr, Scalar, postorder
from ...ir.memory import GM
from ...ir.nests import Prefetch, Stage, rewrite_axes
from ...ir.statements import Body, Loop, Statement, altered, parts, substituted
from .analysis.guesses import Guesses
from .analysis.polynomials import depends_on, step_of

_SCANNED_ROWS = 8


def _each_row_loop(body: Body, change: Callable[[Loop, Stage], Statement]) -> Body:
    def visit(loop: Loop) -> Statement:
        match loop.body:
            case [Stage() as stage] if not _stores_a_row_in_pieces(stage):
                return change(loop, stage)
        return loop

    return rewrite_axes(body, visit)


def _stores_a_row_in_pieces(stage: Stage) -> bool:
    """One row's piece may then overlap another's, so the rows must keep their order."""
    arrays = [ops.lift(dst.span.argument) for dst in stage.dsts if dst.span.space is GM]
    return len(set(arrays)) < len(arrays)


def _has_op(stage: Stage, *names: str) -> bool:
    return any(expr.op in names for expr in postorder(stage.values))


def is_lane_wise(stage: Stage, index: Expr) -> bool:
    """Whether each lane is worked out in the same way, whatever its place and the loop's index."""
    return not (
        stage.reductions
        or _has_op(stage, "position", "scan", "lookup")
        or any(depends_on(value, {index}) for value in stage.values)
        or any(access.group or access.dtype.bits < 8 for access, *_ in stage.operands())
    )


def coalesce_rows(body: Body, guesses: Guesses) -> Body:
    def coalesced(loop: Loop, stage: Stage) -> Statement:
        (count,), accesses = stage.shape, [operand.access for operand in stage.operands()]
        steps = [step_of(access.span.address, loop.index) for access in accesses]
        if not is_lane_wise(stage, loop.index) or any(step is None for step in steps):
            return loop
        gaps = [step - access.nbytes(count) for step, access in zip(steps, accesses, strict=True)]
        if not all(map(guesses.may_be_zero, gaps)):
            return loop
        is_dense = ops.all_of(*[gap == 0 for gap in gaps])
        stage = altered(stage, shape=(ops.select(is_dense, count * loop.trips, count),))
        return altered(loop, trips=ops.select(is_dense, 1, loop.trips), body=[stage])

    return _each_row_loop(body, coalesced)


def interleave_scans(body: Body) -> Body:
    """The last rows are done more than once if need be. The nest's guard keeps the rows' stores apart."""

    def interleaved(loop: Loop, stage: Stage) -> Statement:
        if not _has_op(stage, "scan") or stage.reductions or stage.tables:
            return loop
        copies = []
        for place in range(_SCANNED_ROWS):
            changes: dict[Expr, Scalar] = {loop.index: ops.minimum(_SCANNED_ROWS * loop.index + place, loop.trips - 1)}  # type: ignore[operator]
            for expr in postorder(parts(stage)):
                if expr.op == "operand":
                    changes[expr] = ops.operand(expr.attr + place * len(stage.sources), expr.dtype)
            copies += substituted([stage], changes)
        joined = {
            name: tuple(item for copy in copies for item in getattr(copy, name))
            for name in ("sources", "dsts", "values")
        }
        # The CPU would not follow so many streams by itself.
        (following,) = substituted([stage], {loop.index: _SCANNED_ROWS * (loop.index + 1)})
        in_gm = [access for access, *_ in following.operands() if access.span.space is GM]  # type: ignore[attr-defined]
        joined["prefetches"] = tuple(Prefetch(access, True, True, _SCANNED_ROWS) for access in in_gm)
        return altered(loop, trips=-(-loop.trips // _SCANNED_ROWS), body=[altered(stage, **joined)])  # type: ignore[operator]

    return _each_row_loop(body, interleaved)

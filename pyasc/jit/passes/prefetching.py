"""Chooses what each fused loop prefetches from GM, so that memory stays busy while it computes."""

from __future__ import annotations

from ...ir import ops
from ...ir.expr import postorder, same
from ...ir.memory import GM, Access
from ...ir.statements import Body, Fused, Loop, Statement, altered, rewrite
from .scalar_loops import defined_in

AHEAD_BYTES = 1024
_SUM_AHEAD_BYTES = 4096  # into the next page, where the CPU would not look by itself
_LEAST_WORK = 16  # a lighter loop runs far enough ahead by itself, and prefetching only gets in its way


def plan_prefetches(body: Body) -> Body:
    return [_planned(statement) for statement in body]


def _planned(statement: Statement) -> Statement:
    if isinstance(statement, Fused) and (ahead := _distance(statement)):
        return altered(
            statement, upcoming=tuple(load._replace(span=load.span.moved(ahead)) for load in _from_gm(statement))
        )
    statement = rewrite(statement, plan_prefetches)
    return _across_passes(statement) if isinstance(statement, Loop) else statement


def _distance(fused: Fused) -> int:
    if not fused.stores:
        return _SUM_AHEAD_BYTES
    return AHEAD_BYTES if _work(fused) >= _LEAST_WORK else 0


def _from_gm(fused: Fused) -> list[Access]:
    return [load for load in fused.loads if load.span.space is GM]


def _work(fused: Fused) -> int:
    """Roughly, the operations for each lane."""
    values = [value for *_, value in (*fused.stores, *fused.reductions)]
    nodes = postorder(values, is_leaf=lambda expr: not expr.lanes)
    return sum(20 if expr.op == "call" else expr.op not in ("operand", "splat") for expr in nodes if expr.lanes)


def _across_passes(loop: Loop) -> Loop:
    """Where an iteration makes several passes over a row, the one that computes most fetches the next row."""
    passes = [statement for statement in loop.body if isinstance(statement, Fused)]
    if len(passes) < 2:
        return loop
    host, local = max(passes, key=_work), defined_in(loop) - {loop.index}
    upcoming = []
    for load in dict.fromkeys(load for fused in passes if same(fused.count, host.count) for load in _from_gm(fused)):
        used = set(postorder([load.span.address, load.span.argument]))
        if loop.index in used and used.isdisjoint(local):
            address = ops.substitute(load.span.address, {loop.index: loop.index + 1})
            upcoming.append(load._replace(span=load.span._replace(address=address)))
    if not upcoming:
        return loop
    return altered(
        loop,
        body=[
            altered(statement, upcoming=tuple(upcoming) if statement is host else (), next_row=statement is host)
            if statement in passes
            else statement
            for statement in loop.body
        ],
    )

"""Chooses what each fused loop and strided copy prefetches from GM, so that memory stays busy while it computes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from ...ir import ops
from ...ir.expr import postorder, same
from ...ir.memory import GM, Access
from ...ir.statements import Body, Copy, Fused, Loop, Statement, altered, rewrite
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
    return _across_tiles(_across_passes(statement)) if isinstance(statement, Loop) else statement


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


def _in_later_iteration(loop: Loop, loads: Iterable[Access], distance: int = 1) -> tuple[Access, ...]:
    """Those of the loads that move with the loop's index, and with nothing else."""
    local, moved = defined_in(loop) - {loop.index}, []
    for load in loads:
        used = set(postorder([load.span.address, load.span.argument, *load.strides]))
        if loop.index in used and used.isdisjoint(local):
            address = ops.substitute(load.span.address, {loop.index: loop.index + distance})
            # A prefetch has no use for bounds, which may not have been worked out where it runs.
            moved.append(load._replace(span=load.span._replace(address=address, lower=0, upper=0)))
    return tuple(moved)


def _across_passes(loop: Loop) -> Loop:
    """Where an iteration makes several passes over a row, the one that computes most fetches the next row. The row
    after that starts its way from memory in a pass that has no streaming stores to compete with."""
    passes = [statement for statement in loop.body if isinstance(statement, Fused)]
    if len(passes) < 2:
        return loop
    near = max(reversed(passes), key=_work)
    loads = dict.fromkeys(load for fused in passes if same(fused.count, near.count) for load in _from_gm(fused))
    if not (next_row := _in_later_iteration(loop, loads)):
        return loop
    calm = [fused for fused in passes if same(fused.count, near.count) and not _stores_to_gm(fused)]
    far, later = max(calm, key=_work, default=None), _in_later_iteration(loop, loads, 2)
    return _with(
        loop,
        {
            fused: altered(fused, upcoming=later if fused is far else (), next_row=next_row if fused is near else ())
            for fused in passes
        },
    )


def _stores_to_gm(fused: Fused) -> bool:
    return any(dst.span.space is GM for dst, _ in fused.stores)


def _across_tiles(loop: Loop) -> Loop:
    """The next tile's rows are fetched while this one's are written, or else while they are read."""
    tiles = [statement for statement in loop.body if isinstance(statement, Copy) and len(statement.shape) > 1]
    changes: dict[Copy, Copy] = {}
    for read in (copy for copy in tiles if copy.src.span.space is GM):
        writes = [copy for copy in tiles if copy.dst.span.space is GM and _are_alike(copy, read)]
        host = writes[-1] if writes else read
        upcoming = changes.get(host, host).upcoming + _in_later_iteration(loop, [read.src])
        changes[host] = altered(host, upcoming=upcoming)
    return _with(loop, changes)


def _are_alike(a: Copy, b: Copy) -> bool:
    return a.dst.dtype.bits == b.dst.dtype.bits and len(a.shape) == len(b.shape) and all(map(same, a.shape, b.shape))


def _with(loop: Loop, changes: Mapping[Any, Statement]) -> Loop:
    return altered(loop, body=[changes.get(statement, statement) for statement in loop.body])

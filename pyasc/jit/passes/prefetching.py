"""Chooses what each stage and strided copy prefetches from GM, so that memory stays busy while it computes."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from ...ir import ops
from ...ir.expr import Expr, Scalar, Var, same
from ...ir.memory import GM, Access
from ...ir.nests import Nest, Prefetch, Stage, Unchecked, rewrite_axes
from ...ir.statements import Body, Copy, Load, Loop, Primitive, Statement, altered, defined_in, rewrite, substituted
from .analysis.guesses import Guesses
from .analysis.polynomials import depends_on, expand
from .nests.schedule import cost

_AHEAD_BYTES = 1024
_SUM_AHEAD_BYTES = 4096  # into the next page, where the CPU would not look by itself
_ROWS_AHEAD = 6
_LEAST_COST = 16  # a lighter loop runs far enough ahead by itself, and prefetching only gets in its way


class _Pass(NamedTuple):
    """A primitive in one iteration of a loop, with the counted loops around it that lie within that."""

    primitive: Primitive
    axes: tuple[Loop, ...]

    @property
    def lanes(self) -> Scalar:
        total: Scalar = 1
        for length in (*[axis.trips for axis in self.axes], *self.primitive.shape):
            total = expand(total * length)
        return total

    @property
    def cost(self) -> int:
        stage = self.primitive
        return cost([*stage.values, *[value for _, value in stage.reductions]]) if isinstance(stage, Stage) else -1

    def in_gm(self, written: bool) -> list[Access]:
        return [a for a, _, is_written in self.primitive.operands() if a.span.space is GM and is_written is written]


def _passes(body: Body, axes: tuple[Loop, ...]) -> Iterator[_Pass]:
    for statement in body:
        if isinstance(statement, Primitive):
            yield _Pass(statement, axes)
        elif isinstance(statement, Nest | Unchecked):
            yield from _passes(statement.body, axes)
        elif isinstance(statement, Loop) and statement.trips is not None:
            yield from _passes(statement.body, (*axes, statement))


class _Planner:
    def __init__(self, guesses: Guesses) -> None:
        self._guesses = guesses
        self._changes: dict[Statement, Statement] = {}

    def plan(self, body: Body) -> None:
        """Inner loops choose first."""
        for statement in body:
            for inner in [statement.body] if isinstance(statement, Nest) else statement.bodies:
                self.plan(inner)
            if isinstance(statement, Loop):
                passes = list(_passes(statement.body, ()))
                self._across_passes(statement, passes)
                self._across_tiles(statement, passes)

    def applied(self, body: Body) -> Body:
        return [self._changes.get(s) or (_ahead(s) if isinstance(s, Stage) else rewrite(s, self.applied)) for s in body]

    def _across_passes(self, loop: Loop, passes: list[_Pass]) -> None:
        """Where an iteration makes several passes over a row or a tile, the one that computes most fetches the next.
        The row after that starts its way from memory in a pass that has no streaming stores to compete with."""
        if len(passes) < 2 or any(each.primitive in self._changes for each in passes):
            return
        near = max(reversed(passes), key=lambda each: each.cost)
        alike = [each for each in passes if self._guesses.may_be_zero(each.lanes - near.lanes)]
        reads = {
            _first_row(access, each): None
            for each in alike
            for access in each.in_gm(False)
            if _is_one_range(access, each)
        }
        if near.cost < 0 or not (following := _in_later_iteration(loop, list(reads), 1)):
            return
        for each in alike:
            if isinstance(each.primitive, Stage):
                self._changes[each.primitive] = each.primitive
        is_row = not any(each.axes for each in alike) and all(each.cost >= 0 for each in passes)
        self._fetch(near, [Prefetch(access, is_soon=is_row, always=True) for access in following])
        calm = [each for each in alike if is_row and not each.in_gm(True)]
        if far := max(calm, key=lambda each: each.cost, default=None):
            self._fetch(far, [Prefetch(access, False, False) for access in _in_later_iteration(loop, list(reads), 2)])

    def _fetch(self, host: _Pass, hints: list[Prefetch]) -> None:
        """The host's rows fetch one range between them."""
        stage = self._changes[host.primitive]
        row: Scalar = 0
        assert isinstance(stage, Stage)
        for axis in host.axes:
            row = row * axis.trips + axis.index
        moved = [
            h._replace(access=h.access.at(h.access.span.address + h.access.nbytes(row * stage.shape[0]))) for h in hints
        ]
        self._changes[host.primitive] = altered(stage, prefetches=(*stage.prefetches, *moved))

    def _across_tiles(self, loop: Loop, passes: list[_Pass]) -> None:
        """The next tile's rows are fetched while this one's are written, or else while they are read."""
        tiles = [
            each.primitive for each in passes if isinstance(each.primitive, Copy) and len(each.primitive.shape) > 1
        ]
        for read in (copy for copy in tiles if copy.src.span.space is GM):
            writes = [copy for copy in tiles if copy.dst.span.space is GM and _are_alike(copy, read)]
            host = writes[-1] if writes else read
            upcoming = getattr(self._changes.get(host), "upcoming", ()) + _in_later_iteration(loop, [read.src], 1)
            self._changes[host] = altered(host, upcoming=upcoming)


def plan_prefetches(body: Body, guesses: Guesses) -> Body:
    planner = _Planner(guesses)
    planner.plan(body)
    return rewrite_axes(planner.applied(body), _indexed_rows)


def _indexed_rows(loop: Loop) -> Loop:
    """Where rows are found through indices, a later row's are loaded too, and that row is fetched."""
    loads = list(itertools.takewhile(lambda statement: isinstance(statement, Load), loop.body))
    later: dict[Expr, Scalar] = {
        load.result: Var("later", load.result.dtype, varies=True) for load in loads if load.result is not None
    }
    others = defined_in(loop.body) - later.keys()

    def is_indexed(access: Access) -> bool:
        address = access.span.address
        return (
            access.span.space is GM
            and not access.group
            and depends_on(address, later)
            and not depends_on(address, others)
        )

    moved = {**later, loop.index: ops.minimum(loop.index + _ROWS_AHEAD, loop.trips - 1)}  # type: ignore[operator]
    body = list(loop.body)
    for place, stage in enumerate(loop.body):
        if isinstance(stage, Stage) and (rows := [access for access, *_ in stage.operands() if is_indexed(access)]):
            hints = [Prefetch(row.at(ops.substitute(row.span.address, moved)), True, True) for row in rows]
            body[place] = altered(stage, prefetches=tuple(hints))
    ahead = [
        altered(load, result=result) for load, result in zip(substituted(loads, moved), later.values(), strict=True)
    ]
    return loop if body == loop.body else altered(loop, body=[*ahead, *body])


def _ahead(stage: Stage) -> Stage:
    """A stage with no better plan fetches a little way ahead of itself."""
    alone = _Pass(stage, ())
    distance = _SUM_AHEAD_BYTES if not stage.dsts else _AHEAD_BYTES if alone.cost >= _LEAST_COST else 0
    sources = [access for access in alone.in_gm(False) if distance and not access.group]
    hints = [Prefetch(access.at(access.span.address + distance), bool(alone.in_gm(True)), False) for access in sources]
    return altered(stage, prefetches=tuple(hints))


def _first_row(access: Access, within: _Pass) -> Access:
    address = ops.substitute(access.span.address, {axis.index: 0 for axis in within.axes})
    # A prefetch has no use for bounds, which may not have been worked out where it runs.
    return Access(access.span._replace(address=address, lower=0, upper=0), access.dtype)


def _is_one_range(access: Access, within: _Pass) -> bool:
    """Rows are taken to follow each other, unless they are all the same one."""
    return not access.group and all(depends_on(access.span.address, {axis.index}) for axis in within.axes)


def _in_later_iteration(loop: Loop, reads: list[Access], distance: int) -> tuple[Access, ...]:
    """Those of the reads that move with the loop's index, and with nothing else."""
    local: set[Expr] = defined_in(loop.body)
    later = []
    for read in reads:
        used = [read.span.address, read.span.argument, *read.strides]
        if depends_on(read.span.address, {loop.index}) and not any(depends_on(part, local) for part in used):
            address = ops.substitute(read.span.address, {loop.index: loop.index + distance})
            later.append(read._replace(span=read.span._replace(address=address, lower=0, upper=0)))
    return tuple(later)


def _are_alike(a: Copy, b: Copy) -> bool:
    return a.dst.dtype.bits == b.dst.dtype.bits and len(a.shape) == len(b.shape) and all(map(same, a.shape, b.shape))

"""Which bits of local memory may still be read after each statement, if every instruction runs staged."""

from __future__ import annotations

from collections.abc import Iterable

from ...ir.expr import Scalar, same
from ...ir.memory import GM, SHARED, Access
from ...ir.statements import Block, Body, Discard, If, Label, Leave, Load, Loop, Map, Primitive, Shape, Statement, Store
from .assumptions import Assumptions
from .guesses import only_when_ragged
from .regions import Region, are_disjoint, buffer_of, covers, region_of, touched_by

_MAX_READS, _MAX_HOLES = 48, 16

# Each region that is read later, with its holes: what is overwritten or discarded on every path to that read.
Live = dict[Region, frozenset[Region]]


def _join(reads: Iterable[tuple[Region, frozenset[Region]]]) -> Live:
    live: Live = {}
    for region, holes in reads:
        live[region] = live.get(region, holes) & holes
    return live


def _coarsened(live: Live) -> Live:
    """Keeps the analysis linear in kernels that read through very many views."""
    for keep in (lambda region: region._replace(known=(), exact=False), lambda region: Region(region.space, (), ())):
        if len(live) > _MAX_READS:
            live = _join((keep(region), holes) for region, holes in live.items())
    return live


def _in_any_iteration(live: Live) -> Live:
    return _join(
        (region.in_any_iteration(), frozenset(hole for hole in holes if hole.in_any_iteration() is hole))
        for region, holes in live.items()
    )


def _is_read(region: Region, live: Live) -> bool:
    return any(
        not are_disjoint(region, read) and not any(covers(hole, region) for hole in holes)
        for read, holes in live.items()
    )


class Liveness:
    def __init__(self, body: Body, strict: bool, assumptions: Assumptions) -> None:
        self._strict, self._assumptions = strict, assumptions
        self._after: dict[Statement, Live] = {}
        self._at_label: dict[Label, Live] = {}
        self._body(body, {})

    @property
    def condition(self) -> Scalar:
        """What must hold for the answers to be right."""
        return self._assumptions.condition

    def is_read_after(self, statement: Statement, region: Region) -> bool:
        return _is_read(region, self._after[statement])

    def is_dead_filler(self, statement: Statement) -> bool:
        return (
            isinstance(statement, Map)
            and statement.filler
            and not self.is_read_after(statement, region_of(statement.dst, statement.shape, self._strict))
        )

    def _body(self, body: Body, live: Live) -> Live:
        for statement in reversed(body):
            self._after[statement] = live
            live = self._before(statement, live)
        return live

    def _before(self, statement: Statement, live: Live) -> Live:
        if isinstance(statement, If):
            return _join(read for arm in statement.bodies for read in self._body(arm, live).items())
        if isinstance(statement, Block):
            self._at_label[statement.label] = live
            return self._body(statement.body, live)
        if isinstance(statement, Leave):
            return self._at_label[statement.label]
        if isinstance(statement, Loop):
            return self._loop(statement, live)
        if isinstance(statement, Discard):
            return self._overwritten(live, buffer_of(statement.span))
        if self.is_dead_filler(statement):
            return live
        reads, writes = _footprint(statement)
        for region in self._regions(writes):
            live = self._overwritten(live, region) if region.exact else live
        return _coarsened({**live, **dict.fromkeys(self._regions(reads), frozenset())})

    def _overwritten(self, live: Live, region: Region) -> Live:
        before: Live = {}
        for read, holes in live.items():
            if region in holes or are_disjoint(region, read):
                before[read] = holes
            elif not covers(region, read) and not self._covers_whole_blocks(region, read):
                before[read] = holes | {region} if len(holes) < _MAX_HOLES else holes
        return before

    def _covers_whole_blocks(self, write: Region, read: Region) -> bool:
        """A copy that is not strict drops a ragged tail, which there usually is not."""
        if self._strict or not read.exact or not same(write.known[0][0], read.known[0][0]):
            return False
        shortfall = read.known[0][1] - write.known[0][1]
        return only_when_ragged(shortfall > 0) and self._assumptions.assume_no_remainder(shortfall)

    def _is_in_bounds(self, access: Access, shape: Shape) -> bool:
        span, at_most = access.span, self._assumptions.assume_at_most
        if self._strict:
            return True
        return (
            len(shape) == 1
            and not access.group
            and at_most(span.lower, span.address)
            and at_most(span.address + access.nbytes(shape[0]), span.upper)
        )

    def _loop(self, loop: Loop, after: Live) -> Live:
        at_end = _in_any_iteration(after)
        while True:
            at_start = self._body(loop.body, at_end)
            wider = _join([*at_end.items(), *_in_any_iteration(at_start).items()])
            if wider == at_end:
                return _join([*after.items(), *at_start.items()])
            at_end = wider

    def _regions(self, accesses: list[tuple[Access, Shape]]) -> list[Region]:
        return [
            region_of(access, shape, self._is_in_bounds(access, shape))
            for access, shape in accesses
            if access.span.space not in (GM, SHARED)
        ]


def _footprint(statement: Statement) -> tuple[list[tuple[Access, Shape]], list[tuple[Access, Shape]]]:
    """What a statement may read, and what it certainly writes."""
    if isinstance(statement, Load | Store):
        access = statement.src if isinstance(statement, Load) else statement.dst
        element = access._replace(span=access.span.moved(statement.index * access.dtype.itemsize)), (1,)
        return ([element], []) if isinstance(statement, Load) else ([], [element])
    if not isinstance(statement, Primitive):
        return [], []
    operands = touched_by(statement)
    return (
        [(access, shape) for access, shape, written in operands if not written],
        [(access, shape) for access, shape, written in operands if written and statement.writes_all],
    )

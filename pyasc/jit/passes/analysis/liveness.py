"""Which bits of local memory may still be read, worked out backwards from a program's end."""

from __future__ import annotations

from collections.abc import Iterable

from ....ir import ops
from ....ir.expr import same
from ....ir.memory import GM, SHARED, Access
from ....ir.statements import (
    Block,
    Body,
    Discard,
    If,
    Label,
    Leave,
    Load,
    Loop,
    Map,
    Operand,
    Shape,
    Statement,
    Store,
    defined_in,
)
from .assumptions import Assumptions
from .guesses import Guesses
from .regions import Region, are_disjoint, buffer_of, covers, region_of, touched_by

_MAX_READS, _MAX_HOLES = 48, 16

# Each region that is read later, with its holes: what is overwritten or discarded on every path to that read.
Live = dict[Region, frozenset[Region]]


def _join(reads: Iterable[tuple[Region, frozenset[Region]]]) -> Live:
    live: Live = {}
    for region, holes in reads:
        live[region] = live.get(region, holes) & holes
    return live


def with_reads(live: Live, regions: Iterable[Region]) -> Live:
    """It is coarsened as need be, to keep the analysis linear in kernels that read through very many views."""
    live = {**live, **dict.fromkeys(regions, frozenset())}
    for keep in (
        lambda region: region._replace(known=region.known[-1:], exact=False),
        lambda region: region._replace(known=(), exact=False),
        lambda region: Region(region.space, (), ()),
    ):
        if len(live) > _MAX_READS:
            live = _join((keep(region), holes) for region, holes in live.items())
    return live


def is_read(region: Region, live: Live) -> bool:
    return any(
        not are_disjoint(region, read) and not any(covers(hole, region) for hole in holes)
        for read, holes in live.items()
    )


class Liveness:
    """The answers are right if `assumptions.condition` holds. In a loop, the last visit of a statement counts."""

    def __init__(self, strict: bool, assumptions: Assumptions, guesses: Guesses) -> None:
        self.strict, self.assumptions, self.guesses = strict, assumptions, guesses
        self.dead_fillers: set[Statement] = set()
        self._at_label: dict[Label, Live] = {}
        self._at_loop_end: dict[Loop, Live] = {}

    def before_body(self, body: Body, live: Live) -> Live:
        for statement in reversed(body):
            live = self.before(statement, live)
        return live

    def before(self, statement: Statement, live: Live) -> Live:
        if isinstance(statement, If):
            reads: list[tuple[Region, frozenset[Region]]] = []
            for condition, arm in zip((statement.condition, ops.not_(statement.condition)), statement.bodies):
                self.assumptions.path.append(condition)
                reads += self.before_body(arm, live).items()
                self.assumptions.path.pop()
            return with_reads(_join(reads), ())
        if isinstance(statement, Block):
            self._at_label[statement.label] = live
            return self.before_body(statement.body, live)
        if isinstance(statement, Leave):
            return self._at_label[statement.label]
        if isinstance(statement, Loop):
            return self._loop(statement, live)
        if isinstance(statement, Map) and statement.filler:
            if not is_read(self.region(statement.dst, statement.shape), live):
                self.dead_fillers.add(statement)
                return live
            self.dead_fillers.discard(statement)
        reads_ = [self.region(access, shape) for access, shape, written in _local_operands(statement) if not written]
        return with_reads(self.surviving(statement, live), reads_)

    def surviving(self, statement: Statement, live: Live) -> Live:
        """What the statement itself does not certainly overwrite."""
        if isinstance(statement, Discard):
            return self._overwritten(live, buffer_of(statement.span))
        if isinstance(statement, Store) or getattr(statement, "writes_all", False):
            for access, shape, written in _local_operands(statement):
                if written and (region := self.region(access, shape)).exact:
                    live = self._overwritten(live, region)
        return live

    def region(self, access: Access, shape: Shape) -> Region:
        span, at_most = access.span, self.assumptions.assume_at_most
        in_bounds = self.strict or (
            len(shape) == 1
            and not access.group
            and at_most(span.lower, span.address)
            and at_most(span.address + access.nbytes(shape[0]), span.upper)
        )
        return region_of(access, shape, in_bounds)

    def _overwritten(self, live: Live, region: Region) -> Live:
        before: Live = {}
        for read, holes in live.items():
            if region in holes or are_disjoint(region, read):
                before[read] = holes
            elif not covers(region, read) and not self._is_assumed_to_cover(region, read):
                before[read] = holes | {region} if len(holes) < _MAX_HOLES else holes
        return before

    def _is_assumed_to_cover(self, write: Region, read: Region) -> bool:
        if self.strict:
            return covers(write, read._replace(known=read.known[:1]), self.assumptions.assume_identity)
        if not read.exact or not same(write.known[0][0], read.known[0][0]):
            return False
        # A copy that is not strict drops a ragged tail, which there usually is not.
        shortfall = read.known[0][1] - write.known[0][1]
        return self.guesses.only_when_ragged(shortfall > 0) and self.assumptions.assume_no_remainder(shortfall)

    def _loop(self, loop: Loop, after: Live) -> Live:
        changing = defined_in([loop])

        def in_any_iteration(live: Live) -> Live:
            return _join(
                (
                    region.in_any_iteration(loop, changing, self.assumptions.ranges),
                    frozenset(hole for hole in holes if hole.in_any_iteration(loop, changing, {}) is hole),
                )
                for region, holes in live.items()
            )

        # Starting from the last visit's answer keeps nested loops from taking exponential time.
        at_end = _join([*self._at_loop_end.get(loop, {}).items(), *in_any_iteration(after).items()])
        while True:
            at_start = in_any_iteration(self.before_body(loop.body, at_end))
            wider = _join([*at_end.items(), *at_start.items()])
            if len(wider) == len(at_end) and all(holes == at_end[region] for region, holes in wider.items()):
                self._at_loop_end[loop] = at_end
                return with_reads(_join([*in_any_iteration(after).items(), *at_start.items()]), ())
            at_end = wider


def _local_operands(statement: Statement) -> list[Operand]:
    operands = touched_by(statement)
    if isinstance(statement, Load | Store):
        ((access, _, written),) = operands
        operands = [Operand(access.at(access.span.address + statement.index * access.dtype.itemsize), (1,), written)]
    return [operand for operand in operands if operand.access.span.space not in (GM, SHARED)]

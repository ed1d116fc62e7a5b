"""Which bits of local memory may still be read after each statement, if every instruction runs staged."""
from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from ...ir.memory import GM, SHARED, Access
from ...ir.statements import (
    Block, Body, Discard, If, Label, Leave, Load, Loop, Map, Primitive, Shape, Statement, Store,
)
from .regions import Region, are_disjoint, buffer_of, covers, region_of

_MAX_READS, _MAX_HOLES = 48, 16


class Read(NamedTuple):
    """A later read, and the regions that are overwritten or discarded on every path to it."""

    region: Region
    holes: dict[object, Region]


Live = dict[object, Read]


def _join(reads: Iterable[Read]) -> Live:
    live: Live = {}
    for read in reads:
        key = read.region.key
        other = live.get(key)
        live[key] = read if other is None else Read(read.region, {
            name: hole for name, hole in read.holes.items() if name in other.holes})
    return live


def _coarsened(live: Live) -> Live:
    """Keeps the analysis linear in kernels that read through very many views."""
    for keep in (lambda region: region._replace(known=(), exact=False), lambda region: Region(region.space, (), ())):
        if len(live) > _MAX_READS:
            live = _join(Read(keep(read.region), read.holes) for read in live.values())
    return live


def _in_any_iteration(read: Read) -> Read:
    holes = {key: hole for key, hole in read.holes.items() if hole.in_any_iteration() is hole}
    return Read(read.region.in_any_iteration(), holes)


def _is_read(region: Region, live: Live) -> bool:
    return any(not are_disjoint(region, read.region) and not any(covers(hole, region) for hole in read.holes.values())
               for read in live.values())


def _overwritten(live: Live, region: Region) -> Live:
    before: Live = {}
    for key, read in live.items():
        if len(read.holes) >= _MAX_HOLES or are_disjoint(region, read.region):
            before[key] = read
        elif not covers(region, read.region):
            before[key] = Read(read.region, {**read.holes, region.key: region})
    return before


class Liveness:
    def __init__(self, body: Body, strict: bool) -> None:
        self._strict = strict
        self._after: dict[Statement, Live] = {}
        self._at_label: dict[Label, Live] = {}
        self._body(body, {})

    def is_read_after(self, statement: Statement, region: Region) -> bool:
        return _is_read(region, self._after[statement])

    def is_dead_filler(self, statement: Statement) -> bool:
        return isinstance(statement, Map) and statement.filler and not self.is_read_after(
            statement, region_of(statement.dst, statement.shape, self._strict))

    def _body(self, body: Body, live: Live) -> Live:
        for statement in reversed(body):
            self._after[statement] = live
            live = self._before(statement, live)
        return live

    def _before(self, statement: Statement, live: Live) -> Live:
        if isinstance(statement, If):
            return _join(read for arm in statement.bodies for read in self._body(arm, live).values())
        if isinstance(statement, Block):
            self._at_label[statement.label] = live
            return self._body(statement.body, live)
        if isinstance(statement, Leave):
            return self._at_label[statement.label]
        if isinstance(statement, Loop):
            return self._loop(statement, live)
        if isinstance(statement, Discard):
            return _overwritten(live, buffer_of(statement.span))
        if self.is_dead_filler(statement):
            return live
        reads, writes = _footprint(statement)
        for region in self._regions(writes):
            live = _overwritten(live, region) if region.exact else live
        return _coarsened(_join([*live.values(), *[Read(region, {}) for region in self._regions(reads)]]))

    def _loop(self, loop: Loop, after: Live) -> Live:
        at_end = _join(map(_in_any_iteration, after.values()))
        while True:
            at_start = self._body(loop.body, at_end)
            wider = _join([*at_end.values(), *map(_in_any_iteration, at_start.values())])
            if all(key in at_end and len(read.holes) == len(at_end[key].holes) for key, read in wider.items()):
                return _join([*after.values(), *at_start.values()])
            at_end = wider

    def _regions(self, accesses: list[tuple[Access, Shape]]) -> list[Region]:
        return [region_of(access, shape, self._strict) for access, shape in accesses
                if access.span.space not in (GM, SHARED)]


def _footprint(statement: Statement) -> tuple[list[tuple[Access, Shape]], list[tuple[Access, Shape]]]:
    """What a statement may read, and what it certainly writes."""
    if isinstance(statement, Load | Store):
        access = statement.src if isinstance(statement, Load) else statement.dst
        element = access._replace(span=access.span.moved(statement.index * access.dtype.itemsize)), (1,)
        return ([element], []) if isinstance(statement, Load) else ([], [element])
    if not isinstance(statement, Primitive):
        return [], []
    operands = statement.operands()
    anywhere = [(table, (1, 1)) for table in getattr(statement, "tables", ())]
    return ([(access, shape) for access, shape, written in operands if not written] + anywhere,
            [(access, shape) for access, shape, written in operands if written and statement.writes_all])

"""Puts off the copies into UB that no nest could absorb, such as those of a kernel that prefetches its next tile.

Such a copy is only noted at run time. Whatever reads its bytes as they are reads GM instead, and anything else that
touches them has the copy made first.
"""

from __future__ import annotations

from typing import Any

from ...ir import ops
from ...ir.dtypes import int64
from ...ir.expr import Scalar, Var
from ...ir.memory import GM, UB, Access
from ...ir.nests import LazyCopy, Locate, Nest, Once, Settle, Stage, Unchecked
from ...ir.program import Program
from ...ir.statements import Body, Copy, Discard, If, Load, Map, Operand, Reduce, Statement, Store, altered, rewrite
from ..abi import MemoryMap
from .analysis.regions import Region, are_disjoint, touched_by, zone_of

_LEAST_BYTES = 512  # below this, copying is quicker than keeping track
_MAX_ARRAY_PAIRS, _MAX_ZONES = 64, 32
_EVERYTHING = 0, UB.nbytes
_READERS = Copy | Map | Reduce | Stage  # whose code takes a displacement


def is_never_written(source: Access, program: Program) -> Scalar:
    """Whether no argument that the kernel writes overlaps the source's."""
    words, read = program.words, sorted(word for word in source.span.origins if isinstance(word, int))
    return len(read) * len(program.written) <= _MAX_ARRAY_PAIRS and ops.all_of(
        *[
            ops.or_(words[a] + words[a + 1] <= words[b], words[b] + words[b + 1] <= words[a])
            for a in read
            for b in sorted(program.written)
        ]
    )


def _running(body: Body) -> Body:
    """The statements, without those that only run when a guard fails, or once for many blocks."""
    found: Body = []
    for statement in body:
        found.append(statement)
        for inner in (statement.probe, statement.body) if isinstance(statement, Nest) else statement.bodies:
            found += [] if isinstance(statement, Once) else _running(inner)
    return found


def make_copies_lazy(body: Body, program: Program) -> Body:
    statements = _running(body)
    read = {
        zone_of(access.span) if program.options.strict else Region(UB, (), ())
        for statement in statements
        if isinstance(statement, _READERS)
        for access, _, written in statement.operands()
        if not written and access.span.space is UB
    }
    copies = {
        statement: condition
        for statement in statements
        if isinstance(statement, Copy) and statement.src.span.space is GM and statement.dst.span.space is UB
        if len(read) > _MAX_ZONES or any(not are_disjoint(zone_of(statement.dst.span), zone) for zone in read)
        if (condition := _can_wait(statement, program)) is not False
    }
    return _Rewriter(copies, program.options.strict).body(body) if copies else body


def _nbytes(copy: Copy) -> Scalar:
    return copy.dst.extent(copy.shape)


def _can_wait(copy: Copy, program: Program) -> Scalar:
    """It must be one range, and its source must have the slack that vector code may read past it."""
    dst, src, (*rows, count) = copy.dst, copy.src, copy.shape
    if len(rows) > 1:
        return False
    return ops.all_of(
        is_never_written(src, program),
        *[ops.and_(length >= 1, side.strides[0] == side.nbytes(count)) for length in rows for side in (dst, src)],
        count >= 1,
        dst.is_regular(copy.shape),
        _nbytes(copy) >= _LEAST_BYTES,
        ops.within(dst.span.address, dst.span.lower, dst.span.upper - _nbytes(copy)),
        ops.within(src.span.address, src.span.lower, src.span.upper - _nbytes(copy) - MemoryMap.SLACK),
    )


class _Rewriter:
    def __init__(self, copies: dict[Any, Scalar], strict: bool) -> None:
        self._copies, self._strict = copies, strict
        self._zones = list({zone_of(copy.dst.span): None for copy in copies})

    def body(self, body: Body) -> Body:
        return [new for statement in body for new in self._statement(statement)]

    def _may_be_lazy(self, access: Access) -> bool:
        is_anywhere = not self._strict or len(self._zones) > _MAX_ZONES
        return access.span.space is UB and (
            is_anywhere or any(not are_disjoint(zone_of(access.span), zone) for zone in self._zones)
        )

    def _statement(self, statement: Statement) -> Body:
        if isinstance(statement, Nest):
            probe, body = map(self.body, (statement.probe, statement.body))
            return [altered(statement, probe=probe, body=body, staged=[Settle(*_EVERYTHING), *statement.staged])]
        if isinstance(statement, Discard):
            span = statement.span
            return [Settle(span.lower, span.upper, overwritten=True)] * self._may_be_lazy(Access(span, int64))
        if statement in self._copies:
            assert isinstance(statement, Copy)
            lazy = altered(LazyCopy(statement.dst.span, statement.src.span, _nbytes(statement)), site=statement.site)
            return [If(self._copies[statement], [lazy], self._prepared(statement))]
        is_control = statement.bodies and not isinstance(statement, Unchecked)
        return [rewrite(statement, self.body)] if is_control else self._prepared(statement)

    def _prepared(self, whole: Statement) -> Body:
        """The statement, after what lets it reach its bytes."""
        in_nest = isinstance(whole, Unchecked)
        settles: dict[tuple[Scalar, Scalar], Statement] = {}
        locates: dict[tuple[Scalar, Scalar], Locate] = {}

        def visit(statement: Statement) -> Statement:
            moved = {}
            tables = getattr(statement, "tables", ())
            for operand in touched_by(statement):
                if self._may_be_lazy(access := operand.access):
                    reach = (access.span.lower, access.span.upper) if in_nest else self._range(statement, operand)
                    start, end = map(ops.lift, reach)
                    if (
                        operand.written
                        or any(access is table for table in tables)
                        or not (in_nest or isinstance(whole, _READERS))
                    ):
                        settles[start, end] = Settle(start, end)
                    else:
                        place = locates.setdefault(
                            (start, end), altered(Locate(start, end), result=Var("to_gm", int64, varies=True))
                        )
                        moved[id(access)] = access._replace(span=access.span._replace(displacement=place.result))
            fields = {name: value for name, value in vars(statement).items() if name in ("src", "sources")}
            changes = {
                name: moved.get(id(value), value) if name == "src" else tuple(moved.get(id(a), a) for a in value)
                for name, value in fields.items()
            }
            return rewrite(altered(statement, **changes), lambda inner: list(map(visit, inner)))

        whole = visit(whole)
        return [*settles.values(), *locates.values(), whole]

    def _range(self, statement: Statement, operand: Operand) -> tuple[Scalar, Scalar]:
        access, span = operand.access, operand.access.span
        if isinstance(statement, Load | Store):
            start = span.address + statement.index * access.dtype.itemsize
            return start, start + access.dtype.itemsize
        if not operand.shape:
            return (span.lower, span.upper) if self._strict else _EVERYTHING
        is_empty = ops.any_of(*[length < 1 for length in operand.shape])
        return ops.select(is_empty, -1, span.address), ops.select(
            is_empty, -1, span.address + access.extent(operand.shape)
        )

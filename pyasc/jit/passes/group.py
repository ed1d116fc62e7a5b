"""Decides whether instructions may share one loop, and works out that loop and its guard."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from ...ir import ops
from ...ir.dtypes import bool_, uint8
from ...ir.expr import Expr, Scalar, Var, same
from ...ir.memory import GM, MAX_LANES, Access
from ...ir.program import Program
from ...ir.statements import REDUCTIONS, Body, Copy, Fused, Map, Primitive, Reduce, Statement
from .regions import Region, are_disjoint, at_most, region_of

_MAX_STREAMS = 24
_MAX_BEFORE_SUM = 32  # a sum's loop is unrolled over a whole repeat


class Refusal(Exception):
    """Why a statement cannot join the loop."""

    def __init__(self, reason: str, statement: Statement | None = None) -> None:
        self.reason, self.statement = reason, statement


class Stream(NamedTuple):
    """One operand of one statement."""

    access: Access
    count: Scalar
    statement: Statement

    @property
    def nbytes(self) -> Scalar:
        return self.access.nbytes(self.count)

    @property
    def region(self) -> Region:
        return region_of(self.access, (self.count,), in_bounds=True)


def obstacle(primitive: Primitive) -> str | None:
    """What keeps a primitive out of any loop."""
    if not isinstance(primitive, Copy | Map | Reduce) or (isinstance(primitive, Map) and primitive.tables):
        return "it is not element-wise"
    if isinstance(primitive, Copy) and primitive.atomic:
        return "it is atomic"
    if len(primitive.shape) > 1 or any(operand.access.group for operand in primitive.operands()):
        return "it has several bursts or repeats that are not known to be contiguous"
    if getattr(primitive, "where", True) is not True:
        return "its mask has gaps"
    return "it reduces each repeat apart" if isinstance(primitive, Reduce) and primitive.dst else None


def same_stream(a: Access, b: Access) -> bool:
    return _same_start(a, b) and a.dtype.bits == b.dtype.bits


def _same_start(a: Access, b: Access) -> bool:
    return (
        a.span.space is b.span.space and same(a.span.address, b.span.address) and same(a.span.argument, b.span.argument)
    )


def bounds_of(access: Access, nbytes: Scalar) -> list[Scalar]:
    """The conditions for these bytes to lie in their buffer."""
    span = access.span
    return [ops.le(span.lower, span.address), ops.le(nbytes, span.upper - span.address)]


def _start(access: Access, program: Program) -> Scalar:
    span, base = access.span, 0
    for word in sorted(origin for origin in span.origins if isinstance(origin, int)):
        base = ops.select(span.argument == word, program.words[word], base)
    return base + span.address


def gap_between(a: Access, b: Access, program: Program) -> Scalar:
    """The bytes from one's start to the other's, in one space. Arguments may overlap."""
    return _start(b, program) - _start(a, program)


def are_apart(a: Access, a_bytes: Scalar, b: Access, b_bytes: Scalar, program: Program, may_coincide: bool) -> Scalar:
    gap = gap_between(a, b, program)
    return ops.any_of(gap >= a_bytes, -gap >= b_bytes, may_coincide and a.dtype.bits == b.dtype.bits and gap == 0)


class Group:
    """One loop, in which every load comes first and the stores follow in program order.

    It has as many lanes as the statements whose results are kept. The others may have more, as a `Compare` of whole
    repeats does, since nothing that is kept depends on the surplus.
    """

    def __init__(self, program: Program) -> None:
        self._program = program
        self.members: list[Primitive] = []
        self.reductions: list[tuple[str, Var, Expr]] = []
        self._terms: list[Scalar] = []
        self._loads: list[tuple[Stream, Expr]] = []
        self._writes: list[tuple[Stream, Expr]] = []  # the last of each stream and count

    def assume(self, condition: Scalar) -> None:
        self._terms.append(condition)

    def add(self, primitive: Primitive) -> None:
        """After a `Refusal` the group is of no more use."""
        if len(self._loads) + len(self._writes) >= _MAX_STREAMS:
            raise Refusal(f"one loop handles at most {_MAX_STREAMS} tensors")
        (count,) = primitive.shape
        streams = [
            Stream(access._replace(dtype=uint8) if access.dtype is bool_ else access, count, primitive)
            for access, _, _ in primitive.operands()
        ]
        self.assume(count <= MAX_LANES)
        for stream in streams:
            self._terms += bounds_of(stream.access, stream.nbytes)
        sources = streams if isinstance(primitive, Reduce) else streams[:-1]
        values = {ops.operand(index, source.access.dtype): self._read(source) for index, source in enumerate(sources)}
        value = ops.lift(
            ops.substitute(primitive.value, values)
            if isinstance(primitive, Map | Reduce)
            else next(iter(values.values()))
        )
        if isinstance(primitive, Reduce):
            self._reduce(primitive, value)
        else:
            self._write(streams[-1], value, sources)
        self.members.append(primitive)

    def _read(self, source: Stream) -> Expr:
        for write, value in reversed(self._writes):
            if same_stream(source.access, write.access):
                return _reinterpreted(value, source.access)
            self._keep_apart(source, write, source.statement)
        for load, value in self._loads:
            if same_stream(source.access, load.access):
                return _reinterpreted(value, source.access)
        self._loads.append((source, ops.operand(len(self._loads), source.access.dtype)))
        return self._loads[-1][1]

    def _write(self, dst: Stream, value: Expr, sources: list[Stream]) -> None:
        for source in sources:
            if not (_same_start(dst.access, source.access) and dst.access.dtype.bits <= source.access.dtype.bits):
                self._keep_apart(dst, source, dst.statement)
        self._writes = [
            (write, old)
            for write, old in self._writes
            if not (same_stream(dst.access, write.access) and same(dst.count, write.count))
        ]
        self._writes.append((dst, value))

    def _reduce(self, reduce: Reduce, value: Expr) -> None:
        if REDUCTIONS[reduce.op].ordered and len(self.members) > _MAX_BEFORE_SUM:
            raise Refusal(f"a sum follows at most {_MAX_BEFORE_SUM} instructions in one loop")
        if any(other.dtype is not value.dtype for _, _, other in self.reductions):
            raise Refusal("it reduces another dtype than the reduction before it")
        assert reduce.result is not None
        self.reductions.append((reduce.op, reduce.result, value))

    def _keep_apart(self, a: Stream, b: Stream, culprit: Statement, may_coincide: bool = False) -> None:
        space = a.access.span.space
        if space is not b.access.span.space or (may_coincide and same_stream(a.access, b.access)):
            return
        if space is not GM and are_disjoint(a.region, b.region):
            return
        gap = gap_between(a.access, b.access, self._program)
        if same(gap, 0) or (at_most(gap + 1, a.nbytes) and at_most(1 - gap, b.nbytes)):
            raise Refusal("it overlaps an earlier operand at another offset or element size", culprit)
        self.assume(are_apart(a.access, a.nbytes, b.access, b.nbytes, self._program, may_coincide))

    def finish(self, staged: Body, is_read_later: Callable[[Region], bool]) -> tuple[Fused, list[Statement]]:
        """The loop, and the statements whose writes it still stores in local memory."""
        live = [write for write, _ in self._writes if write.access.span.space is GM or is_read_later(write.region)]
        stores = [
            (write, value)
            for write, value in self._writes
            if any(same_stream(write.access, other.access) for other in live)
        ]
        for place, (store, _) in enumerate(stores):
            for other, _ in (*self._loads, *stores[:place]):
                later = max(store.statement, other.statement, key=self.members.index)  # type: ignore[arg-type]
                self._keep_apart(store, other, later, may_coincide=True)
        kept = {store.statement for store, _ in stores} | {
            member for member in self.members if member.result is not None
        }
        count = next((member for member in self.members if member in kept), self.members[0]).shape[0]
        self._terms += [
            count >= 1,
            *[(ops.eq if member in kept else ops.le)(count, member.shape[0]) for member in self.members],
        ]
        # Terms that are the same in every iteration come first, so that their conjunction is hoisted.
        terms = sorted(dict.fromkeys(self._terms), key=lambda term: isinstance(term, Expr) and term.varies)
        fused = Fused(
            ops.all_of(*terms),
            count,
            tuple(load.access for load, _ in self._loads),
            tuple((store.access, value) for store, value in stores),
            tuple(self.reductions),
            staged,
        )
        return fused, [store.statement for store, _ in stores if store.access.span.space is not GM]


def _reinterpreted(value: Expr, access: Access) -> Expr:
    if access.dtype.bits < 8:
        return value if access.dtype.bits == 1 else ops.lift(value << 4 >> 4)
    return ops.lift(ops.bitcast(value, access.dtype))

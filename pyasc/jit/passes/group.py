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
    access: Access
    value: Expr
    statement: Statement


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


def _same_stream(a: Access, b: Access) -> bool:
    return _same_start(a, b) and a.dtype.bits == b.dtype.bits


def _same_start(a: Access, b: Access) -> bool:
    return a.span.space is b.span.space and same(a.span.address, b.span.address) and same(a.span.argument, b.span.argument)


class Group:
    """A loop of `count` lanes. In it every load comes first, and the stores follow in program order."""

    def __init__(self, count: Scalar, program: Program) -> None:
        self.count, self._program = count, program
        self.members: list[Primitive] = []
        self.reductions: list[tuple[str, Var, Expr]] = []
        self._terms: list[Scalar] = [count >= 1, count <= MAX_LANES]
        self._loads: list[Stream] = []
        self._writes: list[Stream] = []  # the last of each stream

    def assume(self, condition: Scalar) -> None:
        self._terms.append(condition)

    def add(self, primitive: Primitive) -> None:
        """After a `Refusal` the group is of no more use."""
        if len(self._loads) + len(self._writes) >= _MAX_STREAMS:
            raise Refusal(f"one loop handles at most {_MAX_STREAMS} tensors")
        accesses = [access._replace(dtype=uint8) if access.dtype is bool_ else access
                    for access, _, _ in primitive.operands()]
        self.assume(ops.eq(primitive.shape[0], self.count))
        for access in accesses:
            span = access.span
            self._terms += [ops.le(span.lower, span.address), ops.le(access.nbytes(self.count), span.upper - span.address)]
        sources = accesses if isinstance(primitive, Reduce) else accesses[:-1]
        values = {ops.operand(index, source.dtype): self._read(source, primitive) for index, source in enumerate(sources)}
        value = ops.lift(ops.substitute(primitive.value, values) if isinstance(primitive, Map | Reduce) else
                         next(iter(values.values())))
        if isinstance(primitive, Reduce):
            if REDUCTIONS[primitive.op].ordered and len(self.members) > _MAX_BEFORE_SUM:
                raise Refusal(f"a sum follows at most {_MAX_BEFORE_SUM} instructions in one loop")
            if any(other.dtype is not value.dtype for _, _, other in self.reductions):
                raise Refusal("it reduces another dtype than the reduction before it")
            assert primitive.result is not None
            self.reductions.append((primitive.op, primitive.result, value))
        else:
            self._write(accesses[-1], value, sources, primitive)
        self.members.append(primitive)

    def _read(self, access: Access, statement: Statement) -> Expr:
        for write in reversed(self._writes):
            if _same_stream(access, write.access):
                return _reinterpreted(write.value, access)
            self._keep_apart(access, write.access, statement)
        for load in self._loads:
            if _same_stream(access, load.access):
                return _reinterpreted(load.value, access)
        self._loads.append(Stream(access, ops.operand(len(self._loads), access.dtype), statement))
        return self._loads[-1].value

    def _write(self, dst: Access, value: Expr, sources: list[Access], statement: Statement) -> None:
        for source in sources:
            if not (_same_start(dst, source) and dst.dtype.bits <= source.dtype.bits):
                self._keep_apart(dst, source, statement)
        self._writes = [write for write in self._writes if not _same_stream(dst, write.access)]
        self._writes.append(Stream(dst, value, statement))

    def _region(self, access: Access) -> Region:
        return region_of(access, (self.count,), in_bounds=True)

    def _start(self, access: Access) -> Scalar:
        """A byte address that can be compared with others in its space. Arguments may overlap."""
        span, base = access.span, 0
        for word in sorted(origin for origin in span.origins if isinstance(origin, int)):
            base = ops.select(span.argument == word, self._program.words[word], base)
        return base + span.address

    def _keep_apart(self, a: Access, b: Access, statement: Statement, may_coincide: bool = False) -> None:
        if a.span.space is not b.span.space or (may_coincide and _same_stream(a, b)):
            return
        if a.span.space is not GM and are_disjoint(self._region(a), self._region(b)):
            return
        gap = self._start(b) - self._start(a)
        ends = a.nbytes(self.count), b.nbytes(self.count)
        if same(gap, 0) or (at_most(gap + 1, ends[0]) and at_most(1 - gap, ends[1])):
            raise Refusal("it overlaps an earlier operand at another offset or element size", statement)
        coincide = may_coincide and a.dtype.bits == b.dtype.bits and gap == 0
        self.assume(ops.any_of(gap >= ends[0], -gap >= ends[1], coincide))

    def finish(self, staged: Body, is_read_later: Callable[[Region], bool]) -> tuple[Fused, list[Statement]]:
        """The loop, and the statements whose writes it still stores in local memory."""
        stores = [write for write in self._writes
                  if write.access.span.space is GM or is_read_later(self._region(write.access))]
        for place, store in enumerate(stores):
            for other in (*self._loads, *stores[:place]):
                later = max(store.statement, other.statement, key=self.members.index)  # type: ignore[arg-type]
                self._keep_apart(store.access, other.access, later, may_coincide=True)
        # Terms that are the same in every iteration come first, so that their conjunction is hoisted.
        terms = sorted(dict.fromkeys(self._terms), key=lambda term: isinstance(term, Expr) and term.varies)
        fused = Fused(ops.all_of(*terms), self.count, tuple(load.access for load in self._loads),
                      tuple((store.access, store.value) for store in stores), tuple(self.reductions), staged)
        return fused, [store.statement for store in stores if store.access.span.space is not GM]


def _reinterpreted(value: Expr, access: Access) -> Expr:
    if access.dtype.bits < 8:
        return value if access.dtype.bits == 1 else ops.lift(value << 4 >> 4)
    return ops.lift(ops.bitcast(value, access.dtype))

"""The vector loop over one row, for fused groups and for staged maps and reductions alike."""
from __future__ import annotations

from collections.abc import Callable, Sequence

from ...ir import ops
from ...ir.dtypes import DType
from ...ir.expr import Expr, Scalar, postorder
from ...ir.memory import MAX_LANES, Access
from ..llvm.builder import I32, I64, Operand, Value
from . import instructions
from .accumulators import accumulator
from .context import Context
from .legalize import legalize
from .streams import Lanes, Stream, lane_numbers

Lookup = Callable[[Expr, Value, Value | None], Value]  # the node, its offsets, and which lanes count
_CACHE_LINE = 64


def _is_uniform(expr: Expr) -> bool:
    return not expr.lanes or expr.op == "splat"


def _width(context: Context, dtypes: Sequence[DType], accesses: Sequence[Access]) -> int:
    """A register's worth of the widest type, up to 32 bits. A vector never straddles two blocks of an operand."""
    widest = min(4, max(dtype.itemsize for dtype in dtypes))
    width = max(context.unit.target.vector_bytes // widest, 8 if any(a.dtype.bits < 8 for a in accesses) else 1)
    return min([width, *[access.group for access in accesses if access.group >= 4]])


class LaneLoop:
    """Computes the stores' and the reductions' values from the loads, several vectors at a time to hide latency."""

    def __init__(self, context: Context, loads: Sequence[Access], stores: Sequence[tuple[Access, Expr]],
                 reductions: Sequence[tuple[str, Expr]] = (), where: Scalar = True, lookup: Lookup | None = None,
                 longest_row: int = MAX_LANES, max_unroll: int = 4) -> None:
        self.context, self.fn, self._lookup = context, context.fn, lookup
        accesses = [*loads, *[access for access, _ in stores]]
        values = [value for _, value in (*stores, *reductions)]
        target = context.unit.target
        dtypes = [expr.dtype for expr in postorder(legalize(values, target, lanes=True), is_leaf=_is_uniform)]
        self.width = _width(context, dtypes, accesses)
        self.accumulators = [accumulator(context, op, value.dtype, self.width, longest_row) for op, value in reductions]
        values[len(stores):] = [total.lane_value(value, where)
                                for total, (_, value) in zip(self.accumulators, reductions, strict=True)]
        self._where, *self._roots = legalize([ops.lift(where), *values], target, lanes=True)
        self._nodes = list(postorder([self._where, *self._roots], is_leaf=_is_uniform))
        size = sum(not _is_uniform(expr) for expr in self._nodes)
        self._unroll = min(max_unroll, 4 if size <= 64 else 2 if size <= 96 else 1, max(1, longest_row // self.width))
        self._step = max([total.step for total in self.accumulators], default=0) or self._unroll * self.width
        self._has_whole_steps = longest_row >= self._step
        self._uniform = {expr: self._broadcast(expr) for expr in self._nodes if _is_uniform(expr)}

    def _broadcast(self, expr: Expr) -> Value:
        scalar = expr.args[0] if expr.op == "splat" else expr
        if scalar.op == "const":
            return instructions.constant(self.fn, scalar, self.width)
        return self.fn.splat(self.context.scalar(scalar), self.width)

    def run(self, loads: Sequence[Stream], stores: Sequence[Stream], start: Operand, stop: Value,
            row: Sequence[Value] = (), streaming: Value | None = None) -> list[Value]:
        """Does the lanes from `start`, a multiple of a repeat, and gives the reductions' results. Stores to GM bypass
        the cache if `streaming` holds."""
        fn = self.fn
        self._loads, self._stores, self._row = loads, stores, row
        for total in self.accumulators:
            total.start()
        can_peel = not self.accumulators and all(stream.access.dtype.bits >= 8 for stream in (*loads, *stores))
        if streaming is not None and can_peel and any(stream.in_gm for stream in stores):
            self._run_streaming(stop, streaming)
        else:
            self._partial(self._whole(fn.value(start), stop), stop)
        return [total.result() for total in self.accumulators]

    def _run_streaming(self, stop: Value, streaming: Value) -> None:
        """Partial vectors, up to a cache line's start; whole steps; then the same partial code again."""
        fn = self.fn
        outputs = [stream for stream in self._stores if stream.in_gm]
        addresses = [fn.cast("ptrtoint", stream.pointer, I64) for stream in outputs]
        head = fn.minimum(((0 - addresses[0]) & _CACHE_LINE - 1) // outputs[0].access.dtype.itemsize, stop)
        for stream, address in zip(outputs, addresses, strict=True):
            nbytes = min(_CACHE_LINE, self.width * stream.access.dtype.itemsize)
            streaming &= ((address + stream.offset(head)) & nbytes - 1).eq(0)
            for load in self._loads:  # a line that was just read is in the cache anyway
                streaming &= load.pointer.ne(stream.pointer)
        first, last = fn.variable(0), fn.variable(fn.select(streaming, head, 0))
        with fn.loop() as (_, done):
            self._partial(first.get(), last.get())
            fn.jump_if(last.get().eq(stop), done)
            first.set(self._whole(last.get(), stop, streaming))
            last.set(stop)

    def _whole(self, start: Value, stop: Value, streaming: Value | None = None) -> Value:
        fn = self.fn
        if not self._has_whole_steps:
            return start
        end = start + ((stop - start) & -self._step)
        with fn.range(start, end, self._step) as first:
            vectors = [Lanes(first + offset, self.width) for offset in range(0, self._step, self.width)]
            results: list[list[Value]] = []
            for batch in (vectors[place:place + self._unroll] for place in range(0, len(vectors), self._unroll)):
                results += (computed := self._compute(batch))
                if streaming is None:
                    self._store(batch, computed)
                    continue
                with fn.if_else(streaming) as otherwise:
                    self._store(batch, computed, streaming=True)
                    otherwise()
                    self._store(batch, computed)
            for place, total in enumerate(self.accumulators, 1 + len(self._stores)):
                total.add([values[place] for values in results])
        return end

    def _partial(self, start: Value, stop: Value) -> None:
        fn = self.fn
        with fn.if_(start < stop):
            for total in self.accumulators:
                total.begin_tail()
            with fn.range(start, stop, self.width) as first:
                remaining = stop - first
                mask = fn.constants(I32, range(self.width)) < fn.splat(fn.cast("trunc", remaining, I32), self.width)
                lanes = Lanes(first, self.width, remaining, mask)
                (values,) = self._compute([lanes])
                self._store([lanes], [values])
                for total, value in zip(self.accumulators, values[1 + len(self._stores):], strict=True):
                    total.add_partial(lanes, value)
            for total in self.accumulators:
                total.end_tail()

    def _compute(self, batch: Sequence[Lanes]) -> list[list[Value]]:
        """For each vector, `where` and then the roots. The vectors' instructions are interleaved."""
        known = [dict(self._uniform) for _ in batch]
        for expr in self._nodes:
            for lanes, values in zip(batch, known, strict=True):
                if expr not in values:
                    values[expr] = self._node(expr, lanes, values)
        return [[values[root] for root in (self._where, *self._roots)] for values in known]

    def _node(self, expr: Expr, lanes: Lanes, values: dict[Expr, Value]) -> Value:
        if expr.op == "operand":
            return self._loads[expr.attr].load(lanes)
        if expr.op == "position":
            if expr.attr == -1:
                return lane_numbers(self.fn, lanes.first, self.width, I32)
            return self.fn.splat(self.fn.cast("trunc", self._row[expr.attr + 1], I32), self.width)
        if expr.op == "lookup":
            assert self._lookup
            return self._lookup(expr, values[expr.args[0]], self._selected(lanes, values[self._where]))
        return instructions.lower(self.fn, expr, [values[arg] for arg in expr.args])

    def _selected(self, lanes: Lanes, where: Value) -> Value | None:
        if self._where.op == "const" and self._where.attr:
            return lanes.mask
        return where if lanes.mask is None else where & lanes.mask

    def _store(self, batch: Sequence[Lanes], computed: Sequence[Sequence[Value]], streaming: bool = False) -> None:
        for place, stream in enumerate(self._stores, 1):
            for lanes, values in zip(batch, computed, strict=True):
                stream.store(lanes, values[place], self._selected(lanes, values[0]), streaming and stream.in_gm)

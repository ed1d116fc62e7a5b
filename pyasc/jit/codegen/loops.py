"""The vector loop over one row, for fused groups and for staged maps and reductions alike."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence

from ...ir import ops
from ...ir.dtypes import DType, float16, float32
from ...ir.expr import Expr, Scalar, postorder
from ...ir.memory import GM, MAX_LANES, Access
from ..llvm.builder import I1, I32, I64, Operand, Value
from . import instructions
from .accumulators import accumulator
from .context import Context
from .legalize import legalize
from .streams import CACHE_LINE, Lanes, Stream, lane_numbers

Lookup = Callable[[Expr, Value, Value | None], Value]  # the node, its offsets, and which lanes count

_LIGHT_NODES = 8
_ALIGNED_ROW_BYTES = 4096  # from here on, a partial vector at the start costs less than stores that straddle lines


def _is_uniform(expr: Expr) -> bool:
    return not expr.lanes or expr.op == "splat"


def _width(vector_bytes: int, dtypes: Sequence[DType], accesses: Sequence[Access]) -> int:
    """A register's worth of the widest type, up to 32 bits. A vector never straddles two blocks of an operand."""
    widest = min(4, max(dtype.itemsize for dtype in dtypes))
    width = max(vector_bytes // widest, 8 if any(a.dtype.bits < 8 for a in accesses) else 1)
    return min([width, *[access.group for access in accesses if access.group >= 4]])


def _unroll(nodes: Sequence[Expr], streams: int, vector_bytes: int) -> int:
    """How many vectors to interleave: more for a long chain of dependent instructions, fewer for much code."""
    depths: dict[Expr, int] = {}
    for expr in nodes:
        if not _is_uniform(expr):
            depths[expr] = 1 + max([depths.get(arg, 0) for arg in expr.args], default=0)
    size, depth = len(depths), max(depths.values(), default=0)
    if depth >= 16 and size <= 56:
        return 8
    if streams >= 6 and size <= 56 and vector_bytes >= CACHE_LINE:
        return 1  # whole lines of so many streams are work enough, and more would bunch their divisions
    return 4 if size <= 112 and streams < 6 else 2 if size <= 200 else 1


class LaneLoop:
    """Computes the stores' and the reductions' values from the loads, several vectors at a time to hide latency.
    A map with a `max_unroll` of 0 gets only the code for partial vectors, which is slower but compiles sooner."""

    def __init__(
        self,
        context: Context,
        loads: Sequence[Access],
        stores: Sequence[tuple[Access, Expr]],
        reductions: Sequence[tuple[str, Expr]] = (),
        where: Scalar = True,
        lookup: Lookup | None = None,
        longest_row: int = MAX_LANES,
        max_unroll: int = 8,
    ) -> None:
        self.context, self.fn, self._lookup = context, context.fn, lookup
        self._upcoming: tuple[Value, Sequence[Stream]] | None = None
        self._next_row: Sequence[Stream] = ()
        accesses = [*loads, *[access for access, _ in stores]]
        values = [value for _, value in (*stores, *reductions)]
        target = context.unit.target
        dtypes = [expr.dtype for expr in postorder(legalize(values, target, lanes=True), is_leaf=_is_uniform)]
        # A loop that waits for memory gains nothing from 64 bytes, which straddle more cache lines than 32.
        is_light = not reductions and len(dtypes) <= _LIGHT_NODES and all(a.span.space is GM for a in accesses)
        self.width = _width(min(target.vector_bytes, 32) if is_light else target.vector_bytes, dtypes, accesses)
        # Two registers of float32 pack into one of 16-bit results with fewer shuffles than each would alone.
        # Half has no instruction for two at once, so where one fills 32 bytes, joining them only adds a shuffle.
        narrow = [dst.dtype for dst, _ in stores if dst.dtype.bits == 16]
        is_wide_enough = self.width >= 16 and all(dtype is float16 for dtype in narrow)
        packs = not reductions and narrow and float32 in dtypes and not is_wide_enough
        pairs = 2 if packs and not any(access.group for access in accesses) else 1
        self.width *= pairs
        if not any(access.dtype.bits < 8 for access in accesses):
            # A narrow load can take its value from the narrow store before it, where a wide one would stall.
            self.width = min(self.width, 1 << (longest_row - 1).bit_length())
        self.accumulators = [accumulator(context, op, value.dtype, self.width, longest_row) for op, value in reductions]
        values[len(stores) :] = [
            total.lane_value(value, where) for total, (_, value) in zip(self.accumulators, reductions, strict=True)
        ]
        self._where, *self._roots = legalize([ops.lift(where), *values], target, lanes=True)
        self._nodes = list(postorder([self._where, *self._roots], is_leaf=_is_uniform))
        fitting = 1 << max(1, longest_row // self.width).bit_length() - 1
        self._unroll = min(
            max_unroll or 1, max(1, _unroll(self._nodes, len(accesses), 4 * self.width) // pairs), fitting
        )
        self._step = max([total.step for total in self.accumulators], default=0) or self._unroll * self.width
        self._has_whole_steps = longest_row >= self._step and max_unroll > 0
        self._uniform = {expr: self._broadcast(expr) for expr in self._nodes if _is_uniform(expr)}

    def _broadcast(self, expr: Expr) -> Value:
        scalar = expr.args[0] if expr.op == "splat" else expr
        if scalar.op == "const":
            return instructions.constant(self.fn, scalar, self.width)
        return self.fn.splat(self.context.scalar(scalar), self.width)

    def run(
        self, loads: Sequence[Stream], stores: Sequence[Stream], start: Operand, stop: Value, row: Sequence[Value] = ()
    ) -> list[Value]:
        """Does the lanes from `start`, a multiple of a repeat, and gives the reductions' results."""
        self._loads, self._stores, self._row = loads, stores, row
        for total in self.accumulators:
            total.start()
        self._partial(self._whole(self.fn.value(start), stop), stop)
        return [total.result() for total in self.accumulators]

    def run_fused(
        self,
        loads: Sequence[Stream],
        stores: Sequence[Stream],
        count: Value,
        is_large: Value,
        upcoming: Sequence[Stream],
        next_row: Sequence[Stream] = (),
    ) -> list[Value]:
        """For stores that are disjoint from the loads or coincide with them. In a launch that `is_large` for the
        cache, stores to GM bypass it, and the `upcoming` streams are prefetched. The `next_row` always is."""
        self._upcoming, self._next_row = (is_large, upcoming) if upcoming else None, next_row
        if self.accumulators or any(stream.access.dtype.bits < 8 for stream in (*loads, *stores)):
            return self.run(loads, stores, 0, count)
        fn, self._loads, self._stores, self._row = self.fn, loads, stores, ()
        in_place = fn.value(0, I1)
        for store, load in itertools.product(stores, loads):
            if store.access.span.space is load.access.span.space:
                in_place |= store.pointer.eq(load.pointer)
        head, streaming = self._peel(count, is_large & ~in_place)

        # Partial vectors up to `head`, whole steps, and the same partial code again. Unless the loop is in place, its
        # last step may overlap the one before instead.
        first, last = fn.variable(0), fn.variable(head)
        partial, whole, done = fn.label(), fn.label(), fn.label()
        fn.branch(head.ne(0), partial, whole, likely=False)
        fn.place(partial)
        self._partial(first.get(), last.get())
        first.set(last.get())
        fn.jump_if(last.get().eq(count), done)
        fn.place(whole)
        end = self._whole(first.get(), count, streaming)
        fn.jump_if(end.eq(count), done)
        overlaps = ~in_place & (count >= self._step) & fn.value(self._has_whole_steps, I1)
        overlaps = overlaps if streaming is None else overlaps & ~streaming
        first.set(fn.select(overlaps, count - self._step, end))
        last.set(count)
        fn.branch(overlaps, whole, partial)
        fn.place(done)
        return []

    def _peel(self, count: Value, may_stream: Value) -> tuple[Value, Value | None]:
        """The lanes before the first output starts a cache line, and whether stores can bypass the cache after them.
        That is no use in place, where each line has just been read."""
        fn, outputs = self.fn, [stream for stream in self._stores if stream.in_gm]
        if not outputs or not self.context.unit.target.is_x86 or not self._has_whole_steps:
            return fn.value(0), None
        head, streaming, size = fn.variable(0), fn.variable(0, I1), outputs[0].access.dtype.itemsize
        with fn.if_(may_stream | (count >= _ALIGNED_ROW_BYTES // size)):
            addresses = [fn.cast("ptrtoint", stream.pointer, I64) for stream in outputs]
            head.set(lanes := fn.minimum(((0 - addresses[0]) & CACHE_LINE - 1) // size, count))
            for stream, address in zip(outputs, addresses, strict=True):
                nbytes = min(CACHE_LINE, self.width * stream.access.dtype.itemsize)
                may_stream &= ((address + stream.offset(lanes)) & nbytes - 1).eq(0)
            streaming.set(may_stream)
            with fn.if_(may_stream, likely=False):
                # The last lanes get ordinary stores, which would wait for their lines.
                rest = (count - lanes) & self._step - 1
                for stream in outputs:
                    with fn.range(stream.offset(count - rest), stream.offset(count), CACHE_LINE) as offset:
                        fn.prefetch(stream.pointer + offset)
        return head.get(), streaming.get()

    def _whole(self, start: Value, stop: Value, streaming: Value | None = None) -> Value:
        fn = self.fn
        if not self._has_whole_steps:
            return start
        end = start + ((stop - start) & -self._step)
        with fn.range(start, end, self._step) as first:
            vectors = [Lanes(first + offset, self.width) for offset in range(0, self._step, self.width)]
            results: list[list[Value]] = []
            for batch in (vectors[place : place + self._unroll] for place in range(0, len(vectors), self._unroll)):
                results += (computed := self._compute(batch))
                if streaming is None:
                    self._store(batch, computed)
            for place, total in enumerate(self.accumulators, 1 + len(self._stores)):
                total.add([values[place] for values in results])
            if streaming is not None:
                self._store_either_way(vectors, results, streaming)
            else:
                self._prefetch(first)
        return end

    def _store_either_way(self, vectors: Sequence[Lanes], results: Sequence[Sequence[Value]], streaming: Value) -> None:
        with self.fn.if_else(streaming) as otherwise:
            self._store(vectors, results, streaming=True)
            otherwise()
            self._store(vectors, results)
        self._prefetch(vectors[0].first)

    def _prefetch(self, first: Value) -> None:
        for stream in self._next_row:
            stream.prefetch(first, self._step, soon=True)
        if self._upcoming:
            with self.fn.if_(self._upcoming[0]):
                for stream in self._upcoming[1]:
                    stream.prefetch(first, self._step, soon=any(store.in_gm for store in self._stores))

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
                for total, value in zip(self.accumulators, values[1 + len(self._stores) :], strict=True):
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

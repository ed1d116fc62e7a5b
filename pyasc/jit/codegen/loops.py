"""The vector loop over one row, for a nest's stages and for staged maps and reductions alike."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from contextlib import nullcontext

from ...ir.dtypes import DType, float16, float32
from ...ir.expr import Expr, Scalar, postorder
from ...ir.memory import GM, MAX_LANES, Access
from ...ir.nests import Prefetch
from ..llvm.builder import I1, I32, I64, Operand, Value
from ..llvm.target import CACHE_LINE
from .accumulators import accumulator
from .context import Context
from .cursors import Cursor, Lanes
from .lanes import Computed, LaneValues, Lookup, is_uniform
from .legalize import legalize

_LIGHT_NODES = 8
_ALIGNED_ROW_BYTES = 4096  # from here on, a partial vector at the start costs less than stores that straddle lines


def _width(vector_bytes: int, dtypes: Sequence[DType], accesses: Sequence[Access]) -> int:
    """A register's worth of the widest type, up to 32 bits. A vector never straddles two blocks of an operand."""
    widest = min(4, max(dtype.itemsize for dtype in dtypes))
    width = max(vector_bytes // widest, 8 if any(a.dtype.bits < 8 for a in accesses) else 1)
    return min([width, *[access.group for access in accesses if access.group >= 4]])


def _unroll(nodes: Sequence[Expr], streams: int, vector_bytes: int) -> int:
    """How many vectors to interleave: more for a long chain of dependent instructions, fewer for much code."""
    depths: dict[Expr, int] = {}
    for expr in nodes:
        if not is_uniform(expr):
            depths[expr] = 1 + max([depths.get(arg, 0) for arg in expr.args], default=0)
    size, depth = len(depths), max(depths.values(), default=0)
    if depth >= 16 and size <= 56:
        return 8
    if streams >= 6 and size <= 56 and vector_bytes >= CACHE_LINE:
        return 1  # whole lines of so many streams are work enough, and more would bunch their divisions
    return 4 if size <= 112 and streams < 6 else 2 if size <= 200 else 1


class LaneLoop:
    """Computes the stores' and the reductions' values from the loads, several vectors at a time to hide latency."""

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
        self.context, self.fn = context, context.fn
        self._prefetches: Sequence[tuple[Cursor, Prefetch]] = ()
        accesses = [*loads, *[access for access, _ in stores]]
        values = [value for _, value in (*stores, *reductions)]
        target = context.unit.target
        dtypes = [expr.dtype for expr in postorder(legalize(values, target, lanes=True), is_leaf=is_uniform)]
        self._has_scan = any(expr.op == "scan" for expr in postorder(values))
        # A loop that waits for memory gains nothing from 64 bytes, which straddle more cache lines than 32.
        is_light = not reductions and len(dtypes) <= _LIGHT_NODES and all(a.span.space is GM for a in accesses)
        self.width = _width(min(target.vector_bytes, 32) if is_light else target.vector_bytes, dtypes, accesses)
        if self._has_scan:  # as many lanes as there are rows
            self.width, max_unroll = min(self.width, 8), 1
        # Two registers of float32 pack into one of 16-bit results with fewer shuffles than each would alone.
        # Half has no instruction for two at once, so where one fills 32 bytes, joining them only adds a shuffle.
        narrow = [dst.dtype for dst, _ in stores if dst.dtype.bits in (8, 16)]
        is_wide_enough = all(dtype is float16 for dtype in narrow) and self.width >= 16
        packs = not reductions and narrow and float32 in dtypes and not is_wide_enough and not self._has_scan
        pairs = 2 if packs and not any(access.group for access in accesses) else 1
        self.width *= pairs
        if not self._has_scan and not any(access.dtype.bits < 8 for access in accesses):
            # A narrow load can take its value from the narrow store before it, where a wide one would stall.
            self.width = min(self.width, 1 << (longest_row - 1).bit_length())
        self.accumulators = [accumulator(context, op, value.dtype, self.width, longest_row) for op, value in reductions]
        values[len(stores) :] = [
            total.lane_value(value, where) for total, (_, value) in zip(self.accumulators, reductions, strict=True)
        ]
        self._values = LaneValues(context, values, self.width, where, lookup)
        fitting = 1 << max(1, longest_row // self.width).bit_length() - 1
        unroll = _unroll(self._values.nodes, len(accesses), 4 * self.width) // pairs
        self._unroll = max(1, min(max_unroll, unroll, fitting))
        self._step = max([total.step for total in self.accumulators], default=0) or self._unroll * self.width
        self._has_whole_steps = longest_row >= self._step

    def run(
        self, loads: Sequence[Cursor], stores: Sequence[Cursor], start: Operand, stop: Value, row: Sequence[Value] = ()
    ) -> list[Value]:
        """Does the lanes from `start`, a multiple of a repeat, and gives the reductions' results."""
        self._values.loads, self._stores, self._values.row = loads, stores, row
        self._values.start_row()
        for total in self.accumulators:
            total.start()
        end = self._whole(self.fn.value(start), stop, self._step)
        if finishes := not any(total.step for total in self.accumulators):
            end = self._whole(end, stop, self.width) if self._step > self.width else end
        self._partial(end, stop, is_single=finishes and self._has_whole_steps)
        return [total.result() for total in self.accumulators]

    def run_stage(
        self,
        loads: Sequence[Cursor],
        stores: Sequence[Cursor],
        count: Value,
        is_large: Value,
        prefetches: Sequence[tuple[Cursor, Prefetch]],
    ) -> list[Value]:
        """For stores that are disjoint from the loads or coincide with them. In a launch that `is_large` for the
        cache, stores to GM bypass it."""
        self._prefetches, self._is_large = prefetches, is_large
        if (
            self.accumulators
            or self._has_scan
            or any(c.access.dtype.bits < 8 or c.access.group > 1 for c in (*loads, *stores))
        ):
            return self.run(loads, stores, 0, count)
        fn, self._values.loads, self._stores = self.fn, loads, stores
        in_place = fn.value(0, I1)
        for store, load in itertools.product(stores, loads):
            if store.access.span.space is load.access.span.space:
                in_place |= store.pointer.eq(load.pointer)
        head, streaming = self._peel(count, is_large & ~in_place)

        # Partial vectors up to `head`, whole steps, single vectors, and the same partial code again. Unless the loop
        # is in place, its last vector may overlap the one before instead.
        first, last = fn.variable(0), fn.variable(head)
        partial, whole, single, done = fn.label(), fn.label(), fn.label(), fn.label()
        fn.branch(head.ne(0), partial, whole, likely=False)
        fn.place(partial)
        self._partial(first.get(), last.get())
        first.set(last.get())
        fn.jump_if(last.get() >= count, done)
        fn.place(whole)
        end = self._whole(first.get(), count, self._step, streaming)
        if self._step > self.width:
            first.set(end)
            fn.jump_if(end >= count, done)
            fn.place(single)
            end = self._whole(first.get(), count, self.width)
        fn.jump_if(end >= count, done)
        overlaps = ~in_place & (count >= self.width) & fn.value(self._has_whole_steps, I1)
        overlaps = overlaps if streaming is None else overlaps & ~streaming
        first.set(fn.select(overlaps, count - self.width, end))
        last.set(count)
        fn.branch(overlaps, single if self._step > self.width else whole, partial)
        fn.place(done)
        return []

    def _peel(self, count: Value, may_stream: Value) -> tuple[Value, Value | None]:
        """The lanes before the first output starts a cache line, and whether stores can bypass the cache after them.
        That is no use in place, where each line has just been read."""
        fn, outputs = self.fn, [cursor for cursor in self._stores if cursor.in_gm]
        if not outputs or not self.context.unit.target.is_x86 or not self._has_whole_steps:
            return fn.value(0), None
        head, streaming, size = fn.variable(0), fn.variable(0, I1), outputs[0].access.dtype.itemsize
        with fn.if_(may_stream | (count >= _ALIGNED_ROW_BYTES // size)):
            addresses = [fn.cast("ptrtoint", cursor.pointer, I64) for cursor in outputs]
            head.set(lanes := fn.minimum(((0 - addresses[0]) & CACHE_LINE - 1) // size, count))
            for cursor, address in zip(outputs, addresses, strict=True):
                nbytes = min(CACHE_LINE, self.width * cursor.access.dtype.itemsize)
                may_stream &= ((address + cursor.offset(lanes)) & nbytes - 1).eq(0)
            streaming.set(may_stream)
            with fn.if_(may_stream, likely=False):
                # The last lanes get ordinary stores, which would wait for their lines.
                rest = (count - lanes) & self._step - 1
                for cursor in outputs:
                    with fn.range(cursor.offset(count - rest), cursor.offset(count), CACHE_LINE) as offset:
                        fn.prefetch(cursor.pointer + offset)
        return head.get(), streaming.get()

    def _whole(self, start: Value, stop: Value, step: int, streaming: Value | None = None) -> Value:
        """As many steps as fit. Gives the lane after them."""
        fn = self.fn
        if not self._has_whole_steps:
            return start
        end = start + (fn.maximum(stop - start, 0) & -step)
        with fn.range(start, end, step) as first:
            vectors = [Lanes(first + offset, self.width) for offset in range(0, step, self.width)]
            results: list[Computed] = []
            for batch in (vectors[place : place + self._unroll] for place in range(0, len(vectors), self._unroll)):
                results += (computed := self._values.compute(batch))
                if streaming is None:
                    self._store(batch, computed)
            for place, total in enumerate(self.accumulators, len(self._stores)):
                total.add([values[place] for _, values in results])
            if streaming is not None:
                with fn.if_else(streaming) as otherwise:
                    self._store(vectors, results, streaming=True)
                    otherwise()
                    self._store(vectors, results)
            if step == self._step:
                self._prefetch(first)
        return end

    def _prefetch(self, first: Value) -> None:
        for always in (True, False):
            if hints := [(cursor, hint) for cursor, hint in self._prefetches if hint.always is always]:
                with self.fn.if_(self.fn.value(1, I1) if always else self._is_large):
                    for cursor, hint in hints:
                        cursor.prefetch(first * hint.pace, self._step * hint.pace, hint.is_soon)

    def _partial(self, start: Value, stop: Value, is_single: bool = False) -> None:
        """With `is_single`, one vector is known to suffice. That saves a loop, which is slow to compile."""
        fn = self.fn
        with fn.if_(start < stop):
            for total in self.accumulators:
                total.begin_tail()
            with nullcontext(start) if is_single else fn.range(start, stop, self.width) as first:
                remaining = stop - first
                mask = fn.constants(I32, range(self.width)) < fn.splat(fn.cast("trunc", remaining, I32), self.width)
                lanes = Lanes(first, self.width, remaining, mask)
                self._store([lanes], computed := self._values.compute([lanes]))
                for total, value in zip(self.accumulators, computed[0][1][len(self._stores) :], strict=True):
                    total.add_partial(lanes, value)
            for total in self.accumulators:
                total.end_tail()

    def _store(self, batch: Sequence[Lanes], computed: Sequence[Computed], streaming: bool = False) -> None:
        for place, cursor in enumerate(self._stores):
            for lanes, (selected, values) in zip(batch, computed, strict=True):
                cursor.store(lanes, values[place], selected, streaming and cursor.in_gm)

"""The run of tiles that a merged loop has yet to compute. Its loop is a function of its own."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from ...ir import ops
from ...ir.dtypes import bool_, int64, integer
from ...ir.expr import Expr, Scalar, Var
from ...ir.statements import Fused, Skip
from ..abi import BOOKMARK_WORDS, BOOKMARKS, Bookmark, Core
from ..llvm.builder import I1, I32, I64, PTR, Value, Variable
from .context import Context
from .instructions import type_of
from .loops import LaneLoop
from .staged import with_parameters
from .streams import Stream

_NO_SIZE = -1


def _bits(value: Scalar) -> Scalar:
    """A word that is the same only for the same value."""
    dtype = ops.dtype_of(value)
    return ops.cast(value if dtype is bool_ else ops.bitcast(value, integer(dtype.bits)), int64)


class Run:
    def __init__(self, context: Context, loops: Sequence[Fused]) -> None:
        fn, first = context.fn, loops[0]
        assert first.merge
        self._context = context
        self._parameters: dict[Expr, Var] = {}
        self._stores = [(dst, with_parameters(value, self._parameter)) for dst, value in first.stores]
        self._lanes, self._room = fn.variable(0), fn.variable(0)
        self._guarded = {loop: fn.variable(_NO_SIZE) for loop in loops}  # the last size that passed its whole guard
        self._scalars = [fn.variable(0) for _ in first.merge.scalars]
        # Operands that move alike in every loop share the address at which the run's next tile would start.
        steps = zip(*[[(a.span.address, a.dtype.itemsize) for a in loop.accesses] for loop in loops], strict=True)
        places = {tuple((ops.lift(at).serial, size) for at, size in step): place for place, step in enumerate(steps)}
        self._ends = {place: fn.variable(0) for place in places.values()}
        self._sizes = [access.dtype.itemsize for access in first.accesses]
        self._bookmark, self._first_lanes = fn.variable(0, PTR), fn.variable(0)
        self._is_whole = fn.variable(0, I1)  # whether nothing has been flushed since the first block
        types = [PTR] * (len(first.accesses) + len(first.upcoming))
        types += [type_of(parameter.dtype) for parameter in self._parameters.values()]
        self._arguments = [Variable(fn, type_) for type_ in types]
        self._function = context.unit.shared("run", "run", [I64, *types], lambda inner: self._write(inner, first))

    def _parameter(self, value: Expr) -> Var:
        return self._parameters.setdefault(value, Var("uniform", value.dtype))

    def _write(self, context: Context, loop: Fused) -> None:
        count, *arguments = context.fn.arguments[1:]
        values = iter(arguments)
        loads, stores, upcoming = (
            [Stream(context, access, next(values)) for access in accesses]
            for accesses in (loop.loads, [dst for dst, _ in loop.stores], loop.upcoming)
        )
        for parameter, value in zip(self._parameters.values(), values, strict=True):
            context.define(parameter, value)
        is_large = context.field(Core.STREAMING).ne(0)
        LaneLoop(context, loop.loads, self._stores).run_fused(loads, stores, count, is_large, upcoming)

    def _is_continued_by(self, loop: Fused) -> Value:
        assert loop.merge
        context, accesses = self._context, loop.accesses
        fits = self._context.fn.binary("icmp ule", context.scalar(loop.count), self._room.get())
        for place, end in self._ends.items():
            fits &= end.get().eq(context.scalar(accesses[place].span.address))
        for saved, scalar in zip(self._scalars, loop.merge.scalars, strict=True):
            fits &= saved.get().eq(context.scalar(_bits(scalar)))
        return fits

    def admits(self, loop: Fused) -> Value:
        """Whether the loop's guard holds. If so, its tile continues the run, which may be a new one."""
        assert loop.merge
        context, fn, size = self._context, self._context.fn, self._context.scalar(ops.cast(loop.merge.size, int64))
        continues, holds = self._is_continued_by(loop), fn.variable(1, I1)
        is_alike = continues & size.ne(_NO_SIZE) & size.eq(self._guarded[loop].get()) & context.scalar(loop.merge.guard)
        with context.if_(~is_alike, likely=False):
            holds.set(context.scalar(loop.guard))
            with context.if_(holds.get()):
                self._guarded[loop].set(size)
                with context.if_(~continues):
                    self._restart(loop)
        return holds.get()

    def _restart(self, loop: Fused) -> None:
        assert loop.merge
        context = self._context
        self.flush()
        self._room.set(context.scalar(ops.maximum(loop.merge.room, loop.count)))
        for place, end in self._ends.items():
            end.set(context.scalar(loop.accesses[place].span.address))
        pointers = [context.pointer(access.span) for access in (*loop.accesses, *loop.upcoming)]
        for saved, value in zip(self._arguments, [*pointers, *map(context.scalar, self._parameters)], strict=True):
            saved.set(value)
        for saved, scalar in zip(self._scalars, loop.merge.scalars, strict=True):
            saved.set(context.scalar(_bits(scalar)))

    def extend(self, loop: Fused) -> None:
        self._lengthen(self._context.scalar(loop.count))

    def _lengthen(self, lanes: Value) -> None:
        self._lanes.set(self._lanes.get() + lanes)
        self._room.set(self._room.get() - lanes)
        for place, end in self._ends.items():
            end.set(end.get() + lanes * self._sizes[place])

    def skip(self, skip: Skip, block: Variable, kernel: int) -> None:
        """After the first block, jumps to a bookmark that fits. Then keeps it up to date while the run is whole."""
        context, fn = self._context, self._context.fn

        def at(word: int) -> Value:
            return self._bookmark.get() + 8 * word

        with context.if_(self._bookmark.get().eq(0), likely=False):
            identity = [fn.value(kernel), block.get(), *[context.scalar(_bits(value)) for value in skip.key]]
            digest = functools.reduce(fn.digest, identity)
            self._bookmark.set(context.memory + (digest >> 40 & BOOKMARKS - 1) * (8 * BOOKMARK_WORDS))
            last, lanes = fn.load(I64, at(Bookmark.LAST_BLOCK)), fn.load(I64, at(Bookmark.LANES))
            fits = (last < context.field(Core.STOP)) & (lanes <= self._room.get())
            for word, value in enumerate(identity, Bookmark.KERNEL):
                fits &= fn.load(I64, at(word)).eq(value)
                fn.store(value, at(word))
            self._first_lanes.set(self._lanes.get())
            with fn.if_(fits):
                self._lengthen(lanes)
                block.set(last)
            self._is_whole.set(1)
        with fn.if_(self._is_whole.get()):
            fn.store(block.get(), at(Bookmark.LAST_BLOCK))
            fn.store(self._lanes.get() - self._first_lanes.get(), at(Bookmark.LANES))

    def flush(self) -> None:
        fn = self._context.fn
        self._is_whole.set(0)
        with fn.if_(self._lanes.get() > 0):
            fn.call(
                I32, self._function, self._context.core, *[saved.get() for saved in (self._lanes, *self._arguments)]
            )
            self._lanes.set(0)
            self._room.set(0)

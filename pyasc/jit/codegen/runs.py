"""The run of tiles that a merged loop has yet to compute. Its loop is a function of its own."""

from __future__ import annotations

from collections.abc import Sequence

from ...ir import ops
from ...ir.dtypes import bool_, int64, integer
from ...ir.expr import Expr, Scalar, Var
from ...ir.memory import Access
from ...ir.statements import Fused
from ..abi import Core
from ..llvm.builder import I1, I32, I64, PTR, Value, Variable
from .context import Context
from .instructions import type_of
from .loops import LaneLoop
from .staged import with_parameters
from .streams import Stream

_NO_SIZE = -1


def _accesses(loop: Fused) -> list[Access]:
    return [*loop.loads, *[dst for dst, _ in loop.stores]]


def _bits(variable: Var) -> Scalar:
    return variable if variable.dtype is bool_ else ops.bitcast(variable, integer(variable.dtype.bits))


class Run:
    def __init__(self, context: Context, loops: Sequence[Fused]) -> None:
        fn, first = context.fn, loops[0]
        assert first.merge
        self._context = context
        self._parameters: dict[Expr, Var] = {}
        self._stores = [(dst, with_parameters(value, self._parameter)) for dst, value in first.stores]
        self._lanes, self._room = fn.variable(0), fn.variable(0)
        self._guarded = {loop: fn.variable(_NO_SIZE) for loop in loops}  # the last size that passed its whole guard
        self._scalars = [fn.variable(0, type_of(ops.dtype_of(_bits(scalar)))) for scalar in first.merge.scalars]
        # Operands that move alike in every loop share the address at which the run's next tile would start.
        steps = zip(*[[(a.span.address, a.dtype.itemsize) for a in _accesses(loop)] for loop in loops], strict=True)
        places = {tuple((ops.lift(at).serial, size) for at, size in step): place for place, step in enumerate(steps)}
        self._ends = {place: fn.variable(0) for place in places.values()}
        types = [PTR] * (len(_accesses(first)) + len(first.upcoming))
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
        context, accesses = self._context, _accesses(loop)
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
        pointers = [context.pointer(access.span) for access in (*_accesses(loop), *loop.upcoming)]
        for saved, value in zip(self._arguments, [*pointers, *map(context.scalar, self._parameters)], strict=True):
            saved.set(value)
        for saved, scalar in zip(self._scalars, loop.merge.scalars, strict=True):
            saved.set(context.scalar(_bits(scalar)))

    def extend(self, loop: Fused) -> None:
        count, accesses = self._context.scalar(loop.count), _accesses(loop)
        self._lanes.set(self._lanes.get() + count)
        self._room.set(self._room.get() - count)
        for place, end in self._ends.items():
            end.set(self._context.scalar(accesses[place].span.address + accesses[place].nbytes(loop.count)))

    def flush(self) -> None:
        fn = self._context.fn
        with fn.if_(self._lanes.get() > 0):
            fn.call(
                I32, self._function, self._context.core, *[saved.get() for saved in (self._lanes, *self._arguments)]
            )
            self._lanes.set(0)
            self._room.set(0)

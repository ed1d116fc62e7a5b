"""Code for statements: control flow, scalar statements, and the choice between a nest and its statements."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterator
from functools import singledispatchmethod

from ...ir import ops
from ...ir.dtypes import int32
from ...ir.expr import Expr, Scalar, variables_in
from ...ir.faults import OUTPUT, code_of
from ...ir.memory import GM, Access, Span
from ...ir.nests import LazyCopy, Locate, Nest, Outlined, Settle, Timed, Unchecked, is_scalar_loop
from ...ir.program import Program
from ...ir.statements import (
    Assign,
    Block,
    Body,
    Check,
    Discard,
    If,
    Label,
    Leave,
    Load,
    Loop,
    Primitive,
    Print,
    Signal,
    Statement,
    Store,
    Wait,
    defined_in,
    parts,
    walk,
)
from ..abi import Core, Status
from ..llvm.builder import I1, I32, I64, PTR, VOID, Function, Value, Variable
from . import nests, staged
from .context import Context, Unit
from .hoisting import invariants
from .instructions import type_of
from .lazy_copies import LazyCopies
from .timers import Timers

_FEW_TRIPS = 64  # not worth the time that vectorizing takes
_UNPOLLED_STATEMENTS = 2**17  # some milliseconds of the slowest


class Frame:
    """The memory that a block's functions share: the variables that more than one of them uses, and the clocks."""

    def __init__(self, program: Program) -> None:
        users: Counter[Expr] = Counter()
        bodies = [program.body]
        while bodies:
            statements = list(_within_function(bodies.pop()))
            bodies += [statement.body for statement in statements if isinstance(statement, Outlined)]
            used = variables_in(part for statement in statements for part in (*parts(statement), *statement.defines))
            users.update(used)
        fixed = program.fixed | {program.block_index}
        shared = [variable for variable, count in users.items() if count > 1 and variable not in fixed]
        self.offsets = {variable: 8 * place for place, variable in enumerate(shared)}
        self.counters = 8 * len(shared)
        self.slots = max((s.slot + 1 for s in walk(program.body) if isinstance(s, Timed)), default=0)
        self.nbytes = self.counters + 16 * self.slots


def _within_function(body: Body) -> Iterator[Statement]:
    for statement in body:
        yield statement
        for inner in () if isinstance(statement, Outlined) else statement.bodies:
            yield from _within_function(inner)


class BodyWriter(Context):
    def __init__(self, unit: Unit, fn: Function, program: Program, shared: Frame, frame: Value) -> None:
        super().__init__(unit, fn)
        self._program, self._shared, self._frame = program, shared, frame
        self._labels: dict[Label, str] = {}
        self._is_hot = False  # whether the code being written is in a loop
        self._spare = fn.alloca(I64, align=8)  # stands in for an element outside its argument
        self._lazy = LazyCopies(self)
        self._words = self.field(Core.ARGUMENTS, PTR)

    def _read(self, variable: Expr) -> Value:
        program = self._program
        if variable is program.block_index or variable is program.block_count:
            return self.field(Core.BLOCK if variable is program.block_index else Core.BLOCKS)
        if variable in program.word_numbers:
            return self.fn.load(type_of(variable.dtype), self._words + 8 * program.word_numbers[variable], 8)
        return super()._read(variable)

    def variable(self, variable: Expr) -> Variable:
        if variable in self._shared.offsets:
            return Variable(self.fn, type_of(variable.dtype), self._frame + self._shared.offsets[variable])
        return super().variable(variable)

    def base(self, span: Span) -> Value:
        if span.space is GM and self._program.words:
            return self.fn.cast("inttoptr", self.scalar(self._program.word(span.argument)), PTR)
        return super().base(span)

    def _fence(self) -> None:
        """Makes streamed stores visible to other cores."""
        if self.unit.target.is_x86:
            with self.fn.if_(self.field(Core.STREAMING).ne(0)):
                self.fn.call(VOID, "llvm.x86.sse.sfence")

    def _body(self, body: Body) -> None:
        with self.scope():
            for statement in body:
                self._write(statement)

    def _write(self, statement: Statement) -> None:
        self._statement(statement)

    @singledispatchmethod
    def _statement(self, statement: Statement) -> None:
        if isinstance(statement, Primitive):
            staged.call(self, statement)
        elif not isinstance(statement, Discard):
            raise NotImplementedError(statement)

    # Control flow

    @_statement.register
    def _(self, assign: Assign) -> None:
        values = [self.scalar(value) for _, value in assign.pairs]
        for (variable, _), value in zip(assign.pairs, values, strict=True):
            self.variable(variable).set(value)

    @_statement.register
    def _(self, branch: If) -> None:
        with self.fn.if_else(self.scalar(branch.condition)) as otherwise:
            self._body(branch.then)
            otherwise()
            self._body(branch.otherwise)

    @_statement.register
    def _(self, block: Block) -> None:
        end = self._labels[block.label] = self.fn.label()
        self._body(block.body)
        self.fn.place(end)

    @_statement.register
    def _(self, leave: Leave) -> None:
        self.fn.jump(self._labels[leave.label])

    @_statement.register
    def _(self, loop: Loop) -> None:
        """A scalar loop polls only now and then, so that LLVM can vectorize what lies between."""
        fn, index, statements = self.fn, self.variable(loop.index), list(walk(loop.body))
        most = ops.lift(2**62 if loop.trips is None else loop.trips).high
        stretch = max(1, _UNPOLLED_STATEMENTS // len(statements or [loop])) if is_scalar_loop(loop) else 1
        self.unit.module.has_scalar_loops |= min(most, stretch) > _FEW_TRIPS and any(
            isinstance(statement, Load | Store) and not statement.checked for statement in loop.body
        )
        if any(isinstance(statement, Wait) for statement in statements):
            self.forget()
        else:
            for invariant in invariants(loop.body, defined_in([loop]).__contains__, loop.trips):
                self.scalar(invariant)
        index.set(0)
        outer, self._is_hot = self._is_hot, True
        with fn.loop() as (_, done), self.scope():
            if loop.trips is not None:
                fn.jump_if((first := index.get()) >= self.scalar(loop.trips), done)
            if stretch == 1:
                self._body(loop.body)
                index.set(fn.binary("add nsw", index.get(), 1))
            else:
                stop = first + fn.minimum(self.scalar(loop.trips) - first, stretch)
                with fn.range(first, stop) as number:
                    index.set(number)
                    self._body(loop.body)
                index.set(stop)
            if most > stretch:
                self._poll(self.scalar(self._program.block_index))
        self._is_hot = outer

    @_statement.register
    def _(self, outlined: Outlined) -> None:
        """It returns a `Status`, or a greater number for each block around it that it may leave."""
        own = {statement.label for statement in walk(outlined.body) if isinstance(statement, Block)}
        left = [statement.label for statement in walk(outlined.body) if isinstance(statement, Leave)]
        exits = dict(zip(dict.fromkeys(label for label in left if label not in own), itertools.count(len(Status))))
        is_hot, is_fallback = self._is_hot, self.is_fallback

        def write(context: Context) -> None:
            inner = BodyWriter(self.unit, context.fn, self._program, self._shared, context.fn.arguments[1])
            inner._labels = {label: inner.fn.label() for label in exits}
            inner._is_hot, inner.is_fallback = is_hot, is_fallback
            inner._body(outlined.body)
            for label, status in [(None, Status.DONE), *exits.items()]:
                inner.fn.place(inner._labels[label] if label else inner.fn.label())
                inner.leave(status)

        function = self.unit.shared(outlined, "part", [PTR], write, cold=is_fallback or not is_hot)
        status = self.fn.call(I32, function, self.core, self._frame)
        for label, number in exits.items():
            self.fn.jump_if(status.eq(number), self._labels[label])
        with self.fn.if_(status.ne(Status.DONE), likely=False):
            self.leave(status)

    def _poll(self, block: Value) -> None:
        is_called = self.fn.load(I64, self.field(Core.LIMIT, PTR), 8, "monotonic") < block
        with self.if_(is_called, False), self.if_(self.fn.call(I1, self.field(Core.POLL, PTR), self.core)):
            self.leave(Status.CANCELLED)

    # Scalars

    @_statement.register
    def _(self, check: Check) -> None:
        with self.if_(~self.scalar(check.condition), likely=False):
            self.report(code_of(check), [self.word(value) for value in check.values], warn=check.lenient)
            if not check.lenient:
                self.leave(Status.FAULTED)

    @_statement.register
    def _(self, print_: Print) -> None:
        record = self.fn.alloca(f"[{len(print_.values) + 1} x i64]")
        for place, value in enumerate(print_.values):
            self.fn.store(self.word(value), record + 8 * place)
        self.log(code_of(print_, OUTPUT), record, 8 * len(print_.values))

    def _element(self, statement: Statement, access: Access, index: Scalar, checked: bool = True) -> Value:
        fn, span, size = self.fn, access.span, access.dtype.itemsize
        pointer = fn.variable(self.pointer(span) + self.scalar(index) * size)
        if checked:
            with self.if_(ops.not_(access.holds(index)), likely=False):
                begin = self.scalar(span.address + size * ops.clamp(index, -(2**52), 2**50))
                self.outside(code_of(statement), span, begin, begin + size)
                if span.space is GM:
                    fn.store(0, self._spare)
                    pointer.set(self._spare)
        return pointer.get()

    @_statement.register
    def _(self, load: Load) -> None:
        assert load.result is not None
        address = self._element(load, load.src, load.index, load.checked)
        self.variable(load.result).set(self.fn.load(type_of(load.src.dtype), address))

    @_statement.register
    def _(self, store: Store) -> None:
        self.fn.store(self.scalar(store.value), self._element(store, store.dst, store.index, store.checked))

    # Between cores

    @_statement.register
    def _(self, signal: Signal) -> None:
        address, value = self._element(signal, signal.dst, 0), self.scalar(ops.convert(signal.value, int32))
        self._fence()
        self.fn.op(I32, f"atomicrmw {'add' if signal.add else 'xchg'} {address}, {value} acq_rel")

    # Vectors

    @_statement.register
    def _(self, nest: Nest) -> None:
        self._body(nest.probe)
        with self.fn.if_else(self.scalar(nest.guard), likely=True) as otherwise:
            self._body(nest.body)
            otherwise()
            self.is_fallback = True
            self._body(nest.staged)
            self.is_fallback = False

    @_statement.register
    def _(self, unchecked: Unchecked) -> None:
        nests.call(self, unchecked.body)

    @_statement.register
    def _(self, timed: Timed) -> None:
        with Timers(self.fn, self._frame + self._shared.counters).timing(timed.slot):
            self._body(timed.body)

    @_statement.register
    def _(self, copy: LazyCopy) -> None:
        start, end = self.scalar(copy.dst.address), self.scalar(copy.dst.address + copy.nbytes)
        self._lazy.add(start, end, self.pointer(copy.src), self.pointer(copy.dst))

    @_statement.register
    def _(self, locate: Locate) -> None:
        assert locate.result is not None
        self.variable(locate.result).set(self._lazy.locate(self.scalar(locate.start), self.scalar(locate.end)))

    @_statement.register
    def _(self, settle: Settle) -> None:
        self._lazy.settle(self.scalar(settle.start), self.scalar(settle.end), settle.overwritten)

"""The function that runs blocks: control flow, scalar statements and fused loops."""

from __future__ import annotations

import hashlib
import itertools
from collections.abc import Iterator
from functools import singledispatchmethod

from ...ir import ops
from ...ir.dtypes import int32
from ...ir.expr import Expr, Scalar, variables_in
from ...ir.faults import DEADLOCK, OUTPUT, code_of
from ...ir.memory import GM, Access, Span
from ...ir.printer import format_program
from ...ir.program import Program
from ...ir.statements import (
    Assign,
    Block,
    Body,
    Check,
    Discard,
    Flush,
    Fused,
    If,
    Label,
    Leave,
    Load,
    Loop,
    Primitive,
    Print,
    Settle,
    Signal,
    Skip,
    Statement,
    Store,
    Wait,
    parts,
    walk,
)
from ..abi import ENTRY, Core, Status
from ..llvm.builder import I1, I32, I64, PTR, VOID, Operand, Value, Variable
from ..passes.scalar_loops import MAX_UNPOLLED_TRIPS, defined_in, is_scalar_loop
from . import staged
from .context import Context, Unit
from .fused import write_fused
from .hoisting import invariants
from .instructions import type_of
from .pending import PendingCopies
from .runs import Run

_FEW_TRIPS = 64  # not worth the time that vectorizing takes


def _checks_only(statement: Statement, fixed: set[Expr]) -> bool:
    return isinstance(statement, Check) and not variables_in(parts(statement), fixed)


class BlockWriter(Context):
    """A block that has to wait saves its variables in its memory and returns. It resumes where it left off."""

    def __init__(self, unit: Unit, program: Program) -> None:
        super().__init__(unit, unit.module.function(ENTRY, I32, [PTR], exported=True))
        self._program, fn = program, self.fn
        self._labels: dict[Label, str] = {}
        self._resumes: list[str] = []
        self._exit, self._suspend, self._status = fn.label(), fn.label(), Variable(fn, I32)
        self._limit = self.field(Core.LIMIT, PTR)
        self._streaming = self.field(Core.STREAMING).ne(0)
        self._words = self.field(Core.ARGUMENTS, PTR)
        self._spare = fn.alloca(I64, align=8)  # stands in for an element outside its argument
        defers = any(isinstance(statement, Settle) for statement in walk(program.body))
        self._pending = PendingCopies(self) if defers else None
        lasting = [loop for loop in walk(program.body) if isinstance(loop, Fused) and loop.lasts is not False]
        self._resident = {loop: fn.variable(0, I1) for loop in lasting}
        merged = [loop for loop in walk(program.body) if isinstance(loop, Fused) and loop.merge]
        self._run = Run(self, merged) if merged else None
        self._block = fn.variable(self.field(Core.BLOCK))
        self.define(program.block_count, self.field(Core.BLOCKS))
        for index, word in enumerate(program.words):
            self.define(word, fn.load(type_of(word.dtype), self._words + 8 * index, 8))

    def write(self) -> None:
        fn, program = self.fn, self._program
        fixed = program.fixed
        for invariant in invariants(program.body, lambda variable: variable not in fixed):
            self.scalar(invariant)
        # Leading checks of the arguments alone come out the same for every block.
        common = list(itertools.takewhile(lambda statement: _checks_only(statement, fixed), program.body))
        self._body(common)
        head, prologue, start = fn.label(), fn.label(), fn.label()
        fn.place(head)
        self.define(program.block_index, self._block.get())
        fn.jump(prologue)
        fn.place(start)
        self._body(program.body[len(common) :])
        self._block.set(self._block.get() + 1)
        with fn.if_(self._block.get() < self.field(Core.STOP), likely=True):
            self.set_field(Core.BLOCK, self._block.get())
            self._poll()
            fn.jump(head)
        self.leave(Status.DONE)

        fn.place(prologue)
        if self._pending:
            self._pending.clear()
        for variable in self.variables.values():
            variable.set(0)
        if self._resumes:
            fn.jump_if(self.field(Core.RESUME).eq(0), start)
            for variable, slot in self._frame():
                variable.set(fn.load(variable.type, slot))
            for number, label in enumerate(self._resumes, 1):
                fn.jump_if(self.field(Core.RESUME).eq(number), label)
        fn.jump(start)

        fn.place(self._suspend)
        for variable, slot in self._frame() if self._resumes else ():
            fn.store(variable.get(), slot)
        fn.place(self._exit)
        if self._run:
            self._run.flush()
        self._fence()
        fn.ret(self._status.get())

    def _frame(self) -> Iterator[tuple[Variable, Value]]:
        for place, variable in enumerate(self.variables.values()):
            yield variable, self.memory + (self.unit.layout.frame + 8 * place)

    def _fence(self) -> None:
        """Makes streamed stores visible to other cores."""
        if self.unit.target.is_x86:
            with self.fn.if_(self._streaming):
                self.fn.call(VOID, "llvm.x86.sse.sfence")

    def leave(self, status: Operand) -> None:
        self._status.set(status)
        self.fn.jump(self._exit)

    def base(self, span: Span) -> Value:
        if span.space is GM and ops.is_plain(span.argument) and self._program.words:
            return self.fn.cast("inttoptr", self.scalar(self._program.words[span.argument]), PTR)
        return super().base(span)

    def _body(self, body: Body) -> None:
        with self.scope():
            for statement in body:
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
        fn, index = self.fn, self.variable(loop.index)
        is_brief = is_scalar_loop(loop) and ops.lift(loop.trips).high <= MAX_UNPOLLED_TRIPS
        self.unit.module.has_scalar_loops |= (
            is_brief
            and ops.lift(loop.trips).high > _FEW_TRIPS
            and any(isinstance(statement, Load | Store) and not statement.checked for statement in loop.body)
        )
        if any(isinstance(statement, Wait) for statement in walk(loop.body)):
            self.forget()
        else:
            for invariant in invariants(loop.body, defined_in(loop).__contains__, loop.trips):
                self.scalar(invariant)
        index.set(0)
        with fn.loop() as (_, done), self.scope():
            if loop.trips is not None:
                fn.jump_if(index.get() >= self.scalar(loop.trips), done)
            self._body(loop.body)
            index.set(fn.binary("add nsw", index.get(), 1))
            if not is_brief:
                self._poll()

    def _poll(self) -> None:
        is_called = self.fn.load(I64, self._limit, 8, "monotonic") < self._block.get()
        with self.if_(is_called, False), self.if_(self.fn.call(I1, self.field(Core.POLL, PTR), self.core)):
            self.leave(Status.CANCELLED)

    # Scalars

    @_statement.register
    def _(self, check: Check) -> None:
        with self.if_(~self.scalar(check.condition), likely=False):
            self.report(code_of(check), [self.word(value) for value in check.values], warn=check.lenient)
            if not check.lenient:
                self.leave(Status.FAULTED)
            elif self._run:
                self._run.flush()  # so that this block is never skipped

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

    @_statement.register
    def _(self, wait: Wait) -> None:
        fn, resume, over = self.fn, self.fn.label(), self.fn.label()
        self._resumes.append(resume)
        for status in (Status.WAITING, Status.STUCK):
            value = fn.cast("sext", fn.load(I32, self._element(wait, wait.src, 0), 4, "acquire"), I64)
            fn.jump_if((value >= self.scalar(wait.low)) & (value <= self.scalar(wait.high)), over)
            self.report(code_of(wait, DEADLOCK), [])
            self.set_field(Core.RESUME, len(self._resumes))
            self._status.set(status)
            fn.jump(self._suspend)
            fn.place(resume if status is Status.WAITING else over)
            self.forget()

    # Vectors

    @_statement.register
    def _(self, fused: Fused) -> None:
        run = self._run if fused.merge else None
        with self.fn.if_else(run.admits(fused) if run else self.scalar(fused.guard), likely=True) as otherwise:
            if run:
                with self.scope():
                    run.extend(fused)
            elif fused.lasts is not False:
                with self.if_(~self._resident[fused].get()):
                    write_fused(self, fused, self._streaming, self._pending)
                    self._resident[fused].set(self.scalar(fused.lasts))
            elif fused.stores or fused.reductions:
                with self.scope():
                    write_fused(self, fused, self._streaming, self._pending)
            otherwise()
            self.is_fallback = True
            self._body(fused.staged)
            self.is_fallback = False

    @_statement.register
    def _(self, flush: Flush) -> None:
        assert self._run
        self._run.flush()

    @_statement.register
    def _(self, skip: Skip) -> None:
        assert self._run
        digest = hashlib.sha256(format_program(self._program, exact=True).encode(errors="surrogatepass")).digest()
        self._run.skip(skip, self._block, int.from_bytes(digest[:8], "little"))

    @_statement.register
    def _(self, settle: Settle) -> None:
        assert self._pending
        self._pending.settle(self.scalar(settle.span.lower), self.scalar(settle.span.upper), settle.overwritten)

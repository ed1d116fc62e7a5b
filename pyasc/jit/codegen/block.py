"""The function that runs blocks, one after the other."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from ...ir.expr import Expr, variables_in
from ...ir.faults import DEADLOCK, code_of
from ...ir.nests import Once
from ...ir.program import Program
from ...ir.statements import Check, Statement, Wait, parts, walk
from ..abi import ENTRY, Core, Status
from ..llvm.builder import I1, I32, I64, PTR, Operand, Value, Variable
from .context import Unit
from .hoisting import invariants
from .statements import BodyWriter, Frame
from .timers import Timers


def _checks_only(statement: Statement, fixed: set[Expr]) -> bool:
    return isinstance(statement, Check) and not variables_in(parts(statement), fixed)


class BlockWriter(BodyWriter):
    """A block that has to wait saves its variables in its memory and returns. It resumes where it left off."""

    def __init__(self, unit: Unit, program: Program) -> None:
        fn, shared = unit.module.function(ENTRY, I32, [PTR], exported=True), Frame(program)
        super().__init__(unit, fn, program, shared, fn.alloca(f"[{shared.nbytes} x i8]", align=8))
        self._resumes: list[str] = []
        self._exit, self._suspend, self._status = fn.label(), fn.label(), Variable(fn, I32)
        self._is_done = {once: fn.variable(0, I1) for once in walk(program.body) if isinstance(once, Once)}

    def write(self) -> None:
        fn, program, shared = self.fn, self._program, self._shared
        fixed, timers = program.fixed, Timers(fn, self._frame + shared.counters)
        entered = timers.start(shared.slots) if shared.slots else None
        for invariant in invariants(program.body, lambda variable: variable not in fixed):
            self.scalar(invariant)
        # Leading checks of the arguments alone come out the same for every block.
        common = list(itertools.takewhile(lambda statement: _checks_only(statement, fixed), program.body))
        self._body(common)
        head, prologue, start = fn.label(), fn.label(), fn.label()
        fn.place(head)
        self.define(program.block_index, block := self.field(Core.BLOCK))
        fn.jump(prologue)
        fn.place(start)
        self._body(program.body[len(common) :])
        with fn.if_(block + 1 < self.field(Core.STOP), likely=True):
            self.set_field(Core.BLOCK, block + 1)
            self._poll(block + 1)
            fn.jump(head)
        self.leave(Status.DONE)

        fn.place(prologue)
        for variable in self.variables.values():
            variable.set(0)
        if self._resumes:
            with fn.if_(self.field(Core.RESUME).ne(0)):
                for variable, slot in self._saved():
                    variable.set(fn.load(variable.type, slot))
                for number, label in enumerate(self._resumes, 1):
                    fn.jump_if(self.field(Core.RESUME).eq(number), label)
        self._lazy.clear()
        fn.fill(self._frame, 0, shared.counters)
        fn.jump(start)

        fn.place(self._suspend)
        for variable, slot in self._saved() if self._resumes else ():
            fn.store(variable.get(), slot)
        fn.place(self._exit)
        if entered is not None:
            timers.hand_in(entered, shared.slots)
        self._fence()
        fn.ret(self._status.get())

    def _saved(self) -> Iterator[tuple[Variable, Value]]:
        layout = self.unit.layout
        for place, expr in enumerate(expr for expr in (*self.variables, *self._shared.offsets) if expr in layout.saved):
            yield self.variable(expr), self.memory + (layout.frame + 8 * place)

    def leave(self, status: Operand) -> None:
        self._status.set(status)
        self.fn.jump(self._exit)

    def _write(self, statement: Statement) -> None:
        if isinstance(statement, Once):
            self._once(statement)
        elif isinstance(statement, Wait):
            self._wait(statement)
        else:
            super()._write(statement)

    def _once(self, once: Once) -> None:
        with self.if_(~self._is_done[once].get()):
            self._body(once.body)
            self._is_done[once].set(self.scalar(once.condition))

    def _wait(self, wait: Wait) -> None:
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

"""What every generated function needs: its core, its memory, scalar values and a way to report faults."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from ...chip.table import GM_PADDING_BYTES
from ...ir import ops
from ...ir.expr import Expr, Scalar, Var, postorder
from ...ir.memory import GM, SHARED, Span
from ..abi import FAULT_VALUES, Core, MemoryMap, Status
from ..llvm.builder import I32, I64, PTR, VOID, Function, Module, Operand, Value, Variable
from ..llvm.target import Target
from . import instructions
from .legalize import legalize_node


@dataclass
class Unit:
    """The module being written, and the functions that its statements share."""

    module: Module
    target: Target
    layout: MemoryMap
    strict: bool
    usual_calls: set[Hashable] = field(default_factory=set)  # the rest only run when a guard fails
    _shared: dict[Hashable, Function] = field(default_factory=dict)
    _unwritten: list[tuple[Function, Callable[[Context], None]]] = field(default_factory=list)

    def shared(
        self, key: Hashable, name: str, parameters: Sequence[str], write: Callable[[Context], None], cold: bool = False
    ) -> Function:
        """A function of the core and the parameters, which returns a `Status`. `finish` writes it, once."""
        if key not in self._shared:
            fn = self.module.function(
                f"{name}{len(self._shared)}", I32, [PTR, *parameters], attributes="noinline" + " cold optnone" * cold
            )
            self._shared[key] = fn
            self._unwritten.append((fn, write))
        return self._shared[key]

    def finish(self) -> None:
        for fn, write in self._unwritten:  # which grows meanwhile
            write(Context(self, fn))
            fn.ret(Status.DONE)


class Context:
    """One function being written. Its first argument is the core."""

    def __init__(self, unit: Unit, fn: Function) -> None:
        self.unit, self.fn, self.core = unit, fn, fn.arguments[0]
        self.memory = self.field(Core.MEMORY, PTR)
        self.is_fallback = False  # whether the code being written runs only when a guard fails
        self.variables: dict[Expr, Variable] = {}
        self._fixed: dict[Expr, Value] = {}
        self._values: dict[Expr, Value] = {}

    def field(self, index: int, type_: str = I64) -> Value:
        return self.fn.load(type_, self.core + 8 * index, 8)

    def set_field(self, index: int, value: Operand) -> None:
        self.fn.store(value, self.core + 8 * index, 8)

    def leave(self, status: Operand) -> None:
        self.fn.ret(status)

    # Scalars

    def define(self, variable: Expr, value: Value) -> None:
        """For a value that is available everywhere in the function."""
        self._fixed[variable] = value

    def variable(self, variable: Expr) -> Variable:
        if variable not in self.variables:
            self.variables[variable] = Variable(self.fn, instructions.type_of(variable.dtype))
        return self.variables[variable]

    def _read(self, variable: Expr) -> Value:
        return self.variable(variable).get()

    def scalar(self, value: Scalar) -> Value:
        """Computes whatever part of the value is not at hand already."""
        root = ops.lift(value)
        for expr in postorder([root], self._values):
            if expr.op == "const":
                self._values[expr] = instructions.constant(self.fn, expr)
            elif isinstance(expr, Var):
                self._values[expr] = self._fixed[expr] if expr in self._fixed else self._read(expr)
            elif expr.op == "word":
                self._values[expr] = self.fn.load(
                    I64, self.field(Core.ARGUMENTS, PTR) + self._values[expr.args[0]] * 8, 8
                )
            elif (legal := legalize_node(expr, expr.args, self.unit.target)) is not expr:
                self._values[expr] = self.scalar(legal)
            else:
                self._values[expr] = instructions.lower(self.fn, expr, [self._values[arg] for arg in expr.args])
        return self._values[root]

    def word(self, value: Scalar) -> Value:
        """An int64, float64 or bool as 64 bits."""
        is_float = ops.dtype_of(value).kind == "f"
        return self.fn.cast("bitcast" if is_float else "zext", self.scalar(value), I64)

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Around code that may not run: what it computes is not at hand afterwards."""
        known = len(self._values)
        values = self._values
        yield
        if values is not self._values:
            self._values = {}
        while len(self._values) > known:
            self._values.popitem()

    def forget(self) -> None:
        self._values = {}

    @contextmanager
    def if_(self, condition: Scalar | Value, likely: bool | None = None) -> Iterator[None]:
        with self.fn.if_(condition if isinstance(condition, Value) else self.scalar(condition), likely), self.scope():
            yield

    @contextmanager
    def rows(self, lengths: Sequence[Scalar]) -> Iterator[list[Value]]:
        """Nested loops over the lengths."""
        if not lengths:
            yield []
            return
        with self.fn.range(0, self.scalar(lengths[0])) as index, self.scope(), self.rows(lengths[1:]) as inner:
            yield [index, *inner]

    # Memory

    def base(self, span: Span) -> Value:
        """The pointer that the span's address counts from."""
        if span.space is GM:
            return self.fn.load(PTR, self.field(Core.ARGUMENTS, PTR) + self.scalar(8 * span.argument), 8)
        if span.space is SHARED:
            return self.field(Core.SHARED, PTR)
        return self.memory + self.scalar(self.unit.layout.offsets[span.space] + span.displacement)

    def pointer(self, span: Span) -> Value:
        return self.base(span) + self.scalar(span.address)

    def row_offset(self, strides: Sequence[Scalar], row: Sequence[Value]) -> Value:
        offset = self.fn.value(0)
        for stride, index in zip(strides, row, strict=True):
            offset += index * self.scalar(stride)
        return offset

    # Faults

    def report(self, code: Operand, values: Sequence[Operand], warn: bool = False) -> None:
        """Records a fault for the launcher, or logs it as a warning."""
        self.set_field(Core.FAULT_CODE, code)
        for index, value in enumerate(values):
            self.set_field(Core.FAULT_VALUE + index, value)
        if warn:
            self.log(code, self.core + 8 * Core.FAULT_VALUE, 8 * FAULT_VALUES, once=True)

    def log(self, code: Operand, data: Value, nbytes: Operand, once: bool = False) -> None:
        self.fn.call(VOID, self.field(Core.LOG, PTR), self.core, code, data, nbytes, int(once))

    def fault(self, code: Operand, values: Sequence[Operand]) -> None:
        self.report(code, values)
        self.leave(Status.FAULTED)

    def call(self, function: Function, *arguments: Operand) -> None:
        """Calls a shared function, and passes on its fault."""
        with self.fn.if_(self.fn.call(I32, function, self.core, *arguments).ne(Status.DONE), likely=False):
            self.leave(Status.FAULTED)

    def outside(self, code: Operand, span: Span, begin: Operand, end: Operand) -> None:
        """For bytes that are not all in the span's buffer: faults, or goes on if they are padding or the kernel is
        not strict. Only GM accesses must then be clipped."""
        limit = None if span.space is GM else span.space.nbytes
        handler = self.unit.shared(
            ("outside", limit), "outside", [I64] * 6, lambda context: context._judge(limit), cold=True
        )
        self.call(handler, code, begin, end, *map(self.scalar, (span.lower, span.upper, span.argument)))

    def _judge(self, space_bytes: int | None) -> None:
        code, begin, end, lower, upper, _ = self.fn.arguments[1:]
        if space_bytes is None:
            with self.fn.if_((begin >= lower) & (end <= upper + GM_PADDING_BYTES)):
                self.leave(Status.DONE)
        if not self.unit.strict:
            with self.fn.if_((end < IRREGULAR) if space_bytes is None else (begin >= 0) & (end <= space_bytes)):
                self.report(code, self.fn.arguments[2:], warn=True)
                self.leave(Status.DONE)
        self.fault(code, self.fn.arguments[2:])


IRREGULAR = 2**63 - 1  # the end of an access whose shape or strides are beyond reason

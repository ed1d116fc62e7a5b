"""Writes LLVM assembly with structured control flow.

Types are their LLVM spellings. Text is written directly because llvmlite's object model costs several times more per
instruction than LLVM takes to parse it, and compile time is a feature here.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Union

I1, I8, I32, I64, F32, F64, PTR, VOID = "i1", "i8", "i32", "i64", "float", "double", "ptr", "void"
Operand = Union["Value", int, float]
_LONG_FUNCTION = 1500  # lines
_QUICK_TUNING = '"tune-cpu"="generic"'  # scheduling for one CPU takes a sixth of the back end's time


def vector(element: str, width: int) -> str:
    """A vector type, or the element itself for a width of 0."""
    return f"<{width} x {element}>" if width else element


def split(type_: str) -> tuple[str, int]:
    """The inverse of `vector`."""
    if type_[0] != "<":
        return type_, 0
    width, _, element = type_[1:-1].split(" ")
    return element, int(width)


def mangle(type_: str) -> str:
    """A type as the names of intrinsics spell it."""
    element, width = split(type_)
    return (f"v{width}" if width else "") + {F32: "f32", F64: "f64", "half": "f16", PTR: "p0"}.get(element, element)


def _literal(element: str, value: int | float) -> str:
    if element in (F32, F64):
        return "0x" + struct.pack(">d", value).hex()
    if element == PTR:
        return f"inttoptr (i64 {value} to ptr)" if value else "null"
    bits = int(element[1:])
    return str((int(value) + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1))


def _operator(opcode: str, reflected: bool = False) -> Callable[[Value, Operand], Value]:
    def apply(self: Value, other: Operand) -> Value:
        return self.fn.binary(opcode, other, self) if reflected else self.fn.binary(opcode, self, other)

    return apply


class Value:
    """An SSA value or a constant. Its operators are those of signed integers; `pointer + n` moves n bytes."""

    __slots__ = ("fn", "ref", "type")

    def __init__(self, fn: Function, type_: str, ref: str) -> None:
        self.fn, self.type, self.ref = fn, type_, ref

    def __str__(self) -> str:
        return f"{self.type} {self.ref}"

    def __bool__(self) -> bool:
        raise TypeError("an LLVM value has no truth value in Python")

    def __add__(self, other: Operand) -> Value:
        if self.type == PTR:
            return self.fn.op(PTR, f"getelementptr i8, {self}, {self.fn.value(other)}")
        return self.fn.binary("add", self, other)

    def __invert__(self) -> Value:
        return self ^ -1

    __radd__, __sub__, __rsub__ = _operator("add"), _operator("sub"), _operator("sub", reflected=True)
    __mul__, __rmul__, __floordiv__, __mod__ = _operator("mul"), _operator("mul"), _operator("sdiv"), _operator("srem")
    __and__, __or__, __xor__ = _operator("and"), _operator("or"), _operator("xor")
    __lshift__, __rshift__ = _operator("shl"), _operator("ashr")
    __lt__, __le__, __gt__, __ge__ = (_operator(f"icmp s{name}") for name in ("lt", "le", "gt", "ge"))
    eq, ne, below = _operator("icmp eq"), _operator("icmp ne"), _operator("icmp ult")


class Variable:
    """A mutable local, which LLVM turns into registers unless it is given an address."""

    def __init__(self, fn: Function, type_: str, address: Value | None = None) -> None:
        self.type, self.address = type_, fn.alloca(type_) if address is None else address

    def get(self) -> Value:
        return self.address.fn.load(self.type, self.address)

    def set(self, value: Operand) -> None:
        fn = self.address.fn
        fn.store(fn.value(value, self.type), self.address)


class Function:
    """A function being written. Code after a jump or a return is dropped, up to the next label."""

    def __init__(
        self, module: Module, name: str, result: str, parameters: Sequence[str], exported: bool, attributes: str
    ) -> None:
        self.module, self.name, self.result = module, name, result
        self.arguments = [Value(self, type_, f"%a{i}") for i, type_ in enumerate(parameters)]
        self._heading = (
            f"define {'' if exported else 'internal '}{result} @{name}"
            f"({', '.join(map(str, self.arguments))}) nounwind {attributes}"
        )
        self.is_seldom_run = False
        self._entry: list[str] = []
        self._lines: list[str] = []
        self._count = 0
        self._open = True

    @property
    def is_long(self) -> bool:
        """It is then mostly guards and calls, which LLVM takes long over and hardly improves."""
        return len(self._lines) > _LONG_FUNCTION

    def __str__(self) -> str:
        tuning = _QUICK_TUNING * self.is_long
        end = ("ret void" if self.result == VOID else "unreachable") if self._open else ""
        return "\n".join([f"{self._heading} {tuning} {{", *self._entry, *self._lines, end, "}"])

    def emit(self, text: str) -> None:
        if not self._open:
            self.place(self.label())
        self._lines.append(text)

    def op(self, type_: str, text: str) -> Value:
        self._count += 1
        ref = f"%v{self._count}"
        self.emit(f"{ref} = {text}")
        return Value(self, type_, ref)

    def value(self, operand: Operand, type_: str = I64) -> Value:
        """`operand` itself, or a Python number as a constant of `type_` (in every lane of a vector)."""
        if isinstance(operand, Value):
            return operand
        element, width = split(type_)
        literal = _literal(element, operand)
        return Value(self, type_, f"splat ({element} {literal})" if width else literal)

    def constants(self, element: str, values: Sequence[int | float]) -> Value:
        items = ", ".join(f"{element} {_literal(element, value)}" for value in values)
        return Value(self, vector(element, len(values)), f"<{items}>")

    def symbol(self, name: str) -> Value:
        """The address of a function or a global."""
        return Value(self, PTR, f"@{name}")

    def _pair(self, a: Operand, b: Operand) -> tuple[Value, Value]:
        type_ = a.type if isinstance(a, Value) else b.type if isinstance(b, Value) else I64
        return self.value(a, type_), self.value(b, type_)

    def binary(self, opcode: str, a: Operand, b: Operand) -> Value:
        """Any two-operand instruction, such as "fadd" or "fcmp olt"."""
        a, b = self._pair(a, b)
        return self.op(vector(I1, split(a.type)[1]) if "cmp " in opcode else a.type, f"{opcode} {a}, {b.ref}")

    def select(self, condition: Value, a: Operand, b: Operand) -> Value:
        a, b = self._pair(a, b)
        return self.op(a.type, f"select {condition}, {a}, {b}")

    def minimum(self, a: Operand, b: Operand) -> Value:
        return self.intrinsic("smin", *self._pair(a, b))

    def maximum(self, a: Operand, b: Operand) -> Value:
        return self.intrinsic("smax", *self._pair(a, b))

    def digest(self, digest: Value, word: Value) -> Value:
        """A hash of the words so far, with one more."""
        mixed = (digest + word) * 0x2545_F491_4F6C_DD1D
        return mixed ^ self.binary("lshr", mixed, 32)

    def cast(self, opcode: str, value: Value, type_: str) -> Value:
        return value if value.type == type_ else self.op(type_, f"{opcode} {value} to {type_}")

    def splat(self, scalar: Value, width: int) -> Value:
        type_ = vector(scalar.type, width)
        return self.shuffle(self.op(type_, f"insertelement {type_} poison, {scalar}, i32 0"), None, [0] * width)

    def shuffle(self, a: Value, b: Value | None, lanes: Sequence[int]) -> Value:
        return self.op(
            vector(split(a.type)[0], len(lanes)),
            f"shufflevector {a}, {a.type} {'poison' if b is None else b.ref}, {self.constants(I32, lanes)}",
        )

    def extract(self, value: Value, lane: int) -> Value:
        return self.op(split(value.type)[0], f"extractelement {value}, i32 {lane}")

    def alloca(self, type_: str, align: int | None = None) -> Value:
        self._count += 1
        self._entry.append(f"%v{self._count} = alloca {type_}" + (f", align {align}" if align else ""))
        return Value(self, PTR, f"%v{self._count}")

    def variable(self, initial: Operand, type_: str = I64) -> Variable:
        variable = Variable(self, self.value(initial, type_).type)
        variable.set(initial)
        return variable

    def load(self, type_: str, address: Value, align: int = 1, ordering: str = "") -> Value:
        """With an `ordering` such as "acquire" the load is atomic, and `align` must be the type's size."""
        return self.op(type_, f"load {'atomic ' * bool(ordering)}{type_}, {address} {ordering}, align {align}")

    def store(
        self, value: Operand, address: Value, align: int = 1, ordering: str = "", streaming: bool = False
    ) -> None:
        hint = ", !nontemporal !1" if streaming else ""
        self.emit(f"store {'atomic ' * bool(ordering)}{self.value(value)}, {address} {ordering}, align {align}{hint}")

    def call(self, result: str, callee: str | Function | Value, *arguments: Operand) -> Value:
        """Calls a function of this module, a function pointer, or an external symbol by name."""
        values = [self.value(argument) for argument in arguments]
        if isinstance(callee, str):
            self.module.declare(callee, result, [value.type for value in values])
        target = callee.ref if isinstance(callee, Value) else "@" + (callee if isinstance(callee, str) else callee.name)
        text = f"call {result} {target}({', '.join(map(str, values))})"
        if result != VOID:
            return self.op(result, text)
        self.emit(text)
        return Value(self, VOID, "")

    def intrinsic(self, name: str, first: Value, *others: Operand) -> Value:
        """Calls an intrinsic that returns its first argument's type, and is named after it."""
        return self.call(first.type, f"llvm.{name}.{mangle(first.type)}", first, *others)

    def move(self, dst: Value, src: Value, nbytes: Operand) -> None:
        self.call(VOID, "llvm.memmove.p0.p0.i64", dst, src, nbytes, self.value(0, I1))

    def fill(self, dst: Value, byte: int, nbytes: Operand) -> None:
        self.call(VOID, "llvm.memset.p0.i64", dst, self.value(byte, I8), nbytes, self.value(0, I1))

    def prefetch(self, address: Value, soon: bool = True) -> None:
        """A hint, which cannot fault. What is not needed `soon` stops at the second-level cache."""
        self.call(VOID, "llvm.prefetch.p0", address, *[self.value(flag, I32) for flag in (0, 3 if soon else 2, 1)])

    def label(self) -> str:
        self._count += 1
        return f"b{self._count}"

    def place(self, label: str) -> None:
        """Starts the block `label`, falling through into it."""
        self.jump(label)
        self._lines.append(f"{label}:")
        self._open = True

    def terminate(self, text: str) -> None:
        if self._open:
            self._lines.append(text)
        self._open = False

    def jump(self, label: str) -> None:
        self.terminate(f"br label %{label}")

    def branch(self, condition: Value, then: str, otherwise: str, likely: bool | None = None) -> None:
        weights = {None: "", True: ", !prof !2", False: ", !prof !3"}[likely]
        self.terminate(f"br {condition}, label %{then}, label %{otherwise}{weights}")

    def jump_if(self, condition: Value, label: str, likely: bool | None = None) -> None:
        following = self.label()
        self.branch(condition, label, following, likely)
        self.place(following)

    def ret(self, value: Operand | None = None) -> None:
        self.terminate("ret void" if value is None else f"ret {self.value(value, self.result)}")

    @contextmanager
    def if_(self, condition: Value, likely: bool | None = None) -> Iterator[None]:
        then, end = self.label(), self.label()
        self.branch(condition, then, end, likely)
        self.place(then)
        yield
        self.place(end)

    @contextmanager
    def if_else(self, condition: Value, likely: bool | None = None) -> Iterator[Callable[[], None]]:
        """`with fn.if_else(c) as otherwise:` runs what follows `otherwise()` when `c` is false."""
        then, other, end = self.label(), self.label(), self.label()

        def otherwise() -> None:
            self.jump(end)
            self.place(other)

        self.branch(condition, then, other, likely)
        self.place(then)
        yield otherwise
        self.place(end)

    @contextmanager
    def loop(self) -> Iterator[tuple[str, str]]:
        """An endless loop. Gives the labels that continue it and that leave it."""
        head, end = self.label(), self.label()
        self.place(head)
        yield head, end
        self.jump(head)
        self.place(end)

    @contextmanager
    def range(self, start: Operand, stop: Operand, step: Operand = 1) -> Iterator[Value]:
        """A counted loop with a positive step."""
        counter = self.variable(start)
        body, end = self.label(), self.label()
        self.branch(self.binary("icmp slt", start, stop), body, end)
        self.place(body)
        index = counter.get()
        yield index
        following = self.binary("add nsw", index, step)
        counter.set(following)
        self.branch(following < stop, body, end)
        self.place(end)


class Module:
    def __init__(self) -> None:
        self.functions: list[Function] = []
        self.has_scalar_loops = False  # which are worth LLVM's whole pipeline, with its vectorizer
        self._globals: dict[str, str] = {}

    def function(
        self, name: str, result: str, parameters: Sequence[str], exported: bool = False, attributes: str = ""
    ) -> Function:
        self.functions.append(Function(self, name, result, parameters, exported, attributes))
        return self.functions[-1]

    def declare(self, name: str, result: str, parameters: Sequence[str]) -> None:
        self._globals.setdefault(name, f"declare {result} @{name}({', '.join(parameters)})")

    def define(self, name: str, text: str) -> None:
        """Adds a global, such as `define("count", "internal global i64 0")`."""
        self._globals[name] = f"@{name} = {text}"

    def __str__(self) -> str:
        metadata = [
            "!1 = !{i32 1}",
            '!2 = !{!"branch_weights", i32 2000, i32 1}',
            '!3 = !{!"branch_weights", i32 1, i32 2000}',
        ]
        return "\n".join([*self._globals.values(), *map(str, self.functions), *metadata])

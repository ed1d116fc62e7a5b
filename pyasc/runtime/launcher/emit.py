"""Shorthand for writing the launcher: routines, structures, atomics and a few calls into C."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from ...jit.llvm import target
from ...jit.llvm.builder import F64, I1, I32, I64, PTR, VOID, Function, Module, Operand, Value
from .structs import Pool, Settings

Struct = type[ctypes.Structure]
MICROSECOND, MILLISECOND = 1000, 1000_000


class Ref(Value):
    """A pointer to a structure. Reading and assigning its attributes loads and stores the fields."""

    __slots__ = ("_struct",)
    _struct: Struct

    def __init__(self, struct: Struct, pointer: Value) -> None:
        for name, value in (("_struct", struct), ("fn", pointer.fn), ("type", PTR), ("ref", pointer.ref)):
            object.__setattr__(self, name, value)

    def at(self, field: str) -> Value:
        """The address of a field."""
        return self + int(getattr(self._struct, field).offset)

    def _ctype(self, field: str) -> Any:
        return next(entry[1] for entry in self._struct._fields_ if entry[0] == field)

    def _type(self, field: str) -> str:
        return {ctypes.c_int64: I64, ctypes.c_double: F64}.get(self._ctype(field), PTR)

    def __getattr__(self, field: str) -> Any:
        ctype = self._ctype(field)
        if issubclass(ctype, ctypes.Structure | ctypes.Array):
            value = self.at(field)
        else:
            value = self.fn.load(self._type(field), self.at(field), 8)
        struct = getattr(ctype, "_type_", ctype)
        return Ref(struct, value) if isinstance(struct, type) and issubclass(struct, ctypes.Structure) else value

    def __setattr__(self, field: str, value: Operand) -> None:
        self.fn.store(self.fn.value(value, self._type(field)), self.at(field), 8)

    def __getitem__(self, index: Operand) -> Ref:
        return Ref(self._struct, self + index * ctypes.sizeof(self._struct))

    def clear(self) -> None:
        self.fn.fill(self, 0, ctypes.sizeof(self._struct))

    def acquire(self, field: str, ordering: str = "acquire") -> Value:
        return self.fn.load(self._type(field), self.at(field), 8, ordering)

    def release(self, field: str, value: Operand, ordering: str = "release") -> None:
        self.fn.store(self.fn.value(value, self._type(field)), self.at(field), 8, ordering)

    def update(self, operation: str, field: str, value: Operand) -> Value:
        """An atomic "add", "xchg", "min" and so on. Gives the old value."""
        return self.fn.op(I64, f"atomicrmw {operation} {self.at(field)}, {self.fn.value(value)} seq_cst")

    def replace(self, field: str, old: Operand, new: Operand) -> Value:
        """Compare and swap. Gives whether it swapped."""
        fn = self.fn
        pair = fn.op("{i64, i1}", f"cmpxchg {self.at(field)}, {fn.value(old)}, {fn.value(new)} seq_cst seq_cst")
        return fn.op(I1, f"extractvalue {pair}, 1")


class Routine:
    """A native function, written into a module when first used. Calling this object emits a call."""

    def __init__(
        self, body: Callable[..., None], result: str, parameters: tuple[str | Struct, ...], attributes: str
    ) -> None:
        self._attributes = attributes
        self._body, self._result, self._parameters = body, result, parameters
        self._types = [parameter if isinstance(parameter, str) else PTR for parameter in parameters]
        self.name = f"pyasc_{body.__name__}"

    def define(self, module: Module, exported: bool = False) -> Function:
        for function in module.functions:
            if function.name == self.name:
                return function
        fn = module.function(self.name, self._result, self._types, exported, self._attributes)
        self._body(
            fn,
            *(
                value if isinstance(kind, str) else Ref(kind, value)
                for kind, value in zip(self._parameters, fn.arguments, strict=True)
            ),
        )
        return fn

    def address(self, fn: Function) -> Value:
        return fn.symbol(self.define(fn.module).name)

    def __call__(self, fn: Function, *arguments: Operand) -> Value:
        values = [fn.value(argument, type_) for argument, type_ in zip(arguments, self._types, strict=True)]
        return fn.call(self._result, self.define(fn.module), *values)


def routine(
    result: str, *parameters: str | Struct, hot: bool = False, inline: bool = False
) -> Callable[[Callable[..., None]], Routine]:
    """Declares a routine. A structure among the parameters stands for a pointer to it.

    Only those of a short, warm launch are `hot` or `inline`. They are optimized, which triples their compile time.
    """
    attributes = "alwaysinline" if inline else "" if hot else "noinline optnone"
    return lambda body: Routine(body, result, parameters, attributes)


def _global(fn: Function, name: str, struct: Struct) -> Ref:
    fn.module.define(name, f"global [{ctypes.sizeof(struct)} x i8] zeroinitializer, align 128")
    return Ref(struct, fn.symbol(name))


def the_pool(fn: Function) -> Ref:
    return _global(fn, "pyasc_pool", Pool)


def the_settings(fn: Function) -> Ref:
    return _global(fn, "pyasc_settings", Settings)


def local(fn: Function, struct: Struct) -> Ref:
    """An uninitialized structure on the stack."""
    return Ref(struct, fn.alloca(f"[{ctypes.sizeof(struct)} x i8]", 16))


def null(fn: Function) -> Value:
    return fn.value(0, PTR)


def word(array: Value, index: Operand, type_: str = I64) -> Value:
    return array.fn.load(type_, array + index * 8, 8)


def set_word(array: Value, index: Operand, value: Operand) -> None:
    array.fn.store(value, array + index * 8, 8)


def return_if(condition: Value, value: Operand | None = None) -> None:
    with condition.fn.if_(condition):
        condition.fn.ret(value)


@routine(I64, hot=True)
def now(fn: Function) -> None:
    """Monotonic nanoseconds."""
    time = fn.alloca("[2 x i64]")
    fn.call(I32, "clock_gettime", fn.cast("trunc", the_settings(fn).clock, I32), time)
    fn.ret(word(time, 0) * 1000_000_000 + word(time, 1))


@contextmanager
def spinning(fn: Function, nanoseconds: Operand) -> Iterator[str]:
    """Repeats the body, at least once, until the time is up. Gives the label that leaves the loop."""
    deadline = now(fn) + nanoseconds
    with fn.loop() as (_, end):
        yield end
        fn.jump_if(now(fn) >= deadline, end)
        if target.host().is_x86:
            fn.call(VOID, "llvm.x86.sse2.pause")


@contextmanager
def locked(holder: Ref) -> Iterator[None]:
    """Holds the structure's `lock` word, for a few instructions. The body must not jump out."""
    fn = holder.fn
    with fn.loop() as (_, end):
        fn.jump_if(holder.replace("lock", 0, 1), end)
        fn.call(I32, "sched_yield")
    yield
    holder.release("lock", 0)


@routine(PTR)
def new_bell(fn: Function) -> None:
    """A lock that starts out held, so that one thread can wait until another rings it. Null if there is no memory."""
    bell = fn.call(PTR, "PyThread_allocate_lock")
    with fn.if_(bell.ne(0)):
        await_bell(bell, 0)
    fn.ret(bell)


def ring(bell: Value) -> None:
    bell.fn.call(VOID, "PyThread_release_lock", bell)


def await_bell(bell: Value, nanoseconds: int | None = None) -> Value:
    """Gives whether it rang in time."""
    fn = bell.fn
    timeout = -1 if nanoseconds is None else nanoseconds // MICROSECOND
    return fn.call(I32, "PyThread_acquire_lock_timed", bell, timeout, fn.value(0, I32)).eq(1)


@routine(I64, PTR, PTR)
def start_thread(fn: Function, body: Value, argument: Value) -> None:
    """Gives the new thread's identity, or 0. CPython's own call for this needs the GIL."""
    thread = fn.alloca(I64)
    return_if(fn.call(I32, "pthread_create", thread, null(fn), body, argument).ne(0), 0)
    fn.call(I32, "pthread_detach", word(thread, 0))
    fn.ret(word(thread, 0))


@contextmanager
def without_gil(fn: Function) -> Iterator[Value]:
    """Gives the thread state. The body must not jump out."""
    state = fn.call(PTR, "PyEval_SaveThread")
    yield state
    fn.call(VOID, "PyEval_RestoreThread", state)


def class_of(value: Value) -> Value:
    return word(value, 1, PTR)


def is_a(value: Value, builtin: str) -> Value:
    value.fn.module.define(builtin, "external global i8")
    return class_of(value).eq(value.fn.symbol(builtin))


def item(sequence: Value, index: Value | int) -> Value:
    """Of a tuple that is known to be long enough."""
    return word(sequence, the_settings(sequence.fn).first_item + index, PTR)


def length_of(sequence: Value) -> Value:
    """Of a tuple or a list."""
    return word(sequence, 2)


def keep(value: Value) -> Value:
    value.fn.call(VOID, "Py_IncRef", value)
    return value


def drop(value: Value) -> None:
    """Gives up a reference, which may be null."""
    value.fn.call(VOID, "Py_DecRef", value)


@routine(VOID, PTR, I64, hot=True)
def drop_all(fn: Function, objects: Value, count: Value) -> None:
    with fn.range(0, count) as i:
        drop(word(objects, i, PTR))


def text(fn: Function, content: str) -> Value:
    """A C string."""
    fn.module.define(f"text.{content}", f'private constant [{len(content) + 1} x i8] c"{content}\\00"')
    return fn.symbol(f"text.{content}")


def interned(fn: Function, name: str) -> Value:
    """A Python string, made on first use and never freed."""
    fn.module.define(f"name.{name}", "internal global ptr null")
    cell = fn.symbol(f"name.{name}")
    with fn.if_(fn.load(PTR, cell, 8).eq(0), likely=False):
        fn.store(fn.call(PTR, "PyUnicode_InternFromString", text(fn, name)), cell, 8)
    return fn.load(PTR, cell, 8)


def call_method(holder: Value, name: str, *arguments: Value) -> Value:
    """Gives a new reference, or null with an exception set."""
    fn = holder.fn
    vector = fn.alloca(f"[{1 + len(arguments)} x ptr]")
    for index, argument in enumerate((holder, *arguments)):
        set_word(vector, index, argument)
    return fn.call(PTR, "PyObject_VectorcallMethod", interned(fn, name), vector, 1 + len(arguments), null(fn))


@routine(PTR, PTR, PTR, PTR, I64, PTR)
def pass_on(fn: Function, holder: Value, name: Value, arguments: Value, count: Value, keywords: Value) -> None:
    """Calls a method with the arguments and the keywords that a Python function was given."""
    total = fn.variable(count)
    with fn.if_(keywords.ne(0)):
        total.set(count + length_of(keywords))
    vector = fn.op(PTR, f"alloca ptr, {total.get() + 1}")
    set_word(vector, 0, holder)
    fn.move(vector + 8, arguments, 8 * total.get())
    fn.ret(fn.call(PTR, "PyObject_VectorcallMethod", name, vector, count + 1, keywords))


def singleton(fn: Function, name: str) -> Value:
    """Python's "None" or "False"."""
    fn.module.define(f"_Py_{name}Struct", "external global i8")
    return fn.symbol(f"_Py_{name}Struct")

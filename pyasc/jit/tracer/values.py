"""Python's object protocols (calls, attributes, items, operators, truth) on values that may be run-time ones."""

from __future__ import annotations

import ast
import contextlib
import contextvars
import copy
import dataclasses
import enum
import functools
import itertools
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, MappingView, Sequence
from types import FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

from ...errors import CompileError, Frame
from ...ir import ops
from ...ir.expr import Expr, NotConstant, Scalar
from ...ir.signature import Options
from ...language.builder import Mutable, require
from ...language.scalars import checked_index
from ...language.spelling import missing_attribute
from . import replacements, source
from .arithmetic import Arithmetic, native
from .flow import ITEM_STEPS, Flow, LimitError
from .heap import CONTAINERS, UNBOUND
from .host_reads import HostReads
from .merging import Choice, is_number
from .replacements import Range
from .scopes import Function, Scope
from .text import Text, has_fields

MAX_DEPTH = 100
MAX_UNROLL = 16384
_COPY_STEPS = 1 / 2048  # for each item of a sequence that Python copies
_PYTHON = Arithmetic()
# Methods of containers that move their members about without looking into them.
_SHALLOW_METHODS = ("append", "clear", "copy", "extend", "get", "insert", "items", "keys", "pop", "update", "values")


def _class_attribute(cls: type, name: str) -> Any:
    return next((vars(base)[name] for base in cls.__mro__ if name in vars(base)), None)


def _is_inlined(function: Any) -> bool:
    return isinstance(function, Function) or source.is_traced(function)


def _is_new(result: Any, function: Any) -> bool:
    """Whether a native call has just made its result, which kernel code might change."""
    if isinstance(result, (*CONTAINERS, SimpleNamespace, Iterator)):
        name = getattr(function, "__name__", "")
        return type(result) is function or name in ("copy", "deepcopy", "sorted", "iter", "asdict")
    return (function is copy.copy or function is copy.deepcopy) and not source.is_native(type(result).__module__)


def constant_key(key: Any) -> Any:
    if any(isinstance(part, Expr) for part in (key if isinstance(key, tuple) else (key,))):
        raise CompileError("a key that is only known at run time can only look up or replace an entry of a dict")
    return key


class Values(Flow):
    def __init__(self, options: Options, features: set[str], arithmetic: Arithmetic) -> None:
        super().__init__(options, features)
        self.reads = HostReads(self.heap)
        self.stack: list[Scope] = []
        self._arithmetic = arithmetic

    @abstractmethod
    def run_body(self, node: source.Definition) -> Any: ...

    @property
    def arithmetic(self) -> Arithmetic:
        return _PYTHON if self.stack and self.stack[-1].is_library else self._arithmetic

    def frames(self) -> tuple[Frame, ...]:
        return tuple(
            [Frame(scope.file, scope.line, scope.function.__name__) for scope in self.stack if not scope.is_library]
        )

    def changing(self, instance: Any, name: str | None) -> None:
        if self.reads.is_hosts(instance) or isinstance(instance, type):
            self.reads.changing(instance, name)
        super().changing(instance, name)

    # Calls

    def function_of(self, function: FunctionType, positional: int) -> Function:
        """The code to inline for a call with this many positional arguments."""
        if not source.is_ours(function.__globals__.get("__name__")):
            self.reads.field(function, "__code__", function.__code__)  # a notebook's autoreload replaces it
            if function.__defaults__ and positional < function.__code__.co_argcount:
                self.reads.field(function, "__defaults__", function.__defaults__)
            if function.__kwdefaults__:
                self.reads.members(self.reads.field(function, "__kwdefaults__", function.__kwdefaults__))
        return Function.of(function)

    def inline(self, function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        if isinstance(function, FunctionType):
            function = self.function_of(function, len(args))
        assert isinstance(function, Function)
        if len(self.stack) >= MAX_DEPTH:
            frames = self.frames()
            raise LimitError(
                f"calls nest more than {MAX_DEPTH} deep: every call is inlined, so a recursion must end "
                "on a compile-time condition",
                frames=frames[:4] + frames[4:][-2:],
            )
        scope = self.heap.created(Scope(function, function.parent, function.node))
        scope.values.update(function.bind(tuple(args), dict(kwargs)))

        def run(exit_: Any) -> Any:
            scope.exit = exit_
            return self.run_body(function.node)

        def finish() -> None:
            scope.finished = not scope.captured

        self.stack.append(scope)
        try:
            return self.scope(run, finish)
        finally:
            self.stack.pop()

    def call(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if isinstance(function, Choice):
            return self.split(function, lambda option: self.call(option, *args, **kwargs))
        if isinstance(function, MethodType) and _is_inlined(function.__func__):
            return self.inline(function.__func__, (function.__self__, *args), kwargs)
        if _is_inlined(function):
            return self.inline(function, args, kwargs)
        if isinstance(function, functools.partial):
            self.reads.members(function.keywords)
            return self.call(function.func, *function.args, *args, **{**function.keywords, **kwargs})
        if isinstance(function, type) and not source.is_native(function.__module__):
            return self._instantiate(function, args, kwargs)
        if not isinstance(function, type | FunctionType | MethodType):
            if method := self.special(function, "call"):
                return method(*args, **kwargs)
            if hasattr(function, "__wrapped__"):  # a kernel, or a function behind functools.cache
                return self.call(function.__wrapped__, *args, **kwargs)
        return self._call_natively(function, args, kwargs)

    def _call_natively(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        for key, value in itertools.chain(enumerate(args), kwargs.items()):
            if isinstance(value, Choice):

                def use(option: Any, key: Any = key) -> Any:
                    if isinstance(key, str):
                        return self._call_natively(function, args, {**kwargs, key: option})
                    return self._call_natively(function, (*args[:key], option, *args[key + 1 :]), kwargs)

                return self.split(value, use)
        if replacement := replacements.replacement(function):
            if not replacements.reads_through_tracer(function):
                self.reads.whole(*args, *kwargs.values())
            return replacement(self, *args, **kwargs)
        owner = getattr(function, "__self__", None)
        if type(owner) in CONTAINERS and function.__name__ in _SHALLOW_METHODS:
            for container in (owner, *(args if function.__name__ in ("extend", "update") else ())):
                self.reads.members(container)
        else:
            self.reads.native_call(function, (*args, *kwargs.values()))
        if isinstance(owner, CONTAINERS):
            if isinstance(owner, dict | set) and args:
                if function.__name__ == "get":
                    return self._by_key(owner, args[0], lambda key: function(key, *args[1:]))
                constant_key(args[0])
            self.changing(owner, None)
        if isinstance(owner, str) and function.__name__ == "format" and has_fields(*args, *kwargs.values()):
            return Text.formatted(owner, *args, **kwargs)
        if not callable(function):
            raise CompileError(f"{function!r} cannot be called")
        result = function(*args, **kwargs)
        return self.heap.created(result) if _is_new(result, function) else result

    def _instantiate(self, cls: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        initializer = self.attribute(cls, "__init__")
        self.reads.construction(cls, (*args, *kwargs.values()), _is_inlined(initializer))
        if _is_inlined(initializer):
            instance = self.heap.created(cls.__new__(cls))
            self.inline(initializer, (instance, *args), kwargs)
        elif dataclasses.is_dataclass(cls) and _is_inlined(finish := getattr(cls, "__post_init__", None)):
            # The generated __init__ would run __post_init__ as plain Python, so it runs on a stand-in.
            extra: list[Any] = []
            stand_in = type("Fields", (), {"__post_init__": lambda _, *values: extra.extend(values)})()
            initializer(stand_in, *args, **kwargs)
            instance = self.heap.created(object.__new__(cls))  # type: ignore[arg-type]
            for name, value in vars(stand_in).items():
                object.__setattr__(instance, name, value)
            self.reads.behaviour(instance, "__post_init__")
            self.inline(finish, (instance, *extra), {})  # type: ignore[arg-type]
        else:
            instance = cls(*args, **kwargs)
            if not isinstance(instance, tuple | enum.Enum):
                self.heap.created(instance)
        return instance

    def special(self, value: Any, name: str) -> Callable[..., Any] | None:
        """A special method that must be inlined, such as a user's `__add__`."""
        method: Any = getattr(type(value), f"__{name}__", None)
        is_inlined = _is_inlined(method)
        if is_inlined or self.reads.is_hosts(value):  # its class may gain the method later
            self.reads.behaviour(value, f"__{name}__")
        return (lambda *args, **kwargs: self.inline(method, (value, *args), kwargs)) if is_inlined else None

    # Attributes

    def attribute(self, value: Any, name: str) -> Any:
        if isinstance(value, Choice):
            return self.split(value, lambda option: self.attribute(option, name))
        if isinstance(value, Expr):
            return getattr(value, name) if self.stack[-1].is_library else self.arithmetic.attribute(value, name)
        if not isinstance(value, ModuleType):
            is_proxy = type(value) is super
            descriptor = (
                getattr(super(value.__thisclass__, value.__self_class__), name, None)
                if is_proxy
                else _class_attribute(type(value), name)
            )
            if is_proxy:
                bases = value.__self_class__.__mro__
                self.reads.definition(bases[bases.index(value.__thisclass__) + 1 :], name)
            getter: Any = getattr(descriptor, "fget", None) or getattr(descriptor, "func", None)
            is_lazy = isinstance(descriptor, functools.cached_property) and not self._is_cached(value, name)
            if (is_lazy or isinstance(descriptor, property)) and _is_inlined(getter):
                self.reads.behaviour(value, name)
                return self.inline(getter, (value.__self__ if is_proxy else value,), {})
        try:
            result = getattr(value, name)
        except AttributeError:
            self.unbound_reads += 1
            raise CompileError(missing_attribute(value, name)) from None
        self.reads.attribute(value, name, result)
        return self.bound(result, name)

    def _is_cached(self, holder: Any, name: str) -> bool:
        """Python fills a `cached_property` of the host's, as it would in the simulator, unless that is device code."""
        if self.reads.is_hosts(holder):
            if not any(location.holder is holder for location in self.heap.touched):
                with contextlib.suppress(Exception):
                    contextvars.Context().run(getattr, holder, name)
            self.reads.entry(vars(holder), name)
        return name in getattr(holder, "__dict__", ())

    def set_attribute(self, target: Any, name: str, value: Any) -> None:
        if isinstance(target, Choice):
            self.split(target, lambda option: self.set_attribute(option, name, value))
        elif isinstance(target, Expr | ModuleType):
            raise CompileError(f"'{name}' cannot be assigned here: globals and scalars' attributes are constants")
        elif _is_inlined(setter := getattr(_class_attribute(type(target), name), "fset", None)):
            self.reads.behaviour(target, name)
            self.inline(setter, (target, value), {})  # type: ignore[arg-type]
        else:
            if isinstance(target, Mutable):
                self.reads.whole(value)
            elif source.is_traced(type(target).__setattr__) or hasattr(
                _class_attribute(type(target), name), "__set_name__"
            ):
                self.reads.whole(target, _class_attribute(type(target), name), value)
            self.changing(target, name)
            setattr(target, name, value)

    # Items

    def item(self, container: Any, index: Any) -> Any:
        if isinstance(container, Choice) or isinstance(index, Choice):
            return self.split(container, lambda option: self.split(index, lambda key: self.item(option, key)))
        if method := self.special(container, "getitem"):
            return method(index)
        self.reads.item(container, index)
        if isinstance(container, range | Range) and ops.is_scalar(index):
            return container.start + container.step * checked_index(index, self.call(len, container))
        if ops.is_scalar(index) and (isinstance(container, tuple | list) or hasattr(container, "__array_interface__")):
            index = checked_index(index, len(container))
            if isinstance(index, Expr):
                return self.among(index, self.sequence(container), lambda option: option)
        if isinstance(container, Mapping):
            return self._by_key(container, index, container.__getitem__, must_exist=True)
        is_copy = isinstance(container, list) and isinstance(index, slice)
        return self.heap.created(container[index]) if is_copy else container[index]

    def _by_key(self, mapping: Any, key: Any, use: Callable[[Any], Any], must_exist: bool = False) -> Any:
        """`use` of the mapping's own key that equals `key`, or of one that it lacks."""
        if not isinstance(key, Expr):
            return use(constant_key(key))
        keys = [known for known in mapping if ops.is_scalar(known)]
        place: Scalar = len(keys)
        for number, known in enumerate(keys):
            place = ops.select(key == known, number, place)
        if must_exist:
            require(place < len(keys), "index-out-of-range", "this dict has no key {}", key)
        return self.among(place, keys if must_exist else [*keys, UNBOUND], use)

    def set_item(self, container: Any, index: Any, value: Any) -> None:
        if isinstance(container, Choice):
            self.split(container, lambda option: self.set_item(option, index, value))
            return
        if method := self.special(container, "setitem"):
            method(index, value)
            return
        self.reads.whole(index)
        self.reads.members(container)
        if (
            isinstance(container, list)
            and ops.is_scalar(index)
            and isinstance(index := checked_index(index, len(container)), Expr)
        ):
            self._set_at_run_time(container, index, value)
        elif isinstance(container, dict) and isinstance(index, Expr):
            self._by_key(container, index, lambda key: self.set_item(container, key, value), must_exist=True)
        elif hasattr(container, "__array_interface__") or isinstance(container, bytearray):
            raise CompileError("this array is a compile-time constant: pass it to the kernel as an argument")
        else:
            if isinstance(container, CONTAINERS):
                self.changing(container, None)
            container[constant_key(index) if isinstance(container, dict) else index] = value

    def _set_at_run_time(self, items: list[Any], index: Expr, value: Any) -> None:
        if not all(map(is_number, (value, *items))):
            self.among(index, range(len(items)), lambda place: self.set_item(items, place, value))
            return

        # Numbers have no identity, so each merges alone. Merging the whole list for each place is quadratic.
        def merged(place: int, old: Scalar) -> Scalar:
            return self.branch(index == place, lambda: value, lambda: old)

        new = [*itertools.starmap(merged, enumerate(items))]
        self.changing(items, None)
        items[:] = new

    def sequence(self, value: Any) -> tuple[Any, ...]:
        """The items of something that is iterated over at compile time."""
        if isinstance(value, Choice):
            items = self.split(value, self.sequence)
            if isinstance(items, Choice):
                raise CompileError("the length of this sequence is only known at run time")
            return items  # type: ignore[no-any-return]
        if isinstance(value, Expr | Range):
            raise NotConstant(
                "only a for statement can go over a run-time range, and nothing can go over a number: "
                "comprehensions, zip, enumerate and unpacking need compile-time sequences"
            )
        if method := self.special(value, "iter"):
            value = method()
        if not isinstance(value, MappingView) or self.reads.is_hosts(value):
            self.reads.members(value)
        items = tuple(itertools.islice(value, MAX_UNROLL + 1))
        if len(items) > MAX_UNROLL:
            raise LimitError(f"this would unroll more than {MAX_UNROLL} times: loop over range(...) instead")
        self.spend(len(items) * ITEM_STEPS)
        return items

    # Operators

    def truth(self, value: Any) -> Scalar:
        if isinstance(value, Choice):
            return self.split(value, self.truth)
        method = self.special(value, "bool") or self.special(value, "len")
        if not method and (hasattr(type(value), "__bool__") or hasattr(type(value), "__len__")):
            self.reads.members(value)
        return ops.truth(method() if method else value)

    def binary(self, name: str, a: Any, b: Any) -> Any:
        if ops.is_scalar(a) and ops.is_scalar(b):
            self.widening(a, b)
            return self.arithmetic.binary(name, a, b)
        if isinstance(a, Choice) or isinstance(b, Choice):
            return self.split(a, lambda left: self.split(b, lambda right: self.binary(name, left, right)))
        for method, other in ((self.special(a, name), b), (self.special(b, f"r{name}"), a)):
            if method and (result := method(other)) is not NotImplemented:
                return result
        are_alike = any(isinstance(a, kind) and isinstance(b, kind) for kind in (tuple, list))
        if name == "add" and are_alike:  # joining looks into no item
            self.reads.members(a)
            self.reads.members(b)
            self.spend((len(a) + len(b)) * _COPY_STEPS)
        else:
            self.reads.whole(a, b)
        if name == "mod" and isinstance(a, str) and has_fields(*(values := b if isinstance(b, tuple) else (b,))):
            return Text.interpolated(a, values)
        if name in ("eq", "ne") and are_alike and len(a) == len(b):
            equal = ops.all_of(*[self.truth(self.binary("eq", *pair)) for pair in zip(a, b, strict=True)])
            return equal if name == "eq" else ops.not_(equal)
        result = native(name)(a, b)
        return self.heap.created(result) if isinstance(result, list) else result

    def compare(self, operator: ast.cmpop, a: Any, b: Any, name: str) -> Any:
        if name:
            return self.binary(name, a, b)
        if isinstance(a, Choice) or isinstance(b, Choice):
            return self.split(a, lambda left: self.split(b, lambda right: self.compare(operator, left, right, name)))
        if isinstance(operator, ast.Is | ast.IsNot):
            is_flag = all(ops.is_scalar(value) and ops.dtype_of(value).kind == "b" for value in (a, b))
            holds = ops.eq(a, b) if is_flag else a is b
        elif method := self.special(b, "contains"):
            holds = self.truth(method(a))
        elif isinstance(b, range | Range) and ops.is_scalar(a):
            holds = Range(b.start, b.stop, b.step).includes(a)
        elif isinstance(a, Expr) or isinstance(b, tuple | list):
            holds = ops.any_of(*[a is item or self.truth(self.binary("eq", a, item)) for item in self.sequence(b)])
        else:
            self.reads.whole(a, None if isinstance(b, dict | set) else b)  # only those compare nothing but keys
            self.reads.members(b)
            holds = a in b
        return holds if isinstance(operator, ast.Is | ast.In) else ops.not_(holds)

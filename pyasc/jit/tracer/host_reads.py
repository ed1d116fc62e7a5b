"""Fills a `Watch` with all that a trace learns from the host's objects.

An object is the host's once the trace has *reached* it, from a global, a closure, a default or a constant argument.
The tracer reports the attributes and items that it reads itself. Code that it does not follow may read anything, so
what that is given is watched `whole`. Whatever fits no rule here leaves the watch incomplete.
"""

from __future__ import annotations

import abc
import builtins
import dataclasses
import enum
import functools
import operator
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, MappingView
from types import (
    BuiltinFunctionType,
    FunctionType,
    MappingProxyType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any

import numpy as np

from ...ir.dtypes import DType
from ...ir.expr import Expr, Var
from ...language.builder import Mutable
from ..watch import MISSING, Opaque, Watch, is_buffer, members, snapshot
from . import purity, source
from .heap import CONTAINERS, Heap, Mark, attribute_names
from .merging import Choice

_ATOMS = frozenset({type(None), type(...), bool, int, float, complex, str, bytes, range, object, DType, Expr, Var})
_FIELD_ACCESSORS = (MemberDescriptorType, type(vars(Mark)["epoch"]))
_VALUES = (int, float, complex, str, bytes, enum.Enum, np.number, np.bool_, np.dtype, np.finfo, np.iinfo)
_COLLECTIONS = (*CONTAINERS, MappingProxyType)
_TRANSPARENT = {object, SimpleNamespace, tuple, frozenset, functools.partial, OrderedDict, defaultdict, *_COLLECTIONS}
_BOUND = (MethodType, BuiltinFunctionType)
_FUNCTION_HOLDERS = {
    staticmethod: "__func__",
    classmethod: "__func__",
    property: "fget",
    functools.cached_property: "func",
}
_CONSTRUCTION = ("__init__", "__post_init__", "__init_subclass__", "__new__")
_HOST_SIDE = ("pyasc.runtime", "pyasc.operators", "pyasc.graphs")  # whose objects and functions have state
_MAX_LOOKUPS = 100_000  # past that, as in a whole library, tracing again is cheaper than watching
_SMALL_ARRAY = 1 << 16  # bytes, up to which one comparison of it all is quicker than one for each element read


def _is_ours(module: str | None) -> bool:
    return module == "pyasc" or source.is_ours(module)


@functools.lru_cache(maxsize=256)
def _is_machinery(cls: type) -> bool:
    """Such as a tensor or a queue. What one that the kernel made holds was watched when it was given that."""
    return _is_ours(cls.__module__) and not issubclass(cls, tuple | Choice)


def _fixed_parts(value: Any) -> Iterable[Any]:
    """What an object holds for good."""
    if isinstance(value, tuple | frozenset):
        return value
    if isinstance(value, slice):
        return value.start, value.stop, value.step
    if isinstance(value, functools.partial):
        return value.func, value.args, value.keywords
    if isinstance(value, _BOUND) and not isinstance(value.__self__, ModuleType):
        return value.__self__, getattr(value, "__func__", None)
    return ()


def _is_settled(value: Any) -> bool:
    """Whether it is one of our own objects, whose attributes users don't assign."""
    cls = type(value)
    is_frozen = getattr(getattr(cls, "__dataclass_params__", None), "frozen", False)
    is_code = callable(value) and not cls.__module__.startswith(_HOST_SIDE)
    return _is_ours(cls.__module__) and (is_frozen or is_code or isinstance(value, enum.Enum | ModuleType))


class HostReads:
    def __init__(self, heap: Heap) -> None:
        self.watch, self._heap = Watch(), heap
        self._hosts: dict[int, Any] = {}
        self._recorded: set[Hashable] = set()
        self._covered: set[int] = set()  # the host's objects that are watched whole
        self._names: set[str] = set()  # that the user's untraced code mentions
        self._namespaces: dict[int, Any] = {}  # the classes and modules in which it may look them up

    @property
    def hosts(self) -> Iterable[Any]:
        return self._hosts.values()

    def is_hosts(self, value: Any) -> bool:
        return id(value) in self._hosts

    def _is_new(self, *key: Hashable) -> bool:
        size = len(self._recorded)
        self._recorded.add(key)
        return len(self._recorded) > size

    def _is_users(self, cls: type) -> bool:
        return not (source.is_native(cls.__module__) or _is_ours(cls.__module__) or self._heap.birth(cls) >= 0)

    def reached(self, value: Any) -> Any:
        pending = [value]
        while pending:
            part = pending.pop()
            if type(part) not in _ATOMS and id(part) not in self._hosts and self._heap.birth(part) < 0:
                self._hosts[id(part)] = part
                pending += _fixed_parts(part)
                if isinstance(part, Mutable) and part.by_value:  # merging paths copies it
                    self.whole(part)
        return value

    # What the tracer reads itself

    def entry(self, mapping: Mapping[Any, Any], key: Hashable, owner: Any = None) -> Any:
        """`owner` identifies a mapping that is made anew each time, as a class's is."""
        value = mapping.get(key, MISSING)
        if self._is_new("entry", id(mapping if owner is None else owner), key):
            self.watch.items.append((mapping, key, value))
            self.reached(value)
        return value

    def field(self, holder: Any, name: str, value: Any) -> Any:
        """An attribute that gives the same object until it is changed."""
        if self._is_new("attribute", id(holder), name):
            self.watch.attributes.append((holder, name, value))
            self.reached(value)
        return value

    def definition(self, bases: Iterable[type], name: str) -> Any:
        """What the first of these classes to have the name holds under it."""
        for base in bases:
            found = self.entry(vars(base), name, base) if self._is_users(base) else vars(base).get(name, MISSING)
            if found is not MISSING:
                return found
        return MISSING

    def _class_of(self, holder: Any) -> None:
        if self.is_hosts(holder) and self._is_users(type(holder)) and not isinstance(holder, tuple | enum.Enum):
            self.field(holder, "__class__", holder.__class__)  # a notebook's autoreload assigns it

    def behaviour(self, holder: Any, name: str) -> Any:
        """What an object's class holds under the name."""
        self._class_of(holder)
        return self.definition(type(holder).__mro__, name)

    def instance_test(self, value: Any, kind: Any) -> None:
        if self.is_hosts(value) and self._is_users(type(value)):
            self._class_of(value)
            # An abstract class goes by what is registered with it, and a protocol by the object's attributes.
            is_abstract = any(isinstance(part, abc.ABCMeta) for part in (kind, *_fixed_parts(kind)))
            if is_abstract and kind not in type(value).__mro__ and self._is_new("instance", id(value), kind):
                self._reading(value, functools.partial(isinstance, value, kind))

    def attribute(self, holder: Any, name: str, value: Any) -> None:
        """`value` is what `getattr` gave, or MISSING."""
        if type(holder) in _ATOMS or (isinstance(holder, tuple) and name in getattr(holder, "_fields", ())):
            return
        if isinstance(holder, type):
            self._class_attribute(holder, name, value)
        elif not self.is_hosts(holder):
            if source.is_traced(type(holder).__getattribute__):
                self.whole(holder)
            elif name not in getattr(holder, "__dict__", ()) and any(map(self._is_users, type(holder).__mro__)):
                self._inherited_attribute(holder, name, value)
        elif ("attribute", id(holder), name) in self._recorded:
            pass
        elif _is_settled(holder):
            self.reached(value)
        elif isinstance(holder, ModuleType) and _is_ours(holder.__name__):
            pass
        elif isinstance(holder, ModuleType) and name in vars(holder):
            self.entry(vars(holder), name)
        elif isinstance(value, _BOUND) and value is not getattr(holder, "__dict__", {}).get(name):
            self._inherited_attribute(holder, name, value)
        else:
            self._read_again(holder, name, value)

    def _class_attribute(self, cls: type, name: str, value: Any) -> None:
        if any(map(self._is_users, cls.__mro__)):
            found = self.definition(cls.__mro__, name)
            is_plain = found is value or isinstance(found, staticmethod | classmethod)
            if self._is_users(cls) and (not is_plain or hasattr(type(cls), "__getattr__")):
                self._read_again(self.reached(cls), name, value)

    def _inherited_attribute(self, holder: Any, name: str, value: Any) -> None:
        found = self.behaviour(holder, name)
        if self.is_hosts(holder) and hasattr(holder, "__dict__"):
            self.entry(vars(holder), name)
        is_computed = hasattr(type(holder), "__getattr__") if found is MISSING else self._is_users(type(found))
        if is_computed and (found is MISSING or found is not value):
            self.whole(holder, *([] if found is MISSING else [found]))

    def _read_again(self, holder: Any, name: str, value: Any) -> None:
        is_stored = name in getattr(holder, "__dict__", ()) or value is MISSING
        if is_stored or (getattr(holder, name, MISSING) is value and not is_buffer(holder)):
            self.field(holder, name, value)
        elif self._is_new("attribute", id(holder), name):
            self._reading(holder, functools.partial(getattr, holder, name))

    def _reading(self, holder: Any, read: Callable[[], Any]) -> None:
        try:
            self.watch.readings.append((read, snapshot(read())))
        except Opaque:
            self.whole(holder)

    def length(self, value: Any) -> None:
        if not is_buffer(value):
            self.members(value)
        elif self.is_hosts(value) and self._is_new("length", id(value)):
            self._reading(value, functools.partial(len, value))

    def item(self, container: Any, index: Any) -> None:
        self.whole(index)
        if type(container) is dict and self.is_hosts(container) and not isinstance(index, Expr):
            if ("members", id(container)) not in self._recorded and isinstance(index, Hashable):
                self.entry(container, index)
        elif is_buffer(container) and type(index) is int and getattr(container, "nbytes", 0) > _SMALL_ARRAY:
            self.length(container)
            is_valid = -len(container) <= index < len(container)
            if is_valid and self.is_hosts(container) and self._is_new("item", id(container), index):
                self._reading(container, functools.partial(operator.getitem, container, index))
        else:
            self.members(container)

    def members(self, value: Any) -> None:
        """Which objects a plain container holds. Anything else is watched whole."""
        if type(value) in CONTAINERS:
            self._members(value)
        elif not isinstance(value, tuple):
            self.whole(value)

    def _members(self, container: Any) -> None:
        if self.is_hosts(container) and self._is_new("members", id(container)):
            self.watch.contents.append((container, held := members(container)))
            self.reached(tuple(held))

    def changing(self, holder: Any, name: str | None) -> None:
        """Kernel code's change may hold on some paths only, so what was there before counts as read."""
        if name is None:
            self._members(holder)
        else:
            self.attribute(holder, name, getattr(holder, name, MISSING))
        self._covered.clear()

    # What other code reads

    def native_call(self, function: Any, arguments: Iterable[Any]) -> None:
        home = purity.home_of(getattr(function, "__func__", function))
        if home.startswith(_HOST_SIDE) and isinstance(function, FunctionType):
            self.watch.is_complete = False
        elif _is_ours(home):
            # Instructions call functions only through the tracer.
            given = [value for value in arguments if not isinstance(value, FunctionType | functools.partial)]
            self.whole(getattr(function, "__self__", None), *given)
        else:
            self.whole(function, *arguments)

    def construction(self, cls: type, arguments: Iterable[Any], is_inlined: bool) -> None:
        """`is_inlined` is about `__init__`. That of a record only stores its arguments and defaults."""
        hooks: list[Any] = [self.definition(cls.__mro__, "__new__"), getattr(type(cls), "__call__", None)]  # noqa: B004
        hooks = [hook for hook in (getattr(hook, "__func__", hook) for hook in hooks) if source.is_traced(hook)]
        if hasattr(cls, "_field_defaults"):
            self.reached(cls.__new__.__defaults__)
            hooks = [hook for hook in hooks if not hook.__code__.co_filename.startswith("<string")]
        elif dataclasses.is_dataclass(cls) and not is_inlined:
            for field in dataclasses.fields(cls):
                self.reached(field.default)
                self.whole(None if field.default_factory is dataclasses.MISSING else field.default_factory)
        elif not is_inlined:
            self.whole(*arguments)
        if hooks:
            self.whole(cls, *hooks, *arguments)

    def whole(self, *values: Any) -> None:
        """Watches all that can be reached from the values."""
        pending, visited = list(values), {}
        while pending and self.watch.is_complete:
            value = pending.pop()
            if type(value) in _ATOMS or id(value) in self._covered or id(value) in visited:
                continue
            if id(value) in self._hosts:
                self._covered.add(id(value))
            elif _is_machinery(type(value)):  # type: ignore[arg-type]
                continue
            visited[id(value)] = value
            try:
                pending += self._parts(value)
            except Exception:  # `Opaque`, or whatever an object raises when it is looked into
                self.watch.is_complete = False

    def _parts(self, value: Any) -> list[Any]:
        """Watches an object's own state, and gives the objects that it leads to. Raises `Opaque`."""
        cls, is_hosts = type(value), self.is_hosts(value)
        if isinstance(value, _FIELD_ACCESSORS):
            return []
        if isinstance(value, Choice):
            return list(value.options)
        if isinstance(value, FunctionType):
            return self._function_parts(value)
        if isinstance(value, ModuleType):
            return [] if _is_ours(value.__name__) or _is_settled(value) else self._looked_up_in(value)
        if isinstance(value, type):
            return self._class_parts(value, _CONSTRUCTION)
        if cls in _FUNCTION_HOLDERS:
            return [getattr(value, _FUNCTION_HOLDERS[cls])]
        if isinstance(value, MethodType | slice):
            return list(_fixed_parts(value))
        if (
            isinstance(value, BuiltinFunctionType | np.ufunc)
            or hasattr(cls, "__get__")
            and hasattr(value, "__objclass__")
        ):
            if not purity.is_pure(value):
                raise Opaque
            return list(_fixed_parts(value))
        if callable(value) and "__wrapped__" in getattr(value, "__dict__", ()):  # a kernel, or behind functools.cache
            return [value.__wrapped__]
        parts = [*_fixed_parts(value), *self._class_parts(cls, ())] if self._is_users(cls) else [*_fixed_parts(value)]
        if isinstance(value, _VALUES) or (cls.__module__ == "torch" and cls.__name__ in ("dtype", "Size")):
            return parts
        if is_buffer(value):
            if is_hosts and self._is_new("bytes", id(value)):
                self.watch.readings.append((lambda: value, snapshot(value)))
            return parts
        if is_hosts and not all(base in _TRANSPARENT or purity.is_written_in_python(base) for base in cls.__mro__):
            raise Opaque
        if isinstance(value, (*_COLLECTIONS, MappingView)):
            self._members(value)
            parts += [*members(value), getattr(value, "default_factory", None) if cls is defaultdict else None]
        if (
            is_hosts
            and not (dataclasses.is_dataclass(value) or _is_ours(cls.__module__))
            and hasattr(value, "__dict__")
        ):
            self._members(self.reached(vars(value)))
        for name in attribute_names(value):
            parts.append(part := getattr(value, name, MISSING))
            if is_hosts:
                self.reached(part) if _is_settled(value) else self.field(value, name, part)
        return parts

    def _class_parts(self, cls: type, also: tuple[str, ...]) -> list[Any]:
        """Python calls special methods unasked. Other attributes matter only if the user's code mentions them."""
        if source.is_native(cls.__module__) and not _is_ours(cls.__module__) and not purity.is_pure(cls):
            raise Opaque
        if not self._is_users(cls) or not self._is_new("class", id(cls), also):
            return []
        special = [
            name
            for base in filter(self._is_users, cls.__mro__)
            for name, found in vars(base).items()
            if name.startswith("__") and (name in also or name not in _CONSTRUCTION)
            if source.is_traced(found.__func__ if isinstance(found, staticmethod | classmethod) else found)
        ]
        return [*(self.definition(cls.__mro__, name) for name in special), *self._looked_up_in(cls)]

    def _function_parts(self, function: FunctionType) -> list[Any]:
        if _is_ours(purity.home_of(function)):
            return []
        code, parts = function.__code__, []
        for cell in function.__closure__ or ():
            try:
                parts.append(self.field(cell, "cell_contents", cell.cell_contents))
            except ValueError:
                raise Opaque from None
        if source.is_native(purity.home_of(function), code.co_filename):
            if not purity.is_pure(function):
                raise Opaque
            return parts
        mentioned = purity.mentions(code)
        if mentioned.imports or len(self._namespaces) * len(self._names) > _MAX_LOOKUPS:
            raise Opaque
        self.field(function, "__code__", code)
        parts += [self.field(function, name, getattr(function, name)) for name in ("__defaults__", "__kwdefaults__")]
        for name in sorted(mentioned.globals):
            found = self.entry(function.__globals__, name)
            parts.append(getattr(builtins, name, None) if found is MISSING and name != "print" else found)
        new, self._names = sorted(mentioned.names - self._names), self._names | mentioned.names
        parts += [self._lookup(namespace, name) for namespace in list(self._namespaces.values()) for name in new]
        return [*parts, *self._looked_up_in(function)]

    def _looked_up_in(self, namespace: Any) -> list[Any]:
        self._namespaces[id(namespace)] = namespace
        return [self._lookup(namespace, name) for name in sorted(self._names)]

    def _lookup(self, namespace: Any, name: str) -> Any:
        if isinstance(namespace, type):
            return self.definition(namespace.__mro__, name) if hasattr(namespace, name) else None
        if name in vars(namespace):
            return self.entry(vars(namespace), name)
        return None if source.is_native(namespace.__name__) else vars(namespace).get("__getattr__")

"""Where a tiling function finds its kernels and helpers, so that a plan ends when one of them is redefined."""

from __future__ import annotations

import contextlib
import functools
import operator
import sys
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

from ..ir.dtypes import DType
from ..jit.tracer.source import is_native, is_ours

_DEEPEST, _MOST_ITEMS, _MOST_VISITS = 16, 256, 10_000
_DATA = (int, float, str, bytes, type(None), DType)


class Origins:
    """The globals, closure variables, attributes and items through which some functions reach anything callable.

    Other values are left out, since a tiling function may well count its calls. It is false if there are none.
    """

    def __init__(self, *functions: Any) -> None:
        self._links: dict[tuple[int, Any], tuple[Callable[[], Any], Any]] = {}  # how to read each, and its value
        self._verdicts: dict[tuple[int, frozenset[str]], tuple[bool, Any]] = {}  # with the value, to keep its id taken
        for function in functions:
            self._reaches_code(function, frozenset(), 0)
        self._verdicts.clear()
        self._checks = list(self._links.values())

    def __bool__(self) -> bool:
        return bool(self._checks)

    def unchanged(self) -> bool:
        try:
            for read, value in self._checks:
                if read() is not value:
                    return False
        except (LookupError, AttributeError, ValueError):  # it was deleted
            return False
        return True

    def _reaches_code(self, value: Any, names: frozenset[str], depth: int) -> bool:
        """`names` are those that the function which has the value might look up in it."""
        if isinstance(value, _DATA):
            return False
        names = _names(value.__code__) if isinstance(value, FunctionType) else names
        key = (id(value), names)
        if key not in self._verdicts:
            self._verdicts[key] = callable(value), value
            has_room = depth < _DEEPEST and len(self._verdicts) < _MOST_VISITS
            if has_room and self._follow(value, names | _names_in_methods(value), depth + 1):
                self._verdicts[key] = True, value
        return self._verdicts[key][0]

    def _follow(self, value: Any, names: frozenset[str], depth: int) -> bool:
        found = [self._reaches_code(part, names, depth) for part in _fixed_parts(value)]
        if isinstance(value, FunctionType) and not _is_library(value):  # a notebook's autoreload replaces its code
            self._links[id(value), "__code__"] = functools.partial(getattr, value, "__code__"), value.__code__
        for get, holder, key in _places(value, names):
            try:
                part = get(holder, key)
            except (LookupError, AttributeError, ValueError):
                continue
            if self._reaches_code(part, names, depth):
                found.append(True)
                if not _is_library(part):
                    self._links[id(holder), key] = functools.partial(get, holder, key), part
        if any(found) and isinstance(value, dict | list):  # a table of kernels may gain one
            self._links[id(value), len] = functools.partial(_has_length, value, len(value)), True
        return any(found)


def _has_length(table: Any, length: int) -> bool:
    return len(table) == length


@functools.lru_cache(maxsize=1024)
def _names(code: CodeType) -> frozenset[str]:
    return frozenset(code.co_names).union(*[_names(inner) for inner in code.co_consts if isinstance(inner, CodeType)])


def _is_library(value: Any) -> bool:
    """Whether it is a module, a class or a function of Python or of an installed package, which nobody redefines."""
    if isinstance(value, FunctionType):
        namespace = value.__globals__  # not its `__module__`, which `functools.wraps` copies
    elif isinstance(value, type):
        namespace = getattr(sys.modules.get(value.__module__), "__dict__", {})
    elif isinstance(value, ModuleType):
        namespace = vars(value)
    else:
        return False
    name, file = namespace.get("__name__"), namespace.get("__file__") or ""
    return is_ours(name) or is_native(name) or "-packages" in file


def _users_classes(value: Any) -> list[type]:
    return [cls for cls in (value if isinstance(value, type) else type(value)).__mro__ if not _is_library(cls)]


def _names_in_methods(value: Any) -> frozenset[str]:
    """What an object's own methods, or the function of a method or of a partial, might look up in its parts."""
    members = [value.func if isinstance(value, functools.partial) else value]
    members += [member for cls in _users_classes(value) for member in vars(cls).values()]
    codes = [function.__code__ for function in map(_unwrapped, members) if isinstance(function, FunctionType)]
    return frozenset(["__init__", "__call__", "__wrapped__"]).union(*map(_names, codes))


def _unwrapped(member: Any) -> Any:
    if isinstance(member, MethodType | staticmethod | classmethod):
        return member.__func__
    return member.fget if isinstance(member, property) else member


def _fixed_parts(value: Any) -> list[Any]:
    if isinstance(value, FunctionType):
        if not _is_library(value):
            return [*(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values()]
        with contextlib.suppress(ValueError):  # its closure may hold the user's function, as a decorator's does
            return [cell.cell_contents for cell in value.__closure__ or ()]
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, staticmethod | classmethod | property):
        return [_unwrapped(value)]
    if isinstance(value, functools.partial):
        return [value.func, *value.args, *value.keywords.values()]
    return list(value[:_MOST_ITEMS]) if isinstance(value, tuple) else []


def _places(value: Any, names: frozenset[str]) -> Iterator[tuple[Callable[[Any, Any], Any], Any, Any]]:
    """How to read each part of the value that can be replaced. Reading one runs none of the user's code."""
    if _is_library(value) or is_ours(type(value).__module__):  # kernels and operators watch for themselves
        return
    if isinstance(value, dict):
        yield from ((dict.get, value, key) for key in list(value)[:_MOST_ITEMS])
    elif isinstance(value, list):
        yield from ((list.__getitem__, value, index) for index in range(min(len(value), _MOST_ITEMS)))
    if isinstance(value, FunctionType):
        yield from ((getattr, cell, "cell_contents") for cell in value.__closure__ or ())
        namespaces: list[Any] = [value.__globals__]
    else:
        namespaces = [getattr(value, "__dict__", {}), *map(vars, _users_classes(value))]
    for namespace in namespaces:
        for name in names:
            if name in namespace:
                is_slot = isinstance(namespace[name], MemberDescriptorType)
                yield (getattr, value, name) if is_slot else (operator.getitem, namespace, name)

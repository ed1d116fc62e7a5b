"""Compile-time constants: how they are marked, and when two are the same."""

from __future__ import annotations

import dataclasses
import enum
import functools
import re
import sys
import types
import typing
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any, Generic, TypeVar

import numpy as np

from ...ir import dtypes
from ...jit.tracer.heap import attribute_names

T = TypeVar("T")
_DOTTED_NAME = re.compile(r"[A-Za-z_][\w.]*")
_FUNCTIONS = (types.FunctionType, types.BuiltinFunctionType, types.MethodType, functools.partial, type)


class ConstExpr(Generic[T]):
    """Marks a compile-time constant: annotate a parameter or a field `ConstExpr[int]`, or pass `ConstExpr(value)`."""

    def __init__(self, value: T) -> None:
        self.value: T = value.value if isinstance(value, ConstExpr) else value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ConstExpr) and constant_key(self.value) == constant_key(other.value)

    def __hash__(self) -> int:
        return hash(constant_key(self.value))

    def __repr__(self) -> str:
        return f"ConstExpr({self.value!r})"


def _resolve(dotted: str, namespace: Mapping[str, Any]) -> Any:
    first, *rest = dotted.split(".")
    return functools.reduce(lambda holder, name: getattr(holder, name, None), rest, namespace.get(first))


def marks_constant(annotation: Any, namespace: Mapping[str, Any]) -> bool:
    """Whether an annotation says ConstExpr. One that is text is read, never evaluated."""
    if isinstance(annotation, typing.ForwardRef):
        annotation = annotation.__forward_arg__
    if isinstance(annotation, str):
        return any(
            name.rpartition(".")[2] == "ConstExpr" or marks_constant(found, {})
            for name in _DOTTED_NAME.findall(annotation)
            for found in [_resolve(name, namespace)]
        )
    origin = typing.get_origin(annotation)
    if origin in (typing.Union, types.UnionType, typing.Annotated):
        return any(marks_constant(part, namespace) for part in typing.get_args(annotation) if not isinstance(part, str))
    cls = origin or annotation
    return isinstance(cls, type) and issubclass(cls, ConstExpr)


@functools.lru_cache(maxsize=1024)
def record_fields(cls: type) -> tuple[tuple[str, bool], ...] | None:
    """For a dataclass or a named tuple: each field's name, and whether it is marked constant."""
    if dataclasses.is_dataclass(cls):
        names = [field.name for field in dataclasses.fields(cls)]
    elif issubclass(cls, tuple) and hasattr(cls, "_fields"):
        names = list(cls._fields)
    else:
        return None
    marked = {}
    for base in reversed(cls.__mro__):
        namespace = getattr(sys.modules.get(base.__module__), "__dict__", {})
        for name, annotation in getattr(base, "__annotations__", {}).items():
            marked[name] = marks_constant(annotation, namespace)
    return tuple((name, marked.get(name, False)) for name in names)


def is_always_constant(value: Any) -> bool:
    return (
        value is None
        or isinstance(value, (str, enum.Enum, np.dtype, dtypes.DType, *_FUNCTIONS))
        or dtypes.find(value) is not None
        or (callable(value) and record_fields(value.__class__) is None)
    )


class _Identity:
    """Stands for an object that has no usable equality, and keeps it alive."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other.value is self.value

    def __hash__(self) -> int:
        return id(self.value)


def _has_extras(value: Any) -> bool:
    """Whether data has attributes beside its fields or items. Only the watch of a trace with it can follow those."""
    cls = type(value)
    if cls.__module__ == "builtins" or isinstance(value, enum.Enum | ConstExpr | functools.partial):
        return False
    fields = {name for name, _ in record_fields(value.__class__) or ()}
    return isinstance(value, defaultdict) or not fields.issuperset(
        [*attribute_names(value), *_loose_defaults(value.__class__)]
    )


@functools.lru_cache(maxsize=1024)
def _loose_defaults(cls: type) -> list[str]:
    """What a mutable dataclass assigns without an annotation, which any instance may override."""
    if not dataclasses.is_dataclass(cls) or cls.__dataclass_params__.frozen:  # type: ignore[attr-defined]
        return []
    return [
        name
        for base in cls.__mro__
        if not base.__module__.startswith("pyasc.")
        for name, value in vars(base).items()
        if not (name.startswith("_") or name in cls.__dataclass_fields__ or hasattr(value, "__get__"))
    ]


def constant_key(value: Any) -> object:
    """Equal only for constants that no kernel can tell apart: not for 1, 1.0 and True, nor for 0.0 and -0.0."""
    cls = type(value)
    if _has_extras(value):
        return _Identity(value)
    if value is None or isinstance(value, int | str | bytes | enum.Enum | np.dtype):
        return cls, value
    if isinstance(value, float | complex | np.generic | np.ndarray):
        array = np.asarray(value)
        return cls, array.dtype, array.shape, array.tobytes()
    fields = record_fields(value.__class__)
    if fields is not None:
        return cls, tuple(constant_key(getattr(value, name, None)) for name, _ in fields)
    if isinstance(value, tuple | list | set | frozenset | dict):
        return cls, tuple(map(constant_key, value.items() if isinstance(value, dict) else value))
    if isinstance(value, functools.partial):
        return cls, constant_key((value.func, value.args, value.keywords))
    if isinstance(value, types.MethodType):
        return cls, constant_key((value.__func__, value.__self__))
    if isinstance(value, range):  # equal ranges may have different bounds
        return cls, value.start, value.stop, value.step
    return (cls, value) if isinstance(value, ConstExpr) else _Identity(value)


def is_compared_by_identity(value: Any) -> bool:
    return isinstance(constant_key(value), _Identity)


def sameness_test(value: Any) -> Callable[[Any], bool]:
    key = constant_key(value)
    return lambda other: constant_key(other) == key

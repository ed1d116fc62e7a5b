"""Turns argument words into what a kernel's parameters hold."""

from __future__ import annotations

from collections.abc import Callable
from itertools import count
from typing import Any, NamedTuple

from ..ir.expr import Scalar
from ..ir.memory import GM, Span
from ..ir.signature import ArgumentType, ArrayType, Constant, ScalarType, Signature
from .tensors import GlobalAddress


class _Recipe(NamedTuple):
    """For a record that a kernel can change, or one that holds such a record."""

    cls: type
    fields: dict[str, Any]


def materialize(
    signature: Signature,
    read: Callable[[int, ScalarType | None], Scalar],
    created: Callable[[Any], Any] = lambda record: record,
) -> Callable[[], dict[str, Any]]:
    """What makes a fresh copy of the arguments, by name. `read(word, type)` gives a scalar, or with no type an array's
    size. Each mutable record passes through `created`, and the copies share all else."""
    words = count()

    def build(kind: ArgumentType) -> Any:
        if isinstance(kind, Constant):
            return kind.value
        if isinstance(kind, ScalarType):
            return read(next(words), kind)
        if isinstance(kind, ArrayType):
            word = next(words)
            return GlobalAddress(Span(GM, 0, 0, read(next(words), None), word, frozenset([word])), kind.dtype)
        fields = {name: build(field) for name, field in kind.fields}
        if issubclass(kind.cls, tuple) and _Recipe not in map(type, fields.values()):
            return tuple.__new__(kind.cls, fields.values())
        return _Recipe(kind.cls, fields)

    def fresh(value: Any) -> Any:
        if type(value) is not _Recipe:
            return value
        cls, values = value.cls, [*map(fresh, value.fields.values())]
        if issubclass(cls, tuple):
            return tuple.__new__(cls, values)
        if cls is list:
            return created(values)
        record = created(object.__new__(cls))
        for name, field in zip(value.fields, values, strict=True):
            object.__setattr__(record, name, field)
        return record

    built = {name: build(kind) for name, kind in signature}
    return lambda: {name: fresh(value) for name, value in built.items()}

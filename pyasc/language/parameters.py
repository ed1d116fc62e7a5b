"""Turns argument words into what a kernel's parameters hold."""

from __future__ import annotations

from collections.abc import Callable
from itertools import count
from typing import Any

from ..ir.expr import Scalar
from ..ir.memory import GM, Span
from ..ir.signature import ArgumentType, ArrayType, Constant, ScalarType, Signature
from .tensors import GlobalAddress


def materialize(
    signature: Signature,
    read: Callable[[int, ScalarType | None], Scalar],
    created: Callable[[Any], Any] = lambda record: record,
) -> dict[str, Any]:
    """A fresh copy of the arguments, by name. `read(word, type)` gives a scalar, or with no type an array's size.
    Each mutable record passes through `created`."""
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
        if issubclass(kind.cls, tuple):
            return tuple.__new__(kind.cls, fields.values())
        if kind.cls is list:
            return created(list(fields.values()))
        record = created(object.__new__(kind.cls))
        for name, value in fields.items():
            object.__setattr__(record, name, value)
        return record

    return {name: build(kind) for name, kind in signature}

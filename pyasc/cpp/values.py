"""Decodes the arguments of a call from C++. One is a plain integer, or a list that starts with the name of a method."""

from __future__ import annotations

import dataclasses
import functools
import struct
import sys
from collections.abc import Callable
from typing import Any

from ..cpp_api import declarations
from ..cpp_api.declarations import plain
from ..cpp_api.records import find
from ..errors import CompileError
from ..ir import dtypes
from ..operators.prototype import snake_case


def lacking(what: str) -> CompileError:
    return CompileError(f"pyasc does not have {what} yet. It is ours to add: please report it")


@functools.cache
def _member(name: str, number: int) -> Any:
    """Python's member of the same name, as some enums are numbered differently there."""
    cls, listed = find(name), declarations.types().get(name)
    if cls is None:
        return number
    names = [key for key, value in getattr(listed, "members", {}).items() if value == number]
    if not names:
        return next((member for member in cls if member.value == number), number)
    if names[0] not in cls.__members__:
        raise lacking(f"{name}::{names[0]}")
    return cls[names[0]]


@functools.cache
def _constructor(name: str) -> Callable[..., Any]:
    """Makes Python's struct from the C++ fields, less those that it has no use for."""
    cls, listed = find(name), declarations.types().get(name)
    if not isinstance(listed, declarations.Struct):
        return cls  # type: ignore[no-any-return]
    if cls is None:
        raise lacking(name)
    if dataclasses.is_dataclass(cls):
        known = {plain(field.name): field.name for field in dataclasses.fields(cls)}
        names = [known.get(plain(field)) for field in listed.python_names]
    else:
        names = [snake_case(field) for field in listed.python_names]
    return lambda *values: cls(**{name: value for name, value in zip(names, values) if name})


@functools.cache
def _method(tag: str) -> str:
    return sys.intern(f"_{tag}")  # or each look-up would miss the class's cache


class Values:
    """What needs no block. `Block` adds tensors, pointers and objects."""

    def decode(self, items: Any) -> list[Any]:
        return [item if type(item) is int else getattr(self, _method(item[0]))(*item[1:]) for item in items]

    _bool = staticmethod(bool)
    _bytes = staticmethod(bytes.fromhex)
    _dtype = staticmethod(functools.cache(dtypes.as_dtype))
    _enum = staticmethod(_member)

    def _none(self) -> None:
        return None

    def _float(self, bits: int) -> float:
        return struct.unpack("d", struct.pack("Q", bits))[0]  # type: ignore[no-any-return]

    def _text(self, digits: str) -> str:
        return bytes.fromhex(digits).decode(errors="replace")

    def _tuple(self, *items: Any) -> tuple[Any, ...]:
        return tuple(self.decode(items))

    def _struct(self, name: str, *fields: Any) -> Any:
        return _constructor(name)(*self.decode(fields))

    def _pattern(self, name: str) -> Any:
        return find("Pattern").Reduce[name]

    def _pointer(self, dtype: str, address: int) -> Any:
        return address


decode = Values().decode

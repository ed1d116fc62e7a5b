"""An operator's attributes: the arguments that are not tensors."""

from __future__ import annotations

import dataclasses
import inspect
import numbers
import types
import typing
from typing import Any

import numpy as np

from ..ir import dtypes
from .specs import is_integer, plain_integer

REQUIRED: Any = inspect.Parameter.empty
_SCALARS = (bool, int, float, str, dtypes.DType)


def alternatives(kind: Any) -> tuple[Any, ...]:
    """The members of a union, or else the one type."""
    return typing.get_args(kind) if typing.get_origin(kind) in (types.UnionType, typing.Union) else (kind,)


def item_type(kind: Any) -> Any:
    """`int` for `list[int]`, and None for what is no list."""
    return typing.get_args(kind)[0] if typing.get_origin(kind) is list else None


def type_name(kind: Any) -> str:
    names = (
        f"list[{type_name(item_type(member))}]" if item_type(member) else member.__name__
        for member in alternatives(kind)
    )
    return " | ".join(names).replace("NoneType", "None")


def _is_supported(kind: Any) -> bool:
    return _is_supported(item_type(kind)) if item_type(kind) else kind in _SCALARS


def _convert(kind: Any, value: Any) -> Any:
    """`value` in the one hashable form that host functions see. Raises `TypeError` if it is not of this kind."""
    if item_type(kind):
        items = value.tolist() if isinstance(value, np.ndarray) else value
        items = items if isinstance(items, (tuple, list, range)) else (items,)
        return tuple(_convert(item_type(kind), item) for item in items)
    if kind is bool and isinstance(value, (bool, np.bool_)):
        return bool(value)
    if kind is int and is_integer(value):
        return plain_integer(value)
    if kind is float and isinstance(value, numbers.Real) and not isinstance(value, bool):
        return float(value)
    if kind is str and isinstance(value, str):
        return str(value)
    if kind is dtypes.DType and dtypes.find(value) is not None:
        return dtypes.find(value)
    if kind is types.NoneType and value is None:
        return None
    raise TypeError


@dataclasses.dataclass(frozen=True)
class Attr:
    """An attribute. It is required unless it has a `default`.

    `type` is `bool`, `int`, `float`, `str`, `pyasc.DType`, a list such as `list[int]` or `list[list[int]]`, or a union
    such as `list[int] | None`. Host functions get a list as a tuple, and a lone item counts as a list of one.
    """

    name: str
    type: Any
    default: Any = REQUIRED

    def __post_init__(self) -> None:
        if not all(kind is types.NoneType or _is_supported(kind) for kind in alternatives(self.type)):
            raise ValueError(
                f"attribute {self.name} cannot have the type {self.type!r}: use bool, int, float, str, "
                "pyasc.DType, a list of those such as list[int], or a union"
            )
        if self.default is None:
            object.__setattr__(self, "type", self.type | None)
        elif self.default is not REQUIRED:
            convert(self, self.default)


def convert(attr: Attr, value: Any) -> Any:
    """Checks a caller's value for an attribute. Raises `ValueError`."""
    if value is REQUIRED:
        raise ValueError(f"the attribute {attr.name} is required")
    for kind in alternatives(attr.type):
        try:
            return _convert(kind, value)
        except (TypeError, OverflowError):
            continue
    raise ValueError(f"{attr.name} must be {type_name(attr.type)}, not {value!r}")

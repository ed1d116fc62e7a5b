"""Dtypes and values as C++ text."""

from __future__ import annotations

from typing import Any

from ..ir import dtypes
from ..ir.dtypes import DType

_IRREGULAR = {"float16": "half", "float32": "float", "float64": "double", "bool": "bool", "int4": "AscendC::int4b_t"}


def type_name(dtype: DType) -> str:
    return _IRREGULAR.get(dtype.name, f"{dtype.name}_t")


def as_cpp(value: Any) -> str:
    """A macro's value or a template argument: a dtype, a number, or C++ itself. None is 1, as with a bare `-D`."""
    if isinstance(value, str):
        return value
    if (dtype := dtypes.find(value)) is not None:
        return type_name(dtype)
    if value is None:
        return "1"
    return str(int(value) if isinstance(value, int) and not isinstance(value, bool) else value).lower()

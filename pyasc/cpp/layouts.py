"""The layouts of a loaded kernel's parameters and structs, from its debug information, and Python's values in them.

A type is a list: ["number", dtype name], ["pointer", target or None], ["array", type, length], or
["struct", name, size, {field: [offset, type]}].
"""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ..cpp_api.declarations import plain
from ..errors import LaunchError
from ..ir import dtypes
from . import compiler

Type = list[Any]
_RECORD = re.compile(r"^ <(\d+)><(\w+)>: Abbrev Number: \d+ \(DW_TAG_(\w+)\)\n((?:    <.*\n)*)", re.MULTILINE)
_ATTRIBUTE = re.compile(r"DW_AT_(\w+) *: (?:\(ind[^)]*\): )?(.*)")
_AGGREGATES = ("structure_type", "class_type", "union_type")
_HALVES = {"Float16<10>": "float16", "Float16<7>": "bfloat16"}


class _Record:
    def __init__(self, tag: str, text: str) -> None:
        self.tag, self._text = tag, text
        self.children: list[_Record] = []

    def get(self, name: str, default: str = "") -> str:
        return dict(_ATTRIBUTE.findall(self._text)).get(name, default)  # type: ignore[no-any-return]


def describe(unit: str) -> dict[str, Any]:
    """The entry's `parameters` as (offset, type), the `tilings` that its macros read, and its other `structs`."""
    records: dict[str, _Record] = {}
    parents: list[_Record] = []
    at_top: list[_Record] = []
    for depth, offset, tag, text in _RECORD.findall(
        compiler.run([compiler.tool("readelf"), "--debug-dump=info", unit])
    ):
        parents[int(depth) :] = [record := _Record(tag, text)]
        records[f"<0x{offset}>"] = record
        if len(parents) > 1:
            parents[-2].children.append(record)
        if tag in _AGGREGATES and len(parents) > 1 and parents[1].get("name") not in ("std", "pyasc", "__gnu_cxx"):
            at_top.append(record)

    def type_of(record: _Record | None, follows: bool = True) -> Any:
        if record is None:
            return None
        name, size, inner = record.get("name"), int(record.get("byte_size", "0"), 0), records.get(record.get("type"))
        if record.tag == "base_type":
            encoding = record.get("encoding")
            family = "float" if "float" in encoding else "uint" if "unsigned" in encoding else "int"
            return ["number", "bool" if "boolean" in encoding else f"{family}{8 * size}"]
        if record.tag == "pointer_type":
            return ["pointer", type_of(inner, False) if follows else None]
        if record.tag == "array_type":
            kind = type_of(inner, False)
            for axis in reversed(record.children):
                kind = ["array", kind, int(axis.get("count", "0"), 0) or int(axis.get("upper_bound", "-1"), 0) + 1]
            return kind
        if record.tag not in _AGGREGATES:
            return type_of(inner, follows) if inner or not size else ["number", f"int{8 * size}"]
        if name in _HALVES:
            return ["number", _HALVES[name]]
        fields = {}
        for member in record.children:
            if member.tag in ("member", "inheritance") and not member.get("declaration") and not member.get("bit_size"):
                offset = int(member.get("data_member_location", "0"), 0)
                kind = type_of(records.get(member.get("type")), follows and name.startswith(("Arguments<", "Loaded<")))
                parts = {member.get("name"): [0, kind]} if member.get("name") else kind[3]
                fields.update({field: [offset + start, part] for field, (start, part) in parts.items()})
        return ["struct", name, size, fields]

    def named(prefix: str) -> list[_Record]:
        return [it for it in records.values() if it.tag == "structure_type" and it.get("name").startswith(prefix)]

    parameters, start = [], 0
    left = type_of(named("Loaded<")[0])[3]["arguments"][1]
    size = left[2]
    while "first" in left[3]:
        parameters.append([start + left[3]["first"][0], left[3]["first"][1]])
        start, left = start + left[3]["rest"][0], left[3]["rest"][1]
    tilings = [
        type_of(records.get(c.get("type")))
        for it in named("Tiling<")
        for c in it.children
        if c.tag.startswith("template")
    ]
    structs = [kind for kind in map(type_of, at_top) if kind[0] == "struct" and kind[3]]
    return {"parameters": parameters, "size": size, "tilings": tilings, "structs": structs}


def fields_of(value: Any) -> dict[str, Any] | None:
    """Those of a dict, a dataclass or a named tuple."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return dict(value) if isinstance(value, Mapping) else value._asdict() if hasattr(value, "_asdict") else None


def _field(kind: Type, name: str, is_ours: bool) -> str | None:
    """Only our own structs, such as `TCubeTiling`, have two spellings."""
    return name if name in kind[3] else next((it for it in kind[3] if is_ours and plain(it) == plain(name)), None)


def best_struct(candidates: list[Type], value: Any) -> Type | None:
    """The one with most of the value's fields, and then with the fewest others."""
    names = list(fields_of(value) or ())

    def rank(kind: Type) -> tuple[int, int]:
        return sum(_field(kind, str(name), True) is None for name in names), len(kind[3])

    return min(candidates, key=rank, default=None)


def _number(value: Any, dtype: dtypes.DType, path: str) -> bytes:
    if isinstance(value, np.generic):
        value = value.item()
    if dtype.kind == "f" and (isinstance(value, float) or (isinstance(value, int) and value.bit_length() < 1024)):
        with np.errstate(over="ignore"):
            return np.array(float(value), dtype.dtype).tobytes()
    if not isinstance(value, int) or dtype.kind == "f":
        raise LaunchError(f"argument '{path}' is {dtype} in C++, so it cannot be {value!r:.60}")
    if not dtype.limits[0] <= value <= dtype.limits[1]:
        raise LaunchError(f"argument '{path}' is {dtype} in C++, which cannot hold {value}")
    return int(value).to_bytes(dtype.itemsize, "little", signed=dtype.kind == "i")


def size_of(kind: Type) -> int:
    if kind[0] == "number":
        return dtypes.as_dtype(kind[1]).itemsize
    return 8 if kind[0] == "pointer" else kind[2] * (size_of(kind[1]) if kind[0] == "array" else 1)  # type: ignore[no-any-return]


def pack(value: Any, kind: Type, path: str, address_of: Callable[[Any, Type | None, str], int]) -> bytes:
    """The value's bytes. What it leaves out is zero. `address_of(value, target, path)` serves pointers."""
    if kind[0] == "number":
        return _number(value, dtypes.as_dtype(kind[1]), path)
    if kind[0] == "pointer":
        return address_of(value, kind[1], path).to_bytes(8, "little")
    if kind[0] == "array":
        if not isinstance(value, list | tuple | np.ndarray) or len(value) > kind[2]:
            raise LaunchError(f"argument '{path}' is an array in C++: pass a list of up to {kind[2]} items")
        items = [pack(item, kind[1], f"{path}[{index}]", address_of) for index, item in enumerate(value)]
        return b"".join(items).ljust(size_of(kind), b"\0")
    fields, data = fields_of(value), bytearray(kind[2])
    if fields is None and isinstance(value, tuple | list) and len(value) <= len(kind[3]):
        fields = dict(zip(kind[3], value))
    if fields is None:
        raise LaunchError(f"argument '{path}' is a {kind[1]} in C++: pass a dict or a dataclass of its fields")
    for name, item in fields.items():
        field = _field(kind, str(name), type(value).__module__.startswith("pyasc."))
        if field is None:
            raise LaunchError(
                f"argument '{path}' has the field {name!r}, but those of {kind[1]} are {', '.join(kind[3])}"
            )
        offset, inner = kind[3][field]
        data[offset : offset + size_of(inner)] = pack(item, inner, f"{path}.{name}", address_of)
    return bytes(data)

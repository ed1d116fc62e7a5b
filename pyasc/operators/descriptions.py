"""The vocabulary that msopgen's and ATC's JSON share, and the reader of msopgen's operator descriptions."""

from __future__ import annotations

import contextlib
import json
import keyword
import os
from typing import Any

from ..ir import dtypes
from . import attributes, fields
from .attributes import REQUIRED, Attr
from .fields import Field
from .prototype import RESERVED_NAMES, Input, Output, Prototype, is_name

_MAX_NAME = 100  # file names are made from them
_DTYPES = {
    dtype.name: dtype
    for dtype in (
        dtypes.float16,
        dtypes.float32,
        dtypes.float64,
        dtypes.bfloat16,
        dtypes.int8,
        dtypes.int16,
        dtypes.int32,
        dtypes.int64,
        dtypes.uint8,
        dtypes.uint16,
        dtypes.uint32,
        dtypes.uint64,
        dtypes.bool_,
    )
}
_DTYPE_ALIASES = {
    "fp16": "float16",
    "half": "float16",
    "fp32": "float32",
    "float": "float32",
    "bf16": "bfloat16",
    "double": "float64",
    "fp64": "float64",
}
_ATTR_TYPES = {
    "int": int,
    "float": float,
    "bool": bool,
    "string": str,
    "str": str,
    "type": dtypes.DType,
    "data_type": dtypes.DType,
    "list_int": list[int],
    "list_float": list[float],
    "list_bool": list[bool],
    "list_string": list[str],
    "list_str": list[str],
    "list_list_int": list[list[int]],
}


def word(field: Field) -> str:
    """A keyword, whose letter case and surrounding space don't matter."""
    return field.expect(str).strip().lower()


def name_of(field: Field) -> str:
    name = field.expect(str).strip()
    if not is_name(name) or len(name) > _MAX_NAME:
        raise field.mismatch(f"a name of up to {_MAX_NAME} ASCII letters, digits and '_' that starts with a letter")
    return name


def parameter_name(field: Field) -> str:
    """A name that Python reserves, such as `lambda`, gets an underscore."""
    name = name_of(field)
    return f"{name}_" if keyword.iskeyword(name) or name in RESERVED_NAMES else name


def dtype_of(field: Field) -> dtypes.DType:
    name = word(field).removeprefix("dt_")
    dtype = _DTYPES.get(_DTYPE_ALIASES.get(name, name))
    if dtype is None:
        raise field.mismatch(f"a supported dtype ({', '.join(_DTYPES)})")
    return dtype


def format_of(field: Field) -> str:
    return name_of(field).upper().removeprefix("FORMAT_")


def attr_type(field: Field) -> Any:
    wanted = word(field).replace("_", "")
    for name, kind in _ATTR_TYPES.items():
        if name.replace("_", "") == wanted:
            return kind
    raise field.mismatch(f"an attribute type ({', '.join(_ATTR_TYPES)})")


def _from_text(text: str, kind: Any) -> Any:
    """A number, boolean or list that was written as a string. What is none of those stays as it is."""
    with contextlib.suppress(ValueError, RecursionError):
        if kind in (int, float):
            return kind(text)
        if attributes.item_type(kind) is str:
            return json.loads(text)
        literal = text.strip().lower().translate(str.maketrans("{}()", "[][]"))
        return json.loads(literal if literal.startswith("[") or kind is bool else f"[{literal}]")
    return text


def attr_value(attr: Attr, field: Field) -> Any:
    value = field.value
    if attr.type is dtypes.DType:
        return dtype_of(field)
    if isinstance(value, str) and attr.type is not str:
        value = _from_text(value, attr.type)
    if attr.type is bool and value in (0, 1):
        value = bool(value)
    with field.blamed():
        return attributes.convert(attr, value)


def _listed(field: Field) -> list[Field]:
    """The entries of a list, or of a string such as "fp16,fp32"."""
    if isinstance(field.value, str):
        return [field.holding(part) for part in field.value.split(",")]
    return field.one_or_more()


def _columns(tensor: Field) -> list[dtypes.DType]:
    types = [dtype_of(item) for item in _listed(tensor.get("type"))]
    formats = [format_of(item) for item in _listed(tensor.get("format", "ND"))]
    if len(types) != len(formats) and 1 not in (len(types), len(formats)):
        raise tensor.error(
            f'"type" has {len(types)} entries and "format" has {len(formats)}: give as many of each, or a single one'
        )
    return types * len(formats) if len(types) == 1 else types


def _attr(field: Field) -> Attr:
    attr = Attr(parameter_name(field.get("name")), attr_type(field.get("type")))
    if word(field.get("param_type", "")) != "optional":
        return attr
    default = field.get("default_value", REQUIRED)
    is_blank = default.value is REQUIRED or (default.value == "" and attr.type is not str)
    return Attr(attr.name, attr.type, None if is_blank else attr_value(attr, default))


def _prototype(entry: Field) -> Prototype:
    name = name_of(entry.get("op"))
    inputs, outputs = entry.get("input_desc", []).items(), entry.get("output_desc").one_or_more()
    tensors = [*inputs, *outputs]
    columns = [_columns(tensor) for tensor in tensors]
    for tensor, column in zip(tensors, columns):
        if len(column) != len(columns[0]):
            raise tensor.error(
                f"it has {len(column)} dtypes, but the first tensor has {len(columns[0])}: the lists "
                "are columns, so repeat a dtype as often as needed"
            )
    names = [parameter_name(tensor.get("name")) for tensor in tensors]
    kinds = [word(tensor.get("param_type", "")) for tensor in tensors]
    ports = list(zip(names, columns, kinds))
    with entry.blamed():
        return Prototype(
            name,
            [
                Input(name, column, optional=kind == "optional", dynamic=kind == "dynamic")
                for name, column, kind in ports[: len(inputs)]
            ],
            [Output(name, column, dynamic=kind == "dynamic") for name, column, kind in ports[len(inputs) :]],
            [_attr(item) for item in entry.get("attr", []).items()],
            infer=None,
        )


def read_prototypes(path: str | os.PathLike[str], only: str | None = None) -> list[Prototype]:
    """The operators of an msopgen file, or the one named `only`. Of two with one name, the last wins."""
    document = fields.read(path)
    entries = {name_of(entry.get("op")): entry for entry in document.one_or_more()}
    if only is not None and only not in entries:
        raise document.error(f"there is no operator {only!r}, only {', '.join(entries)}")
    return [_prototype(entry) for name, entry in entries.items() if only in (None, name)]

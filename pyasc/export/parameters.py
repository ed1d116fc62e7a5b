"""The entry's parameters, and the structs that they need."""

from __future__ import annotations

from typing import Any, NamedTuple

from ..cpp_api.declarations import plain
from ..ir import ops
from ..ir.dtypes import DType, float64, int64
from ..ir.expr import Expr, Var
from ..ir.signature import ArgumentType, ArrayType, Constant, Record, ScalarType, Signature
from ..jit.tracer.c_scalars import CArithmetic
from ..language.memory.lists import TensorList
from . import names, overloads
from .code import ADDRESS, Opaque, code, device_type, opaque
from .values import Origins, cast_pointer


class Field(NamedTuple):
    """A parameter, or a part of one. `path` leads to its value from what holds it."""

    path: tuple[str, ...]
    name: str
    dtype: DType
    kind: ArgumentType
    parts: tuple[Field, ...] = ()

    @property
    def is_struct(self) -> bool:
        return isinstance(self.dtype, Opaque) and self.dtype is not ADDRESS


class Parameters:
    """A constant is compiled in. It stays a parameter if C++ has a type for it, so that launches look alike."""

    def __init__(self, signature: Signature, variadic: str, c_scalars: bool) -> None:
        self.structs: dict[str, tuple[Field, ...]] = {}
        self.fields: list[Field] = []
        for name, kind in signature:
            if name == variadic and isinstance(kind, Record):
                found = [self._field((name, key), f"{name}_{key}", part) for key, part in kind.fields]
            elif c_scalars and isinstance(kind, ScalarType):
                word = Var(name, float64 if kind.dtype.kind == "f" else int64)
                found = [Field((name,), name, CArithmetic().parameter(word, kind).dtype, kind)]
            else:
                found = [self._field((name,), name, kind)]
            self.fields += filter(None, found)
        self.variables = [Var(field.name, field.dtype) for field in self.fields]

    def _field(self, path: tuple[str, ...], name: str, kind: ArgumentType, declared: Any = None) -> Field | None:
        if isinstance(kind, Constant):
            is_number = ops.is_scalar(kind.value) and not (isinstance(kind.value, int) and abs(kind.value) >= 2**63)
            dtype = ops.dtype_of(kind.value) if is_number else ADDRESS if kind.value is None else None
            return Field(path, name, dtype, kind) if dtype else None
        if isinstance(kind, ScalarType):
            return Field(path, name, getattr(declared, "dtype", ops.widen(Var(name, kind.dtype)).dtype), kind)
        if isinstance(kind, ArrayType) or issubclass(kind.cls, TensorList):
            return Field(path, name, ADDRESS, kind)
        title, parts = self._ascend_struct(kind) or self._own_struct(name, kind)
        return Field(path, name, opaque(title, shared=True), kind, parts)

    def _ascend_struct(self, kind: Record) -> tuple[str, tuple[Field, ...]] | None:
        struct = overloads.struct_of(kind.cls)
        if not struct or struct.template or not all(isinstance(part, ScalarType) for _, part in kind.fields):
            return None
        known = {plain(name): (name, part) for name, part in kind.fields}
        parts = [
            Field((known[key][0],), field.name.split("|")[0], dtype, known[key][1])
            for key, field in zip(map(plain, struct.python_names), struct.fields, strict=True)
            if key in known and (dtype := overloads.number_type(field.type))
        ]
        return overloads.declared()[struct.name][0], tuple(parts)

    def _own_struct(self, parameter: str, kind: Record) -> tuple[str, tuple[Field, ...]]:
        parts: list[Field] = []
        for key, part in kind.fields:
            name = names.unique(names.member(key), [field.name for field in parts])
            parts += filter(None, [self._field((key,), name, part, getattr(kind.cls, "_declared", {}).get(key))])
        is_bare = kind.cls in (tuple, list)
        title = names.identifier(f"{parameter.title().replace('_', '')}Tuple" if is_bare else kind.cls.__name__)
        layouts = {name: [(it.name, it.dtype) for it in fields] for name, fields in self.structs.items()}
        others = [name for name, layout in layouts.items() if layout != [(it.name, it.dtype) for it in parts]]
        title = names.unique(title, others)
        self.structs.setdefault(title, tuple(parts))
        return title, tuple(parts)

    def definitions(self) -> list[str]:
        texts = []
        for title, fields in self.structs.items():
            macros = [field.name for field in fields if names.may_be_macro(field.name)]
            guards = "".join(f'#pragma push_macro("{name}")\n#undef {name}\n' for name in macros)
            texts.append(
                f"{guards}struct {title} {{\n"
                + "".join(f"    {device_type(it.dtype)} {it.name};\n" for it in fields)
                + "};"
            )
        return texts

    def macros(self) -> list[str]:
        """The fields whose names are kept from being macros, from their structs' definitions on."""
        return [field.name for fields in self.structs.values() for field in fields if names.may_be_macro(field.name)]

    def fixed(self) -> list[tuple[Var, int]]:
        """The integer constants among the parameters, with their values."""
        return [
            (variable, int(field.kind.value))
            for field, variable in zip(self.fields, self.variables, strict=True)
            if isinstance(field.kind, Constant) and field.dtype.kind in "ib"
        ]

    def bind(self, arguments: dict[str, Any], origins: Origins) -> dict[str, Any]:
        """The tracer's arguments, with each run-time part as C++ reads it."""
        for field, variable in zip(self.fields, self.variables, strict=True):
            arguments = _replaced(arguments, field.path, field, variable, origins)
        return arguments


def _replaced(holder: Any, path: tuple[str, ...], field: Field, value: Expr, origins: Origins) -> Any:
    if path:
        key, rest = path[0], path[1:]
        if isinstance(holder, tuple | list):
            place = holder._fields.index(key) if hasattr(holder, "_fields") else int(key)
            items = [*holder[:place], _replaced(holder[place], rest, field, value, origins), *holder[place + 1 :]]
            if isinstance(holder, tuple):
                return tuple.__new__(type(holder), items)
            holder[:] = items
        elif isinstance(holder, dict):
            holder[key] = _replaced(holder[key], rest, field, value, origins)
        else:
            object.__setattr__(holder, key, _replaced(getattr(holder, key), rest, field, value, origins))
        return holder
    if isinstance(field.kind, ScalarType):
        return value if isinstance(value, Var) else ops.widen(value)
    if isinstance(field.kind, ArrayType):
        vars(holder)["_cpp"] = value
    elif isinstance(holder, TensorList):
        vars(holder)["_cpp"] = value
        for index, item in enumerate(holder.arrays):
            address = code(ADDRESS, f"AscendC::ListTensorDesc($0).GetDataPtr<uint8_t>({index})", value)
            vars(item)["_cpp"] = cast_pointer(address, item)
    elif field.is_struct:
        for part in field.parts:
            holder = _replaced(holder, part.path, part, code(part.dtype, f"$(0).{part.name}", value), origins)
        origins.remember(holder, value)
    return holder

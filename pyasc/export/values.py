"""The tracer's values as C++ ones. A tensor, a pointer, a queue and the like keep theirs in the attribute `_cpp`."""

from __future__ import annotations

import dataclasses
import enum
import re
from collections.abc import Callable, Mapping
from typing import Any

from ..cpp_api import records
from ..cpp_api.declarations import Enum, Struct, Variable, plain
from ..ir import ops
from ..ir.dtypes import DType, int64, uint8
from ..ir.expr import Expr, Var, node, same
from ..ir.statements import Statement
from ..language.builder import UNSET
from ..language.tensors import GlobalAddress, GlobalTensor, Located, Pointer, ShapeInfo
from . import overloads
from .code import VOID, Let, Opaque, code, converted, device_type, element, holes, no_equivalent, opaque
from .expressions import Expressions, literal
from .names import unique
from .overloads import MISSING, bare, number_type

_LONGEST_LIST = 8  # a struct with more fields is clearer with them named


def type_of(value: Located, dtype: DType | None = None) -> Opaque:
    name = element(dtype or value.dtype)
    if isinstance(value, Pointer):
        return opaque(f"{'__gm__' if isinstance(value, GlobalAddress) else '__ubuf__'} {name}*")
    return opaque(f"AscendC::{'Global' if isinstance(value, GlobalTensor) else 'Local'}Tensor<{name}>")


def cast_pointer(address: Expr, pointer: Pointer, dtype: DType | None = None) -> Expr:
    kind = type_of(pointer, dtype)
    address = address.args[0] if address.op == "pointer" else address
    return address if address.dtype is kind else node("pointer", kind, (address,))


def enum_text(name: str, value: Any) -> str:
    title, entry = overloads.declared()[name]
    assert isinstance(entry, Enum)
    member = value.name if isinstance(value, enum.Enum) else records.find(name)(value).name
    if member not in entry.members:
        raise no_equivalent(f"{name}.{member}")
    return f"{title}::{member}" if entry.is_scoped else member


def constant_text(value: Expr) -> str:
    def refuse(_: Var) -> str:
        raise no_equivalent("a run-time value in a template argument")

    return Expressions(refuse).text(value)


class Origins:
    """What is known about objects that have no `_cpp`: their names, and the structs that are parameters."""

    def __init__(self) -> None:
        self._names: dict[int, tuple[Any, str]] = {}
        self._structs: dict[int, tuple[Any, dict[str, Any], Expr]] = {}

    def name(self, value: Any, name: str) -> None:
        self._names.setdefault(id(value), (value, name))

    def name_of(self, value: Any, default: str = "") -> str:
        return self._names.get(id(value), (None, default))[1]

    def remember(self, struct: Any, value: Expr) -> None:
        self._structs[id(struct)] = struct, dict(getattr(struct, "__dict__", {})), value

    def unchanged(self, struct: Any) -> Expr | None:
        _, fields, value = self._structs.get(id(struct), (None, {}, None))
        return value if all(getattr(struct, name) is old for name, old in fields.items()) else None


class Values:
    """`constants` are the names of the configs that calls use, by their type and the text of their bodies."""

    def __init__(self, emit: Callable[[Statement], Any]) -> None:
        self.emit, self.origins = emit, Origins()
        self.constants: dict[tuple[str, str], str] = {}
        self._aliases: dict[tuple[str, str], str] = {}

    def let(self, name: str, dtype: DType, value: Expr | None = None, **traits: bool) -> Var:
        self.emit(Let(variable := Var(name, dtype), value, is_pinned=True, **traits))
        return variable

    def run(self, template: str, *args: Any, **traits: bool) -> None:
        self.emit(Let(None, code(VOID, template, *args), has_effect=True, **traits))

    def of(self, value: Any, dtype: DType | None = None) -> Expr:
        """An object's C++ value. A tensor or a pointer gets the `dtype`, or else the one that it now has."""
        own: Expr = getattr(value, "_cpp", UNSET)
        if not isinstance(value, Located):
            if not isinstance(own, Expr):
                raise no_equivalent(f"this {type(value).__name__}")
            return own
        kind = type_of(value, dtype)
        if own is UNSET:
            return code(kind, f"{kind}()")
        if isinstance(value, Pointer):
            return cast_pointer(own, value, dtype)
        if own.dtype is kind:
            return own
        name = element(dtype or value.dtype)
        if not isinstance(value, GlobalTensor):
            return code(kind, f"$(0).ReinterpretCast<{name}>()", own)
        tensor = self.let("view", kind)
        self.run(f"$0.SetGlobalBuffer((__gm__ {name}*)$(1).GetPhyAddr(), $(1).GetSize())", tensor, own)
        return tensor

    def argument(self, variable: Variable, value: Any, types: Mapping[str, Any]) -> Expr:
        """A value with the exact type of a parameter or a field."""
        kind, name = bare(variable.type), re.sub(r"[@|:].*", "", variable.name.lstrip("@_"))
        kind = re.sub(r"^S<(\w+)>", r"\1", kind)
        if variable.length:
            return self._array(Variable(kind, name), value, variable.length, types)
        if held := re.fullmatch(r"(?:L|LocalTensor|G)<(\w+)>|(\w+)\*", kind):
            if kind == "TCubeTiling*":
                tiling = self.argument(Variable(held[2], name), value, types)
                return code(VOID, "&$(0)", tiling)
            dtype = number_type(held[1] or held[2]) or types.get(held[1] or held[2])
            if value is MISSING:
                return code(VOID, f"AscendC::LocalTensor<{element(dtype or uint8)}>()")
            return self.of(value, dtype)
        if hasattr(value, "_cpp"):
            return self.of(value)
        if kind in types:
            return converted(value, types[kind])
        if dtype := number_type(kind):
            number = converted(value, dtype)
            could_be_null = name == "mask" and number.attr == 0
            is_plain = number.op == "const" and dtype.kind in "iu" and number.attr < 2**31 and not could_be_null
            return ops.const(number.attr, int64) if is_plain else number
        if kind == "ShapeInfo":
            return self._shape(value)
        title, entry = overloads.declared()[kind.partition("<")[0]]
        if isinstance(entry, Struct):
            return self._struct(title, entry, kind, name, value, types)
        return code(VOID, f"{title}($0)", value) if isinstance(value, Expr) else code(VOID, enum_text(kind, value))

    def _array(self, variable: Variable, value: Any, length: str, types: Mapping[str, Any]) -> Expr:
        items = [self.argument(variable._replace(name=""), item, types) for item in value]
        items = [
            ops.const(item.attr, int64)
            if item.op == "const" and item.dtype.kind in "iu" and item.attr < 2**63
            else item
            for item in items
        ]
        dtype = number_type(variable.type)
        name = device_type(dtype) if dtype else overloads.declared().get(variable.type, (items[0].dtype.name,))[0]
        kind = opaque(name, length=int(length) if length.isdigit() else len(items))
        return self.let(
            self.origins.name_of(value, variable.name), kind, code(kind, f"{{{holes(len(items))}}}", *items)
        )

    def _shape(self, shape: ShapeInfo) -> Expr:
        kind = opaque("AscendC::ShapeInfo")
        if not shape.dims:
            return code(kind, f"{kind}()")
        dims = self._array(Variable("u32", "shape"), shape.dims, "", {})
        is_padded = shape.original_dims is not shape.dims
        original = self._array(Variable("u32", "original_shape"), shape.original_dims, "", {}) if is_padded else dims
        ranks, form = (len(shape.dims), len(shape.original_dims)), enum_text("DataFormat", shape.data_format)
        return code(kind, f"{kind}({ranks[0]}, $0, {ranks[1]}, $1, {form})", dims, original)

    def _fields(self, struct: Struct, value: Any) -> dict[str, tuple[Variable, Any]]:
        """Each field by its C++ name, with Python's value or MISSING."""
        if value is MISSING or type(value) in (tuple, list):
            value = records.find(struct.name)(*(() if value is MISSING else value))
        names = [it.name for it in dataclasses.fields(value)] if dataclasses.is_dataclass(value) else dir(value)
        known = {plain(name): getattr(value, name) for name in names if name[0] != "_"}
        return {
            field.name.split("|")[0]: (field, MISSING if (found := known.get(plain(name))) is None else found)
            for name, field in zip(struct.python_names, struct.fields, strict=True)
        }

    def _struct(self, title: str, struct: Struct, kind: str, name: str, value: Any, types: Mapping[str, Any]) -> Expr:
        if (origin := self.origins.unchanged(value)) is not None and origin.dtype.name == title:
            return origin
        if struct.name == "TransDataParams":  # C++ wants both layouts with their strides, and Python has one shape
            raise no_equivalent("TransData with shapes for layouts")
        if struct.template:
            given = re.findall(r"\w+", kind)[1:]
            if not all(parameter in types for parameter in given):
                raise no_equivalent(struct.name)
            types = {own: types[outer] for own, outer in zip(re.findall(r"\w+", struct.template), given, strict=True)}
            title += f"<{', '.join(map(element, types.values()))}>"
        fields, dtype = self._fields(struct, value), opaque(title)
        changed = [key for key, (field, item) in fields.items() if not _is_default(field, item)]
        covering = [names for names in struct.constructors if set(changed) <= set(names)]
        listed = min(covering, key=len) if covering else next(iter(struct.constructors), [])
        listed = listed or (list(fields) if len(fields) <= _LONGEST_LIST and len(changed) == len(fields) else [])
        items = [self._field(*fields[key], types) for key in listed]
        built = code(dtype, f"{title}{{{holes(len(items))}}}", *items)
        rest = [key for key in changed if key not in listed]
        if not rest and not self.origins.name_of(value) and struct.name != "TCubeTiling":
            return built
        variable = self.let(self.origins.name_of(value, name if len(name) > 1 else "params"), dtype, built)
        for key in rest:
            field, item = fields[key]
            for place, part in [(f"[{i}]", part) for i, part in enumerate(item)] if field.length else [("", item)]:
                self.run(f"$0.{key}{place} = $1", variable, self._field(field._replace(length=""), part, types))
        return variable

    def _field(self, field: Variable, value: Any, types: Mapping[str, Any]) -> Expr:
        if value is MISSING:
            return code(VOID, re.sub(r"^\w+(?=::)", lambda it: overloads.declared()[it[0]][0], field.default) or "{}")
        return self.argument(field, value, types)

    def config(self, struct_name: str, value: Any, base: str = "{}") -> str:
        """The name of a constant that can be a template argument."""
        title, struct = overloads.declared()[struct_name]
        assert isinstance(struct, Struct)
        steps = "".join(
            f"    config.{key} = {constant_text(self.argument(field, item, {}))};\n"
            for key, (field, item) in self._fields(struct, value).items()
            if item is not MISSING and (base != "{}" or not _is_default(field, item))
        )
        body = f"    {title} config = {base};\n{steps}    return config;\n"
        number = len(self.constants) + 1
        return self.constants.setdefault((title, body), f"CONFIG_{number}")

    def alias(self, wanted: str, kind: str) -> str:
        """A short name for a type."""
        return self._aliases.setdefault((wanted, kind), unique(wanted, self._aliases.values()))

    def names(self) -> list[str]:
        return [*self._aliases.values(), *self.constants.values()]

    def definitions(self) -> list[str]:
        aliases = "\n".join(f"using {name} = {kind};" for (_, kind), name in self._aliases.items())
        return [aliases] * bool(aliases) + [
            f"__aicore__ inline constexpr {title} Make{name.title().replace('_', '')}()\n{{\n{body}}}\n"
            f"constexpr {title} {name} = Make{name.title().replace('_', '')}();"
            for (title, body), name in self.constants.items()
        ]


def _is_default(field: Variable, value: Any) -> bool:
    if value is MISSING:
        return True
    if isinstance(value, enum.Enum) and isinstance(entry := overloads.declared().get(field.type, ("", None))[1], Enum):
        return value.name == (field.default.rpartition(":")[2] or next(iter(entry.members)))
    if not ops.is_scalar(value) or isinstance(value, Expr):
        return False
    default = {"": "0", "true": "1", "false": "0"}.get(field.default, field.default)
    return "::" not in default and same(value, float(default)) and literal(value, ops.dtype_of(value))[:4] != "-0.0"

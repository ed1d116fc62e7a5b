"""Declarations that come from the instruction records themselves: all that the tables in `tables/` leave unsaid.

A new instruction with the Python signature of a listed one gets its overloads. Any other gets them from its signature.
"""

from __future__ import annotations

import dataclasses
import enum
import functools
import inspect
import re
from collections.abc import Iterator
from typing import Any

from .. import c, language
from .._lazy import attach
from ..language import constants
from .declarations import Call, Entry, Enum, Struct, Variable, read

_named, names = attach(language.__name__, language.__file__)
# Those that C++ has as macros, as constexpr functions or not at all.
_NOT_GENERATED = re.compile(
    r"[a-z].*|[A-Z_]+|AlignUp|DivCeil|CeilDivision|To(Float|Bfloat16)|Get(ScalarBitcodeValue|\w+SizeInBytes|TPipePtr)"
    r"|LocalTensorAuto|Make(Shape|Stride|Coord|Layout)|Barrier"
)


@functools.cache
def find(name: str) -> Any:
    """What the language or the pointer API has under this name, or None."""
    return _named(name) if name in names() else getattr(c, name, None)


def refusal(name: str) -> str:
    """Why pyasc refuses an instruction that it knows of, or nothing."""
    doc = getattr(find(name), "__doc__", None) or ""
    return doc if doc.startswith(("Not supported", "Not on A2")) else ""


def _camel_case(name: str) -> str:
    return re.sub(r"_(.)", lambda match: match[1].upper(), name)


def _struct(cls: type) -> Struct:
    fields = []
    for field in dataclasses.fields(cls):
        default = field.default
        if isinstance(default, enum.Enum):
            kind = type(default).__name__
            fields.append(Variable(kind, _camel_case(field.name), default=f"{kind}::{default.name}"))
        elif isinstance(default, int | float):
            kind = {bool: "bool", float: "float"}.get(type(default), "i64")
            fields.append(Variable(kind, _camel_case(field.name), default=str(default).lower()))
    return Struct(cls.__name__, "", [], fields, [field.name for field in fields])


def _from_signature(name: str) -> Iterator[Call]:
    signature = inspect.signature(find(name))
    result = "" if signature.return_annotation in ("None", None) else "i64"
    template: list[Variable] = []
    parameters: list[Variable] = []
    for parameter in signature.parameters.values():
        if parameter.kind is not parameter.POSITIONAL_OR_KEYWORD:
            break
        if parameter.default is not parameter.empty:
            yield Call(name, list(template), result, list(parameters))
        annotation, own = str(parameter.annotation).removesuffix(" | None"), f"T{len(template)}"
        if not dataclasses.is_dataclass(find(annotation)):
            template.append(Variable("", own))
            annotation = {"LocalTensor": f"L<{own}>", "GlobalTensor": f"G<{own}>"}.get(annotation, f"const {own}&")
        parameters.append(Variable(annotation, f"{parameter.name}_"))
    yield Call(name, template, result, parameters)


def _unlisted_calls(listed: list[Call]) -> Iterator[Call]:
    models: dict[str, str] = {}
    for name in dict.fromkeys(call.name for call in listed):
        if hasattr(find(name), "pipe") and not any(call.target for call in listed if call.name == name):
            models.setdefault(str(inspect.signature(find(name))), name)
    for name in sorted(set(names()) - {call.name for call in listed}):
        if hasattr(find(name), "pipe") and not _NOT_GENERATED.fullmatch(name) and not refusal(name):
            signature = inspect.signature(find(name))
            model = models.get(str(signature)) if signature.parameters else None
            yield from [call._replace(name=name) for call in listed if call.name == model] or _from_signature(name)


def _completed(entry: Entry) -> Entry:
    if isinstance(entry, Enum) and not entry.members:
        return entry._replace(members={name: member.value for name, member in find(entry.name).__members__.items()})
    if isinstance(entry, Variable) and not entry.default:
        return entry._replace(default=f"{find(entry.name)}u")
    return entry


def entries() -> list[tuple[str, Entry]]:
    """The tables' entries with their scopes, and then what else the language has."""
    found = list(read())
    found += [
        ("AscendC", call)
        for call in _unlisted_calls([e for scope, e in found if isinstance(e, Call) and scope in ("AscendC", "global")])
    ]
    declared = {"ShapeInfo", "QuePosition", *[entry.name for _, entry in found if not isinstance(entry, str)]}
    extra: list[Entry] = [Variable("u32", name) for name in vars(constants) if name in set(names()) - declared]
    pending = [entry for _, entry in found]
    for entry in pending:  # it grows, as a struct may name further types
        variables = [*getattr(entry, "fields", ()), *getattr(entry, "parameters", ())]
        for variable in variables + (entry.template if isinstance(entry, Call) else []):
            for name in sorted(set(re.findall(r"\b[A-Z]\w\w+", variable.type)) - declared):
                declared.add(name)
                if isinstance(cls := find(name), enum.EnumMeta):
                    extra.append(Enum(name, {}))
                elif isinstance(cls, type) and dataclasses.is_dataclass(cls):
                    extra.append(_struct(cls))
                    pending.append(extra[-1])
    return [(scope, _completed(entry)) for scope, entry in [*(("AscendC", entry) for entry in extra), *found]]


def pointer_calls() -> Iterator[tuple[str, bool]]:
    """Each call of the pointer API, and whether it has a result."""
    for name in dir(c):
        if name.startswith("asc_"):
            yield name, inspect.signature(find(name)).return_annotation in ("Scalar", "int")

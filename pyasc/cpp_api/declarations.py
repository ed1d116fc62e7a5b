"""Reads the tables in `tables/`, which hold what a Python signature cannot say: C++'s exact types and overloads.

An entry is a line and the indented lines after it. `[AscendC]`, `[global]`, `[tiling]` (both of those), `[class X]` and
`[static X]` say where the next entries are declared. `u8` to `i64` are the fixed-width integers.

    enum Name: A, B = 4          without a list, Python's members. `plain enum` is unscoped
    const u8: A, B = 2           without a value, Python's
    struct Name<T>(2)(a c): u16 a = 1, b|synonym, c:python_name; bool d[4]
                                 each bracket is a constructor, of that many fields or of those; none makes an aggregate
    config Name(flag): a, b = 1  a function that gives a `MatmulConfig` with that flag and those fields
    Name Other: <T, M> result (parameters) (parameters) <T> (parameters) -> python_name

Parameters go to Python by position, and template values by keyword. `a|b` is the first keyword that Python has, if any.

    x          a `LocalTensor<T>`; `L<U> x` and `G<U> x` are other tensors, and `S<T> x` is a T that deduces nothing
    [x, y]     one overload with these, and one without      @x         goes by keyword
    _x         does not go to Python                         k := expr  goes to Python only; `k` may be left out
    u8 x[n]    an array, of which Python gets n items        out T& x   receives a result
    MASK       two overloads, with a length and with two words of bits

A result of `true` is always true. Structs go by const reference. `_SHORTHANDS` has the rest.
"""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

_SHORTHANDS = {
    "M": "bool is_set_mask = true",
    "R": "bool is_reuse_source|reuse_source|is_reuse_src = false",
    "BASIC": "bool is_basic_block|basic_block = false",
    "NZ": "bool data_format_nz|is_data_format_nz = false",
    "tmp": "L<u8> tmp",
    "TMP": "L<u8> @temp_buffer",
    "SHAPE": "SoftMaxShapeInfo @shape_info = {}",
}
_MASKS = {"MASK": ("u64 {}mask", "u64 {}mask[2]"), "MASK32": ("i32 {}mask", "const u64 {}mask[2]")}
_VARIABLE = re.compile(r"(?:(?P<type>[^=]*?) )?(?P<name>[@\w|:]+)(?:\[(?P<length>\w+)\])?(?: = (?P<default>.*))?")


class Variable(NamedTuple):
    """A field, a constant or a parameter. With the type ":=", it is only an argument for Python, given by `default`."""

    type: str
    name: str
    length: str = ""
    default: str = ""


class Enum(NamedTuple):
    name: str
    members: dict[str, int]  # or none, for Python's
    is_scoped: bool = True


class Struct(NamedTuple):
    name: str
    template: str
    constructors: list[list[str]]
    fields: list[Variable]
    python_names: list[str]


class Config(NamedTuple):
    name: str
    flag: str
    fields: list[Variable]


class Call(NamedTuple):
    """One overload."""

    name: str
    template: list[Variable]
    result: str
    parameters: list[Variable]
    target: str = ""


Entry = Enum | Struct | Config | Call | Variable | str


def plain(name: str) -> str:
    """What is common to a field's spellings in C++ and in Python."""
    return name.replace("_", "").lower()


def _split(text: str) -> list[str]:
    """At the commas that are outside all brackets."""
    return [item.strip() for item in re.findall(r"(?:<[^>]*>|\{[^}]*\}|\[(?:[^][]|\[\w+\])*\]|[^,])+", text)]


def _variable(text: str, type: str = "") -> Variable:
    keyword, is_extra, expression = text.partition(":= ")
    if is_extra:
        return Variable(":=", keyword and f"@{keyword.strip()}", default=expression)
    parts = _VARIABLE.fullmatch(_SHORTHANDS.get(text, text))
    assert parts, text
    return Variable(parts["type"] or type, parts["name"], parts["length"] or "", parts["default"] or "")


def _fields(text: str) -> list[Variable]:
    fields: list[Variable] = []
    for item in _split(text.replace(";", ",")):
        parts = _VARIABLE.fullmatch(item)
        assert parts, item
        fields.append(
            Variable(**parts.groupdict(""))._replace(type=parts["type"] or (fields[-1].type if fields else ""))
        )
    return fields


def _choices(item: str) -> list[list[str]]:
    if item.startswith("["):
        return [_split(item[1:-1]), []]
    return [[form.format("@" * item.startswith("@"))] for form in _MASKS.get(item.lstrip("@"), ())] or [[item]]


def _calls(names: list[str], body: str) -> Iterator[Call]:
    body, _, target = body.partition(" -> ")
    template: list[Variable] = []
    form = r"\s*(?:<([^>]*)>)?\s*([^(]*?)\s*\(((?:[^()]|\([^()]*\))*)\)"
    for listed, result, parameters in re.findall(form, body):
        template = [_variable(item) for item in _split(listed)] or template
        for name, chosen in itertools.product(names, itertools.product(*map(_choices, _split(parameters)))):
            yield Call(name, template, result, [_variable(item, "L<T>") for part in chosen for item in part], target)


def _structs(head: str, body: str) -> Iterator[Struct]:
    listed = _fields(body)
    fields = [field._replace(name=field.name.split(":")[0]) for field in listed]
    names = [field.name.split("|")[0] for field in fields]
    python_names = [field.name.split(":")[-1].split("|")[0] for field in listed]
    constructors = [names[: int(c)] if c.isdigit() else c.split() for c in re.findall(r"\((.*?)\)", head)]
    for name, template in re.findall(r"(\w+)(?:<(.*?)>)?", head.partition("(")[0]):
        yield Struct(name, template, constructors, fields, python_names)


def parse(line: str) -> Iterator[Entry]:
    head, _, body = line.partition(": ")
    kind, _, rest = head.removeprefix("plain ").partition(" ")
    if kind == "using":
        yield line
    elif kind == "enum":
        members, value = {}, -1
        for member in _fields(body):
            value = members[member.name] = int(member.default or value + 1)
        yield Enum(rest, members, not head.startswith("plain "))
    elif kind == "const":
        yield from _fields(f"{rest} {body}")
    elif kind == "struct":
        yield from _structs(rest, body)
    elif kind == "config":
        yield Config(*re.findall(r"\w+", rest), _fields(body))  # type: ignore[call-arg]
    else:
        yield from _calls(head.split(), body)


def read(*kinds: str) -> Iterator[tuple[str, Entry]]:
    """Each entry with its scope: those whose lines start with one of `kinds`, or else all."""
    for path in sorted(Path(__file__).with_name("tables").glob("*.txt")):
        text, scope = re.sub(r"\n +", " ", path.read_text(encoding="utf-8")), ""
        for line in re.findall(r"^[^#\n].*", text, re.MULTILINE):
            if line.startswith("["):
                scope = line.strip("[]")
            elif line.startswith(kinds or ""):
                yield from ((scope, entry) for entry in parse(line))


@functools.cache
def types() -> dict[str, Enum | Struct]:
    """The tables' enums and structs, by name."""
    return {entry.name: entry for _, entry in read("struct", "enum", "plain") if isinstance(entry, Enum | Struct)}

"""A string with run-time values in it, which `print`, `printf` and `assert` can show."""

from __future__ import annotations

import re
import string
from collections.abc import Iterable
from typing import Any, NamedTuple

from ...errors import CompileError
from ...ir import ops
from ...ir.dtypes import int64
from ...ir.expr import Expr
from ...ir.output import SPECIFIER
from ...language.builder import literal
from ..abi import FAULT_VALUES


class Field(NamedTuple):
    value: Expr
    spec: str = ""


class Text:
    def __init__(self, pieces: Iterable[str | Field]) -> None:
        self.pieces = tuple(pieces)
        self.fields = [piece for piece in self.pieces if isinstance(piece, Field)]

    @classmethod
    def join(cls, values: Iterable[Any]) -> Text:
        pieces: list[str | Field] = []
        for value in values:
            if type(value) in (tuple, list) and has_fields(*value):
                items = [part for item in value for part in (", ", item if has_fields(item) else repr(item))][1:]
                ends = "[]" if isinstance(value, list) else ("(", ",)" if len(value) == 1 else ")")
                value = cls.join([ends[0], *items, ends[1]])
            pieces += (
                value.pieces
                if isinstance(value, Text)
                else [Field(value)]
                if isinstance(value, Expr)
                else [value if isinstance(value, Field) else str(value)]
            )
        return cls(pieces)

    @classmethod
    def formatted(cls, template: str, /, *args: Any, **kwargs: Any) -> Text:
        """`str.format`."""
        formatter, parts, automatic = string.Formatter(), list[Any](), iter(range(len(args) + 1))
        for before, name, spec, conversion in formatter.parse(template):
            parts.append(before)
            if name is not None:
                value = formatter.get_field(name or str(next(automatic)), args, kwargs)[0]
                parts.append(
                    Field(value, spec or "")
                    if isinstance(value, Expr)
                    else value
                    if isinstance(value, Text)
                    else format(formatter.convert_field(value, conversion), spec or "")
                )
        return cls.join(parts)

    @classmethod
    def interpolated(cls, template: str, values: tuple[Any, ...]) -> Text:
        """The `%` operator."""
        template % tuple(0 if isinstance(value, Expr) else value for value in values)  # raises as Python would
        parts, remaining, done = list[Any](), iter(values), 0
        for match in SPECIFIER.finditer(template):
            value = () if match[2] == "%" else next(remaining)
            if isinstance(value, Expr):
                kind = re.sub("[iu]", "d", match[2].strip("sr"))
                value = Field(value, "<" * ("-" in match[1]) + match[1].replace("-", "") + kind)
                value = value._replace(value=ops.cast(value.value, int64)) if kind == "d" else value
            elif not isinstance(value, Text):
                value = match[0] % (() if match[2] == "%" else (value,))
            parts += template[done : match.start()], value
            done = match.end()
        return cls.join([*parts, template[done:]])

    def __add__(self, other: str | Text) -> Text:
        return Text.join([self, other])

    def __radd__(self, other: str) -> Text:
        return Text.join([other, self])

    def for_check(self) -> tuple[Any, ...]:
        """The message and the values for `require`, which shows only so many."""
        shown = self.fields[:FAULT_VALUES]
        for field in shown:
            format(0.0 if field.value.dtype.kind == "f" else 0, field.spec)  # a bad format fails now, not later
        message = "".join(
            literal(piece)
            if isinstance(piece, str)
            else f"{{:{piece.spec}}}"
            if any(piece is field for field in shown)
            else "..."
            for piece in self.pieces
        )
        return message, *[field.value for field in shown]

    def for_printf(self) -> tuple[str, tuple[Any, ...]]:
        template = "".join(
            piece.replace("%", "%%") if isinstance(piece, str) else _specifier(piece.spec) for piece in self.pieces
        )
        return template, tuple(ops.widen(field.value) for field in self.fields)


def has_fields(*values: Any) -> bool:
    return any(isinstance(value, Expr | Text) for value in values)


def _specifier(spec: str) -> str:
    match = re.fullmatch(r"([<>]?)([+ ]?#?0?\d{0,3}(?:\.\d{1,3})?)([dxXofFeEgG]?)", spec)
    if not match:
        raise CompileError(f"the format {spec!r} is not supported for a run-time value")
    return f"%{'-' * (match[1] == '<')}{match[2]}{match[3] or ('g' if '.' in spec else 'r')}"

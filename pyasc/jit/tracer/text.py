"""An f-string with run-time values in it, which `print` and `assert` can show."""
from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from ...errors import CompileError
from ...ir import ops
from ...ir.expr import Expr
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
            pieces += (value.pieces if isinstance(value, Text) else [Field(value)] if isinstance(value, Expr) else
                       [value if isinstance(value, Field) else str(value)])
        return cls(pieces)

    def for_check(self) -> tuple[Any, ...]:
        """The message and the values for `require`, which shows only so many."""
        shown = self.fields[:FAULT_VALUES]
        for field in shown:
            format(0.0 if field.value.dtype.kind == "f" else 0, field.spec)  # a bad format fails now, not later
        message = "".join(literal(piece) if isinstance(piece, str) else
                          f"{{:{piece.spec}}}" if any(piece is field for field in shown) else "..."
                          for piece in self.pieces)
        return message, *[field.value for field in shown]

    def for_printf(self) -> tuple[str, tuple[Any, ...]]:
        template = "".join(piece.replace("%", "%%") if isinstance(piece, str) else _specifier(piece.spec)
                           for piece in self.pieces)
        return template, tuple(ops.widen(field.value) for field in self.fields)


def _specifier(spec: str) -> str:
    match = re.fullmatch(r"([<>]?)([+ ]?#?0?\d{0,3}(?:\.\d{1,3})?)([dxXofFeEgG]?)", spec)
    if not match:
        raise CompileError(f"the format {spec!r} is not supported for a run-time value")
    return f"%{'-' * (match[1] == '<')}{match[2]}{match[3] or ('g' if '.' in spec else 'r')}"

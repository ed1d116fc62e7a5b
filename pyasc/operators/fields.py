"""Reads JSON as people save it, and names the field in every complaint."""

from __future__ import annotations

import contextlib
import json
import os
import reprlib
from collections.abc import Iterator
from typing import Any

from .status import FileFormatError

_ABSENT: Any = object()
_JSON_NAMES = {dict: "an object", list: "a list", str: "a string", int: "an integer", bool: "true or false"}


class Field:
    """A JSON value that knows where it is."""

    def __init__(self, value: Any, file: str, path: str = "") -> None:
        self.value, self._file, self._path = value, file, path

    def error(self, message: str) -> FileFormatError:
        return FileFormatError(f"{self._file}: {self._path or 'the top level'}: {message}")

    def mismatch(self, wanted: str) -> FileFormatError:
        return self.error(f"expected {wanted}, found {reprlib.repr(self.value)}")

    @contextlib.contextmanager
    def blamed(self) -> Iterator[None]:
        """Puts a `ValueError` down to this field."""
        try:
            yield
        except FileFormatError:
            raise
        except ValueError as error:
            raise self.error(str(error)) from error

    def expect(self, kind: type) -> Any:
        if type(self.value) is not kind:
            raise self.mismatch(_JSON_NAMES[kind])
        return self.value

    def holding(self, value: Any) -> Field:
        """This place with another value."""
        return Field(value, self._file, self._path)

    def get(self, key: str, default: Any = _ABSENT) -> Field:
        """A member of an object. With a default, null counts as missing."""
        members = self.expect(dict)
        if key not in members and default is _ABSENT:
            raise self.error(f'"{key}" is missing')
        value = members.get(key)
        return Field(
            default if value is None and default is not _ABSENT else value,
            self._file,
            f"{self._path}.{key}".lstrip("."),
        )

    def items(self) -> list[Field]:
        return [Field(item, self._file, f"{self._path}[{index}]") for index, item in enumerate(self.expect(list))]

    def one_or_more(self) -> list[Field]:
        """The items of a list that is not empty, or else the lone value."""
        if self.value == []:
            raise self.error("the list is empty")
        return self.items() if isinstance(self.value, list) else [self]

    def integer(self, least: int = 0) -> int:
        if not least <= self.expect(int) < 2**63:
            raise self.mismatch(f"a 64-bit integer of at least {least}")
        return self.value


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for key, value in pairs:
        first = members.setdefault(key, value)
        if first is not value and first != value:  # json has one NaN object, which does not equal itself
            raise ValueError(f"the key {reprlib.repr(key)} appears twice in one object, with different values")
    return members


def _decode(data: bytes) -> str:
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError:
        return data.decode("gb18030")  # what Chinese Windows calls ANSI


def parse(data: bytes, file: str) -> Field:
    try:
        return Field(json.loads(_decode(data).lstrip("\ufeff"), object_pairs_hook=_unique), file)
    except UnicodeDecodeError:
        problem = "this is not text in UTF-8, UTF-16 or GBK: save it as UTF-8"
    except json.JSONDecodeError as error:
        found = repr(error.doc[error.pos : error.pos + 12]) if error.pos < len(error.doc) else "the end of the file"
        problem = (
            (
                f"line {error.lineno}, column {error.colno}: {error.msg}, found {found} (JSON has no comments, "
                "trailing commas, single quotes or full-width punctuation)"
            )
            if error.doc.strip()
            else "it is empty"
        )
    except RecursionError:
        problem = "it is nested too deeply"
    except ValueError as error:
        problem = str(error)
    raise FileFormatError(f"{file}: {problem}")


def read(path: str | os.PathLike[str]) -> Field:
    with open(path, "rb") as file:
        return parse(file.read(), os.fspath(path))

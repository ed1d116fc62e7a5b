"""All that decides what a build makes, but for the contents of its files."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from ..cpp_api.spelling import as_cpp
from ..errors import CompileError


def absolute(paths: Any) -> tuple[str, ...]:
    """Of one path, or of several."""
    return tuple(map(os.path.abspath, [paths] if isinstance(paths, str | os.PathLike) else paths))


class Recipe(NamedTuple):
    """`entry` names a kernel, or is "" for the only one, to run in place of `main` with `template_args`. `prelude` is
    C++ that goes before each file, and `link` has further flags for the linker."""

    files: tuple[str, ...]
    defines: tuple[tuple[str, str], ...] = ()
    include_dirs: tuple[str, ...] = ()
    link: tuple[str, ...] = ()
    prelude: str = ""
    entry: str | None = None
    template_args: tuple[str, ...] = ()

    @classmethod
    def of(
        cls, files: Iterable[Any], defines: Mapping[str, Any] | None = None, include_dirs: Any = (), **more: Any
    ) -> Recipe:
        """From what a user passes."""
        macros = tuple((name, as_cpp(value)) for name, value in (defines or {}).items())
        for name, text in macros:
            if not re.fullmatch(r"[A-Za-z_]\w*(\([\w, .]*\))?", str(name)) or re.search(r"[\n\r\0]", text):
                raise CompileError(f"cannot define {name!r} as {text!r}: a macro is a name and one line of C++")
        return cls(absolute(files), macros, absolute(include_dirs), **more)

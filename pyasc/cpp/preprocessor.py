"""Runs the preprocessor over a user's file, with our headers in place of CANN's.

A header in `include/` hides a generated one of the same name, and that hides an alias.
"""

from __future__ import annotations

import functools
import os
import re
from pathlib import Path

from ..errors import CompileError
from .build_cache import cached
from .compiler import Compiler
from .recipes import Recipe
from .symbols import HEADERS, PACKAGE, is_ours

INCLUDE = os.path.join(PACKAGE, "include")
# Headers that add nothing to kernel_operator.h, and those that add only what lib/matmul_intf.h does.
_ALIAS = re.compile(
    r"kernel_(operator_\w+|type|common|utils|tpipe|tensor|log|macros)\.h|(lib|adv_api|basic_api|impl|c_api|utils)/[\w/]+\.h"
)
_COMMON_ALIASES = ("kernel_operator_intf.h", "kernel_operator_list_tensor_intf.h")  # any other costs a further run
_MISSING = re.compile(r"fatal error: '?([\w/.]+)(?:: No such file|' file not found)")
_FOR_ASC_FILES = ("-include", "cstdio", "-include", "string")  # samples use them before they include anything
_CHIP_MACROS = ("-D__CCE_AICORE__=220", "-D__NPU_ARCH__=2201")


@functools.cache
def generated_headers() -> dict[str, str]:
    """The text of each, by its path."""

    def generate() -> dict[str, str]:
        from . import header, host_headers

        return header.files() | host_headers.files()

    return cached("headers", generate)


def included(text: str) -> set[str]:
    """The user's files, from the preprocessor's line markers."""
    quoted = set(re.findall(r'^# \d+ "([^<].*)"', text, re.MULTILINE))
    names = (os.fsdecode(os.fsencode(name).decode("unicode_escape").encode("latin-1")) for name in quoted)
    return {name for name in names if not is_ours(name) and os.path.isfile(name)}


class Preprocessor:
    """For one file of a build, which has `folder` to itself."""

    def __init__(self, recipe: Recipe, cube: bool, folder: Path) -> None:
        self._headers = folder / HEADERS
        prelude = f'#include "pyasc/builtins.h"\n{recipe.prelude}'
        for name, text in {**generated_headers(), "prelude.h": prelude}.items():
            self._write(name, text)
        for name in _COMMON_ALIASES:
            self._alias(name)
        self._flags = [
            *[f"-I{path}" for path in (*recipe.include_dirs, INCLUDE, self._headers)],
            *_CHIP_MACROS,
            "-D__DAV_C220_CUBE__" if cube else "-D__DAV_C220_VEC__",
            *[f"-D{name}={value}" for name, value in recipe.defines],
            *("-include", str(self._headers / "prelude.h")),
        ]

    def _write(self, name: str, text: str) -> None:
        (self._headers / name).parent.mkdir(parents=True, exist_ok=True)
        (self._headers / name).write_bytes(os.fsencode(text))

    def _alias(self, name: str) -> None:
        self._write(name, f'#include "{"lib/matmul_intf.h" if "matmul" in name else "kernel_operator.h"}"\n')

    def _run(self, cxx: Compiler, flags: list[str], file: str) -> str:
        while True:
            try:
                return cxx.run(*flags, *self._flags, "-E", "-xc++", file)
            except CompileError as error:
                name = missing[1] if (missing := _MISSING.search(error.message)) else ""
                if not _ALIAS.fullmatch(name) or (self._headers / name).exists():
                    raise
                self._alias(name)

    def text_of(self, file: str, cxx: Compiler, flags: list[str]) -> str:
        flags = [*flags, *_FOR_ASC_FILES] if file.lower().endswith(".asc") else flags
        text = self._run(cxx, flags, file)
        if "__global__" in text and "tilingKeyIs" not in text:  # an entry needs our header, to introduce itself
            return self._run(cxx, [*flags, "-include", "kernel_operator.h"], file)
        return text

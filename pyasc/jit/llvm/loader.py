"""Links object code into this process."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable, Mapping
from typing import Any

import llvmlite.binding as llvm

_serial = itertools.count()


@functools.cache
def _linker() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.create_lljit_compiler(suppress_errors=True)


class UnresolvedSymbol(RuntimeError):
    """The code calls something that this process does not have, and would crash if it ran."""


class Library:
    """Loaded code, which stays mapped while this object lives."""

    def __init__(self, code: bytes, exports: Iterable[str], imports: Mapping[str, int] | None = None) -> None:
        builder = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
        for name in exports:
            builder.export_symbol(name)
        for name, address in (imports or {}).items():
            builder.import_symbol(name, address)
        try:
            self._tracker = builder.link(_linker(), f"pyasc{next(_serial)}")
        except RuntimeError as error:
            raise UnresolvedSymbol(f"the compiled code cannot be linked: {error}") from None

    def address(self, name: str) -> int:
        return int(self._tracker[name])

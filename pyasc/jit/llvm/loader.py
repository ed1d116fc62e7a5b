"""Links object code into this process."""

from __future__ import annotations

import functools
import itertools
import weakref
from collections.abc import Iterable, Mapping
from typing import Any

import llvmlite.binding as llvm

from .guards import uninterrupted

# A linker keeps 8 KiB of each library that it ever loaded, and takes 90 KiB itself. So it serves a few, and goes
# with the last of them.
_LIBRARIES_PER_LINKER = 16
_serial = itertools.count()


@functools.lru_cache(maxsize=1)
def _linker(generation: int) -> Any:
    """JITLink keeps a library's sections together. The default linker may map them too far apart for our code's
    32-bit offsets, and then aborts."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.create_lljit_compiler(use_jit_link=True, suppress_errors=True)


@uninterrupted()
def _unload(tracker: Any, linker: Any) -> None:
    """It is given the linker so that this outlives the library."""
    tracker.close()


class UnresolvedSymbol(RuntimeError):
    """The code calls something that this process does not have, and would crash if it ran."""


class Library:
    """Loaded code, which stays mapped while this object lives."""

    @uninterrupted()
    def __init__(self, code: bytes, exports: Iterable[str], imports: Mapping[str, int] | None = None) -> None:
        builder = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
        for name in exports:
            builder.export_symbol(name)
        for name, address in (imports or {}).items():
            builder.import_symbol(name, address)
        serial = next(_serial)
        linker = _linker(serial // _LIBRARIES_PER_LINKER)
        try:
            self._tracker = builder.link(linker, f"pyasc{serial}")
        except RuntimeError as error:
            raise UnresolvedSymbol(f"the compiled code cannot be linked: {error}") from None
        weakref.finalize(self, _unload, self._tracker, linker).atexit = False

    def address(self, name: str) -> int:
        return int(self._tracker[name])

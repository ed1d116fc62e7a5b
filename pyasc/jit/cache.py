"""The disk cache of object code.

An entry's key covers everything that shapes its code, so an entry is never stale. Any trouble with the cache only
costs a compile.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import importlib.util
import os
import re
import sys
import threading
from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple

import llvmlite

from . import locks
from .llvm import target
from .llvm.loader import Library

MAX_BYTES, MAX_ENTRIES = 256 << 20, 8192
_PACKAGE = os.path.dirname(os.path.dirname(__file__))
_SOURCES = ("chip", "ir", "jit", "runtime/launcher")
_OUR_FILE = re.compile(r"[0-9a-f]{64}\.(o|\d+\.tmp)")
_IMPORTS = {locks.SYMBOL: locks.ADDRESS}
_CHECKSUM_BYTES = 32

# Held while tracing, compiling and linking, and across a fork: a child must not inherit LLVM in mid-use.
lock = threading.RLock()


class Loaded(NamedTuple):
    library: Library
    code: bytes
    origin: Literal["cache", "compiler"]


class Usage(NamedTuple):
    directory: str
    entries: int
    nbytes: int


def _unlock_in_child() -> None:
    lock._at_fork_reinit()  # type: ignore[attr-defined]


os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=_unlock_in_child)


def directory() -> str:
    chosen = os.environ.get("PYASC_CACHE_DIR")
    if chosen:
        return os.path.abspath(os.path.expanduser(chosen))
    default = "~/Library/Caches" if sys.platform == "darwin" else "~/.cache"
    return os.path.join(os.path.expanduser(os.environ.get("XDG_CACHE_HOME") or default), "pyasc")


def _read_sources() -> str:
    digest = hashlib.sha256()
    for source in _SOURCES:
        root = os.path.join(_PACKAGE, source)
        paths = [os.path.join(folder, name) for folder, _, names in os.walk(root) for name in names]
        for path in sorted(paths or [root]):
            if path.endswith(".py"):
                with contextlib.suppress(OSError), open(path, "rb") as file:
                    digest.update(file.read())
    return digest.hexdigest()


_source_digest = functools.cache(_read_sources)


@functools.cache
def _numba_version() -> str:
    """The text of the file that holds it, as importing numba or `importlib.metadata` would slow every start."""
    spec = importlib.util.find_spec("numba")
    folder = os.path.dirname(spec.origin or "") if spec else ""
    with contextlib.suppress(OSError), open(os.path.join(folder, "_version.py"), encoding="utf-8") as file:
        return file.read()
    return str(importlib.import_module("numba").__version__)


def key(identity: str) -> str:
    """The key of the code that `identity` describes, when this compiler builds it for this CPU."""
    parts = [identity, *target.host(), llvmlite.__version__, _numba_version(), _source_digest()]
    return hashlib.sha256("\0".join(parts).encode(errors="surrogatepass")).hexdigest()


def load(key: str, compile_: Callable[[], bytes], exports: Iterable[str], offered: bytes | None = None) -> Loaded:
    """Links the code with this key into the process, compiling it if the cache has no sound copy.

    `offered` is a copy from elsewhere, which is preferred and never stored.
    """
    with lock:
        code = offered or export_entry(key)
        if code is not None:
            with contextlib.suppress(RuntimeError):
                return Loaded(Library(code, exports, _IMPORTS), code, "cache")
        code = compile_()
        library = Library(code, exports, _IMPORTS)
        # The compiler is imported late. If it was edited meanwhile, this is not the code that the key stands for.
        if _read_sources() == _source_digest():
            store(key, code)
        return Loaded(library, code, "compiler")


def export_entry(key: str) -> bytes | None:
    """The object code with this key, if the cache has it."""
    path = os.path.join(directory(), f"{key}.o")
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            status = os.fstat(file.fileno())
            # We are about to run it, so nobody else may have been able to write it.
            if status.st_uid != os.geteuid() or status.st_mode & 0o022:
                return None
            data = file.read(min(status.st_size, MAX_BYTES))
    except OSError:
        return None
    with contextlib.suppress(OSError):
        os.utime(path)
    code = data[_CHECKSUM_BYTES:]
    return code if data[:_CHECKSUM_BYTES] == _checksum(key, code) else None


def _checksum(key: str, code: bytes) -> bytes:
    return hashlib.sha256(key.encode() + code).digest()


def store(key: str, code: bytes) -> None:
    folder = directory()
    draft = os.path.join(folder, f"{key}.{os.getpid()}.tmp")
    try:
        os.makedirs(folder, mode=0o700, exist_ok=True)
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(_checksum(key, code) + code)
        os.replace(draft, os.path.join(folder, f"{key}.o"))
    except OSError:
        _remove(draft)
    # Listing a large cache is slow. Keys are random, so this looks at it after one store in sixteen.
    if key.startswith("0"):
        trim()


def _remove(path: str) -> bool:
    try:
        os.remove(path)
    except OSError:
        return False
    return True


def _files() -> list[tuple[float, int, str]]:
    """The last use, size and path of each of our files, newest first. The folder may hold others' files too."""
    found = []
    with contextlib.suppress(OSError), os.scandir(directory()) as entries:
        for entry in entries:
            if _OUR_FILE.fullmatch(entry.name):
                with contextlib.suppress(OSError):
                    found.append((entry.stat().st_mtime, entry.stat().st_size, entry.path))
    return sorted(found, reverse=True)


def trim() -> None:
    """Removes the least recently used entries beyond the limits."""
    total = 0
    for count, (_, size, path) in enumerate(_files(), 1):
        total += size
        if total > MAX_BYTES or count > MAX_ENTRIES:
            _remove(path)


def usage() -> Usage:
    files = _files()
    return Usage(directory(), len(files), sum(size for _, size, _ in files))


def clear() -> int:
    """Removes every entry, and returns how many there were."""
    return sum(_remove(path) for _, _, path in _files())

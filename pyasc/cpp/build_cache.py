"""Keeps what a build makes in the disk cache, under the contents of all that went into it."""

from __future__ import annotations

import functools
import hashlib
import marshal
import os
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from ..jit import cache
from .symbols import PACKAGE

T = TypeVar("T")
Watched = dict[str, bytes | None]  # each path's digest
_OUR_PARTS = ("chip", "language", "c", "cpp_api", "cpp")  # they shape the headers, the runtime and the rewriting


def digest(path: str | Path) -> bytes | None:
    try:
        return hashlib.sha256(Path(path).read_bytes()).digest()
    except OSError:
        return None


@functools.cache
def _our_digest() -> bytes:
    paths = [path for part in _OUR_PARTS for path in Path(PACKAGE).with_name(part).rglob("*.*")]
    return hashlib.sha256(b"".join(digest(path) or b"" for path in sorted(paths) if path.suffix != ".pyc")).digest()


def cached(identity: Any, make: Callable[[], T], is_fresh: Callable[[T], bool] = lambda made: True) -> T:
    key = hashlib.sha256(_our_digest() + ascii([PACKAGE, marshal.version, identity]).encode()).hexdigest()
    if (stored := cache.export_entry(key)) is not None and is_fresh(kept := marshal.loads(stored)):
        return kept  # type: ignore[no-any-return]
    made: Any = make()
    cache.store(key, marshal.dumps(made))
    return made  # type: ignore[no-any-return]


def watch(files: Iterable[str], include_dirs: Sequence[str]) -> Watched:
    """The files, and the places where a new file would be included in place of another."""
    paths = set(files)
    for file in list(paths):
        for name in re.findall(rb'#\s*include\s*["<]([^">\n]+)', Path(file).read_bytes()):
            paths.update(os.path.join(folder, os.fsdecode(name)) for folder in (os.path.dirname(file), *include_dirs))
    return {path: digest(path) for path in paths}


def is_unchanged(watched: Watched) -> bool:
    return all(digest(path) == before for path, before in watched.items())

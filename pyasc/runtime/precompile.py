"""Compiles what some host code would launch, and runs none of it."""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Iterator

from .. import _switches

# While precompiling, the object code met so far, by cache key.
collected: contextvars.ContextVar[dict[str, bytes] | None] = contextvars.ContextVar("precompiled", default=None)


@contextlib.contextmanager
def collecting() -> Iterator[dict[str, bytes]]:
    """Gives all the code that this thread's launches in here need."""
    code: dict[str, bytes] = {}
    token = collected.set(code)
    try:
        with _switches.launches_through_python():
            yield code
    finally:
        collected.reset(token)

"""Keeps Python's cycle collector from walking a trace, or a simulated launch's records, again and again."""

from __future__ import annotations

import contextlib
import gc
from collections.abc import Iterator

_OBJECTS_BETWEEN_COLLECTIONS = 200_000


@contextlib.contextmanager
def rare_collections() -> Iterator[None]:
    young, *older = gc.get_threshold()
    if not 0 < young < _OBJECTS_BETWEEN_COLLECTIONS:  # a caller has seen to it, or the user has
        yield
        return
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS, *older)
    try:
        yield
    finally:
        gc.set_threshold(young, *older)

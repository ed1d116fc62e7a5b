"""Makes a simulated kernel run an `@njit` helper's Python source, which is what the tracer inlines."""

from __future__ import annotations

import contextlib
import sys
import threading
from collections.abc import Iterator
from typing import Any

from ..language import builder

_lock = threading.Lock()
_launches = 0


@contextlib.contextmanager
def helpers_as_python() -> Iterator[None]:
    """numba has no switch for functions that exist already, so their class has another `__call__` meanwhile."""
    global _launches
    dispatcher = getattr(sys.modules.get("numba.core.registry"), "CPUDispatcher", None)
    if dispatcher is None:
        yield
        return

    def call(helper: Any, /, *args: Any, **kwargs: Any) -> Any:
        return (helper.py_func if builder.active() else super(dispatcher, helper).__call__)(*args, **kwargs)

    with _lock:
        _launches, dispatcher.__call__ = _launches + 1, call
    try:
        yield
    finally:
        with _lock:
            _launches -= 1
            if not _launches:
                del dispatcher.__call__

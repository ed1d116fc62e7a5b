"""Machine code that came with a model file. Nothing vouches for it, so only that model's launches may run it."""

from __future__ import annotations

import contextvars
from collections.abc import Callable, Mapping
from typing import Any


class ShippedCode:
    """Object code by cache key. Private copies of the kernels link it, so no other caller meets it."""

    def __init__(self, entries: Mapping[str, bytes]) -> None:
        self.entries = entries
        self.kernels: dict[Any, Any] = {}  # the copy of each kernel

    def run(self, function: Callable[..., None], *args: Any) -> None:
        """Calls a function whose launches may use this code."""
        token = current.set(self)
        try:
            function(*args)
        finally:
            current.reset(token)


current: contextvars.ContextVar[ShippedCode | None] = contextvars.ContextVar("shipped", default=None)

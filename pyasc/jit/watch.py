"""The host values that a trace treated as constants. When one changes, the kernel must be traced again."""

from __future__ import annotations

import array
import sys
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np

MISSING = object()


class Opaque(Exception):
    """A value's state cannot be copied and compared."""


class Watch:
    """Entries keep what they refer to alive. All but `readings` are compared by identity."""

    def __init__(self) -> None:
        self.items: list[tuple[Mapping[Any, Any], Hashable, Any]] = []  # an entry, MISSING if there was none
        self.attributes: list[tuple[Any, str, Any]] = []
        self.contents: list[tuple[Any, list[Any]]] = []  # a container and its `members`
        self.readings: list[tuple[Callable[[], Any], Any]] = []  # how to read a value, and its `snapshot`
        self.is_complete = True  # False if the trace depends on more than this, and so serves one launch only

    def unchanged(self) -> bool:
        try:
            return (
                self.is_complete
                and all(mapping.get(key, MISSING) is value for mapping, key, value in self.items)
                and all(getattr(holder, name, MISSING) is value for holder, name, value in self.attributes)
                and all(list(map(id, members(container))) == list(map(id, old)) for container, old in self.contents)
                and all(snapshot(read()) == old for read, old in self.readings)
            )
        except Exception:  # tracing again will report it at its line
            return False


def members(container: Any) -> list[Any]:
    return [*container, *container.values()] if isinstance(container, Mapping) else list(container)


def is_buffer(value: Any) -> bool:
    tensor = getattr(sys.modules.get("torch"), "Tensor", ())
    return isinstance(value, (np.ndarray, np.generic, bytearray, memoryview, array.array, tensor))


def snapshot(value: Any) -> Any:
    """A copy of plain data, which equals another only if no kernel can tell them apart. Raises `Opaque`."""
    cls = type(value)
    if value is None or cls in (bool, int, str, bytes):
        return cls, value
    if cls in (float, complex):
        return cls, repr(value)
    if isinstance(value, tuple):
        return cls, *map(snapshot, value)
    if not is_buffer(value):
        raise Opaque
    if hasattr(value, "detach"):
        try:  # through a copy, since `numpy()` would make the user's tensor non-resizable
            flat = value.detach().flatten().clone().view(sys.modules["torch"].uint8)
            return cls, value.dtype, value.shape, flat.numpy().tobytes()
        except (RuntimeError, TypeError):
            raise Opaque from None
    data = np.asarray(value)
    if data.dtype.hasobject or getattr(value, "__dict__", None):  # the latter as in a masked array
        raise Opaque
    return cls, data.dtype, data.shape, data.tobytes()

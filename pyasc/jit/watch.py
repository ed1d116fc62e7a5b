"""The host values that a trace treated as constants. When one changes, the kernel must be traced again."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

MISSING = object()


class Watch:
    """Entries are compared by identity, and keep what they refer to alive."""

    def __init__(self) -> None:
        self.items: list[tuple[dict[str, Any], str, Any]] = []  # a dict's entry, MISSING if it had none
        self.attributes: list[tuple[Any, str, Any]] = []
        self.contents: list[tuple[Any, Any]] = []  # a list, set, dict or array, and its `snapshot`
        self._seen: set[tuple[int, str | None]] = set()

    def _is_new(self, holder: Any, name: str | None) -> bool:
        size = len(self._seen)
        self._seen.add((id(holder), name))
        return len(self._seen) > size

    def item(self, mapping: dict[str, Any], key: str) -> Any:
        value = mapping.get(key, MISSING)
        if self._is_new(mapping, key):
            self.items.append((mapping, key, value))
        return value

    def attribute(self, holder: Any, name: str, value: Any) -> None:
        if self._is_new(holder, name):
            self.attributes.append((holder, name, value))

    def container(self, value: Any) -> None:
        if isinstance(value, list | set | dict | np.ndarray) and self._is_new(value, None):
            self.contents.append((value, snapshot(value)))
        if dataclasses.is_dataclass(value) and not isinstance(value, type) and self._is_new(value, None):
            # Instructions and native functions read fields without the tracer's knowledge.
            for field in dataclasses.fields(value):
                if (part := getattr(value, field.name, MISSING)) is getattr(value, field.name, None):
                    self.attribute(value, field.name, part)
                    self.container(part)
        if isinstance(value, list | tuple | dict):
            for item in value.values() if isinstance(value, dict) else value:
                if (id(item), None) not in self._seen:
                    self.container(item)

    def unchanged(self) -> bool:
        return (
            all(mapping.get(key, MISSING) is value for mapping, key, value in self.items)
            and all(_attribute(holder, name) is value for holder, name, value in self.attributes)
            and all(_matches(container, old) for container, old in self.contents)
        )


def _attribute(holder: Any, name: str) -> Any:
    try:
        return getattr(holder, name, MISSING)
    except ValueError:  # an emptied cell
        return MISSING


def snapshot(container: Any) -> Any:
    if isinstance(container, np.ndarray):
        return container.tobytes()
    return [*container, *container.values()] if isinstance(container, dict) else list(container)


def _matches(container: Any, old: Any) -> bool:
    new = snapshot(container)
    return bool(new == old) if isinstance(new, bytes) else list(map(id, new)) == list(map(id, old))

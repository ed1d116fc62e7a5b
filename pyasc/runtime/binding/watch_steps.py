"""The part of a pattern that checks the host values which a trace took as constants."""

from __future__ import annotations

import gc
from types import MappingProxyType
from typing import Any, Protocol

from ...jit.watch import MISSING, Watch
from ..launcher import probes
from ..launcher.structs import Watched

_LONGEST_WATCHED_LIST = 16


class StepWriter(Protocol):
    """What `patterns` lends for this."""

    watched: list[Watched]
    steps_left: int

    def address(self, value: Any) -> int: ...
    def fixed(self, value: Any) -> Any: ...
    def field(self, parent: int, name: str) -> Any: ...
    def result(self, function: Any, parent: int | None = None) -> Any: ...
    def parts(self, place: Any, value: Any) -> list[tuple[Any, Any]]: ...
    def same(self, place: Any, value: Any) -> int: ...
    def entry(self, mapping: dict[Any, Any], key: Any, value: Any) -> None: ...


def write_watch(writer: StepWriter, watch: Watch) -> None:
    """Checks natively what is simple while the steps last, and calls Python for the rest."""
    rest = Watch()
    rest.readings, rest.is_complete = watch.readings, watch.is_complete

    def has_room() -> bool:
        return writer.steps_left > _LONGEST_WATCHED_LIST + 3

    for mapping, key, value in watch.items:
        mapping = gc.get_referents(mapping)[0] if type(mapping) is MappingProxyType else mapping  # a class's own dict
        if type(mapping) is dict:
            writer.entry(mapping, key, value)
        else:
            rest.items.append((mapping, key, value))
    for holder, name, value in watch.attributes:
        if slot := probes.slot_of(holder, name, value):
            writer.watched.append(Watched(writer.address(holder), 0, slot, writer.address(value)))
        elif value is not MISSING and has_room():
            writer.same(writer.field(writer.same(writer.fixed(holder), holder), name), value)
        else:
            rest.attributes.append((holder, name, value))
    for container, items in watch.contents:
        if type(container) is list and len(items) <= _LONGEST_WATCHED_LIST and has_room():
            for (place, _), item in zip(writer.parts(writer.fixed(container), items), items, strict=True):
                writer.same(place, item)
        elif type(container) is dict and len(container) <= _LONGEST_WATCHED_LIST and has_room():
            keys = items[: len(items) // 2]
            order = writer.result(tuple, writer.same(writer.fixed(container), container))
            for place, key in writer.parts(order, tuple(keys)):
                writer.same(place, key)
            for key, value in zip(keys, items[len(keys) :], strict=True):
                writer.entry(container, key, value)
        else:
            rest.contents.append((container, items))
    if rest.items or rest.attributes or rest.contents or rest.readings or not rest.is_complete:
        writer.same(writer.result(rest.unchanged), True)

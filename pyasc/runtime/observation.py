"""Lets a tool see every launch of the process, with its arguments before and after it runs."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator

from .. import _switches
from ..jit.variant import Variant
from .binding.arguments import Binding

# It gets the block count, and a function that runs the launch to its end.
Observer = Callable[[Variant, int, Binding, Callable[[], None]], None]
observers: list[Observer] = []


@contextlib.contextmanager
def observed_by(observer: Observer) -> Iterator[None]:
    observers.append(observer)
    try:
        with _switches.launches_through_python():
            yield
    finally:
        observers.remove(observer)

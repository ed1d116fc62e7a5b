"""The bytes of the machine, and which of their bits nothing has written."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ... import _allocations
from ...ir.dtypes import DType
from ...ir.memory import GM, SHARED, Space

Array = Any  # a NumPy array or scalar
FILL = 0xFF  # NaN in every float type
_PAGE = 1 << 16


class Memory:
    """One space of a core, or one array argument.

    A bit of `unwritten` is set where the same bit of `data` is unwritten or was computed from such bits. For those
    bytes, `blame` is the number of the first instruction that read them, or 0 if none has. `origins` has the
    number of each byte's origin, once any byte has one.
    """

    def __init__(self, space: Space, data: Array, name: str = "") -> None:
        self.space, self.data, self.name = space, data, name
        self.origins: Array = None
        self.may_be_unwritten = space is not GM and space is not SHARED

    @functools.cached_property
    def unwritten(self) -> Array:
        return np.zeros(self.data.size, np.uint8) if self.space is GM else np.full(self.data.size, 0xFF, np.uint8)

    @functools.cached_property
    def blame(self) -> Array:
        return np.zeros(self.data.size, np.uint8)

    def discard(self, begin: int, end: int) -> None:
        self.unwritten[begin:end] = 0xFF
        if "blame" in vars(self):
            self.blame[begin:end] = 0
        if self.origins is not None:
            self.origins[begin:end] = 0


class Argument(Memory):
    """Arguments that overlap share an `allocation`, in which this one starts at byte `base`."""

    def __init__(self, data: Array, name: str, dtype: DType) -> None:
        super().__init__(GM, data, name)
        self.dtype, self.allocation, self.base = dtype, self, 0
        ours = _allocations.find(data) if data.size else []
        self.is_workspace = any(allocation.is_workspace for allocation in ours)
        self.freed_at = next((allocation.freed_at for allocation in ours if allocation.freed_at), None)
        if ours and not self.freed_at:
            self._find_unwritten()

    def _find_unwritten(self) -> None:
        """An integer could have the pattern by chance, so it only counts beside another."""
        skip, words = _allocations.words(self.data)
        found = words == _allocations.PATTERN
        if found.size > 1 and self.dtype.kind != "f":
            found &= np.append(found[1:], False) | np.append(False, found[:-1])
        if found.any():
            self.may_be_unwritten = True
            self.unwritten[skip : skip + words.nbytes].view(np.uint32)[found] = 0xFFFFFFFF

    def keep_unwritten(self) -> None:
        """Gives a workspace's unwritten words the pattern, for the launches that follow."""
        skip, words = _allocations.words(self.data)
        words[self.unwritten[skip : skip + words.nbytes].view(np.uint32) == 0xFFFFFFFF] = _allocations.PATTERN


def link_overlapping(arguments: Sequence[Argument]) -> None:
    first, start, end = None, 0, 0
    for address, argument in sorted(((a.data.ctypes.data, a) for a in arguments if a.data.size), key=lambda x: x[0]):
        if first is None or address >= end:
            first, start = argument, address
        argument.allocation, argument.base = first, address - start
        end = max(end, address + argument.data.size)


class Journal:
    """The pages of GM as they were before the launch, so that it can be taken back."""

    def __init__(self) -> None:
        self._pages: dict[tuple[Memory, int], Array] = {}

    def save(self, memory: Memory, begin: int, end: int) -> None:
        if (first := begin & -_PAGE) + _PAGE >= end and (memory, first) in self._pages:
            return
        for start in range(max(first, 0), min(end, memory.data.size), _PAGE):
            if (memory, start) not in self._pages:
                self._pages[memory, start] = memory.data[start : start + _PAGE].copy()

    def memories(self) -> set[Memory]:
        return {memory for memory, _ in self._pages}

    def undo(self) -> None:
        for (memory, start), page in reversed(self._pages.items()):
            memory.data[start : start + _PAGE] = page

"""The GM that pyasc itself allocates, of which the simulator may know that nothing has written it.

The host and compiled kernels write memory unseen, so the memory itself says so: it starts with a pattern that is NaN in
every float type, and whatever still has the pattern is unwritten.
"""

from __future__ import annotations

import weakref
from dataclasses import dataclass
from typing import Any

import numpy as np

from .errors import Frame

PATTERN = np.uint32(0xFFC5FFD3)


@dataclass(eq=False)
class Allocation:
    """A workspace is no output, so a kernel may store unwritten bytes in it."""

    start: int
    end: int
    is_workspace: bool = False
    freed_at: Frame | None = None


_live: dict[int, Allocation] = {}


def words(memory: np.ndarray[Any, Any]) -> tuple[int, np.ndarray[Any, Any]]:
    """How many bytes come before the first aligned word, and the whole words."""
    skip = min(-memory.ctypes.data % 4, memory.size)
    return skip, memory[skip : skip + (memory.size - skip) // 4 * 4].view(np.uint32)


def add(memory: np.ndarray[Any, Any], owner: object, is_workspace: bool = False) -> Allocation:
    """Makes flat bytes unwritten, and knows them for as long as their owner lives."""
    words(memory)[1].fill(PATTERN)
    start = memory.ctypes.data
    allocation = _live[id(owner)] = Allocation(start, start + memory.size, is_workspace)
    weakref.finalize(owner, _live.pop, id(owner), None)
    return allocation


def find(memory: np.ndarray[Any, Any]) -> list[Allocation]:
    """Those that hold the first of these bytes."""
    start = memory.ctypes.data
    return [allocation for allocation in [*_live.values()] if allocation.start <= start < allocation.end]

"""The addresses that C++ sees. They are made up, and nothing is behind them but the simulator.

    2**41 + n * 2**32   UB, as buffer n sees it. Buffer 0 is all of it, and the low 32 bits are the offset in UB
    2**44 + n * 2**35   array n in GM, in the middle of its slot, so that a pointer far outside it still names it

A block's process starts with nothing mapped there, so a host program is free to map its own memory at these addresses.
"""

from __future__ import annotations

import itertools
from typing import Any

from ..errors import LaunchError

UB_BASE, UB_SLOT = 2**41, 2**32
GM_BASE, GM_SLOT, GM_SLOTS = 2**44, 2**35, 2048
UB_SLOTS = (GM_BASE - UB_BASE) // UB_SLOT - 1


def slot_of(address: int) -> tuple[int, int]:
    """The number of the nearest array, and the offset from its start."""
    slot = (address - GM_BASE) // GM_SLOT
    return slot, address - start_of(slot)


def start_of(slot: int) -> int:
    return GM_BASE + slot * GM_SLOT + GM_SLOT // 2


class GlobalMemory:
    """The arrays that kernels can reach, each a flat uint8 array with a name for messages, by slot."""

    def __init__(self) -> None:
        self.arrays: dict[int, tuple[str, Any]] = {}
        self._slots = itertools.cycle(range(GM_SLOTS))  # going round, so that a stale pointer stays stale for long

    def add(self, data: Any, name: str) -> int:
        """Gives the array's address."""
        if len(self.arrays) == GM_SLOTS:
            raise LaunchError(f"C++ kernels can have at most {GM_SLOTS} arrays in GM at once")
        slot = next(slot for slot in self._slots if slot not in self.arrays)
        self.arrays[slot] = name, data
        return start_of(slot)

    def remove(self, address: int) -> None:
        del self.arrays[slot_of(address)[0]]

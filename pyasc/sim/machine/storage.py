"""A core's own memories, and what has been worked out about the operands in them.

Blocks repeat each other's calls, so a block that has ended leaves its storage to the next one.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np

from ...ir.memory import SHARED, Space
from ...ir.statements import Statement
from .memory import FILL, Memory
from .region import Region

MAX_REMEMBERED = 4096


class Storage(dict[Space, Memory]):
    """`placed` has the operands of statements that recur, and `moved` single operands of copies that do."""

    def __init__(self, shared: Memory) -> None:
        super().__init__({SHARED: shared})
        self.placed: dict[Statement, list[Region]] = {}
        self.moved: dict[Hashable, Region] = {}
        self.surveys: dict[Statement, Any] = {}  # the monitor's

    def __missing__(self, space: Space) -> Memory:
        memory = self[space] = Memory(space, np.full(space.nbytes, FILL, np.uint8))
        return memory

    def wipe(self) -> None:
        """Makes the memories as new. They keep their arrays, which the remembered operands have views of."""
        for space, memory in self.items():
            if space is not SHARED:
                memory.data.fill(FILL)
                memory.origins = None
                memory.discard(0, space.nbytes)

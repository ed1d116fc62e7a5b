"""What `printf` and `DumpTensor` wrote, kept within the limits of compiled code's log."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

from ..ir.output import MAX_BYTES_PER_BLOCK, MAX_BYTES_PER_LAUNCH, BlockOutput, capped, record_bytes


@dataclass
class _Log:
    texts: list[str] = field(default_factory=list)
    length: int = 0
    logged: int = 0
    overflowed: bool = False


class Output:
    """`blocks` is how many blocks are shown."""

    def __init__(self, blocks: int) -> None:
        self.blocks = blocks
        self._logs: dict[int, _Log] = {}
        self._length = 0

    def add(self, block: int, nbytes: int, text: Callable[[], str]) -> None:
        """`nbytes` is the data that compiled code would log. Text that is certain to be cut is not made."""
        if block not in self._logs and self._length > MAX_BYTES_PER_LAUNCH and block > max(self._logs):
            return
        log = self._logs.setdefault(block, _Log())
        log.overflowed |= log.logged + record_bytes(nbytes) > MAX_BYTES_PER_BLOCK
        if not log.overflowed:
            log.logged += record_bytes(nbytes)
            if log.length <= MAX_BYTES_PER_BLOCK:
                log.texts.append(text())
                self._length += min(len(log.texts[-1]), MAX_BYTES_PER_BLOCK - log.length)
                log.length += len(log.texts[-1])

    def show(self) -> None:
        if self._logs:
            logs = (self._logs.get(block, _Log()) for block in range(self.blocks))
            print("".join(capped(BlockOutput(log.texts, log.logged, log.overflowed) for log in logs)), end="")

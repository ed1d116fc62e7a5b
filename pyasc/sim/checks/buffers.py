"""The map of one core's memories."""

from __future__ import annotations

import linecache
import re
from typing import NamedTuple

from ...chip.table import BLOCK_BYTES, CUBE_MEMORIES, UB_BYTES
from ...ir.memory import UB, Space, Span
from ...ir.statements import Site
from ..machine.region import Region

RESERVED_FROM = UB_BYTES - 8 * 1024
_TARGET = re.compile(r"(?:InitBuffer|init_buffer)\(\s*(?:\w+=)?([\w.]+)")


class Buffer(NamedTuple):
    """What one `InitBuffer` allocated: `count` pieces of `size` bytes."""

    kind: str
    start: int
    size: int
    count: int  # type: ignore[assignment]
    memory: Space
    site: Site

    @property
    def end(self) -> int:
        return self.start + self.size * self.count

    @property
    def label(self) -> str:
        """Such as "TQue(VECIN) in_x (line 12)"."""
        if not self.site.frames:
            return self.kind
        file, line, _ = self.site.frames[-1]
        name = _TARGET.search(linecache.getline(file, line))
        return f"{self.kind}{f' {name[1]}' if name else ''} (line {line})"


class BufferMap:
    """`buffers` and `peak` are those of UB."""

    def __init__(self) -> None:
        self.buffers: list[Buffer] = []
        self.peak = 0
        self._in = {UB: self.buffers}
        self._freed: dict[tuple[Space, int, int], Site] = {}

    def allocated(self, buffer: Buffer) -> None:
        if buffer not in self._in.setdefault(buffer.memory, []):
            self._in[buffer.memory].append(buffer)
        if buffer.memory is UB:
            self.peak = max(self.peak, buffer.end)
        self._freed = {
            (memory, lower, upper): site
            for (memory, lower, upper), site in self._freed.items()
            if memory is not buffer.memory or upper <= buffer.start or buffer.end <= lower
        }

    def touched(self, end: int) -> None:
        """Tensors at fixed addresses are only known by their use."""
        self.peak = max(self.peak, -(-end // BLOCK_BYTES) * BLOCK_BYTES)

    def taken(self, memory: Space, lower: int, upper: int) -> None:
        self._freed.pop((memory, lower, upper), None)

    def freed(self, memory: Space, lower: int, upper: int, site: Site) -> None:
        self._freed[memory, lower, upper] = site

    def forget_frees(self) -> None:
        self._freed.clear()

    def any_freed(self, spans: list[tuple[Space, int, int]]) -> bool:
        return not self._freed.keys().isdisjoint(spans)

    def freed_at(self, span: Span) -> Site | None:
        return self._freed.get((span.space, span.lower, span.upper))

    def describe(self, region: Region, begin: int, end: int) -> str:
        """Some bytes of an operand's memory, in the user's terms."""
        memory = region.memory
        if memory.space is not UB and memory.space not in CUBE_MEMORIES:
            return f"bytes {begin} to {end - 1} of " + (f"'{memory.name}'" if memory.name else "a scratch buffer")
        for buffer in reversed(self._in.get(memory.space, ())):
            if buffer.start <= begin < buffer.end:
                piece, first = divmod(begin - buffer.start, buffer.size)
                which = f"buffer {piece} of " * (buffer.count > 1)
                return f"bytes {first} to {first + end - begin - 1} of {which}{buffer.label}"
        return f"{memory.space} bytes {begin} to {end - 1}"

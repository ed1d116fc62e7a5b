"""What a suspicious value came from. The machine keeps an origin's number beside each lane that has one.

Most are harmless at first, and are only reported if something arms them and they then reach an output or an offset.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from ...ir.dtypes import DType
from ...ir.statements import Site

PADDING, OVERFLOW, NAN_BITS, WRAP = "padding-used", "float-overflow", "nan-bits", "index-overflow"
PADDED = 1  # the number of padding that has changed nothing yet
_MAX_ORIGINS = 255  # a number is kept in a byte

_MESSAGES = {
    PADDING: "Padding that a load added to its rows changes the result of {source}, which {effect}. Reduce only the "
    "real elements, or pad with a value that changes nothing: 0 for a sum, -inf for a maximum.",
    OVERFLOW: "{source} overflows half, whose largest value is 65504, from finite values. More is computed from the "
    "infinity, and the result {effect}. Keep this step in float32, or scale the values down first.",
    NAN_BITS: "{source} moves data of another type as {dtype}, where some of it reads as NaN, and it {effect}. The "
    "device does not keep the bits of a NaN. Move it with DataCopy, Copy or an integer instruction.",
    WRAP: "A value does not fit {dtype} in {source} and wraps, and it {effect}. Use a wider type, from this step on.",
}


class Origin(NamedTuple):
    id: str
    site: Site
    dtype: DType | None = None
    is_armed: bool = False

    def message(self, source: str, effect: str) -> str:
        text = _MESSAGES[self.id].format(source=source, effect=effect, dtype=self.dtype)
        return text[0].upper() + text[1:]


class Origins:
    """A launch's origins by number, from 1 on."""

    def __init__(self, report: Callable[[Origin, str, int, Site], None]) -> None:
        self._report = report
        self._all = [Origin("", Site()), Origin(PADDING, Site())]
        self._numbers: dict[Origin, int] = {}
        self._reported: set[tuple[Site, str]] = set()

    def __getitem__(self, number: int) -> Origin:
        return self._all[number]

    def number(self, origin: Origin) -> int:
        """0 once there are too many."""
        if origin not in self._numbers and len(self._all) <= _MAX_ORIGINS:
            self._numbers[origin] = len(self._all)
            self._all.append(origin)
        return self._numbers.get(origin, 0)

    def armed(self, number: int) -> int:
        return self.number(self[number]._replace(is_armed=True))

    def matters(self, number: int, effect: str, block: int, site: Site) -> None:
        origin = self[number]
        if (origin.site, origin.id) not in self._reported:
            self._reported.add((origin.site, origin.id))
            self._report(origin, effect, block, site)

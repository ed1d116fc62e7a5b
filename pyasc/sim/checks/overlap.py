"""The vector unit's rules for a destination that overlaps a source."""

from __future__ import annotations

import numpy as np

from ...chip.table import REPEAT_BYTES
from ...ir.statements import Copy, Map, Statement
from ..machine.memory import Array
from ..machine.region import Region, Scattered

# With a repeat stride of 0, these may read what an earlier repeat wrote: that is how rows are folded into one.
_FOLDS = frozenset({"add", "sub", "mul", "max", "min", "addrelu", "subrelu"})
_NEVER = np.iinfo(np.int64).max


def forbidden_overlap(statement: Statement, regions: list[Region]) -> tuple[Region, Region, str] | None:
    """The destination, the source and the rule that they break, if any. Unnamed operands are an instruction's own."""
    dst = next((region for region in regions if region.written), None)
    if dst is None or not dst.access.name or not isinstance(statement, Map | Copy):
        return None
    for src in regions:
        if src.access.name not in ("", dst.access.name) and src.overlaps(dst):
            rule = None if dst.coincides(src) and not dst.revisits() else _broken_rule(statement, dst, src)
            if rule:
                return dst, src, rule
    return None


def _lanes(region: Region, lanes_per_repeat: int) -> tuple[Array, Array]:
    """The first bit and the repeat of each lane that takes part."""
    shape, per_row = region.shape, -(-region.shape[-1] // lanes_per_repeat)
    rows = np.arange(np.prod(shape[:-1], dtype=int)).reshape(*shape[:-1], 1)
    chosen = np.broadcast_to(True if region.where is None else region.where, shape)
    repeats = rows * per_row + np.arange(shape[-1]) // lanes_per_repeat
    return (8 * region.begin + region.bit_offsets)[chosen], repeats[chosen]


def _broken_rule(statement: Map | Copy, dst: Region, src: Region) -> str | None:
    lanes = statement.repeat_lanes if isinstance(statement, Map) else REPEAT_BYTES // dst.dtype.itemsize
    (written, write_repeats), (read, read_repeats) = _lanes(dst, lanes), _lanes(src, lanes)
    base = min(dst.begin, src.begin)
    first_write = np.full(max(dst.end, src.end) - base, _NEVER)
    for byte in range(dst.dtype.itemsize):
        np.minimum.at(first_write, (written >> 3) - base + byte, write_repeats)
    writer = np.min([first_write[(read >> 3) - base + byte] for byte in range(src.dtype.itemsize)], axis=0)
    if isinstance(src, Scattered):
        return "a gather's source and destination must be disjoint" if (writer != _NEVER).any() else None
    name = statement.site.instruction.removeprefix("asc_").removesuffix("_sync").replace("_", "").lower()
    folds = name in _FOLDS and 0 in (*dst.access.strides, *src.access.strides)
    if not folds and (writer < read_repeats).any():
        return "a repeat must not read what an earlier repeat of the same call wrote"
    narrows_in_place = dst.dtype.bits < src.dtype.bits and dst.begin == src.begin
    if not narrows_in_place and ((writer == read_repeats) & (written != read)).any():
        return "within a repeat they must coincide exactly or be disjoint"
    return None

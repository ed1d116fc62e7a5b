"""The vector unit's rules for a destination that overlaps a source."""

from __future__ import annotations

from collections.abc import Hashable

import numpy as np

from ...chip.table import REPEAT_BYTES
from ...ir.statements import Copy, Map, Statement
from ..machine.memory import Array
from ..machine.region import Region, Scattered

# With a repeat stride of 0, these may read what an earlier repeat wrote: that is how rows are folded into one.
_FOLDS = frozenset({"add", "sub", "mul", "max", "min", "addrelu", "subrelu"})
_MAX_RULES = 1024
_rules: dict[Hashable, str | None] = {}
_NEVER = np.iinfo(np.int64).max


def forbidden_overlap(statement: Statement, regions: list[Region]) -> tuple[Region, Region, str] | None:
    """The destination, the source and the rule that they break, if any. Unnamed operands are an instruction's own."""
    if not isinstance(statement, Map | Copy):
        return None
    for dst in regions:
        if dst.written and dst.access.name:
            for src in regions:
                is_same = src is dst or src.access.name in ("", dst.access.name)
                is_suspect = not is_same and src.overlaps(dst) and (dst.revisits() or not dst.coincides(src))
                if is_suspect and (rule := _remembered_rule(statement, dst, src)):
                    return dst, src, rule
    return None


def _remembered_rule(statement: Map | Copy, dst: Region, src: Region) -> str | None:
    if dst.where is not None or src.where is not None:
        return _broken_rule(statement, dst, src)
    lanes = statement.repeat_lanes if isinstance(statement, Map) else 0
    case = statement.site.instruction, lanes, dst.layout, src.layout, dst.begin - src.begin
    if case not in (rules := _rules):
        if len(rules) >= _MAX_RULES:
            rules.clear()
        rules[case] = rule = _broken_rule(statement, dst, src)
        return rule
    return rules.get(case)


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

"""A launch's traffic with GM: its rows, what L2 spares it, and where cores ask for the same bytes at once."""

from __future__ import annotations

import functools
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ...chip.table import BLOCK_BYTES
from . import costs
from .recording import BlockRecording, Hints, Place, Recording


@dataclass(slots=True)
class Transfer:
    """`rows` of `length` bytes, moved `times` over. The rest are shares of it, which `follow` completes."""

    array: Any
    begin: int
    written: bool
    bypasses: bool
    rows: int
    length: int
    unaligned: float
    times: float = 1.0
    missed: float = 1.0  # what L2 does not serve, the first time
    contended: float = 0.0

    @property
    def nbytes(self) -> int:
        return self.rows * self.length

    @property
    def shared_time(self) -> float:
        """How long it would hold all of the bandwidth that the cores share, were it aligned."""
        nbytes = self.rows * (self.length + (costs.BYPASSING_ROW_BYTES if self.bypasses else costs.ROW_BYTES))
        missed = self.times if self.bypasses else self.missed
        hit = 0 if self.written else self.times - missed
        return nbytes * (missed / costs.GM_RATE + hit / costs.L2_RATE) * (1 + self.contended)


@functools.lru_cache(maxsize=1024)
def _rows(length: int, axes: tuple[tuple[int, int], ...]) -> tuple[int, int, int]:
    """The number and length of the contiguous rows, and a power of two that divides the distances between them."""
    rows, spacing = 1, costs.ALIGNMENT
    for stride, count in sorted(axes):
        if stride == length:
            length *= count
        elif count > 1:
            rows, spacing = rows * count, math.gcd(spacing, stride)
    return rows, -(-length // BLOCK_BYTES) * BLOCK_BYTES, spacing


def transfer_of(place: Place, hints: Hints) -> Transfer:
    access, (*outer, count), written = place
    axes, (array, begin) = tuple(zip(access.strides, outer, strict=False)), (access.span.argument, access.span.address)
    if access.group:
        axes, count = (*axes, (access.group_stride, -(-count // access.group))), min(count, access.group)
    rows, length, spacing = _rows(access.nbytes(count), axes)
    unaligned = 0.0 if length < costs.ALIGNMENT else 1.0 if begin % spacing else 1 - spacing / costs.ALIGNMENT
    return Transfer(array, begin, written, (array, written) in hints.bypassing, rows, length, unaligned)


def follow(recording: Recording, transfers: Mapping[BlockRecording, Sequence[Transfer]]) -> None:
    """Takes each simulated block's transfers, in order. Blocks that run together are taken to keep in step."""
    waves: dict[int, list[BlockRecording]] = {}
    weights: Counter[BlockRecording] = Counter()
    for number, team in enumerate(recording.teams):
        for block in map(recording.blocks.__getitem__, team):
            if not weights[block]:
                waves.setdefault(number // recording.slots, []).append(block)
            weights[block] += 1
    cache = _Cache(recording, {block: (weights[block], transfers[block]) for block in weights})
    for blocks in waves.values():
        running = min(recording.cores, sum(weights[block] for block in blocks))
        _contend([transfers[block] for block in blocks], running)
        timed = [
            (step / len(transfers[block]), block, transfer)
            for block in blocks
            for step, transfer in enumerate(transfers[block])
        ]
        for _, block, transfer in sorted(timed, key=lambda entry: entry[0]):
            cache.serve(block, transfer)
    _keep_writes([(weights[block], transfer) for block in weights for transfer in transfers[block]])


def _contend(blocks: Sequence[Sequence[Transfer]], running: int) -> None:
    asked = Counter((step, it.array, it.begin) for transfers in blocks for step, it in enumerate(transfers))
    each = costs.CONTENDED * (running - 1) / max(1, len(blocks) - 1)
    for transfers in blocks:
        for step, transfer in enumerate(transfers):
            transfer.contended = each * (asked[step, transfer.array, transfer.begin] - 1)


class _Cache:
    """L2 starts empty, and keeps the latest transfers. It serves a read that starts where one of those did.

    The blocks that a simulated one stands for have parts of an array to themselves, as far as it is large enough.
    """

    def __init__(self, recording: Recording, blocks: Mapping[BlockRecording, tuple[int, Sequence[Transfer]]]) -> None:
        self._slots, self._entered = recording.slots, 0.0
        self._held: dict[tuple[Any, int], tuple[float, int]] = {}
        self._parts: dict[tuple[BlockRecording, Any], tuple[float, int]] = {}
        for block, (weight, transfers) in blocks.items():
            touched: Counter[Any] = Counter()
            for (array, _), nbytes in {(it.array, it.begin): it.nbytes for it in transfers}.items():
                touched[array] += nbytes
            for array, nbytes in touched.items():
                self._parts[block, array] = min(max(len(recording.arrays[array]) / nbytes, 1), weight), weight

    def serve(self, block: BlockRecording, transfer: Transfer) -> None:
        if transfer.bypasses:
            return
        entered, nbytes = self._held.get((transfer.array, transfer.begin), (-math.inf, 0))
        if nbytes >= transfer.nbytes and self._entered - entered < costs.L2_BYTES:
            transfer.missed = 0.0
            return
        parts, weight = self._parts[block, transfer.array]
        transfer.missed = parts / weight
        self._held[transfer.array, transfer.begin] = self._entered, transfer.nbytes
        self._entered += transfer.nbytes * min(parts, self._slots)


def _keep_writes(transfers: Sequence[tuple[int, Transfer]]) -> None:
    """Reads that stream through L2 push written bytes out to GM. Where they bypass it, those stay while they fit."""
    totals: Counter[tuple[bool, bool]] = Counter()
    for weight, transfer in transfers:
        totals[transfer.written, transfer.bypasses] += weight * transfer.nbytes * transfer.missed  # type: ignore[assignment]
    if bypassing := totals[False, True]:
        kept = bypassing / (bypassing + totals[False, False]) * min(1, costs.L2_BYTES / max(1, totals[True, False]))
        for _, transfer in transfers:
            transfer.missed *= 1 - kept * transfer.written

"""Where an operand's elements lie relative to its first byte. Loops repeat few layouts, so each is worked out once."""

from __future__ import annotations

import functools
import math

import numpy as np

from ...chip.table import BLOCK_BYTES
from ...ir.memory import MAX_STRIDE, Access
from .memory import Array

Runs = list[tuple[int, int]]
UNSIGNED = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}


def merged(starts: Array, length: int) -> Runs:
    """Pieces of one length as ranges, in order, that do not touch."""
    starts = np.sort(starts, axis=None)
    if not starts.size:
        return []
    gaps = np.flatnonzero(np.diff(starts) > length)
    return list(
        zip(starts[np.append(0, gaps + 1)].tolist(), (starts[np.append(gaps, -1)] + length).tolist(), strict=True)
    )


def blocks_between(begin: int, end: int) -> int:
    """A bit for each 32-byte block that holds any of these bytes."""
    return (1 << -(-end // BLOCK_BYTES)) - (1 << begin // BLOCK_BYTES)


class Placement:
    """`view_strides` are those of a NumPy view that can stand for the elements, if there is one."""

    def __init__(self, access: Access, shape: tuple[int, ...]) -> None:
        self._access, self.shape, self.storage = access, shape, UNSIGNED[access.dtype.itemsize]
        self.extent, self.is_regular = access.extent(shape), access.is_regular(shape)
        self.strides = tuple(
            min(max(stride, 0), MAX_STRIDE) if length > 1 else 0
            for length, stride in zip(shape, access.strides, strict=False)
        )
        self.step = min(access.group_stride, MAX_STRIDE) if access.group else access.dtype.itemsize
        self.view_strides = (*self.strides, self.step) if access.group <= 1 and access.dtype.bits >= 8 else None
        self.placement = access.dtype.bits, self.strides, access.group, access.group_stride
        is_dense = self.view_strides is not None and self.extent == math.prod(shape) * access.dtype.itemsize
        self.is_one_run = is_dense and not self.revisits
        self._blocks: dict[int, int] = {}

    def bit_offsets(self) -> Array:
        """Where each element starts."""
        lanes, group, bits = np.arange(self.shape[-1], dtype=np.int64), self._access.group, self._access.dtype.bits
        offsets = lanes // group * 8 * self.step + lanes % group * bits if group else lanes * bits
        return offsets + 8 * self._row_offsets()[..., None]

    def _row_offsets(self) -> Array:
        rows = np.zeros((), np.int64)
        for length, stride in zip(self.shape, self.strides, strict=False):
            rows = rows[..., None] + stride * np.arange(length)
        return rows

    @functools.cached_property
    def runs(self) -> Runs:
        if self._access.group:
            return merged(self.bit_offsets() >> 3, self.storage.itemsize)
        length = self._access.nbytes(self.shape[-1])
        return merged(self._row_offsets(), length) if any(self.strides) else [(0, length)]

    def blocks(self, begin: int) -> int:
        """A bit for each 32-byte block that the elements touch, if they start at this byte."""
        first, skew = divmod(begin, BLOCK_BYTES)
        if skew not in self._blocks:
            self._blocks[skew] = functools.reduce(
                int.__or__, (blocks_between(skew + a, skew + b) for a, b in self.runs)
            )
        return self._blocks[skew] << first

    @functools.cached_property
    def revisits(self) -> bool:
        """Whether two lanes may be the same element."""
        access, count = self._access, self.shape[-1]
        if access.group and count > access.group and access.group_stride < access.nbytes(access.group):
            return True
        reach = access._replace(strides=()).extent((count,)) if self.strides else 0
        for length, stride in zip(self.shape[-2::-1], self.strides[::-1], strict=True):
            if length > 1 and stride < reach:
                return True
            reach += (length - 1) * stride
        return False


_MAX_LAYOUTS = 1024
_layouts: dict[tuple[object, ...], Placement] = {}


def layout_of(access: Access, shape: tuple[int, ...]) -> Placement:
    key = shape, access.dtype.bits, access.strides, access.group, access.group_stride
    layout = _layouts.get(key)
    if layout is None:
        if len(_layouts) >= _MAX_LAYOUTS:
            _layouts.clear()
        layout = _layouts[key] = Placement(access, shape)
    return layout

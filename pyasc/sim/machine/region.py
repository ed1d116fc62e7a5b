"""An operand's elements in memory, as NumPy arrays of the primitive's shape."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from ...ir.memory import MAX_STRIDE, Access
from .memory import Array, Memory

Key = Any  # a NumPy index into the primitive's shape
Runs = list[tuple[int, int]]
_UNSIGNED = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}


def unsigned(values: Array) -> Array:
    return values.view(_UNSIGNED[values.dtype.itemsize])


def spread(flags: Array, itemsize: int) -> Array:
    """All the bits of an element wherever the flag is set."""
    return (-np.asarray(flags).astype(f"i{itemsize}")).view(_UNSIGNED[itemsize])


class Region:
    """Bytes outside the memory read as zero and are not written. `where` is set to the lanes that really took part."""

    where: Array = None
    atomic = False
    unchanged = False  # whether a write stored the very bytes that were there
    changed: Array = None  # if it did not and anyone cares, where in the memory the changed elements start, in order

    def __init__(
        self, memory: Memory, access: Access, shape: tuple[int, ...], written: bool, begin: int, end: int
    ) -> None:
        self.memory, self.access, self.shape, self.written = memory, access, shape, written
        self.begin, self.end = begin, end
        self.dtype = access.dtype
        self._storage = _UNSIGNED[access.dtype.itemsize]
        self._inside = begin >= 0 and end <= memory.data.size
        self._is_strided = access.group <= 1 and access.dtype.bits >= 8  # so a NumPy view can stand for it
        self._strides = tuple(
            min(max(stride, 0), MAX_STRIDE) if length > 1 else 0
            for length, stride in zip(shape, access.strides, strict=False)
        )

    @functools.cached_property
    def bit_offsets(self) -> Array:
        """Where each element starts, in bits from `begin`."""
        lanes, group = np.arange(self.shape[-1], dtype=np.int64), self.access.group
        offsets = (
            lanes * self.dtype.bits
            if not group
            else (lanes // group * 8 * min(self.access.group_stride, MAX_STRIDE) + lanes % group * self.dtype.bits)
        )
        return offsets + 8 * self._row_offsets()[..., None]

    def _row_offsets(self) -> Array:
        rows = np.zeros((), np.int64)
        for length, stride in zip(self.shape, self._strides, strict=False):
            rows = rows[..., None] + stride * np.arange(length)
        return rows

    def keeps(self, begin: int, end: int) -> bool:
        """Whether a write is known to have left these bytes of the memory as they were."""
        if self.changed is None:
            return self.unchanged
        first, last = np.searchsorted(self.changed, (begin - self.dtype.itemsize + 1, end))
        return bool(first == last)

    def overlaps(self, other: Region) -> bool:
        return self.memory is other.memory and self.begin < other.end and other.begin < self.end

    def coincides(self, other: Region) -> bool:
        """Whether every lane has the same bits in both."""
        return self._layout() == other._layout()

    def _layout(self) -> tuple[Any, ...]:
        return self.begin, self.dtype.bits, self._strides, self.access.group, self.access.group_stride

    def revisits(self) -> bool:
        """Whether two lanes may be the same element."""
        group, count = self.access.group, self.shape[-1]
        if group and count > group and self.access.group_stride < self.access.nbytes(group):
            return True
        reach = self.access._replace(strides=()).extent((count,)) if self._strides else 0
        for length, stride in zip(self.shape[-2::-1], self._strides[::-1], strict=True):
            if length > 1 and stride < reach:
                return True
            reach += (length - 1) * stride
        return False

    def runs(self) -> Runs:
        """The ranges of the memory's bytes that were really touched, in order and merged."""
        size = self.memory.data.size
        if self.where is None and not self.access.group and not self._strides:
            begin, end = max(self.begin, 0), min(self.end, size)
            return [(begin, end)] if begin < end else []
        if self.where is None and not self.access.group:
            starts, length = self._row_offsets(), self.access.nbytes(self.shape[-1])
        else:
            starts, length = self.bit_offsets >> 3, self.dtype.itemsize
            starts = starts if self.where is None else starts[np.broadcast_to(self.where, self.shape)]
        starts = np.sort(starts, axis=None) + self.begin
        starts = starts[(starts > -length) & (starts < size)]
        if not starts.size:
            return []
        gaps = np.flatnonzero(np.diff(starts) > length)
        begins, ends = starts[np.append(0, gaps + 1)], starts[np.append(gaps, -1)] + length
        return list(zip(np.maximum(begins, 0).tolist(), np.minimum(ends, size).tolist(), strict=True))

    def read(self, key: Key = ...) -> Array:
        """A copy of the elements. Flags read as bool, and int4 as int8."""
        bits = self._get(self.memory.data, key)
        if self.dtype.kind == "b":
            return bits != 0
        return (bits << 4).view(np.int8) >> 4 if self.dtype.bits == 4 else bits.view(self.dtype.dtype)

    def write(self, values: Array, key: Key = ..., where: Array = None) -> None:
        """Stores values of the type that `read` gives, in the lanes that `where` selects."""
        self._put(self.memory.data, unsigned(np.asarray(values)), key, where)

    def has_unwritten(self) -> bool:
        """A quick test, which also counts the gaps between elements."""
        return self.memory.may_be_unwritten and bool(self.memory.unwritten[max(self.begin, 0) : max(self.end, 0)].any())

    def unwritten(self, key: Key = ...) -> Array:
        """For each element, a mask of its unwritten bits."""
        bits = self._get(self.memory.unwritten, key)
        return spread(bits != 0, 1) if self.dtype.bits < 8 else bits

    def blame(self) -> int:
        """The number of the instruction that first read the unwritten elements, or 0."""
        blames = self._get(self.memory.blame, ..., whole_bytes=True)[self.unwritten() != 0]
        return int(blames[:1].view(np.uint8).max(initial=0))

    def mark(self, unwritten: Array, blame: int = 0, key: Key = ..., where: Array = None) -> None:
        """Records which bits of the elements just written are worthless: with None, none."""
        memory = self.memory
        if unwritten is not None and np.any(unwritten):
            memory.may_be_unwritten = True
            self._put(memory.unwritten, np.asarray(unwritten, self._storage), key, where)
            blames = np.full(self._storage.itemsize, blame, np.uint8).view(self._storage)[0]
            self._put(memory.blame, blames, key, where, whole_bytes=True)
        elif memory.may_be_unwritten:
            self._put(memory.unwritten, self._storage.type(0), key, where)

    def _view(self, plane: Array) -> Array:
        if not (self._inside and self._is_strided):
            return None
        step = min(self.access.group_stride, MAX_STRIDE) if self.access.group else self._storage.itemsize
        return np.ndarray(self.shape, self._storage, plane, self.begin, (*self._strides, step))

    def _bytes(self, key: Key) -> Array:
        return (self.begin + (self.bit_offsets[key] >> 3))[..., None] + np.arange(self._storage.itemsize)

    def _get(self, plane: Array, key: Key, whole_bytes: bool = False) -> Array:
        if (view := self._view(plane)) is not None:
            return view[key].copy()
        index = self._bytes(key)
        if self._inside:
            found = plane[index]
        else:
            found, inside = np.zeros(index.shape, np.uint8), (index >= 0) & (index < plane.size)
            found[inside] = plane[index[inside]]
        bits = found.view(self._storage)[..., 0]
        if self.dtype.bits < 8 and not whole_bytes:
            return bits >> (self.bit_offsets[key] & 7).astype(np.uint8) & ((1 << self.dtype.bits) - 1)
        return bits

    def _put(self, plane: Array, bits: Array, key: Key, where: Array, whole_bytes: bool = False) -> None:
        if (view := self._view(plane)) is not None:
            np.copyto(view[key], bits, where=True if where is None else where)
            return
        index = self._bytes(key)
        chosen = (index >= 0) & (index < plane.size)
        if where is not None:
            chosen &= np.asarray(where)[..., None]
        new = np.broadcast_to(bits, index.shape[:-1]).copy()[..., None].view(np.uint8)
        if self.dtype.bits >= 8 or whole_bytes:
            plane[index[chosen]] = new[chosen]
            return
        mask, shifts = (1 << self.dtype.bits) - 1, (self.bit_offsets[key] & 7)[..., None]
        for shift in range(0, 8, self.dtype.bits):
            part = chosen & (shifts == shift)
            plane[index[part]] = plane[index[part]] & (0xFF ^ mask << shift) | (new[part] & mask) << shift


class Scattered(Region):
    """The elements at given byte offsets from an address, which has been checked for the lanes that `where` selects."""

    def __init__(self, memory: Memory, access: Access, offsets: Array, written: bool, where: Array = None) -> None:
        offsets = np.asarray(offsets, np.int64)
        chosen = offsets if where is None else offsets[np.broadcast_to(where, offsets.shape)]
        low, high = (int(chosen.min()), int(chosen.max())) if chosen.size else (0, -access.dtype.itemsize)
        address = access.span.address
        super().__init__(
            memory,
            access._replace(strides=(), group=1),
            offsets.shape,
            written,
            address + low,
            address + high + access.dtype.itemsize,
        )
        self._inside, self._is_strided = self._inside and bool(chosen.size), False
        self.where, self.bit_offsets = where, 8 * (np.clip(offsets, low, max(low, high)) - low)

"""An operand's elements in memory, as NumPy arrays of the primitive's shape."""

from __future__ import annotations

import functools
from collections.abc import Hashable
from typing import Any

import numpy as np

from ...ir.memory import Access
from .layouts import UNSIGNED, Placement, Runs, blocks_between, layout_of, merged
from .memory import Array, Memory

_ZEROS = bytes(1 << 18)  # comparing bytes is several times as quick as NumPy's `any`
Key = Any  # a NumPy index into the primitive's shape


def unsigned(values: Array) -> Array:
    return values.view(UNSIGNED[values.dtype.itemsize])


def spread(flags: Array, itemsize: int) -> Array:
    """All the bits of an element wherever the flag is set."""
    return (-np.asarray(flags).astype(f"i{itemsize}")).view(UNSIGNED[itemsize])


class Region:
    """Bytes outside the memory read as zero and are not written. `where` is set to the lanes that really took part."""

    where: Array = None
    atomic = False
    is_borrowed = False  # as a high-level call's temporary buffer
    in_steps: bool | None = None  # of a map's destination: whether its repeats must run one by one
    _elements: Array = None
    _blocks = 0
    before: Array = None  # what a write to GM replaced
    addition: tuple[Array, Array] | None = None  # of a float atomic add: what was there, and what it added
    unchanged = False  # whether a write stored the very bytes that were there
    changed: Array = None  # if it did not and anyone cares, where in the memory the changed elements start, in order

    def __init__(self, memory: Memory, access: Access, layout: Placement, written: bool, begin: int, end: int) -> None:
        self.memory, self.access, self.layout, self.written = memory, access, layout, written
        self.begin, self.end = begin, end
        self.shape, self.dtype, self._storage = layout.shape, access.dtype, layout.storage
        self._inside = begin >= 0 and end <= memory.data.size
        self._view_strides = layout.view_strides if self._inside else None
        self._is_one_run = self._inside and layout.is_one_run

    @functools.cached_property
    def bit_offsets(self) -> Array:
        """Where each element starts, in bits from `begin`."""
        return self.layout.bit_offsets()

    def keeps(self, begin: int, end: int) -> bool:
        """Whether a write is known to have left these bytes of the memory as they were."""
        if self.changed is None:
            return self.unchanged
        first, last = np.searchsorted(self.changed, (begin - self.dtype.itemsize + 1, end))
        return bool(first == last)

    def repeats_itself(self) -> bool:
        """Whether a write stored the very bytes that were there."""
        return self.before is not None and self.before.tobytes() == self.read().tobytes()

    def overlaps(self, other: Region) -> bool:
        return self.memory is other.memory and self.begin < other.end and other.begin < self.end

    def coincides(self, other: Region) -> bool:
        """Whether every lane has the same bits in both."""
        return self.begin == other.begin and self.layout.placement == other.layout.placement

    def revisits(self) -> bool:
        """Whether two lanes may be the same element."""
        return self.layout.revisits

    def runs(self) -> Runs:
        """The ranges of the memory's bytes that were really touched, in order and merged."""
        begin, size = self.begin, self.memory.data.size
        if self._is_one_run and self.where is None:
            return [(begin, self.end)]
        runs = self.layout.runs if self.where is None else self._runs_of_lanes()
        if self._inside:
            return [(begin + low, begin + high) for low, high in runs]
        return [
            (max(begin + low, 0), min(begin + high, size)) for low, high in runs if -begin < high and low < size - begin
        ]

    def _runs_of_lanes(self) -> Runs:
        return merged(self.bit_offsets[np.broadcast_to(self.where, self.shape)] >> 3, self.dtype.itemsize)

    def blocks(self) -> int:
        """A bit for each 32-byte block of a core's memory that may be touched."""
        if not self._blocks:
            self._blocks = self.layout.blocks(self.begin) if self._inside else self._blocks_within_ends()
        return self._blocks

    def _blocks_within_ends(self) -> int:
        size = self.memory.data.size
        return blocks_between(min(max(self.begin, 0), size), min(max(self.end, 0), size))

    def footprint(self) -> Hashable:
        """Equal for two regions that touch the same bytes in the same way."""
        return self.memory, self.written, self.begin, self.layout, self.where is None or self.where.tobytes()

    def look(self, key: Key = ...) -> Array:
        """As `read`, but it may be a view, which a write changes."""
        if self._elements is None:
            if not self._view_strides or self.dtype.kind == "b":
                return self.read(key)
            self._elements = np.ndarray(self.shape, self.dtype.dtype, self.memory.data, self.begin, self._view_strides)
        return self._elements if key is ... else self._elements[key]

    def read(self, key: Key = ...) -> Array:
        """A copy of the elements. Flags read as bool, and int4 as int8."""
        dtype = self.dtype
        if self._view_strides and dtype.kind != "b":
            return self.look(key).copy()
        bits = self._get(self.memory.data, key)
        if dtype.kind == "b":
            return bits != 0
        return (bits << 4).view(np.int8) >> 4 if dtype.bits == 4 else bits.view(dtype.dtype)

    def write(self, values: Array, key: Key = ..., where: Array = None) -> None:
        """Stores values of the type that `read` gives, in the lanes that `where` selects."""
        if (
            where is None
            and self._view_strides
            and self.dtype.kind != "b"
            and getattr(values, "dtype", None) is self.dtype.dtype
        ):
            self.look(key)[...] = values
        else:
            self._put(self.memory.data, unsigned(np.asarray(values)), key, where)

    def has_unwritten(self) -> bool:
        """A quick test, which may also count the gaps between elements."""
        return self.memory.may_be_unwritten and self._has_any(self.memory.unwritten)

    def _has_any(self, plane: Array) -> bool:
        part = plane[self.begin : self.end] if self._inside else plane[max(self.begin, 0) : max(self.end, 0)]
        if _ZEROS.startswith(part):
            return False
        view = self._view(plane)
        return bool(np.count_nonzero(part if view is None else view))

    def origins(self, key: Key = ...) -> Array:
        """The number of each element's origin, or None if none has one."""
        plane = self.memory.origins
        if plane is None or not self._has_any(plane):
            return None
        return self._get(plane, key, whole_bytes=True).astype(np.uint8)

    def unwritten(self, key: Key = ...) -> Array:
        """For each element, a mask of its unwritten bits."""
        bits = self._get(self.memory.unwritten, key)
        return spread(bits != 0, 1) if self.dtype.bits < 8 else bits

    def blame(self) -> int:
        """The number of the instruction that first read the unwritten elements, or 0."""
        blames = self._get(self.memory.blame, ..., whole_bytes=True)[self.unwritten() != 0]
        return int(blames[:1].view(np.uint8).max(initial=0))

    def mark(
        self, unwritten: Array, blame: int = 0, key: Key = ..., where: Array = None, origins: Array = None
    ) -> None:
        """Records which bits of the elements just written are worthless, and their origins: with None, none."""
        memory = self.memory
        if unwritten is not None and np.any(unwritten):
            memory.may_be_unwritten = True
            self._put(memory.unwritten, np.asarray(unwritten, self._storage), key, where)
            self._put(memory.blame, self._in_every_byte(blame), key, where, whole_bytes=True)
        elif memory.may_be_unwritten:
            self._clear(memory.unwritten, key, where)
        if origins is not None:
            if memory.origins is None:
                memory.origins = np.zeros(memory.data.size, np.uint8)
            self._put(memory.origins, self._in_every_byte(origins), key, where, whole_bytes=True)
        elif memory.origins is not None:
            self._clear(memory.origins, key, where, whole_bytes=True)

    def _in_every_byte(self, numbers: Array) -> Array:
        return np.asarray(numbers, self._storage) * self._storage.type(256**self._storage.itemsize // 255)

    def _clear(self, plane: Array, key: Key, where: Array, whole_bytes: bool = False) -> None:
        if self._is_one_run and key is ... and where is None:
            plane[self.begin : self.end].fill(0)
        else:
            self._put(plane, self._storage.type(0), key, where, whole_bytes)

    def _view(self, plane: Array) -> Array:
        return self._view_strides and np.ndarray(self.shape, self._storage, plane, self.begin, self._view_strides)

    def _bytes(self, key: Key) -> Array:
        return (self.begin + (self.bit_offsets[key] >> 3))[..., None] + np.arange(self._storage.itemsize)

    def _gather(self, plane: Array, key: Key) -> Array:
        """Whole elements inside the memory, in groups of several."""
        size, (*rows, count), group = self._storage.itemsize, self.shape, self.access.group
        if count % group == 0:
            strides = (*self.layout.strides, self.layout.step, size)
            groups = np.ndarray((*rows, count // group, group), self._storage, plane, self.begin, strides)
            return groups.reshape(self.shape)[key].copy()
        return self._take(plane, key)

    def _take(self, plane: Array, key: Key) -> Array:
        starts = self.end - self.begin - self._storage.itemsize + 1
        return np.asarray(np.ndarray(starts, self._storage, plane, self.begin, (1,))[self.bit_offsets[key] >> 3])

    def _get(self, plane: Array, key: Key, whole_bytes: bool = False) -> Array:
        if (view := self._view(plane)) is not None:
            return view[key].copy()
        if self._inside and self.dtype.bits >= 8:
            return self._gather(plane, key)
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
            if where is None:
                view[key] = bits
            else:
                np.copyto(view[key], bits, where=where)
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
    """The elements that are read at byte offsets from an address, in the lanes that `where` selects."""

    def __init__(self, memory: Memory, access: Access, offsets: Array, where: Array) -> None:
        offsets = np.asarray(offsets, np.int64)
        chosen = offsets if where is None else offsets[np.broadcast_to(where, offsets.shape)]
        low, high = (int(chosen.min()), int(chosen.max())) if chosen.size else (0, -access.dtype.itemsize)
        address = access.span.address
        access = access._replace(strides=(0,) * (offsets.ndim - 1), group=1)
        end = address + high + access.dtype.itemsize
        super().__init__(memory, access, layout_of(access, offsets.shape), False, address + low, end)
        self._inside, self._view_strides, self._is_one_run = self._inside and bool(chosen.size), None, False
        self.where = np.True_ if where is None else where
        self.bit_offsets = 8 * ((offsets if where is None else np.clip(offsets, low, max(low, high))) - low)

    _gather, blocks = Region._take, Region._blocks_within_ends

    def footprint(self) -> Hashable:
        return super().footprint(), self.bit_offsets.tobytes()

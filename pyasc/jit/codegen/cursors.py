"""Loads and stores of consecutive lanes of one operand."""

from __future__ import annotations

from typing import NamedTuple

from ...ir.expr import same
from ...ir.memory import GM, Access
from ..llvm.builder import F32, I1, I8, I32, I64, VOID, Function, Value, mangle, split, vector
from ..llvm.target import CACHE_LINE
from .context import Context
from .gathers import gather, scatter
from .instructions import type_of


class Lanes(NamedTuple):
    """`width` lanes from `first`. In a partial vector, `remaining` lanes exist, and `mask` says which. They are
    `row` rows after the cursor's own."""

    first: Value
    width: int
    remaining: Value | None = None
    mask: Value | None = None
    row: int = 0


def lane_numbers(fn: Function, first: Value, width: int, element: str) -> Value:
    return fn.splat(fn.cast("trunc", first, element), width) + fn.constants(element, range(width))


class Cursor:
    """One row of an operand, which starts at `pointer`. Local memory has slack at its end, so a partial vector is
    read whole there, and written by blending. In GM only its own lanes are touched."""

    def __init__(self, context: Context, access: Access, pointer: Value) -> None:
        self._context, self.fn, self.access, self.pointer = context, context.fn, access, pointer
        self.in_gm = access.span.space is GM
        self._stride = context.scalar(access.group_stride)
        target = context.unit.target
        self._has_masks = target.has("avx512bw") or (target.has("avx2") and access.dtype.bits >= 32)

    def offset(self, lane: Value) -> Value:
        """In bytes. The lane may be a vector of lanes."""
        bits, group = self.access.dtype.bits, self.access.group
        inner = lane & (group - 1) if group else lane
        offset = inner * (bits // 8) if bits >= 8 else inner >> (3 if bits == 1 else 1)
        if not group:
            return offset
        width = split(lane.type)[1]
        return offset + (lane >> group.bit_length() - 1) * (
            self.fn.splat(self._stride, width) if width else self._stride
        )

    def prefetch(self, first: Value, count: int, soon: bool) -> None:
        for offset in range(0, count * self.access.dtype.itemsize, CACHE_LINE):
            self.fn.prefetch(self.pointer + self.offset(first) + offset, soon)

    def _is_scattered(self, lanes: Lanes) -> bool:
        return 0 < self.access.group < lanes.width

    def _lane_offsets(self, lanes: Lanes) -> Value:
        numbers = lane_numbers(self.fn, lanes.first, lanes.width, I64)
        if lanes.mask is not None:
            numbers = self.fn.select(lanes.mask, numbers, self.fn.splat(lanes.first, lanes.width))
        return self.offset(numbers)

    def load(self, lanes: Lanes) -> Value:
        fn, dtype, width = self.fn, self.access.dtype, lanes.width
        if lanes.row:
            below = self.pointer + self._context.scalar(self.access.strides[-1]) * lanes.row
            return Cursor(self._context, self.access, below).load(lanes._replace(row=0))
        if dtype.bits == 1:
            return fn.cast("bitcast", fn.load(f"i{width}", self.pointer + self.offset(lanes.first)), vector(I1, width))
        if dtype.bits == 4:
            packed = fn.load(vector(I8, width // 2), self.pointer + self.offset(lanes.first))
            return fn.shuffle(packed << 4, packed, [i // 2 + i % 2 * width // 2 for i in range(width)]) >> 4
        type_ = type_of(dtype, width)
        if self.access.group == 1 and same(self.access.group_stride, 0):
            return fn.splat(fn.load(type_of(dtype), self.pointer), width)
        if self._is_scattered(lanes):
            return gather(fn, self.pointer, self._lane_offsets(lanes), type_)
        address = self.pointer + self.offset(lanes.first)
        if lanes.remaining is None or not self.in_gm:
            return fn.load(type_, address)
        assert lanes.mask is not None
        if self._has_masks:
            return fn.call(
                type_, f"llvm.masked.load.{mangle(type_)}.p0", address, fn.value(1, I32), lanes.mask, fn.value(0, type_)
            )
        spare = fn.variable(0, type_)
        with fn.if_else(lanes.remaining >= width) as otherwise:
            spare.set(fn.load(type_, address))
            otherwise()
            fn.move(spare.address, address, lanes.remaining * dtype.itemsize)
        return spare.get()

    def store(self, lanes: Lanes, value: Value, mask: Value | None, streaming: bool = False) -> None:
        """`mask` selects among the lanes that exist. A `streaming` store is aligned, and bypasses the cache."""
        fn, bits, width = self.fn, self.access.dtype.bits, lanes.width
        if self._is_scattered(lanes):
            scatter(fn, self.pointer, self._lane_offsets(lanes), value, mask)
            return
        address = self.pointer + self.offset(lanes.first)
        if self.in_gm and lanes.remaining is not None:
            self._store_partly(lanes, value, address)
            return
        if mask is not None:
            value = fn.select(mask, value, self.load(lanes))
        if bits == 1:
            value = fn.cast("bitcast", value, f"i{width}")
        elif bits == 4:
            low, high = (fn.shuffle(value, None, range(start, width, 2)) for start in (0, 1))
            value = low & 15 | high << 4
        elif streaming and bits == 16 and width > 1:
            # LLVM would store converted lanes as the halves that they are, for which it has no streaming store.
            value = fn.intrinsic("arithmetic.fence", fn.cast("bitcast", value, vector(F32, width // 2)))
        fn.store(value, address, min(CACHE_LINE, width * bits // 8) if streaming else 1, streaming=streaming)

    def _store_partly(self, lanes: Lanes, value: Value, address: Value) -> None:
        fn = self.fn
        assert lanes.remaining is not None and lanes.mask is not None
        with fn.if_else(lanes.remaining >= lanes.width) as otherwise:
            fn.store(value, address)
            otherwise()
            if self._has_masks:
                fn.call(
                    VOID, f"llvm.masked.store.{mangle(value.type)}.p0", value, address, fn.value(1, I32), lanes.mask
                )
            else:
                fn.move(address, fn.variable(value).address, lanes.remaining * self.access.dtype.itemsize)

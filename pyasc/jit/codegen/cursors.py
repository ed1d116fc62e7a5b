"""Loads and stores of consecutive lanes of one operand."""

from __future__ import annotations

from typing import NamedTuple

from ...ir.expr import same
from ...ir.memory import GM, Access
from ..llvm.builder import F32, I1, I8, I32, I64, PTR, VOID, Function, Value, Variable, mangle, split, vector
from ..llvm.target import Target
from .context import Context
from .instructions import type_of

CACHE_LINE = 64
_AVX2_PERMUTE = "llvm.x86.avx2.permd"  # which picks from one vector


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


def gather(fn: Function, base: Value, offsets: Value, type_: str) -> Value:
    pointers = _pointers(fn, base, offsets)
    return fn.call(
        type_,
        f"llvm.masked.gather.{mangle(type_)}.{mangle(pointers.type)}",
        pointers,
        fn.value(1, I32),
        fn.value(1, vector(I1, split(type_)[1])),
        Value(fn, type_, "poison"),
    )


def _permute(target: Target, bits: int) -> tuple[str, int] | None:
    """The instruction that picks elements of this size from a window of two vectors, and a vector's lanes."""
    if target.vector_bytes == 64 and bits in (16, 32):
        return f"llvm.x86.avx512.vpermi2var.{'hi' if bits == 16 else 'd'}.512", 512 // bits
    return (_AVX2_PERMUTE, 8) if target.has("avx2") and bits == 32 else None


def look_up(context: Context, table: Value, offsets: Value, type_: str) -> Value:
    """The elements of local memory at int32 byte offsets. Neighbours often lie close, as in a resize or a swap of
    pairs, and then they are picked from two vectors."""
    fn, (element, width) = context.fn, split(type_)
    size = {"i16": 2, I32: 4, F32: 4}.get(element, 0)
    instruction, lanes = _permute(context.unit.target, 8 * size) or ("", 0)
    if not lanes or width < 8:
        return gather(fn, table, offsets, type_)
    if width > lanes:
        halves = [fn.shuffle(offsets, None, range(first, first + width // 2)) for first in (0, width // 2)]
        low, high = (look_up(context, table, half, vector(element, width // 2)) for half in halves)
        return fn.shuffle(low, high, range(width))
    start, whole = fn.extract(offsets, 0) & -32, vector(f"i{8 * size}", lanes)
    nearby, found = offsets - fn.splat(start, width), Variable(fn, type_)
    with fn.if_else(fn.cast("bitcast", (nearby & -2 * lanes * size).ne(0), f"i{width}").eq(0)) as otherwise:
        low, high = (fn.load(whole, table + fn.cast("zext", start, I64) + at) for at in (0, lanes * size))
        picks = fn.cast("trunc", nearby >> size // 2, vector(f"i{8 * size}", width))
        picks = fn.shuffle(picks, None, [lane % width for lane in range(lanes)])
        if instruction == _AVX2_PERMUTE:
            picked = fn.select(nearby < 32, *[fn.call(whole, instruction, half, picks) for half in (low, high)])
        else:
            picked = fn.call(whole, instruction, low, picks, high)
        found.set(fn.cast("bitcast", fn.shuffle(picked, None, range(width)), type_))
        otherwise()
        found.set(gather(fn, table, offsets, type_))
    return found.get()


def _pointers(fn: Function, base: Value, offsets: Value) -> Value:
    return fn.op(vector(PTR, split(offsets.type)[1]), f"getelementptr i8, {base}, {offsets}")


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
            pointers = _pointers(fn, self.pointer, self._lane_offsets(lanes))
            fn.call(
                VOID,
                f"llvm.masked.scatter.{mangle(value.type)}.{mangle(pointers.type)}",
                value,
                pointers,
                fn.value(1, I32),
                fn.value(1, vector(I1, width)) if mask is None else mask,
            )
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
        fn.store(value, address, min(64, width * bits // 8) if streaming else 1, streaming=streaming)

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

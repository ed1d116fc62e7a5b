"""Loads and stores of lanes that each have an offset of their own."""

from __future__ import annotations

from ..llvm.builder import F32, I1, I32, I64, PTR, VOID, Function, Value, Variable, mangle, split, vector
from ..llvm.target import Target
from .context import Context

_AVX2_PERMUTE = "llvm.x86.avx2.permd"  # which picks from one vector


def _pointers(fn: Function, base: Value, offsets: Value) -> Value:
    return fn.op(vector(PTR, split(offsets.type)[1]), f"getelementptr i8, {base}, {offsets}")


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


def scatter(fn: Function, base: Value, offsets: Value, value: Value, mask: Value | None) -> None:
    pointers = _pointers(fn, base, offsets)
    fn.call(
        VOID,
        f"llvm.masked.scatter.{mangle(value.type)}.{mangle(pointers.type)}",
        value,
        pointers,
        fn.value(1, I32),
        fn.value(1, vector(I1, split(offsets.type)[1])) if mask is None else mask,
    )


def _permute(target: Target, bits: int) -> tuple[str, int] | None:
    """The instruction that picks elements of this size from a window of two vectors, and a vector's lanes."""
    if target.vector_bytes == 64 and bits in (16, 32):
        return f"llvm.x86.avx512.vpermi2var.{'hi' if bits == 16 else 'd'}.512", 512 // bits
    return (_AVX2_PERMUTE, 8) if target.has("avx2") and bits == 32 else None


def look_up(context: Context, table: Value, offsets: Value, type_: str) -> Value:
    """The elements of local memory at int32 byte offsets. Neighbours often lie close, as in a resize or a swap of
    pairs, and then they are picked from a window of two vectors, which may end in the memory's slack."""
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

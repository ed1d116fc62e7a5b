"""The innermost step of a matrix product, and the tile of sums that it keeps in registers.

Both factors are made of 32-bit *words*, each with one or more neighbours along K: a float32, two bfloat16s or int16s,
or four int8s. A step multiplies one word of A by a vector of words of B, and adds to a vector of sums.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ...ir.dtypes import DType, bfloat16, float32, int8, int16
from ..llvm.builder import F32, I32, Function, Value, mangle, vector
from ..llvm.target import Target

WORD = 4  # bytes


class Dot(NamedTuple):
    """`element` is what words are made of. Without an `intrinsic`, the step is spelled out."""

    element: DType
    lanes: int
    intrinsic: str = ""
    offset: int = 0  # what is added to B's elements, for an instruction that takes them unsigned

    @property
    def terms(self) -> int:
        return WORD // self.element.itemsize

    @property
    def word(self) -> str:
        return F32 if self.element.kind == "f" else I32

    @property
    def type(self) -> str:
        return vector(self.word, self.lanes)

    @property
    def flushes(self) -> bool:
        """Whether it takes subnormals for zero, so that `subnormals` must first rule them out."""
        return self.element is bfloat16 and bool(self.intrinsic)

    def steps(self, depth: Value) -> Value:
        return (depth + (self.terms - 1)) // self.terms

    def add(self, sums: Value, a: Value, b: Value) -> Value:
        fn = sums.fn
        if self.element is bfloat16:
            return self._add_pairs(sums, a, b)
        if self.element is float32:
            return (
                fn.intrinsic("fma", a, b, sums) if self.intrinsic else fn.binary("fadd", fn.binary("fmul", a, b), sums)
            )
        if self.intrinsic and self.offset:
            return fn.call(self.type, self.intrinsic, sums, b, a)  # every version of LLVM takes its bytes as int32s
        parts = vector(f"i{self.element.bits}", self.lanes * self.terms)
        a, b = fn.cast("bitcast", a, parts), fn.cast("bitcast", b, parts)
        if self.intrinsic and self.element is int16:
            return sums + fn.call(self.type, self.intrinsic, a, b)
        if self.intrinsic:
            return fn.call(self.type, self.intrinsic, sums, a, b)
        wide = vector(I32, self.lanes * self.terms)
        products = fn.cast("sext", a, wide) * fn.cast("zext" if self.offset else "sext", b, wide)
        for term in range(self.terms):
            sums += fn.shuffle(products, None, range(term, self.lanes * self.terms, self.terms))
        return sums

    def _add_pairs(self, sums: Value, a: Value, b: Value) -> Value:
        """Two fused multiply-adds. The instruction takes a word's upper half first, so that has the earlier term."""
        fn = sums.fn
        if self.intrinsic:
            pairs = vector("bfloat", 2 * self.lanes)
            return fn.call(self.type, self.intrinsic, sums, fn.cast("bitcast", a, pairs), fn.cast("bitcast", b, pairs))
        a, b = (fn.cast("bitcast", words, vector(I32, self.lanes)) for words in (a, b))
        for terms in ((a & -(2**16), b & -(2**16)), (a << 16, b << 16)):
            sums = fn.intrinsic("fma", *[fn.cast("bitcast", term, self.type) for term in terms], sums)
        return sums

    def end_row(self, row: Value, depth: Value) -> None:
        """Fills what follows a packed row of A, for a vector's length, with terms that add nothing: for floats, -0."""
        fn, size = row.fn, self.element.itemsize
        if self.element is not bfloat16:
            fn.store(fn.value(0, self.type), row + depth * size)
            return
        last, whole = row + (depth >> 1) * WORD, vector(I32, self.lanes)
        odd_one = fn.select((depth & 1).ne(0), fn.load(I32, last) & -(2**16), -(2**31))
        fn.store(fn.value(0x8000_8000, whole), last)
        fn.store(odd_one | 0x8000, last)

    def end_panel(self, panel: Value, vectors: int, depth: Value) -> None:
        """What follows a column of B could be infinite or negative, and then change a float sum even times -0."""
        if self.element is bfloat16:
            fn, whole = panel.fn, vector(I32, vectors * self.lanes)
            with fn.if_((depth & 1).ne(0)):
                last = panel + (depth >> 1) * (vectors * self.lanes * WORD)
                fn.store(fn.load(whole, last) & -(2**16), last)

    def remove_offset(self, total: Value, width: Value, a: Value, steps: Value) -> None:
        """Takes from a row of sums what B's offset adds to each: the product of the row of A with a B of zeros."""
        fn, size = total.fn, self.lanes * WORD
        excess, zeros = fn.variable(0, self.type), fn.value(self.offset * 0x0101_0101, self.type)
        with fn.range(0, steps * WORD, size) as place:
            excess.set(self.add(excess.get(), fn.load(self.type, a + place), zeros))
        each = fn.splat(fn.call(I32, f"llvm.vector.reduce.add.{mangle(self.type)}", excess.get()), self.lanes)
        with fn.range(0, width * WORD, size) as place:
            fn.store(fn.load(self.type, total + place) - each, total + place)


def dot_for(target: Target, dtype: DType, is_thin: bool = False) -> Dot:
    """All give the same bits. A thin product would take longer to look for subnormals than to widen its floats."""
    lanes = target.vector_bytes // WORD
    if dtype is bfloat16 and target.multiplies_bfloat16 and not is_thin:
        return Dot(bfloat16, lanes, "llvm.x86.avx512bf16.dpbf16ps.512")
    if dtype.kind == "f":
        return Dot(float32, lanes, "fma" * target.has_fma)
    if target.has("dotprod"):
        return Dot(int8, lanes, "llvm.aarch64.neon.sdot.v4i32.v16i8")
    if target.has("avx512vnni" if lanes == 16 else "avxvnni"):
        return Dot(int8, lanes, f"llvm.x86.avx512.vpdpbusd.{32 * lanes}", offset=128)
    pairs = {4: "sse2.pmadd.wd", 8: "avx2.pmadd.wd", 16: "avx512.pmaddw.d.512"}[lanes]
    return Dot(int16, lanes, f"llvm.x86.{pairs}" * target.is_x86)


class Sums:
    """Some rows of so many vectors."""

    def __init__(self, fn: Function, dot: Dot, rows: Sequence[Value], vectors: int) -> None:
        self._fn, self._dot = fn, dot
        self._places = [[row + part * dot.lanes * WORD for part in range(vectors)] for row in rows]
        self._sums = [[fn.variable(fn.load(dot.type, place)) for place in row] for row in self._places]

    @property
    def vectors(self) -> list[Value]:
        return [sums.get() for row in self._sums for sums in row]

    def add(self, words: Sequence[Value], factors: Sequence[Value], first: int = 0) -> None:
        """`words` point at a word of A for each row. `factors` are the vectors of B from number `first` on."""
        fn, dot = self._fn, self._dot
        for word, row in zip(words, self._sums, strict=True):
            a = fn.splat(fn.load(dot.word, word), dot.lanes)
            for sums, b in zip(row[first:], factors, strict=False):
                sums.set(dot.add(sums.get(), a, b))

    def store(self) -> None:
        for places, row in zip(self._places, self._sums, strict=True):
            for place, sums in zip(places, row, strict=True):
                self._fn.store(sums.get(), place)

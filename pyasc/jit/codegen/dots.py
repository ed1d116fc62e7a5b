"""The innermost step of a matrix product, and the tile of sums that it keeps in registers.

Both factors are made of 32-bit *words*, each with one or more neighbours along K: a float32, two int16s or four int8s.
A step multiplies one word of A by a vector of words of B, and adds to a vector of sums.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ...ir.dtypes import DType, float32, int8, int16
from ..llvm.builder import F32, I8, I32, Function, Value, mangle, vector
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
        return F32 if self.element is float32 else I32

    @property
    def type(self) -> str:
        return vector(self.word, self.lanes)

    def add(self, sums: Value, a: Value, b: Value) -> Value:
        fn = sums.fn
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

    def remove_offset(self, total: Value, width: Value, a: Value, steps: Value) -> None:
        """Takes from a row of sums what B's offset adds to each: so many times the sum of the row of A."""
        fn = total.fn
        excess, terms = fn.variable(0, vector(I32, self.terms)), vector(I8, self.terms)
        with fn.range(0, steps) as step:
            excess.set(excess.get() + fn.cast("sext", fn.load(terms, a + step * WORD), excess.type))
        each = fn.call(I32, f"llvm.vector.reduce.add.{mangle(excess.type)}", excess.get()) * self.offset
        with fn.range(0, width * WORD, self.lanes * WORD) as place:
            fn.store(fn.load(self.type, total + place) - fn.splat(each, self.lanes), total + place)


def dot_for(target: Target, dtype: DType) -> Dot:
    """The CPU's bfloat16 dot products flush subnormals, which would change results, so floats are all widened."""
    lanes = target.vector_bytes // WORD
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

"""Rules out subnormals, which the CPU's bfloat16 dot products take for zero. Without them, those give the very bits of
fused multiply-adds.

No sum can be subnormal if the sums start as multiples of the least normal float32, and every product is one too.
"""

from __future__ import annotations

from collections.abc import Sequence

from ..llvm.builder import I32, I64, Function, Value, mangle, split, vector
from .dots import WORD

_COARSE_PRODUCT = 2 * (127 + 7) - 126  # the least sum of two bfloat16s' exponent fields that makes such a multiple
_COARSE_SUM = 127 + 23 - 126  # and the least field of a float32 that is one


def _key(bits: Value) -> Value:
    """As unsigned integers these are in the order of the floats' magnitudes, except that zeros come last."""
    return bits + bits - 1


class LeastExponent:
    """Of the nonzero bfloat16s seen so far. It may be one too low, and is 0 if one of them is subnormal."""

    def __init__(self, fn: Function, words: int) -> None:
        self._fn, self._step = fn, words * WORD
        self._least = fn.variable(-1, vector("i16", 2 * words))

    def scan(self, start: Value, nbytes: Value) -> None:
        """The bytes are rounded up to a multiple of so many words."""
        fn, least = self._fn, self._least
        with fn.range(0, nbytes, self._step) as place:
            least.set(fn.intrinsic("umin", least.get(), _key(fn.load(least.type, start + place))))

    def get(self) -> Value:
        fn, least = self._fn, self._least
        return fn.cast("zext", fn.call("i16", f"llvm.vector.reduce.umin.{mangle(least.type)}", least.get()), I64) >> 8


def _least(keys: Sequence[Value]) -> Value:
    if len(keys) == 1:
        return keys[0]
    return keys[0].fn.intrinsic("umin", _least(keys[: len(keys) // 2]), _least(keys[len(keys) // 2 :]))


def products_are_coarse(a: Value, b: Value) -> Value:
    """From the factors' least exponents."""
    return (a > 0) & (b > 0) & (a + b >= _COARSE_PRODUCT)


def sums_are_coarse(sums: Sequence[Value]) -> Value:
    fn, lanes = sums[0].fn, split(sums[0].type)[1]
    least = _least([_key(fn.cast("bitcast", each, vector(I32, lanes))) for each in sums])
    return fn.cast("bitcast", least.below(_COARSE_SUM << 24), f"i{lanes}").eq(0)

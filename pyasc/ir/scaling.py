"""Scaling by a power of two: the one function that both the language and the code generator know by name."""

from __future__ import annotations

from .dtypes import float32
from .expr import Expr, Scalar
from .ops import LaneFunction, bitcast

MANTISSA_BITS = 23


@LaneFunction
def times_power_of_two(x: Expr, n: Expr, word: Expr) -> Scalar:
    """x * 2**n, given a word whose low bits are n + 254. AVX-512 has an instruction with the same results."""
    first = word >> 1 << MANTISSA_BITS  # two factors reach both the subnormals and infinity
    return x * bitcast(first, float32) * bitcast((word << MANTISSA_BITS) - first, float32)

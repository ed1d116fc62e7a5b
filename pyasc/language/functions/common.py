"""The pieces that the functions are made of, chosen to be one or two CPU instructions each."""

from __future__ import annotations

from collections.abc import Sequence

from ...ir.dtypes import float32, int32
from ...ir.expr import Scalar
from ...ir.ops import bitcast, fma, select
from ...ir.scaling import MANTISSA_BITS as MANTISSA_BITS

SMALLEST_NORMAL = 2.0**-126
SIGN_BIT = -(2**31)
# Adding this rounds a float32 to an integer, which is then the low bits of the sum.
ROUNDER = 1.5 * 2**23


def polynomial(x: Scalar, coefficients: Sequence[float]) -> Scalar:
    total: Scalar = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        total = fma(total, x, coefficient)
    return total


def bits(x: Scalar) -> Scalar:
    return bitcast(x, int32)


def from_bits(word: Scalar) -> Scalar:
    return bitcast(word, float32)


def at_most(x: Scalar, limit: float) -> Scalar:
    """NaN stays, as in `at_least`."""
    return select(x > limit, limit, x)


def at_least(x: Scalar, limit: float) -> Scalar:
    return select(x < limit, limit, x)


def times_sign_of(y: Scalar, x: Scalar) -> Scalar:
    return from_bits(bits(y) ^ (bits(x) & SIGN_BIT))


def odd_series(x: Scalar, coefficients: Sequence[float]) -> Scalar:
    """x + x**3 P(x**2)."""
    square = x * x
    return fma(x * square, polynomial(square, coefficients), x)

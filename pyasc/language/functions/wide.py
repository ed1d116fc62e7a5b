"""Taylor series over float64 lanes, good to about 1e-11, for functions that would magnify float32's rounding."""

from __future__ import annotations

import math

from ...ir.dtypes import float64, int32, int64, uint64
from ...ir.expr import Scalar
from ...ir.ops import bitcast, cast, fma, select
from .common import at_least, at_most, polynomial

ROUNDER = 1.5 * 2**52
_MANTISSA_BITS = 52
_BIAS = 1023
_SQRT_HALF_BITS = 0x3FE6A09E667F3BCD


def nearest(x: Scalar) -> Scalar:
    """The nearest integer, for |x| < 2**51."""
    return (x + ROUNDER) - ROUNDER


def exp(x: Scalar) -> Scalar:
    """Clamped to a range well beyond float32's."""
    x = at_most(at_least(x, -200), 200)
    rounded = fma(x, 1 / math.log(2), ROUNDER + _BIAS)
    r = fma(rounded - (ROUNDER + _BIAS), -math.log(2), x)
    scale = bitcast(bitcast(rounded, int64) << _MANTISSA_BITS, float64)
    return polynomial(r, [1 / math.factorial(power) for power in range(10)]) * scale


def log(x: Scalar) -> Scalar:
    """For x that is not negative or subnormal."""
    word = bitcast(x, uint64) + ((_BIAS << _MANTISSA_BITS) - _SQRT_HALF_BITS)
    e = cast(cast(word >> _MANTISSA_BITS, int32) - _BIAS, float64)
    m = bitcast((word & 2**_MANTISSA_BITS - 1) + _SQRT_HALF_BITS, float64)
    s = (m - 1) / (m + 1)
    logarithm = fma(e, math.log(2), s * polynomial(s * s, [2 / odd for odd in range(1, 15, 2)]))
    return select(x == 0, -math.inf, select(x < math.inf, logarithm, x))


def sin_pi(x: Scalar) -> Scalar:
    """sin(pi x), for |x| <= 1/2."""
    return x * polynomial(x * x, [(-1) ** k * math.pi ** (2 * k + 1) / math.factorial(2 * k + 1) for k in range(9)])

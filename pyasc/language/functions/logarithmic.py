"""Logarithms, and the inverse hyperbolic functions."""

from __future__ import annotations

import math

from ...ir.dtypes import float32
from ...ir.expr import Expr, Scalar
from ...ir.ops import LaneFunction, cast, fma, select, sqrt
from .common import MANTISSA_BITS, SMALLEST_NORMAL, bits, from_bits, polynomial, times_sign_of

_SQRT_HALF_BITS = 0x3F3504F3
_LOG10_2_HIGH = 0.30078125  # so short that its multiples are exact
_HUGE = 2.0**13  # from here on, 1 is lost beside a square
# (ln(1 + f) - f) / f**2, for 1 + f from sqrt(1/2) to sqrt(2)
_LOG1P = (-0.4999999, 0.33333948, -0.25001785, 0.19962157, -0.1657003, 0.14916763, -0.14309868, 0.087405376)


def _split(word: Scalar) -> tuple[Scalar, Scalar]:
    """The e and ln(m) of a positive, normal number 2**e * m, given as its bits."""
    word = word - _SQRT_HALF_BITS
    f = from_bits((word & 2**MANTISSA_BITS - 1) + _SQRT_HALF_BITS) - 1
    return cast(word >> MANTISSA_BITS, float32), fma(f * f, polynomial(f, _LOG1P), f)


def _normalized(x: Scalar) -> Scalar:
    """The bits of x, where a subnormal has a negative exponent field."""
    return select(x < SMALLEST_NORMAL, bits(x * 2.0**23) - (23 << MANTISSA_BITS), bits(x))


def _with_limits(x: Scalar, logarithm: Scalar) -> Scalar:
    return select(x <= 0, select(x < 0, math.nan, x - math.inf), select(x < math.inf, logarithm, x))


@LaneFunction
def log(x: Expr) -> Scalar:
    e, rest = _split(_normalized(x))
    return _with_limits(x, fma(e, math.log(2), rest))


@LaneFunction
def log2(x: Expr) -> Scalar:
    e, rest = _split(_normalized(x))
    return _with_limits(x, fma(rest, 1 / math.log(2), e))


@LaneFunction
def log10(x: Expr) -> Scalar:
    e, rest = _split(_normalized(x))
    return _with_limits(x, fma(e, _LOG10_2_HIGH, fma(rest, 1 / math.log(10), e * (math.log10(2) - _LOG10_2_HIGH))))


def _log1p(x: Scalar, doubled: Scalar = False) -> Scalar:
    """ln(1 + x) for x >= 0, plus ln(2) where `doubled`."""
    total = 1 + x
    e, rest = _split(bits(total))
    lost = (x - (total - 1)) / total
    return select(x < math.inf, fma(select(doubled, e + 1, e), math.log(2), rest + lost), x)


@LaneFunction
def asinh(x: Expr) -> Scalar:
    a, huge = abs(x), abs(x) > _HUGE
    return times_sign_of(_log1p(select(huge, a - 1, a + a * a / (1 + sqrt(fma(a, a, 1)))), huge), x)


@LaneFunction
def acosh(x: Expr) -> Scalar:
    t, huge = x - 1, x > _HUGE
    return select(x < 1, math.nan, _log1p(select(huge, t, t + sqrt(fma(t, t, t + t))), huge))


@LaneFunction
def atanh(x: Expr) -> Scalar:
    a = abs(x)
    return select(a > 1, math.nan, times_sign_of(0.5 * _log1p((a + a) / (1 - a)), x))

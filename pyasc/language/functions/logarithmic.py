"""Logarithms, and the inverse hyperbolic functions."""
from __future__ import annotations

import math

from ...ir.dtypes import float32
from ...ir.expr import Expr, Scalar
from ...ir.ops import LaneFunction, cast, fma, select
from .common import MANTISSA_BITS, SMALLEST_NORMAL, bits, from_bits, polynomial

_SQRT_HALF_BITS = 0x3F3504F3
# (ln(1 + f) - f) / f**2, for 1 + f from sqrt(1/2) to sqrt(2)
_LOG1P = (-0.4999999, 0.33333948, -0.25001785, 0.19962157, -0.1657003, 0.14916763, -0.14309868, 0.087405376)


def _split(x: Scalar) -> tuple[Scalar, Scalar]:
    """The e and f of a positive, finite x = 2**e * (1 + f), with 1 + f as near to 1 as can be."""
    word = select(x < SMALLEST_NORMAL, bits(x * 2.0**23) - (23 << MANTISSA_BITS), bits(x)) - _SQRT_HALF_BITS
    return cast(word >> MANTISSA_BITS, float32), from_bits((word & 2**MANTISSA_BITS - 1) + _SQRT_HALF_BITS) - 1


def _with_limits(x: Scalar, logarithm: Scalar) -> Scalar:
    return select(x <= 0, select(x < 0, math.nan, x - math.inf), select(x < math.inf, logarithm, x))


@LaneFunction
def log(x: Expr) -> Scalar:
    e, f = _split(x)
    return _with_limits(x, fma(e, math.log(2), fma(f * f, polynomial(f, _LOG1P), f)))

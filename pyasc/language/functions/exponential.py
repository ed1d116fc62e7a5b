"""The exponential, and the hyperbolic functions."""
from __future__ import annotations

import math

from ...ir.expr import Expr, Scalar
from ...ir.ops import LaneFunction, fma
from .common import MANTISSA_BITS, ROUNDER, at_least, at_most, bits, from_bits, polynomial

_LN2_HIGH = 0.693359375  # so short that its multiples are exact
_LN2_LOW = math.log(2) - _LN2_HIGH
_EXPM1 = (0.49999997, 0.16666546, 0.041667435, 0.008366259, 0.0013870646)  # (e**r - 1 - r) / r**2, |r| <= ln(2) / 2


def _reduced(x: Scalar, bias: int) -> tuple[Scalar, Scalar]:
    """With x = n ln(2) + r: r, and a word whose low bits are n + bias."""
    rounded = fma(x, 1 / math.log(2), ROUNDER + bias)
    n = rounded - (ROUNDER + bias)
    return fma(n, -_LN2_LOW, fma(n, -_LN2_HIGH, x)), bits(rounded)


@LaneFunction
def exp(x: Expr) -> Scalar:
    r, word = _reduced(at_most(at_least(x, -104), 89), 2 * 127)
    first = word >> 1 << MANTISSA_BITS  # two factors reach both the subnormals and infinity
    return polynomial(r, (1, 1, *_EXPM1)) * from_bits(first) * from_bits((word << MANTISSA_BITS) - first)

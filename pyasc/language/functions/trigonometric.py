"""The circular functions and their inverses."""

from __future__ import annotations

import math

from ...ir.dtypes import float32, float64, int32, int64
from ...ir.expr import Expr, Scalar
from ...ir.ops import LaneFunction, bitcast, cast, fma, select, sqrt
from . import wide
from .common import SIGN_BIT, bits, from_bits, odd_series, polynomial, times_sign_of

_TWO_OVER_PI, _FRACTION_BITS = 0xA2F9836E4E441529FC2757D1F534DDC0DB6295993C439041FE, 200
_PIECE_BITS = 29  # with a float32's 24, a product is exact in float64

# For `odd_series`: the first two up to pi/4, the arcsine up to 1/2 and the arctangent up to 1
_SIN = (-0.16666655, 0.008332189, -0.00019518292)
_TAN = (0.33333156, 0.13338827, 0.053409405, 0.024435926, 0.0031116845, 0.009389803)
_ASIN = (0.16666754, 0.07495252, 0.04547604, 0.024152093, 0.042211797)
_ATAN = (-0.33333153, 0.19993769, -0.14211024, 0.10665893, -0.075519934, 0.043209426, -0.01636652, 0.0029203598)
_COS = (1, -0.5, 0.041666646, -0.0013887311, 2.4432564e-05)  # in powers of r**2, up to pi/4


def _pieces(skipped: int) -> list[float]:
    """2/pi without its first pieces, as two pieces and the rest."""
    first, second, rest = (_TWO_OVER_PI % 2 ** (_FRACTION_BITS - _PIECE_BITS * (skipped + k)) for k in range(3))
    return [part / 2**_FRACTION_BITS for part in (first - second, second - rest, rest)]


def _reduced(a: Scalar) -> tuple[Scalar, Scalar]:
    """With any a = n pi/2 + r >= 0: r, and a word whose low two bits are those of n.

    This is Payne and Hanek's reduction: the leading bits of 2/pi only add whole turns to a large a, and are skipped.
    """
    x = cast(a, float64)
    factors: list[Scalar] = _pieces(0)
    for skipped in range(1, 4):
        is_large = x >= 2.0 ** (_PIECE_BITS * skipped + 25)
        factors = [select(is_large, *pair) for pair in zip(_pieces(skipped), factors, strict=True)]
    high, middle, low = (x * factor for factor in factors)
    high = high - ((high + 4 * wide.ROUNDER) - 4 * wide.ROUNDER)  # less whole turns
    rounded = (high + middle + low) + wide.ROUNDER
    quarters = (high - (rounded - wide.ROUNDER)) + middle + low
    return cast(quarters * (math.pi / 2), float32), cast(bitcast(rounded, int64), int32)


def _sine(r: Scalar, quadrant: Scalar) -> Scalar:
    value = select(quadrant & 1 == 0, odd_series(r, _SIN), polynomial(r * r, _COS))
    return from_bits(bits(value) ^ (quadrant << 30 & SIGN_BIT))


@LaneFunction
def sin(x: Expr) -> Scalar:
    return times_sign_of(_sine(*_reduced(abs(x))), x)


@LaneFunction
def cos(x: Expr) -> Scalar:
    r, quadrant = _reduced(abs(x))
    return _sine(r, quadrant + 1)


@LaneFunction
def tan(x: Expr) -> Scalar:
    r, quadrant = _reduced(abs(x))
    value = odd_series(r, _TAN)
    return times_sign_of(select(quadrant & 1 == 0, value, -1 / value), x)


def _small_arcsine(a: Scalar) -> Scalar:
    """asin(a) up to 1/2, and above that acos(a) / 2."""
    square = select(a > 0.5, fma(a, -0.5, 0.5), a * a)
    root = select(a > 0.5, sqrt(square), a)
    return fma(root * square, polynomial(square, _ASIN), root)


@LaneFunction
def asin(x: Expr) -> Scalar:
    angle = _small_arcsine(abs(x))
    return times_sign_of(select(abs(x) > 0.5, fma(angle, -2, math.pi / 2), angle), x)


@LaneFunction
def acos(x: Expr) -> Scalar:
    angle = times_sign_of(_small_arcsine(abs(x)), x)
    return select(abs(x) > 0.5, select(x < 0, fma(angle, 2, math.pi), angle + angle), math.pi / 2 - angle)


@LaneFunction
def atan(x: Expr) -> Scalar:
    a = abs(x)
    angle = odd_series(select(a > 1, 1 / a, a), _ATAN)
    return times_sign_of(select(a > 1, math.pi / 2 - angle, angle), x)

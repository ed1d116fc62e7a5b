"""The exponential, the logistic function and the hyperbolic functions."""

from __future__ import annotations

import math

from ...ir.expr import Expr, Scalar
from ...ir.ops import LaneFunction, fma, select
from ...ir.scaling import times_power_of_two
from .common import MANTISSA_BITS, ROUNDER, at_least, at_most, bits, from_bits, polynomial, times_sign_of

_BIAS = 127
_LN2_HIGH = 0.693359375  # so short that its multiples are exact
_LN2_LOW = math.log(2) - _LN2_HIGH
_EXPM1 = (1, 0.49999997, 0.16666546, 0.041667435, 0.008366259, 0.0013870646)  # (e**r - 1) / r, for |r| <= ln(2) / 2


def _nearest(x: Scalar, factor: float, bias: int) -> tuple[Scalar, Scalar]:
    """The integer n nearest to x * factor, and a word whose low bits are n + bias."""
    rounded = fma(x, factor, ROUNDER + bias)
    return rounded - (ROUNDER + bias), bits(rounded)


def _reduced(x: Scalar, bias: int) -> tuple[Scalar, Scalar]:
    """With x = n ln(2) + r: r, and a word whose low bits are n + bias."""
    n, word = _nearest(x, 1 / math.log(2), bias)
    return fma(n, -_LN2_LOW, fma(n, -_LN2_HIGH, x)), word


def _scaled_exp(x: Scalar, power: int, offset: float) -> Scalar:
    """2**power * e**x + offset, where the first term is a normal number."""
    r, word = _reduced(x, _BIAS + power)
    return fma(polynomial(r, (1, *_EXPM1)), from_bits(word << MANTISSA_BITS), offset)


@LaneFunction
def exp(x: Expr) -> Scalar:
    x = at_most(at_least(x, -104), 89)
    r, word = _reduced(x, 2 * _BIAS)
    return times_power_of_two(polynomial(r, (1, *_EXPM1)), _nearest(x, 1 / math.log(2), 2 * _BIAS)[0], word)


@LaneFunction
def sigmoid(x: Expr) -> Scalar:
    one = 2.0**-32  # scaling the fraction keeps its denominator finite for as long as the result is not zero
    return one / _scaled_exp(at_most(at_least(-x, -20), 105), -32, one)


@LaneFunction
def tanh(x: Expr) -> Scalar:
    x = at_most(at_least(x, -10), 10)
    n, word = _nearest(x, 2 / math.log(2), _BIAS)
    r = fma(n, -math.log(2) / 2, x)  # one step will do: the larger n is, the flatter tanh is
    scale = from_bits(word << MANTISSA_BITS)
    doubled = [coefficient * 2**power for power, coefficient in enumerate(_EXPM1, 1)]
    expm1 = fma(r * polynomial(r, doubled), scale, -(1 - scale))  # of 2x; the negation keeps -0
    return expm1 / (expm1 + 2)


@LaneFunction
def sinh(x: Expr) -> Scalar:
    r, word = _reduced(at_most(abs(x), 89.6), _BIAS - 2)
    scale = from_bits(word << MANTISSA_BITS)
    quarter = fma(fma(r * r, polynomial(r, _EXPM1[1:]), r), scale, scale - 0.25)  # of e**|x| - 1, which may overflow
    return select(abs(x) < 2.0**-12, x, times_sign_of(fma(quarter, 2, quarter / fma(quarter, 2, 0.5)), x))


@LaneFunction
def cosh(x: Expr) -> Scalar:
    quarter = _scaled_exp(at_most(abs(x), 89.6), -2, -0.0)
    return fma(quarter, 2, 0.125 / quarter)

"""The error functions, and the logarithm of the gamma function with its derivative."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ...ir.dtypes import float32, float64
from ...ir.expr import Expr, Scalar
from ...ir.ops import LaneFunction, cast, fma, rint, select
from . import wide
from .common import at_most, polynomial, times_sign_of

_ERF = (1.1283791, -0.37612242, 0.11279441, -0.026688848, 0.004889928, -0.0005513453)  # erf(x) / x in x**2, to 1
# erfc(1 + t) ** (1/8), for t up to 3
_ERFC_ROOT = (0.7935802, -0.26177913, -0.040449485, 0.01865537, 0.0027885244, -0.0015477845, 0.00014468515)
# erfc(a) e**(a**2) (a + 2) in (a - 2) / (a + 2), for a up to 10.1
_ERFC = (
    1.0215827086808338,
    -0.6871606970580042,
    0.2794717708138655,
    -0.03644178379900348,
    -0.021505722265921512,
    0.006475879184888414,
    0.0030626056707950544,
    -0.0008320633405992026,
    -0.0005925619135452725,
    4.693964914447013e-05,
    6.948053999643322e-05,
)

_SHIFT = 7  # Stirling's series is summed this far to the right, where it converges quickly
_BERNOULLI = {2: 1 / 6, 4: -1 / 30, 6: 1 / 42, 8: -1 / 30, 10: 5 / 66}
# Taylor series at the positive zeros, from the first power on
_LGAMMA_ZEROS = {
    1: (-0.5772156649015329, 0.8224670334241132, -0.40068563438653143, 0.27058080842778454),
    2: (0.42278433509846713, 0.3224670334241132, -0.0673523010531981, 0.020580808427784546),
}
_DIGAMMA_ZERO = 1.4616321449683622, (0.9676722454476212, -0.4427631689835921, 0.258499760955651, -0.16394270544240652)


@LaneFunction
def erf(x: Expr) -> Scalar:
    root = polynomial(at_most(abs(x), 4) - 1, _ERFC_ROOT)
    square = root * root
    fourth = square * square
    return select(abs(x) < 1, x * polynomial(x * x, _ERF), times_sign_of(fma(-fourth, fourth, 1), x))


@LaneFunction
def erfc(x: Expr) -> Scalar:
    a = cast(at_most(abs(x), 10.1), float64)
    inverse = 1 / (a + 2)
    tail = cast(wide.exp(-a * a) * polynomial((a - 2) * inverse, _ERFC) * inverse, float32)
    return select(x < 0, 2 - tail, tail)


def _rising(a: Scalar) -> tuple[Scalar, Scalar]:
    """gamma(a + _SHIFT) / gamma(a), and its derivative."""
    product, slope = a, 1
    for step in range(1, _SHIFT):
        product, slope = product * (a + step), fma(slope, a + step, product)
    return product, slope


def _near_zero(x: Scalar, zero: float, series: Sequence[float], elsewhere: Scalar) -> Scalar:
    """Keeps the relative error small where the general formula cancels."""
    distance = x - zero
    return select(abs(distance) < 2.0**-7, fma(distance, polynomial(distance, series), 0), elsewhere)


@LaneFunction
def lgamma(x: Expr) -> Scalar:
    signed, a = cast(x, float64), cast(abs(x), float64)
    w, (product, _) = a + _SHIFT, _rising(a)
    inverse = 1 / w
    series = inverse * polynomial(inverse * inverse, [b / (n * (n - 1)) for n, b in _BERNOULLI.items()])
    shifted = fma(w - 0.5, wide.log(w), math.log(2 * math.pi) / 2 - w) + series
    sine = wide.sin_pi(cast(abs(x - rint(x)), float64))
    value = shifted - wide.log(select(signed < 0, product * math.pi / (a * sine), product))
    value = select(signed < 0, -value, value)  # gamma(x) gamma(-x) = -pi / (x sin(pi x))
    for zero, taylor in _LGAMMA_ZEROS.items():
        value = _near_zero(signed, zero, taylor, value)
    return select(abs(x) == math.inf, math.inf, cast(value, float32))


@LaneFunction
def digamma(x: Expr) -> Scalar:
    signed, a = cast(x, float64), cast(abs(x), float64)
    w, (product, slope) = a + _SHIFT, _rising(a)
    inverse = 1 / w
    series = polynomial(inverse * inverse, [0, *[b / n for n, b in _BERNOULLI.items()]])
    value = wide.log(w) - fma(inverse, 0.5, series) - slope / product
    fraction = cast(rint(x) - x, float64)
    reflected = value + 1 / a + math.pi * wide.sin_pi(0.5 - abs(fraction)) / wide.sin_pi(fraction)
    value = select(signed < 0, select(fraction == 0, math.nan, reflected), _near_zero(signed, *_DIGAMMA_ZERO, value))
    return select(x == 0, -1 / x, select(x == math.inf, x, cast(value, float32)))

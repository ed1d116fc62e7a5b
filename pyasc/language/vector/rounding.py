"""Conversions under each rounding mode, as expressions of lanes or of scalars."""

from __future__ import annotations

import math
from collections.abc import Callable

from ...ir import ops
from ...ir.dtypes import DType, float32, integer, uint32
from ...ir.expr import Expr, Scalar
from ..enums import RoundMode

_BELOW_HALF = 0.5 - 2**-25  # adding a whole half would carry the float just below a tie over it


def _ties_away(x: Expr) -> Scalar:
    return ops.trunc(x + ops.select(x < 0, ops.const(-_BELOW_HALF, float32), _BELOW_HALF))


_INTEGRAL: dict[RoundMode, Callable[[Expr], Scalar]] = {
    RoundMode.CAST_NONE: ops.rint,
    RoundMode.CAST_RINT: ops.rint,
    RoundMode.CAST_FLOOR: ops.floor,
    RoundMode.CAST_CEIL: ops.ceil,
    RoundMode.CAST_ROUND: _ties_away,
    RoundMode.CAST_TRUNC: ops.trunc,
}


def integral(x: Expr, mode: RoundMode) -> Scalar:
    """A float rounded to a whole number, in float32."""
    return _INTEGRAL[mode](ops.cast(x, float32))


def to_float(x: Expr, dtype: DType, mode: RoundMode) -> Scalar:
    """An integer or a wider float, rounded once to `dtype`."""
    if mode in (RoundMode.CAST_NONE, RoundMode.CAST_RINT):
        return ops.cast(x, dtype)
    if x.dtype.kind != "f" and x.dtype.bits > 16:
        return _from_integer(x, mode)
    x = ops.cast(x, float32)
    if mode is RoundMode.CAST_ROUND:  # the lowest bit breaks a tie, and changes nothing else
        return ops.cast(ops.select(abs(x) < math.inf, ops.bitcast(ops.bitcast(x, uint32) | 1, float32), x), dtype)
    nearest = ops.cast(x, dtype)
    back = ops.cast(nearest, float32)
    return _directed(nearest, back > x, back < x, x < 0, mode)


def _from_integer(x: Expr, mode: RoundMode) -> Scalar:
    nearest = ops.cast(x, float32)
    back, negative = ops.cast(nearest, x.dtype), x < 0
    above, below = (back > x) | (nearest >= 2.0 ** (x.dtype.bits - 1)), back < x
    if mode is not RoundMode.CAST_ROUND:
        return _directed(nearest, above, below, negative, mode)
    farther = ops.bitcast(ops.bitcast(nearest, uint32) + 1, float32)
    is_tie = ops.select(negative, above, below) & (2 * (x - back) == ops.cast(farther - nearest, x.dtype))
    return ops.select(is_tie, farther, nearest)


def _directed(nearest: Expr, above: Expr, below: Expr, negative: Expr, mode: RoundMode) -> Scalar:
    """Steps from the nearest float, which lies above or below the exact value, to the one that the mode wants."""
    word = integer(nearest.dtype.bits, signed=False)
    bits, inexact = ops.bitcast(nearest, word) - ops.cast(ops.select(negative, below, above), word), above | below
    if mode is RoundMode.CAST_ODD:
        bits = bits | ops.cast(inexact, word)
    elif mode is not RoundMode.CAST_TRUNC:
        bits = bits + ops.cast(inexact & (negative if mode is RoundMode.CAST_FLOOR else ~negative), word)
    return ops.bitcast(bits, nearest.dtype)

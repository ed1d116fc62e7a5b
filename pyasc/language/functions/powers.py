"""Powers, with C's answers in the special cases."""

from __future__ import annotations

import math

from ...ir.dtypes import float32, float64
from ...ir.expr import Expr, Scalar
from ...ir.ops import LaneFunction, cast, select, trunc
from . import wide
from .common import times_sign_of


@LaneFunction
def power(x: Expr, y: Expr) -> Scalar:
    magnitude = cast(wide.exp(cast(y, float64) * wide.log(cast(abs(x), float64))), float32)
    magnitude = select((y == 0) | (x == 1) | ((x == -1) & (abs(y) == math.inf)), 1, magnitude)
    is_whole = trunc(y) == y
    is_odd = is_whole & (trunc(0.5 * y) != 0.5 * y)
    has_no_root = ~is_whole & (x < 0) & (x > -math.inf)
    return select(has_no_root, math.nan, select(is_odd, times_sign_of(magnitude, x), magnitude))


@LaneFunction
def integer_power(x: Expr, y: Expr) -> Scalar:
    """Wraps. A negative power is truncated, and that of 0 is 0."""
    total: Scalar = select(y & 1 == 0, 1, x)
    square = x
    for bit in range(1, 31):
        square = square * square
        total = select(y & 1 << bit == 0, total, total * square)
    return select((y < 0) & (x != 1) & (x != -1), 0, total)

"""Element-wise arithmetic: one entry for each instruction."""
from __future__ import annotations

from ...ir import ops
from ...ir.dtypes import float16, float32, int16, int32
from ...ir.expr import Expr, Scalar
from .elementwise import binary, unary, with_scalar
from .saturation import add, mul, sub

FLOATS = (float16, float32)
NUMBERS = (*FLOATS, int16, int32)


def relu(x: Expr) -> Scalar:
    return ops.select(x <= 0, 0, x)


Add = binary("Add", add, NUMBERS, "dst = src0 + src1. Integers wrap.")
Sub = binary("Sub", sub, NUMBERS, "dst = src0 - src1. Integers wrap.")
Mul = binary("Mul", mul, NUMBERS, "dst = src0 * src1. Integers wrap.")
Div = binary("Div", ops.div, FLOATS, "dst = src0 / src1, correctly rounded.")
Max = binary("Max", ops.maximum, NUMBERS, "The greater of src0 and src1. NaN propagates, and -0 is below +0.")
Min = binary("Min", ops.minimum, NUMBERS, "The lesser of src0 and src1. NaN propagates, and -0 is below +0.")

Adds = with_scalar("Adds", add, NUMBERS, "dst = src + scalar.")
Muls = with_scalar("Muls", mul, NUMBERS, "dst = src * scalar.")
Maxs = with_scalar("Maxs", ops.maximum, NUMBERS, "The greater of src and the scalar, as in Max.")
Mins = with_scalar("Mins", ops.minimum, NUMBERS, "The lesser of src and the scalar, as in Min.")

Abs = unary("Abs", ops.absolute, FLOATS, "dst = |src|.")
Relu = unary("Relu", relu, (*FLOATS, int32), "+0 for negative values and -0, otherwise src. NaN stays.")
Sqrt = unary("Sqrt", ops.sqrt, FLOATS, "The square root, correctly rounded.")

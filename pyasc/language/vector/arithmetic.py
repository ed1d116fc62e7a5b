"""Element-wise arithmetic: one entry for each instruction."""

from __future__ import annotations

from ...ir import ops
from ...ir.dtypes import float16, float32, int16, int32, integer
from ...ir.expr import Expr, Scalar
from .elementwise import binary, unary, with_scalar
from .saturation import add, float_result, mul, sub

FLOATS = (float16, float32)
NUMBERS = (*FLOATS, int16, int32)


def relu(x: Expr) -> Scalar:
    return float_result(ops.select(x <= 0, 0, x))


def _leaky_relu(x: Expr, slope: Expr) -> Scalar:
    return float_result(ops.select(ops.bitcast(x, integer(x.dtype.bits)) < 0, x * slope, x))


def _inverse(value: Expr, like: Expr) -> Scalar:
    return ops.cast(1 / value, like.dtype)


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
Rsqrt = unary(
    "Rsqrt",
    lambda x: _inverse(ops.sqrt(ops.cast(x, float32)), x),
    FLOATS,
    "dst = 1 / sqrt(src), within 2 ulp. The device gives only an estimate, good to 0.33%.",
)
Reciprocal = unary(
    "Reciprocal",
    lambda x: _inverse(ops.cast(x, float32), x),
    FLOATS,
    "dst = 1 / src, correctly rounded. The device gives only an estimate, good to 0.33%.",
)

AddRelu = binary("AddRelu", lambda a, b: relu(add(a, b)), (*FLOATS, int16), "Relu(src0 + src1). int16 wraps first.")
SubRelu = binary("SubRelu", lambda a, b: relu(sub(a, b)), (*FLOATS, int16), "Relu(src0 - src1). int16 wraps first.")
LeakyRelu = with_scalar("LeakyRelu", _leaky_relu, FLOATS, "src * scalar where src's sign bit is set, or else src.")

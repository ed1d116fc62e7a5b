"""Activation functions, and the gated units, which activate their second source."""

from __future__ import annotations

from collections.abc import Callable

from ...ir import ops
from ...ir.dtypes import bfloat16
from ...ir.expr import Expr, Scalar
from ..functions.common import at_most
from ..functions.exponential import sigmoid
from ..tensors import LocalTensor
from ..vector.arithmetic import FLOATS, relu
from .calls import Instruction, high_level
from .lanes import apply, scalar_lanes

_GELU_SLOPE = 1.5957691216057308  # sqrt(8 / pi)


def _swish(x: Expr, beta: Scalar) -> Scalar:
    return x * sigmoid(beta * x)


def _gelu(x: Expr) -> Scalar:
    return _swish(x, ops.fma(x * x, _GELU_SLOPE * 0.044715, _GELU_SLOPE))


def _faster_gelu_v2(x: Expr) -> Scalar:
    distance = at_most(abs(0.7071 * x), 1.769) - 1.769
    tail = 0.1444 * (distance * distance)
    return x * ops.select(x + 1e-12 < 0, tail, 1 - tail)


@high_level(FLOATS)
def Sigmoid(dst: LocalTensor, src: LocalTensor, temp_buffer: LocalTensor | None = None, count: Scalar = None) -> None:
    """dst = 1 / (1 + exp(-src))."""
    apply(sigmoid, count, dst, temp=temp_buffer, src=src)


@high_level(FLOATS)
def Silu(dst: LocalTensor, src: LocalTensor, count: Scalar = None) -> None:
    """dst = src * sigmoid(src)."""
    apply(lambda x: x * sigmoid(x), count, dst, src=src)


@high_level(FLOATS)
def Swish(dst: LocalTensor, src: LocalTensor, count: Scalar, scalar_value: Scalar) -> None:
    """dst = src * sigmoid(scalar_value * src)."""
    apply(lambda x: _swish(x, scalar_lanes(scalar_value, "scalar_value", src.dtype)), count, dst, src=src)


def _gelu_like(name: str, function: Callable[[Expr], Scalar], doc: str) -> Instruction:
    @high_level(FLOATS, name=name, doc=doc)
    def body(
        dst: LocalTensor,
        src: LocalTensor,
        temp_buffer: LocalTensor | None = None,
        count: Scalar = None,
        high_precision: bool = False,
        high_performance: bool = False,
    ) -> None:
        apply(function, count, dst, temp=temp_buffer, src=src)

    return body


Gelu = _gelu_like("Gelu", _gelu, "The tanh approximation: dst = x * sigmoid(sqrt(8 / pi) * (x + 0.044715 * x**3)).")
FasterGelu = _gelu_like("FasterGelu", lambda x: _swish(x, 1.702), "dst = x * sigmoid(1.702 * x).")
FasterGeluV2 = _gelu_like(
    "FasterGeluV2",
    _faster_gelu_v2,
    "dst = x * (0.5 + sign(x) * (0.5 - 0.1444 * (min(|0.7071 * x|, 1.769) - 1.769)**2)).",
)


@high_level(FLOATS, operands=3)
def SwiGLU(
    dst: LocalTensor,
    src0: LocalTensor,
    src1: LocalTensor,
    scalar_value: Scalar,
    temp_buffer: LocalTensor | None = None,
    count: Scalar = None,
) -> None:
    """dst = src0 * src1 * sigmoid(scalar_value * src1)."""
    apply(
        lambda a, b: a * _swish(b, scalar_lanes(scalar_value, "scalar_value", dst.dtype)),
        count,
        dst,
        temp=temp_buffer,
        src0=src0,
        src1=src1,
    )


@high_level(FLOATS, operands=3)
def GeGLU(
    dst: LocalTensor, src0: LocalTensor, src1: LocalTensor, temp_buffer: LocalTensor | None = None, count: Scalar = None
) -> None:
    """dst = src0 * gelu(src1), with Gelu's approximation."""
    apply(lambda a, b: a * _gelu(b), count, dst, temp=temp_buffer, src0=src0, src1=src1)


@high_level((*FLOATS, bfloat16), operands=3)
def ReGlu(
    dst: LocalTensor, src0: LocalTensor, src1: LocalTensor, temp_buffer: LocalTensor | None = None, count: Scalar = None
) -> None:
    """dst = src0 * max(src1, 0)."""
    apply(lambda a, b: a * relu(b), count, dst, (*FLOATS, bfloat16), temp_buffer, src0=src0, src1=src1)

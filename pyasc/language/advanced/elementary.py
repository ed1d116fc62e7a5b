"""The math family: one entry for each function."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ...errors import CompileError
from ...ir import ops
from ...ir.dtypes import float32, float64, int16, int32, uint16
from ...ir.expr import Expr, Scalar
from .. import checks
from ..builder import instruction_name, require
from ..functions import exponential, logarithmic, powers, special, trigonometric
from ..overloads import overloaded
from ..scalars import ceildiv
from ..temporaries import Sizes
from ..tensors import LocalTensor, Tensor
from ..vector import composite, elementwise
from ..vector.arithmetic import FLOATS, NUMBERS
from ..vector.elementwise import operands
from ..vector.params import UnaryRepeatParams
from . import temp_sizes
from .calls import TEMP, Form, Instruction, high_level, with_temp
from .lanes import apply, as_on_device, map_count, scalar_lanes, unary


def _sign(x: Expr) -> Scalar:
    return ops.select(x > 0, 1, ops.select(x < 0, -1, abs(x)))


Ln = elementwise.unary("Ln", logarithmic.log, FLOATS, "The natural logarithm: -inf for zero, NaN for negative values.")
Log = unary("Log", logarithmic.log, "The natural logarithm, as Ln computes it.")
Log2 = unary("Log2", logarithmic.log2, "The base-2 logarithm.")
Log10 = unary("Log10", logarithmic.log10, "The base-10 logarithm.")

Sin = unary("Sin", trigonometric.sin, "The sine of radians. The device takes magnitudes up to 65504.")
Cos = unary("Cos", trigonometric.cos, "The cosine of radians. The device takes magnitudes up to 65504.")
Tan = unary("Tan", trigonometric.tan, "The tangent of radians. The device takes magnitudes up to 65504.")
Asin = unary("Asin", trigonometric.asin, "The arcsine. NaN outside -1 to 1.")
Acos = unary("Acos", trigonometric.acos, "The arccosine. NaN outside -1 to 1.")
Atan = unary("Atan", trigonometric.atan, "The arctangent.")

Sinh = unary("Sinh", exponential.sinh, "The hyperbolic sine.")
Cosh = unary("Cosh", exponential.cosh, "The hyperbolic cosine.")
Tanh = unary("Tanh", exponential.tanh, "The hyperbolic tangent.")
Asinh = unary("Asinh", logarithmic.asinh, "The inverse hyperbolic sine. The device takes magnitudes up to 65504.")
Acosh = unary("Acosh", logarithmic.acosh, "The inverse hyperbolic cosine. The device takes 1 to 65504.")
Atanh = unary("Atanh", logarithmic.atanh, "The inverse hyperbolic tangent. The device takes magnitudes 0.001 to 0.99.")

Erf = unary("Erf", special.erf, "The error function.")
Erfc = unary("Erfc", special.erfc, "1 - erf(src), accurate in the tail.")
Lgamma = unary("Lgamma", special.lgamma, "ln(|gamma(src)|).")
Digamma = unary("Digamma", special.digamma, "The derivative of ln(gamma(src)).")

Floor = unary("Floor", ops.floor, "Rounds down to a whole number, in the same dtype.")
Ceil = overloaded(
    unary("Ceil", ops.ceil, "Rounds up to a whole number, in the same dtype."),
    ceildiv,
    lambda args: len(args) == 2 and ops.is_scalar(args[0]),
)
Trunc = unary("Trunc", ops.trunc, "Rounds toward zero to a whole number, in the same dtype.")
Round = unary("Round", ops.rint, "Rounds to the nearest whole number, ties to even, in the same dtype.")
Frac = unary("Frac", lambda x: x - ops.trunc(x), "dst = src - trunc(src).")
Sign = unary("Sign", _sign, "-1, 0 or 1. NaN stays.")

_basic_exp = elementwise.unary("Exp", exponential.exp, FLOATS, "")


def _either_form(leading: Sequence[str], *options: str) -> Form:
    """For a name that is also a basic instruction, whose mask form has a `UnaryRepeatParams`."""

    def form(args: Sequence[Any], kwargs: Mapping[str, Any]) -> Sequence[str]:
        if "repeat_params" in kwargs or any(isinstance(arg, UnaryRepeatParams | tuple | list) for arg in args):
            return *leading, "count", "repeat_times", "repeat_params", "is_set_mask"
        return with_temp(args, (*leading, "count", *options, TEMP, "is_reuse_source"), len(leading))

    return form


def _count(count: Any, mask: Any, src: Any) -> Any:
    return checks.expect(src, LocalTensor, "src").GetSize() if count is None and mask is None else count


@high_level(FLOATS, form=_either_form(("dst", "src"), "taylor_expand_level"), resets_mask=False)
def Exp(
    dst: LocalTensor,
    src: LocalTensor,
    count: Any = None,
    taylor_expand_level: Scalar = None,
    temp_buffer: LocalTensor | None = None,
    is_reuse_source: bool = False,
    *,
    mask: Any = None,
    repeat_times: Scalar = None,
    repeat_params: UnaryRepeatParams | None = None,
    is_set_mask: bool = True,
) -> None:
    """dst = e ** src. The basic forms end in `count` or in `mask, repeat_times, repeat_params`. The high-level one
    adds `taylor_expand_level` (0 to 255) or a temporary buffer, and gives the same values at every level."""
    if taylor_expand_level is not None:
        checks.field(taylor_expand_level, "taylor_expand_level", 255)
    _basic_exp(dst, src, count := _count(count, mask, src), repeat_times, repeat_params, is_set_mask, mask=mask)
    if repeat_params is None and (taylor_expand_level is not None or temp_buffer is not None):
        as_on_device(count, dst.dtype, temp_buffer, is_reuse_source)


@high_level(vars(composite.Axpy)["dtypes"], form=_either_form(("dst", "src", "scalar")), resets_mask=False)
def Axpy(
    dst: LocalTensor,
    src: LocalTensor,
    scalar: Scalar,
    count: Any = None,
    temp_buffer: LocalTensor | None = None,
    is_reuse_source: bool = False,
    *,
    mask: Any = None,
    repeat_times: Scalar = None,
    repeat_params: UnaryRepeatParams | None = None,
    is_set_mask: bool = True,
) -> None:
    """dst = src * scalar + dst. The scalar is rounded to src's type, and the product to dst's. The basic forms end in
    `count` or in `mask, repeat_times, repeat_params`, and the high-level one adds a temporary buffer."""
    count = _count(count, mask, src)
    composite.Axpy(dst, src, scalar, count, repeat_times, repeat_params, is_set_mask, mask=mask)
    if repeat_params is None and temp_buffer is not None:
        as_on_device(count, src.dtype, temp_buffer, is_reuse_source)


@high_level((*FLOATS, int32), operands=3)
def Power(
    dst: LocalTensor,
    src0: LocalTensor | Scalar,
    src1: LocalTensor | Scalar,
    count: Scalar = None,
    temp_buffer: LocalTensor | None = None,
    is_reuse_source: bool = False,
) -> None:
    """dst = src0 ** src1, where either may be a scalar. Floats follow C's pow. Integers wrap, and their negative
    powers are truncated."""
    sources = {"src0": src0, "src1": src1}
    tensors = {name: source for name, source in sources.items() if isinstance(source, Tensor)}
    if not tensors:
        raise CompileError("Power needs a LocalTensor for src0 or for src1")

    def power(*values: Expr) -> Scalar:
        lanes = dict(zip(tensors, values, strict=True))
        pair = [lanes[name] if name in lanes else scalar_lanes(sources[name], name, dst.dtype) for name in sources]
        return (powers.integer_power if dst.dtype is int32 else powers.power)(*pair)

    def sizes(n: Scalar) -> Sizes:
        return temp_sizes.power(n, dst.dtype.itemsize, dst.dtype is int32, len(tensors) == 1)

    apply(power, count, dst, (*FLOATS, int32), temp_buffer, False, sizes, **tensors)


@high_level((int16, uint16), operands=3)
def Xor(
    dst: LocalTensor,
    src0: LocalTensor,
    src1: LocalTensor,
    count: Scalar = None,
    temp_buffer: LocalTensor | None = None,
    is_reuse_source: bool = False,
) -> None:
    """dst = src0 ^ src1."""
    apply(ops.xor, count, dst, (int16, uint16), temp_buffer, src0=src0, src1=src1)


@high_level(FLOATS, operands=3)
def Fmod(
    dst: LocalTensor, src0: LocalTensor, src1: LocalTensor, temp_buffer: LocalTensor | None = None, count: Scalar = None
) -> None:
    """dst = src0 - trunc(src0 / src1) * src1, in four rounded float32 steps. Unlike C's fmod, 1 mod 0.1 is 0."""
    apply(lambda a, b: a - ops.trunc(a / b) * b, count, dst, temp=temp_buffer, src0=src0, src1=src1)


def _clamp(name: str, pick: Any, doc: str) -> Instruction:
    @high_level(FLOATS, name=name, doc=doc)
    def body(
        dst: LocalTensor,
        src: LocalTensor,
        temp_buffer: LocalTensor | None = None,
        scalar: Scalar = None,
        count: Scalar = None,
    ) -> None:
        apply(lambda x: pick(x, scalar_lanes(scalar, "scalar", src.dtype)), count, dst, temp=temp_buffer, src=src)

    return body


ClampMax = _clamp("ClampMax", ops.minimum, "dst = min(src, scalar). NaN stays.")
ClampMin = _clamp("ClampMin", ops.maximum, "dst = max(src, scalar). NaN stays.")


def _progression(name: str, doc: str) -> Instruction:
    @high_level(NUMBERS, name=name, doc=doc)
    def body(dst: LocalTensor, first_value: Scalar, diff_value: Scalar, count: Scalar) -> None:
        accesses = operands(NUMBERS, dst=dst)
        first, step = (
            scalar_lanes(value, name, dst.dtype)
            for value, name in ((first_value, "first_value"), (diff_value, "diff_value"))
        )
        require(
            ops.not_(diff_value < 0),
            "field-overflow",
            f"{instruction_name()}: diff_value is {{}}, but must not be negative",
            diff_value,
            device_goes_on=True,
        )
        exact = {float32: float64}.get(dst.dtype, first.dtype)
        map_count(
            count, lambda: ops.cast(first, exact) + ops.cast(ops.position(), exact) * ops.cast(step, exact), accesses
        )

    return body


Arange = _progression("Arange", "dst[i] = first_value + i * diff_value, where diff_value is not negative.")
ArithProgression = _progression("ArithProgression", "The older name of Arange.")

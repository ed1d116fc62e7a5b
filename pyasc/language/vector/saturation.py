"""The saturation switches, and the operations that obey them. Left alone, they cost nothing."""

from __future__ import annotations

from collections.abc import Callable

from ...ir import ops
from ...ir.dtypes import HALVES, DType, int4, int8, int64, integer
from ...ir.expr import Expr, Scalar, postorder
from ...ir.statements import saturate
from .. import checks
from ..builder import Register, instruction
from .enums import SaturationMode

_SWITCHES = {mode: Register(f"saturate_{mode.name.lower()}", mode is SaturationMode.CAST) for mode in SaturationMode}
FLOAT, _CAST, _INT = _SWITCHES.values()


@instruction()
def SetSaturationFlag(enable_sat: Scalar, mode: SaturationMode = SaturationMode.FLOAT) -> None:
    """Turns a switch on or off. FLOAT (off at first) makes half and bfloat16 results finite, with NaN as 0. CAST (on)
    clamps conversions to integers, which otherwise keep the low bits. INT (off) clamps integer +, - and *."""
    _SWITCHES[checks.member(mode, SaturationMode, "mode")].set(ops.truth(checks.scalar(enable_sat, "enable_sat")))


@instruction()
def GetSaturationFlag(mode: SaturationMode = SaturationMode.FLOAT) -> Scalar:
    """Whether a switch of `SetSaturationFlag` is on."""
    return _SWITCHES[checks.member(mode, SaturationMode, "mode")].get()


def float_result(value: Expr) -> Scalar:
    """One result under the FLOAT switch."""
    is_on = FLOAT.get() if value.dtype in HALVES else False
    return value if is_on is False else ops.select(is_on, saturate(value), value)


def float_steps(value: Expr) -> Expr:
    """An expression with every rounding to 16 bits under the FLOAT switch."""
    if FLOAT.get() is False:
        return value
    done: dict[Expr, Scalar] = {}
    for step in postorder([value]):
        if step.lanes and step.op == "cast" and step.dtype in HALVES:
            done[step] = float_result(ops.substitute(step, done))
    return ops.lift(ops.substitute(value, done))


def _clamped(value: Expr, dtype: DType) -> Scalar:
    return ops.cast(ops.clamp(value, *dtype.limits), int8 if dtype is int4 else dtype)


def to_integer(value: Expr, dtype: DType) -> Scalar:
    """A wider integer, or a float with an integral value, as an integer under the CAST switch."""
    is_float, stored = value.dtype.kind == "f", int8 if dtype is int4 else dtype
    clamped = ops.cast(value, stored) if is_float else value
    clamped = clamped if is_float and dtype is not int4 else _clamped(clamped, dtype)
    if _CAST.get() is True:
        return clamped
    low_bits = ops.cast(ops.cast(value, int64), stored)
    return ops.select(_CAST.get(), clamped, (low_bits << 4) >> 4 if dtype is int4 else low_bits)


def _arithmetic(operation: Callable[[Scalar, Scalar], Scalar]) -> Callable[[Expr, Expr], Scalar]:
    def apply(a: Expr, b: Expr) -> Scalar:
        if a.dtype.kind == "f" or _INT.get() is False:
            return operation(a, b)
        exact = operation(*[ops.cast(x, integer(2 * a.dtype.bits)) for x in (a, b)])
        return ops.select(_INT.get(), _clamped(exact, a.dtype), operation(a, b))

    return apply


add, sub, mul = map(_arithmetic, (ops.add, ops.sub, ops.mul))

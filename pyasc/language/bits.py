"""The scalar unit's bit counts and conversions."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..errors import CompileError
from ..ir import ops
from ..ir.dtypes import as_dtype, bfloat16, float16, float32, int32, int64, integer
from ..ir.evaluate import evaluate, to_python
from ..ir.expr import Scalar
from . import checks
from .builder import instruction
from .enums import RoundMode
from .vector import rounding


def _word(value_in: Any, count_value: Any = 1) -> Scalar:
    """The 64 bits of an integer, set where they equal `count_value`."""
    word = ops.convert(checks.integer(value_in, "value_in"), int64)
    return ops.xor(word, checks.field(count_value, "count_value", 1) - 1)


@instruction()
def ScalarGetCountOfValue(value_in: Scalar, count_value: int) -> Scalar:
    """How many of the 64 bits equal `count_value`, 0 or 1."""
    return ops.popcount(_word(value_in, count_value))


@instruction()
def ScalarGetSFFValue(value_in: Scalar, count_value: int) -> Scalar:
    """The index of the lowest bit that equals `count_value`, or -1."""
    word = _word(value_in, count_value)
    return ops.select(word == 0, -1, ops.trailing_zeros(word))


@instruction()
def ScalarCountLeadingZero(value_in: Scalar) -> Scalar:
    """How many of the 64 bits are zero above the highest one."""
    return ops.leading_zeros(_word(value_in))


GetBitCount, GetSFFValue, CountLeadingZero = ScalarGetCountOfValue, ScalarGetSFFValue, ScalarCountLeadingZero


@instruction()
def CountBitsCntSameAsSignBit(value_in: Scalar) -> Scalar:
    """How many bits, from bit 62 down, repeat the sign bit. It is -1 for 0 and for -1."""
    word = _word(value_in)
    differing = ops.xor(word, ops.shr(word, 63))
    return ops.select(differing == 0, -1, ops.leading_zeros(differing) - 1)


def _number(element: Scalar, given: Scalar) -> Scalar:
    """An element made from `given`, as a kernel's scalar. The bits of a NaN do not fold, so they are evaluated."""
    result = ops.widen(element)
    if ops.is_plain(result) or not ops.is_plain(given):
        return result
    with np.errstate(all="ignore"):
        return to_python(evaluate(result, {}), result.dtype)


_TO_INT32 = (RoundMode.CAST_RINT, RoundMode.CAST_ROUND, RoundMode.CAST_FLOOR, RoundMode.CAST_CEIL)


@instruction(dtypes="float32 to int32 or float16")
def ScalarCast(value_in: Scalar, dtype: Any, round_mode: RoundMode) -> Scalar:
    """Converts a float32 to int32 (CAST_RINT, CAST_ROUND, CAST_FLOOR or CAST_CEIL; it clamps) or to half (CAST_ODD)."""
    value, dtype, mode = ToFloat(value_in), as_dtype(dtype), checks.member(round_mode, RoundMode, "round_mode")
    if dtype is int32 and mode in _TO_INT32:
        return int32(rounding.integral(ops.lift(value), mode))
    if dtype is float16 and mode is RoundMode.CAST_ODD:
        return _number(rounding.to_float(ops.lift(value), dtype, mode), value)
    raise CompileError(
        f"ScalarCast cannot give {dtype} with {mode.name}: it gives int32 with "
        f"{', '.join(mode.name for mode in _TO_INT32)}, and half with CAST_ODD"
    )


@instruction()
def ToFloat(value: Scalar) -> Scalar:
    """The value as a float32. That is exact for the bfloat16 and half elements that `GetValue` reads."""
    return float32(checks.scalar(value, "the value"))


@instruction()
def ToBfloat16(value: Scalar) -> Scalar:
    """A float32 rounded to bfloat16, ties to even."""
    return bfloat16(ToFloat(value))


@instruction()
def GetScalarBitcodeValue(scalar_value: Scalar, dtype: Any = None, result_dtype: Any = None) -> Scalar:
    """The bits of a scalar of type `dtype` (by default float32 or int64), as an unsigned integer, or read as
    `result_dtype`."""
    value = checks.scalar(scalar_value, "scalar_value")
    source = as_dtype(dtype if dtype is not None else float32 if ops.dtype_of(value).kind == "f" else int64)
    target = int64 if result_dtype is None else as_dtype(result_dtype)
    if any(side.kind == "b" or side.bits < 8 for side in (source, target)):
        raise CompileError("GetScalarBitcodeValue takes integer and float types of 8 to 64 bits")
    bits = ops.bitcast(ops.convert(value, source), integer(source.bits, signed=False))
    return _number(ops.bitcast(ops.cast(bits, integer(target.bits, signed=False)), target), value)


@instruction()
def CeilDivision(a: Scalar, b: Scalar) -> Scalar:
    """`a / b` rounded up, for positive integers, and 0 when `b` is 0."""
    return -ops.floordiv(-checks.integer(a, "a"), checks.integer(b, "b"))

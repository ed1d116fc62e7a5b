"""Checks of an instruction's arguments, with messages that say what to change."""

from __future__ import annotations

import enum
import operator
from collections.abc import Sequence
from typing import Any, TypeGuard, TypeVar

import numpy as np

from ..errors import CompileError
from ..ir import dtypes, ops
from ..ir.dtypes import DType
from ..ir.expr import Expr, NotConstant, Scalar
from .builder import Struct, current, instruction_name, require

T = TypeVar("T")
E = TypeVar("E", bound=enum.Enum)


def describe(value: object) -> str:
    if isinstance(value, Expr):
        return f"a run-time {value.dtype}"
    return repr(value) if value is None or isinstance(value, int | float | str | DType) else f"a {type(value).__name__}"


def is_braces(value: object) -> TypeGuard[Sequence[Any]]:
    """Whether this stands for a struct, as a braced list does in C++."""
    return isinstance(value, tuple | list)


def expect(value: object, kind: type[T], name: str) -> T:
    """The value, or the struct whose leading fields it lists."""
    if not isinstance(value, kind):
        if is_braces(value) and issubclass(kind, Struct):
            fields = list(getattr(kind, "__dataclass_fields__", ()))
            if len(value) <= len(fields):
                return kind(*value)
            raise CompileError(
                f"{instruction_name()}: {name} has {len(value)} values, but a {kind.__name__} has {len(fields)} "
                f"fields: {', '.join(fields)}"
            )
        raise CompileError(f"{instruction_name()}: {name} must be a {kind.__name__}, not {describe(value)}")
    return value


def scalar(value: Any, name: str) -> Scalar:
    """A number, known now or at run time."""
    if isinstance(value, Expr) or type(value) in (int, float, bool):
        return value
    if ops.is_scalar(value):
        return {"f": float, "i": int, "b": bool}[ops.dtype_of(value).kind](value)
    if dtypes.find(type(value)) is dtypes.bfloat16:
        return float(value)
    advice = ": t[k] is a view, and t.GetValue(k) is the element" * hasattr(value, "GetValue")
    raise CompileError(f"{instruction_name()}: {name} must be a number, not {describe(value)}{advice}")


def integer(value: Any, name: str) -> Scalar:
    """An int, or an int64 expression."""
    if type(value) is int:
        return value
    if isinstance(value, np.integer):
        return operator.index(value)
    value = scalar(value, name)
    if ops.dtype_of(value).kind == "f" and not current().options.c_scalars:  # C converts it
        raise CompileError(
            f"{instruction_name()}: {name} must be an integer, not {describe(value)}: "
            "divide with // or convert with int()"
        )
    return ops.cast(value, dtypes.int64) if isinstance(value, Expr) else int(value)


def field(value: Any, name: str, high: int | None = None, low: int = 0) -> Scalar:
    """An integer in the range of its hardware field."""
    value = integer(value, name)
    allowed = f"at least {low}" if high is None else f"from {low} to {high}"
    require(
        value >= low if high is None else ops.within(value, low, high),
        "field-overflow",
        f"{instruction_name()}: {name} is {{}}, but must be {allowed}",
        value,
    )
    return unwrapped(value)


def unwrapped(value: Scalar) -> Scalar:
    """A constant beyond 64 bits must stay huge when it is compiled."""
    return 2**62 if type(value) is int and not -(2**63) <= value < 2**63 else value


def constant(value: Any, name: str) -> Any:
    if isinstance(value, Expr):
        raise NotConstant(
            f"{instruction_name()}: {name} must be known at compile time: "
            "annotate the parameter it comes from with pyasc.ConstExpr"
        )
    return value


def member(value: Any, kind: type[E], name: str) -> E:
    """A member of an enum, given as itself or as its number."""
    try:
        if not isinstance(value, enum.Enum) or isinstance(value, kind):
            return kind(constant(value, name))
    except ValueError:
        pass
    raise CompileError(
        f"{instruction_name()}: {name} must be a {kind.__name__} ({', '.join(kind.__members__)}), not {value!r}"
    )


def same_dtype(**operands: Any) -> DType:
    """The one dtype of several tensors."""
    first, *others = (operand.dtype for operand in operands.values())
    if any(other is not first for other in others):
        found = ", ".join(f"{name} is {operand.dtype}" for name, operand in operands.items())
        raise CompileError(
            f"{instruction_name()} needs operands of one dtype, but {found}: Cast or ReinterpretCast one of them"
        )
    return first  # type: ignore[no-any-return]


def supported(dtype: DType, allowed: Sequence[DType]) -> DType:
    """Enforces the chip's table of dtypes, suggesting the way around it."""
    if dtype in allowed:
        return dtype
    detours = {
        dtypes.int4: [dtypes.half],
        dtypes.int8: [dtypes.half],
        dtypes.uint8: [dtypes.half],
        dtypes.bfloat16: [dtypes.float32],
        dtypes.int16: [dtypes.half, dtypes.float32],
        dtypes.int32: [dtypes.float32],
        dtypes.int64: [dtypes.int32, dtypes.float32],
        dtypes.half: [dtypes.float32],
    }.get(dtype, [])
    casts = [f"Cast to {'half' if other is dtypes.half else other} first" for other in detours if other in allowed]
    views = [f"ReinterpretCast to {other} if only the bits matter" for other in allowed if other.bits == dtype.bits]
    advice = "".join(f": {way}" for way in (casts + views)[:1])
    raise CompileError(f"{instruction_name()} has no {dtype}{advice} (it takes {', '.join(map(str, allowed))})")

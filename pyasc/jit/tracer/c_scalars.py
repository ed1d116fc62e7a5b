"""C's rules for scalars, which `asc` kernels follow.

Integers are computed in int64 and then cut to their type. Where bounds show that nothing is cut, widening them again
gives back the plain linear form, so addresses look as they do in a native kernel.
"""

from __future__ import annotations

import enum
import functools
from typing import Any

from ...ir import ops
from ...ir.dtypes import DType, as_dtype, bool_, float32, int8, int32, int64, uint64
from ...ir.expr import Expr, Scalar
from ...language.builder import active
from ...language.scalars import nonzero
from .arithmetic import Arithmetic, native

_COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")
_BIT_OPERATORS = ("and", "or", "xor")
_MODULAR = ("add", "sub", "mul")  # the low bits of the result depend on the low bits of the operands alone


def is_literal(value: Any) -> bool:
    """Whether this is a compile-time number that C would give a type."""
    return ops.is_scalar(value) and not isinstance(value, Expr | bool | enum.Enum)


def typed(value: Scalar, dtype: DType | None = None) -> Expr:
    """`value` after a C cast. With no `dtype`, a literal is an int32 or a float32, or wider if it must be."""
    if dtype is None:
        if isinstance(value, Expr):
            return value
        if hasattr(value, "dtype"):
            dtype = as_dtype(value.dtype)
        elif isinstance(value, float):
            dtype = float32
        else:
            dtype = int32 if -(2**31) <= value < 2**31 else int64 if value < 2**63 else uint64
    if isinstance(value, Expr) and value.dtype.kind in "iu" and dtype.kind in "iu":
        value = _uncut(value) if dtype.bits <= value.dtype.bits else ops.widen(value)
    builder = active()
    return builder.convert(value, dtype) if builder else ops.convert(value, dtype)  # type: ignore[no-any-return]


def _uncut(value: Expr) -> Scalar:
    """An int64 with the low bits of `value`."""
    return value.args[0] if value.op == "cast" and value.args[0].dtype is int64 else ops.widen(value)


def _quotient(a: Scalar, b: Scalar) -> Scalar:
    """Rounded toward zero."""
    return ops.floordiv(a, b) + ops.and_(ops.ne(ops.lt(a, 0), ops.lt(b, 0)), ops.ne(ops.mod(a, b), 0))


def _remainder(a: Scalar, b: Scalar) -> Scalar:
    return ops.mod(a, b) if ops.and_(a >= 0, b >= 0) is True else a - b * _quotient(a, b)


class CArithmetic(Arithmetic):
    """An operation has the type of its leftmost run-time operand. Compile-time values alone follow Python."""

    matters: Scalar = True  # false where an `and` or an `or` is already decided, so that no divisor is at fault

    def binary(self, name: str, a: Scalar, b: Scalar) -> Scalar:
        types = [value.dtype for value in (a, b) if isinstance(value, Expr)]
        is_logic = name in _BIT_OPERATORS + _COMPARISONS and ops.dtype_of(a) is ops.dtype_of(b) is bool_
        if not types or is_logic:
            return super().binary(name, a, b)
        dtype = next((dtype for dtype in types if dtype is not bool_), int32)
        a, b = typed(a, dtype), typed(b, dtype)
        if name in _COMPARISONS:
            return native(name)(*((a, b) if dtype.kind == "f" or dtype is uint64 else map(ops.widen, (a, b))))
        return typed((self._on_floats if dtype.kind == "f" else self._on_integers)(name, a, b), dtype)

    def _on_floats(self, name: str, a: Expr, b: Expr) -> Scalar:
        if name == "mod":
            return ops.libm("fmod", a, b)
        return super().binary("truediv" if name == "floordiv" else name, a, b)

    def _on_integers(self, name: str, a: Expr, b: Expr) -> Scalar:
        if name in _MODULAR:
            return native(name)(_uncut(a), _uncut(b))
        if name in ("truediv", "floordiv", "mod"):
            nonzero(ops.select(self.matters, ops.widen(b), 1))
            if a.dtype is uint64:
                return (ops.mod if name == "mod" else ops.floordiv)(a, b)
            return (_remainder if name == "mod" else _quotient)(ops.widen(a), ops.widen(b))
        if name == "rshift" and a.dtype is uint64:
            return ops.shr(a, b)
        return super().binary(name, ops.widen(a), ops.widen(b))

    def unary(self, name: str, a: Scalar) -> Scalar:
        if not isinstance(a, Expr):
            return super().unary(name, a)
        result = super().unary(name, a if a.dtype.kind == "f" else _uncut(a))
        return typed(result, int32 if a.dtype is bool_ else a.dtype)

    def parameter(self, word: Expr, kind: Any) -> Scalar:
        """A record's field stays as wide as it came: it gets its type when it is read."""
        if "." in word.attr:
            return super().parameter(word, kind)
        if kind.dtype is bool_:
            return typed(word, int8)
        return typed(word, kind.dtype if kind.from_numpy else float32 if kind.dtype.kind == "f" else int32)

    def loop_index(self, index: Scalar) -> Scalar:
        return typed(index, int32)

    def ceildiv(self, a: Scalar, b: Scalar) -> Scalar:
        return self.binary("floordiv", self.binary("sub", self.binary("add", a, b), 1), b)

    def attribute(self, value: Expr, name: str) -> Any:
        methods = {
            "ceildiv": self.ceildiv,
            "cast": lambda a, dtype: typed(a, as_dtype(dtype)),
            "logical_and": ops.all_of,
            "logical_or": ops.any_of,
        }
        if name in methods:
            return functools.partial(methods[name], value)  # type: ignore[arg-type]
        return super().attribute(value, name)

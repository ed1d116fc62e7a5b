"""What operators mean on a kernel's scalars."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable
from typing import Any

from ...errors import CompileError
from ...ir import ops
from ...ir.dtypes import bool_, float64, int64
from ...ir.expr import Expr, Scalar, node
from ...language.builder import inline
from ...language.scalars import nonzero

_LONGEST_SUM = 32  # adding to a sum takes time in proportion to its terms
OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "truediv",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.Pow: "pow",
    ast.LShift: "lshift",
    ast.RShift: "rshift",
    ast.BitAnd: "and",
    ast.BitOr: "or",
    ast.BitXor: "xor",
    ast.MatMult: "matmul",
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.USub: "neg",
    ast.UAdd: "pos",
    ast.Invert: "invert",
}


def native(name: str) -> Callable[..., Any]:
    return getattr(operator, f"__{name}__")  # type: ignore[no-any-return]


def _is_float(*values: Scalar) -> bool:
    return any(ops.dtype_of(value).kind == "f" for value in values)


class Arithmetic:
    """Python's rules in 64 bits. Only integers fault on division."""

    def binary(self, name: str, a: Scalar, b: Scalar) -> Scalar:
        if any(isinstance(value, Expr) and value.lanes for value in (a, b)):
            return native(name)(a, b)
        if isinstance(a, Expr) != isinstance(b, Expr) and not _is_float(a, b):
            # Wrapping a constant beyond 64 bits would spoil `n < 2**63` and `mask % 2**64`.
            constant = b if isinstance(a, Expr) else a
            if name in ("lt", "le", "gt", "ge") and not -(2**63) <= constant < 2**63:
                return native(name)(*[0 if isinstance(value, Expr) else value for value in (a, b)])
            if name == "mod" and constant is b and b == 2**64:
                return ops.cast(a, int64)
        if name == "pow":
            return power(a, b)
        if name in ("truediv", "floordiv", "mod"):
            if not _is_float(a, b):
                nonzero(b)
            elif ops.is_plain(b) and b == 0:
                a = ops.lift(a)
        elif name in ("and", "or", "xor", "lshift", "rshift") and _is_float(a, b):
            raise CompileError("bit operators take integers, not floats")
        result = native(name)(a, b)
        if isinstance(result, Expr) and result.op == "linear" and len(result.args) > _LONGEST_SUM:
            return node("xor", int64, (result, ops.lift(0)), bounds=(result.low, result.high))  # one term from here on
        return result

    def unary(self, name: str, a: Scalar) -> Scalar:
        if name == "invert" and _is_float(a):
            raise CompileError("bit operators take integers, not floats")
        is_flag = isinstance(a, Expr) and a.dtype is bool_ and not a.lanes
        return native(name)(ops.cast(a, int64) if is_flag else a)

    def parameter(self, word: Expr, kind: Any) -> Scalar:
        """A scalar argument, from its word."""
        return ops.truth(word) if kind.dtype is bool_ else word

    def loop_index(self, index: Scalar) -> Scalar:
        return index

    def attribute(self, value: Expr, name: str) -> Any:
        if name == "dtype":
            return value.dtype
        if name in _METHODS:
            return lambda: _METHODS[name](value)
        raise CompileError(f"a run-time {value.dtype} has no attribute '{name}'")


_METHODS: dict[str, Callable[[Expr], Scalar]] = {
    "bit_length": lambda value: 64 - ops.leading_zeros(abs(value)),
    "bit_count": lambda value: ops.popcount(abs(value)),
    "is_integer": lambda value: ops.eq(ops.mod(value, 1), 0),
}


def power(base: Scalar, exponent: Scalar) -> Scalar:
    if ops.is_plain(base) and ops.is_plain(exponent) and not _is_float(base, exponent) and 0 <= exponent <= 4096:
        return base**exponent
    if ops.is_plain(exponent) and exponent == 2 and _is_float(base):
        return base * base
    if _is_float(base, exponent) or (ops.is_plain(exponent) and exponent < 0):
        return ops.libm("pow", ops.cast(base, float64), exponent)
    if ops.is_plain(base) and base == 2:
        return ops.shl(1, exponent)
    if not ops.is_plain(exponent):
        return _integer_power(ops.cast(base, int64), exponent)
    result = 1
    for digit in f"{exponent:b}":
        result = ops.cast(result * result * (base if digit == "1" else 1), int64)
    return result


@inline
def _integer_power(base: Scalar, exponent: Scalar) -> Scalar:
    """A negative exponent gives the integer part."""
    result = 1 if exponent >= 0 or abs(base) == 1 else 0
    exponent = abs(exponent)
    while exponent > 0:
        if exponent & 1:
            result *= base
        base *= base
        exponent >>= 1
    return result

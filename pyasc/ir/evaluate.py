"""The meaning of every expression, over NumPy. The simulator and constant folding both use it.

Callers silence NumPy's floating-point warnings: overflow and NaN are ordinary results here.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from operator import methodcaller
from typing import Any

import numpy as np

from .dtypes import DType, integer
from .expr import Expr, Scalar, postorder

Lookup = Callable[[Expr, Any], Any]


def _unsigned(a: Any) -> Any:
    return a.view(f"u{a.dtype.itemsize}")


def _extreme(pick: Any, merge_bits: Any) -> Callable[[Any, Any], Any]:
    def apply(a: Any, b: Any) -> Any:
        if a.dtype.kind != "f":
            return pick(a, b)
        picked = pick(a, b)
        if not (picked == 0).any():
            return picked
        return np.where(a == b, merge_bits(_unsigned(a), _unsigned(b)).view(a.dtype), picked)  # -0 < +0

    return apply


def _fma(a: Any, b: Any, c: Any) -> Any:
    """Exact for float32. The float64 sum narrows as the exact one would, unless it lies halfway or is subnormal."""
    if a.dtype == np.float64:
        return a * b + c
    product = np.multiply(a, b, dtype=np.float64)
    total = np.asarray(product + c)
    result = total.astype(a.dtype)
    doubtful = (total.view(np.int64).astype(np.uint32) << 3 == 2**31) | (np.abs(result) <= 2.0**-126)
    if doubtful.any():
        result[doubtful] = _sum_to_odd(*[np.broadcast_to(x, total.shape)[doubtful] for x in (product, c)])
    return result


def _sum_to_odd(product: Any, addend: Any) -> Any:
    """A float64 sum that is rounded to odd, so that narrowing it rounds only once."""
    total = product + addend
    part = total - product
    error = (product - (total - part)) + (addend - part)
    nudge = np.isfinite(error) & (error != 0) & (total.view(np.int64) & 1 == 0)
    return np.where(nudge, np.nextafter(total, np.copysign(np.inf, error)), total)


def _bit_count(count: Callable[[int, int], int]) -> Callable[[Any], Any]:
    return lambda a: np.vectorize(lambda x: count(int(x), 8 * a.dtype.itemsize), otypes=[a.dtype])(_unsigned(a))


BIT_COUNTS: dict[str, Callable[[int, int], int]] = {
    "popcount": lambda x, bits: x.bit_count(),
    "leading_zeros": lambda x, bits: bits - x.bit_length(),
    "trailing_zeros": lambda x, bits: (x & -x).bit_length() - 1 if x else bits,
}
_OPS: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "neg": np.negative,
    "abs": np.abs,
    "floordiv": np.floor_divide,
    "mod": np.remainder,
    "sqrt": np.sqrt,
    "fma": _fma,
    "min": _extreme(np.minimum, np.bitwise_or),
    "max": _extreme(np.maximum, np.bitwise_and),
    "floor": np.floor,
    "ceil": np.ceil,
    "trunc": np.trunc,
    "rint": np.rint,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "not": np.logical_not,
    "shl": np.left_shift,
    "shr": np.right_shift,  # NumPy, too, shifts everything out past the width
    "lt": np.less,
    "le": np.less_equal,
    "eq": np.equal,
    "ne": np.not_equal,
    "select": np.where,
    **{op: _bit_count(count) for op, count in BIT_COUNTS.items()},
    "splat": lambda a: a,
    "scan": lambda a: np.add.accumulate(a, -1, np.float32),
}
_NUMPY_NAMES = {
    "pow": "power",
    **{f"a{name}": f"arc{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
}


def _libm(name: str, *args: Any) -> Any:
    try:
        return np.float64(getattr(math, "gamma" if name == "tgamma" else name)(*args))
    except (ValueError, OverflowError, AttributeError):  # where Python raises, IEEE has an answer
        return getattr(np, _NUMPY_NAMES.get(name, name), lambda *_: np.float64(np.inf))(*args)


def _cast(value: Any, source: DType, target: DType) -> Any:
    if source.kind != "f" or target.kind not in "iu":
        return value.astype(target.dtype)
    wide, (low, high) = value.astype(np.float64), target.limits
    inside = np.where((wide > low) & (wide < high), wide, 0).astype(target.dtype)
    return np.where(wide >= high, target.dtype.type(high), np.where(wide <= low, target.dtype.type(low), inside))


def apply(op: str, dtype: DType, attr: Any, args: tuple[Expr, ...], values: list[Any]) -> Any:
    """The result of one node, given its operands' values."""
    if op in _OPS:
        return _OPS[op](*values)
    if op == "const":
        return np.array(attr, dtype.dtype)[()]
    if op == "cast":
        return _cast(values[0], args[0].dtype, dtype)
    if op == "bitcast":
        return values[0].view(dtype.dtype)
    if op == "linear":
        total = sum(factor * int(value) for factor, value in zip(attr[0], values, strict=True)) + attr[1]
        return np.uint64(total % 2**64).view(np.int64)
    if op == "libm":
        return _libm(attr, *values)
    if op == "call":
        parameters, body = attr.expand(tuple(arg.dtype for arg in args))
        return evaluate(body, dict(zip(parameters, values, strict=True)))
    raise KeyError(f"no value was given for {op} {attr}")


def function_of(node: Expr) -> Callable[..., Any]:
    """`apply` for one node, as a function of its operands' values."""
    if node.op == "bitcast" or (node.op == "cast" and node.dtype.kind == "f"):
        return methodcaller("view" if node.op == "bitcast" else "astype", node.dtype.dtype)
    return _OPS.get(node.op) or (lambda *values: apply(node.op, node.dtype, node.attr, node.args, [*values]))


def evaluate(expr: Expr, known: dict[Expr, Any], lookup: Lookup | None = None) -> Any:
    """The NumPy value of `expr`. `known` gives its leaves, and is extended with every node on the way."""
    for current in postorder([expr], known):
        values = [known[arg] for arg in current.args]
        if current.op == "lookup" and lookup:
            known[current] = lookup(current, values[0])
        else:
            known[current] = apply(current.op, current.dtype, current.attr, current.args, values)
    return known[expr]


def to_python(value: Any, dtype: DType) -> Scalar:
    return float(value) if dtype.kind == "f" else bool(value) if dtype.kind == "b" else int(value)


def bits_of(value: Scalar, dtype: DType) -> int:
    """The bit pattern of a number."""
    return int(np.array(value, dtype.dtype).view(integer(8 * dtype.itemsize, signed=False).dtype))

"""Builds expressions, folding what it can. Every function also takes plain numbers, and then gives plain numbers.

A Python literal takes the type of the other operand, as does a scalar that meets lanes. Scalars of different types
follow Python. No operation faults: integers wrap, a shift past the width shifts everything out, and an integer divided
by zero is zero. Half and bfloat16 operations are built as float32 ones, rounded back.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from . import linear
from .dtypes import DType, bool_, float32, float64, int8, int32, int64, uint32, uint64
from .evaluate import BIT_COUNTS, apply, to_python
from .expr import OPERATORS, Expr, Scalar, node, plain, postorder
from .linear import bounds_of

_NUMBERS = (int, float, np.integer, np.floating, np.bool_)
_EXACT = (Expr, int)


def is_scalar(value: object) -> bool:
    return isinstance(value, (Expr, *_NUMBERS))


def dtype_of(value: Scalar) -> DType:
    if isinstance(value, Expr):
        return value.dtype
    return bool_ if isinstance(value, bool | np.bool_) else int64 if isinstance(value, int | np.integer) else float64


def const(value: Any, dtype: DType) -> Expr:
    """A number in the given type."""
    if dtype is float64:
        return node("const", dtype, attr=float(value))
    if dtype.kind == "b":
        return node("const", bool_, attr=bool(value), bounds=(bool(value), bool(value)))
    if dtype.kind == "f" or dtype_of(value) is float64:
        return lift(cast(const(value, float64), dtype))
    return _integer_const(int(value), dtype)


@functools.lru_cache(maxsize=1024)
def _integer_const(value: int, dtype: DType) -> Expr:
    low = dtype.limits[0]
    wrapped = (value - low) % (1 << dtype.bits) + low
    return node("const", dtype, attr=wrapped, bounds=(wrapped, wrapped))


def lift(value: Scalar) -> Expr:
    return value if isinstance(value, Expr) else const(value, dtype_of(value))


def _is_half(dtype: DType) -> bool:
    return dtype.kind == "f" and dtype.bits == 16


def _make(op: str, dtype: DType, *args: Expr, attr: Any = None, bounds: tuple[int, int] | None = None) -> Scalar:
    if all(arg.op == "const" for arg in args):
        with np.errstate(all="ignore"):
            values = [apply("const", arg.dtype, arg.attr, (), []) for arg in args]
            value = to_python(apply(op, dtype, attr, args, values), dtype)
        return plain(node("const", dtype, attr=value) if dtype.kind == "f" else const(value, dtype))
    return node(op, dtype, args, attr, bounds)


def _compute(op: str, *args: Expr, result: DType | None = None, bounds: tuple[int, int] | None = None) -> Scalar:
    dtype = args[0].dtype
    if _is_half(dtype):
        value = _make(op, result or float32, *[cast(arg, float32) for arg in args])
        return value if result else cast(value, dtype)
    return _make(op, result or dtype, *args, bounds=bounds)


def common_type(*values: Scalar, keep_bool: bool = True) -> DType:
    typed = [value for value in values if isinstance(value, Expr)]
    dtypes = {value.dtype for value in [value for value in typed if value.lanes] or typed}
    if len(dtypes) == 1 and not dtypes <= {int64, bool_}:
        return dtypes.pop()
    if len(dtypes) > 1 and any(value.lanes for value in typed):
        raise TypeError(f"lanes of different types need a cast: {dtypes}")
    kinds = {dtype_of(value).kind for value in values}
    return float64 if "f" in kinds else bool_ if keep_bool and kinds == {"b"} else int64


def _unify(*values: Scalar, keep_bool: bool = False) -> list[Expr]:
    if all(type(value) is int or (isinstance(value, Expr) and value.dtype is int64) for value in values):
        return [_integer_const(value, int64) if type(value) is int else value for value in values]
    dtype = common_type(*values, keep_bool=keep_bool)
    return [lift(cast(value, dtype)) if isinstance(value, Expr) else const(value, dtype) for value in values]


def _is_index(*values: Expr) -> bool:
    return all(value.dtype is int64 and not value.lanes for value in values)


def _binary(
    on_numbers: Callable[[Any, Any], Any], keep_bool: bool = False
) -> Callable[[Callable[[Expr, Expr], Scalar]], Callable[[Scalar, Scalar], Scalar]]:
    def decorate(build: Callable[[Expr, Expr], Scalar]) -> Callable[[Scalar, Scalar], Scalar]:
        def unified(a: Scalar, b: Scalar) -> Scalar:
            return build(*_unify(a, b, keep_bool=keep_bool))

        # Instructions repeat each other's checks. Floats stay out, since 0.0 and -0.0 would be one key.
        remembered = functools.lru_cache(maxsize=1024, typed=True)(unified)

        @functools.wraps(build)
        def call(a: Scalar, b: Scalar) -> Scalar:
            if isinstance(a, Expr):
                return remembered(a, b) if isinstance(b, _EXACT) else unified(a, b)
            if isinstance(b, Expr):
                return remembered(a, b) if isinstance(a, _EXACT) else unified(a, b)
            return on_numbers(a, b)

        return call

    return decorate


def _corners(function: Callable[[int, int], int], a: Expr, b: Expr) -> tuple[int, int] | None:
    if a.dtype.kind == "f":
        return None
    corners = [function(x, y) for x in (a.low, a.high) for y in (b.low, b.high)]
    return min(corners), max(corners)


def _exponent(value: Expr) -> int | None:
    """k, if `value` is the integer constant 2**k."""
    is_power = value.op == "const" and value.dtype.kind != "f" and value.attr > 0 and value.attr.bit_count() == 1
    return int(value.attr.bit_length()) - 1 if is_power else None


# Arithmetic


@_binary(operator.add)
def add(a: Expr, b: Expr) -> Scalar:
    return linear.combine([(1, a), (1, b)]) if _is_index(a, b) else _compute("add", a, b)


@_binary(operator.sub)
def sub(a: Expr, b: Expr) -> Scalar:
    return linear.combine([(1, a), (-1, b)]) if _is_index(a, b) else _compute("sub", a, b)


@_binary(operator.mul)
def mul(a: Expr, b: Expr) -> Scalar:
    if not _is_index(a, b):
        return _compute("mul", a, b)
    for factor, value in ((a, b), (b, a)):
        if factor.op == "const":
            return linear.combine([(factor.attr, value)])
    return _make("mul", int64, *sorted((a, b), key=lambda x: x.serial), bounds=_corners(operator.mul, a, b))


def div(a: Scalar, b: Scalar) -> Scalar:
    """True division."""
    return _compute("div", *[x if x.dtype.kind == "f" else lift(cast(x, float64)) for x in _unify(a, b)])


@_binary(lambda a, b: a // b if b else floordiv(lift(a), b))
def floordiv(a: Expr, b: Expr) -> Scalar:
    if a.dtype.kind == "f":
        return select(eq(b, 0), div(a, b), rint(div(sub(a, mod(a, b)), b)))
    if (exponent := _exponent(b)) is not None:
        return shr(a, exponent)
    return _make("floordiv", a.dtype, a, b, bounds=_corners(operator.floordiv, a, b) if b.low > 0 else None)


@_binary(lambda a, b: a % b if b else mod(lift(a), b))
def mod(a: Expr, b: Expr) -> Scalar:
    if a.dtype.kind == "f":
        rest = libm("fmod", a, b)
        signed = select(ne(lt(rest, 0), lt(b, 0)), add(rest, b), rest)
        return cast(select(eq(rest, 0), libm("copysign", 0, b), signed), a.dtype)
    if _exponent(b) is not None:
        return and_(a, b.attr - 1)
    return _make("mod", a.dtype, a, b, bounds=(0, max(0, b.high - 1)) if b.low >= 0 else None)


def neg(a: Scalar) -> Scalar:
    return _compute("neg", a) if isinstance(a, Expr) and a.dtype.kind == "f" else -a if is_plain(a) else sub(0, a)


def absolute(a: Scalar) -> Scalar:
    return abs(a) if is_plain(a) else _compute("abs", a) if a.dtype.kind == "f" else maximum(a, neg(a))


def is_plain(value: Scalar) -> bool:
    """Whether `value` is a Python number, as it always is in the simulator."""
    return not isinstance(value, Expr)


def _extreme(op: str, pick: Callable[[int, int], int], a: Scalar, b: Scalar) -> Scalar:
    return pick(a, b) if type(a) is int and type(b) is int else _extreme_of(op, pick, *_unify(a, b))


@functools.lru_cache(maxsize=1024)
def _extreme_of(op: str, pick: Callable[[int, int], int], a: Expr, b: Expr) -> Scalar:
    if a.dtype.kind != "f" and (a is b or a.high <= b.low or b.high <= a.low):
        return plain(a if (a.high <= b.low) == (pick is min) else b)
    return _compute(op, a, b, bounds=_corners(pick, a, b))


def minimum(a: Scalar, b: Scalar) -> Scalar:
    """Propagates NaN, and orders -0 below +0. So does `maximum`."""
    return _extreme("min", min, a, b)


def maximum(a: Scalar, b: Scalar) -> Scalar:
    return _extreme("max", max, a, b)


def clamp(value: Scalar, low: Scalar, high: Scalar) -> Scalar:
    return minimum(maximum(value, low), high)


def _unary(op: str) -> Callable[[Scalar], Scalar]:
    return lambda a: _compute(op, lift(a))


sqrt, floor, ceil, trunc, rint = map(_unary, ("sqrt", "floor", "ceil", "trunc", "rint"))


def fma(a: Scalar, b: Scalar, c: Scalar) -> Scalar:
    """a * b + c, rounded once where the CPU can and twice where it cannot. For transcendentals only."""
    return _compute("fma", *_unify(a, b, c))


def libm(name: str, *args: Scalar) -> Scalar:
    """A float64 function of the C library, for scalars only."""
    return _make("libm", float64, *[lift(cast(arg, float64)) for arg in args], attr=name)


# Bits and logic


@_binary(lambda a, b: a & b, keep_bool=True)
def and_(a: Expr, b: Expr) -> Scalar:
    for mask, value in ((a, b), (b, a)):
        if mask.op == "const" and value.op != "const":
            low_bits = mask.attr & (mask.attr + 1) == 0
            if mask.attr == -1 or (low_bits and value.low >= 0 and value.high <= mask.attr):
                return value
            if not mask.attr or (_is_index(value) and 0 < mask.attr < linear.divisor_of(value)):
                return plain(const(0, a.dtype))
    limits = [x.high for x in (a, b) if x.low >= 0]
    return plain(a) if a is b else _make("and", a.dtype, a, b, bounds=(0, min(limits)) if limits else None)


@_binary(lambda a, b: a | b, keep_bool=True)
def or_(a: Expr, b: Expr) -> Scalar:
    for mask, value in ((a, b), (b, a)):
        if mask.op == "const" and (not mask.attr or a.dtype is bool_):
            return plain(mask if mask.attr else value)
    return plain(a) if a is b else _make("or", a.dtype, a, b)


@_binary(lambda a, b: a ^ b, keep_bool=True)
def xor(a: Expr, b: Expr) -> Scalar:
    return _make("xor", a.dtype, a, b)


def not_(a: Scalar) -> Scalar:
    if is_plain(a := truth(a)):
        return not a
    return a.args[0] if a.op == "not" else _make("not", bool_, a)


def truth(a: Scalar) -> Scalar:
    return bool(a) if is_plain(a) else plain(a) if a.dtype is bool_ else ne(a, 0)


def all_of(*conditions: Scalar) -> Scalar:
    return functools.reduce(and_, map(truth, conditions), True)


def any_of(*conditions: Scalar) -> Scalar:
    return functools.reduce(or_, map(truth, conditions), False)


@_binary(lambda a, b: a << b if 0 <= b <= 128 else 0)
def shl(a: Expr, b: Expr) -> Scalar:
    if _is_index(a) and b.op == "const" and 0 <= b.attr < 64:
        return mul(a, 1 << b.attr)
    return _make("shl", a.dtype, a, b)


def shr(a: Scalar, b: Scalar) -> Scalar:
    """Arithmetic for signed types, and logical for unsigned ones and for constants that only fit uint64."""
    if is_plain(a) and is_plain(b):
        return a >> (b if b >= 0 else 64)
    if is_plain(a) and a >= 2**63:
        return cast(shr(const(a, uint64), cast(b, uint64)), int64)
    a, b = _unify(a, b)
    if b.op != "const" or not 0 <= b.attr < a.dtype.bits:
        return _make("shr", a.dtype, a, b)
    cannot_have_wrapped = a.high < 2**63 - 1
    if not b.attr or (_is_index(a) and cannot_have_wrapped and _divides_terms(1 << b.attr, a)):
        return exact_div(a, 1 << b.attr)
    return _make("shr", a.dtype, a, b, bounds=(a.low >> b.attr, a.high >> b.attr))


def _divides_terms(divisor: int, value: Scalar) -> bool:
    return not any(factor % divisor for factor in linear.terms_of(value)[0].values())


def exact_div(a: Scalar, power_of_two: int) -> Scalar:
    """`a // power_of_two` for a checked size, which cannot have wrapped: `4 * n` gives `n` itself."""
    if power_of_two == 1:
        return a if is_plain(a) else plain(a)
    if not _divides_terms(power_of_two, a):
        return a // power_of_two
    terms, constant = linear.terms_of(a)
    return linear.from_terms({atom: factor // power_of_two for atom, factor in terms.items()}, constant // power_of_two)


def _bit_count(op: str) -> Callable[[Scalar], Scalar]:
    def count(a: Scalar) -> Scalar:
        if type(a) is int:  # every simulated AllocTensor comes here
            return BIT_COUNTS[op](a % 2**64, 64)
        return _compute(op, lift(a), bounds=(0, lift(a).dtype.bits))

    return count


popcount, leading_zeros, trailing_zeros = map(_bit_count, ("popcount", "leading_zeros", "trailing_zeros"))


# Comparison and choice


def _comparison(op: str, holds: Callable[[Any, Any], Any]) -> Callable[[Scalar, Scalar], Scalar]:
    @_binary(lambda a, b: bool(holds(a, b)))
    def compare(a: Expr, b: Expr) -> Scalar:
        if a.dtype.kind != "f":
            low, high = (0, 0) if a is b else (a.low - b.high, a.high - b.low)
            if _is_index(a, b) and -(2**63) < low < high < 2**63 - 1:  # no wrapping, so common terms cancel
                low, high = bounds_of(sub(a, b))
            outcomes = {holds(difference, 0) for difference in (low, high, min(max(0, low), high))}
            if len(outcomes) == 1:
                return outcomes.pop()
        return _compute(op, a, b, result=bool_)

    return compare


lt, le, eq, ne = (_comparison(op, getattr(operator, op)) for op in ("lt", "le", "eq", "ne"))


def within(value: Scalar, low: Scalar, high: Scalar) -> Scalar:
    """low <= value <= high."""
    return and_(le(low, value), le(value, high))


def select(condition: Scalar, a: Scalar, b: Scalar) -> Scalar:
    condition = truth(condition)
    if is_plain(condition):
        return a if condition else b
    a, b = _unify(a, b, keep_bool=True)
    if a is b:
        return plain(a)
    if a.dtype is bool_:
        return or_(and_(condition, a), and_(not_(condition), b))
    return _make("select", a.dtype, condition, a, b, bounds=(min(a.low, b.low), max(a.high, b.high)))


# Conversion


def cast(value: Scalar, dtype: DType) -> Scalar:
    """Floats round to nearest even, once. A float becomes an integer by truncating and saturating, NaN giving 0.
    Integers wrap."""
    value = lift(value)
    source = value.dtype
    if source is dtype:
        return plain(value)
    if dtype is bool_:
        return ne(value, 0)
    if value.op == "cast" and _is_exact(value.args[0].dtype, source) and value.args[0].dtype is dtype:
        return value.args[0]
    if value.op == "cast" and value.args[0].dtype is dtype is int64 and _fits(value.args[0], source):
        return value.args[0]
    if dtype.kind in "iu" and dtype.bits == 8 and (unconverted := _before_int32(value)) is not None:
        return cast(unconverted, dtype)
    if _is_half(source) and dtype is not float32:
        return cast(cast(value, float32), dtype)
    if _is_half(dtype) and source is not float32:
        return cast(cast(value, float32) if source.bits <= 16 else _round_to_odd(cast(value, float64)), dtype)
    if value.op == "cast" and value.args[0].dtype is float32 and source is float64:
        return cast(value.args[0], dtype)
    keeps_bounds = source.kind != "f" and dtype.kind != "f"
    return _make("cast", dtype, value, bounds=(value.low, value.high) if keeps_bounds else None)


def _before_int32(value: Expr) -> Expr | None:
    """The float that became this one by way of int32. That keeps the order, and is exact for what fits 8 bits."""
    while value.dtype.kind == "f" and value.op in ("cast", "rint", "floor", "ceil", "trunc"):
        value = value.args[0]
        if value.dtype is int32 and value.op == "cast" and value.args[0].dtype is float32:
            return value.args[0]
    return None


def _fits(value: Expr, dtype: DType) -> bool:
    return dtype.kind in "iu" and dtype.limits[0] <= value.low and value.high <= dtype.limits[1]


def _is_exact(source: DType, target: DType) -> bool:
    return target.bits >= source.bits + (source.kind == "f") and (source.kind == "f") == (target.kind == "f")


def _round_to_odd(value: Scalar) -> Scalar:
    """A float64 as the float32 that rounds to 16 bits as the float64 itself would."""
    near = cast(value, float32)
    back = cast(near, float64)
    if back is value:
        return near
    toward_zero = bitcast(near, uint32) - cast(lt(absolute(value), absolute(back)), uint32)
    return bitcast(toward_zero | cast(ne(back, value), uint32), float32)


def bitcast(value: Scalar, dtype: DType) -> Scalar:
    value = lift(value)
    if value.op == "bitcast":
        value = value.args[0]
    if value.dtype is dtype:
        return plain(value)
    result = lift(_make("bitcast", dtype, value))
    if result.op == "const" and result.attr != result.attr:  # a Python float would not keep the NaN's bits
        return node("bitcast", dtype, (value,))
    return plain(result)


def convert(value: Scalar, dtype: DType) -> Expr:
    """A kernel's scalar as an element of `dtype`."""
    is_huge = is_plain(value) and dtype_of(value) is int64 and not -(2**63) <= value < 2**63
    return const(value, dtype) if is_huge else lift(cast(value, dtype))


def widen(value: Scalar) -> Scalar:
    """An element as a kernel's scalar: a float64, an int64 or a bool."""
    kind = dtype_of(value).kind
    return cast(value, float64 if kind == "f" else bool_ if kind == "b" else int64)


# Lanes


def operand(index: int, dtype: DType) -> Expr:
    """Each lane's element of the primitive's source number `index`. Flags read as bool_, and int4 as int8."""
    return node("operand", bool_ if dtype.bits == 1 else int8 if dtype.bits == 4 else dtype, attr=index)


def position(axis: int = -1) -> Expr:
    """Each lane's int32 index along a (negative) axis of the primitive's shape."""
    return node("position", int32, attr=axis, bounds=(0, 2**24))


def lookup(index: int, byte_offset: Expr, dtype: DType) -> Expr:
    """For each lane, the element at an int32 byte offset into the primitive's table number `index`."""
    return node("lookup", dtype, (byte_offset,), index)


def running_sum(value: Expr) -> Expr:
    """For each lane, the float32 sum of its row up to there, added from left to right."""
    return node("scan", float32, (value,))


def splat(value: Scalar, dtype: DType) -> Expr:
    """A user's scalar operand in every lane. Unlike a literal, its value does not specialize staged code."""
    return node("splat", dtype, (convert(value, dtype),))


class LaneFunction:
    """A named function of expressions, such as `exp`. It stays one node until it is compiled or evaluated."""

    def __init__(self, function: Callable[..., Expr]) -> None:
        self.name, self.__doc__ = function.__name__, function.__doc__
        self.qualified_name = f"{function.__module__}.{function.__qualname__}"
        self._function = function
        self._expansions: dict[tuple[DType, ...], tuple[list[Expr], Expr]] = {}

    def expand(self, dtypes: tuple[DType, ...]) -> tuple[list[Expr], Expr]:
        """The body, and the leaves that stand for its parameters."""
        if dtypes not in self._expansions:
            parameters = [operand(index, dtype) for index, dtype in enumerate(dtypes)]
            self._expansions[dtypes] = parameters, self._function(*parameters)
        return self._expansions[dtypes]

    def __call__(self, *args: Expr) -> Expr:
        """The result has the first argument's type. Half and bfloat16 are computed in float32."""
        if _is_half(args[0].dtype):
            return lift(
                cast(self(*[cast(arg, float32) if _is_half(arg.dtype) else arg for arg in args]), args[0].dtype)
            )
        return node("call", args[0].dtype, args, self)


_REBUILD: dict[str, Callable[..., Scalar]] = {
    "add": add,
    "sub": sub,
    "mul": mul,
    "floordiv": floordiv,
    "mod": mod,
    "min": minimum,
    "max": maximum,
    "and": and_,
    "or": or_,
    "not": not_,
    "shl": shl,
    "shr": shr,
    "lt": lt,
    "le": le,
    "eq": eq,
    "ne": ne,
    "select": select,
}


def substitute(value: Scalar, replacements: Mapping[Any, Scalar]) -> Scalar:
    """`value` with some of its nodes replaced, and simplified again."""
    return substitution(replacements)(value) if isinstance(value, Expr) else value


def substitution(replacements: Mapping[Any, Scalar]) -> Callable[[Expr], Scalar]:
    """`substitute` for many expressions that have nodes in common."""
    done = {old: lift(new) for old, new in replacements.items()}
    oldest = min((old.serial for old in done), default=math.inf)  # a node is newer than all that it contains

    def apply_to(value: Expr) -> Scalar:
        for expr in postorder([value], done, is_leaf=lambda expr: expr.serial < oldest):
            args = [done.get(arg, arg) for arg in expr.args]
            is_same = all(new is old for new, old in zip(args, expr.args, strict=True))
            done[expr] = expr if is_same else lift(_rebuilt(expr, args))
        return plain(done[value])

    return apply_to


def _rebuilt(expr: Expr, args: list[Expr]) -> Scalar:
    if expr.op == "linear":
        return linear.combine([*zip(expr.attr[0], args, strict=True), (1, expr.attr[1])])
    if expr.op in ("cast", "bitcast"):
        return (cast if expr.op == "cast" else bitcast)(args[0], expr.dtype)
    if expr.op in _REBUILD:
        return _REBUILD[expr.op](*args)
    return node(expr.op, expr.dtype, tuple(args), expr.attr, (expr.low, expr.high) if expr.op == "word" else None)


# Python's operators on expressions, and calling a dtype, come down to the functions above.
OPERATORS.update(is_scalar=is_scalar, neg=neg, absolute=absolute, not_=not_)
OPERATORS.update(add=add, sub=sub, mul=mul, mod=mod, div=div, floordiv=floordiv, shl=shl, shr=shr)
OPERATORS.update(and_=and_, or_=or_, xor=xor, lt=lt, le=le, eq=eq, ne=ne)
DType.cast = lambda value, dtype: widen(convert(value, dtype))

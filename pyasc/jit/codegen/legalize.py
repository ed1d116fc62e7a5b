"""Rewrites expressions into those that the CPU has instructions for.

LLVM would call helper functions for the rest, which are slow and may not be linked.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from ...ir import ops
from ...ir.dtypes import HALVES, bfloat16, float16, float32, int16, integer, uint16, uint32
from ...ir.evaluate import bits_of
from ...ir.expr import Expr, Scalar, node, postorder
from ...ir.scaling import times_power_of_two
from ..llvm.target import Target


def _from_bfloat16(x: Expr) -> Scalar:
    return ops.bitcast(ops.cast(ops.bitcast(x, uint16), uint32) << 16, float32)


def _to_bfloat16(x: Expr) -> Scalar:
    bits = ops.bitcast(x, uint32)
    rounded = ops.select(x != x, 0x7FC00000, bits + 0x7FFF + (bits >> 16 & 1))
    return ops.bitcast(ops.cast(rounded >> 16, uint16), bfloat16)


def _from_half(x: Expr) -> Scalar:
    bits = ops.cast(ops.bitcast(x, uint16), uint32)
    magnitude = (bits & 0x7FFF) << 13
    subnormal = ops.bitcast(ops.bitcast(magnitude + (113 << 23), float32) - 2.0**-14, uint32)
    rebiased = magnitude + ops.select(magnitude >= 0x7C00 << 13, ops.const(224 << 23, uint32), 112 << 23)
    return ops.bitcast(ops.select(magnitude < 0x0400 << 13, subnormal, rebiased) | (bits & 0x8000) << 16, float32)


def _to_half(x: Expr) -> Scalar:
    bits = ops.bitcast(x, uint32)
    magnitude = bits & 0x7FFFFFFF
    subnormal = ops.bitcast(ops.bitcast(magnitude, float32) + 0.5, uint32) - 0x3F000000  # the addition rounds
    normal = (magnitude - (112 << 23) + 0xFFF + (magnitude >> 13 & 1)) >> 13
    beyond = ops.select(magnitude > 0x7F800000, ops.const(0x7E00, uint32), 0x7C00)
    result = ops.select(magnitude >= 143 << 23, beyond, ops.select(magnitude < 113 << 23, subnormal, normal))
    return ops.bitcast(ops.cast(result | (bits >> 16 & 0x8000), uint16), float16)


def _rounded(op: str, x: Expr) -> Scalar:
    magic = 2.0**23 if x.dtype is float32 else 2.0**52
    size = abs(x)
    near = (size + magic) - magic
    down, up = ops.select(near > size, near - 1, near), ops.select(near < size, near + 1, near)
    result = {"rint": near, "trunc": down, "floor": ops.select(x < 0, up, down), "ceil": ops.select(x < 0, down, up)}[
        op
    ]
    bits = integer(x.dtype.bits)
    signed = ops.bitcast(result, bits) | (ops.bitcast(x, bits) & bits.limits[0])
    return ops.select(size < magic, ops.bitcast(signed, x.dtype), x)


def _extreme_of_halves(op: str, a: Expr, b: Expr) -> Scalar:
    """On their bits, which takes twice the lanes at a time."""
    infinity = bits_of(math.inf, a.dtype)
    x, y = (ops.bitcast(value, int16) for value in (a, b))
    low, high = (
        ops.bitcast(pick(ops.bitcast(x, uint16), ops.bitcast(y, uint16)), int16) for pick in (ops.minimum, ops.maximum)
    )
    signed = ops.maximum(x, y)
    if op == "max":  # a positive NaN wins by itself, and so does a negative one below
        best, nan = ops.select(signed < 0, low, signed), (high ^ -(2**15)) > infinity
    else:
        best, nan = ops.select(high < 0, high, low), signed > infinity
    return ops.bitcast(best | -ops.cast(nan, int16), a.dtype)


def _on_halves(expr: Expr) -> Expr:
    """A 16-bit maximum or minimum is built as a float32 one, which there is no need for."""
    inner = expr.args[0] if expr.op == "cast" and expr.dtype in HALVES else expr
    if inner is expr or inner.op not in ("min", "max"):
        return expr
    narrow = [ops.lift(ops.cast(arg, expr.dtype)) for arg in inner.args]
    if any(ops.cast(half, float32) is not arg for half, arg in zip(narrow, inner.args)):
        return expr
    return ops.lift(_extreme_of_halves(inner.op, *narrow))


def _replacement(expr: Expr, target: Target) -> Callable[..., Scalar] | None:
    if expr.op == "cast":
        source = expr.args[0].dtype
        if bfloat16 in (source, expr.dtype):
            return _from_bfloat16 if source is bfloat16 else _to_bfloat16
        if float16 in (source, expr.dtype) and not target.converts_half:
            return _from_half if source is float16 else _to_half
    elif expr.op == "fma" and not target.has_fma:
        return lambda a, b, c: a * b + c
    elif expr.op in ("rint", "trunc", "floor", "ceil") and not target.rounds_floats:
        return lambda x: _rounded(expr.op, x)
    return None


def legalize(roots: Sequence[Expr], target: Target, lanes: bool, given: dict[Expr, Expr] | None = None) -> list[Expr]:
    """Inlines lane functions, too. With `lanes`, scalars are left alone: they are lowered on their own."""
    done: dict[Expr, Expr] = dict(given or {})
    simpler: dict[Expr, Scalar] = {}
    for expr in postorder(roots, done, is_leaf=lambda expr: not expr.lanes):
        if expr.lanes and (other := _on_halves(expr)) is not expr:
            simpler[expr] = ops.substitute(other, simpler)
    roots = [ops.lift(ops.substitute(root, simpler)) for root in roots] if simpler else roots
    for expr in postorder(roots, done, is_leaf=lambda expr: lanes and not expr.lanes):
        done[expr] = expr if lanes and not expr.lanes else legalize_node(expr, [done[arg] for arg in expr.args], target)
    return [done[root] for root in roots]


def legalize_node(expr: Expr, args: Sequence[Expr], target: Target) -> Expr:
    if expr.attr is times_power_of_two and args[0].lanes and target.has("avx512f"):
        return node("scale", float32, tuple(args[:2]))
    if expr.op == "cast" and expr.dtype is bfloat16 and args[0].lanes and target.has("avx512bf16"):
        return node("narrow", bfloat16, tuple(args))
    if expr.op == "call":
        parameters, body = expr.attr.expand(tuple(arg.dtype for arg in args))
        return legalize([body], target, True, dict(zip(parameters, args, strict=True)))[0]
    if replace := _replacement(expr, target):
        return ops.lift(replace(*args))
    unchanged = all(new is old for new, old in zip(args, expr.args, strict=True))
    return expr if unchanged else node(expr.op, expr.dtype, tuple(args), expr.attr, (expr.low, expr.high))

"""The LLVM instructions for one expression node, on scalars or on vectors. Half and bfloat16 values are 16 bits."""

from __future__ import annotations

from collections.abc import Sequence

from ...ir.dtypes import DType, float32, float64
from ...ir.evaluate import bits_of
from ...ir.expr import Expr
from ..llvm.builder import F32, F64, I1, I32, Function, Value, mangle, split, vector

_SUBNORMAL = 0x20  # for vfpclassps
_FLOAT_OPS = {
    "add": "fadd",
    "sub": "fsub",
    "mul": "fmul",
    "div": "fdiv",
    "lt": "fcmp olt",
    "le": "fcmp ole",
    "eq": "fcmp oeq",
    "ne": "fcmp une",
}
_FLOAT_INTRINSICS = {
    "abs": "fabs",
    "sqrt": "sqrt",
    "fma": "fma",
    "min": "minimum",
    "max": "maximum",
    "floor": "floor",
    "ceil": "ceil",
    "trunc": "trunc",
    "rint": "rint",
}
_INTEGER_OPS = {
    "add": "add",
    "sub": "sub",
    "mul": "mul",
    "and": "and",
    "or": "or",
    "xor": "xor",
    "eq": "icmp eq",
    "ne": "icmp ne",
    "lt": "icmp {}lt",
    "le": "icmp {}le",
}


def type_of(dtype: DType, width: int = 0) -> str:
    element = F32 if dtype is float32 else F64 if dtype is float64 else I1 if dtype.kind == "b" else f"i{dtype.bits}"
    return vector(element, width)


def constant(fn: Function, expr: Expr, width: int = 0) -> Value:
    is_half = expr.dtype.kind == "f" and expr.dtype.bits == 16
    return fn.value(bits_of(expr.attr, expr.dtype) if is_half else expr.attr, type_of(expr.dtype, width))


def lower(fn: Function, expr: Expr, args: Sequence[Value]) -> Value:
    op, source, first = expr.op, expr.args[0].dtype, args[0]
    if op == "select":
        return fn.select(*args)
    if op in ("cast", "bitcast"):
        target = type_of(expr.dtype, split(first.type)[1])
        return fn.cast("bitcast", first, target) if op == "bitcast" else _cast(fn, first, source, expr.dtype, target)
    if op == "linear":
        return _linear(fn, args, *expr.attr)
    if op == "libm":
        return fn.call(F64, expr.attr, *args)
    if op == "scale":
        return _scale(fn, *args)
    if op == "narrow":
        return _narrow(fn, first)
    if source.kind != "f":
        return _integer(fn, expr, args, "s" if source.kind == "i" else "u")
    if op == "neg":
        return fn.op(first.type, f"fneg {first}")
    return fn.binary(_FLOAT_OPS[op], *args) if op in _FLOAT_OPS else fn.intrinsic(_FLOAT_INTRINSICS[op], *args)


def _registers(fn: Function, x: Value) -> list[Value]:
    """A loop's vector of float32 as the one or two AVX-512 registers that it takes."""
    width = split(x.type)[1]
    return [fn.shuffle(x, None, [(first + lane) % width for lane in range(16)]) for first in range(0, width, 16)]


def _scale(fn: Function, x: Value, power: Value) -> Value:
    """x * 2**power."""
    all_lanes, current_rounding = fn.value(-1, "i16"), fn.value(4, I32)
    low, *high = [
        fn.call(a.type, "llvm.x86.avx512.mask.scalef.ps.512", a, b, a, all_lanes, current_rounding)
        for a, b in zip(_registers(fn, x), _registers(fn, power), strict=True)
    ]
    return fn.shuffle(low, high[0] if high else None, range(split(x.type)[1]))


def _narrow(fn: Function, x: Value) -> Value:
    """Rounds to bfloat16. The CPU's instruction takes subnormals for zero, so a vector with one takes a detour."""
    width, registers = split(x.type)[1], _registers(fn, x)
    both = fn.call(vector("bfloat", 32), "llvm.x86.avx512bf16.cvtne2ps2bf16.512", registers[-1], registers[0])
    result = fn.variable(fn.shuffle(fn.cast("bitcast", both, vector("i16", 32)), None, range(width)))
    subnormal = [
        fn.call(vector(I1, 16), "llvm.x86.avx512.fpclass.ps.512", register, fn.value(_SUBNORMAL, I32))
        for register in (registers[0], registers[-1])
    ]
    with fn.if_(fn.cast("bitcast", subnormal[0] | subnormal[1], "i16").ne(0), likely=False):
        bits = fn.cast("bitcast", x, vector(I32, width))
        rounded = fn.cast("trunc", (bits + 0x7FFF + (bits >> 16 & 1)) >> 16, result.type)
        result.set(fn.select(fn.shuffle(subnormal[0], subnormal[1], range(width)), rounded, result.get()))
    return result.get()


def _linear(fn: Function, args: Sequence[Value], factors: Sequence[int], offset: int) -> Value:
    total, *terms = [arg if factor == 1 else arg * factor for arg, factor in zip(args, factors, strict=True)]
    for term in terms:
        total += term
    return total + offset if offset else total


def _integer(fn: Function, expr: Expr, args: Sequence[Value], sign: str) -> Value:
    op, first = expr.op, args[0]
    if op in _INTEGER_OPS:
        return fn.binary(_INTEGER_OPS[op].format(sign), *args)
    if op in ("min", "max"):
        return fn.intrinsic(sign + op, *args)
    if op == "not":
        return ~first
    if op == "popcount":
        return fn.intrinsic("ctpop", first)
    if op in ("leading_zeros", "trailing_zeros"):
        return fn.intrinsic("ctlz" if op == "leading_zeros" else "cttz", first, fn.value(0, I1))
    if op in ("shl", "shr"):
        return _shift(fn, "shl" if op == "shl" else "ashr" if sign == "s" else "lshr", expr, *args)
    return _divide(fn, expr, sign, *args)


def _shift(fn: Function, opcode: str, expr: Expr, value: Value, amount: Value) -> Value:
    bits = expr.dtype.bits
    if expr.args[1].low >= 0 and expr.args[1].high < bits:
        return fn.binary(opcode, value, amount)
    shifted = fn.binary(opcode, value, fn.intrinsic("umin", amount, fn.value(bits - 1, amount.type)))
    return shifted if opcode == "ashr" else fn.select(amount.below(bits), shifted, 0)


def _divide(fn: Function, expr: Expr, sign: str, a: Value, b: Value) -> Value:
    """Rounds down. The CPU traps on a divisor of 0, and on -1 with the least dividend, so neither reaches it."""
    dividend, divisor = expr.args
    wants_quotient = expr.op == "floordiv"
    if dividend.low >= 0 and divisor.low > 0:
        return fn.binary("udiv" if wants_quotient else "urem", a, b)
    is_odd_case = b.eq(0) if sign == "u" else (b + 1).below(2)
    safe = fn.select(is_odd_case, 1, b)
    quotient = fn.binary(f"{sign}div", a, safe)
    rest = a - quotient * safe
    too_high = rest.ne(0) & ((rest ^ safe) < 0) if sign == "s" else fn.value(0, is_odd_case.type)
    if not wants_quotient:
        return fn.select(too_high, rest + safe, rest)
    return fn.select(is_odd_case, a * b, fn.select(too_high, quotient - 1, quotient))


def _cast(fn: Function, value: Value, source: DType, dtype: DType, target: str) -> Value:
    halves = vector("half", split(target)[1])
    if source.kind == "f" and dtype.kind == "f":
        if source.bits == 16:
            return fn.cast("fpext", fn.cast("bitcast", value, halves), target)
        if dtype.bits == 16:
            return fn.cast("bitcast", fn.cast("fptrunc", value, halves), target)
        return fn.cast("fpext" if source.bits < dtype.bits else "fptrunc", value, target)
    if source.kind == "f":
        return _saturate(fn, value, source, dtype, target)
    if dtype.kind == "f":
        return fn.cast("sitofp" if source.kind == "i" else "uitofp", value, target)
    is_wider = dtype.bits > source.bits or source.kind == "b"
    return fn.cast(("sext" if source.kind == "i" else "zext") if is_wider else "trunc", value, target)


def _saturate(fn: Function, value: Value, source: DType, dtype: DType, target: str) -> Value:
    """LLVM's saturating conversion goes lane by lane on x86, so vectors clamp first."""
    width, (low, high) = split(target)[1], dtype.limits
    if not width or high >= 2**31:
        kind = "s" if dtype.kind == "i" else "u"
        return fn.call(target, f"llvm.fpto{kind}i.sat.{mangle(target)}.{mangle(value.type)}", value)
    top = min(high, 2**31 - 128) if source is float32 else high
    inside = fn.select(fn.binary("fcmp ord", value, value), value, 0.0)
    inside = fn.select(fn.binary("fcmp ogt", inside, float(low)), inside, float(low))
    inside = fn.select(fn.binary("fcmp olt", inside, float(top)), inside, float(top))
    whole = fn.cast("fptosi", inside, vector("i32", width))
    if top != high:
        whole = fn.select(fn.binary("fcmp ogt", value, float(top)), high, whole)
    return fn.cast("trunc", whole, target)

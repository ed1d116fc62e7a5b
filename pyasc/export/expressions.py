"""Scalar expressions as C++, with Python's rules for integers, and with no `double`."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Callable
from pathlib import Path

import numpy as np

from ..ir.dtypes import DType, bfloat16, bool_, float16, int32, int64, uint64
from ..ir.expr import Expr, Var
from ..ir.linear import terms_of
from .code import Opaque, code, device_type, no_equivalent

# How tightly text binds. Operands of the looser operators get brackets even where C++ needs none.
_CHOICE, _LOGIC, _COMPARISON, _SUM, _PRODUCT, _SIGN, _CALL = range(7)
Text = tuple[str, int]

_ARITHMETIC = {"add": ("+", _SUM), "sub": ("-", _SUM), "mul": ("*", _PRODUCT), "div": ("/", _PRODUCT)}
_COMPARISONS = {"lt": ("<", ">", ">="), "le": ("<=", ">=", ">"), "eq": ("==", "==", "!="), "ne": ("!=", "!=", "==")}
_BITS = {"and": "&", "or": "|", "xor": "^"}
_ON_INTEGERS = {
    "floordiv": "FloorDiv($0, $1)",
    "mod": "FloorMod($0, $1)",
    "min": "Smaller($0, $1)",
    "max": "Larger($0, $1)",
    "shl": "ShiftUp($0, $1)",
    "shr": "ShiftDown($0, $1)",
    "popcount": "AscendC::ScalarGetCountOfValue<1>(uint64_t($0))",
    "leading_zeros": "AscendC::ScalarCountLeadingZero(uint64_t($0))",
}
_ON_FLOATS = {
    "sqrt": "sqrt($0)",
    "abs": "Magnitude($0)",
    "floor": "RoundDown($0)",
    "ceil": "RoundUp($0)",
    "trunc": "RoundToZero($0)",
    "rint": "RoundToEven($0)",
    "exp": "Exponential($0)",
    "exp2": "RaisedTo(2.0f, $0)",
    "pow": "RaisedTo($0, $1)",
    "log": "Logarithm($0)",
    "log2": "(Logarithm($0) * 1.442695f)",
    "log10": "(Logarithm($0) * 0.4342945f)",
    "fmod": "Remainder($0, $1)",
    "copysign": "WithSign($0, $1)",
    "min": "($(0) < $(1) || $(0) != $(0) ? $(0) : $(1))",
    "max": "($(0) > $(1) || $(0) != $(0) ? $(0) : $(1))",
}
_POWERS = {0.5: "sqrt($0)", -0.5: "(1.0f / sqrt($0))", -1.0: "(1.0f / $(0))"}


@functools.cache
def support() -> dict[str, str]:
    """The definition of each function of ours that exported code may call. None calls a later one."""
    paragraphs = Path(__file__).with_name("support.h").read_text(encoding="utf-8").strip().split("\n\n")[1:]
    return {re.findall(r"inline \w+ (\w+)", text)[0]: text for text in paragraphs}


def literal(value: float, dtype: DType) -> str:
    if dtype is bool_:
        return "true" if value else "false"
    if dtype.kind != "f":
        text = (
            f"{value:#x}u" if value >= 2**63 else "(-9223372036854775807 - 1)" if value == -(2**63) else str(int(value))
        )
        return text if dtype is int64 or (dtype is int32 and value > -(2**31)) else f"{device_type(dtype)}({text})"
    with np.errstate(over="ignore"):
        single = np.float32(value)
    bits = f"AscendC::GetScalarBitcodeValue<uint32_t, float>({int(single.view(np.uint32)):#x}u)"
    text = f"{single!s}f" if math.isfinite(single) else bits
    return f"half({text})" if dtype is float16 else f"AscendC::ToBfloat16({text})" if dtype is bfloat16 else text


def _conversion(source: Expr, dtype: DType) -> str:
    """The device converts 16-bit floats only by way of `float`, and floats only to and from signed integers."""
    if isinstance(source.dtype, Opaque):
        raise no_equivalent(f"a run-time choice between a {source.dtype} and another type")
    text = "AscendC::ToFloat($0)" if source.dtype is bfloat16 else "float($0)" if source.dtype is float16 else "$0"
    if dtype.kind == "f":
        text = text if source.dtype.kind == "f" else "float($0)" if source.dtype.kind == "i" else "float(int64_t($0))"
        return f"AscendC::ToBfloat16({text})" if dtype is bfloat16 else f"half({text})" if dtype is float16 else text
    if source.dtype.kind == "f":
        low, high = dtype.limits
        text = f"ToInteger({text})"
        if dtype is int64:
            return text
        text = f"Larger({text}, 0)" if dtype is uint64 else f"Smaller(Larger({text}, {low}), {high})"
    return f"{device_type(dtype)}({text})"


class Expressions:
    """`name_of` a variable is its name, or else the expression to write in its place."""

    def __init__(self, name_of: Callable[[Var], str | Expr]) -> None:
        self._name_of = name_of

    def text(self, value: Expr, least: int = _CHOICE) -> str:
        text, strength = self._text(value)
        return text if strength >= least else f"({text})"

    def _text(self, value: Expr) -> Text:
        if isinstance(value, Var):
            name = self._name_of(value)
            return (name, _CALL) if isinstance(name, str) else self._text(name)
        if method := getattr(self, f"_{value.op}", None):
            return method(value)  # type: ignore[no-any-return]
        if value.op in _COMPARISONS:
            return self._comparison(value)
        if value.op in _ARITHMETIC:
            sign, strength = _ARITHMETIC[value.op]
            return self._typed(value, self._infix(value, sign, strength))
        if value.op in _BITS:
            sign = {"and": "&&", "or": "||", "xor": "!="}[value.op] if value.dtype is bool_ else _BITS[value.op]
            least = _COMPARISON if sign in ("&&", "||") else _SIGN
            return self._typed(value, (f" {sign} ".join(self.text(arg, least) for arg in value.args), _LOGIC))
        return self._function(value)

    def _infix(self, value: Expr, sign: str, strength: int) -> Text:
        a, b = value.args
        return f"{self.text(a, strength)} {sign} {self.text(b, strength + 1)}", strength

    def _typed(self, value: Expr, text: Text) -> Text:
        """C++ widens what is narrower than an int."""
        return (
            (f"{device_type(value.dtype)}({text[0]})", _CALL)
            if value.dtype.bits < 32 and value.dtype is not bool_
            else text
        )

    def _function(self, value: Expr) -> Text:
        name, (a, *others) = value.attr if value.op == "libm" else value.op, value.args
        if value.dtype.kind == "f":
            template = (name == "pow" and others[0].op == "const" and _POWERS.get(others[0].attr)) or _ON_FLOATS.get(
                name
            )
            if template is None:
                raise no_equivalent(f"{name} of a run-time scalar, as opposed to a tensor,")
            return self._code(code(value.dtype, template, *value.args))
        if name in ("floordiv", "mod") and a.low >= 0 and others[0].low >= 0:
            return self._typed(value, self._infix(value, "/" if name == "floordiv" else "%", _PRODUCT))
        if name == "shr" and 0 <= others[0].low <= others[0].high < value.dtype.bits and a.op != "const":
            return self._typed(value, (f"{self.text(a, _SIGN)} >> {self.text(others[0], _SIGN)}", _LOGIC))
        template = "($(1) < 64 ? $(0) >> $(1) : 0)" if name == "shr" and a.dtype is uint64 else _ON_INTEGERS.get(name)
        if template is None:
            raise no_equivalent(f"the scalar operation {name}")
        template = template if value.dtype is int64 else f"{device_type(value.dtype)}({template})"
        return self._code(code(value.dtype, template, *value.args))

    def _const(self, value: Expr) -> Text:
        text = literal(value.attr, value.dtype)
        return text, _SIGN if text[0] == "-" else _CALL

    def _code(self, value: Expr) -> Text:
        def fill(match: re.Match[str]) -> str:
            return self.text(value.args[int(match[1] or match[2])], _CALL if match[2] else _CHOICE)

        return re.sub(r"\$(?:(\d+)|\((\d+)\))", fill, value.attr), _CALL

    def _offset(self, value: Expr) -> Text:
        return self._infix(value, "+", _SUM)

    def _pointer(self, value: Expr) -> Text:
        return f"({value.dtype}){self.text(value.args[0], _CALL)}", _SIGN

    def _cast(self, value: Expr) -> Text:
        template = _conversion(value.args[0], value.dtype)
        return self._text(value.args[0]) if template == "$0" else self._code(code(value.dtype, template, *value.args))

    def _bitcast(self, value: Expr) -> Text:
        source, target = value.args[0].dtype, value.dtype
        if any(dtype.kind == "f" and dtype.bits == 64 for dtype in (source, target)):
            raise no_equivalent("reading the bits of a float64")
        return (
            f"AscendC::GetScalarBitcodeValue<{device_type(source)}, {device_type(target)}>({self.text(value.args[0])})",
            _CALL,
        )

    def _neg(self, value: Expr) -> Text:
        return f"-{self.text(value.args[0], _CALL)}", _SIGN

    def _not(self, value: Expr) -> Text:
        (inner,) = value.args
        if inner.op in _COMPARISONS and (inner.args[0].dtype.kind != "f" or inner.op in ("eq", "ne")):
            return f" {_COMPARISONS[inner.op][2]} ".join(self.text(arg, _SUM) for arg in inner.args), _COMPARISON
        return f"!{self.text(inner, _SIGN)}", _SIGN

    def _comparison(self, value: Expr) -> Text:
        is_turned = value.args[0].op == "const"
        sides = [self.text(arg, _SUM) for arg in value.args][:: -1 if is_turned else 1]
        return f" {_COMPARISONS[value.op][is_turned]} ".join(sides), _COMPARISON

    def _select(self, value: Expr) -> Text:
        condition, a, b = (self.text(arg, _LOGIC) for arg in value.args)
        are_ints = value.dtype is int64 and all(arg.op == "const" for arg in value.args[1:])
        return (f"int64_t({condition} ? {a} : {b})", _CALL) if are_ints else (f"{condition} ? {a} : {b}", _CHOICE)

    def _linear(self, value: Expr) -> Text:
        terms, constant = terms_of(value)
        # Signed overflow is undefined in C++, and such factors mean to wrap, as a hash does.
        wraps = any(abs(number) >= 2**31 for number in terms.values()) or abs(constant) >= 2**62
        parts = []
        for atom, factor in terms.items():
            if factor < 0 and (quotient := _rounded_up(atom)) is not None:
                atom, factor = quotient, -factor
            text = f"uint64_t({self.text(atom)})" if wraps else self.text(atom, _PRODUCT)
            parts.append((factor < 0, text if abs(factor) == 1 else f"{text} * {abs(factor)}{'u' * wraps}"))
        parts += [(constant < 0, f"{abs(constant)}{'u' * wraps}")] * bool(constant)
        (is_negative, first), *others = sorted(parts, key=lambda part: part[0])
        text = "-" * is_negative + first + "".join(f" {'-' if minus else '+'} {part}" for minus, part in others)
        return (f"int64_t({text})", _CALL) if wraps else (text, _SUM if others or is_negative else _PRODUCT)


def _rounded_up(atom: Expr) -> Expr | None:
    """`-atom`, if it is `-a // b`, which is how `ceildiv` is traced."""
    if atom.op not in ("floordiv", "shr") or atom.args[0].op != "linear" or max(atom.args[0].attr[0]) > 0:
        return None
    a, b = atom.args
    if atom.op == "shr" and (b.op != "const" or not 0 <= b.attr < 63):
        return None
    return code(int64, "DivUp($0, $1)", -a, b if atom.op == "floordiv" else 1 << b.attr)

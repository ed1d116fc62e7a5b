"""Output from a kernel."""

from __future__ import annotations

import re
from typing import Any

from ..errors import CompileError
from ..ir import ops
from ..ir.dtypes import bool_, float64, int64, uint8
from ..ir.expr import Scalar
from ..ir.output import SPECIFIER
from ..ir.statements import Dump, Print
from . import checks
from .builder import emit, instruction, instruction_name, literal, require
from .tensors import GlobalTensor, Located, ShapeInfo, Tensor, in_gm, in_ub

MAX_ASSERT_VALUES = 6  # what compiled code can report with a fault


def _formatted(desc: str, params: tuple[Any, ...]) -> Print:
    """The format with its constant strings filled in, and the scalars that remain."""
    fields = [match for match in SPECIFIER.finditer(checks.expect(desc, str, "the format")) if match[2] != "%"]
    if any(match[2] in ("", "r") for match in fields):
        raise CompileError(
            f"{instruction_name()} does not understand {desc!r}: use %d, %u, %x, %f, %e, %g, %c, %s, %p or %%"
        )
    if len(fields) != len(params):
        raise CompileError(f"the format has {len(fields)} fields, but {len(params)} values follow it")
    template, values, done = "", [], 0
    for match, value in zip(fields, params, strict=True):
        template, done = template + desc[done : match.start()], match.end()
        if match[2] == "s" and not ops.is_scalar(value):
            template += (f"%{match[1]}s" % (value,)).replace("%", "%%")
        else:
            template += match[0]
            value = value._span.address if isinstance(value, Located) and match[2] == "p" else value
            values.append(ops.widen(checks.scalar(value, f"the value of {match[0]}")))
    return Print(template + desc[done:], tuple(values))


@instruction()
def printf(desc: str, *params: Any) -> None:
    """Prints as C's printf does. The text reaches `sys.stdout` in block order when the launch ends."""
    emit(_formatted(desc, params))


PRINTF = printf


@instruction()
def DumpTensor(tensor: Any, desc: Scalar, dump_size: Scalar, shape_info: ShapeInfo | None = None) -> None:
    """Prints the first `dump_size` elements of a global or local tensor under the label `desc`, nested by the shape."""
    src = in_gm(tensor, "tensor") if isinstance(tensor, GlobalTensor) else in_ub(tensor, "tensor", alignment=1)
    if src.dtype.bits < 8:
        raise CompileError("DumpTensor has no int4: ReinterpretCast to int8")
    layout = () if shape_info is None else checks.expect(shape_info, ShapeInfo, "shape_info").dims
    emit(
        Dump(
            (checks.field(dump_size, "dump_size"),),
            src._replace(dtype=uint8) if src.dtype is bool_ else src,
            checks.integer(desc, "desc"),
            layout,
        )
    )


@instruction()
def DumpAccChkPoint(tensor: Any, index: Scalar, count_off: Scalar, dump_size: Scalar) -> None:
    """Like `DumpTensor`, from element `count_off` and with the label `index`."""
    DumpTensor(checks.expect(tensor, Tensor, "tensor")[count_off], index, dump_size)


@instruction()
def ascendc_assert(expr: Scalar, fmt: str = "", *params: Any) -> None:
    """Faults with the id `assertion` unless `expr` holds. The message is formatted as by `printf`."""
    text = _formatted(fmt, params)
    if len(text.values) > MAX_ASSERT_VALUES:
        raise CompileError(f"an assertion's message can show {MAX_ASSERT_VALUES} numbers: printf the others first")
    remaining, values = iter(text.values), []

    def replacement_field(match: re.Match[str]) -> str:
        flags, kind = match.groups()
        if kind == "%":
            return "%"
        value, is_float = next(remaining), kind in "fFeEgG"
        number = value if kind == "s" else ops.widen(ops.convert(value, float64 if is_float else int64))
        values.append(number % 256 if kind == "c" else number)
        return "{:" + _format_spec(flags, kind) + "}"

    message = SPECIFIER.sub(replacement_field, literal(text.template)).rstrip("\n")
    require(checks.scalar(expr, "expr"), "assertion", message or "the assertion failed", *values)


def _format_spec(flags: str, kind: str) -> str:
    """A C conversion as Python's `format` spells it."""
    if kind in "scp":
        return {"s": "", "c": "c", "p": "#x"}[kind]
    size = flags.lstrip("-+ #0")
    marks, (width, _, digits) = flags[: len(flags) - len(size)], size.partition(".")
    precision = f".{digits or 0}" if "." in size and kind in "fFeEgG" else ""
    sign = "+" if "+" in marks else " " * (" " in marks)
    zeros = "0" * ("0" in marks and "-" not in marks)
    return "<" * ("-" in marks) + sign + "#" * ("#" in marks) + zeros + width + precision + re.sub("[iu]", "d", kind)


@instruction()
def Trap() -> None:
    """Stops the launch with the id `assertion`."""
    require(False, "assertion", "the kernel called Trap()")


@instruction()
def PrintTimeStamp(desc_id: Scalar) -> None:
    """On the device, a mark for its profiler. It does nothing here: `sim.timeline` has every instruction's time."""
    checks.integer(desc_id, "desc_id")


@instruction()
def MetricsProfStart() -> None:
    """On the device, starts its profiler. It does nothing here: `sim.timeline` covers the whole launch."""


@instruction()
def MetricsProfStop() -> None:
    """On the device, stops its profiler. It does nothing here."""

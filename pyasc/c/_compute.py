"""The C API's compute calls: a table over the vector instructions, which give them their numerics and types."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from .. import language
from .._lazy import attach
from ..errors import CompileError
from ..ir import dtypes
from ..language import checks
from ..language.builder import instruction_name
from ..language.enums import RoundMode
from ..language.vector.conversion import CASTS
from ..language.vector.params import BinaryRepeatParams, UnaryRepeatParams
from ._pointers import Call, Table, define, local, with_sync

_instruction_named, _ = attach(language.__name__, language.__file__)


class Entry(NamedTuple):
    """`adapt` turns the operands into the leading arguments of the instruction."""

    instruction: str
    operands: tuple[str, ...]
    meaning: str = ""
    adapt: Callable[..., tuple[Any, ...]] = lambda *operands: operands
    dtypes: Any = None


_BINARY, _UNARY, _SCALAR = ("dst", "src0", "src1"), ("dst", "src"), ("dst", "src", "value")
_ENTRIES = {
    **{
        name: Entry(instruction, _BINARY)
        for name, instruction in {
            "add": "Add",
            "sub": "Sub",
            "mul": "Mul",
            "div": "Div",
            "max": "Max",
            "min": "Min",
            "and": "And",
            "or": "Or",
            "add_relu": "AddRelu",
            "sub_relu": "SubRelu",
            "fma": "MulAddDst",
            "mul_add": "FusedMulAdd",
        }.items()
    },
    **{
        name: Entry(instruction, _SCALAR)
        for name, instruction in {
            "add_scalar": "Adds",
            "mul_scalar": "Muls",
            "max_scalar": "Maxs",
            "min_scalar": "Mins",
            "leakyrelu": "LeakyRelu",
            "axpy": "Axpy",
        }.items()
    },
    **{
        name: Entry(instruction, _UNARY)
        for name, instruction in {
            "abs": "Abs",
            "exp": "Exp",
            "log": "Ln",
            "sqrt": "Sqrt",
            "rsqrt": "Rsqrt",
            "rcp": "Reciprocal",
            "relu": "Relu",
            "not": "Not",
        }.items()
    },
    "sub_scalar": Entry(
        "Adds",
        _SCALAR,
        "dst = src - value.",
        lambda dst, src, value: (dst, src, -dst.dtype(checks.scalar(value, "value"))),
    ),
    "shiftleft": Entry("ShiftLeft", ("dst", "src", "distance")),
    "shiftright": Entry("ShiftRight", ("dst", "src", "distance")),
    "duplicate": Entry("Duplicate", _UNARY, "Fills dst with the scalar `src`."),
}

_SUFFIXES = dict(zip(RoundMode, ("", "_rn", "_rd", "_ru", "_rna", "_rz", "_ro"), strict=True))


def _conversion(source: dtypes.DType, target: dtypes.DType, mode: RoundMode) -> Entry:
    def adapt(dst: Any, src: Any) -> tuple[Any, ...]:
        if (src.dtype, dst.dtype) != (source, target):
            raise CompileError(
                f"{instruction_name()} converts {source} to {target}, but src is {src.dtype} and dst is {dst.dtype}"
            )
        return dst, src, mode

    return Entry("Cast", _UNARY, f"`Cast` with {mode.name}.", adapt, f"{source} to {target}")


def _spelling(dtype: dtypes.DType) -> str:
    return {dtypes.float16: "half", dtypes.float32: "float"}.get(dtype, dtype.name)


_ENTRIES.update(
    {
        f"{_spelling(source)}2{_spelling(target)}{_SUFFIXES[mode]}": _conversion(source, target, mode)
        for source, targets in CASTS.items()
        for target, modes in targets.items()
        for mode in modes
        if (source, target) != (dtypes.int32, dtypes.float16)
    }
)  # that one is a dequantization


def _make(entry: Entry, name: str, sync: bool) -> Call:
    instruction = _instruction_named(entry.instruction)
    pointers = ("dst",) if entry.instruction == "Duplicate" else [x for x in entry.operands if x in _BINARY + _UNARY]
    strides = [f"{pointer}_{kind}_stride" for kind in ("block", "repeat") for pointer in pointers]

    def body(**given: Any) -> None:
        operands = entry.adapt(*[local(given[x], x) if x in pointers else given[x] for x in entry.operands])
        if "count" in given:
            instruction(*operands, given["count"])
            return
        steps = [given[stride] for stride in strides]
        if len(pointers) > 1:
            steps = [(UnaryRepeatParams if len(pointers) == 2 else BinaryRepeatParams)(*steps)]
        instruction(*operands, 0, given["repeat"], *steps, is_set_mask=False)

    tails = [["count"]] if sync else [["count"], ["repeat", *strides]]
    return define(
        name,
        entry.meaning or f"`{entry.instruction}`, over pointers.",
        [[*entry.operands, *tail] for tail in tails],
        body,
        "V",
        entry.dtypes or instruction.dtypes,
        sync,
    )


CALLS: Table = {}
for _name, _entry in _ENTRIES.items():
    CALLS.update(with_sync(f"asc_{_name}", functools.partial(_make, _entry)))

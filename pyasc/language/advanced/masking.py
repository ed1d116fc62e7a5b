"""Choosing elements by a mask with a byte or a bit for each."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ...errors import CompileError
from ...ir import ops
from ...ir.dtypes import bit, bool_, float32, int8, int16, int32, integer, uint8, uint16, uint32
from ...ir.expr import Expr, Scalar
from .. import checks
from ..builder import Struct, instruction_name, require
from ..overloads import has, overloaded
from ..temporaries import lose, on_device
from ..tensors import LocalTensor
from ..vector import comparison
from ..vector.arithmetic import FLOATS
from ..vector.elementwise import operands
from . import temp_sizes
from .calls import Instruction, flag, high_level, is_tensor
from .lanes import scalar_lanes
from .matrices import length, part_of, row_pitch, rows, store


@dataclass(eq=False)
class SelectWithBytesMaskShapeInfo(Struct):
    """The number of rows, and their lengths in the source and in the mask."""

    first_axis: Scalar = 0
    src_last_axis: Scalar = 0
    mask_last_axis: Scalar = 0


@dataclass(eq=False)
class DropOutShapeInfo(SelectWithBytesMaskShapeInfo):
    """The number of rows, their length in the source, and their bytes in the mask."""


def _select(name: str) -> Instruction:
    doc = """src0 where the mask's element is 0, and src1 elsewhere: the reverse of the basic Select. One of the two is
    a scalar. The mask's rows may be longer, and the device then compacts it in place unless `is_reuse_mask` is off."""

    @high_level(FLOATS, operands=4, name=name, doc=doc)
    def body(
        dst: LocalTensor,
        src0: LocalTensor | Scalar,
        src1: LocalTensor | Scalar,
        mask: LocalTensor,
        temp_buffer: LocalTensor | None = None,
        info: SelectWithBytesMaskShapeInfo | None = None,
        is_reuse_mask: bool = True,
    ) -> None:
        if is_tensor(src0) == is_tensor(src1):
            raise CompileError(f"{instruction_name()} with a shape info takes one tensor and one scalar as its sources")
        out, x = operands(FLOATS, dst=dst, **({"src0": src0} if is_tensor(src0) else {"src1": src1}))
        (flags,) = operands((bool_, int8, uint8, int16, uint16, int32, uint32), mask=mask)
        flags = flags._replace(dtype=integer(8 * flags.dtype.itemsize))
        info = checks.expect(info, SelectWithBytesMaskShapeInfo, "info")
        height, pitch = (
            length(info.first_axis, "first_axis"),
            row_pitch(info.mask_last_axis, "mask_last_axis", flags.dtype),
        )
        width = part_of(row_pitch(info.src_last_axis, "src_last_axis", x.dtype), "src_last_axis", pitch, "the mask's")
        scalar = scalar_lanes(src1 if is_tensor(src0) else src0, "the scalar source", x.dtype)

        def choose(value: Expr, mark: Expr) -> Scalar:
            return ops.select(mark == 0, *((value, scalar) if is_tensor(src0) else (scalar, value)))

        store((height, width), rows(out, width), choose, rows(x, width), rows(flags, pitch))
        reuse = flag(is_reuse_mask, "is_reuse_mask")
        lose(flags.span, ops.select(ops.and_(reuse, width != pitch), flags.nbytes(height * width), 0))
        copies_mask = ops.and_(not reuse, width != pitch)
        on_device(temp_buffer, temp_sizes.selection(height * width, flags.dtype.itemsize, copies_mask))

    return body


def _has_shape_info(args: Any) -> bool:
    return has(SelectWithBytesMaskShapeInfo)(args) or any(checks.is_braces(arg) and len(arg) == 3 for arg in args)


SelectWithBytesMask = _select("SelectWithBytesMask")
Select = overloaded(comparison.Select, _select("Select"), _has_shape_info, "info")


@high_level(FLOATS, operands=3)
def DropOut(
    dst: LocalTensor,
    src: LocalTensor,
    mask: LocalTensor,
    temp_buffer: LocalTensor | None = None,
    keep_prob: Scalar = None,
    info: DropOutShapeInfo | None = None,
    is_init_bit_mode: bool = False,
    drop_out_mode: int = 0,
) -> None:
    """src / keep_prob where the uint8 mask has a 1, and 0 elsewhere. Modes 1 and 2 read a byte for each element, and
    3 and 4 a bit; mode 0 tells by the rows' lengths. The device destroys a mask whose rows are padded (1 and 4)."""
    (out, x), (flags,) = operands(FLOATS, dst=dst, src=src), operands((uint8,), mask=mask)
    info, keep_prob = checks.expect(info, DropOutShapeInfo, "info"), checks.scalar(keep_prob, "keep_prob")
    height, width, pitch = (length(getattr(info, name), name) for name in info.__dataclass_fields__)
    require(
        ops.and_(keep_prob > 0, keep_prob < 1),
        "field-overflow",
        "DropOut: keep_prob is {}, but must lie between 0 and 1",
        keep_prob,
        device_goes_on=True,
    )
    mode = checks.constant(checks.field(drop_out_mode, "drop_out_mode", 4), "drop_out_mode")
    by_bytes = mode < 3 if mode else width <= pitch
    scale = scalar_lanes(ops.div(1, keep_prob), "keep_prob", x.dtype)
    for applies, dtype, function in (
        (by_bytes, uint8, lambda value, mark: value * ops.cast(mark, float32) * scale),
        (ops.not_(by_bytes), bit, lambda value, mark: ops.select(mark, value * scale, 0)),
    ):
        if applies is not False:
            marks = flags._replace(dtype=dtype, strides=(pitch,))
            store((ops.select(applies, height, 0), width), rows(out, width), function, rows(x, width), marks)
    is_padded = mode in (1, 4) if mode else ops.and_(width != pitch, width != 8 * pitch)
    lose(flags.span, ops.select(is_padded, height * pitch, 0))
    on_device(temp_buffer, temp_sizes.elementwise("DropOut", height * width, x.dtype.itemsize))

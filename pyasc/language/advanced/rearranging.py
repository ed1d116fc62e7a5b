"""Padding rows, and changing layouts."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ...errors import CompileError
from ...ir import ops
from ...ir.dtypes import bfloat16, float32, half, int16, int32, uint16, uint32
from ...ir.expr import Scalar
from ...ir.memory import per_block
from .. import checks
from ..builder import Struct, instruction_name, require
from ..enums import DataFormat
from ..overloads import has, overloaded
from ..temporaries import on_device
from ..tensors import LocalTensor
from ..vector import layout
from ..vector.elementwise import operands
from ..vector.enums import TransposeType
from ..vector.scratch import shifted
from . import temp_sizes
from .calls import Instruction, high_level
from .matrices import fill, length, lengths, move, padded, part_of, row_pitch, rows, spaced
from .temp_sizes import up
from .tiling_data import ConfusionTransposeTiling, PadTiling, UnPadTiling

_DTYPES = (int16, uint16, half, int32, uint32, float32)
_16_BITS = (int16, uint16, half, bfloat16)
_STRIP = 16


@dataclass(eq=False)
class PadParams(Struct):
    """The columns to add on each side, and an integer that is converted to the tensor's type."""

    left_pad: Scalar = 0
    right_pad: Scalar = 0
    pad_value: Scalar = 0


@dataclass(eq=False)
class UnPadParams(Struct):
    """The columns to remove from the right, less than a block. As on the device, `left_pad` is ignored."""

    left_pad: Scalar = 0
    right_pad: Scalar = 0


@high_level(_DTYPES)
def Pad(
    dst: LocalTensor,
    src: LocalTensor,
    pad_params: PadParams,
    temp_buffer: LocalTensor | None = None,
    tiling: PadTiling | None = None,
) -> None:
    """Pads dense rows to whole blocks, on both sides. Rows that fill whole blocks already are copied instead, with
    `right_pad` columns from `src_ori_width` on replaced."""
    out, x = operands(_DTYPES, dst=dst, src=src)
    params, tiling = checks.expect(pad_params, PadParams, "pad_params"), checks.expect(tiling, PadTiling, "tiling")
    height, width = length(tiling.src_height, "src_height"), length(tiling.src_width, "src_width")
    pitch, right = padded(width, x.dtype), length(params.right_pad, "right_pad")
    left = ops.select(pitch == width, 0, length(params.left_pad, "left_pad"))
    end = ops.select(pitch == width, length(tiling.src_ori_width, "src_ori_width"), left + width)
    require(
        ops.select(pitch == width, end + right <= pitch, end + right == pitch),
        "field-overflow",
        "Pad: with their padding, rows end at column {}, but their last block ends at {}",
        end + right,
        pitch,
    )
    value = checks.integer(params.pad_value, "pad_value")
    move((height, width), rows(shifted(out, out.nbytes(left)), pitch), rows(x, width))
    fill((height, left), rows(out, pitch), value)
    fill((height, right), rows(shifted(out, out.nbytes(end)), pitch), value)
    on_device(temp_buffer, temp_sizes.elementwise("Pad", height * width, x.dtype.itemsize))


@high_level(_DTYPES)
def UnPad(
    dst: LocalTensor,
    src: LocalTensor,
    unpad_params: UnPadParams,
    temp_buffer: LocalTensor | None = None,
    tiling: UnPadTiling | None = None,
) -> None:
    """Removes the last `right_pad` columns of rows that fill whole blocks, and stores the rest densely."""
    out, x = operands(_DTYPES, dst=dst, src=src)
    params, tiling = checks.expect(unpad_params, UnPadParams, "params"), checks.expect(tiling, UnPadTiling, "tiling")
    height, pitch = length(tiling.src_height, "src_height"), row_pitch(tiling.src_width, "src_width", x.dtype)
    right = checks.field(params.right_pad, "right_pad", per_block(x.dtype) - 1)
    width = pitch - part_of(right, "right_pad", pitch, "src_width")
    move((height, width), rows(out, width), rows(x, pitch))


def _transpose(name: str) -> Instruction:
    doc = """TRANSPOSE_ND2ND_ONLY transposes [R, C], both multiples of 16. TRANSPOSE_NZ2ND_0213 turns [B, N] matrices of
    S x D in NZ into [B, S, N, D], with S and D rounded up to 16. The other types are not supported."""

    @high_level(_DTYPES, name=name, doc=doc)
    def body(
        dst: LocalTensor,
        src: LocalTensor,
        temp_buffer: LocalTensor | None = None,
        transpose_type: TransposeType | None = None,
        tiling: ConfusionTransposeTiling | None = None,
    ) -> None:
        out, x = operands(_DTYPES, dst=dst, src=src)
        kind = checks.member(transpose_type, TransposeType, "transpose_type")
        tiling = checks.expect(tiling, ConfusionTransposeTiling, "tiling")
        b, n, s, d = (length(getattr(tiling, f"param{axis}"), "the tiling's shape") for axis in range(4))
        if kind is TransposeType.TRANSPOSE_ND2ND_ONLY:
            layout.transpose_dense(out, x, 1, row_pitch(b, "R", half), row_pitch(n, "C", half))
        elif kind is TransposeType.TRANSPOSE_NZ2ND_0213:
            s, d = up(s, _STRIP), up(d, _STRIP)
            strips = rows(x, n * s * d, s * d, _STRIP)._replace(group=_STRIP, group_stride=x.nbytes(s * _STRIP))
            move((b, n, s, d), rows(out, s * n * d, d, n * d), strips)
        else:
            raise CompileError(
                f"{instruction_name()} with {kind.name} is not supported: rearrange the strips with DataCopy, or use "
                "TRANSPOSE_ND2ND_ONLY or TRANSPOSE_NZ2ND_0213"
            )
        on_device(temp_buffer, temp_sizes.transpose(kind, s, x.dtype.itemsize))

    return body


ConfusionTranspose = _transpose("ConfusionTranspose")
Transpose = overloaded(layout.Transpose, _transpose("Transpose"), has(TransposeType), "transpose_type", "tiling")


@dataclass(eq=False)
class TransDataConfig(Struct):
    """One format is NCDHW, and the other NDC1HWC0 or FRACTAL_Z_3D."""

    src_format: DataFormat = DataFormat.ND
    dst_format: DataFormat = DataFormat.ND


@dataclass(eq=False)
class TransDataParams(Struct):
    """The shapes of the two sides, as tuples. Only that of the NCDHW side is read."""

    src_layout: Any = ()
    dst_layout: Any = ()


def direction(config: TransDataConfig) -> tuple[bool, bool]:
    """Whether the packed format is FRACTAL_Z_3D, and whether it is the destination's."""
    formats = [checks.member(getattr(config, name), DataFormat, name) for name in ("src_format", "dst_format")]
    if sorted(formats) not in ([DataFormat.NCDHW, DataFormat.NDC1HWC0], [DataFormat.NCDHW, DataFormat.FRACTAL_Z_3D]):
        raise CompileError("TransData goes between DataFormat.NCDHW and either NDC1HWC0 or FRACTAL_Z_3D")
    return DataFormat.FRACTAL_Z_3D in formats, formats[0] is DataFormat.NCDHW


@high_level(_16_BITS)
def TransData(
    dst: LocalTensor,
    src: LocalTensor,
    temp_buffer: LocalTensor | None = None,
    params: TransDataParams | None = None,
    config: TransDataConfig | None = None,
) -> None:
    """Converts between NCDHW, stored with H * W padded to 16, and [N, D, C / 16, H, W, 16] (NDC1HWC0) or
    [D, C / 16, H, W, N rounded up to 16, 16] (FRACTAL_Z_3D). Padding becomes zero."""
    out, x = operands(_16_BITS, dst=dst, src=src)
    is_fractal, packs = direction(checks.expect(config, TransDataConfig, "config"))
    params = checks.expect(params, TransDataParams, "params")
    n, c, d, h, w = lengths(params.src_layout if packs else params.dst_layout, "the NCDHW layout", (5,))
    pixels = length(h * w, "h * w")
    plane, strips = up(pixels, _STRIP), up(c, _STRIP) // _STRIP
    pixel = _STRIP * (up(n, _STRIP) if is_fractal else 1)
    depth = strips * pixels * pixel
    plain, packed = (x, out) if packs else (out, x)
    fill((d * depth * (1 if is_fractal else n) if packs else n * c * d * plane,), out, 0)
    plain = spaced(rows(plain, c * d * plane, plane, 1), d * plane)
    packed = rows(packed, _STRIP if is_fractal else d * depth, depth, pixel)
    packed = packed._replace(group=_STRIP, group_stride=packed.nbytes(pixels * pixel))
    move((n, d, pixels, c), *((packed, plain) if packs else (plain, packed)))
    on_device(temp_buffer, temp_sizes.trans_data(n, c, d, pixels, is_fractal, packs), apart=True)

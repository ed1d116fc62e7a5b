"""Scaled conversions between floats and small integers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from itertools import takewhile
from typing import Any

from ...errors import CompileError
from ...ir import ops
from ...ir.dtypes import HALVES, DType, bfloat16, float32, half, int4, int8, int32, uint64
from ...ir.expr import Expr, Scalar
from ...ir.memory import Access, per_block
from .. import checks
from ..builder import Struct, current, instruction_name, require
from ..functions.common import ROUNDER, at_least, at_most, bits
from ..temporaries import on_device
from ..tensors import LocalTensor, ShapeInfo
from ..vector.arithmetic import FLOATS
from ..vector.elementwise import operands
from ..vector.scratch import shifted
from . import temp_sizes
from .calls import TEMP, high_level, is_bytes, is_tensor, with_temp
from .lanes import map_count, scalar_lanes
from .matrices import clear_padding, length, padded, part_of, row_pitch, rows, spaced, store


class DeQuantMode(IntEnum):
    """Whether AscendDequant may fold a single row into several of `cal_count` elements."""

    DEQUANT_WITH_SINGLE_ROW, DEQUANT_WITH_MULTI_ROW = range(2)


DEQUANT_WITH_SINGLE_ROW = DeQuantMode.DEQUANT_WITH_SINGLE_ROW
DEQUANT_WITH_MULTI_ROW = DeQuantMode.DEQUANT_WITH_MULTI_ROW


@dataclass(eq=False)
class AscendQuantConfig(Struct):
    """AscendQuant's counts, as constants. A count that is passed to the call wins."""

    calc_count: Scalar = 0
    offset_count: Scalar = 0
    scale_count: Scalar = 0
    work_local_size: Scalar = 0


QuantConfig = AscendQuantConfig


@dataclass(eq=False)
class DequantParams(Struct):
    """`m` rows of `n` elements, of which the first `cal_count` are converted."""

    m: Scalar = 0
    n: Scalar = 0
    cal_count: Scalar = 0


@dataclass(eq=False)
class AntiQuantShapeInfo(Struct):
    """The shapes of AscendAntiQuant's offsets and scales."""

    offset_height: Scalar = 0
    offset_width: Scalar = 0
    scale_height: Scalar = 0
    scale_width: Scalar = 0


def _quantized(x: Expr, scale: Expr, offset: Expr) -> Scalar:
    value = ops.cast(ops.cast(x, half) * ops.cast(scale, half) + ops.cast(offset, half), float32)
    saturated = ops.select(ops.eq(value, value), at_most(at_least(value, -128), 127), 0)
    return bits(saturated + ROUNDER)  # its low byte is the nearest integer


def _quant_form(args: Sequence[Any], kwargs: Mapping[str, Any]) -> Sequence[str]:
    given = [arg for arg in args if not is_bytes(arg)]
    numbers = len(list(takewhile(lambda arg: ops.is_scalar(arg) and not isinstance(arg, bool), given[4:])))
    is_per_channel = len(given) > 2 and is_tensor(given[2])
    sizes = ["scale_count", "offset_count"][: max(0, numbers - ("count" not in kwargs))] if is_per_channel else []
    return with_temp(
        args, ["dst", "src", "scale", "offset", *sizes, "count", TEMP, "reuse_source", "config"], 2, is_bytes
    )


def _size(given: Any, configured: Scalar, tensor: LocalTensor) -> Scalar:
    return ops.select(configured != 0, configured, tensor.GetSize()) if given is None else given


@high_level("half or float32, to int8", form=_quant_form)
def AscendQuant(
    dst: LocalTensor,
    src: LocalTensor,
    scale: Any,
    offset: Any,
    count: Scalar = None,
    temp_buffer: LocalTensor | None = None,
    reuse_source: bool = False,
    config: AscendQuantConfig | None = None,
    *,
    scale_count: Scalar = None,
    offset_count: Scalar = None,
) -> None:
    """dst = src * scale + offset, rounded to nearest even and saturated. Every step is in half, even for float32.

    Per channel, `scale` (and optionally `offset`) is a tensor of n elements, a multiple of 32, and element i uses
    number i % n. The counts then come as `scale_count, [offset_count], count`."""
    (out,), (x,) = operands((int8,), dst=dst), operands(FLOATS, src=src)
    config = AscendQuantConfig() if config is None else checks.expect(config, AscendQuantConfig, "config")
    count = _size(count, config.calc_count, src)
    if is_tensor(scale):
        _per_channel(out, src, scale, offset, count, _size(scale_count, config.scale_count, scale), offset_count)
    else:
        pair = scalar_lanes(scale, "scale", half), scalar_lanes(offset, "offset", half)
        map_count(count, lambda x: _quantized(x, *pair), [out, x])
    on_device(temp_buffer, temp_sizes.elementwise("AscendQuant", checks.integer(count, "count"), x.dtype.itemsize))


def _per_channel(
    out: Access, src: LocalTensor, scale: Any, offset: Any, count: Scalar, scale_count: Scalar, offset_count: Scalar
) -> None:
    tensors = {"scale": scale, **({"offset": offset} if is_tensor(offset) else {})}
    x, *factors = operands(FLOATS, src=src, **tensors)
    shift = [] if is_tensor(offset) else [scalar_lanes(offset, "offset", half)]
    channels = row_pitch(scale_count, "scale_count", int8)
    if offset_count is not None:
        part_of(channels, "scale_count", checks.integer(offset_count, "offset_count"), "offset_count")
    height = _groups(length(count, "count"), "count", channels, "scale_count")
    store(
        (height, channels),
        rows(out, channels),
        lambda *values: _quantized(*values, *shift),
        rows(x, channels),
        *[rows(factor, 0) for factor in factors],
    )


def _groups(total: Scalar, name: str, size: Scalar, size_name: str) -> Scalar:
    """`total / size`, which must be exact."""
    groups = ops.floordiv(total, ops.maximum(size, 1))
    require(
        groups * size == total,
        "field-overflow",
        f"{instruction_name()}: {name} is {{}}, but must be a multiple of {size_name}, which is {{}}",
        total,
        size,
    )
    return groups


@high_level("int32, to half, bfloat16 or float32", operands=3)
def AscendDequant(
    dst: LocalTensor,
    src: LocalTensor,
    deq_scale: Any,
    temp_buffer: LocalTensor | None = None,
    params: DequantParams | Scalar = None,
    mode: DeQuantMode = DEQUANT_WITH_SINGLE_ROW,
    *,
    count: Scalar = None,
) -> None:
    """dst[i, j] = src[i, j] * deq_scale[j], with dst's rows padded to 32 bytes. The scale is a float32 or bfloat16
    tensor or a scalar, but for a half dst it is a uint64 tensor with a float32 in the low half of each word.

    The older forms end in `count` or in the scale, a tensor of n elements: element i then uses scale i % n."""
    (out,), (x,) = operands((*FLOATS, bfloat16), dst=dst), operands((int32,), src=src)
    if params is None or ops.is_scalar(params):
        count = params if count is None else count
        height, pitch = _dequant_some(out, x, deq_scale, src.GetSize() if count is None else count)
    else:
        height, pitch = _dequant_rows(out, x, deq_scale, params, mode)
    on_device(temp_buffer, temp_sizes.dequant(height, pitch), apart=True)


def _dequant_some(out: Access, x: Access, scale: Any, count: Any) -> tuple[Scalar, Scalar]:
    n = row_pitch(checks.expect(scale, LocalTensor, "deq_scale").GetSize(), "the size of deq_scale", int32)
    count, divisor, out_pitch = length(count, "count"), ops.maximum(n, 1), padded(n, out.dtype)
    height, rest = count // divisor, count % divisor
    _dequant_rows(out, x, scale, DequantParams(height, n, n), DEQUANT_WITH_MULTI_ROW)
    last, source = shifted(out, out.nbytes(height * out_pitch)), shifted(x, x.nbytes(height * n))
    store((1, rest), rows(last, 0), _scaled, rows(source, 0), *_dequant_scales(scale, out.dtype))
    return (count + divisor - 1) // divisor, n


def _scaled(x: Expr, scale: Expr) -> Scalar:
    return ops.cast(x, float32) * scale


def _dequant_rows(out: Access, x: Access, deq_scale: Any, params: Any, mode: Any) -> tuple[Scalar, Scalar]:
    params = checks.expect(params, DequantParams, "params")
    height, pitch = length(params.m, "m"), row_pitch(params.n, "n", int32)
    width = part_of(params.cal_count, "cal_count", pitch, "n")
    if checks.member(mode, DeQuantMode, "mode") is DEQUANT_WITH_SINGLE_ROW:
        divisor = ops.maximum(width, 1)
        folds = ops.all_of(height == 1, width > 0, width % per_block(out.dtype) == 0, pitch % divisor == 0)
        height, pitch = ops.select(folds, pitch // divisor, height), ops.select(folds, width, pitch)
    out_pitch = padded(pitch, out.dtype)
    scales = _dequant_scales(deq_scale, out.dtype)
    scalar = [] if scales else [scalar_lanes(deq_scale, "deq_scale", float32)]
    store((height, width), rows(out, out_pitch), lambda x, *scale: _scaled(x, *scale, *scalar), rows(x, pitch), *scales)
    clear_padding(rows(out, out_pitch), (height, out_pitch), (height, width))
    return height, pitch


def _dequant_scales(scale: Any, dtype: DType) -> list[Access]:
    if dtype is not half:
        return [rows(operands((float32, bfloat16), deq_scale=scale)[0], 0)] if is_tensor(scale) else []
    if not is_tensor(scale) or scale.dtype is not uint64:
        raise CompileError(
            "AscendDequant to half takes a uint64 tensor as deq_scale, with a float32 in the low half "
            "of each word: or convert to float32 and Cast"
        )
    (words,) = operands((uint64,), deq_scale=scale)
    return [rows(spaced(words._replace(dtype=float32), 2), 0)]


def _anti_quant_form(args: Sequence[Any], kwargs: Mapping[str, Any]) -> Sequence[str]:
    given = [arg for arg in args[2:] if not is_bytes(arg)]
    values = [arg for arg in given if arg is not None and not isinstance(arg, bool | AntiQuantShapeInfo | tuple | list)]
    has_offset = (given and given[0] is None) or len(values) > sum(name not in kwargs for name in ("scale", "k"))
    return with_temp(
        args,
        ["dst", "src", *["offset"][: bool(has_offset)], "scale", TEMP, "k", "shape_info", "is_transpose"],
        2,
        is_bytes,
    )


@high_level("int8 or int4, to half or bfloat16", form=_anti_quant_form)
def AscendAntiQuant(
    dst: LocalTensor,
    src: LocalTensor,
    offset: Any = None,
    scale: Any = None,
    temp_buffer: LocalTensor | None = None,
    k: Scalar = None,
    shape_info: AntiQuantShapeInfo | None = None,
    is_transpose: bool = False,
) -> None:
    """dst = scale * (src + offset), where a half sum is rounded before the product. The offset
    may be left out, and both are scalars or both tensors.

    Tensors are [G, N] for a src of [k, N], each serving k / G rows. With `is_transpose` they are [N, G] for a src of
    [N, k]. Their shape is `shape_info`, or else the scale's ShapeInfo."""
    (out,), (x,) = operands(HALVES, dst=dst), operands((int8, int4), src=src)
    given, k = {"scale": scale, **({} if offset is None else {"offset": offset})}, length(k, "k")
    if not is_tensor(scale):
        scalars = [scalar_lanes(value, name, out.dtype) for name, value in given.items()]
        map_count(src.GetSize(), lambda x: _restored(out.dtype, x, *scalars), [out, x])
        on_device(temp_buffer, temp_sizes.anti_quant(src.GetSize(), k, 1, False, out.dtype is half), apart=True)
        return
    factors = operands(HALVES, dst=dst, **given)[1:]
    is_transposed = checks.constant(is_transpose, "is_transpose")
    groups, n = _grouping(src, scale, k, shape_info, is_transposed)
    size = _groups(k, "k", groups, "the number of groups")
    shape = (n, groups, size) if is_transposed else (groups, size, n)
    require(
        shape[2] * x.dtype.bits % 8 == 0,
        "ub-misaligned",
        "AscendAntiQuant: runs of int4 must have an even length, not {}",
        shape[2],
    )
    out, x = (
        access._replace(strides=(access.nbytes(shape[1] * shape[2]), access.nbytes(shape[2]))) for access in (out, x)
    )
    factors = [
        access._replace(strides=(access.nbytes(groups), access.nbytes(1)), group=1)
        if is_transposed
        else access._replace(strides=(access.nbytes(n), 0))
        for access in factors
    ]
    store(shape, out, lambda *values: _restored(out.dtype, *values), x, *factors)
    on_device(temp_buffer, temp_sizes.anti_quant(n * k, k, groups * n, is_transposed, out.dtype is half), apart=True)


def _restored(dtype: DType, x: Expr, scale: Expr, offset: Expr | None = None) -> Scalar:
    total = ops.cast(x, float32) if offset is None else ops.cast(x, float32) + offset
    return scale * (ops.cast(ops.cast(total, half), float32) if dtype is half and offset is not None else total)


def _matrix_shape(info: ShapeInfo) -> tuple[Scalar, ...]:
    return info.dims if len(info.dims) == 2 else (0, 0)


def _grouping(
    src: LocalTensor, scale: LocalTensor, k: Scalar, info: AntiQuantShapeInfo | None, is_transposed: bool
) -> tuple[Scalar, Scalar]:
    """G and N: from `info`, or the scale's ShapeInfo, or as a last resort the sizes of the tensors."""
    info = AntiQuantShapeInfo() if info is None else checks.expect(info, AntiQuantShapeInfo, "shape_info")
    n = src.GetSize() // ops.maximum(k, 1)
    groups = scale.GetSize() // ops.maximum(n, 1)
    for shape in (current().call(_matrix_shape, scale.GetShapeInfo()), (info.scale_height, info.scale_width)):
        first, second = (checks.integer(value, "the scale's shape") for value in shape[:: -1 if is_transposed else 1])
        is_given = ops.and_(first != 0, second != 0)
        groups, n = ops.select(is_given, first, groups), ops.select(is_given, second, n)
    return length(groups, "the number of groups"), length(n, "N")

"""Conversions that multiply by the core's dequantization scale."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ...chip.table import BLOCK_BYTES
from ...errors import CompileError
from ...ir import ops
from ...ir.dtypes import DType, float16, float32, float64, int8, int16, int32, int64, uint8, uint32, uint64
from ...ir.expr import Expr, Scalar, same
from .. import checks
from ..builder import Register, Struct, instruction, instruction_name, require, synonyms
from ..dialects import differs
from ..tensors import LocalTensor, in_ub
from . import saturation
from .elementwise import describe_pairs, pair_of, renamed
from .forms import map_lanes
from .params import Tail, UnaryRepeatParams, strides_of
from .scratch import at_address, shifted

_SETS = 16
_NOT_GIVEN = -1
_OFFSET_SHIFT, _OFFSET_BITS, _SIGN_SHIFT = 37, 9, 46
_SCALE_BITS_USED = 0xFFFFE000

_SCALE, _OFFSET = Register("deq_scale", 1.0), Register("deq_offset", 0)
_SIGN_MODE, _TABLE = Register("deq_sign_mode", _NOT_GIVEN), Register("deq_table", _NOT_GIVEN)


@synonyms(vdeq_scale="scale", vdeq_offset="offset", vdeq_sign_mode="sign_mode")
@dataclass(eq=False)
class VdeqInfo(Struct):
    """Sixteen parameter sets for `SetDeqScale`, one for each lane of a block."""

    _arrays = ("scale", "offset", "sign_mode")
    scale: Sequence[Scalar] = (0.0,) * _SETS
    offset: Sequence[Scalar] = (0,) * _SETS
    sign_mode: Sequence[Scalar] = (False,) * _SETS


def _parameter_set(scale: Any, offset: Any, sign_mode: Any) -> tuple[Scalar, Scalar, Scalar]:
    return (
        float32(checks.scalar(scale, "scale")),
        checks.field(offset, "offset", 255, low=-256),
        ops.cast(ops.truth(checks.scalar(sign_mode, "sign_mode")), int64),
    )


def _write_table(vdeq: LocalTensor, info: VdeqInfo) -> None:
    checks.supported(in_ub(vdeq, "vdeq").dtype, (uint64,))
    info = checks.expect(info, VdeqInfo, "vdeq_info")
    columns = info.scale, info.offset, info.sign_mode
    if any(not hasattr(column, "__len__") or len(column) != _SETS for column in columns):
        raise CompileError(f"SetDeqScale: each field of a VdeqInfo must be a list of {_SETS} numbers")
    for lane, given in enumerate(zip(*columns, strict=True)):
        scale, offset, sign_mode = _parameter_set(*given)
        scale_bits = ops.widen(ops.bitcast(ops.convert(scale, float32), uint32))
        vdeq.SetValue(lane, scale_bits + (offset % 2**_OFFSET_BITS << _OFFSET_SHIFT) + (sign_mode << _SIGN_SHIFT))


@instruction()
def SetDeqScale(
    scale: Any = None,
    offset: Any = None,
    sign_mode: Any = None,
    *,
    vdeq: LocalTensor | None = None,
    vdeq_info: VdeqInfo | None = None,
) -> None:
    """`SetDeqScale(scale)` sets the half that int32 is multiplied by on its way to half (1 at first). For int16 to
    8 bits, give `(scale, offset, sign_mode)`, or `(vdeq, vdeq_info)` to put 16 such sets in a uint64 tensor."""
    vdeq, table = scale if isinstance(scale, LocalTensor) else vdeq, _NOT_GIVEN
    if vdeq is not None:
        _write_table(vdeq, offset if vdeq_info is None else vdeq_info)
        values, table = (1.0, 0, _NOT_GIVEN), vdeq.GetPhyAddr()
    elif offset is None and sign_mode is None:
        values = float16(checks.scalar(scale, "scale")), 0, _NOT_GIVEN
    else:
        values = _parameter_set(scale, offset, sign_mode)
    for register, value in zip((_SCALE, _OFFSET, _SIGN_MODE, _TABLE), (*values, table), strict=True):
        register.set(value)


def half_scale(dtype: DType) -> Expr:
    return ops.splat(float16(_SCALE.get()), dtype)


def scaled_to_half(x: Expr) -> Scalar:
    """The product is exact in float64, so it is rounded only once. What float32 would round is far beyond a half."""
    if same(_SCALE.get(), 1.0):
        return ops.cast(ops.cast(x, float32), float16)
    return ops.cast(ops.cast(x, float64) * half_scale(float64), float16)


def _scale(bits: Expr) -> Scalar:
    return ops.bitcast(bits & _SCALE_BITS_USED, float32)


def word_fields(word: Expr) -> tuple[Scalar, Scalar, Scalar]:
    """The scale, the offset and the sign flag in a uint64."""
    offset = ops.cast(word >> (_OFFSET_SHIFT + _OFFSET_BITS - 32), int32) >> (32 - _OFFSET_BITS)
    return _scale(ops.cast(word, uint32)), offset, ops.cast(word >> _SIGN_SHIFT, int32) & 1


def _requantized(x: Expr, scale: Expr, offset: Expr, dtype: DType) -> Scalar:
    return saturation.to_integer(ops.rint(ops.cast(x, float32) * scale + ops.cast(offset, float32)), dtype)


def _by_lane(x: Expr, word: Expr, dtype: DType) -> Scalar:
    return _requantized(x, *word_fields(word)[:2], dtype)


_PAIRS = ((int32, float16), (int16, int8), (int16, uint8))


@instruction("V", describe_pairs(_PAIRS))
def CastDeq(
    dst: LocalTensor,
    src: LocalTensor,
    count: Any = None,
    repeat_times: Scalar = None,
    repeat_params: UnaryRepeatParams | None = None,
    is_set_mask: bool = True,
    is_vec_deq: bool | None = None,
    half_block: bool | None = None,
    *,
    mask: Any = None,
) -> None:
    """Converts with the parameters of `SetDeqScale`: int32 gives `src * scale`, and int16 `src * scale + offset`,
    rounded and clamped. Each int16 block fills only the low half of a block of dst, or with `half_block` the high
    half. With `is_vec_deq`, lane j uses set j % 16. Both flags are off unless given, but on in C++."""
    if isinstance(repeat_times, bool) and not isinstance(repeat_params, UnaryRepeatParams):  # flags after a count
        is_vec_deq, half_block = repeat_times, half_block if repeat_params is None else repeat_params
        repeat_times = repeat_params = None
    tail = Tail(count, mask, repeat_times, repeat_params, is_set_mask)
    selection, (target, source) = tail.resolve(pair_of(_PAIRS, dst, src=src))
    if source.dtype is int32:
        map_lanes(selection, scaled_to_half, target, source)
        return
    left_out = [name for name, flag in (("is_vec_deq", is_vec_deq), ("half_block", half_block)) if flag is None]
    differs(bool(left_out), f"{' and '.join(left_out)} would be False", "true", *left_out)
    half_block = False if half_block is None else half_block
    block_stride, repeat_stride = (1, 8) if tail.is_counted else strides_of(repeat_params, 1)[0]
    target = shifted(target, ops.select(checks.scalar(half_block, "half_block"), _SETS, 0))._replace(
        strides=(BLOCK_BYTES * repeat_stride,), group=_SETS, group_stride=BLOCK_BYTES * block_stride
    )
    dtype, name = dst.dtype, instruction_name()
    if checks.constant(is_vec_deq, "is_vec_deq"):
        require(
            _TABLE.get() != _NOT_GIVEN,
            "field-overflow",
            f"{name} with is_vec_deq needs 16 parameter sets: call SetDeqScale(vdeq, vdeq_info) first",
        )
        table = at_address(_TABLE.get(), uint64, "vdeq")._replace(strides=(0,), group=_SETS)
        map_lanes(selection, lambda x, word: _by_lane(x, word, dtype), target, source, table)
        return
    require(
        _TABLE.get() == _NOT_GIVEN,
        "field-overflow",
        f"SetDeqScale was given 16 parameter sets, so {name} needs is_vec_deq=True",
    )
    require(
        _SIGN_MODE.get() != int(dtype is uint8),
        "field-overflow",
        f"{name}: dst is {dtype}, so SetDeqScale's sign_mode must be {dtype is int8}",
    )
    scale_bits, offset = ops.bitcast(ops.splat(_SCALE.get(), float32), uint32), ops.splat(_OFFSET.get(), int32)
    map_lanes(selection, lambda x: _requantized(x, _scale(scale_bits), offset, dtype), target, source)


CastDequant = renamed(CastDeq, "CastDequant")

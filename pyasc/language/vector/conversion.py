"""`Cast`, and the chip's table of conversions."""

from __future__ import annotations

import functools
from collections import deque
from typing import Any

from ...errors import CompileError
from ...ir import ops
from ...ir.dtypes import DType, as_dtype, bfloat16, float16, float32, int4, int8, int16, int32, int64, uint8
from ...ir.expr import Expr, Scalar
from .. import checks, state
from ..bits import ScalarCast, ToFloat
from ..builder import instruction, require
from ..enums import RoundMode
from ..tensors import LocalTensor, in_ub
from . import rounding, saturation
from .dequantize import scaled_to_half
from .forms import Selection, map_lanes
from .params import Tail, UnaryRepeatParams

_NONE = (RoundMode.CAST_NONE,)
_FIVE = (RoundMode.CAST_RINT, RoundMode.CAST_FLOOR, RoundMode.CAST_CEIL, RoundMode.CAST_ROUND, RoundMode.CAST_TRUNC)
_SIX = (*_NONE, *_FIVE)

# For each source, the modes of each destination.
CASTS: dict[DType, dict[DType, tuple[RoundMode, ...]]] = {
    float32: {float16: tuple(RoundMode), **dict.fromkeys((bfloat16, float32, int16, int32, int64), _FIVE)},
    float16: {float32: _NONE, int16: _FIVE, int32: _FIVE, int8: _SIX, uint8: _SIX, int4: _SIX},
    bfloat16: {float32: _NONE, int32: _FIVE},
    **{source: {float16: _NONE} for source in (int4, int8, uint8)},
    int16: {float32: _NONE, float16: _SIX},
    int32: {float32: _SIX, int16: _NONE, int64: _NONE, float16: tuple(RoundMode)},
    int64: {float32: _FIVE, int32: _NONE},
}


def _detour(source: DType, target: DType) -> list[DType]:
    """The types between the two on a shortest chain of casts, if there is one."""
    paths = deque([[source]])
    while paths:
        path = paths.popleft()
        steps = [step for step in CASTS.get(path[-1], ()) if (path[-1], step) != (int32, float16)]
        if target in steps:
            return path[1:]
        paths.extend([*path, step] for step in steps if step not in path)
    return []


def _check_table(source: DType, target: DType, mode: RoundMode) -> None:
    modes = CASTS.get(source, {}).get(target)
    if modes is None:
        if source is target:
            advice = "use DataCopy, or the tensor itself"
        elif steps := _detour(source, target):
            advice = f"Cast to {', then to '.join(map(str, steps))} first"
        else:
            advice = f"it converts among {', '.join(map(str, CASTS))}, so ReinterpretCast to one of those first"
        raise CompileError(f"Cast has no {source} to {target} on this chip: {advice}")
    if mode not in modes:
        raise CompileError(
            f"Cast from {source} to {target} has no {mode.name}: use {', '.join(allowed.name for allowed in modes)}"
        )


def converted(x: Expr, dtype: DType, mode: RoundMode) -> Scalar:
    """What `Cast` makes of an element."""
    if dtype.kind != "f":
        if x.dtype.kind == "f":
            truncates = mode is RoundMode.CAST_TRUNC  # as the conversion itself does
            return saturation.to_integer(ops.cast(x, float32) if truncates else rounding.integral(x, mode), dtype)
        return ops.cast(x, dtype) if dtype.bits > x.dtype.bits else saturation.to_integer(x, dtype)
    if x.dtype is dtype:
        return rounding.integral(x, mode) + 0.0  # the chip gives no -0
    if (x.dtype, dtype) == (int32, float16):
        return scaled_to_half(x)
    return saturation.float_result(rounding.to_float(x, dtype, mode))


def _require_whole_bytes(selection: Selection) -> None:
    is_even = ops.select(selection.counted, selection.total, selection.count) % 2 == 0
    unpaired = [(word ^ (word >> 1)) & 0x5555555555555555 for word in (state.MASK_LOW.get(), state.MASK_HIGH.get())]
    require(
        ops.and_(is_even, ops.or_(selection.counted, (unpaired[0] | unpaired[1]) == 0)),
        "field-overflow",
        "Cast: two int4 elements share a byte, so the count must be even and a mask must take both or neither",
    )


@instruction("V", tuple(CASTS))
def Cast(
    dst: LocalTensor,
    src: LocalTensor,
    round_mode: RoundMode = None,  # type: ignore[assignment]
    count: Any = None,
    repeat_times: Scalar = None,
    repeat_params: UnaryRepeatParams | None = None,
    is_set_mask: bool = True,
    *,
    mask: Any = None,
) -> Any:
    """Converts src to dst's type. Integer results clamp, with NaN as 0; float32 to float32 rounds to a whole number;
    int32 to half multiplies by the `SetDeqScale` value. A pair or a mode that the chip lacks is refused, with the way
    around it. `Cast(scalar, dtype, round_mode)` is the newer name of `ScalarCast`, and with no mode that of `ToFloat`
    and `ToBfloat16`."""
    if ops.is_scalar(dst):
        if round_mode is None and as_dtype(src) in (float32, bfloat16):
            return as_dtype(src)(ToFloat(dst))
        return ScalarCast(dst, src, round_mode)
    accesses, mode = [in_ub(dst, "dst"), in_ub(src, "src")], checks.member(round_mode, RoundMode, "round_mode")
    _check_table(src.dtype, dst.dtype, mode)
    selection, accesses = Tail(count, mask, repeat_times, repeat_params, is_set_mask).resolve(accesses)
    if int4 in (src.dtype, dst.dtype):
        _require_whole_bytes(selection)
    map_lanes(selection, functools.partial(converted, dtype=dst.dtype, mode=mode), *accesses)

"""Conversion between any two dtypes, as a chain of the few conversions that the chip has."""

from __future__ import annotations

from typing import Any

import pyasc
from pyasc import (
    Attr,
    DType,
    GlobalAddress,
    Input,
    LocalTensor,
    Operator,
    Output,
    RoundMode,
    TensorSpec,
    bfloat16,
    bool_,
    float16,
    float32,
    int8,
    int16,
    int32,
    int64,
    uint8,
)
from pyasc.templates import OpTraits
from pyasc.templates.stages import Run, Sink, Stage, copy_stage, tile_length
from pyasc.tiling import EvenTiling

from .tiles import even_share

DTYPES = (float32, float16, bfloat16, int8, uint8, int16, int32, int64, bool_)

# For each source: where one Cast leads, and the step towards everything else.
_DIRECT = {
    float32: (float16, bfloat16, int16, int32, int64),
    float16: (float32, int8, uint8, int16, int32),
    bfloat16: (float32, int32),
    int8: (float16,),
    uint8: (float16,),
    int16: (float16, float32),
    int32: (float32, int16, int64),
    int64: (float32, int32),
}
# Narrow integers are reached through wider integers, since going through float16 would round twice.
_TOWARDS_BYTES = {float32: int16, bfloat16: float32, int16: float16, int32: int16, int64: int32}


def route(src: DType, dst: DType) -> tuple[DType, ...]:
    """The dtypes that a value has on its way, from `src` to `dst`."""
    if src == dst:
        return (src,)
    if dst in _DIRECT[src]:
        return src, dst
    if src.itemsize == 1:
        step = float16
    elif dst.itemsize == 1 or (src, dst) == (int64, int16):
        step = _TOWARDS_BYTES[src]
    else:
        step = float32
    return src, *route(step, dst)


def _convert(*tensors: LocalTensor) -> None:
    for src, dst in zip(tensors, tensors[1:]):
        is_exact = src.dtype.itemsize < dst.dtype.itemsize if dst.dtype.kind == "f" else src.dtype.kind != "f"
        pyasc.Cast(dst, src, RoundMode.CAST_NONE if is_exact else RoundMode.CAST_RINT, src.GetSize())


def _cast_tile(src: LocalTensor, dst: LocalTensor, *steps: LocalTensor) -> None:
    _convert(src, *steps, dst)


def _nonzero_tile(src: LocalTensor, dst: LocalTensor, *steps: LocalTensor) -> None:
    """The bits of a float32 magnitude are a positive integer unless it is zero, even for NaN."""
    magnitude, count = [src, *steps][-3], src.GetSize()
    _convert(src, *steps[:-2])
    pyasc.Abs(magnitude, magnitude, count)
    flag = magnitude.ReinterpretCast(int32)
    pyasc.Mins(flag, flag, 1, count)
    _convert(flag, *steps[-2:], dst)


def _stored(dtype: DType) -> DType:
    return uint8 if dtype == bool_ else dtype


def cast_stage(src: DType, dst: DType) -> Stage:
    """The element-wise stage that converts. Booleans travel as uint8."""
    if dst == bool_ and src != bool_:
        return Stage(_nonzero_tile, OpTraits(src, uint8, route(src, float32)[1:] + route(int32, uint8)[1:-1]))
    first, *rest = route(_stored(src), _stored(dst))
    return Stage(_cast_tile, OpTraits(first, rest[-1], rest[:-1])) if rest else copy_stage(first)


@pyasc.kernel
def cast_kernel(x: GlobalAddress, y: GlobalAddress, total: int, tiling: EvenTiling, stage: Stage) -> None:
    addresses, tile = (x.astype(_stored(x.dtype)), y.astype(_stored(y.dtype))), tiling.tile_length
    sink = Sink(pyasc.TPipe(), stage, addresses, (), tile)
    start, stop = even_share(total, tiling.block_length)
    for offset in range(start, stop, tile):
        sink.write(Run(offset, min(tile, stop - offset)))


def _infer(x: TensorSpec, dtype: DType) -> TensorSpec:
    if dtype not in DTYPES:
        raise ValueError(f"the chip cannot convert to {dtype}. Accepted: {', '.join(map(str, DTYPES))}")
    return TensorSpec(x.shape, dtype)


def _tiling(plan: Any, x: TensorSpec, y: TensorSpec, dtype: DType) -> None:
    stage = cast_stage(x.dtype, dtype)
    tile = tile_length(Sink.bytes_per_element(stage, given=0))
    shares = pyasc.tiling.even(x.size, uint8)._replace(tile_length=tile)
    plan.launch(cast_kernel, shares.num_blocks, x, y, x.size, shares, stage)


cast = Operator(
    "Cast",
    inputs=[Input("x", set(DTYPES))],
    outputs=[Output("y")],
    attrs=[Attr("dtype", DType)],
    infer=_infer,
    tiling=_tiling,
    doc="x in another dtype. It rounds to nearest even, also to integers, which saturate; NaN gives 0.",
)

"""SoftmaxFlashV3, and the repair of masked rows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ...ir import ops
from ...ir.dtypes import float32, half, int32, integer
from ...ir.expr import Scalar
from ...ir.memory import Access, per_block
from .. import checks
from ..builder import require
from ..temporaries import on_device
from ..tensors import LocalTensor
from ..vector.arithmetic import FLOATS
from ..vector.elementwise import operands
from ..vector.reducing import reduce
from ..vector.scratch import shifted
from . import temp_sizes
from .calls import flag, high_level
from .lanes import scalar_lanes
from .matrices import column, fill, identity, length, reduce_rows, row_pitch, rows, scratch, spaced, store
from .softmax import (
    MAX,
    OLD_MAX,
    OLD_SUM,
    SUM,
    Rows,
    SoftmaxConfig,
    SoftMaxShapeInfo,
    merge_with_earlier,
    refuse_nz,
    shifted_exp,
)
from .tiling_data import SoftMaxTiling

_PARTS = 8
# Rows of 512 halves are few, so all these fit in one slot.
_LOCAL, _SHIFT, _PARTIAL, _MEAN, _NOW, _OLD_MEAN = (shifted(scratch(4), 8192 * index) for index in range(6))


@dataclass(eq=False)
class SoftMaxParams(SoftMaxShapeInfo):
    """SoftmaxFlashV3's shape, the number of this step from 1, and how much of a row's local means to take out."""

    loop_cnt: Scalar = 1
    split_mean_cnt: Scalar = 8
    alpha: Scalar = 0.9375


def _local_means(x: Access, m: Scalar, k: Scalar) -> None:
    """The device's eight sums are not those of the row's eighths: past 512 columns, it deals them out in eights."""
    later = rows(shifted(x, x.nbytes(512)), k, 8)._replace(group=8, group_stride=x.nbytes(64))
    reduce_rows("sum", (m, _PARTS, 64), _LOCAL, identity, rows(x, k, 64))
    fill((m * _PARTS,), _PARTIAL, 0)
    reduce_rows("sum", (m, _PARTS, (k - 512) // _PARTS), _PARTIAL, identity, later)
    store((m * _PARTS,), _LOCAL, lambda a, b: (a + b) / ops.splat(k // _PARTS, float32), _LOCAL, _PARTIAL)


@high_level("half, with float32 statistics", operands=9)
def SoftmaxFlashV3(
    dst: LocalTensor,
    mean: LocalTensor,
    exp_sum: LocalTensor,
    max: LocalTensor,
    src: LocalTensor,
    exp_max: LocalTensor,
    in_mean: LocalTensor,
    in_exp_sum: LocalTensor,
    in_max: LocalTensor,
    temp_buffer: LocalTensor | None = None,
    tiling: SoftMaxTiling | None = None,
    params: SoftMaxParams | None = None,
    is_update: bool = False,
    *,
    config: SoftmaxConfig | None = None,
) -> None:
    """SoftmaxFlashV2 for scores from which `alpha` times their local means were taken out: it shifts each eighth of a
    row back, and keeps the running `mean`. Rows have no padding, and a multiple of 64 columns, at least 512."""
    operands((half,), dst=dst, src=src)
    params = checks.expect(params, SoftMaxParams, "params")
    call = Rows(dst, src, tiling, params, config=config)
    m, k = call.padded
    require(
        ops.all_of(m % 8 == 0, k % 64 == 0, k >= 512, call.height == m, call.shape[1] == k, params.split_mean_cnt == 8),
        "field-overflow",
        "SoftmaxFlashV3 needs a multiple of 8 rows, a multiple of 64 columns from 512 on, no padding and a "
        "split_mean_cnt of 8, but has {} x {}",
        m,
        k,
    )
    alpha, steps = scalar_lanes(params.alpha, "alpha", float32), scalar_lanes(params.loop_cnt, "loop_cnt", float32)
    gain, eighths, each_row = alpha / (1 - alpha), (m, _PARTS, k // _PARTS), (m,)
    sources = rows(call.src, k, k // _PARTS), column(_SHIFT, _PARTS, 1)

    def over_rows(op: str, result: Access, function: Callable[..., Scalar], *more: Access) -> None:
        reduce_rows(op, eighths, _PARTIAL, function, *sources, *more)
        reduce_rows(op, (m, _PARTS), result, identity, rows(_PARTIAL, _PARTS))

    _local_means(call.src, m, k)
    reduce_rows("sum", (m, _PARTS), _MEAN, lambda local: local / _PARTS, rows(_LOCAL, _PARTS))
    store((m, _PARTS), rows(_SHIFT, _PARTS), lambda a, b: gain * (a - b), column(_MEAN), rows(_LOCAL, _PARTS))
    over_rows("max", MAX, ops.sub)
    fill(each_row, _NOW, 0)
    if flag(is_update, "is_update"):
        call.read(_OLD_MEAN, in_mean, "in_mean")
        call.read(OLD_SUM, in_exp_sum, "in_exp_sum")
        call.read(OLD_MAX, in_max, "in_max")
        store(each_row, _NOW, identity, _MEAN)
        store(each_row, _MEAN, lambda own, old: (own + old * (steps - 1)) / steps, _MEAN, _OLD_MEAN)
        store(each_row, _NOW, lambda own, mean: gain * (own - mean), _NOW, _MEAN)
        store(each_row, OLD_MAX, lambda top, old, mean: top + gain * (old - mean), OLD_MAX, _OLD_MEAN, _MEAN)
        store(each_row, MAX, lambda top, now, old: ops.maximum(top + now, old), MAX, _NOW, OLD_MAX)

    def term(x: Any, shift: Any, now: Any, top: Any) -> Scalar:
        return shifted_exp(x - shift + now, top)

    statistics = column(_NOW, 1, 0), column(MAX, 1, 0)
    over_rows("sum", SUM, term, *statistics)
    store(eighths, rows(call.dst, k, k // _PARTS), term, *sources, *statistics)
    if is_update:
        merge_with_earlier(call, exp_max)
    call.write(mean, "mean", _MEAN)
    call.finish(exp_sum=exp_sum, max=max)
    on_device(temp_buffer, temp_sizes.softmax_flash_v3(m, k, float32.itemsize))


@high_level(FLOATS)
def AdjustSoftMaxRes(
    res: LocalTensor,
    max: LocalTensor,
    from_: Scalar,
    to: Scalar,
    shape_info: SoftMaxShapeInfo,
    is_data_format_nz: bool = False,
    step_size_mode: int = 0,
) -> Scalar:
    """Fills with `to` each row of `res` whose `max` has the bits `from_`, and says whether there was one. With a
    `step_size_mode`, `max` has one element for each row instead of a block."""
    (out,), (top,) = operands(FLOATS, res=res), operands(FLOATS, max=max)
    refuse_nz(is_data_format_nz)
    info, word = checks.expect(shape_info, SoftMaxShapeInfo, "shape_info"), integer(top.dtype.bits, signed=False)
    m, k, found = length(info.src_m, "src_m"), row_pitch(info.src_k, "src_k", out.dtype), scratch(dtype=int32)
    wanted = ops.splat(checks.integer(from_, "from_") & (1 << word.bits) - 1, word)
    step = 1 if flag(step_size_mode, "step_size_mode") else per_block(top.dtype)
    store((m,), found, lambda bits: bits == wanted, spaced(top._replace(dtype=word), step))
    value = scalar_lanes(to, "to", out.dtype)
    store((m, k), rows(out, k), lambda old, hit: ops.select(hit != 0, value, old), rows(out, k), column(found))
    return ops.widen(reduce("max", (m,), ops.operand(0, int32), found)) > 0

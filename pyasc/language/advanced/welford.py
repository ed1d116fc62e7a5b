"""A mean and a variance by Welford's method, for rows too long for UB."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ...ir import ops
from ...ir.dtypes import float32, int32
from ...ir.expr import Expr, Scalar
from ...ir.memory import per_block
from .. import checks
from ..builder import Struct
from ..temporaries import on_device
from ..tensors import LocalTensor
from ..vector.arithmetic import FLOATS
from ..vector.elementwise import operands
from ..vector.scratch import shifted
from . import temp_sizes
from .calls import TEMP, flag, high_level, is_tensor, reuses, with_temp
from .lanes import scalar_lanes
from .matrices import column, fill, identity, move, part_of, reduce_rows, row_pitch, rows, scratch, store
from .normalization import MEAN, VARIANCE, squared_distance


@dataclass(eq=False)
class WelfordUpdateParam(Struct):
    """One row of `ab_length` elements, of which `ab_compute_length` are real. `n_rec` is 1 / i on the i-th call."""

    rn_length: Scalar = 0
    ab_length: Scalar = 0
    ab_compute_length: Scalar = 0
    n_rec: Scalar = 0.0


@dataclass(eq=False)
class WelfordUpdateConfig(Struct):
    """With `is_inplace`, the elements after the real ones are copied from the inputs."""

    is_inplace: bool = False


@dataclass(eq=False)
class WelfordFinalizePara(Struct):
    """Of `ab_length` partial results, the first `head_count_length` cover `head_count` values each and the rest
    `tail_count`; with no tail, all cover `rn_length`. `ab_rec` is 1 / ab_length, and `r_rec` 1 over all the values."""

    rn_length: Scalar = 0
    ab_length: Scalar = 0
    head_count: Scalar = 0
    head_count_length: Scalar = 0
    tail_count: Scalar = 0
    tail_count_length: Scalar = 0
    ab_rec: Scalar = 0.0
    r_rec: Scalar = 0.0


def _statistics(*tensors: Any) -> list[Any]:
    names = "output_mean", "output_variance", "input_mean", "input_variance"
    return operands((float32,), **dict(zip(names, tensors, strict=True)))


@high_level(FLOATS, operands=5)
def WelfordUpdate(
    output_mean: LocalTensor,
    output_variance: LocalTensor,
    input_mean: LocalTensor,
    input_variance: LocalTensor,
    input_x: LocalTensor,
    temp_buffer: LocalTensor | None = None,
    para: WelfordUpdateParam | None = None,
    config: WelfordUpdateConfig | None = None,
    is_reuse_source: bool = False,
) -> None:
    """For each element, mean += (x - mean) * n_rec, and the variance, a sum of squares so far, gains the product of x's
    distances from the old mean and the new one. Both are float32."""
    new_mean, new_sum, mean, old_sum = _statistics(output_mean, output_variance, input_mean, input_variance)
    (x,), para = operands(FLOATS, input_x=input_x), checks.expect(para, WelfordUpdateParam, "para")
    total = row_pitch(para.ab_length, "ab_length", x.dtype)
    count = part_of(para.ab_compute_length, "ab_compute_length", total, "ab_length")
    share = scalar_lanes(para.n_rec, "n_rec", float32)

    def moved(x: Expr, mean: Expr) -> Scalar:
        return mean + (x - mean) * share

    store((count,), new_sum, lambda x, mean, old: old + (x - mean) * (x - moved(x, mean)), x, mean, old_sum)
    store((count,), new_mean, moved, x, mean)
    if flag(checks.expect(config or (), WelfordUpdateConfig, "config").is_inplace, "is_inplace"):
        for new, old in ((new_mean, mean), (new_sum, old_sum)):
            move((total - count,), shifted(new, new.nbytes(count)), shifted(old, old.nbytes(count)))
    lost = reuses(is_reuse_source, x.dtype, "input_x")
    sizes = temp_sizes.welford_update(total, x.dtype.itemsize, bool(lost))
    on_device(temp_buffer, sizes, apart=bool(lost) or ["input_x"], lost=lost)


def _finalize_form(args: Sequence[Any], kwargs: Mapping[str, Any]) -> Sequence[str]:
    counts = ["counts"] * (len(args) > 4 and is_tensor(args[4]) and args[4].dtype is int32)
    names = ["output_mean", "output_variance", "input_mean", "input_variance", *counts]
    return with_temp(args, [*names, TEMP, "para"], len(names))


@high_level((float32,), form=_finalize_form)
def WelfordFinalize(
    output_mean: LocalTensor,
    output_variance: LocalTensor,
    input_mean: LocalTensor,
    input_variance: LocalTensor,
    counts: LocalTensor | None = None,
    temp_buffer: LocalTensor | None = None,
    para: WelfordFinalizePara | None = None,
) -> None:
    """Combines WelfordUpdate's partial results into one mean and one variance, each followed by seven zeros. The int32
    `counts`, or else `para`, says how many values each covers."""
    *outputs, means, sums = _statistics(output_mean, output_variance, input_mean, input_variance)
    para = checks.expect(para, WelfordFinalizePara, "para")
    count, weights = row_pitch(para.ab_length, "ab_length", float32), scratch(4)
    is_even = counts is None and ops.or_(para.tail_count == 0, para.tail_count_length == 0)
    if counts is None:
        head = ops.select(is_even, count, ops.clamp(checks.integer(para.head_count_length, "the head"), 0, count))
        fill((head,), weights, ops.select(is_even, para.rn_length, para.head_count))
        fill((count - head,), shifted(weights, weights.nbytes(head)), para.tail_count)
    else:
        store((count,), weights, identity, *operands((int32,), counts=counts))
    shape, (weights, means, sums) = (1, count), (rows(access, 0) for access in (weights, means, sums))
    ab_rec, r_rec = scalar_lanes(para.ab_rec, "ab_rec", float32), scalar_lanes(para.r_rec, "r_rec", float32)
    reduce_rows("sum", shape, MEAN, lambda c, mean: ops.select(is_even, mean, c * mean), weights, means)
    store((1,), MEAN, lambda total: total * ops.select(is_even, ab_rec, r_rec), MEAN)
    sources = sums, weights, means, column(MEAN)
    reduce_rows("sum", shape, VARIANCE, lambda own, c, *pair: own + c * squared_distance(*pair), *sources)
    store((1,), VARIANCE, lambda total: total * r_rec, VARIANCE)
    for output, result in zip(outputs, (MEAN, VARIANCE), strict=True):
        fill((per_block(float32),), output, 0)
        move((1,), output, result)
    on_device(temp_buffer, temp_sizes.elementwise("WelfordFinalize", count, 4), apart=True)

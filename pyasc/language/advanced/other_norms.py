"""BatchNorm, GroupNorm and DeepNorm. Their shapes come from their tilings, and their variances are biased."""

from __future__ import annotations

from ...ir import ops
from ...ir.dtypes import float32
from ...ir.expr import Expr, Scalar
from ...ir.memory import Access
from ...ir.statements import Shape
from .. import checks
from ..builder import require
from ..temporaries import on_device
from ..tensors import LocalTensor
from ..vector.arithmetic import FLOATS
from ..vector.elementwise import operands
from . import temp_sizes
from .calls import high_level, reuses
from .lanes import scalar_lanes
from .matrices import (
    clear_padding,
    column,
    identity,
    length,
    part_of,
    reduce_rows,
    row_pitch,
    rows,
    scratch,
    store,
    sum_columns,
)
from .normalization import MEAN, VARIANCE, normalize, squared_distance, tiled_shape
from .tiling_data import BatchNormTiling, DeepNormTiling, GroupNormTiling


def _store_normalized(shape: Shape, dst: Access, epsilon: Scalar, *sources: Access) -> None:
    offset = scalar_lanes(epsilon, "epsilon", dst.dtype)

    def normalized(x: Expr, mean: Expr, variance: Expr, gamma: Expr, beta: Expr) -> Scalar:
        return (x - mean) / ops.sqrt(variance + offset) * gamma + beta

    store(shape, dst, normalized, *sources)


def _divide(shape: Shape, totals: Access, count: Scalar) -> None:
    store(shape, totals, lambda total: total / ops.splat(count, float32), totals)


@high_level(FLOATS, operands=6)
def BatchNorm(
    output: LocalTensor,
    output_mean: LocalTensor,
    output_variance: LocalTensor,
    input_x: LocalTensor,
    gamma: LocalTensor,
    beta: LocalTensor,
    temp_buffer: LocalTensor | None = None,
    epsilon: Scalar = None,
    tiling: BatchNormTiling | None = None,
    is_reuse_source: bool = False,
    is_basic_block: bool = False,
) -> None:
    """Normalises each column of [B, S * H], with a mean and a variance for each. `gamma` and `beta` go by row."""
    out, x, weight, bias = operands(FLOATS, output=output, input_x=input_x, gamma=gamma, beta=beta)
    _, *statistics = operands(FLOATS, output=output, output_mean=output_mean, output_variance=output_variance)
    tiling = checks.expect(tiling, BatchNormTiling, "tiling")
    height = length(tiling.original_b_length, "original_b_length")
    width = row_pitch(tiling.mean_var_size, "mean_var_size", x.dtype)
    shape, x, mean, variance = (height, width), rows(x, width), scratch(0), scratch(4)
    sum_columns(shape, mean, identity, x)
    _divide((width,), mean, height)
    sum_columns(shape, variance, squared_distance, x, rows(mean, 0))
    _divide((width,), variance, height)
    sources = x, rows(mean, 0), rows(variance, 0), column(weight), column(bias)
    _store_normalized(shape, rows(out, width), epsilon, *sources)
    for target, values in zip(statistics, (mean, variance), strict=True):
        store((width,), target, identity, values)
    sizes = temp_sizes.batch_norm(height, width, x.dtype.itemsize, is_basic_block is True)
    on_device(temp_buffer, sizes, apart=["gamma", "beta"])


@high_level(FLOATS, operands=6)
def GroupNorm(
    output: LocalTensor,
    output_mean: LocalTensor,
    output_variance: LocalTensor,
    input_x: LocalTensor,
    gamma: LocalTensor,
    beta: LocalTensor,
    temp_buffer: LocalTensor | None = None,
    epsilon: Scalar = None,
    tiling: GroupNormTiling | None = None,
    is_reuse_source: bool = False,
) -> None:
    """Normalises each group of channels of [B, C, H * W], whose rows are padded to 32 bytes. The statistics are
    [B, groups], and `gamma` and `beta` go by channel."""
    out, x, weight, bias = operands(FLOATS, output=output, input_x=input_x, gamma=gamma, beta=beta)
    _, *statistics = operands(FLOATS, output=output, output_mean=output_mean, output_variance=output_variance)
    tiling = checks.expect(tiling, GroupNormTiling, "tiling")
    n, c, g, d = (length(getattr(tiling, name), name) for name in "ncgd")
    require(g * d == c, "field-overflow", "GroupNorm: {} groups of {} channels are not the tiling's {}", g, d, c)
    pitch = row_pitch(tiling.hw_align_size, "hw_align_size", x.dtype)
    width, groups, channels = part_of(tiling.hw, "hw", pitch, "hw_align_size"), n * g, scratch(3)

    def average(result: Access) -> None:
        reduce_rows("sum", (groups, d), result, identity, rows(channels, d))
        _divide((groups,), result, d * width)

    reduce_rows("sum", (n * c, width), channels, identity, rows(x, pitch))
    average(MEAN)
    reduce_rows("sum", (groups, d, width), channels, squared_distance, rows(x, d * pitch, pitch), column(MEAN, 1, 0))
    average(VARIANCE)
    target, source = (rows(access, c * pitch, d * pitch, pitch) for access in (out, x))
    terms = column(MEAN, g, 1, 0), column(VARIANCE, g, 1, 0), column(weight, 0, d, 1), column(bias, 0, d, 1)
    _store_normalized((n, g, d, width), target, epsilon, source, *terms)
    clear_padding(rows(out, pitch), (n * c, pitch), (n * c, width))
    for target, values in zip(statistics, (MEAN, VARIANCE), strict=True):
        store((groups,), target, identity, values)
    lost = reuses(is_reuse_source, x.dtype, "input_x")
    on_device(temp_buffer, temp_sizes.group_norm(n, c, width, g, x.dtype.itemsize, bool(lost)), True, lost)


@high_level(FLOATS, operands=7)
def DeepNorm(
    dst: LocalTensor,
    mean: LocalTensor,
    rstd: LocalTensor,
    src: LocalTensor,
    gx: LocalTensor,
    beta: LocalTensor,
    gamma: LocalTensor,
    temp_buffer: LocalTensor | None = None,
    alpha: Scalar = None,
    epsilon: Scalar = None,
    tiling: DeepNormTiling | None = None,
    is_reuse_source: bool = False,
    is_basic_block: bool = False,
) -> None:
    """LayerNorm of alpha * src + gx, for rows of up to 2040 elements. As on the device, `beta` comes before `gamma`,
    and `rstd` receives the variance."""
    out, x, residual, weight, bias, *statistics = operands(
        FLOATS, dst=dst, src=src, gx=gx, gamma=gamma, beta=beta, mean=mean, rstd=rstd
    )
    height, width, pitch = tiled_shape(checks.expect(tiling, DeepNormTiling, "tiling"), x.dtype)
    shape, total = (height, checks.field(width, "original_h_length", 2040)), rows(scratch(4), pitch)
    factor, offset = scalar_lanes(alpha, "alpha", x.dtype), scalar_lanes(epsilon, "epsilon", x.dtype)
    store(shape, total, lambda a, b: factor * a + b, rows(x, pitch), rows(residual, pitch))
    normalize(shape, rows(out, pitch), total, offset, {"gamma": weight, "beta": bias})
    clear_padding(rows(out, pitch), (height, pitch), shape)
    for target, values in zip(statistics, (MEAN, VARIANCE), strict=True):
        store((height,), target, identity, values)
    lost = reuses(is_reuse_source, x.dtype, "src")
    sizes = temp_sizes.layer_norm(height, pitch, x.dtype.itemsize, bool(lost))
    on_device(temp_buffer, sizes, apart=is_reuse_source is not True, lost=lost)

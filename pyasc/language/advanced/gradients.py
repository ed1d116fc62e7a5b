"""The gradients of SoftMax and LayerNorm."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ...errors import CompileError
from ...ir import ops
from ...ir.dtypes import float32
from ...ir.expr import Expr, Scalar
from .. import checks
from ..builder import Struct
from ..enums import DataFormat
from ..temporaries import on_device
from ..tensors import LocalTensor
from ..vector.arithmetic import FLOATS
from ..vector.elementwise import operands
from . import temp_sizes
from .calls import flag, high_level, reuses
from .lanes import scalar_lanes
from .matrices import clear_padding, column, identity, reduce_rows, rows, scratch, store, sum_columns
from .normalization import tiled_shape
from .softmax import SUM, Rows, SoftMaxShapeInfo, refuse_nz
from .tiling_data import LayerNormGradBetaTiling, LayerNormGradTiling, SoftMaxTiling


@high_level(FLOATS, operands=3)
def SoftmaxGrad(
    dst: LocalTensor,
    grad: LocalTensor,
    src: LocalTensor,
    temp_buffer: LocalTensor | None = None,
    tiling: SoftMaxTiling | None = None,
    is_front: bool = False,
    shape_info: SoftMaxShapeInfo | None = None,
    is_reuse_source: bool = False,
    is_data_format_nz: bool = False,
) -> None:
    """dst = (grad - d) * src, where d is the row's sum of grad * src. With `is_front`, dst gets d itself, a block for
    each row. The shape is as in SoftMax."""
    refuse_nz(is_data_format_nz)
    call = Rows(dst, src, tiling, shape_info)
    slopes = rows(operands(FLOATS, grad=grad, src=src)[0], call.padded[1])
    reduce_rows("sum", call.shape, SUM, ops.mul, slopes, call.src)
    if flag(is_front, "is_front"):
        call.write(dst, "dst", SUM)
    else:
        store(call.shape, call.dst, lambda slope, x, total: (slope - total) * x, slopes, call.src, column(SUM))
        call.finish()
    on_device(temp_buffer, temp_sizes.softmax_grad(*call.padded, src.dtype.itemsize, is_front))


@high_level(FLOATS, operands=3)
def SoftmaxGradFront(
    dst: LocalTensor,
    grad: LocalTensor,
    src: LocalTensor,
    temp_buffer: LocalTensor | None = None,
    tiling: SoftMaxTiling | None = None,
    shape_info: SoftMaxShapeInfo | None = None,
    is_basic_block: bool = False,
    is_data_format_nz: bool = False,
) -> None:
    """`SoftmaxGrad` with `is_front`."""
    SoftmaxGrad(dst, grad, src, temp_buffer, tiling, True, shape_info, False, is_data_format_nz)


@dataclass(eq=False)
class LayerNormGradShapeInfo(Struct):
    """LayerNormGrad's layout, which can only be ND."""

    data_format: DataFormat = DataFormat.ND


@high_level(FLOATS, operands=7)
def LayerNormGrad(
    output_pd_x: LocalTensor,
    res_for_gamma: LocalTensor,
    input_dy: LocalTensor,
    input_x: LocalTensor,
    input_variance: LocalTensor,
    input_mean: LocalTensor,
    input_gamma: LocalTensor,
    temp_buffer: LocalTensor | None = None,
    epsilon: Scalar = None,
    tiling: LayerNormGradTiling | None = None,
    shape_info: LayerNormGradShapeInfo | None = None,
    is_reuse_source: bool = False,
) -> None:
    """The gradient of LayerNorm by its input, and in `res_for_gamma` the normalised input, for `LayerNormGradBeta`."""
    tensors: dict[str, Any] = {"input_variance": input_variance, "input_mean": input_mean, "input_gamma": input_gamma}
    *matrices, variance, mean, gamma = operands(
        FLOATS, output_pd_x=output_pd_x, res_for_gamma=res_for_gamma, input_dy=input_dy, input_x=input_x, **tensors
    )
    if checks.expect(shape_info or (), LayerNormGradShapeInfo, "shape_info").data_format != DataFormat.ND:
        raise CompileError("LayerNormGrad takes only DataFormat.ND")
    height, width, pitch = tiled_shape(checks.expect(tiling, LayerNormGradTiling, "tiling"), gamma.dtype)
    out, normalized, dy, x, result = (rows(access, pitch) for access in (*matrices, scratch(4)))
    shape, count, offset = (height, width), ops.splat(width, float32), scalar_lanes(epsilon, "epsilon", gamma.dtype)
    scale, by_variance, by_mean, spread = map(scratch, range(4))
    mean, gamma = column(mean), rows(gamma, 0)

    def gradient(dy: Expr, gamma: Expr, x: Expr, mean: Expr, r: Expr, a: Expr, b: Expr) -> Scalar:
        return dy * gamma * r + 2 * a * (x - mean) / count + b / count

    store((height,), scale, lambda variance: 1 / ops.sqrt(variance + offset), variance)
    reduce_rows("sum", shape, by_variance, lambda dy, gamma, x, mean: dy * gamma * (x - mean), dy, gamma, x, mean)
    reduce_rows("sum", shape, by_mean, ops.mul, dy, gamma)
    reduce_rows("sum", shape, spread, ops.sub, x, mean)
    store((height,), by_variance, lambda total, r: -0.5 * r * r * r * total, by_variance, scale)
    store((height,), by_mean, lambda p, e, r, a: -r * p - 2 * a / count * e, by_mean, spread, scale, by_variance)
    # Either output may lie over either input, so the gradient waits in scratch.
    store(shape, result, gradient, dy, gamma, x, mean, *map(column, (scale, by_variance, by_mean)))
    store(shape, normalized, lambda x, mean, r: (x - mean) * r, x, mean, column(scale))
    store(shape, out, identity, result)
    for output in (out, normalized):
        clear_padding(output, (height, pitch), shape)
    lost = reuses(is_reuse_source, x.dtype, "input_x", "input_dy")
    on_device(temp_buffer, temp_sizes.layer_norm_grad(height, pitch, x.dtype.itemsize, bool(lost)), lost=lost)


@high_level(FLOATS, operands=4)
def LayerNormGradBeta(
    output_pd_gamma: LocalTensor,
    output_pd_beta: LocalTensor,
    res_for_gamma: LocalTensor,
    input_dy: LocalTensor,
    temp_buffer: LocalTensor | None = None,
    tiling: LayerNormGradBetaTiling | None = None,
    is_reuse_source: bool = False,
) -> None:
    """The sums of input_dy * res_for_gamma and of input_dy over all rows: LayerNorm's gradients by gamma and beta."""
    *outputs, x, dy = operands(
        FLOATS,
        output_pd_gamma=output_pd_gamma,
        output_pd_beta=output_pd_beta,
        res_for_gamma=res_for_gamma,
        input_dy=input_dy,
    )
    height, width, pitch = tiled_shape(checks.expect(tiling, LayerNormGradBetaTiling, "tiling"), x.dtype)
    sums = scratch(0), scratch(4)
    sum_columns((height, width), sums[0], ops.mul, rows(dy, pitch), rows(x, pitch))
    sum_columns((height, width), sums[1], identity, rows(dy, pitch))
    for output, total in zip(outputs, sums, strict=True):
        store((width,), output, identity, total)
        clear_padding(rows(output, pitch), (1, pitch), (1, width))
    lost = reuses(is_reuse_source, x.dtype, "res_for_gamma")
    on_device(temp_buffer, temp_sizes.layer_norm_grad_beta(height, pitch, x.dtype.itemsize), lost=lost)

"""RmsNorm and LayerNorm, over the last axis."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ...errors import CompileError
from ...ir import ops
from ...ir.dtypes import DType, float32
from ...ir.expr import Expr, Scalar
from ...ir.memory import Access
from ...ir.statements import Shape
from .. import checks
from ..builder import Struct
from ..tensors import LocalTensor, in_ub
from ..vector.arithmetic import FLOATS
from ..vector.elementwise import operands
from .calls import TEMP, high_level, with_temp
from .lanes import scalar_lanes
from .matrices import clear_padding, column, identity, length, part_of, reduce_rows, row_pitch, rows, scratch, store
from .tiling_data import LayerNormTiling, RmsNormTiling

_MEAN, _VARIANCE, _SCALE = map(scratch, range(3))


@dataclass(eq=False)
class LayerNormPara(Struct):
    """`a_length` rows of `r_length` elements, `r_length_with_padding` apart."""

    a_length: Scalar = 0
    r_length: Scalar = 0
    r_length_with_padding: Scalar = 0


@dataclass(eq=False)
class LayerNormConfig(Struct):
    """Drops terms from the form of LayerNorm that takes a `LayerNormPara`."""

    is_no_beta: bool = False
    is_no_gamma: bool = False


def _tiled_shape(tiling: RmsNormTiling | LayerNormTiling, dtype: DType) -> tuple[Scalar, Scalar, Scalar]:
    """The rows, their real length and their pitch."""
    pitch = row_pitch(tiling.h_length, "h_length", dtype)
    real = part_of(tiling.original_h_length, "original_h_length", pitch, "h_length")
    height = length(tiling.b_length, "b_length") * length(tiling.s_length, "s_length")
    return ops.select(pitch > 0, height, 0), ops.select(real > 0, real, pitch), pitch


@high_level(FLOATS, operands=3)
def RmsNorm(
    dst: LocalTensor,
    src: LocalTensor,
    gamma: LocalTensor,
    epsilon: Scalar,
    tiling: RmsNormTiling,
    temp_buffer: LocalTensor | None = None,
    basic_block: bool = False,
) -> None:
    """For each row x, dst = x * gamma / sqrt(mean(x**2) + epsilon). The shape comes from the tiling."""
    out, x, weight = operands(FLOATS, dst=dst, src=src, gamma=gamma)
    height, width, pitch = _tiled_shape(checks.expect(tiling, RmsNormTiling, "tiling"), src.dtype)
    given = ops.cast(checks.scalar(tiling.reciprocal_of_h_length, "reciprocal_of_h_length"), float32)
    reciprocal = ops.splat(ops.select(given != 0, given, ops.div(1, width)), float32)
    offset = scalar_lanes(epsilon, "epsilon", src.dtype)
    reduce_rows("sum", (height, width), _SCALE, lambda x: x * x, rows(x, pitch))
    store((height,), _SCALE, lambda total: 1 / ops.sqrt(total * reciprocal + offset), _SCALE)
    store(
        (height, width),
        rows(out, pitch),
        lambda x, scale, weight: x * scale * weight,
        rows(x, pitch),
        column(_SCALE),
        rows(weight, 0),
    )
    clear_padding(rows(out, pitch), (height, pitch), (height, width))


def _layer_norm_form(args: Sequence[Any], kwargs: Mapping[str, Any]) -> Sequence[str]:
    if "para" in kwargs or any(isinstance(arg, LayerNormPara) for arg in args):
        names = ["output_rstd", "input_x", "gamma", "beta", "epsilon", TEMP, "para", "tiling", "config"]
    else:
        names = ["output_variance", "input_x", "gamma", "beta", TEMP, "epsilon", "tiling"]
    return with_temp(args, ["output", "output_mean", *names], 6)


@high_level(FLOATS, form=_layer_norm_form)
def LayerNorm(
    output: LocalTensor,
    output_mean: LocalTensor,
    output_variance: Any = None,
    input_x: Any = None,
    gamma: Any = None,
    beta: Any = None,
    temp_buffer: LocalTensor | None = None,
    epsilon: Scalar = None,
    tiling: LayerNormTiling | None = None,
    *,
    output_rstd: Any = None,
    para: LayerNormPara | None = None,
    config: LayerNormConfig | None = None,
) -> None:
    """For each row x, output = (x - mean) / sqrt(variance + epsilon) * gamma + beta, with the biased variance and one
    element of each statistic for each row. The shape comes from the tiling.

    `LayerNorm(output, output_mean, output_rstd, input_x, gamma, beta, epsilon, para, tiling, config)` takes the shape
    from `para`, and gives the mean and 1 / sqrt(variance + epsilon) as float32."""
    out, x = operands(FLOATS, output=output, input_x=input_x)
    if para is None:
        _, mean, spread, *affine = operands(
            FLOATS, input_x=input_x, output_mean=output_mean, output_variance=output_variance, gamma=gamma, beta=beta
        )
        height, width, pitch = _tiled_shape(checks.expect(tiling, LayerNormTiling, "tiling"), x.dtype)
        terms = {access.name: access for access in affine}
    else:
        mean, spread = operands((float32,), output_mean=output_mean, output_rstd=output_rstd)
        checks.expect(para, LayerNormPara, "para")
        pitch = row_pitch(para.r_length_with_padding, "r_length_with_padding", x.dtype)
        width = part_of(para.r_length, "r_length", pitch, "r_length_with_padding")
        height = ops.select(width > 0, length(para.a_length, "a_length"), 0)
        terms = _chosen_terms(config, x.dtype, gamma=gamma, beta=beta)
    offset = scalar_lanes(epsilon, "epsilon", mean.dtype)
    _normalize((height, width), rows(out, pitch), rows(x, pitch), offset, terms)
    clear_padding(rows(out, pitch), (height, pitch), (height, width))
    store((height,), mean, identity, _MEAN)
    store((height,), spread, identity, _VARIANCE if para is None else _SCALE)


def _chosen_terms(config: LayerNormConfig | None, dtype: DType, **tensors: Any) -> dict[str, Access]:
    config = LayerNormConfig() if config is None else checks.expect(config, LayerNormConfig, "config")
    terms = {
        name: in_ub(tensor, name)
        for name, tensor in tensors.items()
        if not checks.constant(getattr(config, f"is_no_{name}"), f"is_no_{name}")
    }
    for name, access in terms.items():
        if access.dtype not in (dtype, float32):
            raise CompileError(f"LayerNorm: {name} is {access.dtype}, but must be float32 or input_x's dtype")
    return terms


def _normalize(shape: Shape, dst: Access, src: Access, epsilon: Scalar, terms: dict[str, Access]) -> None:
    def normalized(x: Expr, mean: Expr, scale: Expr, *factors: Expr) -> Scalar:
        value = (x - mean) * scale
        for name, factor in zip(terms, factors, strict=True):
            value = value * factor if name == "gamma" else value + factor
        return value

    each_row, width = shape[:1], ops.splat(shape[1], float32)
    reduce_rows("sum", shape, _MEAN, identity, src)
    store(each_row, _MEAN, lambda total: total / width, _MEAN)
    reduce_rows("sum", shape, _VARIANCE, lambda x, mean: (x - mean) * (x - mean), src, column(_MEAN))
    store(each_row, _VARIANCE, lambda total: total / width, _VARIANCE)
    store(each_row, _SCALE, lambda variance: 1 / ops.sqrt(variance + epsilon), _VARIANCE)
    store(shape, dst, normalized, src, column(_MEAN), column(_SCALE), *[rows(term, 0) for term in terms.values()])

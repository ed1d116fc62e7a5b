"""RmsNorm, LayerNorm and Normalize, over the last axis."""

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
from ..builder import Struct, instruction_name
from ..temporaries import Sizes, on_device
from ..tensors import LocalTensor, in_ub
from ..vector.arithmetic import FLOATS
from ..vector.elementwise import operands
from . import temp_sizes
from .calls import TEMP, high_level, reuses, with_temp
from .lanes import scalar_lanes
from .matrices import clear_padding, column, identity, length, part_of, reduce_rows, row_pitch, rows, scratch, store
from .reductions import ReducePattern
from .tiling_data import LayerNormTiling, RmsNormTiling

MEAN, VARIANCE, SCALE = map(scratch, range(3))


@dataclass(eq=False)
class LayerNormPara(Struct):
    """`a_length` rows of `r_length` elements, `r_length_with_padding` apart."""

    a_length: Scalar = 0
    r_length: Scalar = 0
    r_length_with_padding: Scalar = 0


@dataclass(eq=False)
class LayerNormConfig(Struct):
    """Drops terms from the form of LayerNorm that takes a `LayerNormPara`. A2 and A3 have no use for the last two."""

    is_no_beta: bool = False
    is_no_gamma: bool = False
    is_only_output: bool = False
    is_output_rstd: bool = True


@dataclass(eq=False)
class NormalizePara(LayerNormPara):
    """`a_length` rows of `r_length` elements, `r_length_with_padding` apart."""


@dataclass(eq=False)
class NormalizeConfig(Struct):
    """Drops terms from Normalize. The other fields change nothing on A2 and A3."""

    reduce_pattern: ReducePattern = ReducePattern.AR
    a_length: int = -1
    is_no_beta: bool = False
    is_no_gamma: bool = False
    is_only_output: bool = False


def tiled_shape(tiling: Any, dtype: DType) -> tuple[Scalar, Scalar, Scalar]:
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
    tiling = checks.expect(tiling, RmsNormTiling, "tiling")
    height, width, pitch = tiled_shape(tiling, src.dtype)
    given = ops.cast(checks.scalar(tiling.reciprocal_of_h_length, "reciprocal_of_h_length"), float32)
    reciprocal = ops.splat(ops.select(given != 0, given, ops.div(1, width)), float32)
    offset = scalar_lanes(epsilon, "epsilon", src.dtype)
    reduce_rows("sum", (height, width), SCALE, lambda x: x * x, rows(x, pitch))
    store((height,), SCALE, lambda total: 1 / ops.sqrt(total * reciprocal + offset), SCALE)
    store(
        (height, width),
        rows(out, pitch),
        lambda x, scale, weight: x * scale * weight,
        rows(x, pitch),
        column(SCALE),
        rows(weight, 0),
    )
    clear_padding(rows(out, pitch), (height, pitch), (height, width))
    on_device(temp_buffer, temp_sizes.rms_norm(height, pitch, x.dtype.itemsize), apart=["gamma"])


def _layer_norm_form(args: Sequence[Any], kwargs: Mapping[str, Any]) -> Sequence[str]:
    if "para" in kwargs or any(
        isinstance(arg, LayerNormPara) or (checks.is_braces(arg) and len(arg) == 3) for arg in args
    ):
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
    is_reuse_source: bool = False,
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
        height, width, pitch = tiled_shape(checks.expect(tiling, LayerNormTiling, "tiling"), x.dtype)
        terms = {access.name: access for access in affine}
    else:
        mean, spread = operands((float32,), output_mean=output_mean, output_rstd=output_rstd)
        height, width, pitch = _para_shape(checks.expect(para, LayerNormPara, "para"), x.dtype)
        terms = _chosen_terms(checks.expect(config or (), LayerNormConfig, "config"), x.dtype, gamma=gamma, beta=beta)
    offset = scalar_lanes(epsilon, "epsilon", mean.dtype)
    normalize((height, width), rows(out, pitch), rows(x, pitch), offset, terms)
    clear_padding(rows(out, pitch), (height, pitch), (height, width))
    store((height,), mean, identity, MEAN)
    store((height,), spread, identity, VARIANCE if para is None else SCALE)
    if para is None:
        lost = reuses(is_reuse_source, x.dtype, "input_x")
        on_device(temp_buffer, temp_sizes.layer_norm(height, pitch, x.dtype.itemsize, bool(lost)), terms, lost)
    else:
        on_device(temp_buffer, _normalize_sizes(height, width, x.dtype, terms, True), apart=True)


@high_level(FLOATS, operands=7)
def Normalize(
    output: LocalTensor,
    output_rstd: LocalTensor,
    input_mean: LocalTensor,
    input_variance: LocalTensor,
    input_x: LocalTensor,
    gamma: Any,
    beta: Any,
    temp_buffer: LocalTensor | None = None,
    epsilon: Scalar = None,
    para: NormalizePara | None = None,
    config: NormalizeConfig | None = None,
) -> None:
    """LayerNorm's second form, with each row's float32 mean and variance given."""
    out, x = operands(FLOATS, output=output, input_x=input_x)
    rstd, mean, variance = operands(
        (float32,), output_rstd=output_rstd, input_mean=input_mean, input_variance=input_variance
    )
    height, width, pitch = _para_shape(checks.expect(para, NormalizePara, "para"), x.dtype)
    terms = _chosen_terms(checks.expect(config or (), NormalizeConfig, "config"), x.dtype, gamma=gamma, beta=beta)
    offset = scalar_lanes(epsilon, "epsilon", float32)
    _scale_rows((height, width), rows(out, pitch), rows(x, pitch), mean, variance, offset, terms)
    clear_padding(rows(out, pitch), (height, pitch), (height, width))
    store((height,), rstd, identity, SCALE)
    on_device(temp_buffer, _normalize_sizes(height, width, x.dtype, terms, False), apart=True)


def _para_shape(para: LayerNormPara, dtype: DType) -> tuple[Scalar, Scalar, Scalar]:
    pitch = row_pitch(para.r_length_with_padding, "r_length_with_padding", dtype)
    width = part_of(para.r_length, "r_length", pitch, "r_length_with_padding")
    return ops.select(width > 0, length(para.a_length, "a_length"), 0), width, pitch


def _normalize_sizes(height: Scalar, width: Scalar, dtype: DType, terms: dict[str, Access], finds: bool) -> Sizes:
    gamma = next((term.dtype for term in terms.values()), dtype)
    return temp_sizes.normalize(height, width, dtype.itemsize, gamma.itemsize, finds)


def _chosen_terms(config: Any, dtype: DType, **tensors: Any) -> dict[str, Access]:
    terms = {
        name: in_ub(tensor, name)
        for name, tensor in tensors.items()
        if not checks.constant(getattr(config, f"is_no_{name}"), f"is_no_{name}")
    }
    for name, access in terms.items():
        if access.dtype not in (dtype, float32):
            raise CompileError(
                f"{instruction_name()}: {name} is {access.dtype}, but must be float32 or input_x's dtype"
            )
    return terms


def normalize(shape: Shape, dst: Access, src: Access, epsilon: Scalar, terms: dict[str, Access]) -> None:
    """Leaves each row's statistics in MEAN, VARIANCE and SCALE."""
    each_row, width = shape[:1], ops.splat(shape[1], float32)
    reduce_rows("sum", shape, MEAN, identity, src)
    store(each_row, MEAN, lambda total: total / width, MEAN)
    reduce_rows("sum", shape, VARIANCE, squared_distance, src, column(MEAN))
    store(each_row, VARIANCE, lambda total: total / width, VARIANCE)
    _scale_rows(shape, dst, src, MEAN, VARIANCE, epsilon, terms)


def squared_distance(x: Expr, mean: Expr) -> Scalar:
    return (x - mean) * (x - mean)


def _scale_rows(
    shape: Shape, dst: Access, src: Access, mean: Access, variance: Access, epsilon: Scalar, terms: dict[str, Access]
) -> None:
    def normalized(x: Expr, mean: Expr, scale: Expr, *factors: Expr) -> Scalar:
        value = (x - mean) * scale
        for name, factor in zip(terms, factors, strict=True):
            value = value * factor if name == "gamma" else value + factor
        return value

    store(shape[:1], SCALE, lambda variance: 1 / ops.sqrt(variance + epsilon), variance)
    store(shape, dst, normalized, src, column(mean), column(SCALE), *[rows(term, 0) for term in terms.values()])

"""Instructions of several steps. None is a fused multiply-add: every step is rounded."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ...ir import ops
from ...ir.dtypes import DType, float16, float32, int8, int16, int32, uint8
from ...ir.expr import Expr, Scalar
from ..builder import instruction
from ..enums import RoundMode
from ..tensors import LocalTensor
from .arithmetic import relu
from .conversion import converted
from .dequantize import half_scale
from .elementwise import Binary, define, describe_pairs, pair_of, renamed, scalar_operand
from .forms import map_lanes
from .params import BinaryRepeatParams, Tail, UnaryRepeatParams
from .saturation import add

_ALIKE = ((float16, float16), (float32, float32))
_WIDENING = (*_ALIKE, (float16, float32))
_NARROWING = ((float32, float16), (float16, int8), (int16, int8))


def _composite(
    name: str,
    function: Callable[[Expr, Expr, Any], Scalar],
    pairs: Sequence[tuple[DType, DType]],
    doc: str,
    reads_dst: bool = False,
) -> Binary:
    """`function` takes both sources, then dst's old value if it `reads_dst`, and otherwise dst's type."""

    def body(
        dst: LocalTensor,
        src0: LocalTensor,
        src1: LocalTensor,
        count: Any = None,
        repeat_times: Scalar = None,
        repeat_params: BinaryRepeatParams | None = None,
        is_set_mask: bool = True,
        *,
        mask: Any = None,
    ) -> None:
        tail = Tail(count, mask, repeat_times, repeat_params, is_set_mask)
        selection, accesses = tail.resolve(pair_of(pairs, dst, src0=src0, src1=src1))
        if reads_dst:
            map_lanes(selection, function, *accesses, accesses[0])
        else:
            map_lanes(selection, lambda a, b: function(a, b, dst.dtype), *accesses)

    return define(body, name, describe_pairs(pairs), doc)  # type: ignore[no-any-return]


def _accumulate(a: Expr, b: Expr, total: Expr) -> Scalar:
    return ops.cast(a, total.dtype) * ops.cast(b, total.dtype) + total


def _relu_cast(operation: Callable[[Scalar, Scalar], Scalar]) -> Callable[[Expr, Expr, DType], Scalar]:
    def apply(a: Expr, b: Expr, dtype: DType) -> Scalar:
        value = operation(*[ops.cast(x, int32) if x.dtype is int16 else x for x in (a, b)])
        return converted(ops.select(value > 0, value, 0), dtype, RoundMode.CAST_RINT)

    return apply


def _add_deq_relu(a: Expr, b: Expr, dtype: DType) -> Scalar:
    return relu(ops.cast(ops.cast(add(a, b), float32) * half_scale(float32), dtype))


@instruction("V", describe_pairs(_WIDENING))
def Axpy(
    dst: LocalTensor,
    src: LocalTensor,
    scalar: Scalar,
    count: Any = None,
    repeat_times: Scalar = None,
    repeat_params: UnaryRepeatParams | None = None,
    is_set_mask: bool = True,
    *,
    mask: Any = None,
) -> None:
    """dst = src * scalar + dst. The scalar is rounded to src's type, and the product to dst's."""
    tail = Tail(count, mask, repeat_times, repeat_params, is_set_mask)
    selection, (target, source) = tail.resolve(pair_of(_WIDENING, dst, src=src))
    factor = scalar_operand(scalar, "scalar", src.dtype)
    map_lanes(selection, lambda x, total: _accumulate(x, factor, total), target, source, target)


MulAddDst = _composite(
    "MulAddDst",
    _accumulate,
    _WIDENING,
    "dst = src0 * src1 + dst, with the product rounded to dst's type.",
    reads_dst=True,
)
FusedMulAdd = _composite(
    "FusedMulAdd",
    lambda a, b, old: a * old + b,
    _ALIKE,
    "dst = src0 * dst + src1. Despite the name, the product is rounded.",
    reads_dst=True,
)
FusedMulAddRelu = _composite(
    "FusedMulAddRelu",
    lambda a, b, old: relu(a * old + b),
    _ALIKE,
    "dst = Relu(src0 * dst + src1), with the product rounded.",
    reads_dst=True,
)
MulAddRelu = renamed(FusedMulAddRelu, "MulAddRelu")
MulCast = _composite(
    "MulCast",
    lambda a, b, dtype: converted(a * b, dtype, RoundMode.CAST_RINT),
    ((float16, int8), (float16, uint8)),
    "The half product, rounded to nearest even and clamped.",
)
AddReluCast = _composite(
    "AddReluCast",
    _relu_cast(ops.add),
    _NARROWING,
    "Relu(src0 + src1), rounded to nearest even. int16 does not wrap, int8 clamps, NaN gives 0.",
)
SubReluCast = _composite("SubReluCast", _relu_cast(ops.sub), _NARROWING, "Relu(src0 - src1), as in `AddReluCast`.")
AddDeqRelu = _composite(
    "AddDeqRelu",
    _add_deq_relu,
    ((int32, float16),),
    "Relu((src0 + src1) * scale), multiplied in float32 by the `SetDeqScale` value.",
)

"""Logic and shifts."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ...errors import CompileError
from ...ir import ops
from ...ir.dtypes import int16, int32, uint16, uint32
from ...ir.expr import Expr, Scalar
from .. import checks
from ..builder import instruction, instruction_name
from ..dialects import cpp_order
from ..tensors import LocalTensor
from .elementwise import Binary, define, map_with_scalar, operands, unary
from .forms import map_lanes
from .params import BinaryRepeatParams, Tail, UnaryRepeatParams

_WORDS = (int16, uint16)
_INTEGERS = (*_WORDS, int32, uint32)


def _logic(name: str, function: Callable[[Expr, Expr], Scalar], symbol: str) -> Binary:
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
        accesses = operands(_INTEGERS if tail.is_counted else _WORDS, dst=dst, src0=src0, src1=src1)
        if dst.dtype not in _WORDS:
            accesses = [access._replace(dtype=uint16) for access in accesses]
        selection, accesses = tail.resolve(accesses)
        map_lanes(selection, function, *accesses)

    return define(
        body,
        name,
        _WORDS,
        f"dst = src0 {symbol} src1. The count form also takes int32 and uint32, but "  # type: ignore[no-any-return]
        "still counts 16-bit units: pass twice the number of elements.",
    )


And, Or = _logic("And", ops.and_, "&"), _logic("Or", ops.or_, "|")
Not = unary("Not", lambda x: ~x, _WORDS, "dst = ~src.")


def _shift(function: Callable[[Expr, Expr], Scalar], dst: Any, src: Any, scalar: Any, tail: Tail) -> None:
    accesses = operands(_INTEGERS, dst=dst, src=src)
    if isinstance(scalar, LocalTensor):
        raise CompileError(f"{instruction_name()} by a tensor is not on A2/A3: the amount must be a scalar")
    map_with_scalar(function, accesses, checks.field(scalar, "the shift amount", dst.dtype.bits), tail)


@instruction("V", _INTEGERS)
def ShiftLeft(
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
    """dst = src << scalar, by 0 up to the full width. Bits move into and past the sign bit."""
    _shift(ops.shl, dst, src, scalar, Tail(count, mask, repeat_times, repeat_params, is_set_mask))


@instruction("V", _INTEGERS)
@cpp_order(is_set_mask="round_en")
def ShiftRight(
    dst: LocalTensor,
    src: LocalTensor,
    scalar: Scalar,
    count: Any = None,
    repeat_times: Scalar = None,
    repeat_params: UnaryRepeatParams | None = None,
    is_set_mask: bool = True,
    *,
    mask: Any = None,
    round_en: bool = False,
) -> None:
    """dst = src >> scalar, by 0 up to the full width: arithmetic for signed types, and logical for unsigned ones.
    With `round_en`, signed types add the last bit shifted out."""
    rounds = ops.truth(checks.scalar(round_en, "round_en"))

    def shift(x: Expr, amount: Expr) -> Scalar:
        if rounds is False or x.dtype.kind == "u":
            return x >> amount
        return (x >> amount) + ops.select(ops.and_(rounds, amount > 0), (x >> (amount - 1)) & 1, 0)

    _shift(shift, dst, src, scalar, Tail(count, mask, repeat_times, repeat_params, is_set_mask))

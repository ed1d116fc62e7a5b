"""Makes a high-level element-wise instruction out of an expression. Each call is one contiguous map."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ...ir import ops
from ...ir.dtypes import HALVES, DType, float32
from ...ir.expr import Expr, Scalar
from ...ir.memory import Access
from .. import checks
from ..builder import instruction_name
from ..temporaries import NONE, Sizes, on_device
from ..tensors import LocalTensor
from ..vector.arithmetic import FLOATS
from ..vector.elementwise import operands, scalar_operand
from ..vector.forms import counted, dense, lanes_per_repeat, map_lanes
from . import temp_sizes
from .calls import Instruction, high_level, reuses

_IN_PLACE = ("Round", "Trunc", "Gelu", "FasterGelu", "FasterGeluV2")
_REUSING = ("Sin", "Cos", "Exp", "Lgamma", "Digamma")


def widened(value: Expr) -> Scalar:
    return ops.cast(value, float32) if value.dtype in HALVES else value


def rounding_once(function: Callable[..., Scalar], dtype: DType) -> Callable[..., Scalar]:
    """`function` with its 16-bit floats computed in float32."""
    return lambda *values: ops.cast(function(*map(widened, values)), dtype)


def scalar_lanes(value: Any, name: str, dtype: DType) -> Scalar:
    """A scalar operand, rounded to `dtype`, as `rounding_once` computes with it."""
    return widened(scalar_operand(value, name, dtype))


def map_count(count: Any, function: Callable[..., Scalar], accesses: Sequence[Access]) -> None:
    """Stores `function` of the other accesses in the first."""
    lanes = lanes_per_repeat(*[access.dtype for access in accesses])
    map_lanes(
        counted(count, lanes),
        rounding_once(function, accesses[0].dtype),
        *[dense(access, lanes) for access in accesses],
    )


def apply(
    function: Callable[..., Scalar],
    count: Any,
    dst: LocalTensor,
    dtypes: Sequence[DType] = FLOATS,
    temp: LocalTensor | None = None,
    reuse: bool = False,
    sizes: Callable[[Scalar], Sizes] | None = None,
    **sources: Any,
) -> None:
    """Maps `count` elements, or as many as the first source has. `sizes` is for a call that no table has."""
    accesses = operands(dtypes, dst=dst, **sources)
    count = next(iter(sources.values())).GetSize() if count is None else count
    map_count(count, function, accesses)
    as_on_device(count, dst.dtype, temp, reuse, sizes)


def as_on_device(
    count: Any, dtype: DType, temp: LocalTensor | None, reuse: bool, sizes: Callable[[Scalar], Sizes] | None = None
) -> None:
    """The rules of an element-wise call, by its name."""
    name, count = instruction_name(), checks.integer(count, "count")
    lost = reuses(reuse, dtype, "src") if name in _REUSING else ()
    if temp is not None:
        needed = sizes(count) if sizes else temp_sizes.elementwise(name, count, dtype.itemsize, bool(lost))
    on_device(temp, NONE if temp is None else needed, name not in _IN_PLACE, lost)


def unary(name: str, function: Callable[[Expr], Scalar], doc: str) -> Instruction:
    @high_level(FLOATS, name=name, doc=doc)
    def body(
        dst: LocalTensor,
        src: LocalTensor,
        count: Scalar = None,
        temp_buffer: LocalTensor | None = None,
        is_reuse_source: bool = False,
    ) -> None:
        apply(function, count, dst, temp=temp_buffer, reuse=is_reuse_source, src=src)

    return body

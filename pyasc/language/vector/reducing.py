"""What the reductions share."""

from __future__ import annotations

from collections.abc import Callable

from ...ir import ops
from ...ir.dtypes import DType, float16, int32
from ...ir.expr import Expr, Scalar, same
from ...ir.linear import bounds_of
from ...ir.memory import Access
from ...ir.statements import Reduce, Shape
from ..builder import Register, emit
from . import saturation
from .forms import Selection, lanes_per_repeat, rectangles
from .scratch import MAX_ROWS, VALUES, private, shifted

NO_INDEX = int32.limits[1]

# The result registers are kept only in kernels that read them.
READS_RESULTS = "the result registers of reductions"
LAST_SUM, LAST_EXTREME, LAST_INDEX = Register("last_sum", 0.0), Register("last_extreme", 0.0), Register("last_index", 0)


def reduce(
    op: str, shape: Shape, value: Expr, *sources: Access, dst: Access | None = None, where: Scalar = True
) -> Scalar:
    """Emits a `Reduce` that obeys the FLOAT saturation switch. Without `dst`, returns its result."""

    def run(op: str, enabled: Scalar) -> Scalar:
        statement = Reduce(op, (ops.select(enabled, shape[0], 0), *shape[1:]), value, sources, dst, where)
        return None if enabled is False else emit(statement, None if dst else value.dtype)

    saturates = saturation.FLOAT.get() if value.dtype is float16 else False
    if op != "sum" and saturates is not False:
        value, saturates = saturation.float_result(value), False
    saturated, plain = run("saturating_sum", saturates), run(op, ops.not_(saturates))
    return None if dst else ops.select(saturates, saturated, plain)


def index_if(element: Expr, extreme: Expr, index: Scalar) -> Scalar:
    """Lanes whose minimum is the index of the first extreme element, or of the first NaN."""
    element = saturation.float_result(element)
    return ops.select((element == extreme) | (element != element), index, NO_INDEX)


def reduce_repeats(op: str, selection: Selection, src: Access, dtype: DType, value: Callable[[Scalar], Expr]) -> Scalar:
    """Reduces `value(repeat)` within each repeat, then those results a repeat's worth at a time until one is left."""
    size, lanes = dtype.itemsize, lanes_per_repeat(dtype)
    results, total = private(VALUES, dtype, size), 0
    for part in rectangles(selection, [src, results]):
        reduce(
            op,
            (part.rows, part.count),
            value(ops.position(-2) + part.first),
            part.accesses[0],
            dst=part.accesses[1],
            where=part.where,
        )
        total += ops.select(part.count > 0, part.rows, 0)
    total, element = ops.clamp(total, 0, MAX_ROWS), ops.operand(0, dtype)
    while op == "sum" and bounds_of(total)[1] > lanes:
        groups = results._replace(strides=(lanes * size,))
        reduce(op, (total // lanes, lanes), element, groups, dst=results)
        if not same(total % lanes, 0):
            reduce(
                op,
                (1, total % lanes),
                element,
                shifted(groups, total // lanes * lanes * size),
                dst=shifted(results, total // lanes * size),
            )
        total = (total + lanes - 1) // lanes
    return reduce(op, (total,), element, results._replace(strides=()))

"""Reduces many short rows at once, so that each shuffle of a reduction's tree serves them all."""

from __future__ import annotations

from collections.abc import Sequence

from ...chip.table import REPEAT_BYTES
from ...ir import ops
from ...ir.expr import Scalar
from ...ir.statements import REDUCTIONS, Reduce
from ..llvm.builder import Value
from . import instructions
from .accumulators import Unordered
from .context import Context
from .cursors import Cursor, Lanes
from .lanes import LaneValues

ROWS = 8


def can_interleave(reduce: Reduce) -> Scalar:
    """Whether rows may be read in groups before their results are written."""
    count, dst = reduce.shape[-1], reduce.dst
    if dst is None or reduce.where is not True or not ops.is_plain(count) or count < ROWS or count.bit_count() > 1:
        return False
    if dst.nbytes(count) > REPEAT_BYTES or any(1 < source.group < ROWS for source in reduce.sources):
        return False
    conditions = []
    for source in (source for source in reduce.sources if source.span.space is dst.span.space):
        gap = source.span.address - dst.span.address
        behind = [ROWS * dst.strides[-1] <= source.strides[-1], *[a <= b for a, b in zip(dst.strides, source.strides)]]
        apart = ops.or_(gap >= dst.extent((*reduce.shape[:-1], 1)), -gap >= source.extent(reduce.shape))
        conditions.append(ops.or_(apart, ops.all_of(gap >= 0, dst.strides[-1] >= dst.dtype.itemsize, *behind)))
    return ops.all_of(*conditions)


def reduce_rows(context: Context, reduce: Reduce, sources: Sequence[Cursor], dst: Value, row: Sequence[Value]) -> None:
    """Of ROWS rows, from this one on."""
    assert reduce.dst
    fn, dtype, count = context.fn, reduce.value.dtype, reduce.shape[-1]
    values, total = LaneValues(context, [reduce.value], ROWS), Unordered(context, reduce.op, dtype, ROWS)
    values.loads, values.row = sources, row
    rows = []
    for place in range(ROWS):
        computed = values.compute([Lanes(fn.value(first), ROWS, row=place) for first in range(0, count, ROWS)])
        vectors = [vector for _, (vector,) in computed]
        while len(vectors) > 1 and not REDUCTIONS[reduce.op].ordered:
            vectors = [total.combine(a, b) for a, b in zip(vectors[::2], vectors[1::2])]
        rows += vectors
    results = total.trees(rows, ROWS)
    if REDUCTIONS[reduce.op].ordered:
        results = total.combine(instructions.constant(fn, total.identity, ROWS), results)
    pitch = context.scalar(reduce.dst.strides[-1])
    with fn.if_else(pitch.eq(dtype.itemsize), likely=True) as otherwise:
        fn.store(results, dst)
        otherwise()
        for place in range(ROWS):
            fn.store(fn.extract(results, place), dst + pitch * place)

"""`Reduce`."""

from __future__ import annotations

import functools

import numpy as np

from ...chip.table import REPEAT_BYTES
from ...ir import ops
from ...ir.dtypes import HALVES, DType, float32
from ...ir.evaluate import evaluate
from ...ir.statements import REDUCTIONS, Reduce
from . import origins
from .core import Core, empty_result, execute
from .formulas import combiner
from .lanes import Lanes, in_order
from .memory import Array
from .region import Region, spread
from .unwritten import tracks_unwritten


@functools.cache
def identity(op: str, dtype: DType) -> Array:
    return evaluate(ops.const(REDUCTIONS[op].identity(dtype), dtype), {})


@empty_result.register
def _nothing(statement: Reduce, core: Core) -> Array:
    return identity(statement.op, ops.dtype_of(statement.value))


def reduce_rows(op: str, dtype: DType, values: Array, where: Array) -> Array:
    """The last axis is kept, with length 1."""
    combine, neutral = combiner(REDUCTIONS[op].combine, dtype), identity(op, dtype)
    if op in ("max", "min") and dtype not in HALVES:
        pick = np.maximum if op == "max" else np.minimum
        total = pick.reduce(values, -1, keepdims=True, initial=neutral, where=True if where is None else where)
        if dtype.kind != "f" or (np.abs(total) > 0).all():  # only the tree tells which zero, or which NaN
            return total
    *rows, count = values.shape
    lanes = REPEAT_BYTES // dtype.itemsize if REDUCTIONS[op].ordered else 1 << (count - 1).bit_length()
    tree = np.full((*rows, -(-count // lanes) * lanes), neutral)
    np.copyto(tree[..., :count], values, where=True if where is None else where)
    if dtype is float32 and REDUCTIONS[op].ordered:
        step = np.multiply if op == "product" else np.add
        tree = step.accumulate(tree.reshape(*rows, -1, lanes), -2)[..., -1, :]
    for _ in range(lanes.bit_length() - 1):
        tree = combine(tree[..., ::2], tree[..., 1::2])
    total = np.full((*rows, 1), neutral)
    if op == "sum" and dtype not in HALVES:
        return np.add.accumulate(np.concatenate([total, tree], -1), -1, total.dtype)[..., -1:]
    for repeat in range(tree.shape[-1]):
        total = combine(total, tree[..., repeat : repeat + 1])
    return total


@execute.register
@tracks_unwritten
def _reduce(statement: Reduce, core: Core, *regions: Region) -> Array:
    sources, dst = (regions[:-1], regions[-1]) if statement.dst else (regions, None)
    dtype, shape = ops.dtype_of(statement.value), statement.shape
    ordered = dst is not None and (dst.revisits() or any(map(dst.overlaps, sources)))
    reduce = functools.partial(reduce_rows, statement.op, dtype)
    selected = None if statement.where is True else np.zeros(shape, bool)
    for key in in_order(shape, shape[-1]) if ordered else [...]:
        lanes = Lanes(core, statement, sources, statement.where, key)
        values = lanes.value(statement.value)
        values = values if np.shape(values) == lanes.shape else np.broadcast_to(values, lanes.shape)
        total = reduce(values, lanes.where)
        numbers = origins.reduced(core, lanes.carried_origins(statement.value), values, lanes.where, total, reduce)
        mask, culprit = lanes.unwritten(statement.value)
        if mask is not None:
            flags = np.broadcast_to(mask != 0, lanes.shape)
            mask = spread((flags if selected is None else flags & lanes.where).any(-1, keepdims=True), dtype.itemsize)
        rows = None
        if selected is not None:
            selected[key], rows = lanes.where, lanes.where.any(-1, keepdims=True)
        if dst:
            dst.write(total, key, rows)
            dst.mark(mask, culprit, key, rows, numbers)
        else:
            core.result_blame = culprit if mask is not None and mask.any() else -origins.of_scalar(core, numbers)
    for region in regions if selected is not None else ():
        region.where = selected.any(-1, keepdims=True) if region is dst else selected  # type: ignore[union-attr]
    return total.flat[0]

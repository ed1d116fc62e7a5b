"""`Multiply`, with the very roundings of a CPU that has fused multiply-adds."""

from __future__ import annotations

import numpy as np

from ...ir import ops
from ...ir.dtypes import float16, float32
from ...ir.evaluate import evaluate
from ...ir.product import Multiply
from .core import Core, execute
from .memory import Array
from .region import Region, spread
from .unwritten import blame, tracks_unwritten

_STRIP = 16384  # sums that are worked on together, in cache
_DROPPED, _HALFWAY = 2**29 - 1, 2**28  # the bits of a float64 that a normal float32 lacks
_TINY = 2.0**-78  # a product above this has no bits below those of the least normal float32


@execute.register
@tracks_unwritten
def _multiply(statement: Multiply, core: Core, a: Region, b: Region, before: Region, after: Region) -> None:
    def upright(left: Array, right: Array) -> tuple[Array, Array]:
        return left.T if statement.a_transposed else left, right.T if statement.b_transposed else right

    left, right = upright(a.read(), b.read())
    total, culprit = before.read(), blame(core, [a, b, before])
    if total.dtype.kind != "f":
        total += (left.astype(np.float64) @ right.astype(np.float64)).astype(np.int64).astype(np.int32)
    else:
        wide = np.float32 if a.dtype is float16 else np.float64  # either holds a product exactly
        left, right = left.astype(wide), right.astype(wide, order="C")
        rows = max(1, _STRIP // total.shape[1])
        for top in range(0, len(total), rows):
            _accumulate(total[top : top + rows], left[top : top + rows], right)
    after.write(total)
    mask = None
    if culprit:
        left, right = upright(a.unwritten(), b.unwritten())
        mask = spread(left.any(1)[:, None] | right.any(0) | (before.unwritten() != 0), total.itemsize)
    after.mark(mask, culprit)


def _least(values: Array) -> float:
    return float(np.min(np.abs(values), initial=np.inf, where=np.abs(values) > 0))


def _accumulate(total: Array, left: Array, right: Array) -> None:
    """A float64 sum narrows as the exact one would, unless it lies halfway between two float32s or is subnormal."""
    sums = np.empty(total.shape, left.dtype)
    low, may_be_tiny = np.empty(total.shape, np.uint32), _least(left) * _least(right) < _TINY
    for column, row in zip(np.ascontiguousarray(left.T), right, strict=True):
        np.einsum("i,j->ij", column, row, out=sums)
        if sums.dtype == np.float32:
            total += sums
            continue
        sums += total
        np.copyto(low, sums.view(np.uint64), casting="unsafe")
        low &= _DROPPED
        doubtful = np.arange(total.size) if may_be_tiny else np.flatnonzero(low == _HALFWAY)
        if doubtful.size:
            i, j = np.divmod(doubtful, total.shape[1])
            sums[i, j] = _fused(column[i], row[j], total[i, j])
        total[...] = sums


_OPERANDS = [ops.operand(index, float32) for index in range(3)]
_FMA = ops.fma(*_OPERANDS)


def _fused(*values: Array) -> Array:
    return evaluate(_FMA, {operand: value.astype(np.float32) for operand, value in zip(_OPERANDS, values, strict=True)})

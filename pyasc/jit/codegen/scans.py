"""Staged running sums. Their order of addition is fixed, so they go an element at a time."""

from __future__ import annotations

from ...ir.scan import Scan
from ..llvm.builder import F32, Value
from .context import Context
from .staged import generates


@generates(Scan)
def _scan(context: Context, scan: Scan, code: Value) -> None:
    fn, values = context.fn, scan.values
    size, nbytes = values.dtype.itemsize, context.scalar(values.nbytes(scan.shape[-1]))
    with context.rows(scan.shape[:-1]) as row:
        first = context.pointer(values.span) + context.row_offset(values.strides, row)
        total = fn.variable(fn.load(F32, first))
        with fn.range(size, nbytes, size) as offset:
            total.set(fn.binary("fadd", total.get(), fn.load(F32, first + offset)))
            fn.store(total.get(), first + offset)

"""Brings a block of a matrix into the float32 layout that the product's inner loop wants."""

from __future__ import annotations

from collections.abc import Callable

from ...ir import ops
from ...ir.dtypes import float32, int4
from ...ir.expr import postorder
from ...ir.memory import GM, Access
from ..llvm.builder import I8, Function, Value, vector
from . import instructions
from .context import Context
from .copies import read_row
from .legalize import legalize

LANES = 8
Place = Callable[[Value, Value], Value]


class Packer:
    """Works on LANES elements at a time, so it reads and stores up to that many past a block's edges. Nothing is made
    of those, and none is read from outside its argument."""

    def __init__(self, context: Context, matrix: Access, transposed: bool) -> None:
        self._context, self._matrix, self._transposed = context, matrix, transposed
        self._nbytes = matrix.nbytes(LANES)
        self._spare = context.fn.alloca(vector(I8, self._nbytes))

    def pack(self, top: Value, left: Value, rows: Value, columns: Value, place: Place) -> None:
        """`place(row, column)` is where LANES elements go, counting from the block's corner."""
        context, fn, matrix = self._context, self._context.fn, self._matrix
        self._start, pitch = context.pointer(matrix.span), context.scalar(matrix.strides[0])
        self._address, self._group_stride = context.scalar(matrix.span.address), context.scalar(matrix.group_stride)
        self._starts = context.scalar(ops.maximum(matrix.span.upper - self._nbytes + 1, 0))
        if not self._transposed:
            with fn.range(0, rows) as row:
                offset = (top + row) * pitch
                with fn.range(0, columns, LANES) as column:
                    fn.store(self._load(offset + self._along(left + column)), place(row, column))
            return
        with fn.range(0, columns, LANES) as column:
            offsets = [(left + fn.minimum(column + lane, columns - 1)) * pitch for lane in range(LANES)]
            with fn.range(0, rows, LANES) as row:
                along = self._along(top + row)
                for lane, values in enumerate(_transposed(fn, [self._load(offset + along) for offset in offsets])):
                    fn.store(values, place(row + lane, column))

    def _along(self, index: Value) -> Value:
        """The byte offset of an element within a stored row."""
        group = self._matrix.group
        lane = index & group - 1 if group else index
        within = lane >> 1 if self._matrix.dtype is int4 else lane * self._matrix.dtype.itemsize
        return (index >> group.bit_length() - 1) * self._group_stride + within if group else within

    def _load(self, offset: Value) -> Value:
        context, fn, matrix = self._context, self._context.fn, self._matrix
        pointer = fn.variable(self._start + offset)
        if matrix.span.space is GM:
            with context.if_(~(self._address + offset).below(self._starts), likely=False):
                read_row(context, self._spare, matrix, offset, fn.value(self._nbytes))
                pointer.set(self._spare)
        stored = ops.operand(0, matrix.dtype)
        if matrix.dtype is int4:
            pairs = fn.shuffle(fn.load(vector(I8, self._nbytes), pointer.get()), None, [i // 2 for i in range(LANES)])
            values = {stored: pairs << fn.constants(I8, [4, 0] * (LANES // 2)) >> 4}
        else:
            values = {stored: fn.load(instructions.type_of(matrix.dtype, LANES), pointer.get())}
        (widened,) = legalize([ops.cast(stored, float32)], context.unit.target, lanes=True)
        for expr in postorder([widened], values):
            values[expr] = (
                instructions.constant(fn, expr, LANES)
                if expr.op == "const"
                else instructions.lower(fn, expr, [values[arg] for arg in expr.args])
            )
        return values[widened]


def _transposed(fn: Function, rows: list[Value]) -> list[Value]:
    """Swaps the off-diagonal quarters of every 2 x 2 square, then of every 4 x 4 one, and so on."""
    for size in (1, 2, 4):
        low = [LANES + lane - size if lane & size else lane for lane in range(LANES)]
        rows = [
            fn.shuffle(rows[index & ~size], rows[index | size], [lane + (index & size) for lane in low])
            for index in range(LANES)
        ]
    return rows

"""Brings a block of a matrix into the layout that the product's inner loop wants."""

from __future__ import annotations

from collections.abc import Callable

from ...ir import ops
from ...ir.memory import GM, MAX_STRIDE
from ...ir.statements import Operand
from ..llvm.builder import I64, PTR, Value, Variable
from .context import Context
from .words import Words

Place = Callable[[Value, Value], Value]


class Source:
    """A factor in memory. Its bytes from `_begin` to `_end` may be read: those that are its own, and in its array."""

    def __init__(self, context: Context, operand: Operand, words: Words) -> None:
        matrix, shape, _ = operand
        span, extent = matrix.span, matrix.extent(shape)
        begin, end = (0, extent)
        if span.space is GM:
            begin, end = ops.maximum(-span.address, 0), ops.minimum(span.upper - span.address, extent)
        self._context, self.words, self.start = context, words, context.pointer(span)
        self._begin, self._end = self.start + context.scalar(begin), self.start + context.scalar(end)
        self.is_whole = context.scalar(ops.and_(ops.eq(begin, 0), ops.eq(end, extent)))
        self.pitch, self.group_stride = (
            context.scalar(ops.clamp(stride, 0, MAX_STRIDE)) for stride in (matrix.strides[0], matrix.group_stride)
        )

    def at(self, line: Value, front: Value) -> Value:
        """Where an element is, given its row of A or column of B, and its place along K."""
        row, column = (line, front) if self.words.rows_run_along_k else (front, line)
        return self.start + (row * self.pitch + self.words.offset(column, self.group_stride))

    def pack(self, first: Value, lines: Value, front: Value, depth: Value, place: Place) -> None:
        """Packs some rows of A or columns of B. `place(line, step)` is where a vector of words goes, counting from
        the block's corner. Whole patches are stored, and nothing is made of what lies past the block's edges."""
        fn, words = self._context.fn, self.words
        (height, width), shift = words.patch, words.dot.terms.bit_length() - 1
        rows, columns = (lines, depth) if words.rows_run_along_k else (depth, lines)
        top, left = (first, front) if words.rows_run_along_k else (front, first)
        with fn.range(0, rows, height) as row:
            starts = [self.start + (top + fn.minimum(row + index, rows - 1)) * self.pitch for index in range(height)]
            with fn.range(0, columns, width) as column:
                offset = words.offset(left + column, self.group_stride)
                line, step = (row, column >> shift) if words.rows_run_along_k else (column, row >> shift)
                for index, vector in enumerate(
                    words.read([at + offset for at in starts], self.group_stride, self._load)
                ):
                    fn.store(vector, place(line, step + index) if words.is_b else place(line + index, step))

    def _load(self, type_: str, pointers: list[Value]) -> list[Value]:
        context, fn = self._context, self._context.fn
        size = fn.cast("ptrtoint", fn.op(PTR, f"getelementptr {type_}, ptr null, i64 1"), I64)
        values, spare = [Variable(fn, type_) for _ in pointers], fn.alloca(type_)
        clipped = context.unit.shared("clipped", "clipped", [PTR] * 4 + [I64], _copy_clipped)
        with fn.if_else((pointers[0] >= self._begin) & (pointers[-1] + size <= self._end), likely=True) as otherwise:
            for value, pointer in zip(values, pointers, strict=True):
                value.set(fn.load(type_, pointer))
            otherwise()
            for value, pointer in zip(values, pointers, strict=True):
                context.call(clipped, spare, pointer, self._begin, self._end, size)
                value.set(fn.load(type_, spare))
        return [value.get() for value in values]


def _copy_clipped(context: Context) -> None:
    """Copies bytes, with zeros for those outside a range."""
    fn = context.fn
    dst, src, *limits, size = fn.arguments[1:]
    begin, end = (
        fn.minimum(fn.maximum(fn.cast("ptrtoint", limit, I64) - fn.cast("ptrtoint", src, I64), 0), size)
        for limit in limits
    )
    fn.fill(dst, 0, size)
    fn.move(dst + begin, src + begin, fn.maximum(end - begin, 0))

"""Brings a block of a matrix into the layout that the product's inner loop wants."""

from __future__ import annotations

import zlib

from ...ir import ops
from ...ir.memory import GM, MAX_STRIDE, Span
from ...ir.statements import Operand
from ..llvm.builder import I64, PTR, Value, Variable
from ..llvm.target import CACHE_LINE
from .context import Context
from .dots import WORD
from .words import Words


class Source:
    """A factor in memory. Its bytes from `_begin` to `_end` may be read: those that are its own, and in its array."""

    def __init__(self, context: Context, operand: Operand, words: Words) -> None:
        matrix, shape, _ = operand
        span, extent = matrix.span, matrix.extent(shape)
        begin, end = (0, extent)
        if span.space is GM:
            begin, end = ops.maximum(-span.address, 0), ops.minimum(span.upper - span.address, extent)
        self._context, self.words, self._start = context, words, context.pointer(span)
        self._begin, self._end = self._start + context.scalar(begin), self._start + context.scalar(end)
        self._safe_end = self._start + context.scalar(ops.select(ops.eq(begin, 0), end, 0))
        self.is_far = span.space is GM and not matrix.group  # so that its rows are worth prefetching
        self.is_whole = context.scalar(ops.and_(ops.eq(begin, 0), ops.eq(end, extent)))
        self.pitch, self.group_stride = (
            context.scalar(ops.clamp(stride, 0, MAX_STRIDE)) for stride in (matrix.strides[0], matrix.group_stride)
        )

    @property
    def key(self) -> list[Value]:
        """All but the shape that its packed form depends on."""
        words = self.words
        form = zlib.crc32(f"{words.dtype} {words.group} {words.turned}".encode())
        return [self._start, self.pitch, self.group_stride, self._context.fn.value(form)]

    def at(self, line: Value, front: Value) -> Value:
        """Where an element is, given its row of A or column of B, and its place along K."""
        row, column = self.words.stored(line, front)
        return self._start + (row * self.pitch + self.words.offset(column, self.group_stride))

    def pack(self, first: Value, lines: Value, front: Value, depth: Value, dst: Value, pitch: int) -> None:
        """Packs some rows of A, a `pitch` apart, or a panel of B with a `pitch` for each step. Whole patches are
        stored, and nothing is made of what lies past the block's edges."""
        fn, words = self._context.fn, self.words
        (height, width), shift = words.patch, words.dot.terms.bit_length() - 1
        (top, left), (rows, columns) = words.stored(first, front), words.stored(lines, depth)

        def pack_patch(column: Value) -> None:
            offset = words.offset(left + column, self.group_stride)
            line, along = words.stored(row, column)
            step = along >> shift
            corner = dst + (step * pitch + line * WORD if words.is_b else line * pitch + step * WORD)
            for index, vector in enumerate(words.read([at + offset for at in starts], self.group_stride, self._load)):
                fn.store(vector, corner + index * (pitch if words.turned else words.dot.lanes * WORD))

        with fn.range(0, rows, height) as row:
            indices = [row, *[fn.minimum(row + index, rows - 1) for index in range(1, height)]]
            starts = [self._start + (top + index) * self.pitch for index in indices]
            if words.is_b and not words.turned:  # a patch is as wide as the panel
                pack_patch(fn.value(0))
            else:
                with fn.range(0, columns, width) as index:
                    pack_patch(index)

    def _load(self, type_: str, pointers: list[Value]) -> list[Value]:
        context, fn = self._context, self._context.fn
        size = fn.cast("ptrtoint", fn.op(PTR, f"getelementptr {type_}, ptr null, i64 1"), I64)
        values, spare = [Variable(fn, type_) for _ in pointers], fn.alloca(type_)
        clipped = context.unit.shared("clipped", "clipped", [PTR] * 4 + [I64], _copy_clipped)
        with fn.if_else(pointers[-1] + size <= self._safe_end, likely=True) as otherwise:
            for value, pointer in zip(values, pointers, strict=True):
                value.set(fn.load(type_, pointer))
            otherwise()
            for value, pointer in zip(values, pointers, strict=True):
                context.call(clipped, spare, pointer, self._begin, self._end, size)
                value.set(fn.load(type_, spare))
        return [value.get() for value in values]


class Kept:
    """The packed blocks of a factor that comes again and again, such as B while `Iterate` goes down C. They are stored
    the second time in a row that it is seen, if they fit, and used from the third."""

    def __init__(self, context: Context, area: Span, key: list[Value], is_wanted: Value, nbytes: Value) -> None:
        self._fn, header = context.fn, context.pointer(area)
        fn, seen = self._fn, self._fn.load(I64, header)
        for index, word in enumerate(key, 1):
            seen = fn.select(fn.load(word.type, header + 8 * index).eq(word), seen, 0)
            fn.store(word, header + 8 * index)
        self._seen = fn.select(is_wanted & (nbytes <= area.space.nbytes - CACHE_LINE), seen + 1, 0)
        fn.store(self._seen, header)
        self._blocks, self.is_stale = header + CACHE_LINE, self._seen < 3

    def place(self, offset: Value, otherwise: Value) -> Value:
        return self._fn.select(self._seen >= 2, self._blocks + offset, otherwise)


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

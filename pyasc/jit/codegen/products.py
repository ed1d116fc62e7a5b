"""Matrix products: blocks of A and B are packed to stay in cache, and a small tile of sums stays in registers."""

from __future__ import annotations

from typing import NamedTuple

from ...ir.product import Multiply
from ..llvm.builder import I32, I64, PTR, Value
from ..llvm.target import Target
from . import thin_products
from .context import Context
from .dots import WORD, Dot, Sums, dot_for
from .packing import Kept, Source
from .staged import generates
from .words import CACHE_LINE, Words

_HEIGHT, _STEPS = 144, 256  # of a packed block of A, in words
_A_PITCH = WORD * _STEPS + CACHE_LINE  # no power of two, so that rows fall in different cache sets
_B_START, _B_PITCH = _HEIGHT * _A_PITCH, _STEPS * WORD  # the latter for each column
_MOST_TO_KEEP = 64  # rows or columns of the other factor
_UNROLL = 4


class _Registers(NamedTuple):
    """The tile of sums: as many as leave room for a row of B and a word of A."""

    rows: int
    vectors: int


def _registers(target: Target) -> _Registers:
    if target.is_arm:
        return _Registers(6, 4)
    return _Registers(4 if not target.has_fma else 12 if target.vector_bytes == 64 else 6, 2)


@generates(Multiply)
def _multiply(context: Context, product: Multiply, code: Value) -> None:
    _Product(context, product).write()


class _Product:
    def __init__(self, context: Context, product: Multiply) -> None:
        target = context.unit.target
        self._context, self._fn, self._dot = context, context.fn, dot_for(target, product.a.dtype)
        self._m, self._n, self._k = map(context.scalar, product.shape)
        self._total, self._pitch = context.pointer(product.total.span), context.scalar(product.total.strides[0])
        self._columns, self._deepest = _registers(target).vectors * self._dot.lanes, _STEPS * self._dot.terms
        # Packing stores whole patches and panels.
        self._padded_m, self._padded_n = (self._m + 7) & -8, (self._n + self._columns - 1) & -self._columns
        self._product, self._panels = product, context.pointer(product.panels)
        self._a, self._b = (
            Source(context, side, Words(target, self._dot, side.access.dtype, side.access.group, is_b, transposed))
            for side, is_b, transposed in zip(
                product.operands(), (False, True), (product.a_transposed, product.b_transposed), strict=False
            )
        )

    def write(self) -> None:
        """With a few rows, only B's ragged edges are packed: first what is left of K, and then of N."""
        fn, n, k = self._fn, self._n, self._k
        is_thin = (self._m <= thin_products.ROWS) & self._b.is_whole & (k >= thin_products.DEPTH_UNIT)
        width = fn.select(is_thin, n & -thin_products.VECTORS * self._dot.lanes, 0)
        depth, kept = k & -thin_products.DEPTH_UNIT, self._kept(width.eq(0))
        with fn.if_(width > 0):
            self._thin(width, depth)
        with fn.range(0, 2) as edge:
            start, stop, first = (fn.select(edge.eq(0), *pair) for pair in ((0, width), (width, n), (depth, 0)))
            with fn.if_(start < stop):
                self._packed(start, stop, first, *kept)

    def _kept(self, is_all_packed: Value) -> list[Kept]:
        """Keeping a factor pays only where the other one is small."""
        context, m, n, k = self._context, self._m, self._n, self._k
        blocks = (k + (self._deepest - 1)) // self._deepest
        sides = (self._a, m, n, self._padded_m * _A_PITCH), (self._b, n, m, self._padded_n * _B_PITCH)
        return [
            Kept(
                context,
                area,
                [*source.key, lines, k],
                context.scalar(lasts) & source.is_whole & is_all_packed & (others <= _MOST_TO_KEEP),
                blocks * nbytes,
            )
            for (source, lines, others, nbytes), area, lasts in zip(
                sides, self._product.kept, self._product.lasting, strict=True
            )
        ]

    def _thin(self, width: Value, k: Value) -> None:
        fn, b, zero = self._fn, self._b, self._fn.value(0)
        multiply = thin_products.thin_product(self._context, b.words)
        with fn.range(0, k, thin_products.DEPTH) as front:
            depth = fn.minimum(k - front, thin_products.DEPTH)
            self._a.pack(zero, self._m, front, depth, self._panels, thin_products.A_PITCH)
            self._prepare(self._panels, thin_products.A_PITCH, self._m, depth, self._total, width)
            strides = self._pitch, b.pitch, b.group_stride
            self._context.call(multiply, self._total, self._panels, b.at(zero, front), *strides, self._m, width, depth)

    def _packed(self, start: Value, stop: Value, first: Value, kept_a: Kept, kept_b: Kept) -> None:
        """Adds the products from `first` on to some columns."""
        context, fn, dot, b, columns = self._context, self._fn, self._dot, self._b, self._columns
        multiply = context.unit.shared(dot, "panel_product", [PTR] * 4 + [I64] * 6, lambda inner: _panel(inner, dot))
        with fn.range(0, self._m, _HEIGHT) as top, fn.range(first, self._k, self._deepest) as front:
            height, depth = fn.minimum(self._m - top, _HEIGHT), fn.minimum(self._k - front, self._deepest)
            total, block = self._total + top * self._pitch, front // self._deepest
            strip = kept_a.place((block * self._padded_m + top) * _A_PITCH, self._panels)
            with fn.if_(kept_a.is_stale):
                self._a.pack(top, height, front, depth, strip, _A_PITCH)
            steps = self._prepare(strip, _A_PITCH, height, depth, total + start * WORD, stop - start)
            with fn.range(start, stop, columns) as left:
                panel = kept_b.place((block * self._padded_n + left) * _B_PITCH, self._panels + _B_START)
                with fn.if_(kept_b.is_stale):
                    b.pack(left, fn.minimum(stop - left, columns), front, depth, panel, columns * WORD)
                is_last = left + columns >= stop
                ahead = b.at(fn.select(is_last, start, left + columns), fn.select(is_last, front + depth, front))
                rows, length = b.words.stored(fn.value(columns), depth)
                fetches = kept_b.is_stale & ~(is_last & (front + depth >= self._k)) & b.is_far
                fetch = b.pitch, fn.select(fetches, rows, 0), length * b.words.dtype.bits >> 3
                context.call(multiply, total + left * WORD, strip, panel, ahead, self._pitch, height, steps, *fetch)

    def _prepare(self, strip: Value, pitch: int, rows: Value, depth: Value, total: Value, width: Value) -> Value:
        """Readies some packed rows of A, and their sums, for a product. Gives its number of steps."""
        fn, dot = self._fn, self._dot
        steps = (depth + (dot.terms - 1)) // dot.terms
        if dot.terms > 1:
            with fn.range(0, rows) as row:
                fn.store(fn.value(0, I32), strip + (row * pitch + depth * dot.element.itemsize))  # ends the last word
                if dot.offset:
                    dot.remove_offset(total + row * self._pitch, width, strip + row * pitch, steps)
        return steps


def _panel(context: Context, dot: Dot) -> None:
    """Multiplies a block of A by a panel of B. Between tiles it prefetches a share of the next panel's stored rows."""
    fn, (tallest, vectors) = context.fn, _registers(context.unit.target)
    total, strip, panel, ahead, pitch, height, steps, ahead_pitch, ahead_rows, ahead_bytes = fn.arguments[1:]
    top, fetched, size = fn.variable(0), fn.variable(0), dot.lanes * WORD
    share = ahead_rows // fn.maximum(height // tallest, 1) + 1
    spared = fn.select((height % tallest).eq(2), 4, 0) if tallest == 6 else 0  # 4 + 4 rows are quicker than 6 + 2
    for rows in (tallest, *[rows for rows in (4, 2, 1) if rows < tallest]):
        with fn.range(top.get(), height - (rows - 1) - (spared if rows == tallest else 0), rows) as row:
            sums = Sums(fn, dot, [total + (row + index) * pitch for index in range(rows)], vectors)
            done = fn.variable(0)
            if rows == tallest:
                with fn.range(fetched.get(), fn.minimum(fetched.get() + share, ahead_rows)) as index:
                    with fn.range(0, ahead_bytes, CACHE_LINE) as line:
                        fn.prefetch(ahead + (index * ahead_pitch + line), soon=False)
                    fetched.set(index + 1)
            for unroll in (_UNROLL, 1) if rows == tallest else (1,):
                with fn.range(done.get(), steps - (unroll - 1), unroll) as step:
                    a, b = strip + (row * _A_PITCH + step * WORD), panel + step * (vectors * size)
                    for later in range(unroll):
                        sums.add(
                            [a + (index * _A_PITCH + later * WORD) for index in range(rows)],
                            [fn.load(dot.type, b + (later * vectors + part) * size, size) for part in range(vectors)],
                        )
                    done.set(step + unroll)
            sums.store()
            top.set(row + rows)

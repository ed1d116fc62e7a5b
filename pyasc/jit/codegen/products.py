"""Matrix products: blocks of A and B are packed to stay in cache, and a small tile of sums stays in registers."""

from __future__ import annotations

from ...ir.product import Multiply
from ..llvm.builder import Value
from . import panels, thin_products
from .context import Context
from .dots import WORD, Dot, dot_for
from .packing import Kept, Source
from .panels import A_PITCH, STEPS
from .staged import generates
from .subnormals import LeastExponent
from .words import Words

_HEIGHT = 144  # of a packed block of A
_B_START = _HEIGHT * A_PITCH  # where B's panel lies, after that block
_B_PITCH = STEPS * WORD  # the bytes that a packed column of B takes
_MOST_TO_KEEP = 64  # rows or columns of the other factor


@generates(Multiply)
def _multiply(context: Context, product: Multiply, code: Value) -> None:
    _Product(context, product).write()


class _Product:
    def __init__(self, context: Context, product: Multiply) -> None:
        target = context.unit.target
        self._context, self._fn, self._dot = context, context.fn, dot_for(target, product.a.dtype)
        self._m, self._n, self._k = map(context.scalar, product.shape)
        self._total, self._pitch = context.pointer(product.total.span), context.scalar(product.total.strides[0])
        self._columns, self._deepest = panels.registers(target).vectors * self._dot.lanes, STEPS * self._dot.terms
        # Packing stores whole patches and panels.
        self._padded_m, self._padded_n = (self._m + 7) & -8, (self._n + self._columns - 1) & -self._columns
        self._product, self._panels = product, context.pointer(product.panels)
        self._a, self._b = self._sources(self._dot, self._columns // self._dot.lanes)

    def _sources(self, dot: Dot, vectors: int) -> tuple[Source, Source]:
        """B is read so many vectors at a time."""
        context, product, target = self._context, self._product, self._context.unit.target
        a, b, *_ = product.operands()
        return (
            Source(context, a, Words(target, dot, a.access.dtype, a.access.group, False, product.a_transposed)),
            Source(context, b, Words(target, dot, b.access.dtype, b.access.group, True, product.b_transposed, vectors)),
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
        sides = (self._a, m, n, self._padded_m * A_PITCH), (self._b, n, m, self._padded_n * _B_PITCH)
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
        fn, zero, pitch = self._fn, self._fn.value(0), thin_products.A_PITCH
        dot = dot_for(self._context.unit.target, self._product.a.dtype, is_thin=True)
        a, b = self._sources(dot, 1)
        multiply = thin_products.thin_product(self._context, b.words)
        with fn.range(0, k, thin_products.DEPTH) as front:
            depth = fn.minimum(k - front, thin_products.DEPTH)
            a.pack(zero, self._m, front, depth, self._panels, pitch)
            self._prepare(dot, self._panels, pitch, self._m, depth, self._total, width)
            strides = self._pitch, b.pitch, b.group_stride
            self._context.call(multiply, self._total, self._panels, b.at(zero, front), *strides, self._m, width, depth)

    def _packed(self, start: Value, stop: Value, first: Value, kept_a: Kept, kept_b: Kept) -> None:
        """Adds the products from `first` on to some columns."""
        context, fn, dot, b, columns = self._context, self._fn, self._dot, self._b, self._columns
        multiply = panels.panel_product(context, dot)
        with fn.range(0, self._m, _HEIGHT) as top, fn.range(first, self._k, self._deepest) as front:
            height, depth = fn.minimum(self._m - top, _HEIGHT), fn.minimum(self._k - front, self._deepest)
            total, block = self._total + top * self._pitch, front // self._deepest
            strip = kept_a.place((block * self._padded_m + top) * A_PITCH, self._panels)
            with fn.if_(kept_a.is_stale):
                self._a.pack(top, height, front, depth, strip, A_PITCH)
            least = self._prepare(dot, strip, A_PITCH, height, depth, total + start * WORD, stop - start)
            with fn.range(start, stop, columns) as left:
                panel = kept_b.place((block * self._padded_n + left) * _B_PITCH, self._panels + _B_START)
                with fn.if_(kept_b.is_stale):
                    b.pack(left, fn.minimum(stop - left, columns), front, depth, panel, columns * WORD)
                    dot.end_panel(panel, columns // dot.lanes, depth)
                is_last = left + columns >= stop
                ahead = b.at(fn.select(is_last, start, left + columns), fn.select(is_last, front + depth, front))
                rows, length = b.words.stored(fn.value(columns), depth)
                fetches = kept_b.is_stale & ~(is_last & (front + depth >= self._k)) & b.is_far
                fetch = panels.Ahead(ahead, b.pitch, fn.select(fetches, rows, 0), length * b.words.dtype.bits >> 3)
                shape = self._pitch, height, least, dot.steps(depth)
                context.call(multiply, total + left * WORD, strip, panel, *shape, *fetch)

    def _prepare(
        self, dot: Dot, strip: Value, pitch: int, rows: Value, depth: Value, total: Value, width: Value
    ) -> Value:
        """Readies some packed rows of A, and their sums, for a product. Gives their least exponent, if that matters."""
        fn, least = self._fn, LeastExponent(self._fn, dot.lanes)
        if dot.terms > 1:
            with fn.range(0, rows) as row:
                dot.end_row(a := strip + row * pitch, depth)
                if dot.offset:
                    dot.remove_offset(total + row * self._pitch, width, a, dot.steps(depth))
                if dot.flushes:
                    least.scan(a, dot.steps(depth) * WORD)
        return least.get() if dot.flushes else fn.value(0)

"""Matrix products: blocks of A and B are packed to stay in cache, and a small tile of sums stays in registers."""

from __future__ import annotations

from typing import NamedTuple

from ...ir.product import PANELS, Multiply
from ..llvm.builder import I32, I64, PTR, Value
from ..llvm.target import Target
from . import thin_products
from .context import Context
from .dots import WORD, Dot, Sums, dot_for
from .packing import Source
from .staged import generates
from .words import Words

_HEIGHT, _WIDTH, _STEPS = 48, 256, 256  # of the packed blocks, in words
_A_PITCH = WORD * _STEPS + 64  # no power of two, so that rows fall in different cache sets
_PANEL_SKEW = 64  # likewise for the panels of B
_A_START = PANELS.nbytes - _HEIGHT * _A_PITCH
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
        self._panels = context.pointer(product.panels)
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
        depth = k & -thin_products.DEPTH_UNIT
        with fn.if_(width > 0):
            self._thin(width, depth)
        with fn.range(0, 2) as edge:
            is_first = edge.eq(0)
            self._packed(fn.select(is_first, 0, width), fn.select(is_first, width, n), fn.select(is_first, depth, 0))

    def _thin(self, width: Value, k: Value) -> None:
        fn, b, zero = self._fn, self._b, self._fn.value(0)
        multiply = thin_products.thin_product(self._context, b.words)
        with fn.range(0, k, thin_products.DEPTH) as front:
            depth = fn.minimum(k - front, thin_products.DEPTH)
            self._pack_a(self._panels, thin_products.A_PITCH, zero, self._m, front, depth, self._total, width)
            strides = self._pitch, b.pitch, b.group_stride
            self._context.call(multiply, self._total, self._panels, b.at(zero, front), *strides, self._m, width, depth)

    def _packed(self, start: Value, stop: Value, first: Value) -> None:
        """Adds the products from `first` on to some columns."""
        context, fn, dot, panels = self._context, self._fn, self._dot, self._panels
        columns, strip = _registers(context.unit.target).vectors * dot.lanes, panels + _A_START
        multiply = context.unit.shared(dot, "block_product", [PTR] * 3 + [I64] * 4, lambda inner: _block(inner, dot))

        def in_panel(column: Value, step: Value) -> Value:
            return _panel(panels, column, columns) + (step * columns + (column & columns - 1)) * WORD

        with fn.range(start, stop, _WIDTH) as left, fn.range(first, self._k, _STEPS * dot.terms) as front:
            width, depth = fn.minimum(stop - left, _WIDTH), fn.minimum(self._k - front, _STEPS * dot.terms)
            self._b.pack(left, width, front, depth, in_panel)
            with fn.range(0, self._m, _HEIGHT) as top:
                height, corner = fn.minimum(self._m - top, _HEIGHT), self._total + (top * self._pitch + left * WORD)
                steps = self._pack_a(strip, _A_PITCH, top, height, front, depth, corner, width)
                context.call(multiply, corner, strip, panels, self._pitch, height, width, steps)

    def _pack_a(
        self, strip: Value, pitch: int, top: Value, rows: Value, front: Value, depth: Value, total: Value, width: Value
    ) -> Value:
        """Readies some rows of A, and their sums, for a product. Gives its number of steps."""
        fn, dot = self._fn, self._dot
        self._a.pack(top, rows, front, depth, lambda row, step: strip + (row * pitch + step * WORD))
        steps = (depth + (dot.terms - 1)) // dot.terms
        if dot.terms > 1:
            with fn.range(0, rows) as row:
                fn.store(fn.value(0, I32), strip + (row * pitch + depth * dot.element.itemsize))  # ends the last word
                if dot.offset:
                    dot.remove_offset(total + row * self._pitch, width, strip + row * pitch, steps)
        return steps


def _panel(panels: Value, column: Value, columns: int) -> Value:
    """B is packed as panels of so many columns, each one contiguous."""
    return panels + (column >> columns.bit_length() - 1) * (_STEPS * columns * WORD + _PANEL_SKEW)


def _block(context: Context, dot: Dot) -> None:
    fn, (tallest, vectors) = context.fn, _registers(context.unit.target)
    total, strip, panels, pitch, height, width, steps = fn.arguments[1:]
    top, columns, size = fn.variable(0), vectors * dot.lanes, dot.lanes * WORD
    for rows in (tallest, *[rows for rows in (4, 2, 1) if rows < tallest]):
        with fn.range(top.get(), height - (rows - 1), rows) as row:
            with fn.range(0, width, columns) as column:
                corner, panel = total + (row * pitch + column * WORD), _panel(panels, column, columns)
                sums, done = Sums(fn, dot, [corner + pitch * index for index in range(rows)], vectors), fn.variable(0)
                for unroll in (_UNROLL, 1) if rows == tallest else (1,):
                    with fn.range(done.get(), steps - (unroll - 1), unroll) as step:
                        a, b = strip + (row * _A_PITCH + step * WORD), panel + step * (vectors * size)
                        for ahead in range(unroll):
                            sums.add(
                                [a + (index * _A_PITCH + ahead * WORD) for index in range(rows)],
                                [
                                    fn.load(dot.type, b + (ahead * vectors + part) * size, size)
                                    for part in range(vectors)
                                ],
                            )
                        done.set(step + unroll)
                sums.store()
            top.set(row + rows)

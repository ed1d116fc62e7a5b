"""The inner loops of a matrix product: a packed block of A times a packed panel of B, a tile of sums at a time."""

from __future__ import annotations

from typing import NamedTuple

from ...ir.dtypes import bfloat16
from ..llvm.builder import I64, PTR, Function, Value
from ..llvm.target import CACHE_LINE, Target
from . import subnormals
from .context import Context
from .dots import WORD, Dot, Sums

STEPS = 256  # the most words along K in a block or a panel
A_PITCH = WORD * STEPS + CACHE_LINE  # no power of two, so that rows fall in different cache sets
_UNROLL = 4


class Registers(NamedTuple):
    """The tile of sums: as many as leave room for a row of B and a word of A. The lower heights finish a block."""

    heights: tuple[int, ...]
    vectors: int


class Ahead(NamedTuple):
    """The stored rows of B to prefetch during a product, with so many bytes of each."""

    start: Value
    pitch: Value
    rows: Value
    nbytes: Value


def registers(target: Target) -> Registers:
    if target.is_arm:
        return Registers((6, 4, 1), 4)
    if target.vector_bytes == 64:
        return Registers((12, 8, 4, 1), 2)
    return Registers((6, 4, 2, 1) if target.has_fma else (4, 2, 1), 2)


def panel_product(context: Context, dot: Dot) -> Function:
    """A function of the sums, A and B; the sums' pitch, A's height and least exponent, and the steps; and the fields
    of an `Ahead`."""
    parameters = [*[PTR] * 3, *[I64] * 4, PTR, *[I64] * 3]
    return context.unit.shared(dot, "panel_product", parameters, lambda inner: _Panel(inner, dot).write())


class _Panel:
    def __init__(self, context: Context, dot: Dot) -> None:
        self._context, self._fn, self._dot = context, context.fn, dot
        self._total, self._a, self._b, self._pitch, self._height, self._least_a, self._steps = self._fn.arguments[1:8]
        self._ahead = Ahead(*self._fn.arguments[8:])
        self._heights, self._vectors = registers(context.unit.target)
        if dot.element is bfloat16 and not dot.flushes:  # it is rarely needed, so it should compile quickly
            self._heights = self._heights[-2:]
        self._top, self._fetched = self._fn.variable(0), self._fn.variable(0)

    def write(self) -> None:
        fn, dot, height, (tallest, second, *_) = self._fn, self._dot, self._height, self._heights
        may_flush = self._products_may_be_subnormal() if dot.flushes else None
        share = self._ahead.rows // fn.maximum(height // tallest, 1) + 1  # what each of the tallest tiles prefetches
        # Two tiles of the second height are quicker than the tallest and a low one.
        spared = fn.select((height % tallest).eq(2 * second - tallest), second, 0)
        for rows in self._heights:
            with fn.range(self._top.get(), height - (rows - 1) - (spared if rows == tallest else 0), rows) as row:
                sums = Sums(
                    fn, dot, [self._total + (row + index) * self._pitch for index in range(rows)], self._vectors
                )
                if rows == tallest:
                    self._prefetch(share)
                if may_flush is None:
                    self._multiply(sums, row, rows)
                else:
                    with fn.if_else(~may_flush & subnormals.sums_are_coarse(sums.vectors), likely=True) as otherwise:
                        self._multiply(sums, row, rows)
                        otherwise()
                        self._multiply_widened(row, rows)
                self._top.set(row + rows)

    def _products_may_be_subnormal(self) -> Value:
        least_b = subnormals.LeastExponent(self._fn, columns := self._vectors * self._dot.lanes)
        least_b.scan(self._b, self._steps * (columns * WORD))
        return ~subnormals.products_are_coarse(self._least_a, least_b.get())

    def _prefetch(self, rows: Value) -> None:
        fn, (start, pitch, stop, nbytes) = self._fn, self._ahead
        with fn.range(self._fetched.get(), fn.minimum(self._fetched.get() + rows, stop)) as index:
            with fn.range(0, nbytes, CACHE_LINE) as line:
                fn.prefetch(start + (index * pitch + line), soon=False)
            self._fetched.set(index + 1)

    def _multiply(self, sums: Sums, row: Value, rows: int) -> None:
        fn, dot, vectors = self._fn, self._dot, self._vectors
        done, size = fn.variable(0), dot.lanes * WORD
        for unroll in (_UNROLL, 1) if rows == self._heights[0] and dot.lanes < 16 else (1,):
            with fn.range(done.get(), self._steps - (unroll - 1), unroll) as step:
                a, b = self._a + (row * A_PITCH + step * WORD), self._b + step * (vectors * size)
                for later in range(unroll):
                    sums.add(
                        [a + (index * A_PITCH + later * WORD) for index in range(rows)],
                        [fn.load(dot.type, b + (later * vectors + part) * size, size) for part in range(vectors)],
                    )
                done.set(step + unroll)
        sums.store()

    def _multiply_widened(self, row: Value, rows: int) -> None:
        """Does one tile with fused multiply-adds, which keep subnormals. It prefetches nothing."""
        total, a = self._total + row * self._pitch, self._a + row * A_PITCH
        widened = panel_product(self._context, self._dot._replace(intrinsic=""))
        self._context.call(widened, total, a, self._b, self._pitch, rows, 0, self._steps, self._b, 0, 0, 0)

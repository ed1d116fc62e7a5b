"""Matrix products: blocks of A and B are packed to stay in cache, and a small tile of sums stays in registers.

Integers take the same path. Over one block's depth their sums stay below 2**24, so float32 holds them exactly.
"""

from __future__ import annotations

from typing import NamedTuple

from ...ir.product import PANELS, Multiply
from ..llvm.builder import F32, I32, I64, PTR, Value, vector
from ..llvm.target import Target
from .context import Context
from .packing import Packer
from .staged import generates

_HEIGHT, _WIDTH, _DEPTH = 48, 256, 256  # of the packed blocks
_SIZE = 4
_A_PITCH = _SIZE * _DEPTH + 64  # no power of two, so that rows fall in different cache sets
_PANEL_SKEW = 64  # likewise for the panels of B
_A_START = PANELS.nbytes - _HEIGHT * _A_PITCH
_UNROLL = 4


class _Registers(NamedTuple):
    """The tile of sums: as many as leave room for a row of B and an element of A."""

    rows: int
    vectors: int
    lanes: int

    @property
    def columns(self) -> int:
        return self.vectors * self.lanes


def _registers(target: Target) -> _Registers:
    lanes = target.vector_bytes // _SIZE
    if target.is_arm:
        return _Registers(6, 4, lanes)
    return _Registers(4 if not target.has_fma else 12 if lanes == 16 else 6, 2, lanes)


@generates(Multiply)
def _multiply(context: Context, product: Multiply, code: Value) -> None:
    fn, columns = context.fn, _registers(context.unit.target).columns
    m, n, k = map(context.scalar, product.shape)
    total, pitch = context.pointer(product.total.span), context.scalar(product.total.strides[0])
    panels = context.pointer(product.panels)
    strip = panels + _A_START
    a, b = Packer(context, product.a, product.a_transposed), Packer(context, product.b, product.b_transposed)
    is_integer = product.total.dtype.kind != "f"
    multiply_block = context.unit.shared(
        ("block product", is_integer),
        "block_product",
        [PTR] * 3 + [I64] * 4,
        lambda inner: _block_product(inner, is_integer),
    )

    def in_panel(row: Value, column: Value) -> Value:
        return _panel(panels, column, columns) + (row * columns + (column & columns - 1)) * _SIZE

    with fn.range(0, n, _WIDTH) as left, fn.range(0, k, _DEPTH) as front:
        width, depth = fn.minimum(n - left, _WIDTH), fn.minimum(k - front, _DEPTH)
        b.pack(front, left, depth, width, in_panel)
        with fn.range(0, m, _HEIGHT) as top:
            height = fn.minimum(m - top, _HEIGHT)
            a.pack(top, front, height, depth, lambda row, column: strip + (row * _A_PITCH + column * _SIZE))
            corner = total + (top * pitch + left * _SIZE)
            context.call(multiply_block, corner, strip, panels, pitch, height, width, depth)


def _panel(panels: Value, column: Value, columns: int) -> Value:
    """B is packed as panels of so many columns, each one contiguous."""
    return panels + (column >> columns.bit_length() - 1) * (_DEPTH * columns * _SIZE + _PANEL_SKEW)


def _block_product(context: Context, is_integer: bool) -> None:
    fn, tile = context.fn, _registers(context.unit.target)
    total, strip, panels, pitch, height, width, depth = fn.arguments[1:]
    top = fn.variable(0)
    for rows in (tile.rows, *[rows for rows in (4, 2, 1) if rows < tile.rows]):
        with fn.range(top.get(), height - (rows - 1), rows) as row:
            with fn.range(0, width, tile.columns) as column:
                _tile_product(
                    context,
                    tile._replace(rows=rows),
                    total + (row * pitch + column * _SIZE),
                    pitch,
                    strip + row * _A_PITCH,
                    _panel(panels, column, tile.columns),
                    depth,
                    is_integer,
                    (_UNROLL, 1) if rows == tile.rows else (1,),
                )
            top.set(row + rows)


def _tile_product(
    context: Context,
    tile: _Registers,
    total: Value,
    pitch: Value,
    a: Value,
    b: Value,
    depth: Value,
    is_integer: bool,
    unrolls: tuple[int, ...],
) -> None:
    fn, floats, integers = context.fn, vector(F32, tile.lanes), vector(I32, tile.lanes)
    step = tile.lanes * _SIZE
    places = {
        (row, part): total + (pitch * row + step * part) for row in range(tile.rows) for part in range(tile.vectors)
    }
    sums = {key: fn.variable(0.0 if is_integer else fn.load(floats, place), floats) for key, place in places.items()}
    done = fn.variable(0)
    for unroll in unrolls:
        with fn.range(done.get(), depth - (unroll - 1), unroll) as k:
            a_column, b_row = a + k * _SIZE, b + k * (tile.vectors * step)
            for ahead in range(unroll):
                factors = [
                    fn.load(floats, b_row + (ahead * tile.vectors + part) * step, step) for part in range(tile.vectors)
                ]
                for row in range(tile.rows):
                    element = fn.splat(fn.load(F32, a_column + (row * _A_PITCH + ahead * _SIZE)), tile.lanes)
                    for part, factor in enumerate(factors):
                        old = sums[row, part].get()
                        sums[row, part].set(
                            fn.intrinsic("fma", element, factor, old)
                            if context.unit.target.has_fma
                            else fn.binary("fadd", fn.binary("fmul", element, factor), old)
                        )
            done.set(k + unroll)
    for key, place in places.items():
        value = sums[key].get()
        fn.store(fn.load(integers, place) + fn.cast("fptosi", value, integers) if is_integer else value, place)

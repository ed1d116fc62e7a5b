"""Transposes, a tile of 16 rows at a time in registers."""

from __future__ import annotations

from collections.abc import Sequence

from ...ir.reordering import TILE, Transpose, TransposeRows, tile_columns
from ..llvm.builder import Function, Value, vector
from .context import Context
from .staged import generates

_LANE_BITS = 128  # shuffles that stay within this much of a register are one instruction on every CPU


def _transposed(fn: Function, rows: Sequence[Value], bits: int) -> list[Value]:
    """Loads the tile whose rows start at these pointers, and gives its transpose as 16 vectors, in order."""
    side, width = _LANE_BITS // bits, tile_columns(bits)
    zips = [
        [start + half + place // 2 + place % 2 * width for start in range(0, width, side) for place in range(side)]
        for half in (0, side // 2)
    ]
    pieces: dict[tuple[int, int], Value] = {}
    for column in range(0, width, side):
        for first in range(0, TILE, width):
            square = [
                fn.load(vector(f"i{bits}", side), row + column * bits // 8) for row in rows[first : first + width]
            ]
            if width > side:  # two squares at once, one in each half of the registers
                square = [fn.shuffle(a, b, range(width)) for a, b in zip(square, square[side:], strict=False)]
            for _ in range(side.bit_length() - 1):
                square = [
                    fn.shuffle(a, b, lanes) for a, b in zip(square, square[side // 2 :], strict=False) for lanes in zips
                ]
            pieces.update({(column + place, first): piece for place, piece in enumerate(square)})
    return [pieces[place] for place in sorted(pieces)]


@generates(TransposeRows)
def _transpose_rows(context: Context, transpose: TransposeRows, code: Value) -> None:
    with context.rows(transpose.shape[:1]) as step:
        dsts, srcs = (
            [context.pointer(row.span) + context.row_offset(row.strides, step) for row in side]
            for side in (transpose.dsts, transpose.srcs)
        )
        for dst, piece in zip(dsts, _transposed(context.fn, srcs, transpose.srcs[0].dtype.bits), strict=True):
            context.fn.store(piece, dst)


@generates(Transpose)
def _transpose(context: Context, transpose: Transpose, code: Value) -> None:
    """The last tile along each axis is moved back to fit. A matrix thinner than a tile goes element by element."""
    fn, sides, dtype = context.fn, (transpose.dst, transpose.src), transpose.src.dtype
    size, width = dtype.itemsize, tile_columns(dtype.bits)
    rows, columns = map(context.scalar, transpose.shape[1:])
    dst_pitch, src_pitch = (context.scalar(side.strides[1]) for side in sides)
    with context.rows(transpose.shape[:1]) as matrix:
        dst, src = (context.pointer(side.span) + context.row_offset(side.strides[:1], matrix) for side in sides)

        def move(row: Value, column: Value) -> None:
            element = fn.load(f"i{dtype.bits}", src + (row * src_pitch + column * size))
            fn.store(element, dst + (column * dst_pitch + row * size))

        with fn.if_else((rows >= TILE) & (columns >= width)) as otherwise:
            with fn.range(0, columns, width) as next_column, fn.range(0, rows, TILE) as next_row:
                row, column = fn.minimum(next_row, rows - TILE), fn.minimum(next_column, columns - width)
                source, target = src + (row * src_pitch + column * size), dst + (column * dst_pitch + row * size)
                pieces = _transposed(fn, [source + place * src_pitch for place in range(TILE)], dtype.bits)
                for place, piece in enumerate(pieces):
                    fn.store(piece, target + (place * width // TILE * dst_pitch + place * width % TILE * size))
            otherwise()
            with fn.if_else(rows < columns) as narrow:
                with fn.range(0, rows) as row, fn.range(0, columns) as column:
                    move(row, column)
                narrow()
                with fn.range(0, columns) as column, fn.range(0, rows) as row:
                    move(row, column)

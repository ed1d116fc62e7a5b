"""Primitives that move elements between lanes. Unless said otherwise, a destination must not overlap a source."""

from __future__ import annotations

from dataclasses import dataclass

from ..chip.table import BLOCK_BYTES
from .dtypes import DType
from .memory import Access
from .statements import Operand, Primitive, Shape

TILE = 16


def tile_columns(bits: int) -> int:
    """A tile has 16 rows, of one block or of 16 elements, whichever is less."""
    return min(TILE, 8 * BLOCK_BYTES // bits)


@dataclass(eq=False)
class Transpose(Primitive):
    """`dst[m, j, i] = src[m, i, j]`, over the source's shape. A lone 16 x 16 matrix of 16-bit elements may be
    transposed in place."""

    shape: Shape
    dst: Access
    src: Access
    writes_all = True

    def operands(self) -> list[Operand]:
        matrices, rows, columns = self.shape
        return [Operand(self.src, self.shape, False), Operand(self.dst, (matrices, columns, rows), True)]


@dataclass(eq=False)
class TransposeRows(Primitive):
    """Each step of `(steps, tile_columns)` reads a tile, one row from each of 16 sources, and then writes its transpose
    in equal parts to 16 destinations, which may overlap the sources."""

    shape: Shape
    dsts: tuple[Access, ...]
    srcs: tuple[Access, ...]
    writes_all = True

    def operands(self) -> list[Operand]:
        return [
            *[Operand(src, self.shape, False) for src in self.srcs],
            *[Operand(dst, self.shape, True) for dst in self.dsts],
        ]


@dataclass(eq=False)
class Compress(Primitive):
    """Packs the elements of one row whose flags are set, of which there are `kept`. `dst` may start at or before
    `src`."""

    shape: Shape
    dst: Access
    src: Access
    flags: Access
    kept: Shape
    writes_all = True

    def operands(self) -> list[Operand]:
        return [
            Operand(self.src, self.shape, False),
            Operand(self.flags, self.shape, False),
            Operand(self.dst, self.kept, True),
        ]


@dataclass(eq=False)
class Sort(Primitive):
    """Sorts each of `(rows, n)` rows of uint64 records by the float of type `score` in their low bits: descending and
    stable, with NaN first and both zeros equal. Sorted runs are merged, not sorted again.

    The source is work space, and is left unspecified.
    """

    shape: Shape
    dst: Access
    src: Access
    score: DType
    writes_all = True

    def operands(self) -> list[Operand]:
        return [
            Operand(self.src, self.shape, False),
            Operand(self.src, self.shape, True),
            Operand(self.dst, self.shape, True),
        ]

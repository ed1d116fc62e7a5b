"""Where the elements of a Matmul's operands lie, alone and in batches."""

from __future__ import annotations

from typing import Any, NamedTuple

from ...chip.table import L1, UB
from ...ir import ops
from ...ir.expr import Scalar
from ...ir.memory import Access, per_block
from ..builder import instruction_name, require
from ..scalars import align_up
from ..tensors import LocalTensor, advance, in_gm, in_local
from .enums import CubeFormat, LayoutMode

FRACTAL = 16


def locate(tensor: Any, name: str) -> Access:
    return in_local(tensor, name, (UB, L1)) if isinstance(tensor, LocalTensor) else in_gm(tensor, name)


class Matrix(NamedTuple):
    """A matrix as it is stored. Its rows are `pitch` elements apart. In NZ it is cut into strips of `c0` columns, and
    `pitch` is the number of rows in each. A column-major C has strips of one column."""

    origin: Access
    pitch: Scalar
    c0: int = 0

    def moved(self, offset: Scalar) -> Matrix:
        return self._replace(origin=self.origin._replace(span=advance(self.origin.span, offset, self.origin.dtype)))

    def corner(self, row: Scalar, column: Scalar) -> Access:
        """The rows and columns from here on."""
        origin, c0, name = self.origin, self.c0, f"{instruction_name()}: {self.origin.name}"
        if not c0:
            if origin.dtype.bits < 8:
                require(
                    self.pitch % 2 == 0,
                    "field-overflow",
                    f"{name} is int4, so its rows must have an even length, not {{}}",
                    self.pitch,
                )
            return self.moved(row * self.pitch + column).origin._replace(strides=(origin.nbytes(self.pitch),))
        require(
            column % c0 == 0,
            "field-overflow",
            f"{name} is in NZ, so a tile must start at a multiple of {c0} "
            "columns, not at {}: change the tiling's base shape",
            column,
        )
        return self.moved(column * self.pitch + row * c0).origin._replace(
            strides=(origin.nbytes(c0),), group=c0, group_stride=origin.nbytes(c0 * self.pitch)
        )

    def check_holds(self, rows: Scalar, columns: Scalar) -> None:
        """Beyond the pitch, rows would run into each other."""
        lines, length, axis = (columns - self.c0 + 1, rows, "rows") if self.c0 else (rows, columns, "columns")
        require(
            ops.or_(lines <= 1, length <= self.pitch),
            "field-overflow",
            f"{instruction_name()}: the single shape takes {{}} {axis} of {self.origin.name}, but the org shape "
            "gives it {}: correct the tiling, or call SetTail or SetOrgShape",
            length,
            self.pitch,
            device_goes_on=True,
        )


def stored(origin: Access, format: CubeFormat, rows: Scalar, columns: Scalar, is_output: bool = False) -> Matrix:
    block = per_block(origin.dtype)
    if format is CubeFormat.NZ:
        return Matrix(origin, align_up(rows, FRACTAL), max(block, FRACTAL) if is_output else block)
    if format is CubeFormat.COLUMN_MAJOR and is_output:
        return Matrix(origin, rows, 1)
    return Matrix(origin, align_up(columns, block) if format is CubeFormat.ND_ALIGN and is_output else columns)


def in_l1(origin: Access, rows: Scalar, runs_down_k: bool) -> Matrix:
    """A factor in NZ. The cube turns one whose rows are K in squares, which for 8 bits are higher than a fractal."""
    block = per_block(origin.dtype)
    return Matrix(origin, align_up(rows, max(block, FRACTAL) if runs_down_k else FRACTAL), block)


def size_of(matrix: Matrix, rows: Scalar, columns: Scalar) -> Scalar:
    """The elements in a dense matrix of the same kind."""
    return align_up(rows, FRACTAL) * align_up(columns, matrix.c0) if matrix.c0 > 1 else rows * columns


class BatchExtents(NamedTuple):
    """The extents of a batch, as in the tiling. Those that it leaves at 0 count as 1."""

    b: Scalar
    s: Scalar
    n: Scalar
    g: Scalar
    d: Scalar

    def interleave(self, matrix: Matrix, mode: LayoutMode) -> Matrix:
        if mode not in INTERLEAVED:
            return matrix
        return matrix._replace(pitch=self.n * self.g * self.d * (self.b if mode is LayoutMode.SBNGD else 1))

    def start(self, mode: LayoutMode, index: Scalar, step: Scalar) -> Scalar:
        """The offset of a matrix, counting through the whole tensor."""
        if mode is not LayoutMode.BSNGD:
            return index * step
        heads = self.n * self.g
        return index // heads * self.s * heads * self.d + index % heads * step

    def broadcast(self, other: BatchExtents, product: Scalar) -> Scalar:
        """Which of this operand's matrices takes part in a product."""
        groups, heads = ops.maximum(self.g, other.g), ops.maximum(self.n, other.n)
        b = ops.select(ops.and_(self.b == 1, other.b > 1), 0, product // (groups * heads))
        return (b * self.n + product // groups % heads % self.n) * self.g + product % groups % self.g


INTERLEAVED = (LayoutMode.BSNGD, LayoutMode.SBNGD)

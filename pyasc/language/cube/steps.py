"""Which tiles of a product are computed, and in what order."""

from __future__ import annotations

from ...errors import CompileError
from ...ir import ops
from ...ir.expr import Scalar
from ..builder import inline, instruction_name, require
from ..scalars import ceildiv, for_each
from .accumulator import best_tile
from .enums import ScheduleType
from .fractals import when
from .matrices import Matrix
from .operands import UPPER, demand
from .tiles import Product, Tiles

Pair = tuple[Scalar, ...]


class Steps(Tiles):
    _found: Pair = (-1, -1)  # the latest tile of a triangle: its number there, and among all tiles

    @property
    def _follows_base(self) -> bool:
        """Whether a result or a callback can tell the base shape."""
        return bool(self._triangle or self._callbacks.copy_out or any(self._callbacks.copy_in))

    def _swapped(self, first: Scalar, second: Scalar) -> Pair:
        return ops.select(self._order == 0, first, second), ops.select(self._order == 0, second, first)

    def _grid(self, base: Pair) -> list[Scalar]:
        return [
            ceildiv(ops.maximum(length, 0), ops.maximum(step, 1))
            for length, step in zip(self._single, base, strict=False)
        ]

    def _check_base(self) -> None:
        require(
            ops.all_of(*[length > 0 for length in self._base]),
            "field-overflow",
            f"{instruction_name()}: base_m and base_n are {{}} and {{}}, but must be positive",
            *self._base,
        )

    def _step_shape(self) -> tuple[Pair, Pair]:
        """What a step covers, and how many of those make a band. An outer product takes two tiles across the band."""
        if self._config.schedule_type != ScheduleType.OUTER_PRODUCT:
            return self._base, self._steps
        if self._follows_base or self._config.is_partial_output:
            raise CompileError(
                f"{instruction_name()}: OUTER_PRODUCT with callbacks, a triangular policy or is_partial_output is not "
                "supported: use INNER_PRODUCT"
            )
        tiles = self._swapped(1, 2)
        return (
            tuple(length * count for length, count in zip(self._base, tiles, strict=True)),
            tuple(ceildiv(step, count) for step, count in zip(self._steps, tiles, strict=True)),
        )

    def _parts_of_k(self) -> Scalar:
        return ops.maximum(ceildiv(self._single[2], self._base_k), 1) if self._config.is_partial_output else 1

    def _step_count(self) -> Scalar:
        self._check_base()
        rows, columns = self._grid(self._step_shape()[0])
        return (self._tiles_in_triangle(rows) if self._triangle else rows * columns) * self._parts_of_k()

    def _numbered(self, number: Scalar) -> Pair:
        """Tiles go in bands of a few columns, or rows, and across each band first."""
        shape, bands = self._step_shape()
        along, across = self._swapped(*self._grid(shape))
        step = ops.maximum(self._swapped(*bands)[1], 1)
        first = number // (along * step) * step
        rest, band = number - first * along, ops.minimum(step, across - first)
        return self._swapped(rest // band, first + rest % band)

    def _move_to(self, tile: Pair, base: Pair) -> None:
        row, column = tile[0] * base[0], tile[1] * base[1]
        self._place = (
            row,
            column,
            ops.minimum(self._single[0] - row, base[0]),
            ops.minimum(self._single[1] - column, base[1]),
        )

    def _compute_numbered(self, count: Scalar, partial: Scalar = False) -> None:
        parts, terms = self._parts_of_k(), None
        number = self._number_among_all(count // parts) if self._triangle else count // parts
        if self._config.is_partial_output:
            first = count % parts * self._base_k
            terms = first, ops.minimum(self._base_k, self._single[2] - first)
        self._move_to(self._numbered(number), self._step_shape()[0])
        self._tile.check_fits()
        self._compute(partial, None, terms)
        self._count = count

    def _check_whole_sums(self) -> None:
        if self._config.is_partial_output:
            raise CompileError(f"{instruction_name()} has no is_partial_output: use Iterate and GetTensorC")

    def _compute_all(
        self, matrix: Matrix, atomic: Scalar, product: Product | None = None, partial: Scalar = False
    ) -> None:
        """Unless the base shape matters, the tiles are as large as they can be."""
        self._check_whole_sums()
        if self._follows_base:
            self._check_base()
        base = self._base if self._follows_base else best_tile(self._single[0])
        rows, columns = self._grid(base)
        demand(ops.or_(ops.not_(partial), rows * columns <= 1), "en_partial_sum needs the single shape to be one tile")

        def compute(tile: Pair) -> None:
            self._move_to(tile, base)
            if self._follows_base:
                self._tile.check_fits()
            self._compute(partial, product)
            self._store_in_place(matrix, atomic)

        def step(count: Scalar) -> None:
            tile = count // columns, count % columns
            when(self._is_wanted(*tile), lambda: compute(tile))

        for_each(rows * columns, step)
        self._count = self._next = 0

    # Triangles

    def _wanted_columns(self, p: Scalar) -> Pair:
        """The range of the tiles in row `p` that have an element on the diagonal, or on the triangle's side of it."""
        (height, width), columns = self._base, self._grid(self._base)[1]
        if self._triangle == UPPER:
            return ops.minimum(p * height // width, columns), columns
        return 0, ops.minimum(ceildiv((p + 1) * height, width), columns)

    def _is_wanted(self, p: Scalar, q: Scalar) -> Scalar:
        if not self._triangle:
            return True
        first, stop = self._wanted_columns(p)
        return ops.and_(first <= q, q < stop)

    @inline
    def _tiles_in_triangle(self, rows: Scalar) -> Scalar:
        count = 0
        for p in range(rows):
            first, stop = self._wanted_columns(p)
            count += stop - first
        return count

    @inline
    def _number_among_all(self, wanted: Scalar) -> Scalar:
        """Goes on from the tile before, which is nearly always the one last found."""
        seen, number = self._found
        rows, columns = self._grid(self._base)
        last = rows * columns - 1  # a bound, as the shape may have changed meanwhile
        if wanted == 0 or wanted < seen or number > last:
            seen, number = -1, -1
        while seen < wanted and number < last:
            number += 1
            p, q = self._numbered(number)
            if self._is_wanted(p, q):
                seen += 1
        self._found = seen, number
        return number

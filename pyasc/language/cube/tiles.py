"""Computing and storing one tile of a product: the steps that every way of iterating shares."""

from __future__ import annotations

from typing import Any, NamedTuple

from ...errors import CompileError
from ...ir import ops
from ...ir.expr import Scalar
from ...ir.hints import CubeSteps, Hint
from ...ir.memory import Access
from .. import checks
from ..builder import current, emit, instruction_name, require
from ..scalars import ceildiv, for_each
from ..tensors import GlobalTensor, Tensor
from .accumulator import MAX_OBJECTS, Factor, Tile, best_tile, repeated
from .fractals import when
from .matrices import INTERLEAVED, Matrix, locate, size_of, stored
from .operands import Operands, demand


class Product(NamedTuple):
    """Which matrices of a batch are multiplied: `a` and `b` count from `first_a` and `first_b`."""

    a: Scalar
    b: Scalar
    bias: Scalar
    first_a: Scalar
    first_b: Scalar
    stride_a: Scalar
    stride_b: Scalar


def flag(value: Any, name: str) -> Scalar:
    return value is not None and ops.truth(checks.scalar(value, name))


def atomic_mode(en_atomic: Any) -> Scalar:
    en_atomic = checks.integer(en_atomic, "en_atomic")
    if ops.is_plain(en_atomic) and not 0 <= en_atomic <= 3:
        raise CompileError(
            f"{instruction_name()}: en_atomic must be 0 (store), 1 (add), 2 (max) or 3 (min), not {en_atomic}"
        )
    return checks.field(en_atomic, "en_atomic", 3)


def check_wait(sync: Any, wait: Any, name: str) -> None:
    if ops.and_(flag(sync, "sync"), flag(wait, name)) is True:
        raise CompileError(f"{instruction_name()}: {name}=True needs sync=False")


class Tiles(Operands):
    _count: Scalar = -1  # the number of the tile in the accumulator
    _place: tuple[Scalar, ...] = (0, 0, 0, 0)  # its row, column, height and width
    _summed: tuple[Scalar, ...] = (0, 0)  # the height and width that the accumulator started with

    # Tiles

    @property
    def _tile(self) -> Tile:
        return Tile(self._serial % MAX_OBJECTS, self._sum_dtype, *self._place)

    def _grid(self, base: tuple[Scalar, ...]) -> list[Scalar]:
        return [
            ceildiv(ops.maximum(length, 0), ops.maximum(step, 1))
            for length, step in zip(self._single, base, strict=False)
        ]

    def _tiles(self) -> Scalar:
        require(
            ops.all_of(*[length > 0 for length in self._base]),
            "field-overflow",
            f"{instruction_name()}: base_m and base_n are {{}} and {{}}, but must be positive",
            *self._base,
        )
        rows, columns = self._grid(self._base)
        return rows * columns

    def _move_to(self, p: Scalar, q: Scalar, base: tuple[Scalar, ...]) -> None:
        row, column = p * base[0], q * base[1]
        self._place = (
            row,
            column,
            ops.minimum(self._single[0] - row, base[0]),
            ops.minimum(self._single[1] - column, base[1]),
        )

    def _compute_numbered(self, count: Scalar, partial: Scalar = False) -> None:
        """Tiles go in bands of a few columns, or rows, and across each band first."""

        def swapped(first: Scalar, second: Scalar) -> tuple[Scalar, Scalar]:
            return ops.select(self._order == 0, first, second), ops.select(self._order == 0, second, first)

        along, across = swapped(*self._grid(self._base))
        step = ops.maximum(swapped(*self._steps)[1], 1)
        first = count // (along * step) * step
        rest, band = count - first * along, ops.minimum(step, across - first)
        self._move_to(*swapped(rest // band, first + rest % band), self._base)
        self._tile.check_fits()
        self._compute(partial)
        self._count = count

    def _compute(self, partial: Scalar, product: Product | None = None) -> None:
        call, tile, depth = current().call, self._tile, self._single[2]

        def add_bias(bias: Tensor) -> None:
            tile.fill(locate(bias[product.bias if product else 0], "the bias"))

        def multiply(a: Any, b: Tensor, a_transposed: bool, b_transposed: bool) -> None:
            tile.multiply(self._factor(0, a, a_transposed, product), self._factor(1, b, b_transposed, product), depth)

        def with_flags(a_transposed: bool) -> None:
            when(
                self._b_transposed,
                lambda: call(multiply, self._a, self._b, a_transposed, True),
                lambda: call(multiply, self._a, self._b, a_transposed, False),
            )

        starts = ops.or_(ops.not_(partial), self._summed[0] == 0)
        demand(
            ops.or_(starts, ops.all_of(*map(ops.eq, tile.shape, self._summed))),
            "en_partial_sum adds a tile of {} x {} to one of {} x {}",
            *tile.shape,
            *self._summed,
            device_goes_on=True,
        )
        self._summed = tile.shape
        emit(Hint(CubeSteps(*self._cut)))
        when(starts, lambda: when(self._has_bias, lambda: call(add_bias, self._bias), tile.clear))
        when(self._a_transposed, lambda: with_flags(True), lambda: with_flags(False))

    def _factor(self, which: int, tensor: Any, transposed: bool, product: Product | None) -> Factor:
        kind = (self._a_type, self._b_type)[which]
        (org_m, org_n, org_ka, org_kb, _), (m, n, k) = self._org, self._single
        if not isinstance(tensor, Tensor):
            return Factor(repeated(tensor, kind.dtype), False)
        org, shape = (((org_m, org_ka), (m, k)), ((org_kb, org_n), (k, n)))[which]
        org, shape = (org[::-1], shape[::-1]) if transposed else (org, shape)
        matrix = stored(locate(tensor, "AB"[which]), kind.format, *org)
        if product:
            index, first, stride = (
                (product.a, product.first_a, product.stride_a),
                (product.b, product.first_b, product.stride_b),
            )[which]
            layout = self._layouts[which]
            step = ops.select(stride != 0, stride, shape[1] if kind.layout in INTERLEAVED else size_of(matrix, *shape))
            matrix = layout.interleave(matrix, kind.layout).moved(layout.start(kind.layout, first, step) + index * step)
        matrix.check_holds(*shape)
        return Factor(matrix, transposed)

    # Outputs

    def _output(self, tensor: Any, rows: Scalar, columns: Scalar) -> Matrix:
        return stored(
            locate(self._held(tensor, (self._c_type.dtype,), "C"), "C"),
            self._c_type.format,
            rows,
            columns,
            is_output=True,
        )

    def _whole_output(self, tensor: Any) -> Matrix:
        org_m, org_n, _, _, org_kc = self._org
        return self._output(tensor, org_m, ops.select(org_kc != 0, org_kc, org_n))

    def _store(self, dst: Access, atomic: Scalar) -> None:
        tile = self._tile

        def quantise(quant: Any) -> None:
            words = locate(quant, "quant_vector") if isinstance(quant, Tensor) else quant
            tile.store(tile.quantised(dst.dtype, words), dst, atomic)

        if not self._quantises:
            tile.store(tile.rounded(dst.dtype), dst, atomic)
            return
        demand(self._has_quant, f"{self._a_type.dtype} to {dst.dtype} needs SetQuantScalar or SetQuantVector first")
        current().call(quantise, self._quant)

    def _store_dense(self, tensor: Any, atomic: Scalar) -> None:
        self._store(self._output(tensor, *self._place[2:]).corner(0, 0), atomic)

    def _store_in_place(self, matrix: Matrix, atomic: Scalar) -> None:
        matrix.check_holds(*self._single[:2])
        self._store(matrix.corner(*self._place[:2]), atomic)

    def _compute_all(
        self, matrix: Matrix, atomic: Scalar, product: Product | None = None, partial: Scalar = False
    ) -> None:
        """No result depends on the base shape here, so the tiles are as large as they can be."""
        base = best_tile(self._single[0])
        rows, columns = self._grid(base)
        demand(ops.or_(ops.not_(partial), rows * columns <= 1), "en_partial_sum needs the single shape to be one tile")

        def step(count: Scalar) -> None:
            self._move_to(count // columns, count % columns, base)
            self._compute(partial, product)
            self._store_in_place(matrix, atomic)

        for_each(rows * columns, step)
        self._count = self._next = 0

    def _area(self, offset: Scalar) -> GlobalTensor:
        demand(self._has_workspace, "there is no workspace to keep the result in: call SetWorkspace first")
        return self._workspace[offset]  # type: ignore[no-any-return]

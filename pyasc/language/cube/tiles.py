"""Computing and storing one tile of a product: the steps that every way of iterating shares."""

from __future__ import annotations

import operator
from typing import Any, NamedTuple

from ...chip.table import L1
from ...errors import CompileError
from ...ir import ops
from ...ir.expr import Scalar
from ...ir.hints import CubeSteps, Hint
from ...ir.memory import Access, per_block
from .. import checks
from ..builder import current, emit, instruction_name
from ..tensors import GlobalTensor, Tensor
from .accumulator import MAX_OBJECTS, Factor, Tile, repeated
from .callbacks import copy_in, copy_out
from .enums import CubeFormat, ScheduleType
from .fractals import when
from .matrices import INTERLEAVED, Matrix, in_l1, locate, size_of, stored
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

    @property
    def _base_k(self) -> Scalar:
        base_k = CubeSteps(*self._cut).base_k
        base_k = ops.select(base_k == 0, self._config.basic_k, base_k)
        demand(base_k > 0, "this Matmul goes along K in steps, so base_k must be positive, not {}", base_k)
        return base_k

    def _compute(
        self, partial: Scalar, product: Product | None = None, terms: tuple[Scalar, Scalar] | None = None
    ) -> None:
        """`terms` are the first along K and their number, if not all. The bias goes with the very first."""
        call, tile, (first, depth) = current().call, self._tile, terms or (0, self._single[2])

        def add_bias(bias: Tensor) -> None:
            tile.fill(locate(bias[product.bias if product else 0], "the bias"))

        def multiply(a: Any, b: Tensor, a_transposed: bool, b_transposed: bool) -> None:
            if any(self._callbacks.copy_in):
                self._multiply_copies(((a, a_transposed), (b, b_transposed)), product, first, depth)
                return
            factors = self._factor(0, a, a_transposed, product), self._factor(1, b, b_transposed, product)
            tile.multiply(*factors, first, depth)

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
        when(starts, lambda: when(ops.and_(self._has_bias, first == 0), lambda: call(add_bias, self._bias), tile.clear))
        when(self._a_transposed, lambda: with_flags(True), lambda: with_flags(False))

    def _multiply_copies(
        self, given: tuple[tuple[Any, bool], ...], product: Product | None, first: Scalar, depth: Scalar
    ) -> None:
        """A callback loads one base tile at a time, or with the MDL config `step_k` of them. Only the simulator comes
        here, so the loop is Python's."""
        demand(product is None, "a batch cannot be loaded by callbacks: loop over IterateAll")
        tile, base_k, cut, dtype = self._tile, self._base_k, CubeSteps(*self._cut), self._a_type.dtype
        steps = [max(step, 1) if self._config.do_multi_data_load else 1 for step in (cut.step_k_a, cut.step_k_b)]
        factors: dict[int, Factor] = {}
        end = first + depth
        for front in range(first, end, base_k):
            for which, ((tensor, transposed), copy) in enumerate(zip(given, self._callbacks.copy_in, strict=True)):
                reach = steps[which] * base_k
                if copy is None:
                    factors[which] = self._factor(which, tensor, transposed, None)
                elif front == first or front % reach == 0:
                    start = front // reach * reach
                    along_k = start, min(reach, self._single[2] - start), base_k, reach
                    across = self._place[which], self._place[which + 2], self._base[which], self._base[which]
                    rows, columns = (along_k, across) if which else (across, along_k)
                    # The tiles lie at the top of L1, out of the way of the program's own buffers.
                    top = factors[0].matrix.origin.span.lower if which and self._callbacks.copy_in[0] else L1.nbytes
                    factors[which] = copy_in(copy, which, tensor, dtype, transposed, rows, columns, top)
            tile.multiply(factors[0], factors[1], front, min(base_k, end - front))

    def _factor(self, which: int, tensor: Any, transposed: bool, product: Product | None) -> Factor:
        kind = (self._a_type, self._b_type)[which]
        (org_m, org_n, org_ka, org_kb, _), (m, n, k) = self._org, self._single
        if not isinstance(tensor, Tensor):
            return repeated(tensor, kind.dtype, "AB"[which])
        org, shape = (((org_m, org_ka), (m, k)), ((org_kb, org_n), (k, n)))[which]
        transposed ^= kind.format is CubeFormat.COLUMN_MAJOR
        org, shape = (org[::-1], shape[::-1]) if transposed else (org, shape)
        origin = locate(tensor, "AB"[which])
        if origin.span.space is L1 and kind.format is not CubeFormat.VECTOR:  # the cube reads it where it lies
            matrix = in_l1(origin, shape[0], transposed != which)
        else:
            matrix = stored(origin, kind.format, *org)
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
        origin = locate(self._held(tensor, (self._c_type.dtype,), "C"), "C")
        matrix = stored(origin, self._c_type.format, rows, columns, is_output=True)
        return matrix._replace(c0=per_block(origin.dtype)) if self._config.is_enable_channel_split else matrix

    def _whole_output(self, tensor: Any) -> Matrix:
        org_m, org_n, _, _, org_kc = self._org
        if self._c_type.format is CubeFormat.COLUMN_MAJOR:
            return self._output(tensor, ops.select(org_kc != 0, org_kc, org_m), org_n)
        return self._output(tensor, org_m, ops.select(org_kc != 0, org_kc, org_n))

    def _store(self, matrix: Matrix, row: Scalar, column: Scalar, atomic: Scalar) -> None:
        dst = matrix.corner(row, column)
        if self._callbacks.copy_out:
            quant = self._quant if self._quantises and self._has_quant else 0
            copy_out(self._callbacks.copy_out, self._tile, self._base, matrix, dst, atomic, quant)
            return
        tile = self._tile.rectified() if self._config.enable_relu else self._tile

        def quantise(quant: Any) -> None:
            words = locate(quant, "quant_vector") if isinstance(quant, Tensor) else quant
            tile.store(tile.quantised(dst.dtype, words), dst, atomic)

        if not self._quantises:
            tile.store(tile.rounded(dst.dtype), dst, atomic)
            return
        demand(self._has_quant, f"{self._a_type.dtype} to {dst.dtype} needs SetQuantScalar or SetQuantVector first")
        current().call(quantise, self._quant)

    def _store_dense(self, tensor: Any, atomic: Scalar, staging: Access | None = None) -> None:
        if self._config.schedule_type == ScheduleType.OUTER_PRODUCT:
            demand(
                ops.all_of(*map(operator.le, self._place[2:], self._base)),
                "a sequential write of OUTER_PRODUCT's two tiles is not supported: store them at their places in C",
            )
        matrix = self._output(tensor, *self._place[2:])
        self._store(matrix._replace(origin=staging or matrix.origin), 0, 0, atomic)

    def _store_in_place(self, matrix: Matrix, atomic: Scalar) -> None:
        matrix.check_holds(*self._single[:2])
        self._store(matrix, self._place[0], self._place[1], atomic)

    def _area(self, offset: Scalar) -> GlobalTensor:
        demand(self._has_workspace, "there is no workspace to keep the result in: call SetWorkspace first")
        return self._workspace[offset]  # type: ignore[no-any-return]

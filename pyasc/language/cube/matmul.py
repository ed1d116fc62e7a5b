"""`Matmul`: products a tile at a time, all at once, and in batches."""
from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

from ...errors import CompileError
from ...ir import ops
from ...ir.dtypes import int4
from ...ir.expr import Scalar, same
from ...ir.memory import Access
from ...ir.statements import Copy
from .. import checks
from ..builder import current, emit, inline, instruction, instruction_name, require
from ..scalars import ceildiv, for_each
from ..tensors import GlobalTensor, LocalTensor, Tensor
from .accumulator import ADD, MAX_OBJECTS, STORE, TILE_COLUMNS, TILE_ROWS, Factor, Tile, repeated
from .enums import CubeFormat, LayoutMode
from .matrices import INTERLEAVED, Matrix, locate, size_of, stored
from .operands import DTYPES, INT32_MAX, Operands, batch_counts, demand
from .tiling import TCubeTiling


class _Product(NamedTuple):
    """Which matrices of a batch are multiplied: `a` and `b` count from `first_a` and `first_b`."""

    a: Scalar
    b: Scalar
    bias: Scalar
    first_a: Scalar
    first_b: Scalar
    stride_a: Scalar
    stride_b: Scalar


@inline
def _either(condition: Scalar, then: Callable[[], Any], otherwise: Callable[[], Any] | None = None) -> None:
    if condition:
        then()
    elif otherwise is not None:
        otherwise()


def _flag(value: Any, name: str) -> Scalar:
    return value is not None and ops.truth(checks.scalar(value, name))


def _atomic(en_atomic: Any) -> Scalar:
    en_atomic = checks.integer(en_atomic, "en_atomic")
    if ops.is_plain(en_atomic) and not 0 <= en_atomic <= 3:
        raise CompileError(f"{instruction_name()}: en_atomic must be 0 (store), 1 (add), 2 (max) or 3 (min), not "
                           f"{en_atomic}")
    return checks.field(en_atomic, "en_atomic", 3)


def _check_wait(sync: Any, wait: Any, name: str) -> None:
    if ops.and_(_flag(sync, "sync"), _flag(wait, name)) is True:
        raise CompileError(f"{instruction_name()}: {name}=True needs sync=False")


def _refused(name: str, reason: str) -> Callable[..., NoReturn]:
    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise CompileError(f"Matmul.{name} is not supported: {reason}")

    refuse.__name__, refuse.__doc__ = name, f"Not supported: {reason}."
    return refuse


class Matmul(Operands):
    """Computes `C = A @ B + bias` for this core's part of the matrices, once it is registered with
    `REGIST_MATMUL_OBJ`. `a`, `b`, `c` and `bias` are `MatmulType`s. It never looks at the block index: offset the
    tensors yourself. Every call has finished when it returns, whatever `sync` says."""

    _count: Scalar = -1  # the number of the tile in the accumulator
    _place: tuple[Scalar, ...] = (0, 0, 0, 0)  # its row, column, height and width
    _is_async: Scalar = False
    _fetched: Scalar = 0  # tiles, since an asynchronous Iterate began
    _summed: tuple[Scalar, ...] = (0, 0)  # the height and width that the accumulator started with
    _next_batch: Scalar = 0
    _batches_are_dense: Scalar = False

    # Tiles

    @property
    def _tile(self) -> Tile:
        return Tile(self._serial % MAX_OBJECTS, self._sum_dtype, *self._place)

    def _grid(self, base: tuple[Scalar, ...]) -> list[Scalar]:
        return [ceildiv(ops.maximum(length, 0), ops.maximum(step, 1))
                for length, step in zip(self._single, base, strict=False)]

    def _tiles(self) -> Scalar:
        require(ops.all_of(*[length > 0 for length in self._base]), "field-overflow",
                f"{instruction_name()}: base_m and base_n are {{}} and {{}}, but must be positive", *self._base)
        rows, columns = self._grid(self._base)
        return rows * columns

    def _move_to(self, p: Scalar, q: Scalar, base: tuple[Scalar, ...]) -> None:
        row, column = p * base[0], q * base[1]
        self._place = (row, column, ops.minimum(self._single[0] - row, base[0]),
                       ops.minimum(self._single[1] - column, base[1]))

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

    def _compute(self, partial: Scalar, product: _Product | None = None) -> None:
        call, tile, depth = current().call, self._tile, self._single[2]

        def add_bias(bias: Tensor) -> None:
            tile.fill(locate(bias[product.bias if product else 0], "the bias"))

        def multiply(a: Any, b: Tensor, a_transposed: bool, b_transposed: bool) -> None:
            tile.multiply(self._factor(0, a, a_transposed, product), self._factor(1, b, b_transposed, product), depth)

        def with_flags(a_transposed: bool) -> None:
            _either(self._b_transposed, lambda: call(multiply, self._a, self._b, a_transposed, True),
                    lambda: call(multiply, self._a, self._b, a_transposed, False))

        starts = ops.or_(ops.not_(partial), self._summed[0] == 0)
        demand(ops.or_(starts, ops.all_of(*map(ops.eq, tile.shape, self._summed))), "en_partial_sum adds a tile of "
               "{} x {} to one of {} x {}", *tile.shape, *self._summed, device_goes_on=True)
        self._summed = tile.shape
        _either(starts, lambda: _either(self._has_bias, lambda: call(add_bias, self._bias), tile.clear))
        _either(self._a_transposed, lambda: with_flags(True), lambda: with_flags(False))

    def _factor(self, which: int, tensor: Any, transposed: bool, product: _Product | None) -> Factor:
        kind = (self._a_type, self._b_type)[which]
        (org_m, org_n, org_ka, org_kb, _), (m, n, k) = self._org, self._single
        if not isinstance(tensor, Tensor):
            return Factor(repeated(tensor, kind.dtype), False)
        org, shape = (((org_m, org_ka), (m, k)), ((org_kb, org_n), (k, n)))[which]
        org, shape = (org[::-1], shape[::-1]) if transposed else (org, shape)
        matrix = stored(locate(tensor, "AB"[which]), kind.format, *org)
        if product:
            index, first, stride = ((product.a, product.first_a, product.stride_a),
                                    (product.b, product.first_b, product.stride_b))[which]
            layout = self._layouts[which]
            step = ops.select(stride != 0, stride, shape[1] if kind.layout in INTERLEAVED else size_of(matrix, *shape))
            matrix = layout.interleave(matrix, kind.layout).moved(layout.start(kind.layout, first, step) + index * step)
        matrix.check_holds(*shape)
        return Factor(matrix, transposed)

    # Outputs

    def _output(self, tensor: Any, rows: Scalar, columns: Scalar) -> Matrix:
        return stored(locate(self._held(tensor, (self._c_type.dtype,), "C"), "C"), self._c_type.format, rows, columns,
                      is_output=True)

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

    def _compute_all(self, matrix: Matrix, atomic: Scalar, product: _Product | None = None, partial: Scalar = False
                     ) -> None:
        """No result depends on the base shape here, so the tiles are as large as they can be."""
        base = TILE_ROWS, TILE_COLUMNS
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

    # Instructions

    @instruction("M", DTYPES)
    def Iterate(self, en_partial_sum: Scalar = False, sync: bool = True, local_c_matrix: LocalTensor | None = None
                ) -> Scalar:
        """Computes the next `base_m` x `base_n` tile over all of K, and says whether there was one. `en_partial_sum`
        adds it to the tile before. `local_c_matrix` receives the sums as they are, in NZ."""
        self._check_ready()
        count, tiles, partial = self._next, self._tiles(), _flag(en_partial_sum, "en_partial_sum")
        demand(ops.or_(ops.not_(partial), tiles <= 1), "en_partial_sum needs the single shape to be one base tile, but "
               "it is {} tiles", tiles)

        def step() -> None:
            self._compute_numbered(count, partial)
            if local_c_matrix is not None:
                tile, raw = self._tile, self._held(local_c_matrix, (self._sum_dtype,), "local_c_matrix")
                matrix = stored(locate(raw, "local_c_matrix"), CubeFormat.NZ, tile.height, tile.width, True)
                tile.store(tile.sums, matrix.corner(0, 0), STORE)

        _either(count < tiles, step)
        self._is_async, self._fetched = ops.not_(_flag(sync, "sync")), ops.select(count == 0, 0, self._fetched)
        self._next = ops.select(count < tiles, count + 1, 0)
        return count < tiles

    @instruction("M")
    def GetTensorC(self, tensor: Tensor | None = None, en_atomic: Scalar = 0, en_sequential_write: Scalar = False,
                   sync: bool = True, optional_tensor: LocalTensor | None = None) -> GlobalTensor | None:
        """Stores the current tile at its place in C, or with `en_sequential_write` as a dense matrix at the tensor's
        start. `en_atomic` is 0 to store, 1 to add, 2 for the maximum and 3 for the minimum. Without a tensor, it
        returns the dense tile in the workspace. After `Iterate(sync=False)`, each call takes the next tile."""
        if ops.is_scalar(tensor):  # the form without a tensor, given by position
            tensor, en_atomic = None, tensor
        atomic = _atomic(en_atomic)
        demand(self._count >= 0, "no tile has been computed: call Iterate first")
        _either(self._is_async, self._fetch)
        if tensor is None:
            tile = self._area(self._count * self._base[0] * self._base[1])
            self._store_dense(tile, atomic)
            return tile

        def store(target: Tensor, atomic: Scalar) -> None:
            _either(_flag(en_sequential_write, "en_sequential_write"), lambda: self._store_dense(target, atomic),
                    lambda: self._store_in_place(self._whole_output(target), atomic))

        store(tensor, atomic)
        if optional_tensor is not None:
            store(optional_tensor, STORE)
        return None

    def _fetch(self) -> None:
        wanted, tiles = self._fetched, self._tiles()
        demand(wanted < tiles, "all {} tiles have been fetched: call Iterate again", tiles)
        _either(wanted != self._count, lambda: self._compute_numbered(wanted))
        self._fetched = wanted + 1

    @instruction("M")
    def AsyncGetTensorC(self, c: LocalTensor) -> None:
        """Stores the next tile as a dense matrix."""
        self.GetTensorC(c, en_sequential_write=True)

    @instruction("M", DTYPES)
    def IterateAll(self, tensor: Tensor, en_atomic: Scalar = 0, sync: bool = True, en_sequential_write: Scalar = None,
                   wait_iterate_all: bool | None = None, fake_msg: Scalar = None) -> None:
        """Computes and stores every tile. With `en_sequential_write` they are dense, and `base_m * base_n` elements
        apart. With `fake_msg` nothing happens."""
        atomic = _atomic(en_atomic)
        _check_wait(sync, wait_iterate_all, "wait_iterate_all")

        def dense(count: Scalar) -> None:
            self._compute_numbered(count)
            self._store_dense(tensor[count * self._base[0] * self._base[1]], atomic)

        def run() -> None:
            self._check_ready()
            _either(_flag(en_sequential_write, "en_sequential_write"), lambda: for_each(self._tiles(), dense),
                    lambda: self._compute_all(self._whole_output(tensor), atomic))
            self._next = 0

        _either(ops.not_(_flag(fake_msg, "fake_msg")), run)

    # Batches

    def _batch_sizes(self, batch_a: Any, batch_b: Any) -> tuple[Scalar, Scalar, Scalar]:
        """The two counts, and the number of products."""
        if self._a_type.layout is LayoutMode.NONE:
            raise CompileError(f"{instruction_name()} needs a LayoutMode in the MatmulTypes of a and b")
        if self._quantises or self._a_type.dtype is int4:
            raise CompileError(f"{instruction_name()} has no int4 and no quantised output: loop over IterateAll")
        batch_a, batch_b = batch_counts(batch_a, batch_b)
        products = ops.maximum(batch_a, batch_b)
        require(products % ops.minimum(batch_a, batch_b) == 0, "field-overflow",
                f"{instruction_name()}: one of batch_a and batch_b must divide the other, but they are {{}} and {{}}",
                batch_a, batch_b)
        return batch_a, batch_b, products

    def _summed_groups(self) -> Scalar:
        """How many products in a row are added into one matrix of C."""
        a, b, c = self._layouts
        return 1 if self._a_type.layout is LayoutMode.NORMAL else ops.select(c.g == 1, ops.maximum(a.g, b.g), 1)

    def _batch_output(self, tensor: Any, dense: Scalar, first: Scalar) -> tuple[Matrix, Scalar, Scalar]:
        """The matrix at the tensor's start, the step to the next one, and the offset of number `first`."""
        (m, n, _), mode, layout = self._single, self._c_type.layout, self._layouts[2]
        packed, spread = self._output(tensor, m, n), layout.interleave(self._whole_output(tensor), mode)
        size = size_of(packed, m, n if packed.c0 else packed.pitch)
        step = ops.select(dense, size, n if mode in INTERLEAVED else size)
        return (packed._replace(pitch=ops.select(dense, packed.pitch, spread.pitch)), step,
                ops.select(dense, first * size, layout.start(mode, first, step)))

    def _batch(self, tensor: Any, batches: tuple[Any, Any], dense: Scalar, strides: tuple[Any, Any], call: Scalar = 0,
               partial: Scalar = False, atomic: Scalar = STORE) -> None:
        """`call` says how many such batches come before this one."""
        self._check_ready()
        (batch_a, batch_b, products), groups = self._batch_sizes(*batches), self._summed_groups()
        stride_a, stride_b = (checks.field(stride, "a matrix stride", INT32_MAX) for stride in strides)
        matrix, step, start = self._batch_output(tensor, dense, call * ceildiv(products, groups))
        demand(ops.or_(ops.not_(partial), products == 1), "en_partial_sum needs a batch of one product")
        a, b, _ = self._layouts

        def multiply(t: Scalar) -> None:
            if self._a_type.layout is LayoutMode.NORMAL:
                indices = t // (products // batch_a), t // (products // batch_b)
            else:
                indices = a.broadcast(b, t) % batch_a, b.broadcast(a, t) % batch_b
            bias = ops.select(self._config.is_bias_batch, (call * products + t) * self._single[1], 0)
            adds = ops.select(ops.or_(dense, isinstance(tensor, LocalTensor)), t % groups > 0, groups > 1)
            self._compute_all(matrix.moved(start + t // groups * step), ops.select(adds, ADD, atomic),
                              _Product(*indices, bias, call * batch_a, call * batch_b, stride_a, stride_b), partial)

        for_each(products, multiply)

    @instruction("M", DTYPES[:-1])
    def IterateBatch(self, tensor: Tensor, batch_a: Scalar = None, batch_b: Scalar = None,
                     en_sequential_write: Scalar = False, matrix_stride_a: Scalar = 0, matrix_stride_b: Scalar = 0,
                     matrix_stride_c: Scalar = 0, en_partial_sum: Scalar = False, en_atomic: Scalar = 0,
                     sync: bool = True, wait_iterate_batch: bool | None = None) -> None:
        """Computes `max(batch_a, batch_b)` products of the single shape, laid out as the types' `LayoutMode` says.
        After `SetBatchNum`, the second and third arguments are `en_partial_sum` and `en_atomic` instead."""
        if batch_a is None or same(batch_a, 0) or ops.dtype_of(checks.scalar(batch_a, "batch_a")).kind == "b":
            en_partial_sum = en_partial_sum if batch_a is None else batch_a
            en_atomic, (batch_a, batch_b) = en_atomic if batch_b is None else batch_b, self._batches
        _check_wait(sync, wait_iterate_batch, "wait_iterate_batch")
        is_local = isinstance(tensor, LocalTensor)
        demand(ops.eq(_flag(en_sequential_write, "en_sequential_write"), is_local),
               "en_sequential_write must be False for a tensor in GM, and True for one in UB", device_goes_on=True)
        self._batch(tensor, (batch_a, batch_b), is_local, (matrix_stride_a, matrix_stride_b), 0,
                    _flag(en_partial_sum, "en_partial_sum"), _atomic(en_atomic))

    @instruction("M", DTYPES[:-1])
    def IterateNBatch(self, batch_loop: Scalar, batch_a: Scalar, batch_b: Scalar, en_sequential_write: Scalar,
                      matrix_stride_a: Scalar = 0, matrix_stride_b: Scalar = 0, matrix_stride_c: Scalar = 0,
                      sync: bool = True, wait_iterate_batch: bool = False) -> None:
        """Computes `batch_loop` batches, one after another, into the workspace: dense with `en_sequential_write`, and
        otherwise in C's layout."""
        demand(self._config.is_n_batch, "this needs is_n_batch=True in the MatmulConfig", device_goes_on=True)
        _check_wait(sync, wait_iterate_batch, "wait_iterate_batch")
        area, dense = self._area(0), _flag(en_sequential_write, "en_sequential_write")
        for_each(checks.field(batch_loop, "batch_loop", INT32_MAX),
                 lambda call: self._batch(area, (batch_a, batch_b), dense, (matrix_stride_a, matrix_stride_b), call))
        self._next_batch, self._batches_are_dense = 0, dense

    @instruction("M")
    def GetBatchTensorC(self, *args: Any, **kwargs: Any) -> GlobalTensor | None:
        """Takes `[tensor], batch_a, batch_b, en_sequential_write=False, sync=False`. Copies the results of the next
        batch of `IterateNBatch` to the local tensor, dense, or without one returns where they are in the workspace."""
        has_tensor = "tensor" in kwargs or (args and isinstance(args[0], Tensor))
        return self._next_results(*args, **kwargs) if has_tensor else self._next_results(None, *args, **kwargs)

    def _next_results(self, tensor: LocalTensor | None, batch_a: Scalar, batch_b: Scalar,
                      en_sequential_write: Scalar = False, sync: bool = False) -> GlobalTensor | None:
        count, (m, n, _) = ceildiv(self._batch_sizes(batch_a, batch_b)[2], self._summed_groups()), self._single
        matrix, step, start = self._batch_output(self._area(0), self._batches_are_dense, self._next_batch * count)
        self._next_batch += 1
        if tensor is None:
            return self._area(start)
        target, size, _ = self._batch_output(checks.expect(tensor, LocalTensor, "tensor"), True, 0)
        shape = (count, 1, size) if matrix.c0 else (count, m, n)
        dst, src = (side.origin._replace(strides=(side.origin.nbytes(gap), side.origin.nbytes(side.pitch)))
                    for side, gap in ((target, size), (matrix.moved(start), step)))
        emit(Copy(shape, dst, src))
        return None

    @instruction()
    def WaitIterateAll(self) -> None:
        """Waits for `IterateAll(sync=False)`, which here has already finished."""

    @instruction()
    def WaitIterateBatch(self) -> None:
        """Waits for `IterateBatch(sync=False)` or `IterateNBatch`, which here have already finished."""

    @instruction()
    def WaitGetTensorC(self) -> None:
        """Waits for `AsyncGetTensorC`, which here has already finished."""

    SetUserDefInfo = _refused("SetUserDefInfo", "there are no data-movement callbacks to pass it to")
    SetSelfDefineData = _refused("SetSelfDefineData", "there are no data-movement callbacks to pass it to")
    SetSparseIndex = _refused("SetSparseIndex", "multiply the dense matrix instead")
    GetOffsetC = _refused("GetOffsetC", "count the steps of Iterate instead")


@instruction()
def REGIST_MATMUL_OBJ(pipe: Any, workspace: Any, matmul: Matmul, tiling: TCubeTiling | None = None, *more: Any) -> None:
    """Makes a Matmul ready for use, and the kernel one in which two vector cores run each block (unless it is
    cube-only). More objects may follow, each with its tiling or without. The workspace is not used, and may be None."""
    last = checks.expect(matmul, Matmul, "matmul")
    last._register()
    for item in (tiling, *more):
        if isinstance(item, Matmul):
            last = item
            last._register()
        elif item is not None:
            last.Init(item)

"""`Matmul`: products a tile at a time, or all at once."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NoReturn

from ...chip.table import BLOCK_BYTES, L0C, Space
from ...errors import CompileError
from ...ir import ops
from ...ir.expr import Scalar
from ...ir.memory import per_block, whole
from ...ir.statements import Copy, Map
from .. import checks
from ..builder import emit, instruction
from ..dialects import cpp_order
from ..scalars import for_each
from ..tensors import GlobalTensor, LocalTensor, Tensor, in_ub
from .accumulator import STORE
from .batches import Batches
from .enums import CubeFormat
from .fractals import U16, at, when
from .matrices import locate, stored
from .operands import DTYPES, demand
from .tiles import atomic_mode, check_wait, flag
from .tiling import TCubeTiling

_DENSE = Space("cube tile before padding", L0C.nbytes, temporary=True)


def _refused(name: str, reason: str) -> Callable[..., NoReturn]:
    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise CompileError(f"Matmul.{name} is not supported: {reason}")

    refuse.__name__, refuse.__doc__ = name, f"Not supported: {reason}."
    return refuse


def _second_tensor_may_come_second(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def reordered(*args: Any, **kwargs: Any) -> Any:
        if len(args) > 2 and isinstance(args[2], LocalTensor):
            return method(*args[:2], *args[3:], optional_tensor=args[2], **kwargs)
        return method(*args, **kwargs)

    return reordered


class Matmul(Batches):
    """Computes `C = A @ B + bias` for this core's part of the matrices, once it is registered with
    `REGIST_MATMUL_OBJ`. `a`, `b`, `c` and `bias` are `MatmulType`s. It never looks at the block index: offset the
    tensors yourself. Every call has finished when it returns, whatever `sync` says. A `matmul_policy` of
    "TrianUpperMatmulPolicy" or "TrianLowerMatmulPolicy" leaves out the base tiles on the other side of the diagonal."""

    _is_async: Scalar = False
    _fetched: Scalar = 0  # tiles, since an asynchronous Iterate began

    @instruction("M", DTYPES)
    def Iterate(
        self, en_partial_sum: Scalar = False, sync: bool = True, local_c_matrix: LocalTensor | None = None
    ) -> Scalar:
        """Computes the next `base_m` x `base_n` tile over all of K, or with `is_partial_output` its next `base_k`
        terms, and says whether there was one. `en_partial_sum` adds it to the tile before. `local_c_matrix`
        receives the sums as they are, in NZ."""
        self._check_ready()
        count, tiles, partial = self._next, self._step_count(), flag(en_partial_sum, "en_partial_sum")
        demand(
            ops.or_(ops.not_(partial), tiles <= 1),
            "en_partial_sum needs the single shape to be one base tile, but it is {} tiles",
            tiles,
        )

        def step() -> None:
            self._compute_numbered(count, partial)
            if local_c_matrix is not None:
                tile, raw = self._tile, self._held(local_c_matrix, (self._sum_dtype,), "local_c_matrix")
                matrix = stored(locate(raw, "local_c_matrix"), CubeFormat.NZ, tile.height, tile.width, True)
                tile.store(tile.sums, matrix.corner(0, 0), STORE)

        when(count < tiles, step)
        self._is_async, self._fetched = ops.not_(flag(sync, "sync")), ops.select(count == 0, 0, self._fetched)
        self._next = ops.select(count < tiles, count + 1, 0)
        return count < tiles

    @instruction("M")
    @_second_tensor_may_come_second
    def GetTensorC(
        self,
        tensor: Tensor | None = None,
        en_atomic: Scalar = 0,
        en_sequential_write: Scalar = False,
        sync: bool = True,
        optional_tensor: LocalTensor | None = None,
        *,
        do_pad: bool = False,
        height: Scalar = 0,
        width: Scalar = 0,
        src_gap: Scalar = 0,
        dst_gap: Scalar = 0,
    ) -> GlobalTensor | None:
        """Stores the current tile at its place in C, or with `en_sequential_write` as a dense matrix at the tensor's
        start. `en_atomic` is 0 to store, 1 to add, 2 for the maximum and 3 for the minimum. Without a tensor, it
        returns the dense tile in the workspace. A local tensor, given second or as `optional_tensor`, gets a copy.
        After `Iterate(sync=False)`, each call takes the next tile. With `do_pad`, a local tensor gets `height` bursts
        of `width` elements of the dense tile as from `DataCopyPad`, each filled up to 32 bytes with zeros."""
        if ops.is_scalar(tensor):  # the form without a tensor, given by position
            tensor, en_atomic = None, tensor
        atomic = atomic_mode(en_atomic)
        demand(self._count >= 0, "no tile has been computed: call Iterate first")
        when(self._is_async, self._fetch)
        if checks.constant(do_pad, "do_pad"):
            self._store_padded(tensor, atomic, height, width, src_gap, dst_gap)
            return None
        if tensor is None:
            tile = self._area(self._count * self._base[0] * self._base[1])
            self._store_dense(tile, atomic)
            return tile

        def store(target: Tensor, atomic: Scalar) -> None:
            when(
                flag(en_sequential_write, "en_sequential_write"),
                lambda: self._store_dense(target, atomic),
                lambda: self._store_in_place(self._whole_output(target), atomic),
            )

        store(tensor, atomic)
        if optional_tensor is not None:
            store(optional_tensor, STORE)
        return None

    def _store_padded(self, tensor: Any, atomic: Scalar, *extents: Any) -> None:
        dst = in_ub(self._held(tensor, (self._c_type.dtype,), "C"), "C")
        height, width, src_gap, dst_gap = (
            checks.field(extent, name, U16)
            for extent, name in zip(extents, ("height", "width", "src_gap", "dst_gap"), strict=True)
        )
        demand(atomic == STORE, "do_pad has no atomics: leave en_atomic at 0")
        dense, filler = dst._replace(span=whole(_DENSE)), -width % per_block(dst.dtype)
        self._store_dense(tensor, STORE, dense)
        pitch = dst.nbytes(width + filler) + BLOCK_BYTES * dst_gap
        emit(Copy((height, width), at(dst, 0, pitch), at(dense, 0, dst.nbytes(width) + src_gap)))
        emit(Map((height, filler), at(dst, dst.nbytes(width), pitch), ops.splat(0, dst.dtype)))

    def _fetch(self) -> None:
        wanted, tiles = self._fetched, self._step_count()
        demand(wanted < tiles, "all {} tiles have been fetched: call Iterate again", tiles)
        when(wanted != self._count, lambda: self._compute_numbered(wanted))
        self._fetched = wanted + 1

    @instruction("M")
    def AsyncGetTensorC(self, c: LocalTensor) -> None:
        """Stores the next tile as a dense matrix."""
        self.GetTensorC(c, en_sequential_write=True)

    @instruction("M", DTYPES)
    @cpp_order(sync="en_sequential_write")
    def IterateAll(
        self,
        tensor: Tensor,
        en_atomic: Scalar = 0,
        sync: bool = True,
        en_sequential_write: Scalar = None,
        wait_iterate_all: bool | None = None,
        fake_msg: Scalar = None,
    ) -> None:
        """Computes and stores every tile. With `en_sequential_write` they are dense, and `base_m * base_n` elements
        apart. With `fake_msg` nothing happens."""
        atomic = atomic_mode(en_atomic)
        check_wait(sync, wait_iterate_all, "wait_iterate_all")

        def dense(count: Scalar) -> None:
            self._compute_numbered(count)
            self._store_dense(tensor[count * self._base[0] * self._base[1]], atomic)

        def run() -> None:
            self._check_ready()
            self._check_whole_sums()
            when(
                flag(en_sequential_write, "en_sequential_write"),
                lambda: for_each(self._step_count(), dense),
                lambda: self._compute_all(self._whole_output(tensor), atomic),
            )
            self._next = 0

        when(ops.not_(flag(fake_msg, "fake_msg")), run)

    @instruction()
    def WaitIterateAll(self) -> None:
        """Waits for `IterateAll(sync=False)`, which here has already finished."""

    @instruction()
    def WaitIterateBatch(self) -> None:
        """Waits for `IterateBatch(sync=False)` or `IterateNBatch`, which here have already finished."""

    @instruction()
    def WaitGetTensorC(self) -> None:
        """Waits for `AsyncGetTensorC`, which here has already finished."""

    SetUserDefInfo = _refused("SetUserDefInfo", "only C++ has the callbacks to pass it to")
    SetSelfDefineData = _refused("SetSelfDefineData", "only C++ has the callbacks to pass it to")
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

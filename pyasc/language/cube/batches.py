"""Batches of products, in their layouts."""

from __future__ import annotations

from typing import Any

from ...errors import CompileError
from ...ir import ops
from ...ir.dtypes import int4
from ...ir.expr import Scalar, same
from ...ir.statements import Copy
from .. import checks
from ..builder import emit, instruction, instruction_name, require
from ..dialects import cpp_order
from ..scalars import ceildiv, for_each
from ..tensors import GlobalTensor, LocalTensor, Tensor
from .accumulator import ADD, STORE
from .enums import LayoutMode
from .matrices import INTERLEAVED, Matrix, size_of
from .operands import DTYPES, INT32_MAX, batch_counts, demand
from .steps import Steps
from .tiles import Product, atomic_mode, check_wait, flag


class Batches(Steps):
    _next_batch: Scalar = 0
    _batches_are_dense: Scalar = False

    def _batch_sizes(self, batch_a: Any, batch_b: Any) -> tuple[Scalar, Scalar, Scalar]:
        """The two counts, and the number of products."""
        if self._a_type.layout is LayoutMode.NONE:
            raise CompileError(f"{instruction_name()} needs a LayoutMode in the MatmulTypes of a and b")
        if self._quantises or self._a_type.dtype is int4:
            raise CompileError(f"{instruction_name()} has no int4 and no quantised output: loop over IterateAll")
        batch_a, batch_b = batch_counts(batch_a, batch_b)
        products = ops.maximum(batch_a, batch_b)
        require(
            products % ops.minimum(batch_a, batch_b) == 0,
            "field-overflow",
            f"{instruction_name()}: one of batch_a and batch_b must divide the other, but they are {{}} and {{}}",
            batch_a,
            batch_b,
        )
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
        return (
            packed._replace(pitch=ops.select(dense, packed.pitch, spread.pitch)),
            step,
            ops.select(dense, first * size, layout.start(mode, first, step)),
        )

    def _batch(
        self,
        tensor: Any,
        batches: tuple[Any, Any],
        dense: Scalar,
        strides: tuple[Any, Any],
        call: Scalar = 0,
        partial: Scalar = False,
        atomic: Scalar = STORE,
    ) -> None:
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
            self._compute_all(
                matrix.moved(start + t // groups * step),
                ops.select(adds, ADD, atomic),
                Product(*indices, bias, call * batch_a, call * batch_b, stride_a, stride_b),
                partial,
            )

        for_each(products, multiply)

    @instruction("M", DTYPES[:-1])
    def IterateBatch(
        self,
        tensor: Tensor,
        batch_a: Scalar = None,
        batch_b: Scalar = None,
        en_sequential_write: Scalar = False,
        matrix_stride_a: Scalar = 0,
        matrix_stride_b: Scalar = 0,
        matrix_stride_c: Scalar = 0,
        en_partial_sum: Scalar = False,
        en_atomic: Scalar = 0,
        sync: bool = True,
        wait_iterate_batch: bool | None = None,
    ) -> None:
        """Computes `max(batch_a, batch_b)` products of the single shape, laid out as the types' `LayoutMode` says.
        After `SetBatchNum`, the second and third arguments are `en_partial_sum` and `en_atomic` instead."""
        if batch_a is None or same(batch_a, 0) or ops.dtype_of(checks.scalar(batch_a, "batch_a")).kind == "b":
            en_partial_sum = en_partial_sum if batch_a is None else batch_a
            en_atomic, (batch_a, batch_b) = en_atomic if batch_b is None else batch_b, self._batches
        check_wait(sync, wait_iterate_batch, "wait_iterate_batch")
        is_local = isinstance(tensor, LocalTensor)
        demand(
            ops.eq(flag(en_sequential_write, "en_sequential_write"), is_local),
            "en_sequential_write must be False for a tensor in GM, and True for one in UB",
            device_goes_on=True,
        )
        self._batch(
            tensor,
            (batch_a, batch_b),
            is_local,
            (matrix_stride_a, matrix_stride_b),
            0,
            flag(en_partial_sum, "en_partial_sum"),
            atomic_mode(en_atomic),
        )

    @instruction("M", DTYPES[:-1])
    @cpp_order(sync="en_partial_sum")
    def IterateNBatch(
        self,
        batch_loop: Scalar,
        batch_a: Scalar,
        batch_b: Scalar,
        en_sequential_write: Scalar,
        matrix_stride_a: Scalar = 0,
        matrix_stride_b: Scalar = 0,
        matrix_stride_c: Scalar = 0,
        sync: bool = True,
        wait_iterate_batch: bool = False,
        *,
        en_partial_sum: Scalar = False,
        en_atomic: Scalar = 0,
    ) -> None:
        """Computes `batch_loop` batches, one after another, into the workspace: dense with `en_sequential_write`, and
        otherwise in C's layout. `en_partial_sum` and `en_atomic` apply to each, as in `IterateBatch`."""
        demand(self._config.is_n_batch, "this needs is_n_batch=True in the MatmulConfig", device_goes_on=True)
        check_wait(sync, wait_iterate_batch, "wait_iterate_batch")
        area, dense = self._area(0), flag(en_sequential_write, "en_sequential_write")
        strides, modes = (
            (matrix_stride_a, matrix_stride_b),
            (flag(en_partial_sum, "en_partial_sum"), atomic_mode(en_atomic)),
        )
        for_each(
            checks.field(batch_loop, "batch_loop", INT32_MAX),
            lambda call: self._batch(area, (batch_a, batch_b), dense, strides, call, *modes),
        )
        self._next_batch, self._batches_are_dense = 0, dense

    @instruction("M")
    def GetBatchTensorC(self, *args: Any, **kwargs: Any) -> GlobalTensor | None:
        """Takes `[tensor], batch_a, batch_b, en_sequential_write=False, sync=False`. Copies the results of the next
        batch of `IterateNBatch` to the local tensor, dense, or without one returns where they are in the workspace."""
        has_tensor = "tensor" in kwargs or (args and isinstance(args[0], Tensor))
        return self._next_results(*args, **kwargs) if has_tensor else self._next_results(None, *args, **kwargs)

    def _next_results(
        self,
        tensor: LocalTensor | None,
        batch_a: Scalar,
        batch_b: Scalar,
        en_sequential_write: Scalar = False,
        sync: bool = False,
    ) -> GlobalTensor | None:
        count, (m, n, _) = ceildiv(self._batch_sizes(batch_a, batch_b)[2], self._summed_groups()), self._single
        matrix, step, start = self._batch_output(self._area(0), self._batches_are_dense, self._next_batch * count)
        self._next_batch += 1
        if tensor is None:
            return self._area(start)
        target, size, _ = self._batch_output(checks.expect(tensor, LocalTensor, "tensor"), True, 0)
        shape = (count, 1, size) if matrix.c0 else (count, m, n)
        dst, src = (
            side.origin._replace(strides=(side.origin.nbytes(gap), side.origin.nbytes(side.pitch)))
            for side, gap in ((target, size), (matrix.moved(start), step))
        )
        emit(Copy(shape, dst, src))
        return None

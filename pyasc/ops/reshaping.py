"""Operators that drop or stretch axes, built on the device code of the Reduce and Broadcast templates."""

from __future__ import annotations

from typing import Any

import pyasc
from pyasc import Attr, DType, GlobalAddress, Input, Operator, Output, TensorSpec, float32, int32
from pyasc.templates import SUM
from pyasc.templates.broadcast import broadcast, check_broadcast, plan_broadcast
from pyasc.templates.grid import Grid
from pyasc.templates.reduce import Reducer, ReduceTiling, normalize_axes, plan_reduce, reduced_shape
from pyasc.templates.stages import Stage, copy_stage

from .casting import cast_stage
from .tiles import FLOATS, HALVES

Stages = tuple[DType, Stage | None, Stage]  # the dtype to work in, and the stages before and after


def _sum_stages(dtype: DType) -> Stages:
    if dtype in HALVES:
        return float32, cast_stage(dtype, float32), cast_stage(float32, dtype)
    return dtype, None, copy_stage(dtype)


def _copy_stages(dtype: DType) -> Stages:
    """Broadcasting only moves bits, so the size of an element is all that matters."""
    bits = {1: pyasc.int8, 2: pyasc.int16, 4: int32, 8: pyasc.int64}[dtype.itemsize]
    return bits, None, copy_stage(bits)


@pyasc.kernel
def reduce_sum_kernel(x: GlobalAddress, y: GlobalAddress, workspace: GlobalAddress, tiling: ReduceTiling) -> None:
    dtype, pre, post = _sum_stages(x.dtype)
    Reducer(tiling, SUM, dtype, pre, post, (x,), (y,), (), workspace).run()


@pyasc.kernel
def broadcast_to_kernel(x: GlobalAddress, y: GlobalAddress, grid: Grid) -> None:
    bits, pre, post = _copy_stages(x.dtype)
    broadcast(grid, bits, pre, post, (x.astype(bits),), (y.astype(bits),), ())


def _axes(x: TensorSpec, axis: tuple[int, ...] | None) -> tuple[int, ...]:
    return () if x.ndim == 0 and axis in ((0,), (-1,)) else normalize_axes(axis, x.ndim)  # as NumPy allows


def _infer_sum(x: TensorSpec, axis: tuple[int, ...] | None, keepdims: bool) -> tuple[int, ...]:
    return reduced_shape(x.shape, _axes(x, axis), keepdims)


def _tile_sum(plan: Any, x: TensorSpec, y: TensorSpec, axis: tuple[int, ...] | None, keepdims: bool) -> None:
    launches, nbytes = plan_reduce(x.shape, _axes(x, axis), *_sum_stages(x.dtype))
    workspace = plan.workspace(nbytes) if nbytes else None
    for blocks, tiling in launches:
        plan.launch(reduce_sum_kernel, blocks, x, y, workspace, tiling)


def _infer_broadcast(x: TensorSpec, shape: tuple[int, ...]) -> tuple[int, ...]:
    check_broadcast(x.shape, shape)
    return shape


def _tile_broadcast(plan: Any, x: TensorSpec, y: TensorSpec, shape: tuple[int, ...]) -> None:
    grid = plan_broadcast(x.shape, shape, *_copy_stages(x.dtype))
    plan.launch(broadcast_to_kernel, grid.num_blocks, x, y, grid)


reduce_sum = Operator(
    "ReduceSum",
    inputs=[Input("x", [*FLOATS, int32])],
    outputs=[Output("y")],
    attrs=[Attr("axis", list[int], None), Attr("keepdims", bool, False)],
    infer=_infer_sum,
    tiling=_tile_sum,
    doc="The sum over one axis, several, or all for None, in x's dtype.",
)

broadcast_to = Operator(
    "BroadcastTo",
    inputs=[Input("x")],
    outputs=[Output("y")],
    attrs=[Attr("shape", list[int])],
    infer=_infer_broadcast,
    tiling=_tile_broadcast,
    doc="A new tensor with x stretched to a shape by NumPy's rules.",
)

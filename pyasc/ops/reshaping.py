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
from .tiles import HALVES

Stages = tuple[DType, Stage | None, Stage]  # the dtype to work in, and the stages before and after

_SUM_STAGES = {
    float32: (float32, None, copy_stage(float32)),
    **{half: (float32, cast_stage(half, float32), cast_stage(float32, half)) for half in HALVES},
    int32: (int32, None, copy_stage(int32)),
}
# Broadcasting only moves bits, so the size of an element is all that matters.
_COPY_STAGES = {bits.itemsize: (bits, None, copy_stage(bits)) for bits in (pyasc.int8, pyasc.int16, int32, pyasc.int64)}


@pyasc.kernel
def reduce_sum_kernel(
    x: GlobalAddress, y: GlobalAddress, workspace: GlobalAddress, tiling: ReduceTiling, stages: Stages
) -> None:
    dtype, pre, post = stages
    Reducer(tiling, SUM, dtype, pre, post, (x,), (y,), (), workspace).run()


@pyasc.kernel
def broadcast_to_kernel(x: GlobalAddress, y: GlobalAddress, grid: Grid, stages: Stages) -> None:
    bits, pre, post = stages
    broadcast(grid, bits, pre, post, (x.astype(bits),), (y.astype(bits),), ())


def _axes(x: TensorSpec, axis: tuple[int, ...] | None) -> tuple[int, ...]:
    return () if x.ndim == 0 and axis in ((0,), (-1,)) else normalize_axes(axis, x.ndim)  # as NumPy allows


def _infer_sum(x: TensorSpec, axis: tuple[int, ...] | None, keepdims: bool) -> tuple[int, ...]:
    return reduced_shape(x.shape, _axes(x, axis), keepdims)


def _tile_sum(plan: Any, x: TensorSpec, y: TensorSpec, axis: tuple[int, ...] | None, keepdims: bool) -> None:
    launches, nbytes = plan_reduce(x.shape, _axes(x, axis), *_SUM_STAGES[x.dtype])
    workspace = plan.workspace(nbytes) if nbytes else None
    for blocks, tiling in launches:
        plan.launch(reduce_sum_kernel, blocks, x, y, workspace, tiling, _SUM_STAGES[x.dtype])


def _infer_broadcast(x: TensorSpec, shape: tuple[int, ...]) -> tuple[int, ...]:
    check_broadcast(x.shape, shape)
    return shape


def _tile_broadcast(plan: Any, x: TensorSpec, y: TensorSpec, shape: tuple[int, ...]) -> None:
    stages = _COPY_STAGES[x.dtype.itemsize]
    grid = plan_broadcast(x.shape, shape, *stages)
    plan.launch(broadcast_to_kernel, grid.num_blocks, x, y, grid, stages)


reduce_sum = Operator(
    "ReduceSum",
    inputs=[Input("x", list(_SUM_STAGES))],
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

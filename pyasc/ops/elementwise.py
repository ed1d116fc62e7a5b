"""Element-wise operators."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import pyasc
from pyasc import GlobalAddress, Input, LocalTensor, Operator, Output, TensorSpec, TPosition
from pyasc.templates.stages import DEPTH, Run, global_tensor
from pyasc.tiling import EvenTiling

from .tiles import FLOATS, Reader, Writer, even_share, even_tiling


def map_tiles(
    instruction: Callable[..., None],
    inputs: Sequence[GlobalAddress],
    out: GlobalAddress,
    total: int,
    tiling: EvenTiling,
) -> None:
    """Calls `instruction(dst, *sources, count)` on each tile of this core's share."""
    pipe, tile = pyasc.TPipe(), tiling.tile_length
    readers, writer = [Reader(pipe, address, tile) for address in inputs], Writer(pipe, out, tile)
    start, stop = even_share(total, tiling.block_length)
    for offset in range(start, stop, tile):
        count = min(tile, stop - offset)
        sources, dst = [reader.load(offset, count) for reader in readers], writer.alloc()
        instruction(dst, *sources, count)
        for reader, source in zip(readers, sources):
            reader.free(source)
        writer.store(dst, offset, count)


@pyasc.kernel
def add_kernel(x: GlobalAddress, y: GlobalAddress, z: GlobalAddress, total: int, tiling: EvenTiling) -> None:
    map_tiles(pyasc.Add, (x, y), z, total, tiling)


@pyasc.kernel
def sinh_kernel(x: GlobalAddress, y: GlobalAddress, total: int, tiling: EvenTiling) -> None:
    map_tiles(pyasc.Sinh, (x,), y, total, tiling)


@pyasc.kernel
def gelu_kernel(x: GlobalAddress, y: GlobalAddress, total: int, tiling: EvenTiling) -> None:
    map_tiles(pyasc.Gelu, (x,), y, total, tiling)


@pyasc.kernel
def swiglu_kernel(gate: GlobalAddress, up: GlobalAddress, y: GlobalAddress, total: int, tiling: EvenTiling) -> None:
    def silu_times(dst: LocalTensor, gate: LocalTensor, up: LocalTensor, count: int) -> None:
        pyasc.Silu(dst, gate, count)
        pyasc.Mul(dst, dst, up, count)

    map_tiles(silu_times, (gate, up), y, total, tiling)


@pyasc.kernel
def fill_kernel(x: GlobalAddress, value: GlobalAddress, total: int, tiling: EvenTiling) -> None:
    x_gm, scalar, tile = global_tensor(x), global_tensor(value).GetValue(0), tiling.tile_length
    queue = pyasc.TQue(TPosition.VECOUT, DEPTH)
    pyasc.TPipe().InitBuffer(queue, DEPTH, tile * x.dtype.itemsize)
    start, stop = even_share(total, tiling.block_length)
    for offset in range(start, stop, tile):
        count = min(tile, stop - offset)
        local = queue.AllocTensor(x.dtype)
        pyasc.Duplicate(local, scalar, count)
        queue.EnQue(local)
        local = queue.DeQue()
        Run(offset, count).store(x_gm, local)
        queue.FreeTensor(local)


def _tiled(kernel: Any) -> Callable[..., None]:
    """The tiling function of a kernel that takes its tensors, the length of the first and an even tiling."""

    def tiling(plan: Any, *tensors: TensorSpec) -> None:
        shares = even_tiling(tensors[0].size, streams=len(tensors))
        plan.launch(kernel, shares.num_blocks, *tensors, tensors[0].size, shares)

    return tiling


def _same_shape(first: TensorSpec, second: TensorSpec) -> tuple[int, ...]:
    if first.shape != second.shape:
        raise ValueError(
            f"the inputs must have the same shape, not {first.shape} and {second.shape}: stretch one "
            "with pyasc.ops.broadcast_to"
        )
    return first.shape


_ADDABLE = [*FLOATS, pyasc.int32]
_FILLABLE = [*FLOATS, pyasc.int16, pyasc.int32]

add = Operator(
    "Add",
    inputs=[Input("x", _ADDABLE), Input("y", _ADDABLE)],
    outputs=[Output("z")],
    infer=_same_shape,
    tiling=_tiled(add_kernel),
    doc="x + y, for tensors of one shape and dtype. Integers wrap.",
)

sinh = Operator(
    "Sinh", inputs=[Input("x", FLOATS)], outputs=[Output("y")], tiling=_tiled(sinh_kernel), doc="The hyperbolic sine."
)

gelu = Operator(
    "Gelu", inputs=[Input("x", FLOATS)], outputs=[Output("y")], tiling=_tiled(gelu_kernel), doc="The tanh form of GELU."
)

swiglu = Operator(
    "Swiglu",
    inputs=[Input("gate", FLOATS), Input("up", FLOATS)],
    outputs=[Output("y")],
    infer=_same_shape,
    tiling=_tiled(swiglu_kernel),
    doc="silu(gate) * up.",
)

fill_v2 = Operator(
    "FillV2",
    inputs=[Input("x", _FILLABLE), Input("value", _FILLABLE, scalar=True)],
    outputs=[Output("x")],
    tiling=_tiled(fill_kernel),
    doc="Sets every element of x, in place, to a number or to the one element of a tensor.",
)

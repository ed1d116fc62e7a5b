"""Operators that take or give indices."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import pyasc
from pyasc import Attr, GlobalAddress, GlobalTensor, Input, Operator, Output, TensorSpec, TPipe, TPosition
from pyasc.templates.stages import DEPTH, Run, global_tensor

from .tiles import FLOATS, INDICES, Reader, Writer, around, even_share, scratch

_TILE = 4096  # elements
_BYTES_PER_CORE = 16 * 1024


class RowMover:
    """Copies rows of `length` elements from one tensor to another, through UB."""

    def __init__(self, dst: GlobalAddress, src: GlobalAddress, length: int) -> None:
        self.dst, self.src = global_tensor(dst.astype(pyasc.uint8)), global_tensor(src.astype(pyasc.uint8))
        self.nbytes, self.tile = length * src.dtype.itemsize, _TILE * src.dtype.itemsize
        self.queue = pyasc.TQueBind(TPosition.VECIN, TPosition.VECOUT, DEPTH)
        pyasc.TPipe().InitBuffer(self.queue, DEPTH, self.tile)

    def move(self, dst_row: int, src_row: int) -> None:
        for start in range(0, self.nbytes, self.tile):
            local, count = self.queue.AllocTensor(pyasc.uint8), min(self.tile, self.nbytes - start)
            Run(src_row * self.nbytes + start, count).load(local, self.src)
            self.queue.EnQue(local)
            local = self.queue.DeQue(pyasc.uint8)
            Run(dst_row * self.nbytes + start, count).store(self.dst, local)
            self.queue.FreeTensor(local)


def _checked_index(indices: GlobalTensor, place: int, rows: int) -> int:
    index = indices.GetValue(place)
    assert 0 <= index < rows, f"index {index} is out of range for a table of {rows} rows"
    return index


@pyasc.kernel
def embedding_kernel(
    table: GlobalAddress, indices: GlobalAddress, y: GlobalAddress, rows: int, length: int, count: int
) -> None:
    mover, wanted = RowMover(y, table, length), global_tensor(indices)
    first, last = even_share(count, pyasc.ceildiv(count, pyasc.GetBlockNum()))
    for place in range(first, last):
        mover.move(place, _checked_index(wanted, place, rows))


@pyasc.kernel
def scatter_update_kernel(
    table: GlobalAddress, indices: GlobalAddress, updates: GlobalAddress, rows: int, length: int, count: int
) -> None:
    """Each row of the table belongs to one core, so the last of several updates wins."""
    mover, targets = RowMover(table, updates, length), global_tensor(indices)
    for place in range(count):  # first, so that a wrong index leaves the table as it was
        _checked_index(targets, place, rows)
    for place in range(count):
        row = targets.GetValue(place)
        if row % pyasc.GetBlockNum() == pyasc.GetBlockIdx():
            mover.move(row, place)
            pyasc.PipeBarrier(pyasc.PIPE_MTE3)


def _beats(value: float, best: float) -> bool:
    """As in torch, the first of equals stays, and NaN is the greatest."""
    return best == best and not value <= best


def _store_indices(pipe: TPipe, y: GlobalAddress, total: int, find: Callable[[int], int]) -> None:
    """Sets this core's share of y to `find(place)`."""
    out = Writer(pipe, y, _TILE)
    first, last = even_share(total, pyasc.ceildiv(total, pyasc.GetBlockNum()))
    for start in range(first, last, _TILE):
        indices, count = out.alloc(), min(_TILE, last - start)
        for place in range(count):
            indices.SetValue(place, find(start + place))
        out.store(indices, start, count)


@pyasc.kernel
def argmax_kernel(x: GlobalAddress, y: GlobalAddress, rows: int, cols: int) -> None:
    """For rows of floats."""
    pipe = pyasc.TPipe()
    data, work, found = Reader(pipe, x, _TILE), scratch(pipe, pyasc.float32, _TILE), scratch(pipe, pyasc.float32, 2)

    def find(row: int) -> int:
        best, index = -math.inf, 0
        for col in range(0, cols, _TILE):
            count = min(_TILE, cols - col)
            values = data.load(row * cols + col, count)
            pyasc.ReduceMax(found, values, work, count, cal_index=True)
            data.free(values)
            if _beats(found.GetValue(0), best):
                best, index = found.GetValue(0), col + found.ReinterpretCast(pyasc.uint32).GetValue(1)
        return index

    _store_indices(pipe, y, rows, find)


@pyasc.kernel
def scalar_argmax_kernel(x: GlobalAddress, y: GlobalAddress, total: int, length: int, step: int) -> None:
    """For what the vector unit cannot search: integers, and elements that are `step` apart."""
    data = global_tensor(x)

    def find(place: int) -> int:
        start = place // step * length * step + place % step
        best, index = data.GetValue(start), 0
        for candidate in range(1, length):
            value = data.GetValue(start + candidate * step)
            if _beats(value, best):
                best, index = value, candidate
        return index

    _store_indices(pyasc.TPipe(), y, total, find)


def _cores(plan: Any, items: int, data: TensorSpec) -> int:
    return max(1, min(plan.platform.aiv_cores, items, data.nbytes // _BYTES_PER_CORE))


def _infer_embedding(table: TensorSpec, indices: TensorSpec) -> tuple[int, ...]:
    if not table.ndim:
        raise ValueError("table must have rows, but it is 0-d")
    return (*indices.shape, *table.shape[1:])


def _infer_scatter(table: TensorSpec, indices: TensorSpec, updates: TensorSpec) -> None:
    wanted = TensorSpec(_infer_embedding(table, indices), table.dtype)
    if (updates.shape, updates.dtype) != (wanted.shape, wanted.dtype):
        raise ValueError(f"updates must have a row of the table for each index, {wanted}, not {updates}")


def _moving(kernel: Any) -> Callable[..., None]:
    def tiling(plan: Any, table: TensorSpec, indices: TensorSpec, rows: TensorSpec) -> None:
        sizes = table.shape[0], math.prod(table.shape[1:]), indices.size
        plan.launch(kernel, _cores(plan, indices.size, rows), table, indices, rows, *sizes)

    return tiling


def _infer_argmax(x: TensorSpec, axis: int) -> tuple[int, ...]:
    if not around(x.shape, axis)[1]:
        raise ValueError(f"axis {axis} of x is empty, so it has no greatest element: the shape is {x.shape}")
    return tuple(extent for index, extent in enumerate(x.shape) if index != axis % x.ndim)


def _tile_argmax(plan: Any, x: TensorSpec, y: TensorSpec, axis: int) -> None:
    _, length, step = around(x.shape, axis)
    if step == 1 and x.dtype in FLOATS:
        plan.launch(argmax_kernel, _cores(plan, y.size, x), x, y, y.size, length)
    else:
        plan.launch(scalar_argmax_kernel, _cores(plan, y.size, x), x, y, y.size, length, step)


embedding = Operator(
    "Embedding",
    inputs=[Input("table"), Input("indices", INDICES)],
    outputs=[Output("y")],
    infer=_infer_embedding,
    tiling=_moving(embedding_kernel),
    doc="table[indices]: a row for each index. An index that is negative or too large is a fault.",
)

scatter_update = Operator(
    "ScatterUpdate",
    inputs=[Input("table"), Input("indices", INDICES), Input("updates")],
    outputs=[Output("table")],
    infer=_infer_scatter,
    tiling=_moving(scatter_update_kernel),
    doc="table[indices] = updates, in place. Of equal indices the last wins.",
)

argmax = Operator(
    "ArgMax",
    inputs=[Input("x", {*FLOATS, *INDICES, pyasc.int8, pyasc.uint8, pyasc.int16})],
    outputs=[Output("y", pyasc.int64)],
    attrs=[Attr("axis", int, -1)],
    infer=_infer_argmax,
    tiling=_tile_argmax,
    doc="The index of the first greatest element along an axis, as int64. NaN counts as the greatest.",
)

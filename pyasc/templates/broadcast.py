"""The broadcast template."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import pyasc
from pyasc import DType, GlobalAddress, LocalTensor

from .base import Launches, Shape, Template
from .grid import Axis, Grid, cut, locate, merged, share
from .stages import Run, Sink, Source, Stage, Temps, tile_length
from .traits import OpTraits


def check_broadcast(shape: Shape, target: Shape) -> None:
    """Raises ValueError unless NumPy's rules stretch `shape` to `target`."""
    if len(shape) > len(target) or any(old != new and old != 1 for old, new in zip(shape[::-1], target[::-1])):
        raise ValueError(
            f"shape {shape} cannot be broadcast to {target}: counting from the last, each axis must "
            "keep its length or have had length 1"
        )
    if any(extent < 0 for extent in target):
        raise ValueError(f"the shape to broadcast to, {target}, has a negative length")


def plan_broadcast(shape: Shape, target: Shape, dtype: DType, pre: Stage | None, post: Stage) -> Grid:
    check_broadcast(shape, target)
    padded = (1,) * (len(target) - len(shape)) + shape
    axes, stride = [], 1
    for extent, stretched in reversed(merged(target, (old == 1 for old in padded))):
        axes.append(Axis(extent, 0 if stretched else stride))
        stride *= 1 if stretched else extent
    tile = tile_length(Source.bytes_per_element(pre, [dtype]) + dtype.itemsize + Sink.bytes_per_element(post, 1))
    return cut(axes[::-1], tile, math.prod(target))


def _repeat_first(dst: LocalTensor, src: LocalTensor) -> None:
    """Fills dst with the bits of src's first element."""
    size, count = src.dtype.itemsize, dst.GetSize()
    bits = {1: pyasc.uint8, 2: pyasc.uint16, 4: pyasc.uint32, 8: pyasc.int64}[size]
    value = src.ReinterpretCast(bits).GetValue(0)
    if size == 1:  # Duplicate writes only 16 and 32 bits
        pyasc.Duplicate(dst.ReinterpretCast(pyasc.uint16), value * 0x0101, pyasc.ceildiv(count, 2))
    elif size == 8:
        for index in range(count):
            dst.ReinterpretCast(bits).SetValue(index, value)
    else:
        pyasc.Duplicate(dst.ReinterpretCast(bits), value, count)


def broadcast(
    grid: Grid,
    dtype: DType,
    pre: Stage | None,
    post: Stage,
    inputs: Sequence[GlobalAddress],
    others: Sequence[GlobalAddress],
    scalars: Sequence[Any],
) -> None:
    """Device code. `others` are post's further inputs and the outputs."""
    pipe = pyasc.TPipe()
    source, sink = Source(pipe, pre, inputs, scalars, grid.width), Sink(pipe, post, others, scalars, grid.width)
    stretched = Temps(pipe, (dtype,), grid.width)
    first, last = share(grid, pyasc.GetBlockIdx())
    for item in range(first, last):
        src, dst, count = locate(grid, item)
        if grid.cols.stride == 0:
            buffer, (value,) = source.read(Run(src, 1))
            (row,) = stretched.get(count)
            _repeat_first(row, value)
            source.free(buffer)
            sink.write(Run(dst, count), row)
        else:
            buffer, (value,) = source.read(Run(src, count))
            sink.write(Run(dst, count), value)
            source.free(buffer)


class Broadcast(Template):
    """An operator for `outputs = post(stretch(pre(*inputs)), *extras)`, called as `op(*inputs, *extras, *outputs)`.

    The inputs share one shape, which NumPy's rules stretch to that of the extras and outputs. `pre` and `post` are
    `EleWise` operators, or functions `(src, dst, *scalars)`. Scalars follow the outputs, and both stages get them.
    """

    def __init__(self, traits: OpTraits, *, pre: Any = None, post: Any = None) -> None:
        stages, tensors, split = self._between_stages("Broadcast", traits, pre, post)

        def kernel(grid: Grid, workspace: None, *operands: Any) -> None:
            broadcast(grid, *stages, *split(operands))

        super().__init__("broadcast", tensors, kernel)

    def _plan(self, shapes: Sequence[Shape], options: dict[str, Any]) -> Launches:
        shape = self._common_shape(shapes[: self._inputs], "the inputs")
        target = self._common_shape(shapes[self._inputs :], "the outputs and post's further inputs")
        try:
            grid = plan_broadcast(shape, target, *self._stages)
        except ValueError as error:
            raise self._refusal(str(error)) from None
        return Launches([(grid.num_blocks, grid)])

"""The two-dimensional stencil template."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import pyasc
from pyasc import DType, GlobalTensor, LocalTensor

from .base import Launches, Shape, Template, name_of, post_stage, pre_stage, stage_of
from .stages import Sink, Source, Temps, size_of, tile_length
from .traits import OpTraits


class Layout(NamedTuple):
    """A tile, and the margins that make it a window."""

    width: int
    height: int
    left: int
    right: int
    up: int
    down: int

    @property
    def pitch(self) -> int:
        return self.left + self.width + self.right

    @property
    def rows(self) -> int:
        return self.up + self.height + self.down


class PoolTiling(NamedTuple):
    """Each block takes `num_per_block` tiles, and the first `tail_block_cnt` one more."""

    height: int
    width: int
    num_per_block: int
    tail_block_cnt: int


class Window:
    """Device code: the region around the tile at row `y` and column `x` of the image."""

    def __init__(self, layout: Layout, image: PoolTiling, y: int, x: int) -> None:
        self.layout, self.image, self.y, self.x = layout, image, y, x
        self.count = layout.rows * layout.pitch
        # The rows and columns of the window that lie inside the image.
        self.top, self.bottom = max(0, layout.up - y), min(layout.rows, image.height - y + layout.up)
        self.first, self.last = max(0, layout.left - x), min(layout.pitch, image.width - x + layout.left)

    def _gap(self, cols: int, dtype: DType) -> int:
        """The 32-byte blocks between the end of `cols` elements and the same column of the next row."""
        return (self.layout.pitch - cols) * dtype.itemsize // 32

    def load(self, local: LocalTensor, src: GlobalTensor) -> None:
        layout, size, cols = self.layout, src.dtype.itemsize, self.last - self.first
        start = (self.y - layout.up + self.top) * self.image.width + self.x - layout.left + self.first
        extent = pyasc.DataCopyExtParams(
            self.bottom - self.top, cols * size, (self.image.width - cols) * size, self._gap(cols, src.dtype), 0
        )
        inside = local[self.top * layout.pitch + self.first :]
        pyasc.DataCopyPad(inside, src[start:], extent, pyasc.DataCopyPadExtParams())

    def store(self, dst: GlobalTensor, local: LocalTensor) -> None:
        layout, size = self.layout, dst.dtype.itemsize
        rows, cols = min(layout.height, self.image.height - self.y), min(layout.width, self.image.width - self.x)
        extent = pyasc.DataCopyExtParams(
            rows, cols * size, self._gap(cols, dst.dtype), (self.image.width - cols) * size, 0
        )
        centre = local[layout.up * layout.pitch + layout.left :]
        pyasc.DataCopyPad(dst[self.y * self.image.width + self.x :], centre, extent)

    def clear_outside(self, local: LocalTensor) -> None:
        """Zeroes the part of a loaded window that lies outside the image."""
        pitch = self.layout.pitch
        _clear(local, 0, self.top * pitch)
        _clear(local, self.bottom * pitch, self.count)
        if self.last - self.first < pitch:
            for row in range(self.top, self.bottom):
                _clear(local, row * pitch, row * pitch + self.first)
                _clear(local, row * pitch + self.last, (row + 1) * pitch)


def _clear(local: LocalTensor, start: int, stop: int) -> None:
    """`stop` is on a 32-byte boundary, but `start` need not be."""
    size = local.dtype.itemsize
    aligned = pyasc.align_up(start, 32 // size)
    for index in range(start, aligned):
        local.SetValue(index, 0)
    if aligned < stop:
        pyasc.Duplicate(local[aligned:].ReinterpretCast(pyasc.uint16), 0, (stop - aligned) * size // 2)


def _checked_layout(tile: Sequence[int], padding: Sequence[int], dtypes: Sequence[DType]) -> Layout:
    try:
        (width, height), (left, right, up, down) = map(operator.index, tile), map(operator.index, padding)
    except (TypeError, ValueError):
        raise ValueError(
            f"tile_layout must be (width, height) and tile_padding (left, right, up, down), all integers, "
            f"not {tile!r} and {padding!r}"
        ) from None
    if min(width, height) < 1 or min(left, right, up, down) < 0:
        raise ValueError(f"tile_layout must be positive and tile_padding not negative, not {tile} and {padding}")
    grain = 32 // min(dtype.itemsize for dtype in dtypes)
    if any(length % grain for length in (width, left, right)):
        raise ValueError(
            f"the tile's width and its left and right padding must be multiples of 32 bytes, or {grain} "
            f"elements, not {width}, {left} and {right}"
        )
    return Layout(width, height, left, right, up, down)


class Pool(Template):
    """A stencil over 2-D tensors of one shape, called as `op(*inputs, *extras, *outputs, *scalars)`.

    `compute` gets `EleWise`'s arguments. Each tensor is a row-major window: a tile of `tile_layout = (width, height)`
    inside the margins `tile_padding = (left, right, up, down)`. Inputs are zero outside the image, and only the tile
    of an output is stored. `pre` and `post` are element-wise stages, as in `Reduce`.
    """

    def __init__(
        self,
        compute: Callable[..., Any],
        traits: OpTraits,
        *,
        tile_layout: Sequence[int],
        tile_padding: Sequence[int],
        pre: Any = None,
        post: Any = None,
    ) -> None:
        core = stage_of(compute, traits)
        if not traits.inputs:
            raise ValueError("Pool needs at least one input")
        first, after = pre_stage(pre, traits.inputs), post_stage(post, traits.outputs)
        last, given = (after, len(traits.outputs)) if after else (core, len(traits.inputs))
        between = traits.outputs + traits.temps if after else ()
        inputs = first.traits.inputs if first else traits.inputs
        tensors = inputs + last.traits.inputs[given:] + last.traits.outputs
        layout = _checked_layout(tile_layout, tile_padding, tensors + traits.inputs)
        self.traits, self._layout = traits, layout

        window_length = pyasc.align_up(layout.rows * layout.pitch, 32)
        room = tile_length(
            Source.bytes_per_element(first, traits.inputs) + size_of(between) + Sink.bytes_per_element(last, given)
        )
        if window_length > room:
            raise ValueError(
                f"a window of {layout.rows} x {layout.pitch} elements does not fit UB, which has room "
                f"for {room}: use a smaller tile_layout"
            )

        def kernel(tiling: PoolTiling, workspace: None, *operands: Any) -> None:
            pipe, block, scalars = pyasc.TPipe(), pyasc.GetBlockIdx(), operands[len(tensors) :]
            source = Source(pipe, first, operands[: len(inputs)], scalars, window_length)
            sink = Sink(pipe, last, operands[len(inputs) : len(tensors)], scalars, window_length)
            temps = Temps(pipe, between, window_length)
            start = block * tiling.num_per_block + min(block, tiling.tail_block_cnt)
            for tile in range(start, start + tiling.num_per_block + (1 if block < tiling.tail_block_cnt else 0)):
                row, col = divmod(tile, pyasc.ceildiv(tiling.width, layout.width))
                window = Window(layout, tiling, row * layout.height, col * layout.width)
                buffer, values = source.read(window)
                for value in values:
                    window.clear_outside(value)
                if after is not None:
                    core.compute(*values, *temps.get(window.count), *scalars)
                    values = temps.get(window.count)[:given]
                sink.write(window, *values)
                source.free(buffer)

        super().__init__(name_of(compute), tensors, kernel)

    def _plan(self, shapes: Sequence[Shape], options: dict[str, Any]) -> Launches:
        shape = self._common_shape(shapes, "the tensors")
        if len(shape) != 2:
            raise self._refusal(f"the tensors must be 2-D, (height, width), but have shape {shape}")
        tiles = pyasc.ceildiv(shape[0], self._layout.height) * pyasc.ceildiv(shape[1], self._layout.width)
        blocks = min(tiles, pyasc.get_platform().aiv_cores)
        return Launches([(blocks, PoolTiling(shape[0], shape[1], *divmod(tiles, max(1, blocks))))])

"""Convolution as a matrix product: the weights, times the input under each position of the window.

That second matrix has a row for each channel and tap of the window, and a column for each output position. Only a tile
of it ever exists, in UB.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import pyasc
from pyasc import Attr, CubeFormat, GlobalAddress, Input, MatmulType, Operator, Output, TensorSpec, TPipe, TPosition
from pyasc.chip.table import BLOCK_BYTES
from pyasc.templates.stages import global_tensor

from .tiles import FLOATS, even_share, scratch

_MATRIX_BYTES, _OTHER_BYTES = 128 * 1024, 52 * 1024  # of UB
_FILTERS, _POSITIONS, _SUMS = 128, 512, 16384  # the most in a tile
_MAX_PLANES = 1024


class Axis(NamedTuple):
    """Depth, height or width. `padding` is what lies before the input. A tile has `part` of the outputs, and a step of
    its product `taps` of the window."""

    size: int
    window: int
    stride: int
    padding: int
    dilation: int
    outputs: int
    part: int = 1
    taps: int = 1

    def source(self, output: int, tap: int) -> int:
        return output * self.stride + tap * self.dilation - self.padding

    def span(self) -> int:
        """The inputs under a step."""
        return (self.part - 1) * self.stride + (self.taps - 1) * self.dilation + 1


class ConvTiling(NamedTuple):
    """A plane is one channel at one tap of the window's depth. A step takes some whole planes, or some rows of the
    window in one plane, or some taps in one row: in each case a run of the weights."""

    d: Axis
    h: Axis
    w: Axis
    channels: int
    filters: int
    filters_per_tile: int
    planes: int = 1  # in a step
    tiles: int = 0
    tiles_per_core: int = 0


class StepSizes:
    """The sizes of a step's buffers, in elements.

    Each plane is loaded as a *patch* of `lines` rows, with zeros around the input. A *strip* is what one column of the
    window sees of it, with the rows sorted into `phases` by their remainder of the stride. So each tap sees one run.
    """

    def __init__(self, t: ConvTiling, itemsize: int) -> None:
        h, self.lanes = t.h, BLOCK_BYTES // itemsize
        reach = (h.taps - 1) * h.dilation
        self.pitch = pyasc.align_up(t.w.part, self.lanes)
        self.lines, self.line = h.span(), pyasc.align_up(t.w.span(), self.lanes) + self.lanes
        self.phases, self.phase = min(h.stride, reach + 1), h.part + reach // h.stride
        self.patch, self.strip = self.lines * self.line, self.phases * self.phase * self.pitch
        self.positions = h.part * self.pitch


class Tile(NamedTuple):
    """Some filters, on some lines and columns of one output plane."""

    image: int
    plane: int
    filter: int
    filters: int
    line: int
    lines: int
    column: int
    columns: int


def tile_number(number: int, t: ConvTiling) -> Tile:
    number, filters = divmod(number, pyasc.ceildiv(t.filters, t.filters_per_tile))
    number, across = divmod(number, pyasc.ceildiv(t.w.outputs, t.w.part))
    number, down = divmod(number, pyasc.ceildiv(t.h.outputs, t.h.part))
    image, plane = divmod(number, t.d.outputs)
    return Tile(
        image,
        plane,
        *_part(filters * t.filters_per_tile, t.filters_per_tile, t.filters),
        *_part(down * t.h.part, t.h.part, t.h.outputs),
        *_part(across * t.w.part, t.w.part, t.w.outputs),
    )


def _part(first: int, most: int, total: int) -> tuple[int, int]:
    return first, min(most, total - first)


class Unfolder:
    """Builds the second matrix."""

    def __init__(self, pipe: TPipe, x: GlobalAddress, t: ConvTiling, layout: StepSizes) -> None:
        self.x, self.t, self.layout, size = global_tensor(x), t, layout, x.dtype.itemsize
        self.matrix = scratch(pipe, x.dtype, _MATRIX_BYTES // size)
        self.patches, self.strips = (scratch(pipe, x.dtype, t.planes * n) for n in (layout.patch, layout.strip))
        picks = scratch(pipe, pyasc.int32, layout.strip)
        pyasc.ArithProgression(picks, 0, t.w.stride * size if t.w.part > 1 else 0, layout.pitch)
        pyasc.Mins(picks, picks, (t.w.part - 1) * t.w.stride * size, layout.pitch)
        for row in range(1, layout.phases * layout.phase):
            phase, index = divmod(row, layout.phase)
            line = min(index * t.h.stride + phase, layout.lines - 1)
            pyasc.Adds(picks[row * layout.pitch :], picks, line * layout.line * size, layout.pitch)
        self.picks = picks.ReinterpretCast(pyasc.uint32)

    def unfold(self, tile: Tile, first: tuple[int, int, int], counts: tuple[int, int, int]) -> None:
        """Fills in the rows for some planes, and rows and columns of the window."""
        t, layout, (planes, rows, columns) = self.t, self.layout, counts
        margin, blocks = self.load(tile, first, planes), layout.positions // layout.lanes
        runs = pyasc.DataCopyParams(
            planes, blocks, layout.strip // layout.lanes - blocks, (rows * columns - 1) * blocks
        )
        for column in range(columns if planes else 0):
            for plane in range(planes):
                corner = (plane * layout.patch + margin + column * t.w.dilation) * self.x.dtype.itemsize
                pyasc.Gather(self.strips[plane * layout.strip :], self.patches, self.picks, corner, layout.strip)
            for row in range(rows):
                index, phase = divmod(row * t.h.dilation, t.h.stride)
                seen = self.strips[(phase * layout.phase + index) * layout.pitch :]
                pyasc.DataCopy(self.matrix[(row * columns + column) * layout.positions :], seen, runs)

    def load(self, tile: Tile, first: tuple[int, int, int], planes: int) -> int:
        """Loads the patches. Gives the margin before each row, which puts the input's first element on a block."""
        t, layout, size = self.t, self.layout, self.x.dtype.itemsize
        top, left = t.h.source(tile.line, first[1]), t.w.source(tile.column, first[2])
        above, before = max(0, -top), max(0, -left)
        lines, length = min(layout.lines, t.h.size - top) - above, min(t.w.span(), t.w.size - left) - before
        margin, after = -before % layout.lanes, -length % layout.lanes
        pyasc.Duplicate(self.patches, 0, planes * layout.patch)
        pyasc.PipeBarrier(pyasc.PIPE_ALL)
        for plane in range(planes if lines > 0 and length > 0 else 0):
            channel, tap = divmod(first[0] + plane, t.d.window)
            depth, gap = t.d.source(tile.plane, tap), (layout.line - length) // layout.lanes
            if 0 <= depth < t.d.size:
                line = ((tile.image * t.channels + channel) * t.d.size + depth) * t.h.size + top + above
                pyasc.DataCopyPad(
                    self.patches[plane * layout.patch + above * layout.line + margin + before :],
                    self.x[line * t.w.size + left + before :],
                    pyasc.DataCopyExtParams(lines, length * size, (t.w.size - length) * size, gap, 0),
                    pyasc.DataCopyPadExtParams(True, 0, after, 0),
                )
        pyasc.PipeBarrier(pyasc.PIPE_ALL)
        return margin


def store(y: GlobalAddress, values: pyasc.LocalTensor, tile: Tile, t: ConvTiling, pitch: int) -> None:
    size, width = y.dtype.itemsize, t.w.outputs
    gaps = (pitch - tile.columns) * size // BLOCK_BYTES, (width - tile.columns) * size
    extent = pyasc.DataCopyExtParams(tile.lines, tile.columns * size, *gaps, 0)
    pyasc.PipeBarrier(pyasc.PIPE_ALL)
    for row in range(tile.filters):
        plane = (tile.image * t.filters + tile.filter + row) * t.d.outputs + tile.plane
        corner = y + (plane * t.h.outputs + tile.line) * width + tile.column
        pyasc.DataCopyPad(global_tensor(corner), values[row * tile.lines * pitch :], extent)


@pyasc.kernel
def conv3d_kernel(
    x: GlobalAddress, weight: GlobalAddress, bias: GlobalAddress | None, y: GlobalAddress, t: ConvTiling
) -> None:
    pipe, layout, planes = pyasc.TPipe(), StepSizes(t, x.dtype.itemsize), t.channels * t.d.window
    mm = pyasc.Matmul(
        MatmulType(TPosition.GM, CubeFormat.ND, x.dtype),
        MatmulType(TPosition.VECOUT, CubeFormat.ND, x.dtype),
        MatmulType(TPosition.VECIN, CubeFormat.ND, pyasc.float32),
    )
    k, (m, n) = planes * t.h.window * t.w.window, (t.filters_per_tile, layout.positions)
    tiling = pyasc.TCubeTiling(m=m, n=n, k_a=k, k_b=k, base_m=pyasc.align_up(m, 16), base_n=pyasc.align_up(n, 16))
    pyasc.REGIST_MATMUL_OBJ(pipe, None, mm, tiling)
    unfolder = Unfolder(pipe, x, t, layout)
    sums = unfolder.matrix.ReinterpretCast(pyasc.float32)  # the matrix is spent by then
    rounded = sums if y.dtype == pyasc.float32 else sums[_SUMS:].ReinterpretCast(y.dtype)
    across, down = pyasc.ceildiv(t.w.window, t.w.taps), pyasc.ceildiv(t.h.window, t.h.taps)
    start, stop = even_share(t.tiles, t.tiles_per_core)
    for number in range(start, stop):
        tile = tile_number(number, t)
        positions = tile.lines * layout.pitch
        for step in range(max(1, pyasc.ceildiv(planes, t.planes) * down * across)):
            plane, deep = _part(step // (down * across) * t.planes, t.planes, planes)
            row, high = _part(step // across % down * t.h.taps, t.h.taps, t.h.window)
            column, wide = _part(step % across * t.w.taps, t.w.taps, t.w.window)
            unfolder.unfold(tile, (plane, row, column), (deep, high, wide))
            mm.SetSingleShape(tile.filters, positions, deep * high * wide)
            mm.SetTensorA(global_tensor(weight + tile.filter * k + (plane * t.h.window + row) * t.w.window + column))
            mm.SetTensorB(unfolder.matrix)
            mm.Iterate(en_partial_sum=step > 0)
        mm.GetTensorC(sums, en_sequential_write=True)
        if bias is not None:
            for row in range(tile.filters):
                pyasc.Adds(sums[row * positions :], sums[row * positions :], bias[tile.filter + row], positions)
        if y.dtype != pyasc.float32:
            pyasc.Cast(rounded, sums, pyasc.RoundMode.CAST_RINT, tile.filters * positions)
        store(y, rounded, tile, t, layout.pitch)
    mm.End()


def _triple(name: str, values: tuple[int, ...], least: int) -> tuple[int, ...]:
    if len(values) not in (1, 3) or min(values) < least:
        raise ValueError(f"{name} must be one integer or three, each at least {least}, not {values}")
    return values * (3 // len(values))


def _axes(x: TensorSpec, weight: TensorSpec, stride: Any, padding: Any, dilation: Any) -> list[Axis]:
    strides, dilations = _triple("stride", stride, 1), _triple("dilation", dilation, 1)
    if isinstance(padding, str) and padding != "valid" and (padding != "same" or max(strides) > 1):
        raise ValueError(f"padding must be integers, 'valid', or with a stride of 1 'same', not {padding!r}")
    axes = []
    for axis, name in enumerate(("depth", "height", "width")):
        size, window = x.shape[axis - 3], weight.shape[axis - 3]
        reach = dilations[axis] * (window - 1)
        added = reach if padding == "same" else 0 if padding == "valid" else 2 * _triple("padding", padding, 0)[axis]
        if window < 1 or size + added <= reach:
            raise ValueError(
                f"the window's {name} is {max(0, reach + 1)} with dilation, but must be from 1 to the "
                f"padded input's, {size + added}"
            )
        axes.append(
            Axis(
                size,
                window,
                strides[axis],
                added // 2,
                dilations[axis],
                (size + added - reach - 1) // strides[axis] + 1,
            )
        )
    return axes


def _infer(x: TensorSpec, weight: TensorSpec, bias: TensorSpec | None, *attributes: Any) -> tuple[int, ...]:
    if x.ndim not in (4, 5) or weight.ndim != 5 or x.shape[-4] != weight.shape[1]:
        raise ValueError(
            "x must have the shape (N, C, D, H, W) or (C, D, H, W), and weight (filters, C, kd, kh, kw), "
            f"not {x.shape} and {weight.shape}"
        )
    if bias is not None and bias.shape != weight.shape[:1]:
        raise ValueError(f"bias must have one value per filter, shape {weight.shape[:1]}, not {bias.shape}")
    return (*x.shape[:-4], weight.shape[0], *[axis.outputs for axis in _axes(x, weight, *attributes)])


def _even_part(total: int, most: int) -> int:
    return pyasc.ceildiv(total, pyasc.ceildiv(total, most))


def _planes_that_fit(t: ConvTiling, size: int) -> int:
    layout = StepSizes(t, size)
    return min(
        _MATRIX_BYTES // (t.h.taps * t.w.taps * layout.positions * size),
        (_OTHER_BYTES - 4 * layout.strip) // ((layout.patch + layout.strip) * size),
    )


def _tile(plan: Any, x: TensorSpec, weight: TensorSpec, bias: TensorSpec | None, y: TensorSpec, *attrs: Any) -> None:
    (d, h, w), (filters, channels), size = _axes(x, weight, *attrs), weight.shape[:2], x.dtype.itemsize
    filters_per_tile = _even_part(filters, _FILTERS)
    positions = min(_POSITIONS, _SUMS // filters_per_tile // 16 * 16)
    w = w._replace(part=_even_part(w.outputs, positions), taps=w.window)
    h = h._replace(part=_even_part(h.outputs, positions // pyasc.align_up(w.part, BLOCK_BYTES // size)), taps=h.window)
    t = ConvTiling(d, h, w, channels, filters, filters_per_tile)
    for axis, field in (("h", "part"), ("h", "taps"), ("w", "part"), ("w", "taps")):
        while _planes_that_fit(t, size) < 1 and (length := getattr(getattr(t, axis), field)) > 1:
            t = t._replace(**{axis: getattr(t, axis)._replace(**{field: pyasc.ceildiv(length, 2)})})
    has_whole_planes = (t.h.taps, t.w.taps) == (h.window, w.window)
    planes = _even_part(
        max(1, channels * d.window), min(_planes_that_fit(t, size), _MAX_PLANES) if has_whole_planes else 1
    )
    across = map(pyasc.ceildiv, (filters, h.outputs, w.outputs), (filters_per_tile, t.h.part, t.w.part))
    tiles = math.prod([*x.shape[:-4], d.outputs, *across])
    share = pyasc.ceildiv(tiles, plan.platform.aiv_cores)
    tiling = t._replace(planes=planes, tiles=tiles, tiles_per_core=share)
    plan.launch(conv3d_kernel, pyasc.ceildiv(tiles, 2 * share), x, weight, bias, y, tiling)


conv3d = Operator(
    "Conv3d",
    inputs=[Input("x", FLOATS), Input("weight", FLOATS), Input("bias", set(FLOATS), optional=True)],
    outputs=[Output("y")],
    infer=_infer,
    tiling=_tile,
    attrs=[Attr("stride", list[int], 1), Attr("padding", list[int] | str, 0), Attr("dilation", list[int], 1)],
    doc="torch.nn.functional.conv3d with one group: x is (N, C, D, H, W), and weight (filters, C, kd, kh, kw).",
)

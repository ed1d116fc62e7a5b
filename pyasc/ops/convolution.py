"""Convolution as a matrix product: the weights, times the input under each position of the window.

That second matrix has a row for each channel and tap of the window, and a column for each output position. Only a tile
of it ever exists, in UB.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import pyasc
from pyasc import Attr, CubeFormat, GlobalAddress, Input, MatmulType, Operator, Output, TensorSpec, TPipe, TPosition
from pyasc.templates.stages import global_tensor

from .tiles import FLOATS, even_share, scratch

_BLOCK = 32  # bytes
_POSITIONS, _FILTERS = 64, 128  # of a tile
_UNFOLDED_BYTES, _LONGEST_SPAN = 128 * 1024, 1024
_MAX_DEPTH = 2048


class Axis(NamedTuple):
    """Depth, height or width. `padding` is what lies before the input."""

    size: int
    window: int
    stride: int
    padding: int
    dilation: int
    outputs: int

    def source(self, output: int, tap: int) -> int:
        return output * self.stride + tap * self.dilation - self.padding


class ConvTiling(NamedTuple):
    """A tile is `columns` positions of `lines` output rows. In UB each takes `pitch` elements, and the input under it
    `span`. A step of the product covers `depth` channel taps."""

    d: Axis
    h: Axis
    w: Axis
    channels: int
    filters: int
    lines: int
    columns: int
    pitch: int
    span: int
    depth: int
    tiles: int
    tiles_per_core: int


class Tile(NamedTuple):
    """Its lines count through depth and height."""

    image: int
    filter: int
    filters: int
    line: int
    lines: int
    column: int
    columns: int


def tile_number(number: int, t: ConvTiling) -> Tile:
    lines = t.d.outputs * t.h.outputs
    number, filters = divmod(number, pyasc.ceildiv(t.filters, _FILTERS))
    number, across = divmod(number, pyasc.ceildiv(t.w.outputs, t.columns))
    image, down = divmod(number, pyasc.ceildiv(lines, t.lines))
    first, line, column = filters * _FILTERS, down * t.lines, across * t.columns
    return Tile(
        image,
        first,
        min(_FILTERS, t.filters - first),
        line,
        min(t.lines, lines - line),
        column,
        min(t.columns, t.w.outputs - column),
    )


class Unfolder:
    """Builds the second matrix. With a stride along the width, it loads whole spans and then picks from them."""

    def __init__(self, pipe: TPipe, x: GlobalAddress, t: ConvTiling, strided: bool) -> None:
        self.x, self.t, self.strided = global_tensor(x), t, strided
        self.spans = self.matrix = scratch(pipe, x.dtype, t.depth * t.lines * t.span)
        if strided:
            self.matrix = scratch(pipe, x.dtype, t.depth * t.lines * t.pitch)
            self.picks = scratch(pipe, pyasc.uint32, t.lines * t.pitch)
            for position in range(t.lines * t.pitch):
                line, column = divmod(position, t.pitch)
                source = line * t.span + min(column, t.columns - 1) * t.w.stride
                self.picks.SetValue(position, source * x.dtype.itemsize)

    def unfold(self, tile: Tile, front: int, depth: int) -> None:
        """Fills in `depth` rows, from row `front` on."""
        t, taps = self.t, self.t.d.window * self.t.h.window * self.t.w.window
        pyasc.Duplicate(self.spans, 0, depth * t.lines * t.span)
        pyasc.PipeBarrier(pyasc.PIPE_ALL)
        for row in range(min(taps, depth)):
            channel, tap = divmod(front + row, taps)
            self.load(tile, row, tap, channel, pyasc.ceildiv(depth - row, taps))
        pyasc.PipeBarrier(pyasc.PIPE_ALL)
        if self.strided:
            for row in range(depth):
                pyasc.Gather(
                    self.matrix[row * t.lines * t.pitch :],
                    self.spans[row * t.lines * t.span :],
                    self.picks,
                    0,
                    t.lines * t.pitch,
                )

    def load(self, tile: Tile, row: int, tap: int, channel: int, channels: int) -> None:
        """Copies what one tap sees of each line, for several channels at once. Padding stays zero."""
        t, size = self.t, self.x.dtype.itemsize
        d, h, w, lanes = t.d, t.h, t.w, _BLOCK // size
        volume, taps = d.size * h.size * w.size, d.window * h.window * w.window
        plane_tap, tap_w = divmod(tap, w.window)
        tap_d, tap_h = divmod(plane_tap, h.window)
        start = w.source(tile.column, tap_w)
        skipped, wanted = max(0, -start), (tile.columns - 1) * w.stride + 1
        length = min(wanted, w.size - start) - skipped
        if length <= 0:
            return
        left = skipped % lanes
        right = -(left + length) % lanes
        if skipped + length == wanted and length + right <= volume:  # no output depends on the rest: copying is quicker
            length, right = length + right, 0
        gap = (taps * t.lines * t.span - left - length - right) // lanes if channels > 1 else 0
        extent = pyasc.DataCopyExtParams(channels, length * size, (volume - length) * size, gap, 0)
        source = self.x[(tile.image * t.channels + channel) * volume + start + skipped :]
        out_d, out_h = divmod(tile.line, h.outputs)
        for line in range(tile.lines):
            in_d, in_h = d.source(out_d, tap_d), h.source(out_h, tap_h)
            if 0 <= in_d < d.size and 0 <= in_h < h.size:
                pyasc.DataCopyPad(
                    self.spans[(row * t.lines + line) * t.span + skipped - left :],
                    source[(in_d * h.size + in_h) * w.size :],
                    extent,
                    pyasc.DataCopyPadExtParams(True, left, right, 0),
                )
            out_d, out_h = (out_d, out_h + 1) if out_h + 1 < h.outputs else (out_d + 1, 0)


def store(y: GlobalAddress, values: pyasc.LocalTensor, tile: Tile, t: ConvTiling) -> None:
    size, volume = y.dtype.itemsize, t.d.outputs * t.h.outputs * t.w.outputs
    gap = (t.lines * t.pitch - tile.columns) * size // _BLOCK
    extent = pyasc.DataCopyExtParams(tile.filters, tile.columns * size, gap, (volume - tile.columns) * size, 0)
    corner = y + (tile.image * t.filters + tile.filter) * volume + tile.line * t.w.outputs + tile.column
    pyasc.PipeBarrier(pyasc.PIPE_ALL)
    for line in range(tile.lines):
        pyasc.DataCopyPad(global_tensor(corner + line * t.w.outputs), values[line * t.pitch :], extent)


@pyasc.kernel
def conv3d_kernel(
    x: GlobalAddress,
    weight: GlobalAddress,
    bias: GlobalAddress | None,
    y: GlobalAddress,
    t: ConvTiling,
    strided: pyasc.ConstExpr[bool],
) -> None:
    pipe, positions, k = pyasc.TPipe(), t.lines * t.pitch, t.channels * t.d.window * t.h.window * t.w.window
    mm = pyasc.Matmul(
        MatmulType(TPosition.GM, CubeFormat.ND, x.dtype),
        MatmulType(TPosition.VECOUT, CubeFormat.ND, x.dtype),
        MatmulType(TPosition.VECIN, CubeFormat.ND, pyasc.float32),
    )
    pyasc.REGIST_MATMUL_OBJ(
        pipe,
        None,
        mm,
        pyasc.TCubeTiling(
            m=t.filters, n=positions, k_a=k, k_b=k, base_m=_FILTERS, base_n=pyasc.align_up(positions, 16)
        ),
    )
    unfolder, sums = Unfolder(pipe, x, t, bool(strided)), scratch(pipe, pyasc.float32, _FILTERS * positions)
    rounded = sums if y.dtype == pyasc.float32 else scratch(pipe, y.dtype, _FILTERS * positions)
    first, last = even_share(t.tiles, t.tiles_per_core)
    for number in range(first, last):
        tile = tile_number(number, t)
        for front in range(0, max(k, 1), t.depth):
            depth = min(t.depth, k - front)
            unfolder.unfold(tile, front, depth)
            mm.SetSingleShape(tile.filters, positions, depth)
            mm.SetTensorA(global_tensor(weight + tile.filter * k + front))
            mm.SetTensorB(unfolder.matrix)
            mm.Iterate(en_partial_sum=front > 0)
        mm.GetTensorC(sums, en_sequential_write=True)
        if bias is not None:
            for row in range(tile.filters):
                pyasc.Adds(sums[row * positions :], sums[row * positions :], bias[tile.filter + row], positions)
        if y.dtype != pyasc.float32:
            pyasc.Cast(rounded, sums, pyasc.RoundMode.CAST_RINT, tile.filters * positions)
        store(y, rounded, tile, t)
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


def _tile(plan: Any, x: TensorSpec, weight: TensorSpec, bias: TensorSpec | None, y: TensorSpec, *attrs: Any) -> None:
    (d, h, w), (filters, channels), size = _axes(x, weight, *attrs), weight.shape[:2], x.dtype.itemsize
    lanes, strided, k = _BLOCK // size, w.stride > 1, max(1, math.prod(weight.shape[1:]))
    columns = _even_part(w.outputs, min(_POSITIONS, pyasc.ceildiv(_LONGEST_SPAN, w.stride)))
    pitch, span = pyasc.align_up(columns, lanes), pyasc.align_up((columns - 1) * w.stride + 1, lanes)
    lines = min(_POSITIONS // pitch, _LONGEST_SPAN // span, d.outputs * h.outputs)
    depth = _even_part(k, min(_MAX_DEPTH, _UNFOLDED_BYTES // (size * lines * (span + strided * pitch))))
    tiles = math.prod(
        [*x.shape[:-4], *map(pyasc.ceildiv, (filters, w.outputs, d.outputs * h.outputs), (_FILTERS, columns, lines))]
    )
    share = pyasc.ceildiv(tiles, plan.platform.aiv_cores)
    tiling = ConvTiling(d, h, w, channels, filters, lines, columns, pitch, span, depth, tiles, share)
    plan.launch(conv3d_kernel, pyasc.ceildiv(tiles, 2 * share), x, weight, bias, y, tiling, strided)


conv3d = Operator(
    "Conv3d",
    inputs=[Input("x", FLOATS), Input("weight", FLOATS), Input("bias", set(FLOATS), optional=True)],
    outputs=[Output("y")],
    infer=_infer,
    tiling=_tile,
    attrs=[Attr("stride", list[int], 1), Attr("padding", list[int] | str, 0), Attr("dilation", list[int], 1)],
    doc="torch.nn.functional.conv3d with one group: x is (N, C, D, H, W), and weight (filters, C, kd, kh, kw).",
)

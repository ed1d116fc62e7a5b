"""Operators that normalize along one axis. A row may be longer than UB: it is then read tile by tile."""

from __future__ import annotations

import math
from typing import Any

import pyasc
from pyasc import Attr, GlobalAddress, Input, LocalTensor, Operator, Output, TensorSpec
from pyasc.templates.stages import DEPTH, SCRATCH_BYTES
from pyasc.tiling import RowTiling

from .tiles import FLOATS, STREAM_DTYPE, Folder, Reader, Writer, around, even_share, row_pitch, scratch

_STRIP = 512  # columns that a core takes at a time


@pyasc.kernel
def softmax_kernel(x: GlobalAddress, y: GlobalAddress, rows: int, cols: int, tiling: RowTiling) -> None:
    """For rows that fit in a tile."""
    pipe, tile = pyasc.TPipe(), tiling.tile_cols
    scores, out, fold = Reader(pipe, x, tile), Writer(pipe, y, tile), Folder(pipe, tile)
    first, last = even_share(rows, tiling.rows_per_block)
    for row in range(first, last):
        values, result = scores.load(row * cols, cols), out.alloc()
        pyasc.Adds(result, values, -fold.max(values, cols), cols)
        scores.free(values)
        pyasc.Exp(result, result, cols)
        pyasc.Muls(result, result, 1.0 / fold.sum(result, cols), cols)
        out.store(result, row * cols, cols)


@pyasc.kernel
def long_softmax_kernel(x: GlobalAddress, y: GlobalAddress, rows: int, cols: int, tiling: RowTiling) -> None:
    """Reads each row three times: for its maximum, for the sum, and for the result."""
    pipe, tile = pyasc.TPipe(), tiling.tile_cols
    scores, out, fold = Reader(pipe, x, tile), Writer(pipe, y, tile), Folder(pipe, tile)
    powers = scratch(pipe, pyasc.float32, tile)

    def exponentiate(offset: int, count: int, peak: float) -> None:
        values = scores.load(offset, count)
        pyasc.Adds(powers, values, -peak, count)
        scores.free(values)
        pyasc.Exp(powers, powers, count)

    first, last = even_share(rows, tiling.rows_per_block)
    for row in range(first, last):
        start, stop, peak, total = row * cols, (row + 1) * cols, -math.inf, 0.0
        for offset in range(start, stop, tile):
            count = min(tile, stop - offset)
            values = scores.load(offset, count)
            peak = max(peak, fold.max(values, count))
            scores.free(values)
        for offset in range(start, stop, tile):
            count = min(tile, stop - offset)
            exponentiate(offset, count, peak)
            total += fold.sum(powers, count)
        for offset in range(start, stop, tile):
            count = min(tile, stop - offset)
            exponentiate(offset, count, peak)
            result = out.alloc()
            pyasc.Muls(result, powers, 1.0 / total, count)
            out.store(result, offset, count)


@pyasc.kernel
def column_softmax_kernel(x: GlobalAddress, y: GlobalAddress, matrices: int, rows: int, cols: int, tile: int) -> None:
    """For any axis but the last. Goes down a strip of columns three times, with a maximum and a sum for each column."""
    pipe, strips = pyasc.TPipe(), pyasc.ceildiv(cols, tile)
    scores, out = Reader(pipe, x, tile), Writer(pipe, y, tile)
    peaks, totals, powers = [scratch(pipe, pyasc.float32, tile) for _ in range(3)]

    def exponentiate(offset: int, count: int) -> None:
        values = scores.load(offset, count)
        pyasc.Sub(powers, values, peaks, count)
        scores.free(values)
        pyasc.Exp(powers, powers, count)

    for strip in range(pyasc.GetBlockIdx(), matrices * strips, pyasc.GetBlockNum()):
        matrix, col = strip // strips, strip % strips * tile
        start, stop, count = matrix * rows * cols + col, (matrix + 1) * rows * cols, min(tile, cols - col)
        pyasc.Duplicate(peaks, -math.inf, count)
        pyasc.Duplicate(totals, 0, count)
        for offset in range(start, stop, cols):
            values = scores.load(offset, count)
            pyasc.Max(peaks, peaks, values, count)
            scores.free(values)
        for offset in range(start, stop, cols):
            exponentiate(offset, count)
            pyasc.Add(totals, totals, powers, count)
        for offset in range(start, stop, cols):
            exponentiate(offset, count)
            result = out.alloc()
            pyasc.Div(result, powers, totals, count)
            out.store(result, offset, count)


def inverse_root(spread: float) -> float:
    return 1.0 / math.sqrt(spread) if spread > 0 else math.inf if spread == 0 else math.nan


@pyasc.kernel
def norm_kernel(
    x: GlobalAddress,
    weight: GlobalAddress,
    bias: GlobalAddress | None,
    y: GlobalAddress,
    rows: int,
    cols: int,
    tiling: RowTiling,
    eps: float,
) -> None:
    """y = x / sqrt(mean(x^2) + eps) * weight, for rows that fit in a tile. With a bias, x is centred first and the bias
    is added last."""
    pipe, tile = pyasc.TPipe(), tiling.tile_cols
    data, out, fold = Reader(pipe, x, tile), Writer(pipe, y, tile), Folder(pipe, tile)
    readers = [Reader(pipe, vector, tile) for vector in (weight, bias) if vector is not None]
    parameters = [reader.load(0, cols) for reader in readers]
    first, last = even_share(rows, tiling.rows_per_block)
    for row in range(first, last):
        values, result = data.load(row * cols, cols), out.alloc()
        if bias is not None:
            pyasc.Adds(values, values, -fold.sum(values, cols) / cols, cols)
        pyasc.Mul(result, values, values, cols)
        pyasc.Muls(result, values, inverse_root(fold.sum(result, cols) / cols + eps), cols)
        data.free(values)
        for apply, parameter in zip((pyasc.Mul, pyasc.Add), parameters):
            apply(result, result, parameter, cols)
        out.store(result, row * cols, cols)
    for reader, parameter in zip(readers, parameters):
        reader.free(parameter)


@pyasc.kernel
def long_norm_kernel(
    x: GlobalAddress,
    weight: GlobalAddress,
    bias: GlobalAddress | None,
    y: GlobalAddress,
    rows: int,
    cols: int,
    tiling: RowTiling,
    eps: float,
) -> None:
    """Reads each row once for each of its means, and once for the result."""
    pipe, tile = pyasc.TPipe(), tiling.tile_cols
    data, weights, out = Reader(pipe, x, tile), Reader(pipe, weight, tile), Writer(pipe, y, tile)
    biases = None if bias is None else Reader(pipe, bias, tile)
    fold = Folder(pipe, tile)

    def centred(offset: int, count: int, mean: float | None) -> LocalTensor:
        values = data.load(offset, count)
        if mean is not None:
            pyasc.Adds(values, values, -mean, count)
        return values

    def mean_of(row: int, mean: float | None, squared: bool) -> float:
        total = 0.0
        for col in range(0, cols, tile):
            count = min(tile, cols - col)
            values = centred(row * cols + col, count, mean)
            if squared:
                pyasc.Mul(values, values, values, count)
            total += fold.sum(values, count)
            data.free(values)
        return total / cols

    first, last = even_share(rows, tiling.rows_per_block)
    for row in range(first, last):
        mean = None if biases is None else mean_of(row, None, squared=False)
        scale = inverse_root(mean_of(row, mean, squared=True) + eps)
        for col in range(0, cols, tile):
            count = min(tile, cols - col)
            values, factors, result = centred(row * cols + col, count, mean), weights.load(col, count), out.alloc()
            pyasc.Muls(result, values, scale, count)
            pyasc.Mul(result, result, factors, count)
            data.free(values)
            weights.free(factors)
            if biases is not None:
                shifts = biases.load(col, count)
                pyasc.Add(result, result, shifts, count)
                biases.free(shifts)
            out.store(result, row * cols + col, count)


def _split(rows: int, cols: int, streams: int) -> RowTiling:
    """One more stream's worth of UB holds the kernel's scratch tiles."""
    return pyasc.tiling.rows(rows, cols, STREAM_DTYPE, streams + 1, DEPTH, reserved=SCRATCH_BYTES + 256)


def _infer_softmax(x: TensorSpec, axis: int) -> tuple[int, ...]:
    around(x.shape, axis)
    return x.shape


def _tile_softmax(plan: Any, x: TensorSpec, y: TensorSpec, axis: int) -> None:
    before, length, after = around(x.shape, axis)
    if after == 1:
        tiling = _split(before, length, streams=2)
        kernel = softmax_kernel if length <= tiling.tile_cols else long_softmax_kernel
        plan.launch(kernel, tiling.num_blocks, x, y, before, length, tiling)
    else:
        tile = min(row_pitch(after), _STRIP)
        blocks = min(before * pyasc.ceildiv(after, tile), plan.platform.aiv_cores)
        plan.launch(column_softmax_kernel, blocks, x, y, before, length, after, tile)


def _tile_norm(
    plan: Any, x: TensorSpec, weight: TensorSpec, bias: TensorSpec | None, y: TensorSpec, eps: float
) -> None:
    rows, cols, _ = around(x.shape, -1)
    tiling = _split(rows, cols, streams=3 if bias is None else 4)
    kernel = norm_kernel if cols <= tiling.tile_cols else long_norm_kernel
    plan.launch(kernel, tiling.num_blocks, x, weight, bias, y, rows, cols, tiling, eps)


def _tile_rms_norm(plan: Any, x: TensorSpec, weight: TensorSpec, y: TensorSpec, eps: float) -> None:
    _tile_norm(plan, x, weight, None, y, eps)


def _infer_norm(x: TensorSpec, *parameters: Any) -> tuple[int, ...]:
    for name, vector in zip(("weight", "bias"), parameters[:-1]):
        if vector.shape != x.shape[-1:] and not (x.ndim == 0 and vector.shape == (1,)):
            raise ValueError(f"{name} must have the shape of a row of x, {x.shape[-1:]}, not {vector.shape}")
    return x.shape


_X, _WEIGHT, _BIAS = (Input(name, set(FLOATS)) for name in ("x", "weight", "bias"))

softmax = Operator(
    "Softmax",
    inputs=[_X],
    outputs=[Output("y")],
    attrs=[Attr("axis", int, -1)],
    infer=_infer_softmax,
    tiling=_tile_softmax,
    doc="The softmax along an axis.",
)

rms_norm = Operator(
    "RmsNorm",
    inputs=[_X, _WEIGHT],
    outputs=[Output("y")],
    attrs=[Attr("eps", float, 1e-6)],
    infer=_infer_norm,
    tiling=_tile_rms_norm,
    doc="x / sqrt(mean(x^2) + eps) * weight over the last axis.",
)

layer_norm = Operator(
    "LayerNorm",
    inputs=[_X, _WEIGHT, _BIAS],
    outputs=[Output("y")],
    attrs=[Attr("eps", float, 1e-5)],
    infer=_infer_norm,
    tiling=_tile_norm,
    doc="(x - mean(x)) / sqrt(var(x) + eps) * weight + bias over the last axis.",
)

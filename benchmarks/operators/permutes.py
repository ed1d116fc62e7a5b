"""Operators that only reorder axes."""

import math
from typing import NamedTuple

import torch

import pyasc as ac
from pyasc import TPosition, align_up, ceildiv, half

from .common import (
    BLOCK,
    EXACT,
    UB_BYTES,
    Case,
    Split,
    case,
    global_tensor,
    load,
    my_share,
    queue,
    split,
    store,
    uniform,
)


class TransposeTiling(NamedTuple):
    work: Split
    height: int
    width: int
    side: int


@ac.kernel
def transpose_021_kernel(x, y, t):
    x_gm, y_gm, pipe = global_tensor(x), global_tensor(y), ac.TPipe()
    x_in, y_out = (
        queue(pipe, TPosition.VECIN, 2, t.side * t.side * 2),
        queue(pipe, TPosition.VECOUT, 2, t.side * t.side * 2),
    )
    down, across = ceildiv(t.height, t.side), ceildiv(t.width, t.side)
    first, count = my_share(t.work)
    for tile in range(first, first + count):
        start = tile // (down * across) * t.height * t.width
        row, col = tile // across % down * t.side, tile % across * t.side
        rows, cols = min(t.side, t.height - row), min(t.side, t.width - col)
        src = x_in.AllocTensor(half)
        load(src, x_gm[start + row * t.width + col], cols, rows, t.width - cols)
        x_in.EnQue(src)

        src, dst = x_in.DeQue(half), y_out.AllocTensor(half)
        src_pitch, dst_pitch = align_up(cols, 16), align_up(rows, 16)
        repeats = src_pitch // 16
        params = ac.TransDataTo5HDParams(False, False, repeats, dst_pitch, 1)
        if repeats == 1:
            params.dst_rep_stride, params.src_rep_stride = 0, 0
        for band in range(0, dst_pitch, 16):
            src_list = [src[(band + i) * src_pitch] for i in range(16)]
            dst_list = [dst[i * dst_pitch + band] for i in range(16)]
            ac.TransDataTo5HD(dst_list, src_list, params)
        x_in.FreeTensor(src)
        y_out.EnQue(dst)

        dst = y_out.DeQue(half)
        store(y_gm[start + col * t.height + row], dst, rows, cols, t.height - rows)
        y_out.FreeTensor(dst)


@case(shape=((16, 490, 511), (16, 508, 530)))
def transpose_021(shape=(16, 500, 520)):
    """Swaps the last two axes, in 16 x 16 squares."""
    (batch, height, width), x = shape, uniform(1, shape, torch.float16)
    y = torch.empty(batch, width, height, dtype=torch.float16)
    tiling = TransposeTiling(split(batch * ceildiv(height, 128) * ceildiv(width, 128)), height, width, 128)

    def ours():
        transpose_021_kernel[tiling.work.cores](x, y, tiling)

    def formula(x):
        return x.transpose(1, 2).contiguous()

    def by_matrices():
        for dst, src in zip(y, x):
            dst.copy_(src.T)
        return y

    return Case(ours, formula, (x,), [y], [EXACT], [lambda: y.copy_(x.transpose(1, 2)), by_matrices])


class PermuteTiling(NamedTuple):
    """The output is [*outer, rows, cols]. The strides are the input's, along those axes."""

    work: Split  # of tiles
    tile_rows: int
    outer: tuple
    outer_strides: tuple
    rows: int
    row_stride: int
    cols: int


@ac.kernel
def permute_kernel(x, y, t):
    x_gm, y_gm = global_tensor(x), global_tensor(y)
    pipe, rows_que = ac.TPipe(), ac.TQueBind(TPosition.VECIN, TPosition.VECOUT, 1)
    pipe.InitBuffer(rows_que, 2, t.tile_rows * align_up(t.cols * x.dtype.itemsize, BLOCK))
    (first, count), tiles = my_share(t.work), ceildiv(t.rows, t.tile_rows)
    for tile in range(first, first + count):
        matrix, row = tile // tiles, tile % tiles * t.tile_rows
        rows, source, rest = min(t.tile_rows, t.rows - row), row * t.row_stride, matrix
        for axis in range(len(t.outer) - 1, -1, -1):
            source += rest % t.outer[axis] * t.outer_strides[axis]
            rest //= t.outer[axis]
        local = rows_que.AllocTensor(x.dtype)
        load(local, x_gm[source], t.cols, rows, t.row_stride - t.cols)
        rows_que.EnQue(local)
        local = rows_que.DeQue(x.dtype)
        store(y_gm[(matrix * t.rows + row) * t.cols], local, t.cols, rows)
        rows_que.FreeTensor(local)


@case(shape=((4, 375, 3, 12, 64), (4, 394, 3, 12, 64)))
def permute(shape=(4, 384, 3, 12, 64), order=(2, 0, 3, 1, 4), dtype=torch.float16):
    """Any order that keeps the last axis, by strided copies. The default splits packed Q, K and V into heads."""
    x = uniform(1, shape, dtype)
    view = x.permute(order)
    y, (*outer, rows, cols), (*strides, row_stride, _) = torch.empty(view.shape, dtype=dtype), view.shape, view.stride()
    tile_rows = min(rows, 4095, UB_BYTES // 2 // align_up(cols * dtype.itemsize, BLOCK))
    work = split(math.prod(outer) * ceildiv(rows, tile_rows))
    tiling = PermuteTiling(work, tile_rows, tuple(outer), tuple(strides), rows, row_stride, cols)

    def ours():
        permute_kernel[work.cores](x, y, tiling)

    def formula(x):
        return x.permute(order).contiguous()

    return Case(ours, formula, (x,), [y], [EXACT], [lambda: y.copy_(view)])

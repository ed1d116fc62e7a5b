"""Element-wise operators whose operands differ in shape."""

import torch

import pyasc as ac
from pyasc import TPosition, uint8

from .common import (
    EXACT,
    UB_BYTES,
    Case,
    RowKernel,
    RowTiling,
    barrier,
    case,
    global_tensor,
    load,
    queue,
    scratch,
    split,
    store,
    uniform,
)


class BroadcastMaximum(RowKernel):
    def __init__(self, pipe, a, b, y, t):
        self.t, self.dtype, size = t, a.dtype, a.dtype.itemsize
        self.a, self.b, self.y = global_tensor(a), global_tensor(b), global_tensor(y)
        tile = t.tile_rows * t.cols * size
        self.a_in, self.b_in = (
            queue(pipe, TPosition.VECIN, 2, tile),
            queue(pipe, TPosition.VECIN, 2, t.tile_rows * size),
        )
        self.y_out, self.wide_buf = queue(pipe, TPosition.VECOUT, 2, tile), scratch(pipe, tile)
        self.work_buf = scratch(pipe, 8192)

    def copy_in(self, row, rows):
        a, b = self.a_in.AllocTensor(self.dtype), self.b_in.AllocTensor(self.dtype)
        load(a, self.a[row * self.t.cols], rows * self.t.cols)
        load(b, self.b[row], rows)
        self.a_in.EnQue(a)
        self.b_in.EnQue(b)

    def compute(self, rows):
        a, b, wide = self.a_in.DeQue(self.dtype), self.b_in.DeQue(self.dtype), self.wide_buf.Get(self.dtype)
        ac.Broadcast(wide, b, (rows, self.t.cols), (rows, 1), self.work_buf.Get(uint8), dim=2, axis=1)
        barrier()
        y = self.y_out.AllocTensor(self.dtype)
        ac.Max(y, a, wide, rows * self.t.cols)
        self.y_out.EnQue(y)
        self.a_in.FreeTensor(a)
        self.b_in.FreeTensor(b)

    def copy_out(self, row, rows):
        y = self.y_out.DeQue(self.dtype)
        store(self.y[row * self.t.cols], y, rows * self.t.cols)
        self.y_out.FreeTensor(y)


@ac.kernel
def broadcast_maximum_kernel(a, b, y, tiling):
    BroadcastMaximum(ac.TPipe(), a, b, y, tiling).process()


@case(rows=(20001, 20900))
def broadcast_maximum(rows=20480, cols=197, dtype=torch.float32):
    """The maximum of [rows, cols] and [rows, 1]."""
    inputs, y = (uniform(1, (rows, cols), dtype), uniform(2, (rows, 1), dtype)), torch.empty(rows, cols, dtype=dtype)
    tiling = RowTiling(split(rows), (UB_BYTES - 8192 - 256) // ((5 * cols + 2) * dtype.itemsize), cols)

    def ours():
        broadcast_maximum_kernel[tiling.work.cores](*inputs, y, tiling)

    return Case(ours, torch.maximum, inputs, [y], [EXACT], [lambda: torch.maximum(*inputs, out=y)])


# ---- 3 x 3 windows over NHWC, with a padding of 1: one output row at a time, and one repeat to a pixel ----

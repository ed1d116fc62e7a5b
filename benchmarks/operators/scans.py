"""Running sums."""

import torch

import pyasc as ac
from pyasc import TPosition, align_up, float32, uint8

from .common import (
    PER_BLOCK,
    UB_BYTES,
    Case,
    RowKernel,
    RowTiling,
    case,
    global_tensor,
    load,
    queue,
    scratch,
    split,
    store,
    uniform,
)


class Cumsum(RowKernel):
    def __init__(self, pipe, x, y, t):
        self.t, self.x, self.y, self.pitch = t, global_tensor(x), global_tensor(y), align_up(t.cols, PER_BLOCK)
        tile = t.tile_rows * self.pitch * 4
        self.x_in, self.y_out = queue(pipe, TPosition.VECIN, 2, tile), queue(pipe, TPosition.VECOUT, 2, tile)
        self.last_buf, self.work_buf = scratch(pipe, self.pitch * 4), scratch(pipe, 2 * tile)

    def copy_in(self, row, rows):
        x = self.x_in.AllocTensor(float32)
        load(x, self.x[row * self.t.cols], self.t.cols, rows)
        self.x_in.EnQue(x)

    def compute(self, rows):
        x, y = self.x_in.DeQue(float32), self.y_out.AllocTensor(float32)
        info, config = ac.CumSumInfo(rows, self.pitch), ac.CumSumConfig(True, False, False)
        ac.CumSum(y, self.last_buf.Get(float32), x, self.work_buf.Get(uint8), info, config)
        self.x_in.FreeTensor(x)
        self.y_out.EnQue(y)

    def copy_out(self, row, rows):
        y = self.y_out.DeQue(float32)
        store(self.y[row * self.t.cols], y, self.t.cols, rows)
        self.y_out.FreeTensor(y)


@ac.kernel
def cumsum_kernel(x, y, tiling):
    Cumsum(ac.TPipe(), x, y, tiling).process()


@case(rows=(16001, 16700))
def cumsum(rows=16384, cols=250):
    """Along the last axis, by the high-level API."""
    x, y, pitch = uniform(1, (rows, cols)), torch.empty(rows, cols), align_up(cols, PER_BLOCK)
    tiling = RowTiling(split(rows), (UB_BYTES - 4 * pitch) // (24 * pitch) // 16 * 16, cols)

    def ours():
        cumsum_kernel[tiling.work.cores](x, y, tiling)

    def formula(x):
        return x.cumsum(-1)

    return Case(ours, formula, (x,), [y], [(1e-4, 1e-4)], [lambda: torch.cumsum(x, -1, out=y)])


# ---- Maximum of [rows, cols] and [rows, 1] ----

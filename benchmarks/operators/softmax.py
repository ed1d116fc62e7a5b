"""Softmax over short rows and cross entropy, with one repeat to a row."""

import math

import torch
import torch.nn.functional as F

import pyasc as ac
from pyasc import BinaryRepeatParams as Binary, RoundMode, TPosition, align_up, ceildiv, float32, int32, int64, uint32

from .common import (
    BLOCK,
    CLOSE,
    MAX_REPEATS,
    PER_BLOCK,
    PER_REPEAT,
    UB_BYTES,
    Case,
    RowKernel,
    RowTiling,
    barrier,
    case,
    global_tensor,
    integers,
    load,
    narrow,
    queue,
    scratch,
    split,
    store,
    uniform,
    widen,
)


def reduce_short_rows(combine, reduce_blocks, dst, x, work, rows, cols):
    """One value for each row of a multiple of 64 floats: fold the row to a repeat, then to 8 values, then to one."""
    pitch, folded, folded_pitch = cols // PER_BLOCK, x, cols // PER_BLOCK
    for col in range(PER_REPEAT, cols, PER_REPEAT):
        combine(work, folded, x[col], PER_REPEAT, rows, Binary(1, 1, 1, 8, folded_pitch, pitch))
        barrier()
        folded, folded_pitch = work, 8
    partial = work[rows * PER_REPEAT]
    reduce_blocks(partial, folded, rows, PER_REPEAT, 1, 1, folded_pitch)
    barrier()
    reduce_blocks(dst, partial, ceildiv(rows, PER_BLOCK), PER_REPEAT, 1, 1, 8)
    barrier()


def apply_per_row(operation, x, values, blocks, rows, cols):
    pitch = cols // PER_BLOCK
    ac.Brcb(blocks, values, ceildiv(rows, PER_BLOCK), ac.BrcbRepeatParams(1, 8))
    barrier()
    for col in range(0, cols, PER_REPEAT):
        operation(x[col], x[col], blocks, PER_REPEAT, rows, Binary(1, 1, 0, pitch, pitch, 1))
    barrier()


class ShortSoftmax(RowKernel):
    def __init__(self, pipe, x, y, t):
        self.t, self.dtype, self.x, self.y = t, x.dtype, global_tensor(x), global_tensor(y)
        tile = t.tile_rows * t.cols
        self.x_in, self.y_out = queue(pipe, TPosition.VECIN, 2, tile * 2), queue(pipe, TPosition.VECOUT, 2, tile * 2)
        self.x_buf, self.work_buf = scratch(pipe, tile * 4), scratch(pipe, t.tile_rows * (PER_REPEAT + PER_BLOCK) * 4)
        self.stat_buf, self.blocks_buf = scratch(pipe, t.tile_rows * 4), scratch(pipe, t.tile_rows * BLOCK)

    def copy_in(self, row, rows):
        x = self.x_in.AllocTensor(self.dtype)
        ac.DataCopy(x, self.x[row * self.t.cols], rows * self.t.cols)
        self.x_in.EnQue(x)

    def compute(self, rows):
        cols, count = self.t.cols, rows * self.t.cols
        x, work = self.x_buf.Get(float32), self.work_buf.Get(float32)
        stat, blocks = self.stat_buf.Get(float32), self.blocks_buf.Get(float32)
        raw = self.x_in.DeQue(self.dtype)
        widen(x, raw, count)
        self.x_in.FreeTensor(raw)
        barrier()
        reduce_short_rows(ac.Max, ac.BlockReduceMax, stat, x, work, rows, cols)
        apply_per_row(ac.Sub, x, stat, blocks, rows, cols)
        ac.Exp(x, x, count)
        barrier()
        reduce_short_rows(ac.Add, ac.BlockReduceSum, stat, x, work, rows, cols)
        apply_per_row(ac.Div, x, stat, blocks, rows, cols)
        y = self.y_out.AllocTensor(self.dtype)
        narrow(y, x, count)
        self.y_out.EnQue(y)

    def copy_out(self, row, rows):
        y = self.y_out.DeQue(self.dtype)
        ac.DataCopy(self.y[row * self.t.cols], y, rows * self.t.cols)
        self.y_out.FreeTensor(y)


@ac.kernel
def short_softmax_kernel(x, y, tiling):
    ShortSoftmax(ac.TPipe(), x, y, tiling).process()


@case(rows=(32003, 33500))
def short_softmax(rows=32768, cols=128, dtype=torch.float16):
    """Rows of a multiple of 64."""
    inputs, y = (uniform(1, (rows, cols), dtype, -6, 6),), torch.empty(rows, cols, dtype=dtype)
    tiling = RowTiling(split(rows), min(MAX_REPEATS, UB_BYTES // (12 * cols + 324)) // 8 * 8, cols)

    def ours():
        short_softmax_kernel[tiling.work.cores](*inputs, y, tiling)

    def formula(x):
        return torch.softmax(x, -1)

    def eager():
        return torch._softmax(inputs[0], -1, False, out=y)

    return Case(ours, formula, inputs, [y], [(CLOSE[dtype][0], 1e-6)], [eager])


# ---- Arg max of rows of a multiple of 512, up to 4096: the best of each repeat, and then the best repeat ----


class CrossEntropy(RowKernel):
    """Rows of 64 to 1984 classes, padded to whole repeats with minus infinity."""

    def __init__(self, pipe, x, target, loss, t):
        self.t, self.dtype, self.pitch = t, x.dtype, align_up(t.cols, PER_REPEAT)
        self.x, self.target, self.loss = global_tensor(x), global_tensor(target), global_tensor(loss)
        tile, side = t.tile_rows * self.pitch, align_up(t.tile_rows, PER_BLOCK) * 4
        self.x_in, self.target_in = queue(pipe, TPosition.VECIN, 2, tile * 2), queue(pipe, TPosition.VECIN, 2, side * 2)
        self.loss_out = queue(pipe, TPosition.VECOUT, 2, side)
        self.x_buf, self.work_buf = scratch(pipe, tile * 4), scratch(pipe, side * (PER_REPEAT + PER_BLOCK))
        self.stat_buf, self.blocks_buf = scratch(pipe, side), scratch(pipe, side * PER_BLOCK)
        self.start_buf, self.offset_buf, self.picked_buf = scratch(pipe, side), scratch(pipe, side), scratch(pipe, side)
        ac.ArithProgression(self.start_buf.Get(int32), 0, self.pitch, t.tile_rows)

    def copy_in(self, row, rows):
        x, target = self.x_in.AllocTensor(self.dtype), self.target_in.AllocTensor(int64)
        load(x, self.x[row * self.t.cols], self.t.cols, rows, ub_gap=(self.pitch - self.t.cols) * 2 // BLOCK)
        load(target, self.target[row], rows)
        self.x_in.EnQue(x)
        self.target_in.EnQue(target)

    def compute(self, rows):
        x, work, count = self.x_buf.Get(float32), self.work_buf.Get(float32), rows * self.pitch
        stat, picked = self.stat_buf.Get(float32), self.picked_buf.Get(float32)
        raw = self.x_in.DeQue(self.dtype)
        widen(x, raw, count)
        self.x_in.FreeTensor(raw)
        barrier()
        if self.t.cols < self.pitch:
            padding = [-(1 << self.t.cols % PER_REPEAT), 0]
            ac.Duplicate(x[self.pitch - PER_REPEAT], -math.inf, padding, rows, 1, self.pitch // PER_BLOCK)
            barrier()
        reduce_short_rows(ac.Max, ac.BlockReduceMax, stat, x, work, rows, self.pitch)
        apply_per_row(ac.Sub, x, stat, self.blocks_buf.Get(float32), rows, self.pitch)
        self.pick_targets(picked, x, rows)
        ac.Exp(x, x, count)
        barrier()
        reduce_short_rows(ac.Add, ac.BlockReduceSum, stat, x, work, rows, self.pitch)
        ac.Ln(stat, stat, rows)
        barrier()
        ac.Sub(stat, stat, picked, rows)
        barrier()
        loss = self.loss_out.AllocTensor(self.dtype)
        narrow(loss, stat, rows)
        self.loss_out.EnQue(loss)

    def pick_targets(self, dst, x, rows):
        target, offsets = self.target_in.DeQue(int64), self.offset_buf.Get(int32)
        ac.Cast(offsets, target, RoundMode.CAST_NONE, rows)
        self.target_in.FreeTensor(target)
        barrier()
        ac.Add(offsets, offsets, self.start_buf.Get(int32), rows)
        barrier()
        ac.Muls(offsets, offsets, 4, rows)
        barrier()
        ac.Gather(dst, x, offsets.ReinterpretCast(uint32), 0, rows)
        barrier()

    def copy_out(self, row, rows):
        loss = self.loss_out.DeQue(self.dtype)
        store(self.loss[row], loss, rows)
        self.loss_out.FreeTensor(loss)


@ac.kernel
def cross_entropy_kernel(x, target, loss, tiling):
    CrossEntropy(ac.TPipe(), x, target, loss, tiling).process()


@case(rows=(4001, 4200))
def cross_entropy(rows=4096, classes=1000, dtype=torch.bfloat16):
    """The loss of each row of logits."""
    inputs = uniform(1, (rows, classes), dtype, -6, 6), integers(2, (rows,), 0, classes, torch.int64)
    loss, log_probabilities = torch.empty(rows, dtype=dtype), torch.empty_like(inputs[0])
    tiling = RowTiling(
        split(rows), min(MAX_REPEATS, (UB_BYTES - 4096) // (8 * align_up(classes, PER_REPEAT) + 360)), classes
    )

    def ours():
        cross_entropy_kernel[tiling.work.cores](*inputs, loss, tiling)

    def formula(x, target):
        return F.cross_entropy(x.float(), target, reduction="none").to(x.dtype)

    def eager():
        torch._log_softmax(inputs[0], -1, False, out=log_probabilities)
        return F.nll_loss(log_probabilities, inputs[1], reduction="none")

    return Case(ours, formula, inputs, [loss], [CLOSE[dtype]], [eager])

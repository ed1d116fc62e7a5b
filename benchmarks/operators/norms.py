"""Norms, with what is fused to them in practice."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F

import pyasc as ac
from pyasc import BinaryRepeatParams as Binary, HardEvent, RoundMode, TPosition, align_up, float32, half, int8, int32

from .common import (
    BLOCK,
    CLOSE,
    EXACT,
    ONE_STEP,
    PER_REPEAT,
    UB_BYTES,
    Case,
    RowTiling,
    Split,
    barrier,
    case,
    global_tensor,
    load,
    my_share,
    narrow,
    queue,
    scratch,
    split,
    store,
    sync,
    uniform,
    widen,
)


def round_to_int8(dst, src, count):
    """A2 has no float32 to int8, so this goes through int32 and half, in place."""
    ac.Cast(src.ReinterpretCast(int32), src, RoundMode.CAST_RINT, count)
    barrier()
    ac.SetDeqScale(half(1.0))
    barrier()
    ac.Cast(src.ReinterpretCast(half), src.ReinterpretCast(int32), RoundMode.CAST_NONE, count)
    barrier()
    ac.Cast(dst, src.ReinterpretCast(half), RoundMode.CAST_TRUNC, count)


def fold_max(row, count):
    """Leaves the lane-wise maximum of a row of at least one repeat in its first repeat."""
    repeats, rest = count // PER_REPEAT, count % PER_REPEAT
    onto_first = Binary(1, 1, 1, 0, 8, 0)
    if repeats > 1:
        ac.Max(row, row[PER_REPEAT], row, PER_REPEAT, repeats - 1, onto_first)
        barrier()
    if rest > 0:
        ac.Max(row, row[repeats * PER_REPEAT], row, rest, 1, onto_first)
        barrier()


def sum_by_halving(row, count):
    """The sum of a row of at least one repeat, as a scalar. It destroys the row."""
    width = 1 << (63 - ac.ScalarCountLeadingZero(count))
    if count > width:
        ac.Add(row, row, row[width], count - width)
        barrier()
    while width > PER_REPEAT:
        width //= 2
        ac.Add(row, row, row[width], width)
        barrier()
    ac.WholeReduceSum(row, row, PER_REPEAT, 1, 1, 1, 8)
    sync(HardEvent.V_S)
    return row.GetValue(0)


class AddRmsNormQuant:
    def __init__(self, pipe, x1, x2, gamma, y, total, scale, epsilon, t):
        self.t, self.dtype, self.epsilon = t, x1.dtype, epsilon
        self.x1, self.x2, self.gamma = global_tensor(x1), global_tensor(x2), global_tensor(gamma)
        self.y, self.total, self.scale = global_tensor(y), global_tensor(total), global_tensor(scale)
        self.pitch = align_up(t.cols, BLOCK)  # so that int8 rows start on a block
        self.gap = (self.pitch - t.cols) * 2 // BLOCK
        tile = t.tile_rows * self.pitch
        self.rows_in = queue(pipe, TPosition.VECIN, 1, 2 * tile * 2)
        self.rows_out = queue(pipe, TPosition.VECOUT, 1, tile * 2)
        self.x_buf, self.work_buf = scratch(pipe, tile * 4), scratch(pipe, tile * 4)
        self.gamma_buf, self.scale_buf = scratch(pipe, self.pitch * 2), scratch(pipe, t.tile_rows * 4)

    def process(self):
        load(self.gamma_buf.Get(self.dtype), self.gamma, self.t.cols)
        first, count = my_share(self.t.work)
        full, rest = count // self.t.tile_rows, count % self.t.tile_rows
        for i in range(full):
            self.tile(first + i * self.t.tile_rows, self.t.tile_rows)
        if rest > 0:
            self.tile(first + full * self.t.tile_rows, rest)

    def tile(self, row, rows):
        self.add(row * self.t.cols, rows, rows * self.pitch)
        self.normalise(rows, rows * self.pitch)
        self.quantise(rows, rows * self.pitch)
        y = self.rows_out.DeQue(int8)
        store(self.y[row * self.t.cols], y, self.t.cols, rows)
        sync(HardEvent.S_MTE3)
        store(self.scale[row], self.scale_buf.Get(float32), rows)
        sync(HardEvent.MTE3_S)
        self.rows_out.FreeTensor(y)

    def add(self, offset, rows, count):
        both = self.rows_in.AllocTensor(self.dtype)
        load(both, self.x1[offset], self.t.cols, rows, ub_gap=self.gap)
        load(both[count], self.x2[offset], self.t.cols, rows, ub_gap=self.gap)
        self.rows_in.EnQue(both)
        both, x, work = self.rows_in.DeQue(self.dtype), self.x_buf.Get(float32), self.work_buf.Get(float32)
        widen(x, both, count)
        widen(work, both[count], count)
        self.rows_in.FreeTensor(both)
        barrier()
        ac.Add(x, x, work, count)
        barrier()
        total = self.rows_out.AllocTensor(self.dtype)
        narrow(total, x, count)
        self.rows_out.EnQue(total)
        total = self.rows_out.DeQue(self.dtype)
        store(self.total[offset], total, self.t.cols, rows, ub_gap=self.gap)
        self.rows_out.FreeTensor(total)

    def normalise(self, rows, count):
        x, work, cols = self.x_buf.Get(float32), self.work_buf.Get(float32), self.t.cols
        ac.Mul(work, x, x, count)
        barrier()
        for r in range(rows):
            at = r * self.pitch
            rstd = 1 / math.sqrt(sum_by_halving(work[at], cols) / cols + self.epsilon)
            sync(HardEvent.S_V)
            ac.Muls(x[at], x[at], rstd, cols)
        barrier()
        widen(work, self.gamma_buf.Get(self.dtype), cols)
        barrier()
        for r in range(rows):
            ac.Mul(x[r * self.pitch], x[r * self.pitch], work, cols)
        barrier()

    def quantise(self, rows, count):
        x, work, scales = self.x_buf.Get(float32), self.work_buf.Get(float32), self.scale_buf.Get(float32)
        ac.Abs(work, x, count)
        barrier()
        for r in range(rows):
            at = r * self.pitch
            fold_max(work[at], self.t.cols)
            ac.WholeReduceMax(work[at], work[at], PER_REPEAT, 1, 1, 1, 8)
            sync(HardEvent.V_S)
            factor = 127.0 / work.GetValue(at)
            scales.SetValue(r, 1 / factor)
            sync(HardEvent.S_V)
            ac.Muls(x[at], x[at], factor, self.t.cols)
        barrier()
        y = self.rows_out.AllocTensor(int8)
        round_to_int8(y, x, count)
        self.rows_out.EnQue(y)


@ac.kernel
def add_rms_norm_quant_kernel(x1, x2, gamma, y, total, scale, epsilon, tiling):
    AddRmsNormQuant(ac.TPipe(), x1, x2, gamma, y, total, scale, epsilon, tiling).process()


def quantise_rows(x):
    scale = x.abs().amax(-1) / 127
    return (x / scale[:, None]).round().to(torch.int8), scale


@case(rows=(1999, 2101))
def add_rms_norm_quant(rows=2048, cols=2048, dtype=torch.bfloat16):
    """Add, RMS norm and int8 quantisation with a scale for each row."""
    inputs = uniform(1, (rows, cols), dtype), uniform(2, (rows, cols), dtype), uniform(3, (cols,), dtype)
    outputs = torch.empty(rows, cols, dtype=torch.int8), torch.empty(rows, cols, dtype=dtype), torch.empty(rows)
    pitch = align_up(cols, BLOCK)
    tiling = RowTiling(split(rows), (UB_BYTES - 2 * pitch - BLOCK) // (14 * pitch + 4), cols)

    def ours():
        add_rms_norm_quant_kernel[tiling.work.cores](*inputs, *outputs, 1e-6, tiling)

    def formula(x1, x2, gamma):
        total = x1.float() + x2.float()
        y, scale = quantise_rows(total * torch.rsqrt(total.square().mean(-1, keepdim=True) + 1e-6) * gamma.float())
        return y, total.to(x1.dtype), scale

    wide, work = torch.empty(2, rows, cols)

    def eager():
        (x1, x2, gamma), (y, total, scale) = inputs, outputs
        wide.copy_(torch.add(x1, x2, out=total))
        rstd = torch.linalg.vector_norm(wide, dim=-1).square_().div_(cols).add_(1e-6).rsqrt_()
        step = torch.abs(wide.mul_(gamma.float()), out=work).amax(-1).div_(127)
        return y.copy_(wide.mul_(step.reciprocal()[:, None]).round_()), total, torch.mul(step, rstd, out=scale)

    return Case(ours, formula, inputs, outputs, [ONE_STEP, EXACT, (1e-5, 0)], [eager])


# ---- Softmax over short rows, one repeat to a row ----


class GroupTiling(NamedTuple):
    work: Split
    groups: int
    group_channels: int
    pixels: int


class GroupNormSilu:
    """A whole group is in UB at once. A channel's pixels are a multiple of 16."""

    def __init__(self, pipe, x, gamma, beta, y, epsilon, t):
        self.t, self.dtype, self.epsilon, self.size = t, x.dtype, epsilon, t.group_channels * t.pixels
        self.x, self.y = global_tensor(x), global_tensor(y)
        self.x_in = queue(pipe, TPosition.VECIN, 2, self.size * 2)
        self.y_out = queue(pipe, TPosition.VECOUT, 2, self.size * 2)
        self.x_buf, self.work_buf = scratch(pipe, self.size * 4), scratch(pipe, self.size * 4)
        self.stat_buf = scratch(pipe, BLOCK)
        self.gamma, self.beta = (self.read_parameter(pipe, address) for address in (gamma, beta))
        sync(HardEvent.V_S)

    def read_parameter(self, pipe, address):
        channels = self.t.groups * self.t.group_channels
        raw, wide = scratch(pipe, channels * 2).Get(self.dtype), scratch(pipe, channels * 4).Get(float32)
        load(raw, global_tensor(address), channels)
        sync(HardEvent.MTE2_V)
        widen(wide, raw, channels)
        return wide

    def process(self):
        first, count = my_share(self.t.work)
        for group in range(first, first + count):
            x = self.x_in.AllocTensor(self.dtype)
            ac.DataCopy(x, self.x[group * self.size], self.size)
            self.x_in.EnQue(x)
            self.normalise(group % self.t.groups * self.t.group_channels)
            self.activate()
            y = self.y_out.DeQue(self.dtype)
            ac.DataCopy(self.y[group * self.size], y, self.size)
            self.y_out.FreeTensor(y)

    def mean(self, values):
        stat = self.stat_buf.Get(float32)
        ac.ReduceSum(stat, values, self.work_buf.Get(float32), self.size)
        sync(HardEvent.V_S)
        mean = stat.GetValue(0) / self.size
        sync(HardEvent.S_V)
        return mean

    def normalise(self, first_channel):
        raw, x, work = self.x_in.DeQue(self.dtype), self.x_buf.Get(float32), self.work_buf.Get(float32)
        widen(x, raw, self.size)
        self.x_in.FreeTensor(raw)
        barrier()
        ac.Adds(x, x, -self.mean(x), self.size)
        barrier()
        ac.Mul(work, x, x, self.size)
        barrier()
        rstd, pixels = 1 / math.sqrt(self.mean(work) + self.epsilon), self.t.pixels
        for c in range(self.t.group_channels):
            scale, shift = self.gamma.GetValue(first_channel + c) * rstd, self.beta.GetValue(first_channel + c)
            sync(HardEvent.S_V)
            ac.Muls(x[c * pixels], x[c * pixels], scale, pixels)
            barrier()
            ac.Adds(x[c * pixels], x[c * pixels], shift, pixels)
        barrier()

    def activate(self):
        x, work = self.x_buf.Get(float32), self.work_buf.Get(float32)
        ac.Muls(work, x, -1.0, self.size)
        barrier()
        ac.Exp(work, work, self.size)
        barrier()
        ac.Adds(work, work, 1.0, self.size)
        barrier()
        ac.Div(x, x, work, self.size)
        barrier()
        y = self.y_out.AllocTensor(self.dtype)
        narrow(y, x, self.size)
        self.y_out.EnQue(y)


@ac.kernel
def group_norm_silu_kernel(x, gamma, beta, y, epsilon, tiling):
    GroupNormSilu(ac.TPipe(), x, gamma, beta, y, epsilon, tiling).process()


@case(batch=(11, 13))
def group_norm_silu(batch=12, channels=320, pixels=1024, groups=32, dtype=torch.float16):
    """Group norm of NCHW and then SiLU, as in a diffusion model."""
    x = uniform(1, (batch, channels, pixels), dtype, high=3.0)
    inputs, y = (x, uniform(2, (channels,), dtype), uniform(3, (channels,), dtype)), torch.empty_like(x)
    tiling = GroupTiling(split(batch * groups), groups, channels // groups, pixels)

    def ours():
        group_norm_silu_kernel[tiling.work.cores](*inputs, y, 1e-5, tiling)

    def formula(x, gamma, beta):
        return F.silu(F.group_norm(x.float(), groups, gamma.float(), beta.float())).to(x.dtype)

    def eager():
        return F.silu(F.group_norm(x, groups, *inputs[1:]), inplace=True)

    return Case(ours, formula, inputs, [y], [CLOSE[dtype]], [eager])

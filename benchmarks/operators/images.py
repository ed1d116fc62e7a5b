"""Pooling, depthwise convolution and resizing."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F

import pyasc as ac
from pyasc import (
    BinaryRepeatParams as Binary,
    HardEvent,
    RoundMode,
    TPosition,
    align_up,
    ceildiv,
    float32,
    int32,
    uint32,
)

from .common import (
    BLOCK,
    CLOSE,
    EXACT,
    PER_BLOCK,
    PER_REPEAT,
    Case,
    Split,
    barrier,
    case,
    global_tensor,
    load,
    my_share,
    queue,
    scratch,
    split,
    store,
    sync,
    uniform,
    widen,
)


class WindowTiling(NamedTuple):
    work: Split
    height: int
    width: int
    channels: int
    stride: int
    out_height: int
    out_width: int


class Windows:
    """3 x 3 windows over NHWC, with a padding of 1: one output row at a time, and one repeat to a pixel."""

    def __init__(self, pipe, x, y, t):
        self.t, self.dtype, self.x, self.y = t, x.dtype, global_tensor(x), global_tensor(y)
        self.line, self.out_line = t.width * t.channels, t.out_width * t.channels
        self.x_in = queue(pipe, TPosition.VECIN, 2, self.line * x.dtype.itemsize)
        self.y_out = queue(pipe, TPosition.VECOUT, 2, self.out_line * x.dtype.itemsize)

    def process(self):
        t, (first, count) = self.t, my_share(self.t.work)
        for out_row in range(first, first + count):
            image, top = out_row // t.out_height, out_row % t.out_height * t.stride - 1
            y = self.y_out.AllocTensor(self.dtype)
            self.start(y)
            for row in range(max(top, 0), min(top + 3, t.height)):
                x = self.x_in.AllocTensor(self.dtype)
                ac.DataCopy(x, self.x[(image * t.height + row) * self.line], self.line)
                self.x_in.EnQue(x)
                x = self.x_in.DeQue(self.dtype)
                self.take_row(y, x, row - top)
                self.x_in.FreeTensor(x)
            self.finish(y)
            self.y_out.EnQue(y)
            y = self.y_out.DeQue(self.dtype)
            ac.DataCopy(self.y[out_row * self.out_line], y, self.out_line)
            self.y_out.FreeTensor(y)

    def reach(self, tap):
        """For a column of the window: the offsets of the first output and input pixels that it joins, and how many."""
        t = self.t
        first = 1 if tap == 0 else 0
        stop = min(t.out_width, (t.width - tap) // t.stride + 1)
        return first * t.channels, (first * t.stride + tap - 1) * t.channels, stop - first


class MaxPool(Windows):
    def start(self, y):
        ac.Duplicate(y, -math.inf, self.out_line)
        barrier()

    def take_row(self, y, x, window_row):
        lanes, channels = 256 // self.dtype.itemsize, self.t.channels
        pitch = channels * self.dtype.itemsize // BLOCK
        params = Binary(1, 1, 1, pitch, pitch, pitch * self.t.stride)
        for tap in range(3):
            dst, src, pixels = self.reach(tap)
            for c in range(0, channels, lanes):
                ac.Max(y[dst + c], y[dst + c], x[src + c], min(lanes, channels - c), pixels, params)
            barrier()

    def finish(self, y):
        pass


@ac.kernel
def max_pool_kernel(x, y, tiling):
    MaxPool(ac.TPipe(), x, y, tiling).process()


def window_plan(shape, stride, dtype):
    n, h, w, c = shape
    out_h, out_w = ceildiv(h, stride), ceildiv(w, stride)
    return torch.empty(n, out_h, out_w, c, dtype=dtype), WindowTiling(split(n * out_h), h, w, c, stride, out_h, out_w)


def maximum_of_three(out, x, axis, stride):
    """Pools one axis by torch's element-wise maximum, which keeps no indices."""
    result, x = out.movedim(axis, 0), x.movedim(axis, 0)
    after = x[1::stride]
    torch.maximum(x[::stride][: len(after)], after, out=result[: len(after)])
    result[len(after) :] = x[::stride][len(after) :]
    torch.maximum(result[1:], x[stride - 1 :: stride][: len(result) - 1], out=result[1:])
    return out


@case(shape=((8, 108, 110, 64), (8, 116, 114, 64)))
def max_pool(shape=(8, 112, 112, 64), stride=2, dtype=torch.float16):
    """The maximum of each 3 x 3 window of NHWC."""
    x, (y, tiling) = uniform(1, shape, dtype), window_plan(shape, stride, dtype)

    def ours():
        max_pool_kernel[tiling.work.cores](x, y, tiling)

    def formula(x):
        return F.max_pool2d(x.permute(0, 3, 1, 2), 3, stride, 1).permute(0, 2, 3, 1)

    tall = torch.empty_like(x[:, ::stride])

    def by_axes():
        return maximum_of_three(y, maximum_of_three(tall, x, 1, stride), 2, stride)

    return Case(ours, formula, (x,), [y], [EXACT], [by_axes])


# ---- Bilinear resize of NCHW, with half-pixel centres: blend two input rows, then gather along the row ----


class DepthwiseConv(Windows):
    def __init__(self, pipe, x, weight, bias, y, t):
        super().__init__(pipe, x, y, t)
        self.weight, self.bias = (scratch(pipe, taps * t.channels * 4).Get(float32) for taps in (9, 1))
        ac.DataCopy(self.weight, global_tensor(weight), 9 * t.channels)
        ac.DataCopy(self.bias, global_tensor(bias), t.channels)
        sync(HardEvent.MTE2_V)

    def start(self, y):
        channels = self.t.channels
        params = ac.CopyRepeatParams(1, 1, channels // PER_BLOCK, 0)
        for c in range(0, channels, PER_REPEAT):
            ac.Copy(y[c], self.bias[c], min(PER_REPEAT, channels - c), self.t.out_width, params)
        barrier()

    def take_row(self, y, x, window_row):
        channels, pitch = self.t.channels, self.t.channels // PER_BLOCK
        params = Binary(1, 1, 1, pitch, pitch * self.t.stride, 0)
        for tap in range(3):
            (dst, src, pixels), weight = self.reach(tap), self.weight[(3 * window_row + tap) * channels]
            for c in range(0, channels, PER_REPEAT):
                ac.MulAddDst(y[dst + c], x[src + c], weight[c], min(PER_REPEAT, channels - c), pixels, params)
            barrier()

    def finish(self, y):
        ac.Relu(y, y, self.out_line)
        barrier()


@ac.kernel
def depthwise_conv_kernel(x, weight, bias, y, tiling):
    DepthwiseConv(ac.TPipe(), x, weight, bias, y, tiling).process()


@case(shape=((6, 54, 55, 144), (6, 58, 57, 144)))
def depthwise_conv(shape=(6, 56, 56, 144), stride=1):
    """A 3 x 3 filter for each channel of NHWC, a bias and ReLU, as in MobileNet."""
    channels, (y, tiling) = shape[3], window_plan(shape, stride, torch.float32)
    x, weight, bias = uniform(1, shape), uniform(2, (3, 3, channels)), uniform(3, (channels,))
    filters = weight.permute(2, 0, 1)[:, None].contiguous(memory_format=torch.channels_last)

    def ours():
        depthwise_conv_kernel[tiling.work.cores](x, weight, bias, y, tiling)

    def formula(x, filters, bias):
        return F.conv2d(x.permute(0, 3, 1, 2), filters, bias, stride, 1, groups=channels).relu_().permute(0, 2, 3, 1)

    return Case(ours, formula, (x, filters, bias), [y], [CLOSE[torch.float32]])


class ResizeTiling(NamedTuple):
    work: Split
    height: int
    width: int
    out_height: int
    out_width: int
    scale_h: float
    scale_w: float


class ResizeBilinear:
    def __init__(self, pipe, x, y, t):
        self.t, self.x, self.y, self.pitch = t, global_tensor(x), global_tensor(y), align_up(t.width, PER_BLOCK)
        line = t.out_width * 4
        self.x_in, self.y_out = (
            queue(pipe, TPosition.VECIN, 2, 2 * self.pitch * 4),
            queue(pipe, TPosition.VECOUT, 2, line),
        )
        self.left_buf, self.right_buf, self.weight_buf = scratch(pipe, line), scratch(pipe, line), scratch(pipe, line)
        self.blend_buf, self.work_buf = scratch(pipe, self.pitch * 4), scratch(pipe, line)

    def make_tables(self):
        count, position, work = self.t.out_width, self.weight_buf.Get(float32), self.work_buf.Get(float32)
        left, right = self.left_buf.Get(int32), self.right_buf.Get(int32)
        ac.CreateVecIndex(position, 0.5, count)
        barrier()
        for step, scalar in ((ac.Muls, self.t.scale_w), (ac.Adds, -0.5), (ac.Maxs, 0.0)):
            step(position, position, scalar, count)
            barrier()
        ac.Cast(left, position, RoundMode.CAST_FLOOR, count)
        barrier()
        widen(work, left, count)
        ac.Adds(right, left, 1, count)
        barrier()
        ac.Sub(position, position, work, count)
        ac.Mins(right, right, self.t.width - 1, count)
        barrier()
        ac.Muls(left, left, 4, count)
        ac.Muls(right, right, 4, count)
        barrier()

    def process(self):
        self.make_tables()
        t, (first, count) = self.t, my_share(self.t.work)
        blend, work = self.blend_buf.Get(float32), self.work_buf.Get(float32)
        for out_row in range(first, first + count):
            plane, position = out_row // t.out_height, max((out_row % t.out_height + 0.5) * t.scale_h - 0.5, 0.0)
            upper = int(position)
            x = self.x_in.AllocTensor(float32)
            load(x, self.x[(plane * t.height + upper) * t.width], t.width)
            load(x[self.pitch], self.x[(plane * t.height + min(upper + 1, t.height - 1)) * t.width], t.width)
            self.x_in.EnQue(x)

            x, y = self.x_in.DeQue(float32), self.y_out.AllocTensor(float32)
            ac.Muls(blend, x, 1 - (position - upper), t.width)
            barrier()
            ac.Axpy(blend, x[self.pitch], position - upper, t.width)
            self.x_in.FreeTensor(x)
            barrier()
            ac.Gather(y, blend, self.left_buf.Get(uint32), 0, t.out_width)
            ac.Gather(work, blend, self.right_buf.Get(uint32), 0, t.out_width)
            barrier()
            ac.Sub(work, work, y, t.out_width)
            barrier()
            ac.MulAddDst(y, work, self.weight_buf.Get(float32), t.out_width)
            self.y_out.EnQue(y)

            y = self.y_out.DeQue(float32)
            store(self.y[out_row * t.out_width], y, t.out_width)
            self.y_out.FreeTensor(y)


@ac.kernel
def resize_bilinear_kernel(x, y, tiling):
    ResizeBilinear(ac.TPipe(), x, y, tiling).process()


@case(shape=((2, 8, 250, 252), (2, 8, 262, 260)), size=((500, 504), (524, 520)))
def resize_bilinear(shape=(2, 8, 256, 256), size=(512, 512)):
    """NCHW with half-pixel centres: blend two input rows, then gather along the row."""
    (n, c, h, w), x = shape, uniform(1, shape)
    y, tiling = torch.empty(n, c, *size), ResizeTiling(split(n * c * size[0]), h, w, *size, h / size[0], w / size[1])

    def ours():
        resize_bilinear_kernel[tiling.work.cores](x, y, tiling)

    def formula(x):
        return F.interpolate(x, size, mode="bilinear", align_corners=False)

    def eager():
        return torch._C._nn.upsample_bilinear2d(x, size, False, out=y)

    return Case(ours, formula, (x,), [y], [(1e-4, 1e-4)], [eager])


# ---- x + value * a / b over lists of tensors, whose elements are dealt to the cores end to end ----

"""Rotary position embedding: x is [tokens, heads, dim], and the heads of a token share its angles."""

from typing import NamedTuple

import torch

import pyasc as ac
from pyasc import BinaryRepeatParams as Binary, TPosition, float32

from .common import (
    CLOSE,
    PER_BLOCK,
    PER_REPEAT,
    UB_BYTES,
    Case,
    RowKernel,
    Split,
    barrier,
    case,
    global_tensor,
    narrow,
    queue,
    scratch,
    split,
    uniform,
    widen,
)


class RopeTiling(NamedTuple):
    work: Split
    tile_rows: int
    heads: int
    dim: int


class Rope(RowKernel):
    def __init__(self, pipe, x, cos, sin, y, t, angles):
        self.t, self.dtype, self.angles = t, x.dtype, angles
        self.x, self.cos, self.sin, self.y = global_tensor(x), global_tensor(cos), global_tensor(sin), global_tensor(y)
        self.token = t.heads * t.dim
        tile, table = t.tile_rows * self.token, t.tile_rows * angles
        self.x_in = queue(pipe, TPosition.VECIN, 2, tile * 2)
        self.cos_in = queue(pipe, TPosition.VECIN, 2, table * 2)
        self.sin_in = queue(pipe, TPosition.VECIN, 2, table * 2)
        self.y_out = queue(pipe, TPosition.VECOUT, 2, tile * 2)
        self.x_buf, self.turned_buf = scratch(pipe, tile * 4), scratch(pipe, tile * 4)
        self.cos_buf, self.sin_buf = scratch(pipe, table * 4), scratch(pipe, table * 4)

    def copy_in(self, row, rows):
        for que, gm, width in (
            (self.x_in, self.x, self.token),
            (self.cos_in, self.cos, self.angles),
            (self.sin_in, self.sin, self.angles),
        ):
            local = que.AllocTensor(self.dtype)
            ac.DataCopy(local, gm[row * width], rows * width)
            que.EnQue(local)

    def compute(self, rows):
        x, turned = self.x_buf.Get(float32), self.turned_buf.Get(float32)
        cos, sin = self.cos_buf.Get(float32), self.sin_buf.Get(float32)
        for que, wide, width in (
            (self.x_in, x, self.token),
            (self.cos_in, cos, self.angles),
            (self.sin_in, sin, self.angles),
        ):
            local = que.DeQue(self.dtype)
            widen(wide, local, rows * width)
            que.FreeTensor(local)
        barrier()
        self.rotate(x, turned, cos, sin, rows)
        barrier()
        ac.Add(x, x, turned, rows * self.token)
        barrier()
        y = self.y_out.AllocTensor(self.dtype)
        narrow(y, x, rows * self.token)
        self.y_out.EnQue(y)

    def copy_out(self, row, rows):
        y = self.y_out.DeQue(self.dtype)
        ac.DataCopy(self.y[row * self.token], y, rows * self.token)
        self.y_out.FreeTensor(y)

    def times_angles(self, dst, src, angles, count):
        """Multiplies `count` columns of every head of one token."""
        pitch = self.t.dim // PER_BLOCK
        for col in range(0, count, PER_REPEAT):
            ac.Mul(
                dst[col],
                src[col],
                angles[col],
                min(PER_REPEAT, count - col),
                self.t.heads,
                Binary(1, 1, 1, pitch, pitch, 0),
            )


class RopeHalf(Rope):
    def rotate(self, x, turned, cos, sin, rows):
        mid = self.t.dim // 2
        for r in range(rows):
            at = r * self.token
            self.times_angles(turned[at + mid], x[at], sin[r * mid], mid)
        barrier()
        ac.Muls(sin, sin, -1.0, rows * mid)
        barrier()
        for r in range(rows):
            at = r * self.token
            self.times_angles(turned[at], x[at + mid], sin[r * mid], mid)
            barrier()
            self.times_angles(x[at], x[at], cos[r * mid], mid)
            self.times_angles(x[at + mid], x[at + mid], cos[r * mid], mid)


@ac.kernel
def rope_half_kernel(x, cos, sin, y, tiling):
    RopeHalf(ac.TPipe(), x, cos, sin, y, tiling, tiling.dim // 2).process()


@case(tokens=(1999, 2101))
def rope_half(tokens=2048, heads=16, dim=128, dtype=torch.float16):
    """Turns the first half of each head against the second."""
    x, phase = uniform(1, (tokens, heads, dim), dtype), uniform(2, (tokens, dim // 2), high=6.0)
    inputs, y = (x, phase.cos().to(dtype), phase.sin().to(dtype)), torch.empty_like(x)
    tiling = RopeTiling(split(tokens), (UB_BYTES - heads * dim * 4) // ((heads + 1) * dim * 16), heads, dim)

    def ours():
        rope_half_kernel[tiling.work.cores](*inputs, y, tiling)

    def formula(x, cos, sin):
        (a, b), cos, sin = x.float().chunk(2, -1), cos.float()[:, None], sin.float()[:, None]
        return torch.cat((a * cos - b * sin, b * cos + a * sin), -1).to(x.dtype)

    def eager():
        (a, b), (first, second), cos, sin = x.chunk(2, -1), y.chunk(2, -1), inputs[1][:, None], inputs[2][:, None]
        torch.mul(a, cos, out=first).addcmul_(b, sin, value=-1)
        torch.mul(b, cos, out=second).addcmul_(a, sin)
        return y

    return Case(ours, formula, inputs, [y], [CLOSE[dtype]], [eager])

"""Rotary position embedding."""

from __future__ import annotations

from typing import Annotated, Any

import pyasc
from pyasc import GlobalAddress, Input, Operator, Output, TensorSpec

from .tiles import FLOATS, Reader, Rows, Writer, even_share, row_pitch, scratch

_TILE = 2048  # elements, which hold at least half a head


@pyasc.kernel
def rope_kernel(
    x: GlobalAddress,
    cos: GlobalAddress,
    sin: GlobalAddress,
    y: GlobalAddress,
    total: int,
    tokens: int,
    heads: int,
    half: Annotated[int, pyasc.ConstExpr],
) -> None:
    """Turns `total` tokens, in sequences of `tokens`. The heads' first and second halves are tiles of their own."""
    pipe, pitch = pyasc.TPipe(), row_pitch(half)
    cos_in, sin_in, at_once = Reader(pipe, cos, 2 * pitch), Reader(pipe, sin, 2 * pitch), _TILE // pitch
    readers, writers = [Reader(pipe, x, _TILE) for _ in range(2)], [Writer(pipe, y, _TILE) for _ in range(2)]
    crossed = scratch(pipe, pyasc.float32, pitch)
    first, last = even_share(total, pyasc.ceildiv(total, pyasc.GetBlockNum()))
    for token in range(first, last):
        angles = Rows(token % tokens * 2 * half, 2, half, half)
        cosines, sines = cos_in.read(angles), sin_in.read(angles)
        for head in range(0, heads, at_once):
            start, count = (token * heads + head) * 2 * half, min(at_once, heads - head)
            regions = [Rows(start + side * half, count, half, 2 * half) for side in range(2)]
            halves = [reader.read(region) for reader, region in zip(readers, regions)]
            for side, combine in enumerate((pyasc.Sub, pyasc.Add)):
                result = writers[side].alloc()
                for row in range(count):
                    turned = result[row * pitch :]
                    pyasc.Mul(turned, halves[side][row * pitch :], cosines[side * pitch :], half)
                    pyasc.Mul(crossed, halves[1 - side][row * pitch :], sines[side * pitch :], half)
                    combine(turned, turned, crossed, half)
                writers[side].write(result, regions[side])
            for reader, values in zip(readers, halves):
                reader.free(values)
        cos_in.free(cosines)
        sin_in.free(sines)


def _infer(x: TensorSpec, cos: TensorSpec, sin: TensorSpec) -> tuple[int, ...]:
    if x.ndim < 3 or x.shape[-1] % 2 or x.shape[-1] > 2 * _TILE:
        raise ValueError(f"x must be [..., tokens, heads, dim] with an even dim up to {2 * _TILE}, not {x.shape}")
    wanted = x.shape[-3], x.shape[-1]
    if cos.shape != wanted or sin.shape != wanted:
        raise ValueError(f"cos and sin must be [tokens, dim], which is {wanted}, not {cos.shape} and {sin.shape}")
    return x.shape


def _tile(plan: Any, x: TensorSpec, cos: TensorSpec, sin: TensorSpec, y: TensorSpec) -> None:
    tokens, heads, dim = x.shape[-3:]
    total = x.size // (heads * dim)
    blocks = pyasc.tiling.rows(total, heads * dim, x.dtype).num_blocks
    plan.launch(rope_kernel, blocks, x, cos, sin, y, total, tokens, heads, dim // 2)


rope = Operator(
    "Rope",
    inputs=[Input(name, set(FLOATS)) for name in ("x", "cos", "sin")],
    outputs=[Output("y")],
    infer=_infer,
    tiling=_tile,
    doc="x * cos + concat(-second, first) * sin, where first and second are the halves of x's last axis. "
    "x is [..., tokens, heads, dim], and cos and sin are [tokens, dim].",
)

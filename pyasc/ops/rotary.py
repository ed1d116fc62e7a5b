"""Rotary position embedding."""

from __future__ import annotations

from typing import Any

import pyasc
from pyasc import GlobalAddress, Input, Operator, Output, TensorSpec

from .tiles import FLOATS, Reader, Rows, Writer, even_share, row_pitch, scratch

_TILE = 4096  # elements, which hold at least one head


@pyasc.kernel
def rope_kernel(
    x: GlobalAddress,
    cos: GlobalAddress,
    sin: GlobalAddress,
    y: GlobalAddress,
    total: int,
    tokens: int,
    heads: int,
    half: int,
) -> None:
    """Turns `total` tokens, in sequences of `tokens`. Each half of a head is a row of its own in UB."""
    pipe, pitch = pyasc.TPipe(), row_pitch(half)
    data, cos_in, sin_in = [Reader(pipe, address, _TILE) for address in (x, cos, sin)]
    out, crossed, at_once = Writer(pipe, y, _TILE), scratch(pipe, pyasc.float32, _TILE), _TILE // (2 * pitch)
    first, last = even_share(total, pyasc.ceildiv(total, pyasc.GetBlockNum()))
    for token in range(first, last):
        angles = Rows(token % tokens * 2 * half, 2, half, half)
        cosines, sines = cos_in.read(angles), sin_in.read(angles)
        for head in range(0, heads, at_once):
            halves = Rows((token * heads + head) * 2 * half, 2 * min(at_once, heads - head), half, half)
            values, result = data.read(halves), out.alloc()
            for start in range(0, halves.rows * pitch, 2 * pitch):
                for own, other, combine in ((0, pitch, pyasc.Sub), (pitch, 0, pyasc.Add)):
                    turned = result[start + own :]
                    pyasc.Mul(turned, values[start + own :], cosines[own:], half)
                    pyasc.Mul(crossed, values[start + other :], sines[own:], half)
                    combine(turned, turned, crossed, half)
            data.free(values)
            out.write(result, halves)
        cos_in.free(cosines)
        sin_in.free(sines)


def _infer(x: TensorSpec, cos: TensorSpec, sin: TensorSpec) -> tuple[int, ...]:
    if x.ndim < 3 or x.shape[-1] % 2 or x.shape[-1] > _TILE:
        raise ValueError(f"x must be [..., tokens, heads, dim] with an even dim up to {_TILE}, not {x.shape}")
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

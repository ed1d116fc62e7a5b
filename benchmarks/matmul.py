"""The products of a small language model, and convolutions, against eager torch in the same dtype."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch.nn import functional

import pyasc
from examples.raw_matmul import raw_matmul
from pyasc import CubeFormat, MatmulType, TPosition, ops

from .harness import NEARBY, Bench, Result, keeping
from .kernels import global_tensor
from .report import mean, speedup_table, times

FLOATS = "float32", "bfloat16"
SIZE, BASE = 1024, 64
TORCH = "torch"


class Case(NamedTuple):
    """`shapes(scale)` are those of the inputs for one call of the rotation. `ways` gives the peer's calls for them."""

    name: str
    ours: Callable[..., Any]
    ways: Callable[..., Sequence[Callable[[], Any]]]
    shapes: Callable[[float], Sequence[tuple[int, ...]]]
    dtypes: Sequence[str] = (*FLOATS, "int8")
    scales: Sequence[float] = NEARBY
    peer: str = TORCH
    is_transposed: bool = False  # whether the second input is a transposed view


def products(a, b):
    if a.dtype != torch.int8:
        return [lambda: a @ b]
    if a.ndim == 2:
        return [lambda: torch._int_mm(a, b)]
    return [lambda: torch.stack(list(map(torch._int_mm, a, b))), lambda: a.int() @ b.int()]


def linear(x, transposed):
    return products(x, transposed) + [functools.partial(functional.linear, x, transposed.T)] * (x.dtype != torch.int8)


def projections(m: int, k: int, n: int, **options: Any) -> list[Case]:
    name = f"{m} x {k} x {n}"
    return [
        Case(f"{name}, x @ w", ops.matmul, products, lambda s: [(m, k), (k, int(n * s))], **options),
        Case(
            f"{name}, x @ w.T", ops.matmul, linear, lambda s: [(m, k), (int(n * s), k)], is_transposed=True, **options
        ),
    ]


def batched(count: int, m: int, k: int, n: int) -> Case:
    def shapes(scale):
        return [(int(count * scale), m, k), (int(count * scale), k, n)]

    return Case(f"batch of {count}, {m} x {k} x {n}", ops.matmul, products, shapes)


def attention(name: str, queries: int, keys: int) -> Case:
    """Nine heads of 64 share three of keys and values."""

    def ways(q, k, v):
        fused = functional.scaled_dot_product_attention
        as_rows = [lambda: fused(q.view(1, 3, 3, 64), k, v).view(q.shape)] if queries == 1 else []
        return [lambda: fused(q, k, v, is_causal=queries > 1, enable_gqa=True), *as_rows]

    def shapes(scale):
        return [(1, 9, max(1, int(queries * scale)), 64), *[(1, 3, int(keys * scale), 64)] * 2]

    return Case(f"attention, {name}", functools.partial(ops.attention, causal=True), ways, shapes, FLOATS)


def convolution(image: tuple[int, ...], filters: int, window: tuple[int, ...], stride: Any = 1) -> Case:
    (channels, *volume), options = image, {"stride": stride, "padding": tuple(size // 2 for size in window)}

    def ways(x, weight, bias):
        last = [tensor.contiguous(memory_format=torch.channels_last_3d) for tensor in (x, weight)]
        return [functools.partial(functional.conv3d, *pair, bias, **options) for pair in ((x, weight), last)]

    return Case(
        f"conv3d, {channels} to {filters} channels of {'x'.join(map(str, volume))}, {'x'.join(map(str, window))}",
        functools.partial(ops.conv3d, **options),
        ways,
        lambda _: [(1, *image), (filters, channels, *window), (filters,)],
        FLOATS,
        scales=[1],
    )


@pyasc.kernel
def tiled_kernel(a, b, c, tiling):
    kind = MatmulType(TPosition.GM, CubeFormat.ND, a.dtype)
    mm, column = pyasc.Matmul(kind, kind, kind), pyasc.GetBlockIdx() * tiling.single_core_n
    pyasc.REGIST_MATMUL_OBJ(pyasc.TPipe(), None, mm, tiling)
    mm.SetTensorA(global_tensor(a))
    mm.SetTensorB(global_tensor(b + column))
    while mm.Iterate():
        mm.GetTensorC(global_tensor(c + column))


def tiled(a, b):
    c, cores = torch.empty_like(a), SIZE // BASE
    tiling = pyasc.TCubeTiling(cores, SIZE, SIZE, SIZE, SIZE, SIZE, BASE, SIZE, base_m=BASE, base_n=BASE)
    tiled_kernel[cores // 2](a, b, c, tiling)
    return c


def raw(a, b):
    c = torch.empty_like(a)
    raw_matmul[16](a, b, c, SIZE, SIZE, SIZE)
    return c


def square(name: str, ours: Any, dtype: str, ways: Any = products, peer: str = TORCH) -> Case:
    return Case(f"{name}, {SIZE}^3", ours, ways, lambda _: [(SIZE, SIZE)] * 2, [dtype], [1], peer)


CASES = [
    *[case for rows in (1, 8) for case in projections(rows, 576, 1536)],
    *projections(128, 576, 1536, scales=[1]),
    *projections(1, 576, 49152, scales=[1]),
    batched(16, 128, 64, 128),
    batched(256, 16, 32, 16),
    attention("prefill of 128", 128, 128),
    attention("decode at 256", 1, 256),
    convolution((32, 4, 32, 32), 32, (3, 3, 3)),
    convolution((3, 8, 64, 64), 16, (3, 3, 3)),
    convolution((3, 8, 56, 56), 64, (3, 7, 7), stride=(1, 2, 2)),
    square("ops.matmul", ops.matmul, "float32"),
    square(f"Iterate over {BASE}x{BASE} tiles", tiled, "float32"),
    square("raw Mmad", raw, "float16", lambda a, b: [lambda: ops.matmul(a, b)], "ops.matmul"),
]


def random(shape: tuple[int, ...], dtype: str, generator: torch.Generator) -> torch.Tensor:
    if dtype == "int8":
        return torch.randint(-128, 128, shape, dtype=torch.int8, generator=generator)
    return torch.rand(shape, generator=generator).sub_(0.5).to(getattr(torch, dtype))


def run(bench: Bench) -> None:
    generator = torch.Generator().manual_seed(0)
    for case in CASES:
        for dtype in case.dtypes:
            if bench.wants(name := f"{case.name}, {dtype}"):
                rotation = [[random(shape, dtype, generator) for shape in case.shapes(scale)] for scale in case.scales]
                rotation = [[x, w.T] for x, w in rotation] if case.is_transposed else rotation
                ours = [keeping(functools.partial(case.ours, *inputs)) for inputs in rotation]
                ways = [list(map(keeping, way)) for way in zip(*[case.ways(*inputs) for inputs in rotation])]
                tolerance = {"int8": 0, "bfloat16": 3e-2}.get(dtype, 1e-3)
                for way in ways:
                    torch.testing.assert_close(ours[0](), way[0](), rtol=tolerance, atol=tolerance)
                bench.race(name, ours, {case.peer: ways})


def tabulate(results: Sequence[Result]) -> str:
    ratios = [result.speedup for result in results if TORCH in result.peers and result.speedup]
    if not ratios:
        return speedup_table(results)
    summary = f"Against torch, the geometric mean is {times(mean(ratios))}, and the least is {times(min(ratios))}."
    return f"{speedup_table(results)}\n\n{summary}"

"""The cube against torch. torch's CPU kernels for half are far slower than converting, so its peer converts."""

from __future__ import annotations

import functools

import torch

import pyasc
from pyasc import CubeFormat, MatmulType, TPosition, ops

from .harness import Bench
from .kernels import global_tensor

MATMUL_TARGET, CONV_TARGET = 0.7, 0.4
SIZE, BASE_M, BASE_N = 1024, 128, 256


@pyasc.kernel
def tiled_kernel(a, b, c, tiling):
    kind = MatmulType(TPosition.GM, CubeFormat.ND, a.dtype)
    mm, row = pyasc.Matmul(kind, kind, kind), pyasc.GetBlockIdx() * tiling.single_core_m
    pyasc.REGIST_MATMUL_OBJ(pyasc.TPipe(), None, mm, tiling)
    mm.SetTensorA(global_tensor(a + row * tiling.k_a))
    mm.SetTensorB(global_tensor(b))
    while mm.Iterate():
        mm.GetTensorC(global_tensor(c + row * tiling.n))


def tiled(a, b):
    c, cores = torch.empty_like(a), SIZE // BASE_M
    tiling = pyasc.TCubeTiling(
        cores,
        m=SIZE,
        n=SIZE,
        k_a=SIZE,
        k_b=SIZE,
        single_core_m=BASE_M,
        single_core_n=SIZE,
        single_core_k=SIZE,
        base_m=BASE_M,
        base_n=BASE_N,
    )
    tiled_kernel[cores // 2](a, b, c, tiling)
    return c


# The name, our function, torch's, the shapes of the inputs and the target.
CASES = [
    ("ops.matmul, 1024^3", ops.matmul, torch.matmul, [(SIZE, SIZE)] * 2, MATMUL_TARGET),
    ("Iterate over 128x256 tiles, 1024^3", tiled, torch.matmul, [(SIZE, SIZE)] * 2, MATMUL_TARGET),
    (
        "ops.conv3d, 32 channels of 32^3, 3x3x3",
        functools.partial(ops.conv3d, padding=1),
        functools.partial(torch.nn.functional.conv3d, padding=1),
        [(1, 32, 32, 32, 32), (32, 32, 3, 3, 3), (32,)],
        CONV_TARGET,
    ),
]


def in_float32(function, *inputs):
    return function(*[tensor.float() for tensor in inputs]).to(inputs[0].dtype)


def run(bench: Bench) -> None:
    for case, function, peer, shapes, target in CASES:
        for dtype in ("float32", "float16"):
            if bench.wants(name := f"{case}, {dtype}"):
                generator = torch.Generator().manual_seed(0)
                inputs = [torch.randn(shape, generator=generator).to(getattr(torch, dtype)) for shape in shapes]
                ours, theirs = functools.partial(function, *inputs), functools.partial(in_float32, peer, *inputs)
                torch.testing.assert_close(ours(), theirs(), rtol=2e-3, atol=1e-3)
                bench.race(name, ours, {"torch in float32": theirs}, target)

"""The cube against torch. torch's CPU kernels for half are far slower than converting, so its peer converts."""

from __future__ import annotations

import functools

import torch

import pyasc
from pyasc import CubeFormat, MatmulType, TPosition, ops

from .harness import Bench, keeping
from .kernels import global_tensor
from .report import speedup_table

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
    c, cores = torch.empty_like(a), len(a) // BASE_M
    tiling = pyasc.TCubeTiling(
        cores,
        m=len(a),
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


MATRICES = [[(rows, SIZE), (SIZE, SIZE)] for rows in (SIZE - 2 * BASE_M, SIZE, SIZE + 2 * BASE_M)]

# The name, our function, torch's, and the shapes of the inputs for each call of the rotation.
CASES = [
    ("ops.matmul, 1024^3", ops.matmul, torch.matmul, MATRICES),
    ("Iterate over 128x256 tiles, 1024^3", tiled, torch.matmul, MATRICES),
    (
        "ops.conv3d, 32 channels of 32^3, 3x3x3",
        functools.partial(ops.conv3d, padding=1),
        functools.partial(torch.nn.functional.conv3d, padding=1),
        [[(1, 32, depth, 32, 32), (32, 32, 3, 3, 3), (32,)] for depth in (30, 32, 34)],
    ),
]


def in_float32(function, *inputs):
    return function(*[tensor.float() for tensor in inputs]).to(inputs[0].dtype)


def run(bench: Bench) -> None:
    generator = torch.Generator().manual_seed(0)
    for case, function, peer, rotation in CASES:
        for dtype in ("float32", "float16"):
            if bench.wants(name := f"{case}, {dtype}"):
                ours, theirs = [], []
                for shapes in rotation:
                    inputs = [torch.randn(shape, generator=generator).to(getattr(torch, dtype)) for shape in shapes]
                    ours.append(keeping(functools.partial(function, *inputs)))
                    theirs.append(keeping(functools.partial(in_float32, peer, *inputs)))
                    torch.testing.assert_close(ours[-1](), theirs[-1](), rtol=2e-3, atol=1e-3)
                bench.race(name, ours, {"torch in float32": [theirs]})


tabulate = speedup_table

"""What a launch costs beside a small torch call, and how launches use several threads."""

from __future__ import annotations

import collections
import functools
from unittest import mock

import numpy as np
import torch

import pyasc
from pyasc.ops.elementwise import add_kernel
from pyasc.ops.tiles import even_tiling

from . import kernels, loops
from .harness import Bench, threads
from .more_kernels import chain_kernel

QUEUED = 200


def overheads(bench: Bench) -> None:
    a, b, c = torch.ones(8), torch.ones(8), torch.zeros(8)
    peer = "torch.add(out=) on 8 elements"

    def torch_add() -> None:
        torch.add(a, b, out=c)

    for library, (x, y, z) in {"NumPy": (a.numpy(), b.numpy(), c.numpy()), "torch": (a, b, c)}.items():

        def launch(x=x, y=y, z=z) -> None:
            chain_kernel[1](x, y, z)

        if bench.wants(name := f"launch, {library} arguments"):
            c.zero_()
            launch()
            assert c.tolist() == [2] * 8
            bench.race(name, launch, {peer: torch_add}, target=1)

        if bench.wants(name := f"launch on a stream, {library} arguments"):
            stream = pyasc.Stream()

            def queue(x=x, y=y, z=z, stream=stream) -> None:
                for _ in range(QUEUED):
                    chain_kernel[1, stream](x, y, z)
                stream.synchronize()

            times = bench.time({"queue": queue, peer: torch_add})
            bench.record(name, times.pop("queue") / QUEUED, times, target=0.5)

        if bench.wants(name := f"what an Operator adds to its launch, {library} arguments"):
            tiling, add = even_tiling(8, streams=3), pyasc.ops.add
            assert add(x, y, out=z).tolist() == [2] * 8
            times = bench.time(
                {
                    "operator": lambda x=x, y=y, z=z, add=add: add(x, y, out=z),
                    peer: torch_add,
                    "launch": lambda x=x, y=y, z=z, tiling=tiling: add_kernel[1](x, y, z, 8, tiling),
                }
            )
            bench.record(name, max(1e-9, times.pop("operator") - times.pop("launch")), times, target=0.5)


def floor(bench: Bench, name: str) -> None:
    """What is left of the smallest case when pyasc's launch is replaced by a built-in that does nothing."""
    value, out = np.ones(1, np.uint16), np.zeros(1 << 14, np.uint16)
    peer = functools.partial(loops.compiled(loops.fill, False), value, out)
    with mock.patch.object(kernels, "fill_kernel", collections.defaultdict(lambda: "".format)):
        bench.race(name, lambda: kernels.fill(out, value), {"numba, filling 16Ki halves": peer})


def parallelism(bench: Bench) -> None:
    x, y, z = np.random.default_rng(0).standard_normal((3, 1 << 20), np.float32)
    tensor, out = torch.from_numpy(x), torch.from_numpy(z)

    def gelu() -> None:
        kernels.gelu(x, y)

    def gelu_on(count: int) -> None:
        pyasc.set_num_threads(count)
        gelu()

    def torch_gelu() -> None:
        torch._C._nn.gelu(tensor, approximate="tanh", out=out)

    with threads(2):
        if bench.wants(name := "scaling of gelu, 1Mi, 2 threads"):
            bench.race(name, lambda: gelu_on(2), {"pyasc on 1 thread": lambda: gelu_on(1)}, target=1.8)
    if bench.wants(name := "alternating with parallel torch calls, gelu, 1Mi"):
        gelu()
        torch_gelu()
        np.testing.assert_allclose(y, z, atol=1e-5)
        times = bench.time({"both": lambda: (gelu(), torch_gelu()), "ours": gelu, "torch": torch_gelu})
        bench.record(name, times["both"], {"the sum of each alone": times["ours"] + times["torch"]}, target=1 / 1.2)


def run(bench: Bench) -> None:
    overheads(bench)
    if bench.wants(name := "the host's Python of fill, without its launch"):
        floor(bench, name)
    if pyasc.get_num_threads() > 1:
        parallelism(bench)

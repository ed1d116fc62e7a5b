"""What a launch costs beside a small torch call, and how launches use several threads."""

from __future__ import annotations

import functools

import numpy as np
import torch

import pyasc

from . import kernels
from .harness import NEARBY, OURS, Bench, Call, threads
from .overhead_kernels import chain_kernel, lists_kernel
from .report import speedup_table

QUEUED = 200
LIST_LENGTHS = (4, 16, 64, 200)
TINY = (8, 9, 12, 16)  # elements


def overheads(bench: Bench) -> None:
    tensors = [(torch.ones(size), torch.ones(size), torch.zeros(size)) for size in TINY]
    peer = {"torch.add(out=)": [[lambda x=x, y=y, z=z: torch.add(x, y, out=z) for x, y, z in tensors]]}
    arrays, stream = [[tensor.numpy() for tensor in call] for call in tensors], pyasc.Stream()

    def queue(x, y, z) -> None:
        for _ in range(QUEUED):
            chain_kernel[1, stream](x, y, z)
        stream.synchronize()

    ways = {
        "launch": (lambda x, y, z: chain_kernel[1](x, y, z), 1),
        "launch on a stream": (queue, QUEUED),
        "ops.add(out=)": (lambda x, y, z: pyasc.ops.add(x, y, out=z), 1),
    }
    for way, (function, launches) in ways.items():
        for library, rotation in {"NumPy": arrays, "torch": tensors}.items():
            if bench.wants(name := f"{way}, {library} arguments"):
                calls = [functools.partial(function, *arguments) for arguments in rotation]
                tensors[0][2].zero_()
                calls[0]()
                assert tensors[0][2].tolist() == [2] * 8
                taken = bench.time({OURS: [calls], **peer})
                bench.record(name, taken.pop(OURS) / launches, taken)


def tensor_lists(bench: Bench, name: str, length: int) -> None:
    """The time is for each tensor of a list, so it stays level if a launch's cost is linear."""
    ours, theirs = [], []
    for size in TINY:
        lists = [[torch.ones(size) for _ in range(length)] for _ in range(4)]
        ours.append(functools.partial(lists_kernel[1], *map(pyasc.TensorList, lists), length - 1))
        theirs.append(functools.partial(torch._foreach_addcdiv_, *lists[:3], 0.0))
        ours[-1]()
        assert lists[3][-1][0] == 3
    taken = bench.time({OURS: [ours], "torch._foreach_addcdiv_": [theirs]})
    taken = {who: seconds / length for who, seconds in taken.items()}
    bench.record(name, taken.pop(OURS), taken)


def parallelism(bench: Bench) -> None:
    buffers = [torch.randn(3, int(factor * 2**20)) for factor in NEARBY]
    ours = [functools.partial(kernels.gelu, x.numpy(), y.numpy()) for x, y, _ in buffers]
    theirs = [functools.partial(torch._C._nn.gelu, x, out=z) for x, _, z in buffers]

    def on(count: int, call: Call) -> Call:
        return lambda: (pyasc.set_num_threads(count), call())

    with threads(2):
        if bench.wants(name := "gelu on 2 threads, 1Mi"):
            bench.race(name, [on(2, call) for call in ours], {"pyasc on 1 thread": [[on(1, call) for call in ours]]})
    if bench.wants(name := "gelu in turn with torch's, 1Mi"):
        both = [lambda first=first, second=second: (first(), second()) for first, second in zip(ours, theirs)]
        taken = bench.time({"both": [both], OURS: [ours], "torch": [theirs]})
        np.testing.assert_allclose(buffers[0][1], buffers[0][2], atol=1e-3)
        bench.record(name, taken["both"], {"the sum of each alone": taken[OURS] + taken["torch"]})


def run(bench: Bench) -> None:
    overheads(bench)
    for length in LIST_LENGTHS:
        if bench.wants(name := f"launch with 4 lists of {length} tensors, per index"):
            tensor_lists(bench, name, length)
    if pyasc.get_num_threads() > 1:
        parallelism(bench)


tabulate = speedup_table

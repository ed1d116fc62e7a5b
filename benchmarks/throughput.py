"""Each job of cases.py in each dtype, size and thread count, against every peer and the hardware's limit."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator
from typing import Any

import ml_dtypes
import numpy as np
import torch

import pyasc

from . import limits, loops
from .cases import CASES, Case, Function
from .harness import OURS, Bench, Call, threads

SIZES = {"16Ki": 1 << 14, "256Ki": 1 << 18, "16Mi": 1 << 24}
TOLERANCES = {"float32": 1e-4, "float16": 4e-3, "bfloat16": 3e-2}
PEER_SAMPLES = 20_000  # the elements of a peer's output that are checked; of ours, all are


@functools.lru_cache(maxsize=8)
def _normal(shape: tuple[int, ...], seed: int) -> torch.Tensor:
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def _as_numpy(tensor: torch.Tensor) -> np.ndarray:
    if tensor.dtype == torch.bfloat16:
        return tensor.view(torch.int16).numpy().view(ml_dtypes.bfloat16)
    return tensor.numpy()


def _through_float32(function: Function, inputs: list[np.ndarray], out: np.ndarray, *scalars: Any) -> Call:
    """For libraries whose 16-bit arithmetic is missing, slow or too coarse."""
    wide = [np.empty(array.shape, np.float32) for array in (*inputs, out)]

    def call() -> None:
        for source, copy in zip(inputs, wide):
            np.copyto(copy, source)
        function(*wide, *scalars)
        np.copyto(out, wide[-1], "unsafe")

    return call


class Workload:
    """The tensors of one case, which all contenders share, and the results to expect."""

    def __init__(self, case: Case, dtype: str, elements: int) -> None:
        self.case, self.dtype, self.elements = case, dtype, elements
        inputs, outputs = case.shapes(elements)
        self.inputs = [
            _normal(shape, seed).to(getattr(torch, case.input_dtype or dtype), copy=True)
            for seed, shape in enumerate(inputs)
        ]
        self.outputs = [torch.empty(shape, dtype=getattr(torch, dtype)) for shape in outputs]
        self.initial = [
            _normal(shape, 1 + seed).abs() if case.in_place else torch.tensor(torch.nan)
            for seed, shape in enumerate(outputs)
        ]
        self.tensors = [*self.inputs, *self.outputs]
        self.arrays = [_as_numpy(tensor) for tensor in self.tensors]
        self._reset()
        self.expected = [
            result.expand(out.shape).reshape(-1) for result, out in zip(self._formula(*self.tensors), self.outputs)
        ]

    def _reset(self) -> None:
        for out, initial in zip(self.outputs, self.initial):
            out.copy_(initial)

    def _formula(self, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        read = tensors if self.case.in_place else tensors[: len(self.inputs)]
        results = self.case.formula(*[tensor.float() for tensor in read], *self.case.scalars)
        return results if isinstance(results, tuple) else (results,)

    def check(self, call: Call, step: int = 1) -> None:
        """Raises AssertionError if a call's results are wrong."""
        self._reset()
        returned = call()
        tolerance = TOLERANCES[self.dtype]
        for out, expected in zip([returned] if torch.is_tensor(returned) else self.outputs, self.expected):
            actual, expected = out.reshape(-1)[::step].float(), expected[::step]
            scale = float(expected.abs().max())
            if not bool((actual - expected).abs_().max() <= tolerance * scale):
                raise AssertionError(f"{self.case.name} in {self.dtype} is off by more than {tolerance:g} of {scale:g}")

    def ours(self) -> Call:
        function = self.case.ours_by_dtype.get(self.dtype, self.case.ours)
        return functools.partial(function, *self.arrays, *self.case.scalars)

    def torch(self, team: int) -> Iterator[Call]:
        return (functools.partial(function, *self.tensors, *self.case.scalars) for function in self.case.torch)

    def torch_compile(self, team: int) -> Iterator[Call]:
        formula, scalars, inputs, in_place = self.case.formula, self.case.scalars, len(self.inputs), self.case.in_place

        def write(*tensors: torch.Tensor) -> None:
            results = formula(*[tensor.float() for tensor in (tensors if in_place else tensors[:inputs])], *scalars)
            for out, result in zip(tensors[inputs:], results if in_place else (results,)):
                out.copy_(result)

        torch.compiler.reset()  # or the guards of all earlier cases would be tried on every call
        options = {"cpp.dynamic_threads": True}  # one C++ build serves every thread count
        yield functools.partial(torch.compile(write, fullgraph=True, dynamic=False, options=options), *self.tensors)

    def numpy(self, team: int) -> Iterator[Call]:
        case = self.case
        if self.dtype == "float32" or case.only_moves or case.input_dtype or case.numpy is np.add:
            yield functools.partial(case.numpy, *self.arrays, *case.scalars)
        else:
            yield _through_float32(case.numpy, self.arrays[:-1], self.arrays[-1], *case.scalars)

    def numexpr(self, team: int) -> Iterator[Call]:
        """It has no 16-bit floats."""
        import numexpr

        numexpr.set_num_threads(team)
        if self.case.numexpr and self.dtype == "float32":
            yield functools.partial(self.case.numexpr, numexpr, *self.arrays, *self.case.scalars)

    def numba(self, team: int) -> Iterator[Call]:
        """It has no 16-bit floats either, but can move their bits and round to bfloat16."""
        case, arrays = self.case, self.arrays
        if self.dtype != "float32":
            if not case.only_moves and (case.numba, self.dtype) != (loops.to_bfloat16, "bfloat16"):
                return
            arrays = [array.view(f"u{array.itemsize}") for array in arrays]
        for parallel in {False, team > 1}:
            yield functools.partial(loops.compiled(case.numba, parallel), *arrays, *case.scalars)

    def demands(self, team: int) -> dict[str, tuple[int, list[limits.Probe]]]:
        """The bytes that the job must move and the operations that it must do, each with the loops that do no more."""
        case = self.case
        read, written = (
            [tensor for tensor in tensors if tensor.numel() == self.elements]
            for tensors in (self.tensors if case.in_place else self.inputs, self.outputs)
        )
        stream = min(tensor.nbytes for tensor in read + written)
        reads, writes = (sum(tensor.nbytes for tensor in tensors) // stream for tensors in (read, written))
        conversions = 0 if case.only_moves else sum(tensor.itemsize == 2 for tensor in read + written)
        return {
            "bandwidth": ((reads + writes) * stream, limits.bandwidth(reads, writes, case.in_place, stream, team)),
            "arithmetic": ((case.operations + conversions) * self.elements, [limits.arithmetic(team)]),
        }


PEERS = {
    "torch": Workload.torch,
    "torch.compile": Workload.torch_compile,
    "numpy": Workload.numpy,
    "numexpr": Workload.numexpr,
    "numba": Workload.numba,
}


def race(bench: Bench, work: Workload, team: int) -> tuple[float, dict[str, float], dict[str, Any]]:
    """Our time, each peer's and the hardware's limit. Of a peer's several ways, the fastest counts."""
    work.check(ours := work.ours())
    ways: dict[tuple[str, int], Call] = {}
    for peer in filter(bench.wants_peer, PEERS):
        for way, call in enumerate(PEERS[peer](work, team)):
            try:
                work.check(call, work.elements // PEER_SAMPLES | 1)
                ways[peer, way] = call
            except (AssertionError, torch._dynamo.exc.TorchDynamoException) as error:
                bench.say(f"{peer} is left out: {str(error).strip().splitlines()[0]}")
    demands = work.demands(team)
    probes = {probe: probe.call for _, group in demands.values() for probe in group}
    times = bench.time({OURS: ours, **ways, **probes}, rivals=ways)
    peers = {peer: min(times[way] for way in ways if way[0] == peer) for peer, _ in ways}
    floors = {
        name: amount * min(times[probe] / probe.amount for probe in group) for name, (amount, group) in demands.items()
    }
    limit = max(floors, key=floors.__getitem__)
    return times[OURS], peers, {"bytes": demands["bandwidth"][0], "limit": limit, "limit_seconds": floors[limit]}


def run(bench: Bench) -> None:
    teams = sorted({1, pyasc.get_num_threads()}, reverse=True)
    for case in CASES:
        for dtype, (size, elements) in itertools.product(case.dtypes, SIZES.items()):
            work = None
            for team in teams:
                name = f"{case.name}, {dtype}, {size}, {team} thread{'s' * (team > 1)}"
                if bench.wants(name):
                    work = work or Workload(case, dtype, elements)
                    with threads(team):
                        seconds, peers, limit = race(bench, work, team)
                        bench.record(
                            name,
                            seconds,
                            peers,
                            target=0.7 if size == "16Ki" else 0.95,
                            case=case.name,
                            dtype=dtype,
                            size=size,
                            threads=team,
                            **limit,
                        )

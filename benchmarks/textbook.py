"""The textbook kernels in each dtype and size, against a numba loop, eager torch and torch.compile."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Sequence

import ml_dtypes
import numpy as np
import torch

import pyasc

from . import numba_loops
from .harness import NEARBY, Bench, Call, Result, duration, keeping
from .report import grouped, mean, table, times
from .textbook_cases import CASES, COLS, Case, Function

SIZES = {"16Ki": 1 << 14, "256Ki": 1 << 18, "16Mi": 1 << 24}
TOLERANCES = {"float32": 1e-4, "float16": 4e-3, "bfloat16": 3e-2}  # of the largest result
PEER_SLACK = 3  # torch's default GELU is another function, by a little
SAMPLES = 50_000  # the elements of a large output that are compared


@functools.cache
def _drawn(seed: int) -> torch.Tensor:
    return torch.randn(1_000_003, generator=torch.Generator().manual_seed(seed))


def normal(shape: tuple[int, ...], seed: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    """A long tensor repeats a shorter one, since drawing it would take longer than timing it."""
    count = math.prod(shape)
    drawn = _drawn(seed).to(dtype)
    return torch.cat([drawn[: count - start] for start in range(0, count, len(drawn))]).view(shape)


def _as_numpy(tensor: torch.Tensor) -> np.ndarray:
    if tensor.dtype == torch.bfloat16:
        return tensor.view(torch.int16).numpy().view(ml_dtypes.bfloat16)
    return tensor.numpy()


def results_of(case: Case, inputs: Sequence[torch.Tensor], outputs: Sequence[torch.Tensor]) -> Sequence[torch.Tensor]:
    read = [*inputs, *outputs] if case.in_place else inputs
    results = case.formula(*[tensor.float() for tensor in read], *case.scalars)
    return results if case.in_place else [results]


class Workload:
    """The tensors of one call, which all contenders share."""

    def __init__(self, case: Case, dtype: str, elements: int) -> None:
        self.case, self.dtype, (inputs, outputs) = case, dtype, case.shapes(elements)
        input_dtype = getattr(torch, case.input_dtype or dtype)
        self.inputs = [normal(shape, seed, input_dtype) for seed, shape in enumerate(inputs)]
        self.outputs = [normal(shape, 3 + seed, getattr(torch, dtype)).abs_() for seed, shape in enumerate(outputs)]
        self.tensors = [*self.inputs, *self.outputs]
        self.arrays = [_as_numpy(tensor) for tensor in self.tensors]
        self._expected: list[torch.Tensor] = []

    def _sampled(self, results: Iterable[torch.Tensor]) -> list[torch.Tensor]:
        step = self.outputs[0].numel() // SAMPLES | 1
        return [
            result.expand(out.shape).reshape(-1)[::step].float().clone() for result, out in zip(results, self.outputs)
        ]

    def check(self, call: Call, slack: float = 1) -> None:
        """Raises AssertionError if a call's results are wrong."""
        if self.case.in_place or not self._expected:
            self._expected = self._sampled(results_of(self.case, self.inputs, self.outputs))
        if not self.case.in_place:
            self.outputs[0].fill_(torch.nan)
        returned, tolerance = call(), slack * TOLERANCES[self.dtype]
        for actual, expected in zip(
            self._sampled([returned] if torch.is_tensor(returned) else self.outputs), self._expected
        ):
            scale = float(expected.abs().max())
            if not float((actual - expected).abs().max()) <= tolerance * scale:
                raise AssertionError(f"{self.case.name} in {self.dtype} is off by more than {tolerance:g} of {scale:g}")

    def ours(self) -> Call:
        function = self.case.ours_by_dtype.get(self.dtype, self.case.ours)
        return functools.partial(function, *self.arrays, *self.case.scalars)

    def eager(self) -> list[Call]:
        calls = [functools.partial(function, *self.tensors, *self.case.scalars) for function in self.case.torch]
        return [keeping(call) for call in calls] if self.case.torch_allocates else calls

    def compiled(self) -> list[Call]:
        """The axes that vary are dynamic, so that one graph serves every size."""
        for tensor in self.tensors:
            if tensor.numel() > COLS:
                torch._dynamo.maybe_mark_dynamic(tensor, [0, 1] if self.case.name == "transpose" else [0])
        return [functools.partial(_compiled(self.case.name, self.dtype), self.inputs, self.outputs)]

    def numba(self) -> list[Call]:
        """It has no 16-bit floats, but can move their bits and round to bfloat16."""
        case, arrays = self.case, self.arrays
        if self.dtype != "float32":
            if not case.only_moves and (case.numba, self.dtype) != (numba_loops.to_bfloat16, "bfloat16"):
                return []
            arrays = [array.view(f"u{array.itemsize}") for array in arrays]
        loops = [numba_loops.compiled(case.numba, parallel) for parallel in {False, pyasc.get_num_threads() > 1}]
        return [functools.partial(loop, *arrays, *case.scalars) for loop in loops]


@functools.lru_cache(maxsize=1)
def _compiled(name: str, dtype: str) -> Function:
    case = CASES[name]

    def write(inputs: Sequence[torch.Tensor], outputs: Sequence[torch.Tensor]) -> None:
        for out, result in zip(outputs, results_of(case, inputs, outputs)):
            out.copy_(result)

    torch.compiler.reset()  # or the guards of all earlier cases would be tried on every call
    return torch.compile(write, fullgraph=True, options={"cpp.dynamic_threads": True})


PEERS = {"numba": Workload.numba, "torch": Workload.eager, "torch.compile": Workload.compiled}


def workloads(case: Case, dtype: str, elements: int) -> list[Workload]:
    return [Workload(case, dtype, int(elements * factor)) for factor in NEARBY]


def race(bench: Bench, name: str, works: Sequence[Workload]) -> None:
    for work in works:
        work.check(work.ours())
    peers = {peer: list(zip(*map(ways, works))) for peer, ways in PEERS.items() if bench.wants_peer(peer)}
    for ways in peers.values():
        for way in ways:
            works[0].check(way[0], PEER_SLACK)
    bench.race(name, [work.ours() for work in works], {peer: ways for peer, ways in peers.items() if ways})


def run(bench: Bench) -> None:
    for case in CASES.values():
        for dtype in case.dtypes:
            for size in reversed(SIZES):  # torch.compile plans its loops for the first size that it sees
                if bench.wants(name := f"{case.name}, {dtype}, {size}"):
                    race(bench, name, workloads(case, dtype, SIZES[size]))


def _over(result: Result, *peers: str) -> float | None:
    taken = [result.peers[peer] for peer in peers if peer in result.peers]
    return min(taken) / result.seconds if taken else None


def tabulate(results: Sequence[Result]) -> str:
    """A cell is the geometric mean over the dtypes that the peer has."""
    sizes = [size for size in SIZES if any(result.name.endswith(f" {size}") for result in results)]

    def cell(group: Sequence[Result], size: str) -> str:
        group = [result for result in group if result.name.endswith(f" {size}")]
        if not any(result.peers for result in group):
            return duration(seconds) if (seconds := mean(result.seconds for result in group)) else ""
        sides = (["numba"], ["torch", "torch.compile"])
        return " / ".join(times(mean(_over(result, *peers) for result in group)) or "–" for peers in sides)

    groups = {**grouped(results, lambda result: result.name.split(",")[0]), "all": results}
    rows = table(["Kernel", *sizes], [[name, *(cell(group, size) for size in sizes)] for name, group in groups.items()])
    large = [result for result in results if "numba" in result.peers and not result.name.endswith(" 16Ki")]
    if not large:
        return rows
    return (
        f"From 256 Ki up, over the {len(large)} cases that numba can do, the geometric mean against its loop is "
        f"**{times(mean(_over(result, 'numba') for result in large))}**.\n\n{rows}"
    )

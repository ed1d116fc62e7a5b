"""The production-style operators against the fastest form of PyTorch, beside the time to copy their bytes."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import torch

from .harness import OURS, Bench, Call, Result, Rotation, duration, keeping
from .operators import CASES, NEARBY, Case
from .operators.common import tensors_in
from .report import mean, table, times

CAP = 4  # so that an operator which torch happens to do badly cannot carry the mean


def eager_ways(cases: Sequence[Case]) -> list[Rotation]:
    """The operator's own ways, and its formula unless that would skip an update in place."""
    ways: list[Rotation] = list(zip(*[case.eager for case in cases]))
    if not any(map(cases[0].is_input, cases[0].outputs)):
        ways.append([functools.partial(case.formula, *case.inputs) for case in cases])
    return ways


def compiled(case: Case) -> Call:
    """Inductor's code for exactly this shape."""
    formula, updated = case.formula, [output if case.is_input(output) else None for output in case.outputs]

    def in_place(*inputs: Any) -> list[torch.Tensor]:
        return [new if old is None else old.copy_(new) for old, new in zip(updated, formula(*inputs))]

    function = formula if all(old is None for old in updated) else in_place
    return functools.partial(torch.compile(function, fullgraph=True, dynamic=False), *case.inputs)


def compiled_ways(cases: Sequence[Case]) -> list[Rotation]:
    torch.compiler.reset()  # or the guards of earlier operators would be tried on every call
    return [[compiled(case) for case in cases]]


PEERS = {"torch": eager_ways, "torch.compile": compiled_ways}


def copying(case: Case) -> Call:
    """A plain copy that moves as many bytes as the inputs and outputs hold together."""
    source, target = torch.ones(2, sum(tensor.nbytes for tensor in tensors_in([case.inputs, case.outputs])) // 8)
    return functools.partial(target.copy_, source)


def run(bench: Bench) -> None:
    for name in filter(bench.wants, sorted(CASES)):
        cases = [CASES[name](**keywords) for keywords in ({}, *NEARBY[name])]
        peers = {
            peer: [[keeping(call) for call in way] for way in ways(cases)]
            for peer, ways in PEERS.items()
            if bench.wants_peer(peer)
        }
        for case in cases:
            case.check()
        for ways in peers.values():
            for way in ways:
                cases[0].check(way[0])
        taken = bench.time({OURS: [[case.ours for case in cases]], "copy": [list(map(copying, cases))], **peers})
        bench.record(name, taken[OURS], {peer: taken[peer] for peer in peers}, copy=taken["copy"])


def tabulate(results: Sequence[Result]) -> str:
    peers = list(results[0].peers)
    rows = [
        [r.name, *map(duration, (r.details["copy"], r.seconds, *r.peers.values())), *([times(r.speedup)] * bool(peers))]
        for r in results
    ]
    if not peers:
        return table(["Operator", "Copy", OURS], rows)
    worst = min(results, key=lambda result: result.speedup)
    return (
        f"Over {len(results)} operators, with each speedup capped at {CAP}, the geometric mean is "
        f"**{times(mean(min(result.speedup, CAP) for result in results))}**.\n"
        f"The worst is {times(worst.speedup)} ({worst.name}).\n\n"
    ) + table(["Operator", "Copy", OURS, *peers, "Speedup"], rows)

"""Compile times and start-up, each measured in new processes."""

from __future__ import annotations

import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from .harness import Bench

PROCESSES = 3
NUMBA = "a trivial numba.njit"
COMPILES = [  # what is compiled, beside what, and the target
    ("Add", NUMBA, 1 / 5),
    ("100 instructions", NUMBA, None),
    ("100 instructions", "Add", 1 / 4),
    ("1000 instructions", NUMBA, None),
]

# A different kernel and function go first, so that neither compiler is timed while it loads.
COLD = """
import json, numba, numpy as np
from benchmarks import kernels
from benchmarks.harness import batch
from benchmarks.more_kernels import chain_kernel

x, y, z = np.ones((3, 1024), np.float32)
numba.njit(lambda a: a - 1)(1)
kernels.fill(z, x)
times = {"a trivial numba.njit": batch(lambda: numba.njit(lambda a: a + 1)(1))}
times["Add"] = batch(lambda: kernels.add(x, y, z))
assert (z == 2).all()
for count in (100, 1000):
    times[f"{count} instructions"] = batch(lambda: chain_kernel[1](x, y, z, count, 1024))
    assert (z == 1).all()
print(json.dumps(times))
"""
WARM = """
import time
start = time.perf_counter()
import numpy as np
from benchmarks import kernels

x, y, z = np.ones((3, 1024), np.float32)
kernels.add(x, y, z)
print(time.perf_counter() - start)
assert (z == 2).all()
"""
IMPORT_NUMBA = """
import time
start = time.perf_counter()
import numba
print(time.perf_counter() - start)
"""


def _output(script: str, cache: str):
    return json.loads(
        subprocess.run(
            [sys.executable, "-c", script],
            cwd=Path(__file__).parent.parent,
            check=True,
            env={**os.environ, "PYASC_CACHE_DIR": cache},
            stdout=subprocess.PIPE,
        ).stdout
    )


def run(bench: Bench) -> None:
    wanted = [entry for entry in COMPILES if bench.wants(f"compile {entry[0]}")]
    samples = []
    for _ in range(min(PROCESSES, bench.rounds) if wanted else 0):
        with tempfile.TemporaryDirectory() as cache:
            samples.append(_output(COLD, cache))
    for kernel, peer, target in wanted:
        ours, theirs = (statistics.median(sample[key] for sample in samples) for key in (kernel, peer))
        bench.record(f"compile {kernel}", ours, {f"compiling {peer}": theirs}, target)

    if bench.wants(name := "warm start, from import to first result"):
        with tempfile.TemporaryDirectory() as cache:
            _output(WARM, cache)
            rounds = [(_output(WARM, cache), _output(IMPORT_NUMBA, cache)) for _ in range(bench.rounds)]
        ours, numba = map(statistics.median, zip(*rounds))
        bench.record(name, ours, {"import numba": numba}, target=1)

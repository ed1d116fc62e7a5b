"""Compile times and start-up, each measured in new processes with an empty cache."""

from __future__ import annotations

import functools
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numba
import numpy as np

import pyasc

from . import kernels
from .harness import Bench, Call, Result, duration, elapsed
from .operators import CASES
from .overhead_kernels import chain_kernel
from .report import table, times

NUMBA = "a trivial numba.njit"
PROCESSES = 2

# A script runs with this process's pyasc, which may be another checkout's.
PRELUDE = "import sys, time, benchmarks; sys.path.insert(0, sys.argv[1]); start = time.perf_counter()\n"
COLD = "from benchmarks.compiling import compile_times; print(compile_times(sys.argv[2:]))"
WARM = """
import numpy as np
from benchmarks import kernels

x, y, z = np.ones((3, 1024), np.float32)
kernels.add(x, y, z)
print(time.perf_counter() - start)
assert (z == 2).all()
"""
IMPORT_NUMBA = "import numba; print(time.perf_counter() - start)"


def _on_ones(function: Any, *scalars: int) -> Call:
    return functools.partial(function, *np.ones((3, 1024), np.float32), *scalars)


# Each makes a call that has not been compiled yet.
SUBJECTS = {
    "textbook add": lambda: _on_ones(kernels.add),
    "100 instructions": lambda: _on_ones(chain_kernel[1], 100, 1024),
    "1000 instructions": lambda: _on_ones(chain_kernel[1], 1000, 1024),
    **{name: lambda name=name: CASES[name]().ours for name in sorted(CASES)},
    "foreach_addcdiv, 200 tensors": lambda: CASES["foreach_addcdiv"](sizes=range(1000, 1200)).ours,
}


def compile_times(names: Sequence[str]) -> str:
    """As JSON. A different kernel and function go first, so that neither compiler is timed while it loads."""
    numba.njit(lambda a: a - 1)(1)
    kernels.fill(*np.ones((2, 1024), np.float32))
    taken, trivial = {}, []
    for name in names:
        trivial.append(elapsed([lambda: numba.njit(lambda a: a + 1)(1)]))
        call = SUBJECTS[name]()
        taken[name] = elapsed([call]) - elapsed([call])
    return json.dumps({**taken, NUMBA: statistics.median(trivial)})


def _output(script: str, cache: str, *arguments: str) -> Any:
    return json.loads(
        subprocess.run(
            [sys.executable, "-c", PRELUDE + script, Path(pyasc.__file__).parent.parent, *arguments],
            cwd=Path(__file__).parent.parent,
            check=True,
            env={**os.environ, "PYASC_CACHE_DIR": cache},
            stdout=subprocess.PIPE,
        ).stdout
    )


def run(bench: Bench) -> None:
    wanted, samples = [name for name in SUBJECTS if bench.wants(f"compile {name}")], []
    for _ in range(min(PROCESSES, bench.rounds) if wanted else 0):
        with tempfile.TemporaryDirectory() as cache:
            samples.append(_output(COLD, cache, *wanted))
    for name in wanted:
        ours, theirs = (min(sample[key] for sample in samples) for key in (name, NUMBA))
        bench.record(f"compile {name}", ours, {NUMBA: theirs})

    if bench.wants(name := "warm start, from import to first result"):
        with tempfile.TemporaryDirectory() as cache:
            _output(WARM, cache)
            rounds = [(_output(WARM, cache), _output(IMPORT_NUMBA, cache)) for _ in range(bench.rounds)]
        ours, theirs = map(statistics.median, zip(*rounds))
        bench.record(name, ours, {"import numba": theirs})


def tabulate(results: Sequence[Result]) -> str:
    peers = {peer: seconds for result in results for peer, seconds in result.peers.items()}
    rows = [[r.name.removeprefix("compile "), duration(r.seconds), times(1 / r.speedup)] for r in results]
    units = " and ".join(f"{peer} takes {duration(seconds)}" for peer, seconds in peers.items())
    return f"Here {units}.\n\n" + table(["Case", "Time", "Times numba's"], rows)

"""The simulator's speed and memory.

python -m benchmarks.simulator

For the ratio to another version, run `python -m benchmarks simulator -k checking` twice: with
`--checkout DIR --json old.json`, and then with `--baseline old.json`.
"""

import gc
import time
import tracemalloc

import numpy as np

import pyasc

from . import kernels
from .harness import NEARBY, Bench, duration
from .operators import CASES
from .report import table, times

SIZES = (1 << 20, 4 << 20)
OPERATORS = [
    "add_rms_norm_quant",
    "arg_max",
    "broadcast_maximum",
    "cumsum",
    "embedding",
    "foreach_addcdiv",
    "max_pool",
    "resize_bilinear",
    "rope_half",
    "scatter_add",
    "short_softmax",
    "transpose_021",
]


def adds(size):
    """The textbook float32 Add on 48 blocks under the simulator, with every check on, and NumPy's."""
    x, y = np.random.default_rng(0).standard_normal((2, size), np.float32)
    z = np.empty_like(x)

    def simulated():
        with pyasc.simulate() as sim:
            kernels.add(x, y, z)
        assert not sim.findings, sim.report()

    simulated()
    np.testing.assert_array_equal(z, x + y)
    return simulated, lambda: np.add(x, y, out=z)


def peak_bytes(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def checking_seconds(case):
    """The CPU time of one run with every block checked. It takes seconds, so one is enough."""
    gc.collect()  # or else this case pays for freeing the one before
    with pyasc.simulate() as sim:
        start = time.process_time()
        case.ours()
        seconds = time.process_time() - start
    assert not sim.findings, sim.report()
    return seconds


def run(bench):
    for operator in OPERATORS:
        if bench.wants(name := f"checking {operator}"):
            bench.record(name, checking_seconds(CASES[operator]()), {})
    for size in SIZES:
        if bench.wants(name := f"checked add, float32, {size >> 20}Mi"):
            simulated, plain = zip(*[adds(int(size * factor)) for factor in NEARBY])
            bench.race(name, simulated, {"NumPy": [plain]}, memory=peak_bytes(simulated[0]) / (12 * size))


def tabulate(results):
    rows = [
        [r.name, duration(r.seconds), times(1 / r.speedup), f"{r.details['memory']:.2f}"]
        if r.peers
        else [r.name, duration(r.seconds), "", ""]
        for r in results
    ]
    return table(["Case", "Time", "Times NumPy's add", "Peak bytes per GM byte"], rows)


def main():
    bench = Bench(rounds=3)
    run(bench)
    print(tabulate(bench.results))


if __name__ == "__main__":
    main()

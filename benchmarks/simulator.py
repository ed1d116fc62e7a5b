"""The simulator's speed and memory.

python -m benchmarks.simulator
"""

import tracemalloc

import numpy as np

import pyasc

from . import kernels
from .harness import NEARBY, Bench, duration
from .report import table, times

SIZES = (1 << 20, 4 << 20)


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


def run(bench):
    for size in SIZES:
        if bench.wants(name := f"checked add, float32, {size >> 20}Mi"):
            simulated, plain = zip(*[adds(int(size * factor)) for factor in NEARBY])
            bench.race(name, simulated, {"NumPy": [plain]}, memory=peak_bytes(simulated[0]) / (12 * size))


def tabulate(results):
    rows = [[r.name, duration(r.seconds), times(1 / r.speedup), f"{r.details['memory']:.2f}"] for r in results]
    return table(["Case", "Time", "Times NumPy's add", "Peak bytes per GM byte"], rows)


def main():
    bench = Bench(rounds=3)
    run(bench)
    print(tabulate(bench.results))


if __name__ == "__main__":
    main()

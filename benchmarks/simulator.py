"""The simulator's speed and memory, and its estimates beside Huawei's published times.

python -m benchmarks.simulator
"""

import tracemalloc
from typing import NamedTuple

import numpy as np

import pyasc
from pyasc import TPosition

from . import kernels
from .harness import NEARBY, Bench, duration
from .report import table, times

PUBLISHED_ELEMENTS = 8192 * 8192
SIZES = (1 << 20, 4 << 20)


class Case(NamedTuple):
    """A row of the add_high_performance example of Huawei's asc-devkit, which adds two 8192 x 8192 halves."""

    name: str
    cores: int
    tile: int
    buffers: int
    microseconds: float
    used_to_fit: bool


CASES = (
    Case("1: one core", 1, 4096, 1, 6909.6, True),
    Case("2: all cores", 48, 4096, 1, 306.6, False),
    Case("3: larger tile", 48, 16384, 1, 268.5, False),
    Case("4: double buffer", 48, 16384, 2, 264.0, False),
)


@pyasc.kernel
def tiled_add(x, y, z, tiles, tile, buffers):
    pipe = pyasc.TPipe()
    in_x, in_y, out = pyasc.TQue(TPosition.VECIN, 1), pyasc.TQue(TPosition.VECIN, 1), pyasc.TQue(TPosition.VECOUT, 1)
    for que in (in_x, in_y, out):
        pipe.InitBuffer(que, buffers, tile * x.dtype.itemsize)
    for index in range(tiles):
        offset = (pyasc.GetBlockIdx() * tiles + index) * tile
        kernels.copy_in(in_x, kernels.global_tensor(x + offset), tile)
        kernels.copy_in(in_y, kernels.global_tensor(y + offset), tile)
        a, b, c = in_x.DeQue(), in_y.DeQue(), out.AllocTensor(z.dtype)
        pyasc.Add(c, a, b, tile)
        out.EnQue(c)
        in_x.FreeTensor(a)
        in_y.FreeTensor(b)
        kernels.copy_out(kernels.global_tensor(z + offset), out, tile)


def estimate(case, tiles=16):
    """The case's estimated microseconds: extended to full size from runs of `tiles`, and twice as many, a core."""

    def microseconds(count):
        x = np.ones(case.cores * count * case.tile, np.float16)
        with pyasc.simulate() as sim:
            tiled_add[case.cores](x, x.copy(), np.empty_like(x), count, case.tile, case.buffers)
        assert not sim.findings, sim.report()
        return sim.timeline.microseconds

    short, long = microseconds(tiles), microseconds(2 * tiles)
    return short + (long - short) * (PUBLISHED_ELEMENTS / case.cores / case.tile / tiles - 1)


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
    print(
        "\n"
        + table(
            ["Case", "Cores", "Tile", "Published, µs", "Estimated, µs", "Error", "Used to"],
            [
                [
                    case.name,
                    str(case.cores),
                    str(case.tile),
                    str(case.microseconds),
                    f"{estimated:.1f}",
                    f"{estimated / case.microseconds - 1:+.1%}",
                    "fit" if case.used_to_fit else "check",
                ]
                for case, estimated in zip(CASES, map(estimate, CASES))
            ],
        )
    )


if __name__ == "__main__":
    main()

"""The simulator's speed and memory, and its estimates beside Huawei's published times.

    python -m benchmarks.simulator
"""
import time
import tracemalloc
from typing import NamedTuple

import numpy as np

import pyasc
from pyasc import TPosition

from . import kernels

PUBLISHED_ELEMENTS = 8192 * 8192
SIZES = (1 << 20, 3 << 20, 10 << 20)


class Case(NamedTuple):
    """A row of the add_high_performance example of Huawei's asc-devkit, which adds two 8192 x 8192 halves."""

    name: str
    cores: int
    tile: int
    buffers: int
    microseconds: float
    used_to_fit: bool


CASES = (Case("1: one core", 1, 4096, 1, 6909.6, True), Case("2: all cores", 48, 4096, 1, 306.6, False),
         Case("3: larger tile", 48, 16384, 1, 268.5, False), Case("4: double buffer", 48, 16384, 2, 264.0, False))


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
    """The case's estimated microseconds: extended to its full size from two runs, of `tiles` and twice as many a core."""
    def run(count):
        x = np.ones(case.cores * count * case.tile, np.float16)
        with pyasc.simulate() as sim:
            tiled_add[case.cores](x, x.copy(), np.empty_like(x), count, case.tile, case.buffers)
        assert not sim.findings, sim.report()
        return sim.timeline.microseconds

    short, long = run(tiles), run(2 * tiles)
    return short + (long - short) * (PUBLISHED_ELEMENTS / case.cores / case.tile / tiles - 1)


def _best_seconds(function, repeats):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def checked_add(size):
    """The cost of the textbook float32 Add on 48 blocks under the simulator, with every check on."""
    x, y = np.random.default_rng(0).standard_normal((2, size), np.float32)
    z = np.empty_like(x)

    def simulated():
        with pyasc.simulate() as sim:
            kernels.add(x, y, z)
        assert not sim.findings, sim.report()

    seconds = _best_seconds(simulated, 3)
    np.testing.assert_array_equal(z, x + y)
    numpy_seconds = _best_seconds(lambda: np.add(x, y, out=z), 20)
    tracemalloc.start()
    simulated()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return {"elements": size, "seconds": seconds, "times_numpy": seconds / numpy_seconds, "peak_bytes": peak,
            "bytes_per_gm_byte": peak / (3 * x.nbytes)}


def main():
    print("| Elements | Simulated, s | Times NumPy's add | Peak memory, MiB | Bytes per GM byte |\n|---|---|---|---|---|")
    for cost in map(checked_add, SIZES):
        print(f"| {cost['elements'] >> 20} Mi | {cost['seconds']:.2f} | {cost['times_numpy']:.0f} | "
              f"{cost['peak_bytes'] / 2**20:.1f} | {cost['bytes_per_gm_byte']:.2f} |")
    print("\n| Case | Cores | Tile | Published, µs | Estimated, µs | Error | Used to |\n|---|---|---|---|---|---|---|")
    for case in CASES:
        estimated = estimate(case)
        print(f"| {case.name} | {case.cores} | {case.tile} | {case.microseconds} | {estimated:.1f} | "
              f"{estimated / case.microseconds - 1:+.1%} | {'fit' if case.used_to_fit else 'check'} |")


if __name__ == "__main__":
    main()

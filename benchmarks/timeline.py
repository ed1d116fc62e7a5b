"""The timeline's estimates beside the times that Huawei's asc-devkit publishes for its examples.

python -m benchmarks.timeline
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

import pyasc
from pyasc import CacheMode, ConstExpr, TPosition

from . import kernels
from .report import table

SIDE = 8192


def microseconds(launch, blocks=None):
    with pyasc.simulate(blocks=blocks) as sim:
        launch()
    assert not sim.findings, sim.report()
    return sim.timeline.microseconds


def extended(time_of, steps, whole):
    """The time of `whole` steps, on the line through those of `steps` and of twice as many."""
    short, long = time_of(steps), time_of(2 * steps)
    return short + (long - short) * (whole / steps - 1)


def source(address, bypass):
    tensor = kernels.global_tensor(address)
    if bypass:
        tensor.SetL2CacheHint(CacheMode.CACHE_MODE_DISABLE)
    return tensor


@pyasc.kernel
def tiled_add(x, y, z, tiles, tile, buffers, bypass: ConstExpr[bool] = False):
    pipe, x_gm, y_gm = pyasc.TPipe(), source(x, bypass), source(y, bypass)
    in_x, in_y, out = pyasc.TQue(TPosition.VECIN, 1), pyasc.TQue(TPosition.VECIN, 1), pyasc.TQue(TPosition.VECOUT, 1)
    for que in (in_x, in_y, out):
        pipe.InitBuffer(que, buffers, tile * x.dtype.itemsize)
    for index in range(tiles):
        offset = (pyasc.GetBlockIdx() * tiles + index) * tile
        kernels.copy_in(in_x, x_gm[offset], tile)
        kernels.copy_in(in_y, y_gm[offset], tile)
        a, b, c = in_x.DeQue(), in_y.DeQue(), out.AllocTensor(z.dtype)
        pyasc.Add(c, a, b, tile)
        out.EnQue(c)
        in_x.FreeTensor(a)
        in_y.FreeTensor(b)
        kernels.copy_out(kernels.global_tensor(z + offset), out, tile)


def add(cores, tile, buffers, bypass=False):
    def time_of(tiles):
        x = np.zeros((3, cores * tiles * tile), np.float16)
        return microseconds(lambda: tiled_add[cores](*x, tiles, tile, buffers, bypass), [0])

    return extended(time_of, 4, SIDE * SIDE / cores / tile)


@pyasc.kernel
def read_tiles(x, starts, count, columns, height, width, bypass: ConstExpr[bool] = False):
    """Each block loads `count` tiles, whose first elements are in its row of `starts`."""
    pipe, que, x_gm = pyasc.TPipe(), pyasc.TQue(TPosition.VECIN, 1), source(x, bypass)
    pipe.InitBuffer(que, 1, 2 * height * width)
    local = que.AllocTensor(x.dtype)
    for step in range(count):
        rows = pyasc.DataCopyExtParams(height, 2 * width, 2 * (columns - width), 0, 0)
        pyasc.DataCopyPad(local, x_gm[starts[pyasc.GetBlockIdx() * count + step]], rows, pyasc.DataCopyPadExtParams())
        pyasc.PipeBarrier(pyasc.PIPE_MTE2)
    que.FreeTensor(local)


def reading(shape, tile, order, bypass=False):
    """`order` deals out the tiles' starts to 48 blocks."""
    starts = np.add.outer(np.arange(0, shape[0], tile[0]) * shape[1], np.arange(0, shape[1] - 1, tile[1]))
    starts, x = order(starts.ravel()), np.zeros(shape[0] * shape[1] + 1, np.float16)
    return microseconds(lambda: read_tiles[48](x, starts, starts.shape[1], shape[1], *tile, bypass), [0, -1])


def split(starts):
    return starts.reshape(48, -1)


def copy(columns, tile):
    return extended(lambda steps: reading((48 * tile[0] * steps, columns), tile, split), 1, 12288 / 48 / tile[0])


def reread(parts):
    return reading((12288, 12288), (64, 1024), lambda it: np.tile(it.reshape(48, parts, -1), 4).reshape(48, -1))


def contended(stagger):
    def order(starts):
        return np.array([np.roll(starts, stagger * block) for block in range(48)])

    return reading((6144, 512), (128, 64), order, bypass=True)


@pyasc.kernel
def placed_adds(count, first: ConstExpr[int], second: ConstExpr[int], result: ConstExpr[int]):
    a, b, c = [pyasc.LocalTensor(pyasc.float32, addr=address, tile_size=4096) for address in (first, second, result)]
    for _ in range(count):
        pyasc.Add(c, a, b, 4096)


def banks(*addresses):
    """In ticks of 50 MHz, without the launch."""
    return (
        50
        * 100
        * (microseconds(lambda: placed_adds[1](20, *addresses)) - microseconds(lambda: placed_adds[1](10, *addresses)))
    )


@pyasc.kernel(cube_only=True)
def product(a, b, c, tiling):
    kind = partial(pyasc.MatmulType, TPosition.GM, pyasc.CubeFormat.ND, pyasc.half)
    matmul = pyasc.Matmul(kind(), kind(True), kind())
    pyasc.REGIST_MATMUL_OBJ(pyasc.TPipe(), None, matmul, tiling)
    matmul.SetTensorA(kernels.global_tensor(a))
    matmul.SetTensorB(kernels.global_tensor(b), True)
    matmul.IterateAll(kernels.global_tensor(c + pyasc.GetBlockIdx() * tiling.m * tiling.n))


def matmul(cores, part, base, steps=(1, 1), depths=(1, 1)):
    """Extended from one base tile a core to the largest part of C."""

    def time_of(k):
        m, n, _ = base
        tiling = pyasc.TCubeTiling(cores, m, n, k, k, m, n, k, *base, *depths, step_k_a=steps[0], step_k_b=steps[1])
        a, b, c = (np.zeros(size, np.float16) for size in (m * k, n * k, cores * m * n))
        return microseconds(lambda: product[cores](a, b, c, tiling), [0])

    return extended(time_of, 2048, SIDE * part[0] * part[1] / (base[0] * base[1]))


class Case(NamedTuple):
    """`fitted` says whether its published figure went into the model's constants."""

    name: str
    published: float
    estimate: Callable[[], float]
    fitted: bool


PART, BASE = (2048, 1536), (128, 256, 64)
CASES = (
    Case("Add 1: one core, tiles of 4096", 6909.6, partial(add, 1, 4096, 1), True),
    Case("Add 2: 48 cores", 306.6, partial(add, 48, 4096, 1), False),
    Case("Add 3: tiles of 16384", 268.5, partial(add, 48, 16384, 1), False),
    Case("Add 4: two buffers", 264.0, partial(add, 48, 16384, 2), False),
    Case("Add 5: inputs bypass L2", 187.7, partial(add, 48, 16384, 2, True), True),
    Case("Add 6: tiles of 16256", 184.5, partial(add, 48, 16256, 2, True), True),
    Case("Copy: tiles of 1 x 64", 564.8, partial(copy, 12288, (1, 64)), True),
    Case("Copy: 64 x 64", 233.5, partial(copy, 12288, (64, 64)), True),
    Case("Copy: 64 x 1024", 215.8, partial(copy, 12288, (64, 1024)), True),
    Case("Copy: rows of 12287", 275.3, partial(copy, 12287, (64, 1024)), True),
    Case("Copy: all read 4 times", 828.1, partial(reread, 1), False),
    Case("Copy: each quarter 4 times", 365.7, partial(reread, 4), False),
    Case("Copy: all cores in one order, L2 off", 539.4, partial(contended, 0), True),
    Case("Copy: in a staggered order", 328.9, partial(contended, 8), True),
    Case("Banks: no conflict", 2390, partial(banks, 0, 0x10100, 0x20000), True),
    Case("Banks: two reads, one bank", 4167, partial(banks, 0, 0x4000, 0x10000), True),
    Case("Banks: two reads, one group", 4167, partial(banks, 0, 0x10000, 0x14100), False),
    Case("Banks: a write beside the reads", 2389, partial(banks, 0, 0x10100, 0x4000), True),
    Case("Banks: a write against a read", 3751, partial(banks, 0, 0x10100, 0x4020), True),
    Case("Matmul: one core, base 64 x 64 x 64", 759364, partial(matmul, 1, (SIDE, SIDE), (64, 64, 64)), True),
    Case("Matmul: base 128 x 256 x 64", 249467, partial(matmul, 1, (SIDE, SIDE), BASE), True),
    Case("Matmul: 24 cores", 12284, partial(matmul, 24, PART, BASE), False),
    Case("Matmul: 8 and 4 base tiles a load", 4053, partial(matmul, 24, PART, BASE, (8, 4), (16, 8)), True),
)


def main():
    rows = []
    for name, published, estimate, fitted in CASES:
        time = estimate()
        rows.append(
            [name, f"{published:g}", f"{time:.1f}", f"{time / published - 1:+.1%}", "fit" if fitted else "check"]
        )
    print(table(["Case", "Published", "Estimated", "Error", "Used to"], rows))


if __name__ == "__main__":
    main()

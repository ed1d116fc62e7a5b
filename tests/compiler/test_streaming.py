"""Launches whose arrays exceed the cache store in another way. Here the cache is said to be tiny."""

import itertools

import ml_dtypes
import numpy as np
import pytest
from tile_kernels import add, load, softmax, softmax_of
from ub_kernels import at, scratch

import pyasc
from pyasc.ir.signature import Options
from pyasc.runtime.kernel import Kernel
from pyasc.runtime.launcher.library import launcher
from support import check, guarded, random
from tools.fuzz.trial import trial


@pytest.fixture(autouse=True)
def tiny_cache(monkeypatch):
    monkeypatch.setattr(launcher().settings, "cache_bytes", 0)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16])
def test_a_fused_loop_is_right_at_every_alignment(dtype):
    x, y = (random(3001, dtype, seed) for seed in range(2))
    for shift in range(33):
        memory = np.zeros(3040, dtype)
        pyasc.ops.add(x, y, out=memory[shift : shift + 3001])
        np.testing.assert_array_equal(memory, np.pad(x + y, (shift, 39 - shift)))


def test_many_tiles_on_many_blocks():
    n = 1_000_003
    x, z = np.arange(n, dtype=np.float32), guarded(n, np.float32)
    add[48](x, x[::-1].copy(), z, n, 4096)
    check(z, np.full(n, n - 1))


def test_a_staged_copy_is_right_at_every_alignment():
    x = random(8192, np.uint8, 1)
    for shift in range(65):
        memory = np.zeros(x.size + 64, np.uint8)
        staged_tiles[1](x, memory[shift : shift + x.size], 1, 1, x.size, x.size, x.size)
        np.testing.assert_array_equal(memory, np.pad(x, (shift, 64 - shift)))


def test_prefetching_a_sum_changes_nothing():
    @pyasc.kernel
    def total(x, y, n):
        local = scratch(pyasc.TPipe(), x.dtype, 4096)
        load(local, x, n)
        pyasc.ReduceSum(local, local, local, n)
        y[0] = local.GetValue(0)

    out = np.empty(1, np.float32)
    total[1](np.ones(4001, np.float32), out, 4001)
    assert out[0] == 4001


@pytest.mark.parametrize("seed", range(7000, 7012, 2))
def test_random_kernels_agree(seed):
    assert trial(seed) == 0


@pyasc.kernel
def move_tiles(x, y, tiles, rows, nbytes, x_pitch, y_pitch):
    x_gm, y_gm = at(x), at(y)
    local = scratch(pyasc.TPipe(), pyasc.uint8, 65536)
    for tile in range(tiles):
        inward, outward = (rows, nbytes, x_pitch - nbytes, 0, 0), (rows, nbytes, 0, y_pitch - nbytes, 0)
        pyasc.DataCopyPad(local, x_gm[tile * nbytes :], pyasc.DataCopyExtParams(*inward), pyasc.DataCopyPadExtParams())
        pyasc.DataCopyPad(y_gm[tile * nbytes :], local, pyasc.DataCopyExtParams(*outward))


staged_tiles = Kernel(move_tiles, Options(fuse=False))


@pytest.mark.parametrize("kernel", [move_tiles, staged_tiles], ids=["fused", "staged"])
@pytest.mark.parametrize("cache_bytes", [0, 2**40])
@pytest.mark.parametrize("nbytes", [31, 32, 33, 64, 100, 128, 256, 300, 2048, 2049])
def test_strided_tiles_of_every_width_and_alignment(kernel, nbytes, cache_bytes, monkeypatch):
    """The arrays end with the last row, or within it, where the rest is padding."""
    monkeypatch.setattr(launcher().settings, "cache_bytes", cache_bytes)
    for shift, gap, missing in itertools.product((0, 1, 16), (0, 7, 64), (0, 5)):
        x_pitch, y_pitch = 2 * nbytes + 3, 2 * nbytes + gap
        x, memory = random((9, x_pitch), np.uint8, 1), np.zeros(9 * y_pitch + 128, np.uint8)
        start, expected = -memory.ctypes.data % 64 + shift, memory.copy()
        expected[start : start + 9 * y_pitch].reshape(9, -1)[:, : 2 * nbytes] = x[:, : 2 * nbytes]
        stop = start + 9 * y_pitch - gap - missing
        expected[stop:] = 0
        kernel[1](x.ravel()[: x.size - 3 - missing], memory[start:stop], 2, 9, nbytes, x_pitch, y_pitch)
        np.testing.assert_array_equal(memory, expected)


def test_prefetching_rows_changes_nothing():
    x, out = random((7, 333), np.float32, 1), guarded((7, 333), np.float32)
    softmax[2](x, x, out, 7, 333, 2)
    check(out, softmax_of(x), rtol=1e-5)

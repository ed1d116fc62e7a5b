"""Launches whose arrays exceed the cache store in another way. Here the cache is said to be tiny."""

import ml_dtypes
import numpy as np
import pytest

import pyasc
from benchmarks import kernels, more_kernels
from pyasc.runtime.native.library import launcher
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
    kernels.add(x, x[::-1].copy(), z)
    check(z, np.full(n, n - 1))


def test_a_staged_copy_is_right_at_every_alignment():
    x = random((128, 64), np.float16, 1)
    for shift in range(33):
        memory = np.zeros(x.size + 32, np.float16)
        more_kernels.transpose(x, memory[shift : shift + x.size].reshape(64, 128))
        np.testing.assert_array_equal(memory, np.pad(x.T.ravel(), (shift, 32 - shift)))


def test_prefetching_a_sum_changes_nothing():
    out = np.empty(1, np.float32)
    kernels.total(np.ones(100_003, np.float32), out)
    assert out[0] == 100_003


@pytest.mark.parametrize("seed", range(7000, 7012, 2))
def test_random_kernels_agree(seed):
    assert trial(seed) == 0

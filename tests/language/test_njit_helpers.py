"""A kernel calls an `@njit` function as it calls any helper."""

import numba
import numpy as np

import pyasc

OFFSET = 1


@numba.njit
def clipped(value, limit=3):
    return min(value, limit) + OFFSET


@numba.njit(parallel=True)
def weighted(n, scale):
    total = 0.0
    for i in numba.prange(n):
        total += float(numba.float32(scale)) * clipped(i)
    return total


@numba.njit
def reverse(dst, src, n):
    for i in range(n):
        dst[i] = src[n - 1 - i]


@pyasc.kernel
def use_helpers(y, x, n):
    reverse(y, x, n)
    y[n] = weighted(n, 0.1)


def test_helpers_take_scalars_and_arrays_and_follow_the_globals(engine, monkeypatch):
    x, y = np.arange(7.0), np.zeros(8)
    for offset in (1, 5):
        monkeypatch.setitem(globals(), "OFFSET", offset)
        use_helpers[1](y, x, 7)
        np.testing.assert_array_equal(y[:7], x[::-1])
        np.testing.assert_allclose(y[7], float(np.float32(0.1)) * (np.minimum(np.arange(7), 3) + offset).sum(), 1e-12)
    assert not (clipped.signatures or weighted.signatures or reverse.signatures)


def test_host_code_still_gets_numbas_compiled_function():
    double = numba.njit(lambda a: 2 * a)
    with pyasc.simulate():
        use_helpers[1](np.zeros(2), np.ones(1), 1)
        assert double(4) == 8 and double.signatures

"""A NumPy type rounds a run-time scalar, and arithmetic goes on in 64 bits, in both engines."""

import sys

import numba
import numpy as np
import pytest

import pyasc

TENTH, TABLE = np.float32(0.1), np.float32([0.1, 0.2, 0.3, 0.4])
ROUNDED = float(TENTH)


def compounded(s, n):
    total = TENTH
    for _ in range(n):
        total *= 7
    return total


CASES = {
    "cast": (lambda s, n: np.float32(s) * 7, ROUNDED * 7),
    "numba's cast": (lambda s, n: numba.float32(s) * 7, ROUNDED * 7),
    "integer": (lambda s, n: np.uint8(n) * 100, 300),
    "global": (lambda s, n: TENTH * n, ROUNDED * 3),
    "table": (lambda s, n: TABLE[n - 3] * 7, ROUNDED * 7),
    "loop": (compounded, ROUNDED * 343),
}


@pytest.mark.parametrize("case", CASES)
def test_arithmetic_has_64_bits(engine, case):
    function, expected = CASES[case]

    @pyasc.kernel
    def compute(y, s, n):
        y[0] = function(s, n)

    compute[1](y := np.zeros(1), 0.1, 3)
    assert y[0] == expected


def test_a_global_that_becomes_a_numpy_scalar(engine):
    @pyasc.kernel
    def compute(y, n):
        y[0] = scale * n

    for scale in (0.1, TENTH):
        compute[1](y := np.zeros(1), 3)
        assert y[0] == float(scale) * 3


def test_a_kernel_that_only_names_numpy_is_simulated_as_python():
    @pyasc.kernel
    def store(y):
        y[0] = TENTH if y.dtype == np.float32 else 0

    called, previous = set(), sys.getprofile()
    sys.setprofile(lambda frame, *_: called.add(frame.f_code))
    try:
        with pyasc.simulate():
            store[1](np.zeros(1, np.float32))
    finally:
        sys.setprofile(previous)
    assert store.__wrapped__.__code__ in called

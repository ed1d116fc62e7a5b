"""The documented error bounds."""

import re
from pathlib import Path

import numpy as np
import pytest
from accuracy import FUNCTIONS, SPECIALS, every_float32, every_half, ulps, worst_error
from high_level import Out, run

import pyasc
from pyasc.ir import evaluate

_rng = np.random.default_rng(0)
FLOATS = np.concatenate(
    [
        np.float32(SPECIALS),
        every_float32(2**18 + 3),
        *[_rng.uniform(-reach, reach, 4000).astype(np.float32) for reach in (1, 3, 12, 110)],
    ]
)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_compiled_bounds(name):
    error, where = worst_error(name, FLOATS)
    assert error <= FUNCTIONS[name].bound, where
    error, where = worst_error(name, every_half())
    assert error <= 0.501, where


@pytest.mark.parametrize("fused", [True, False])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_simulated_bounds_with_and_without_fma(name, fused, monkeypatch):
    if not fused:
        monkeypatch.setitem(evaluate._OPS, "fma", lambda a, b, c: a * b + c)
    with pyasc.simulate():
        error, where = worst_error(name, FLOATS)
    assert error <= FUNCTIONS[name].bound, where


def test_the_manual_states_the_tested_bounds():
    page = (Path(__file__).parents[2] / "docs" / "accuracy.md").read_text()
    stated = {
        name: int(bound)
        for names, bound in re.findall(r"^\| (`.*?`) \| (\d) \|", page, re.MULTILINE)
        for name in re.findall(r"\w+", names)
    }
    assert {name: stated.get(name) for name in FUNCTIONS} == {name: f.bound for name, f in FUNCTIONS.items()}


def four_steps(x, y):
    x, y = np.float32(x), np.float32(y)
    return np.float64(x - np.trunc(x / y) * y)


@pytest.mark.parametrize("name, reference, bound", [("Power", np.power, 0.501), ("Fmod", four_steps, 0)])
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_two_argument_functions(engine, name, reference, bound, dtype):
    rng, instruction = np.random.default_rng(1), getattr(pyasc, name)
    with np.errstate(all="ignore"):
        grid = np.meshgrid(np.float32(SPECIALS), np.float32(SPECIALS))
        a, b = (np.concatenate([special.ravel(), rng.choice(FLOATS, 9000)]).astype(dtype) for special in grid)
        a, b = (np.where(np.isnan(values), np.nan, values) for values in (a, b))  # C's pow sets signalling NaN apart
        exact = reference(a.astype(np.float64), b.astype(np.float64))
    out, *_ = run(lambda dst, x, y: instruction(dst, x, y), Out(a.size, dtype), a, b)
    assert ulps(out, exact).max() <= bound


def test_exact_results_are_exact(engine):
    def body(tens, twos, cubes, zero, x):
        for function, values in (pyasc.Log10, tens), (pyasc.Log2, twos):
            function(cubes, values)
            pyasc.Adds(values, cubes, 0, 11)
        pyasc.Power(cubes, x, 3)
        pyasc.Exp(zero, zero, 1)

    n = np.arange(11, dtype=np.float32)
    tens, twos, cubes, one, _ = run(body, 10**n, 2 ** (25 * n - 149), Out(11), np.float32([0]), -n)
    assert (tens == n).all() and (twos == 25 * n - 149).all() and (cubes == -(n**3)).all() and one == 1

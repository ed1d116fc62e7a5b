"""Test data and checks that many tests share."""

import dis
import inspect
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parent.parent
OPTIONAL_PACKAGES = ("dask", "distributed", "matplotlib", "torch")
GUARD, SENTINEL = 256, 0x7B

SHAPES = [
    (1,),
    (3,),
    (10,),
    (100,),
    (1024,),
    (10000,),
    (10, 10),
    (32, 32),
    (100, 100),
    (10, 100),
    (100, 10),
    (256, 512),
    (5, 10, 15),
    (16, 32, 64),
    (32, 64, 128),
    (1, 3, 32, 32),
    (4, 3, 64, 64),
    (8, 3, 128, 128),
    (1000, 1000),
]


def guarded(shape, dtype):
    """An output between sentinel bytes. It starts as sentinels too, which are far from any expected value."""
    raw = np.full(2 * GUARD + int(np.prod(shape)) * np.dtype(dtype).itemsize, SENTINEL, np.uint8)
    return raw[GUARD:-GUARD].view(dtype).reshape(shape)


def intact(out):
    return (out.base[:GUARD] == SENTINEL).all() and (out.base[-GUARD:] == SENTINEL).all()


def check(out, expected, rtol=0.0, atol=0.0):
    """Asserts that the `guarded` output has the expected values, and that nothing was written around it."""
    assert intact(out), "wrote outside the output"
    np.testing.assert_allclose(out.astype(np.float64), np.asarray(expected).astype(np.float64), rtol, atol)


def random(shape, dtype, seed, scale=1.0):
    """Seeded values: normal for floats, and from -100 to 99 for integers."""
    rng = np.random.default_rng(seed)
    if np.issubdtype(dtype, np.integer):
        return np.asarray(rng.integers(-100, 100, shape)).astype(dtype)
    return np.asarray(rng.standard_normal(shape) * scale).astype(dtype)


def only_refuses(value):
    """Whether it is a function that can only raise, so that its name exists and its feature does not."""
    function = inspect.unwrap(value)
    return inspect.isfunction(function) and not any(
        step.opname.startswith("RETURN") for step in dis.get_instructions(function)
    )


def run_python(*args, cwd):
    """Runs Python on the checkout's pyasc in a new process, which must succeed, and returns what it printed."""
    done = subprocess.run(
        [sys.executable, *map(str, args)],
        cwd=cwd,
        env={**os.environ, "PYTHONPATH": str(ROOT)},
        capture_output=True,
        text=True,
        timeout=300,
        stdin=subprocess.DEVNULL,
    )
    missing = re.search(r"No module named '(\w+)", done.stderr)
    if done.returncode and missing and missing[1] in OPTIONAL_PACKAGES:
        pytest.skip(f"{missing[1]} is not installed")
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def simulated_and_some_compiled(name, values, compiled):
    """Parametrizes a test that takes the `engine` fixture. Compiling is what costs, so only some values do it."""
    runs = [(value, "simulated") for value in values] + [(value, "compiled") for value in compiled]
    return pytest.mark.parametrize(f"{name}, engine", runs, indirect=["engine"])

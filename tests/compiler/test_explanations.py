"""`explain` and `hotspots`."""

import inspect
import re

import numpy as np
import pytest
from test_nests import from_the_row_above, less_the_maximum
from tile_kernels import add, by_rows, load, store
from ub_kernels import scratch

import pyasc
from support import random

X = random((16, 64), np.float32, 1)


def line_of(function, text):
    lines, first = inspect.getsourcelines(inspect.unwrap(function))
    return first + next(place for place, line in enumerate(lines) if text in line)


def test_a_statement_is_shown_by_its_call_chain_and_a_nest_with_its_axes():
    kernel = by_rows(less_the_maximum)
    text = kernel.explain(X, X, X, 16, 64, 8)
    outer, inner = line_of(kernel, "compute("), line_of(less_the_maximum, "Brcb")
    assert f"tile_kernels.py:{outer} > test_nests.py:{inner}  pyasc.Brcb(" in text
    assert re.search(r"axes: .* rows x .*cols.* lanes, in 2 stages", text)
    assert "which reads GM x and writes GM y" in text


def test_a_loop_that_cannot_fuse_says_why():
    text = by_rows(from_the_row_above).explain(X, X, X, 16, 64, 8)
    assert re.search(r"the loop at .*test_nests.py:\d+ runs as written: .*row", text)
    assert "(stored, because it is read later)" in text


@pyasc.kernel
def adds_atomically(x, y, n):
    local = scratch(pyasc.TPipe(), x.dtype, 1024)
    load(local, x, n)
    pyasc.SetAtomicAdd(x.dtype)
    store(y, local, n)
    for i in range(n):
        y[i] += 1


def test_each_staged_call_has_its_own_reason():
    reasons = re.findall(r"not fused: .*\n    (.*)", adds_atomically.explain(X, X, 64))
    assert reasons == ["no instruction next to it can share a loop with it", "it is atomic"]


def test_hotspots_runs_the_kernel_once_and_counts_each_part():
    y = np.zeros(1024, np.float32)
    text = adds_atomically.hotspots(1, X, y, 1024)
    np.testing.assert_array_equal(y, X.ravel() + 1)
    rows = re.findall(r"^ *([\d.]+)% +[\d,.]+ +([\d,]*)  ([a-z ]+):", text, re.MULTILINE)
    assert {(runs, kind) for _, runs, kind in rows} >= {("1", "staged"), ("1", "scalar loop")}
    assert sum(float(share) for share, *_ in rows) == pytest.approx(100, abs=1)


def test_hotspots_shows_a_guard_that_fails():
    memory = np.zeros(2048, np.float32)
    assert "guard failed" not in add.hotspots(1, X, X, memory, 1024, 128)
    assert re.search(r"\b8  staged, as its guard failed", add.hotspots(1, memory, X, memory[8:], 1024, 128))


def test_hotspots_refuses_the_simulator():
    with pyasc.simulate(), pytest.raises(pyasc.LaunchError, match="outside the simulator"):
        add.hotspots(1, X, X, X.copy(), 1024, 128)

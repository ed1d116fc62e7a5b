"""Advice names the line that costs time, its gain is about what the fix brings, and the fixed kernel gets none."""

import linecache
import re

import numpy as np
import pytest

import pyasc
from benchmarks.kernels import copy_in, copy_out, global_tensor
from benchmarks.timeline import placed_adds, product, tiled_add
from pyasc import TPosition


@pyasc.kernel
def halve(x, y, tiles, tile, buffers, passes):
    pipe, inputs, outputs = pyasc.TPipe(), pyasc.TQue(TPosition.VECIN, 1), pyasc.TQue(TPosition.VECOUT, 1)
    pipe.InitBuffer(inputs, buffers, 4 * tile)
    pipe.InitBuffer(outputs, buffers, 4 * tile)
    for index in range(tiles):
        offset = (pyasc.GetBlockIdx() * tiles + index) * tile
        copy_in(inputs, global_tensor(x + offset), tile)
        a, b = inputs.DeQue(), outputs.AllocTensor(y.dtype)
        for _ in range(passes):
            pyasc.Exp(b, a, tile)
        outputs.EnQue(b)
        inputs.FreeTensor(a)
        copy_out(global_tensor(y + offset), outputs, tile)


def simulated(launch):
    with pyasc.simulate() as sim:
        launch()
    return sim.timeline


def halving(blocks=1, tiles=16, tile=4096, buffers=2, passes=1):
    return simulated(
        lambda: halve[blocks](*np.zeros((2, blocks * tiles * tile), np.float32), tiles, tile, buffers, passes)
    )


def adding(second):
    return simulated(lambda: placed_adds[1](100, 0, second, 0x20000))


@pytest.mark.parametrize(
    ("id", "line", "slow", "fixed"),
    [
        ("small-copies", "DataCopy", lambda: halving(tiles=256, tile=16), lambda: halving(tiles=2, tile=2048)),
        ("bank-conflict", "pyasc.Add", lambda: adding(0x4000), lambda: adding(0x4100)),
        ("gm-unaligned", "DataCopy", lambda: halving(tile=4104), halving),
        ("single-buffer", "InitBuffer(inputs", lambda: halving(buffers=1, passes=4), lambda: halving(passes=4)),
        ("idle-cores", "DataCopy", lambda: halving(1, 48, 8192, passes=2), lambda: halving(48, 1, 8192, passes=2)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_advice_and_its_gain(id, line, slow, fixed):
    slow, fixed = slow(), fixed()
    (advice,) = [advice for advice in slow.advice if advice.id == id]
    assert line in linecache.getline(advice.file, advice.line)
    promised = float(re.search(r"gain is ([\d.]+) of", advice.message)[1])
    assert promised == pytest.approx(slow.microseconds - fixed.microseconds, rel=0.2)
    assert id not in [advice.id for advice in fixed.advice]
    assert str(advice) in slow.summary() and advice.to_dict() in slow.to_dict()["advice"]


def test_no_advice_for_a_small_gain():
    assert not halving(tiles=2, tile=72, buffers=1).advice
    # Its sources conflict and it has single buffers, but GM is the limit.
    assert not simulated(lambda: tiled_add[48](*np.zeros((3, 48 * 4 * 16384), np.float16), 4, 16384, 1)).advice


def test_a_product_of_one_row_is_bound_by_its_loads():
    k, n = 1024, 256
    tiling = pyasc.TCubeTiling(1, 1, n, k, k, 1, n, k, 16, 256, 64)
    timeline = simulated(lambda: product[1](*(np.zeros(size, np.float16) for size in (k, n * k, n)), tiling))
    (kernel,) = timeline.to_dict()["kernels"]
    assert kernel["bounding_pipe"] == "MTE2" and kernel["gm_bytes"] == 2 * (k + n * k + n)
    assert all(0 < timeline.busy[pipe] < timeline.busy["MTE2"] for pipe in ("MTE1", "M", "FIX"))

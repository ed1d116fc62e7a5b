"""Scalar loads and stores take a short way in the eager driver. The interpreter has only the general one."""

import itertools
import math
import random

import ml_dtypes
import numpy as np
import pytest
from pieces import buffers

import pyasc

DTYPES = [
    np.bool_,
    np.int8,
    np.uint8,
    np.int16,
    np.int32,
    np.uint32,
    np.int64,
    np.uint64,
    np.float16,
    ml_dtypes.bfloat16,
    np.float32,
    np.float64,
]
VALUES = [
    0,
    -1,
    127,
    128,
    70_000,
    -(2**31),
    2**53 + 1,
    2**60 + 2**36 + 1,
    True,
    -0.0,
    0.1,
    -2.7,
    1e-45,
    65520.0,
    1e300,
    1 + 2**-11 + 2**-40,
    1 + 2**-8 + 2**-40,
    math.inf,
]


@pyasc.kernel
def store_and_load(stored, loaded, value):
    stored[0] = value
    loaded[0] = stored[0]


@pytest.mark.parametrize("dtype", DTYPES)
def test_both_ways_convert_alike(dtype):
    for value in VALUES:
        results = []
        for interpret in (False, True):
            stored, loaded = np.zeros(1, dtype), np.zeros(1)
            with pyasc.simulate(interpret=interpret):
                store_and_load[1](stored, loaded, value)
            results.append(stored.tobytes() + loaded.tobytes())
        assert results[0] == results[1], value


@pyasc.kernel
def follow(x, script: pyasc.ConstExpr[tuple]):
    (local,), gm = buffers(1, 32), pyasc.GlobalTensor()
    gm.SetGlobalBuffer(x + 8 * pyasc.GetBlockIdx())
    for step, index in script:
        if step == 0:
            gm.SetValue(index, 1.0)
        elif step == 1:
            local.SetValue(index, gm.GetValue(index))
        elif step == 2:
            gm.SetValue(index, local.GetValue(index))
        elif step == 3:
            pyasc.DataCopy(local, gm, 8)
        elif step == 4:
            pyasc.DataCopy(gm, local, 8)
        elif step == 5:
            pyasc.Duplicate(local, 2.0, 16)
        else:
            pyasc.PipeBarrier(pyasc.PIPE_ALL)


def test_both_ways_find_the_same_hazards():
    rng, seen = random.Random(0), set()
    for _, blocks in itertools.product(range(40), (1, 2)):
        script, outcomes = tuple((rng.randrange(7), rng.randrange(20)) for _ in range(6)), []
        for interpret in (False, True):
            x = np.arange(32, dtype=np.float32)
            with pyasc.simulate(interpret=interpret) as sim:
                follow[blocks](x, script)
            outcomes.append((x.tobytes(), [(found.id, found.line, found.count) for found in sim.findings + sim.notes]))
        assert outcomes[0] == outcomes[1], script
        seen |= {finding.id for finding in sim.findings}
    assert seen >= {"core-overlap", "cross-pipe-race", "scalar-cache-line", "uninit-read"}

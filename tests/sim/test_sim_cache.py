"""The scalar data cache, and kernels that are built without the compiler's barriers."""

import numpy as np
import pytest

import pyasc
from pyasc import CacheLine, DcciDst


def gm(address):
    tensor = pyasc.GlobalTensor()
    tensor.SetGlobalBuffer(address)
    return tensor


@pyasc.kernel
def follow(y, script: pyasc.ConstExpr[str]):
    """Each step is a core, an action and an element, such as "0 set 3". "sync" is a barrier of all cores."""
    local = pyasc.LocalTensor(y.dtype, pyasc.TPosition.VECCALC, 0, 8)
    pyasc.Duplicate(local, 1, 8)
    for step in script.split(", "):
        pyasc.PipeBarrier(pyasc.PIPE_ALL)
        if step == "sync":
            pyasc.SyncAll()
        elif pyasc.GetBlockIdx() == int(step.split()[0]):
            action, place = step.split()[1], gm(y + int(step.split()[2]))
            if action == "set":
                place.SetValue(0, 1)
            elif action == "get":
                place.GetValue(0)
            elif action == "store":
                pyasc.DataCopy(place, local, 8)
            elif action == "load":
                pyasc.DataCopy(local, place, 8)
            elif action == "preload":
                pyasc.DataCachePreload(place, 0)
            else:
                extent = CacheLine.ENTIRE_DATA_CACHE if action == "flush_all" else CacheLine.SINGLE_CACHE_LINE
                target = DcciDst.CACHELINE_UB if action == "flush_ub" else DcciDst.CACHELINE_OUT
                pyasc.DataCacheCleanAndInvalid(place, extent, target)


SCRIPTS = {
    None: [
        "0 set 0, 0 get 0, 0 set 1",
        "0 set 0, 0 flush 15, sync, 1 get 0",
        "0 set 0, 0 flush_all 16, sync, 1 set 1",
        "0 set 0, sync, 1 get 1, 1 load 8",
        "0 store 0, sync, 1 get 0",
        "1 get 8, 0 store 0, sync, 1 flush 0, 1 get 0",
        "0 store 0, sync, 1 flush 0, 1 set 8",
        "0 set 8, 0 flush 8, 0 store 0",
    ],
    "stale-cache": [
        "0 set 0, sync, 1 get 0",
        "0 set 0, 0 load 0",
        "0 set 0, sync, 1 set 1",
        "0 set 0, 0 flush 16, sync, 1 get 0",
        "0 set 0, 0 flush_ub 0, sync, 1 get 0",
        "0 set 0, sync, 0 flush 0, 1 get 0",
        "1 set 0, sync, 1 flush 0, 0 get 0",
        "0 flush 0, 0 set 0, sync, 1 load 0",
        "1 get 8, 0 store 0, sync, 1 get 0",
        "0 preload 0, 0 store 0, 0 get 0",
        "1 get 1, 0 set 0, 0 flush 0, sync, 1 set 1",
    ],
    "scalar-cache-line": [
        "0 set 0, 0 flush 0, 1 set 1, 1 flush 1",
        "0 set 8, sync, 1 store 0",
        "0 store 0, sync, 1 set 8",
        "0 store 0, 1 flush 0, sync, 1 set 8",
    ],
}


@pytest.mark.parametrize("interpret", [False, True])
@pytest.mark.parametrize("script, expected", [(script, id) for id, some in SCRIPTS.items() for script in some])
def test_what_the_cache_hides_or_undoes(script, expected, interpret):
    with pyasc.simulate(interpret=interpret) as sim:
        follow[2](np.zeros(32, np.int32), script)
    assert [finding.id for finding in sim.findings] == [expected] * bool(expected)


@pytest.mark.parametrize("auto_sync, expected", [(True, []), (False, ["same-pipe-race", "cross-pipe-race"])])
def test_without_auto_sync_vectors_and_scalars_need_their_own_barriers(auto_sync, expected):
    @pyasc.kernel(auto_sync=auto_sync)
    def unordered(y):
        local = pyasc.LocalTensor(y.dtype, pyasc.TPosition.VECCALC, 0, 8)
        pyasc.Duplicate(local, 1, 8)
        pyasc.Adds(local, local, 1, 8)
        y[0] = local.GetValue(0)

    with pyasc.simulate() as sim:
        unordered[1](np.zeros(1, np.int32))
    assert [finding.id for finding in sim.findings] == expected

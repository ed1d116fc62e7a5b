"""Nothing is synchronised for a kernel of the C API, so each of its own calls must order exactly what it says."""

import numpy as np
import pytest

import pyasc
from pyasc import PIPE_MTE3, PIPE_V, c


def loads_done():
    c.asc_sync_mte2(0)


def vector_barrier():
    c.asc_sync_pipe(PIPE_V)


def results_ready():
    c.asc_sync_notify(PIPE_V, PIPE_MTE3, 0)
    c.asc_sync_wait(PIPE_V, PIPE_MTE3, 0)


def nothing():
    pass


@pyasc.kernel
def quadruple(x, y, syncs):
    c.asc_init()
    a = c.ubuf(x.dtype, 64)
    c.asc_copy_gm2ub(a, x, 256)
    syncs[0]()
    c.asc_add(a, a, a, 64)
    syncs[1]()
    c.asc_add(a, a, a, 64)
    syncs[2]()
    c.asc_copy_ub2gm(y, a, 256)


@pytest.mark.parametrize(
    "syncs, found",
    [
        ((loads_done, vector_barrier, results_ready), set()),
        ((nothing, vector_barrier, results_ready), {"cross-pipe-race"}),
        ((loads_done, nothing, results_ready), {"same-pipe-race"}),
        ((loads_done, vector_barrier, loads_done), {"cross-pipe-race"}),
    ],
)
def test_each_missing_sync_is_found(syncs, found):
    x, y = np.ones((2, 64), np.float32)
    with pyasc.simulate() as sim:
        quadruple[1](x, y, syncs)
    assert {finding.id for finding in sim.findings} == found and set(y) == {4}

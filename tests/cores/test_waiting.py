"""Cores that wait for each other, on fewer threads than blocks."""

import numpy as np
import pytest
from ub_kernels import at, fails, load, scratch, store

import pyasc
from pyasc import PIPE_MTE3, float32, int32
from pyasc.language.builder import MIX, current

pytestmark = pytest.mark.usefixtures("engine", "threads")


@pytest.fixture(params=[1, 2])
def threads(request):
    before = pyasc.get_num_threads()
    pyasc.set_num_threads(request.param)
    yield
    pyasc.set_num_threads(before)


def hardware(gm, ub):
    pyasc.SyncAll()


def software(gm, ub):
    pyasc.SyncAll(gm, ub)


def flags(gm, ub):
    pyasc.CrossCoreSetFlag(19, 0, PIPE_MTE3)
    pyasc.CrossCoreWaitFlag(3)


@pyasc.kernel
def rotate(rows, counters, rounds, barrier):
    """In each round, every core takes its neighbour's row and adds 1."""
    pipe, core = pyasc.TPipe(), pyasc.GetBlockIdx()
    row, polled = scratch(pipe, int32, 8), scratch(pipe, int32, 8 * 48)
    for _ in range(rounds):
        pyasc.Adds(row, load(row, rows + 8 * ((core + 1) % pyasc.GetBlockNum()), 8), 1, 8)
        barrier(at(counters), polled)
        store(rows + 8 * core, row, 8)
        barrier(at(counters), polled)


@pytest.mark.parametrize(
    "barrier, blocks, rounds",
    [(hardware, 48, 2), (hardware, 1, 2), (software, 48, 1), (software, 5, 3), (flags, 48, 1), (flags, 3, 18)],
)
def test_barriers(barrier, blocks, rounds):
    start, counters = 100 * np.arange(8 * blocks, dtype=np.int32).reshape(blocks, 8), np.zeros((blocks, 8), np.int32)
    rows = start.copy()
    rotate[blocks](rows, counters, rounds, barrier)
    np.testing.assert_array_equal(rows, np.roll(start, -rounds, 0) + rounds)
    assert set(counters[:, 0]) == {2 * rounds if barrier is software else 0}


def test_sync_all_over_the_first_cores():
    @pyasc.kernel
    def some(counters, used):
        if pyasc.GetBlockIdx() < used:
            pyasc.SyncAll(at(counters), scratch(pyasc.TPipe(), int32, 8 * used), used)

    counters = np.zeros((6, 8), np.int32)
    some[6](counters, 4)
    assert counters[:, 0].tolist() == [1, 1, 1, 1, 0, 0]


def test_a_chain_of_ib_events_runs_against_block_order():
    @pyasc.kernel
    def suffix_sums(rows, slots):
        pipe, core = pyasc.TPipe(), pyasc.GetBlockIdx()
        own, later, polled = [scratch(pipe, int32, 8) for _ in range(3)]
        load(own, rows + 8 * core, 8)
        if core + 1 < pyasc.GetBlockNum():
            pyasc.IBWait(at(slots), polled, core + 1, 1)
            pyasc.Add(own, own, load(later, rows + 8 * core + 8, 8), 8)
        store(rows + 8 * core, own, 8)
        pyasc.IBSet(at(slots), polled, core, 1)

    start, slots = np.arange(48 * 8, dtype=np.int32).reshape(48, 8), np.zeros((2, 48, 8), np.int32)
    rows = start.copy()
    suffix_sums[48](rows, slots)
    np.testing.assert_array_equal(rows, start[::-1].cumsum(0)[::-1])
    assert np.argwhere(slots).tolist() == [[1, 0, 0]]  # the one set that nobody waited for


def test_flags_between_the_two_cores_of_a_pair():
    @pyasc.kernel
    def swap(rows, flag):
        core = pyasc.GetBlockIdx()
        if core < 4:
            row = load(scratch(pyasc.TPipe(), int32, 8), rows + 8 * (core ^ 1), 8)
            pyasc.CrossCoreSetFlag(flag, 1, pyasc.PIPE_MTE2)
            pyasc.CrossCoreWaitFlag(flag, 1, pyasc.PIPE_S)
            store(rows + 8 * core, row, 8)

    rows = np.arange(6, dtype=np.int32).repeat(8)
    swap[6](rows, 15)
    assert rows[::8].tolist() == [1, 0, 3, 2, 4, 5]


def test_two_vector_cores_a_block_all_meet():
    def mixed(out):
        current().needs(MIX)
        core = pyasc.GetBlockIdx()
        pyasc.InitOutput(at(out)[16 * core], 1, 10 * pyasc.c.block_idx() + pyasc.GetSubBlockIdx())
        pyasc.SyncAll(False)
        cores = pyasc.GetBlockNum() * pyasc.GetTaskRatio()
        pyasc.InitOutput(at(out)[16 * core + 8], 1, out[16 * (cores - 1 - core)])

    out = np.zeros((48, 16), np.int32)
    pyasc.kernel(mixed)[24](out)
    assert out[::-1, 8].tolist() == [10 * block + sub for block in range(24) for sub in (0, 1)]
    fails("barrier-deadlock", mixed, np.zeros((50, 16), np.int32), blocks=25)


def test_ordered_sections_make_float_atomics_reproducible():
    @pyasc.kernel
    def in_order(x, y, slots):
        pipe, cores = pyasc.TPipe(), pyasc.GetBlockNum()
        row, polled = scratch(pipe, float32, 8), scratch(pipe, int32, 8 * cores + 8)
        pyasc.InitDetermineComputeWorkspace(at(slots), polled)
        for i in range(2):
            load(row, x + 8 * (i * cores + pyasc.GetBlockIdx()), 8)
            pyasc.WaitPreBlock(at(slots), polled)
            pyasc.SetAtomicAdd(float32)
            store(y, row, 8)
            pyasc.SetAtomicNone()
            pyasc.NotifyNextBlock(at(slots), polled)

    x, y = np.random.default_rng(0).lognormal(0, 5, (96, 8)).astype(np.float32), np.zeros(8, np.float32)
    in_order[48](x, y, np.zeros(48 * 8, np.int32))
    np.testing.assert_array_equal(y, x.cumsum(0)[-1])


def all_but_one(slots):
    if pyasc.GetBlockIdx() != 1:
        pyasc.SyncAll()


def with_cube_cores(slots):
    pyasc.SyncAll(is_aiv_only=False)


def lone_ib_wait(slots):
    pyasc.IBWait(at(slots), scratch(pyasc.TPipe(), int32, 8), 0, 0)


def lone_flag_wait(slots):
    pyasc.CrossCoreSetFlag(2, 2, PIPE_MTE3)
    pyasc.CrossCoreWaitFlag(2)


def never_notified(slots):
    pyasc.WaitPreBlock(at(slots), scratch(pyasc.TPipe(), int32, 64))


@pytest.mark.parametrize(
    "function, block",
    [(all_but_one, 0), (with_cube_cores, 0), (lone_ib_wait, 0), (lone_flag_wait, 0), (never_notified, 1)],
)
def test_deadlocks_are_reported(function, block):
    assert fails("barrier-deadlock", function, np.zeros(64, np.int32), blocks=3).block in (block, None)


def test_more_blocks_than_cores_is_a_deadlock():
    fails("barrier-deadlock", lambda: pyasc.SyncAll(), blocks=49, match="has 48")
    pyasc.set_platform("Ascend910B4")
    fails("barrier-deadlock", lambda: pyasc.SyncAll(), blocks=41, match="has 40")


def test_a_flag_counts_to_15():
    def eager(count):
        for _ in range(count):
            pyasc.CrossCoreSetFlag(0, 0, PIPE_MTE3)

    pyasc.kernel(eager)[2](15)
    fails("field-overflow", eager, 16, blocks=2)


def test_workspaces_are_checked():
    def barrier(slots, length):
        pyasc.SyncAll(at(slots), scratch(pyasc.TPipe(), int32, length))

    fails("gm-out-of-bounds", barrier, np.zeros(8, np.int32), 32, blocks=4)
    fails("ub-out-of-bounds", barrier, np.zeros(32, np.int32), 8, blocks=4)

"""`blocks=` checks some blocks, and still runs them all."""

import numpy as np
import pytest

import pyasc
from pyasc.cli import main


@pyasc.kernel
def count(y, racy, wild, waits: pyasc.ConstExpr[bool] = False):
    """Each block adds 1 to its own 64 elements."""
    block, y_gm = pyasc.GetBlockIdx(), pyasc.GlobalTensor()
    y_gm.SetGlobalBuffer(y)
    tile = pyasc.LocalTensor(y.dtype, addr=0, tile_size=64)
    pyasc.DataCopy(tile, y_gm[64 * block + (10**6 if block == wild else 0)], 64)
    if block != racy:
        pyasc.PipeBarrier(pyasc.PIPE_ALL)
    pyasc.Adds(tile, tile, 1.0, 64)
    pyasc.PipeBarrier(pyasc.PIPE_ALL)
    pyasc.DataCopy(y_gm[64 * block], tile, 64)
    if waits:
        pyasc.SyncAll()


def run(blocks, racy=-1, wild=-1, waits=False):
    y = np.zeros(7 * 64, np.float32)
    with pyasc.simulate(blocks=blocks) as sim:
        count[7](y, racy, wild, waits)
    assert (y == 1).all()
    return sim


@pytest.mark.parametrize("waits", [False, True])
@pytest.mark.parametrize(("blocks", "checked"), [([0, -1], {0, 6}), ([3], {3}), ([99, -99, 2], {0, 2, 6})])
def test_only_the_listed_blocks_are_reported_and_all_run_once(blocks, checked, waits):
    reported = {finding.block for racy in range(7) for finding in run(blocks, racy, waits=waits).findings}
    assert reported == checked


def test_the_timeline_covers_every_block():
    some, whole = run([0, -1]), run(None)
    assert some.timeline.microseconds == pytest.approx(whole.timeline.microseconds)
    assert some.timeline.to_dict()["kernels"][0]["blocks"] == 7 and not some.notes


def test_an_unchecked_block_still_faults():
    with pytest.raises(pyasc.KernelError) as raised:
        run([0, -1], wild=4)
    assert (raised.value.id, raised.value.block) == ("gm-out-of-bounds", 4)


def test_a_kernel_that_cannot_be_compiled_is_simulated_whole():
    @pyasc.kernel
    def with_numpy(y):
        y[16 * pyasc.GetBlockIdx()] = float(np.cumsum(np.arange(pyasc.GetBlockIdx() + 1))[-1])

    y = np.zeros(64, np.float32)
    with pyasc.simulate(blocks=[0]):
        with_numpy[4](y)
    assert y[::16].tolist() == [0, 1, 3, 6]


@pytest.mark.parametrize("blocks", [[], 3, "0,-1", [0.5]])
def test_bad_blocks_are_refused(blocks):
    with pytest.raises((TypeError, ValueError), match=r"such as \[0, -1\]"):
        pyasc.simulate(blocks=blocks)


def test_the_command_takes_blocks(tmp_path):
    script = tmp_path / "racy.py"
    script.write_text("from test_sim_sampling import *\ncount[7](np.zeros(448, np.float32), 3, -1)")
    assert main(["check", "--blocks", "0,-1", str(script)]) == 0
    assert main(["check", "--blocks=-1,3", str(script)]) == 1
    assert main(["check", str(script), "--blocks", "-1,3"]) == 1

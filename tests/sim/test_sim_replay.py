"""A replayed call does what the call itself would."""

import dataclasses

import numpy as np
import pytest
from pieces import N, buffers, ids, sync
from ub_kernels import at

import pyasc


@pyasc.kernel
def scale_rows(x, y, rows, scales: pyasc.ConstExpr, masks: pyasc.ConstExpr):
    source, target = pyasc.GlobalTensor(), pyasc.GlobalTensor()
    source.SetGlobalBuffer(x)
    target.SetGlobalBuffer(y)
    local = pyasc.LocalTensor(x.dtype, pyasc.TPosition.VECCALC, 0, 64)
    for row in range(rows):
        place, burst = local[8 * (row % 4)], pyasc.DataCopyExtParams(1, 32)
        pyasc.DataCopyPad(place, source[8 * row], burst)
        pyasc.PipeBarrier(pyasc.PIPE_ALL)
        pyasc.SetVectorMask(masks[row % 5], dtype=x.dtype)
        pyasc.Muls(place, place, scales[row % 3], 0, 1, pyasc.UnaryRepeatParams(), is_set_mask=False)
        pyasc.PipeBarrier(pyasc.PIPE_ALL)
        pyasc.DataCopyPad(target[8 * row], place, burst)
    pyasc.ResetMask()


def test_addresses_registers_and_signed_zeros_tell_calls_apart():
    x, scales, masks = np.arange(1, 961, dtype=np.float32).reshape(120, 8), (0.0, -0.0, 2.0), (8, 3, 8, 5, 8)
    expected = x.copy()
    for number, row in enumerate(expected):
        row[: masks[number % 5]] *= scales[number % 3]
    with pyasc.simulate() as sim:
        scale_rows[1](x, y := np.zeros_like(x), 120, scales, masks)
    assert y.tobytes() == expected.tobytes() and not sim.findings


def test_a_replayed_copy_is_still_checked():
    x = np.ones(80, np.float32)
    with pytest.raises(pyasc.KernelError, match="gm-out-of-bounds"), pyasc.simulate():
        scale_rows[1](x, x.copy(), 12, (1.0,) * 3, (8,) * 5)


@dataclasses.dataclass
class Tiling:
    step: float


@pytest.mark.parametrize(("slip", "finding"), [("", None), ("fill", "uninit-read"), ("sync", "cross-pipe-race")])
def test_a_block_inherits_nothing_from_those_before_it(slip, finding):
    @pyasc.kernel
    def doubles(y, tiling):
        a, b = buffers(2)
        is_last, tiling.step = pyasc.GetBlockIdx() == 5, tiling.step + 1
        if not (is_last and slip == "fill"):
            pyasc.Duplicate(a, tiling.step, N)
        pyasc.Add(b, a, a, N)
        if not (is_last and slip == "sync"):
            sync(pyasc.HardEvent.V_MTE3)
        pyasc.DataCopy(at(y + pyasc.GetBlockIdx() * N), b, N)

    with pyasc.simulate() as sim:
        doubles[6](y := np.zeros((6, N), np.float32), Tiling(1.0))
    assert ids(sim) == [finding] * bool(slip) and all(found.block == 5 for found in sim.findings)
    assert (y[:5] == 4).all() and np.isnan(y[5]).all() == (slip == "fill")

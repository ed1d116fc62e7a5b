"""What the simulator finds on a cube core, and what each kind of core does with the other's calls."""

import numpy as np
import pytest
from cube_kernels import product, registered, tensor, tiling_for, whole

import pyasc
from pyasc import HardEvent, KernelType, LocalTensor, TPosition, float32, half

A, W = whole((16, 16), np.float16, 0), whole((16, 16), np.float16, 1)


def sync(name, missing=""):
    if name != missing:
        pyasc.SetFlag(HardEvent[name], 3)
        pyasc.WaitFlag(HardEvent[name], 3)


def square(a, w, c, missing="", flags=(0, 0, 0)):
    """c = 2 * a @ w.T"""
    a1, b1 = LocalTensor(half, TPosition.A1, 0, 256), LocalTensor(half, TPosition.B1, 512, 256)
    a2, b2 = LocalTensor(half, TPosition.A2, 0, 256), LocalTensor(half, TPosition.B2, 0, 256)
    sums = LocalTensor(float32, TPosition.CO1, 0, 256)
    pyasc.DataCopy(a1, tensor(a), 256)
    pyasc.DataCopy(b1, tensor(w), 256)
    sync("MTE2_MTE1", missing)
    pyasc.LoadData(a2, a1, (0, 1))
    pyasc.LoadData(b2, b1, (0, 1))
    sync("MTE1_M", missing)
    pyasc.Mmad(sums, a2, b2, (16, 16, 16, flags[0]))
    if missing != "PIPE_M":
        pyasc.PipeBarrier(pyasc.PIPE_M)
    pyasc.Mmad(sums, a2, b2, (16, 16, 16, flags[1], False, False))
    sync("M_FIX", missing)
    pyasc.Fixpipe(tensor(c), sums, pyasc.FixpipeParamsV220(16, 16, 16, 16, unit_flag=flags[2]))


def findings(function, *arguments, kind=KernelType.AIC_ONLY):
    with pyasc.simulate() as sim:
        pyasc.kernel(function, kernel_type=kind)[1](A, W, np.zeros((16, 16), np.float32), *arguments)
    return [(finding.id, finding.message) for finding in sim.findings]


@pytest.mark.parametrize(
    ("missing", "memory"), [("MTE2_MTE1", "L1"), ("MTE1_M", "L0A"), ("PIPE_M", "L0C"), ("M_FIX", "L0C")]
)
def test_a_missing_step_is_one_race_with_its_remedy(missing, memory):
    ((id, message),) = findings(square, missing)
    assert id.endswith("pipe-race") and missing in message and f"{memory} bytes" in message


@pytest.mark.parametrize(
    ("flags", "expected"),
    [((2, 3, 3), []), ((2, 2, 3), ["flag-unpaired"]), ((3, 3, 3), ["flag-unpaired"]), ((2, 3, 0), ["cross-pipe-race"])],
)
def test_unit_flags_stand_in_for_events(flags, expected):
    assert [id for id, _ in findings(square, "M_FIX", flags)] == expected


def test_a_pipe_keeps_three_flags_set():
    def flag(a, w, c, id):
        pyasc.TPipe()
        pyasc.SetFlag(HardEvent.M_MTE1, id)
        pyasc.WaitFlag(HardEvent.M_MTE1, id)

    assert not findings(flag, 3)
    assert "A TPipe keeps" in findings(flag, 2)[0][1]


def test_a_freed_tensor_in_l1_is_named():
    def late(a, w, c):
        que = pyasc.TQue(TPosition.A1, 1)
        pyasc.TPipe().InitBuffer(que, 1, 512)
        local = que.AllocTensor(half)
        que.FreeTensor(local)
        pyasc.DataCopy(local, tensor(a), 256)

    ((id, message),) = findings(late)
    assert id == "use-after-free" and "TQue(A1) que" in message


def doubled(a, w, c, y, pipe=pyasc.PIPE_FIX):
    """Only the flags are guarded: each kind of core skips the other's calls."""
    square(a, w, c)
    if pyasc.ASCEND_IS_AIC:
        pyasc.CrossCoreSetFlag(0, 2, pipe)
    else:
        pyasc.CrossCoreWaitFlag(0)
    local, start = LocalTensor(float32, TPosition.VECIN, 0, 128), 128 * pyasc.GetSubBlockIdx()
    pyasc.DataCopy(local, tensor(c + start), 128)
    sync("MTE2_V")
    pyasc.Add(local, local, local, 128)
    sync("V_MTE3")
    pyasc.DataCopy(tensor(y + start), local, 128)


def test_a_kernel_with_no_type_gets_the_cores_that_it_uses(engine):
    c, y = np.zeros((2, 16, 16), np.float32)
    pyasc.kernel(doubled)[1](A, W, c, y)
    np.testing.assert_array_equal(y, 4 * product(A, W.T))
    pyasc.kernel(square)[1](W, A, c)
    np.testing.assert_array_equal(c, 2 * product(W, A.T))


def test_a_signal_covers_only_its_own_pipe():
    found = findings(doubled, np.zeros(256, np.float32), pyasc.PIPE_MTE2, kind=KernelType.MIX_AIC_1_2)
    assert [id for id, _ in found] == ["core-overlap"]


@pytest.mark.parametrize("cube_only", [False, True])
def test_a_matmul_runs_once_in_a_mixed_kernel(engine, cube_only):
    @pyasc.kernel(kernel_type=KernelType.MIX_AIC_1_1, cube_only=cube_only)
    def accumulate(a, b, c, tiling):
        mm = registered(a, b, c, tiling)
        if pyasc.ASCEND_IS_AIC or not cube_only:
            mm.IterateAll(tensor(c), 1)

    c = np.zeros((16, 16), np.float32)
    accumulate[1](A, W, c, tiling_for(16, 16, 16))
    np.testing.assert_array_equal(c, product(A, W))

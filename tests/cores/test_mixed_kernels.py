"""Kernels that both kinds of core run, and the flags between them."""

import numpy as np
import pytest

import pyasc
from pyasc import PIPE_FIX, PIPE_MTE3, CrossCoreSetFlag, CrossCoreWaitFlag, KernelType


def put(address, value):
    pyasc.WriteGmByPassDCache(address, value)


def get(address):
    return pyasc.ReadGmByPassDCache(address)


def identify(cubes, vectors):
    facts = (pyasc.GetBlockNum(), pyasc.GetTaskRatio(), pyasc.GetSubBlockIdx())
    for place, fact in enumerate(facts):
        (cubes if pyasc.ASCEND_IS_AIC else vectors)[8 * pyasc.GetBlockIdx() + place] = fact


@pytest.mark.parametrize(
    ("kind", "on_cubes", "on_vectors"),
    [
        (None, [], [[2, 1, 0]] * 2),
        (KernelType.AIC_ONLY, [[2, 1, 0]] * 2, []),
        (KernelType.MIX_AIC_1_1, [[2, 1, 0]] * 2, [[2, 1, 0]] * 2),
        (KernelType.MIX_AIC_1_2, [[2, 1, 0]] * 2, [[2, 2, 0], [2, 2, 1]] * 2),
    ],
)
def test_the_type_says_which_cores_run(engine, kind, on_cubes, on_vectors):
    found = np.zeros((2, 5, 8), np.int64)
    pyasc.kernel(identify, kernel_type=kind)[2](*found)
    assert [rows[rows[:, 0] > 0, :3].tolist() for rows in found] == [on_cubes, on_vectors]


def relay(mail, out, rounds, ahead):
    """The cube core posts numbers, up to `ahead` before they are read. Then all cores meet, in every way."""
    block = pyasc.GetBlockIdx() // pyasc.GetTaskRatio()
    total, posts = 0, mail + block * rounds * 8
    for step in range(rounds):
        if pyasc.ASCEND_IS_AIC:
            if step >= ahead:
                CrossCoreWaitFlag(2)
            put(posts + 8 * step, step + block)
            CrossCoreSetFlag(1, 2, PIPE_FIX)
        else:
            CrossCoreWaitFlag(1)
            total += get(posts + 8 * step)
            if step < rounds - ahead:
                CrossCoreSetFlag(2, 2, PIPE_MTE3)
    for mode in (0,) if pyasc.ASCEND_IS_AIC else (0, 1):
        CrossCoreSetFlag(1, mode, PIPE_MTE3)
        CrossCoreWaitFlag(1)
    pyasc.SyncAll()
    if pyasc.ASCEND_IS_AIV:
        put(out + 8 * pyasc.GetBlockIdx(), total)
    pyasc.SyncAll(is_aiv_only=False)
    if pyasc.ASCEND_IS_AIC:
        put(posts, get(out))


@pytest.mark.parametrize(("kind", "ratio"), [(KernelType.MIX_AIC_1_1, 1), (KernelType.MIX_AIC_1_2, 2)])
def test_flags_are_counted(engine, kind, ratio):
    kernel = pyasc.kernel(relay, kernel_type=kind)
    for ahead in (2, 40):
        mail, out = np.zeros((3, 40, 8), np.int64), np.zeros((3 * ratio, 8), np.int64)
        kernel[3](mail, out, 40, ahead)
        assert out[:, 0].tolist() == np.repeat(780 + 40 * np.arange(3), ratio).tolist()
        assert mail[:, 0, 0].tolist() == [780] * 3


@pyasc.kernel(kernel_type=KernelType.MIX_AIC_1_2)
def signals(first, second, waits):
    if pyasc.ASCEND_IS_AIC:
        for _ in range(waits):
            CrossCoreWaitFlag(0)
    else:
        for _ in range(second if pyasc.GetSubBlockIdx() else first):
            CrossCoreSetFlag(0, 2, PIPE_MTE3)


@pytest.mark.parametrize(
    ("blocks", "counts", "expected"),
    [(1, (2, 0, 1), "barrier-deadlock"), (1, (17, 17, 1), "field-overflow"), (25, (1, 1, 1), "barrier-deadlock")],
)
def test_flags_that_do_not_add_up_fault(engine, blocks, counts, expected):
    signals[1](16, 16, 1)
    with pytest.raises(pyasc.KernelError) as caught:
        signals[blocks](*counts)
    assert caught.value.id == expected


def test_a_bad_type_is_refused():
    with pytest.raises(TypeError, match="pyasc.KernelType"):
        pyasc.kernel(kernel_type="mix")

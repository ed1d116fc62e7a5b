"""What is reported about a value's origin, and about memory that pyasc allocates."""

import numpy as np
import pytest

import pyasc
from pyasc import acl, float32, half, int16, int32


def gm(address):
    tensor = pyasc.GlobalTensor()
    tensor.SetGlobalBuffer(address)
    return tensor


@pyasc.kernel
def apply(x, y, count, pad, body: pyasc.ConstExpr):
    a, b, c = (pyasc.LocalTensorAuto(x.dtype, 64) for _ in range(3))
    padding = pyasc.DataCopyPadExtParams(True, 0, -count % 8, pad)
    pyasc.DataCopyPad(a, gm(x), pyasc.DataCopyExtParams(1, count * x.dtype.itemsize), padding)
    body(b, a, c)
    pyasc.DataCopyPad(gm(y), b, pyasc.DataCopyExtParams(1, y.dtype.itemsize))


def reported(body, values, dtype, pad=0):
    found = []
    for interpret in (False, True):
        with pyasc.simulate(interpret=interpret) as sim:
            apply[1](np.array(values, dtype), np.zeros(1, dtype), len(values), pad, body)
        found.append([report.id for report in sim.findings + sim.notes])
    assert found[0] == found[1]
    return found[0]


def maximum(b, a, c):
    pyasc.ReduceMax(b, a, c, 8)


def total(b, a, c):
    pyasc.ReduceSum(b, a, c, 8)


def total_of_exp(b, a, c):
    pyasc.Exp(a, a, 8)
    pyasc.WholeReduceSum(c, a, 8, 1, 1, 1, 8)
    b.SetValue(0, 2 * c.GetValue(0))


def square(b, a, c):
    pyasc.Mul(b, a, a, 8)


def square_and_scale(b, a, c):
    pyasc.Mul(c, a, a, 8)
    pyasc.Muls(b, c, 0.01, 8)


def square_and_clamp(b, a, c):
    pyasc.Mul(c, a, a, 8)
    pyasc.Mins(b, c, 6, 8)


def invert_and_scale(b, a, c):
    pyasc.Reciprocal(c, a, 8)
    pyasc.Muls(b, c, 0.01, 8)


def move_as_half(b, a, c):
    pyasc.Adds(b.ReinterpretCast(half), a.ReinterpretCast(half), 0, 8)


def gather_scaled(b, a, c):
    pyasc.Muls(c, a, 4, 8)
    pyasc.Gather(b, a, c.ReinterpretCast(pyasc.uint32), 0, 8)


def read_narrowed(b, a, c):
    b.SetValue(0, a.GetValue(pyasc.uint16(a.GetValue(0))))


def store_narrowed(b, a, c):
    b.SetValue(0, pyasc.uint16(a.GetValue(0)))


@pytest.mark.parametrize(
    "body, values, dtype, pad, expected",
    [
        (maximum, [-1] * 5, float32, 0, "padding-used"),
        (maximum, [1] * 5, float32, 0, None),
        (total, [-1] * 5, float32, 0, None),
        (total_of_exp, [1] * 5, float32, 0, "padding-used"),
        (total_of_exp, [1] * 5, float32, -np.inf, None),
        (square_and_scale, [300] * 8, half, 0, "float-overflow"),
        (square_and_scale, [1] + [300] * 7, half, 0, None),
        (square_and_scale, [np.inf] * 8, half, 0, None),
        (square, [300] * 8, half, 0, None),
        (square_and_clamp, [300] * 8, half, 0, None),
        (invert_and_scale, [0] * 8, half, 0, None),
        (move_as_half, [-1] * 8, int16, 0, "nan-bits"),
        (move_as_half, [1] * 8, int16, 0, None),
        (move_as_half, [np.nan] * 8, half, 0, None),
        (gather_scaled, [2**30] * 8, int32, 0, "index-overflow"),
        (gather_scaled, [1] * 8, int32, 0, None),
        (read_narrowed, [65539] * 8, int32, 0, "index-overflow"),
        (read_narrowed, [3] * 8, int32, 0, None),
        (store_narrowed, [65539] * 8, int32, 0, None),
    ],
)
def test_an_origin_is_reported_only_if_it_matters(body, values, dtype, pad, expected):
    assert reported(body, values, dtype, pad) == [expected] * bool(expected)


@pyasc.kernel
def copy(x, y, count, atomic: pyasc.ConstExpr[bool] = False):
    local = pyasc.LocalTensorAuto(x.dtype, 64)
    pyasc.DataCopy(local, gm(x + count * pyasc.GetBlockIdx()), count)
    if atomic:
        pyasc.SetAtomicAdd(x.dtype)
    pyasc.DataCopy(gm(y), local, count)
    pyasc.SetAtomicNone()


@pytest.mark.parametrize(
    "addends, expected", [([2**24, 1, 1], ["atomic-order"]), ([2**24, 1], []), ([0.1, 0.2, 0.3], [])]
)
def test_the_order_of_cores_atomics(addends, expected):
    with pyasc.simulate() as sim:
        copy[len(addends)](np.float32(addends).repeat(8), np.zeros(8, np.float32), 8, True)
    assert [report.id for report in sim.findings + sim.notes] == expected


@pytest.mark.parametrize("written, expected", [(16, []), (8, ["uninit-read"])])
def test_a_workspace_stays_unwritten_between_launches(written, expected):
    def tiling(plan, x, y):
        first, second = plan.workspace(16, float32), plan.workspace(16, float32)
        plan.launch(copy, 1, x, first, written)
        plan.launch(copy, 1, first, second, 16)
        plan.launch(copy, 1, second, y, 16)

    ports = {"inputs": [pyasc.Input("x", float32)], "outputs": [pyasc.Output("y")]}
    with pyasc.simulate() as sim:
        pyasc.Operator("Relay", **ports, infer=lambda x: (16,), tiling=tiling)(np.ones(16, np.float32))
    assert [report.id for report in sim.findings + sim.notes] == expected


def test_acl_memory_is_unwritten_at_first_and_unusable_once_freed():
    def findings():
        with pyasc.simulate() as sim:
            copy[1](memory, np.zeros(8, np.float32), 8)
        return [finding.id for finding in sim.findings]

    memory = acl.malloc(32, dtype=float32)
    assert findings() == ["uninit-read"]
    memory[:] = 0
    assert findings() == []
    acl.free(memory)
    assert findings() == ["use-after-free"]

"""Unwritten bytes are reported when they reach an output or a decision, and only then."""

import math

import numpy as np
import pytest
from pieces import N, buffers, code_at, ids, ramp, zeros
from ub_kernels import at, drain, load, scratch, store

import pyasc
from pyasc import TPosition

UNINIT = ["uninit-read"]


@pytest.mark.parametrize("stored, expected", [(16, []), (17, UNINIT)])
def test_padding_may_be_carried_through_arithmetic(simulated, stored, expected):
    def square(x, y, stored):
        a, b = buffers(2)
        pyasc.Mul(b, load(a, x, 16), a, N)
        pyasc.Exp(b, b, N)
        store(y, b, stored)

    sim = simulated(square, ramp(), zeros(), stored)
    assert ids(sim) == expected
    for finding in sim.findings:
        assert "Mul" in code_at(finding) and "bytes 64 to 255" in finding.message and "'y'" in finding.message


@pytest.mark.parametrize("count, expected", [(24, []), (25, UNINIT)])
def test_a_reduction_over_padding(simulated, count, expected):
    def total(x, y, count):
        a, work, out = buffers(3)
        pyasc.ReduceSum(out, load(a, x, 24), work, count)
        store(y, out, 1)

    assert ids(simulated(total, ramp(), zeros(1), count)) == expected


@pytest.mark.parametrize("stored, expected", [(13, []), (14, UNINIT)])
def test_comparison_flags_are_followed_bit_by_bit(simulated, stored, expected):
    def choose(x, y, stored):
        a, b, flags = buffers(3)
        pyasc.Duplicate(a, 1.0, 13)
        load(b, x, N)
        bits = flags.ReinterpretCast(pyasc.uint8)
        pyasc.Compare(bits, a, b, pyasc.CMPMODE.LT, N)
        words = flags.ReinterpretCast(pyasc.uint16)
        pyasc.Not(words, words, 4)
        pyasc.Select(b, bits, b, 0.0, pyasc.SELMODE.VSEL_TENSOR_SCALAR_MODE, N)
        store(y, b, stored)

    assert ids(simulated(choose, ramp(), zeros(), stored)) == expected


def test_select_can_replace_padding(simulated):
    def clean(x, y):
        a, flags = buffers(2)
        words = flags.ReinterpretCast(pyasc.uint64)
        words.SetValue(0, 0xFFFF)
        pyasc.Select(a, words, load(a, x, 16), 0.0, pyasc.SELMODE.VSEL_TENSOR_SCALAR_MODE, N)
        store(y, a, N)

    y = zeros()
    assert not simulated(clean, ramp(), y).findings
    np.testing.assert_array_equal(y, np.pad(ramp(16), (0, N - 16)))


@pytest.mark.parametrize("columns, expected", [(2, []), (3, UNINIT)])
def test_a_primitive_with_no_rule_of_its_own_is_followed(simulated, columns, expected):
    def transposed(x, y, columns):
        a, b = buffers(2, 256, pyasc.float16)
        pyasc.Transpose(b, load(a, x, 32))
        drain()
        pyasc.DataCopyPad(at(y), b, pyasc.DataCopyExtParams(16, 2 * columns, 0, 0, 0))

    y = zeros(16 * columns, np.float16)
    assert ids(simulated(transposed, ramp(32, np.float16), y, columns)) == expected
    np.testing.assert_array_equal(y.reshape(16, columns)[:, :2], ramp(32).reshape(2, 16).T)


@pytest.mark.parametrize(
    "use, expected",
    [
        ("unused", []),
        ("padding", []),
        ("branch", UNINIT),
        ("trips", UNINIT),
        ("operand", UNINIT),
        ("root", UNINIT),
        ("store", UNINIT),
    ],
)
def test_scalars(simulated, use, expected):
    def scalars(x, y, use):
        a, junk = buffers(2)
        value = 2 * junk.GetValue(0) + 1
        load(a, x, N)
        if use == "padding":
            a.SetValue(N - 1, value)
        elif use == "branch" and value > 0:
            a.SetValue(0, 0.0)
        elif use == "trips":
            for _ in range(junk.ReinterpretCast(pyasc.int32).GetValue(1) & 3):
                drain()
        elif use in ("operand", "root"):
            pyasc.Muls(a, a, math.sqrt(value) if use == "root" else -value, N)
        elif use == "store":
            at(y).SetValue(32, value)
        store(y, a, 8)

    assert ids(simulated(scalars, ramp(), zeros(), use)) == expected


@pytest.mark.parametrize("element, expected", [(0, []), (1, UNINIT)])
def test_a_workspace_may_hold_padding(simulated, element, expected):
    def relay(workspace, y, element):
        a, b = buffers(2, 8)
        a.SetValue(0, 5.0)
        store(workspace, a, 8)
        at(y).SetValue(0, load(b, workspace, 8).GetValue(element))

    assert ids(simulated(relay, zeros(8), zeros(1), element)) == expected


def test_a_queue_buffer_forgets_its_contents_but_a_tbuf_keeps_them(simulated):
    def stale(y, queued):
        pipe, que = pyasc.TPipe(), pyasc.TQue(TPosition.VECOUT, 1)
        pipe.InitBuffer(que, 1, 4 * N)
        kept, local = scratch(pipe, y.dtype, N), que.AllocTensor(y.dtype)
        pyasc.Duplicate(kept, 1.0, N)
        pyasc.Duplicate(local, 1.0, N)
        que.FreeTensor(local)
        store(y, que.AllocTensor(y.dtype) if queued else kept, N)

    assert [ids(simulated(stale, zeros(), queued)) for queued in (False, True)] == [[], UNINIT]

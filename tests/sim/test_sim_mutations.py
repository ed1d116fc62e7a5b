"""Removes one synchronisation call at a time from correct kernels that are synchronised by hand."""

import ast
import inspect

import numpy as np
import pytest
from checking import no_findings
from pieces import N, buffers, ids, ramp, sync, zeros
from ub_kernels import at

import pyasc
from pyasc import HardEvent, PipeBarrier, SetFlag, SyncAll, WaitFlag, c

SYNCHRONISING = ("sync", "SetFlag", "WaitFlag", "PipeBarrier", "SyncAll", "c.asc_sync")
RACES = {"cross-pipe-race", "same-pipe-race", "core-overlap"}


def ping_pong(x, y):
    a0, a1, b0, b1 = buffers(4)
    for half in range(2):
        SetFlag(HardEvent.V_MTE2, half)
        SetFlag(HardEvent.MTE3_V, half)
    for tile in range(4):
        half, offset = tile % 2, (4 * pyasc.GetBlockIdx() + tile) * N
        a, b = (a0, a1)[half], (b0, b1)[half]
        WaitFlag(HardEvent.V_MTE2, half)
        pyasc.DataCopy(a, at(x + offset), N)
        SetFlag(HardEvent.MTE2_V, half)
        WaitFlag(HardEvent.MTE2_V, half)
        WaitFlag(HardEvent.MTE3_V, half)
        pyasc.Muls(b, a, 2.0, N)
        SetFlag(HardEvent.V_MTE2, half)
        SetFlag(HardEvent.V_MTE3, half)
        WaitFlag(HardEvent.V_MTE3, half)
        pyasc.DataCopy(at(y + offset), b, N)
        SetFlag(HardEvent.MTE3_V, half)
    for half in range(2):
        WaitFlag(HardEvent.V_MTE2, half)
        WaitFlag(HardEvent.MTE3_V, half)


def whole_pairs(x, y):
    (a,) = buffers(1)
    for tile in range(4):
        offset = (4 * pyasc.GetBlockIdx() + tile) * N
        pyasc.Duplicate(a, 0.0, N)
        sync(HardEvent.V_MTE2)
        pyasc.DataCopy(a, at(x), 8)
        PipeBarrier(pyasc.PIPE_MTE2)
        pyasc.DataCopy(a, at(x + offset), N)
        sync(HardEvent.MTE2_V)
        pyasc.Adds(a, a, 0.0, N)
        PipeBarrier(pyasc.PIPE_V)  # not needed
        pyasc.Adds(a, a, 0.0, N)
        sync(HardEvent.V_MTE3)
        pyasc.DataCopy(at(y + offset), a, N)
        PipeBarrier(pyasc.PIPE_MTE3)
        pyasc.SetAtomicAdd(pyasc.float32)
        pyasc.DataCopy(at(y + offset), a, N)
        pyasc.SetAtomicNone()
        sync(HardEvent.MTE3_V)


def pointers(x, y):
    c.asc_init()
    a, b = c.ubuf(pyasc.float32, N), c.ubuf(pyasc.float32, N)
    for tile in range(4):
        offset = (4 * c.block_idx() + tile) * N
        c.asc_copy_gm2ub(a, x + offset, 4 * N)
        c.asc_sync()
        c.asc_add_scalar(b, a, 0.0, N)
        c.asc_sync_pipe(pyasc.PIPE_V)
        c.asc_add(b, b, a, N)
        c.asc_sync()
        b[0] = b[0] + 0.0
        c.asc_sync()
        c.asc_copy_ub2gm(y + offset, b, 4 * N)


def exchange(x, y):
    """Each core passes its neighbour's half through y."""
    (a,) = buffers(1, 4 * N)
    mine, other = 4 * N * pyasc.GetBlockIdx(), 4 * N * (1 - pyasc.GetBlockIdx())
    pyasc.DataCopy(a, at(x + mine), 4 * N)
    sync(HardEvent.MTE2_MTE3)
    pyasc.DataCopy(at(y + other), a, 4 * N)
    SyncAll()
    pyasc.DataCopy(a, at(y + mine), 4 * N)
    SyncAll()
    pyasc.Muls(a, a, 2.0, 4 * N)
    sync(HardEvent.V_MTE3)
    pyasc.DataCopy(at(y + other), a, 4 * N)


KERNELS = (ping_pong, whole_pairs, pointers, exchange)


def mutants():
    for function in KERNELS:
        lines, _ = inspect.getsourcelines(function)
        for number, line in enumerate(lines):
            if line.strip().startswith(SYNCHRONISING):
                yield pytest.param(function, number, line.strip(), id=f"{function.__name__}-{number}")


def without_line(function, number):
    lines, first = inspect.getsourcelines(function)
    lines[number] = lines[number].replace(lines[number].strip(), "pass")
    namespace = dict(function.__globals__)
    exec(compile(ast.increment_lineno(ast.parse("".join(lines)), first - 1), __file__, "exec"), namespace)
    return namespace[function.__name__]


@pytest.mark.parametrize("interpret", [False, True])
@pytest.mark.parametrize("function", KERNELS)
def test_the_originals_are_right(function, interpret):
    x, y = ramp(8 * N), zeros(8 * N)
    with no_findings(interpret=interpret):
        pyasc.kernel(function)[2](x, y)
    np.testing.assert_array_equal(y, 2 * x)


@pytest.mark.parametrize("function, number, call", list(mutants()))
def test_each_needed_call_is_missed(function, number, call):
    with pyasc.simulate() as sim:
        pyasc.kernel(without_line(function, number))[2](ramp(8 * N), zeros(8 * N))
    if call.endswith("# not needed"):
        assert not sim.findings, sim.report()
    elif "Flag" in call:
        assert "flag-unpaired" in ids(sim)
    else:
        assert sim.findings and set(ids(sim)) <= RACES, sim.report()
    if call.startswith("sync("):
        (finding,) = sim.findings
        assert call.removeprefix("sync(").removesuffix(")") in finding.message

"""Compiled code, the eager driver and the interpreter, before and after the passes, give the same bits."""

import contextlib

import numpy as np
import pytest
from checking import no_findings

import pyasc
from benchmarks import kernels
from pyasc.ir.nests import Nest
from pyasc.jit.passes import optimize
from pyasc.language import builder
from pyasc.sim.session import Simulation
from support import random

ROWS, COLUMNS = 7, 333
# Transcendentals may differ between a CPU without fused multiply-adds and the simulator.
PROGRAMS = {
    "add": (lambda x, out: kernels.add(x, x[::-1].copy(), out), True),
    "rms_norm": (lambda x, out: kernels.rms_norm(x, x[0], out), True),
    "softmax": (kernels.softmax, False),
    "gelu": (kernels.gelu, False),
}


class Optimizing(Simulation):
    """The passes drop the notes that the hazard checks need, so its findings mean nothing."""

    fused = 0

    def launch(self, function, signature, options, blocks, words, trace, *rest):
        program = optimize(trace()).program
        self.fused += sum(isinstance(statement, Nest) for statement in program.statements())
        super().launch(function, signature, options, blocks, words, lambda: program)


@pytest.mark.parametrize("name", PROGRAMS)
def test_every_engine_agrees(name):
    program, is_exact = PROGRAMS[name]
    x = random((ROWS, COLUMNS), np.float32, seed=1)
    compiled, eager, interpreted, optimized = np.zeros((4, *x.shape), np.float32)
    program(x, compiled)
    with no_findings():
        program(x, eager)
    with no_findings(interpret=True):
        program(x, interpreted)
    with Optimizing(interpret=True) as sim:
        program(x, optimized)
    assert eager.tobytes() == interpreted.tobytes() == optimized.tobytes() and sim.fused
    np.testing.assert_allclose(eager, compiled, rtol=0 if is_exact else 1e-6)


def test_a_feature_met_late_starts_the_launch_over(simulated):
    def late(y):
        y[16 * pyasc.GetBlockIdx()] += pyasc.GetTaskRatio()
        builder.current().needs(builder.MIX)

    y = np.zeros(64, np.int32)
    assert not simulated(late, y, blocks=2).findings
    assert y[::16].tolist() == [2, 2, 2, 2]


@pyasc.kernel
def chatter(lines, template, faulting=-1):
    for line in range(lines):
        pyasc.printf(template, line)
    pyasc.SyncAll()
    assert pyasc.GetBlockIdx() != faulting


@pytest.mark.parametrize(
    "blocks, args",
    [(1, (33_000, "%d")), (17, (1100, "%999d")), (18, (1100, "%999d")), (3, (2, "%d ", 1))],
    ids=["many records", "to the last block", "past the launch's cap", "up to a fault"],
)
def test_output_is_cut_at_the_same_place(blocks, args, capsys):
    outputs = []
    for engine in (contextlib.nullcontext(), pyasc.simulate()):
        with engine, contextlib.suppress(pyasc.KernelError):
            chatter[blocks](*args)
        outputs.append(capsys.readouterr().out)
    assert outputs[0] and len(set(outputs)) == 1

"""Kernels for the tests of the passes, and ways to see what those make of them."""

from unittest import mock

import numpy as np
from ub_kernels import at, scratch

import pyasc
from pyasc import TPosition
from pyasc.ir.memory import GM
from pyasc.ir.nests import Nest, Stage
from pyasc.ir.statements import Loop, Primitive, walk
from pyasc.jit import passes
from pyasc.sim.session import Simulation
from support import check, guarded

ROOM = 4096  # elements in each buffer


def variant(kernel, *args):
    return kernel._trace(kernel._bind(args, {}))


class Optimized:
    """`others` are the statements outside the nests, and `stages` and `axes` those in their bodies."""

    def __init__(self, kernel, *args):
        self.statements = list(walk(passes.optimize(variant(kernel, *args).program).program.body))
        self.nests = [statement for statement in self.statements if isinstance(statement, Nest)]
        inside = {inner for nest in self.nests for inner in walk([nest])}
        self.others = [statement for statement in self.statements if statement not in inside]
        fused = [inner for nest in self.nests for inner in walk(nest.body)]
        self.stages = [statement for statement in fused if isinstance(statement, Stage)]
        self.axes = [statement for statement in fused if isinstance(statement, Loop)]
        self.staged = [statement for statement in self.others if isinstance(statement, Primitive)]

    @property
    def stores(self):
        return [dst.span.space.name for stage in self.stages for dst in stage.dsts]

    def assert_from_gm_to_gm(self, nests=1):
        assert len(self.nests) == nests and not self.staged
        assert all(access.span.space is GM for stage in self.stages for access, *_ in stage.operands())


class Optimizing(Simulation):
    """Interprets the optimized IR. The passes drop what the hazard checks need, so its findings mean nothing."""

    def launch(self, function, signature, options, blocks, words, trace, *rest):
        program = passes.optimize(trace()).program
        super().launch(function, signature, options, blocks, words, lambda: program, *rest)


def agrees(launch, expected, rtol=0.0, atol=0.0):
    """`launch(out)` gives the expected values, with the same bits as traced, optimized and compiled."""
    outputs = [guarded(expected.shape, expected.dtype) for _ in range(3)]
    with pyasc.simulate():
        launch(outputs[0])
    with Optimizing(interpret=True):
        launch(outputs[1])
    launch(outputs[2])
    for out in outputs:
        check(out, expected, rtol, atol)
    assert outputs[0].tobytes() == outputs[1].tobytes()
    assert outputs[0].tobytes() == outputs[2].tobytes() or rtol  # transcendentals differ on a CPU without FMA


def without(name):
    """Takes one pass out of the pipeline."""
    return mock.patch.object(passes, name, lambda body, *_: body)


def queue(pipe, position, nbytes):
    que = pyasc.TQue(position, 2)
    pipe.InitBuffer(que, 2, nbytes)
    return que


def load(local, source, count, rows=1):
    extent = pyasc.DataCopyExtParams(rows, count * local.dtype.itemsize, 0, 0, 0)
    pyasc.DataCopyPad(local, at(source), extent, pyasc.DataCopyPadExtParams())


def store(target, local, count, rows=1):
    pyasc.DataCopyPad(at(target), local, pyasc.DataCopyExtParams(rows, count * local.dtype.itemsize, 0, 0, 0))


def by_rows(compute, strict=True):
    """A kernel that calls `compute(out, x, w, buffers, rows, cols, pitch, mode)` on tiles of padded rows."""

    @pyasc.kernel(strict=strict)
    def kernel(x, w, y, total, cols, tile_rows, mode=0):
        pipe, pitch = pyasc.TPipe(), pyasc.align_up(cols, 32 // x.dtype.itemsize)
        inputs, outputs = queue(pipe, TPosition.VECIN, 4 * ROOM), queue(pipe, TPosition.VECOUT, 4 * ROOM)
        weights, *buffers = [scratch(pipe, x.dtype, ROOM) for _ in range(4)]
        load(weights, w, cols)
        for row in range(pyasc.GetBlockIdx() * tile_rows, total, pyasc.GetBlockNum() * tile_rows):
            rows, a = min(tile_rows, total - row), inputs.AllocTensor(x.dtype)
            load(a, x + row * cols, cols, rows)
            inputs.EnQue(a)
            a, b = inputs.DeQue(), outputs.AllocTensor(y.dtype)
            compute(b, a, weights, buffers, rows, cols, pitch, mode)
            inputs.FreeTensor(a)
            outputs.EnQue(b)
            b = outputs.DeQue()
            store(y + row * cols, b, cols, rows)
            outputs.FreeTensor(b)

    return kernel


def by_tiles(compute, strict=True):
    """A kernel that calls `compute(out, x, y, spare, count)` on each tile of two vectors."""

    @pyasc.kernel(strict=strict)
    def kernel(x, y, z, total, tile):
        pipe, share = pyasc.TPipe(), pyasc.align_up(pyasc.ceildiv(total, pyasc.GetBlockNum()), 32)
        queues = [queue(pipe, place, 4 * ROOM) for place in (TPosition.VECIN, TPosition.VECIN, TPosition.VECOUT)]
        spare, start = scratch(pipe, x.dtype, ROOM), pyasc.GetBlockIdx() * share
        stop = min(start + share, total)
        for offset in range(start, stop, tile):
            count, (a, b, c) = min(tile, stop - offset), [que.AllocTensor(x.dtype) for que in queues]
            load(a, x + offset, count)
            load(b, y + offset, count)
            compute(c, a, b, spare, count)
            store(z + offset, c, count)
            for que, local in zip(queues, (a, b, c)):
                que.FreeTensor(local)

    return kernel


def _add(out, x, y, spare, count):
    pyasc.Add(out, x, y, count)


def _swiglu(out, gate, up, spare, count):
    pyasc.Muls(spare, gate, -1.0, count)
    pyasc.Exp(spare, spare, count)
    pyasc.Adds(spare, spare, 1.0, count)
    pyasc.Div(spare, gate, spare, count)
    pyasc.Mul(out, spare, up, count)


def _softmax(out, x, w, buffers, rows, cols, pitch, mode):
    stat, work, _ = buffers
    for row in range(rows):
        a, b = x[row * pitch :], out[row * pitch :]
        pyasc.ReduceMax(stat, a, work, cols)
        pyasc.Adds(b, a, -stat.GetValue(0), cols)
        pyasc.Exp(b, b, cols)
        pyasc.ReduceSum(stat, b, work, cols)
        pyasc.Muls(b, b, 1.0 / stat.GetValue(0), cols)


add, swiglu, softmax = by_tiles(_add), by_tiles(_swiglu), by_rows(_softmax)


def softmax_of(x):
    terms = np.exp(x.astype(np.float64) - x.max(-1, keepdims=True))
    return (terms / terms.sum(-1, keepdims=True)).astype(x.dtype)

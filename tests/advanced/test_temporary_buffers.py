"""What the simulator says of temporary buffers, overlapping operands and the staging of fills."""

import numpy as np
import pytest

import pyasc as A

SHAPE, AR = (8, 64, 8, 64), A.Pattern.Reduce.AR


def findings(body):
    """Calls `body` on three buffers of 2048 ones, and copies the last one out."""

    @A.kernel
    def kernel(y):
        pipe, out, buffers = A.TPipe(), A.GlobalTensor(), [A.TBuf() for _ in range(3)]
        out.SetGlobalBuffer(y)
        for buffer in buffers:
            pipe.InitBuffer(buffer, 8192)
            A.Duplicate(buffer.Get(A.float32), 1.0, 2048)
        body(*[buffer.Get(A.float32) for buffer in buffers])
        A.PipeBarrier(A.PIPE_ALL)
        A.DataCopy(out, buffers[2].Get(A.float32), 2048)

    with A.simulate() as sim:
        kernel[1](np.zeros(2048, np.float32))
    return [finding.id for finding in sim.findings]


def tail(tensor, nbytes):
    return tensor.ReinterpretCast(A.uint8)[8192 - nbytes]


@pytest.mark.parametrize(
    "call, least",
    [
        (lambda d, s, t: A.Sin(d, s, t, 1024), 768),
        (lambda d, s, t: A.Sin(d, s, t, 1024, is_reuse_source=True), 512),
        (lambda d, s, t: A.SoftMax(d, s, t, (), SHAPE), 544),
        (lambda d, s, t: A.Power(d, s, 2, t, 64), 1536),
        (lambda d, s, t: A.ReduceSum(d, s, t, (2, 200), True, AR), 1024),
        (lambda d, s, t: A.ReduceMax(d, s, t.ReinterpretCast(A.float32), 1024, True), 160),
    ],
)
def test_the_least_size(call, least):
    assert findings(lambda d, s, _: call(d, s, tail(d, least))) == []
    assert findings(lambda d, s, _: call(d, s, tail(d, least - 32))) == ["scratch-too-small"]


@pytest.mark.parametrize(
    "body, expected",
    [
        (lambda d, s, live: A.Tanh(d, s, tail(live, 256), 64), "uninit-read"),
        (lambda d, s, live: A.Floor(d, s, tail(live, 256), 64), None),
        (lambda d, s, live: A.Cos(d, live, 64, is_reuse_source=True), "uninit-read"),
        (lambda d, s, live: A.Tan(d, live, 64, is_reuse_source=True), None),
        (lambda d, s, live: A.ReduceMax(d, live, live, 64), "uninit-read"),
        (lambda d, s, live: A.ReduceSum(d, live, live, 64), None),
        (lambda d, s, live: A.Tanh(live, s, tail(s, 8192), 64), "operand-overlap"),
        (lambda d, s, live: A.Tanh(live, s, tail(s, 8192 - 256), 64), None),
        (lambda d, s, live: A.Sigmoid(live, live, 64), "operand-overlap"),
        (lambda d, s, live: A.Sum(live, live, (2, 64, 64)), "operand-overlap"),
        (lambda d, s, live: A.Gelu(live, live, 64), None),
        (lambda d, s, live: A.Exp(live, live, 64), None),
        (lambda d, s, live: A.SoftMax(live, live, (), SHAPE, reuse_source=True), None),
    ],
)
def test_lost_contents_and_overlaps(body, expected):
    assert findings(body) == [expected] * bool(expected)


@pytest.mark.parametrize("waits", [False, True])
def test_a_fill_is_staged_where_the_next_buffer_lies(waits):
    @A.kernel
    def kernel(x, y):
        pipe, buffer, source, target = A.TPipe(), A.TBuf(), A.GlobalTensor(), A.GlobalTensor()
        source.SetGlobalBuffer(x)
        target.SetGlobalBuffer(y)
        A.InitGlobalMemory(target, 32, 0)
        A.InitGlobalMemory(target[32], 32, 0)
        if waits:
            A.SetFlag(A.HardEvent.MTE3_MTE2)
            A.WaitFlag(A.HardEvent.MTE3_MTE2)
        pipe.InitBuffer(buffer, 256)
        A.DataCopy(buffer.Get(x.dtype), source, 64)

    with A.simulate() as sim:
        kernel[1](np.ones(64, np.float32), np.ones(64, np.float32))
    assert {finding.id for finding in sim.findings} == (set() if waits else {"cross-pipe-race"})

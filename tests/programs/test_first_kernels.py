"""The first kernels anyone writes: copies, queues, count-form arithmetic, scalar access and flags."""

import math
import re

import ml_dtypes
import numpy as np
import pytest

import pyasc
from benchmarks import kernels
from pyasc import HardEvent, TPosition
from support import SHAPES, check, guarded, random

bfloat16 = ml_dtypes.bfloat16


def test_hello_world(capsys):
    @pyasc.kernel
    def hello():
        pyasc.printf("Hello World from block %d of %d\n", pyasc.GetBlockIdx(), pyasc.GetBlockNum())

    hello[8]()
    lines = re.findall(r"Hello World.*\n", capsys.readouterr().out)
    assert lines == [f"Hello World from block {i} of 8\n" for i in range(8)]


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int32])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_add(shape, dtype):
    x, y, z = random(shape, dtype, 1), random(shape, dtype, 2), guarded(shape, dtype)
    kernels.add(x, y, z)
    check(z, x + y)


@pytest.mark.parametrize("shape, cores", [((8, 2048), 8), ((1, 660), 4), ((3, 16352), 1), ((70001,), 3)], ids=str)
def test_add_half_on_few_cores(shape, cores):
    x, y, z = random(shape, np.float16, 1), random(shape, np.float16, 2), guarded(shape, np.float16)
    kernels.add(x, y, z, cores=cores)
    check(z, x + y)


@pytest.mark.parametrize("shape", [(0,), (4, 0)], ids=str)
def test_add_empty(shape):
    x, z = np.empty(shape, np.float32), guarded(shape, np.float32)
    kernels.add(x, x, z)
    check(z, x)


@pytest.mark.parametrize("n", [5, 660, 500003])
def test_add_in_place(n):
    x, y = guarded(n, np.float32), random(n, np.float32, 2)
    x[:] = random(n, np.float32, 1)
    expected = x + y
    kernels.add(x, y, x)
    check(x, expected)


def test_add_views_that_start_anywhere():
    x, y, z = random(1010, np.float16, 1)[1:1002], random(1010, np.float16, 2)[7:1008], guarded(1001, np.float16)
    kernels.add(x, y, z)
    check(z, x + y)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int32])
def test_add_torch_tensors(dtype):
    torch = pytest.importorskip("torch")
    x, y, z = random((37, 129), dtype, 1), random((37, 129), dtype, 2), guarded((37, 129), dtype)
    kernels.add(torch.from_numpy(x), torch.from_numpy(y), torch.from_numpy(z))
    check(z, x + y)


def test_a_stream_runs_its_launches_in_order():
    n = 100003
    x, y, z = random(n, np.float32, 1), guarded(n, np.float32), guarded(n, np.float32)
    stream = pyasc.Stream()
    kernels.fill(y, np.array([0.5], np.float32), stream=stream)  # only the stream keeps this value alive
    kernels.add(x, y, z, stream=stream)
    kernels.add(z, z, y, stream=stream)
    stream.synchronize()
    assert stream.query()
    check(z, x + np.float32(0.5))
    check(y, z + z)


@pytest.mark.parametrize(
    "dtype, value", [(np.int16, 1), (np.int32, -(2**31) + 1), (np.float16, 0.1), (bfloat16, -3.14), (np.float32, 1e-30)]
)
@pytest.mark.parametrize("shape", [(8, 1023), (4, 4), (1,), (0,), (1000, 1001)], ids=str)
def test_fill(shape, dtype, value):
    x, value = guarded(shape, dtype), np.array([value], dtype)
    kernels.fill(x, value)
    check(x, np.full(shape, value[0]))


def test_fill_torch_bfloat16():
    torch = pytest.importorskip("torch")
    x = torch.zeros(3, 1001, dtype=torch.bfloat16)
    kernels.fill(x[1], torch.tensor([2.5], dtype=torch.bfloat16))
    assert (x[1] == 2.5).all() and not x[0].any() and not x[2].any()


@pytest.mark.parametrize("dtype, rtol", [(np.float32, 2e-6), (np.float16, 1e-3), (bfloat16, 8e-3)])
@pytest.mark.parametrize("shape", [(0,), (1,), (1025,), (7, 4099), (450001,)], ids=str)
def test_swiglu(shape, dtype, rtol):
    gate, up, out = random(shape, dtype, 1, scale=4), random(shape, dtype, 2), guarded(shape, dtype)
    kernels.swiglu(gate, up, out)
    g = gate.astype(np.float64)
    check(out, g / (1 + np.exp(-g)) * up.astype(np.float64), rtol, atol=1e-7)


def test_swiglu_where_exp_overflows():
    gate = np.array([-1e4, -200, -89, 0, 89, 200, 1e4, np.inf, np.nan], np.float32)
    out = guarded(gate.shape, np.float32)
    kernels.swiglu(gate, np.full_like(gate, 2), out)
    check(out, [0, 0, 0, 0, 178, 400, 2e4, np.inf, np.nan], atol=1e-30)


@pytest.mark.parametrize("shape", [(0,), (1,), (7,), (1025,), (33, 1001), (450001,)], ids=str)
def test_gelu(shape):
    x, out = random(shape, np.float32, 1, scale=4), guarded(shape, np.float32)
    kernels.gelu(x, out)
    v = x.astype(np.float64)
    check(out, v / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (v + 0.044715 * v**3))), rtol=1e-5, atol=1e-6)


def sync(event):
    """Makes the event's second pipe wait for everything issued so far on its first."""
    event_id = pyasc.GetTPipePtr().FetchEventID(event)
    pyasc.SetFlag(event, event_id)
    pyasc.WaitFlag(event, event_id)


@pyasc.kernel
def clipped_distance(x, y, z, total, block_length, low, high, tile: pyasc.ConstExpr[int] = 512):
    """z = clip(sqrt(|x - y|), low, high) + relu(x), with no queues: every dependency is a flag or a barrier."""
    start, stop = kernels.even_share(total, block_length)
    x_gm, y_gm, z_gm = kernels.global_tensor(x), kernels.global_tensor(y), kernels.global_tensor(z)
    pipe = pyasc.TPipe()
    buf = pyasc.TBuf(TPosition.VECCALC)
    pipe.InitBuffer(buf, 2 * tile * x.dtype.itemsize)
    a = buf.Get(x.dtype)
    b = a[tile:]

    for offset in range(start, stop, tile):
        count = min(tile, stop - offset)
        extent = pyasc.DataCopyExtParams(1, count * x.dtype.itemsize, 0, 0, 0)
        pyasc.DataCopyPad(a, x_gm[offset:], extent, pyasc.DataCopyPadExtParams())
        pyasc.DataCopyPad(b, y_gm[offset:], extent, pyasc.DataCopyPadExtParams())
        sync(HardEvent.MTE2_V)
        pyasc.Sub(b, a, b, count)
        pyasc.PipeBarrier(pyasc.PIPE_V)
        pyasc.Abs(b, b, count)
        pyasc.Relu(a, a, count)
        pyasc.PipeBarrier(pyasc.PIPE_V)
        pyasc.Sqrt(b, b, count)
        pyasc.PipeBarrier(pyasc.PIPE_V)
        pyasc.Maxs(b, b, low, count)
        pyasc.PipeBarrier(pyasc.PIPE_V)
        pyasc.Mins(b, b, high, count)
        pyasc.PipeBarrier(pyasc.PIPE_V)
        pyasc.Add(a, b, a, count)
        sync(HardEvent.V_MTE3)
        pyasc.DataCopyPad(z_gm[offset:], a, extent)
        sync(HardEvent.MTE3_MTE2)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("n", [1, 513, 9999])
def test_flags_instead_of_queues(n, dtype):
    x, y, z = random(n, dtype, 1), random(n, dtype, 2), guarded(n, dtype)
    clipped_distance[3](x, y, z, n, pyasc.ceildiv(n, 3), low=0.3, high=1.4)
    check(z, np.clip(np.sqrt(np.abs(x - y)), dtype(0.3), dtype(1.4)) + np.maximum(x, 0))


@pyasc.kernel
def reverse_rows(x, y, cols):
    """Each block reverses one row, an element at a time."""
    row = pyasc.GetBlockIdx() * cols
    pipe = pyasc.TPipe()
    in_queue, out_queue = pyasc.TQue(TPosition.VECIN, 1), pyasc.TQue(TPosition.VECOUT, 1)
    pipe.InitBuffer(in_queue, 1, cols * x.dtype.itemsize)
    pipe.InitBuffer(out_queue, 1, cols * x.dtype.itemsize)

    kernels.copy_in(in_queue, kernels.global_tensor(x + row), cols)
    x_local, y_local = in_queue.DeQue(), out_queue.AllocTensor(x.dtype)
    for i in range(cols):
        y_local.SetValue(i, x_local.GetValue(cols - 1 - i))
    out_queue.EnQue(y_local)
    in_queue.FreeTensor(x_local)
    kernels.copy_out(kernels.global_tensor(y + row), out_queue, cols)


@pytest.mark.parametrize("dtype", [np.float16, np.int64])
def test_scalar_access(dtype):
    x, y = random((60, 37), dtype, 1), guarded((60, 37), dtype)
    reverse_rows[60](x, y, 37)  # more blocks than cores
    check(y, x[:, ::-1])

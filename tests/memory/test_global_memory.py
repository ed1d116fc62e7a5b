"""Atomics, workspaces and tensor lists."""

import ml_dtypes
import numpy as np
import pytest
from ub_kernels import at, fails, load, put, scratch, store

import pyasc
from support import check, guarded, random

pytestmark = pytest.mark.usefixtures("engine")
SYSTEM = 16 * 2**20


@pyasc.kernel
def combine_rows(x, y, n, set_mode):
    local = load(scratch(pyasc.TPipe(), x.dtype, n), x + pyasc.GetBlockIdx() * n, n)
    set_mode(x.dtype)
    store(y, local, n)
    pyasc.DisableDmaAtomic()


@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.int32, np.float16, ml_dtypes.bfloat16, np.float32])
@pytest.mark.parametrize("mode, oracle", [("Add", np.sum), ("Max", np.max), ("Min", np.min)])
def test_atomics(dtype, mode, oracle):
    rows = random((25, 77), np.int64, 1) // (1 if np.issubdtype(dtype, np.integer) else 20)  # float sums stay exact
    y = guarded(77, dtype)
    y[:] = rows[24]
    combine_rows[24](rows.astype(dtype), y, 77, getattr(pyasc, f"SetAtomic{mode}"))
    check(y, oracle(rows, axis=0).astype(dtype))


def test_the_atomic_mode_may_be_chosen_at_run_time_and_has_its_own_type():
    @pyasc.kernel
    def maybe(x, y, adds):
        local = load(scratch(pyasc.TPipe(), x.dtype, 8), x, 8)
        if adds:
            pyasc.SetAtomicAdd(pyasc.float32)
            pyasc.SetAtomicType(pyasc.int16)
        store(y, local, 8)
        pyasc.SetAtomicNone()

    x = np.full(8, 0x0001FFFF, np.int32)
    for adds, expected in [(False, 0x0001FFFF), (True, 0x00010000)]:
        y = np.ones(8, np.int32)
        maybe[1](x, y, adds)
        assert set(y) == {expected}
    fails(None, lambda: pyasc.SetAtomicAdd(pyasc.int64), match="SetAtomicAdd has no int64")


@pytest.mark.parametrize("dtype", [np.float16, np.uint32])
def test_init_global_memory_fills_exactly(dtype):
    @pyasc.kernel
    def fill(y, n):
        pyasc.InitGlobalMemory(at(y), n, 7)
        pyasc.InitOutput(at(y)[n], 3)

    for n in (0, 1, 2048, 50001):
        y = guarded(n + 3, dtype)
        fill[1](y, n)
        check(y, [7] * n + [0] * 3)
    fails("gm-out-of-bounds", lambda y, n: pyasc.Fill(at(y), n, 1), y, 2**60)


def test_workspaces():
    @pyasc.kernel
    def mark(first, second):
        pyasc.GetUserWorkspace(second)[0] = 1
        pyasc.SetSysWorkspace(first)
        pyasc.GetSysWorkSpacePtr()[5] = 2
        pyasc.GetUserWorkspace(second).astype(pyasc.int16)[1] = 3

    first, second = np.zeros((2, SYSTEM + 64), np.uint8)
    mark[1](first, second)
    assert (np.flatnonzero(first).tolist(), np.flatnonzero(second).tolist()) == ([5, SYSTEM + 2], [SYSTEM])
    fails(None, lambda: pyasc.GetSysWorkSpacePtr(), match="SetSysWorkspace")


@pyasc.kernel
def negate_each(inputs, outputs, shapes):
    sources, targets, desc = pyasc.ListTensorDesc(inputs), pyasc.ListTensorDesc(outputs), pyasc.TensorDesc()
    local, dims = scratch(pyasc.TPipe(), pyasc.float32, 256), pyasc.array(pyasc.uint64, 8)
    desc.SetShapeAddr(dims)
    for i in range(sources.GetSize()):
        sources.GetDesc(desc, i)
        count = desc.GetDataObj().GetSize()
        pyasc.Muls(local, load(local, desc.GetDataPtr(), count), -1, count)
        store(targets.GetDataPtr(i), local, count)
        put(shapes + 4 * i, desc.GetIndex(), desc.GetDim(), desc.GetShape(0), dims[desc.GetDim() - 1])


def test_tensor_lists():
    xs = [random(shape, np.float32, 1) for shape in [(3, 5), (77,), (2, 0, 4), (2, 3, 9)]]
    ys, shapes = [guarded(x.shape, x.dtype) for x in xs], np.zeros((4, 4), np.int64)
    negate_each[1](pyasc.TensorList(xs), pyasc.TensorList(ys), shapes)
    for x, y in zip(xs, ys):
        check(y, -x)
    assert shapes.tolist() == [[i, x.ndim, x.shape[0], x.shape[-1]] for i, x in enumerate(xs)]

    with pytest.raises(pyasc.KernelError, match="outputs.arrays.1") as caught:
        negate_each[1](pyasc.TensorList(xs), pyasc.TensorList([ys[0], ys[1][:9], *ys[2:]]), shapes)
    assert caught.value.id == "gm-out-of-bounds"


def test_a_list_of_torch_tensors_on_a_stream():
    torch = pytest.importorskip("torch")
    xs, ys = [torch.ones(3, 2), torch.ones(5)], [torch.zeros(3, 2), torch.zeros(5)]
    with pyasc.Stream() as stream:
        negate_each[1, stream](pyasc.TensorList(xs), pyasc.TensorList(ys), np.zeros(8, np.int64))
    assert [y.sum().item() for y in ys] == [-6, -5]


def test_tensor_list_mistakes():
    mixed = pyasc.TensorList([np.zeros(4, np.float32), np.zeros(4, np.int8)])
    fails("index-out-of-range", lambda xs, i: pyasc.ListTensorDesc(xs).GetDataPtr(i, pyasc.int8), mixed, 2)
    fails(None, lambda xs, i: pyasc.ListTensorDesc(xs).GetDataPtr(i), mixed, 0, match="differ in type")
    fails(None, lambda x: pyasc.ListTensorDesc(x), np.zeros(4), match="TensorList")
    with pytest.raises(pyasc.LaunchError, match="item 1"):
        pyasc.TensorList([np.zeros(4), 5])

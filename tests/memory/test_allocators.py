"""Pipes, pools, queues and the tensors that need none of them."""

import numpy as np
import pytest
from ub_kernels import at, drain, fails, load, put, scratch, store

import pyasc
from pyasc import LocalTensor, TBuf, TBufPool, TPosition, TQue, float32, int32

pytestmark = pytest.mark.usefixtures("engine")
X = np.arange(256, dtype=np.float32)


def numbers(function, count, *args):
    out = np.full(count, -99, np.int64)
    pyasc.kernel(function)[1](out, *args)
    return out.tolist()


def result(function, *args):
    y = np.zeros_like(X)
    pyasc.kernel(function)[1](X, y, *args)
    return y


def test_buffers_are_adjacent_and_go_round():
    def addresses(out, length):
        pipe, que, buf = pyasc.TPipe(), TQue(TPosition.VECIN, 1), TBuf()
        pipe.InitBuffer(buf, num=length)
        pipe.InitBuffer(que, 2, length)
        for i in range(3):
            local = que.AllocTensor(float32)
            out[i] = local.GetPhyAddr()
            que.FreeTensor(local)
        stack, part = pyasc.PopStackBuffer(float32), buf.GetWithOffset(3, 32, float32)
        put(
            out + 3,
            buf.Get(float32).GetSize(),
            part.GetPhyAddr(1),
            part.GetSize(),
            stack.GetPhyAddr(),
            stack.GetLength(),
            stack.GetPosition(),
        )
        pipe.Reset()
        out[9] = scratch(pipe, float32, 8).GetPhyAddr()

    assert numbers(addresses, 10, 33) == [64, 128, 64, 16, 36, 3, 192, 196352 - 192, TPosition.VECCALC, 0]


def test_a_queue_needs_buffers_again_after_a_reset():
    def phases(rounds, again):
        pipe, que = pyasc.TPipe(), TQue(TPosition.VECIN, 1)
        for i in range(rounds):
            if i == 0 or again:
                pipe.InitBuffer(que, 2, 64 * 1024)
            que.FreeTensor(que.AllocTensor(float32))
            pipe.Reset()

    pyasc.kernel(phases)[1](100, True)
    fails("queue-misuse", phases, 2, False, match="Reset")


def test_queue_queries_and_tags():
    def queries(out, count):
        pipe, que = pyasc.TPipe(), TQue(TPosition.VECIN, 2)
        pipe.InitBuffer(que, 3, 32)
        for i in range(count):
            local = que.AllocTensor(int32)
            out[i] = local.GetUserTag()
            local[4:].SetUserTag(-7 * (i + 1))
            que.EnQue(local)
        put(out + 2, que.HasTensorInQue(), que.GetTensorCountInQue(), que.VacantInQue(), que.HasIdleBuffer())
        while que.HasTensorInQue():
            local = que.DeQue()
            out[7 - que.GetTensorCountInQue()] = local.GetUserTag()
            que.FreeTensor(local)
        que.FreeAllEvent()

    assert numbers(queries, 8, 2) == [-1, -1, 1, 2, 0, 1, -7, -14]


def doubled(in_queue, out_queue, src, dst):
    a = in_queue.AllocTensor(float32)
    pyasc.DataCopy(a, at(src), 64)
    in_queue.EnQue(a)
    a, b = in_queue.DeQue(), out_queue.AllocTensor(float32)
    pyasc.Add(b, a, a, 64)
    out_queue.EnQue(b)
    in_queue.FreeTensor(a)
    b = out_queue.DeQue()
    pyasc.DataCopy(at(dst), b, 64)
    out_queue.FreeTensor(b)


def test_pools_that_share_their_bytes():
    def two_phases(x, y, rounds):
        pipe, first, second = pyasc.TPipe(), TBufPool(TPosition.VECCALC), TBufPool(TPosition.VECCALC)
        pipe.InitBufPool(first, 160 * 1024)
        pipe.InitBufPool(second, 1024, first)
        for i in range(rounds):
            for half, pool in enumerate((first, second)):
                in_queue, out_queue = TQue(TPosition.VECIN, 1), TQue(TPosition.VECOUT, 1)
                pool.InitBuffer(in_queue, 2, 256)
                pool.InitBuffer(out_queue, 2, 256)
                doubled(in_queue, out_queue, x + 128 * i + 64 * half, y + 128 * i + 64 * half)
                pool.Reset()

    np.testing.assert_array_equal(result(two_phases, 2), 2 * X)


def test_pool_addresses_and_limits():
    def nested(out, length, count):
        pipe, outer, inner = pyasc.TPipe(), TBufPool(TPosition.VECCALC), TBufPool(TPosition.VECCALC, 2)
        scratch(pipe, float32, 8)
        pipe.InitBufPool(outer, 1000)
        scratch(outer, float32, 16)
        outer.InitBufPool(inner, 256)
        for _ in range(count):
            out[0] = scratch(inner, float32, length).GetPhyAddr()
        put(out + 1, scratch(outer, float32, 8).GetPhyAddr(), scratch(pipe, float32, 8).GetPhyAddr())

    assert numbers(nested, 3, 32, 2) == [224, 352, 1056]
    fails("ub-capacity", nested, np.zeros(3, np.int64), 33, 2, match="TBufPool has 96 bytes left")
    fails("ub-capacity", nested, np.zeros(3, np.int64), 8, 3, match="can hold 2")
    fails("queue-misuse", lambda: scratch(TBufPool(), float32, 8), match="InitBufPool")


def test_buffers_at_given_addresses():
    def placed(x, y, out):
        pipe, in_queue, out_queue = pyasc.TPipe(), TQue(TPosition.VECIN, 1), TQue(TPosition.VECOUT, 1)
        pipe.InitBuffer(in_queue, (4096, 256), (1024, 512), (8192, 256))
        pipe.InitBuffer(out_queue, 1, 256)
        for i in range(4):
            doubled(in_queue, out_queue, x + 64 * i, y + 64 * i)
        local = in_queue.AllocTensor(float32)
        put(out, local.GetPhyAddr(), local.GetLength())

    out = np.zeros(2, np.int64)
    np.testing.assert_array_equal(result(placed, out), 2 * X)
    assert out.tolist() == [1024, 512]


def test_in_place_queue_with_positions_per_call():
    def in_place(x, y):
        pipe, que, local = pyasc.TPipe(), pyasc.TQueBind(TPosition.VECIN, TPosition.VECOUT, 0), LocalTensor(float32)
        pipe.InitBuffer(que, 2, 256)
        for i in range(4):
            que.AllocTensor(tensor=local)
            pyasc.DataCopy(local, at(x)[64 * i], 64)
            que.EnQue(local, TPosition.GM, TPosition.VECIN)
            que.DeQue(local, TPosition.GM, TPosition.VECIN)
            pyasc.Adds(local, local, 1, 64)
            que.EnQue(local, TPosition.VECOUT, TPosition.GM)
            que.DeQue(local, TPosition.VECOUT, TPosition.GM)
            pyasc.DataCopy(at(y)[64 * i], local, 64)
            que.FreeTensor(local)

    np.testing.assert_array_equal(result(in_place), X + 1)


def test_addressed_tensors_alias_by_address():
    def aliased(x, y, address):
        allocator = pyasc.LocalMemAllocator()
        a, b = allocator.Alloc(float32, 128), allocator.Alloc(TPosition.VECOUT, float32, tile_size=128)
        load(a, x, 128)
        pyasc.Muls(b, a, 3, allocator.GetCurAddr() // 8)
        store(y, LocalTensor(float32, TPosition.VECOUT, address, 192), 192)

    np.testing.assert_array_equal(result(aliased, 256)[:192], np.r_[X[64:128], 3 * X[:128]])
    fails("ub-out-of-bounds", aliased, X, X.copy(), 196608 - 32)
    fails("ub-misaligned", aliased, X, X.copy(), 4)
    fails("ub-capacity", lambda: pyasc.LocalMemAllocator().Alloc(float32, 49153))


@pytest.mark.parametrize("is_constant", [True, False])
def test_auto_tensors_in_a_loop_keep_their_storage(is_constant):
    def looped(x, y, length, rounds):
        length = 12 * 1024 if is_constant else length
        total = pyasc.LocalTensorAuto(float32, (4, 64))
        pyasc.Duplicate(total, 0, total.GetSize())
        for _ in range(rounds):
            a, b, c = [pyasc.LocalTensorAuto(float32, length) for _ in range(3)]
            pyasc.DataCopy(a, at(x), 256)
            pyasc.Muls(b, a, 2, 256)
            pyasc.Muls(c, a, 4, 256)
            for part in (a, b, c):
                pyasc.Add(total, total, part, 256)
        pyasc.Duplicate(scratch(pyasc.TPipe(), float32, 256), -1, 256)
        pyasc.DataCopy(at(y), total, 256)

    np.testing.assert_array_equal(result(looped, 12 * 1024, 10), 70 * X)


def test_an_auto_tensor_that_grows():
    def growing(x, y, rounds):
        for i in range(1, rounds + 1):
            local = pyasc.LocalTensorAuto(float32, 256 * i)
            pyasc.Duplicate(local, i, local.GetSize())
            pyasc.DataCopy(at(y), local[256 * (i - 1) :], 256)

    np.testing.assert_array_equal(result(growing, 12), np.full(256, 12))
    fails("ub-capacity", growing, X, X.copy(), 193)


def test_descriptors():
    def described(out, dim):
        base, other = scratch(pyasc.TPipe(), float32, 64), LocalTensor(pyasc.half)
        other.SetAddrWithOffset(base, 8)
        base.SetShapeInfo(pyasc.ShapeInfo(pyasc.array(int32, [4, 16]), [3, 10]))
        info = base.GetShapeInfo()
        put(
            out,
            base[8].GetSize(),
            base.ReinterpretCast(pyasc.int4).GetSize(),
            other.GetPhyAddr(),
            other.GetSize(),
            info.shape(dim),
            info.original_shape(dim),
            pyasc.GetShapeSize(info),
        )
        base.SetSize(5)
        out[7] = base.GetLength()
        drain()

    assert numbers(described, 8, 1) == [56, 512, 32, 128, 16, 10, 64, 20]
    fails("index-out-of-range", described, np.zeros(8, np.int64), 2)


def test_a_helper_with_its_own_pipe_may_run_in_a_loop_or_a_branch():
    def helper(src, dst):
        pipe, in_queue, out_queue = pyasc.TPipe(), TQue(TPosition.VECIN, 1), TQue(TPosition.VECOUT, 1)
        pipe.InitBuffer(in_queue, 2, 40 * 1024)
        pyasc.GetTPipePtr().InitBuffer(out_queue, 2, 40 * 1024)
        doubled(in_queue, out_queue, src, dst)
        pipe.Destroy()

    def tiles(x, y, count):
        if count > 1:
            helper(x, y)
        for i in range(1, count):
            helper(x + 64 * i, y + 64 * i)

    np.testing.assert_array_equal(result(tiles, 4), 2 * X)

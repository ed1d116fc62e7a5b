"""Reductions, casts, masks and strides, comparisons, the C API, and cores that wait for each other."""

import numpy as np
import pytest

import pyasc
from benchmarks import kernels
from benchmarks.kernels import BUFFER_NUM, copy_in, copy_out, even_share, global_tensor
from pyasc import CMPMODE, SELMODE, RoundMode, TPosition
from support import check, guarded, intact

ROW_SHAPES = [(0, 8), (1, 1), (3, 7), (5, 64), (49, 65), (100, 1000), (7, 4095), (97, 4096)]


def normal(shape, seed, dtype=np.float32):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def softmax_reference(x):
    e = np.exp(x.astype(np.float64) - x.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("shape", ROW_SHAPES, ids=str)
def test_softmax(shape):
    x, out = 3 * normal(shape, 1), guarded(shape, np.float32)
    kernels.softmax(x, out)
    check(out, softmax_reference(x), rtol=2e-5)


def test_softmax_of_large_and_masked_scores():
    x, out = normal((3, 77), 1), guarded((3, 77), np.float32)
    x[0] += 1e4
    x[1] -= 1e4
    x[2, 5:] = -np.inf
    kernels.softmax(x, out)
    check(out, softmax_reference(x), rtol=2e-5)


@pytest.mark.parametrize("eps", [1e-6, 0.5])
@pytest.mark.parametrize("shape", ROW_SHAPES, ids=str)
def test_rms_norm(shape, eps):
    x, weight, out = normal(shape, 1), normal(shape[1], 2), guarded(shape, np.float32)
    x[1:2] = 0
    kernels.rms_norm(x, weight, out, eps)
    v = x.astype(np.float64)
    check(out, v / np.sqrt((v * v).mean(axis=1, keepdims=True) + eps) * weight, rtol=2e-5)


@pytest.mark.parametrize("n", [0, 1, 63, 1025, 49153, 1200007])
def test_total_of_small_integers_is_exact_in_any_order(n):
    x, out = np.random.default_rng(1).integers(-3, 9, n).astype(np.float32), guarded(1, np.float32)
    kernels.total(x, out)
    check(out, [x.sum(dtype=np.float64)])


def test_total():
    x, out = normal((300, 1001), 1) + 1, guarded(1, np.float32)
    kernels.total(x, out)
    check(out, [x.sum(dtype=np.float64)], rtol=1e-5)


@pyasc.kernel
def add_int8(x, y, z, tiling):
    """There is no 8-bit arithmetic, so the sum is taken in half. The cast back saturates."""
    start, tiles, tail = kernels.balanced_share(tiling)
    x_gm, y_gm, z_gm = global_tensor(x + start), global_tensor(y + start), global_tensor(z + start)
    tile = tiling.tile_data_num

    pipe = pyasc.TPipe()
    x_queue, y_queue = pyasc.TQue(TPosition.VECIN, BUFFER_NUM), pyasc.TQue(TPosition.VECIN, BUFFER_NUM)
    z_queue = pyasc.TQue(TPosition.VECOUT, BUFFER_NUM)
    x_buf, y_buf = pyasc.TBuf(TPosition.VECCALC), pyasc.TBuf(TPosition.VECCALC)
    for que in (x_queue, y_queue, z_queue):
        pipe.InitBuffer(que, BUFFER_NUM, tile)
    for buf in (x_buf, y_buf):
        pipe.InitBuffer(buf, tile * 2)

    for i in range(tiles):
        count = tail if i == tiles - 1 else tile
        for que, gm, buf in ((x_queue, x_gm, x_buf), (y_queue, y_gm, y_buf)):
            local = que.AllocTensor(pyasc.int8)
            pyasc.DataCopy(local, gm[i * tile], count)
            que.EnQue(local)
            local = que.DeQue()
            pyasc.Cast(buf.Get(pyasc.half), local, RoundMode.CAST_NONE, count)
            que.FreeTensor(local)

        wide, z_local = x_buf.Get(pyasc.half), z_queue.AllocTensor(pyasc.int8)
        pyasc.Add(wide, wide, y_buf.Get(pyasc.half), count)
        pyasc.Cast(z_local, wide, RoundMode.CAST_RINT, count)
        z_queue.EnQue(z_local)

        z_local = z_queue.DeQue()
        pyasc.DataCopy(z_gm[i * tile], z_local, count)
        z_queue.FreeTensor(z_local)


@pytest.mark.parametrize("n", [1, 33, 660, 200003])
def test_add_int8_through_cast(n):
    x, y = np.random.default_rng(1).integers(-128, 128, (2, n), np.int8)
    z = guarded(n, np.int8)
    tiling = pyasc.tiling.balanced(n, np.int8, buffers=5, cores=4)
    add_int8[tiling.block_dim](x, y, z, tiling)
    check(z, np.clip(x.astype(np.int32) + y, -128, 127))


@pyasc.kernel
def add_c_api(x, y, z, block_length: pyasc.ConstExpr[int]):
    c = pyasc.c
    c.asc_init()
    start = c.block_idx() * block_length
    nbytes = block_length * x.dtype.itemsize
    x_local, y_local, z_local = [c.ubuf(x.dtype, block_length) for _ in range(3)]

    c.asc_copy_gm2ub(x_local, x + start, nbytes)
    c.asc_copy_gm2ub(y_local, y + start, nbytes)
    c.asc_sync()
    c.asc_add(z_local, x_local, y_local, block_length)
    c.asc_sync()
    c.asc_copy_ub2gm(z + start, z_local, nbytes)
    c.asc_sync()


@pytest.mark.parametrize("shape, dtype", [((8, 2048), np.float32), ((5, 48), np.float16)], ids=str)
def test_add_with_the_c_api(shape, dtype):
    x, y, z = normal(shape, 1, dtype), normal(shape, 2, dtype), guarded(shape, dtype)
    add_c_api[shape[0]](x, y, z, shape[1])
    check(z, x + y)


EVEN_LANES = 0x5555555555555555
MAX_REPEATS = 255


@pyasc.kernel
def bias_and_flip(x, bias, y, sums, rows, cols, rows_per_block):
    """y = x + bias with the even columns negated, and its row sums. A row is one repeat, so cols is at most 64."""
    first, last = even_share(rows, rows_per_block)
    x_gm, y_gm, sums_gm = global_tensor(x), global_tensor(y), global_tensor(sums)
    pitch = pyasc.ceildiv(cols, 8)  # in 32-byte blocks

    pipe = pyasc.TPipe()
    x_queue, bias_queue = pyasc.TQue(TPosition.VECIN, 1), pyasc.TQue(TPosition.VECIN, 1)
    y_queue, sum_queue = pyasc.TQue(TPosition.VECOUT, 1), pyasc.TQue(TPosition.VECOUT, 1)
    pipe.InitBuffer(x_queue, 1, MAX_REPEATS * pitch * 32)
    pipe.InitBuffer(y_queue, 1, MAX_REPEATS * pitch * 32)
    pipe.InitBuffer(bias_queue, 1, pitch * 32)
    pipe.InitBuffer(sum_queue, 1, MAX_REPEATS * 4)
    even_columns = EVEN_LANES >> (64 - pyasc.align_up(cols, 2))

    copy_in(bias_queue, global_tensor(bias), cols)
    bias_local = bias_queue.DeQue()
    for row in range(first, last, MAX_REPEATS):
        repeats = min(MAX_REPEATS, last - row)
        extent = pyasc.DataCopyExtParams(repeats, cols * 4, 0, 0, 0)
        x_local = x_queue.AllocTensor(pyasc.float32)
        pyasc.DataCopyPad(x_local, x_gm[row * cols :], extent, pyasc.DataCopyPadExtParams())
        x_queue.EnQue(x_local)

        x_local = x_queue.DeQue()
        y_local, sum_local = y_queue.AllocTensor(pyasc.float32), sum_queue.AllocTensor(pyasc.float32)
        same_bias_each_row = pyasc.BinaryRepeatParams(dst_rep_stride=pitch, src0_rep_stride=pitch, src1_rep_stride=0)
        pyasc.Add(y_local, x_local, bias_local, cols, repeats, same_bias_each_row)
        pyasc.Muls(y_local, y_local, -1.0, [even_columns, 0], repeats, pyasc.UnaryRepeatParams(1, 1, pitch, pitch))
        pyasc.WholeReduceSum(sum_local, y_local, cols, repeats, 1, 1, pitch)
        y_queue.EnQue(y_local)
        sum_queue.EnQue(sum_local)
        x_queue.FreeTensor(x_local)

        y_local = y_queue.DeQue()
        pyasc.DataCopyPad(y_gm[row * cols :], y_local, extent)
        y_queue.FreeTensor(y_local)
        copy_out(sums_gm[row:], sum_queue, repeats)
    bias_queue.FreeTensor(bias_local)
    pyasc.ResetMask()


@pytest.mark.parametrize("rows, cols", [(1, 1), (10, 13), (511, 40), (1200, 64)])
def test_mask_repeat_and_stride(rows, cols):
    x, bias = normal((rows, cols), 1), normal(cols, 2)
    y, sums = guarded((rows, cols), np.float32), guarded(rows, np.float32)
    bias_and_flip[2](x, bias, y, sums, rows, cols, pyasc.ceildiv(rows, 2))
    expected = x + bias
    expected[:, 0::2] *= -1
    check(y, expected)
    check(sums, expected.sum(axis=1, dtype=np.float64), atol=1e-4)


def load_for_compare(que, src, count):
    """Loads `count` elements and zeroes the rest of their last 256 bytes, since Compare works on whole repeats."""
    size = src.dtype.itemsize
    in_blocks, in_repeats = pyasc.align_up(count, 32 // size), pyasc.align_up(count, 256 // size)
    padding = pyasc.DataCopyPadExtParams(is_pad=True, right_padding=in_blocks - count, padding_value=0)
    local = que.AllocTensor(src.dtype)
    pyasc.DataCopyPad(local, src, pyasc.DataCopyExtParams(1, count * size, 0, 0, 0), padding)
    que.EnQue(local)
    local = que.DeQue()
    if in_repeats > in_blocks:
        pyasc.Duplicate(local[in_blocks:], 0, in_repeats - in_blocks)
    return local


@pyasc.kernel
def pick_and_cap(x, y, z, total, block_length, mode, limit, tile: pyasc.ConstExpr[int] = 2048):
    """z = x where `x mode y` holds, else y. Whatever is then not below `limit`, NaN included, becomes -1."""
    start, stop = even_share(total, block_length)
    x_gm, y_gm, z_gm = global_tensor(x), global_tensor(y), global_tensor(z)

    pipe = pyasc.TPipe()
    x_queue, y_queue = pyasc.TQue(TPosition.VECIN, BUFFER_NUM), pyasc.TQue(TPosition.VECIN, BUFFER_NUM)
    z_queue, flag_buf = pyasc.TQue(TPosition.VECOUT, BUFFER_NUM), pyasc.TBuf(TPosition.VECCALC)
    for que in (x_queue, y_queue, z_queue):
        pipe.InitBuffer(que, BUFFER_NUM, tile * x.dtype.itemsize)
    pipe.InitBuffer(flag_buf, tile // 8)
    flags = flag_buf.Get(pyasc.uint8)

    for offset in range(start, stop, tile):
        count = min(tile, stop - offset)
        whole = pyasc.align_up(count, 256 // x.dtype.itemsize)
        a, b = load_for_compare(x_queue, x_gm[offset:], count), load_for_compare(y_queue, y_gm[offset:], count)
        c = z_queue.AllocTensor(z.dtype)
        pyasc.Compare(flags, a, b, mode, whole)
        pyasc.Select(c, flags, a, b, SELMODE.VSEL_TENSOR_TENSOR_MODE, whole)
        pyasc.CompareScalar(flags, c, limit, CMPMODE.LT, whole)
        pyasc.Select(c, flags, c, -1.0, SELMODE.VSEL_TENSOR_SCALAR_MODE, count)
        z_queue.EnQue(c)
        x_queue.FreeTensor(a)
        y_queue.FreeTensor(b)
        copy_out(z_gm[offset:], z_queue, count)


@pytest.mark.parametrize(
    "mode, holds, dtype",
    [
        ("LT", np.less, np.float32),
        ("GE", np.greater_equal, np.float16),
        ("NE", lambda a, b: (a < b) | (a > b), np.float32),  # false for NaN, like every other mode
    ],
    ids=["LT", "GE", "NE"],
)
@pytest.mark.parametrize("n", [1, 64, 129, 20011])
def test_compare_and_select(n, mode, holds, dtype):
    x, y, z = normal(n, 1, dtype), normal(n, 2, dtype), guarded(n, dtype)
    x[3::11], y[5::13] = np.nan, np.nan
    pick_and_cap[4](x, y, z, n, pyasc.ceildiv(n, 4), getattr(CMPMODE, mode), 1.25)
    picked = np.where(holds(x, y), x, y)
    check(z, np.where(picked < 1.25, picked, -1))


@pyasc.kernel
def subtract_mean(x, y, partials, total, block_length, tile: pyasc.ConstExpr[int] = 4096):
    """y = x - mean(x). Each core publishes its sum in 32 bytes of `partials`, waits for the others, and adds all up."""
    start, stop = even_share(total, block_length)
    x_gm, y_gm, partials_gm = global_tensor(x), global_tensor(y), global_tensor(partials)

    pipe = pyasc.TPipe()
    in_queue, out_queue = pyasc.TQue(TPosition.VECIN, BUFFER_NUM), pyasc.TQue(TPosition.VECOUT, BUFFER_NUM)
    work_buf, stat_buf = pyasc.TBuf(TPosition.VECCALC), pyasc.TBuf(TPosition.VECCALC)
    pipe.InitBuffer(in_queue, BUFFER_NUM, tile * 4)
    pipe.InitBuffer(out_queue, BUFFER_NUM, tile * 4)
    pipe.InitBuffer(work_buf, tile * 4)
    pipe.InitBuffer(stat_buf, 32)
    work, stat = work_buf.Get(pyasc.float32), stat_buf.Get(pyasc.float32)

    def sum_of(src, count):
        copy_in(in_queue, src, count)
        local = in_queue.DeQue()
        pyasc.ReduceSum(stat, local, work, count)
        in_queue.FreeTensor(local)
        return stat.GetValue(0)

    core_sum = 0.0
    for offset in range(start, stop, tile):
        core_sum += sum_of(x_gm[offset:], min(tile, stop - offset))
    slot = out_queue.AllocTensor(pyasc.float32)
    pyasc.Duplicate(slot, 0.0, 8)
    slot.SetValue(0, core_sum)
    out_queue.EnQue(slot)
    copy_out(partials_gm[8 * pyasc.GetBlockIdx() :], out_queue, 8)

    pyasc.SyncAll()

    mean = sum_of(partials_gm, 8 * pyasc.GetBlockNum()) / total
    for offset in range(start, stop, tile):
        count = min(tile, stop - offset)
        copy_in(in_queue, x_gm[offset:], count)
        x_local, y_local = in_queue.DeQue(), out_queue.AllocTensor(pyasc.float32)
        pyasc.Adds(y_local, x_local, -mean, count)
        out_queue.EnQue(y_local)
        in_queue.FreeTensor(x_local)
        copy_out(y_gm[offset:], out_queue, count)


@pytest.mark.parametrize("n, blocks", [(1, 1), (5, 8), (30011, 3), (250007, 48)])
def test_two_phase_reduction_with_sync_all(n, blocks):
    x, y, partials = normal(n, 1) + 5, guarded(n, np.float32), guarded((blocks, 8), np.float32)
    subtract_mean[blocks](x, y, partials, n, pyasc.ceildiv(n, blocks))
    check(y, x - x.mean(dtype=np.float64), atol=5e-5)
    assert intact(partials)

"""What programs for the device get away with."""

import numpy as np
import pytest
from asc_helpers import load, on_gm, store

import asc
import pyasc
from asc.lib import runtime as rt
from support import check, guarded, random

pytestmark = pytest.mark.usefixtures("engine")


@asc.jit
def flagged_add(x: asc.GlobalAddress, y: asc.GlobalAddress, z: asc.GlobalAddress, block_length: int, tile: int):
    offset = asc.get_block_idx() * block_length
    x_gm, y_gm, z_gm = on_gm(x + offset), on_gm(y + offset), on_gm(z + offset)
    size = 2 * tile * x.dtype.sizeof()
    a = asc.LocalTensor(x.dtype, asc.TPosition.VECIN, 0, 2 * tile)
    b = asc.LocalTensor(y.dtype, asc.TPosition.VECIN, size, 2 * tile)
    c = asc.LocalTensor(dtype=z.dtype, pos=asc.TPosition.VECOUT, addr=2 * size, tile_size=2 * tile)
    for i in range(asc.ceildiv(block_length, tile)):
        half = i % 2
        asc.data_copy(a[half * tile :], x_gm[i * tile :], tile)
        asc.data_copy(b[half * tile :], y_gm[i * tile :], tile)
        asc.set_flag(asc.HardEvent.MTE2_V, half)
        asc.wait_flag(asc.HardEvent.MTE2_V, half)
        asc.add(c[half * tile :], a[half * tile :], b[half * tile :], tile)
        asc.set_flag(event=asc.HardEvent.V_MTE3, event_id=half)
        asc.wait_flag(event=asc.HardEvent.V_MTE3, event_id=half)
        asc.data_copy(z_gm[i * tile :], c[half * tile :], tile)
        asc.set_flag(asc.HardEvent.MTE3_MTE2, half)
        asc.wait_flag(asc.HardEvent.MTE3_MTE2, half)


@pytest.mark.filterwarnings("ignore::pyasc.KernelWarning")
@pytest.mark.parametrize(("size", "blocks"), [(1, 16), (1000, 3), (9999, 4), (4096, 2)])
def test_tiles_overrun_the_arrays_and_each_other(size, blocks):
    x, y, z = random(size, np.float32, 0), random(size, np.float32, 1), guarded(size, np.float32)
    flagged_add[blocks, rt.current_stream()](x, y, z, asc.ceildiv(size, blocks), 512)
    check(z, x + y)


def test_overlapping_blocks_must_agree():
    @asc.jit
    def kernel(z):
        tensor = asc.LocalTensorAuto(z.dtype, 64)
        asc.duplicate(tensor, 1, 64)
        tensor.set_value(31, asc.get_block_idx() + 1)
        store(z + 32 * asc.get_block_idx(), tensor, 64)

    with pyasc.simulate() as sim:
        kernel[2](np.zeros(96, np.int32))
    assert [finding.id for finding in sim.findings] == ["core-overlap"]


def test_an_overrun_warns_whoever_asks():
    x = np.ones(8, np.float32)
    with pytest.warns(pyasc.KernelWarning, match="gm-out-of-bounds"):
        flagged_add[1](x, x, x.copy(), 8, 512)


def test_the_tutorial_shapes_fuse():
    from examples.asc_add import add_kernel

    x = np.ones(4096, np.float32)
    for text in (flagged_add.explain(x, x, x, 4096, 512), add_kernel.explain(x, x, x, 4096)):
        assert "1 fused loop, 0 not fused" in text and "reads GM x, GM y and writes GM z" in text


def test_bounded_int32_arithmetic_gives_linear_addresses():
    @asc.jit
    def kernel(x, step):
        for i in range(8):
            store(x + asc.get_block_idx() * 512 + i * step, asc.LocalTensorAuto(x.dtype, 64), 64)

    def may_wrap(step):
        return "int32" in kernel.inspect("optimized", np.ones(8, np.float32), step).partition("\n")[2]

    assert may_wrap(64) and not may_wrap(asc.ConstExpr(64))


@pytest.mark.filterwarnings("ignore::pyasc.KernelWarning")
def test_repeats_run_past_a_buffer_and_counts_round_down():
    @asc.jit
    def kernel(x, z):
        pipe, small, rest = asc.TPipe(), asc.TBuf(asc.TPosition.VECCALC), asc.TBuf(asc.TPosition.VECCALC)
        pipe.init_buffer(buf=small, num=32)
        pipe.init_buffer(rest, 1024)
        tensor = small.alloc_tensor(x.dtype)
        asc.data_copy(tensor, on_gm(x)[0], 256)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.adds(tensor, tensor, 1, mask=512, repeat_times=2, repeat_params=asc.UnaryRepeatParams(1, 1, 8, 8))
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.data_copy(on_gm(z), rest.get(x.dtype), 100)
        small.free_tensor(tensor)

    x, z = random(256, np.float16, 0), np.full(100, 9, np.float16)
    kernel[1](x, z)
    assert z.tolist() == [*(x[16:112] + 1), 9, 9, 9, 9]


@pytest.mark.parametrize("restart", ["reset", "destroy", "new"])
def test_the_pipe_starts_again_in_every_iteration(restart):
    @asc.jit
    def kernel(x, z, tiles, how: asc.ConstExpr[str]):
        pipe = asc.TPipe()
        scratch = asc.TQue(asc.TPosition.VECCALC, 1)
        for i in range(tiles):
            if how == "new":
                pipe = asc.TPipe()
            queue = asc.TQue(pos=asc.TPosition.VECIN, depth=1)
            pipe.init_buffer(que=queue, num=1, len=60000)
            asc.get_tpipe_ptr().init_buffer(scratch, 1, 60000)
            a, b = queue.alloc_tensor(x.dtype), scratch.alloc_tensor(x.dtype)
            _unused = a[3:]
            asc.data_copy(a, on_gm(x)[i * 64 :], count=64)
            event = pipe.fetch_event_id(event=asc.HardEvent.MTE2_V)
            asc.set_flag(asc.HardEvent.MTE2_V, event)
            asc.wait_flag(asc.HardEvent.MTE2_V, event)
            asc.muls(b, a, i, count=64)
            asc.pipe_barrier(asc.PipeID.PIPE_ALL)
            asc.data_copy(on_gm(z)[i * 64 :], b, count=64)
            asc.pipe_barrier(asc.PipeID.PIPE_ALL)
            queue.free_tensor(a)
            scratch.free_tensor(b)
            if how == "reset":
                pipe.reset()
            else:
                pipe.destroy()
            if how == "destroy":
                pipe.init()

    x, z = random((5, 64), np.int32, 0), guarded((5, 64), np.int32)
    kernel[1](x, z, 5, restart)
    check(z, x * np.arange(5)[:, None])


def test_automatic_tensors_in_a_loop_need_no_sync():
    @asc.jit
    def kernel(x, z, tiles, tile):
        for i in range(tiles):
            result = asc.LocalTensorAuto(z.dtype, (2, tile / 2))
            asc.abs(result, load(x + i * tile, tile), result.get_size())
            store(z + i * tile, result, tile)

    x, z = random((20, 8192), np.float32, 0), guarded((20, 8192), np.float32)
    kernel[1](x, z, 20, 8192)
    check(z, abs(x))


def test_insert_sync_and_image_settings():
    @asc.jit(insert_sync=True)
    def kernel(x, z):
        tensor = asc.LocalTensor(x.dtype, asc.TPosition.VECIN, 0)
        config = asc.AippParams(dtype=asc.int8, swap_params=asc.AippSwapParams(is_swap_rb=True))
        asc.set_aipp_functions(on_gm(x), asc.AippInputFormat.RGB888_U8, config)
        asc.data_copy(tensor, on_gm(x), 128 / 2)
        asc.data_copy(on_gm(z), tensor, 64)

    x, z = random(64, np.uint8, 0), guarded(64, np.uint8)
    kernel[1](x, z)
    check(z, x)


def test_softmax_takes_its_shape_from_the_tensor():
    @asc.jit
    def kernel(x, z, rows, columns):
        src, dst = load(x, rows * columns), asc.LocalTensorAuto(x.dtype, rows * columns)
        sums, maxima = asc.LocalTensorAuto(x.dtype, rows * 8), asc.LocalTensorAuto(x.dtype, rows * 8)
        shape = asc.array(asc.int32, [rows, columns])
        src.set_shape_info(asc.ShapeInfo(shape, shape, asc.DataFormat.ND))
        asc.adv.softmax(dst, sums, maxima, src, asc.adv.SoftmaxTiling())
        store(z, dst, asc.get_shape_size(src.get_shape_info()))

    x, z = random((5, 64), np.float32, 0), guarded((5, 64), np.float32)
    kernel[1](x, z, 5, 64)
    check(z, np.exp(x) / np.exp(x).sum(1, keepdims=True), rtol=1e-5)

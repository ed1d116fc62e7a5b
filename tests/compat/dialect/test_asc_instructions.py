"""The calls whose spelling, order or defaults are the front end's own."""

import numpy as np
import pytest
from asc_helpers import load, on_gm, put, store

import asc
from asc.language.fwk.tpipe import TBuf, TBufPool, TPipe, TQue, TQueBind
from support import check, guarded, random

pytestmark = pytest.mark.usefixtures("engine")
ALL = 2**64 - 1


def apply(body, expected, *inputs, rtol=0.0, atol=0.0):
    """Runs `body(dst, *sources)` on local tensors. The result starts as zeros."""

    @asc.jit
    def kernel(z, size: asc.ConstExpr, sizes: asc.ConstExpr, *sources):
        dst = load(z, size)
        body(dst, *[load(source, count) for source, count in zip(sources, sizes)])
        store(z, dst, size)

    out = guarded(expected.shape, expected.dtype)
    out[...] = 0
    kernel[1](out, out.size, tuple(x.size for x in inputs), *inputs)
    check(out, expected, rtol, atol)


X, Y = random(128, np.float32, 0), random(128, np.float32, 1)
BITS = random(128, np.int16, 2)
BINARY, UNARY = asc.BinaryRepeatParams(), asc.UnaryRepeatParams()


@pytest.mark.parametrize(
    "body",
    [
        lambda z, x, y: asc.sub(z, x, y, 128),
        lambda z, x, y: asc.sub(dst=z, src0=x, src1=y, count=x.get_size(), is_set_mask=False),
        lambda z, x, y: asc.sub(z, x, y, 64, 2, asc.BinaryRepeatParams(1, 1, 1, 8, 8, 8)),
        lambda z, x, y: asc.sub(z, x, y, mask=[ALL, ALL], repeat_times=asc.get_block_num() * 2, repeat_params=BINARY),
        lambda z, x, y: (
            asc.set_vector_mask(64, dtype=z.dtype, mode=asc.MaskMode.NORMAL),
            asc.sub(z, x, y, asc.MASK_PLACEHOLDER, 2, BINARY, False),
            asc.reset_mask(),
        ),
    ],
)
def test_call_forms(body):
    apply(body, X - Y, X, Y)


def test_bitwise_names():
    def body(z, x, y):
        asc.bitwise_not(z, x, count=128)
        asc.bitwise_and(z, z, y, count=128)
        asc.shift_left(y, y, 3, count=128)
        asc.bitwise_or(z, z, y, count=128)

    apply(body, ~BITS & BITS[::-1] | BITS[::-1] << 3, BITS, BITS[::-1].copy())


def test_compare_and_select():
    def body(z, x, y):
        flags = asc.LocalTensorAuto(asc.uint8, 32)
        asc.compare(flags, x, y, asc.CMPMODE.LT, 128)
        asc.select(z, flags, x, y, asc.SelMode.VSEL_TENSOR_TENSOR_MODE, count=128)
        asc.compare(x, y, asc.CMPMODE.GT, 64, BINARY)
        asc.select(z, x, y, repeat_times=1, repeat_params=BINARY, sel_mode=asc.SelMode.VSEL_CMPMASK_SPR)

    apply(body, np.r_[np.maximum(X, Y)[:64], np.minimum(X, Y)[64:]], X, Y)


def test_cast_deq_fills_the_low_halves():
    def body(z, x):
        asc.set_deq_scale(0.5, 3, True)
        asc.cast_deq(z, x, count=128)

    apply(body, np.pad(np.rint(BITS * 0.5 + 3).astype(np.int8).reshape(8, 16), ((0, 0), (0, 16))), BITS)


@pytest.mark.parametrize("way", ["views", "addresses", "tensors"])
def test_trans_data_to_5hd(way):
    def body(z, x):
        dsts, srcs = [[t[16 * i] if way == "views" else t[16 * i].get_phy_addr() for i in range(16)] for t in (z, x)]
        if way == "tensors":
            tables = asc.LocalTensorAuto(asc.uint64, 16), asc.LocalTensorAuto(asc.uint64, 16)
            for i in range(16):
                tables[0].set_value(i, z[16 * i].get_phy_addr())
                tables[1].set_value(i, x[16 * i].get_phy_addr())
            dsts, srcs = tables
        asc.trans_data_to_5hd(dst_or_list=dsts, src_or_list=srcs, params=asc.TransDataTo5HDParams())

    x = random((16, 16), np.float16, 0)
    apply(body, x.T, x)


def test_sort_merge_and_extract():
    def body(z, x, index):
        runs, merged = asc.LocalTensorAuto(x.dtype, 256), asc.LocalTensorAuto(x.dtype, asc.get_sort_len(128))
        scores = asc.LocalTensor(x.dtype)
        asc.adv.concat(scores, x, merged, 8)
        asc.sort32(runs, scores, index, repeat_time=4)
        lists = asc.MrgSortSrcList(x.dtype, runs, runs[64], runs[asc.get_sort_offset(64)], runs[192:])
        asc.mrg_sort(merged, lists, asc.MrgSort4Info([32, 32, 32, 32], False, 15, 1))
        asc.adv.extract(x, z, merged, 4)

    apply(body, np.argsort(-X).astype(np.uint32), X, np.arange(128, dtype=np.uint32))


@pytest.mark.parametrize(
    "body",
    [
        lambda z, x, t: asc.adv.sinh(z, x),
        lambda z, x, t: asc.adv.sinh(z, x, 128, t, False),
        lambda z, x, t: asc.adv.sinh(dst=z, src=x, count=z.get_size(), temp_buffer=t, is_reuse_source=True),
    ],
)
def test_high_level_order(body):
    apply(body, np.sinh(X), X, np.zeros(256, np.uint8), rtol=1e-6)


def test_exp_rmsnorm_and_quant():
    apply(lambda z, x: asc.adv.exp(z, x, 128, taylor_expand_level=10), np.exp(X), X, rtol=1e-6)
    rows = X.reshape(4, 32)
    apply(
        lambda z, x, gamma: asc.adv.rmsnorm(
            z,
            x,
            gamma,
            1e-5,
            asc.adv.RmsNormTiling(
                b_length=1, s_length=4, h_length=32, original_h_length=32, reciprocal_of_h_length=1 / 32
            ),
        ),
        rows * Y[:32] / np.sqrt((rows**2).mean(1, keepdims=True) + 1e-5),
        X,
        Y[:32],
        rtol=1e-5,
    )
    apply(
        lambda z, x: asc.adv.quant(z, x, 2.0, 1.0, count=128, config=asc.adv.QuantConfig()),
        np.rint(X.astype(np.float16) * 2 + 1).astype(np.int8),
        X,
    )


@pytest.mark.parametrize(
    "padding",
    [
        lambda dtype: asc.DataCopyPadExtParams(dtype, True, 1, 2, 7),
        lambda dtype: asc.DataCopyPadExtParams(
            dtype=dtype, is_pad=True, left_padding=1, right_padding=2, padding_value=asc.get_block_num() * 7
        ),
    ],
)
def test_padding_takes_a_dtype_first(padding):
    @asc.jit
    def kernel(x, z, count):
        tensor, extent = asc.LocalTensorAuto(x.dtype, 8), asc.DataCopyExtParams(1, 0, 0, 0, 0)
        extent.block_len = count * x.dtype.sizeof() * 2
        extent.block_len /= 2
        asc.data_copy_pad(tensor, on_gm(x), extent, padding(x.dtype))
        store(z, tensor, 8)

    z = guarded(8, np.float32)
    kernel[1](X, z, 5)
    check(z, [7, *X[:5], 7, 7])


def test_pools_bound_queues_and_queries():
    @asc.jit
    def kernel(x, z, out):
        pipe, pool, buf = TPipe(), TBufPool(pos=asc.TPosition.VECCALC, buf_id_size=4), TBuf(asc.TPosition.VECCALC)
        bound, in_place = TQueBind(asc.TPosition.VECIN, asc.TPosition.VECOUT, 1), TQue(asc.TPosition.VECIN, 0)
        pipe.init_buf_pool(pool, 2048)
        pool.init_buffer(bound, 1, 512)
        pool.init_buffer(buf=buf, len=100)
        pipe.init_buffer(in_place, 1, 64)
        tensor, other = bound.alloc_tensor(x.dtype), asc.LocalTensor(x.dtype)
        in_place.alloc_tensor(other)
        asc.data_copy(tensor, on_gm(x), repeat_params=asc.DataCopyParams(block_count=1, block_len=16))
        tensor.set_user_tag(5)
        bound.enque(tensor)
        queued = bound.get_tensor_count_in_que(), bound.has_tensor_in_que(), bound.vacant_in_que()
        tensor = bound.deque(x.dtype)
        asc.data_copy(on_gm(z), tensor, 128)
        put(
            out,
            (
                *queued,
                tensor.get_user_tag(),
                buf.get(asc.half).get_size(),
                other.get_phy_addr(),
                buf.get_with_offset(4, 32, asc.half).reinterpret_cast(asc.uint8).get_length(),
                asc.LocalMemAllocator().alloc(asc.TPosition.VECIN, asc.half, 32).get_size(),
            ),
        )
        bound.free_tensor(tensor)
        in_place.free_tensor(other)

    z, out = guarded(128, np.float32), np.zeros(8, np.int32)
    kernel[1](X, z, out)
    check(z, X)
    assert out.tolist() == [1, 1, 0, 5, 64, 2048, 8, 32]


def test_atomics_and_barriers():
    @asc.jit(kernel_type=asc.runtime.config.KernelType.MIX_AIV_1_0)
    def kernel(x, total, z):
        tensor = load(x, 128)
        asc.set_atomic_add(x.dtype)
        store(total, tensor, 128)
        asc.set_atomic_none()
        asc.sync_all()
        store(z + asc.get_block_idx() * 128, load(total, 128), 128)

    z = guarded((3, 128), np.int16)
    kernel[3](BITS, np.zeros_like(BITS), z)
    check(z, [3 * BITS] * 3)


@pytest.mark.parametrize("dump", ["true", "false"])
def test_printing(dump, capsys, monkeypatch):
    @asc.jit
    def kernel(x, scale):
        asc.printf("%d %f %s\n", asc.get_block_idx() - 1, scale, f"{x.dtype}")
        asc.dump_tensor(tensor=on_gm(x), desc=7, dump_size=2)

    monkeypatch.setenv("ASCENDC_DUMP", dump)
    kernel[1](np.int32([4, 5]), 0.5)
    text = capsys.readouterr().out
    assert text.startswith("-1 0.500000 int32\nDumpTensor: desc=7") and "[4, 5]" in text if dump == "true" else not text

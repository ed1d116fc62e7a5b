"""What the passes make of kernels that work on one row at a time."""

import re

import numpy as np
import pytest
from tile_kernels import Optimized, add, agrees, by_tiles, load, queue, store, swiglu, variant
from ub_kernels import at, scratch

import pyasc
from pyasc import CMPMODE, SELMODE, HardEvent, RoundMode, TPosition
from pyasc.ir.nests import LazyCopy
from pyasc.ir.signature import Options
from pyasc.ir.statements import Map
from pyasc.jit.llvm.target import Target, host
from pyasc.runtime.kernel import Kernel
from support import check, guarded, random

X = random(4096, np.float32, 1)
CHAINS = {
    "add": (add, X, X, X, X.size, 1024),
    "swiglu": (swiglu, X, X, X, X.size, 1024),
    "swiglu in half": (swiglu, *[X.astype(np.float16)] * 3, X.size, 1024),
}


def assert_one_loop_from_gm_to_gm(kernel, *args):
    optimized = Optimized(kernel, *args)
    optimized.assert_from_gm_to_gm()
    assert len(optimized.stages) == 1


@pytest.mark.parametrize("name", CHAINS)
def test_a_full_tile_is_one_loop_from_gm_to_gm(name):
    assert_one_loop_from_gm_to_gm(*CHAINS[name])


TARGETS = {
    "avx2": (Target("x86_64-unknown-linux-gnu", "haswell", "+avx2,+fma,+f16c,+sse4.1"), r"v(add|mul)ps.*%ymm"),
    "avx512": (
        Target("x86_64-unknown-linux-gnu", "znver4", "+avx2,+avx512f,+avx512bw,+fma,+f16c,+sse4.1"),
        r"v(add|mul)ps.*%[yz]mm",
    ),
    "sse2": (Target("x86_64-unknown-linux-gnu", "x86-64", ""), r"\t(add|mul)ps.*%xmm"),
    "neon": (Target("aarch64-unknown-linux-gnu", "generic", "+neon"), r"f(add|mul)\tv\d+\.4s"),
}


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", CHAINS)
def test_the_loop_is_packed_instructions_with_no_calls(name, target):
    machine, packed = TARGETS[target]
    assembly = variant(*CHAINS[name]).inspect("asm", machine)
    nest = re.search(r"\nnest\d+:.*?\.Lfunc_end", assembly, re.DOTALL)[0]
    blocks = re.split(r"^\.LBB\w+:", nest, flags=re.MULTILINE)
    hottest = max(blocks, key=lambda block: len(re.findall(packed, block)))
    assert len(re.findall(packed, hottest)) >= 4 and not re.search(r"\t(call|bl\t)", hottest)
    called = set(re.findall(r"\t(?:callq|bl)\t([a-z_]+)", assembly))
    assert called <= {"copy", "map", "nest", "outside", "memmove", "memcpy", "memset"}


def buffers(count, nbytes):
    pipe, result = pyasc.TPipe(), [pyasc.TBuf(TPosition.VECCALC) for _ in range(count)]
    for buffer in result:
        pipe.InitBuffer(buffer, nbytes)
    return result


def clip(x, y, tiles, n):
    """Compare into Select, a chain of casts through reused buffers, and a mask form that is contiguous."""
    first, second, flags = buffers(3, 1024)
    a, b = first.Get(pyasc.float32), second.Get(pyasc.float32)
    for i in range(tiles):
        pyasc.DataCopy(a, at(x)[i * n], n)
        pyasc.CompareScalar(flags.Get(pyasc.uint8), a, 0.5, CMPMODE.LT, n)
        pyasc.Select(b, flags.Get(pyasc.uint8), a, 0.5, SELMODE.VSEL_TENSOR_SCALAR_MODE, n)
        pyasc.Cast(first.Get(pyasc.half), b, RoundMode.CAST_RINT, n)
        pyasc.Cast(b, first.Get(pyasc.half), RoundMode.CAST_NONE, n)
        pyasc.Muls(b, b, 2.0, 64, n // 64, pyasc.UnaryRepeatParams())
        pyasc.DataCopy(at(y)[i * n], b, n)


def test_comparisons_casts_and_dense_masks_fuse():
    kernel, y = pyasc.kernel(lambda x, y, tiles: clip(x, y, tiles, 256)), guarded(X.size, np.float32)
    assert_one_loop_from_gm_to_gm(kernel, X, y, 16)
    kernel[1](X, y, 16)
    check(y, 2 * np.minimum(X, 0.5).astype(np.float16))


def ping_pong(x, y, tiles, n):
    a = pyasc.LocalTensor(x.dtype, TPosition.VECIN, 0, 2 * n)
    b = pyasc.LocalTensor(x.dtype, TPosition.VECOUT, 8 * n, 2 * n)
    for i in range(tiles):
        half = i % 2 * n
        if i > 1:
            pyasc.WaitFlag(HardEvent.MTE3_MTE2, i % 2)
        pyasc.DataCopy(a[half:], at(x)[i * n], n)
        pyasc.Add(b[half:], a[half:], a[half:], n)
        pyasc.DataCopy(at(y)[i * n], b[half:], n)
        pyasc.SetFlag(HardEvent.MTE3_MTE2, i % 2)


@pytest.mark.parametrize("strict", [True, False])
def test_addressed_tensors_and_lenient_kernels_leave_nothing_in_ub(strict):
    assert_one_loop_from_gm_to_gm(pyasc.kernel(strict=strict)(ping_pong), X, X, 4, 1024)
    assert_one_loop_from_gm_to_gm(pyasc.kernel(strict=strict)(swiglu), *CHAINS["swiglu"][1:])


@pyasc.kernel
def keeps_the_last_tile(x, y, last, tiles):
    a = buffers(1, 256)[0].Get(x.dtype)
    for i in range(tiles):
        pyasc.DataCopy(a, at(x)[64 * i], 64)
        pyasc.Adds(a, a, 1.0, 64)
        pyasc.DataCopy(at(y)[64 * i], a, 64)
    pyasc.DataCopy(at(last), a[32:], 32)


def test_a_store_that_is_read_later_is_kept_and_explained():
    y, last = guarded(192, np.float32), guarded(32, np.float32)
    keeps_the_last_tile[1](X, y, last, 3)
    check(last, X[160:192] + 1)
    text = keeps_the_last_tile.explain(X, y, last, 3)
    assert "pyasc.Adds(a, a, 1.0, 64)  (stored, because it is read later)" in text
    assert re.search(r"not fused: test_fusion.py:\d+  pyasc.DataCopy\(at\(last\)", text)


def test_a_lenient_overrun_sees_its_neighbour_whatever_was_fused():
    @pyasc.kernel(strict=False)
    def overruns(x, y, z, n):
        a, b = [buffer.Get(x.dtype) for buffer in buffers(2, 256)]
        pyasc.DataCopy(a, at(x), 64)
        pyasc.Adds(b, a, 1.0, 64)
        pyasc.DataCopy(at(y), b, 64)
        pyasc.printf("")
        pyasc.DataCopy(at(z), a, n)

    z = guarded(128, np.float32)
    with pytest.warns(pyasc.KernelWarning):
        overruns[1](X, guarded(64, np.float32), z, 128)
    check(z, np.r_[X[:64], X[:64] + 1])


def test_staged_instructions_share_their_code():
    @pyasc.kernel
    def many(x, n):
        a = buffers(1, 1024)[0].Get(x.dtype)
        for i in pyasc.static_range(30):
            pyasc.Adds(a, a, i, n)

    assert sum(isinstance(statement, Map) for statement in variant(many, X, 8).statements) == 30
    assert variant(many, X, 8).inspect("llvm", host()).count("define internal i32 @map") == 1


@pyasc.kernel
def prefetching_add(x, y, z, total, tile):
    pipe = pyasc.TPipe()
    x_queue, y_queue = (queue(pipe, TPosition.VECIN, 4 * tile) for _ in range(2))
    z_queue = queue(pipe, TPosition.VECOUT, 4 * tile)

    def fetch(offset):
        for que, address in ((x_queue, x), (y_queue, y)):
            local = que.AllocTensor(x.dtype)
            load(local, address + offset, min(tile, total - offset))
            que.EnQue(local)

    fetch(0)
    for offset in range(0, total, tile):
        if offset + tile < total:
            fetch(offset + tile)
        a, b, c = x_queue.DeQue(), y_queue.DeQue(), z_queue.AllocTensor(z.dtype)
        pyasc.Add(c, a, b, min(tile, total - offset))
        store(z + offset, c, min(tile, total - offset))
        for que, local in ((x_queue, a), (y_queue, b), (z_queue, c)):
            que.FreeTensor(local)


@pytest.mark.parametrize("n", [100, 8176, 100_003])
@pytest.mark.parametrize("in_place", [False, True])
def test_prefetched_tiles_are_read_from_gm_unless_the_kernel_writes_there(n, in_place):
    x, y, z = guarded(n, np.float32), random(n, np.float32, 2), guarded(n, np.float32)
    x[:] = random(n, np.float32, 1)
    expected, out = x + y, x if in_place else z
    prefetching_add[1](x, y, out, n, 1024)
    check(out, expected)
    optimized = Optimized(prefetching_add, x, y, out, n, 1024)
    assert sum(isinstance(statement, LazyCopy) for statement in optimized.others) == 4 and optimized.stores == ["GM"]


def _copy_whole_tiles_plainly(out, x, y, spare, count):
    if count % 8 == 0:
        pyasc.Adds(spare, x, 1.0, count)
    else:
        pyasc.Adds(spare, x, 1.0, pyasc.align_up(count, 8))
    pyasc.Add(out, spare, y, count)


def test_arms_that_do_the_same_are_joined():
    kernel = by_tiles(_copy_whole_tiles_plainly)
    agrees(lambda out: kernel[1](X, X, out, 1003, 256), X[:1003] + 1 + X[:1003])
    optimized = Optimized(kernel, X, X, X, 1003, 256)
    assert len(optimized.nests) == 1 and not optimized.staged


@pyasc.kernel
def rows_by_mask(x, y, rows, mask):
    pipe, inputs, outputs = pyasc.TPipe(), pyasc.TQue(TPosition.VECIN), pyasc.TQue(TPosition.VECOUT)
    for que in (inputs, outputs):
        pipe.InitBuffer(que, 1, 4096)
    a, b = inputs.AllocTensor(x.dtype), outputs.AllocTensor(y.dtype)
    pyasc.DataCopy(a, at(x), 64 * rows)
    pyasc.Duplicate(b, 1.0, 64 * rows)
    pyasc.Add(b, a, b, mask, rows, pyasc.BinaryRepeatParams())
    pyasc.DataCopy(at(y), b, 64 * rows)


@pytest.mark.parametrize("mask", [64, 40, 0])
def test_a_mask_known_only_at_run_time_fuses_when_it_is_full(mask):
    y = guarded((3, 64), np.float32)
    assert_one_loop_from_gm_to_gm(rows_by_mask, X, y, 3, mask)
    rows_by_mask[1](X, y, 3, mask)
    check(y, 1 + X[:192].reshape(3, 64) * (np.arange(64) < mask))


def halves_in_turn(x, y, length, tile, room):
    """A ragged last tile is copied in short but stored whole, which shows what an earlier tile left in UB."""
    a, b = (pyasc.LocalTensor(x.dtype, TPosition.VECCALC, 4 * room * place, room) for place in range(2))
    pyasc.Duplicate(a, 7.0, room)
    for index in range((length + tile - 1) // tile):
        offset, half = index * tile, index % 2 * tile
        count = tile if offset + tile < length else length - offset
        pyasc.DataCopy(a[half:], at(x)[offset:], count)
        pyasc.Muls(b[half:], a[half:], 2.0, count)
        pyasc.DataCopyPad(at(y)[offset:], b[half:], pyasc.DataCopyExtParams(1, 4 * count, 0, 0, 0))


@pytest.mark.filterwarnings("ignore::pyasc.KernelWarning")
@pytest.mark.parametrize("c_scalars", [False, True])
def test_a_lenient_kernel_keeps_nothing_in_ub_unless_a_tile_is_ragged(c_scalars):
    kernel = Kernel(halves_in_turn, Options(strict=False, c_scalars=c_scalars))
    assert c_scalars or set(Optimized(kernel, X, X, 1024, 128, 256).stores) == {"GM"}
    for length in (1024, 1000, 1021, 3):
        y = guarded(length, np.float32)
        kernel[1](X, y, length, 128, 256)
        expected, whole = X[:length].copy(), length // 8 * 8
        expected[whole:] = X[whole - 256 : length - 256] if whole else 7
        check(y, 2 * expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("in_place", [False, True])
def test_long_rows_are_right_at_every_alignment(dtype, in_place):
    for shift in range(33):
        x, y, z = (random(5033, dtype, seed) for seed in range(3))
        out, part = x if in_place else z, slice(shift, shift + 4992)
        expected = out.copy()
        expected[part] = x[part] + y[part]
        add[1](x[part], y[part], out[part], 4992, 4096)
        np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize("target", ["sse2", "avx2", "avx512"])
@pytest.mark.parametrize("dtype", [pyasc.float32, pyasc.float16, pyasc.int16], ids=str)
def test_large_outputs_of_16_and_32_bits_can_bypass_the_cache(dtype, target):
    x = X.astype(dtype.dtype)
    assert "movnt" in variant(add, x, x, x, x.size, 1024).inspect("asm", TARGETS[target][0])


def test_avx512_gives_arithmetic_its_whole_width():
    assert re.search(r"vscalefps.*%zmm", variant(*CHAINS["swiglu"]).inspect("asm", TARGETS["avx512"][0]))


@pyasc.kernel
def two_passes(x, y, overwrites: pyasc.ConstExpr[bool]):
    pipe, x_gm = pyasc.TPipe(), at(x)
    row, result, work, peak = (scratch(pipe, x.dtype, 256) for _ in range(4))
    pyasc.DataCopy(row, x_gm, 256)
    pyasc.ReduceMax(peak, row, work, 256)
    greatest = peak.GetValue(0)
    if overwrites:
        x_gm.SetValue(3, 0.0)
    pyasc.Adds(result, row, -greatest, 256)
    pyasc.DataCopy(at(y), result, 256)


@pytest.mark.parametrize("overwrites", [False, True])
@pytest.mark.parametrize("shift", [0, 8, 256])
def test_a_second_pass_reads_gm_again_unless_that_may_have_changed(overwrites, shift):
    memory = X[:512].copy()
    x, y = memory[:256], memory[shift : shift + 256]
    two_passes[1](x, y, overwrites)
    np.testing.assert_array_equal(y, X[:256] - X[:256].max())
    assert overwrites or Optimized(two_passes, x, y, overwrites).stores == ["GM"]

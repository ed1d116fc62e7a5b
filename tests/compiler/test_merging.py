"""Tiles that follow each other run as one loop. On one thread, that must equal running every instruction by itself."""

import itertools

import numpy as np
import pytest

import pyasc
from benchmarks import asc_kernels, kernels, kernels as more_kernels
from benchmarks.harness import threads
from benchmarks.kernels import copy_in, copy_out, global_tensor, queue
from pyasc import ConstExpr, RoundMode, TPosition
from pyasc.ir.signature import Options
from pyasc.runtime.kernel import Kernel
from pyasc.runtime.native.library import launcher
from support import check, guarded, random

JOINED = "joined to the last"
X = random(4096, np.float32, 1)
EVEN = pyasc.tiling.even(X.size, X.dtype)


@pytest.mark.parametrize(
    ("kernel", "args"),
    [
        (kernels.add_kernel, (X, X, X, pyasc.tiling.balanced(X.size, X.dtype))),
        (kernels.fill_kernel, (X, X, pyasc.tiling.balanced(X.size, X.dtype))),
        (kernels.gelu_kernel, (X, X, X.size, EVEN)),
        (more_kernels.cast_kernel, (X, X.astype(np.float16), X.size, EVEN)),
        (more_kernels.select_kernel, (X, X, X, X.size, 512, 0.5)),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_a_further_tile_of_a_textbook_kernel_needs_no_guard(kernel, args):
    text = kernel.inspect("optimized", *args)
    assert f"{JOINED} if True:" in text and "skip(" in text


@pytest.mark.parametrize("kernel", [asc_kernels.queued_add_kernel, asc_kernels.flagged_add_kernel])
def test_asc_kernels_merge_too(kernel):
    assert JOINED in kernel.inspect("optimized", X, X, X, X.size, 512, 128)


def scale(x, y, z, side, length, stride, tile, gap, habit: ConstExpr[str]):
    """z = x * factor + y, where each block has `length` elements and starts `stride` after the one before."""
    block, pipe = pyasc.GetBlockIdx(), pyasc.TPipe()
    x_gm, y_gm, z_gm, side_gm = map(global_tensor, (x, y, z, side))
    inputs, outputs = queue(pipe, TPosition.VECIN, 1024), queue(pipe, TPosition.VECOUT, 1024)
    if habit == "loads its length":
        length -= 8 * (side_gm.GetValue(0) > 2)
    factor = side_gm.GetValue(block // 2) if habit == "loads its factor" else block // 2 if habit == "by block" else 3

    def process(offset, count):
        copy_in(inputs, x_gm[offset:], count)
        copy_in(inputs, y_gm[offset + (gap * block if habit == "drifts" else 0) :], count)
        a, b, c = inputs.DeQue(), inputs.DeQue(), outputs.AllocTensor(z.dtype)
        pyasc.Axpy(b, a, factor, count)
        if habit == "counts lanes":
            pyasc.CreateVecIndex(a, 0.0, count)
            pyasc.Add(b, b, a, count)
        if habit == "narrows":
            pyasc.Cast(c, b, RoundMode.CAST_RINT, count)
        else:
            pyasc.Adds(c, b, 0.0, count)
        outputs.EnQue(c)
        inputs.FreeTensor(a)
        inputs.FreeTensor(b)
        copy_out(z_gm[offset:], outputs, count)

    start = block * stride
    if habit == "has a tail":
        for index in range(length // tile):
            process(start + index * tile, tile)
        if length % tile:
            process(start + length // tile * tile, length % tile)
        return
    for offset in range(0, length, tile + (gap if habit == "skips" else 0)):
        if habit == "returns early" and offset == gap * 8 and block == 1:
            return
        process(start + offset, min(tile, length - offset))
        if habit == "reads back" and offset == gap * 8:
            side_gm.SetValue(block, z_gm.GetValue(start + offset))
        if habit == "asserts":
            assert offset + block != gap * 8 + 2


HABITS = ["plain", "loads its factor", "by block", "drifts", "narrows", "has a tail", "skips", "returns early"]
HABITS += ["reads back", "asserts", "counts lanes", "loads its length"]


def outcome(kernel, habit, seed):
    """All arrays lie in one, and may overlap, be too short, or have blocks that overlap. Several seeds in a row share
    their scalars, so that blocks are skipped."""
    rng = np.random.default_rng(seed // 5)
    blocks, tile, gap = (int(rng.choice(options)) for options in ([1, 2, 5], [8, 16, 20, 64], [0, 0, 1, 2, 8]))
    length = int(rng.choice([tile, 3 * tile, 3 * tile + 8, rng.integers(1, 200)]))
    stride = length + int(rng.choice([0, 0, 0, 8, -4]))
    rng = np.random.default_rng(seed)
    blocks += int(rng.choice([0, 0, 0, 1]))
    size = max(1, (blocks - 1) * stride + length + int(rng.choice([0, 0, 0, 50, -3, -20])))
    memory = rng.integers(-4, 5, 4 * size + 500).astype(np.float32)
    starts = rng.choice([0, 0, 1, 8, tile, length, size, 2 * size, 3 * size], 4)
    x, y, z, side = (memory[start : start + size] for start in starts)
    z = z.view(np.float16)[:size] if habit == "narrows" else z
    try:
        kernel[blocks](x, y, z, side, length, stride, tile, gap, habit)
    except pyasc.KernelError as error:
        return error.id, error.line, error.block
    return np.where(np.isnan(memory), 0, memory).tobytes()


@pytest.mark.filterwarnings("ignore::pyasc.KernelWarning")
@pytest.mark.parametrize(("habit", "strict"), [*itertools.product(HABITS, [True]), ("plain", False)])
def test_runs_change_no_result_and_no_fault(habit, strict, monkeypatch):
    fused, staged = (Kernel(scale, Options(strict=strict, fuse=fuse)) for fuse in (True, False))
    out = X.astype(np.float16) if habit == "narrows" else X
    assert (JOINED in fused.inspect("optimized", X, X, out, X, 1, 1, 1, 1, habit)) == (habit != "counts lanes")
    with threads(1):
        for seed in range(1000):
            monkeypatch.setattr(launcher().settings, "cache_bytes", 2**40 * (seed % 2))
            assert outcome(fused, habit, seed) == outcome(staged, habit, seed), seed


def test_a_launch_longer_than_the_longest_run():
    n = 3 * 2**18 + 40
    x, z = np.arange(n, dtype=np.float32), guarded(n, np.float32)
    with threads(1):
        kernels.add(x, x, z, cores=2)
    check(z, 2 * x)


def test_a_later_block_fills_with_what_an_earlier_one_wrote():
    x = np.arange(1024, dtype=np.float32)

    @pyasc.kernel
    def chain(x):
        x_gm, pipe, block = global_tensor(x), pyasc.TPipe(), pyasc.GetBlockIdx()
        outputs, last = queue(pipe, TPosition.VECOUT, 1024), x_gm.GetValue(max(256 * block - 1, 0))
        local = outputs.AllocTensor(x.dtype)
        pyasc.Duplicate(local, last + 1, 256)
        outputs.EnQue(local)
        copy_out(x_gm[256 * block :], outputs, 256)

    assert JOINED in chain.inspect("optimized", x)
    with threads(1):
        chain[4](x)
    np.testing.assert_array_equal(x, np.repeat([1, 2, 3, 4], 256))


def test_a_later_block_warns_in_every_launch():
    @pyasc.kernel(strict=False)
    def ragged(x):
        block, outputs = pyasc.GetBlockIdx(), queue(pyasc.TPipe(), TPosition.VECOUT, 1024)
        local = outputs.AllocTensor(x.dtype)
        pyasc.Duplicate(local, 1.0, 256)
        outputs.EnQue(local)
        pyasc.DataCopy(global_tensor(x)[64 * block :], outputs.DeQue(), 64 + block // 3)

    for _ in range(3):
        with threads(1), pytest.warns(pyasc.KernelWarning, match="copy-truncated"):
            ragged[4](np.zeros(256, np.float32))

"""Reductions, bit for bit in the device's order."""

import functools

import numpy as np
import pytest
from on_core import assert_same, lane_indices, run

import pyasc
from pyasc import MaskMode, ReduceOrder, ReduceType
from support import random

FLOATS = pytest.mark.parametrize("dtype", [np.float16, np.float32])
GAPS = 0x0F0F_0000_8000_1235


def whole_sum(x):
    """In the documented order of the count form."""
    lanes = 256 // x.itemsize
    repeats = np.pad(x, (0, -x.size % lanes)).reshape(-1, lanes)
    return tree(functools.reduce(np.add, repeats)) if x.itemsize == 4 else functools.reduce(np.add, tree(repeats))


def tree(values):
    """Sums the last axis over adjacent pairs."""
    while values.shape[-1] > 1:
        values = np.pad(values, [(0, 0)] * (values.ndim - 1) + [(0, values.shape[-1] % 2)])
        values = values[..., 0::2] + values[..., 1::2]
    return values[..., 0]


def unsigned(values):
    return values.view(f"u{values.itemsize}")


@FLOATS
@pytest.mark.parametrize("count", [0, 1, 63, 129, 5003])
def test_count_form(dtype, count, engine):
    def body(x, total, greatest, least, work, registers, count):
        pyasc.ReduceSum(total, x, work, count)
        pyasc.ReduceMax(greatest, x, work, count, True)
        pyasc.ReduceMin(least, x, work, count)
        pyasc.Duplicate(work, 0, 5003)  # it holds garbage, and is copied out
        registers.SetValue(0, pyasc.GetAccVal(dtype=x.dtype))
        registers.SetValue(1, pyasc.GetReduceMaxMinCount(dtype=x.dtype)[0])

    x, old = np.round(random(5003, dtype, 1), 1), np.full(2, 9, dtype)
    _, total, greatest, least, _, registers = run(body, x, old, old, old, x, old, numbers=[count])
    if not count:
        assert_same(np.r_[total, greatest, least], [9] * 6)
        return
    x = x[:count]
    wanted = whole_sum(x)
    assert_same(np.r_[total, least, registers, greatest[0]], [wanted, 9, x.min(), 9, wanted, x.min(), x.max()])
    assert unsigned(greatest)[1] == x.argmax()


@FLOATS
@pytest.mark.parametrize("repeats, stride", [(1, 8), (70, 9), (4200, 1)])
def test_mask_form(dtype, repeats, stride, engine):
    def body(x, total, least, work, word, repeats, stride):
        pyasc.ReduceSum(total, x, work, [word, 0], repeats, stride)
        pyasc.ReduceMin(least, x, work, [word, 0], repeats, stride, cal_index=True)
        pyasc.Duplicate(work, 0, 8704)

    lanes = [lane for lane in range(64) if GAPS >> lane & 1]
    x, out = random((repeats * stride + 8) * 32 // np.dtype(dtype).itemsize, dtype, 1), np.zeros(2, dtype)
    _, total, least, _ = run(body, x, out, out, np.zeros(8704, dtype), numbers=[GAPS, repeats, stride])
    index, rows = lane_indices(dtype, repeats, lanes, 1, stride), np.zeros((repeats, 64), dtype)
    rows[:, lanes] = x[index]
    assert_same(np.r_[total[0], least[0]], [tree(tree(rows)), x[index].min()])
    assert unsigned(least)[1] == index[x[index] == least[0]].min() % (1 << 8 * x.itemsize)


@FLOATS
def test_blocks_and_pairs_with_gaps_and_strides(dtype, engine):
    def body(x, sums, maxima, pairs, word, stride):
        pyasc.BlockReduceSum(sums, x, 3, [word, 0], 1, stride, 17)
        pyasc.ReduceDataBlock(maxima, x, [word, 0], 3, 1, stride, 17, reduce_type=ReduceType.MAX)
        pyasc.ReducePairElem(pairs, x, [word, 0], 3, 1, stride, 17, reduce_type=ReduceType.SUM)

    x, lanes = random(800, dtype, 1), 256 // np.dtype(dtype).itemsize
    blocks = np.full((3, 8), 9, dtype)
    _, sums, maxima, pairs = run(body, x, blocks, blocks, np.full((3, lanes // 2), 9, dtype), numbers=[GAPS, 2])
    active = np.array([GAPS >> lane & 1 for lane in range(lanes)], bool)
    rows = x[lane_indices(dtype, 3, range(lanes), 2, 17)]
    for output, fill, combine in ((sums, 0, tree), (maxima, -np.inf, lambda v: v.max(-1)), (pairs, 0, tree)):
        groups = np.where(active, rows, fill).reshape(*output.shape, -1)
        assert_same(output, np.where(active.reshape(output.shape[1], -1).any(-1), combine(groups), 9))


@FLOATS
def test_counter_mode_gives_a_result_for_each_repeat(dtype, engine):
    def body(x, sums, maxima, blocks, count):
        pyasc.SetMaskCount()
        pyasc.SetVectorMask(count, mode=MaskMode.COUNTER)
        pyasc.ReduceRepeat(sums, x, 0, 1, 1, 1, 8, reduce_type=ReduceType.SUM, is_set_mask=False)
        pyasc.WholeReduceMax(maxima, x, 0, 1, 1, 1, 8, ReduceOrder.ORDER_INDEX_VALUE, False)
        pyasc.BlockReduceMin(blocks, x, 1, 0, 1, 1, 8, is_set_mask=False)
        pyasc.ReduceSum(sums[4], x, blocks[32], 0, is_set_mask=False)
        pyasc.SetMaskNorm()
        pyasc.ResetMask()

    lanes = 256 // np.dtype(dtype).itemsize
    x = random(2 * lanes + 19, dtype, 1)
    _, sums, maxima, blocks = run(
        body, x, np.zeros(5, dtype), np.zeros((3, 2), dtype), np.zeros(64, dtype), numbers=[x.size]
    )
    rows, minima = np.split(x, [lanes, 2 * lanes]), np.minimum.reduceat(x, range(0, x.size, lanes // 8))
    assert_same(sums, [*map(tree, rows), 0, whole_sum(x)])
    assert_same(maxima[:, 1], [row.max() for row in rows])
    assert_same(unsigned(maxima)[:, 0], [row.argmax() for row in rows])
    assert_same(blocks[:32], np.r_[minima, [0] * (32 - minima.size)])


def test_the_register_covers_all_repeats(engine):
    def body(x, minima, found):
        pyasc.WholeReduceMin(minima, x, 64, 5, 1, 1, 8, ReduceOrder.ORDER_ONLY_VALUE)
        value, index = pyasc.GetReduceRepeatMaxMinSpr(dtype=pyasc.float32)
        found.SetValue(0, value)
        found.SetValue(1, index)

    x = random((5, 64), np.float32, 1)
    _, minima, found = run(body, x, np.zeros(5, np.float32), np.zeros(2, np.float32))
    assert_same(np.r_[minima, found], [*x.min(1), x.min(), x.argmin()])


def test_in_place(engine):
    def body(x):
        pyasc.BlockReduceSum(x, x, 64, 64, 1, 1, 8)
        pyasc.WholeReduceSum(x, x, 64, 8, 1, 1, 8)
        pyasc.ReduceSum(x, x, x, 8)

    x = random(4096, np.float32, 1)
    assert run(body, x)[0][0] == tree(x)

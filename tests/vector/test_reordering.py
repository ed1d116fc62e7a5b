"""Gathers, compaction, transposes and sorts, against NumPy."""

import numpy as np
import pytest
from on_core import assert_same, lane_indices, run

import pyasc
from pyasc import GatherMaskParams, TransposeType
from support import random

FLOATS = pytest.mark.parametrize("dtype", [np.float16, np.float32])


def test_gather_checks_active_lanes_only_and_may_cross_buffers(engine):
    def body(dst, offsets, first, second):
        pyasc.Gather(dst, first, offsets, 4, 50, 3, 9)

    table, index = random(128, np.float32, 1), np.random.default_rng(1).integers(0, 127, (3, 64))
    offsets = np.where(np.arange(64) < 50, 4 * index, 2**32 - 1).astype(np.uint32)
    out, *_ = run(body, np.zeros((3, 72), np.float32), offsets, table[:64], table[64:])
    assert_same(out, np.pad(table[index[:, :50] + 1], [(0, 0), (0, 22)]))


@FLOATS
def test_gather_of_neighbours_near_and_far(dtype):
    """Compiled code picks close offsets from a window, and each vector here reaches a little further than the last."""

    def body(dst, offsets, table):
        pyasc.Gather(dst, table, offsets, 0, 80 * 32 - 3)

    table, rng = random(512, dtype, 1), np.random.default_rng(1)
    index = np.concatenate([reach + rng.integers(0, reach + 1, 32) for reach in range(80)])
    index[::32], index[5::32] = np.arange(80), 2 * np.arange(80)
    out, *_ = run(body, np.zeros(80 * 32, dtype), (index * table.itemsize).astype(np.uint32), table)
    assert_same(out[:-3], table[index[:-3]])


def test_older_cpus_gather_neighbours_too(older_cpu):
    test_gather_of_neighbours_near_and_far(np.float32)


def test_bilinear_interpolation(engine):
    def body(dst, table, offsets, weights, work, own_weights):
        pyasc.BilinearInterpolation(dst, table, offsets, weights, 100, 3, own_weights, 2, 256, 2, work)

    table, weights = random((20, 16), np.float16, 1), random((2, 3, 8), np.float16, 2)
    index = np.random.default_rng(1).integers(0, 20, (2, 3, 8))
    for own_weights, factors in ((1, weights), (0, weights.ravel()[:6].reshape(2, 3, 1))):
        out, *_ = run(
            body,
            np.zeros((2, 8, 2, 16), np.float16),
            table,
            (32 * index).astype(np.uint32),
            weights,
            np.zeros(16384, np.uint8),
            numbers=[own_weights],
        )
        terms = table[index] * factors[..., None]
        total = (terms[:, 0] + terms[:, 1] + terms[:, 2]).reshape(2, 128)
        assert_same(out[:, :, 0].reshape(2, 128), np.where(np.arange(128) < 100, total, 0))
        assert not out[:, :, 1].any()


@FLOATS
@pytest.mark.parametrize("pattern, period, phase", [(2, 2, 1), (5, 4, 2), (7, 1, 0)])
def test_gather_mask_patterns(dtype, pattern, period, phase, engine):
    def body(x, known, unknown, counts, chosen):
        counts.SetValue(0, pyasc.GatherMask(known, x, pattern, True, 151, GatherMaskParams(2, 3, 5, 0)))
        pyasc.GatherMask(unknown, x, chosen, True, 151, GatherMaskParams(2, 3, 5, 0))
        counts.SetValue(1, pyasc.GetGatherMaskRemainCount())
        pyasc.GatherMask(x, x, pattern, False, 0, GatherMaskParams(1, 4, 8, 0))

    x, out = random(512, dtype, 1), np.zeros(512, dtype)
    in_place, known, unknown, counts = run(body, x, out, out, np.zeros(2, np.int32), numbers=[pattern])
    kept = x[lane_indices(dtype, 3, range(phase, 151, period), 2, 5)].ravel()
    assert_same(counts, [kept.size] * 2)
    assert_same(np.stack([known, unknown]), [np.pad(kept, (0, 512 - kept.size))] * 2)
    kept = x[phase : 1024 // x.itemsize : period]
    assert_same(in_place[: kept.size], kept)


@FLOATS
@pytest.mark.parametrize("block_stride", [1, 2])
def test_gather_mask_by_flags_fills_its_buffer_exactly(dtype, block_stride, engine):
    def body(dst, x, flags, count):
        count.SetValue(0, pyasc.GatherMask(dst, x, flags, True, 301, GatherMaskParams(block_stride, 3, 7, 2)))

    x, keep = random(1000, dtype, 1), np.random.default_rng(1).random((3, 512)) < 0.4
    flags = np.packbits(keep, bitorder="little").view(f"u{x.itemsize}")
    kept = x[lane_indices(dtype, 3, range(301), block_stride, 7)][keep[:, :301]]
    out, after, _, count = run(body, np.zeros_like(kept), x, flags, np.zeros(1, np.int32))
    assert_same(np.r_[out, after], np.r_[kept, x])
    assert count == kept.size


@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.float32])
@pytest.mark.parametrize("n, c, pixels", [(0, 3, 32), (1, 1, 32), (3, 5, 64), (2, 37, 96), (1, 64, 128)])
def test_transpose_4d(dtype, n, c, pixels, engine):
    def body(x, turned, back, work, n, c, pixels):
        params = pyasc.TransposeParamsExt(n, c, 2, pixels // 2, TransposeType.TRANSPOSE_NCHW2NHWC)
        pyasc.Transpose(turned, x, work, params)
        params.transpose_type = TransposeType.TRANSPOSE_NHWC2NCHW
        pyasc.Transpose(back, turned, work, params)

    x, out, size = random(8300, dtype, 1), np.zeros(8300, dtype), n * c * pixels
    _, turned, back, _ = run(body, x, out, out, np.zeros(32, np.uint8), numbers=[n, c, pixels])
    assert_same(turned, np.r_[x[:size].reshape(n, c, pixels).swapaxes(1, 2).ravel(), out[size:]])
    assert_same(back, np.r_[x[:size], out[size:]])


@FLOATS
def test_trans_data_to_5hd_by_views_addresses_and_tensors(dtype, engine):
    per_block = 32 // np.dtype(dtype).itemsize

    def body(x, by_views, by_addresses, by_tensors, dst_table, src_table, width):
        params = pyasc.TransDataTo5HDParams(False, False, width // per_block, 16, 1)
        pyasc.TransDataTo5HD([by_views[i * per_block] for i in range(16)], [x[i * width] for i in range(16)], params)
        pyasc.TransDataTo5HD(
            [by_addresses[i * per_block].GetPhyAddr() for i in range(16)],
            [x[i * width].GetPhyAddr() for i in range(16)],
            params,
        )
        for i in range(16):
            dst_table.SetValue(i, by_tensors[i * per_block].GetPhyAddr())
            src_table.SetValue(i, x[i * width].GetPhyAddr())
        pyasc.TransDataTo5HD(dst_table, src_table, params)

    x, out, table = random((16, 48), dtype, 1), np.zeros((48, 16), dtype), np.zeros(16, np.uint64)
    for output in run(body, x, out, out, out, table, table, numbers=[48])[1:4]:
        assert_same(output, x.T)


def scores(count, dtype, seed=1):
    """With many ties, and every special value."""
    values = np.round(random(count, dtype, seed), 1)
    values[3::17], values[5::23], values[7::29], values[11::31] = np.nan, np.inf, -np.inf, -np.nan
    return values


def ranking(values):
    return sorted(range(len(values)), key=lambda i: (0, 0) if np.isnan(values[i]) else (1, -values[i]))


def records(values, indices):
    return values.view(f"u{values.itemsize}").astype(np.uint64) | np.asarray(indices, np.uint64) << 32


@FLOATS
@pytest.mark.parametrize("groups", [0, 1, 3, 70])
def test_sort(dtype, groups, engine):
    def body(x, index, by_group, whole, work, groups):
        pyasc.Sort32(by_group, x, index, groups)
        concat = pyasc.LocalTensor(x.dtype)
        pyasc.Concat(concat, x, work, 2 * groups)
        pyasc.Sort(whole, concat, index, work, groups, is_full_sort=True)
        pyasc.Extract(x, index, whole, groups)
        pyasc.Duplicate(work, 0, work.GetSize())  # it holds garbage, and is copied out

    count, x, index = 32 * groups, scores(2240, dtype), np.arange(2240, dtype=np.uint32)[::-1]
    out = np.zeros(pyasc.GetSortLen(2240, dtype), dtype)
    values, indices, by_group, _, _ = run(body, x, index, out, out, out, numbers=[groups])
    order = [start + place for start in range(0, count, 32) for place in ranking(x[start : start + 32])]
    assert_same(by_group.view(np.uint64), np.pad(records(x[order], index[order]), (0, 2240 - count)))
    order = [*ranking(x[:count]), *range(count, 2240)]
    assert_same(values, x[order])
    assert_same(indices, index[order])


@FLOATS
@pytest.mark.parametrize(
    "valid_bit, suspends, lengths",
    [
        (15, 0, (100, 0, 37, 200)),
        (7, 0, (1, 150, 2, 99)),
        (15, 1, (3, 2, 3, 1)),
        (15, 1, (90, 200, 64, 33)),
        (3, 1, (5, 4, 0, 0)),
        (7, 1, (5, 0, 9, 9)),
    ],
)
def test_mrg_sort(dtype, valid_bit, suspends, lengths, engine):
    def body(dst, a, b, c, d, taken, valid_bit, suspends, *lengths):
        counts = [0, 0, 0, 0]
        pyasc.MrgSort(dst, pyasc.MrgSortSrcList(dst.dtype, a, b, c, d), lengths, counts, valid_bit, 1, suspends)
        for i, (count, register) in enumerate(zip(counts, pyasc.GetMrgSortResult())):
            taken.SetValue(i, count)
            taken.SetValue(4 + i, register)

    runs = [values[ranking(values)] for values in (scores(length, dtype, seed) for seed, length in enumerate(lengths))]
    lists = [
        np.pad(records(values, 1000 * i + np.arange(values.size)), (0, 200 - values.size))
        for i, values in enumerate(runs)
    ]
    out, *_, taken = run(
        body,
        np.zeros(400, np.uint64).view(dtype),
        *[words.view(dtype) for words in lists],
        np.zeros((2, 4), np.int32),
        numbers=[valid_bit, suspends, *lengths],
    )
    used = range(valid_bit.bit_length())
    places, counts, merged = [(i, k) for i in used for k in range(lengths[i])], [0] * 4, []
    for rank in ranking([runs[i][k] for i, k in places]):
        if suspends and any(counts[i] == lengths[i] for i in used):
            break
        i, k = places[rank]
        counts[i] += 1
        merged.append(lists[i][k])
    assert_same(out.view(np.uint64), np.pad(np.array(merged, np.uint64), (0, 400 - len(merged))))
    assert_same(taken, [counts, counts])


def test_mrg_sort_repeats(engine):
    def body(x, index, runs, merged):
        pyasc.Sort32(runs, x, index, 12)
        lists = pyasc.MrgSortSrcList(*[runs[pyasc.GetSortOffset(32 * i)] for i in range(4)])
        pyasc.MrgSort(merged, lists, pyasc.MrgSort4Info([32] * 4, False, 15, 3))

    x, out = scores(384, np.float32), np.zeros(768, np.float32)
    merged = run(body, x, np.arange(384, dtype=np.uint32), out, out)[3]
    order = [start + place for start in (0, 128, 256) for place in ranking(x[start : start + 128])]
    assert_same(merged.view(np.uint64), records(x[order], order))


def test_mrg_sort_fills_a_list_that_outlives_a_loop(engine):
    def body(dst, a, b, taken, trips):
        counts, total = [0, 0, 0, 0], 0
        for trip in range(trips):
            total += counts[1]
            pyasc.MrgSort(dst, pyasc.MrgSortSrcList(a, b), [trip + 1, 8, 0, 0], counts, 3, 1, True)
        taken.SetValue(0, total)
        taken.SetValue(1, counts[1])

    a, b = (records(np.arange(top, top - 16, -2, np.float32), range(8)).view(np.float32) for top in (20, 21))
    assert_same(run(body, np.zeros(32, np.float32), a, b, np.zeros(2, np.int32), numbers=[4])[3], [1 + 2 + 3, 4])


def test_addresses_first_taken_in_a_loop_and_a_branch_keep_their_type(engine):
    def body(x, trips):
        for trip in range(trips):
            if trip != 1:
                rows = [x[256 * trip + 16 * i].GetPhyAddr() for i in range(16)]
                pyasc.TransDataTo5HD(rows, rows, pyasc.TransDataTo5HDParams())

    x = random((3, 16, 16), np.int16, 1)
    assert_same(run(body, x, numbers=[3])[0], [x[0].T, x[1], x[2].T])


def test_a_gather_into_its_own_table_reads_a_repeat_before_it_writes_it():
    """The device forbids it and the simulator says so, but the result must not depend on the vector width."""

    def body(x, offsets):
        pyasc.Gather(x, x, offsets, 0, 128)

    x, order = np.arange(128, dtype=np.float32), np.arange(128)[::-1]
    expected = x.copy()
    for repeat in (slice(0, 64), slice(64, 128)):
        expected[repeat] = expected[order[repeat]]
    assert_same(run(body, x, 4 * order.astype(np.uint32))[0], expected)

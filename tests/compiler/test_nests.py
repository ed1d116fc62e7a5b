"""Tiles of many rows become loop nests, and give the same bits."""

import ml_dtypes
import numpy as np
import pytest
from tile_kernels import ROOM, Optimized, agrees, by_rows, load, softmax, softmax_of, store
from ub_kernels import scratch

import pyasc
from pyasc import BinaryRepeatParams, ReduceOrder, RoundMode
from support import guarded, random

TOTAL, TILE_ROWS = 23, 9


def scale_all(out, x, w, buffers, rows, cols, pitch, mode):
    pyasc.Muls(out, x, 2.0, rows * pitch)


def bias_by_rows(out, x, w, buffers, rows, cols, pitch, mode):
    for row in range(rows):
        pyasc.Add(out[row * pitch], x[row * pitch], w, cols)


def bias_by_repeats(out, x, w, buffers, rows, cols, pitch, mode):
    params = BinaryRepeatParams(1, 1, 1, pitch // 8, pitch // 8, 0)
    for col in range(0, cols, 64):
        pyasc.Add(out[col], x[col], w[col], min(64, cols - col), rows, params)


def bias_with_a_tail(out, x, w, buffers, rows, cols, pitch, mode):
    params, whole = BinaryRepeatParams(1, 1, 1, pitch // 8, pitch // 8, 0), cols // 64 * 64
    for col in range(0, whole, 64):
        pyasc.Add(out[col], x[col], w[col], 64, rows, params)
    if cols % 64:
        pyasc.Add(out[whole], x[whole], w[whole], cols % 64, rows, params)


def bias_by_mode(out, x, w, buffers, rows, cols, pitch, mode):
    pyasc.Muls(buffers[0], x, 1.0, rows * pitch)
    if mode == 0:
        bias_by_rows(buffers[0], buffers[0], w, buffers, rows, cols, pitch, mode)
    pyasc.Muls(out, buffers[0], 1.0, rows * pitch)


def less_the_maximum(out, x, w, buffers, rows, cols, pitch, mode):
    stat, blocks, _ = buffers
    pyasc.WholeReduceMax(stat, x, cols, rows, 1, 1, pitch // 8, ReduceOrder.ORDER_ONLY_VALUE)
    pyasc.Brcb(blocks, stat, pyasc.ceildiv(rows, 8), pyasc.BrcbRepeatParams(1, 8))
    pyasc.Sub(out, x, blocks, cols, rows, BinaryRepeatParams(1, 1, 0, pitch // 8, pitch // 8, 1))


def swapped_halves(out, x, w, buffers, rows, cols, pitch, mode):
    half = cols // 2
    for row in range(rows):
        pyasc.Muls(buffers[0][row * pitch], x[row * pitch + half], -1.0, half)
        pyasc.Muls(buffers[0][row * pitch + half], x[row * pitch], 1.0, half)
    pyasc.Add(out, buffers[0], x, rows * pitch)


def every_other_lane(out, x, w, buffers, rows, cols, pitch, mode):
    pyasc.Duplicate(out, 7.0, rows * pitch)
    pyasc.Abs(out, x, [0x5555555555555555, 0], rows, pyasc.UnaryRepeatParams(1, 1, pitch // 8, pitch // 8))


def one_call_softmax(out, x, w, buffers, rows, cols, pitch, mode):
    shape = pyasc.SoftMaxShapeInfo(rows, pitch, rows, cols)
    pyasc.SoftMax(out, x, buffers[0].ReinterpretCast(pyasc.uint8), pyasc.SoftMaxTiling(), shape)


def one_call_norm(out, x, w, buffers, rows, cols, pitch, mode):
    pyasc.RmsNorm(
        out, x, w, 1e-6, pyasc.RmsNormTiling(b_length=1, s_length=rows, h_length=pitch, original_h_length=cols)
    )


def running_sums(out, x, w, buffers, rows, cols, pitch, mode):
    pyasc.CumSum(out, buffers[0], x, None, pyasc.CumSumInfo(rows, pitch), pyasc.CumSumConfig(True, False, False))


def times_the_sum(out, x, w, buffers, rows, cols, pitch, mode):
    pyasc.WholeReduceSum(buffers[0], x, cols, rows, 1, 1, pitch // 8)
    pyasc.Broadcast(buffers[1], buffers[0], (rows, pitch), (rows, 1))
    pyasc.Mul(out, x, buffers[1], rows * pitch)


def by_folding(combine, reduce_blocks):
    """Each row is folded onto a repeat, and that is reduced block by block and then again."""

    def form(out, x, w, buffers, rows, cols, pitch, mode):
        (work, stat, blocks), folded, stride = buffers, x, pitch // 8
        for col in range(64, cols, 64):
            combine(work, folded, x[col], 64, rows, BinaryRepeatParams(1, 1, 1, 8, stride, pitch // 8))
            folded, stride = work, 8
        reduce_blocks(work[64 * rows], folded, rows, 64, 1, 1, stride)
        reduce_blocks(stat, work[64 * rows], pyasc.ceildiv(rows, 8), 64, 1, 1, 8)
        pyasc.Brcb(blocks, stat, pyasc.ceildiv(rows, 8), pyasc.BrcbRepeatParams(1, 8))
        for col in range(0, cols, 64):
            pyasc.Sub(out[col], x[col], blocks, 64, rows, BinaryRepeatParams(1, 1, 0, pitch // 8, pitch // 8, 1))

    return form


def folded_in_place(out, x, w, buffers, rows, cols, pitch, mode):
    pyasc.Abs(buffers[0], x, rows * pitch)
    for row in range(rows):
        line, onto_first = buffers[0][row * pitch :], BinaryRepeatParams(1, 1, 1, 0, 8, 0)
        if cols // 64 > 1:
            pyasc.Max(line, line[64], line, 64, cols // 64 - 1, onto_first)
        if cols % 64:
            pyasc.Max(line, line[cols // 64 * 64], line, cols % 64, 1, onto_first)
        pyasc.WholeReduceMax(line, line, 64, 1, 1, 1, 8)
        pyasc.Muls(out[row * pitch], x[row * pitch], line.GetValue(0), cols)


def folded_onto_zeros(out, x, w, buffers, rows, cols, pitch, mode):
    total, onto_first = buffers[0], BinaryRepeatParams(1, 1, 1, 0, 8, 0)
    for row in range(rows):
        pyasc.Duplicate(total, 0.0, 64)
        if cols // 64 > 0:
            pyasc.Add(total, x[row * pitch], total, 64, cols // 64, onto_first)
        if cols % 64:
            pyasc.Add(total, x[row * pitch + cols // 64 * 64], total, cols % 64, 1, onto_first)
        pyasc.WholeReduceSum(total, total, 64, 1, 1, 1, 8)
        pyasc.Muls(out[row * pitch], x[row * pitch], total.GetValue(0), cols)


def swapped(x):
    a, b = np.split(x, 2, -1)
    return np.concatenate([-b, a], -1) + x


# Each with its meaning, row lengths, and the number of passes over a row.
FORMS = {
    scale_all: (lambda x, w: 2 * x, (1, 13, 64, 197), 1),
    bias_by_rows: (lambda x, w: x + w, (1, 13, 64, 197), 1),
    bias_by_repeats: (lambda x, w: x + w, (13, 64, 197), 1),
    bias_with_a_tail: (lambda x, w: x + w, (13, 64, 197), 1),
    less_the_maximum: (lambda x, w: x - x.max(-1, keepdims=True), (21, 64), 2),
    swapped_halves: (lambda x, w: swapped(x), (16, 80), 1),
    every_other_lane: (lambda x, w: np.where(np.arange(x.shape[1]) % 2, 7, abs(x)), (64,), None),
    one_call_softmax: (lambda x, w: softmax_of(x), (13, 64, 197), 3),
    one_call_norm: (lambda x, w: x * w / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6), (13, 197), 2),
    running_sums: (lambda x, w: x.cumsum(-1), (1, 13, 64, 197), 1),
    folded_in_place: (lambda x, w: x * abs(x).max(-1, keepdims=True), (64, 100, 128, 197), 2),
    folded_onto_zeros: (lambda x, w: x * x.sum(-1, keepdims=True), (13, 64, 100, 197), 2),
    times_the_sum: (lambda x, w: x * x.sum(-1, keepdims=True), (21, 64), 2),
}


def arguments(cols, total=TOTAL):
    return random((total, cols), np.float32, 1), random(cols, np.float32, 2)


@pytest.mark.parametrize("form", FORMS, ids=lambda form: form.__name__)
def test_a_tile_of_rows_is_one_nest_that_leaves_nothing_in_ub(form):
    (meaning, lengths, passes), kernel = FORMS[form], by_rows(form)
    for cols in lengths:
        x, w = arguments(cols)
        tolerance = 1e-4 if passes != 1 else 0.0
        launch = lambda out: kernel[2](x, w, out, TOTAL, cols, TILE_ROWS)  # noqa: B023, E731
        agrees(launch, meaning(x, w).astype(np.float32), tolerance, tolerance)
    args = x, w, np.empty_like(x), TOTAL, cols, TILE_ROWS
    optimized = Optimized(kernel, *args)
    assert len(optimized.nests) == 1 and "UB" not in optimized.stores
    assert passes in (None, len(optimized.stages))
    assert "staged, as" not in kernel.hotspots(2, *args)


@pytest.mark.parametrize("op", ["max", "sum"])
def test_folds_and_partial_results_are_one_reduction(op):
    steps = {"max": (pyasc.Max, pyasc.BlockReduceMax), "sum": (pyasc.Add, pyasc.BlockReduceSum)}
    kernel = by_rows(by_folding(*steps[op]))
    for cols in (64, 128, 320):
        x, w = arguments(cols)
        lanes = x.reshape(TOTAL, -1, 64).cumsum(1)[:, -1] if op == "sum" else x.max(-1, keepdims=True)
        while lanes.shape[1] > 1:
            lanes = lanes[:, ::2] + lanes[:, 1::2]
        agrees(lambda out: kernel[2](x, w, out, TOTAL, cols, TILE_ROWS), x - lanes)  # noqa: B023
        assert "staged, as" not in kernel.hotspots(2, x, w, x.copy(), TOTAL, cols, TILE_ROWS)
    assert Optimized(kernel, x, w, x, TOTAL, cols, TILE_ROWS).stores == ["GM", "GM"]


def test_scalar_code_in_a_row_loop_joins_the_nest_and_a_costly_value_is_kept():
    x, w = arguments(197)
    agrees(lambda out: softmax[2](x, w, out, TOTAL, 197, TILE_ROWS), softmax_of(x), 1e-5)
    optimized = Optimized(softmax, x, w, x, TOTAL, 197, TILE_ROWS)
    assert [[op for op, _ in stage.reductions] for stage in optimized.stages] == [["max"], ["sum"], []]
    assert optimized.stores == ["spills", "GM"] and len(optimized.axes) == 1


@pytest.mark.parametrize("mode", [0, 1])
def test_a_mode_chooses_between_two_nests(mode):
    (x, w), kernel = arguments(197), by_rows(bias_by_mode)
    agrees(lambda out: kernel[2](x, w, out, TOTAL, 197, TILE_ROWS, mode), x if mode else x + w)
    assert Optimized(kernel, x, w, x, TOTAL, 197, TILE_ROWS, mode).stores == ["GM", "GM"]


def from_the_row_above(out, x, w, buffers, rows, cols, pitch, mode):
    pyasc.Muls(out, x, 1.0, rows * pitch)
    for row in range(1, rows):
        pyasc.Add(out[row * pitch], out[row * pitch], out[(row - 1) * pitch], cols)


def repeats_from_above(out, x, w, buffers, rows, cols, pitch, mode):
    pyasc.Muls(out, x, 1.0, rows * pitch)
    pyasc.Add(out[pitch], out[pitch], out, cols, rows - 1, BinaryRepeatParams(1, 1, 1, *[pitch // 8] * 3))


@pytest.mark.parametrize("form", [from_the_row_above, repeats_from_above])
@pytest.mark.parametrize("cols", [8, 21])
def test_a_row_that_builds_on_another_keeps_its_order(form, cols):
    (x, w), kernel = arguments(cols, TILE_ROWS), by_rows(form)
    agrees(lambda out: kernel[1](x, w, out, TILE_ROWS, cols, TILE_ROWS), x.cumsum(0))


@pytest.mark.parametrize("shift", [0, 8, 197, -197, 9 * 197])
def test_an_output_that_overlaps_the_input_gets_what_whole_tiles_give(shift):
    memory, w, kernel = random(50 * 197, np.float32, 1), random(197, np.float32, 2), by_rows(bias_by_rows)
    x, y = (memory[start : start + 18 * 197] for start in (2000, 2000 + shift))
    expected = memory.copy()
    for start in (2000, 2000 + 9 * 197):
        expected[start + shift :][: 9 * 197] = expected[start:][: 9 * 197] + np.tile(w, 9)
    kernel[1](x, w, y, 18, 197, 9)
    np.testing.assert_array_equal(memory, expected)


@pyasc.kernel
def look_up_rows(table, index, y, rows, cols):
    pipe, pitch = pyasc.TPipe(), pyasc.align_up(cols, 8)
    ids, local = scratch(pipe, index.dtype, 64), scratch(pipe, table.dtype, ROOM)
    load(ids, index, rows)
    for row in range(rows):
        load(local[row * pitch], table + ids.GetValue(row) * cols, cols)
    store(y, local, cols, rows)


def test_rows_at_indices_go_from_gm_to_gm_and_a_bad_index_faults_before_any_is_written():
    table, index = random((50, 13), np.float32, 1), np.arange(40, dtype=np.int32) * 7 % 50
    agrees(lambda out: look_up_rows[1](table, index, out, 40, 13), table[index])
    Optimized(look_up_rows, table, index, table, 40, 13).assert_from_gm_to_gm()
    for bad in (-1, 52, 2**31 - 1):
        index[31], out = bad, np.zeros((40, 13), np.float32)
        with pytest.raises(pyasc.KernelError, match="of 'table'") as caught:
            look_up_rows[1](table, index, out, 40, 13)
        assert caught.value.id == "gm-out-of-bounds" and not out.any()


@pyasc.kernel
def pick(x, offsets, y, tiles, n):
    pipe = pyasc.TPipe()
    table, places, out = (scratch(pipe, dtype, 256) for dtype in (x.dtype, offsets.dtype, x.dtype))
    load(places, offsets, n)
    for tile in range(tiles):
        load(table, x + 256 * tile, 256)
        pyasc.Gather(out, table, places, 0, n)
        pyasc.Adds(out, out, 1.0, n)
        store(y + n * tile, out, n)


@pytest.mark.parametrize("lanes", [np.arange(203) // 2, np.arange(200) ^ 1, np.arange(203) * 89 % 256], ids=len)
def test_a_gather_fuses_and_keeps_its_checks(lanes):
    x, offsets, n = random((3, 256), np.float32, 1), (4 * lanes).astype(np.uint32), len(lanes)
    agrees(lambda out: pick[1](x, offsets, out, 3, n), x[:, lanes] + 1)
    assert any(stage.tables for stage in Optimized(pick, x, offsets, x, 3, n).stages)
    for bad, id_ in ((6, "ub-misaligned"), (2**31, "ub-out-of-bounds")):
        offsets[-1] = bad
        with pytest.raises(pyasc.KernelError) as caught:
            pick[1](x, offsets, guarded((3, n), np.float32), 3, n)
        assert caught.value.id == id_


@pyasc.kernel
def pooled(x, y, width, outputs, channels, stride):
    """Adds the three pixels around every `stride`th one of a line of halves, in float32."""
    pipe, pitch = pyasc.TPipe(), channels // 8
    line, wide = (scratch(pipe, dtype, width * channels) for dtype in (x.dtype, y.dtype))
    sums = scratch(pipe, y.dtype, outputs * channels)
    load(sums, y, outputs * channels)
    load(line, x, width * channels)
    pyasc.Cast(wide, line, RoundMode.CAST_NONE, width * channels)
    for tap in range(3):
        first, stop = 1 if tap == 0 else 0, min(outputs, (width - tap) // stride + 1)
        dst, src = sums[first * channels :], wide[(first * stride + tap - 1) * channels :]
        pyasc.Add(dst, dst, src, channels, stop - first, BinaryRepeatParams(1, 1, 1, pitch, pitch, pitch * stride))
    store(y, sums, outputs * channels)


@pytest.mark.parametrize(("width", "stride"), [(19, 1), (19, 2), (20, 2), (20, 3), (2, 1), (1, 1)])
def test_the_taps_of_a_window_share_a_loop_but_for_their_edges(width, stride):
    x = np.rint(random((width, 40), np.float16, 1, 50))
    padded = np.pad(x.astype(np.float32), [(1, 1), (0, 0)])
    expected = (padded[:-2] + padded[1:-1] + padded[2:])[::stride].copy()
    sizes = width, len(expected), 40, stride

    def launch(y):
        y[:] = 0
        pooled[1](x, y, *sizes)

    agrees(launch, expected)
    assert "rows at the edges" in pooled.explain(x, expected, *sizes)
    assert ("guard failed" in pooled.hotspots(1, x, expected.copy(), *sizes)) == (width < 3)


@pyasc.kernel
def folded_squares(x, y, tiles, count, span):
    """Adds the halves of `span` squares together. Those past `count` are what the tile before has left there."""
    pipe = pyasc.TPipe()
    row, work = (scratch(pipe, x.dtype, 256) for _ in range(2))
    pyasc.Duplicate(work, 0.0, 256)
    for tile in range(tiles):
        load(row, x + 256 * tile, 256)
        pyasc.Mul(work, row, row, count)
        width = span
        while width > 8:
            width //= 2
            pyasc.Add(work, work, work[width], width)
        store(y + 264 * tile, work, 8)
        pyasc.PipeBarrier(pyasc.PIPE_ALL)
        pyasc.Abs(work, row, 256)
        pyasc.Adds(row, work, 1.0, 256)
        pyasc.PipeBarrier(pyasc.PIPE_ALL)
        store(y + 264 * tile + 8, row, 256)
        pyasc.PipeBarrier(pyasc.PIPE_ALL)


@pytest.mark.parametrize(("count", "span"), [(256, 256), (128, 64), (64, 256)])
def test_a_loop_that_halves_a_row_reads_no_more_than_its_first_width(count, span):
    x = np.rint(random((3, 256), np.float32, 1, 8))
    work = np.where(np.arange(256) < count, x * x, np.vstack([np.zeros(256, np.float32), abs(x[:-1])]))
    expected = np.hstack([work[:, :span].reshape(3, -1, 8).sum(1), abs(x) + 1])
    agrees(lambda out: folded_squares[1](x, out, 3, count, span), expected)


@pytest.mark.parametrize("span", [64, 256])
def test_a_halving_loop_may_read_backwards_from_a_rows_end(span):
    @pyasc.kernel
    def samples(x, y, span):
        pipe = pyasc.TPipe()
        row, work, total = (scratch(pipe, x.dtype, 256) for _ in range(3))
        pyasc.Duplicate(total, 0.0, 8)
        load(row, x, 256)
        pyasc.Muls(work, row, 2.0, 192)
        pyasc.Muls(work[192], row[192], 3.0, 64)
        while span >= 8:
            pyasc.Add(total, total, work[256 - span], 8)
            span //= 2
        store(y, total, 8)

    x = np.rint(random(256, np.float32, 1, 8))
    work = x * np.repeat(np.float32([2, 3]), [192, 64])
    expected = sum(work[-width:][:8] for width in (8, 16, 32, 64, 128, 256) if width <= span)
    agrees(lambda out: samples[1](x, out, span), expected)


def test_what_a_halving_loop_cannot_reach_is_not_stored():
    @pyasc.kernel
    def whole_rows(x, y, tiles, span):
        folded_squares(x, y, tiles, span, span)

    x = np.zeros(1024, np.float32)
    last = Optimized(whole_rows, x, x, 3, 128).stages[-1]
    assert [dst.span.space.name for dst in last.dsts] == ["GM"]


@pyasc.kernel
def quantize(x, y, n):
    pipe = pyasc.TPipe()
    wide, out = scratch(pipe, x.dtype, 256), scratch(pipe, y.dtype, 256)
    load(wide, x, n)
    pyasc.Cast(wide.ReinterpretCast(pyasc.int32), wide, RoundMode.CAST_RINT, n)
    pyasc.SetDeqScale(1.0)
    pyasc.Cast(wide.ReinterpretCast(pyasc.half), wide.ReinterpretCast(pyasc.int32), RoundMode.CAST_NONE, n)
    pyasc.Cast(out, wide.ReinterpretCast(pyasc.half), RoundMode.CAST_TRUNC, n)
    store(y, out, n)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_the_way_to_8_bits_is_one_conversion(dtype):
    x = np.r_[random(190, np.float32, 1, 150), 0.5, 1.5, -128.5, 127.5, 2049, 7e4, -3e9, np.inf, np.nan].astype("f4")
    expected = np.nan_to_num(np.clip(np.rint(x), np.iinfo(dtype).min, np.iinfo(dtype).max)).astype(dtype)
    agrees(lambda out: quantize[1](x, out, x.size), expected)
    fused = quantize.inspect("optimized", x, expected, x.size).partition("else:")[0]
    assert "float16" not in fused and "float64" not in fused


@pyasc.kernel
def extremes(a, b, y, n):
    pipe = pyasc.TPipe()
    x, z, out = (scratch(pipe, a.dtype, ROOM) for _ in range(3))
    load(x, a, n)
    load(z, b, n)
    for place, pick_one in enumerate((pyasc.Max, pyasc.Min)):
        pick_one(out, x, z, n)
        store(y + place * n, out, n)


def test_16_bit_extremes_order_zeros_and_keep_nan():
    bits = np.array([0, 1, 0x3C00, 0x7BFF, 0x7C00, 0x7C01, 0x7E00, 0x7FFF], np.uint16)
    a, b = (grid.ravel().view(np.float16) for grid in np.meshgrid(*[np.r_[bits, bits | 0x8000]] * 2))
    out = np.empty((2, a.size), np.float16)
    extremes[1](a, b, out, a.size)
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(out, [np.maximum(a, b), np.minimum(a, b)])
    zeros = (a == 0) & (b == 0)
    signs = np.signbit(a[zeros]), np.signbit(b[zeros])
    np.testing.assert_array_equal(np.signbit(out[:, zeros]), [signs[0] & signs[1], signs[0] | signs[1]])


@pyasc.kernel
def count_up(ones, total, rounds, n):
    local = scratch(pyasc.TPipe(), ones.dtype, ROOM)
    load(local, ones, n)
    pyasc.SetAtomicAdd(ones.dtype)
    for _ in range(rounds):
        store(total, local, n)


@pytest.mark.parametrize("dtype, rounds", [(np.int32, 500), (np.float32, 500), (ml_dtypes.bfloat16, 5), (np.int8, 2)])
def test_atomic_rows_lose_nothing_across_blocks_streams_and_pages(dtype, rounds):
    ones, total, streams = np.ones(3001, dtype), guarded(3001, dtype), [pyasc.Stream() for _ in range(2)]
    total[:] = 0
    for stream in streams:
        count_up[24, stream](ones, total, rounds, 3001)
    for stream in streams:
        stream.synchronize()
    assert (total == 48 * rounds).all() and (total.base[-256:] == 0x7B).all()


def total_by_rows(out, x, w, buffers, rows, cols, pitch, mode):
    for row in range(rows):
        pyasc.Muls(out[row * pitch], x[row * pitch], 2.0, cols)
        pyasc.MulAddDst(w, x[row * pitch], x[row * pitch], cols)


def total_by_repeats(out, x, w, buffers, rows, cols, pitch, mode):
    for col in range(0, cols, 64):
        pyasc.Add(w[col], x[col], w[col], min(64, cols - col), rows, BinaryRepeatParams(1, 1, 1, 0, pitch // 8, 0))


def total_of_one_row(out, x, w, buffers, rows, cols, pitch, mode):
    """Nothing in it moves with the loop, and yet it cannot be done once."""
    pyasc.Muls(buffers[0], w, 0.0, cols)
    for row in range(rows):
        pyasc.Muls(out[row * pitch], x[row * pitch], 2.0, cols)
        pyasc.Exp(buffers[1], buffers[0], cols)
        pyasc.Add(w, w, buffers[1], cols)


@pytest.mark.parametrize(
    ("form", "term"), [(total_by_rows, np.square), (total_by_repeats, np.positive), (total_of_one_row, np.ones_like)]
)
def test_a_total_over_the_rows_is_added_up_in_the_nest(form, term):
    def then_show_the_total(out, x, w, buffers, rows, cols, pitch, mode):
        form(out, x, w, buffers, rows, cols, pitch, mode)
        for row in range(rows):
            pyasc.Muls(out[row * pitch], w, 1.0, cols)

    (x, w), kernel = arguments(197), by_rows(then_show_the_total)
    totals = np.vstack([w, term(x)]).cumsum(0)[np.minimum(np.arange(TOTAL) // TILE_ROWS * TILE_ROWS + TILE_ROWS, TOTAL)]
    agrees(lambda out: kernel[1](x, w, out, TOTAL, 197, TILE_ROWS), totals)
    assert "runs as written" not in kernel.explain(x, w, x, TOTAL, 197, TILE_ROWS)


def test_rows_without_padding_may_be_counted_flat():
    kernel = by_rows(lambda out, x, w, buffers, rows, cols, pitch, mode: pyasc.Muls(out, x, 2.0, rows * cols))
    x, w = arguments(72)
    agrees(lambda out: kernel[2](x, w, out, TOTAL, 72, TILE_ROWS), 2 * x)
    assert Optimized(kernel, x, w, x, TOTAL, 72, TILE_ROWS).stores == ["GM"]


@pytest.mark.parametrize(
    ("combine", "reduce", "oracle"),
    [(pyasc.Max, pyasc.ReduceMax, np.maximum), (pyasc.Min, pyasc.ReduceMin, np.minimum)],
)
def test_a_row_reduced_to_a_scalar_may_follow_what_looks_like_its_fold(combine, reduce, oracle):
    def form(out, x, w, buffers, rows, cols, pitch, mode):
        for row in range(rows):
            combine(x[row * pitch], w, x[row * pitch], cols)
        for row in range(rows):
            reduce(buffers[0], x[row * pitch], buffers[1], cols)
            pyasc.Muls(out[row * pitch], x[row * pitch], buffers[0].GetValue(0), cols)

    (x, w), kernel = arguments(72), by_rows(form)
    combined = oracle(x, w)
    agrees(lambda out: kernel[1](x, w, out, TOTAL, 72, TILE_ROWS), combined * oracle.reduce(combined, 1, keepdims=True))

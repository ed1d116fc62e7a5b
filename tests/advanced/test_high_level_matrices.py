"""Broadcast, the reductions along an axis, CumSum and TopK."""

import numpy as np
import pytest
from high_level import Out, close, run, temp

import pyasc
from support import random

AR, RA = pyasc.Pattern.Reduce.AR, pyasc.Pattern.Reduce.RA
BOTH = pytest.mark.parametrize("dtype", [np.float32, np.float16])


def padded(x, block=32, fill=77):
    return np.pad(x, ((0, 0), (0, -x.shape[1] % (block // x.itemsize))), constant_values=fill)


def _broadcast(y, x, tmp, m, n, src_m, src_n):
    pyasc.Broadcast(y, x, (m, n), [src_m, src_n], tmp)


@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.float32])
def test_broadcast(engine, dtype):
    for target, source in [((5, 37), (5, 1)), ((3, 96), (1, 96)), ((3, 5), (1, 1)), ((3, 5), (3, 5))]:
        x = random(source, dtype, 0)
        y, *_ = run(_broadcast, Out(target, dtype), x, temp(), scalars=[*target, *source])
        np.testing.assert_array_equal(y, np.broadcast_to(x, target))


def test_broadcast_in_place_and_of_a_vector():
    def body(x, y):
        pyasc.BroadCast(y, x, (9,), (1,), dim=1, axis=0)
        pyasc.Broadcast(x, x, (4, 5), (4, 1), dim=2, axis=1)

    x, y = run(body, np.arange(1, 21, dtype=np.float32), Out(9))
    assert (x == np.repeat([1, 2, 3, 4], 5)).all() and (y == 1).all()


@pytest.mark.parametrize(
    "name, reference, dtype",
    [
        ("ReduceSum", np.sum, np.float32),
        ("ReduceMean", np.mean, np.float32),
        ("ReduceProd", np.prod, np.float32),
        ("ReduceMax", np.max, np.float16),
        ("ReduceMin", np.min, np.float32),
        ("ReduceAny", np.any, np.uint8),
        ("ReduceAll", np.all, np.float32),
    ],
)
def test_pattern_reductions(engine, name, reference, dtype):
    instruction = getattr(pyasc, name)

    def body(x, tmp, of_rows, of_columns, m, n):
        instruction(of_rows, x, tmp, (m, n), True, pattern=AR)
        instruction(of_columns, x, (m, n), True, RA, False)

    for shape in (13, 75), (1, 1):
        x = 1 + random(shape, np.float32, 0, 0.1)
        x = {np.any: x > 1.22, np.all: x < 1.22}.get(reference, x).astype(dtype)
        *_, of_rows, of_columns = run(body, padded(x), temp(), *[Out(length, dtype) for length in shape], scalars=shape)
        close(of_rows, reference(x.astype(float), 1), 8)
        close(of_columns, reference(x.astype(float), 0), 8)


def test_the_basic_reductions_share_the_names(engine):
    def body(x, work, total, top):
        pyasc.ReduceSum(total, x, work, 100)
        pyasc.ReduceMax(top, x, work, count=100)

    *_, total, top = run(body, np.arange(100, dtype=np.float32), temp(), Out(1), Out(1))
    assert (total, top) == (4950, 99)


def tree_sum(x):
    while x.shape[1] > 1:
        x = np.pad(x, ((0, 0), (0, x.shape[1] % 2)))
        x = x[:, ::2] + x[:, 1::2]
    return x[:, 0]


def _sum_and_means(x, tmp, total, mean, wide_mean, *shape):
    pyasc.Sum(total, x, tmp, pyasc.SumParams(*shape))
    pyasc.Mean(mean, x, tmp, pyasc.MeanParams(*shape))
    pyasc.Mean(wide_mean, x, pyasc.MeanParams(*shape), pyasc.float32)


@BOTH
def test_sum_and_mean_add_as_a_tree(engine, dtype):
    for m, n in (7, 3), (3, 128), (5, 1001), (1, 20011):
        x = random((m, n), dtype, n)
        *_, total, mean, wide_mean = run(
            _sum_and_means, padded(x), temp(), *[Out(m, dtype)] * 3, scalars=[m, padded(x).shape[1], n]
        )
        np.testing.assert_array_equal(total, tree_sum(x))
        np.testing.assert_array_equal(mean, (total.astype(np.float32) / n).astype(dtype))
        np.testing.assert_array_equal(wide_mean, (tree_sum(x.astype(np.float32)) / n).astype(dtype))


@BOTH
def test_cumsum(engine, dtype):
    def body(x, tmp, across, last, spare, m, n):
        info = pyasc.CumSumInfo(m, n)
        pyasc.CumSum(across, last, x, tmp, info)
        pyasc.CumSum(x, spare, x, info, pyasc.CumSumConfig(is_last_axis=False))

    for shape in (11, 80), (1, 512):
        x = random(shape, dtype, 0)
        down, _, across, last, spare = run(
            body, x, temp(), Out(shape, dtype), Out(shape[1], dtype), np.zeros(shape[1], dtype), scalars=shape
        )
        np.testing.assert_array_equal(across, x.cumsum(1, np.float32).astype(dtype))
        np.testing.assert_array_equal(down, x.cumsum(0, np.float32).astype(dtype))
        assert (last == across[-1]).all() and not spare.any()


def best_positions(x, k, largest):
    return np.array(
        [
            sorted(range(len(row)), key=lambda j: (0, 0) if np.isnan(row[j]) else (1, -row[j] if largest else row[j]))[
                :k
            ]
            for row in x.tolist()
        ]
    )


@pytest.mark.parametrize(
    "dtype, largest, shape", [(np.float32, True, (3, 70)), (np.float16, False, (3, 70)), (np.float16, True, (9, 4001))]
)
def test_topk(engine, dtype, largest, shape):
    def body(x, labels, finish, tmp, values, positions, labelled, k, *info):
        tiling, nothing = pyasc.TopkTiling(), pyasc.LocalTensor()
        pyasc.TopK(values, positions, x, nothing, nothing, k, tiling, pyasc.TopKInfo(*info), largest)
        pyasc.TopK(values, labelled, x, labels, finish, tmp, k, tiling, pyasc.TopKInfo(*info), largest, True, True)

    (m, n), k = shape, 11
    x = random(shape, dtype, 0, 3).round()
    x[0, [5, 60]] = np.nan
    stored = padded(x, 32 * x.itemsize)
    labels, finish = 1000 - np.arange(stored.shape[1], dtype=np.int32), np.arange(m) == 1
    *_, values, positions, labelled = run(
        body,
        stored,
        labels,
        finish,
        temp(),
        Out((m, 16), dtype),
        *[Out((m, 16), np.int32)] * 2,
        scalars=[k, m, stored.shape[1], n],
    )
    expected = best_positions(x, k, largest)
    np.testing.assert_array_equal(positions[:, :k], expected)
    np.testing.assert_array_equal(values[:, :k], np.take_along_axis(x, expected, 1))
    np.testing.assert_array_equal(labelled[:, :k], np.where(finish[:, None], n, labels[expected]))


def test_topk_of_small_rows_is_dense(engine):
    def body(x, labels, values, indices):
        pyasc.TopK(
            values,
            indices,
            x,
            labels,
            None,
            3,
            pyasc.TopkTiling(),
            pyasc.TopKInfo(5, 32, 20),
            is_init_index=True,
            topk_mode=pyasc.TOPK_NSMALL,
        )

    x, labels = random((5, 32), np.float32, 0), random((5, 32), np.int32, 1)
    _, _, values, indices = run(body, x, labels, Out((5, 3)), Out((5, 3), np.int32))
    expected = best_positions(x[:, :20], 3, True)
    np.testing.assert_array_equal(values, np.take_along_axis(x, expected, 1))
    np.testing.assert_array_equal(indices, np.take_along_axis(labels, expected, 1))


@pytest.mark.parametrize(
    "body, words",
    [
        (lambda x, i, n: pyasc.Broadcast(x, x, (2, n), (1, n)), "whole 32-byte blocks"),
        (lambda x, i, n: pyasc.Broadcast(x, x, (8, n), (2, n)), "from length 2 to 8"),
        (lambda x, i, n: pyasc.Broadcast(x, x, (2, n), (2, 1), axis=0), "only the chosen axis"),
        (lambda x, i, n: pyasc.Broadcast(x, x, (2, 2, 2), (1, 2, 2)), "1 or 2 lengths"),
        (lambda x, i, n: pyasc.Broadcast(i, i, (8,), (1,)), "has no int32"),
        (lambda x, i, n: pyasc.ReduceSum(x, x, (2, 8), False, pattern=AR), "src_inner_pad=True"),
        (lambda x, i, n: pyasc.ReduceMean(x, x, (2, 8), True), "pattern must be"),
        (lambda x, i, n: pyasc.ReduceMax(x, x, (n, 64), True, pattern=RA), "ub-out-of-bounds"),
        (lambda x, i, n: pyasc.Sum(x, x, pyasc.SumParams(1, 8, 4 + n)), "n is 9"),
        (lambda x, i, n: pyasc.CumSum(x, x, x, pyasc.CumSumInfo(2, n)), "inner is 5"),
        (lambda x, i, n: pyasc.TopK(x, i, x, i, None, n, None, pyasc.TopKInfo(1, 32, 4)), "k is 5"),
    ],
)
def test_mistakes_are_named(engine, body, words):
    with pytest.raises(pyasc.Error, match=words):
        run(body, np.zeros(64, np.float32), np.zeros(8, np.int32), scalars=[5])

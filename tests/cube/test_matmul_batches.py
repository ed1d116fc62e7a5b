"""Batches in every layout."""

import numpy as np
import pytest
from cube_kernels import gm, tensor, tiling_for, whole

import pyasc
from pyasc import LayoutMode
from support import check, guarded

M, N, K = 5, 8, 7
AXES = {LayoutMode.BSNGD: (0, 3, 1, 2, 4), LayoutMode.SBNGD: (3, 0, 1, 2, 4), LayoutMode.BNGS1S2: (0, 1, 2, 3, 4)}


def prepared(a, b, c, tiling, layout, config=None):
    mm = pyasc.Matmul(
        gm(a.dtype, layout=layout), gm(b.dtype, True, layout=layout), gm(c.dtype, layout=layout), matmul_config=config
    )
    pyasc.REGIST_MATMUL_OBJ(pyasc.TPipe(), None, mm, tiling)
    mm.SetTensorA(tensor(a))
    mm.SetTensorB(tensor(b), True)
    return mm


@pyasc.kernel
def batch(a, b, bias, c, tiling, batch_a, batch_b, layout, shared_bias: pyasc.ConstExpr = False, stride_a=0):
    mm = prepared(a, b, c, tiling, layout, pyasc.MatmulConfig(is_bias_batch=not shared_bias))
    if bias is not None:
        mm.SetBias(tensor(bias))
    if pyasc.GetSubBlockIdx() == 0:
        mm.IterateBatch(tensor(c), batch_a, batch_b, False, stride_a)


def data(shape_a, shape_b):
    """A and transposed B with the axes B, N, G, S and D, and their products."""
    a, b = whole((*shape_a, M, K), np.float16, 1), whole((*shape_b, N, K), np.float16, 2)
    return a, b, a.astype(np.float32) @ b.astype(np.float32).swapaxes(-1, -2)


def layouts(a, b, c):
    fields = {}
    for name, axes, array in (("a", "b n g s d", a), ("b", "b n g s d", b), ("c", "b n g s1 s2", c)):
        fields.update(zip([f"{name}_layout_info_{axis}" for axis in axes.split()], array.shape, strict=True))
    return tiling_for(M, N, K, **fields)


def laid_out(array, layout):
    return np.ascontiguousarray(array.transpose(AXES[layout]))


@pytest.mark.parametrize("shared_bias", [False, True])
def test_normal_batches_repeat_the_shorter_operand(engine, shared_bias):
    (a, b, _), bias, c = data((12,), (1,)), whole((6, 1, N), np.float32, 3), guarded((6, M, N), np.float32)
    b = np.concatenate([b, -b])
    batch[1](a, b, bias, c, tiling_for(M, N, K), 6, 2, LayoutMode.NORMAL, shared_bias, 2 * M * K)
    check(c, a[::2] @ b.repeat(3, 0).swapaxes(1, 2) + (bias[0] if shared_bias else bias))


@pytest.mark.parametrize("layout", AXES)
def test_layouts_broadcast_and_sum_groups(engine, layout):
    outer = 1 if layout is LayoutMode.BSNGD else 2
    full = (outer, 3, 2)
    broadcasts = [(shape, False) for shape in ((outer, 3, 1), (outer, 1, 2), (1, 3, 2))]
    for shape_b, sums in [(full, False), (full, True), *broadcasts]:
        a, b, expected = data(full, shape_b)
        expected = expected.sum(2, keepdims=True) if sums else expected
        c = np.zeros_like(laid_out(expected, layout))
        batch[1](
            laid_out(a, layout),
            laid_out(b, layout),
            None,
            c,
            layouts(a, b, expected),
            a.size // (M * K),
            b.size // (N * K),
            layout,
        )
        np.testing.assert_array_equal(c, laid_out(expected, layout))


def test_the_cube_only_form_adds_atomically(engine):
    @pyasc.kernel(cube_only=True)
    def counted(a, b, c, tiling):
        mm = prepared(a, b, c, tiling, LayoutMode.NORMAL)
        mm.SetBatchNum(3, 3)
        mm.IterateBatch(tensor(c), False, 1, False)
        mm.IterateBatch(tensor(c), en_partial_sum=False, en_atomic=1, en_sequential_write=False)

    a, b, expected = data((3,), (3,))
    c = np.ones_like(expected)
    counted[1](a, b, c, tiling_for(M, N, K))
    np.testing.assert_array_equal(c, 1 + 2 * expected)


@pytest.mark.parametrize("dense", [False, True])
def test_many_batches_are_fetched_one_at_a_time(engine, dense):
    @pyasc.kernel
    def many(a, b, workspace, c, firsts, tiling, dense):
        mm = prepared(a, b, c, tiling, LayoutMode.BSNGD, pyasc.MatmulConfig(is_n_batch=True))
        local = pyasc.LocalTensor(c.dtype, pyasc.TPosition.VECIN, 0, 2 * M * N)
        if pyasc.GetSubBlockIdx() == 0:
            mm.SetWorkspace(tensor(workspace))
            mm.IterateNBatch(4, 2, 2, dense, sync=False)
            for call in range(3):
                mm.GetBatchTensorC(local, 2, 2, True)
                pyasc.DataCopy(tensor(c + call * 2 * M * N), local, 2 * M * N)
            firsts[0] = mm.GetBatchTensorC(2, batch_b=2).GetValue(0)

    a, b, expected = data((2, 4, 1), (2, 4, 1))
    workspace, c, firsts = np.zeros(expected.size, np.float32), guarded((6, M, N), np.float32), np.zeros(1, np.float32)
    many[1](
        laid_out(a, LayoutMode.BSNGD),
        laid_out(b, LayoutMode.BSNGD),
        workspace,
        c,
        firsts,
        layouts(a, b, expected),
        dense,
    )
    np.testing.assert_array_equal(workspace, (expected if dense else laid_out(expected, LayoutMode.BSNGD)).ravel())
    check(c, expected.reshape(8, M, N)[:6])
    assert firsts[0] == expected[1, 2, 0, 0, 0]

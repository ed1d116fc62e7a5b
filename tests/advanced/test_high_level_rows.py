"""The SoftMax family and the normalizations."""

import numpy as np
import pytest
import torch
from high_level import Out, close, run, temp

import pyasc
from support import random

M, K, REAL_M, REAL_K = 6, 208, 5, 197
BOTH = pytest.mark.parametrize("dtype", [np.float32, np.float16])
PAIRS = pytest.mark.parametrize(
    "dtype, stat", [(np.float32, np.float32), (np.float16, np.float16), (np.float16, np.float32)]
)


def padded_input(dtype, seed=0):
    """A matrix whose padding would spoil any statistic, and its real part."""
    x = np.full((M, K), np.nan, dtype)
    x[:REAL_M, :REAL_K] = random((REAL_M, REAL_K), dtype, seed, 3)
    return x, x[:REAL_M, :REAL_K].astype(float)


def blocks(dtype):
    return Out((M, 32 // np.dtype(dtype).itemsize), dtype)


def softmax(x):
    return torch.softmax(torch.from_numpy(x), -1).numpy()


def check_statistics(total, top, x):
    greatest = x.max(-1, keepdims=True)
    assert (top[:REAL_M] == greatest).all()
    close(total[:REAL_M], np.broadcast_to(np.exp(x - greatest).sum(-1, keepdims=True), total[:REAL_M].shape))


@PAIRS
def test_softmax_family(engine, dtype, stat):
    def body(x, tmp, y, total, top, simple, log, log_total, log_top, *shape):
        tiling, info = pyasc.SoftMaxTiling(), pyasc.SoftMaxShapeInfo(*shape)
        pyasc.SoftMax(y, total, top, x, tmp, tiling, info)
        pyasc.SimpleSoftMax(simple, total, top, x, tiling, info)
        pyasc.LogSoftMax(log, log_total, log_top, x, tmp, tiling, info)
        pyasc.SoftMax(x, x, tiling, info)

    x, real = padded_input(dtype)
    matrix = Out((M, K), dtype)
    in_place, _, y, total, top, simple, log, log_total, log_top = run(
        body,
        x,
        temp(),
        matrix,
        blocks(stat),
        blocks(stat),
        matrix,
        matrix,
        blocks(stat),
        blocks(stat),
        scalars=[M, K, REAL_M, REAL_K],
    )
    close(y[:REAL_M, :REAL_K], softmax(real), 16)
    np.testing.assert_array_equal(in_place, y)
    np.testing.assert_allclose(simple, y, 2e-3, 1e-7)
    close(log[:REAL_M, :REAL_K], np.log10(softmax(real)), atol=1e-7)
    check_statistics(total, top, real)
    check_statistics(log_total, log_top, real)


def test_softmax_takes_the_attached_shape_and_the_nz_format(engine):
    def body(x, nz, tmp, y, y_nz, total, top, zero):
        for tensor in (x, nz):
            tensor.SetShapeInfo(pyasc.ShapeInfo([2, M // 2, K], [1, REAL_M, REAL_K]))
        pyasc.SoftMax(y, x, tmp, pyasc.SoftmaxTiling(), pyasc.SoftMaxShapeInfo(zero, zero, 1, 1))
        pyasc.SoftMax(y_nz, total, top, nz, pyasc.SoftmaxTiling(), tmp, False, False, True)

    x, real = padded_input(np.float32)
    nz = x.reshape(M, K // 16, 16).swapaxes(0, 1).copy()
    *_, y, y_nz, total, top = run(
        body, x, nz, temp(), Out((M, K)), Out(nz.shape), blocks(x.dtype), blocks(x.dtype), scalars=[0]
    )
    close(y[:REAL_M, :REAL_K], softmax(real), 16)
    np.testing.assert_array_equal(y_nz.swapaxes(0, 1).reshape(M, K), y)
    check_statistics(total, top, real)


@PAIRS
@pytest.mark.parametrize("packed", [False, True])
def test_flash_softmax_over_two_tiles(engine, dtype, stat, packed):
    def body(a, b, total, top, factor):
        tiling, info = pyasc.SoftMaxTiling(), pyasc.SoftMaxShapeInfo(M, K, REAL_M, REAL_K)
        config = pyasc.SoftmaxConfig(mode=pyasc.SOFTMAX_OUTPUT_WITHOUT_BRC) if packed else None
        pyasc.SoftmaxFlashV2(a, total, top, a, factor, total, top, tiling, info, config=config)
        pyasc.SoftmaxFlashV2(b, total, top, b, factor, total, top, tiling, info, True, config)

    (a, first), (b, second) = padded_input(dtype, 1), padded_input(dtype, 2)
    a, b, total, top, factor = run(body, a, b, *[Out((M, 1), t) if packed else blocks(t) for t in (stat, stat, dtype)])
    both = np.hstack([first, second])
    joined = np.hstack([a[:REAL_M, :REAL_K] * factor[:REAL_M, -1:].astype(float), b[:REAL_M, :REAL_K]])
    np.testing.assert_allclose(
        joined / total[:REAL_M, -1:], softmax(both), *(3e-3, 1e-7) if dtype is np.float16 else (3e-6,)
    )
    assert (top[:REAL_M] == both.max(-1, keepdims=True)).all()


@BOTH
def test_rms_norm(engine, dtype):
    tiling = pyasc.RmsNormTiling()
    assert pyasc.GetRmsNormTilingInfo((1, REAL_M, K), (1, REAL_M, REAL_K), 4096, np.dtype(dtype).itemsize, tiling)
    (x, real), gamma = padded_input(dtype), random(K, dtype, 1)
    y, *_ = run(
        lambda y, x, gamma, tmp, tiling: pyasc.RmsNorm(y, x, gamma, tmp, 0.25, tiling),
        Out((REAL_M, K), dtype),
        x,
        gamma,
        temp(),
        scalars=[tiling],
    )
    expected = torch.rms_norm(torch.from_numpy(real), [REAL_K], torch.from_numpy(gamma[:REAL_K]).double(), 0.25)
    close(y[:, :REAL_K], expected.numpy())


@BOTH
def test_layer_norm_in_both_forms(engine, dtype):
    def body(x, gamma, beta, wide_gamma, tmp, mean, variance, y, wide_mean, rstd, tiling):
        para = pyasc.LayerNormPara(REAL_M, REAL_K, K)
        pyasc.LayerNorm(
            y,
            wide_mean,
            rstd,
            x,
            wide_gamma,
            None,
            0.25,
            tmp,
            para,
            tiling,
            config=pyasc.LayerNormConfig(is_no_beta=True),
        )
        pyasc.LayerNorm(x, mean, variance, x, gamma, beta, tmp, 0.25, tiling)

    tiling = pyasc.LayerNormTiling()
    pyasc.get_layer_norm_nd_tiling_info((1, REAL_M, K, REAL_K), 4096, np.dtype(dtype).itemsize, False, tiling)
    x, gamma, beta = padded_input(dtype)[0] + dtype(20), random(K, dtype, 1), random(K, dtype, 2)
    in_place, *_, mean, variance, y, wide_mean, rstd = run(
        body,
        x,
        gamma,
        beta,
        gamma.astype(np.float32),
        temp(),
        Out(REAL_M, dtype),
        Out(REAL_M, dtype),
        Out((REAL_M, K), dtype),
        Out(REAL_M),
        Out(REAL_M),
        scalars=[tiling],
    )
    real = x[:REAL_M, :REAL_K].astype(float)
    scaled = torch.layer_norm(torch.from_numpy(real), [REAL_K], eps=0.25).numpy() * gamma[:REAL_K]
    close(y[:, :REAL_K], scaled, atol=3e-6)
    close(in_place[:REAL_M, :REAL_K], scaled + beta[:REAL_K], atol=3e-6)
    for actual, expected in (
        (mean, real.mean(-1)),
        (wide_mean, real.mean(-1)),
        (variance, real.var(-1)),
        (rstd, (real.var(-1) + 0.25) ** -0.5),
    ):
        close(actual, expected)


@pytest.mark.parametrize(
    "shape, fault",
    [
        ((2, 12, 2, 12), "ub-misaligned"),
        ((2, 8, 2, 9), "field-overflow"),
        ((2, 8, 3, 8), "field-overflow"),
        ((-1, 8, 1, 8), "field-overflow"),
        ((2**40, 2**40, 1, 1), "field-overflow"),
        ((5, 8, 5, 8), "ub-out-of-bounds"),
        ((300000, 8, 300000, 8), "ub-out-of-bounds"),
        ((0, 0, 0, 0), "field-overflow"),
    ],
)
def test_bad_softmax_shapes_fault(engine, shape, fault):
    with pytest.raises(pyasc.KernelError) as caught:
        run(_softmax_in_place, np.zeros(32, np.float32), scalars=shape)
    assert caught.value.id == fault


def _softmax_in_place(x, *shape):
    pyasc.SoftMax(x, x, pyasc.SoftMaxTiling(), pyasc.SoftMaxShapeInfo(*shape))


@pytest.mark.parametrize(
    "body, words",
    [
        (lambda x, h: pyasc.SoftMax(x, x, pyasc.SoftMaxTiling()), "no shape.*SetShapeInfo"),
        (lambda x, h: pyasc.SoftMax(x, h, h, x, pyasc.SoftMaxTiling(), pyasc.SoftMaxShapeInfo(1, 8, 1, 8)), "sum is"),
        (lambda x, h: pyasc.RmsNorm(x, x, x, 1e-6, pyasc.SoftMaxTiling()), "tiling must be a RmsNormTiling"),
        (lambda x, h: pyasc.LayerNorm(h, h, h, h, h, h, 0.1, pyasc.LayerNormPara(1, 16, 16), None), "has no float16"),
    ],
)
def test_mistakes_are_named(engine, body, words):
    with pytest.raises(pyasc.CompileError, match=words):
        run(body, np.zeros(8, np.float32), np.zeros(16, np.float16))

"""The gradients, the further norms and SoftmaxFlashV3, against torch and NumPy."""

import numpy as np
import pytest
from high_level import Out, run, temp

import pyasc as A
from support import random

f16, f32 = np.float16, np.float32


def near(actual, expected, tolerance=1e-4):
    np.testing.assert_allclose(actual, expected, tolerance, tolerance)


def normalized(x, axis):
    return (x - x.mean(axis, keepdims=True)) / np.sqrt(x.var(axis, keepdims=True) + 0.01)


def test_softmax_grad_and_the_repair_of_masked_rows(engine):
    def body(dx, front, grad, y, top, tmp, k):
        A.SoftmaxGrad(dx, grad, y, tmp, A.SoftMaxTiling(), False, (3, 16, 3, k))
        A.SoftmaxGradFront(front, grad, y, (), (3, 16, 3, k))
        found = A.AdjustSoftMaxRes(y, top, 0xFF800000, 0.5, (3, 16, 3, 16))
        missed = A.AdjustSoftMaxRes(y, top, 0xFF7FFFFF, 9, (3, 16, 3, 16))
        top.SetValue(0, 2 * found + missed)

    grad, y, top = random((3, 16), f32, 0), random((3, 16), f32, 1), f32([0, -np.inf, 1]).repeat(8)
    dx, front, _, repaired, top, _ = run(body, Out((3, 16)), Out((3, 8)), grad, y, top, temp(), scalars=[13])
    total = (grad * y)[:, :13].sum(1, keepdims=True)
    near(dx[:, :13], ((grad - total) * y)[:, :13])
    near(front, total.repeat(8, 1))
    assert top[0] == 2 and (repaired[1] == 0.5).all() and (repaired[::2] == y[::2]).all()


def test_softmax_flash_v3(engine):
    def body(y, mean, total, top, x, factor, old_mean, old_total, old_top, tmp):
        params = A.SoftMaxParams(8, 640, 8, 640, loop_cnt=3)
        A.SoftmaxFlashV3(y, mean, total, top, x, factor, old_mean, old_total, old_top, tmp, (), params, True)

    x, old = random((8, 640), f16, 0, 1), [random((8, 1), f32, seed, 0.1) for seed in (1, 2, 3)]
    outputs = Out(x.shape, f16), *[Out((8, 8))] * 3
    y, mean, total, top, _, factor, *_ = run(
        body, *outputs, x, Out((8, 16), f16), *[o.repeat(8, 1) for o in old], temp()
    )
    x = x.astype(float)
    local = (x[:, :512].reshape(8, 8, 64).sum(2) + x[:, 512:].reshape(8, 2, 8, 8).sum((1, 3))) / 80
    own = local.mean(1, keepdims=True)
    running = (own + 2 * old[0]) / 3
    shifted, earlier = x - 15 * (running - local.repeat(80, 1)), old[2] + 15 * (old[0] - running)
    peak = np.maximum(shifted.max(1, keepdims=True), earlier)
    near(y, np.exp(shifted - peak), 1e-3)
    near(factor[:, :1], np.exp(earlier - peak), 1e-3)
    near(np.stack([mean, top])[:, :, :1], [running, peak])
    near(total[:, :1], np.exp(shifted - peak).sum(1, keepdims=True) + np.exp(earlier - peak) * old[1])


def test_layer_norm_gradients_in_place(engine):
    torch = pytest.importorskip("torch")
    A.GetLayerNormGradNDTilingInfo((1, 5, 16, 13), 0, 4, False, tiling := A.LayerNormGradTiling())
    A.GetLayerNormGradBetaNDTilingInfo((1, 5, 16, 13), 0, 4, False, beta_tiling := A.LayerNormGradBetaTiling())

    def body(x, dy, kept_dy, variance, mean, gamma, by_gamma, by_beta, tmp, tiling):
        A.LayerNormGrad(x, dy, dy, x, variance, mean, gamma, tmp, 0.01, tiling)
        A.LayerNormGradBeta(by_gamma, by_beta, dy, kept_dy, tmp, beta_tiling)

    x, dy, gamma = random((5, 16), f32, 0), random((5, 16), f32, 1), random(16, f32, 2)
    inputs = x, dy, dy, x[:, :13].var(1), x[:, :13].mean(1), gamma
    dx, *_, by_gamma, by_beta, _ = run(body, *inputs, Out(16), Out(16), temp(), scalars=[tiling])
    leaves = [torch.tensor(array[..., :13], requires_grad=True) for array in (x, gamma, gamma)]
    torch.nn.functional.layer_norm(leaves[0], (13,), *leaves[1:], 0.01).backward(torch.tensor(dy[:, :13]))
    for actual, leaf in zip((dx, by_gamma, by_beta), leaves):
        near(actual[..., :13], leaf.grad)


def test_batch_norm_and_group_norm(engine):
    batch, group = A.BatchNormTiling(), A.GroupNormTiling()
    assert A.GetBatchNormNDTilingInfo((12, 2, 8), (12, 2, 8), 4096, 4, False, batch)
    assert not A.GetBatchNormNDTilingInfo((12, 2, 8), (12, 2, 8), 32, 4, False, batch)
    A.GetGroupNormNDTilingInfo((2, 6, 3, 5), 4096, 4, False, 2, group)

    def body(y, mean, variance, z, group_mean, group_variance, x, gamma, beta, tmp, group):
        A.BatchNorm(y, mean, variance, x, gamma, beta, tmp, 0.01, batch)
        A.GroupNorm(z, group_mean, group_variance, x, gamma, beta, tmp, 0.01, group)

    x, gamma, beta = random((12, 16), f32, 0), random((12, 1), f32, 1), random((12, 1), f32, 2)
    outputs = Out(x.shape), Out(16), Out(16), Out((2, 6, 16)), Out(4), Out(4)
    y, mean, variance, z, *statistics = run(body, *outputs, x, gamma, beta, temp(), scalars=[group])[:6]
    near(y, normalized(x, 0) * gamma + beta)
    near([mean, variance], [x.mean(0), x.var(0)])
    groups = x[:, :15].reshape(4, 45)
    near(z[..., :15], normalized(groups, 1).reshape(2, 6, 15) * gamma[:6] + beta[:6])
    near(statistics, [groups.mean(1), groups.var(1)])


def test_deep_norm_and_normalize(engine):
    def body(y, mean, variance, z, rstd, x, gx, gamma, beta, tmp):
        A.DeepNorm(y, mean, variance, x, gx, beta, gamma, tmp, 2, 0.01, (1, 3, 16, 16))
        A.Normalize(z, rstd, mean, variance, x, gamma, beta, tmp, 0.01, (3, 16, 16), A.NormalizeConfig(is_no_beta=True))

    x, gx, gamma, beta = (random(shape, f32, seed) for seed, shape in enumerate([(3, 16), (3, 16), 16, 16]))
    outputs = Out(x.shape), Out((3, 1)), Out((3, 1)), Out(x.shape), Out((3, 1))
    y, mean, variance, z, rstd, *_ = run(body, *outputs, x, gx, gamma, beta, temp())
    near(y, normalized(2 * x + gx, 1) * gamma + beta)
    near(rstd[:, 0], 1 / np.sqrt((2 * x + gx).var(1) + 0.01))
    near(z, (x - mean) * rstd * gamma)


@pytest.mark.parametrize("total, counted", [(48, False), (37, False), (37, True)])
def test_welford(engine, total, counted):
    def body(mean, variance, means, sums, x, counts, tmp, total):
        for step in range(3):
            para = A.WelfordUpdateParam(1, 16, min(16, total - 16 * step), 1 / (step + 1))
            A.WelfordUpdate(means, sums, means, sums, x[16 * step], tmp, para)
        para = A.WelfordFinalizePara(3, 16, 3, total - 32, 2, 48 - total, 1 / 16, 1 / total)
        A.WelfordFinalize(mean, variance, means, sums, *[counts] * counted, tmp, para)

    x, zeros, counts = random(48, f32, 0), np.zeros(16, f32), np.int32([3] * 5 + [2] * 11)
    mean, variance, *_ = run(body, Out(8), Out(8), zeros, zeros, x, counts, temp(), scalars=[total])
    near([mean, variance], np.pad([[x[:total].mean()], [x[:total].var()]], ((0, 0), (0, 7))))

"""ops.matmul, ops.conv3d and the layout helpers, against NumPy and torch."""

import numpy as np
import pytest
import torch
from cube_kernels import product, whole
from ml_dtypes import bfloat16

import pyasc
from pyasc import ops
from support import check, guarded, random


@pytest.mark.parametrize(
    ("shape_a", "shape_b"),
    [
        ((270, 33), (33, 300)),
        ((70, 900), (900, 70)),
        ((9,), (9,)),
        ((9,), (2, 9, 4)),
        ((3, 5, 9), (9,)),
        ((2, 1, 5, 7), (3, 7, 4)),
        ((4, 0), (0, 3)),
        ((0, 2, 3), (3, 5)),
    ],
)
def test_matmul_follows_numpy(engine, shape_a, shape_b):
    a, b = whole(shape_a, np.float32, 1), whole(shape_b, np.float32, 2)
    out = guarded((a @ b).shape, np.float32)
    check(ops.matmul(a, b, out=out), a @ b)


@pytest.mark.parametrize("dtype", [np.float16, bfloat16])
def test_matmul_rounds_once_after_the_bias(dtype):
    a, b, bias = whole((301, 45), dtype, 1).T, whole((301, 19), dtype, 2), whole(19, dtype, 3)
    result = ops.matmul(a, b, bias)
    assert result.dtype == dtype and (result == (product(a, b) + bias).astype(dtype)).all()


@pytest.mark.parametrize("wrap", [np.asarray, torch.from_numpy])
def test_transposed_views_are_not_copied(monkeypatch, wrap):
    monkeypatch.setattr("pyasc.operators.arrays.copy", None)
    x, w = whole((2, 40, 40), np.float32, 1), whole((40, 40), np.float32, 2)
    for _ in range(2):  # a repeated call takes a short cut
        np.testing.assert_array_equal(ops.matmul(wrap(x), wrap(w)), x @ w)
        np.testing.assert_array_equal(ops.matmul(wrap(x), wrap(w).T), x @ w.T)
        np.testing.assert_array_equal(ops.matmul(wrap(x), wrap(w).T, transpose_b=True), x @ w)
    with pyasc.simulate():
        np.testing.assert_array_equal(ops.matmul(wrap(x).swapaxes(1, 2), wrap(w)), x.swapaxes(1, 2) @ w)


def test_a_transposed_matrix_times_a_vector():
    a, v = whole((40, 70), np.float32, 1), whole(40, np.float32, 2)
    np.testing.assert_array_equal(ops.matmul(a.T, v), a.T @ v)


@pytest.mark.parametrize(("flag", "output", "message"), [("other", "y", "not a bool Attr"), ("flag", "x", "in place")])
def test_transposed_by_is_checked(flag, output, message):
    ports = {"inputs": [pyasc.Input("x", transposed_by=flag)], "outputs": [pyasc.Output(output)]}
    with pytest.raises(ValueError, match=message):
        pyasc.Operator("Turn", **ports, attrs=[pyasc.Attr("flag", bool, False)], tiling=lambda *_: None)


def test_int8_gives_int32(engine):
    rng = np.random.default_rng(0)
    x, w = (rng.integers(-128, 128, shape, np.int8) for shape in ((3, 131), (70, 131)))
    bias = rng.integers(-(2**30), 2**30, 70, np.int32)
    check(ops.matmul(x, w.T, bias, out=guarded((3, 70), np.int32)), product(x, w.T) + bias)


def convolved(x, weight, bias, **options):
    wide = [None if array is None else torch.from_numpy(array.astype(np.float64)) for array in (x, weight, bias)]
    return torch.nn.functional.conv3d(*wide, **options).numpy()


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize(
    ("dtype", "shape", "window", "options"),
    [
        (np.float32, (1, 1, 6, 7, 16), (1, 1, 3, 3, 3), {}),
        (np.float32, (2, 23, 2, 3, 21), (5, 23, 3, 3, 3), {"padding": 1}),
        (np.float32, (2, 3, 2, 70), (130, 2, 2, 1, 4), {"padding": "same", "dilation": (1, 1, 7)}),
        (np.float32, (1, 1, 9, 9, 40), (2, 1, 9, 9, 9), {"padding": "valid"}),
        (np.float32, (1, 2, 1, 2, 5000), (3, 2, 1, 1, 2), {"stride": (1, 1, 2000), "padding": (0, 1, 40)}),
        (np.float32, (1, 1, 1, 2, 15000), (1, 1, 1, 2, 3), {"dilation": (1, 1, 7490)}),  # a step takes part of a row
        (np.float32, (1, 1, 1, 9000, 2), (1, 1, 1, 3, 1), {"stride": (1, 3000, 1), "dilation": (1, 2000, 1)}),
        (np.float16, (2, 3, 5, 7, 33), (4, 3, 2, 3, 3), {"stride": (2, 1, 3), "padding": (1, 0, 20), "dilation": 2}),
        (bfloat16, (1, 3, 3, 5, 9), (17, 3, 3, 3, 3), {"stride": 2, "padding": 1}),
    ],
)
def test_conv3d_follows_torch(engine, dtype, shape, window, options):
    x, weight, bias = whole(shape, dtype, 1), whole(window, dtype, 2), whole(window[0], np.float32, 3)
    expected = convolved(x, weight, bias, **options).astype(dtype)
    check(ops.conv3d(x, weight, bias, **options, out=guarded(expected.shape, dtype)), expected)


def test_conv3d_on_random_layers():
    rng = np.random.default_rng(0)
    for seed in range(60):
        window, stride, dilation, padding = (rng.integers(low, 4, 3).tolist() for low in (1, 1, 1, 0))
        volume = [gap * (size - 1) + rng.integers(1, most) for gap, size, most in zip(dilation, window, (4, 6, 90))]
        channels, filters = rng.integers(1, 40, 2)
        x, weight = whole((2, channels, *volume), np.float32, seed), whole((filters, channels, *window), np.float32, 1)
        np.testing.assert_array_equal(
            ops.conv3d(x, weight, None, stride, padding, dilation),
            convolved(x, weight, None, stride=stride, padding=padding, dilation=dilation),
        )


def test_conv3d_without_channels_gives_the_bias(engine):
    y = ops.conv3d(zeros(0, 2, 2, 3), zeros(2, 0, 1, 2, 2), np.float32([3, 4]))
    np.testing.assert_array_equal(y, np.repeat([3, 4], 4).reshape(2, 2, 1, 2))


def test_torch_in_torch_out_and_no_workspace():
    x, weight = (torch.from_numpy(random(shape, np.float32, 1)) for shape in ((1, 2, 4, 4, 4), (3, 2, 3, 3, 3)))
    y = ops.conv3d(x, weight)
    torch.testing.assert_close(y, torch.nn.functional.conv3d(x, weight))
    assert ops.conv3d.get_workspace_size(x, weight, None, y)[0] == 0


def zeros(*shape):
    return np.zeros(shape, np.float32)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ops.matmul(zeros(2, 3), zeros(4, 5)), "as long as"),
        (lambda: ops.matmul(zeros(2, 2, 3), zeros(3, 3, 5)), "broadcast"),
        (lambda: ops.matmul(zeros(2, 3), zeros(3, 5), zeros(2)), "per column"),
        (lambda: ops.matmul(zeros(2, 3), np.zeros((3, 5), np.float16)), "float16"),
        (lambda: ops.matmul(zeros(2, 3), zeros(3, 5), np.zeros(5, np.int32)), "not int32 for float32"),
        (lambda: ops.conv3d(zeros(1, 2, 4, 4, 4), zeros(1, 3, 1, 1, 1)), "must have the shape"),
        (lambda: ops.conv3d(zeros(1, 1, 4, 4, 4), zeros(1, 1, 1, 3, 1), dilation=2), "height is 5"),
        (lambda: ops.conv3d(zeros(1, 1, 4, 4, 4), zeros(1, 1, 1, 1, 1), stride=0), "stride must be"),
        (lambda: ops.conv3d(zeros(1, 1, 4, 4, 4), zeros(1, 1, 1, 1, 1), stride=2, padding="same"), "padding must be"),
    ],
)
def test_bad_calls_are_refused(call, message):
    with pytest.raises(pyasc.Error, match=message):
        call()


@pytest.mark.parametrize("wrap", [np.asarray, torch.from_numpy])
@pytest.mark.parametrize(("dtype", "c0"), [(np.float16, 16), (np.float32, 8)])
def test_device_layouts(wrap, dtype, c0):
    x, c1 = random((18, 19, 2, 3, 4), dtype, 0), -(-19 // c0)
    activation, weight = ops.to_ndc1hwc0(wrap(x)), ops.to_fractal_z_3d(wrap(x))
    assert activation.shape == (18, 2, c1, 3, 4, c0) and weight.shape == (2 * c1 * 12, 2, 16, c0)
    n, c, d, h, w = np.indices(x.shape)
    for packed, index in (
        (activation, (n, d, c // c0, h, w, c % c0)),
        (weight, (((d * c1 + c // c0) * 3 + h) * 4 + w, n // 16, n % 16, c % c0)),
    ):
        expected = np.zeros(packed.shape, dtype)
        expected[index] = x
        np.testing.assert_array_equal(packed, expected)
    np.testing.assert_array_equal(ops.from_ndc1hwc0(activation, 19), x)
    np.testing.assert_array_equal(ops.from_fractal_z_3d(weight, x.shape), x)
    with pytest.raises(ValueError, match="FRACTAL_Z_3D"):
        ops.from_fractal_z_3d(weight, (40, 19, 2, 3, 4))

"""The math family and the activations: values, call forms and refusals."""

import inspect

import ml_dtypes
import numpy as np
import pytest
import torch
from high_level import Out, close, run, temp

import pyasc
from support import random

N = 77
BOTH = pytest.mark.parametrize("dtype", [np.float32, np.float16])


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def gelu(x):
    return torch.nn.functional.gelu(torch.from_numpy(x), approximate="tanh").numpy()


@BOTH
def test_rounding_family(engine, dtype):
    x = np.array([-2.5, -1.5, -0.5, -0.0, 0.25, 0.5, 1.5, 2.5, 2049.7, 60000, np.nan, -7], dtype)
    expected = {
        pyasc.Floor: np.floor(x),
        pyasc.Ceil: np.ceil(x),
        pyasc.Trunc: np.trunc(x),
        pyasc.Round: np.rint(x),
        pyasc.Frac: x - np.trunc(x),
        pyasc.Sign: np.sign(x),
    }
    instructions = tuple(expected)

    def body(src, *outputs):
        for instruction, dst in zip(instructions, outputs):
            instruction(dst, src)

    np.testing.assert_array_equal(run(body, x, *[Out(x.size, dtype)] * 6)[1:], list(expected.values()))


def test_the_temporary_buffer_stands_before_or_after_the_count(engine):
    def body(x, tmp, out, n):
        pyasc.Sinh(out, x, n)
        pyasc.Sinh(out[80:], x, tmp, n)
        pyasc.Sinh(out[160:], x, n, tmp, True)
        pyasc.Sinh(out[240:], x, None, n)
        pyasc.Sinh(dst=out[320:], src=x, count=n, temp_buffer=tmp, is_reuse_source=False)
        pyasc.Sinh(out[400:], x, tmp, count=n)
        pyasc.Sigmoid(out[480:], x, n)
        pyasc.Sigmoid(out[560:], x, tmp, n)
        pyasc.Sigmoid(out[640:], x, n, tmp)
        pyasc.Sigmoid(out[720:], x, None, n)

    x = random(80, np.float32, 0)
    _, untouched, out = run(body, x, temp(), np.zeros((10, 80), np.float32), scalars=[N])
    close(out[:, :N], [np.sinh(x[:N].astype(float))] * 6 + [sigmoid(x[:N].astype(float))] * 4)
    assert not out[:, N:].any() and not untouched.any()


def test_exp_and_axpy_have_the_basic_and_the_high_level_forms(engine):
    def body(x, tmp, powers, sums):
        strides = pyasc.UnaryRepeatParams()
        pyasc.Exp(powers, x, 64)
        pyasc.Exp(powers[64:], x, 64, 1, strides)
        pyasc.Exp(powers[128:], x, mask=[2**64 - 1, 0], repeat_times=1, repeat_params=strides)
        pyasc.Exp(powers[192:], x, 64, 10, tmp)
        pyasc.Exp(powers[256:], x, tmp, 64, taylor_expand_level=0)
        pyasc.Axpy(sums, x, 3, 64)
        pyasc.Axpy(sums[64:], x, 3, 64, 1, strides, True)
        pyasc.Axpy(sums[128:], x, 3, tmp, 64)
        pyasc.Axpy(sums[192:], x, scalar=3, temp_buffer=tmp)

    x = random(64, np.float32, 1)
    *_, powers, sums = run(body, x, temp(), Out((5, 64)), np.ones((4, 64), np.float32))
    close(powers, [np.exp(x.astype(float))] * 5)
    assert (sums == x * 3 + 1).all()


def test_a_high_level_call_leaves_the_mask_normal(engine):
    def body(x, y):
        pyasc.SetMaskCount()
        pyasc.Tanh(y, x)
        pyasc.Adds(x, x, 1, 0, 1, pyasc.UnaryRepeatParams(), False)

    assert (run(body, np.zeros(64, np.float32), Out(64))[0] == 1).all()


@BOTH
def test_activations(engine, dtype):
    def body(a, b, tmp, swish, v2, swiglu, geglu, reglu, low, high, n, beta):
        pyasc.Swish(swish, a, n, beta)
        pyasc.FasterGeluV2(v2, a, tmp, n, True, False)
        pyasc.SwiGLU(swiglu, a, b, beta, tmp, n)
        pyasc.GeGLU(geglu, a, b)
        pyasc.ReGlu(reglu, a, b, n)
        pyasc.ClampMax(low, a, tmp, beta, n)
        pyasc.ClampMin(high, a, beta, n)
        pyasc.Gelu(b, b, n)

    a, b = random(N, dtype, 2, 3), random(N, dtype, 3, 3)
    _, in_place, _, *outputs = run(body, a, b, temp(), *[Out(N, dtype)] * 7, scalars=[N, 1.25])
    a, b = a.astype(float), b.astype(float)
    v2 = a * (0.5 + np.sign(a) * (0.5 - 0.1444 * (np.minimum(abs(0.7071 * a), 1.769) - 1.769) ** 2))
    expected = [
        a * sigmoid(1.25 * a),
        v2,
        a * b * sigmoid(1.25 * b),
        a * gelu(b),
        a * np.maximum(b, 0),
        np.minimum(a, 1.25),
        np.maximum(a, 1.25),
        gelu(b),
    ]
    for actual, wanted in zip([*outputs, in_place], expected, strict=True):
        close(actual, wanted, atol=3e-7)


def test_other_dtypes(engine):
    def body(base, exponent, powers, of_two, xor, gated, a, b, gate):
        pyasc.Power(powers, base, exponent)
        pyasc.Power(of_two, 2, exponent)
        pyasc.Xor(xor, a, b)
        pyasc.ReGlu(gated, gate, gate, 3)

    base, exponent = [3, -3, 7, 0, 0, 2, -1, 1, -1, 3], [4, 5, 23, 0, -1, -1, -3, -9, -2, 2**31 - 1]
    a, b = random(N, np.uint16, 0), random(N, np.uint16, 1)
    _, _, powers, of_two, xor, gate, *_ = run(
        body,
        np.int32(base),
        np.int32(exponent),
        *[Out(10, np.int32)] * 2,
        Out(N, np.uint16),
        Out(3, ml_dtypes.bfloat16),
        a,
        b,
        np.array([1.5, -2, 3], ml_dtypes.bfloat16),
    )
    wrapped = [pow(x, y, 2**32) if y >= 0 else int(x**y) % 2**32 if x else 0 for x, y in zip(base, exponent)]
    assert powers.view(np.uint32).tolist() == wrapped
    assert of_two.tolist() == [16, 32, 2**23, 1, 0, 0, 0, 0, 0, 0]
    assert (xor == a ^ b).all() and gate.tolist() == [2.25, 0, 9]


@pytest.mark.parametrize(
    "dtype, first, step", [(np.float32, -1.5, 0.1), (np.float16, 2, 0.3), (np.int16, -9, 4), (np.int32, 2**30 + 1, 3)]
)
def test_progressions(engine, dtype, first, step):
    def body(new, old, first, step, count):
        pyasc.Arange(new, first, step, count)
        pyasc.ArithProgression(old, first, step, count)

    for out in run(body, Out(301, dtype), Out(301, dtype), scalars=[first, step, 301]):
        np.testing.assert_array_equal(out, (float(dtype(first)) + np.arange(301) * float(dtype(step))).astype(dtype))


@pytest.mark.parametrize(
    "body, words",
    [
        (lambda x, h, i: pyasc.Sin(i, i), "Sin has no int32: Cast to float32"),
        (lambda x, h, i: pyasc.Tanh(x, h), "one dtype"),
        (lambda x, h, i: pyasc.Xor(x, x, x), "Xor has no float32"),
        (lambda x, h, i: pyasc.Power(x, 2, 3), "needs a LocalTensor"),
        (lambda x, h, i: pyasc.Sin(x, x, 8, temp_buffer=256), "temp_buffer must be a LocalTensor"),
        (lambda x, h, i: pyasc.Sin(x, x, 8, count=8), "count both by position and by keyword"),
        (lambda x, h, i: pyasc.Silu(x, x, h, 8), r"takes \(dst, src, count\)"),
        (lambda x, h, i: pyasc.ClampMax(x, x), "scalar must be a number"),
        (lambda x, h, i: pyasc.Clamp(x, x, 0, 1, 8), "not on A2/A3.*ClampMin"),
        (lambda x, h, i: pyasc.IsNan(i, x), "not on A2/A3"),
    ],
)
def test_mistakes_are_named(engine, body, words):
    with pytest.raises(pyasc.CompileError, match=words) as caught:
        run(body, np.zeros(8, np.float32), np.zeros(16, np.float16), np.zeros(8, np.int32))
    assert caught.value.file == __file__


@pytest.mark.parametrize(
    "body, value, fault",
    [
        (lambda x, n: pyasc.Erf(x, x, n), 9, "ub-out-of-bounds"),
        (lambda x, n: pyasc.Erf(x, x, n), -1, "field-overflow"),
        (lambda x, n: pyasc.Exp(x, x, 8, n), 256, "field-overflow"),
        (lambda x, n: pyasc.Arange(x, 0, n, 8), -1, "field-overflow"),
    ],
)
def test_faults(engine, body, value, fault):
    with pytest.raises(pyasc.KernelError) as caught:
        run(body, np.zeros(8, np.float32), scalars=[value])
    assert caught.value.id == fault


def test_signatures_are_the_front_ends():
    for name, parameters in {
        "Sinh": "dst src count temp_buffer is_reuse_source",
        "Power": "dst src0 src1 count temp_buffer is_reuse_source",
        "Exp": "dst src count taylor_expand_level temp_buffer is_reuse_source",
        "Axpy": "dst src scalar count temp_buffer is_reuse_source",
        "SoftMax": "dst sum max src tiling temp_buffer reuse_source basic_block data_format_nz",
        "RmsNorm": "dst src gamma epsilon tiling temp_buffer basic_block",
        "AscendQuant": "dst src scale offset count temp_buffer reuse_source config",
    }.items():
        assert " ".join(inspect.signature(getattr(pyasc, name)).parameters).startswith(parameters)

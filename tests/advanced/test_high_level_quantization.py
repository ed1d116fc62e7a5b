"""AscendQuant, AscendDequant and AscendAntiQuant."""

import numpy as np
import pytest
from high_level import Out, run, temp
from ml_dtypes import bfloat16

import pyasc
from support import random


def quantized(x, scale, offset):
    with np.errstate(all="ignore"):
        value = np.float16(x) * np.float16(scale) + np.float16(offset)
    return np.clip(np.rint(np.nan_to_num(value)), -128, 127).astype(np.int8)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_quant_rounds_every_step_to_half(engine, dtype):
    def body(x, scales, offsets, tmp, whole, by_channel, shifted, no_counts, scale, count):
        pyasc.AscendQuant(whole, x, scale, 0.9, count, tmp, False, pyasc.QuantConfig())
        pyasc.AscendQuant(by_channel, x, tmp, scales, offsets, 64, 64, count)
        pyasc.AscendQuant(shifted, x, scales, 0.5, 32, count)
        pyasc.AscendQuant(no_counts, x, scales, offsets)

    x, scales, offsets = random((90, 64), dtype, 0, 30), random(64, dtype, 1), random(64, dtype, 2)
    x[0, :5] = np.nan, np.inf, -np.inf, 6e4, -6e4
    whole, by_channel, shifted, no_counts = run(
        body, x, scales, offsets, temp(), *[Out(x.shape, np.int8)] * 4, scalars=[1.7, x.size]
    )[4:]
    np.testing.assert_array_equal(whole, quantized(x, 1.7, 0.9))
    np.testing.assert_array_equal(by_channel, quantized(x, scales, offsets))
    np.testing.assert_array_equal(shifted, quantized(x, np.tile(scales[:32], 2), 0.5))
    np.testing.assert_array_equal(no_counts, by_channel)


def test_quant_in_place(engine):
    def body(x, y, scales):
        pyasc.AscendQuant(x.ReinterpretCast(pyasc.int8), x, 1.7, 0.9)
        pyasc.AscendQuant(y.ReinterpretCast(pyasc.int8), y, scales, 0.9)

    x, scales = random((9, 96), np.float16, 0, 30), random(96, np.float16, 1)
    for out, scale in zip(run(body, x, x, scales), (1.7, scales)):
        np.testing.assert_array_equal(out.view(np.int8).ravel()[: x.size], quantized(x, scale, 0.9).ravel())


@pytest.mark.parametrize(
    "dtype, scale_type, pitch", [(np.float32, np.float32, 24), (bfloat16, bfloat16, 32), (np.float16, np.uint64, 32)]
)
def test_dequant_pads_rows_for_its_own_dtype(engine, dtype, scale_type, pitch):
    x, scales = random((3, 24), np.int32, 0) * 37, random(24, bfloat16, 1).astype(np.float32)
    stored = scales.view(np.uint32) + np.uint64(5 << 40) if scale_type is np.uint64 else scales.astype(scale_type)
    y, *_ = run(
        lambda y, x, scale, tmp, *shape: pyasc.AscendDequant(y, x, scale, tmp, pyasc.DequantParams(*shape)),
        Out((3, pitch), dtype),
        x,
        stored,
        temp(),
        scalars=[3, 24, 21],
    )
    np.testing.assert_array_equal(y[:, :21], (x.astype(np.float32) * scales)[:, :21].astype(dtype))


def test_dequant_folds_a_single_row_unless_told_not_to(engine):
    def body(x, scales, folded, unfolded, by_scalar, *shape):
        params = pyasc.DequantParams(*shape)
        pyasc.AscendDequant(folded, x, scales, params)
        pyasc.AscendDequant(unfolded, x, scales, params, pyasc.DeQuantMode.DEQUANT_WITH_MULTI_ROW)
        pyasc.AscendDequant(by_scalar, x, 0.5, params)

    x, scales = random((3, 8), np.int32, 0), random(8, np.float32, 1)
    _, _, folded, unfolded, by_scalar = run(body, x, scales, *[Out((3, 8))] * 3, scalars=[1, 24, 8])
    assert (folded == np.float32(x) * scales).all() and (by_scalar == x / 2).all()
    assert (unfolded[0] == folded[0]).all() and not (unfolded[1:] == folded[1:]).all()


@pytest.mark.parametrize("dtype", [np.float16, bfloat16])
@pytest.mark.parametrize("bits", [8, 4])
def test_anti_quant(engine, dtype, bits):
    def body(stored, offset, scale, tmp, by_rows, by_columns, by_scalars, no_offset, k):
        x = stored.ReinterpretCast(pyasc.int4 if bits == 4 else pyasc.int8)
        pyasc.AscendAntiQuant(by_rows, x, offset, scale, tmp, k, pyasc.AntiQuantShapeInfo(2, 32, 2, 32))
        pyasc.AscendAntiQuant(by_scalars, x, 3, 0.25, k)
        scale.SetShapeInfo(pyasc.ShapeInfo([32, 2]))
        pyasc.AscendAntiQuant(by_columns, x, offset, scale, k, is_transpose=True)
        pyasc.AscendAntiQuant(no_offset, x, scale, tmp, k, is_transpose=True)

    x = random(64 * 32, np.int8, 0) >> (8 - bits)
    stored = x if bits == 8 else x[::2] & 15 | x[1::2] << 4
    offset, scale = random(64, dtype, 1), random(64, dtype, 2)
    outputs = run(body, stored, offset, scale, temp(), *[Out(x.size, dtype)] * 4, scalars=[64])[4:]
    x, offset, scale = (values.astype(np.float32) for values in (x, offset, scale))
    sums = np.float16 if dtype is np.float16 else np.float32
    expected = [
        scale.reshape(2, 1, 32) * sums(x.reshape(2, 32, 32) + offset.reshape(2, 1, 32)),
        scale.repeat(32) * sums(x + offset.repeat(32)),
        0.25 * (x + 3),
        scale.repeat(32) * x,
    ]
    for actual, wanted in zip(outputs, expected, strict=True):
        np.testing.assert_array_equal(actual, wanted.ravel().astype(dtype))


@pytest.mark.parametrize(
    "body, words",
    [
        (lambda q, h, i, n: pyasc.AscendQuant(h, h, 1, 0), "has no float16"),
        (lambda q, h, i, n: pyasc.AscendQuant(q, h, h, 0, n, 96), "scale_count is 40.*multiple of 32"),
        (lambda q, h, i, n: pyasc.AscendQuant(q, h, h, 0, 32, n), "count is 40.*multiple of scale_count"),
        (lambda q, h, i, n: pyasc.AscendDequant(h, i, 0.5, pyasc.DequantParams(1, 8, 8)), "uint64 tensor"),
        (lambda q, h, i, n: pyasc.AscendAntiQuant(h, q, h, n, pyasc.AntiQuantShapeInfo(3, 2, 3, 2)), "k is 40.*groups"),
    ],
)
def test_mistakes_are_named(engine, body, words):
    with pytest.raises(pyasc.Error, match=words):
        run(body, np.zeros(96, np.int8), np.zeros(96, np.float16), np.zeros(8, np.int32), scalars=[40])

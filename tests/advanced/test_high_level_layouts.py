"""Masks, padding and changes of layout."""

import numpy as np
import pytest
from high_level import Out, run, temp
from numpy.testing import assert_array_equal

import pyasc as A
from support import random

f16, f32 = np.float16, np.float32


def test_select_by_bytes_and_drop_out(engine):
    def body(a, b, by_bytes, by_bits, x, wide, mask, bits, tmp, pitch):
        A.Select(a, x, 7, wide, tmp, (3, 32, 48), False)
        A.SelectWithBytesMask(b, 7, x, mask, tmp, A.SelectWithBytesMaskShapeInfo(3, 32, 32))
        A.DropOut(by_bytes, x, mask, tmp, 0.25, (3, 32, 32))
        A.DropOut(by_bits, x, bits, 0.5, (3, 32, pitch))

    x, wide = random((3, 32), f16, 0), np.int16(random((3, 48), f32, 1) > 0) * 256
    mask = np.uint8(wide[:, :32] != 0)
    bits = np.packbits(mask, bitorder="little")
    a, b, by_bytes, by_bits, *_ = run(body, *[Out(x.shape, f16)] * 4, x, wide, mask, bits, temp(), scalars=[4])
    assert_array_equal([a, b], [np.where(mask, 7, x), np.where(mask, x, 7)])
    assert_array_equal([by_bytes, by_bits], [4 * x * mask, 2 * x * mask])


def test_pad_unpad_xor_sum_and_dequant(engine):
    A.PadTilingFunc((8, 13), (8, 13), 0, 4, dense := A.PadTiling())
    A.UnPadTilingFunc((8, 16), 0, 4, unpad := A.UnPadTiling())

    def body(padded, filled, back, total, scaled, x, words, scales, tmp, count):
        A.Pad(padded, x, (1, 2, -5), tmp, dense)
        A.Pad(filled, padded, (0, 3, 9), A.PadTiling(8, 16, 12))
        A.UnPad(back, padded, (0, 2), unpad)
        A.ReduceXorSum(total, words, words[16], tmp, 16)
        A.AscendDequant(scaled, x, scales, tmp, count)

    x, words, scales = np.arange(104, dtype=np.int32).reshape(8, 13), np.int16(np.arange(32) * 999), random(8, f32, 0)
    outputs = [Out(shape, np.int32) for shape in ((8, 16), (8, 16), (8, 14))]
    results = run(body, *outputs, Out(1, np.int16), Out(21), x, words, scales, temp(), scalars=[21])
    expected = np.pad(x, ((0, 0), (1, 2)), constant_values=-5)
    assert_array_equal(results[0], expected)
    assert_array_equal(results[1], np.where(np.arange(16) // 3 == 4, 9, expected))
    assert_array_equal(results[2], expected[:, :14])
    assert results[3] == 32767
    assert_array_equal(results[4], f32(np.arange(21)) * np.resize(scales, 21))


def test_transposes(engine):
    kinds, (plain, heads) = A.TransposeType, (A.ConfusionTransposeTiling() for _ in range(2))
    A.GetTransposeTilingInfo((16, 192), 0, 2, kinds.TRANSPOSE_ND2ND_ONLY, plain)
    A.GetTransposeTilingInfo((2, 3, 15, 32), 0, 2, kinds.TRANSPOSE_NZ2ND_0213, heads)

    def body(y, z, x, tmp):
        A.Transpose(y, x, kinds.TRANSPOSE_ND2ND_ONLY, plain)
        A.ConfusionTranspose(z, x, tmp, kinds.TRANSPOSE_NZ2ND_0213, heads)

    x = np.arange(3072, dtype=np.int16)
    y, z, *_ = run(body, Out((192, 16), x.dtype), Out(3072, x.dtype), x, temp())
    assert_array_equal(y, x.reshape(16, 192).T)
    assert_array_equal(z, x.reshape(2, 3, 2, 16, 16).transpose(0, 3, 1, 2, 4).ravel())


@pytest.mark.parametrize("packed, batches, order", [(6, 3, (0, 3, 1, 4, 2)), (7, 16, (3, 1, 4, 0, 2))])
def test_trans_data_there_and_back(engine, packed, batches, order):
    def body(y, back, x, tmp):
        A.TransData(y, x, tmp, ((3, 18, 2, 2, 3), ()), (A.DataFormat.NCDHW, packed))
        A.TransData(back, y, tmp, ((), (3, 18, 2, 2, 3)), (packed, A.DataFormat.NCDHW))

    x = random((3, 18, 2, 16), f16, 0)
    expected = np.pad(x[..., :6], ((0, batches - 3), (0, 14), (0, 0), (0, 0))).reshape(batches, 2, 16, 2, 6)
    y, back, *_ = run(body, Out(expected.size, f16), Out(x.shape, f16), x, temp())
    assert_array_equal(y, expected.transpose(order).ravel())
    assert_array_equal(back[..., :6], x[..., :6])

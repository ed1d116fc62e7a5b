"""Every form of copy against its address formula, with the bytes around it left alone."""

import ml_dtypes
import numpy as np
import pytest
from ub_kernels import at, fails, load, scratch, store

import pyasc
from pyasc import DataCopyExtParams, DataCopyPadExtParams, DataCopyPadParams, DataCopyParams, SliceInfo

pytestmark = pytest.mark.usefixtures("engine")
N = 2048


def source(dtype):
    return (np.arange(N) % 120 + 1).astype(dtype)


@pyasc.kernel
def into_ub(x, y, move, args):
    local = load(scratch(pyasc.TPipe(), y.dtype, N), y, N)
    move(local, at(x), *args)
    store(y, local, N)


@pyasc.kernel
def out_of_ub(x, y, move, args):
    move(at(y), load(scratch(pyasc.TPipe(), x.dtype, N), x, N), *args)


@pyasc.kernel
def within_ub(x, y, move, args):
    pipe = pyasc.TPipe()
    src, dst = load(scratch(pipe, x.dtype, N), x, N), load(scratch(pipe, y.dtype, N), y, N)
    move(dst, src, *args)
    store(y, dst, N)


def run(kernel, move, dtype, *args):
    """The source, the result, and the destination as it was."""
    x, y = source(dtype), np.full(N, 127, dtype)
    kernel[1](x, y, move, args)
    return x, y, np.full(N, 127, dtype)


def refused(fault_id, kernel, move, *args, dtype=np.float32, match=None):
    with pytest.raises((pyasc.KernelError, pyasc.CompileError), match=match) as caught:
        run(kernel, move, dtype, *args)
    assert caught.value.id == fault_id


def bursts(dst, src, count, length, src_gap, dst_gap):
    pyasc.DataCopy(dst, src, DataCopyParams(count, length, src_gap, dst_gap), pyasc.DataCopyEnhancedParams())


@pytest.mark.parametrize("kernel, dtype", [(into_ub, np.int8), (out_of_ub, np.float64), (within_ub, np.float16)])
def test_bursts(kernel, dtype):
    block = 32 // np.dtype(dtype).itemsize
    for count, length, src_gap, dst_gap in [(3, 2, 1, 4), (5, 1, 0, 0), (0, 3, 1, 1), (2, 0, 1, 1)]:
        x, y, expected = run(kernel, bursts, dtype, count, length, src_gap, dst_gap)
        for b in range(count):
            burst = x[block * b * (length + src_gap) :][: block * length]
            expected[block * b * (length + dst_gap) :][: block * length] = burst
        np.testing.assert_array_equal(y, expected)


def padded(dst, src, count, length, src_gap, dst_gap, is_pad, left, right):
    pyasc.SetPadValue(9)
    size = dst.dtype.itemsize
    pyasc.DataCopyPad(
        dst,
        src,
        DataCopyExtParams(count, length * size, src_gap * size, dst_gap),
        DataCopyPadExtParams(is_pad, left, right, 5),
    )


@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.int32])
def test_padded_load(dtype):
    block = 32 // np.dtype(dtype).itemsize
    for count, length, src_gap, dst_gap, is_pad, left, right in [
        (3, 5, 2, 1, True, 0, 0),
        (3, 5, 2, 1, True, 2, 3),
        (2, 37, 0, 0, False, 8, 1),
        (1, 32, 0, 0, True, 0, 8),
        (2, 0, 0, 0, True, 1, 1),
    ]:
        x, y, expected = run(into_ub, padded, dtype, count, length, src_gap, dst_gap, is_pad, left, right)
        row = -(-(left + length + right) // block) * block
        for b in range(count if length else 0):
            data, target = x[b * (length + src_gap) :][:length], expected[b * (row + block * dst_gap) :][:row]
            target[:] = data[0] if left == right == 0 else 5 if is_pad else 9
            target[left : left + length] = data
        np.testing.assert_array_equal(y, expected)


def test_the_pad_register_keeps_the_raw_bits_of_the_last_copy():
    def twice(dst, src):
        pyasc.DataCopyPad(dst, src, DataCopyParams(1, 4, 0, 0), DataCopyPadParams(True, 1, 0, 0x3C00))
        pyasc.DataCopyPad(dst[16:], src, DataCopyParams(1, 4, 0, 0), DataCopyPadParams(False, 0, 1, 0))

    _, y, _ = run(into_ub, twice, np.float16)
    assert y[:33].tolist() == [1, 1, 2, *[1] * 13, 1, 2, *[1] * 14, 127]


def test_padded_store():
    def exact(dst, src, count, length, src_gap, dst_gap):
        pyasc.DataCopyPad(dst, src, DataCopyExtParams(count, 2 * length, src_gap, 2 * dst_gap))

    x, y, expected = run(out_of_ub, exact, np.int16, 4, 19, 1, 3)
    for b in range(4):
        expected[22 * b :][:19] = x[48 * b :][:19]
    np.testing.assert_array_equal(y, expected)


def sliced(dst, src, dst_axes, src_axes):
    pyasc.DataCopy(dst, src, [SliceInfo(*axis) for axis in dst_axes], [SliceInfo(*axis) for axis in src_axes], 2)


def selected(axes):
    (start, end, gap, blocks, width), (top, bottom, row_gap, _, _) = axes
    return [
        row * width + run + i
        for row in range(top, bottom + 1, row_gap + 1)
        for run in range(start, end + 1, 8 * blocks + gap)
        for i in range(8 * blocks)
    ]


SPARSE = ((16, 70, 7, 3, 87), (0, 2, 1, 1, 3))


@pytest.mark.parametrize("dense", [((0, 47, 0, 3, 48), (0, 1, 0, 1, 2)), ((8, 31, 0, 3, 40), (1, 7, 1, 1, 9))])
def test_slices(dense):
    for kernel, dst_axes, src_axes in [(into_ub, dense, SPARSE), (out_of_ub, SPARSE, dense)]:
        x, y, expected = run(kernel, sliced, np.float32, dst_axes, src_axes)
        expected[selected(dst_axes)] = x[selected(src_axes)]
        np.testing.assert_array_equal(y, expected)


@pytest.mark.parametrize(
    "fault_id, dst_axes",
    [
        ("copy-truncated", ((0, 46, 0, 3, 48), (0, 1, 0, 1, 2))),
        ("field-overflow", ((0, 47, 0, 3, 48), (0, 2, 0, 1, 3))),
        ("field-overflow", ((0, 47, 0, 2, 48), (0, 1, 0, 1, 2))),
        ("ub-misaligned", ((0, 47, 0, 3, 49), (0, 1, 0, 1, 2))),
        ("ub-out-of-bounds", ((0, 47, 0, 3, 2**31), (0, 1, 0, 1, 2))),
        ("field-overflow", ((0, 47, 0, 3, 2**31), (2**31, 2**31 + 1, 0, 1, 2**31 + 2))),
    ],
)
def test_bad_slices(fault_id, dst_axes):
    refused(fault_id, into_ub, sliced, dst_axes, SPARSE)


def to_nz(dst, src, *fields):
    pyasc.DataCopy(dst, src, intri_params=pyasc.Nd2NzParams(*fields))


@pytest.mark.parametrize("dtype, columns", [(np.float16, 32), (np.float32, 19), (np.int8, 5)])
def test_nd_to_nz(dtype, columns):
    c0 = 32 // np.dtype(dtype).itemsize
    x, y, expected = run(into_ub, to_nz, dtype, 2, 3, columns, 200, 45, 7, 2, 768)
    for m, r, c in np.ndindex(2, 3, -(-columns // c0) * c0):
        expected[m * 768 + c0 * (c // c0 * 7 + r * 2) + c % c0] = x[m * 200 + r * 45 + c] if c < columns else 0
    np.testing.assert_array_equal(y, expected)


def to_nd(dst, src, *fields):
    pyasc.DataCopy(dst, src, pyasc.Nz2NdParamsFull(*fields))


@pytest.mark.parametrize("dtype", [np.float16, np.int32])
def test_nz_to_nd(dtype):
    x, y, expected = run(out_of_ub, to_nd, dtype, 2, 5, 48, 2, 7, 50, 301)
    for m, r, c in np.ndindex(2, 5, 48):
        expected[m * 301 + r * 50 + c] = x[512 * m + 16 * (c // 16 * 7 + r) + c % 16]
    np.testing.assert_array_equal(y, expected)


def test_layout_forms_refuse_what_the_device_lacks():
    refused(None, out_of_ub, to_nz, 1, 1, 8, 0, 8, 1, 1, 0, match="from GM to UB")
    refused(None, out_of_ub, to_nd, 1, 1, 16, 1, 1, 16, 1, dtype=np.int8, match="2 or 4 bytes")
    refused("copy-truncated", out_of_ub, to_nd, 1, 1, 20, 1, 1, 20, 1)
    refused("ub-out-of-bounds", into_ub, to_nz, 1, 2, 16, 0, 16, 60000, 1, 0)


def masked_copy(dst, src, mask, repeats, strides):
    pyasc.Copy(dst, src, mask, repeats, pyasc.CopyRepeatParams(*strides))


def counted_copy(dst, src, count, repeats, strides):
    pyasc.SetMaskCount()
    pyasc.SetVectorMask(count, dtype=dst.dtype, mode=pyasc.MaskMode.COUNTER)
    pyasc.Copy(dst, src, pyasc.MASK_PLACEHOLDER, repeats, pyasc.CopyRepeatParams(*strides), is_set_mask=False)
    pyasc.SetMaskNorm()
    pyasc.ResetMask()


@pytest.mark.parametrize(
    "move, dtype, mask, lanes, strides",
    [
        (masked_copy, np.float32, 64, range(64), (1, 1, 8, 8)),
        (masked_copy, ml_dtypes.bfloat16, 100, range(100), (2, 0, 17, 1)),
        (masked_copy, np.uint16, (0b1010, 1 << 40), [1, 3, 104], (1, 2, 8, 20)),
        (counted_copy, np.int32, 150, range(150), (1, 2, 20, 40)),
    ],
)
def test_copy(move, dtype, mask, lanes, strides):
    x, y, expected = run(within_ub, move, dtype, mask, 3, strides)
    block = 32 // np.dtype(dtype).itemsize
    for r in range(3):
        for i in lanes:
            to, from_ = ((r * strides[side + 2] + i // block * strides[side]) * block + i % block for side in (0, 1))
            expected[to] = x[from_]
    np.testing.assert_array_equal(y, expected)


def test_copy_refuses_bytes_and_long_strides():
    refused(None, within_ub, masked_copy, 8, 1, (1, 1, 8, 8), dtype=np.int8, match="Copy has no int8")
    refused("field-overflow", within_ub, masked_copy, 8, 1, (1, 1, 4096, 8))


def test_gm_to_gm_is_refused():
    fails(None, lambda x: pyasc.DataCopy(at(x), at(x), 8), source(np.float32), match="GM to GM")

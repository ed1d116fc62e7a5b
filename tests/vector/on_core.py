"""Runs vector instructions on arrays placed in UB."""

import numpy as np

import pyasc


def run(body, *arrays, numbers=(), strict=True, lost=()):
    """Calls `body(*tensors, *numbers)` in a kernel, where each array has its own buffer and the integers are run-time
    values. Gives the arrays as they are afterwards, except those whose numbers are `lost`, as temporaries are."""
    starts = np.cumsum([0, *[pyasc.align_up(array.nbytes, 32) for array in arrays]]).tolist()
    layout = tuple((start, end - start, array.dtype) for start, end, array in zip(starts, starts[1:], arrays))
    memory, count = np.zeros(starts[-1], np.uint8), len(numbers)
    for start, array in zip(starts, arrays):
        memory[start : start + array.nbytes] = np.ascontiguousarray(array).ravel().view(np.uint8)

    @pyasc.kernel(strict=strict)
    def kernel(memory, words):
        pipe, gm = pyasc.TPipe(), pyasc.GlobalTensor()
        gm.SetGlobalBuffer(memory)
        buffers = [pyasc.TBuf() for _ in layout]
        for buffer, (start, size, _) in zip(buffers, layout):
            pipe.InitBuffer(buffer, size)
            pyasc.DataCopy(buffer.Get(pyasc.uint8), gm[start:], size)
        pyasc.PipeBarrier(pyasc.PIPE_ALL)
        body(*[buffer.Get(place[2]) for buffer, place in zip(buffers, layout)], *[words[i] for i in range(count)])
        pyasc.PipeBarrier(pyasc.PIPE_ALL)
        for number, (buffer, (start, size, _)) in enumerate(zip(buffers, layout)):
            if number not in lost:
                pyasc.DataCopy(gm[start:], buffer.Get(pyasc.uint8), size)

    kernel[1](memory, np.array([*numbers, 0], np.int64))
    return [
        memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
        for start, array in zip(starts, arrays)
    ]


def assert_same(actual, expected):
    """Equal, down to the sign of zero. Any NaN matches any other."""
    expected = np.asarray(expected).astype(actual.dtype)
    if actual.dtype.kind in "iu":
        np.testing.assert_array_equal(actual, expected)
        return
    actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    np.testing.assert_array_equal(actual, expected)
    np.testing.assert_array_equal(np.signbit(actual) & (actual == 0), np.signbit(expected) & (expected == 0))


def lane_indices(dtype, repeats, lanes, block_stride=1, repeat_stride=8):
    """The element of each repeat and lane."""
    per_block, lanes = 32 // np.dtype(dtype).itemsize, np.asarray(lanes)
    blocks = np.arange(repeats)[:, None] * repeat_stride + lanes // per_block * block_stride
    return blocks * per_block + lanes % per_block

"""Runs a few instructions on NumPy arrays that have been brought into UB."""

from typing import NamedTuple

import numpy as np

import pyasc
from pyasc.ir.dtypes import as_dtype

_TEMP_BYTES = 72 * 1024 + 32


class Out(NamedTuple):
    """A tensor that starts unwritten, so that the simulator objects if the instruction leaves a hole in it."""

    shape: object
    dtype: object = np.float32


def run(body, *operands, scalars=(), strict=True):
    """Calls `body(*tensors, *scalars)` in a kernel, with run-time scalars. Returns what each tensor then holds."""
    arrays = [np.zeros(*operand) if isinstance(operand, Out) else np.array(operand) for operand in operands]
    layout = tuple(
        (as_dtype(array.dtype), array.size, array.nbytes, isinstance(operand, Out))
        for array, operand in zip(arrays, operands)
    )

    @pyasc.kernel(strict=strict)
    def harness(*arguments):
        pipe = pyasc.TPipe()
        tensors = [_buffer(pipe, dtype, size, nbytes) for dtype, size, nbytes, _ in layout]
        for tensor, address, (_, _, nbytes, is_output) in zip(tensors, arguments, layout):
            if not is_output:
                pyasc.DataCopyPad(
                    tensor.ReinterpretCast(pyasc.uint8),
                    _bytes(address),
                    pyasc.DataCopyExtParams(1, nbytes, 0, 0, 0),
                    pyasc.DataCopyPadExtParams(),
                )
        pyasc.PipeBarrier(pyasc.PIPE_ALL)
        body(*tensors, *arguments[len(layout) :])
        pyasc.PipeBarrier(pyasc.PIPE_ALL)
        for tensor, address, (_, _, nbytes, _) in zip(tensors, arguments, layout):
            if nbytes != _TEMP_BYTES:
                pyasc.DataCopyPad(_bytes(address), tensor.ReinterpretCast(pyasc.uint8), (1, nbytes, 0, 0, 0))

    harness[1](*arrays, *scalars)
    return arrays


def _buffer(pipe, dtype, size, nbytes):
    buffer = pyasc.TBuf()
    pipe.InitBuffer(buffer, nbytes)
    return buffer.Get(dtype, size)


def _bytes(address):
    tensor = pyasc.GlobalTensor()
    tensor.SetGlobalBuffer(address.astype(pyasc.uint8))
    return tensor


def temp():
    """A temporary buffer, which is not copied in or out."""
    return Out(_TEMP_BYTES, np.uint8)


def close(actual, expected, ulps=4, atol=0.0):
    """Asserts agreement with float64 values, to a few roundings of the result's own type."""
    eps = {"float16": 2.0**-10 / ulps, "bfloat16": 2.0**-7 / ulps}.get(actual.dtype.name, 2.0**-23)
    tiny = 2.0**-24 if actual.dtype == np.float16 else 0
    np.testing.assert_allclose(actual.astype(np.float64), expected, ulps * eps, atol + tiny)

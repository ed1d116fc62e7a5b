"""Pieces of the kernels that test memory, cores and the C API."""

import pytest

import pyasc
from pyasc import TPosition


def at(address):
    tensor = pyasc.GlobalTensor()
    tensor.SetGlobalBuffer(address)
    return tensor


def scratch(pipe, dtype, count):
    buf = pyasc.TBuf(TPosition.VECCALC)
    pipe.InitBuffer(buf, count * dtype.itemsize)
    return buf.Get(dtype)


def drain():
    pyasc.PipeBarrier(pyasc.PIPE_ALL)


def load(local, address, count):
    drain()
    pyasc.DataCopyPad(local, at(address), pyasc.DataCopyExtParams(1, count * local.dtype.itemsize, 0, 0, 0))
    drain()
    return local


def store(address, local, count):
    drain()
    pyasc.DataCopyPad(at(address), local, pyasc.DataCopyExtParams(1, count * local.dtype.itemsize, 0, 0, 0))
    drain()


def put(address, *values):
    for index, value in enumerate(values):
        address[index] = value


def fails(fault_id, function, *args, blocks=1, match=None):
    """The error of launching `function`, which must have this id, and name a line of the test."""
    with pytest.raises((pyasc.KernelError, pyasc.CompileError), match=match) as caught:
        pyasc.kernel(function)[blocks](*args)
    assert caught.value.id == fault_id and "tests" in caught.value.file
    return caught.value

"""Pieces of the kernels that test the simulator."""

import linecache

import numpy as np
from ub_kernels import scratch

import pyasc

N = 64


def ramp(count=N, dtype=np.float32):
    return np.arange(1, count + 1).astype(dtype)


def zeros(count=N, dtype=np.float32):
    return np.zeros(count, dtype)


def buffers(number, count=N, dtype=pyasc.float32):
    pipe = pyasc.TPipe()
    return [scratch(pipe, dtype, count) for _ in range(number)]


def sync(event):
    pyasc.SetFlag(event, 0)
    pyasc.WaitFlag(event, 0)


def ids(sim):
    return [finding.id for finding in sim.findings]


def code_at(place):
    """The source of a finding's, an error's or a frame's line."""
    return linecache.getline(place.file, place.line).strip()

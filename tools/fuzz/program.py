"""What the writers of random kernels share: the form of a program and of a launch, and random arrays."""

import ctypes
import mmap
import textwrap
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import pyasc

_SPECIAL = (0.0, -0.0, np.inf, -np.inf, np.nan, 1e-40, 6e-8, 65504.0, 0.5, 2.5, -1.0)

PRELUDE = """\
from pyasc import *


def tensor(address):
    result = GlobalTensor()
    result.SetGlobalBuffer(address)
    return result


def buffer(nbytes):
    result = TBuf(TPosition.VECCALC)
    GetTPipePtr().InitBuffer(result, nbytes)
    return result
"""


class Launch(NamedTuple):
    blocks: int
    arrays: dict[str, np.ndarray]
    scalars: dict[str, int]

    def __str__(self) -> str:
        """Addresses are given from the first array's, which shows overlaps."""
        base = next(iter(self.arrays.values())).ctypes.data
        arrays = [f"{name}: {a.dtype}[{a.size}] at {a.ctypes.data - base}" for name, a in self.arrays.items()]
        return f"{self.blocks} blocks, {self.scalars}\n{', '.join(arrays)}"


class Program(NamedTuple):
    source: str  # defines `fuzzed`
    strict: bool
    launch: Callable[[int, bool], Launch]  # fresh arguments, given the launch's number and whether to spoil them
    steps: int = 0  # how many parts the writer can be asked to drop
    is_absurd: bool = False  # its integers may wrap and its results are unspecified, so only compiled faults compare
    kernel_type: pyasc.KernelType | None = None


def indented(*parts: str) -> str:
    return textwrap.indent("\n".join(parts), "    ")


def fenced(values: np.ndarray, at_end: bool) -> np.ndarray:
    """A copy that touches an inaccessible page on one side, so that a stray access crashes."""
    page = mmap.PAGESIZE
    size = -(-values.nbytes // page) * page
    pages = mmap.mmap(-1, size + 2 * page)
    raw = np.frombuffer(pages, np.uint8)
    for start in (0, page + size):
        assert not _mprotect(ctypes.c_void_p(raw.ctypes.data + start), page, 0)
    start = page + (size - values.nbytes) * at_end
    copy = raw[start : start + values.nbytes].view(values.dtype)
    copy[:] = values
    return copy


_mprotect = ctypes.CDLL(None).mprotect


def random_values(rng: np.random.Generator, name: str, count: int, specials: float = 0.03) -> np.ndarray:
    dtype = getattr(pyasc, name).dtype
    if "int" in name:
        return rng.integers(-(2**31), 2**31, count).astype(dtype) >> dtype.type(rng.choice([0, 8 * dtype.itemsize - 7]))
    values = rng.standard_normal(count) * rng.choice([1, 1, 30])
    return np.where(rng.random(count) < specials, rng.choice(_SPECIAL, count), values).astype(dtype)

"""Where other libraries keep what the native binder reads. Each answer is checked on a real object first."""
from __future__ import annotations

import ctypes
import functools
import sys
from typing import Any, NamedTuple

import numpy as np

from .arrays import capsule_address
from .native.structs import TENSOR_IMPL_WORD, NumpyArray

C_CONTIGUOUS, ALIGNED, WRITEABLE = 0x1, 0x100, 0x400
_TENSOR_IMPL_WORDS = 24


class TorchLayout(NamedTuple):
    """DLPack's function that describes a tensor, and the one thing it leaves out: the flag of lazy negation."""

    describe: int
    flags_word: int
    negated: int


class _Exchange(ctypes.Structure):
    _fields_ = [("major", ctypes.c_uint32), ("minor", ctypes.c_uint32), ("_others", ctypes.c_void_p * 4),
                ("describe", ctypes.c_void_p)]


def _word(address: int, index: int) -> int:
    return ctypes.c_uint64.from_address(address + 8 * index).value


@functools.cache
def objects_are_as_expected() -> bool:
    """Native code reads an object's class directly, and counts on the GIL."""
    return (sys.implementation.name == "cpython" and getattr(sys, "_is_gil_enabled", lambda: True)()
            and object.__basicsize__ == 16 and _word(id(None), 1) == id(type(None)))


@functools.cache
def arrays_are_as_expected() -> bool:
    probe = np.zeros((3, 5), np.int16)
    seen, wanted = NumpyArray.from_address(id(probe)), C_CONTIGUOUS | ALIGNED | WRITEABLE
    return bool(np.ndarray.__basicsize__ >= ctypes.sizeof(NumpyArray) and seen.data == probe.ctypes.data
                and seen.dimensions & 0xFFFF_FFFF == 2 and seen.dtype == id(probe.dtype)
                and seen.flags & 0xFFFF == probe.flags.num & 0xFFFF and seen.flags & wanted == wanted
                and [_word(seen.shape, 0), _word(seen.shape, 1)] == [3, 5])


@functools.cache
def torch_layout(torch: Any) -> TorchLayout | None:
    try:
        table = _Exchange.from_address(capsule_address(torch.Tensor.__dlpack_c_exchange_api__))
        plain = torch.empty(1, device="cpu")
        probes = [plain, torch._neg_view(plain)]
        flags = [torch._C._dispatch_keys(probe).raw_repr() for probe in probes]
        cores = [probe._cdata for probe in probes]
    except (AttributeError, RuntimeError, TypeError, ValueError):
        return None
    if table.major != 1 or not table.describe or flags[0] == flags[1]:
        return None
    if cores == [_word(id(probe), TENSOR_IMPL_WORD) for probe in probes]:
        for index in range(_TENSOR_IMPL_WORDS):
            if [_word(core, index) for core in cores] == flags:
                return TorchLayout(table.describe, index, flags[1] & ~flags[0])
    return None

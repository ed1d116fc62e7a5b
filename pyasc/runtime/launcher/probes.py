"""Where other libraries keep what the native binder reads. Each answer is checked on a real object first."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import sys
import threading
from collections.abc import Callable, Iterable
from types import CellType, FunctionType
from typing import Any

import numpy as np

from .library import capsule_address
from .structs import ALIGNED, C_CONTIGUOUS, FIRST_ITEM, WRITEABLE, Anchor, NumpyArray, TorchLayout

_MOST_WORDS = 24


class _Exchange(ctypes.Structure):
    """DLPack's table of C functions, up to the one that describes a tensor without allocating."""

    _fields_ = [
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("_others", ctypes.c_void_p * 4),
        ("describe", ctypes.c_void_p),
    ]


def _word(address: int, index: int) -> int:
    return ctypes.c_uint64.from_address(address + 8 * index).value


@functools.cache
def objects_are_as_expected() -> bool:
    """Native code reads an object's class and a tuple's items directly, and counts on the GIL."""
    probe = (None, Ellipsis, True)
    return (
        sys.implementation.name == "cpython"
        and getattr(sys, "_is_gil_enabled", lambda: True)()
        and object.__basicsize__ == 16
        and _word(id(None), 1) == id(type(None))
        and _word(id(probe), 2) == _word(id(listed := list(probe)), 2) == len(listed)
        and _word(id(probe), FIRST_ITEM + 1) == id(Ellipsis)
    )


@functools.cache
def arrays_are_as_expected() -> bool:
    probe = np.zeros((3, 5), np.int16)
    seen, wanted = NumpyArray.from_address(id(probe)), C_CONTIGUOUS | ALIGNED | WRITEABLE
    return bool(
        np.ndarray.__basicsize__ >= ctypes.sizeof(NumpyArray)
        and seen.data == probe.ctypes.data
        and seen.dimensions & 0xFFFF_FFFF == 2
        and ctypes.addressof(seen.dtype.contents) == id(probe.dtype)
        and seen.dtype.contents.identity >> 32 == probe.dtype.num
        and seen.flags & 0xFFFF == probe.flags.num & 0xFFFF
        and seen.flags & wanted == wanted
        and [_word(seen.shape, 0), _word(seen.shape, 1)] == [3, 5]
    )


def _find(addresses: list[int], values: list[int]) -> int:
    """The first word at which each of these objects has its value."""
    return _find_where(addresses, lambda *words: list(words) == values)


def _find_where(addresses: list[int], test: Callable[..., object]) -> int:
    for index in range(_MOST_WORDS):
        if test(*[_word(address, index) for address in addresses]):
            return index
    raise ValueError("no such word")


def slot_of(holder: Any, name: str, value: Any) -> int | None:
    """The word of a function or a cell in which it keeps this attribute, which is much quicker to read there."""
    if value is None or (type(holder), name) not in (
        (FunctionType, "__code__"),
        (FunctionType, "__defaults__"),
        (CellType, "cell_contents"),
    ):
        return None
    words = [_word(id(holder), index) for index in range(type(holder).__basicsize__ // 8)]
    address = id(value)
    return words.index(address, 2) if words[2:].count(address) == 1 else None


def _autograd_words(torch: Any) -> dict[str, int]:
    with torch.inference_mode():
        uncounted = torch.empty(1, device="cpu")
    plain = torch.empty(1, device="cpu")
    sharing, separate, tracked = plain.detach(), plain.data, plain.data.requires_grad_()
    cores = [tensor._cdata for tensor in (plain, sharing, separate, tracked, uncounted)]
    autograd = _find_where(cores, lambda a, b, c, d, e: d and not (a or b or c or e))
    counter = _find_where(cores, lambda a, b, c, d, e: a == b and len({0, a, c, d}) == 4 and not e)
    for _ in range(7):
        torch.autograd.graph.increment_version(plain)
    version = _find_where(
        [_word(core, counter) for core in cores[1:3]],
        lambda *words: [word & 0xFFFF_FFFF for word in words] == [plain._version, separate._version],
    )
    return {"autograd": autograd, "counter": counter, "version": version}


def _probe_torch(torch: Any) -> TorchLayout | None:
    try:
        table = _Exchange.from_address(capsule_address(torch.Tensor.__dlpack_c_exchange_api__))
        tensors = [torch.empty(123, device="cpu"), torch._neg_view(torch.empty(321, device="cpu"))]
        storages = [tensor.untyped_storage() for tensor in tensors]
        tensor_cores, storage_cores = ([part._cdata for part in parts] for parts in (tensors, storages))
        flags = [torch._C._dispatch_keys(tensor).raw_repr() for tensor in tensors]
        layout = TorchLayout(
            describe=table.describe,
            core=_find(list(map(id, tensors)), tensor_cores),
            flags=_find(tensor_cores, flags),
            negated=flags[1] & ~flags[0],
            storage=_find(tensor_cores, storage_cores),
            start=_find(storage_cores, [storage.data_ptr() for storage in storages]),
            nbytes=_find(storage_cores, [storage.nbytes() for storage in storages]),
            is_grad_enabled=torch.is_grad_enabled,
            forward_ad=vars(torch.autograd.forward_ad),
            no_level=-1,
            **_autograd_words(torch),
        )
    except (AttributeError, RuntimeError, TypeError, ValueError):
        return None
    return layout if table.major == 1 and layout.describe and layout.negated else None


@functools.cache
def torch_layout(torch: Any) -> TorchLayout | None:
    """It is probed on a new thread, where none of the caller's modes and transforms changes how tensors are made."""
    found: list[TorchLayout | None] = [None]
    thread = threading.Thread(target=lambda: found.append(_probe_torch(torch)))
    with contextlib.suppress(RuntimeError):  # no thread starts while Python is exiting
        thread.start()
        thread.join()
    return found[-1]


def anchors(tensors: Iterable[tuple[int, Any, int]]) -> list[Anchor]:
    """For a launch that is about to be queued, given the word, the storage and the address of each torch tensor."""
    return [
        Anchor(word, address - owner.data_ptr(), owner._cdata + 8 * layout.start, owner._cdata + 8 * layout.nbytes)
        for word, owner, address in tensors
        if (layout := torch_layout(sys.modules["torch"]))
    ]

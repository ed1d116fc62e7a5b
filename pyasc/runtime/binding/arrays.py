"""Finds the memory of an array argument, without copying it."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import struct
import sys
from typing import Any, NamedTuple

import numpy as np

from ...ir import dtypes
from ..launcher.library import capsule_address, capsule_name
from ..launcher.structs import DLPACK_CPU, DLTensor

_DLPACK_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex", 6: "bool"}
_DLPACK_READ_ONLY = 1


class Unusable(Exception):
    """What is wrong with an argument and how to mend it, as the rest of a sentence that starts with its name."""


class Memory(NamedTuple):
    """`owner` keeps it alive. `read_only` says why a kernel may not write it, if it may not."""

    dtype: dtypes.DType
    address: int
    nbytes: int
    owner: Any
    read_only: str = ""
    tensor: Any = None  # if it is a torch tensor's, whose storage is then the owner

    def as_bytes(self) -> np.ndarray[Any, Any]:
        if not self.nbytes:
            return np.frombuffer(b"" if self.read_only else bytearray(), np.uint8)
        raw = (ctypes.c_uint8 * self.nbytes).from_address(self.address)
        raw.owner = self.owner  # type: ignore[attr-defined]
        view = memoryview(raw)
        return np.frombuffer(view.toreadonly() if self.read_only else view, np.uint8)


class _VersionedTensor(ctypes.Structure):
    _fields_ = [
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("context", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", DLTensor),
    ]


def is_tensor(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def has_tangent(tensor: Any) -> bool:
    """Whether forward-mode differentiation is following a torch tensor."""
    forward_ad = sys.modules["torch"].autograd.forward_ad
    return bool(forward_ad._current_level >= 0 and forward_ad.unpack_dual(tensor).tangent is not None)


def announce_write(array: Any) -> None:
    """Tells autograd that a torch tensor changes, so that `backward` refuses to use a value that it saved earlier."""
    if is_tensor(array):
        sys.modules["torch"].autograd.graph.increment_version(array)


@functools.lru_cache(maxsize=256)
def _element_type(dtype: Any) -> dtypes.DType:
    found = dtypes.find(dtype)
    if found is None or found.bits < 8:
        raise Unusable(f"has dtype {dtype}, which kernels do not support: convert it to a bool, integer or float type")
    return found


def _from_numpy(array: np.ndarray[Any, Any]) -> Memory:
    if not array.dtype.isnative:
        raise Unusable("is not in native byte order: pass a.astype(a.dtype.newbyteorder('='))")
    dtype, flags = _element_type(array.dtype), array.flags
    if not flags.c_contiguous:
        raise Unusable(
            f"is not C-contiguous (shape {array.shape}, strides {array.strides}): pass "
            "np.ascontiguousarray(a), and copy the result back if the kernel writes it"
        )
    read_only = "" if flags.writeable else "is read-only: pass a writable array, such as a.copy()"
    return Memory(dtype, array.ctypes.data, array.nbytes, array, read_only)


def tensor_span(tensor: Any) -> tuple[int, int]:
    """The addresses at which a strided CPU tensor starts and stops, which are checked to lie in its storage."""
    with contextlib.suppress(RuntimeError):
        storage, start, count = tensor.untyped_storage(), tensor.data_ptr(), tensor.numel()
        if not tensor.is_contiguous():
            count = 1 + sum((length - 1) * stride for length, stride in zip(tensor.shape, tensor.stride(), strict=True))
        stop, first = start + count * tensor.element_size(), storage.data_ptr()
        if not count or 0 < first <= start < stop <= first + storage.nbytes():
            return start, stop
    raise Unusable("has no memory behind it: pass an ordinary tensor")


def _from_torch(tensor: Any) -> Memory:
    torch = sys.modules["torch"]
    if not tensor.is_cpu:
        raise Unusable(f"is on device '{tensor.device}': pass a CPU tensor, such as t.cpu()")
    if tensor.layout != torch.strided or tensor.is_nested:
        raise Unusable("is not a dense tensor: pass t.to_dense()")
    dtype = _element_type(tensor.dtype)
    if not tensor.is_contiguous():
        raise Unusable(
            f"is not contiguous (shape {tuple(tensor.shape)}, strides {tensor.stride()}): pass "
            "t.contiguous(), and copy the result back if the kernel writes it"
        )
    if tensor.is_neg():
        raise Unusable("is negated lazily: pass t.resolve_neg()")
    address, stop = tensor_span(tensor)
    if has_tangent(tensor):
        raise Unusable("has a forward-mode tangent, which a kernel would lose: pass t.detach()")
    is_tracked = tensor.requires_grad and torch.is_grad_enabled()
    read_only = "requires grad, and autograd cannot see a kernel's writes: pass t.detach()" if is_tracked else ""
    return Memory(dtype, address, stop - address, tensor.untyped_storage(), read_only, tensor)


def _integers(address: int | None, count: int) -> tuple[int, ...]:
    return tuple((ctypes.c_int64 * count).from_address(address)) if address else ()


def _from_dlpack(value: Any) -> Memory:
    try:
        try:
            capsule = value.__dlpack__(max_version=(1, 0), copy=False)
        except TypeError:
            capsule = value.__dlpack__()
        address = capsule_address(capsule)
    except Exception as error:
        raise Unusable(f"could not be exported through DLPack ({error}): pass a NumPy array") from error
    # The capsule stays unconsumed, so that it frees the tensor when we drop it.
    versioned = _VersionedTensor.from_address(address) if capsule_name(capsule) == b"dltensor_versioned" else None
    tensor = versioned.tensor if versioned else DLTensor.from_address(address)
    if tensor.device & 0xFFFF_FFFF != DLPACK_CPU:
        raise Unusable("is not in CPU memory: copy it to the CPU first")
    rank, code, bits, lanes = struct.unpack("iBBH", struct.pack("q", tensor.form))
    name = _DLPACK_KINDS.get(code, f"DLPack code {code}, bits ")
    dtype = _element_type(name if name == "bool" else f"{name}{bits}" + (f"x{lanes}" if lanes != 1 else ""))
    shape, strides = _integers(tensor.shape, rank), _integers(tensor.strides, rank)
    count = 1
    for axis in reversed(range(rank)):
        if strides and strides[axis] != count and shape[axis] != 1 and all(shape):
            raise Unusable(f"is not C-contiguous (shape {shape}, strides {strides}): pass a dense copy")
        count *= shape[axis]
    read_only = "is read-only: pass a writable array" if versioned and versioned.flags & _DLPACK_READ_ONLY else ""
    return Memory(dtype, (tensor.data or 0) + tensor.byte_offset, count * dtype.itemsize, (capsule, value), read_only)


def _from_buffer(value: Any) -> Memory | None:
    try:
        view = memoryview(value)
    except (TypeError, ValueError, BufferError):
        return None
    try:
        return _from_numpy(np.asarray(view))
    except (ValueError, NotImplementedError) as error:
        raise Unusable(f"has the buffer format {view.format!r}, which is no plain number type") from error


def find_memory(value: Any) -> Memory | None:
    """The memory of an array of any library, or None if the value is no array."""
    memory: Memory | None
    if isinstance(value, np.ndarray):
        memory = _from_numpy(value)
    elif is_tensor(value):
        memory = _from_torch(value)
    else:
        memory = _from_buffer(value) or (_from_dlpack(value) if hasattr(value, "__dlpack__") else None)
    if memory is not None and memory.nbytes and memory.address % memory.dtype.itemsize:
        raise Unusable(f"is not aligned to its {memory.dtype.itemsize}-byte elements: pass a copy of it")
    return memory

"""What the host side does with NumPy arrays and torch tensors alike. torch is used only if the caller imported it."""

from __future__ import annotations

import functools
import math
import sys
import types
from collections.abc import Callable, Container, Iterable, Sequence
from typing import Any

import numpy as np

from .. import _allocations
from ..ir import dtypes
from ..runtime import precompile
from ..runtime.binding.arrays import Unusable, announce_write, has_tangent, is_tensor, tensor_span
from ..runtime.streams import Stream
from .specs import TensorSpec
from .status import OperatorError

_CACHE_LINE = 64


def adopt(value: Any, name: str) -> Any:
    """`value` as a NumPy array or a torch CPU tensor that shares its memory. Raises `ValueError`."""
    if type(value) is np.ndarray:
        return value
    if is_tensor(value):
        torch = sys.modules["torch"]
        if not value.is_cpu or value.layout is not torch.strided:
            raise ValueError(f"{name} is a {value.layout} tensor on {value.device}: pass a dense CPU tensor")
        if value.is_nested:
            raise ValueError(f"{name} is a nested tensor: pass a dense CPU tensor")
        if value.requires_grad and torch.is_grad_enabled():
            raise ValueError(
                f"{name} requires grad, which a direct call would lose: pass {name}.detach(), or call "
                "the operator through pyasc.torch.register(..., backward=...)"
            )
        if has_tangent(value):
            raise ValueError(f"{name} has a forward-mode tangent, which the call would lose: pass {name}.detach()")
        _span(value, name)
        return value
    if isinstance(value, (np.ndarray, np.generic)):
        return np.asarray(value)
    try:
        return np.from_dlpack(value) if hasattr(value, "__dlpack__") else np.asarray(memoryview(value))
    except (TypeError, BufferError, RuntimeError):
        raise ValueError(f"{name} must be a NumPy array or a torch CPU tensor, not {type(value).__name__}") from None


def spec_of(array: Any, name: str) -> TensorSpec:
    dtype = array.dtype
    found = dtypes.find(dtype.newbyteorder("=") if isinstance(dtype, np.dtype) and not dtype.isnative else dtype)
    if found is None or found.bits < 8:
        raise ValueError(f"{name} has the dtype {dtype}, which kernels do not support")
    return TensorSpec(array.shape, found)


def _span(array: Any, name: str = "a tensor") -> tuple[int, int]:
    """The range of addresses that an adopted array's elements lie in."""
    if not isinstance(array, np.ndarray):
        try:
            return tensor_span(array)
        except Unusable as problem:
            raise ValueError(f"{name} {problem}") from None
    start = array.ctypes.data
    if array.flags.c_contiguous:
        return start, start + array.nbytes
    reaches = [(length - 1) * stride for length, stride in zip(array.shape, array.strides, strict=True)]
    return start + sum(min(0, n) for n in reaches), start + sum(max(0, n) for n in reaches) + array.itemsize


def is_negated(array: Any) -> bool:
    """Whether it is a torch tensor whose values are minus what its memory holds, as `z.conj().imag` is."""
    return not isinstance(array, np.ndarray) and array.is_neg()


def _memory_of(array: Any) -> np.ndarray[Any, Any]:
    """A NumPy view of an adopted array's memory. `Tensor.numpy()` would forbid resizing the tensor for good."""
    if isinstance(array, np.ndarray):
        return array
    dtype = found.dtype if (found := dtypes.find(array.dtype)) else np.dtype(f"V{array.element_size()}")
    if not array.numel():
        return np.empty(array.shape, dtype)
    interface = {
        "version": 3,
        "data": (_span(array)[0], False),
        "shape": tuple(array.shape),
        "strides": tuple(stride * dtype.itemsize for stride in array.stride()),
        "typestr": f"|V{dtype.itemsize}",
    }
    return np.asarray(types.SimpleNamespace(__array_interface__=interface, owner=array.untyped_storage())).view(dtype)


def as_numpy(array: Any) -> np.ndarray[Any, Any]:
    """An adopted array's values: a view unless it `is_negated`, which is valid until the tensor is resized."""
    return -_memory_of(array) if is_negated(array) else _memory_of(array)


def held(array: Any) -> Any:
    """What queued host code keeps in place of an array: a tensor can be given another storage meanwhile."""
    return array.detach() if is_tensor(array) else array


def is_packed(array: Any) -> bool:
    """Whether a kernel can take the array as it is."""
    if isinstance(array, np.ndarray):
        return array.flags.c_contiguous and array.flags.aligned and array.dtype.isnative
    return array.is_contiguous() and not array.is_neg()


def is_transposed(value: Any) -> bool:
    """Whether it is a view with the last two axes swapped, as `w.T` is."""
    if isinstance(value, np.ndarray):
        return not value.flags.c_contiguous and value.strides[-2:-1] == (value.itemsize,)
    try:
        return is_tensor(value) and not value.is_contiguous() and value.stride()[-2:-1] == (1,)
    except RuntimeError:  # it is sparse or nested, which the call will refuse
        return False


def transposed_at(values: Sequence[Any], positions: Container[int]) -> tuple[Any, ...]:
    """With views that swap the last two axes in place of those at the positions."""
    return tuple(x.swapaxes(-1, -2) if position in positions else x for position, x in enumerate(values))


def require_writable(array: Any, name: str) -> None:
    if isinstance(array, np.ndarray) and not array.flags.writeable:
        raise ValueError(f"{name} is read-only, but it is an output: pass a writable array")
    strides = array.strides if isinstance(array, np.ndarray) else array.stride()
    if 0 not in array.shape and any(stride == 0 and n > 1 for n, stride in zip(array.shape, strides, strict=True)):
        raise ValueError(f"{name} is a broadcast view, whose elements share memory, but it is an output: pass a copy")


def adopt_as(value: Any, wanted: TensorSpec | None, name: str, writable: bool = True) -> Any:
    array = adopt(value, name)
    if spec_of(array, name) != wanted:
        raise ValueError(f"{name} must be {wanted}, not {spec_of(array, name)}")
    if writable:
        require_writable(array, name)
    return array


def overlaps_any(array: Any, others: Iterable[Any]) -> bool:
    """Whether an array's range of addresses meets that of another. Absent tensors are skipped."""
    present = [other for other in others if other is not None]
    if type(array) is np.ndarray and all(type(other) is np.ndarray for other in present):
        return any(np.may_share_memory(array, other) for other in present)
    start, stop = _span(array)
    return any(max(start, first) < min(stop, last) for first, last in map(_span, present))


def overlapping(tensors: Sequence[Any], indices: Sequence[int]) -> set[int]:
    """Those of the indices whose tensors meet any other. Long lists are sorted, rather than compared in pairs."""
    if len(indices) <= 2:
        return {i for i in indices if overlaps_any(tensors[i], [*tensors[:i], *tensors[i + 1 :]])}
    spans = sorted((*_span(tensor), index) for index, tensor in enumerate(tensors) if tensor is not None)
    found, reach, furthest = set(), 0, 0
    for start, stop, index in spans:
        if start < min(stop, reach):
            found |= {index, furthest}
        if stop > reach:
            reach, furthest = stop, index
    return found.intersection(indices)


def allocator(spec: TensorSpec, torch_tensor: bool = False) -> Callable[[], Any]:
    """A function that makes uninitialised tensors."""
    if not torch_tensor:
        return functools.partial(np.empty, spec.shape, spec.dtype.dtype)
    torch = sys.modules["torch"]
    dtype = getattr(torch, spec.dtype.name)
    # `empty_like` has the least to parse, and its model needs no memory: a broadcast one gives a contiguous result.
    model = torch.empty((), dtype=dtype, device="cpu").expand(spec.shape)
    return functools.partial(torch.empty_like, model)


def start_unwritten(tensor: Any, stream: Any = None, is_workspace: bool = False) -> None:
    """Tells the simulator that a packed tensor's contents mean nothing. For use while `_switches.simulations` is on."""
    if math.prod(tensor.shape):
        in_order(stream, lambda: _allocations.add(as_numpy(tensor).reshape(-1).view(np.uint8), tensor, is_workspace))


def aligned_bytes(count: int) -> np.ndarray[Any, Any]:
    """Uninitialised memory that starts on a cache line, so that vector loads do not straddle two."""
    memory = np.empty(count + _CACHE_LINE, np.uint8)
    return memory[-memory.ctypes.data % _CACHE_LINE :][:count]


def carve(memory: np.ndarray[Any, Any], offset: int, spec: TensorSpec) -> np.ndarray[Any, Any]:
    """The tensor that lies `offset` bytes into a flat uint8 array."""
    return memory[offset : offset + spec.nbytes].view(spec.dtype.dtype).reshape(spec.shape)


def in_order(stream: Any, function: Callable[..., object], *args: Any, **kwargs: Any) -> None:
    """Calls a host function after the work already on `stream`, or now if that is None."""
    if precompile.collected.get() is not None:
        return
    if stream is None:
        function(*args, **kwargs)
    elif isinstance(stream, Stream):
        stream._call(functools.partial(function, *args, **kwargs))
    else:
        raise OperatorError(f"the stream must be a pyasc.Stream or None, not {stream!r}")


def _copy(destination: Any, source: Any) -> None:
    if is_negated(destination) == is_negated(source):
        np.copyto(_memory_of(destination), _memory_of(source))
    else:
        np.negative(_memory_of(source), out=_memory_of(destination))


def copy(destination: Any, source: Any, stream: Any) -> None:
    in_order(stream, _copy, held(destination), held(source))
    announce_write(destination)

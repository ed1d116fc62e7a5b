"""What the host side does with NumPy arrays and torch tensors alike. torch is used only if the caller imported it."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ..ir import dtypes
from ..runtime import rehearsal
from ..runtime.arrays import is_tensor
from ..runtime.streams import Stream
from .specs import TensorSpec
from .status import OperatorError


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
        return value.resolve_neg()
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


def as_numpy(array: Any) -> np.ndarray[Any, Any]:
    """A NumPy view of an adopted array."""
    if isinstance(array, np.ndarray):
        return array
    torch, array = sys.modules["torch"], array.detach()
    if array.dtype is torch.bfloat16:
        return array.view(torch.int16).numpy().view(dtypes.bfloat16.dtype)
    return array.numpy()


def is_packed(array: Any) -> bool:
    """Whether a kernel can take the array as it is."""
    if isinstance(array, np.ndarray):
        return array.flags.c_contiguous and array.flags.aligned and array.dtype.isnative
    return array.is_contiguous()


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
    view = as_numpy(array)
    return any(other is not None and np.may_share_memory(view, as_numpy(other)) for other in others)


def allocator(spec: TensorSpec, torch_tensor: bool = False) -> Callable[[], Any]:
    """A function that makes uninitialised tensors."""
    if not torch_tensor:
        return functools.partial(np.empty, spec.shape, spec.dtype.dtype)
    torch = sys.modules["torch"]
    dtype = getattr(torch, spec.dtype.name)
    # `empty_like` has the least to parse, and its model needs no memory: a broadcast one gives a contiguous result.
    model = torch.empty((), dtype=dtype, device="cpu").expand(spec.shape)
    return functools.partial(torch.empty_like, model)


def carve(memory: np.ndarray[Any, Any], offset: int, spec: TensorSpec) -> np.ndarray[Any, Any]:
    """The tensor that lies `offset` bytes into a flat uint8 array."""
    return memory[offset : offset + spec.nbytes].view(spec.dtype.dtype).reshape(spec.shape)


def in_order(stream: Any, function: Callable[..., object], *args: Any, **kwargs: Any) -> None:
    """Calls a host function after the work already on `stream`, or now if that is None."""
    if rehearsal.collected.get() is not None:
        return
    if stream is None:
        function(*args, **kwargs)
    elif isinstance(stream, Stream):
        stream._call(functools.partial(function, *args, **kwargs))
    else:
        raise OperatorError(f"the stream must be a pyasc.Stream or None, not {stream!r}")


def copy(destination: Any, source: Any, stream: Any) -> None:
    in_order(stream, np.copyto, as_numpy(destination), as_numpy(source))

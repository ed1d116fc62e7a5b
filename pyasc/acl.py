"""A thin AscendCL runtime for ported host programs: `aclrtMemcpyAsync` is `memcpy_async`, and so on.

Device memory is a NumPy array. Results are returned rather than passed out, and a failure raises `AclError`.
"""

from __future__ import annotations

import enum
import operator
import sys
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from . import _allocations
from .chip.table import BLOCK_BYTES, GM_PADDING_BYTES
from .errors import Error, Frame
from .ir import dtypes
from .operators import arrays
from .operators.specs import TensorSpec, is_integer
from .runtime.binding.arrays import announce_write
from .runtime.streams import Event, Stream, synchronize

_INVALID_ARGUMENT, _REPEATED_INIT = 100000, 100002
_ALIGNMENT = 64
_blocks: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
_initialized = False


class AclError(Error):
    """A runtime call that failed. `status` is AscendCL's code."""

    def __init__(self, message: str, status: int = _INVALID_ARGUMENT) -> None:
        super().__init__(message)
        self.status = status


class MallocPolicy(enum.IntEnum):
    HUGE_FIRST, HUGE_ONLY, NORMAL_ONLY = range(3)


class MemcpyKind(enum.IntEnum):
    HOST_TO_HOST, HOST_TO_DEVICE, DEVICE_TO_HOST, DEVICE_TO_DEVICE, DEFAULT = range(5)


def _require(condition: object, message: str) -> None:
    if not condition:
        raise AclError(message)


def init(config_path: str | None = None) -> None:
    """Optional. As on the device, a second call without `finalize` is an error. The configuration is not read."""
    global _initialized
    if _initialized:
        raise AclError("init was already called: call finalize first", _REPEATED_INIT)
    _initialized = True


def finalize() -> None:
    """Waits for all work."""
    global _initialized
    _initialized = False
    synchronize()


def get_device_count() -> int:
    return 1


def get_device() -> int:
    return 0


def set_device(device: int) -> None:
    _require(device == 0, f"there is no device {device!r}: the one simulated device is 0")


def reset_device(device: int) -> None:
    """Waits for all work."""
    set_device(device)
    synchronize()


def malloc(size: int, policy: int = MallocPolicy.HUGE_FIRST, *, dtype: Any = dtypes.uint8) -> np.ndarray[Any, Any]:
    """`size` unwritten bytes, 64-byte aligned and padded as on the device, as a flat array."""
    _require(is_integer(size) and size > 0, f"the size must be a positive number of bytes, not {size!r}")
    _require(policy in tuple(MallocPolicy), f"{policy!r} is not a MallocPolicy")
    found = dtypes.find(dtype)
    if found is None or found.bits < 8 or size % found.itemsize:
        raise AclError(f"{size} bytes cannot be divided into elements of {dtype!r}")
    size = operator.index(size)
    block = np.empty(-(-size // BLOCK_BYTES) * BLOCK_BYTES + GM_PADDING_BYTES + _ALIGNMENT, np.uint8)
    memory = arrays.carve(block, -block.ctypes.data % _ALIGNMENT, TensorSpec(size // found.itemsize, found))
    _blocks[memory.ctypes.data] = block
    _allocations.add(block, block)
    return memory


def free(memory: np.ndarray[Any, Any]) -> None:
    """Ends an allocation. The bytes go back to the system once no array or queued launch refers to them."""
    _require(
        isinstance(memory, np.ndarray) and _blocks.pop(memory.ctypes.data, None) is not None,
        "this is not the start of memory from malloc, or it was already freed",
    )
    caller = sys._getframe(1)
    for allocation in _allocations.find(memory):
        allocation.freed_at = Frame(caller.f_code.co_filename, caller.f_lineno, caller.f_code.co_name)


malloc_host, free_host = malloc, free


def GmAlloc(size: int, dtype: Any = dtypes.uint8) -> np.ndarray[Any, Any]:
    """The `malloc` of Ascend C's CPU debugging."""
    return malloc(size, dtype=dtype)


GmFree = free


def ICPU_RUN_KF(kernel: Any, num_blocks: int, /, *args: Any, **kwargs: Any) -> None:
    """Runs a kernel to its end, with no stream. A tiling key is an argument like any other."""
    kernel[num_blocks](*args, **kwargs)


def _bytes(memory: Any, name: str, count: int, limit: int | None = None) -> np.ndarray[Any, Any]:
    """The first `count` bytes of a source, or of a destination that the caller says has `limit` bytes."""
    try:
        adopted = arrays.adopt(memory, name)
    except ValueError as error:
        raise AclError(str(error)) from None
    _require(limit is None or not arrays.is_negated(adopted), f"{name} is negated lazily: pass {name}.resolve_neg()")
    array = arrays.as_numpy(adopted)
    _require(array.flags.c_contiguous, f"{name} must be contiguous")
    _require(is_integer(count) and 0 <= count <= array.nbytes, f"{name} has {array.nbytes} bytes; count is {count!r}")
    if limit is not None:
        _require(array.flags.writeable, f"{name} is read-only")
        _require(is_integer(limit) and count <= limit, f"count, {count}, exceeds the size given for {name}, {limit!r}")
    return array.reshape(-1).view(np.uint8)[:count]


def _write(stream: Stream | None, write: Callable[..., object], *operands: tuple[Any, ...]) -> None:
    """Calls `write` in stream order with the `_bytes` of each operand, of which the first is the destination."""
    for operand in operands:
        _bytes(*operand)
    # The bytes are found again when its turn comes, as torch may have moved a tensor's memory by then.
    kept = [(arrays.held(memory), *rest) for memory, *rest in operands]
    arrays.in_order(_stream(stream), lambda: write(*[_bytes(*operand) for operand in kept]))
    announce_write(operands[0][0])


def _stream(stream: Stream | None) -> Stream | None:
    _require(stream is None or isinstance(stream, Stream), f"expected a stream or None, not {stream!r}")
    return stream


def memcpy_async(
    dst: Any, dest_max: int, src: Any, count: int, kind: int = MemcpyKind.DEFAULT, stream: Stream | None = None
) -> None:
    """Copies `count` bytes in stream order. The default stream, None, runs everything at once."""
    _require(kind in tuple(MemcpyKind), f"{kind!r} is not a MemcpyKind")
    _write(stream, np.copyto, (dst, "dst", count, dest_max), (src, "src", count))


def memcpy(dst: Any, dest_max: int, src: Any, count: int, kind: int = MemcpyKind.DEFAULT) -> None:
    """Copies `count` bytes now. As on the device, it does not wait for any stream."""
    memcpy_async(dst, dest_max, src, count, kind)


def memset_async(dst: Any, max_count: int, value: int, count: int, stream: Stream | None = None) -> None:
    """Sets `count` bytes to the low byte of `value`, in stream order."""
    _require(is_integer(value), f"the value must be an integer, not {value!r}")
    _write(stream, operator.methodcaller("fill", int(value) & 0xFF), (dst, "dst", count, max_count))


def memset(dst: Any, max_count: int, value: int, count: int) -> None:
    memset_async(dst, max_count, value, count)


def create_stream() -> Stream:
    return Stream()


def synchronize_stream(stream: Stream | None) -> None:
    """Waits for the stream, and raises its kernels' first fault."""
    if (checked := _stream(stream)) is not None:
        checked.synchronize()


destroy_stream, synchronize_device = synchronize_stream, synchronize


def create_event() -> Event:
    return Event()


def record_event(event: Event, stream: Stream | None = None) -> None:
    (_stream(stream) or Stream()).record_event(event)


def stream_wait_event(stream: Stream | None, event: Event) -> None:
    if (checked := _stream(stream)) is None:
        synchronize_event(event)
    else:
        checked.wait_event(event)


def synchronize_event(event: Event) -> None:
    _require(isinstance(event, Event), f"expected an event, not {event!r}")
    event.synchronize()


def event_elapsed_time(start: Event, end: Event) -> float:
    """Milliseconds between two recorded events."""
    synchronize_event(start)
    return start.elapsed_time(end)


def destroy_event(event: Event) -> None:
    """Events need no clean-up, so this only checks its argument."""
    _require(isinstance(event, Event), f"expected an event, not {event!r}")


__all__ = [name for name, it in list(globals().items()) if name[0] != "_" and getattr(it, "__module__", "") == __name__]
__all__.append("synchronize_device")
__dir__ = __all__.copy  # so that completion offers no imported helper

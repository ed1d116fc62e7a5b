"""UB allocation: `TPipe` hands out buffers, and `TBuf` is one of them.

Notes: ("buffers", kind such as "TQue(VECIN)", first byte, bytes of each, how many) for an allocation, and ("reset",)
when all pending free events are waited for and every event id is released.
"""
from __future__ import annotations

from typing import Any

from ...errors import CompileError
from ...ir import ops
from ...ir.dtypes import as_dtype
from ...ir.expr import Scalar
from ...ir.memory import UB, Span
from ...platforms import BLOCK_BYTES, UB_BYTES
from .. import checks, state
from ..builder import Mutable, Register, current, instruction, note, require
from ..cores import flags
from ..enums import HardEvent, TPosition
from ..tensors import LocalTensor, ShapeInfo, local_tensor, ub_position, zone_of

MAX_BUFFERS = 64
PIPE = Register("pipe", None)
_NEXT_BUFFER = Register("next_buffer", 0)  # numbers every buffer, so that a queue can tell its own tensors


class Buffers(Mutable):
    """`_count` adjacent buffers of `_size` bytes, from `_start`. There are none before `InitBuffer`."""

    def __init__(self, position: TPosition) -> None:
        self._position = position
        self._start = self._size = self._count = self._first = 0
        self._zones: frozenset[Any] = frozenset()

    def _assign(self, start: Scalar, size: Scalar, count: Scalar) -> None:
        self._start, self._size, self._count, self._first = start, size, count, _NEXT_BUFFER.get()
        self._zones = zone_of(start, start + count * size)
        _NEXT_BUFFER.set(self._first + count)
        note("buffers", f"{type(self).__name__}({self._position.name})", start, size, count)

    def _require_buffers(self) -> None:
        require(self._count > 0, "queue-misuse",
                f"this {type(self).__name__} has no memory: call pipe.InitBuffer on it first")

    def _span(self, slot: Scalar) -> Span:
        lower = self._start + slot * self._size
        return Span(UB, lower, lower, lower + self._size, 0, self._zones)

    def _tensor(self, slot: Scalar, dtype: Any) -> LocalTensor:
        return local_tensor(self._span(slot), as_dtype(dtype), self._size, self._position, self._first + slot)


class TBuf(Buffers):
    """One buffer with no events, for temporaries. It keeps its contents."""

    def __init__(self, pos: TPosition = TPosition.VECCALC) -> None:
        super().__init__(ub_position(pos))

    @instruction()
    def Get(self, dtype: Any, len: Scalar | None = None, shape: Any = None) -> LocalTensor:
        """The buffer as a tensor: all of it, or `len` elements."""
        self._require_buffers()
        tensor = self._tensor(0, dtype) if len is None else self.GetWithOffset(len, 0, dtype)
        if shape is not None:
            tensor.SetShapeInfo(shape if isinstance(shape, ShapeInfo) else ShapeInfo(shape))
        return tensor

    @instruction()
    def GetWithOffset(self, size: Scalar, buf_offset: Scalar, dtype: Any) -> LocalTensor:
        """`size` elements from byte `buf_offset` of the buffer, a multiple of 32."""
        self._require_buffers()
        tensor, offset = self._tensor(0, dtype), checks.field(buf_offset, "buf_offset", 2**32 - 1)
        tensor.SetSize(size)
        require(offset % BLOCK_BYTES == 0, "ub-misaligned", "buf_offset is {}, but must be a multiple of 32", offset)
        require(offset + tensor.GetLength() <= self._size, "ub-out-of-bounds",
                "{} bytes from byte {} do not fit in this TBuf of {} bytes", tensor.GetLength(), offset, self._size,
                device_goes_on=True)
        return tensor._with(_span=tensor._span.moved(offset))

    def AllocTensor(self, dtype: Any) -> LocalTensor:
        """The same as `Get`."""
        return self.Get(dtype)

    def FreeTensor(self, tensor: LocalTensor) -> None:
        """Does nothing: a TBuf's tensor needs no freeing."""


class Allocator(Mutable):
    """Hands out the bytes from `_top` to `_limit`, in order."""

    _top: Scalar
    _limit: Scalar
    _buffers: Scalar
    _max_buffers = MAX_BUFFERS

    def _take(self, length: Any, count: Scalar = 1) -> tuple[Scalar, Scalar]:
        """The start and the size of `count` pieces of `length` bytes, rounded up."""
        length = checks.field(length, "len")
        size = BLOCK_BYTES * -(-ops.clamp(length, 0, 2 * UB_BYTES) // BLOCK_BYTES)
        start = self._top
        require(start + count * size <= self._limit, "ub-capacity",
                f"{{}} x {{}} bytes do not fit: this {type(self).__name__} has {{}} bytes left, of UB's {UB_BYTES}. "
                "Use smaller tiles or fewer buffers", count, length, self._limit - start)
        self._top = start + count * size
        return start, size

    @instruction()
    def InitBuffer(self, que: Any = None, num: Scalar | None = None, len: Scalar | None = None, *, buf: Any = None
                   ) -> None:
        """`InitBuffer(que, num, len)` gives a queue `num` buffers of `len` bytes, and `InitBuffer(buf, len)` gives a
        TBuf its one. Lengths are rounded up to 32 bytes."""
        target = buf if que is None else que
        if not isinstance(target, Buffers):
            raise CompileError(f"InitBuffer takes a TQue, a TQueBind or a TBuf, not {checks.describe(target)}")
        if isinstance(target, TBuf) != (num is None or len is None) or (num is None and len is None):
            raise CompileError("call InitBuffer(que, num, len) for a queue, and InitBuffer(buf, len) for a TBuf")
        if isinstance(target, TBuf):
            num, len = 1, num if len is None else len
        count = ops.clamp(checks.field(num, "num", MAX_BUFFERS, low=1), 1, MAX_BUFFERS)
        start, size = self._take(len, count)
        self._buffers += count
        require(self._buffers <= self._max_buffers, "ub-capacity",
                f"this {type(self).__name__} would have {{}} buffers, but can hold {self._max_buffers}", self._buffers)
        target._assign(start, size, count)


class TPipe(Allocator):
    """The core's UB allocator and event pool. Buffers lie next to each other in `InitBuffer` order."""

    def __init__(self) -> None:
        self.Init()
        PIPE.set(self)

    @instruction()
    def Init(self) -> None:
        """Forgets all buffers and event ids, and turns atomics and masks off."""
        self._top, self._limit, self._buffers = 0, UB_BYTES, 0
        state.reset_modes()
        flags.release_all_ids()

    @instruction()
    def Reset(self) -> None:
        """Waits for freed buffers, then starts allocating from the bottom of UB again. Contents stay."""
        note("reset")
        self.Init()

    @instruction()
    def Destroy(self) -> None:
        """Waits for all pipes."""
        note("reset")
        note("barrier", "ALL")

    @instruction()
    def FetchEventID(self, event: HardEvent = HardEvent.V_S) -> Scalar:
        """The lowest free id of the event, without reserving it."""
        return flags.lowest_free_id(event)

    @instruction()
    def AllocEventID(self, event: HardEvent = HardEvent.V_S) -> Scalar:
        """Reserves the lowest free id of the event."""
        return flags.reserve_id(event)

    @instruction()
    def ReleaseEventID(self, id: Scalar, event: HardEvent = HardEvent.V_S) -> None:
        """Gives back an id from `AllocEventID`."""
        flags.release_id(*((id, event) if isinstance(id, HardEvent) else (event, id)))


def _existing(pipe: TPipe | None) -> TPipe:
    if pipe is None:
        raise CompileError("there is no TPipe yet: create one with pyasc.TPipe() first")
    return pipe


@instruction()
def GetTPipePtr() -> TPipe:
    """The core's `TPipe`."""
    return current().call(_existing, PIPE.get())

"""Allocation: `TPipe` hands out buffers, and `TBuf` is one of them."""

from __future__ import annotations

from typing import Any

from ...chip.platforms import get_platform
from ...chip.table import BLOCK_BYTES, CUBE_MEMORIES, L1, MEMORY_AT, Space
from ...errors import CompileError
from ...ir import events, ops
from ...ir.dtypes import as_dtype
from ...ir.expr import Scalar, same
from ...ir.memory import UB, Span
from .. import checks, kinds
from ..builder import Mutable, Register, current, instruction, note, require
from ..cores import flags, system
from ..enums import HardEvent, TPosition
from ..tensors import LocalTensor, ShapeInfo, local_position, local_tensor, zone_of

MAX_BUFFERS, MAX_POOL_BUFFERS = 64, 16
PIPE = Register("pipe", None)
DECLARED_TOP = Register("declared_top", 0)  # the end of the arrays that were declared with a run-time place
_OWN_FLAGS = 3  # on a cube core, a TPipe keeps so many ids of M_MTE1 set
_NEXT_BUFFER = Register("next_buffer", 0)  # numbers every buffer, so that a queue can tell its own tensors
_FIRST_LIVE = Register("first_live_buffer", 0)  # those before it went with a TPipe.Reset


class Buffers(Mutable):
    """`_count` adjacent buffers of `_size` bytes, from `_start`, unless `_places` gives each one's start and size.
    There are none before `InitBuffer`."""

    _places: tuple[tuple[Scalar, Scalar], ...] = ()

    def __init__(self, position: TPosition) -> None:
        self._position, self._memory = position, MEMORY_AT[position]
        self._start = self._size = self._count = self._first = 0
        self._zones: frozenset[Any] = frozenset()

    def _assign(self, *groups: tuple[Scalar, Scalar, Scalar]) -> None:
        """Takes one group of adjacent buffers (start, size, count), or several groups of one."""
        self._start, self._size, _ = groups[0]
        self._count, self._first = sum(count for _, _, count in groups), _NEXT_BUFFER.get()
        if len(groups) > 1 or self._places:
            self._places = tuple(group[:2] for group in groups if len(groups) > 1)
        self._zones = frozenset().union(
            *[zone_of(start, start + count * size, self._memory) for start, size, count in groups]
        )
        _NEXT_BUFFER.set(self._first + self._count)
        for group in groups:
            note(events.Allocation(f"{type(self).__name__}({self._position.name})", *group, self._memory))

    def _require_buffers(self) -> None:
        require(
            self._count > 0,
            "queue-misuse",
            f"this {type(self).__name__} has no memory: call pipe.InitBuffer on it first",
        )

    def _require_live(self) -> None:
        require(
            self._first - _FIRST_LIVE.get() >= 0,
            "queue-misuse",
            "pipe.Reset() took this queue's buffers: call InitBuffer on it again",
            device_goes_on=True,
        )

    def _span(self, slot: Scalar) -> Span:
        lower, size = self._start + slot * self._size, self._size
        for place, (start, length) in enumerate(self._places):
            lower, size = ops.select(slot == place, start, lower), ops.select(slot == place, length, size)
        return Span(self._memory, lower, lower, lower + size, 0, self._zones)

    def _tensor(self, slot: Scalar, dtype: Any) -> LocalTensor:
        span = self._span(slot)
        return local_tensor(span, as_dtype(dtype), span.upper - span.lower, self._position, self._first + slot)


class TBuf(Buffers):
    """One buffer with no events, for temporaries. It keeps its contents."""

    def __init__(self, pos: TPosition = TPosition.VECCALC) -> None:
        super().__init__(local_position(pos))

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
        faults = self._memory.faults
        require(offset % BLOCK_BYTES == 0, faults.misaligned, "buf_offset is {}, but must be a multiple of 32", offset)
        require(
            offset + tensor.GetLength() <= self._size,
            faults.bounds,
            "{} bytes from byte {} do not fit in this TBuf of {} bytes",
            tensor.GetLength(),
            offset,
            self._size,
            device_goes_on=True,
        )
        return tensor._with(_span=tensor._span.moved(offset))

    def AllocTensor(self, dtype: Any) -> LocalTensor:
        """The same as `Get`."""
        return self.Get(dtype)

    def FreeTensor(self, tensor: LocalTensor) -> None:
        """Does nothing: a TBuf's tensor needs no freeing."""


def rounded_size(length: Any) -> Scalar:
    """A buffer's bytes in whole blocks. One that is far too long only stays too long."""
    return BLOCK_BYTES * -(-ops.clamp(checks.field(length, "len"), 0, 2 * L1.nbytes) // BLOCK_BYTES)


def _addressed(place: Any, memory: Space) -> tuple[Scalar, Scalar, Scalar]:
    if not isinstance(place, tuple | list) or len(place) != 2:
        raise CompileError(f"InitBuffer: each buffer must be a pair (address, length), not {checks.describe(place)}")
    start, size = checks.field(place[0], "a buffer's address", memory.nbytes), rounded_size(place[1])
    message = "a buffer's address is {}, but must be a multiple of 32"
    require(start % BLOCK_BYTES == 0, memory.faults.misaligned, message, start)
    message = f"{{}} bytes at address {{}} do not fit in {memory}'s {memory.nbytes}"
    require(start + size <= memory.nbytes, memory.faults.capacity, message, place[1], start)
    return start, size, 1


class Allocator(Mutable):
    """Hands out the bytes of a memory in order."""

    _buffers: Scalar
    _max_buffers = MAX_BUFFERS

    def _free(self, memory: Space) -> tuple[Scalar, Scalar]:
        """Where its free bytes start and end."""
        raise NotImplementedError

    def _fill_to(self, memory: Space, top: Scalar) -> None:
        raise NotImplementedError

    def _take(self, memory: Space, length: Any, count: Scalar = 1) -> tuple[Scalar, Scalar]:
        """The start and the size of `count` pieces of `length` bytes, rounded up."""
        (start, limit), size = self._free(memory), rounded_size(length)
        require(
            start + count * size <= limit,
            memory.faults.capacity,
            f"{{}} x {{}} bytes do not fit: this {type(self).__name__} has {{}} bytes left, of {memory}'s "
            f"{memory.nbytes}. Use smaller tiles or fewer buffers",
            count,
            length,
            limit - start,
        )
        self._fill_to(memory, start + count * size)
        return start, size

    @instruction()
    def InitBuffer(self, que: Any = None, num: Any = None, len: Any = None, *places: Any, buf: Any = None) -> None:
        """`InitBuffer(que, num, len)` gives a queue `num` buffers of `len` bytes, and `InitBuffer(buf, len)` gives a
        TBuf its one. Lengths are rounded up to 32 bytes. `InitBuffer(que, (address, len), ...)` puts each buffer at
        an address of your own, and reserves nothing."""
        target = buf if que is None else que
        if not isinstance(target, Buffers):
            raise CompileError(f"InitBuffer takes a TQue, a TQueBind or a TBuf, not {checks.describe(target)}")
        is_single = num is None or len is None
        if isinstance(num, tuple | list) and (is_single or not isinstance(target, TBuf)):
            groups = [_addressed(place, target._memory) for place in (num, len, *places) if place is not None]
        elif isinstance(target, TBuf) != is_single or (num is None and len is None) or places:
            raise CompileError("call InitBuffer(que, num, len) for a queue, and InitBuffer(buf, len) for a TBuf")
        else:
            count = 1 if is_single else ops.clamp(checks.field(num, "num", MAX_BUFFERS, low=1), 1, MAX_BUFFERS)
            groups = [(*self._take(target._memory, num if len is None else len, count), count)]
        target._assign(*groups)
        self._adopt(target)

    def _adopt(self, target: Buffers) -> None:
        self._buffers += target._count
        require(
            self._buffers <= self._max_buffers,
            target._memory.faults.capacity,
            f"this {type(self).__name__} would have {{}} buffers, but can hold {self._max_buffers}",
            self._buffers,
        )

    @instruction()
    def InitBufPool(self, buf_pool: TBufPool, len: Scalar = 0, share_buf: TBufPool | None = None) -> None:
        """Gives a pool `len` bytes. With `share_buf`, it lies over all of that pool instead, which `len` must fit."""
        memory = checks.expect(buf_pool, TBufPool, "buf_pool")._memory
        if share_buf is None:
            start, size = self._take(memory, len)
        else:
            start = checks.expect(share_buf, TBufPool, "share_buf")._base
            size = share_buf._limit - start
            share_buf._free(memory)
            message = "{} bytes do not fit in the shared pool's {}"
            require(rounded_size(len) <= size, memory.faults.capacity, message, len, size)
        buf_pool._base, buf_pool._limit = start, start + size
        buf_pool._rewind()


class TBufPool(Allocator):
    """A part of a memory with its own allocator, for up to `buf_id_size` buffers. Pools may share bytes in turn."""

    def __init__(self, pos: TPosition = TPosition.VECCALC, buf_id_size: int = 4) -> None:
        self._memory = MEMORY_AT[local_position(pos)]
        self._max_buffers = checks.constant(checks.field(buf_id_size, "buf_id_size", MAX_POOL_BUFFERS), "buf_id_size")
        self._base = self._limit = 0
        self._first = self._end = 0  # the numbers of its latest buffers lie between these
        self._rewind()

    def _rewind(self) -> None:
        self._top, self._buffers = self._base, 0

    def _free(self, memory: Space) -> tuple[Scalar, Scalar]:
        if memory is not self._memory:
            raise CompileError(f"this TBufPool is in {self._memory}, so it has no bytes of {memory}: use another pool")
        return self._top, self._limit

    def _fill_to(self, memory: Space, top: Scalar) -> None:
        self._top = top

    def _take(self, memory: Space, length: Any, count: Scalar = 1) -> tuple[Scalar, Scalar]:
        require(
            ops.or_(self._limit > 0, rounded_size(length) == 0),
            "queue-misuse",
            "this TBufPool has no memory: call InitBufPool on it first",
        )
        return super()._take(memory, length, count)

    def _adopt(self, target: Buffers) -> None:
        self._first = ops.select(self._buffers == 0, target._first, self._first)
        self._end = target._first + target._count
        super()._adopt(target)

    @instruction()
    def Reset(self) -> None:
        """Waits for the pool's freed buffers, as it must before another pool uses its bytes, and starts allocating from
        its beginning again. Its buffers stay usable."""
        note(events.Reclaim(self._first, self._end))
        self._rewind()


def _above_declared(top: Scalar) -> Scalar:
    floor = ops.maximum(DECLARED_TOP.get(), current().declared.end)
    return top if same(floor, 0) else ops.maximum(top, floor)


class TPipe(Allocator):
    """The core's allocator and event pool. In each memory, buffers lie next to each other in `InitBuffer` order."""

    _tops: tuple[Scalar, ...]  # of the cube core's memories, as `_top` is of UB

    def __init__(self) -> None:
        self.Init()
        PIPE.set(self)

    def _free(self, memory: Space) -> tuple[Scalar, Scalar]:
        return _above_declared(self._top) if memory is UB else self._tops[CUBE_MEMORIES.index(memory)], memory.nbytes

    def _fill_to(self, memory: Space, top: Scalar) -> None:
        if memory is UB:
            self._top = top
        else:
            self._tops = tuple(
                top if other is memory else old for other, old in zip(CUBE_MEMORIES, self._tops, strict=True)
            )

    @instruction()
    def Init(self) -> None:
        """Forgets all buffers and event ids, and turns atomics and masks off. On a cube core it takes and sets ids 0
        to 2 of M_MTE1."""
        self._top, self._tops, self._buffers = 0, (0,) * len(CUBE_MEMORIES), 0
        system.InitSocState()
        flags.release_all_ids()
        for _ in range(_OWN_FLAGS * kinds.on_cube()):
            flags.SetFlag(HardEvent.M_MTE1, flags.reserve_id(HardEvent.M_MTE1))

    @instruction()
    def Reset(self) -> None:
        """Waits for freed buffers, then starts allocating from the bottom again. Contents stay."""
        note(events.Reset())
        _FIRST_LIVE.set(_NEXT_BUFFER.get())
        self.Init()

    @instruction()
    def Destroy(self) -> None:
        """Waits for all pipes."""
        note(events.Reset())
        note(events.Barrier())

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


def first_free_byte() -> Scalar:
    """Where the UB that nothing has reserved begins."""
    return current().call(lambda pipe: _above_declared(0 if pipe is None else pipe._top), PIPE.get())


@instruction(dtypes="all")
def PopStackBuffer(dtype: Any, position: TPosition = TPosition.VECCALC) -> LocalTensor:
    """All the UB that is not allocated yet, without reserving it. Given a tensor for `dtype`, it binds that one."""
    upper = get_platform().ub_size
    lower = ops.minimum(first_free_byte(), upper)
    tensor = dtype if isinstance(dtype, LocalTensor) else LocalTensor(dtype)
    if (position := local_position(position)) not in UB.positions:
        raise CompileError(f"PopStackBuffer is not supported in {MEMORY_AT[position]}: use a TBuf")
    tensor._position = int(position)
    return tensor._bind(Span(UB, lower, lower, upper, 0, zone_of(lower, upper)), upper - lower)

"""Memory without queues: a plain allocator, and tensors whose storage belongs to a place in the code."""

from __future__ import annotations

import math
from typing import Any

from ...chip.table import MEMORIES, UB, UB_BYTES, Space
from ...errors import CompileError
from ...ir import events, ops
from ...ir.dtypes import DType, as_dtype
from ...ir.expr import Scalar
from .. import checks
from ..builder import Mutable, Register, current, instruction, note, require
from ..enums import Hardware, TPosition
from ..tensors import LocalTensor, ShapeInfo
from .buffers import DECLARED_TOP, MAX_BUFFERS, first_free_byte, rounded_size

# The start and the size of each declaration whose place is settled at run time.
_PLACES = [
    (Register(f"declared_start_{number}", 0), Register(f"declared_size_{number}", -1))
    for number in range(2 * MAX_BUFFERS)
]


def _require_room(start: Scalar, size: Scalar, memory: Space = UB) -> None:
    require(
        start + size <= memory.nbytes,
        memory.faults.capacity,
        f"{{}} bytes do not fit: {{}} are left of {memory}'s {memory.nbytes}. Use smaller arrays",
        size,
        memory.nbytes - start,
    )


def static_tensor(dtype: DType, count: Scalar) -> LocalTensor:
    """New storage for this call, which it keeps through the iterations of a run-time loop unless it outgrows it."""
    tensor = LocalTensor(dtype, TPosition.VECCALC)
    start, size = first_free_byte(), rounded_size(tensor._bytes_of(ops.minimum(count, 2**32)))
    number, is_new = current().declare(tensor, start + size), True
    if number is not None:
        if number >= len(_PLACES):
            raise CompileError(f"this kernel declares more than {len(_PLACES)} arrays in UB: reuse some")
        old_start, old_size = _PLACES[number]
        is_new, is_last = size > old_size.get(), old_start.get() + old_size.get() == start
        start = ops.select(ops.and_(is_new, ops.not_(is_last)), start, old_start.get())
        old_start.set(start)
        old_size.set(ops.maximum(size, old_size.get()))
        DECLARED_TOP.set(ops.maximum(DECLARED_TOP.get(), start + size))
    _require_room(start, size)
    if is_new is not False:
        note(events.Allocation("array", start, size))
    tensor._place(start, count)
    return tensor


@instruction(dtypes="all")
def LocalTensorAuto(dtype: Any, shape: Any) -> LocalTensor:
    """An uninitialised tensor of `shape`, a length or a tuple, which needs no buffer and no freeing. A call in a loop
    reuses its storage. As in Huawei's front end, the kernel is then taken to be synchronised by the compiler."""
    dims = [checks.field(length, "shape", UB_BYTES * 2) for length in ((shape,) if ops.is_scalar(shape) else shape)]
    note(events.Convention.INSERTED_SYNC)
    tensor = static_tensor(as_dtype(dtype), math.prod(dims))
    tensor.SetShapeInfo(ShapeInfo(dims))
    return tensor


class LocalMemAllocator(Mutable):
    """Hands out a memory from address 0, with no rounding and no events. Use it instead of a `TPipe`."""

    def __init__(self, hard: Hardware = Hardware.UB) -> None:
        if (hard := checks.member(hard, Hardware, "hard")) in (Hardware.GM, Hardware.MAX):
            raise CompileError(f"Hardware.{hard.name} is not supported: it is none of a core's own memories")
        self._memory = MEMORIES[hard]
        self._top: Scalar = 0

    @instruction()
    def Alloc(self, pos: Any = None, data_type: Any = None, tile_size: Scalar = None) -> LocalTensor:
        """The next `tile_size` elements. `pos` may be left out, as in `Alloc(dtype, n)`."""
        if pos is not None and not isinstance(pos, TPosition) and (data_type is None or tile_size is None):
            pos, data_type, tile_size = None, pos, data_type if tile_size is None else tile_size
        memory = self._memory
        usual = TPosition.VECCALC if memory is UB else memory.positions[0]
        tensor = LocalTensor(as_dtype(data_type), usual if pos is None else pos)
        if tensor._span.space is not memory:
            raise CompileError(f"Alloc: this allocator hands out {memory}, but the position is in {tensor._span.space}")
        count = ops.clamp(checks.field(tile_size, "tile_size"), 0, 2**32)
        start, size = self._top, tensor._bytes_of(count)
        _require_room(start, size, memory)
        note(events.Allocation(type(self).__name__, start, size, 1, memory))
        tensor._place(start, count)
        self._top = start + size
        return tensor

    def GetCurAddr(self) -> Scalar:
        """The address of the next free byte."""
        return self._top

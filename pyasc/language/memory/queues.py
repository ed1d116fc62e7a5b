"""Queues. Their state is a few scalars, so it folds away wherever the calls pair up, and remains elsewhere."""

from __future__ import annotations

from typing import Any

from ...chip.table import GM, L0C, L1, MEMORY_AT, ROUTES, UB
from ...errors import CompileError
from ...ir import ops
from ...ir.dtypes import DType, as_dtype
from ...ir.events import QueueAction, QueueStep, Reclaim
from ...ir.expr import Scalar
from ...ir.statements import Discard
from .. import checks, kinds
from ..builder import current, emit, instruction, note, require
from ..enums import HardEvent, TPosition
from ..tensors import EXACT_ADDRESSES, LocalTensor, local_position
from .buffers import MAX_BUFFERS, Buffers


def _route(src: Any, dst: Any) -> tuple[HardEvent, TPosition]:
    """The event of a queue between two positions, and the one of them that has its buffers."""
    src, dst = checks.member(src, TPosition, "src"), checks.member(dst, TPosition, "dst")
    source, target = (GM if side is TPosition.GM else MEMORY_AT[local_position(side)] for side in (src, dst))
    if (source, target) not in ROUTES:
        raise CompileError(
            f"a queue from {src.name} to {dst.name} is not supported: no pipe goes from {source} to {target}"
        )
    return ROUTES[source, target].queue_event, src if source is L0C or target is GM or source is target else dst


def _code(dtype: DType) -> int:
    return 256 * dtype.bits + 2 * ord(dtype.kind) + (dtype.name == "bfloat16")


class TQueBind(Buffers):
    """A queue of buffers that travel from `src` to `dst`. `depth` tensors may be queued at once. A depth of 0 selects
    the in-place calls, which take a tensor and keep no order."""

    def __init__(
        self, src: TPosition = TPosition.VECIN, dst: TPosition = TPosition.VECIN, depth: int = 0, mask: int = 0
    ) -> None:
        self._forward, position = _route(src, dst)
        self._backward = HardEvent["_".join(reversed(self._forward.name.split("_")))]
        self._depth = checks.constant(checks.integer(depth, "depth"), "a queue's depth")
        if self._depth < 0:
            raise CompileError(f"a queue's depth cannot be negative, but is {depth}")
        super().__init__(position)
        self._dtypes: frozenset[DType] = frozenset()
        self._empty()

    def _empty(self) -> None:
        self._taken = self._queued = 0  # a bit for each buffer
        self._length = self._next = 0
        self._entries = ((0, 0),) * min(self._depth, MAX_BUFFERS)  # each queued tensor's slot and dtype, oldest first

    def _assign(self, *groups: tuple[Scalar, Scalar, Scalar]) -> None:
        super()._assign(*groups)
        self._empty()

    def _note(self, action: QueueAction, event: HardEvent, slot: Scalar) -> None:
        span = self._span(slot)
        if not kinds.lacks_ub() if self._memory is UB else kinds.on_cube():
            note(QueueStep(action, event, self._first + slot, span.lower, span.upper, span.space))

    def _own(self, tensor: Any, action: str) -> Scalar:
        """The slot of a tensor that the kernel holds."""
        self._require_buffers()
        slot = checks.expect(tensor, LocalTensor, "tensor")._buffer - self._first
        require(
            ops.and_(slot >= 0, slot < self._count),
            "queue-misuse",
            f"this tensor is not from this queue: {action} it on the queue that allocated it",
        )
        require(ops.shr(self._taken, slot) & 1, "queue-misuse", f"{action} of a tensor that has already been freed")
        return slot

    def _event(self, src_user_pos: Any, dst_user_pos: Any) -> HardEvent:
        return self._forward if src_user_pos is None else _route(src_user_pos, dst_user_pos)[0]

    def _in_place(self, argument: Any) -> bool:
        if isinstance(argument, LocalTensor) and self._depth:
            raise CompileError("only a queue of depth 0 takes a tensor here: pass a dtype, and use the result")
        return isinstance(argument, LocalTensor)

    @instruction()
    def AllocTensor(self, dtype: Any = None, *, tensor: LocalTensor | None = None) -> LocalTensor:
        """Takes a free buffer, whose contents are unspecified. In place, it binds the tensor given for `dtype`."""
        dtype = dtype if tensor is None else tensor
        if dtype is None:
            raise CompileError("AllocTensor needs the type of the elements, as in AllocTensor(x.dtype)")
        self._require_buffers()
        self._require_live()
        slot = ops.trailing_zeros(~self._taken)
        require(
            slot < self._count,
            "queue-misuse",
            "all {} buffers of this queue are in use: FreeTensor one first, or give InitBuffer more",
            self._count,
        )
        # The device goes round its buffers. Unless the kernel can tell, the lowest is a constant and stays in cache.
        if current().has(EXACT_ADDRESSES):
            later = self._next + ops.trailing_zeros(ops.shr(~self._taken, self._next))
            slot = ops.select(later < self._count, later, slot)
            self._next = slot + 1
        self._taken |= ops.shl(1, slot)
        self._note(QueueAction.ALLOC, self._backward, slot)
        span = self._span(slot)
        emit(Discard(span))
        if self._in_place(dtype):
            dtype._position = int(self._position)
            return dtype._bind(span, span.upper - span.lower, self._first + slot)  # type: ignore[no-any-return]
        return self._tensor(slot, dtype)

    @instruction()
    def EnQue(
        self, tensor: LocalTensor, src_user_pos: TPosition | None = None, dst_user_pos: TPosition | None = None
    ) -> bool:
        """Queues a tensor's buffer for the next pipe. The positions choose another pair of pipes for this call."""
        slot = self._own(tensor, "EnQue")
        require(ops.shr(self._queued, slot) & 1 == 0, "queue-misuse", "this tensor is already queued: DeQue it first")
        if self._depth:
            require(
                self._length < self._depth,
                "queue-misuse",
                f"EnQue past the queue's depth of {self._depth}: DeQue first, or make the queue deeper",
            )
            self._entries = tuple(
                (
                    ops.select(self._length == place, slot, old_slot),
                    ops.select(self._length == place, _code(tensor.dtype), old_code),
                )
                for place, (old_slot, old_code) in enumerate(self._entries)
            )
            self._dtypes |= {tensor.dtype}
        self._length += 1
        self._queued |= ops.shl(1, slot)
        self._note(QueueAction.ENQUE, self._event(src_user_pos, dst_user_pos), slot)
        return True

    @instruction()
    def DeQue(
        self,
        dtype: Any = None,
        src_user_pos: TPosition | None = None,
        dst_user_pos: TPosition | None = None,
        *,
        tensor: Any = None,
    ) -> LocalTensor:
        """Takes the oldest queued buffer, whole, by default with the dtype that it was queued with. In place, it waits
        for the tensor given for `dtype`."""
        dtype = dtype if tensor is None else tensor
        self._require_buffers()
        nothing = "DeQue with nothing queued: EnQue a tensor first"
        if self._in_place(dtype):
            slot, tensor = self._own(dtype, "DeQue"), dtype
            require(ops.shr(self._queued, slot) & 1, "queue-misuse", nothing)
        elif not self._depth:
            raise CompileError("a queue of depth 0 keeps no order: call DeQue(tensor), or give the queue a depth")
        else:
            require(self._length > 0, "queue-misuse", nothing)
            slot, code = self._entries[0]
            self._entries = (*self._entries[1:], (0, 0))
            tensor = self._tensor(slot, self._queued_dtype(code) if dtype is None else as_dtype(dtype))
        self._length -= 1
        self._queued &= ~ops.shl(1, slot)
        self._note(QueueAction.DEQUE, self._event(src_user_pos, dst_user_pos), slot)
        return tensor  # type: ignore[no-any-return]

    def _queued_dtype(self, code: Scalar) -> DType:
        candidates = [dtype for dtype in self._dtypes if ops.eq(code, _code(dtype)) is not False]
        if len(candidates) != 1:
            raise CompileError("this tensor's dtype is only known at run time: pass one, as in DeQue(pyasc.float32)")
        return candidates[0]

    @instruction()
    def FreeTensor(self, tensor: LocalTensor) -> None:
        """Gives a tensor's buffer back to the queue."""
        slot = self._own(tensor, "FreeTensor")
        require(ops.shr(self._queued, slot) & 1 == 0, "queue-misuse", "this tensor is still queued: DeQue it first")
        self._taken &= ~ops.shl(1, slot)
        self._note(QueueAction.FREE, self._backward, slot)

    @instruction()
    def FreeAllEvent(self) -> None:
        """Waits for the queue's freed buffers, and gives their event ids back. Nothing may be queued."""
        require(self._length == 0, "queue-misuse", "FreeAllEvent while {} tensors are queued", self._length)
        note(Reclaim(self._first, self._first + self._count))

    def GetTensorCountInQue(self) -> Scalar:
        """How many tensors are queued."""
        return self._length

    def HasTensorInQue(self) -> Scalar:
        """Whether any tensor is queued."""
        return self._length > 0

    def VacantInQue(self) -> Scalar:
        """Whether another tensor can be queued."""
        return self._length < (self._depth or self._count)

    def HasIdleBuffer(self) -> Scalar:
        """Whether `AllocTensor` would find a buffer."""
        return ops.popcount(self._taken) < self._count


class TQue(TQueBind):
    """A queue from GM into the vector unit (VECIN) or L1 (A1, B1, C1, TSCM), from L1 into the cube (A2, B2, C2,
    C2PIPE2GM), or out to GM (VECOUT, CO1)."""

    def __init__(self, pos: TPosition = TPosition.VECIN, depth: int = 1, mask: int = 0) -> None:
        pos = local_position(pos)
        if pos in (TPosition.VECOUT, TPosition.CO1):
            super().__init__(pos, TPosition.GM, depth, mask)
        elif pos is TPosition.VECIN or MEMORY_AT[pos] is L1:
            super().__init__(TPosition.GM, pos, depth, mask)
        else:
            super().__init__(pos if pos is TPosition.VECCALC else TPosition.A1, pos, depth, mask)

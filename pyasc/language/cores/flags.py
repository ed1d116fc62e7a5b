"""Flags and barriers between the pipes of one core. A CPU runs in program order, so only the simulator reads them."""

from __future__ import annotations

from ...errors import CompileError
from ...ir import ops
from ...ir.events import Barrier, Flag, FlagAction
from ...ir.expr import Scalar
from .. import checks, kinds
from ..builder import Register, instruction, note
from ..enums import HardEvent, PipeID

EVENT_ID0, EVENT_ID1, EVENT_ID2, EVENT_ID3, EVENT_ID4, EVENT_ID5, EVENT_ID6, EVENT_ID7 = range(8)
_RESERVED_IDS = {event: Register(f"reserved_{event.name}", 0) for event in HardEvent}


def _flag(action: FlagAction, event: HardEvent, event_id: Scalar) -> None:
    flag = Flag(action, checks.member(event, HardEvent, "event"), checks.integer(event_id, "event_id"))
    if kinds.has_event(flag.event):
        note(flag)


@instruction()
def SetFlag(event: HardEvent, event_id: Scalar = 0) -> None:
    """Raises a flag once everything issued so far on the event's first pipe has finished."""
    _flag(FlagAction.SET, event, event_id)


@instruction()
def WaitFlag(event: HardEvent, event_id: Scalar = 0) -> None:
    """Holds the event's second pipe until the flag is up, then lowers it."""
    _flag(FlagAction.WAIT, event, event_id)


@instruction()
def PipeBarrier(pipe: PipeID) -> None:
    """Earlier work on the pipe finishes before later work on it starts. PIPE_ALL drains every pipe."""
    pipe = checks.member(pipe, PipeID, "pipe")
    if pipe is PipeID.PIPE_S:
        raise CompileError("the scalar pipe has no barrier, and needs none: remove this PipeBarrier(PIPE_S)")
    note(Barrier(pipe))


def event_between(src_pipe: PipeID, dst_pipe: PipeID) -> HardEvent:
    name = "_".join(checks.member(pipe, PipeID, "a pipe").name.removeprefix("PIPE_") for pipe in (src_pipe, dst_pipe))
    if name not in HardEvent.__members__:
        raise CompileError(f"there is no event {name}: HardEvent lists the pairs of pipes that have flags")
    return HardEvent[name]


class TQueSync:
    """The flags by which `dst_pipe` waits for `src_pipe`."""

    def __init__(self, src_pipe: PipeID, dst_pipe: PipeID) -> None:
        self._event = event_between(src_pipe, dst_pipe)

    @instruction()
    def SetFlag(self, id: Scalar) -> None:
        """Raises the flag once everything issued so far on the first pipe has finished."""
        SetFlag(self._event, id)

    @instruction()
    def WaitFlag(self, id: Scalar) -> None:
        """Holds the second pipe until the flag is up, then lowers it."""
        WaitFlag(self._event, id)


def lowest_free_id(event: HardEvent) -> Scalar:
    return ops.trailing_zeros(~_RESERVED_IDS[checks.member(event, HardEvent, "event")].get())


def reserve_id(event: HardEvent) -> Scalar:
    event_id, reserved = lowest_free_id(event), _RESERVED_IDS[event]
    reserved.set(reserved.get() | ops.shl(1, event_id))
    note(Flag(FlagAction.RESERVE, HardEvent(event), event_id))
    return event_id


def release_id(event: HardEvent, event_id: Scalar) -> None:
    event, event_id = checks.member(event, HardEvent, "event"), checks.integer(event_id, "id")
    _RESERVED_IDS[event].set(_RESERVED_IDS[event].get() & ~ops.shl(1, event_id))
    note(Flag(FlagAction.RELEASE, event, event_id))


def release_all_ids() -> None:
    for reserved in _RESERVED_IDS.values():
        reserved.reset()

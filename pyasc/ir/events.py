"""What a `Note` can tell the simulator. None of it affects results, so compiled code drops it."""

from __future__ import annotations

import enum
from typing import NamedTuple

from ..chip.table import UB, HardEvent, PipeID, Space
from .expr import Scalar


class FlagAction(enum.Enum):
    SET, WAIT, RESERVE, RELEASE = range(4)


class Flag(NamedTuple):
    """`SetFlag`, `WaitFlag`, `AllocEventID` or `ReleaseEventID`."""

    action: FlagAction
    event: HardEvent
    id: Scalar


class Barrier(NamedTuple):
    pipe: PipeID = PipeID.PIPE_ALL


class QueueAction(enum.Enum):
    ALLOC, ENQUE, DEQUE, FREE = range(4)


class QueueStep(NamedTuple):
    """A queue's buffer changes hands. Buffers are numbered across a core's queues."""

    action: QueueAction
    event: HardEvent
    buffer: Scalar
    lower: Scalar
    upper: Scalar
    memory: Space


class UnitFlags(NamedTuple):
    """An `Mmad` or a `Fixpipe` with a `unit_flag` waits for some strips of L0C, or `is_done` with them."""

    is_mmad: bool
    is_done: bool
    flag: Scalar
    start: Scalar
    strips: Scalar
    stride: Scalar
    nbytes: Scalar


class Reclaim(NamedTuple):
    """Waits until the buffers from `first` up to `stop` are free."""

    first: Scalar
    stop: Scalar


class Reset(NamedTuple):
    """Reclaims every buffer and every event id."""


class Allocation(NamedTuple):
    """`pieces` adjacent buffers of `size` bytes."""

    label: str
    start: Scalar
    size: Scalar
    pieces: Scalar = 1
    memory: Space = UB


class CacheAction(enum.Enum):
    PRELOAD, FLUSH_LINE, FLUSH_ALL = range(3)


class CacheStep(NamedTuple):
    """Acts on the scalar data cache's line that holds a byte of an array argument, or on all its lines."""

    action: CacheAction
    argument: Scalar
    address: Scalar


class Narrowing(NamedTuple):
    """An integer is cut to a fixed width, where it may wrap."""

    before: Scalar
    after: Scalar


class Mode(enum.Enum):
    """A core's state that outlives a kernel."""

    COUNTER, MASK, ATOMIC = "counter mode", "the vector mask", "atomic mode"


class ModeChange(NamedTuple):
    mode: Mode
    is_on: Scalar


class Convention(enum.Enum):
    """Something about the kernel that changes what counts as a hazard."""

    MANUAL_SYNC = enum.auto()  # the device's compiler adds no synchronisation
    INSERTED_SYNC = enum.auto()  # it adds all that the pipes need
    TWIN_CORES = enum.auto()  # as with Matmul, two vector cores may store the same bytes


Event = (
    Flag
    | Barrier
    | QueueStep
    | UnitFlags
    | Reclaim
    | Reset
    | Allocation
    | CacheStep
    | Narrowing
    | ModeChange
    | Convention
)

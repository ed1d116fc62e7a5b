"""One core of an Atlas A2 or A3: its memories, its pipes, and the routes between the memories."""

from __future__ import annotations

from enum import IntEnum
from typing import NamedTuple

KIB = 1024
BLOCK_BYTES = 32
REPEAT_BYTES = 256
UB_BYTES = 192 * KIB
MESSAGE_BYTES = 256  # what the host's queries hold back of UB and of L1
GM_PADDING_BYTES = 32
SYSTEM_WORKSPACE_BYTES = 16 * KIB * KIB
MAX_BLOCKS = 65535
EVENT_IDS = 8  # of each HardEvent


class TPosition(IntEnum):
    """Where a tensor lives. VECIN, VECOUT and VECCALC are all the one UB."""

    GM, A1, A2, B1, B2, C1, C2, CO1, CO2, VECIN, VECOUT, VECCALC, MAX, SPM, TSCM, C2PIPE2GM = range(16)
    LCM = VECCALC
    SHM = SPM


class PipeID(IntEnum):
    """The units of a core that run concurrently."""

    PIPE_S, PIPE_V, PIPE_M, PIPE_MTE1, PIPE_MTE2, PIPE_MTE3, PIPE_ALL = range(7)
    PIPE_MTE4, PIPE_MTE5, PIPE_V2, PIPE_FIX = range(7, 11)


class HardEvent(IntEnum):
    """`P_Q` makes pipe Q wait for pipe P."""

    MTE2_MTE1, MTE1_MTE2, MTE1_M, M_MTE1, MTE2_V, V_MTE2, MTE3_V, V_MTE3, M_V, V_M, V_V, MTE3_MTE1 = range(12)
    MTE1_MTE3, MTE1_V, MTE2_M, M_MTE2, V_MTE1, M_FIX, FIX_M, MTE3_MTE2, MTE2_MTE3, S_V, V_S, S_MTE2 = range(12, 24)
    MTE2_S, S_MTE3, MTE3_S, MTE2_FIX, FIX_MTE2, FIX_S, M_S, FIX_MTE3, MTE1_FIX, FIX_MTE1, FIX_FIX = range(24, 35)


class Hardware(IntEnum):
    """The physical memories."""

    GM, UB, L1, L0A, L0B, L0C, BIAS, FIXBUF, MAX = range(9)


class Space:
    """An address space, and the positions that name it. A core's own spaces start with arbitrary contents. In a
    `temporary` one, no call of an instruction reads what another has left."""

    def __init__(self, name: str, nbytes: int, *positions: TPosition, temporary: bool = False) -> None:
        self.name, self.nbytes, self.positions, self.temporary = name, nbytes, positions, temporary

    def __repr__(self) -> str:
        return self.name


MEMORIES = {
    Hardware.GM: Space("GM", 0, TPosition.GM),
    Hardware.UB: Space("UB", UB_BYTES, TPosition.VECIN, TPosition.VECOUT, TPosition.VECCALC),
    Hardware.L1: Space("L1", 512 * KIB, TPosition.A1, TPosition.B1, TPosition.C1),
    Hardware.L0A: Space("L0A", 64 * KIB, TPosition.A2),
    Hardware.L0B: Space("L0B", 64 * KIB, TPosition.B2),
    Hardware.L0C: Space("L0C", 128 * KIB, TPosition.CO1),
    Hardware.BIAS: Space("BT", KIB, TPosition.C2),
    Hardware.FIXBUF: Space("FB", 2 * KIB, TPosition.C2PIPE2GM),
}
GM, UB = MEMORIES[Hardware.GM], MEMORIES[Hardware.UB]

# The pipes that the simulator keeps a clock for, by their names in `PipeID` and `HardEvent`, and what each does.
PIPES = {"S": "scalar", "V": "vector", "MTE2": "copy in", "MTE3": "copy out", "M": "cube"}


class Route(NamedTuple):
    """The pipe that copies from one memory to another, and the event that a queue bound to the two sets."""

    pipe: str
    queue_event: HardEvent


ROUTES = {  # by source and destination
    (GM, UB): Route("MTE2", HardEvent.MTE2_V),
    (UB, GM): Route("MTE3", HardEvent.V_MTE3),
    (UB, UB): Route("V", HardEvent.MTE2_MTE3),
}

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


class KernelType(IntEnum):
    """Which cores run each block. MIX_AIC_1_2 has one cube core (AIC) and two vector cores (AIV), and MIX_AIC_1_1 one
    of each. The other MIX types have only the kind that they name."""

    AIV_ONLY, AIC_ONLY, MIX_AIV_HARD_SYNC, MIX_AIC_HARD_SYNC = range(4)
    MIX_AIV_1_0, MIX_AIC_1_0, MIX_AIC_1_1, MIX_AIC_1_2 = range(4, 8)


class Faults(NamedTuple):
    """The ids of a memory's faults."""

    capacity: str
    bounds: str
    misaligned: str


_IN_UB = Faults("ub-capacity", "ub-out-of-bounds", "ub-misaligned")
_IN_L1 = Faults("l1-capacity", "l1-out-of-bounds", "l1-misaligned")
_IN_L0 = Faults("l0-capacity", "l0-out-of-bounds", "l0-misaligned")


class Space:
    """An address space, and the positions that name it. An operand starts at a multiple of `alignment` bytes. A core's
    own spaces start with arbitrary contents. In a `temporary` one, no call of an instruction reads what another has
    left."""

    def __init__(
        self,
        name: str,
        nbytes: int,
        *positions: TPosition,
        temporary: bool = False,
        alignment: int = BLOCK_BYTES,
        faults: Faults = _IN_UB,
    ) -> None:
        self.name, self.nbytes, self.positions, self.temporary = name, nbytes, positions, temporary
        self.alignment, self.faults = alignment, faults

    def __repr__(self) -> str:
        return self.name


GM = Space("GM", 0, TPosition.GM, alignment=1, faults=_IN_UB._replace(bounds="gm-out-of-bounds"))
UB = Space("UB", UB_BYTES, TPosition.VECIN, TPosition.VECOUT, TPosition.VECCALC)
L1 = Space("L1", 512 * KIB, TPosition.A1, TPosition.B1, TPosition.C1, TPosition.TSCM, faults=_IN_L1)
L0A = Space("L0A", 64 * KIB, TPosition.A2, alignment=512, faults=_IN_L0)
L0B = Space("L0B", 64 * KIB, TPosition.B2, alignment=512, faults=_IN_L0)
L0C = Space("L0C", 128 * KIB, TPosition.CO1, alignment=1024, faults=_IN_L0)
BIAS = Space("BT", KIB, TPosition.C2, alignment=64, faults=_IN_L0)
FIXBUF = Space("FB", 2 * KIB, TPosition.C2PIPE2GM, alignment=128, faults=_IN_L0)
CUBE_MEMORIES = (L1, L0A, L0B, L0C, BIAS, FIXBUF)
MEMORIES = dict(zip(Hardware, (GM, UB, *CUBE_MEMORIES), strict=False))
MEMORY_AT = {position: memory for memory in MEMORIES.values() for position in memory.positions}

# The pipes that the simulator keeps a clock for, by their names in `PipeID` and `HardEvent`, and what each does.
PIPES = {
    "S": "scalar",
    "V": "vector",
    "MTE2": "copy in",
    "MTE3": "copy out",
    "M": "cube",
    "MTE1": "to L0",
    "FIX": "from L0C",
}


class Route(NamedTuple):
    """The pipe that copies from one memory to another, and the event that a queue bound to the two sets."""

    pipe: str
    queue_event: HardEvent


ROUTES = {  # by source and destination
    (GM, UB): Route("MTE2", HardEvent.MTE2_V),
    (UB, GM): Route("MTE3", HardEvent.V_MTE3),
    (UB, UB): Route("V", HardEvent.MTE2_MTE3),
    (GM, L1): Route("MTE2", HardEvent.MTE2_MTE1),
    (UB, L1): Route("MTE3", HardEvent.MTE3_MTE1),
    **{(GM, memory): Route("MTE2", HardEvent.MTE2_M) for memory in (L0A, L0B)},
    **{(L1, memory): Route("MTE1", HardEvent.MTE1_M) for memory in (L0A, L0B, BIAS)},
    (L1, FIXBUF): Route("FIX", HardEvent.MTE1_FIX),
    (L1, GM): Route("MTE3", HardEvent.MTE1_MTE3),
    **{(L0C, memory): Route("FIX", HardEvent.M_FIX) for memory in (GM, L1)},
}

"""Enumerations that many instructions share, with the device's numbering."""

from __future__ import annotations

from enum import IntEnum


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


class RoundMode(IntEnum):
    """How a conversion rounds: RINT is to nearest even, and ROUND takes ties away from zero."""

    CAST_NONE, CAST_RINT, CAST_FLOOR, CAST_CEIL, CAST_ROUND, CAST_TRUNC, CAST_ODD = range(7)


class MaskMode(IntEnum):
    """Whether the mask register holds lane bits or a total count."""

    NORMAL, COUNTER = range(2)


class DataFormat(IntEnum):
    """The layout that a `ShapeInfo` describes."""

    ND, NZ, NCHW, NC1HWC0, NHWC = range(5)


class Hardware(IntEnum):
    """The physical memories."""

    GM, UB, L1, L0A, L0B, L0C, BIAS, FIXBUF, MAX = range(9)


class CacheMode(IntEnum):
    """How the device's L2 cache should keep a tensor."""

    CACHE_MODE_NORMAL, CACHE_MODE_DISABLE, CACHE_MODE_LAST, CACHE_MODE_PERSISTENT = 0, 1, 2, 4


class CacheRwMode(IntEnum):
    """Which accesses a `CacheMode` is for."""

    READ, WRITE, RW = range(1, 4)


QuePosition, pipe_t = TPosition, PipeID
UB_POSITIONS = (TPosition.VECIN, TPosition.VECOUT, TPosition.VECCALC)
PIPE_S, PIPE_V, PIPE_M, PIPE_MTE1 = PipeID.PIPE_S, PipeID.PIPE_V, PipeID.PIPE_M, PipeID.PIPE_MTE1
PIPE_MTE2, PIPE_MTE3, PIPE_FIX, PIPE_ALL = PipeID.PIPE_MTE2, PipeID.PIPE_MTE3, PipeID.PIPE_FIX, PipeID.PIPE_ALL

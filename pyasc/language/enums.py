"""Enumerations that many instructions share, with the device's numbering."""

from __future__ import annotations

from enum import IntEnum

from ..chip.table import UB, HardEvent as HardEvent, Hardware as Hardware, PipeID as PipeID, TPosition as TPosition


class RoundMode(IntEnum):
    """How a conversion rounds: RINT is to nearest even, and ROUND takes ties away from zero."""

    CAST_NONE, CAST_RINT, CAST_FLOOR, CAST_CEIL, CAST_ROUND, CAST_TRUNC, CAST_ODD = range(7)


class MaskMode(IntEnum):
    """Whether the mask register holds lane bits or a total count."""

    NORMAL, COUNTER = range(2)


class DataFormat(IntEnum):
    """The layout that a `ShapeInfo` describes."""

    ND, NZ, NCHW, NC1HWC0, NHWC, NCDHW, NDC1HWC0, FRACTAL_Z_3D = range(8)


class CacheMode(IntEnum):
    """How the device's L2 cache should keep a tensor."""

    CACHE_MODE_NORMAL, CACHE_MODE_DISABLE, CACHE_MODE_LAST, CACHE_MODE_PERSISTENT = 0, 1, 2, 4


class CacheRwMode(IntEnum):
    """Which accesses a `CacheMode` is for."""

    READ, WRITE, RW = range(1, 4)


QuePosition, pipe_t = TPosition, PipeID
UB_POSITIONS = UB.positions
PIPE_S, PIPE_V, PIPE_M, PIPE_MTE1 = PipeID.PIPE_S, PipeID.PIPE_V, PipeID.PIPE_M, PipeID.PIPE_MTE1
PIPE_MTE2, PIPE_MTE3, PIPE_FIX, PIPE_ALL = PipeID.PIPE_MTE2, PipeID.PIPE_MTE3, PipeID.PIPE_FIX, PipeID.PIPE_ALL

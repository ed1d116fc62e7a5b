from .advanced import *
from .cores import *
from .enums import (
    PIPE_ALL as PIPE_ALL,
    PIPE_FIX as PIPE_FIX,
    PIPE_M as PIPE_M,
    PIPE_MTE1 as PIPE_MTE1,
    PIPE_MTE2 as PIPE_MTE2,
    PIPE_MTE3 as PIPE_MTE3,
    PIPE_S as PIPE_S,
    PIPE_V as PIPE_V,
    DataFormat as DataFormat,
    HardEvent as HardEvent,
    Hardware as Hardware,
    MaskMode as MaskMode,
    PipeID as PipeID,
    QuePosition as QuePosition,
    RoundMode as RoundMode,
    TPosition as TPosition,
    pipe_t as pipe_t,
)
from .memory import *
from .printing import DumpTensor as DumpTensor, printf as printf
from .scalars import align_up as align_up, array as array, ceildiv as ceildiv, static_range as static_range
from .tensors import (
    GlobalAddress as GlobalAddress,
    GlobalTensor as GlobalTensor,
    LocalTensor as LocalTensor,
    ShapeInfo as ShapeInfo,
)
from .vector import *

from .advanced import *
from .bits import (
    CeilDivision as CeilDivision,
    CountBitsCntSameAsSignBit as CountBitsCntSameAsSignBit,
    CountLeadingZero as CountLeadingZero,
    GetBitCount as GetBitCount,
    GetScalarBitcodeValue as GetScalarBitcodeValue,
    GetSFFValue as GetSFFValue,
    ScalarCast as ScalarCast,
    ScalarCountLeadingZero as ScalarCountLeadingZero,
    ScalarGetCountOfValue as ScalarGetCountOfValue,
    ScalarGetSFFValue as ScalarGetSFFValue,
    ToBfloat16 as ToBfloat16,
    ToFloat as ToFloat,
)
from .cores import *
from .cube import *
from .enums import (
    PIPE_ALL as PIPE_ALL,
    PIPE_FIX as PIPE_FIX,
    PIPE_M as PIPE_M,
    PIPE_MTE1 as PIPE_MTE1,
    PIPE_MTE2 as PIPE_MTE2,
    PIPE_MTE3 as PIPE_MTE3,
    PIPE_S as PIPE_S,
    PIPE_V as PIPE_V,
    CacheMode as CacheMode,
    CacheRwMode as CacheRwMode,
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
from .printing import (
    PRINTF as PRINTF,
    DumpAccChkPoint as DumpAccChkPoint,
    DumpTensor as DumpTensor,
    MetricsProfStart as MetricsProfStart,
    MetricsProfStop as MetricsProfStop,
    PrintTimeStamp as PrintTimeStamp,
    Trap as Trap,
    ascendc_assert as ascendc_assert,
    printf as printf,
)
from .scalars import align_up as align_up, array as array, ceildiv as ceildiv, static_range as static_range
from .tensors import (
    GetShapeSize as GetShapeSize,
    GlobalAddress as GlobalAddress,
    GlobalTensor as GlobalTensor,
    LocalTensor as LocalTensor,
    ShapeInfo as ShapeInfo,
)
from .unsupported import (
    CheckLocalMemoryIA as CheckLocalMemoryIA,
    CheckLocalMemoryIAParam as CheckLocalMemoryIAParam,
    DataCopyCO12DstParams as DataCopyCO12DstParams,
    Fixpipe as Fixpipe,
    FixpipeParamsV220 as FixpipeParamsV220,
    InitConstValue as InitConstValue,
    InitConstValueParams as InitConstValueParams,
    LoadData as LoadData,
    LoadData2DParams as LoadData2DParams,
    LoadData2dTransposeParams as LoadData2dTransposeParams,
    LoadDataWithSparse as LoadDataWithSparse,
    LoadDataWithTranspose as LoadDataWithTranspose,
    LoadImageToLocal as LoadImageToLocal,
    Mmad as Mmad,
    MmadParams as MmadParams,
    MmadWithSparse as MmadWithSparse,
    SetFixpipePreQuantFlag as SetFixpipePreQuantFlag,
    SetHF32Mode as SetHF32Mode,
    SetHF32TransMode as SetHF32TransMode,
    SetLoadDataBoundary as SetLoadDataBoundary,
    SetLoadDataPaddingValue as SetLoadDataPaddingValue,
    SetLoadDataRepeat as SetLoadDataRepeat,
    SetMMLayoutTransform as SetMMLayoutTransform,
)
from .vector import *

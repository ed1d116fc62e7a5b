from .arithmetic import (
    Abs as Abs,
    Add as Add,
    Adds as Adds,
    Div as Div,
    Max as Max,
    Maxs as Maxs,
    Min as Min,
    Mins as Mins,
    Mul as Mul,
    Muls as Muls,
    Relu as Relu,
    Sqrt as Sqrt,
    Sub as Sub,
)
from .comparison import (
    Compare as Compare,
    Compares as Compares,
    CompareScalar as CompareScalar,
    GetCmpMask as GetCmpMask,
    Select as Select,
    SetCmpMask as SetCmpMask,
)
from .conversion import Cast as Cast
from .dequantize import CastDeq as CastDeq, CastDequant as CastDequant, SetDeqScale as SetDeqScale, VdeqInfo as VdeqInfo
from .enums import (
    CMPMODE as CMPMODE,
    SELMODE as SELMODE,
    GatherMaskMode as GatherMaskMode,
    ReduceOrder as ReduceOrder,
    ReduceType as ReduceType,
    SaturationMode as SaturationMode,
    SelMode as SelMode,
    TransposeType as TransposeType,
)
from .fill import (
    Brcb as Brcb,
    BrcbRepeatParams as BrcbRepeatParams,
    CreateVecIndex as CreateVecIndex,
    Duplicate as Duplicate,
)
from .masks import (
    MASK_PLACEHOLDER as MASK_PLACEHOLDER,
    ResetMask as ResetMask,
    SetMaskCount as SetMaskCount,
    SetMaskNorm as SetMaskNorm,
    SetVectorMask as SetVectorMask,
)
from .params import BinaryRepeatParams as BinaryRepeatParams, UnaryRepeatParams as UnaryRepeatParams
from .saturation import GetSaturationFlag as GetSaturationFlag, SetSaturationFlag as SetSaturationFlag
from .totals import (
    GetAccVal as GetAccVal,
    GetReduceMaxMinCount as GetReduceMaxMinCount,
    GetReduceRepeatMaxMinSpr as GetReduceRepeatMaxMinSpr,
    GetReduceRepeatSumSpr as GetReduceRepeatSumSpr,
    ReduceMax as ReduceMax,
    ReduceMin as ReduceMin,
    ReduceSum as ReduceSum,
)

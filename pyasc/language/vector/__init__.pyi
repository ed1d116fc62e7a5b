from .arithmetic import (
    Abs as Abs,
    Add as Add,
    AddRelu as AddRelu,
    Adds as Adds,
    Div as Div,
    LeakyRelu as LeakyRelu,
    Max as Max,
    Maxs as Maxs,
    Min as Min,
    Mins as Mins,
    Mul as Mul,
    Muls as Muls,
    Reciprocal as Reciprocal,
    Relu as Relu,
    Rsqrt as Rsqrt,
    Sqrt as Sqrt,
    Sub as Sub,
    SubRelu as SubRelu,
)
from .bitwise import And as And, Not as Not, Or as Or, ShiftLeft as ShiftLeft, ShiftRight as ShiftRight
from .compaction import (
    GatherMask as GatherMask,
    GatherMaskParams as GatherMaskParams,
    GetGatherMaskRemainCount as GetGatherMaskRemainCount,
)
from .comparison import (
    Compare as Compare,
    Compares as Compares,
    CompareScalar as CompareScalar,
    GetCmpMask as GetCmpMask,

    SetCmpMask as SetCmpMask,
)
from .composite import (
    AddDeqRelu as AddDeqRelu,
    AddReluCast as AddReluCast,
    FusedMulAdd as FusedMulAdd,
    FusedMulAddRelu as FusedMulAddRelu,
    MulAddDst as MulAddDst,
    MulAddRelu as MulAddRelu,
    MulCast as MulCast,
    SubReluCast as SubReluCast,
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
from .gathers import (
    BilinearInterpolation as BilinearInterpolation,
    Gather as Gather,
    Gatherb as Gatherb,
    GatherRepeatParams as GatherRepeatParams,
)
from .layout import (
    TransDataTo5HD as TransDataTo5HD,
    TransDataTo5HDParams as TransDataTo5HDParams,

    TransposeParamsExt as TransposeParamsExt,
)
from .masks import (
    MASK_PLACEHOLDER as MASK_PLACEHOLDER,
    ResetMask as ResetMask,
    SetMaskCount as SetMaskCount,
    SetMaskNorm as SetMaskNorm,
    SetVectorMask as SetVectorMask,
)
from .params import BinaryRepeatParams as BinaryRepeatParams, UnaryRepeatParams as UnaryRepeatParams
from .partials import (
    BlockReduceMax as BlockReduceMax,
    BlockReduceMin as BlockReduceMin,
    BlockReduceSum as BlockReduceSum,
    PairReduceSum as PairReduceSum,
    ReduceDataBlock as ReduceDataBlock,
    ReducePairElem as ReducePairElem,
    ReduceRepeat as ReduceRepeat,
    RepeatReduceSum as RepeatReduceSum,
    WholeReduceMax as WholeReduceMax,
    WholeReduceMin as WholeReduceMin,
    WholeReduceSum as WholeReduceSum,
)
from .saturation import GetSaturationFlag as GetSaturationFlag, SetSaturationFlag as SetSaturationFlag
from .sorting import (
    Concat as Concat,
    Extract as Extract,
    GetMrgSortResult as GetMrgSortResult,
    GetSortLen as GetSortLen,
    GetSortOffset as GetSortOffset,
    MrgSort as MrgSort,
    MrgSort4Info as MrgSort4Info,
    MrgSortSrcList as MrgSortSrcList,
    Sort as Sort,
    Sort32 as Sort32,
)
from .totals import (
    GetAccVal as GetAccVal,
    GetReduceMaxMinCount as GetReduceMaxMinCount,
    GetReduceRepeatMaxMinSpr as GetReduceRepeatMaxMinSpr,
    GetReduceRepeatSumSpr as GetReduceRepeatSumSpr,
)

"""The modes of vector instructions, with the device's numbering."""

from __future__ import annotations

from enum import IntEnum


class CMPMODE(IntEnum):
    """A comparison. Every one is false for NaN, NE included."""

    LT, GT, EQ, LE, GE, NE = range(6)


class SELMODE(IntEnum):
    """Whether `Select` reuses one repeat's flags, or reads a flag per element and takes a scalar or a tensor."""

    VSEL_CMPMASK_SPR, VSEL_TENSOR_SCALAR_MODE, VSEL_TENSOR_TENSOR_MODE = range(3)


class GatherMaskMode(IntEnum):
    """Has no effect on A2 and A3."""

    DEFAULT = 0


class ReduceOrder(IntEnum):
    """What `WholeReduceMax` and `WholeReduceMin` write for each repeat."""

    ORDER_VALUE_INDEX, ORDER_INDEX_VALUE, ORDER_ONLY_VALUE, ORDER_ONLY_INDEX = range(4)


class ReduceType(IntEnum):
    """The operation of `ReduceRepeat`, `ReduceDataBlock` and `ReducePairElem`."""

    SUM, MAX, MIN = range(3)


class SaturationMode(IntEnum):
    """A saturation switch: of half and bfloat16 results, of conversions to integers, or of integer arithmetic."""

    FLOAT, CAST, INT = range(3)


class TransposeType(IntEnum):
    """A change of layout. `Transpose` does the last three."""

    TRANSPOSE_TYPE_NONE, TRANSPOSE_NZ2ND_0213, TRANSPOSE_NZ2NZ_0213, TRANSPOSE_NZ2NZ_012_WITH_N = range(4)
    TRANSPOSE_NZ2ND_012_WITH_N, TRANSPOSE_NZ2ND_012_WITHOUT_N, TRANSPOSE_NZ2NZ_012_WITHOUT_N = range(4, 7)
    TRANSPOSE_ND2ND_ONLY, TRANSPOSE_ND_UB_GM, TRANSPOSE_GRAD_ND_UB_GM = range(7, 10)
    TRANSPOSE_ND2ND_B16, TRANSPOSE_NCHW2NHWC, TRANSPOSE_NHWC2NCHW = range(10, 13)


SelMode = SELMODE

"""Parameter classes and enums that differ in the front end, or that only it has."""

from __future__ import annotations

from enum import IntEnum
from typing import Any

from ..ir import dtypes
from ..ir.expr import Scalar
from ..language.builder import Mutable
from ..language.memory import padded


class DataCopyPadExtParams(padded.DataCopyPadExtParams):
    """Padding for `data_copy_pad`. The value is converted to the copy's dtype, so `dtype` may be left out."""

    def __init__(self, *values: Any, dtype: Any = None, **fields: Scalar) -> None:
        has_dtype = values and dtypes.find(values[0]) is not None
        super().__init__(*values[1:] if has_dtype else values, **fields)


class _Inert(Mutable):
    """Can be filled in like any parameter class, but is for an instruction that is not supported."""

    def __init__(self, *values: Any, **fields: Any) -> None:
        vars(self).update(fields)


_INERT = (
    "DataCopyCO12DstParams",
    "CheckLocalMemoryIAParam",
    "InitConstValueParams",
    "MmadParams",
    "FixpipeConfig",
    "FixpipeParamsV220",
    "LoadDataRepeatParam",
    "LoadImageToLocalParams",
    *(f"LoadData{kind}Params{version}" for kind in ("2D", "2dTranspose") for version in ("", "V2")),
    *(f"LoadData3DParams{version}" for version in ("V1", "V2", "V2Pro")),
    *(
        f"Aipp{part}Params"
        for part in ("", "Padding", "Swap", "SingleLine", "DataTypeConv", "ChannelPadding", "ColorSpaceConv")
    ),
)


class QuantModes(IntEnum):
    """How `fixpipe` would quantise."""

    NoQuant, F322F16, F322BF16, DEQF16, VDEQF16, QF322B8_PRE, VQF322B8_PRE, REQ8, VREQ8 = range(9)


class CO2Layout(IntEnum):
    """How `fixpipe` would lay out its result."""

    NZ, ROW_MAJOR, COLUMN_MAJOR = range(3)


class AippInputFormat(IntEnum):
    """The format of an image."""

    YUV420SP_U8, XRGB8888_U8, RGB888_U8, YUV400_U8 = 0, 1, 4, 9


CLASSES: dict[str, type] = {
    **{name: type(name, (_Inert,), {"__doc__": _Inert.__doc__}) for name in _INERT},
    **{cls.__name__: cls for cls in (DataCopyPadExtParams, QuantModes, CO2Layout, AippInputFormat)},
}

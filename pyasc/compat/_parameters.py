"""Parameter classes and enums that differ in the front end, or that only it has."""

from __future__ import annotations

from enum import IntEnum
from typing import Any

from ..ir import dtypes
from ..ir.expr import Scalar
from ..language.builder import Mutable
from ..language.memory import padded
from . import _cube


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
    "CheckLocalMemoryIAParam",
    "LoadImageToLocalParams",
    *(f"LoadData{kind}" for kind in ("2DParamsV2", "2dTransposeParamsV2", "3DParamsV1", "3DParamsV2Pro")),
    *(
        f"Aipp{part}Params"
        for part in ("", "Padding", "Swap", "SingleLine", "DataTypeConv", "ChannelPadding", "ColorSpaceConv")
    ),
)


class AippInputFormat(IntEnum):
    """The format of an image."""

    YUV420SP_U8, XRGB8888_U8, RGB888_U8, YUV400_U8 = 0, 1, 4, 9


CLASSES: dict[str, type] = {
    **{name: type(name, (_Inert,), {"__doc__": _Inert.__doc__}) for name in _INERT},
    **{cls.__name__: cls for cls in (DataCopyPadExtParams, AippInputFormat)},
    **_cube.CLASSES,
}

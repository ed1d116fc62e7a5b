"""Ascend C names that have no meaning here. Each says so when it is called, and what to use instead."""
from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

from ..errors import CompileError

_CUBE = "it programs the cube unit directly; multiply matrices with pyasc.Matmul"
_IMAGES = "it needs the image preprocessor and L1; copy with DataCopy and convert with vector instructions"
_WATCH = "it sets a hardware watchpoint; every access is already checked against its buffer"


def _refused(name: str, reason: str = _CUBE) -> Callable[..., NoReturn]:
    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise CompileError(f"{name} is not supported: {reason}")

    refuse.__name__, refuse.__qualname__, refuse.__doc__ = name, name, f"Not supported: {reason}."
    return refuse


LoadData = _refused("LoadData")
LoadDataWithSparse = _refused("LoadDataWithSparse")
LoadDataWithTranspose = _refused("LoadDataWithTranspose")
SetLoadDataBoundary = _refused("SetLoadDataBoundary")
SetLoadDataPaddingValue = _refused("SetLoadDataPaddingValue")
SetLoadDataRepeat = _refused("SetLoadDataRepeat")
InitConstValue = _refused("InitConstValue")
Mmad = _refused("Mmad")
MmadWithSparse = _refused("MmadWithSparse")
Fixpipe = _refused("Fixpipe")
SetFixpipePreQuantFlag = _refused("SetFixpipePreQuantFlag")
SetHF32Mode = _refused("SetHF32Mode")
SetHF32TransMode = _refused("SetHF32TransMode")
SetMMLayoutTransform = _refused("SetMMLayoutTransform")
InitConstValueParams = _refused("InitConstValueParams")
MmadParams = _refused("MmadParams")
FixpipeParamsV220 = _refused("FixpipeParamsV220")
LoadData2DParams = _refused("LoadData2DParams")
LoadData2dTransposeParams = _refused("LoadData2dTransposeParams")
DataCopyCO12DstParams = _refused("DataCopyCO12DstParams")
LoadImageToLocal = _refused("LoadImageToLocal", _IMAGES)
CheckLocalMemoryIA = _refused("CheckLocalMemoryIA", _WATCH)
CheckLocalMemoryIAParam = _refused("CheckLocalMemoryIAParam", _WATCH)

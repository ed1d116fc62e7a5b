"""Ascend C names that have no meaning here. Each says so when it is called, and what to use instead."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any, NoReturn

from ..errors import CompileError

_SPARSE = "multiply the dense matrix, with LoadData and Mmad"
_OLD = "use LoadData, Mmad and Fixpipe, or pyasc.Matmul"
_IMAGES = "it needs the image preprocessor; copy with DataCopy and convert with vector instructions"
_ON_FLAGS = "get flags from Compare or CompareScalar, combine them with And, Or and Not, and use Select"
_WATCH = "it sets a hardware watchpoint; every access is already checked against its buffer"


def __getattr__(name: str) -> Any:
    """Old pickles look here for what has since become supported."""
    if name.startswith("_"):
        raise AttributeError(name)
    return getattr(sys.modules["pyasc"], name)


def _refusal(name: str, message: str, doc: str) -> Callable[..., NoReturn]:
    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise CompileError(message)

    refuse.__name__, refuse.__qualname__, refuse.__doc__ = name, name, doc
    return refuse


def _refused(name: str, reason: str) -> Callable[..., NoReturn]:
    return _refusal(name, f"{name} is not supported: {reason}", f"Not supported: {reason}.")


def _absent(name: str, instead: str) -> Callable[..., NoReturn]:
    """An instruction that only other chips have."""
    return _refusal(name, f"{name} is not on A2/A3, so it is not supported: {instead}", f"Not on A2/A3: {instead}.")


LoadDataWithSparse = _refused("LoadDataWithSparse", _SPARSE)
MmadWithSparse = _refused("MmadWithSparse", _SPARSE)
Gemm = _refused("Gemm", _OLD)
Conv2D = _refused("Conv2D", _OLD)
FixpipeParams = _refused("FixpipeParams", "use FixpipeParamsV220")
LoadData3DParamsV2Pro = _refused("LoadData3DParamsV2Pro", "give its fields unpacked, in a LoadData3DParamsV2")
LoadImageToLocal = _refused("LoadImageToLocal", _IMAGES)
CheckLocalMemoryIA = _refused("CheckLocalMemoryIA", _WATCH)
CheckLocalMemoryIAParam = _refused("CheckLocalMemoryIAParam", _WATCH)
SoftmaxFlash = _refused("SoftmaxFlash", "it is deprecated; use SoftmaxFlashV2, and divide by exp_sum at the end")
GroupBarrier = _refused("GroupBarrier", "it serves cube resource groups; use SyncAll with workspaces, or IBSet")

# Cube instructions of other chips
LoadData2DParamsV2 = _absent("LoadData2DParamsV2", "use LoadData2DParams")
LoadData2dTransposeParamsV2 = _absent("LoadData2dTransposeParamsV2", "use LoadData2dTransposeParams")
LoadData3DParamsV1 = _absent("LoadData3DParamsV1", "use LoadData3DParamsV2")
LoadDataUnzip = _absent("LoadDataUnzip", "keep the weights uncompressed, and use LoadData")
MmadMx = _absent("MmadMx", "use Mmad, and scale the result")
BroadCastVecToMM = _absent("BroadCastVecToMM", "pass the row to Mmad as its bias")
SetFixPipeClipRelu = _absent("SetFixPipeClipRelu", "finish the result on the vector cores")
SetFixPipeAddr = _absent("SetFixPipeAddr", "finish the result on the vector cores")

# Vector instructions of other chips
Neg = _absent("Neg", "use Muls with -1")
Subs = _absent("Subs", "use Adds with the negated scalar")
Divs = _absent("Divs", "use Muls with the reciprocal, or Duplicate the scalar and use Div")
Ands = _absent("Ands", "Duplicate the scalar and use And")
Ors = _absent("Ors", "Duplicate the scalar and use Or")
Prelu = _absent("Prelu", "use Mul, CompareScalar and Select, or LeakyRelu for one slope")
Mull = _absent("Mull", "split the operands into 16-bit halves and use Mul")
MulsCast = _absent("MulsCast", "use Muls and then Cast")
AbsSub = _absent("AbsSub", "use Sub and then Abs")
ExpSub = _absent("ExpSub", "use Sub and then Exp")
Truncate = _absent("Truncate", "Cast from float32 to float32, which rounds to a whole number")
Interleave = _absent("Interleave", "use Gather with alternating offsets")
DeInterleave = _absent("DeInterleave", "use GatherMask with patterns 1 and 2")
VectorPadding = _absent("VectorPadding", "use Duplicate with a mask, or DataCopyPad")
Scatter = _absent("Scatter", "use Gather with the inverse offsets, or SetValue in a loop")
ProposalConcat = _absent("ProposalConcat", "use Sort32, which builds its own records")
ProposalExtract = _absent("ProposalExtract", "use Extract")
RpSort16 = _absent("RpSort16", "use Sort32")
MrgSort4 = _absent("MrgSort4", "use MrgSort")

# High-level instructions of other chips
Clamp = _absent("Clamp", "use ClampMin and ClampMax, or Max and Min for bounds that are tensors")
Quantize = _absent("Quantize", "use AscendQuant")
Dequantize = _absent("Dequantize", "use AscendDequant")
AntiQuantize = _absent("AntiQuantize", "use AscendAntiQuant")
PhiloxRandom = _absent("PhiloxRandom", "draw the numbers on the host, and pass them in")
Hypot = _absent("Hypot", "use Mul, Add and Sqrt")
Fma = _absent("Fma", "use MulAddDst or FusedMulAdd")
Rint = _absent("Rint", "use Round, which takes ties to even")
SinCos = _absent("SinCos", "use Sin and Cos")
Where = _absent("Where", "use Select, with flags from Compare or CompareScalar")
IsNan = _absent("IsNan", "Compare the tensor with itself for EQ, which only NaN fails")
IsInf = _absent("IsInf", "use Abs, and CompareScalar for EQ with infinity")
IsFinite = _absent("IsFinite", "use Abs, and CompareScalar for LT with infinity")
LogicalAnd = _absent("LogicalAnd", _ON_FLAGS)
LogicalAnds = _absent("LogicalAnds", _ON_FLAGS)
LogicalOr = _absent("LogicalOr", _ON_FLAGS)
LogicalOrs = _absent("LogicalOrs", _ON_FLAGS)
LogicalNot = _absent("LogicalNot", _ON_FLAGS)
LogicalXor = _absent("LogicalXor", _ON_FLAGS)
BitwiseAnd = _absent("BitwiseAnd", "use And on int16 or uint16 views")
BitwiseOr = _absent("BitwiseOr", "use Or on int16 or uint16 views")
BitwiseNot = _absent("BitwiseNot", "use Not on int16 or uint16 views")
BitwiseXor = _absent("BitwiseXor", "use Xor on int16 or uint16 views")

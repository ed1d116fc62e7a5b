"""The generated files are fresh, and the names that published operators use are real or say that they are not."""

import operator
import re

import pytest
from ub_kernels import fails

import pyasc
from support import only_refuses
from tools import reference

# Every Ascend C name in the 188 Atlas A2 operators of CANN's ops-math, most used first, but for three that program
# the cube unit.
USED = """
GlobalTensor TPipe.InitBuffer GlobalTensor.SetGlobalBuffer TPipe GetBlockIdx LocalTensor TQue.AllocTensor
TQue.FreeTensor TQue.DeQue TQue.EnQue TQue TBuf TBuf.Get DataCopy Cast DataCopyPad GetBlockNum Duplicate
LocalTensor.GetValue PipeBarrier Muls LocalTensor.SetValue Add SetFlag WaitFlag LocalTensor.ReinterpretCast Mul Adds
TPipe.FetchEventID Sub GetTPipePtr Div Select Abs Mins GetUserWorkspace LocalTensor.GetPhyAddr TQueBind Compare
CompareScalar Maxs Exp And Sqrt Gather TransDataTo5HD ArithProgression Ln ToFloat Max Min SyncAll SetAtomicNone
SetAtomicAdd ShiftRight DataCacheCleanAndInvalid GatherMask InitGlobalMemory ReduceSum CreateVecIndex Floor ReduceMax
ShiftLeft TPipe.AllocEventID LocalTensor.GetSize SetSysWorkspace Axpy Copy Log Not Broadcast Ceil Cos Sin Trunc Atan
Reciprocal Sign ascendc_assert printf CeilDivision GetScalarBitcodeValue ResetMask Acos Asin Asinh DumpTensor
TQue.HasTensorInQue MulAddDst ReduceMin Round Rsqrt SetAtomicMax SetAtomicMin SetDeqScale TQueSync Tan ToBfloat16
TBuf.GetWithOffset InitOutput Or TPipe.ReleaseEventID Extract MrgSort LocalTensor.SetSize Sort TPipe.Destroy Concat
PopStackBuffer Sum Xor ListTensorDesc.GetDataPtr ListTensorDesc Brcb CrossCoreSetFlag ListTensorDesc.GetDesc
TensorDesc.GetShape GetSubBlockIdx GetSysWorkSpacePtr Matmul SetMaskNorm TensorDesc.SetShapeAddr
SetVectorMask Sort32 TPipe.Reset TensorDesc CrossCoreWaitFlag TensorDesc.GetDim PairReduceSum ScalarCountLeadingZero
SetMaskCount WholeReduceMax Compares DisableDmaAtomic Arange BroadCast
"""
CUBE_ONLY = ["LoadDataWithSparse", "MmadWithSparse", "Gemm"]


@pytest.mark.parametrize("path", reference.GENERATED, ids=lambda path: path.name)
def test_generated_files_are_fresh(path):
    is_fresh = path.read_text(encoding="utf-8") == reference.GENERATED[path]()
    assert is_fresh, f"{path.name} is stale: run python -m tools.reference"


def test_no_used_name_is_a_mere_refusal():
    values = dict(zip(USED.split(), operator.attrgetter(*USED.split())(pyasc), strict=True))
    assert [name for name, value in values.items() if not callable(value) or only_refuses(value)] == []


@pytest.mark.parametrize("name", CUBE_ONLY)
def test_the_rare_cube_instructions_point_to_mmad(name, engine):
    fails(None, lambda call: call(1, 2), getattr(pyasc, name), match=f"{name} is not supported.*Mmad")


def test_the_reference_marks_just_the_names_that_refuse():
    refusing = [name for name in pyasc.__all__ if only_refuses(getattr(pyasc, name))]
    section = reference.instructions_page().split("### Ascend C names that have no meaning here")[1].split("\n#")[0]
    assert set(CUBE_ONLY) < set(refusing) == set(re.findall(r"`(\w+)`", section))
    for name in refusing:
        with pytest.raises(pyasc.CompileError, match=rf"{name} is not .*supported: \w"):
            getattr(pyasc, name)()

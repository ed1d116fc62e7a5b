"""The generated files are fresh, and the names that published operators use all exist."""

import operator

import pytest
from ub_kernels import fails

import pyasc
from tools import reference

# Every Ascend C name in the 188 Atlas A2 operators of CANN's ops-math, most used first.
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
PopStackBuffer Sum Xor ListTensorDesc.GetDataPtr ListTensorDesc Brcb CrossCoreSetFlag Fixpipe ListTensorDesc.GetDesc
TensorDesc.GetShape GetSubBlockIdx GetSysWorkSpacePtr LoadData Matmul Mmad SetMaskNorm TensorDesc.SetShapeAddr
SetVectorMask Sort32 TPipe.Reset TensorDesc CrossCoreWaitFlag TensorDesc.GetDim PairReduceSum ScalarCountLeadingZero
SetMaskCount WholeReduceMax Compares DisableDmaAtomic Arange BroadCast
"""


@pytest.mark.parametrize("path", reference.GENERATED, ids=lambda path: path.name)
def test_generated_files_are_fresh(path):
    is_fresh = path.read_text(encoding="utf-8") == reference.GENERATED[path]()
    assert is_fresh, f"{path.name} is stale: run python -m tools.reference"


def test_every_used_name_exists_and_is_documented():
    page = reference.instructions_page()
    assert all(callable(value) for value in operator.attrgetter(*USED.split())(pyasc))
    assert [name for name in USED.split() if f"`{name.rpartition('.')[2]}" not in page] == []


@pytest.mark.parametrize("name", ["LoadData", "Mmad", "Fixpipe"])
def test_the_cube_units_own_instructions_point_to_matmul(name, engine):
    fails(None, lambda call: call(1, 2), getattr(pyasc, name), match=f"{name} is not supported.*pyasc.Matmul")

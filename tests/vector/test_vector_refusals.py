"""Mistakes are named at their line."""

import numpy as np
import pytest
from on_core import run

import pyasc
from pyasc import CMPMODE, SELMODE, GatherMaskParams, RoundMode, TransposeType, UnaryRepeatParams

# Each takes 256 float32 zeros, the same bytes as halves, 256 uint32 offsets that all equal n, and n.
COMPILE_ERRORS = [
    (lambda f, h, u, n: pyasc.Cast(f.ReinterpretCast(pyasc.bfloat16), h, RoundMode.CAST_RINT, 8), "to float32 first"),
    (lambda f, h, u, n: pyasc.Cast(f.ReinterpretCast(pyasc.int32), h, RoundMode.CAST_NONE, 8), "use CAST_RINT"),
    (lambda f, h, u, n: pyasc.Cast(f, u, RoundMode.CAST_NONE, 8), "ReinterpretCast"),
    (lambda f, h, u, n: pyasc.Duplicate(u.ReinterpretCast(pyasc.int8), 0, 8), "Duplicate has no int8"),
    (lambda f, h, u, n: pyasc.Duplicate(f, 0, 8, 1), "either a count, or a mask"),
    (lambda f, h, u, n: pyasc.Axpy(h, f, 2, 8), "no float32 to float16"),
    (lambda f, h, u, n: pyasc.Compare(u, f, f, CMPMODE.LT, 64), "must be uint8"),
    (lambda f, h, u, n: pyasc.Select(f, u, f, 1.0, SELMODE.VSEL_TENSOR_TENSOR_MODE, 8), "src1 must be a tensor"),
    (lambda f, h, u, n: pyasc.ReduceSum(h, f, f, 8), "one dtype"),
    (lambda f, h, u, n: pyasc.ShiftLeft(u, u, u, 8), "by a tensor is not on A2/A3"),
    (lambda f, h, u, n: pyasc.Adds(f, 1.0, f, 8), "scalar first is not on A2/A3"),
    (lambda f, h, u, n: pyasc.Scatter(f, f, u, 0, 8), "Scatter is not on A2/A3.*Gather"),
    (lambda f, h, u, n: pyasc.Transpose(f, f), "Transpose has no float32"),
    (lambda f, h, u, n: pyasc.GatherMask(h, h, u, False, 0, GatherMaskParams()), "must be uint16"),
    (lambda f, h, u, n: pyasc.TransDataTo5HD([0] * 16, [0] * 16, pyasc.TransDataTo5HDParams()), "pass dtype="),
]
TURN = TransposeType.TRANSPOSE_NCHW2NHWC
FAULTS = [
    (lambda f, h, u, n: pyasc.Gather(f, f[128], u, 0, 8), 196608, "ub-out-of-bounds"),
    (lambda f, h, u, n: pyasc.Gather(f, f[128], u, 0, 8), 2**32 - 4, "ub-out-of-bounds"),
    (lambda f, h, u, n: pyasc.Gather(f, f[128], u, n, 8), 2**31, "ub-out-of-bounds"),
    (lambda f, h, u, n: pyasc.Gather(f, f[128], u, 0, 8), 6, "ub-misaligned"),
    (lambda f, h, u, n: pyasc.Gatherb(u[128], u, u, 1, pyasc.GatherRepeatParams()), 16, "ub-misaligned"),
    (lambda f, h, u, n: pyasc.Brcb(f, f, n, pyasc.BrcbRepeatParams()), 5, "ub-out-of-bounds"),
    (lambda f, h, u, n: pyasc.ShiftRight(u, u, n, 8), 33, "field-overflow"),
    (lambda f, h, u, n: pyasc.Duplicate(f, 0, 64, 1, n, 8), 0, "field-overflow"),
    (lambda f, h, u, n: pyasc.Cast(u.ReinterpretCast(pyasc.int4), h, RoundMode.CAST_RINT, n), 7, "field-overflow"),
    (
        lambda f, h, u, n: pyasc.Cast(h, u.ReinterpretCast(pyasc.int4), 0, [n, 0], 1, UnaryRepeatParams()),
        9,
        "field-overflow",
    ),
    (
        lambda f, h, u, n: pyasc.CompareScalar(u.ReinterpretCast(pyasc.uint8), f, 0, CMPMODE.LT, n),
        65,
        "compare-truncated",
    ),
    (lambda f, h, u, n: pyasc.ReduceMax(f, f, f, n), 257, "ub-out-of-bounds"),
    (lambda f, h, u, n: pyasc.ReduceMax(f[n], f, f, 8, True), 1, "ub-misaligned"),
    (lambda f, h, u, n: pyasc.WholeReduceSum(f, f, 64, 2, n, 1, 8), 256, "ub-out-of-bounds"),
    (lambda f, h, u, n: pyasc.GatherMask(f[248], f, u, False, 0, GatherMaskParams()), 0xFFFF, "ub-out-of-bounds"),
    (lambda f, h, u, n: pyasc.GatherMask(f, f, 3, True, n, GatherMaskParams()), 2**32 - 1, "ub-out-of-bounds"),
    (lambda f, h, u, n: pyasc.GatherMask(f, f, n, False, 0, GatherMaskParams()), 8, "field-overflow"),
    (
        lambda f, h, u, n: pyasc.Transpose(f, f[128], u, pyasc.TransposeParamsExt(1, n, 1, 8, TURN)),
        17,
        "ub-out-of-bounds",
    ),
    (lambda f, h, u, n: pyasc.Transpose(f, f[128], u, pyasc.TransposeParamsExt(1, 2, 1, n, TURN)), 7, "ub-misaligned"),
    (
        lambda f, h, u, n: pyasc.TransDataTo5HD([n] * 16, [f] * 16, pyasc.TransDataTo5HDParams()),
        196608,
        "ub-out-of-bounds",
    ),
    (lambda f, h, u, n: pyasc.Sort32(f, f, u, n), 5, "ub-out-of-bounds"),
    (
        lambda f, h, u, n: pyasc.MrgSort(f, pyasc.MrgSortSrcList(f, f), pyasc.MrgSort4Info([1] * 4, False, n)),
        7,
        "field-overflow",
    ),
    (
        lambda f, h, u, n: pyasc.MrgSort(f, pyasc.MrgSortSrcList(f, f), pyasc.MrgSort4Info([1] * 4, False, 3, n)),
        2,
        "field-overflow",
    ),
]


def failure(call, number):
    with pytest.raises(pyasc.Error) as caught:
        run(
            lambda f, u, n: call(f, f.ReinterpretCast(pyasc.half), u, n),
            np.zeros(256, np.float32),
            np.full(256, number, np.uint32),
            numbers=[number],
        )
    assert (caught.value.file, caught.value.line) == (__file__, call.__code__.co_firstlineno)
    return caught


@pytest.mark.parametrize("call, message", COMPILE_ERRORS)
def test_compile_error(call, message, engine):
    assert failure(call, 0).match(message)


@pytest.mark.parametrize("call, number, id", FAULTS)
def test_fault(call, number, id, engine):
    assert failure(call, number).value.id == id

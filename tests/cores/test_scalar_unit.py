"""System variables, scalar helpers, event ids and output."""

import math
import struct

import ml_dtypes
import numpy as np
import pytest
from ub_kernels import at, fails, load, put, scratch

import pyasc
from pyasc import HardEvent, RoundMode

pytestmark = pytest.mark.usefixtures("engine")


def test_system_variables():
    @pyasc.kernel
    def identity(out):
        start = pyasc.GetSystemCycle()
        put(
            out + 16 * pyasc.GetBlockIdx(),
            pyasc.GetBlockIdx(),
            pyasc.GetBlockNum(),
            pyasc.GetSubBlockIdx(),
            pyasc.GetTaskRation(),
            1 if pyasc.ASCEND_IS_AIV else 0,
            pyasc.ASCEND_IS_AIC(),
            pyasc.GetDataBlockSizeInBytes(),
            pyasc.GetSystemCycle() > start,
        )

    out = np.zeros((3, 16), np.int64)
    identity[3](out)
    assert out[:, :8].tolist() == [[block, 3, 0, 1, 1, 0, 32, 1] for block in range(3)]


def test_event_ids():
    @pyasc.kernel
    def ids(out):
        pipe = pyasc.TPipe()
        first, second = pipe.AllocEventID(HardEvent.S_V), pipe.AllocEventID(HardEvent.S_V)
        put(out, first, second, pipe.FetchEventID(HardEvent.S_V), pipe.FetchEventID(HardEvent.V_S))
        pipe.ReleaseEventID(first, HardEvent.S_V)
        out[4] = pyasc.GetTPipePtr().FetchEventID(HardEvent.S_V)

    out = np.zeros(5, np.int64)
    ids[1](out)
    assert out.tolist() == [0, 1, 2, 0, 0]


def test_que_sync_orders_two_pipes():
    @pyasc.kernel
    def through(x, y):
        local, sync = scratch(pyasc.TPipe(), x.dtype, 8), pyasc.TQueSync(pyasc.PIPE_MTE2, pyasc.PIPE_MTE3)
        pyasc.DataCopy(local, at(x), 8)
        sync.SetFlag(0)
        sync.WaitFlag(0)
        pyasc.DataCopy(at(y), local, 8)
        pyasc.DataCacheCleanAndInvalid(at(y), pyasc.CacheLine.SINGLE_CACHE_LINE, pyasc.DcciDst.CACHELINE_OUT)
        pyasc.DataCacheCleanAndInvalid(entire_type=pyasc.CacheLine.ENTIRE_DATA_CACHE, dst=at(y))

    x, y = np.arange(8, dtype=np.int32), np.zeros(8, np.int32)
    through[1](x, y)
    np.testing.assert_array_equal(y, x)
    fails(None, lambda: pyasc.TQueSync(pyasc.PIPE_S, pyasc.PIPE_ALL), match="no event S_ALL")


def test_bit_counts():
    @pyasc.kernel
    def count(out, word):
        put(
            out,
            pyasc.ScalarGetCountOfValue(word, 1),
            pyasc.GetBitCount(word, 0),
            pyasc.ScalarGetSFFValue(word, 1),
            pyasc.GetSFFValue(word, 0),
            pyasc.ScalarCountLeadingZero(word),
            pyasc.CountBitsCntSameAsSignBit(word),
            pyasc.ScalarGetCountOfValue(2**64 - 1, 1),
            pyasc.CeilDivision(7, word % 4),
        )

    for word in (0, -1, 1, 0x0F00, -0x0F01, -(2**63), 2**63 - 1, 6):
        out, bits = np.zeros(8, np.int64), f"{word % 2**64:064b}"
        count[1](out, word)
        same = -1 if word in (0, -1) else 63 - len(bits.lstrip(bits[0]))
        assert out.tolist() == [
            bits.count("1"),
            bits.count("0"),
            bits[::-1].find("1"),
            bits[::-1].find("0"),
            64 - len(bits.lstrip("0")),
            same,
            64,
            math.ceil(7 / (word % 4)) if word % 4 else 0,
        ]


def test_scalar_conversions():
    @pyasc.kernel
    def convert(out, value):
        modes = (RoundMode.CAST_RINT, RoundMode.CAST_ROUND, RoundMode.CAST_FLOOR, RoundMode.CAST_CEIL)
        bits = pyasc.GetScalarBitcodeValue(value)
        put(
            out,
            *[pyasc.ScalarCast(value, pyasc.int32, mode) for mode in modes],
            pyasc.Cast(value, pyasc.half, RoundMode.CAST_ODD),
            pyasc.ToFloat(pyasc.ToBfloat16(value)),
            bits,
            pyasc.GetScalarBitcodeValue(bits, pyasc.uint32, pyasc.float32),
        )

    out = np.zeros(8)
    for value, expected in [
        (2.5, [2, 3, 2, 3, 2.5]),
        (-2.5, [-2, -3, -3, -2, -2.5]),
        (2048.5, [2048, 2049] * 2 + [2050]),
        (1e10, [2**31 - 1] * 4 + [65504]),
        (math.nan, [0] * 4 + [math.nan]),
    ]:
        convert[1](out, value)
        (bits,) = struct.unpack("I", struct.pack("f", value))
        np.testing.assert_array_equal(out, [*expected, float(ml_dtypes.bfloat16(value)), bits, np.float32(value)])
    fails(None, lambda: pyasc.ScalarCast(1.0, pyasc.half, RoundMode.CAST_RINT), match="CAST_ODD")


def test_assertions_format_their_values():
    def checked(limit, scale):
        core = pyasc.GetBlockIdx()
        pyasc.ascendc_assert(core < limit, "{%s} core %03d of %#x, %-5.1f%%\n", "{0}", core, 255, scale)
        if core == 4:
            pyasc.Trap()

    error = fails("assertion", checked, 2, 0.25, blocks=4)
    assert (error.block, error.message) == (2, "{{0}} core 002 of 0xff, 0.2  %")
    assert fails("assertion", checked, 9, 0.0, blocks=6, match="Trap").block == 4


def test_output(capsys):
    @pyasc.kernel
    def show(x):
        pyasc.printf("%d %s %.2f\n", pyasc.GetBlockNum(), "100%", x[1])
        local = load(scratch(pyasc.TPipe(), x.dtype, 16), x, 4)
        pyasc.DumpTensor(local, 7, 4, pyasc.ShapeInfo([3, 2]))
        pyasc.DumpAccChkPoint(at(x), 8, 2, 1)
        local.Print(2)

    show[1](np.arange(1, 5, dtype=np.float16))
    assert capsys.readouterr().out.splitlines() == [
        "1 100% 2.00",
        "DumpTensor: desc=7, addr=0x0, data_type=float16, position=UB, dump_size=4",
        "shape is [3, 2], dumpSize is 4, data is not enough.",
        "[[1.000000,2.000000],",
        "[3.000000,4.000000],",
        "[-,-]]",
        "DumpTensor: desc=8, addr=0x4, data_type=float16, position=GM, dump_size=1",
        "[3.000000]",
        "DumpTensor: desc=0, addr=0x0, data_type=float16, position=UB, dump_size=2",
        "[1.000000, 2.000000]",
    ]

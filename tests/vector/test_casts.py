"""Every entry of the Cast table, against exact rational arithmetic."""

import functools
import math
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from on_core import assert_same, run

import pyasc
from pyasc import RoundMode, SaturationMode
from pyasc.language.vector.conversion import CASTS

PAIRS = [
    (source, target)
    for source in CASTS
    for target in CASTS[source]
    if pyasc.int4 not in (source, target) and (source, target) != (pyasc.int32, pyasc.half)
]


def samples(dtype):
    """Ties, their neighbours and the ends of every range."""
    rng = np.random.default_rng(1)
    if dtype.kind != "f":
        low, high = dtype.limits
        ties = [
            sign * (2**top + odd * 2 ** (top - digits) + off)
            for sign in (1, -1)
            for top, digits in ((11, 11), (14, 11), (24, 24), (30, 24), (62, 24))
            for odd in (1, 3)
            for off in (-1, 0, 1)
        ]
        values = [low, high, high - 1, 0, 1, *ties, *rng.integers(low, high, 40).tolist()]
        return np.array([value for value in values if low <= value <= high], dtype.dtype)
    edges = [
        0.5,
        1.5,
        2.5,
        127.5,
        128.5,
        255.5,
        32767.5,
        65504,
        65520,
        2**23,
        2**31,
        2**63,
        2**-25,
        3 * 2**-25,
        2**-134,
        1 + 2**-11,
        1 + 3 * 2**-11,
        1 + 2**-8,
        1 + 3 * 2**-8,
        3.4e38,
        0,
        *(rng.standard_normal(12) * 50),
    ]
    with np.errstate(over="ignore"):
        edges = np.array(edges, np.float32)
        values = np.r_[edges, np.nextafter(edges, np.inf), np.nextafter(edges, -np.inf), np.inf, np.nan]
        return np.r_[values, -values].astype(dtype.dtype)


def whole(value, mode):
    if mode is RoundMode.CAST_ROUND:
        return math.trunc(value + Fraction(1 if value > 0 else -1, 2))
    if mode is RoundMode.CAST_ODD:
        return (math.trunc(abs(value)) | (value.denominator != 1)) * (1 if value > 0 else -1)
    rules = {RoundMode.CAST_FLOOR: math.floor, RoundMode.CAST_CEIL: math.ceil, RoundMode.CAST_TRUNC: math.trunc}
    return rules.get(mode, round)(value)


def exactly(value, source, target, mode):
    if target.kind != "f":
        low, high = target.limits
        return 0 if value != value else whole(Fraction(min(max(value, low), high)), mode)
    if not math.isfinite(value) or (value == 0 and source is not target):
        return value
    if source is target:
        return float(whole(Fraction(value), mode))
    info = ml_dtypes.finfo(target.dtype)
    exponent = abs(value).bit_length() if isinstance(value, int) else math.frexp(value)[1]
    step = Fraction(2) ** (max(exponent - 1, info.minexp) - info.nmant)
    result = abs(float(whole(Fraction(value) / step, mode) * step))
    if result > float(info.max):
        stops = (RoundMode.CAST_TRUNC, RoundMode.CAST_ODD, RoundMode.CAST_FLOOR if value > 0 else RoundMode.CAST_CEIL)
        result = float(info.max) if mode in stops else math.inf
    return math.copysign(result, value)


@functools.cache
def expected(source, target):
    values = samples(source).astype(np.float64 if source.kind == "f" else np.int64).tolist()
    return [np.array([exactly(value, source, target, mode) for value in values]) for mode in CASTS[source][target]]


@pytest.mark.parametrize("source, target", PAIRS, ids=str)
def test_every_mode(source, target, engine):
    x, modes = samples(source), CASTS[source][target]
    count = x.size

    def body(src, *outputs):
        for dst, mode in zip(outputs, modes):
            pyasc.Cast(dst, src, mode, count)

    _, *outputs = run(body, x, *[np.zeros(count, target.dtype) for _ in modes])
    for output, wanted in zip(outputs, expected(source, target)):
        assert_same(output, wanted)


def test_int4_round_trip_at_a_run_time_count(engine):
    def body(x, packed, back, count):
        pyasc.Cast(packed.ReinterpretCast(pyasc.int4), x, RoundMode.CAST_FLOOR, count)
        pyasc.Cast(back, packed.ReinterpretCast(pyasc.int4), RoundMode.CAST_NONE, count)

    x = np.linspace(-11, 11, 300).astype(np.float16)
    _, packed, back = run(body, x, np.full(150, 0x55, np.int8), np.zeros(300, np.float16), numbers=[282])
    nibbles = np.clip(np.floor(x[:282]), -8, 7).astype(np.int8)
    assert_same(packed, np.r_[nibbles[0::2] & 15 | nibbles[1::2] << 4, [0x55] * 9])
    assert_same(back, np.r_[nibbles, [0] * 18])


def test_narrowing_in_place(engine):
    x = np.arange(1000, dtype=np.float32)
    (out,) = run(lambda t: pyasc.Cast(t.ReinterpretCast(pyasc.half), t, RoundMode.CAST_NONE, 1000), x)
    assert_same(out.view(np.float16)[:1000], x)


def test_cast_deq_with_a_parameter_set_for_each_lane(engine):
    scales, offsets = tuple(0.25 * (lane + 1) for lane in range(16)), tuple(range(-40, 40, 5))

    def body(x, out, table):
        pyasc.SetDeqScale(table, pyasc.VdeqInfo(scales, offsets, (True,) * 16))
        pyasc.CastDequant(out, x, 160, True, True)

    x = np.arange(-80, 80, dtype=np.int16).reshape(10, 16)
    _, out, _ = run(body, x, np.full((10, 2, 16), 7, np.int8), np.zeros(16, np.uint64))
    assert_same(out[:, 1], np.clip(np.rint(x * scales + offsets), -128, 127))
    assert (out[:, 0] == 7).all()


@pytest.mark.parametrize("on", [0, 1])
def test_saturation_switches_set_at_run_time(on, engine):
    def body(halves, results, sums, narrow, words, flags, on):
        for mode in (SaturationMode.FLOAT, SaturationMode.CAST, SaturationMode.INT):
            flags.SetValue(int(mode), pyasc.GetSaturationFlag(mode=mode))
            pyasc.SetSaturationFlag(on, mode=mode)
        pyasc.FusedMulAdd(results, halves, halves, 4)
        pyasc.WholeReduceSum(sums, halves[16], 4, 1, 1, 1, 8)
        pyasc.Cast(narrow, halves[32], RoundMode.CAST_RINT, 2)
        pyasc.Adds(words, words, 30000, 2)

    halves = np.zeros(48, np.float16)
    halves[:4], halves[16:20], halves[32:34] = [-40000, np.nan, 2, np.inf], [60000, 60000, -30000, 0], [300, -130]
    _, results, sums, narrow, words, flags = run(
        body,
        halves,
        np.full(4, -2, np.float16),
        np.zeros(1, np.float16),
        np.zeros(2, np.int8),
        np.array([30000, -5], np.int16),
        np.zeros(3, np.int32),
        numbers=[on],
    )
    assert_same(flags, [0, 1, 0])
    assert_same(results, [65504 - 40000, 0, -2, 65504] if on else [np.inf, np.nan, -2, np.nan])
    assert_same(sums, [65504 - 30000 if on else np.inf])
    assert_same(narrow, [127, -128] if on else [44, 126])
    assert_same(words, [32767 if on else 60000 - 65536, 29995])


@pytest.mark.parametrize("count", [1, 8, 17, 32, 1000])
def test_subnormals_round_to_bfloat16_among_ordinary_values(count):
    """Some CPUs have an instruction for this, which takes them for zero."""
    rng = np.random.default_rng(count)
    tiny = (rng.integers(0, 2**7, count) << 16 | rng.choice([0, 1, 0x7FFF, 0x8000, 0x8001, 0xFFFF], count)).astype("u4")
    values = np.where(np.arange(count) % 37 < 3, tiny.view(np.float32), rng.standard_normal(count, np.float32))
    values[1::2] *= -1
    values[5::41] = np.nan
    result = np.zeros(count, ml_dtypes.bfloat16)
    _, result = run(lambda x, y: pyasc.Cast(y, x, RoundMode.CAST_RINT, count), values, result)
    assert_same(result, values.astype(ml_dtypes.bfloat16))
    assert_same(pyasc.ops.cast(values, pyasc.bfloat16), result)

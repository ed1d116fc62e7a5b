"""Element-wise instructions, fills and comparisons in every call form, against NumPy."""

import inspect

import numpy as np
import pytest
from on_core import assert_same, lane_indices, run

import pyasc
from pyasc import CMPMODE, SELMODE, BinaryRepeatParams, MaskMode, UnaryRepeatParams
from support import random

GAPS = 0x0F0F_00F3_8000_1235


def relu(x):
    return np.where(x <= 0, 0, x)


# Each takes the two sources and dst's old values. The scalar is 3.
FLOAT_RULES = {
    "AddRelu": lambda a, b, d: relu(a + b),
    "SubRelu": lambda a, b, d: relu(a - b),
    "MulAddDst": lambda a, b, d: a * b + d,
    "FusedMulAdd": lambda a, b, d: a * d + b,
    "MulAddRelu": lambda a, b, d: relu(a * d + b),
    "Axpy": lambda a, b, d: a * 3 + d,
    "LeakyRelu": lambda a, b, d: np.where(a < 0, a * 3, a),
    "Reciprocal": lambda a, b, d: 1 / a,
    "Rsqrt": lambda a, b, d: 1 / np.sqrt(a.astype(np.float32)),
}
INTEGER_RULES = {
    "And": lambda a, b, d: a & b,
    "Or": lambda a, b, d: a | b,
    "Not": lambda a, b, d: ~a,
    "ShiftLeft": lambda a, b, d: a << 3,
    "ShiftRight": lambda a, b, d: a >> 3,
}


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.int16, np.uint16])
def test_values(dtype, engine):
    rules = FLOAT_RULES if np.dtype(dtype).kind == "f" else INTEGER_RULES
    calls = tuple((getattr(pyasc, name), list(inspect.signature(getattr(pyasc, name)).parameters)[2]) for name in rules)

    def body(a, b, *outputs):
        for (instruction, third), dst in zip(calls, outputs):
            instruction(dst, a, *((b,) if third == "src1" else (3,) if third == "scalar" else ()), 203)

    a, b, old = (random(210, dtype, seed) for seed in range(3))
    _, _, *outputs = run(body, a, b, *[old] * len(rules))
    for rule, output in zip(rules.values(), outputs):
        with np.errstate(invalid="ignore"):
            assert_same(output, np.r_[rule(a, b, old)[:203], old[203:]])


def test_logic_on_32_bits_counts_halves(engine):
    a, b = random(40, np.int32, 1), random(40, np.int32, 2)
    assert_same(run(lambda a, b: pyasc.And(a, a, b, 60), a, b)[0], np.r_[(a & b)[:30], a[30:]])


def test_run_time_bit_mask_and_strides(engine):
    def body(dst, a, b, word, repeats, stride):
        pyasc.MulAddDst(dst, a, b, [word, 0], repeats, BinaryRepeatParams(stride, 1, 0, 16, 4, stride))

    dst, a, b = random(400, np.float32, 1), random(200, np.float16, 2), random(200, np.float16, 3)
    out, _, _ = run(body, dst, a, b, numbers=[GAPS, 3, 2])
    lanes = [lane for lane in range(64) if GAPS >> lane & 1]
    dst[lane_indices(np.float32, 3, lanes, 2, 16)] += (
        a[lane_indices(np.float16, 3, lanes, 1, 4)].astype(np.float32) * b[lane_indices(np.float16, 3, lanes, 0, 2)]
    )
    assert_same(out, dst)


def test_counter_mode_runs_more_than_255_repeats(engine):
    def body(dst, src, count):
        pyasc.SetMaskCount()
        pyasc.SetVectorMask(0, count, mode=MaskMode.COUNTER)
        pyasc.Duplicate(dst, 5, pyasc.MASK_PLACEHOLDER, 1, 1, 8, is_set_mask=False)
        pyasc.Add(dst, dst, src, pyasc.MASK_PLACEHOLDER, 1, BinaryRepeatParams(src1_rep_stride=0), is_set_mask=False)
        pyasc.SetMaskNorm()
        pyasc.ResetMask()

    out, _ = run(body, np.zeros(20000, np.int32), np.arange(64, dtype=np.int32), numbers=[19001])
    assert_same(out, np.r_[5 + np.arange(19001) % 64, [0] * 999])


def test_an_integer_mask_in_counter_mode_is_a_count_with_a_warning(engine):
    def body(dst):
        pyasc.SetMaskCount()
        pyasc.Adds(dst, dst, 1, 70, 1, UnaryRepeatParams())
        pyasc.SetMaskNorm()

    with pytest.warns(pyasc.KernelWarning, match=r"pass \[count, 0\]"):
        (out,) = run(body, np.zeros(80, np.int32))
    assert_same(out, np.arange(80) < 70)


@pytest.mark.parametrize("dtype, first", [(np.int16, 32700), (np.float16, -7), (np.float16, 1999), (np.float32, 0.1)])
def test_create_vec_index_rounds_as_the_device_does(dtype, first, engine):
    (out,) = run(lambda dst, n: pyasc.CreateVecIndex(dst, first, n), np.zeros(3000, dtype), numbers=[2990])
    per_block = 32 // out.itemsize
    blocks = [dtype(first) + np.arange(per_block, dtype=dtype)]
    while len(blocks) * per_block < 3000:
        blocks.append(blocks[-1] + dtype(per_block) if len(blocks) < 8 else blocks[-8] + dtype(8 * per_block))
    assert_same(out, np.r_[np.concatenate(blocks)[:2990], [0] * 10])


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_select_through_the_compare_register(dtype, engine):
    lanes = 256 // np.dtype(dtype).itemsize

    def body(a, b, flags, word, by_bits, by_address, by_scalar):
        params = BinaryRepeatParams()
        pyasc.Compare(a, b, CMPMODE.LT, 37, params)
        pyasc.ResetMask()
        pyasc.Select(by_bits, a, b, 2, params, SELMODE.VSEL_CMPMASK_SPR)
        pyasc.Compare(flags, a, b, CMPMODE.GE, 2 * lanes)
        word.SetValue(0, flags.GetPhyAddr())
        pyasc.SetCmpMask(word)
        pyasc.Select(by_address, a, b, repeat_times=2, repeat_params=params, sel_mode=SELMODE.VSEL_TENSOR_TENSOR_MODE)
        pyasc.SetCmpMask(b)
        pyasc.Select(by_scalar, flags, a, 2, params)

    a, b = random((2, lanes), dtype, 1), random((2, lanes), dtype, 2)
    *_, by_bits, by_address, by_scalar = run(body, a, b, np.zeros(32, np.uint8), np.zeros(4, np.uint32), a, a, a)
    assert_same(by_bits, np.where((a[0] < b[0]) & (np.arange(lanes) < 37), a, b))
    assert_same(by_address, np.maximum(a, b))
    assert_same(by_scalar, np.where(a >= b, a, b[0, 0]))


def test_compare_takes_source_strides(engine):
    a = random(400, np.float32, 1)
    _, flags = run(
        lambda a, flags: pyasc.Compares(flags, a, 0.1, CMPMODE.GT, 5, 3, UnaryRepeatParams(1, 2, 8, 17)),
        a,
        np.zeros(24, np.uint8),
    )
    assert_same(flags, np.packbits(a[lane_indices(np.float32, 3, range(64), 2, 17)] > 0.1, bitorder="little"))

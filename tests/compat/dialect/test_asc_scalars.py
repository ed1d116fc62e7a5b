"""Run-time scalars follow C, and compile-time ones Python."""

import ctypes
import itertools

import numpy as np
import pytest
from asc_helpers import on_gm, put

import asc
from asc.codegen.errors import CodegenError, UnsupportedSyntaxError
from asc.language.core.dtype import KnownTypes
from asc.language.core.struct import Field, Struct, StructField
from pyasc import KernelError

pytestmark = pytest.mark.usefixtures("engine")
WIDTH = asc.ConstExpr(7)


def results(kernel, count, *args, dtype=np.float64):
    out = np.zeros(count, dtype)
    kernel[1](out, *args)
    return out.tolist()


@asc.jit
def operators(out, a, b):
    put(
        out,
        (
            a + b,
            a - b,
            a * b,
            a / b,
            a // b,
            a % b,
            a & b,
            a | b,
            a ^ b,
            a << 3,
            a >> 3,
            -a,
            a < b,
            a >= b,
            not a,
            a.ceildiv(b),
            a / 4,
            a % 4,
        ),
    )


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.int64, np.uint16, np.uint32, np.uint64])
def test_integers_wrap_and_truncate(dtype):
    limits = np.iinfo(dtype)

    def cut(value):
        return (value - limits.min) % 2**limits.bits + limits.min

    def quotient(a, b):
        return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)

    for a, b in itertools.product(map(cut, (0, 7, -7, limits.max, limits.min + 1)), map(cut, (2, -3, limits.max))):
        q = quotient(a, b)
        expected = [
            a + b,
            a - b,
            a * b,
            q,
            q,
            a - q * b,
            a & b,
            a | b,
            a ^ b,
            a << 3,
            a >> 3,
            -a,
            a < b,
            a >= b,
            not a,
            quotient(cut(a + b - 1), b),
            quotient(a, 4),
            a - 4 * quotient(a, 4),
        ]
        assert results(operators, 18, dtype(a), dtype(b), dtype=dtype) == list(map(cut, expected)), (a, b)


def test_the_leftmost_run_time_operand_gives_the_type():
    @asc.jit
    def kernel(out, i, f, wide, flag):
        put(
            out,
            (
                i * 0.5,
                0.5 * i,
                i + f,
                f + i,
                i + wide,
                wide + i,
                f // 2,
                f / 3,
                i < 3.5,
                7 / 2,
                flag + 127,
                i.cast(asc.float32) / 2,
                f.cast(asc.int32),
                i * 2**30,
                i**2,
                ~i,
                f % 2,
            ),
        )
        assert i.dtype == asc.int32 and f.dtype == asc.float32 and wide.dtype == asc.int64 and flag.dtype == asc.int8

    assert results(kernel, 17, 3, 2.5, np.int64(2**32 + 1), True) == [
        0,
        0,
        5,
        5.5,
        4,
        2**32 + 4,
        1.25,
        np.float32(2.5) / np.float32(3),
        0,
        3.5,
        -128,
        1.5,
        2,
        -(2**30),
        9,
        -4,
        0.5,
    ]


@asc.jit
def halved(value, by=2):
    return value / by


@asc.jit
def halved_at_compile_time(value: asc.ConstExpr[int]):
    return value / 2


def test_constants_become_scalars_in_helpers_loops_and_branches():
    @asc.jit
    def kernel(out, n, k: asc.ConstExpr[int]):
        total, big, last = 0.0, 2**30, 0
        for _ in range(n):
            total += 0.1
            big += 2**29
        for i in asc.range(3, 4):
            last = i / 2
        unrolled = 0
        for i in asc.static_range(2):
            unrolled += i / 2
        put(
            out,
            (
                halved(7),
                halved(9),
                halved(value=7.0),
                halved_at_compile_time(7),
                total,
                big,
                last,
                unrolled,
                k / 2,
                k.value,
                WIDTH * 2,
                WIDTH.value,
                (2**30 if n else 1) * 4,
                asc.number(7, asc.int32) / 2,
                asc.number(2**40, asc.int64) + n,
                asc.ceildiv(n, 2),
                asc.ceildiv(7, 2) / 8,
                asc.property(asc.TOTAL_L1_SIZE),
                asc.property(asc.ONE_BLK_SIZE) * 1024,
            ),
        )

    tenth = np.float32(0.1)
    assert results(kernel, 19, 3, 5) == [
        3,
        4,
        3.5,
        3.5,
        tenth + tenth + tenth,
        -3 * 2**29,
        1,
        0.5,
        2.5,
        5,
        14,
        7,
        0,
        3,
        2**40 + 3,
        2,
        0.5,
        524160,
        -32768,
    ]
    assert asc.ceildiv(7, 2) == 4 and halved(7) == 3.5


def test_elements_and_results_have_types():
    @asc.jit
    def kernel(out, x, h):
        small = asc.array(asc.int8, 2, fill_value=100)
        small[1] = small[0] + 1
        listed = asc.array(asc.float32, values=[1, 2.5])
        local = asc.LocalTensor(asc.half, asc.TPosition.VECIN, 64, 48)
        put(
            out,
            (
                on_gm(x).get_value(offset=0) / 2,
                on_gm(x)(1) + 100,
                on_gm(h).get_value(0) + 1,
                small[1] * 2,
                len(small),
                listed[1] // 2,
                local.get_size() / 32,
                asc.get_block_num() / 2,
                local[16].get_phy_addr(),
                local.get_position() == asc.TPosition.VECIN,
                asc.scalar_get_sff_value(0, 1),
                asc.scalar_cast(2.5, asc.int32, asc.RoundMode.CAST_ROUND) / 2,
            ),
        )

    assert results(kernel, 12, np.int8([7, 100]), np.float16([2048])) == [
        3,
        -56,
        2048,
        -54,
        2,
        1.25,
        1,
        0,
        96,
        1,
        -1,
        1,
    ]


@asc.jit
def mark(out, index):
    on_gm(out).set_value(index, 1)
    return 1


def test_and_and_or_evaluate_both_sides():
    @asc.jit
    def kernel(out, zero, two):
        put(
            out,
            (
                zero and mark(out, 6),
                two or mark(out, 7),
                two and two,
                zero != 0 and two / zero > 1,
                two.logical_and(zero),
                two.logical_or(zero),
            ),
        )

    assert results(kernel, 8, 0, 2) == [0, 1, 1, 0, 0, 1, 1, 1]
    with pytest.raises(KernelError, match="division-by-zero"):
        results(operators, 18, 1, 0)


def test_control_flow():
    @asc.jit
    def kernel(out, n):
        steps: int = 0
        while n != 1:
            if n % 2:
                n = 3 * n + 1
            elif n > 0:
                n /= 2
            else:
                pass
            steps += 1
        total = 0
        for i in range(2, steps, 3):
            total += i
        put(out, (steps, total))

    assert results(kernel, 2, 27) == [111, sum(range(2, 111, 3))]


class Inner(Struct):
    scale = Field(dtype=KnownTypes.float32, default=0.1)
    tag = Field(KnownTypes.int8, 1, name="Tag")


class Outer(Struct):
    small = Field(asc.uint8, 200)
    wide = Field(asc.int64)
    mask = Field(asc.uint64, 2**64 - 1)
    inner = StructField(struct_cls=Inner, name="innerTiling")


def test_structs_are_typed_and_private_to_each_core():
    @asc.jit
    def kernel(out, data):
        data.inner.tag += asc.get_block_idx()
        for _ in range(data.inner.tag):
            data.small += 30
        made = Outer(wide=7)
        made.inner.scale = 3
        put(
            out + 8 * asc.get_block_idx(),
            (
                data.small,
                data.wide + 1,
                data.mask >> 60,
                data.inner.scale,
                made.wide / 2,
                made.inner.scale / 2,
                made.wide.ceildiv(2),
            ),
        )

    data, out = Outer(wide=2**40), np.zeros((2, 8))
    for wide in (2**40, 2**41):
        data.wide = wide
        kernel[2](out, data)
        assert out[:, :7].tolist() == [[small, wide + 1, 15, np.float32(0.1), 3, 1.5, 4] for small in (230, 4)]
    assert (data.small, data.inner.tag, data.mask) == (200, 1, 2**64 - 1)


def test_a_global_struct_is_read_again():
    shared = Inner(tag=3)

    @asc.jit
    def kernel(out):
        put(out, (shared.tag,))

    assert results(kernel, 1) == [3]
    shared.tag = 4
    assert results(kernel, 1) == [4]


def test_structs_on_the_host():
    class Tight(Struct, pack=1):
        a = Field(asc.int8, 1)
        b = Field(asc.int32, 2)

    assert Tight().pack() == b"\1\2\0\0\0"
    assert Outer(wide=-2).pack() == (
        b"\xc8" + bytes(7) + b"\xfe" + b"\xff" * 15 + bytes(ctypes.c_float(0.1)) + b"\1\0\0\0"
    )
    assert len(asc.adv.TCubeTiling(m=3).pack()) == 49 * 4 and isinstance(asc.adv.SoftmaxTiling(), Struct)
    assert Outer(wide=1).inner is not Outer(wide=1).inner
    for fields, message in (({}, "needs a value for 'wide'"), ({"wide": 1, "wode": 2}, "no field 'wode'")):
        with pytest.raises(RuntimeError, match=message):
            Outer(**fields)
    with pytest.raises(TypeError, match="holds a Inner"):
        Outer(wide=1, inner=3)


def plan(length):
    try:
        import math

        return math.isqrt(length), sum(i for i in range(length))
    except ValueError:
        return 0, 0


def test_python_evaluates_undecorated_functions_of_constants():
    def second(tensor):
        return tensor.get_value(1) / 2

    @asc.jit
    def kernel(out, x, length: asc.ConstExpr, dtype: asc.ConstExpr[asc.DataType]):
        root, total = plan(length)
        asc.static_assert(total == 45, f"{total} is wrong")
        assert isinstance(dtype, asc.DataType) and x.dtype is dtype and str(dtype) == "int16"
        put(out, (root / 2, dtype.sizeof(), dtype.bitwidth, dtype.is_signed(), second(on_gm(x))))

    assert results(kernel, 5, np.int16([0, 5]), 10, asc.DataType("int16")) == [1.5, 2, 16, 1, 2]


def fails_to_compile(n):
    asc.static_assert(n > 9, "too small")


def asserts(n):
    assert n > 9, "too small"


def pastes(n):
    asc.inline("int a = 0;")


def misspells(n):
    asc.TQue().enqueue(n)


def tries(n):
    try:
        pass
    finally:
        pass


@pytest.mark.parametrize(
    ("body", "error", "message"),
    [
        (fails_to_compile, CodegenError, "too small"),
        (asserts, CodegenError, "too small"),
        (pastes, CodegenError, "not supported"),
        (misspells, CodegenError, "did you mean 'enque'"),
        (tries, UnsupportedSyntaxError, "try is not supported"),
    ],
)
def test_compile_errors_name_their_line(body, error, message):
    helper = asc.jit(body)

    @asc.jit
    def kernel():
        helper(asc.number(1, asc.int32))

    with pytest.raises(error, match=message) as raised:
        kernel[1]()
    assert raised.value.line == body.__code__.co_firstlineno + 1

"""The pointer-style API against NumPy."""

import numpy as np
import pytest
from ub_kernels import fails

import pyasc
from pyasc import PIPE_MTE2, PIPE_S, PIPE_V, c
from support import check, guarded, random

pytestmark = pytest.mark.usefixtures("engine")
N = 200


def loaded(address):
    local = c.ubuf(address.dtype, N)
    c.asc_copy_gm2ub_align_sync(local, address, N * address.dtype.itemsize)
    return local


@pyasc.kernel
def apply(x, y, z, compute):
    c.asc_init()
    a, b, d = loaded(x), loaded(y), loaded(z)
    compute(d, a, b)
    c.asc_sync()
    c.asc_copy_ub2gm_align(z, d, N * z.dtype.itemsize)


def operands(dtype):
    return abs(random(N, dtype, 1)) + 1, random(N, dtype, 2), random(N, dtype, 3)


BINARY = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "max": np.maximum,
    "min": np.minimum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "add_relu": lambda a, b: (a + b).clip(0),
    "sub_relu": lambda a, b: (a - b).clip(0),
}
SCALAR = {
    "add_scalar": np.add,
    "sub_scalar": np.subtract,
    "mul_scalar": np.multiply,
    "max_scalar": np.maximum,
    "min_scalar": np.minimum,
    "leakyrelu": lambda a, s: np.where(a < 0, a * s, a),
    "shiftleft": np.left_shift,
    "shiftright": np.right_shift,
}
UNARY = {
    "abs": np.abs,
    "exp": np.exp,
    "log": np.log,
    "sqrt": np.sqrt,
    "rsqrt": lambda a: a**-0.5,
    "rcp": np.reciprocal,
    "relu": lambda a: a.clip(0),
    "not": np.invert,
}
CASES = {
    **{name: (lambda d, a, b: (d, a, b), lambda d, a, b, f=f: f(a, b)) for name, f in BINARY.items()},
    **{name: (lambda d, a, b: (d, b, 2), lambda d, a, b, f=f: f(b, 2)) for name, f in SCALAR.items()},
    **{name: (lambda d, a, b: (d, a), lambda d, a, b, f=f: f(a)) for name, f in UNARY.items()},
    "fma": (lambda d, a, b: (d, a, b), lambda d, a, b: a * b + d),
    "mul_add": (lambda d, a, b: (d, a, b), lambda d, a, b: a * d + b),
    "axpy": (lambda d, a, b: (d, a, 2), lambda d, a, b: a * 2 + d),
    "duplicate": (lambda d, a, b: (d, 2), lambda d, a, b: np.full_like(d, 2)),
}


@pytest.mark.parametrize("name", CASES)
def test_both_forms_of_each_compute_call(name):
    (arguments, oracle), call = CASES[name], getattr(c, f"asc_{name}")
    x, y, z = operands(np.int16 if name in ("and", "or", "not", "shiftleft", "shiftright") else np.float32)
    pointers = (len(call.signatures[1].parameters) - len(call.signatures[0].parameters)) // 2

    def compute(d, a, b):
        call(*arguments(d, a, b), 77)
        c.asc_set_vector_mask(0, 0b110)
        call(*arguments(d + 96, a + 96, b + 96), 2, *[1] * pointers, *[2] * pointers)

    expected, step = z.copy(), 64 // z.itemsize
    lanes = [*range(77), 97, 98, 97 + step, 98 + step]
    expected[lanes] = oracle(z, x, y)[lanes]
    apply[1](x, y, z, compute)
    np.testing.assert_allclose(z, expected, rtol=1e-6)


@pytest.mark.parametrize(
    "name, source, target, oracle",
    [
        ("half2float", np.float16, np.float32, lambda x: x),
        ("float2half", np.float32, np.float16, lambda x: x),
        ("float2int32_rn", np.float32, np.int32, np.rint),
        ("float2int32_rna", np.float32, np.int32, lambda x: np.trunc(x + np.copysign(0.5, x))),
        ("float2int32_rd", np.float32, np.int32, np.floor),
        ("half2int8_ru", np.float16, np.int8, np.ceil),
        ("half2int16_rz_sync", np.float16, np.int16, np.trunc),
    ],
)
def test_casts(name, source, target, oracle):
    x, z, call = (np.arange(N) / 4 - 25).astype(source), np.zeros(N, target), getattr(c, f"asc_{name}")
    apply[1](x, x, z, lambda d, a, b: call(dst=d, src=a, count=N))
    np.testing.assert_array_equal(z, oracle(x))


def test_bursts_padding_and_scalar_access():
    @pyasc.kernel
    def rows(x, y):
        c.asc_init()
        a, b = c.ubuf(x.dtype, 32), c.ubuf(x.dtype, 32)
        c.asc_set_copy_pad_val(-1)
        c.asc_copy_gm2ub_align(a, x + 1, 2, 20, 1, 2, 8, 1)
        c.asc_sync_mte2(0)
        c.asc_copy_ub2ub(b, a, 2, 1, 1, 0)
        c.asc_sync_notify(PIPE_V, PIPE_S, 0)
        c.asc_sync_wait(PIPE_V, PIPE_S, 0)
        (b + 8)[7] = b[1] + b[9] + c.block_num()
        c.asc_sync_vec()
        c.asc_copy_ub2gm(y.astype(pyasc.uint8), b, 64)

    y = guarded(16, np.int32)
    rows[1](np.arange(20, dtype=np.int32), y)
    check(y, [-1, 1, 2, 3, 4, 5, -1, -1, -1, 8, 9, 10, 11, 12, -1, 10])


def test_atomics_and_an_array_declared_in_a_loop():
    @pyasc.kernel
    def column_sums(x, y, rows):
        c.asc_init()
        for row in range(c.asc_get_block_idx(), rows, c.asc_get_block_num()):
            local = c.ubuf(x.dtype, 16 * 1024)
            c.asc_copy_gm2ub_sync(local, x + 8 * row, 32)
            c.asc_set_atomic_add_int()
            c.asc_copy_ub2gm_sync(y, local, 32)
            c.asc_set_atomic_none()

    x, y = random((30, 8), np.int32, 1), np.zeros(8, np.int32)
    column_sums[3](x, y, 30)
    np.testing.assert_array_equal(y, x.sum(0))


@pytest.mark.parametrize(
    "fault_id, match, compute",
    [
        ("copy-truncated", "last 8 of these 40 bytes", lambda d, a, b: c.asc_copy_ub2ub(d, a, 40)),
        ("ub-out-of-bounds", "asc_add", lambda d, a, b: c.asc_add(d, a, b + 8, N)),
        ("ub-out-of-bounds", "element 200", lambda d, a, b: d[N]),
        ("ub-misaligned", "src1", lambda d, a, b: c.asc_add(d, a, b + 1, 8)),
        ("ub-capacity", "do not fit", lambda d, a, b: c.ubuf(pyasc.int8, 196608)),
        (None, "asc_add takes", lambda d, a, b: c.asc_add(d, a, b)),
        (None, "must be a GlobalAddress", lambda d, a, b: c.asc_copy_gm2ub(d, a, 32)),
        (None, "converts float16 to float32", lambda d, a, b: c.asc_half2float(d, a, 8)),
        (None, "no event", lambda d, a, b: c.asc_sync_wait(PIPE_MTE2, PIPE_MTE2, 0)),
    ],
)
def test_mistakes(fault_id, match, compute):
    fails(fault_id, apply.__wrapped__, *operands(np.float32), compute, match=match)

"""Whole products: dtypes, transposes, formats, bias, quantisation and the order of rounding."""

import itertools
import os
import re
import subprocess
import sys
from fractions import Fraction

import numpy as np
import pytest
from cube_kernels import any_tiling, gm, product, registered, tensor, tiling_for, to_nz, whole
from ml_dtypes import bfloat16

import pyasc
from pyasc import CubeFormat
from pyasc.jit import cache
from pyasc.jit.codegen import panels, products
from pyasc.jit.llvm.target import Target, host
from support import SENTINEL, check, guarded, random


@pyasc.kernel(cube_only=True)
def multiply(
    a, b, c, tiling, bias=None, trans_a=None, trans_b=None, formats: pyasc.ConstExpr = (0, 0, 0), quant=None, dtype=None
):
    mm = pyasc.Matmul(
        gm(dtype or a.dtype, trans_a is not None, formats[0]),
        gm(dtype or b.dtype, trans_b is not None, formats[1]),
        gm(c.dtype, format=formats[2]),
    )
    pyasc.REGIST_MATMUL_OBJ(pyasc.TPipe(), None, mm, tiling)
    mm.SetTensorA(tensor(a.astype(dtype or a.dtype)), trans_a is not None and trans_a)
    mm.SetTensorB(tensor(b.astype(dtype or b.dtype)), trans_b is not None and trans_b)
    if bias is not None:
        mm.SetBias(tensor(bias))
    if isinstance(quant, pyasc.GlobalAddress):
        mm.SetQuantVector(tensor(quant))
    elif quant is not None:
        mm.SetQuantScalar(quant)
    mm.IterateAll(tensor(c))
    mm.End()


@pytest.mark.parametrize(
    ("dtype", "bias_dtype", "out"),
    [
        (np.float16, np.float32, np.float32),
        (np.float16, np.float16, np.float16),
        (bfloat16, np.float32, bfloat16),
        (np.float32, np.float16, np.float16),
        (np.int8, np.int32, np.int32),
    ],
)
def test_dtypes_on_awkward_shapes(engine, dtype, bias_dtype, out):
    for m, n, k in [(1, 1, 1), (7, 17, 9), (59, 259, 261), (515, 3, 5), (3, 5, 0), (1, 131, 70), (2, 3, 16390)]:
        a, b, bias = whole((m, k), dtype, 1), whole((k, n), dtype, 2), whole(n, bias_dtype, 3)
        c = guarded((m, n), out)
        multiply[1](a, b, c, tiling_for(m, n, k), bias)
        check(c, (product(a, b) + bias).astype(out))


def test_int8_sums_beyond_float32_are_exact(engine):
    a, b, c = np.full((3, 3001), -127, np.int8), np.full((3001, 5), 127, np.int8), guarded((3, 5), np.int32)
    multiply[1](a, b, c, tiling_for(3, 5, 3001))
    check(c, product(a, b))


@pytest.mark.parametrize("format", [CubeFormat.ND, CubeFormat.NZ])
@pytest.mark.parametrize("dtype", [np.float32, np.int8])
def test_transposes_chosen_at_run_time(engine, dtype, format):
    m, n, k = 51, 267, 270
    a, b = whole((m, k), dtype, 1), whole((k, n), dtype, 2)

    def stored(matrix, transposed):
        matrix = np.ascontiguousarray(matrix.T if transposed else matrix)
        return to_nz(matrix, 32 // matrix.itemsize) if format else matrix

    for trans_a, trans_b in np.ndindex(2, 2):
        c = guarded((m, n), np.int32 if dtype is np.int8 else dtype)
        operands = stored(a, trans_a), stored(b, trans_b), c
        with any_tiling(engine):
            multiply[1](*operands, tiling_for(m, n, k), None, trans_a, trans_b, (format, format, 0))
        check(c, product(a, b))


@pytest.mark.parametrize(("dtype", "format"), [(np.float32, "NZ"), (bfloat16, "ND"), (np.int8, "ND")])
def test_a_few_rows_have_the_bits_of_many(dtype, format):
    rng, format = np.random.default_rng(0), CubeFormat[format]
    for n, k in [(64, 64), (301, 109), (70, 8300)]:
        a, b = (rng.uniform(-128, 128, shape).astype(dtype) for shape in ((20, k), (k, n)))
        many = guarded((20, n), np.int32 if dtype is np.int8 else np.float32)
        for m, trans_b in itertools.product((20, 1, 2, 4, 5, 8, 9), (False, True)):
            stored, c = np.ascontiguousarray(b.T if trans_b else b), guarded((m, n), many.dtype)
            stored = to_nz(stored, 8) if format else stored
            multiply[1](a, stored, c, tiling_for(m, n, k), trans_b=trans_b, formats=(0, format, 0))
            many = c if m == 20 and not trans_b else many
            check(c, many[:m])
        np.testing.assert_allclose(many, product(a, b), rtol=0, atol=0 if dtype is np.int8 else k / 1000)


def test_int4(engine):
    a, b = (np.random.default_rng(seed).integers(-8, 8, shape) for seed, shape in ((1, (9, 70)), (2, (70, 22))))

    def packed(values):
        return np.ascontiguousarray((values[:, ::2] & 15 | values[:, 1::2] << 4).astype(np.int8))

    for trans_b in (False, True):
        c = guarded((9, 22), np.int32)
        multiply[1](
            packed(a),
            packed(b.T if trans_b else b),
            c,
            tiling_for(9, 22, 70, base_k=64),
            trans_b=trans_b,
            dtype=pyasc.int4,
        )
        check(c, a @ b)


def test_output_formats(engine):
    a, b = whole((32, 9), np.float16, 1), whole((9, 37), np.float16, 2)
    nz, aligned = np.zeros((3, 32, 16), np.float32), np.zeros((32, 48), np.float16)
    multiply[1](a, b, nz, tiling_for(32, 37, 9), formats=(0, 0, CubeFormat.NZ))
    multiply[1](a, b, aligned, tiling_for(32, 37, 9), formats=(0, 0, CubeFormat.ND_ALIGN))
    np.testing.assert_array_equal(nz, to_nz(product(a, b), 16))
    np.testing.assert_array_equal(aligned, np.pad(product(a, b), [(0, 0), (0, 11)]))


def test_quantised_outputs(engine):
    a, b, bias = whole((5, 300), np.int8, 1) * 3, whole((300, 270), np.int8, 2), whole(270, np.int32, 3)
    total, tiling = product(a, b) + bias, tiling_for(5, 270, 300)
    halves, signed, unsigned = (guarded((5, 270), dtype) for dtype in (np.float16, np.int8, np.uint8))
    multiply[1](a, b, halves, tiling, bias, quant=int(np.float32(0.1).view(np.uint32)))
    check(halves, (total * 0.0999755859375).astype(np.float16))
    multiply[1](a, b, signed, tiling, bias, quant=0x7FA03F000000)
    check(signed, np.clip(np.rint(total / 2) - 3, -128, 127))
    scales, offsets = (2.0 ** -(np.arange(270) % 4)).astype(np.float32), np.arange(270) - 20
    words = scales.view(np.uint32).astype(np.uint64) | (offsets % 512).astype(np.uint64) << np.uint64(37)
    multiply[1](a.astype(np.float16), b.astype(np.float16), unsigned, tiling, bias.astype(np.float32), quant=words)
    check(unsigned, np.clip(np.rint(total * scales) + offsets, 0, 255))


@pytest.mark.parametrize("dtype", [np.float16, bfloat16, np.float32])
def test_simulator_and_compiler_agree_bit_for_bit(dtype):
    if dtype is not np.float16 and not host().has_fma:
        pytest.skip("this CPU rounds each product")
    for scale in (1.0, 1e-20):
        a, b = random((33, 300), dtype, 1, scale), random((300, 41), dtype, 2, scale)
        compiled, simulated = guarded((33, 41), np.float32), guarded((33, 41), np.float32)
        multiply[1](a, b, compiled, tiling_for(33, 41, 300))
        with pyasc.simulate():
            multiply[1](a, b, simulated, tiling_for(33, 41, 300))
        assert compiled.tobytes() == simulated.tobytes()


@pytest.mark.parametrize("trans_b", [False, True])
def test_bfloat16_keeps_subnormals_and_signed_zeros(trans_b):
    """A CPU's dot products flush subnormals and take terms in pairs, and neither may show."""
    if not host().has_fma:
        pytest.skip("this CPU rounds each product")
    m, n, k = 29, 40, 7
    a, b, zeros = random((m, k), np.float32, 1), random((k, n), np.float32, 2), np.zeros(n, np.float32)
    one_subnormal, infinite = np.zeros_like(a), b.copy()
    one_subnormal[17, 6], infinite[6, 3] = 2.0**-130, np.inf
    cases = [
        (one_subnormal, b * 2.0**100, zeros),
        (a * 2.0**100, b * 2.0**-130, zeros),
        (a * 0, b, zeros + 2.0**-140),
        (-abs(a) * 0, abs(b), -zeros),
        (a, infinite, zeros),
        *[(a * 2.0**-60, b * 2.0**-power, zeros) for power in range(40, 72, 4)],
    ]
    for left, right, bias in cases:
        left, right, c = left.astype(bfloat16), right.astype(bfloat16), guarded((m, n), np.float32)
        expected = np.tile(bias, (m, 1))
        for column, row in zip(left.T.astype(np.float64), right.astype(np.float64), strict=True):
            expected = (expected + np.outer(column, row)).astype(np.float32)
        multiply[1](left, right.T.copy() if trans_b else right, c, tiling_for(m, n, k), bias, trans_b=trans_b)
        assert c.tobytes() == expected.tobytes()


def test_simulated_multiply_add_rounds_once():
    a, b = np.float32([[1 + 2**-23]]), np.float32([[2**-24 * (1 - 2**-23)]])
    bias, c = np.float32([1 + 2**-23]), guarded((1, 1), np.float32)
    assert Fraction(a.item()) * Fraction(b.item()) < Fraction(1, 2**24)  # just short of halfway, which float64 loses
    with pyasc.simulate():
        multiply[1](a, b, c, tiling_for(1, 1, 1), bias)
    check(c, [bias])


def test_plain_x86_64_gives_the_same_products():
    if not host().is_x86:
        pytest.skip("needs an x86 CPU")
    code = "import test_matmul_products as t, numpy as np; t.test_dtypes_on_awkward_shapes(0, *[np.float16] * 3)"
    subprocess.run(
        [sys.executable, "-c", code],
        check=True,
        timeout=120,
        env={
            **os.environ,
            "NUMBA_CPU_NAME": "x86-64",
            "NUMBA_CPU_FEATURES": "",
            "PYTHONPATH": os.pathsep.join(sys.path),
        },
    )


def test_older_cpus_multiply_int8_in_pairs(older_cpu):
    """Each number of rows takes another tile, and the extremes would show an instruction that saturates."""
    fresh, (a, b) = pyasc.kernel(multiply, cube_only=True), (random((m, 133), np.int8, m) for m in (9, 70))
    a[0], b[:2] = -128, [[-128], [127]]
    for m in (1, 3, 8, 9):
        c = guarded((m, 70), np.int32)
        fresh[1](a, b, c, tiling_for(m, 70, 133), trans_b=True)
        check(c, product(a[:m], b.T))


AVX512 = Target("x86_64-unknown-linux-gnu", "skylake-avx512", "+avx2,+fma,+f16c,+avx512f,+avx512bw")
ARM = Target("aarch64-unknown-linux-gnu", "generic", "+neon,+dotprod")


@pytest.mark.parametrize(
    ("target", "dtype", "instruction"),
    [
        (AVX512, bfloat16, r"vfmadd\w+ .*%zmm"),
        (AVX512._replace(features=f"{AVX512.features},+avx512vnni"), np.int8, r"vpdpbusd .*%zmm"),
        (AVX512._replace(features=f"{AVX512.features},+avx512bf16"), bfloat16, r"vdpbf16ps .*%zmm"),
        (ARM, np.float16, r"fmla\s+v"),
        (ARM, np.int8, r"sdot\s+v"),
    ],
)
def test_other_cpus(monkeypatch, target, dtype, instruction):
    """Their code is generated, and the same tiles are run on this CPU, with the dot products spelled out."""
    rng, fresh, trans_b = np.random.default_rng(0), pyasc.kernel(multiply, cube_only=True), target.is_x86 or None
    a, b = (rng.integers(-128, 128, shape).astype(dtype) for shape in ((59, 261), (261, 259)))
    c, stored = guarded((59, 259), np.int32 if dtype is np.int8 else np.float32), b.T.copy() if trans_b else b
    with monkeypatch.context() as patch:
        patch.setattr("pyasc.jit.llvm.target.host", lambda: target)
        code = fresh.inspect("asm", a, stored, c, tiling_for(59, 259, 261), None, None, trans_b, (0, 0, 0))
        assert re.search(instruction, code.replace("\t", " "))
    tile, dot_for = panels.registers(target), products.dot_for
    monkeypatch.setattr(panels, "registers", lambda _: tile)
    monkeypatch.setattr(products, "dot_for", lambda _, *args, **kw: dot_for(target, *args, **kw)._replace(intrinsic=""))
    monkeypatch.setattr(cache, "key", lambda text, key=cache.key: key(f"{target}{text}"))
    for m in (1, 7, 59):
        fresh[1](a, stored, c, tiling_for(m, 259, 261), None, None, trans_b, (0, 0, 0))
        np.testing.assert_array_equal(c[:m], product(a, b)[:m])
    assert fresh.stats.compiles == 1


def test_pitches_atomics_and_a_scalar_a(engine):
    @pyasc.kernel(cube_only=True)
    def corner(a, b, c, tiling, atomic):
        mm = registered(a, b, c, tiling)
        mm.SetOrgShape(8, 12, 10, org_kc=9)
        mm.SetTail(tail_m=3, tail_k=4)
        mm.IterateAll(tensor(c), atomic)
        mm.SetTensorA(1.5)
        mm.SetSingleShape(1, 5, 10)
        mm.IterateAll(tensor(c + 4 * 9))
        mm.IterateAll(tensor(c), fake_msg=True)

    a, b = whole((8, 10), np.float32, 1), whole((10, 12), np.float32, 2)
    for atomic, combine in enumerate((lambda old, new: new, np.add, np.maximum, np.minimum)):
        c = np.ones((8, 9), np.float32)
        expected = c.copy()
        expected[:3, :5], expected[4, :5] = combine(1, a[:3, :4] @ b[:4, :5]), 1.5 * b[:, :5].sum(0)
        corner[1](a, b, c, tiling_for(5, 5, 5), atomic)
        np.testing.assert_array_equal(c, expected)


@pytest.mark.parametrize("short", "abc")
def test_a_tiling_that_is_too_large_faults_at_its_line(engine, short):
    a, b, c = (guarded((16 if name == short else 32, 32), np.float32) for name in "abc")
    with pytest.raises(pyasc.KernelError, match=f"of '{short}'") as raised:
        multiply[1](a, b, c, tiling_for(32, 32, 32))
    with open(raised.value.file) as source:
        assert "IterateAll" in source.readlines()[raised.value.line - 1]
    assert raised.value.id == "gm-out-of-bounds" and (c.base == SENTINEL).all()


def test_without_strict_what_is_outside_is_zero_and_unwritten(engine):
    lenient = pyasc.kernel(multiply, strict=False, cube_only=True)
    a, b, c = whole(20 * 32 + 3, np.float16, 1), whole(19 * 32 + 5, np.float16, 2), guarded((25, 32), np.float32)
    full_a, full_b = (np.pad(x, (0, 1024 - x.size)).reshape(32, 32) for x in (a, b))
    with pytest.warns(pyasc.KernelWarning):
        lenient[1](a, b, c, tiling_for(32, 32, 32), trans_b=True)
    check(c, product(full_a, full_b.T)[:25])

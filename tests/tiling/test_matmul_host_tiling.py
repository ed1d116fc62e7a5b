"""The host classes, against the guarantees that programs rely on."""

import dataclasses
import random

import pytest

import pyasc
from pyasc.tiling import (
    BatchMatmulTiling,
    CubeFormat,
    DataType,
    MatmulApiTiling,
    MatrixTraverse,
    MultiCoreMatmulTiling,
    TPosition,
)


def planner(m, n, k, dim, dtype=DataType.DT_FLOAT16, c=TPosition.GM):
    host = MultiCoreMatmulTiling(pyasc.PlatformAscendC())
    assert not any(
        [
            host.set_a_type(TPosition.GM, CubeFormat.ND, dtype, False),
            host.set_b_type(TPosition.GM, CubeFormat.ND, dtype, False),
            host.set_c_type(c, CubeFormat.ND, DataType.DT_FLOAT),
            host.set_dim(dim),
            host.set_org_shape(m, n, k),
            host.set_shape(-1, n, k),
            host.set_buffer_space(-1, -1, -1),
        ]
    )
    return host


def filled(host):
    tiling = pyasc.TCubeTiling()
    assert host.get_tiling(tiling) == 0
    return tiling


def summary(t):
    return t.used_core_num, t.single_core_m, t.single_core_n, t.base_m, t.base_n


def test_documented_tilings():
    assert len(dataclasses.fields(pyasc.TCubeTiling)) == 49
    assert summary(filled(planner(512, 1024, 512, 48))) == (32, 128, 128, 128, 128)
    assert summary(filled(planner(2048, 768, 64, 8, c=TPosition.VECCALC))) == (8, 512, 384, 128, 128)
    host = planner(1024, 640, 256, 2, c=TPosition.VECCALC)
    assert not any([host.set_fix_split(256, 128, -1), host.set_traverse(MatrixTraverse.FIRSTN), host.enable_bias(True)])
    tiling = filled(host)
    assert summary(tiling) == (2, 512, 640, 256, 128) and tiling.iterate_order == tiling.is_bias == 1
    assert (host.get_core_num(), host.get_single_shape(), host.get_base_k()) == ((2, 2, 1), (512, 640, 256), 128)


def test_random_tilings_are_valid_and_exact():
    rng = random.Random(0)
    for _ in range(300):
        m, n, k = (rng.choice([rng.randint(1, 999), 16 * rng.randint(1, 200)]) for _ in range(3))
        dim, in_ub = rng.randint(1, 48), rng.random() < 0.5
        dtype, size = rng.choice([(DataType.DT_FLOAT, 4), (DataType.DT_BF16, 2), (DataType.DT_INT8, 1)])
        t = filled(planner(m, n, k, dim, dtype, TPosition.VECIN if in_ub else TPosition.GM))
        assert m % t.single_core_m == n % t.single_core_n == 0 and t.single_core_k == k
        assert t.used_core_num == m // t.single_core_m * (n // t.single_core_n) <= dim
        assert all(
            single % 16 or single % base == 0
            for single, base in ((t.single_core_m, t.base_m), (t.single_core_n, t.base_n))
        )
        assert t.base_m % 16 == t.base_n % 16 == t.base_k % 16 == 0 and t.step_m == t.step_n == 1
        assert 0 < max(t.base_m, t.base_n) * t.base_k * size <= 65536
        assert t.base_m * t.base_n * 4 <= (98304 if in_ub else 131072)


def test_single_shapes_are_pinned_bounded_and_split_along_k():
    host = planner(100, 64, 64, 8)
    host.set_single_shape(48, -1, -1)
    assert summary(filled(host))[:3] == (6, 48, 32)
    host = planner(100, 16, 64, 8)
    host.set_single_range(max_m=40)
    assert filled(host).single_core_m <= 40
    host = planner(16, 16, 1024, 4)
    host.enable_multi_core_split_k(True)
    assert (filled(host).single_core_k, filled(host).used_core_num) == (256, 4)


def test_batches_are_not_split():
    for host in (planner(64, 256, 32, 8), BatchMatmulTiling()):
        assert host.set_batch_info_for_normal(6, 2, 64, 256, 32) == host.set_batch_num(6) == 0
        t = filled(host)
        assert summary(t)[:3] == (1, 64, 256) and (t.b_layout_info_b, t.c_layout_info_s2, t.batch_num) == (2, 256, 6)
    assert host.get_core_num() == (1, 1, 1, 1, 1)


@pytest.mark.parametrize("split", [(64, -1, -1), (-1, 4096, -1), (32, 1024, 1024)])
def test_failures_return_minus_one(split):
    host, tiling = MatmulApiTiling(), pyasc.TCubeTiling()
    assert host.get_tiling(tiling) == host.set_fix_split(0) == host.set_fix_split(24) == host.set_shape(1, "2", 3) == -1
    assert host.set_shape(32, 4096, 1024) == host.set_fix_split(*split) == 0
    assert host.get_tiling(tiling) == -1 and not any(dataclasses.astuple(tiling))

"""Matmul, as the front end spells it."""

import numpy as np
import pytest
from asc_helpers import on_gm, put

import asc
import asc.lib.host as host
from asc.runtime.config import KernelType
from support import check, guarded, random

pytestmark = pytest.mark.usefixtures("engine")
M, N, K = 64, 96, 48
A, B, BIAS = random((M, K), np.float16, 0), random((K, N), np.float16, 1), random(N, np.float32, 2)
PRODUCT = A.astype(np.float32) @ B.astype(np.float32)
WORKSPACE = np.zeros(16, np.uint8)


def tiled(cores, bias=False):
    maker = host.MultiCoreMatmulTiling(host.get_ascendc_platform())
    maker.set_a_type(host.TPosition.GM, host.CubeFormat.ND, host.DataType.DT_FLOAT16, False)
    maker.set_b_type(host.TPosition.GM, host.CubeFormat.ND, host.DataType.DT_FLOAT16, False)
    maker.set_c_type(host.TPosition.VECCALC, host.CubeFormat.ND, host.DataType.DT_FLOAT)
    maker.set_dim(cores)
    maker.set_org_shape(M, N, K)
    maker.set_shape(M, N, K)
    maker.enable_bias(bias)
    maker.set_traverse(host.MatrixTraverse.FIRSTM)
    maker.set_fix_split(16, 48, -1)
    maker.set_buffer_space(-1, -1, -1)
    tiling = asc.adv.TCubeTiling()
    assert maker.get_tiling(tiling) == 0
    return tiling


@asc.jit
def corner(tiling: asc.adv.TCubeTiling) -> tuple[int]:
    index, rows = asc.get_block_idx() % tiling.used_core_num, tiling.m.ceildiv(tiling.single_core_m)
    return index % rows * tiling.single_core_m, index / rows * tiling.single_core_n


@asc.jit
def registered(a, b, workspace, tiling, position: asc.ConstExpr):
    row, column = corner(tiling)
    mm = asc.adv.Matmul(
        a=asc.adv.MatmulType(asc.TPosition.GM, asc.CubeFormat.ND, a.dtype, False),
        b=asc.adv.MatmulType(position=asc.TPosition.GM, format=asc.CubeFormat.ND, dtype=b.dtype),
        c=asc.adv.MatmulType(position, asc.CubeFormat.ND, asc.float32),
        matmul_config=asc.adv.get_normal_config(),
    )
    asc.adv.register_matmul(asc.get_tpipe_ptr(), workspace, mm, tiling)
    mm.set_tensor_a(on_gm(a)[row * tiling.k_a :], False)
    mm.set_tensor_b(on_gm(b + column), transpose=False)
    return mm, row * tiling.n + column


@asc.jit(always_compile=True)
def whole(a, b, c, workspace, tiling):
    asc.TPipe()
    tiling.share_l1_size = asc.property(asc.TOTAL_L1_SIZE)
    if asc.get_block_idx() < 2 * tiling.used_core_num:
        mm, offset = registered(a, b, workspace, tiling, asc.TPosition.GM)
        mm.set_tail(tiling.single_core_m, tiling.single_core_n)
        mm.iterate_all(on_gm(c + offset))
        mm.end()
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)


@pytest.mark.parametrize(("blocks", "options"), [(2, {}), (4, {}), (24, {}), (4, {"matmul_cube_only": True})])
def test_iterate_all_with_twice_the_cores_or_idle_ones(blocks, options):
    c = guarded((M, N), np.float32)
    whole[blocks](A, B, c, WORKSPACE, tiled(4), **options)
    check(c, PRODUCT, atol=1e-4)


def test_a_tiling_made_in_the_kernel():
    @asc.jit
    def kernel(a, b, c, m):
        tiling = asc.adv.TCubeTiling(
            used_core_num=2,
            m=m,
            n=N,
            k_a=K,
            k_b=K,
            single_core_m=m / 2,
            single_core_n=N,
            single_core_k=K,
            base_m=16,
            base_n=16,
            base_k=16,
        )
        whole(a, b, c, asc.get_sys_workspace(), tiling)

    c = guarded((M, N), np.float32)
    kernel[1](A, B, c, M)
    check(c, PRODUCT, atol=1e-4)


def test_with_iterate_is_a_loop():
    @asc.jit
    def kernel(a, b, bias, c, workspace, tiling, alpha):
        pipe, queue = asc.TPipe(), asc.TQue(asc.TPosition.VECOUT, 1)
        size = tiling.base_m * tiling.base_n
        pipe.init_buffer(queue, 1, size * c.dtype.sizeof())
        mm, offset = registered(a, b, workspace, tiling, asc.TPosition.VECCALC)
        mm.set_bias(on_gm(bias + offset % tiling.n))
        with mm.iterate() as count:
            tile = queue.alloc_tensor(c.dtype)
            mm.get_tensor_c(tile, en_sequential_write=True)
            asc.leaky_relu(tile, tile, alpha, count=size)
            queue.enque(tile)
            tile, rounds = queue.deque(c.dtype), tiling.single_core_m // tiling.base_m
            start = count % rounds * tiling.base_m * tiling.n + count / rounds * tiling.base_n
            asc.data_copy(
                on_gm(c + offset)[start:],
                tile,
                repeat_params=asc.DataCopyParams(
                    tiling.base_m,
                    tiling.base_n * 4 / asc.property(asc.DEFAULT_C0_SIZE),
                    0,
                    (tiling.n - tiling.base_n) * 4 // 32,
                ),
            )
            queue.free_tensor(tile)
        mm.end()

    c = guarded((M, N), np.float32)
    kernel[1](A, B, BIAS, c, WORKSPACE, tiled(2, bias=True), 0.25)
    check(c, np.maximum(PRODUCT + BIAS, (PRODUCT + BIAS) / 4), atol=1e-4)


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        (None, [[2, 1, 0, 1]] * 2),
        (KernelType.AIC_ONLY, [[2, 1, 0, 0]] * 2),
        (KernelType.MIX_AIC_1_1, [[2, 1, 0, 1]] * 2),
        (KernelType.MIX_AIC_1_2, [[2, 2, 0, 1], [2, 2, 1, 1]] * 2),
    ],
)
def test_kernel_types(kind, expected):
    @asc.jit(kernel_type=kind)
    def kernel(out):
        put(
            out + 8 * asc.get_block_idx(),
            (asc.get_block_num(), asc.get_task_ratio(), asc.get_sub_block_idx(), asc.ascend_is_aiv()),
        )

    out = np.zeros((len(expected), 8), np.int64)
    kernel[2](out)
    assert out[:, :4].tolist() == expected

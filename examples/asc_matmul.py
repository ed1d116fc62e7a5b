"""A Matmul with a fused LeakyRelu in the dialect of Huawei's `asc` package: `pyasc run examples/asc_matmul.py`."""

import numpy as np

import asc
import asc.lib.host as host

M, N, K, CORES, ALPHA = 256, 384, 128, 4, 0.1


@asc.jit
def on_gm(address):
    tensor = asc.GlobalTensor()
    tensor.set_global_buffer(address)
    return tensor


@asc.jit
def matmul_leaky_relu(a, b, c, workspace, tiling: asc.adv.TCubeTiling, alpha: float):
    cores_down, tiles_down = tiling.m.ceildiv(tiling.single_core_m), tiling.single_core_m / tiling.base_m
    row = asc.get_block_idx() % cores_down * tiling.single_core_m
    column = asc.get_block_idx() / cores_down * tiling.single_core_n
    size = tiling.base_m * tiling.base_n

    pipe, queue = asc.TPipe(), asc.TQue(asc.TPosition.VECOUT, 1)
    pipe.init_buffer(queue, 1, size * c.dtype.sizeof())
    mm = asc.adv.Matmul(
        asc.adv.MatmulType(asc.TPosition.GM, asc.CubeFormat.ND, a.dtype),
        asc.adv.MatmulType(asc.TPosition.GM, asc.CubeFormat.ND, b.dtype),
        asc.adv.MatmulType(asc.TPosition.VECCALC, asc.CubeFormat.ND, c.dtype),
    )
    asc.adv.register_matmul(pipe, workspace, mm, tiling)
    mm.set_tensor_a(on_gm(a + row * tiling.k_a))
    mm.set_tensor_b(on_gm(b + column))

    per_block = asc.property(asc.DEFAULT_C0_SIZE) / c.dtype.sizeof()
    rows = asc.DataCopyParams(tiling.base_m, tiling.base_n / per_block, 0, (tiling.n - tiling.base_n) / per_block)
    with mm.iterate() as count:
        tile = queue.alloc_tensor(c.dtype)
        mm.get_tensor_c(tile, en_sequential_write=True)
        asc.leaky_relu(tile, tile, alpha, count=size)
        queue.enque(tile)
        tile = queue.deque(c.dtype)
        start = (row + count % tiles_down * tiling.base_m) * tiling.n + column + count / tiles_down * tiling.base_n
        asc.data_copy(on_gm(c)[start:], tile, rows)
        queue.free_tensor(tile)
    mm.end()


def make_tiling():
    maker, tiling = host.MultiCoreMatmulTiling(host.get_ascendc_platform()), asc.adv.TCubeTiling()
    maker.set_a_type(host.TPosition.GM, host.CubeFormat.ND, host.DataType.DT_FLOAT16, False)
    maker.set_b_type(host.TPosition.GM, host.CubeFormat.ND, host.DataType.DT_FLOAT16, False)
    maker.set_c_type(host.TPosition.VECCALC, host.CubeFormat.ND, host.DataType.DT_FLOAT)
    maker.set_dim(CORES)
    maker.set_shape(M, N, K)
    assert maker.get_tiling(tiling) == 0
    return tiling


def main():
    rng = np.random.default_rng(0)
    a, b = rng.integers(-4, 5, (M, K)).astype(np.float16), rng.integers(-4, 5, (K, N)).astype(np.float16)
    c, tiling = np.zeros((M, N), np.float32), make_tiling()
    matmul_leaky_relu[tiling.used_core_num // 2](a, b, c, np.zeros(16 * 2**20, np.uint8), tiling, ALPHA)
    product = a.astype(np.float32) @ b.astype(np.float32)
    np.testing.assert_array_equal(c, np.maximum(product, product * np.float32(ALPHA)))
    print(f"multiplied {M} x {K} by {K} x {N} on {tiling.used_core_num} vector cores")


if __name__ == "__main__":
    main()

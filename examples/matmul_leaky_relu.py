"""LeakyRelu(A @ B + bias) in one kernel: the cube hands each tile of the product to the vector unit through UB."""

import numpy as np

import pyasc
from pyasc import CubeFormat, MatmulType, TPosition, float32, half, tiling


def global_tensor(address):
    tensor = pyasc.GlobalTensor()
    tensor.SetGlobalBuffer(address)
    return tensor


@pyasc.kernel
def matmul_leaky_relu(a, b, bias, c, t, alpha):
    pipe, results = pyasc.TPipe(), pyasc.TQue(TPosition.VECOUT, 1)
    inputs, floats = (MatmulType(TPosition.GM, CubeFormat.ND, dtype) for dtype in (a.dtype, float32))
    mm = pyasc.Matmul(inputs, inputs, MatmulType(TPosition.VECIN, CubeFormat.ND, float32), floats)
    pyasc.REGIST_MATMUL_OBJ(pipe, None, mm, t)
    pipe.InitBuffer(results, 1, t.base_m * t.base_n * float32.itemsize)
    if pyasc.GetBlockIdx() >= t.used_core_num:
        return

    across, down = divmod(pyasc.GetBlockIdx(), t.m // t.single_core_m)
    row, column = down * t.single_core_m, across * t.single_core_n
    mm.SetTensorA(global_tensor(a + row * t.k_a))
    mm.SetTensorB(global_tensor(b + column))
    mm.SetBias(global_tensor(bias + column))

    rows = pyasc.DataCopyExtParams(t.base_m, t.base_n * float32.itemsize, 0, (t.n - t.base_n) * float32.itemsize, 0)
    count = 0
    while mm.Iterate():
        tile = results.AllocTensor(float32)
        mm.GetTensorC(tile, en_sequential_write=True)
        pyasc.LeakyRelu(tile, tile, alpha, t.base_m * t.base_n)
        results.EnQue(tile)

        tile = results.DeQue()
        q, p = divmod(count, t.single_core_m // t.base_m)  # tiles go down first
        pyasc.DataCopyPad(global_tensor(c + (row + p * t.base_m) * t.n + column + q * t.base_n), tile, rows)
        results.FreeTensor(tile)
        count += 1
    mm.End()


def make_tiling(m, n, k):
    """For M and N that are multiples of 16, the tiles divide the matrix exactly."""
    host, t = tiling.MultiCoreMatmulTiling(pyasc.PlatformAscendC()), pyasc.TCubeTiling()
    host.set_a_type(tiling.TPosition.GM, tiling.CubeFormat.ND, tiling.DataType.DT_FLOAT16)
    host.set_b_type(tiling.TPosition.GM, tiling.CubeFormat.ND, tiling.DataType.DT_FLOAT16)
    host.set_c_type(tiling.TPosition.VECIN, tiling.CubeFormat.ND, tiling.DataType.DT_FLOAT)
    host.set_dim(8)
    host.set_shape(m, n, k)
    host.enable_bias(True)
    if host.get_tiling(t) == -1:
        raise ValueError(f"no tiling for {m} x {n} x {k}")
    return t


def main():
    m, n, k, alpha = 1024, 640, 256, 0.01
    rng = np.random.default_rng(0)
    a, b = rng.standard_normal((m, k)).astype(half), rng.standard_normal((k, n)).astype(half)
    bias, c, t = rng.standard_normal(n, np.float32), np.empty((m, n), np.float32), make_tiling(m, n, k)
    matmul_leaky_relu[pyasc.ceildiv(t.used_core_num, 2)](a, b, bias, c, t, alpha)  # two vector cores run each block

    expected = a.astype(np.float64) @ b.astype(np.float64) + bias
    np.testing.assert_allclose(c, np.where(expected > 0, expected, alpha * expected), atol=1e-3)
    print(f"{m} x {n} x {k} matches NumPy: {t.used_core_num} cores, tiles of {t.base_m} x {t.base_n}")


if __name__ == "__main__":
    main()

"""A half matrix product on the cube unit's own instructions, with double buffers in L1 and L0.

Each block takes 128 x 256 tiles of C in turn. K comes into L1 256 at a time, and from there into L0 64 at a time.
"""

import numpy as np

import pyasc
from pyasc import TPosition, float32, half

M, N, K_L1, K_L0 = 128, 256, 256, 64
FRACTAL = 16 * 16  # halves


def tensor(address):
    result = pyasc.GlobalTensor()
    result.SetGlobalBuffer(address)
    return result


def queue(pipe, position, buffers, nbytes):
    que = pyasc.TQue(position, 1)
    pipe.InitBuffer(que, buffers, nbytes)
    return que


def passed(que, local):
    que.EnQue(local)
    return que.DeQue()


def fetch(que, address, rows, columns, pitch):
    """From rows in GM to NZ in L1."""
    local = que.AllocTensor(half)
    pyasc.DataCopy(local, tensor(address), pyasc.Nd2NzParams(1, rows, columns, 0, pitch, rows, 1, 0))
    return passed(que, local)


def load(que, nz, height, rows, columns, transpose):
    """A corner of an NZ matrix that is `height` rows high, into L0 a row of fractals at a time."""
    local = que.AllocTensor(half)
    for row in range(rows // 16):
        params = pyasc.LoadData2DParams(row, columns // 16, height // 16, if_transpose=transpose)
        pyasc.LoadData(local[row * columns // 16 * FRACTAL], nz, params)
    return passed(que, local)


@pyasc.kernel(kernel_type=pyasc.KernelType.AIC_ONLY)
def raw_matmul(a, b, c, m, n, k):
    """m, n and k are multiples of M, N and K_L1."""
    pipe = pyasc.TPipe()
    a1, b1 = queue(pipe, TPosition.A1, 2, M * K_L1 * 2), queue(pipe, TPosition.B1, 2, K_L1 * N * 2)
    a2, b2 = queue(pipe, TPosition.A2, 2, M * K_L0 * 2), queue(pipe, TPosition.B2, 2, K_L0 * N * 2)
    out = queue(pipe, TPosition.CO1, 1, M * N * 4)
    for tile in range(pyasc.GetBlockIdx(), m // M * (n // N), pyasc.GetBlockNum()):
        row, column = tile // (n // N) * M, tile % (n // N) * N
        sums = out.AllocTensor(float32)
        for front in range(0, k, K_L1):
            rows, columns = fetch(a1, a + row * k + front, M, K_L1, k), fetch(b1, b + front * n + column, K_L1, N, n)
            for step in range(0, K_L1, K_L0):
                left = load(a2, rows[step * M], M, M, K_L0, False)
                right = load(b2, columns[step * 16], K_L1, K_L0, N, True)
                pyasc.Mmad(sums, left, right, pyasc.MmadParams(M, N, K_L0, cmatrix_init_val=front + step == 0))
                a2.FreeTensor(left)
                b2.FreeTensor(right)
            a1.FreeTensor(rows)
            b1.FreeTensor(columns)
        sums = passed(out, sums)
        params = pyasc.FixpipeParamsV220(N, M, M, n, quant_pre=pyasc.QuantMode_t.F322F16)
        pyasc.Fixpipe(tensor(c + row * n + column), sums, params)
        out.FreeTensor(sums)


if __name__ == "__main__":
    m, n, k = 256, 256, 512
    rng = np.random.default_rng(0)
    a, b = (rng.uniform(-1, 1, shape).astype(np.float16) for shape in ((m, k), (k, n)))
    c = np.empty((m, n), np.float16)
    raw_matmul[2](a, b, c, m, n, k)
    np.testing.assert_allclose(c, a.astype(np.float32) @ b.astype(np.float32), rtol=1e-3, atol=1e-3)
    print(f"{m} x {n} x {k} matches NumPy")

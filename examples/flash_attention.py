"""softmax(Q K^T / sqrt(d)) V, without ever storing the scores: two Matmuls, and a running softmax between them."""

import math

import numpy as np

import pyasc
from pyasc import CubeFormat, MatmulType, TPosition, float32

QUERIES, KEYS = 64, 256  # in a tile


def global_tensor(address):
    tensor = pyasc.GlobalTensor()
    tensor.SetGlobalBuffer(address)
    return tensor


def buffer(pipe, count):
    memory = pyasc.TBuf(TPosition.VECCALC)
    pipe.InitBuffer(memory, count * float32.itemsize)
    return memory.Get(float32)


class Attention:
    """Attends one tile of queries to all the keys of their head. `dim` is a multiple of 8, up to 128."""

    def __init__(self, length, dim):
        self.length, self.dim = length, dim
        pipe = pyasc.TPipe()
        in_gm = MatmulType(TPosition.GM, CubeFormat.ND, float32, is_trans=True)
        in_ub = MatmulType(TPosition.VECCALC, CubeFormat.ND, float32)
        self.qk, self.pv = pyasc.Matmul(in_gm, in_gm, in_ub), pyasc.Matmul(in_ub, in_gm, in_ub)
        pyasc.REGIST_MATMUL_OBJ(
            pipe,
            None,
            self.qk,
            pyasc.TCubeTiling(m=QUERIES, n=KEYS, k_a=dim, k_b=dim),
            self.pv,
            pyasc.TCubeTiling(m=QUERIES, n=dim, k_a=KEYS, k_b=KEYS),
        )
        self.scores, self.work, self.result = buffer(pipe, QUERIES * KEYS), buffer(pipe, KEYS), buffer(pipe, 8)
        self.output, self.update = buffer(pipe, QUERIES * dim), buffer(pipe, QUERIES * dim)
        self.peaks, self.totals = buffer(pipe, QUERIES), buffer(pipe, QUERIES)

    def run(self, q, k, v, out, queries):
        dim = self.dim
        pyasc.Duplicate(self.output, 0, queries * dim)
        pyasc.Duplicate(self.peaks, -math.inf, queries)
        pyasc.Duplicate(self.totals, 0, queries)
        for first in range(0, self.length, KEYS):
            keys = min(KEYS, self.length - first)
            self.qk.SetSingleShape(queries, keys, dim)
            self.qk.SetTensorA(global_tensor(q))
            self.qk.SetTensorB(global_tensor(k + first * dim), transpose=True)
            self.qk.IterateAll(self.scores)
            self.qk.End()
            for row in range(queries):
                self.exponentiate(row, keys)
            self.pv.SetSingleShape(queries, dim, keys)
            self.pv.SetTensorA(self.scores)
            self.pv.SetTensorB(global_tensor(v + first * dim))
            self.pv.IterateAll(self.update)
            self.pv.End()
            pyasc.Add(self.output, self.output, self.update, queries * dim)
        for row in range(queries):
            pyasc.Muls(self.output[row * dim :], self.output[row * dim :], 1 / self.totals.GetValue(row), dim)
        pyasc.PipeBarrier(pyasc.PIPE_ALL)
        pyasc.DataCopy(global_tensor(out), self.output, queries * dim)

    def exponentiate(self, row, keys):
        """Turns a row of scores into weights relative to its highest score so far, and rescales what came before."""
        scores, output, before = self.scores[row * KEYS :], self.output[row * self.dim :], self.peaks.GetValue(row)
        pyasc.Muls(scores, scores, 1 / math.sqrt(self.dim), keys)
        pyasc.ReduceMax(self.result, scores, self.work, keys)
        peak = max(before, self.result.GetValue(0))
        pyasc.Adds(scores, scores, -peak, keys)
        pyasc.Exp(scores, scores, keys)
        pyasc.ReduceSum(self.result, scores, self.work, keys)
        decay = math.exp(before - peak)
        self.totals.SetValue(row, self.totals.GetValue(row) * decay + self.result.GetValue(0))
        self.peaks.SetValue(row, peak)
        pyasc.Muls(output, output, decay, self.dim)


@pyasc.kernel
def flash_attention(q, k, v, out, heads, length, dim):
    attention, tiles = Attention(length, dim), pyasc.ceildiv(length, QUERIES)
    head, tile = divmod(pyasc.GetBlockIdx(), tiles)
    if head < heads:
        start, first = head * length * dim, tile * QUERIES
        attention.run(
            q + start + first * dim, k + start, v + start, out + start + first * dim, min(QUERIES, length - first)
        )


def main():
    heads, length, dim = 3, 300, 64
    q, k, v = np.random.default_rng(0).standard_normal((3, heads, length, dim), np.float32)
    out, cores = np.empty_like(q), heads * pyasc.ceildiv(length, QUERIES)
    flash_attention[pyasc.ceildiv(cores, 2)](q, k, v, out, heads, length, dim)  # two vector cores run each block

    weights = np.exp(q.astype(np.float64) @ k.swapaxes(1, 2) / math.sqrt(dim))
    np.testing.assert_allclose(out, weights / weights.sum(-1, keepdims=True) @ v, atol=1e-5)
    print(f"attention over {heads} heads of {length} x {dim} matches NumPy")


if __name__ == "__main__":
    main()

"""The best elements of each row: arg max, and the routing of a mixture of experts."""

from typing import NamedTuple

import torch

import pyasc as ac
from pyasc import ReduceOrder, TPosition, align_up, ceildiv, float32, int32, uint8, uint32

from .common import (
    CLOSE,
    EXACT,
    PER_BLOCK,
    PER_REPEAT,
    UB_BYTES,
    Case,
    RowKernel,
    RowTiling,
    Split,
    barrier,
    case,
    global_tensor,
    queue,
    scratch,
    split,
    store,
    uniform,
)


class ArgMax(RowKernel):
    def __init__(self, pipe, x, values, indices, t):
        self.t, self.x, self.values, self.indices = t, global_tensor(x), global_tensor(values), global_tensor(indices)
        self.chunks = t.cols // PER_REPEAT
        winners, side = align_up(t.tile_rows * self.chunks, PER_REPEAT), t.tile_rows * 4
        self.x_in = queue(pipe, TPosition.VECIN, 2, t.tile_rows * t.cols * 4)
        self.values_out, self.indices_out = (
            queue(pipe, TPosition.VECOUT, 2, side),
            queue(pipe, TPosition.VECOUT, 2, side),
        )
        self.pairs_buf, self.best_buf, self.lane_buf = (
            scratch(pipe, winners * 8),
            scratch(pipe, winners * 4),
            scratch(pipe, winners * 4),
        )
        self.start_buf, self.chunk_buf, self.offset_buf = scratch(pipe, side), scratch(pipe, side), scratch(pipe, side)
        ac.ArithProgression(self.start_buf.Get(int32), 0, self.chunks, t.tile_rows)

    def copy_in(self, row, rows):
        x = self.x_in.AllocTensor(float32)
        ac.DataCopy(x, self.x[row * self.t.cols], rows * self.t.cols)
        self.x_in.EnQue(x)

    def compute(self, rows):
        x, pairs, repeats = self.x_in.DeQue(float32), self.pairs_buf.Get(float32), rows * self.chunks
        for done in range(0, repeats, 248):
            ac.WholeReduceMax(pairs[2 * done], x[done * PER_REPEAT], PER_REPEAT, min(248, repeats - done), 1, 1, 8)
        self.x_in.FreeTensor(x)
        barrier()
        best, lanes = self.best_buf.Get(float32), self.lane_buf.Get(int32)
        dense = ac.GatherMaskParams(1, ceildiv(2 * repeats, PER_REPEAT), 8, 0)
        ac.GatherMask(best, pairs, 1, False, 0, dense)
        ac.GatherMask(lanes, pairs.ReinterpretCast(int32), 2, False, 0, dense)
        barrier()
        values, indices = self.values_out.AllocTensor(float32), self.indices_out.AllocTensor(int32)
        chunk, offsets, pitch = self.chunk_buf.Get(int32), self.offset_buf.Get(int32), self.chunks // PER_BLOCK
        ac.WholeReduceMax(values, best, self.chunks, rows, 1, 1, pitch, ReduceOrder.ORDER_ONLY_VALUE)
        ac.WholeReduceMax(
            chunk.ReinterpretCast(float32), best, self.chunks, rows, 1, 1, pitch, ReduceOrder.ORDER_ONLY_INDEX
        )
        barrier()
        ac.Add(offsets, chunk, self.start_buf.Get(int32), rows)
        barrier()
        ac.Muls(offsets, offsets, 4, rows)
        ac.Muls(chunk, chunk, PER_REPEAT, rows)
        barrier()
        ac.Gather(indices, lanes, offsets.ReinterpretCast(uint32), 0, rows)
        barrier()
        ac.Add(indices, indices, chunk, rows)
        self.values_out.EnQue(values)
        self.indices_out.EnQue(indices)

    def copy_out(self, row, rows):
        for que, gm, dtype in ((self.values_out, self.values, float32), (self.indices_out, self.indices, int32)):
            local = que.DeQue(dtype)
            store(gm[row], local, rows)
            que.FreeTensor(local)


@ac.kernel
def arg_max_kernel(x, values, indices, tiling):
    ArgMax(ac.TPipe(), x, values, indices, tiling).process()


@case(rows=(4001, 4200))
def arg_max(rows=4096, cols=1024):
    """Rows of a multiple of 512, up to 4096: the best of each repeat, and then the best repeat."""
    x = uniform(1, (rows, cols), torch.float16).float()  # with ties
    outputs = torch.empty(rows), torch.empty(rows, dtype=torch.int32)
    tiling = RowTiling(split(rows), (UB_BYTES - 2048) // (8 * cols + cols // 4 + 28), cols)

    def ours():
        arg_max_kernel[tiling.work.cores](x, *outputs, tiling)

    def formula(x):
        values, indices = x.max(-1)
        return values, indices.int()

    long_indices = torch.empty(rows, dtype=torch.int64)

    def eager():
        return torch.max(x, -1, out=(outputs[0], long_indices))

    return Case(ours, formula, (x,), outputs, [EXACT, EXACT], [eager])


# ---- Embedding: rows of a table, by index ----


RUN = 32  # the records that Sort32 sorts at once, each a score and an index
EXPERTS = 4 * RUN


class RoutingTiling(NamedTuple):
    work: Split
    tile_rows: int
    k: int


class MoeRouting(RowKernel):
    """Sorts each row as four runs, and merges the first k of each. k is at most 8."""

    def __init__(self, pipe, logits, weights, experts, t):
        self.t, self.logits = t, global_tensor(logits)
        self.weights, self.experts = global_tensor(weights), global_tensor(experts)
        tile, best = t.tile_rows * EXPERTS * 4, t.tile_rows * RUN * 4
        self.x_in = queue(pipe, TPosition.VECIN, 2, tile)
        self.weights_out, self.experts_out = (queue(pipe, TPosition.VECOUT, 2, best) for _ in range(2))
        self.score_buf, self.id_buf = scratch(pipe, tile), scratch(pipe, tile)
        self.runs_buf, self.merged_buf = scratch(pipe, 2 * tile), scratch(pipe, 2 * best)
        ids = self.id_buf.Get(int32)
        ac.ArithProgression(ids, 0, 1, EXPERTS)
        barrier()
        for col in range(0, EXPERTS, PER_REPEAT):
            ac.Copy(
                ids[EXPERTS + col],
                ids[col],
                PER_REPEAT,
                t.tile_rows - 1,
                ac.CopyRepeatParams(1, 1, EXPERTS // PER_BLOCK, 0),
            )

    def copy_in(self, row, rows):
        x = self.x_in.AllocTensor(float32)
        ac.DataCopy(x, self.logits[row * EXPERTS], rows * EXPERTS)
        self.x_in.EnQue(x)

    def compute(self, rows):
        x, scores = self.x_in.DeQue(float32), self.score_buf.Get(float32)
        runs, merged = self.runs_buf.Get(float32), self.merged_buf.Get(float32)
        shape = ac.SoftMaxShapeInfo(rows, EXPERTS, rows, EXPERTS)
        ac.SoftMax(scores, x, self.runs_buf.Get(uint8), ac.SoftMaxTiling(), shape)
        self.x_in.FreeTensor(x)
        barrier()
        ac.Sort32(runs, scores, self.id_buf.Get(uint32), rows * 4)
        barrier()
        heads = ac.MrgSort4Info([self.t.k] * 4, False, 0b1111, 1)
        for r in range(rows):
            lists = ac.MrgSortSrcList(float32, *[runs[(4 * r + i) * 2 * RUN] for i in range(4)])
            ac.MrgSort(merged[r * 2 * RUN], lists, heads)
        barrier()
        weights, experts = self.weights_out.AllocTensor(float32), self.experts_out.AllocTensor(int32)
        ac.Extract(weights, experts.ReinterpretCast(uint32), merged, rows)
        barrier()
        self.weights_out.EnQue(weights)
        self.experts_out.EnQue(experts)

    def copy_out(self, row, rows):
        for que, gm, dtype in ((self.weights_out, self.weights, float32), (self.experts_out, self.experts, int32)):
            local = que.DeQue(dtype)
            store(gm[row * self.t.k], local, self.t.k, rows, ub_gap=RUN // PER_BLOCK - 1)
            que.FreeTensor(local)


@ac.kernel
def moe_routing_kernel(logits, weights, experts, tiling):
    MoeRouting(ac.TPipe(), logits, weights, experts, tiling).process()


@case(tokens=(8001, 8400))
def moe_routing(tokens=8192, k=8):
    """Softmax over 128 experts, and each token's best k with their weights."""
    logits = uniform(1, (tokens, EXPERTS)).argsort(-1) / 16 + uniform(2, (tokens, EXPERTS)) / 64  # without ties
    outputs = torch.empty(tokens, k), torch.empty(tokens, k, dtype=torch.int32)
    tiling = RoutingTiling(split(tokens), UB_BYTES // (24 * EXPERTS + 24 * RUN), k)
    scores, long_experts = torch.empty_like(logits), torch.empty(tokens, k, dtype=torch.int64)

    def ours():
        moe_routing_kernel[tiling.work.cores](logits, *outputs, tiling)

    def formula(logits):
        return logits.softmax(-1).topk(k)

    def eager():
        return torch.topk(torch._softmax(logits, -1, False, out=scores), k, out=(outputs[0], long_experts))

    return Case(ours, formula, (logits,), outputs, [CLOSE[torch.float32], EXACT], [eager])

"""Attention that never stores its scores: two Matmuls for each tile of keys, and a running softmax between them."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import pyasc
from pyasc import Attr, CubeFormat, DType, GlobalAddress, Input, MatmulType, Operator, Output, TensorSpec, TPosition
from pyasc.templates.stages import DEPTH, SCRATCH_BYTES, global_tensor

from .tiles import FLOATS, Folder, Rows, Writer, row_pitch, scratch

_MOST_QUERIES, _FEWEST_KEYS, _MOST_KEYS = 64, 256, 2048  # in a tile
_WIDEST_HEAD = 4096


class Operand(NamedTuple):
    """A tensor as [batch, heads, tokens, dim], and the elements between its heads and between its tokens."""

    heads: int
    tokens: int
    dim: int
    head_step: int
    token_step: int

    def offset(self, batch: int, head: int, token: int) -> int:
        return batch * self.heads * self.tokens * self.dim + head * self.head_step + token * self.token_step


class AttentionTiling(NamedTuple):
    """An item of work is `tile_queries` queries of one head."""

    q: Operand
    k: Operand
    v: Operand
    y: Operand
    items: int
    tile_queries: int
    tile_keys: int
    causal: bool
    scale: float


class RunningSoftmax:
    """For each query of a tile: its highest score so far, and its weights' sum and weighted values relative to that."""

    def __init__(self, pipe: pyasc.TPipe, dtype: DType, t: AttentionTiling) -> None:
        self.t, self.pitch, self.fold = t, row_pitch(t.y.dim), Folder(pipe, t.tile_keys)
        self.peaks, self.totals, self.scores, self.sums, self.update = [
            scratch(pipe, pyasc.float32, t.tile_queries * width)
            for width in (1, 1, t.tile_keys, self.pitch, self.pitch)
        ]
        self.weights = self.scores if dtype is pyasc.float32 else scratch(pipe, dtype, t.tile_queries * t.tile_keys)

    def reset(self, queries: int) -> None:
        pyasc.Duplicate(self.peaks, -math.inf, queries)
        pyasc.Duplicate(self.totals, 0, queries)
        pyasc.Duplicate(self.sums, 0, queries * self.pitch)

    def weigh(self, query: int, visible: int, keys: int) -> None:
        """Turns a query's scores into weights, which are 0 after the first `visible`, and rescales what came before."""
        scores, weights = self.scores[query * self.t.tile_keys :], self.weights[query * self.t.tile_keys :]
        if visible < keys:
            _clear(weights, visible, keys)
        if visible > 0:
            pyasc.Muls(scores, scores, self.t.scale, visible)
            before = self.peaks.GetValue(query)
            peak = max(before, self.fold.max(scores, visible))
            pyasc.Adds(scores, scores, -peak if peak > -math.inf else 0.0, visible)
            pyasc.Exp(scores, scores, visible)
            total, earlier = self.fold.sum(scores, visible), self.totals.GetValue(query)
            if weights.dtype is not pyasc.float32:
                pyasc.Cast(weights, scores, pyasc.RoundMode.CAST_RINT, visible)
            if peak > before > -math.inf:
                sums, decay = self.sums[query * self.pitch :], _exp(self.fold.result, before - peak)
                pyasc.Muls(sums, sums, decay, self.t.y.dim)
                earlier *= decay
            self.totals.SetValue(query, earlier + total)
            self.peaks.SetValue(query, peak)

    def accumulate(self, queries: int) -> None:
        for start in range(0, queries * self.pitch, self.pitch):
            pyasc.Add(self.sums[start:], self.sums[start:], self.update[start:], self.t.y.dim)

    def normalize(self, result: pyasc.LocalTensor, queries: int) -> None:
        """A query that saw no key gets zeros, as in torch."""
        for query in range(queries):
            start, total = query * self.pitch, self.totals.GetValue(query)
            pyasc.Muls(result[start:], self.sums[start:], 1 / total if total != 0 else 0.0, self.t.y.dim)


def _exp(spare: pyasc.LocalTensor, power: float) -> float:
    """The device's scalar unit has no exponential."""
    pyasc.Duplicate(spare, power, 1)
    pyasc.Exp(spare, spare, 1)
    return spare.GetValue(0)


def _clear(row: pyasc.LocalTensor, start: int, stop: int) -> None:
    """Zeroes `row[start:stop]`. An operand must begin on a 32-byte block, so a mask picks the lanes up to the next."""
    inside, block = start % 16, start // 16 * 16
    pyasc.Duplicate(row[block:], 0, [0xFFFF >> inside << inside, 0], 1, 1, 8)
    if stop > block + 16:
        pyasc.Duplicate(row[block + 16 :], 0, stop - block - 16)


@pyasc.kernel
def attention_kernel(
    q: GlobalAddress,
    k: GlobalAddress,
    v: GlobalAddress,
    key_length: GlobalAddress | None,
    y: GlobalAddress,
    t: AttentionTiling,
) -> None:
    pipe, in_gm = pyasc.TPipe(), MatmulType(TPosition.GM, CubeFormat.ND, q.dtype)
    result_type = MatmulType(TPosition.VECCALC, CubeFormat.ND, pyasc.float32)
    qk = pyasc.Matmul(in_gm, MatmulType(TPosition.GM, CubeFormat.ND, k.dtype, True), result_type)
    pv = pyasc.Matmul(MatmulType(TPosition.VECCALC, CubeFormat.ND, v.dtype), in_gm, result_type)
    qk_tiling = pyasc.TCubeTiling(m=t.tile_queries, n=t.tile_keys, k_a=t.q.token_step, k_b=t.k.token_step)
    pyasc.REGIST_MATMUL_OBJ(pipe, None, qk, qk_tiling, pv, pyasc.TCubeTiling())
    softmax = RunningSoftmax(pipe, q.dtype, t)
    pv.SetOrgShape(t.tile_queries, t.v.token_step, t.tile_keys, t.tile_keys, softmax.pitch)
    out, tiles = Writer(pipe, y, t.tile_queries * softmax.pitch), pyasc.ceildiv(t.q.tokens, t.tile_queries)
    length = t.k.tokens if key_length is None else global_tensor(key_length).GetValue(0)
    assert 0 <= length <= t.k.tokens, f"key_length is {length}, but k has {t.k.tokens} keys"

    for item in range(pyasc.GetBlockIdx(), t.items, pyasc.GetBlockNum() * pyasc.GetTaskRatio()):
        batch, head = divmod(item // tiles, t.q.heads)
        shared_head, first = head // (t.q.heads // t.k.heads), item % tiles * t.tile_queries
        queries = min(t.tile_queries, t.q.tokens - first)
        # The first query sees this many keys, and each later one a key more, as far as there are any.
        seen = length - t.q.tokens + first + 1 if t.causal else length
        stop = min(length, seen + queries - 1)
        softmax.reset(queries)
        for key in range(0, stop, t.tile_keys):
            keys = min(t.tile_keys, stop - key)
            qk.SetSingleShape(queries, keys, t.q.dim)
            qk.SetTensorA(global_tensor(q + t.q.offset(batch, head, first)))
            qk.SetTensorB(global_tensor(k + t.k.offset(batch, shared_head, key)), transpose=True)
            qk.IterateAll(softmax.scores)
            qk.End()
            for query in range(queries):
                softmax.weigh(query, max(0, min(keys, seen + query - key)), keys)
            pv.SetSingleShape(queries, t.v.dim, keys)
            pv.SetTensorA(softmax.weights)
            pv.SetTensorB(global_tensor(v + t.v.offset(batch, shared_head, key)))
            pv.IterateAll(softmax.update)
            pv.End()
            softmax.accumulate(queries)
        result = out.alloc()
        softmax.normalize(result, queries)
        out.write(result, Rows(t.y.offset(batch, head, first), queries, t.y.dim, t.y.token_step))


def _operand(x: TensorSpec, layout: str) -> Operand:
    outer, inner, dim = (1, *x.shape)[-3:]
    if layout == "BSND" and x.ndim > 2:
        return Operand(inner, outer, dim, dim, inner * dim)
    return Operand(outer, inner, dim, inner * dim, dim)


def _infer(
    q: TensorSpec, k: TensorSpec, v: TensorSpec, key_length: Any, causal: bool, scale: float | None, layout: str
) -> tuple[int, ...]:
    if layout not in ("BNSD", "BSND"):
        raise ValueError(f"layout must be 'BNSD' (heads, then tokens) or 'BSND' (tokens, then heads), not {layout!r}")
    shapes = f"the shapes are {q.shape}, {k.shape} and {v.shape}"
    if q.ndim < 2 or q.ndim != k.ndim or q.shape[:-3] != k.shape[:-3]:
        raise ValueError(f"q and k must have the same rank, of at least 2, and the same batch axes: {shapes}")
    if k.shape[:-1] != v.shape[:-1]:
        raise ValueError(f"k and v may differ only in their last axis: {shapes}")
    if q.shape[-1] != k.shape[-1] or not q.shape[-1] or v.shape[-1] > _WIDEST_HEAD:
        raise ValueError(
            f"the last axes of q and k must be equal and not empty, and v's up to {_WIDEST_HEAD}: {shapes}"
        )
    heads, shared = _operand(q, layout).heads, _operand(k, layout).heads
    if heads and (not shared or heads % shared):
        raise ValueError(f"the {heads} heads of q must be a multiple of the {shared} heads of k and v: {shapes}")
    return (*q.shape[:-1], v.shape[-1])


def _tile_shape(tokens: int, pitch: int, dtype: DType, ub_size: int) -> tuple[int, int]:
    """As many queries as fit UB, and then as many keys."""
    free = ub_size - SCRATCH_BYTES - 4 * _MOST_KEYS - 256
    per_query, per_score = 4 * (2 + (2 + DEPTH) * pitch), 4 if dtype is pyasc.float32 else 6
    most = min(_MOST_QUERIES, free // (per_query + per_score * _FEWEST_KEYS))
    queries = min(tokens, most // 16 * 16 or most)
    return queries, min(_MOST_KEYS, (free // queries - per_query) // per_score // 64 * 64)


def _tile(
    plan: Any,
    q: TensorSpec,
    k: TensorSpec,
    v: TensorSpec,
    key_length: TensorSpec | None,
    y: TensorSpec,
    causal: bool,
    scale: float | None,
    layout: str,
) -> None:
    queries, keys, values, results = (_operand(x, layout) for x in (q, k, v, y))
    if queries.tokens == 1:  # A lone token sees every key, so the heads that share them can be rows of one product.
        group, causal = queries.heads // keys.heads, False
        queries, results = (Operand(keys.heads, group, x.dim, group * x.dim, x.dim) for x in (queries, results))
    tile = _tile_shape(queries.tokens, row_pitch(results.dim), q.dtype, plan.platform.ub_size)
    items = math.prod(q.shape[:-3]) * queries.heads * pyasc.ceildiv(queries.tokens, tile[0])
    scale = 1 / math.sqrt(queries.dim) if scale is None else scale
    tiling = AttentionTiling(queries, keys, values, results, items, *tile, causal, scale)
    plan.launch(attention_kernel, min(pyasc.ceildiv(items, 2), plan.platform.aic_cores), q, k, v, key_length, y, tiling)


attention = Operator(
    "Attention",
    inputs=[*(Input(name, FLOATS) for name in "qkv"), Input("key_length", pyasc.int64, optional=True, scalar=True)],
    outputs=[Output("y")],
    attrs=[Attr("causal", bool, False), Attr("scale", float, None), Attr("layout", str, "BNSD")],
    infer=_infer,
    tiling=_tile,
    doc="softmax(q @ k.T * scale) @ v over [..., heads, tokens, dim], or [..., tokens, heads, dim] with layout='BSND'. "
    "Consecutive heads of q may share a head of k and v. A causal mask is aligned to the last key. key_length is a "
    "number or a one-element int64 tensor that says how many of the keys are in use, as in a cache.",
)

"""Rows that are read or added by index."""

import torch

import pyasc as ac
from pyasc import HardEvent, TPosition, align_up, float32, int32

from .common import (
    BLOCK,
    EXACT,
    PER_BLOCK,
    UB_BYTES,
    Case,
    RowTiling,
    case,
    global_tensor,
    integers,
    load,
    my_share,
    scratch,
    split,
    store,
    sync,
    uniform,
)


@ac.kernel
def embedding_kernel(table, index, y, tiling):
    table_gm, index_gm, y_gm = global_tensor(table), global_tensor(index), global_tensor(y)
    cols, pitch = tiling.cols, align_up(tiling.cols, BLOCK // table.dtype.itemsize)
    pipe, rows_que = ac.TPipe(), ac.TQueBind(TPosition.VECIN, TPosition.VECOUT, 1)
    pipe.InitBuffer(rows_que, 2, tiling.tile_rows * pitch * table.dtype.itemsize)
    ids = scratch(pipe, tiling.tile_rows * index.dtype.itemsize).Get(index.dtype)
    first, count = my_share(tiling.work)
    for row in range(first, first + count, tiling.tile_rows):
        rows = min(tiling.tile_rows, first + count - row)
        load(ids, index_gm[row], rows)
        sync(HardEvent.MTE2_S)
        local = rows_que.AllocTensor(table.dtype)
        for r in range(rows):
            load(local[r * pitch], table_gm[ids.GetValue(r) * cols], cols)
        sync(HardEvent.S_MTE2)
        rows_que.EnQue(local)
        local = rows_que.DeQue(table.dtype)
        store(y_gm[row * cols], local, cols, rows)
        rows_que.FreeTensor(local)


@case(tokens=(32003, 33500))
def embedding(tokens=32768, vocabulary=32000, cols=128, dtype=torch.float16):
    """Rows of a table."""
    inputs = uniform(1, (vocabulary, cols), dtype), integers(2, (tokens,), 0, vocabulary, torch.int64)
    y = torch.empty(tokens, cols, dtype=dtype)
    tiling = RowTiling(split(tokens), (UB_BYTES - BLOCK) // (2 * align_up(cols * dtype.itemsize, BLOCK) + 8), cols)

    def ours():
        embedding_kernel[tiling.work.cores](*inputs, y, tiling)

    def formula(table, index):
        return table.index_select(0, index)

    def eager():
        return torch.index_select(inputs[0], 0, inputs[1], out=y)

    return Case(ours, formula, inputs, [y], [EXACT], [eager])


# ---- Segment sum: clear the output, wait for all cores, then add each row atomically ----


@ac.kernel
def scatter_add_kernel(updates, index, y, clearing, tiling):
    updates_gm, index_gm, y_gm = global_tensor(updates), global_tensor(index), global_tensor(y)
    cols, pitch = tiling.cols, align_up(tiling.cols, PER_BLOCK)
    pipe, rows_que = ac.TPipe(), ac.TQueBind(TPosition.VECIN, TPosition.VECOUT, 1)
    pipe.InitBuffer(rows_que, 2, tiling.tile_rows * pitch * 4)
    ids = scratch(pipe, tiling.tile_rows * 4).Get(int32)
    first, count = my_share(clearing)
    if count > 0:
        ac.InitGlobalMemory(y_gm[first * cols], count * cols, 0.0)
    ac.SyncAll()

    first, count = my_share(tiling.work)
    for row in range(first, first + count, tiling.tile_rows):
        rows = min(tiling.tile_rows, first + count - row)
        local = rows_que.AllocTensor(float32)
        load(local, updates_gm[row * cols], cols, rows)
        load(ids, index_gm[row], rows)
        rows_que.EnQue(local)
        local = rows_que.DeQue(float32)
        sync(HardEvent.MTE2_S)
        ac.SetAtomicAdd(float32)
        for r in range(rows):
            store(y_gm[ids.GetValue(r) * cols], local[r * pitch], cols)
        ac.SetAtomicNone()
        sync(HardEvent.S_MTE2)
        rows_que.FreeTensor(local)


@case(rows=(32003, 33500))
def scatter_add(rows=32768, segments=4096, cols=128):
    """A segment sum: clear the output, wait for all cores, then add each row atomically."""
    inputs, y = (uniform(1, (rows, cols)), integers(2, (rows,), 0, segments)), torch.empty(segments, cols)
    tiling = RowTiling(split(rows), (UB_BYTES - BLOCK) // (8 * align_up(cols, PER_BLOCK) + 4), cols)
    clearing = split(segments, tiling.work.cores)

    def ours():
        scatter_add_kernel[tiling.work.cores](*inputs, y, clearing, tiling)

    def formula(updates, index):
        return updates.new_zeros(segments, cols).index_add_(0, index, updates)

    long_index = inputs[1].long()
    eager = [
        lambda: y.zero_().index_add_(0, inputs[1], inputs[0]),
        lambda: y.zero_().scatter_add_(0, long_index[:, None].expand(rows, cols), inputs[0]),
    ]
    return Case(ours, formula, inputs, [y], [(1e-4, 1e-4)], eager)


# ---- Running sum along the last axis, by the high-level API ----

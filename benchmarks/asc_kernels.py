"""Add in the dialect of Huawei's `asc` package, in the two shapes that its tutorials use."""

from __future__ import annotations

import pyasc
from pyasc.compat._imports import Served

from .kernels import BUFFER_NUM, numel

asc = Served("asc")  # `compat.install()` would also put its "npu" mapping in front of every call of torch, a peer


@asc.jit
def share(x, y, z, total, block_length):
    start = asc.get_block_idx() * block_length
    x_gm, y_gm, z_gm = asc.GlobalTensor(), asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x + start)
    y_gm.set_global_buffer(y + start)
    z_gm.set_global_buffer(z + start)
    return x_gm, y_gm, z_gm, block_length if start + block_length < total else total - start


@asc.jit
def queued_add_kernel(x, y, z, total, block_length, tile):
    x_gm, y_gm, z_gm, length = share(x, y, z, total, block_length)
    pipe, out_z = asc.TPipe(), asc.TQue(asc.TPosition.VECOUT, BUFFER_NUM)
    in_x, in_y = asc.TQue(asc.TPosition.VECIN, BUFFER_NUM), asc.TQue(asc.TPosition.VECIN, BUFFER_NUM)
    pipe.init_buffer(in_x, BUFFER_NUM, tile * x.dtype.sizeof())
    pipe.init_buffer(in_y, BUFFER_NUM, tile * y.dtype.sizeof())
    pipe.init_buffer(out_z, BUFFER_NUM, tile * z.dtype.sizeof())
    for offset in range(0, length, tile):
        count = tile if offset + tile < length else length - offset
        a, b = in_x.alloc_tensor(x.dtype), in_y.alloc_tensor(y.dtype)
        asc.data_copy(a, x_gm[offset:], count)
        asc.data_copy(b, y_gm[offset:], count)
        in_x.enque(a)
        in_y.enque(b)
        a, b, c = in_x.deque(x.dtype), in_y.deque(y.dtype), out_z.alloc_tensor(z.dtype)
        asc.add(c, a, b, count)
        out_z.enque(c)
        in_x.free_tensor(a)
        in_y.free_tensor(b)
        c = out_z.deque(z.dtype)
        asc.data_copy(z_gm[offset:], c, count)
        out_z.free_tensor(c)


@asc.jit
def sync(event: asc.ConstExpr, event_id):
    asc.set_flag(event, event_id)
    asc.wait_flag(event, event_id)


@asc.jit
def flagged_add_kernel(x, y, z, total, block_length, tile):
    x_gm, y_gm, z_gm, length = share(x, y, z, total, block_length)
    both = BUFFER_NUM * tile
    a = asc.LocalTensor(x.dtype, asc.TPosition.VECIN, 0, both)
    b = asc.LocalTensor(y.dtype, asc.TPosition.VECIN, both * x.dtype.sizeof(), both)
    c = asc.LocalTensor(z.dtype, asc.TPosition.VECOUT, 2 * both * x.dtype.sizeof(), both)
    for index in range(length.ceildiv(tile)):
        half, offset = index % BUFFER_NUM, index * tile
        count = tile if offset + tile < length else length - offset
        asc.data_copy(a[half * tile :], x_gm[offset:], count)
        asc.data_copy(b[half * tile :], y_gm[offset:], count)
        sync(asc.HardEvent.MTE2_V, half)
        asc.add(c[half * tile :], a[half * tile :], b[half * tile :], count)
        sync(asc.HardEvent.V_MTE3, half)
        asc.data_copy(z_gm[offset:], c[half * tile :], count)
        sync(asc.HardEvent.MTE3_MTE2, half)


def add_with(kernel, x, y, out):
    """out = x + y, for a whole number of 32-byte blocks."""
    total = numel(x)
    tiling = pyasc.tiling.even(total, x.dtype)
    kernel[tiling.num_blocks](x, y, out, total, tiling.block_length, tiling.tile_length)

"""More kernels in the manner of kernels.py, each with its host function."""

import math

import pyasc
from pyasc import CMPMODE, SELMODE, HardEvent, RoundMode, TPosition

from .kernels import BUFFER_NUM, MAX_ROW, copy_in, copy_out, even_share, global_tensor, numel, split_rows


def queue(pipe, position, nbytes, depth=BUFFER_NUM):
    que = pyasc.TQue(position, depth)
    pipe.InitBuffer(que, depth, nbytes)
    return que


def scratch(pipe, dtype, count):
    buf = pyasc.TBuf(TPosition.VECCALC)
    pipe.InitBuffer(buf, count * dtype.itemsize)
    return buf.Get(dtype)


@pyasc.kernel
def cast_kernel(x, y, total, tiling):
    start, stop = even_share(total, tiling.block_length)
    x_gm, y_gm, tile = global_tensor(x), global_tensor(y), tiling.tile_length
    pipe = pyasc.TPipe()
    in_queue = queue(pipe, TPosition.VECIN, tile * x.dtype.itemsize)
    out_queue = queue(pipe, TPosition.VECOUT, tile * y.dtype.itemsize)

    for offset in range(start, stop, tile):
        count = min(tile, stop - offset)
        copy_in(in_queue, x_gm[offset:], count)
        x_local, y_local = in_queue.DeQue(), out_queue.AllocTensor(y.dtype)
        pyasc.Cast(y_local, x_local, RoundMode.CAST_RINT, count)
        out_queue.EnQue(y_local)
        in_queue.FreeTensor(x_local)
        copy_out(y_gm[offset:], out_queue, count)


def cast(x, out):
    """Rounds float32 to float16 or bfloat16."""
    total = numel(x)
    tiling = pyasc.tiling.even(total, x.dtype, buffers=2)
    cast_kernel[tiling.num_blocks](x, out, total, tiling)


@pyasc.kernel
def adamw_kernel(grad, param, mean, square, total, tiling, step, rate, beta1, beta2, eps, decay):
    start, stop = even_share(total, tiling.block_length)
    grad_gm, tile = global_tensor(grad), tiling.tile_length
    state_gm = [global_tensor(address) for address in (param, mean, square)]
    pipe = pyasc.TPipe()
    grad_queue = queue(pipe, TPosition.VECIN, tile * 4)
    in_queues = [queue(pipe, TPosition.VECIN, tile * 4) for _ in state_gm]
    out_queues = [queue(pipe, TPosition.VECOUT, tile * 4) for _ in state_gm]
    tmp, update = scratch(pipe, pyasc.float32, tile), scratch(pipe, pyasc.float32, tile)
    step_size, correction = rate / (1 - beta1**step), 1 / math.sqrt(1 - beta2**step)

    for offset in range(start, stop, tile):
        count = min(tile, stop - offset)
        copy_in(grad_queue, grad_gm[offset:], count)
        for que, gm in zip(in_queues, state_gm):
            copy_in(que, gm[offset:], count)

        g = grad_queue.DeQue()
        p, m, v = [que.DeQue() for que in in_queues]
        new_p, new_m, new_v = [que.AllocTensor(pyasc.float32) for que in out_queues]
        pyasc.Muls(new_m, m, beta1, count)
        pyasc.Axpy(new_m, g, 1 - beta1, count)
        pyasc.Mul(tmp, g, g, count)
        pyasc.Muls(new_v, v, beta2, count)
        pyasc.Axpy(new_v, tmp, 1 - beta2, count)
        pyasc.Sqrt(tmp, new_v, count)
        pyasc.Muls(tmp, tmp, correction, count)
        pyasc.Adds(tmp, tmp, eps, count)
        pyasc.Div(update, new_m, tmp, count)
        pyasc.Muls(new_p, p, 1 - rate * decay, count)
        pyasc.Axpy(new_p, update, -step_size, count)
        for que, local in zip(out_queues, (new_p, new_m, new_v)):
            que.EnQue(local)
        for que, local in zip((grad_queue, *in_queues), (g, p, m, v)):
            que.FreeTensor(local)

        for que, gm in zip(out_queues, state_gm):
            copy_out(gm[offset:], que, count)


def adamw(grad, param, mean, square, step, rate, beta1, beta2, eps, decay):
    """One step of AdamW on float32 tensors, in place."""
    total = numel(param)
    tiling = pyasc.tiling.even(total, param.dtype, buffers=8)
    adamw_kernel[tiling.num_blocks](grad, param, mean, square, total, tiling, step, rate, beta1, beta2, eps, decay)


@pyasc.kernel
def select_kernel(x, y, z, total, block_length, slope, tile: pyasc.ConstExpr[int] = 4096):
    start, stop = even_share(total, block_length)
    x_gm, y_gm, z_gm, size = global_tensor(x), global_tensor(y), global_tensor(z), x.dtype.itemsize
    pipe = pyasc.TPipe()
    x_queue, y_queue = queue(pipe, TPosition.VECIN, tile * size), queue(pipe, TPosition.VECIN, tile * size)
    z_queue, flags = queue(pipe, TPosition.VECOUT, tile * size), scratch(pipe, pyasc.uint8, tile // 8)

    for offset in range(start, stop, tile):
        count = min(tile, stop - offset)
        copy_in(x_queue, x_gm[offset:], count)
        copy_in(y_queue, y_gm[offset:], count)
        a, b, c = x_queue.DeQue(), y_queue.DeQue(), z_queue.AllocTensor(z.dtype)
        pyasc.Compare(flags, a, b, CMPMODE.GT, pyasc.align_up(count, 256 // size))
        pyasc.Muls(b, b, slope, count)
        pyasc.Select(c, flags, a, b, SELMODE.VSEL_TENSOR_TENSOR_MODE, count)
        z_queue.EnQue(c)
        x_queue.FreeTensor(a)
        y_queue.FreeTensor(b)
        copy_out(z_gm[offset:], z_queue, count)


def select(x, y, out, slope):
    """out = x where x > y, and slope * y elsewhere, for float32 or float16."""
    total = numel(x)
    tiling = pyasc.tiling.even(total, x.dtype)
    select_kernel[tiling.num_blocks](x, y, out, total, tiling.block_length, slope)


@pyasc.kernel
def layer_norm_kernel(x, weight, bias, y, rows, cols, rows_per_block, eps):
    first, last = even_share(rows, rows_per_block)
    x_gm, y_gm = global_tensor(x), global_tensor(y)
    pipe = pyasc.TPipe()
    in_queue, out_queue = queue(pipe, TPosition.VECIN, cols * 4), queue(pipe, TPosition.VECOUT, cols * 4)
    parameter_queue = queue(pipe, TPosition.VECIN, cols * 4)
    square, work, stat = [scratch(pipe, pyasc.float32, count) for count in (cols, cols, 1)]

    copy_in(parameter_queue, global_tensor(weight), cols)
    copy_in(parameter_queue, global_tensor(bias), cols)
    weight_local, bias_local = parameter_queue.DeQue(), parameter_queue.DeQue()
    for row in range(first, last):
        copy_in(in_queue, x_gm[row * cols :], cols)

        x_local, y_local = in_queue.DeQue(), out_queue.AllocTensor(pyasc.float32)
        pyasc.ReduceSum(stat, x_local, work, cols)
        pyasc.Adds(y_local, x_local, -stat.GetValue(0) / cols, cols)
        pyasc.Mul(square, y_local, y_local, cols)
        pyasc.ReduceSum(stat, square, work, cols)
        pyasc.Muls(y_local, y_local, 1.0 / math.sqrt(stat.GetValue(0) / cols + eps), cols)
        pyasc.Mul(y_local, y_local, weight_local, cols)
        pyasc.Add(y_local, y_local, bias_local, cols)
        out_queue.EnQue(y_local)
        in_queue.FreeTensor(x_local)

        copy_out(y_gm[row * cols :], out_queue, cols)
    parameter_queue.FreeTensor(weight_local)
    parameter_queue.FreeTensor(bias_local)


def layer_norm(x, weight, bias, out, eps=1e-5):
    """Layer normalization of each row of a 2-D float32 array, at most MAX_ROW wide."""
    rows, cols = x.shape
    assert cols <= MAX_ROW
    blocks, rows_per_block = split_rows(rows)
    layer_norm_kernel[blocks](x, weight, bias, out, rows, cols, rows_per_block, eps)


SIDE = 64  # of a transposed tile


@pyasc.kernel
def transpose_kernel(x, y, rows, cols, tiles_per_block):
    size = x.dtype.itemsize
    bits = pyasc.uint16 if size == 2 else pyasc.uint32
    x_gm, y_gm = global_tensor(x.astype(bits)), global_tensor(y.astype(bits))
    pipe = pyasc.TPipe()
    in_queue, out_queue = [queue(pipe, at, SIDE * SIDE * size) for at in (TPosition.VECIN, TPosition.VECOUT)]
    tmp = scratch(pipe, pyasc.uint8, (SIDE + 2) * 512)
    swap = pyasc.TransposeParamsExt(1, SIDE, 1, SIDE, pyasc.TransposeType.TRANSPOSE_NCHW2NHWC)

    first, last = even_share((rows // SIDE) * (cols // SIDE), tiles_per_block)
    for tile in range(first, last):
        row, col = tile // (cols // SIDE) * SIDE, tile % (cols // SIDE) * SIDE
        x_local = in_queue.AllocTensor(bits)
        pyasc.DataCopyPad(
            x_local,
            x_gm[row * cols + col :],
            pyasc.DataCopyExtParams(SIDE, SIDE * size, (cols - SIDE) * size, 0, 0),
            pyasc.DataCopyPadExtParams(),
        )
        in_queue.EnQue(x_local)

        x_local, y_local = in_queue.DeQue(), out_queue.AllocTensor(bits)
        pyasc.Transpose(y_local, x_local, tmp, swap)
        out_queue.EnQue(y_local)
        in_queue.FreeTensor(x_local)

        y_local = out_queue.DeQue()
        pyasc.DataCopyPad(
            y_gm[col * rows + row :], y_local, pyasc.DataCopyExtParams(SIDE, SIDE * size, 0, (rows - SIDE) * size, 0)
        )
        out_queue.FreeTensor(y_local)


def transpose(x, out):
    """out = x.T, for 16-bit or 32-bit elements and sides that are multiples of SIDE."""
    rows, cols = x.shape
    assert rows % SIDE == cols % SIDE == 0
    blocks, tiles_per_block = split_rows((rows // SIDE) * (cols // SIDE))
    transpose_kernel[blocks](x, out, rows, cols, tiles_per_block)


@pyasc.kernel
def prefetching_add_kernel(x, y, z, total, tiling):
    """Loads the next tile before it computes this one."""
    start, stop = even_share(total, tiling.block_length)
    x_gm, y_gm, z_gm, tile = global_tensor(x), global_tensor(y), global_tensor(z), tiling.tile_length
    pipe = pyasc.TPipe()
    x_queue, y_queue, z_queue = [
        queue(pipe, at, tile * x.dtype.itemsize) for at in (TPosition.VECIN, TPosition.VECIN, TPosition.VECOUT)
    ]

    def fetch(offset):
        copy_in(x_queue, x_gm[offset:], min(tile, stop - offset))
        copy_in(y_queue, y_gm[offset:], min(tile, stop - offset))

    fetch(start)
    for offset in range(start, stop, tile):
        if offset + tile < stop:
            fetch(offset + tile)
        count = min(tile, stop - offset)
        a, b, c = x_queue.DeQue(), y_queue.DeQue(), z_queue.AllocTensor(z.dtype)
        pyasc.Add(c, a, b, count)
        z_queue.EnQue(c)
        x_queue.FreeTensor(a)
        y_queue.FreeTensor(b)
        copy_out(z_gm[offset:], z_queue, count)


@pyasc.kernel
def flagged_add_kernel(x, y, z, total, tiling):
    """Double buffering by hand: tensors at fixed addresses, and a flag for every dependency."""
    start, stop = even_share(total, tiling.block_length)
    x_gm, y_gm, z_gm, tile = global_tensor(x), global_tensor(y), global_tensor(z), tiling.tile_length
    both = BUFFER_NUM * tile
    a, b, c = [
        pyasc.LocalTensor(x.dtype, at, index * both * x.dtype.itemsize, both)
        for index, at in enumerate((TPosition.VECIN, TPosition.VECIN, TPosition.VECOUT))
    ]

    def sync(event, event_id):
        pyasc.SetFlag(event, event_id)
        pyasc.WaitFlag(event, event_id)

    for index in range(pyasc.ceildiv(stop - start, tile)):
        half, offset = index % BUFFER_NUM, start + index * tile
        count = min(tile, stop - offset)
        pyasc.DataCopy(a[half * tile :], x_gm[offset:], count)
        pyasc.DataCopy(b[half * tile :], y_gm[offset:], count)
        sync(HardEvent.MTE2_V, half)
        pyasc.Add(c[half * tile :], a[half * tile :], b[half * tile :], count)
        sync(HardEvent.V_MTE3, half)
        pyasc.DataCopy(z_gm[offset:], c[half * tile :], count)
        sync(HardEvent.MTE3_MTE2, half)


def add_with(kernel, x, y, out):
    """out = x + y through one of the two kernels above, for a whole number of 32-byte blocks."""
    total = numel(x)
    tiling = pyasc.tiling.even(total, x.dtype)
    kernel[tiling.num_blocks](x, y, out, total, tiling)


@pyasc.kernel
def decay_kernel(x, y, total, factor, tile: pyasc.ConstExpr[int] = 4096):
    """y[i] = factor * y[i - 1] + x[i], an element at a time, on one core."""
    x_gm, y_gm = global_tensor(x), global_tensor(y)
    pipe = pyasc.TPipe()
    in_queue, out_queue = queue(pipe, TPosition.VECIN, tile * 4), queue(pipe, TPosition.VECOUT, tile * 4)
    state = 0.0
    for offset in range(0, total, tile):
        count = min(tile, total - offset)
        copy_in(in_queue, x_gm[offset:], count)
        x_local, y_local = in_queue.DeQue(), out_queue.AllocTensor(pyasc.float32)
        for i in range(count):
            state = factor * state + x_local.GetValue(i)
            y_local.SetValue(i, state)
        out_queue.EnQue(y_local)
        in_queue.FreeTensor(x_local)
        copy_out(y_gm[offset:], out_queue, count)


@pyasc.kernel
def chain_kernel(x, y, z, instructions: pyasc.ConstExpr[int] = 1, count: pyasc.ConstExpr[int] = 8):
    """z = x + y on `count` elements, and then more instructions that take turns to subtract and add y."""
    pipe = pyasc.TPipe()
    in_queue, out_queue = queue(pipe, TPosition.VECIN, count * 4), queue(pipe, TPosition.VECOUT, count * 4)
    copy_in(in_queue, global_tensor(x), count)
    copy_in(in_queue, global_tensor(y), count)
    a, b, c = in_queue.DeQue(), in_queue.DeQue(), out_queue.AllocTensor(pyasc.float32)
    pyasc.Add(c, a, b, count)
    for index in pyasc.static_range(1, instructions):
        (pyasc.Sub if index % 2 else pyasc.Add)(c, c, b, count)
    out_queue.EnQue(c)
    in_queue.FreeTensor(a)
    in_queue.FreeTensor(b)
    copy_out(global_tensor(z), out_queue, count)

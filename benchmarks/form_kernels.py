"""Other ways to write what the textbook kernels do: prefetching, flags by hand, scalar loops and tiles of many rows."""

import pyasc
from pyasc import BinaryRepeatParams, HardEvent, ReduceOrder, TPosition

from .kernels import BUFFER_NUM, copy_in, copy_out, even_share, global_tensor, numel, queue, scratch, split_rows


def sync(event, event_id):
    pyasc.SetFlag(event, event_id)
    pyasc.WaitFlag(event, event_id)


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


# The rest work on float32 matrices, a tile of whole rows at a time. A form is a function for one tile's arithmetic.

PER_BLOCK, PER_REPEAT, TILE = 8, 64, 6144  # elements


def launch_by_rows(kernel, *arguments):
    """The first argument gives the shape."""
    rows, cols = arguments[0].shape
    blocks, rows_per_block = split_rows(rows)
    kernel[blocks](*arguments, rows, cols, rows_per_block, TILE // pyasc.align_up(cols, PER_BLOCK))


def row_tiles(arithmetic, in_bursts=False, prepare=None, one_row=False):
    """A kernel that calls `arithmetic(out, x, operand, rows, cols, mode)` on each tile.

    The operand is what `prepare(pipe, y, tile_rows, cols)` returns, or else the same tile of y. With `in_bursts` each
    row is a burst of its own, and is padded to whole blocks in UB. With `one_row`, that is all that a tile holds.
    """

    @pyasc.kernel
    def kernel(x, y, z, mode, total_rows, cols, rows_per_block, tile_rows):
        pipe = pyasc.TPipe()
        x_queue, y_queue = (queue(pipe, TPosition.VECIN, TILE * 4) for _ in range(2))
        z_queue, inputs = queue(pipe, TPosition.VECOUT, TILE * 4), [(x_queue, x)]
        if prepare:
            operand = prepare(pipe, global_tensor(y), tile_rows, cols)
        else:
            inputs.append((y_queue, y))
        first, last = even_share(total_rows, rows_per_block)
        for row in range(first, last, 1 if one_row else tile_rows):
            rows = 1 if one_row else min(tile_rows, last - row)
            bursts, length = (rows, cols) if in_bursts else (1, rows * cols)
            extent = pyasc.DataCopyExtParams(bursts, length * 4, 0, 0, 0)
            for que, address in inputs:
                local = que.AllocTensor(x.dtype)
                pyasc.DataCopyPad(local, global_tensor(address + row * cols), extent, pyasc.DataCopyPadExtParams())
                que.EnQue(local)
            a, b, c = x_queue.DeQue(), operand if prepare else y_queue.DeQue(), z_queue.AllocTensor(z.dtype)
            arithmetic(c, a, b, rows, pyasc.align_up(cols, PER_BLOCK) if in_bursts else cols, mode)
            z_queue.EnQue(c)
            for (que, _), local in zip(inputs, (a, b)):
                que.FreeTensor(local)
            c = z_queue.DeQue()
            pyasc.DataCopyPad(global_tensor(z + row * cols), c, extent)
            z_queue.FreeTensor(c)

    return kernel


def add_flat(out, x, y, rows, cols, mode):
    pyasc.Add(out, x, y, rows * cols)


def add_or_subtract(out, x, y, rows, cols, mode):
    if mode == 0:
        pyasc.Add(out, x, y, rows * cols)
    else:
        pyasc.Sub(out, x, y, rows * cols)


def read_bias(pipe, bias, tile_rows, cols):
    local = scratch(pipe, bias.dtype, cols)
    pyasc.DataCopy(local, bias, cols)
    sync(HardEvent.MTE2_V, pipe.FetchEventID(HardEvent.MTE2_V))
    return local


def add_with_stride_0(out, x, bias, rows, cols, mode):
    params = BinaryRepeatParams(1, 1, 1, cols // PER_BLOCK, cols // PER_BLOCK, 0)
    for col in range(0, cols, PER_REPEAT):
        pyasc.Add(out[col], x[col], bias[col], PER_REPEAT, rows, params)


def add_to_each_row(out, x, bias, rows, cols, mode):
    for row in range(rows):
        pyasc.Add(out[row * cols], x[row * cols], bias, cols)


def softmax_buffers(pipe, _, tile_rows, cols):
    rows = pyasc.align_up(tile_rows, PER_BLOCK)
    return [scratch(pipe, pyasc.float32, count) for count in (TILE, rows, rows * PER_BLOCK)]


def softmax_by_repeats(out, x, buffers, rows, cols, mode):
    """Rows of two repeats or more."""
    (folded, stat, blocks), pitch = buffers, cols // PER_BLOCK

    def fold(combine, src):
        combine(folded, src, src[PER_REPEAT], PER_REPEAT, rows, BinaryRepeatParams(1, 1, 1, 8, pitch, pitch))
        for col in range(2 * PER_REPEAT, cols, PER_REPEAT):
            combine(folded, folded, src[col], PER_REPEAT, rows, BinaryRepeatParams(1, 1, 1, 8, 8, pitch))

    def apply(operation, src):
        pyasc.Brcb(blocks, stat, pyasc.ceildiv(rows, PER_BLOCK), pyasc.BrcbRepeatParams(1, 8))
        for col in range(0, cols, PER_REPEAT):
            operation(out[col], src[col], blocks, PER_REPEAT, rows, BinaryRepeatParams(1, 1, 0, pitch, pitch, 1))

    fold(pyasc.Max, x)
    pyasc.WholeReduceMax(stat, folded, PER_REPEAT, rows, 1, 1, 8, ReduceOrder.ORDER_ONLY_VALUE)
    apply(pyasc.Sub, x)
    pyasc.Exp(out, out, rows * cols)
    fold(pyasc.Add, out)
    pyasc.WholeReduceSum(stat, folded, PER_REPEAT, rows, 1, 1, 8)
    apply(pyasc.Div, out)


def softmax_in_one_call(out, x, buffers, rows, cols, mode):
    shape = pyasc.SoftMaxShapeInfo(rows, cols, rows, cols)
    pyasc.SoftMax(out, x, buffers[0].ReinterpretCast(pyasc.uint8), pyasc.SoftMaxTiling(), shape)

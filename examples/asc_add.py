"""Vector addition in the dialect of Huawei's `asc` package. Run it with `pyasc run examples/asc_add.py`."""

import numpy as np

import asc
import asc.lib.runtime as rt
import asc.runtime.config as config

CORES, TILES, BUFFERS = 8, 8, 2


@asc.jit
def add_kernel(x: asc.GlobalAddress, y: asc.GlobalAddress, z: asc.GlobalAddress, block_length: int):
    offset = asc.get_block_idx() * block_length
    x_gm, y_gm, z_gm = asc.GlobalTensor(), asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x + offset, block_length)
    y_gm.set_global_buffer(y + offset, block_length)
    z_gm.set_global_buffer(z + offset, block_length)
    tile_length = block_length // TILES // BUFFERS

    pipe = asc.TPipe()
    in_x = asc.TQue(asc.TPosition.VECIN, BUFFERS)
    in_y = asc.TQue(asc.TPosition.VECIN, BUFFERS)
    out_z = asc.TQue(asc.TPosition.VECOUT, BUFFERS)
    pipe.init_buffer(in_x, BUFFERS, tile_length * x.dtype.sizeof())
    pipe.init_buffer(in_y, BUFFERS, tile_length * y.dtype.sizeof())
    pipe.init_buffer(out_z, BUFFERS, tile_length * z.dtype.sizeof())

    for i in range(TILES * BUFFERS):
        copy_in(x_gm[i * tile_length :], in_x, tile_length)
        copy_in(y_gm[i * tile_length :], in_y, tile_length)
        compute(in_x, in_y, out_z, z.dtype, tile_length)
        result = out_z.deque(z.dtype)
        asc.data_copy(z_gm[i * tile_length :], result, tile_length)
        out_z.free_tensor(result)


@asc.jit
def copy_in(source: asc.GlobalTensor, queue: asc.TQue, count: int):
    tile = queue.alloc_tensor(source.dtype)
    asc.data_copy(tile, source, count)
    queue.enque(tile)


@asc.jit
def compute(in_x: asc.TQue, in_y: asc.TQue, out_z: asc.TQue, dtype: asc.ConstExpr[asc.DataType], count: int):
    a, b, c = in_x.deque(dtype), in_y.deque(dtype), out_z.alloc_tensor(dtype)
    asc.add(c, a, b, count=count)
    out_z.enque(c)
    in_x.free_tensor(a)
    in_y.free_tensor(b)


def main():
    config.set_platform(config.Backend.Model)
    x, y = np.random.default_rng(0).standard_normal((2, CORES * 2048), np.float32)
    z = np.zeros_like(x)
    add_kernel[CORES, rt.current_stream()](x, y, z, x.size // CORES)
    np.testing.assert_array_equal(z, x + y)
    print(f"added {x.size} elements on {CORES} cores")


if __name__ == "__main__":
    main()

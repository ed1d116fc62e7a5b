"""Maps an operator over a dask.array. The workers get it, and its kernel's source, by pickle."""

import dask.array as da
import numpy as np
from dask.distributed import Client, LocalCluster

import pyasc
from pyasc import TPosition


@pyasc.kernel
def leaky_relu_kernel(x, y, total, tiling, slope):
    x_gm, y_gm = pyasc.GlobalTensor(), pyasc.GlobalTensor()
    x_gm.SetGlobalBuffer(x)
    y_gm.SetGlobalBuffer(y)
    pipe, in_x, out_y = pyasc.TPipe(), pyasc.TQue(TPosition.VECIN, 2), pyasc.TQue(TPosition.VECOUT, 2)
    for que in (in_x, out_y):
        pipe.InitBuffer(que, 2, tiling.tile_length * x.dtype.itemsize)

    start = pyasc.GetBlockIdx() * tiling.block_length
    stop = min(start + tiling.block_length, total)
    for offset in range(start, stop, tiling.tile_length):
        count = min(tiling.tile_length, stop - offset)
        extent = pyasc.DataCopyExtParams(1, count * x.dtype.itemsize, 0, 0, 0)
        source = in_x.AllocTensor(x.dtype)
        pyasc.DataCopyPad(source, x_gm[offset:], extent, pyasc.DataCopyPadExtParams())
        in_x.EnQue(source)

        source, result = in_x.DeQue(), out_y.AllocTensor(y.dtype)
        pyasc.LeakyRelu(result, source, slope, count)
        out_y.EnQue(result)
        in_x.FreeTensor(source)

        result = out_y.DeQue()
        pyasc.DataCopyPad(y_gm[offset:], result, extent)
        out_y.FreeTensor(result)


def tile(plan, x, y, slope):
    tiling = pyasc.tiling.even(x.size, x.dtype, buffers=2)
    plan.launch(leaky_relu_kernel, tiling.num_blocks, x, y, x.size, tiling, slope)


if __name__ == "__main__":
    leaky_relu = pyasc.Operator(
        "LeakyRelu",
        inputs=[pyasc.Input("x", [pyasc.float32, pyasc.float16])],
        outputs=[pyasc.Output("y")],
        attrs=[pyasc.Attr("slope", float, 0.01)],
        tiling=tile,
    )
    x = da.random.default_rng(0).standard_normal((2000, 1000), dtype=np.float32, chunks=(500, 1000))
    # Each worker takes one CPU, so its launches should not spread over the others.
    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        env={"PYASC_NUM_THREADS": "1"},
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
    )
    with cluster, Client(cluster):
        y = x.map_blocks(leaky_relu, slope=0.25)
        error = abs(y - da.where(x > 0, x, x * 0.25)).max().compute()
    print(f"{y.npartitions} blocks on 2 workers, greatest error {error}")
    assert error == 0

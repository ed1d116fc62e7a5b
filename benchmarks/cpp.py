"""The cost of C++: building a small program, and checking a kernel beside its Python twin."""

import itertools
import shutil
import tempfile
from pathlib import Path

import numpy as np

import pyasc
from pyasc import TPosition
from pyasc.cpp import compiler
from pyasc.cpp.build import Recipe, build

from .harness import duration
from .report import table, times

ADD = """#include "kernel_operator.h"
#ifndef BUILD
#define BUILD -1
#endif
using namespace AscendC;

extern "C" __global__ __aicore__ void add(GM_ADDR x, GM_ADDR y, GM_ADDR z, uint32_t tiles, uint32_t tile)
{
    GlobalTensor<float> xGm, yGm, zGm;
    const int64_t start = GetBlockIdx() * tiles * tile;
    xGm.SetGlobalBuffer((__gm__ float*)x + start);
    yGm.SetGlobalBuffer((__gm__ float*)y + start);
    zGm.SetGlobalBuffer((__gm__ float*)z + start);
    const int build = BUILD;  // a new number defeats the cache
    TPipe pipe;
    TQue<TPosition::VECIN, 2> xs, ys;
    TQue<TPosition::VECOUT, 2> zs;
    pipe.InitBuffer(xs, 2, 4 * tile), pipe.InitBuffer(ys, 2, 4 * tile), pipe.InitBuffer(zs, 2, 4 * tile);
    for (uint32_t i = 0; i < tiles; ++i) {
        LocalTensor<float> a = xs.AllocTensor<float>(), b = ys.AllocTensor<float>();
        DataCopy(a, xGm[i * tile], tile), DataCopy(b, yGm[i * tile], tile);
        xs.EnQue(a), ys.EnQue(b);
        a = xs.DeQue<float>(), b = ys.DeQue<float>();
        LocalTensor<float> c = zs.AllocTensor<float>();
        Add(c, a, b, tile);
        zs.EnQue(c), xs.FreeTensor(a), ys.FreeTensor(b);
        c = zs.DeQue<float>();
        DataCopy(zGm[i * tile], c, tile);
        zs.FreeTensor(c);
    }
}
"""
MAIN = """#include "acl/acl.h"
int main()
{
    std::vector<float> host(1024);
    uint8_t* x;
    aclrtMalloc((void**)&x, 4096, ACL_MEM_MALLOC_HUGE_FIRST);
    aclrtMemcpy(x, 4096, host.data(), 4096, ACL_MEMCPY_HOST_TO_DEVICE);
    add<<<1, nullptr, nullptr>>>(x, x, x, 1, 1024);
    std::cout << host[0];
}
"""
PLAIN = "#include <iostream>\n#include <vector>\nint main() { std::cout << std::vector<int>(3).size(); }\n"


@pyasc.kernel
def add(x, y, z, tiles, tile):
    x_gm, y_gm, z_gm = pyasc.GlobalTensor(), pyasc.GlobalTensor(), pyasc.GlobalTensor()
    start = pyasc.GetBlockIdx() * tiles * tile
    x_gm.SetGlobalBuffer(x + start)
    y_gm.SetGlobalBuffer(y + start)
    z_gm.SetGlobalBuffer(z + start)
    pipe = pyasc.TPipe()
    xs, ys, zs = pyasc.TQue(TPosition.VECIN, 2), pyasc.TQue(TPosition.VECIN, 2), pyasc.TQue(TPosition.VECOUT, 2)
    for queue in xs, ys, zs:
        pipe.InitBuffer(queue, 2, 4 * tile)
    for i in range(tiles):
        a, b = xs.AllocTensor(x.dtype), ys.AllocTensor(y.dtype)
        pyasc.DataCopy(a, x_gm[i * tile], tile)
        pyasc.DataCopy(b, y_gm[i * tile], tile)
        xs.EnQue(a)
        ys.EnQue(b)
        a, b, c = xs.DeQue(), ys.DeQue(), zs.AllocTensor(z.dtype)
        pyasc.Add(c, a, b, tile)
        zs.EnQue(c)
        xs.FreeTensor(a)
        ys.FreeTensor(b)
        c = zs.DeQue()
        pyasc.DataCopy(z_gm[i * tile], c, tile)
        zs.FreeTensor(c)


def checked(kernel, blocks, tiles, tile):
    x, y = np.random.default_rng(0).standard_normal((2, blocks * tiles * tile), np.float32)
    z = np.zeros_like(x)

    def call():
        with pyasc.simulate() as sim:
            kernel[blocks](x, y, z, tiles, tile)
        assert not sim.findings, sim.report()

    call()
    np.testing.assert_array_equal(z, x + y)
    return [call]


def run(bench):
    if not (shutil.which("g++") or shutil.which("clang++")):
        return
    with tempfile.TemporaryDirectory() as folder:
        source, plain, numbers = Path(folder, "add.cpp"), Path(folder, "plain.cpp"), itertools.count()
        source.write_text(ADD)
        plain.write_text(PLAIN)
        for blocks, tiles, tile in (8, 16, 128), (48, 8, 2048):
            if bench.wants(name := f"checked add, {blocks} blocks of {tiles} tiles"):
                twin = checked(add, blocks, tiles, tile)
                bench.race(name, checked(pyasc.cpp.load(source), blocks, tiles, tile), {"its Python twin": [twin]})
        peer = {"<iostream> and <vector>": [[lambda: compiler.find().run(str(plain), "-o", f"{folder}/plain")]]}
        if bench.wants(name := "first build of add"):
            bench.race(name, [lambda: pyasc.cpp.load(source, defines={"BUILD": next(numbers)})], peer)
        if bench.wants(name := "cached build of add"):
            bench.race(name, [lambda: pyasc.cpp.load(source)], peer)
        (program := Path(folder, "add.asc")).write_text(ADD + MAIN)
        if bench.wants(name := "first build of a program"):
            bench.race(name, [lambda: build(Recipe.of([program], {"BUILD": next(numbers)}))], peer)
        if bench.wants(name := "cached build of a program"):
            bench.race(name, [lambda: build(Recipe.of([program], {"BUILD": 0}))], peer)


def tabulate(results):
    rows = [[r.name, duration(r.seconds), *r.peers, times(1 / r.speedup)] for r in results]
    return table(["Case", "Time", "Peer", "Times the peer's"], rows)

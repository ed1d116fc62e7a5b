"""Small operators that between them use every part of a prototype and a plan."""

import numpy as np

import pyasc
from pyasc import Attr, Input, Output, TPosition

FLOATS = [pyasc.float32, pyasc.float16]


def tiled(compute, sources, target, total, split):
    start = pyasc.GetBlockIdx() * split.block_length
    stop = min(start + split.block_length, total)
    pipe = pyasc.TPipe()
    queues, out = [pyasc.TQue(TPosition.VECIN, 1) for _ in sources], pyasc.TQue(TPosition.VECOUT, 1)
    for que in [*queues, out]:
        pipe.InitBuffer(que, 1, split.tile_length * target.dtype.itemsize)
    for offset in range(start, stop, split.tile_length):
        count = min(split.tile_length, stop - offset)
        extent = pyasc.DataCopyExtParams(1, count * target.dtype.itemsize, 0, 0, 0)
        for que, source in zip(queues, sources):
            local = que.AllocTensor(source.dtype)
            pyasc.DataCopyPad(local, gm(source + offset), extent, pyasc.DataCopyPadExtParams())
            que.EnQue(local)
        operands, result = [que.DeQue() for que in queues], out.AllocTensor(target.dtype)
        compute(result, operands, count)
        out.EnQue(result)
        for que, local in zip(queues, operands):
            que.FreeTensor(local)
        result = out.DeQue()
        pyasc.DataCopyPad(gm(target + offset), result, extent)
        out.FreeTensor(result)


def gm(address):
    tensor = pyasc.GlobalTensor()
    tensor.SetGlobalBuffer(address)
    return tensor


@pyasc.kernel
def scale_sum_kernel(sources, target, total, split, scale):
    """target = sources[0] * scale + the other sources"""

    def compute(result, operands, count):
        pyasc.Muls(result, operands[0], scale, count)
        for operand in operands[1:]:
            pyasc.Add(result, result, operand, count)

    tiled(compute, sources, target, total, split)


@pyasc.kernel
def step_kernel(x, amount, total, split, subtract: pyasc.ConstExpr[bool]):
    value = gm(amount).GetValue(0)
    tiled(
        lambda result, operands, count: pyasc.Adds(result, operands[0], -value if subtract else value, count),
        [x],
        x,
        total,
        split,
    )


def scale_sum(plan, sources, target, scale):
    split = pyasc.tiling.even(target.size, target.dtype, buffers=len(sources) + 1)
    plan.launch(scale_sum_kernel, split.num_blocks, tuple(sources), target, target.size, split, scale)


def infer_scale_shift(x, shift, scale):
    if shift is not None and shift.shape != x.shape:
        raise ValueError(f"shift must have the shape of x, {x.shape}, not {shift.shape}")


def tile_scale_shift(plan, x, shift, y, scale):
    scale_sum(plan, [x] if shift is None else [x, shift], y, scale)


scale_shift = pyasc.Operator(
    "ScaleShift",
    inputs=[Input("x", FLOATS), Input("shift", FLOATS, optional=True)],
    outputs=[Output("y")],
    attrs=[Attr("scale", float, 1.0)],
    infer=infer_scale_shift,
    tiling=tile_scale_shift,
)

add_n = pyasc.Operator(
    "AddN",
    inputs=[Input("xs", FLOATS, dynamic=True)],
    outputs=[Output("y")],
    tiling=lambda plan, xs, y: scale_sum(plan, xs, y, 1.0),
)


def tile_step(plan, x, amount, way):
    if way not in ("up", "down"):
        raise ValueError(f"way must be 'up' or 'down', not {way!r}")
    split = pyasc.tiling.even(x.size, x.dtype)
    plan.launch(step_kernel, split.num_blocks, x, amount, x.size, split, way == "down")


STEPS = [pyasc.float32, pyasc.int16]
step = pyasc.Operator(
    "Step",
    inputs=[Input("x", STEPS), Input("amount", STEPS, scalar=True)],
    outputs=[Output("x")],
    attrs=[Attr("way", str, "up")],
    tiling=tile_step,
    chips=["ascend910b"],
)


def tile_transposed(plan, x, doubled, transposed, axes):
    """Three kinds of step, chained through a workspace."""
    tripled = plan.workspace(x.shape, x.dtype)
    scale_sum(plan, [x], doubled, 2.0)
    plan.call(scale_shift, x.reshape(-1), doubled.reshape(-1), out=tripled.reshape(-1))
    plan.host(lambda source, target: np.copyto(target, source.transpose(axes)), tripled, transposed)


double_and_transposed_triple = pyasc.Operator(
    "DoubleAndTransposedTriple",
    inputs=[Input("x", FLOATS)],
    outputs=[Output("doubled"), Output("transposed")],
    attrs=[Attr("axes", list[int], (1, 0))],
    tiling=tile_transposed,
    infer=lambda x, axes: (x.shape, [x.shape[axis] for axis in axes]),
)


def tile_multiples(plan, x, ys, count):
    for index, y in enumerate(ys):
        scale_sum(plan, [x], y, index + 1.0)


multiples = pyasc.Operator(
    "Multiples",
    inputs=[Input("x", FLOATS)],
    outputs=[Output("ys", dynamic=True)],
    attrs=[Attr("count", int)],
    infer=lambda x, count: [x.shape] * count,
    tiling=tile_multiples,
)

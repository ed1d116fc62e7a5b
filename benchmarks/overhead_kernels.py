"""Kernels that do next to nothing, so that launching or compiling them is all that is timed."""

import pyasc
from pyasc import TPosition

from .kernels import copy_in, copy_out, global_tensor, queue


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


@pyasc.kernel
def lists_kernel(xs, ys, zs, outs, index):
    """Adds the first elements of three lists' float32 tensors at `index`, into the fourth's."""
    x, y, z, out = (
        global_tensor(pyasc.ListTensorDesc(each).GetDataPtr(index, pyasc.float32)) for each in (xs, ys, zs, outs)
    )
    out.SetValue(0, x.GetValue(0) + y.GetValue(0) + z.GetValue(0))

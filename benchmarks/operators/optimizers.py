"""The steps of optimizers, over lists of tensors and over one flat buffer."""

from typing import NamedTuple

import torch

import pyasc as ac
from pyasc import TPosition, align_up, ceildiv, float32

from .common import (
    CLOSE,
    CORES,
    PER_REPEAT,
    UB_BYTES,
    Case,
    Split,
    barrier,
    case,
    global_tensor,
    load,
    my_share,
    narrow,
    queue,
    scratch,
    split,
    store,
    uniform,
    widen,
)


class ForeachTiling(NamedTuple):
    tile: int
    sizes: tuple
    first_tensor: tuple
    first_offset: tuple
    last_tensor: tuple
    last_stop: tuple


def foreach_tiling(sizes, tile):
    share = align_up(ceildiv(sum(align_up(size, 16) for size in sizes), CORES), 16)
    spans, tensor, offset = [], 0, 0
    while tensor < len(sizes):
        start, room = (tensor, offset), share
        while tensor < len(sizes) and room > 0:
            taken = min(room, sizes[tensor] - offset)
            room, end = room - align_up(taken, 16), (tensor, offset + taken)
            tensor, offset = (tensor + 1, 0) if end[1] == sizes[tensor] else end
        spans.append(start + end)
    return len(spans), ForeachTiling(tile, tuple(sizes), *zip(*spans))


class ForeachAddcdiv:
    def __init__(self, pipe, xs, numerators, denominators, ys, value, t, dtype):
        self.t, self.value, self.dtype = t, value, dtype
        self.sources, self.results = (
            [ac.ListTensorDesc(each) for each in (xs, numerators, denominators)],
            ac.ListTensorDesc(ys),
        )
        self.ins = [queue(pipe, TPosition.VECIN, 2, t.tile * 2) for _ in range(3)]
        self.y_out, self.wide_buf = queue(pipe, TPosition.VECOUT, 2, t.tile * 2), scratch(pipe, 3 * t.tile * 4)

    def process(self):
        t, core = self.t, ac.GetBlockIdx()
        for i in range(t.first_tensor[core], t.last_tensor[core] + 1):
            start = t.first_offset[core] if i == t.first_tensor[core] else 0
            stop = t.last_stop[core] if i == t.last_tensor[core] else t.sizes[i]
            sources = [global_tensor(each.GetDataPtr(i, self.dtype)) for each in self.sources]
            result = global_tensor(self.results.GetDataPtr(i, self.dtype))
            for offset in range(start, stop, t.tile):
                self.step(sources, result, offset, min(t.tile, stop - offset))

    def step(self, sources, result, offset, count):
        for que, gm in zip(self.ins, sources):
            local = que.AllocTensor(self.dtype)
            if count == self.t.tile:
                ac.DataCopy(local, gm[offset], count)
            else:
                load(local, gm[offset], count)
            que.EnQue(local)

        x, a, b = (self.wide_buf.Get(float32)[i * self.t.tile] for i in range(3))
        for que, wide in zip(self.ins, (x, a, b)):
            local = que.DeQue(self.dtype)
            widen(wide, local, count)
            que.FreeTensor(local)
        barrier()
        ac.Div(a, a, b, count)
        barrier()
        ac.Axpy(x, a, self.value, count)
        barrier()
        y = self.y_out.AllocTensor(self.dtype)
        narrow(y, x, count)
        self.y_out.EnQue(y)

        y = self.y_out.DeQue(self.dtype)
        if count == self.t.tile:
            ac.DataCopy(result[offset], y, count)
        else:
            store(result[offset], y, count)
        self.y_out.FreeTensor(y)


@ac.kernel
def foreach_addcdiv_kernel(xs, numerators, denominators, ys, value, tiling, dtype):
    ForeachAddcdiv(ac.TPipe(), xs, numerators, denominators, ys, value, tiling, dtype).process()


@case(sizes=((575_000, 750, 192_000, 2250, 256_001, 75) * 4, (604_160, 786, 201_216, 2358, 268_291, 79) * 4))
def foreach_addcdiv(sizes=(589_824, 768, 196_608, 2304, 262_147, 77) * 4, dtype=torch.bfloat16):
    """x + value * a / b over lists of tensors, whose elements are dealt to the cores end to end."""
    inputs = tuple([uniform(100 * k + i, (size,), dtype, 0.5, 2.0) for i, size in enumerate(sizes)] for k in range(3))
    outputs = [torch.empty(size, dtype=dtype) for size in sizes]
    lists, (cores, tiling) = [ac.TensorList(each) for each in (*inputs, outputs)], foreach_tiling(sizes, 6144)

    def ours():
        foreach_addcdiv_kernel[cores](*lists, 0.25, tiling, dtype)

    def formula(xs, numerators, denominators):
        return torch._foreach_addcdiv(xs, numerators, denominators, 0.25)

    def eager():
        return [torch.addcdiv(x, a, b, value=0.25, out=y) for x, a, b, y in zip(*inputs, outputs)]

    return Case(ours, formula, inputs, outputs, [CLOSE[dtype]] * len(sizes), [eager])


# ---- Transposes: the last two axes in 16 x 16 squares, and the middle two by strided copies ----


class AdamTiling(NamedTuple):
    work: Split  # of tiles
    tile: int
    total: int
    beta1: float
    beta2: float
    epsilon: float
    keep: float
    step_size: float
    correction: float


class MixedAdamW:
    """The three float32 tensors share a queue buffer, a tile apart."""

    def __init__(self, pipe, grad, state, weight, t):
        self.t, self.dtype, self.grad, self.weight = t, grad.dtype, global_tensor(grad), global_tensor(weight)
        self.state = [global_tensor(address) for address in state]
        self.grad_in, self.state_in = (queue(pipe, TPosition.VECIN, 2, t.tile * size) for size in (2, 12))
        self.weight_out, self.state_out = (queue(pipe, TPosition.VECOUT, 2, t.tile * size) for size in (2, 12))
        self.grad_buf, self.work_buf = scratch(pipe, t.tile * 4), scratch(pipe, t.tile * 4)

    def process(self):
        first, tiles = my_share(self.t.work)
        for i in range(first, first + tiles):
            offset = i * self.t.tile
            count = min(self.t.tile, self.t.total - offset)
            self.copy_in(offset, count)
            self.compute(count)
            self.copy_out(offset, count)

    def parts(self, local):
        return [local[i * self.t.tile] for i in range(3)]

    def copy_in(self, offset, count):
        grad, state = self.grad_in.AllocTensor(self.dtype), self.state_in.AllocTensor(float32)
        for local, gm in zip((grad, *self.parts(state)), (self.grad, *self.state)):
            load(local, gm[offset], count)
        self.grad_in.EnQue(grad)
        self.state_in.EnQue(state)

    def compute(self, count):
        t, grad, work = self.t, self.grad_buf.Get(float32), self.work_buf.Get(float32)
        raw, old, new = (
            self.grad_in.DeQue(self.dtype),
            self.state_in.DeQue(float32),
            self.state_out.AllocTensor(float32),
        )
        widen(grad, raw, count)
        for dst, src, factor in zip(self.parts(new), self.parts(old), (t.keep, t.beta1, t.beta2)):
            ac.Muls(dst, src, factor, count)
        self.grad_in.FreeTensor(raw)
        self.state_in.FreeTensor(old)
        barrier()
        master, mean, square = self.parts(new)
        ac.Axpy(mean, grad, 1 - t.beta1, count)
        ac.Mul(work, grad, grad, count)
        barrier()
        ac.Axpy(square, work, 1 - t.beta2, count)
        barrier()
        ac.Sqrt(work, square, count)
        barrier()
        ac.Muls(work, work, t.correction, count)
        barrier()
        ac.Adds(work, work, t.epsilon, count)
        barrier()
        ac.Div(work, mean, work, count)
        barrier()
        ac.Axpy(master, work, -t.step_size, count)
        barrier()
        weight = self.weight_out.AllocTensor(self.dtype)
        narrow(weight, master, count)
        self.state_out.EnQue(new)
        self.weight_out.EnQue(weight)

    def copy_out(self, offset, count):
        state, weight = self.state_out.DeQue(float32), self.weight_out.DeQue(self.dtype)
        for gm, local in zip((*self.state, self.weight), (*self.parts(state), weight)):
            store(gm[offset], local, count)
        self.state_out.FreeTensor(state)
        self.weight_out.FreeTensor(weight)


@ac.kernel
def mixed_adamw_kernel(grad, master, mean, square, weight, tiling):
    MixedAdamW(ac.TPipe(), grad, (master, mean, square), weight, tiling).process()


@case(total=(1_024_003, 1_075_000))
def mixed_adamw(total=1_048_576, dtype=torch.bfloat16):
    """AdamW with 16-bit gradients and weights. The float32 master weights and moments are updated in place."""
    step, rate, beta1, beta2, epsilon, decay = 10, 1e-3, 0.9, 0.999, 1e-8, 0.01
    keep, step_size, correction = 1 - rate * decay, rate / (1 - beta1**step), (1 - beta2**step) ** -0.5
    grad, weight = uniform(1, (total,), dtype), torch.empty(total, dtype=dtype)
    state = uniform(2, (total,)), uniform(3, (total,)), uniform(4, (total,), low=0.0)
    tile = UB_BYTES // 64 // PER_REPEAT * PER_REPEAT
    tiling = AdamTiling(split(ceildiv(total, tile)), tile, total, beta1, beta2, epsilon, keep, step_size, correction)
    wide_grad, steps = torch.empty(total), [torch.tensor(float(step))]
    options = {"lr": rate, "beta1": beta1, "beta2": beta2, "weight_decay": decay, "eps": epsilon}

    def ours():
        mixed_adamw_kernel[tiling.work.cores](grad, *state, weight, tiling)

    def formula(grad, master, mean, square):
        grad = grad.float()
        mean, square = beta1 * mean + (1 - beta1) * grad, beta2 * square + (1 - beta2) * grad * grad
        master = keep * master - step_size * mean / (square.sqrt() * correction + epsilon)
        return master, mean, square, master.to(dtype)

    def eager():
        master, mean, square = state
        torch._fused_adamw_(
            [master], [wide_grad.copy_(grad)], [mean], [square], [], steps, **options, amsgrad=False, maximize=False
        )
        return *state, weight.copy_(master)

    return Case(ours, formula, (grad, *state), (*state, weight), [CLOSE[torch.float32]] * 3 + [CLOSE[dtype]], [eager])

"""The numba peers, as someone who knows numba writes them: float32 constants, no bounds checks, free to reorder."""

import functools

import numba
import numpy as np
from llvmlite import ir
from numba import prange
from numba.extending import intrinsic

f32 = np.float32


@functools.cache
def compiled(loop, parallel):
    return numba.njit(
        loop, parallel=parallel, error_model="numpy", fastmath={"reassoc", "contract", "arcp", "afn", "nsz", "nnan"}
    )


@intrinsic
def larger(typing_context, a, b):
    """A maximum that LLVM vectorises as a reduction, which Python's `max` is not."""

    def emit(context, builder, signature, args):
        kind = args[0].type
        maxnum = builder.module.declare_intrinsic("llvm.maxnum", [kind], ir.FunctionType(kind, [kind, kind]))
        return builder.call(maxnum, args, fastmath=("nnan", "nsz"))

    return a(a, a), emit


# Not "reassoc", which would undo the reduction of the argument.
@numba.njit(fastmath={"contract", "nnan", "nsz"}, forceinline=True)
def exp(x):
    """A polynomial that vectorises, good to a few units in the last place. Without SVML, np.exp is a scalar call."""
    x = min(max(x, f32(-87)), f32(88))
    shifted = f32(x * f32(1.44269504) + f32(1.5 * 2**23 + 127))  # its low bits are the exponent of the result
    n = shifted - f32(1.5 * 2**23 + 127)
    r = x - n * f32(0.693359375) + n * f32(2.12194440e-4)
    tail = f32(0.49999142) + r * (f32(0.16666886) + r * (f32(0.04189862) + r * f32(0.00833385)))
    series = f32(1) + r * (f32(1) + r * tail)
    return series * np.uint32(shifted.view(np.uint32) << np.uint32(23)).view(np.float32)


def add(x, y, out):
    for i in prange(x.size):
        out[i] = x[i] + y[i]


def fill(value, out):
    scalar = value[0]
    for i in prange(out.size):
        out[i] = scalar


def to_bfloat16(bits, out):
    for i in prange(bits.size):
        rounded = np.uint32(bits[i] + np.uint32(0x7FFF) + ((bits[i] >> np.uint32(16)) & np.uint32(1)))
        out[i] = rounded >> np.uint32(16) if bits[i] & np.uint32(0x7FFFFFFF) <= np.uint32(0x7F800000) else 0x7FC0


def swiglu(gate, up, out):
    for i in prange(gate.size):
        out[i] = gate[i] / (f32(1) + exp(-gate[i])) * up[i]


def gelu(x, out):
    for i in prange(x.size):
        out[i] = x[i] / (f32(1) + exp(f32(-1.5957691216057308) * x[i] * (f32(1) + f32(0.044715) * x[i] * x[i])))


def adamw(grad, param, mean, square, step, rate, beta1, beta2, eps, decay):
    step_size, correction = f32(rate / (1 - beta1**step)), f32(1 / np.sqrt(1 - beta2**step))
    b1, b2, c1, c2 = f32(beta1), f32(beta2), f32(1 - beta1), f32(1 - beta2)
    keep, floor = f32(1 - rate * decay), f32(eps)
    for i in prange(grad.size):
        g = grad[i]
        m, v = b1 * mean[i] + c1 * g, b2 * square[i] + c2 * g * g
        param[i] = keep * param[i] - step_size * m / (np.sqrt(v) * correction + floor)
        mean[i], square[i] = m, v


def select(x, y, out, slope):
    for i in prange(x.size):
        a, b = x[i], y[i]
        out[i] = a if a > b else f32(slope) * b


def softmax(x, out):
    for row in prange(x.shape[0]):
        peak, total = x[row, 0], f32(0)
        for col in range(x.shape[1]):
            peak = larger(peak, x[row, col])
        for col in range(x.shape[1]):
            power = exp(x[row, col] - peak)
            out[row, col] = power
            total += power
        scale = f32(1) / total
        for col in range(x.shape[1]):
            out[row, col] *= scale


def rms_norm(x, weight, out):
    for row in prange(x.shape[0]):
        total = f32(0)
        for col in range(x.shape[1]):
            total += x[row, col] * x[row, col]
        scale = f32(1 / np.sqrt(total / x.shape[1] + 1e-6))
        for col in range(x.shape[1]):
            out[row, col] = x[row, col] * scale * weight[col]


def layer_norm(x, weight, bias, out):
    for row in prange(x.shape[0]):
        total, squares = f32(0), f32(0)
        for col in range(x.shape[1]):
            total += x[row, col]
        mean = f32(total / x.shape[1])
        for col in range(x.shape[1]):
            squares += (x[row, col] - mean) * (x[row, col] - mean)
        scale = f32(1 / np.sqrt(squares / x.shape[1] + 1e-5))
        for col in range(x.shape[1]):
            out[row, col] = (x[row, col] - mean) * scale * weight[col] + bias[col]


def total(x, out):
    result = f32(0)
    for i in prange(x.size):
        result += x[i]
    out[0] = result


def transpose(x, out):
    for band in prange(x.shape[1] // 16):
        for first in range(0, x.shape[0], 16):
            for col in range(np.uint64(band * 16), np.uint64(band * 16 + 16)):
                for row in range(np.uint64(first), np.uint64(first + 16)):
                    out[col, row] = x[row, col]


def decay(x, y, factor):
    state = 0.0
    for i in range(x.size):
        state = factor * state + x[i]
        y[i] = state

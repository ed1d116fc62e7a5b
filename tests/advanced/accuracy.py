"""Measures the error of the transcendental instructions, and prints the figures of docs/accuracy.md.

    python tests/advanced/accuracy.py [STEP]

takes every STEP-th float32 (509 unless given), and needs torch, whose float64 functions are the reference.
"""

import sys
from typing import NamedTuple

import numpy as np
import torch

import pyasc

TILE = 8192
SPECIALS = [
    0.0,
    -0.0,
    np.inf,
    -np.inf,
    np.nan,
    1,
    -1,
    2,
    -2,
    0.5,
    -0.5,
    3,
    -3,
    1e-45,
    -1e-45,
    1e-39,
    1.1754944e-38,
    3.4028235e38,
    -3.4028235e38,
    88.72283,
    88.72284,
    89.41598,
    89.41599,
    -87.4,
    -103.9,
    -104,
    1.4616321,
    7.729179e28,
    1.0000001,
    0.99999994,
    2.0000002,
]


class Function(NamedTuple):
    """`bound` is in float32 ulps. Below `floor(x)`, a result's error is counted in ulps of that value instead."""

    reference: object
    bound: float
    floor: object = None


def _torch(name):
    return lambda x: getattr(torch.special, name)(torch.from_numpy(x)).numpy()


def _sigmoid(x):
    return 1 / (1 + np.exp(-x))


def _one_if_negative(x):
    return (x < 0) * 1.0


def _size_if_negative(x):
    return np.where(x < 0, np.minimum(-x, 1), 0)


FUNCTIONS = {
    "Exp": Function(np.exp, 2),
    "Ln": Function(np.log, 2),
    "Log": Function(np.log, 2),
    "Log2": Function(np.log2, 3),
    "Log10": Function(np.log10, 3),
    "Sin": Function(np.sin, 2),
    "Cos": Function(np.cos, 2),
    "Tan": Function(np.tan, 4),
    "Asin": Function(np.arcsin, 3),
    "Acos": Function(np.arccos, 2),
    "Atan": Function(np.arctan, 3),
    "Sinh": Function(np.sinh, 3),
    "Cosh": Function(np.cosh, 2),
    "Tanh": Function(np.tanh, 4),
    "Asinh": Function(np.arcsinh, 4),
    "Acosh": Function(np.arccosh, 3),
    "Atanh": Function(np.arctanh, 4),
    "Erf": Function(_torch("erf"), 4),
    "Erfc": Function(_torch("erfc"), 1),
    "Lgamma": Function(_torch("gammaln"), 1, _one_if_negative),
    "Digamma": Function(_torch("digamma"), 1, _one_if_negative),
    "Sigmoid": Function(_sigmoid, 3),
    "Silu": Function(lambda x: x * _sigmoid(x), 4, _size_if_negative),
    "Gelu": Function(lambda x: x * _sigmoid(np.sqrt(8 / np.pi) * (x + 0.044715 * x**3)), 4, _size_if_negative),
    "FasterGelu": Function(lambda x: x * _sigmoid(1.702 * x), 4, _size_if_negative),
}


@pyasc.kernel
def elementwise(instruction, y, x, total):
    x_gm, y_gm = pyasc.GlobalTensor(), pyasc.GlobalTensor()
    x_gm.SetGlobalBuffer(x)
    y_gm.SetGlobalBuffer(y)
    pipe, inputs, outputs = pyasc.TPipe(), pyasc.TQue(pyasc.TPosition.VECIN, 1), pyasc.TQue(pyasc.TPosition.VECOUT, 1)
    pipe.InitBuffer(inputs, 1, TILE * x.dtype.itemsize)
    pipe.InitBuffer(outputs, 1, TILE * x.dtype.itemsize)
    for start in range(0, total, TILE):
        count = min(TILE, total - start)
        extent = pyasc.DataCopyExtParams(1, count * x.dtype.itemsize, 0, 0, 0)
        src = inputs.AllocTensor(x.dtype)
        pyasc.DataCopyPad(src, x_gm[start:], extent, pyasc.DataCopyPadExtParams())
        inputs.EnQue(src)
        src, dst = inputs.DeQue(), outputs.AllocTensor(x.dtype)
        instruction(dst, src, count)
        inputs.FreeTensor(src)
        outputs.EnQue(dst)
        dst = outputs.DeQue()
        pyasc.DataCopyPad(y_gm[start:], dst, extent)
        outputs.FreeTensor(dst)


def ulps(actual, exact, floor=0):
    """The error in ulps of `actual`'s type. A wrong NaN, or a zero of the wrong sign, is an infinite error."""
    info = np.finfo(actual.dtype)
    with np.errstate(all="ignore"):
        got, wanted = (np.clip(v.astype(np.float64), -(2.0**info.maxexp), 2.0**info.maxexp) for v in (actual, exact))
        exponent = np.frexp(np.fmax(np.fmax(abs(wanted), floor), float(info.tiny)))[1]
        error = abs(got - wanted) / 2.0 ** (np.minimum(exponent, info.maxexp) - 1 - info.nmant)
    error[(got == 0) & (wanted == 0) & (np.signbit(got) != np.signbit(wanted))] = np.inf
    return np.where(np.isnan(got) & np.isnan(wanted), 0, np.nan_to_num(error, nan=np.inf, posinf=np.inf))


def worst_error(name, x):
    """The greatest error of an instruction over x, and where it is."""
    function, y = FUNCTIONS[name], np.empty_like(x)
    elementwise[1](getattr(pyasc, name), y, x, x.size)
    with np.errstate(all="ignore"):
        wide = x.astype(np.float64)
        errors = ulps(y, function.reference(wide), function.floor(wide) if function.floor else 0)
    return errors.max(), x[errors.argmax()]


def every_float32(step, start=0, stop=2**32):
    return np.arange(start, stop, step, dtype=np.int64).astype(np.uint32).view(np.float32)


def every_half():
    return np.arange(2**16, dtype=np.uint16).view(np.float16)


def main(step=509):
    chunk = step * 2**20
    for name in FUNCTIONS:
        error, where = max(
            worst_error(name, every_float32(step, start, min(start + chunk, 2**32))) for start in range(0, 2**32, chunk)
        )
        print(f"{name:12} float32 {error:5.2f} (at {where:.9g}), half {worst_error(name, every_half())[0]:.3f}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

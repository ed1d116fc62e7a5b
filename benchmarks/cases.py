"""The jobs of the throughput suite, and each library's best way to do them.

Every function takes the inputs, the outputs and then the case's scalars. `formula` takes torch inputs (and outputs, if
they are updated in place) in float32 and returns the results: it is the reference, and what torch.compile gets.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.nn import functional

import pyasc

from . import kernels, loops, more_kernels

aten = torch.ops.aten
FLOATS = ("float32", "float16", "bfloat16")
COLS = 1024
EXP = 10  # the vector operations of an exponential
Function = Callable[..., Any]


def flat(inputs: int, outputs: int = 1) -> Function:
    return lambda n: ([(n,)] * inputs, [(n,)] * outputs)


def by_rows(vectors: int) -> Function:
    return lambda n: ([(n // COLS, COLS), *[(COLS,)] * vectors], [(n // COLS, COLS)])


class Case(NamedTuple):
    name: str
    shapes: Function  # of the inputs and of the outputs, for a number of elements
    operations: int  # vector operations per element, counting a multiply-add as one
    formula: Function
    ours: Function
    torch: tuple[Function, ...]  # the fastest counts
    numpy: Function
    numba: Function
    numexpr: Function | None = None  # takes the numexpr module first
    dtypes: tuple[str, ...] = FLOATS
    ours_by_dtype: dict[str, Function] = {}
    scalars: tuple[Any, ...] = ()
    input_dtype: str | None = None
    in_place: bool = False
    only_moves: bool = False  # so it needs no arithmetic in its dtype


def for_halves(function: Function) -> dict[str, Function]:
    return {"float16": function, "bfloat16": function}


def numpy_swiglu(gate, up, out):
    np.exp(np.negative(gate, out=out), out=out)
    out += 1
    np.multiply(np.divide(gate, out, out=out), up, out=out)


def numpy_gelu(x, out):
    np.multiply(x, x, out=out)
    out *= -1.5957691216057308 * 0.044715
    out -= 1.5957691216057308
    np.exp(np.multiply(out, x, out=out), out=out)
    out += 1
    np.divide(x, out, out=out)


def numpy_softmax(x, out):
    np.exp(np.subtract(x, x.max(1, keepdims=True), out=out), out=out)
    out *= 1 / out.sum(1, keepdims=True)


def numpy_rms_norm(x, weight, out, eps=1e-6):
    np.multiply(x, 1 / np.sqrt(np.einsum("ij,ij->i", x, x)[:, None] / x.shape[1] + eps), out=out)
    out *= weight


def numpy_layer_norm(x, weight, bias, out):
    numpy_rms_norm(np.subtract(x, x.mean(1, keepdims=True), out=out), weight, out, 1e-5)
    out += bias


def adamw_formula(grad, param, mean, square, step, rate, beta1, beta2, eps, decay):
    mean, square = beta1 * mean + (1 - beta1) * grad, beta2 * square + (1 - beta2) * grad * grad
    root = square.sqrt() * (1 / math.sqrt(1 - beta2**step)) + eps
    return (1 - rate * decay) * param - rate / (1 - beta1**step) * mean / root, mean, square


def numpy_adamw(grad, param, mean, square, step, rate, beta1, beta2, eps, decay):
    mean *= beta1
    mean += (1 - beta1) * grad
    square *= beta2
    square += (1 - beta2) * grad * grad
    param *= 1 - rate * decay
    param -= rate / (1 - beta1**step) * mean / (np.sqrt(square) / math.sqrt(1 - beta2**step) + eps)


def numexpr_adamw(numexpr, grad, param, mean, square, step, rate, beta1, beta2, eps, decay):
    names = {"g": grad, "p": param, "m": mean, "v": square}
    names.update(
        zip(
            ("b1", "c1", "b2", "c2", "keep", "size", "correction", "eps"),
            np.float32(
                [
                    beta1,
                    1 - beta1,
                    beta2,
                    1 - beta2,
                    1 - rate * decay,
                    rate / (1 - beta1**step),
                    (1 - beta2**step) ** -0.5,
                    eps,
                ]
            ),
        )
    )
    numexpr.evaluate("b1 * m + c1 * g", names, out=mean)
    numexpr.evaluate("b2 * v + c2 * g * g", names, out=square)
    numexpr.evaluate("keep * p - size * m / (sqrt(v) * correction + eps)", names, out=param)


ADAMW_STEP = torch.tensor(10.0)


def torch_adamw(grad, param, mean, square, step, rate, beta1, beta2, eps, decay):
    torch._fused_adamw_(
        [param],
        [grad],
        [mean],
        [square],
        [],
        [ADAMW_STEP],
        lr=rate,
        beta1=beta1,
        beta2=beta2,
        weight_decay=decay,
        eps=eps,
        amsgrad=False,
        maximize=False,
    )


def expression(text: str, *names: str, **constants: float) -> Function:
    """A numexpr peer. Its constants are float32, since a literal would make the arithmetic float64."""
    fixed = {name: np.float32(value) for name, value in constants.items()}
    return lambda numexpr, *args: numexpr.evaluate(text, dict(zip(names, args), **fixed), out=args[len(names)])


SLOPE = 0.125

CASES = [
    Case(
        "add",
        flat(2),
        1,
        torch.add,
        kernels.add,
        (lambda x, y, out: torch.add(x, y, out=out),),
        np.add,
        loops.add,
        expression("x + y", "x", "y"),
        ours_by_dtype={"bfloat16": lambda x, y, out: pyasc.ops.add(x, y, out=out)},
    ),
    Case(
        "fill",
        lambda n: ([(1,)], [(n,)]),
        0,
        lambda value: value,
        lambda value, out: kernels.fill(out, value),
        (lambda value, out: out.fill_(value.item()),),
        lambda value, out: out.fill(value[0]),
        loops.fill,
        only_moves=True,
    ),
    Case(
        "cast",
        flat(1),
        1,
        lambda x: x,
        more_kernels.cast,
        (lambda x, out: out.copy_(x),),
        lambda x, out: np.copyto(out, x, "unsafe"),
        loops.to_bfloat16,
        dtypes=FLOATS[1:],
        input_dtype="float32",
    ),
    Case(
        "swiglu",
        flat(2),
        EXP + 3,
        lambda gate, up: functional.silu(gate) * up,
        kernels.swiglu,
        (lambda gate, up, out: aten.silu.out(gate, out=out).mul_(up),),
        numpy_swiglu,
        loops.swiglu,
        expression("gate / (one + exp(-gate)) * up", "gate", "up", one=1),
    ),
    Case(
        "gelu",
        flat(1),
        EXP + 5,
        lambda x: functional.gelu(x, approximate="tanh"),
        kernels.gelu,
        (lambda x, out: torch._C._nn.gelu(x, approximate="tanh", out=out),),
        numpy_gelu,
        loops.gelu,
        expression("x / (one + exp(x * (a + b * x * x)))", "x", one=1, a=-1.5957691216, b=-1.5957691216 * 0.044715),
        ours_by_dtype=for_halves(lambda x, out: pyasc.ops.gelu(x, out=out)),
    ),
    Case(
        "adamw",
        flat(1, 3),
        10,
        adamw_formula,
        more_kernels.adamw,
        (torch_adamw,),
        numpy_adamw,
        loops.adamw,
        numexpr_adamw,
        dtypes=FLOATS[:1],
        scalars=(int(ADAMW_STEP), 1e-3, 0.9, 0.999, 1e-8, 0.01),
        in_place=True,
    ),
    Case(
        "select",
        flat(2),
        3,
        lambda x, y, slope: torch.where(x > y, x, slope * y),
        more_kernels.select,
        (lambda x, y, out, slope: torch.where(x > y, x, torch.mul(y, slope, out=out), out=out),),
        lambda x, y, out, slope: np.copyto(out, np.where(x > y, x, slope * y)),
        loops.select,
        expression("where(x > y, x, slope * y)", "x", "y", slope=SLOPE),
        dtypes=FLOATS[:2],
        scalars=(SLOPE,),
    ),
    Case(
        "softmax",
        by_rows(0),
        EXP + 4,
        lambda x: x.softmax(1),
        kernels.softmax,
        (lambda x, out: torch._softmax(x, 1, False, out=out),),
        numpy_softmax,
        loops.softmax,
        ours_by_dtype=for_halves(lambda x, out: pyasc.ops.softmax(x, out=out)),
    ),
    # torch's norms have no out= that saves the copy, so they may also return a new tensor.
    Case(
        "rms_norm",
        by_rows(1),
        3,
        lambda x, weight: functional.rms_norm(x, (COLS,), weight, 1e-6),
        kernels.rms_norm,
        (
            lambda x, weight, out: torch.rms_norm(x, (COLS,), weight, 1e-6),
            lambda x, weight, out: torch.mul(
                x, torch.linalg.vector_norm(x, dim=1, keepdim=True).square_().div_(COLS).add_(1e-6).rsqrt_(), out=out
            ).mul_(weight),
        ),
        numpy_rms_norm,
        loops.rms_norm,
        ours_by_dtype=for_halves(lambda x, weight, out: pyasc.ops.rms_norm(x, weight, out=out)),
    ),
    Case(
        "layer_norm",
        by_rows(2),
        5,
        lambda x, weight, bias: functional.layer_norm(x, (COLS,), weight, bias),
        more_kernels.layer_norm,
        (lambda x, weight, bias, out: torch.layer_norm(x, (COLS,), weight, bias),),
        numpy_layer_norm,
        loops.layer_norm,
        ours_by_dtype=for_halves(lambda x, weight, bias, out: pyasc.ops.layer_norm(x, weight, bias, out=out)),
    ),
    Case(
        "sum",
        lambda n: ([(n,)], [(1,)]),
        1,
        lambda x: x.sum(),
        kernels.total,
        (lambda x, out: torch.sum(x, 0, keepdim=True, out=out),),
        lambda x, out: np.add.reduce(x, keepdims=True, out=out),
        loops.total,
        ours_by_dtype=for_halves(lambda x, out: pyasc.ops.reduce_sum(x, 0, True, out=out)),
    ),
    Case(
        "transpose",
        lambda n: ([(math.isqrt(n),) * 2],) * 2,
        0,
        lambda x: x.T,
        more_kernels.transpose,
        (lambda x, out: out.copy_(x.T),),
        lambda x, out: np.copyto(out, x.T),
        loops.transpose,
        only_moves=True,
    ),
]

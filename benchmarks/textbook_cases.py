"""The textbook kernels' jobs, and each library's best way to do them.

Every function takes the inputs, the outputs and then the case's scalars. `formula` takes torch inputs (and outputs, if
they are updated in place) in float32 and returns the results: it is the reference, and what torch.compile gets.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch.nn import functional

import pyasc

from . import kernels, numba_loops

aten = torch.ops.aten
FLOATS = ("float32", "float16", "bfloat16")
COLS = 1024
Function = Callable[..., Any]


def flat(inputs: int, outputs: int = 1) -> Function:
    return lambda n: ([(n,)] * inputs, [(n,)] * outputs)


def by_rows(vectors: int) -> Function:
    return lambda n: ([(n // COLS, COLS), *[(COLS,)] * vectors], [(n // COLS, COLS)])


def near_square(n: int) -> tuple[list[tuple[int, int]], ...]:
    """The rows are the nearest power of two, and the columns are rounded to the kernel's tile, away from a square."""
    rows = 1 << round(math.log2(n) / 2)
    cols = (math.ceil if n > rows**2 else math.floor)(n / rows / kernels.SIDE) * kernels.SIDE
    return [(rows, cols)], [(cols, rows)]


class Case(NamedTuple):
    name: str
    shapes: Function  # of the inputs and of the outputs, for a number of elements
    formula: Function
    ours: Function
    torch: tuple[Function, ...] = ()  # the fastest counts
    numba: Function | None = None
    dtypes: tuple[str, ...] = FLOATS
    ours_by_dtype: dict[str, Function] = {}
    scalars: tuple[Any, ...] = ()
    input_dtype: str | None = None
    in_place: bool = False
    torch_allocates: bool = False
    only_moves: bool = False  # so it needs no arithmetic in its dtype


def for_halves(function: Function) -> dict[str, Function]:
    return {"float16": function, "bfloat16": function}


def adamw_formula(grad, param, mean, square, step, rate, beta1, beta2, eps, decay):
    mean, square = beta1 * mean + (1 - beta1) * grad, beta2 * square + (1 - beta2) * grad * grad
    root = square.sqrt() * (1 / math.sqrt(1 - beta2**step)) + eps
    return (1 - rate * decay) * param - rate / (1 - beta1**step) * mean / root, mean, square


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


SLOPE = 0.125

_CASES = [
    Case(
        "add",
        flat(2),
        torch.add,
        kernels.add,
        (lambda x, y, out: torch.add(x, y, out=out),),
        numba_loops.add,
        ours_by_dtype={"bfloat16": lambda x, y, out: pyasc.ops.add(x, y, out=out)},
    ),
    Case(
        "fill",
        lambda n: ([(1,)], [(n,)]),
        lambda value: value,
        lambda value, out: kernels.fill(out, value),
        (lambda value, out: out.fill_(value.item()),),
        numba_loops.fill,
        only_moves=True,
    ),
    Case(
        "cast",
        flat(1),
        lambda x: x,
        kernels.cast,
        (lambda x, out: out.copy_(x),),
        numba_loops.to_bfloat16,
        dtypes=FLOATS[1:],
        input_dtype="float32",
    ),
    Case(
        "swiglu",
        flat(2),
        lambda gate, up: functional.silu(gate) * up,
        kernels.swiglu,
        (lambda gate, up, out: aten.silu.out(gate, out=out).mul_(up),),
        numba_loops.swiglu,
    ),
    Case(
        "gelu",
        flat(1),
        lambda x: x * torch.sigmoid(2 * math.sqrt(2 / math.pi) * x * (1 + 0.044715 * x * x)),
        kernels.gelu,
        (lambda x, out: torch._C._nn.gelu(x, out=out),),  # within 0.0005 of its tanh form, which is far slower
        numba_loops.gelu,
        ours_by_dtype=for_halves(lambda x, out: pyasc.ops.gelu(x, out=out)),
    ),
    Case(
        "adamw",
        flat(1, 3),
        adamw_formula,
        kernels.adamw,
        (torch_adamw,),
        numba_loops.adamw,
        dtypes=FLOATS[:1],
        scalars=(int(ADAMW_STEP), 1e-3, 0.9, 0.999, 1e-8, 0.01),
        in_place=True,
    ),
    Case(
        "select",
        flat(2),
        lambda x, y, slope: torch.where(x > y, x, slope * y),
        kernels.select,
        (lambda x, y, out, slope: torch.where(x > y, x, torch.mul(y, slope, out=out), out=out),),
        numba_loops.select,
        dtypes=FLOATS[:2],
        scalars=(SLOPE,),
    ),
    Case(
        "softmax",
        by_rows(0),
        lambda x: x.softmax(1),
        kernels.softmax,
        (lambda x, out: torch._softmax(x, 1, False, out=out),),
        numba_loops.softmax,
        ours_by_dtype=for_halves(lambda x, out: pyasc.ops.softmax(x, out=out)),
    ),
    # torch's norms have no out= that saves the copy, so they may also return a new tensor.
    Case(
        "rms_norm",
        by_rows(1),
        lambda x, weight: functional.rms_norm(x, (COLS,), weight, 1e-6),
        kernels.rms_norm,
        (
            lambda x, weight, out: torch.rms_norm(x, (COLS,), weight, 1e-6),
            lambda x, weight, out: torch.mul(
                x, torch.linalg.vector_norm(x, dim=1, keepdim=True).square_().div_(COLS).add_(1e-6).rsqrt_(), out=out
            ).mul_(weight),
        ),
        numba_loops.rms_norm,
        torch_allocates=True,
        ours_by_dtype=for_halves(lambda x, weight, out: pyasc.ops.rms_norm(x, weight, out=out)),
    ),
    Case(
        "layer_norm",
        by_rows(2),
        lambda x, weight, bias: functional.layer_norm(x, (COLS,), weight, bias),
        kernels.layer_norm,
        (lambda x, weight, bias, out: torch.layer_norm(x, (COLS,), weight, bias),),
        numba_loops.layer_norm,
        torch_allocates=True,
        ours_by_dtype=for_halves(lambda x, weight, bias, out: pyasc.ops.layer_norm(x, weight, bias, out=out)),
    ),
    Case(
        "sum",
        lambda n: ([(n,)], [(1,)]),
        lambda x: x.sum(),
        kernels.total,
        (lambda x, out: torch.sum(x, 0, keepdim=True, out=out),),
        numba_loops.total,
        ours_by_dtype=for_halves(lambda x, out: pyasc.ops.reduce_sum(x, 0, True, out=out)),
    ),
    Case(
        "transpose",
        near_square,
        lambda x: x.T,
        kernels.transpose,
        (lambda x, out: out.copy_(x.T),),
        numba_loops.transpose,
        only_moves=True,
    ),
]
CASES = {case.name: case for case in _CASES}

"""Other ways to write a kernel, each against the plain hand-written queue form."""

from __future__ import annotations

import functools

import numba
import numpy as np

import pyasc
from pyasc import ops
from pyasc.templates import SUM, EleWise, OpTraits, Reduce

from . import asc_kernels, kernels, loops, more_kernels
from .cases import CASES
from .harness import Bench
from .throughput import SIZES, Workload

WITHIN_A_TENTH, WITHIN_THREE_TENTHS = 1 / 1.1, 1 / 1.3
UNARY, BINARY = OpTraits(pyasc.float32, pyasc.float32), OpTraits([pyasc.float32] * 2, pyasc.float32)


def add_tile(x, y, z):
    pyasc.Add(z, x, y, z.GetSize())


def swiglu_tile(gate, up, out):
    kernels.silu_times(out, gate, up, out, out.GetSize())


def with_out(op, *attrs):
    return lambda *tensors: op(*tensors[:-1], *attrs, out=tensors[-1])


# The name, the case of the throughput suite whose kernel it competes with, the function and the target.
FORMS = [
    ("EleWise add", "add", EleWise(add_tile, BINARY), WITHIN_A_TENTH),
    ("EleWise swiglu", "swiglu", EleWise(swiglu_tile, BINARY), WITHIN_A_TENTH),
    ("Reduce sum", "sum", Reduce(SUM, UNARY), WITHIN_A_TENTH),
    *[
        (f"ops.{name}", name, with_out(getattr(ops, name)), WITHIN_A_TENTH)
        for name in ("add", "swiglu", "gelu", "softmax", "rms_norm", "layer_norm")
    ],
    ("ops.fill_v2", "fill", lambda value, out: ops.fill_v2(out, value), WITHIN_A_TENTH),
    ("ops.reduce_sum", "sum", with_out(ops.reduce_sum, 0, True), WITHIN_A_TENTH),
    (
        "prefetching add",
        "add",
        functools.partial(more_kernels.add_with, more_kernels.prefetching_add_kernel),
        WITHIN_THREE_TENTHS,
    ),
    (
        "add with flags and addressed tensors",
        "add",
        functools.partial(more_kernels.add_with, more_kernels.flagged_add_kernel),
        WITHIN_THREE_TENTHS,
    ),
    ("asc add", "add", functools.partial(asc_kernels.add_with, asc_kernels.queued_add_kernel), WITHIN_A_TENTH),
    (
        "asc add with flags and addressed tensors",
        "add",
        functools.partial(asc_kernels.add_with, asc_kernels.flagged_add_kernel),
        WITHIN_THREE_TENTHS,
    ),
]


def scalar_loop(bench: Bench, name: str) -> None:
    x, ours, theirs = np.random.default_rng(0).standard_normal((3, SIZES["256Ki"]), np.float32)
    calls = (
        lambda: more_kernels.decay_kernel[1](x, ours, x.size, 0.9),
        functools.partial(numba.njit(loops.decay), x, theirs, 0.9),
    )
    for call in calls:
        call()
    np.testing.assert_array_equal(ours, theirs)
    bench.race(name, calls[0], {"numba": calls[1]}, target=0.5)


def run(bench: Bench) -> None:
    cases = {case.name: case for case in CASES}
    for form, case, function, target in FORMS:
        for size in ("256Ki", "16Mi"):
            if bench.wants(name := f"{form}, {size}"):
                work = Workload(cases[case], "float32", SIZES[size])
                call = functools.partial(function, *work.arrays)
                work.check(call)
                bench.race(name, call, {"the hand-written queue form": work.ours()}, target)
    if bench.wants(name := "GetValue and SetValue loop, 256Ki"):
        scalar_loop(bench, name)

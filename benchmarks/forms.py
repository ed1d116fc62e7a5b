"""Other ways to write a kernel, each against its flat form: one row or one flat tile at a time, through queues."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numba
import numpy as np
import torch

import pyasc
from pyasc import ops
from pyasc.templates import SUM, EleWise, OpTraits, Reduce

from . import asc_kernels, form_kernels as styles, kernels, numba_loops
from .harness import NEARBY, Bench, Result
from .report import grouped, table, times
from .textbook import SIZES, workloads
from .textbook_cases import CASES, Case, Function

UNARY, BINARY = OpTraits(pyasc.float32, pyasc.float32), OpTraits([pyasc.float32] * 2, pyasc.float32)
FORM_SIZES, WIDTHS = ("256Ki", "16Mi"), (128, 1024)


def add_tile(x, y, z):
    pyasc.Add(z, x, y, z.GetSize())


def swiglu_tile(gate, up, out):
    kernels.silu_times(out, gate, up, out, out.GetSize())


def with_out(op: Function, *attrs: object) -> Function:
    return lambda *tensors: op(*tensors[:-1], *attrs, out=tensors[-1])


def by_rows(arithmetic: Function, **options: object) -> Function:
    """The host function of a form with many rows a tile. One with a single input passes it twice."""
    kernel = styles.row_tiles(arithmetic, **options)
    return lambda x, *rest: styles.launch_by_rows(kernel, x, rest[0] if len(rest) > 1 else x, rest[-1], 0)


def matrices(cols: int, formula: Function, flat: Function, inputs: int = 1, vectors: int = 0) -> Case:
    def shapes(elements: int) -> tuple[list[tuple[int, ...]], ...]:
        matrix = (elements // cols, cols)
        return [matrix] * inputs + [(cols,)] * vectors, [matrix]

    return Case(f"rows of {cols}", shapes, formula, flat)


def of_width(cols: int, forms: dict[str, Function]) -> dict[str, Function]:
    return {f"{name}, rows of {cols}": form for name, form in forms.items()}


FLAT_ADD, ADD_IN_BURSTS = by_rows(styles.add_flat), by_rows(styles.add_flat, in_bursts=True)
FLAT_BIAS = by_rows(styles.add_flat, prepare=styles.read_bias, one_row=True)
BIASES = {
    "bias with repeat stride 0": by_rows(styles.add_with_stride_0, prepare=styles.read_bias),
    "bias in a row loop": by_rows(styles.add_to_each_row, prepare=styles.read_bias),
}
SOFTMAXES = {
    "softmax by WholeReduce and Brcb": by_rows(styles.softmax_by_repeats, prepare=styles.softmax_buffers),
    "SoftMax": by_rows(styles.softmax_in_one_call, prepare=styles.softmax_buffers),
}

# Each job, whose own kernel is the flat form, with its other forms by name.
FORMS: list[tuple[Case, dict[str, Function]]] = [
    (
        matrices(256, torch.add, FLAT_ADD, inputs=2),
        {"add by a 2-D DataCopyPad, dense": ADD_IN_BURSTS, "add under if mode == 0": by_rows(styles.add_or_subtract)},
    ),
    (matrices(250, torch.add, FLAT_ADD, inputs=2), {"add by a 2-D DataCopyPad, padded rows": ADD_IN_BURSTS}),
    *[(matrices(cols, torch.add, FLAT_BIAS, vectors=1), of_width(cols, BIASES)) for cols in WIDTHS],
    *[(matrices(cols, CASES["softmax"].formula, kernels.softmax), of_width(cols, SOFTMAXES)) for cols in WIDTHS],
    (
        CASES["add"],
        {
            "prefetching add": functools.partial(styles.add_with, styles.prefetching_add_kernel),
            "add with flags": functools.partial(styles.add_with, styles.flagged_add_kernel),
            "asc add": functools.partial(asc_kernels.add_with, asc_kernels.queued_add_kernel),
            "asc add with flags": functools.partial(asc_kernels.add_with, asc_kernels.flagged_add_kernel),
            "EleWise add": EleWise(add_tile, BINARY),
            "ops.add": with_out(ops.add),
        },
    ),
    (CASES["swiglu"], {"EleWise swiglu": EleWise(swiglu_tile, BINARY), "ops.swiglu": with_out(ops.swiglu)}),
    (CASES["sum"], {"Reduce sum": Reduce(SUM, UNARY), "ops.reduce_sum": with_out(ops.reduce_sum, 0, True)}),
    (CASES["fill"], {"ops.fill_v2": lambda value, out: ops.fill_v2(out, value)}),
    *[
        (CASES[name], {f"ops.{name}": with_out(getattr(ops, name))})
        for name in ("gelu", "softmax", "rms_norm", "layer_norm")
    ],
]


def scalar_loop(bench: Bench, name: str) -> None:
    ours, theirs, loop = [], [], numba.njit(numba_loops.decay)
    for factor in NEARBY:
        x, y, expected = np.random.default_rng(0).standard_normal((3, int(SIZES["256Ki"] * factor)), np.float32)
        ours.append(functools.partial(styles.decay_kernel[1], x, y, x.size, 0.9))
        theirs.append(functools.partial(loop, x, expected, 0.9))
        ours[-1]()
        theirs[-1]()
        np.testing.assert_array_equal(y, expected)
    bench.race(name, ours, {"numba": [theirs]})


def run(bench: Bench) -> None:
    for case, forms in FORMS:
        for size in FORM_SIZES:
            wanted = {name: form for label, form in forms.items() if bench.wants(name := f"{label}, {size}")}
            if not wanted:
                continue
            works, contenders = workloads(case, "float32", SIZES[size]), {}
            for name, form in {"flat form": case.ours, **wanted}.items():
                calls = [functools.partial(form, *work.arrays) for work in works]
                works[0].check(calls[0])
                contenders[name] = [calls]
            taken = bench.time(contenders)
            for name in wanted:
                bench.record(name, taken[name], {"flat form": taken["flat form"]})
    if bench.wants(name := "GetValue and SetValue loop, against numba, 256Ki"):
        scalar_loop(bench, name)


def tabulate(results: Sequence[Result]) -> str:
    cells = {result.name: times(1 / result.speedup) for result in results}
    forms = grouped(results, lambda result: result.name.rpartition(",")[0])
    rows = [[form, *(cells.get(f"{form}, {size}", "") for size in FORM_SIZES)] for form in forms]
    return table(["Time over the flat form's", *FORM_SIZES], rows)

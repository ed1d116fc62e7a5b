"""Each pass does something that no other does: its test fails when it is taken out."""

import inspect
import re
import signal

import numpy as np
import pytest
from test_nests import bias_by_mode, by_folding, running_sums, scale_all
from tile_kernels import Optimized, add, agrees, by_rows, load, softmax, store, variant, without
from ub_kernels import at, scratch

import pyasc
from pyasc.ir.expr import postorder
from pyasc.ir.nests import LazyCopy, Once, Outlined
from pyasc.ir.statements import Assign, Check, If, Load, Note, parts
from pyasc.jit import passes
from pyasc.jit.llvm.target import host
from support import random

X = random((16, 64), np.float32, 1)
ROWS = X, X, X, 16, 64, 8


def count(optimized, kind):
    return sum(isinstance(statement, kind) for statement in optimized.statements)


def has_op(optimized, op):
    return any(expr.op == op for expr in postorder(part for s in optimized.statements for part in parts(s)))


@pyasc.kernel
def masks_in_a_loop(x, n):
    local = scratch(pyasc.TPipe(), x.dtype, 64)
    for i in range(n):
        pyasc.Duplicate(local, 1.0, i, 1, 1, 8)


@pyasc.kernel
def first_elements(arrays, y):
    tensors = pyasc.ListTensorDesc(arrays)
    for i in range(tensors.GetSize()):
        y[i] = tensors.GetDataPtr(i)[0]


@pyasc.kernel
def weighted(weight, y, spoils: pyasc.ConstExpr[bool] = False):
    pipe = pyasc.TPipe()
    raw, weights, result = (scratch(pipe, y.dtype, 64) for _ in range(3))
    pyasc.DataCopy(raw, at(weight), 64)
    pyasc.Muls(weights, raw, 1.0, 64)
    for _ in range(pyasc.GetBlockNum() // 20):
        pyasc.Adds(weights if spoils else result, weights, 1.0, 64)
    pyasc.DataCopy(at(y)[64 * pyasc.GetBlockIdx() :], weights if spoils else result, 64)


@pyasc.kernel
def doubled(x, y, n):
    for i in range(n):
        y[i] = 2 * x[i]


@pyasc.kernel
def summed_in_halves(x, y, n):
    local = scratch(pyasc.TPipe(), x.dtype, 1024)
    load(local, x, n)
    while n > 8:
        n //= 2
        pyasc.Add(local, local, local[n], n)
    store(y, local, 8)


@pyasc.kernel
def running_total(x, y, n: pyasc.ConstExpr[int]):
    total = 0.0
    for i in pyasc.static_range(n):
        if x[i] < -3:
            return
        total += x[i]
        y[i] = total


@pyasc.kernel
def gathers(x, offsets, y, tiles, n):
    pipe = pyasc.TPipe()
    table, places, out = (scratch(pipe, dtype, 256) for dtype in (x.dtype, offsets.dtype, x.dtype))
    pyasc.Duplicate(places, 4, n)
    for tile in range(tiles):
        pyasc.Duplicate(table, tile, 256)
        pyasc.Gather(out, table, places, 0, n)
        store(y + n * tile, out, n)


@pyasc.kernel
def squared(x, y):
    operand = pyasc.MatmulType(pyasc.TPosition.GM, pyasc.CubeFormat.ND, x.dtype)
    mm = pyasc.Matmul(operand, operand, operand)
    pyasc.REGIST_MATMUL_OBJ(
        pyasc.TPipe(), None, mm, pyasc.TCubeTiling(m=16, n=16, k_a=16, k_b=16, base_m=16, base_n=16)
    )
    mm.SetSingleShape(16, 16, 16)
    mm.SetTensorA(at(x))
    mm.SetTensorB(at(x))
    mm.IterateAll(at(y))


def may_keep_a_factor(statement):
    return any(lasts is not False for lasts in getattr(statement, "lasting", ()))


# What shows that each pass has run.
EVIDENCE = {
    "drop_notes_and_repeated_checks": (add, (X, X, X, 1024, 128), lambda o: not count(o, Note)),
    "drop_unused_assignments": (masks_in_a_loop, (X, 3), lambda o: not count(o, Assign)),
    "index_arguments": (first_elements, (pyasc.TensorList(X), X), lambda o: not has_op(o, "select")),
    "peel_first_iterations": (by_rows(by_folding(pyasc.Max, pyasc.BlockReduceMax)), ROWS, lambda o: len(o.stages) == 4),
    "unswitch": (by_rows(bias_by_mode), ROWS, lambda o: o.stores == ["GM", "GM"]),
    "fuse": (add, (X, X, X, 1024, 128), lambda o: not o.staged),
    "plan_prefetches": (softmax, ROWS, lambda o: [bool(s.prefetches) for s in o.stages] == [False, True, False]),
    "coalesce_rows": (by_rows(scale_all), ROWS, lambda o: o.axes[0].trips is not o.nests[0].staged[-1].shape[0]),
    "coalesce_tiles": (add, (X, X, X, 1024, 128), lambda o: any(isinstance(s, If) for s in o.others)),
    "interleave_scans": (by_rows(running_sums), ROWS, lambda o: len(o.stages[0].dsts) == 8),
    "keep_resident": (weighted, (X, X), lambda o: count(o, Once) == 1),
    "hoist_probes": (gathers, (X, X.view(np.uint32), X, 2, 64), lambda o: any(isinstance(s, Assign) for s in o.others)),
    "hoist_bounds_checks": (doubled, (X, X, 9), lambda o: any(isinstance(s, Load) and not s.checked for s in o.others)),
    "keep_factors": (squared, (X, X), lambda o: any(map(may_keep_a_factor, o.statements))),
    "make_copies_lazy": (summed_in_halves, (X, X, 1024), lambda o: count(o, LazyCopy) == 1),
    "outline": (running_total, (X, X, 400), lambda o: count(o, Outlined) > 10),
}


def test_every_pass_is_listed():
    assert set(re.findall(r"body = (\w+)\(", inspect.getsource(passes.optimize))) == set(EVIDENCE)


@pytest.mark.parametrize("name", EVIDENCE)
def test_it_shows_when_a_pass_is_taken_out(name):
    kernel, args, has_run = EVIDENCE[name]
    assert has_run(Optimized(kernel, *args))
    with without(name):
        assert not has_run(Optimized(kernel, *args))


def test_a_check_that_has_passed_is_not_repeated():
    traced = sum(isinstance(statement, Check) for statement in variant(add, X, X, X, 1024, 128).statements)
    assert count(Optimized(add, X, X, X, 1024, 128), Check) < traced


def test_a_long_list_is_indexed_in_the_arguments():
    arrays, y = [np.full(1 + n % 3, n, np.float32) for n in range(200)], np.zeros(200, np.float32)
    first_elements[1](pyasc.TensorList(arrays), y)
    assert y.tolist() == list(range(200))
    assert variant(first_elements, pyasc.TensorList(arrays), y).inspect("llvm", host()).count("\n") < 400


@pytest.mark.parametrize("spoils", [False, True])
def test_weights_are_prepared_once_unless_the_kernel_changes_them(spoils):
    agrees(lambda y: weighted[40](X, y, spoils), np.tile(X[0] + 1 + spoils, (40, 1)))
    assert count(Optimized(weighted, X, X, spoils), Once) != spoils


def test_a_few_hundred_checked_accesses_are_cut_into_functions():
    assert count(Optimized(running_total, X, X, 100), Outlined) > 5


def test_a_plain_copy_of_weights_is_made_once():
    x, w = random((23, 77), np.float32, 1), random(77, np.float32, 2)

    @by_rows
    def weigh(out, x, w, buffers, rows, cols, pitch, mode):
        for row in range(rows):
            pyasc.Mul(out[row * pitch], x[row * pitch], w, cols)

    agrees(lambda y: weigh[12](x, w, y, 23, 77, 2), x * w)
    assert count(Optimized(weigh, x, w, x, 23, 77, 2), Once) == 1


def test_weights_that_the_output_overlaps_are_prepared_again():
    y, threads = np.zeros((40, 64), np.float32), pyasc.get_num_threads()
    pyasc.set_num_threads(1)
    try:
        weighted[40](y[20], y)
    finally:
        pyasc.set_num_threads(threads)
    assert y[:, 0].tolist() == [1] * 21 + [2] * 19


@pytest.mark.parametrize("n", [256, 1024])
def test_a_lazy_copy_is_made_before_it_is_changed(n):
    x = random(2048, np.int32, 1).astype(np.float32)
    agrees(lambda y: summed_in_halves[1](x, y, n), x[:n].reshape(-1, 8).sum(0))


@pytest.mark.parametrize("shift", [None, 0, 8, 128, -128])
@pytest.mark.parametrize("total", [100, 256, 1000, 1024])
def test_tiles_that_run_as_one_give_what_they_would_in_turn(total, shift):
    memory, y = random(4096, np.float32, 1), random(total, np.float32, 2)
    start, expected = 3000 if shift is None else 1000 + shift, memory.copy()
    for first in range(0, total, 128):
        stop = min(total, first + 128)
        expected[start + first : start + stop] = expected[1000 + first : 1000 + stop] + y[first:stop]
    add[1](memory[1000:][:total], y, memory[start:][:total], total, 128)
    np.testing.assert_array_equal(memory, expected)


def test_a_late_tile_that_faults_leaves_the_earlier_ones_done():
    z = np.zeros(1024, np.float32)
    with pytest.raises(pyasc.KernelError, match="elements 640 to 767 of 'y'"):
        add[1](X, X.ravel()[:700], z, 1024, 128)
    np.testing.assert_array_equal(z, np.r_[2 * X.ravel()[:640], np.zeros(384)])


def test_a_long_kernel_in_pieces_keeps_its_values_exits_and_faults():
    x, y = np.ones(400, np.float32), np.zeros(400, np.float32)
    x[333] = -4
    running_total[1](x, y, 400)
    assert y.tolist() == [*range(1, 334), *[0] * 67]
    with pytest.raises(pyasc.KernelError, match="element 258 of 'y'"):
        running_total[1](x, y[:250], 400)


def test_a_signal_handler_runs_within_a_scalar_loop():
    @pyasc.kernel
    def heavy(x, n):
        for i in range(n):
            x[i] = x[i] ** 1.5 + 1

    def stop(*_):
        raise TimeoutError

    x, previous = np.ones(1 << 24, np.float32), signal.signal(signal.SIGALRM, stop)
    heavy[1](x, 8)
    try:
        with pytest.raises(TimeoutError):
            signal.setitimer(signal.ITIMER_REAL, 0.005)
            heavy[1](x, x.size)
    finally:
        signal.signal(signal.SIGALRM, previous)
    assert x[-1] == 1


def test_a_parameters_name_does_not_change_the_code():
    def named(x, y, z, block, i):
        add(x, y, z, block, i)

    def plain(x, y, z, total, tile):
        add(x, y, z, total, tile)

    codes = [variant(pyasc.kernel(f), X, X, X, 1024, 128).inspect("llvm", host()) for f in (named, plain)]
    assert codes[0] == codes[1] and "nest" in codes[0]

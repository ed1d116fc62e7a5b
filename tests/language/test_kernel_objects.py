"""Tensors, queues and host values in run-time control flow, and the errors that name a line."""

import linecache
import sys
import types

import numpy as np
import pytest

import pyasc
from pyasc import TPosition
from support import check, guarded

N = 64
X = np.arange(8 * N, dtype=np.float32)


def tensor(address):
    result = pyasc.GlobalTensor()
    result.SetGlobalBuffer(address)
    return result


def queues(depth=2):
    pipe = pyasc.TPipe()
    pair = pyasc.TQue(TPosition.VECIN, depth), pyasc.TQue(TPosition.VECOUT, depth)
    for que in pair:
        pipe.InitBuffer(que, 2, 4 * N)
    return pair


def fetch(que, src):
    local = que.AllocTensor(src.dtype)
    pyasc.DataCopy(local, src, N)
    que.EnQue(local)


def double_into(dst, in_queue, out_queue, local):
    result = out_queue.AllocTensor(dst.dtype)
    pyasc.Add(result, local, local, N)
    in_queue.FreeTensor(local)
    out_queue.EnQue(result)
    result = out_queue.DeQue()
    pyasc.DataCopy(dst, result, N)
    out_queue.FreeTensor(result)


def prefetching(x, y, tiles):
    in_queue, out_queue = queues()
    fetch(in_queue, x)
    for i in range(tiles):
        if i + 1 < tiles:
            fetch(in_queue, x[(i + 1) * N])
        double_into(y[i * N], in_queue, out_queue, in_queue.DeQue())


def pipelined(x, y, tiles):
    in_queue, out_queue = queues()
    for i in range(tiles + 1):
        if i > 0:
            double_into(y[(i - 1) * N], in_queue, out_queue, in_queue.DeQue())
        if i < tiles:
            fetch(in_queue, x[i * N])


def carrying_a_tensor(x, y, tiles):
    in_queue, out_queue = queues()
    held = None
    for i in range(tiles):
        fetch(in_queue, x[i * N])
        if held is not None:
            double_into(y[(i - 1) * N], in_queue, out_queue, held)
        held = in_queue.DeQue()
    double_into(y[(tiles - 1) * N], in_queue, out_queue, held)


def alternating_queues(x, y, tiles):
    first, out_queue = queues()
    second = pyasc.TQue(TPosition.VECIN, 1)
    if tiles > 1:
        pyasc.GetTPipePtr().InitBuffer(second, 1, 4 * N)
    for i in range(tiles):
        que = (first, second)[i % 2]
        fetch(que, x)
        double_into(y, que, out_queue, que.DeQue())
        x, y = x[N:], y[N:]


def draining(x, y, tiles):
    in_queue, out_queue = queues()
    fetched = done = 0
    while done < tiles:
        while fetched < tiles and in_queue.VacantInQue():
            fetch(in_queue, x[fetched * N])
            fetched += 1
        while in_queue.HasTensorInQue():
            double_into(y[done * N], in_queue, out_queue, in_queue.DeQue())
            done += 1


@pyasc.kernel
def run(x, y, body, tiles):
    body(tensor(x), tensor(y), tiles)


@pytest.mark.parametrize("body", [prefetching, pipelined, carrying_a_tensor, alternating_queues, draining])
def test_queues_that_do_not_pair_up_statically(body, engine):
    for tiles in (1, 2, 7):
        y = guarded(tiles * N, np.float32)
        run[1](X, y, body, tiles)
        check(y, 2 * X[: tiles * N])


@pyasc.kernel
def pick(x, y, z, which):
    optional = pyasc.GlobalTensor()
    if which >= 0:
        optional.SetGlobalBuffer(y if which else z)
    optional.SetValue(1, tensor(x).GetValue(5))


def test_an_argument_chosen_at_run_time(engine):
    y, z = np.zeros(2, np.float32), np.zeros(2, np.float32)
    pick[1](X, y, z, 1)
    assert (y[1], z[1]) == (5, 0)
    pick[1](X + 1, y, z, 0)
    assert (y[1], z[1]) == (5, 6)
    with pytest.raises(pyasc.Error, match="SetGlobalBuffer"):
        pick[1](X, y, z, -1)


def test_buffers_go_round_for_a_kernel_that_looks(engine):
    @pyasc.kernel
    def addresses(out):
        que, _ = queues()
        for i in range(3):
            local = que.AllocTensor(pyasc.float32)
            tensor(out).SetValue(i, local.GetPhyAddr())
            que.FreeTensor(local)

    out = np.zeros(3, np.int64)
    addresses[1](out)
    assert out.tolist() == [0, 4 * N, 0]


def test_print_and_assert_show_run_time_values(capsys):
    @pyasc.kernel
    def talk(n):
        print("block", pyasc.GetBlockIdx(), f"{n / 4:.1f}% {{x}}")
        assert n < 3, f"{n} is {{too}} big"

    talk[2](2)
    assert capsys.readouterr().out == "block 0 0.5% {x}\nblock 1 0.5% {x}\n"
    with pytest.raises(pyasc.KernelError, match=r"7 is \{too\} big"):
        talk[1](7)


SETTINGS = types.SimpleNamespace(bias=1)
TABLE = [10, 20]
SCALE = 100


class Settings:
    offset = 1000


def test_host_values_are_constants_until_they_change(monkeypatch):
    factor = 1

    @pyasc.kernel
    def constants(out):
        tensor(out).SetValue(0, factor * (SETTINGS.bias + TABLE[1] + SCALE + Settings.offset))

    def result():
        out = np.zeros(1, np.int64)
        constants[1](out)
        return out[0]

    assert result() == 1121
    for change, expected in [
        (lambda: monkeypatch.setattr(SETTINGS, "bias", 2), 1122),
        (TABLE.reverse, 1112),
        (lambda: monkeypatch.setitem(globals(), "SCALE", 0), 1012),
        (lambda: monkeypatch.setattr(Settings, "offset", 0), 12),
        (TABLE.reverse, 22),
    ]:
        change()
        assert result() == result() == expected
    factor = 2
    assert result() == 44


def test_a_kernel_in_a_notebook_cell():
    cell = "@pyasc.kernel\ndef answer(out):\n    tensor(out).SetValue(0, 42)\n"
    name = "<ipython-input-1-0123>"
    linecache.cache[name] = (len(cell), None, cell.splitlines(keepends=True), name)
    namespace = {"pyasc": pyasc, "tensor": tensor, "__name__": "__main__"}
    exec(compile(cell, name, "exec"), namespace)
    out = np.zeros(1, np.int32)
    namespace["answer"][1](out)
    assert out[0] == 42

    exec(compile(cell, "<nowhere>", "exec"), namespace)
    with pytest.raises(pyasc.CompileError, match="source"):
        namespace["answer"][1](out)


def recurses(n):
    return recurses(n - 1) + recurses(n - 2) if n > 0 else 0


def grows_a_list(n):
    items = []
    for i in range(n):
        items.append(i)


def unrolls_too_far(n):
    for _ in pyasc.static_range(10**9):
        pass


def needs_a_constant(n):
    pyasc.TQue(TPosition.VECIN, n)


def misspells(n):
    pyasc.data_copy(n)


def uses_before_setting(n):
    for _ in range(n):
        total += 1  # noqa: F821, F841


def takes_a_float_count(n):
    pyasc.TPipe().InitBuffer(pyasc.TBuf(), n / 2)


def raises(n):
    raise NotImplementedError("later")


@pyasc.kernel
def call(function, n):
    function(n)


@pytest.mark.parametrize(
    "function, line, words",
    [
        (recurses, 1, "recursion"),
        (grows_a_list, 2, "static_range"),
        (unrolls_too_far, 1, "unroll"),
        (needs_a_constant, 1, "ConstExpr"),
        (misspells, 1, "did you mean 'DataCopy'"),
        (uses_before_setting, 2, "'total'"),
        (takes_a_float_count, 1, "//"),
        (raises, 1, "later"),
    ],
)
def test_compile_errors_name_the_line_and_the_fix(function, line, words):
    limit = sys.getrecursionlimit()
    with pytest.raises(pyasc.CompileError) as caught:
        call[1](function, 3)
    assert caught.value.line == function.__code__.co_firstlineno + line
    assert words in str(caught.value) and "function(n)" in str(caught.value)
    assert sys.getrecursionlimit() == limit


@pytest.mark.parametrize(
    "function, fault",
    [
        (lambda n: (1, 2)[n], "index-out-of-range"),
        (lambda n: pyasc.array(pyasc.int32, 3)[n], "index-out-of-range"),
        (lambda n: range(0, 5, n - 3), "division-by-zero"),
        (lambda n: 1 / (n - 3), "division-by-zero"),
        (lambda n: pyasc.ceildiv(1, n - 3), "division-by-zero"),
    ],
)
def test_scalar_faults(function, fault, engine):
    with pytest.raises(pyasc.KernelError) as caught:
        call[1](function, 3)
    assert (caught.value.id, caught.value.line) == (fault, function.__code__.co_firstlineno)

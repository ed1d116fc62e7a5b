"""Blocks on threads: faults, barriers, the log, forks and signals."""

import re
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from launching import churn, churned, finish, gm, ints, run_script, shift, start_script

import pyasc
from pyasc.jit.llvm import target
from pyasc.runtime.launcher import module


@pytest.mark.parametrize("blocks, steps", [(1, 9), (2, 20000), (7, 20000), (48, 1), (48, 5000), (65535, 3)])
def test_every_block_runs(threads, blocks, steps):
    for _ in range(3):
        y = ints(blocks, -1)
        churn[blocks](y, steps)
        assert y.tolist() == churned(blocks, steps)


def test_no_block_runs_twice_when_threads_launch_at_once(threads):
    def count(blocks):
        y = ints(blocks)
        for _ in range(300):
            shift[blocks](y, y)
        return set(y.tolist())

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(count, [1, 3, 48, 999, 2000, 5000, 5001, 20000])) == [{300}] * 8


@pyasc.kernel
def fail_slowly(result, lowest):
    """The lowest faulty block is the slowest to fault, and some blocks above it never end."""
    block = pyasc.GetBlockIdx()
    pyasc.printf("%d ", block)
    churn(result, 300000 if block == lowest else -1 if block > lowest and block % 2 == 1 else 10)
    assert block < lowest


@pytest.mark.parametrize("lowest", [0, 5, 14])
def test_the_lowest_fault_is_reported_and_stops_higher_blocks(threads, lowest, capsys):
    with pytest.raises(pyasc.KernelError) as caught:
        fail_slowly[16](ints(16), lowest)
    assert (caught.value.id, caught.value.block) == ("assertion", lowest)
    assert capsys.readouterr().out.split() == [str(block) for block in range(lowest + 1)]


@pyasc.kernel
def rotate(values, turns, absent):
    block, data = pyasc.GetBlockIdx(), gm(values)
    if block == absent:
        return
    for _ in range(turns):
        value = data.GetValue((block + 1) % pyasc.GetBlockNum())
        pyasc.SyncAll()
        data.SetValue(block, value)
        pyasc.SyncAll()


def test_blocks_that_wait_for_each_other(threads):
    values = np.arange(40)
    with pytest.raises(pyasc.KernelError) as caught:
        rotate[40](values.copy(), 3, 0)
    assert (caught.value.id, caught.value.block) == ("barrier-deadlock", 1)
    rotate[40](values, 7, -1)
    np.testing.assert_array_equal(values, np.roll(np.arange(40), -7))


@pyasc.kernel
def chatter(lines):
    for line in range(lines):
        pyasc.printf("%d %d %400d\n", pyasc.GetBlockIdx(), line, 0)


def test_output_is_in_block_order(threads, capsys):
    chatter[30](20)
    assert capsys.readouterr().out == "".join(f"{b} {i} {0:400}\n" for b in range(30) for i in range(20))


def test_output_is_cut_with_notice(threads, capsys):
    chatter[20](40000)
    output = capsys.readouterr().out
    assert len(output) < 18 << 20
    assert re.findall(r"output of block (\d+) cut", output) == [str(block) for block in range(17)]
    assert "output cut from block 17 on" in output[-100:]


def test_one_warning_per_line_about_its_lowest_block(threads):
    lenient = pyasc.kernel(strict=False)(shift.__wrapped__)
    for _ in range(2):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            lenient[5000](ints(100), ints(200))
        (warning,) = caught
        assert warning.category is pyasc.KernelWarning and "block 104" in str(warning.message)
        assert warning.filename.endswith("launching.py")


def test_flush_to_zero_changes_no_result_and_stays_on(threads):
    torch = pytest.importorskip("torch")
    tiny, y = np.ones(20000, np.int64).view(np.float64), np.zeros(20000)
    smallest = float(tiny[0])
    shift[1](tiny, y, smallest)
    if not torch.set_flush_denormal(True):
        pytest.skip("this CPU cannot flush denormals")
    try:
        shift[20000](tiny, y, smallest)
        assert smallest * 2 == 0
    finally:
        torch.set_flush_denormal(False)
    assert (y.view(np.int64) == 2).all()


def test_arrays_past_two_to_the_31_elements():
    @pyasc.kernel
    def mark(x, index):
        gm(x).SetValue(index, 7)

    x = np.zeros(2**31 + 99, np.int8)
    for index in (2**31 + 1, 2**31 + 98):
        mark[1](x, index)
        assert x[index] == 7


@pytest.mark.parametrize("n, error", [(0, ValueError), (10**6, ValueError), (1.5, TypeError), (True, TypeError)])
def test_bad_thread_counts(n, error):
    with pytest.raises(error, match="number of threads"):
        pyasc.set_num_threads(n)


@pytest.mark.parametrize("preamble", ["", "import torch"])
def test_ctrl_c_and_fork(tmp_path, preamble):
    if preamble:
        pytest.importorskip("torch")
    assert (
        run_script(
            tmp_path,
            f"""
        import os, signal, threading
        {preamble}
        assert pyasc.get_num_threads() == 2
        stream, y = pyasc.Stream(), ints(8)

        @pyasc.kernel
        def stall(y, first):
            churn(y, -1 if pyasc.GetBlockIdx() >= first else 100000)

        def works():
            for queue in (None, stream):
                y[:] = 0
                churn[8, queue](y, 50000)
                stream.synchronize()
                assert y.tolist() == churned(8, 50000)

        def interrupt(queue, first):
            stall[2](y, 2)
            threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
            try:
                stall[2, queue](y, first)
                stall[2, queue](y, first)
                stream.synchronize()
            except KeyboardInterrupt:
                print("stopped", flush=True)

        signal.signal(signal.SIGINT, signal.default_int_handler)
        for queue, first in [(None, 0), (None, 1), (stream, 0)]:
            interrupt(queue, first)
            works()

        ticks = []
        signal.signal(signal.SIGALRM, lambda *_: ticks.append(shift[1](ints(1), ints(1))))
        shift[1](ints(1), ints(1))
        signal.setitimer(signal.ITIMER_REAL, 0.01)
        churn[2](y, 30_000_000)
        assert ticks and y[:2].tolist() == churned(2, 30_000_000), "a handler that does not raise stops nothing"

        for _ in range(5):
            churn[8, stream](ints(8), 1_000_000)
            if os.fork() == 0:
                signal.signal(signal.SIGALRM, signal.SIG_DFL)
                signal.alarm(60)
                works()
                if "torch" in globals():
                    assert torch.ones(1 << 20).sum() == 1 << 20
                os._exit(0)
            assert os.wait()[1] == 0
            works()
    """,
            PYASC_NUM_THREADS="2",
        ).split()
        == ["stopped"] * 3
    )


def test_a_bad_thread_count_in_the_environment(tmp_path):
    _, errors = finish(start_script(tmp_path, "pyasc.get_num_threads()", PYASC_NUM_THREADS="many"), status=1)
    assert "PYASC_NUM_THREADS must be" in errors


def test_the_launcher_compiles_for_aarch64(monkeypatch):
    monkeypatch.setattr(target, "host", lambda: target.Target("aarch64-unknown-linux-gnu", "generic", "+neon"))
    assert module.object_code()[18:20] == b"\xb7\0"  # ELF's number for the machine


def sums(result, source, limit, form: pyasc.ConstExpr[str]):
    loaded, total = gm(source).GetValue(0), 0
    if form == "by branch" and loaded > 0:
        limit *= 1000
    for step in range(loaded if form == "by count" else limit):
        if form == "by break" and step == loaded:
            break
        total += loaded if loaded > 0 else step
    gm(result).SetValue(0, total)


@pytest.mark.parametrize("form", ["fixed", "by count", "by branch", "by break"])
def test_only_work_that_the_scalars_decide_is_taken_to_repeat(form):
    """Otherwise a long launch after short ones would stay on one thread."""
    kernel = pyasc.kernel(sums)
    program = kernel._trace(kernel._bind((ints(1), ints(1), 1, form), {})).program
    assert program.is_predictable == (form == "fixed")


def test_a_launch_is_not_brief_because_the_callers_share_was(threads):
    @pyasc.kernel
    def uneven(result, long):
        churn(result, long if pyasc.GetBlockIdx() == 1 else 100)

    result = ints(2)
    for attempt in range(20):
        uneven[2](result, 100_000 + attempt)
        (compiled,) = uneven._variants.values()
        compiled._code.cost = 1000.0  # so that the next launch is shared
        assert compiled._code.is_predictable and not compiled._code.brief_digest

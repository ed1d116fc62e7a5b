"""Kernels run as plain Python, with the results and the errors of compiled code."""

import math
import os
import subprocess
import sys
import threading

import numpy as np
import pytest
from pieces import N, buffers, code_at, ramp, zeros
from ub_kernels import at, load, store

import pyasc


def test_tensors_show_their_values(capsys):
    seen = []

    @pyasc.kernel
    def look(x):
        a = load(buffers(1, 8)[0], x, 8)
        print(a[2:])
        seen.extend([a.numpy(), at(x + 60).numpy()])
        pyasc.Muls(a, a, 0.0, 8)

    with pyasc.simulate() as sim:
        look[1](ramp())
    assert "[3. 4. 5. 6. 7. 8.]" in capsys.readouterr().out and not sim.findings
    assert [values.tolist() for values in seen] == [ramp(8).tolist(), [61, 62, 63, 64]]


def test_numpy_is_refused_in_compiled_code():
    def look(x):
        at(x).numpy()

    with pytest.raises(pyasc.CompileError, match="DumpTensor"):
        pyasc.kernel(look)[1](ramp())


def test_pdb_stops_in_a_kernel_when_the_environment_asks_for_the_simulator(tmp_path):
    script = tmp_path / "stop.py"
    script.write_text(
        "import numpy as np, pyasc\n@pyasc.kernel\ndef stop(x):\n    pyasc.SyncAll()\n"
        "    if pyasc.GetBlockIdx() == 1:\n        breakpoint()\n    x[0] = 7\n"
        "stop[2](np.arange(3, dtype=np.int32))\n"
    )
    done = subprocess.run(
        [sys.executable, script],
        input="p x, pyasc.GetBlockIdx() * 111\nc\n",
        text=True,
        timeout=60,
        capture_output=True,
        env={**os.environ, "PYASC_SIMULATE": "1", "PYTHONBREAKPOINT": ""},
    )
    assert "[0 1 2]), 111)" in done.stdout and done.returncode == 0
    assert "core-overlap" in done.stderr


def test_tracing_tools_see_each_block_on_the_calling_thread():
    @pyasc.kernel
    def branch(y):
        if pyasc.GetBlockIdx() == 1:
            y[0] = 1

    code, lines = branch.__wrapped__.__code__, []

    def tracer(frame, event, argument):
        if frame.f_code is code:
            lines.extend([frame.f_lineno - code.co_firstlineno] * (event == "line"))
            return tracer

    previous = sys.gettrace()
    sys.settrace(tracer)
    try:
        with pyasc.simulate():
            branch[2](zeros())
    finally:
        sys.settrace(previous)
    assert lines == [2, 2, 3]


def test_a_simulation_belongs_to_its_thread_and_nests():
    @pyasc.kernel
    def mark(y):
        y[0] = 1

    with pyasc.simulate() as outer:
        thread = threading.Thread(target=mark[1], args=(zeros(),))
        thread.start()
        thread.join()
        with pyasc.simulate() as inner:
            mark[1](zeros())
            mark[1](zeros())
        mark[1](zeros())
    mark[1](zeros())
    assert (outer.launches, inner.launches) == (1, 2)


def test_floats_follow_ieee(simulated):
    def edges(x, y, zero):
        y[0] = 1.0 / zero
        y[1] = -1 / (x[0] * 2)
        y[2] = x[0] / x[0]
        y[3] = y[3] + 1

    y = zeros(4)
    simulated(edges, zeros(), y, 0.0)
    np.testing.assert_array_equal(y, [np.inf, -np.inf, np.nan, 1])


def test_where_math_raises_the_launch_is_taken_back_and_interpreted(simulated):
    def edges(x, y):
        y[0] = y[0] + 1
        y[1] = math.log(x[0])
        y[2] = 1.0 / math.sqrt(x[0])

    y = zeros(3)
    assert simulated(edges, zeros(), y).launches == 1
    np.testing.assert_array_equal(y, [1, -np.inf, np.inf])


def faulty(y, mistake, number):
    number -= pyasc.GetBlockIdx()
    if mistake == "divide":
        y[0] = 1 // number
    elif mistake == "index":
        y[16 * pyasc.GetBlockIdx()] = (1, 2)[2 - number]
    elif mistake == "step":
        for _ in range(0, 1, number):
            pass
    elif mistake == "assert":
        assert number, "no number"
    elif mistake == "bounds":
        at(y).GetValue(number - 1)
    elif mistake == "barrier" and number == 0:
        pyasc.SyncAll()


@pytest.mark.parametrize("mistake", ["divide", "index", "step", "assert", "bounds", "barrier"])
def test_faults_are_those_of_compiled_code(simulated, mistake):
    with pytest.raises(pyasc.KernelError) as compiled:
        pyasc.kernel(faulty)[4](zeros(), mistake, 2)
    with pytest.raises(pyasc.KernelError) as caught:
        simulated(faulty, zeros(), mistake, 2, blocks=4)
    error, expected = caught.value, compiled.value
    assert (error.id, error.block, error.kernel, error.frames) == (expected.id, 2, "faulty", expected.frames)


def misspelt(y):
    y[0] = nowhere  # noqa: F821


def unknown(y):
    pyasc.Addd(y)


def wrong_call(y):
    pyasc.Add(y)


def catches(y):
    try:
        y[0] = 1
    finally:
        pass


def generates(y):
    yield y


@pytest.mark.parametrize(
    "function, code",
    [(misspelt, "nowhere"), (wrong_call, "Add"), (catches, "try"), (generates, "yield"), (unknown, "Addd")],
)
def test_mistakes_in_the_code_are_compile_errors(simulated, function, code):
    with pytest.raises(pyasc.CompileError) as caught:
        simulated(function, zeros())
    assert code in code_at(caught.value) and caught.value.kernel == function.__name__


def test_nothing_has_run_when_an_output_is_read_only(simulated):
    def both(y, frozen):
        y[0] = 1
        frozen[0] = 1

    y, frozen = zeros(), zeros()
    frozen.flags.writeable = False
    with pytest.raises(pyasc.LaunchError, match="frozen"):
        simulated(both, y, frozen)
    assert not y.any()


def test_a_fault_beats_the_deadlock_that_it_causes_and_leaves_no_thread(simulated):
    def quits(y):
        assert pyasc.GetBlockIdx() != 5
        pyasc.SyncAll()

    with pytest.raises(pyasc.KernelError) as caught:
        simulated(quits, zeros(), blocks=8)
    assert (caught.value.id, caught.value.block) == ("assertion", 5)
    for thread in threading.enumerate():
        if thread.name == "pyasc-simulator":
            thread.join(10)
            assert not thread.is_alive()


def test_an_interrupt_in_a_waiting_kernel_reaches_the_caller():
    def interrupted():
        pyasc.SyncAll()
        if pyasc.GetBlockIdx() == 2:
            raise KeyboardInterrupt
        pyasc.SyncAll()

    with pytest.raises(KeyboardInterrupt), pyasc.simulate():
        pyasc.kernel(interrupted)[4]()


def test_output_is_in_block_order_across_barriers_and_is_cut(simulated, capsys):
    def talk(repeats):
        pyasc.printf("a%d ", pyasc.GetBlockIdx())
        pyasc.SyncAll()
        for _ in range(repeats):
            pyasc.printf("b%999d", 0)

    simulated(talk, 1, blocks=2)
    assert capsys.readouterr().out.split() == ["a0", "b", "0a1", "b", "0"]
    simulated(talk, 1100)
    assert "output of block 0 cut" in capsys.readouterr().out[1 << 20 : (1 << 20) + 100]


def test_not_strict_goes_on_with_one_warning_a_line(simulated):
    def overrun(x, y):
        a, b = buffers(2)
        load(a, x + -8, N)
        pyasc.Adds(a, a, 1.0, 2 * N)
        store(y + N * pyasc.GetBlockIdx(), a, N)

    y = zeros(N + 3)
    with pytest.warns(pyasc.KernelWarning) as caught:
        simulated(overrun, ramp(16), y, blocks=3, strict=False)
    expected = np.pad(ramp(16), (8, N - 24)) + 1
    np.testing.assert_array_equal(y, np.r_[expected, expected[:3]])
    assert len(caught) == 3

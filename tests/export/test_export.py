"""Exported C++ gives the Python kernel's results on the C++ runner. Builds are slow, so each kernel tests much."""

import math
import re
from collections import Counter
from typing import NamedTuple

import numpy as np
import pytest

import pyasc
from pyasc import TPosition
from pyasc.cli import main
from tools.fuzz import exported
from tools.round_trip import round_trips


class Limits(NamedTuple):
    default: int
    INT_MAX: int
    scale: float


def first_multiple(values, count, divisor):
    for row in range(count):
        for column in range(count):
            if column > row:
                break
            if (values[row] + values[column]) % divisor == 0:
                return row * 10 + column
    return -1


@pyasc.kernel
def register(values, out, count, int, limits):
    new, class_, größe = 0, 1, pyasc.array(pyasc.int32, 3, 7)
    for i in range(count - 1, -1, -1):
        x = values[i]
        results = x // int, x % int, pyasc.ceildiv(x, int), x >> (9 * i), 1 << (9 * i), x * 6364136223846793005
        for place, result in enumerate(results):
            out[6 * i + place] = result
        if x < 0:
            continue
        new, class_ = class_, new + class_
        größe[-1] += round(i * limits.scale)
    while new > limits.default:
        new -= limits.INT_MAX
    for place, result in enumerate([new, class_, größe[2], first_multiple(values, count, 5)]):
        out[6 * count + place] = result
    print(f'"*/ $0 ??/ 100% \\ é {new}')


def test_scalars_jumps_names_and_strings_survive(tmp_path, capsys):
    values = np.array([-9, -8, -1, 1, 7, 12, -(2**40) - 1, 2**62], np.int64)
    out = np.zeros(52, np.int64)
    with round_trips(tmp_path) as tally, pyasc.simulate():
        register[1](values, out, values.size, -3, Limits(0, 2, 0.5))
    assert tally == {"same": 1}
    np.testing.assert_array_equal(out[:48].reshape(8, 6).T[:2], np.divmod(values, -3))
    assert capsys.readouterr().out == '"*/ $0 ??/ 100% \\ é -1\n' * 3


@pyasc.kernel
def functions(x, out, count):
    for i in range(count):
        v = x[i]
        results = math.exp(v), math.log(v), v**1.5, v**3, v % 0.75, math.floor(v / 2), round(v)
        for place, result in enumerate(results):
            out[7 * i + place] = result


def test_functions_of_floats_are_close(tmp_path):
    x = np.array([-200, -87, -2.5, -1e-3, 0, 1e-40, 0.5, 1, 1.5, 2.5, 30.25, 88.5, 1e6], np.float32)
    expected, actual = np.zeros((2, x.size, 7), np.float32)
    functions[1](x, expected, x.size)
    (path := tmp_path / "functions.asc").write_text(functions.inspect("ascendc", x, actual, 0))
    pyasc.cpp.load(path)[1](x, actual, x.size)
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-44)


def scale(dst, src, factor, count):
    pyasc.Muls(dst, src, factor, count)


@pyasc.kernel
def spelt_out(x, factor, count):
    pipe, buffer = pyasc.TPipe(), pyasc.TBuf(TPosition.VECCALC)
    pipe.InitBuffer(buffer, 4096)
    tile = buffer.Get(x.dtype)
    scale(tile[512:], tile, factor, count)
    pyasc.Adds(tile, tile, 2, mask=64, repeat_times=1, repeat_params=(1, 1, 8, 8))
    pyasc.Sin(tile[512:], tile, count, tile[1024:].ReinterpretCast(pyasc.uint8))
    pyasc.CastDeq(tile[512:].ReinterpretCast(pyasc.int8), tile.ReinterpretCast(pyasc.int16), 128)
    pyasc.Duplicate(tile.ReinterpretCast(pyasc.uint32), factor, 8)


@pytest.mark.filterwarnings("ignore::pyasc.KernelWarning")
def test_what_only_the_devices_compiler_would_refuse_is_avoided():
    source = spelt_out.inspect("ascendc", np.zeros(8, np.float16), 0.5, 64)
    assert "AscendC::Muls(dst, src, half(factor), int32_t(count));" in source and "inline void scale(" in source
    assert "AscendC::Adds(tile, tile, half(2.0f), 64, 1, AscendC::UnaryRepeatParams{1, 1, 8, 8});" in source
    assert "tile[1024].ReinterpretCast<uint8_t>(), uint32_t(count));" in source
    assert "CastDeq<int8_t, int16_t, false, false>" in source
    assert "uint32_t(factor)" not in source and not re.search(r"double|\d\.\d+(?![\df])", source)


class Streams:
    def __init__(self):
        self.x_gm, self.y_gm = pyasc.GlobalTensor(), pyasc.GlobalTensor()

    def bind(self, x, y):
        for each, address in (self.x_gm, x), (self.y_gm, y):
            each.SetGlobalBuffer(address)

    def clear(self):
        for each in self.x_gm, self.y_gm:
            each.SetValue(0, 0)


@pyasc.kernel
def aliases(x, y):
    streams, a_gm, b_gm = Streams(), pyasc.GlobalTensor(), pyasc.GlobalTensor()
    streams.bind(x, y)
    streams.clear()
    for each in a_gm, b_gm:
        each.SetGlobalBuffer(x)
    both = a_gm, b_gm
    for each in both:
        each.SetValue(1, 1)


def test_an_alias_does_not_rename_an_object():
    source = aliases.inspect("ascendc", *np.zeros((2, 8), np.int32))
    assert re.findall(r"(\w+)\.SetGlobalBuffer", source) == ["x_gm", "y_gm", "a_gm", "b_gm"]
    assert re.findall(r"(\w+)\.SetValue", source) == ["x_gm", "y_gm", "a_gm", "b_gm"]


def test_what_has_no_equivalent_is_refused_at_its_line():
    @pyasc.kernel
    def sine(x, value):
        x[0] = math.sin(value)

    with pytest.raises(pyasc.CompileError, match="sin of a run-time scalar") as caught:
        sine.inspect("ascendc", np.zeros(1, np.float32), 1.0)
    assert caught.value.line == sine.__wrapped__.__code__.co_firstlineno + 2
    with pytest.raises(pyasc.CompileError, match="float64"):
        sine.inspect("ascendc", np.zeros(1), 1.0)


def test_an_operator_on_the_cube(tmp_path):
    a = np.arange(20 * 33, dtype=np.float16).reshape(20, 33) % 7
    with round_trips(tmp_path) as tally, pyasc.simulate():
        pyasc.ops.matmul(a, a, transpose_b=True)
    assert tally == {"same": 1}


def test_a_mixed_kernel_with_a_matmul_and_its_options(tmp_path):
    @pyasc.kernel
    def upper(a, c, t):
        a_gm, c_gm, que = pyasc.GlobalTensor(), pyasc.GlobalTensor(), pyasc.TQue(TPosition.TSCM, 1)
        a_gm.SetGlobalBuffer(a)
        c_gm.SetGlobalBuffer(c)
        left = pyasc.MatmulType(TPosition.TSCM, pyasc.CubeFormat.NZ, a.dtype)
        right, result = (pyasc.MatmulType(TPosition.GM, pyasc.CubeFormat.ND, x.dtype) for x in (a, c))
        mm = pyasc.Matmul(left, right, result, None, pyasc.MatmulConfig(enable_relu=True), "TrianUpperMatmulPolicy")
        pyasc.REGIST_MATMUL_OBJ(pipe := pyasc.TPipe(), None, mm, t)
        pipe.InitBuffer(que, 1, 2048)
        pyasc.DataCopy(local := que.AllocTensor(a.dtype), a_gm, 1024)
        mm.SetTensorA(local)
        mm.SetTensorB(a_gm)
        mm.IterateAll(c_gm)

    a, c = np.arange(1024, dtype=np.float16) % 7 - 3, np.full((32, 32), -1, np.float32)
    with round_trips(tmp_path) as tally, pyasc.simulate():
        upper[1](a, c, pyasc.TCubeTiling(1, *[32] * 7, 16, 16, 16))
    assert tally == {"same": 1} and c[:16].min() == 0 and (c[16:, :16] == -1).all()


def test_random_kernels():
    assert list(exported.failures(range(3), tally := Counter())) == [] and tally["same"]


SCRIPT = """
import numpy as np, pyasc

@pyasc.kernel
def main(x, y, count):
    for i in range(count):
        y[i] = x[i] + 2

for dtype in np.float16, np.int32:
    memory = np.arange(9).astype(dtype)
    main[1](memory, memory[1:], 8)
"""


def test_a_project_replays_its_launches_and_overwrites_nothing(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "script.py").write_text(SCRIPT)
    assert main(["export", "kernel.asc", "-o", "out"]) == 2 and "needs no export" in capfd.readouterr().err
    assert main(["export", "script.py", "-o", "out"]) == 0
    assert main(["export", "script.py", "-o", "out"]) == 2 and "never overwritten" in capfd.readouterr().err
    assert "not built this project with CANN" in (tmp_path / "out/README.md").read_text()
    monkeypatch.chdir("out")
    np.full(8, 99, np.int32).tofile("data/2_output1.bin")
    assert main(["run", "main.asc"]) == 1
    assert re.findall("PASS|FAIL", capfd.readouterr().out) == ["PASS", "FAIL"]

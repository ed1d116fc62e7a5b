"""Arguments as people pass them. Calls are made more than once, since the first is bound by different code."""

from __future__ import annotations

import array
import dataclasses
import enum
import pickle
import sys
from typing import NamedTuple

import ml_dtypes
import numpy as np
import pytest
from launching import fresh, gm, ints, shift

import pyasc
from pyasc import ConstExpr as Fixed


def floats(n=4):
    return np.arange(n, dtype=np.float32)


class OnlyDLPack:
    def __init__(self, values):
        self.values = values

    def __dlpack__(self, **options):
        return self.values.__dlpack__(**options)


def python_calls(action):
    """The names of the Python functions that an action runs."""
    names = []
    sys.setprofile(lambda frame, event, _: names.append(frame.f_code.co_name) if event == "call" else None)
    try:
        action()
    finally:
        sys.setprofile(None)
    return names[1:]


@pytest.mark.parametrize(
    "wrap",
    [
        np.asarray,
        memoryview,
        OnlyDLPack,
        lambda a: a.reshape(2, 1, 2),
        lambda a: a.view(np.recarray),
        lambda a: a.view(pickle.loads(pickle.dumps(a.dtype))),
        lambda a: pytest.importorskip("torch").from_numpy(a),
    ],
)
def test_arrays_of_every_kind_are_used_in_place(wrap):
    for start in range(3):
        x, y = floats() + start, floats()
        shift[4](wrap(x), wrap(y))
        np.testing.assert_array_equal(y, x + 1)
        with pytest.raises(pyasc.KernelError, match="which has 4"):
            shift[40](wrap(x), floats(40))


def test_buffers_have_the_dtype_of_their_format():
    result = array.array("h", [0, 0, 0])
    shift[3](bytes([1, 2, 255]), result)
    assert list(result) == [2, 3, 256]


def test_bfloat16_and_zero_dimensions():
    y = np.zeros((), ml_dtypes.bfloat16)
    for amount in (1.5, np.float32(2.5), ml_dtypes.bfloat16(3.5)):
        for _ in range(2):
            shift[1](np.ones((), ml_dtypes.bfloat16), y, amount)
            assert y == 1 + float(amount)


def read_only(values):
    values.flags.writeable = False
    return values


@pytest.mark.parametrize(
    "value, fix",
    [
        (floats(8)[::2], "ascontiguousarray"),
        (np.asfortranarray(floats().reshape(2, 2)), "ascontiguousarray"),
        (floats().astype(">f4"), "byte order"),
        (np.zeros(17, np.uint8)[1:].view(np.float32), "aligned"),
        (read_only(floats()), "read-only"),
        (bytes(16), "read-only"),
        (OnlyDLPack(floats(8)[::2]), "contiguous"),
        (floats().astype(np.complex64), "complex64"),
        (floats().astype(object), "object"),
        ([0.0, 1.0, 2.0, 3.0], "np.asarray"),
        ([[0.0, 1.0], [2.0, 3.0]], "np.asarray"),
        ({"a": 1}, "dict"),
    ],
)
def test_a_bad_array_is_named_with_its_fix(value, fix):
    shift[4](floats(), floats())
    with pytest.raises(pyasc.LaunchError, match=f"shift.*'result'.*{fix}"):
        shift[4](floats(), value)


def test_bad_tensors():
    torch = pytest.importorskip("torch")
    good, released = torch.ones(4), torch.ones(8)[4:]
    released.untyped_storage().resize_(0)
    shift[4](good, torch.ones(4))
    for value, fix in [
        (torch.ones(8)[::2], "contiguous"),
        (torch.ones(2, 2).T, "contiguous"),
        (torch.ones(4, device="meta"), "cpu"),
        (good.to_sparse(), "to_dense"),
        (torch.ones(4, requires_grad=True), "detach"),
        (torch._neg_view(good), "resolve_neg"),
        (torch.ones(4, dtype=torch.complex64), "complex64"),
        (released, "no memory"),
    ]:
        with pytest.raises(pyasc.LaunchError, match=f"'result'.*{fix}"):
            shift[4](good, value)


def test_a_tensor_that_requires_grad_may_be_read_and_without_grad_written():
    torch = pytest.importorskip("torch")
    weight, y = torch.nn.Parameter(torch.ones(4)), torch.zeros(4)
    shift[4](weight, y)
    with torch.no_grad():
        shift[4](y, weight)
    assert weight.tolist() == [3] * 4


def test_scalars_of_one_kind_share_a_variant():
    kernel, y = fresh(shift), ints(1)
    for amount in [5, -1, np.int32(-7), np.uint8(200), np.uint64(9), 2**63 - 1, -(2**63)] * 2:
        kernel[np.int64(1)](ints(1), y, amount)
        assert y[0] == int(amount)
    assert kernel.stats.compiles + kernel.stats.disk_hits == 1 and kernel.stats.launches == 14
    for amount in [True, False, np.True_, np.False_] * 2:
        kernel[1](ints(1), y, amount)
        assert y[0] == int(amount)


@pytest.mark.parametrize(
    "amount",
    [2**63, -(2**63) - 1, 10**5000, np.uint64(2**63), 1j, np.complex64(1)],
    ids=lambda value: type(value).__name__,
)
def test_scalars_that_do_not_fit(amount):
    shift[1](ints(1), ints(1), 1)
    with pytest.raises(pyasc.LaunchError, match="'amount'"):
        shift[1](ints(1), ints(1), amount)


@pytest.mark.parametrize(
    "subscript", [0, 65536, True, 1.0, "1", None, (), (1, 2), (1, 2, None), (1, None, None, None), slice(1), 2**70]
)
def test_bad_subscripts(subscript):
    y = ints(1)
    shift[1](ints(1), ints(1))
    with pytest.raises(pyasc.LaunchError, match="shift"):
        shift[subscript](ints(1), y)
    assert y[0] == 0


def test_a_call_without_a_block_count():
    with pytest.raises(pyasc.LaunchError, match=r"shift\[blocks\]"):
        shift(ints(1), ints(1))


def test_a_kernel_cannot_launch_another(capsys):
    @pyasc.kernel
    def hello():
        print("hello")

    @pyasc.kernel
    def outer():
        hello[1]()

    hello[1]()
    with pytest.raises(pyasc.CompileError, match="cannot launch another"):
        outer[1]()
    assert capsys.readouterr().out == "hello\n"


def test_keywords_and_defaults():
    x, y = ints(1, 10), ints(1)
    for _ in range(2):
        for args, kwargs, expected in [
            ((x, y), {}, 11),
            ((x,), {"result": y, "amount": 2}, 12),
            ((), {"amount": 3, "result": y, "source": x}, 13),
            ((), {"amount": 4, "source": x, "result": y}, 14),
        ]:
            shift[1, None](*args, **kwargs)
            assert (x[0], y[0]) == (10, expected)
    with pytest.raises(pyasc.LaunchError, match="amout"):
        shift[1](x, y, amout=1)


def test_variadic_parameters():
    @pyasc.kernel
    def total(result, *terms, scale=1, **extra):
        gm(result).SetValue(0, sum(terms) * scale + extra.get("plus", 0) - extra.get("minus", 0))

    y = ints(1)
    for terms in [(1, 2), (3, 4), (1, 2, 3), ()]:
        total[1](y, *terms, scale=2)
        assert y[0] == 2 * sum(terms)
    for name, expected in [("plus", 6), ("minus", -4)] * 2:
        total[1](y, 1, **{name: 5})
        assert y[0] == expected


class Inner(NamedTuple):
    offsets: tuple
    sign: Fixed[int]


@dataclasses.dataclass
class Outer:
    inner: Inner
    sources: list
    scale: float = 1.0


@pyasc.kernel
def gather(result, tiling):
    for i in pyasc.static_range(2):
        value = gm(tiling.sources[i]).GetValue(tiling.inner.offsets[i])
        gm(result).SetValue(i, (value if tiling.inner.sign > 0 else -value) * tiling.scale)


def test_records_nest_and_hold_arrays_and_constants():
    y, tiling = floats(2), Outer(Inner((1, 2), 1), [floats(), floats() * 10])
    gather[1](y, tiling)
    assert y.tolist() == [1, 20]
    tiling.inner, tiling.scale, tiling.sources[0] = Inner((3, 1), 1), 2.0, floats() + 1
    gather[1](y, tiling)
    assert y.tolist() == [8, 20] and gather.stats.compiles + gather.stats.disk_hits == 1
    tiling.inner = Inner((3, 1), -1)
    gather[1](y, tiling)
    assert y.tolist() == [-8, -20] and gather.stats.compiles + gather.stats.disk_hits == 2
    tiling.inner = Inner((3, 2**64), -1)
    with pytest.raises(pyasc.LaunchError, match=r"tiling\.inner\.offsets\.1"):
        gather[1](y, tiling)


def test_tiling_data_has_limits():
    endless = []
    endless.append(endless)
    for value in (endless, tuple(range(10**5))):
        with pytest.raises(pyasc.LaunchError, match="'amount' is too large or too deep"):
            shift[1](ints(1), ints(1), value)


class Level(enum.IntEnum):
    ONE = 1


def test_constants_that_compare_equal_are_still_told_apart(capsys):
    @pyasc.kernel
    def show(value: pyasc.ConstExpr):
        pyasc.printf("%s\n", repr(value))

    changing = [1]
    values = [1, 1.0, True, Level.ONE, 0.0, -0.0, (1, 2), (1.0, 2), "1", None, pyasc.float32, np.dtype("f4"), changing]
    for value in values * 2:
        show[1](value)
    changing[0] = 2
    show[1](changing)
    assert capsys.readouterr().out.splitlines() == [*map(repr, [*values[:-1], [1]] * 2), "[2]"]


def test_a_wrapped_value_and_an_enum_are_constants():
    @pyasc.kernel
    def count(result, n):
        gm(result).SetValue(0, len([0 for _ in range(n)]))

    y = ints(1)
    for n, expected in [(Fixed(3), 3), (Fixed(3), 3), (Fixed(4), 4), (Level.ONE, 1)]:
        count[1](y, n)
        assert y[0] == expected


GAIN, TABLE = 2, [10]


class Settings:
    bias = 100


def test_changes_to_host_values_take_effect_at_the_next_launch(monkeypatch):
    extra = 1000

    @pyasc.kernel
    def constant(result):
        gm(result).SetValue(0, GAIN + TABLE[0] + Settings.bias + extra + 10000 * pyasc.get_platform().aic_cores)

    def value():
        y = ints(2)
        constant[1](y), constant[1](y[1:])
        assert y[0] == y[1]
        return y[0]

    assert value() == 241112
    monkeypatch.setitem(globals(), "GAIN", 3)
    assert value() == 241113
    monkeypatch.setitem(globals(), "TABLE", [10])
    assert value() == 241113
    TABLE[0] = 20
    assert value() == 241123
    monkeypatch.setattr(Settings, "bias", 200)
    assert value() == 241223
    extra = 2000
    assert value() == 242223
    pyasc.set_platform("Ascend910B4")
    assert value() == 202223


def test_a_change_is_seen_wherever_its_name_moves(monkeypatch):
    class Base:
        bias = 1

    class Knobs(Base):
        spare, bias = 0, 2

    @pyasc.kernel
    def constant(result):
        gm(result).SetValue(0, Knobs.bias + abs(-10 * GAIN))

    def value():
        y = ints(1)
        constant[1](y), constant[1](y), constant[1](y)
        return y[0]

    assert value() == 22
    del Knobs.spare, Knobs.bias
    assert value() == 21
    Knobs.spare, Knobs.bias = 2, 3
    assert value() == 23
    monkeypatch.delitem(globals(), "GAIN")
    monkeypatch.setitem(globals(), "GAIN", 4)
    assert value() == 43
    monkeypatch.setitem(globals(), "abs", lambda number: number)
    assert value() == -37


def test_reordering_a_dict_takes_effect():
    digits = {"a": 1, "b": 2}

    @pyasc.kernel
    def spell(result):
        first, second = digits.values()
        gm(result).SetValue(0, 10 * first + second)

    y = ints(1)
    for expected in (12, 21, 12):
        spell[1](y), spell[1](y)
        assert y[0] == expected
        name = next(iter(digits))
        digits[name] = digits.pop(name)


def test_a_warm_launch_runs_no_python_and_leaks_nothing():
    torch = pytest.importorskip("torch")
    if not hasattr(torch.Tensor, "__dlpack_c_exchange_api__"):
        pytest.skip("this torch cannot describe a tensor natively")
    y, tiling, stream = torch.zeros(2), Outer(Inner((1, 2), 1), [floats(), torch.ones(4)]), pyasc.Stream()
    gather[1](y, tiling=tiling)
    watched = [y, tiling, tiling.inner, *tiling.sources]
    before = list(map(sys.getrefcount, watched))
    with torch._C.DisableTorchFunction():  # a test of the command may have left the "npu" mapping on
        assert python_calls(lambda: gather[1](y, tiling=tiling)) == []
        assert python_calls(lambda: gather[1, None, stream](y, tiling=tiling)) == []
    stream.synchronize()
    assert list(map(sys.getrefcount, watched)) == before


def test_a_subscript_kept_from_before_the_first_launch_gets_warm_too():
    launch, x, y = fresh(shift)[1], ints(1), ints(1)
    launch(x, y)
    assert python_calls(lambda: launch(x, y)) == ["_launch_early"]


def test_inspect_and_explain_run_nothing():
    kernel, y = fresh(shift), ints(1)
    assert "pyasc_block" in kernel.inspect("asm", ints(1), y)
    kernel.explain(ints(1), y)
    assert y[0] == 0 and kernel.stats == (0, 0, 0)


def test_a_deleted_closure_variable_is_an_error_at_its_line():
    value = 3

    @pyasc.kernel
    def store(x):
        tensor = pyasc.GlobalTensor()
        tensor.SetGlobalBuffer(x)
        tensor.SetValue(0, value)  # noqa: F821

    for _ in range(2):
        store[1](np.zeros(1, np.int32))
    del value
    with pytest.raises(pyasc.CompileError, match="'value' has no value"):
        store[1](np.zeros(1, np.int32))


@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_long_lists_and_tilings_are_bound_natively(library, monkeypatch):
    @pyasc.kernel
    def last(a, b, c, d, tiling):
        d.arrays[-1][0] = a.arrays[-1][0] + c.shapes[-1][3] + tiling[-1]

    zeros = pytest.importorskip(library).zeros
    lists = [[zeros((2, 0)), *[zeros((1, 1, 1, 3)) for _ in range(250)]] for _ in range(4)]
    for run, stream in enumerate([None, None, pyasc.Stream()]):
        lists[0][-1][...] = run
        last[1, stream](*map(pyasc.TensorList, lists), tuple(range(run, run + 1000)))
        pyasc.synchronize()
        assert lists[3][-1][0, 0, 0, 0] == 2 * run + 3 + 999
        monkeypatch.setattr(pyasc.Kernel, "_launch_slowly", None)

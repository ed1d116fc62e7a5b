"""Kernels that are legal or wrong in unusual ways, where compiled code must still agree with the simulator."""

import runpy

import numpy as np
import pytest

import pyasc


def tensor(address):
    result = pyasc.GlobalTensor()
    result.SetGlobalBuffer(address)
    return result


def test_tensors_bound_through_a_run_time_index(engine):
    @pyasc.kernel
    def second_of_each_row(x, rows):
        tensors = [pyasc.GlobalTensor() for _ in range(3)]
        for row in range(rows):
            tensors[row].SetGlobalBuffer(x + 4 * row)
        tensors[0].SetValue(0, tensors[1].GetValue(1) + tensors[2].GetValue(1))

    x = np.arange(12.0, dtype=np.float32)
    second_of_each_row[1](x, 3)
    assert x[0] == 5 + 9


def test_every_way_to_format_a_number(engine, capsys):
    @pyasc.kernel
    def show(n, v):
        print("%-3d|%5.1f|%s %%" % (n, v, "a"), "{} {v:.2f}".format(n, v=v), "n=" + str(n), (n, 2))  # noqa: UP031, UP032
        pyasc.printf(f"{n} is 50%%\n")

    show[1](8, 2.5)
    assert capsys.readouterr().out == "8  |  2.5|a % 8 2.50 n=8 (8, 2)\n8 is 50%\n"


def index_of_65_bits(x, n):
    tensor(x).SetValue(2**64, 1)


def count_of_65_bits(x, n):
    pyasc.DataCopy(pyasc.LocalTensor(x.dtype, tile_size=8), tensor(x), 2**64 + 8)


def name_not_set(x, n):
    if n < 0:
        value = 1
    tensor(x).SetValue(0, value)


def missing_key(x, n):
    tensor(x).SetValue(0, {1: 2, 3: 4}[n])


@pytest.mark.parametrize(
    "function, fault",
    [
        (index_of_65_bits, "gm-out-of-bounds"),
        (count_of_65_bits, "gm-out-of-bounds"),
        (name_not_set, "assertion"),
        (missing_key, "index-out-of-range"),
    ],
)
def test_faults(engine, function, fault):
    with pytest.raises(pyasc.KernelError) as caught:
        pyasc.kernel(function)[1](np.zeros(8, np.float32), 2)
    assert caught.value.id == fault


def test_a_change_to_a_host_struct_takes_effect(engine):
    params = pyasc.DataCopyParams(1, 1, 0, 0)

    @pyasc.kernel
    def copy(x, y):
        local = pyasc.LocalTensor(x.dtype, tile_size=16)
        pyasc.DataCopy(local, tensor(x), params)
        pyasc.PipeBarrier(pyasc.PIPE_ALL)
        pyasc.DataCopy(tensor(y), local, params)

    x, y = np.ones(16, np.float32), np.zeros(16, np.float32)
    for params.block_len in (1, 1, 2):
        copy[1](x, y)
        assert y.sum() == 8 * params.block_len


def test_objects_that_multiply_in_a_loop_are_refused_quickly():
    @pyasc.kernel
    def chain(n):
        value = iter(())
        for i in range(n):
            if i % 3:
                value = map(abs, ()) if value is None else iter([value])

    with pytest.raises(pyasc.CompileError, match="different object in every iteration"):
        chain[1](3)


def test_a_long_chain_of_branches(tmp_path):
    arms = "".join(f"    elif n == {i}: x[0] = {i}\n" for i in range(1, 300))
    (tmp_path / "keys.py").write_text(f"def pick(x, n):\n    if n == 0: pass\n{arms}")
    x = np.zeros(1, np.int32)
    pyasc.kernel(runpy.run_path(str(tmp_path / "keys.py"))["pick"])[1](x, 298)
    assert x[0] == 298


def test_a_mask_argument_may_use_all_64_bits(engine):
    @pyasc.kernel
    def stripes(y, low, high, count):
        local = pyasc.LocalTensor(y.dtype, tile_size=64)
        pyasc.Duplicate(local, 0, count)
        pyasc.Adds(local, local, 1, [low, high], 1, pyasc.UnaryRepeatParams())
        pyasc.PipeBarrier(pyasc.PIPE_ALL)
        pyasc.DataCopy(tensor(y), local, count)

    y = np.zeros(64, np.float32)
    for low in (1, 0xAAAA_AAAA_AAAA_AAAA, np.uint64(2**63), np.uint64(2**63 + 1)):
        stripes[1](y, low, 2**64 - 1, 64)
        assert y.tolist() == [int(low) >> lane & 1 for lane in range(64)]
    with pytest.raises(pyasc.LaunchError, match="'count'"):
        stripes[1](y, 1, 0, 2**63)


def test_a_numpy_scalar_type_is_a_dtype(engine):
    x = np.zeros(1, np.int32)
    pyasc.kernel(lambda x, dtype: tensor(x).SetValue(0, dtype.itemsize))[1](x, np.float16)
    assert x[0] == 2


def test_patched_classes_and_reloaded_functions_take_effect():
    class Base:
        size = 1

        def weight(self):
            return 0

    class Settings(Base):
        extra = property(lambda self: 0)

        def weight(self):
            return super().weight()

    def helper():
        return 0

    settings, x = Settings(), np.zeros(1, np.int32)

    @pyasc.kernel
    def total(x):
        members = settings.size + settings.weight() + settings.extra + getattr(settings, "late", 0)
        tensor(x).SetValue(0, members + helper())

    changes = [
        (settings, "size", 1),
        (settings, "size", 2),
        (Base, "weight", lambda self: 1),
        (settings, "late", 1),
        (Settings, "extra", property(lambda self: 1)),
        (helper, "__code__", (lambda: 1).__code__),
    ]
    total[1](x)
    for expected, change in enumerate(changes, 1):
        setattr(*change)
        total[1](x)
        assert x[0] == expected


def test_an_array_of_tensors_that_are_filled_in_and_resized_at_run_time(engine):
    @pyasc.kernel
    def sizes(x, count):
        whole, views = pyasc.LocalTensor(x.dtype, tile_size=64), [pyasc.LocalTensor() for _ in range(4)]
        for i in range(count):
            views[i] = whole[8 * i]
        for i in range(count):
            views[i].SetSize(views[i].GetSize() + i)
        for i in range(count):
            tensor(x).SetValue(i, views[i].GetSize())

    x = np.zeros(3, np.int32)
    sizes[1](x, 3)
    assert x.tolist() == [64, 57, 50]

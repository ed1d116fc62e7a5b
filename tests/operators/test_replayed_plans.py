"""A plan is replayed only for a call that its tiling function would plan alike."""

import dataclasses
import functools
import types

import numpy as np
import pytest

import pyasc
from pyasc import Attr, Input, Output
from pyasc.operators import arrays


@pyasc.kernel
def fill(y, value):
    y[0] = value


def writing(value):
    @pyasc.kernel
    def write(y):
        y[0] = value

    return write


def operator(tiling, *attrs):
    return pyasc.Operator("Replayed", inputs=[Input("x")], outputs=[Output("y")], attrs=attrs, tiling=tiling)


ONE, TWO, X = writing(1), writing(2), np.zeros(1, np.float32)
current = ONE


@pytest.mark.parametrize("sequence", [list, tuple, lambda items: [np.float32(items[0])], lambda items: items[0]])
def test_the_sign_of_zero_in_a_sequence(sequence):
    op = operator(lambda plan, x, y, values: plan.launch(fill, 1, y, values[0]), Attr("values", list[float]))
    for zero in (0.0, 0.0, 0.0, -0.0, -0.0, 0.0):
        assert np.signbit(op(X, sequence([zero]))[0]) == np.signbit(zero)


def test_equal_items_of_other_types_are_checked_again():
    op = operator(lambda plan, x, y, axes: plan.launch(fill, 1, y, axes[0]), Attr("axes", list[int]))
    assert [op(X, [1])[0] for _ in range(3)] == [1] * 3
    for axes in ([1.0], [True]):
        with pytest.raises(pyasc.OperatorError, match="axes must be"):
            op(X, axes)


def by_global():
    return lambda plan, x, y: plan.launch(current, 1, y), functools.partial(globals().__setitem__, "current")


def by_helper():
    def helper(plan, y):
        plan.launch(ONE, 1, y)

    def redefine(kernel):
        nonlocal helper

        def helper(plan, y):
            plan.launch(kernel, 1, y)

    return lambda plan, x, y: helper(plan, y), redefine


def by_code():
    versions = {ONE: lambda plan, y: plan.launch(ONE, 1, y), TWO: lambda plan, y: plan.launch(TWO, 1, y)}

    def helper(plan, y):
        raise AssertionError

    return lambda plan, x, y: helper(plan, y), lambda kernel: setattr(helper, "__code__", versions[kernel].__code__)


def by_module():
    module = types.ModuleType("my_kernels")
    return lambda plan, x, y: plan.launch(module.kernel, 1, y), functools.partial(setattr, module, "kernel")


def by_table():
    table = {"float32": [None]}
    tiling = functools.partial(lambda table, plan, x, y: plan.launch(table[x.dtype.name][0], 1, y), table)
    return tiling, functools.partial(table["float32"].__setitem__, 0)


def by_new_key():
    table = {"any": ONE}

    def define(kernel):
        table.pop("float32", None)
        table.update({} if kernel is ONE else {"float32": kernel})

    return lambda plan, x, y: plan.launch(table.get(x.dtype.name, table["any"]), 1, y), define


def by_method():
    @dataclasses.dataclass(slots=True)
    class Tiler:
        kernel: object = None

        def tile(self, plan, x, y):
            self.launch(plan, y)

        def launch(self, plan, y):
            plan.launch(self.kernel, 1, y)

    tiler = Tiler()
    return tiler.tile, functools.partial(setattr, tiler, "kernel")


def by_inner_operator():
    tiling, define = by_module()
    inner = operator(tiling)
    return lambda plan, x, y: plan.call(inner, x, out=y), define


@pytest.mark.parametrize(
    "case", [by_global, by_helper, by_code, by_module, by_table, by_new_key, by_method, by_inner_operator]
)
def test_a_redefined_kernel_is_followed(case):
    tiling, define = case()
    define(ONE)
    op, graph = operator(tiling), pyasc.Graph()
    graph.output(graph.node(op, graph.input("x", (1,), pyasc.float32)))
    for kernel, value in ((ONE, 1), (TWO, 2), (ONE, 1)):
        define(kernel)
        assert [graph(X)[0], op(X)[0], op(X)[0], graph(X)[0]] == [value] * 4


def test_other_changes_keep_the_plan():
    count, seen = 0, []

    def tiling(plan, x, y):
        nonlocal count
        count += 1
        seen.append(x.dtype)
        plan.launch(ONE, 1, y)

    op = operator(tiling)
    for size in (1, 2, 1, 2, 1):
        op(np.zeros(size, np.float32))
        seen.clear()
        writing(size)
    assert count == 2


def test_overlaps_in_a_long_list_are_those_of_every_pair():
    memory, rng = np.zeros(400), np.random.default_rng(0)
    for _ in range(50):
        views = [
            memory[start : start + rng.integers(0, 30)][:: rng.choice([1, 2, -1])] for start in rng.choice(400, 12)
        ]
        wanted = {i for i, a in enumerate(views) if any(a is not b and np.may_share_memory(a, b) for b in views)}
        assert arrays.overlapping(views, range(12)) == wanted

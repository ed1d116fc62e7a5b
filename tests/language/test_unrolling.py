"""Long unrolled kernels: every kind of unrolling counts towards the limit, and long sums and jumps stay right."""

import numpy as np
import pytest

import pyasc
from pyasc.jit.tracer import flow


def doubling(depth):
    return (lambda again: again(again, depth))(lambda f, n: f(f, n - 1) + f(f, n - 1) if n else 1)


def nested(depth, count):
    total = 0
    for _ in range(count):
        total += nested(depth - 1, count) if depth else 1
    return total


def joined(count):
    items = ()
    for _ in pyasc.static_range(count):
        items += (0,) * 100
    return len(items)


ENDLESS = {
    "loops": lambda y: nested(9, int(y[0])),
    "joins": lambda y: joined(1000),
    "generator": lambda y: sum(i * j for i in range(16000) for j in range(16000)),
    "nested lists": lambda y: len([[j for j in range(16000)] for i in range(16000)]),  # noqa: C416
    "filtered": lambda y: len({j for i in range(16000) for j in range(16000) if j < 0}),
    "builtins": lambda y: sum(map(sum, [range(16000)] * 16000)),
    "lambdas": lambda y: doubling(30),
    "indexing": lambda y: sum(tuple(range(16000))[int(y[0])] for _ in range(16000)),
}


@pytest.mark.parametrize("case", ENDLESS)
def test_endless_unrolling_is_refused(case, monkeypatch):
    monkeypatch.setattr(flow, "MAX_STEPS", 10_000)

    @pyasc.kernel
    def endless(y):
        y[0] = ENDLESS[case](y)

    with pytest.raises(pyasc.CompileError, match="more than 10000 statements"):
        endless[1](np.zeros(1))


@pytest.mark.parametrize("stop", [0, 41, 70])
def test_a_long_sum_with_many_exits(stop, engine):
    @pyasc.kernel
    def until_negative(x, y):
        total, odd = 0, [0]
        for i in pyasc.static_range(70):
            if x[i] < 0:
                break
            total += (i + 1) * x[i]
            if i % 2:
                odd[0] = i
        y[0], y[1] = total, odd[0]

    x, y = np.arange(71), np.zeros(2, np.int64)
    x[stop] = -1
    until_negative[1](x, y)
    assert y.tolist() == [sum((i + 1) * i for i in range(stop)), max(range(1, stop, 2), default=0)]


@pytest.mark.parametrize("place", [0, 777, -1])
def test_a_long_list_takes_a_run_time_index(place, engine):
    @pyasc.kernel
    def replace(y, place):
        values = [0.5] * 1000
        values[place] = 7
        y[0], y[1], y[2] = values[0], values[777], values[999]

    replace[1](y := np.zeros(3), place)
    assert y.tolist() == [7 if place == index else 0.5 for index in (0, 777, -1)]

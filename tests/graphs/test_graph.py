"""Building and running graphs."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal
from sample_operators import add_n, double_and_transposed_triple, multiples, scale_shift, step

import pyasc
from support import random


def chain(length, shape=(1000,)):
    graph = pyasc.Graph("chain")
    value = graph.input("x", shape, pyasc.float32)
    for _ in range(length):
        value = graph.node(scale_shift, value, scale=2)
    graph.output(value)
    return graph


def test_constants_several_outputs_and_inference(engine):
    x, bias = random((3, 50), np.float32, 0), random((3, 50), np.float32, 1)
    graph = pyasc.Graph()
    shifted = graph.node(scale_shift, graph.input("x", x.shape, x.dtype), bias)
    doubled, transposed = graph.node(double_and_transposed_triple, shifted)
    graph.output(transposed, graph.node(add_n, graph.node(multiples, doubled, 2)))
    assert (transposed.shape, transposed.dtype) == ((50, 3), pyasc.float32)
    assert graph.infer() == (pyasc.TensorSpec((50, 3), "float32"), pyasc.TensorSpec((3, 50), "float32"))
    total, bias[:] = x + bias, 0  # the graph has its own copy
    first, second = graph(x=x)
    assert_array_equal(first, (total + total * 2).T)
    assert_array_equal(second, total * 2 + total * 4)
    (listed,) = [line for line in str(graph).splitlines() if "DoubleAndTransposedTriple" in line]
    assert all(str(list(value.shape)) in listed for value in (doubled, transposed))


def test_a_chain_of_any_length_needs_two_buffers():
    assert [chain(length).memory_size() for length in (1, 2, 3, 20)] == [0, 4096, 8192, 8192]


def test_in_place_nodes_change_no_input_constant_or_live_value():
    graph = pyasc.Graph()
    x, ones = graph.input("x", [4], "float32"), graph.constant(np.ones(4, np.float32))
    doubled = graph.node(scale_shift, x, scale=2)
    graph.output(graph.node(step, x, 1), graph.node(step, ones, 1), graph.node(step, doubled, 1), doubled, x, doubled)
    array = np.full(4, 5, np.float32)
    for _ in range(2):
        outputs = graph(array)
        assert [output[0] for output in outputs] == [6, 2, 11, 10, 5, 10]
    assert array[0] == 5 and outputs[4] is not array and outputs[3] is not outputs[5]


@pytest.mark.parametrize("seed", range(25))
def test_random_graphs_match_numpy(seed):
    rng, graph = np.random.default_rng(seed), pyasc.Graph()
    x = random((16, 16), np.float32, seed)
    pool = [(graph.input("x", x.shape, x.dtype), x), (graph.constant(x.T), x.T)]
    for _ in range(15):
        (a, a_data), (b, b_data) = (pool[index] for index in rng.integers(max(0, len(pool) - 5), len(pool), 2))
        kind = rng.integers(3)
        if kind == 0:
            pool.append((graph.node(scale_shift, a, b, 0.5), a_data * np.float32(0.5) + b_data))
        elif kind == 1:
            pool.append((graph.node(step, a, 1.0), a_data + 1))
        else:
            pool += zip(graph.node(double_and_transposed_triple, a), (a_data * 2, (a_data + a_data * 2).T))
    chosen = [pool[-1], *(pool[index] for index in rng.integers(len(pool), size=2))]
    graph.output(*(value for value, _ in chosen))
    assert_array_equal(graph(x), [data for _, data in chosen])


def test_unused_nodes_do_not_run():
    graph = chain(1)
    graph.node(step, graph.constant(np.ones(1, np.float32)), 1, way="refused by the tiling function")
    assert graph(np.ones(1000, np.float32))[0] == 2


def test_strides_torch_and_out():
    graph, x = chain(3, (4, 6)), torch.randn(6, 4).T
    assert torch.equal(graph(x), x * 8)
    expected = x * 8
    assert graph(x, out=x) is x and torch.equal(x, expected)


def test_outputs_may_be_the_inputs_swapped():
    graph = pyasc.Graph()
    graph.output(*[graph.input(name, [1], "int32") for name in "ab"][::-1])
    a, b = np.int32([1]), np.int32([2])
    graph(a, b, out=[a, b])
    assert (a[0], b[0]) == (2, 1)


def test_streams_and_threads_do_not_share_intermediates():
    graph = chain(4, (50_000,))

    def work(index):
        with pyasc.Stream() as stream:
            inputs = [np.full(50_000, index * 10 + n, np.float32) for n in range(10)]
            outputs = [graph(x, stream=stream if index % 2 else None) for x in inputs]
        return all((y == x * 16).all() for x, y in zip(inputs, outputs))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(4)))


def test_extents_that_vary():
    graph = pyasc.Graph("rows")
    result = graph.node(double_and_transposed_triple, graph.input("x", (-1, 3), "float32", ranges=[(1, 8)]))[1]
    graph.output(result)
    assert result.shape is None and graph.infer(pyasc.TensorSpec((5, 3), "float32")).shape == (3, 5)
    for rows in (1, 8):
        assert_array_equal(graph(np.ones((rows, 3), np.float32)), np.full((3, rows), 3))
    with pytest.raises(pyasc.OperatorError, match=r"graph rows: input x must be float32\[1..8, 3\], not float32\[9, 3"):
        graph(np.ones((9, 3), np.float32))


def test_pickles_after_a_run():
    graph, x = chain(2), np.ones(1000, np.float32)
    assert_array_equal(graph(x), pickle.loads(pickle.dumps(graph))(x))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda graph: graph.node(step, graph.input("y", [2], "float32")), "amount is required"),
        (lambda graph: graph.node(scale_shift, graph.input("y", [2], "int8")), "unsupported dtypes"),
        (lambda graph: graph.node(scale_shift, pyasc.Graph().input("y", [2], "float32")), "another graph"),
        (lambda graph: graph.node(multiples, graph.input("y", [-1], "float32"), 2), "need fixed shapes"),
        (lambda graph: graph.input("x", [2], "float32"), "new identifier"),
        (lambda graph: graph.input("y", [-1], "float32", ranges=[(3, 2)]), "one .least, most. for each -1"),
        (lambda graph: graph.output(np.ones(2)), "its own values"),
        (lambda graph: graph(), r"its inputs are \(x\)"),
        (lambda graph: graph(np.ones(1000)), r"must be float32\[1000\], not float64\[1000\]"),
        (lambda graph: graph(np.ones(1000, "f4"), out=np.ones(3, "f4")), "output 0 must be"),
        (lambda graph: pyasc.Graph()(), "no outputs"),
    ],
)
def test_mistakes(mistake, message):
    with pytest.raises(pyasc.OperatorError, match=message):
        mistake(chain(1))

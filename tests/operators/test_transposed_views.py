"""A transposed view reaches an operand with `transposed_by` uncopied, however the operator is called."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

import pyasc
from pyasc import Attr, Input, Output, ops

X = np.arange(15, dtype=np.float32).reshape(3, 5)
W = np.arange(20, dtype=np.float32).reshape(4, 5) - 7


@pytest.fixture
def no_copies(monkeypatch):
    monkeypatch.setattr("pyasc.operators.arrays.copy", None)


def start():
    graph = pyasc.Graph()
    return graph, graph.input("x", X.shape, X.dtype), graph.input("w", (5, -1), W.dtype)


@pytest.mark.parametrize("wrap", [np.asarray, torch.from_numpy])
def test_in_a_graph(no_copies, wrap):
    graph, x, w = start()
    graph.output(graph.node(ops.matmul, x, w), graph.node(ops.matmul, w, w, transpose_a=True))
    for given in (wrap(W).T, wrap(W.T.copy()), wrap(W).T):
        product, square = graph(wrap(X), given)
        assert_array_equal(product, X @ W.T)
        assert_array_equal(square, W @ W.T)


@pytest.mark.parametrize(
    "use, expected",
    [
        (lambda graph, w: w, W.T),
        (lambda graph, w: graph.reshape(w, -1), W.T.ravel()),
        (lambda graph, w: graph.node(ops.add, w, w), 2 * W.T),
    ],
    ids=["output", "view", "node"],
)
def test_an_input_with_another_use_is_packed(use, expected):
    graph, x, w = start()
    graph.output(graph.node(ops.matmul, x, w))
    graph(X, W.T)
    graph.output(use(graph, w))
    product, other = graph(X, W.T)
    assert_array_equal(product, X @ W.T)
    assert_array_equal(other, expected)


def test_in_a_two_phase_call(no_copies):
    out = np.empty((3, 4), np.float32)
    size, executor = ops.matmul.get_workspace_size(X, W.T, out)
    workspace = np.empty(size, np.uint8)
    executor.set_repeatable().run(workspace)
    assert_array_equal(out, X @ W.T)
    executor.set_input(1, (2 * W).T)
    executor.run(workspace)
    assert_array_equal(out, 2 * X @ W.T)
    with pytest.raises(pyasc.OperatorError, match=r"input 1 must be float32\[5, 4\]"):
        executor.set_input(1, W)


@pytest.mark.parametrize("names, dynamic", [("ab", False), ("a", True)])
def test_a_flag_transposes_one_tensor(names, dynamic):
    inputs = [Input(name, transposed_by="flag", dynamic=dynamic) for name in names]
    with pytest.raises(ValueError, match="flag would transpose several tensors"):
        pyasc.Operator("Turn", inputs=inputs, outputs=[Output("y")], attrs=[Attr("flag", bool)], tiling=print)

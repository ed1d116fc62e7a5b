import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pyasc
from pyasc import ops

X = np.arange(24, dtype=np.float32).reshape(4, 6)
ROW, FIRST = np.full((1, 6), -1, np.float32), np.array([0])
UPDATED = np.concatenate([ROW, X[1:]])


def start(shape=X.shape, mutable=False):
    graph = pyasc.Graph()
    return graph, graph.input("x", shape, X.dtype, mutable=mutable)


def test_views_take_no_memory_and_keep_their_source_alive():
    graph, x = start((-1, 6))
    flat = graph.reshape(graph.reshape(graph.node(ops.add, x, x), (2, -1)), -1)
    other = graph.reshape(graph.node(ops.add, x, graph.reshape(graph.constant(X.ravel()), (4, 6))), -1)
    total = graph.node(ops.add, flat, other)
    graph.output(graph.reshape(total, (3, 8)), total, graph.reshape(x, (6, -1)))
    for result, expected in zip(graph(X + 1), [(4 * X + 3).reshape(3, 8), (4 * X + 3).ravel(), (X + 1).reshape(6, 4)]):
        assert_array_equal(result, expected, strict=True)
    assert graph.memory_size(X) == 2 * 512


def test_an_update_through_a_view_spares_the_other_names_of_a_value():
    graph, x = start()
    doubled = graph.node(ops.add, x, x)
    kept = graph.reshape(doubled, -1)
    graph.output(graph.node(ops.fill_v2, graph.reshape(doubled, (2, 12)), 7.0), kept)
    sevens, flat = graph(X)
    assert_array_equal(sevens, np.full((2, 12), 7))
    assert_array_equal(flat, 2 * X.ravel())


@pytest.mark.parametrize(
    "shape, words", [((5, -1), "cannot reshape"), ((-1, -1), "at most one -1"), ("ab", "integers")]
)
@pytest.mark.parametrize("declared", [(4, 6), (-1, 6)])
def test_a_wrong_shape_is_refused(declared, shape, words):
    graph, x = start(declared)
    with pytest.raises(pyasc.OperatorError, match=words):
        graph.output(graph.reshape(x, shape))
        graph(X)


def test_a_mutable_input_is_updated_where_it_is_and_returned(engine):
    graph, x = start(mutable=True)
    graph.output(graph.node(ops.scatter_update, x, FIRST, ROW))
    cache = X.copy()
    assert pickle.loads(pickle.dumps(graph))(cache) is cache and graph.memory_size() == 0
    assert_array_equal(cache, UPDATED)
    assert_array_equal(graph(X.copy(), out=np.empty_like(X)), UPDATED)


@pytest.mark.parametrize("make", [np.copy, np.asfortranarray], ids=["packed", "strided"])
def test_an_update_runs_though_no_output_needs_it_and_the_old_value_stays(make):
    graph, x = start(mutable=True)
    flat = graph.node(ops.scatter_update, graph.reshape(x, -1), np.arange(6), ROW[0])
    graph.node(ops.scatter_update, flat, np.array([23]), np.zeros(1, np.float32))
    graph.output(graph.node(ops.add, x, x), x)
    with pyasc.Stream() as stream:
        doubled, old = graph(cache := make(X), stream=stream)
    assert_array_equal([doubled, old], [2 * X, X])
    assert_array_equal(cache.ravel(), [*UPDATED.ravel()[:-1], 0])


def test_an_update_may_read_its_own_input_or_an_array_that_overlaps_it():
    graph, x = start(mutable=True)
    other = graph.input("other", X.shape, X.dtype)
    graph.output(graph.node(ops.add, graph.node(ops.scatter_update, x, np.arange(4)[::-1], x), other))
    cache = X.copy()
    assert_array_equal(graph(cache, cache), X[::-1] + X)
    assert_array_equal(cache, X[::-1])


def test_a_torch_tensor_is_updated_through_a_view():
    torch = pytest.importorskip("torch")
    graph, x = start(mutable=True)
    graph.output(graph.node(ops.fill_v2, graph.reshape(x, -1), 7.0))
    cache = torch.zeros(4, 6)
    assert graph(cache).tolist() == cache.ravel().tolist() == [7] * 24 and cache._version


def test_a_lost_update_and_a_read_only_array_are_refused():
    graph, x = start(mutable=True)
    graph.output(graph.node(ops.fill_v2, x, 1.0))
    with pytest.raises(pyasc.OperatorError, match="the mutable input x has been updated since"):
        graph.node(ops.fill_v2, graph.reshape(x, -1), 2.0)
    with pytest.raises(pyasc.OperatorError, match="the mutable input x is read-only"):
        graph(np.broadcast_to(X, X.shape))

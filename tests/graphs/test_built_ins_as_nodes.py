"""`pyasc.ops` through PyTorch and in a saved graph."""

import pytest
import torch
from torch.nn import functional

import pyasc

X, ROW = torch.randn(6, 40, generator=torch.Generator().manual_seed(0)), torch.linspace(-1, 1, 40)
VOLUME, FILTERS = X.reshape(1, 2, 4, 5, 6), X[0, :32].reshape(2, 2, 2, 2, 2)
CASES = {
    "add": ((X, X.flip(0)), X + X.flip(0)),
    "cast": ((X, torch.bfloat16), X.bfloat16()),
    "softmax": ((X.T,), X.T.softmax(-1)),
    "argmax": ((X,), X.argmax(-1)),
    "embedding": ((X, torch.tensor([5, 0])), X[[5, 0]]),
    "rope": ((X[:, None], 0 * X, 0 * X + 1), torch.cat([-X[:, None, 20:], X[:, None, :20]], -1)),
    "attention": ((X, X, X, None, True), functional.scaled_dot_product_attention(X, X, X, is_causal=True)),
    "rms_norm": ((X, ROW, 0.5), functional.rms_norm(X, [40], ROW, 0.5)),
    "layer_norm": ((X, ROW, ROW), functional.layer_norm(X, [40], ROW, ROW)),
    "reduce_sum": ((X, 0), X.sum(0)),
    "broadcast_to": ((ROW, (6, 40)), ROW.expand(6, 40)),
    "matmul": ((X, X.T, ROW[:6]), X @ X.T + ROW[:6]),
    "conv3d": ((VOLUME, FILTERS, None, 2, [1, 0, 1]), functional.conv3d(VOLUME, FILTERS, None, 2, [1, 0, 1])),
}
for name in pyasc.ops.__all__:
    if isinstance(getattr(pyasc.ops, name), pyasc.Operator):
        pyasc.torch.register(getattr(pyasc.ops, name), f"built_in::{name}")


@pytest.mark.parametrize("name", CASES)
def test_through_torch(name):
    args, expected = CASES[name]
    op = getattr(torch.ops.built_in, name)
    torch.testing.assert_close(op(*args), expected)
    assert set(torch.library.opcheck(op, args).values()) == {"SUCCESS"}


def test_compiled_with_symbolic_sizes():
    ops = torch.ops.built_in

    def model(x, row):
        y = ops.add(ops.rms_norm(x, row), ops.broadcast_to(row, x.shape))
        ops.fill_v2(y[0], torch.ones(1))
        return ops.reduce_sum(y, -1)

    compiled = torch.compile(model, fullgraph=True, dynamic=True, backend="aot_eager")
    with torch._dynamo.config.patch(error_on_recompile=True):
        for x, row in [(X.clone(), ROW.clone()), (torch.randn(3, 7), torch.randn(7))]:
            expected = functional.rms_norm(x, row.shape, row, 1e-6) + row
            expected[0] = 1
            torch.testing.assert_close(compiled(x, row), expected.sum(-1))


def test_in_a_saved_graph(tmp_path):
    graph = pyasc.Graph()
    graph.input("unused", [], "float32")
    graph.output(*(graph.node(getattr(pyasc.ops, name), *args) for name, (args, _) in CASES.items()))
    graph.save(tmp_path / "all.pyasc")
    results = pyasc.Graph.load(tmp_path / "all.pyasc")(torch.zeros(()))
    torch.testing.assert_close(results, [expected for _, expected in CASES.values()])

"""`pyasc.cpp.operator`, on one folder whose host code checks every name that it uses."""

import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest

import pyasc

FOLDER = Path(__file__).with_name("repository") / "math" / "every_name"
XS = list(np.arange(10, dtype=np.float32).reshape(2, 5))
EXPECTED = np.append(2 * 0.5 * (3 * XS[0] - XS[1]) + 100, 1).astype(np.float32).reshape(2, 3)
ATTRS = {"shape": [2, 3], "weights": [3, -1], "lambda_": 0.5}
pytestmark = pytest.mark.skipif(not (shutil.which("g++") or shutil.which("clang++")), reason="needs a C++ compiler")


@pytest.fixture(scope="module")
def op():
    return pyasc.cpp.operator(FOLDER)


def test_from_numpy(op):
    assert op.name == "EveryName" and op.infer(None, XS, [7], [1, 1]) == pyasc.TensorSpec(7, "float32")
    with pyasc.simulate() as sim:
        np.testing.assert_array_equal(op(100, XS, **ATTRS), EXPECTED, strict=True)
    assert sim.launches == 1 and not sim.findings, sim.report()
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(op))(100, XS, **ATTRS), EXPECTED)


def test_from_torch(op):
    torch = pytest.importorskip("torch")
    assert torch.equal(op(100, [*map(torch.tensor, XS)], **ATTRS), torch.tensor(EXPECTED))


def test_in_a_graph(op):
    graph = pyasc.Graph()
    bias, *xs = (graph.input(name, size, pyasc.float32) for name, size in (("bias", 1), ("a", 5), ("b", 5)))
    graph.output(graph.node(op, bias, xs, **ATTRS))
    np.testing.assert_array_equal(graph(np.float32([100]), *XS), EXPECTED)


@pytest.mark.parametrize(
    "change, message",
    [
        (
            {"mode": "%n"},
            "dtype of x: DT_INT8, expected float; invalid shapesizes of a and b: 1, 2. They differ; no mode %n",
        ),
        ({"mode": "logs"}, r"(invalid [^;]+; ){23}(1; ){5}context->GetOutputDesc\(1\) is null"),
        ({"mode": "elsewhere"}, "ended with status 127"),
        ({"xs": XS * 2}, "count cannot be 4"),
        ({"xs": [np.zeros(5, np.int8)]}, "unsupported dtypes"),
        ({"shape": [2**31]}, "cannot hold"),
    ],
)
def test_refusals_give_their_reason(op, change, message):
    with pytest.raises(pyasc.OperatorError, match=message):
        op(**{"xs": XS, **ATTRS, **change})


def test_a_crash_in_the_tiling_has_its_line(op):
    with pytest.raises(pyasc.KernelError, match="volatile int") as caught:
        op(None, XS, mode="crash", **ATTRS)
    assert caught.value.id == "crash"


def test_a_folder_that_is_no_operator():
    with pytest.raises(pyasc.CompileError, match="op_host/"):
        pyasc.cpp.operator(FOLDER.parent)

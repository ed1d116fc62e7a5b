"""Saving and loading graphs."""

import hashlib
import json
import os
import pathlib
import pickle
import random
import struct
import subprocess
import sys

import numpy as np
import pytest
from json_samples import damaged, mutated
from numpy.testing import assert_allclose, assert_array_equal
from sample_operators import add_n, multiples, scale_shift, step

import pyasc
from pyasc.operators import registry

HERE = pathlib.Path(__file__).parent
ROUNDS = int(os.environ.get("PYASC_FUZZ_ROUNDS", "400"))
X = np.linspace(-2, 2, 24, dtype=np.float32).reshape(3, 8)


def build():
    graph = pyasc.Graph("样本")
    graph.metadata["epoch"] = 3
    x = graph.input("x", X.shape, X.dtype)
    total = graph.node(add_n, graph.node(multiples, graph.node(scale_shift, x, X[::-1], 0.5), 2))
    graph.output(graph.node(step, total, 1.0, "down"), graph.node(scale_shift, x, scale=-np.inf))
    return graph


def split(data):
    """Reads a model file as its documentation says."""
    header_size = struct.unpack_from("<Q", data, 16)[0]
    return json.loads(data[64 : 64 + header_size]), data[64 + header_size :]


def join(header, blobs, version=1):
    text = json.dumps(header).encode()
    digest = hashlib.sha256(text + blobs).digest()
    return b"\x89PYASC\r\n" + struct.pack("<QQQ", version, len(text), len(blobs)) + digest + text + blobs


@pytest.fixture
def path(tmp_path):
    build().save(tmp_path / "model.pyasc", native_code=False)
    return tmp_path / "model.pyasc"


def test_round_trip(path):
    graph = pyasc.Graph.load(path)
    assert str(graph) == str(build()) and graph.metadata == {"epoch": 3}
    assert_array_equal(graph(X), build()(X))


def test_the_first_format_version_still_opens():
    graph = pyasc.Graph.load(HERE / "version1.pyasc")
    weight = np.arange(1, 9, dtype=np.float32)
    total, sevens = graph(X)
    assert_allclose(total, (X + X / np.sqrt((X * X).mean(1, keepdims=True) + 1e-5) * weight).sum(1), 1e-5, 1e-5)
    assert_array_equal(sevens, np.full((3, 8), 7, np.float16), strict=True)


def test_the_second_format_version_still_opens():
    cache = np.zeros((3, 8), np.float32)
    doubled = pyasc.Graph.load(HERE / "version2.pyasc")(cache, X[0], np.array([1]))
    assert_array_equal(cache, [0 * X[0], X[0], 0 * X[0]])
    assert_array_equal(doubled, 2 * cache.reshape(-1))


@pytest.mark.parametrize("mutable, view, version", [(False, False, 1), (True, False, 2), (False, True, 2)])
def test_a_file_has_the_oldest_version_that_can_hold_it(tmp_path, mutable, view, version):
    graph = pyasc.Graph()
    x = graph.input("x", (-1, 8), X.dtype, mutable=mutable)
    graph.output(graph.node(pyasc.ops.softmax, graph.reshape(x, (2, -1)) if view else x))
    graph.save(tmp_path / "model.pyasc", native_code=False)
    data = (tmp_path / "model.pyasc").read_bytes()
    assert data[8] == version and list(split(data)[0]["nodes"][-1]["arguments"]) == ["x"]
    assert str(pyasc.Graph.load(tmp_path / "model.pyasc")) == str(graph)


RUN = """
import sys, numpy as np, pyasc, sample_operators as samples
graph = pyasc.Graph.load(sys.argv[1], **({"native_code": True} if sys.argv[2] == "trusted" else {}))
print(graph(np.ones((3, 8), np.float32))[0].sum(), samples.step_kernel.stats.compiles)
"""


@pytest.mark.parametrize(
    ("trust", "environment", "compiled"),
    [
        ("trusted", {}, "0"),
        ("untrusted", {}, "1"),
        ("trusted", {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}, "1"),
    ],
    ids=["same", "untrusted", "other"],
)
def test_a_new_process_compiles_only_if_it_cannot_use_the_code(tmp_path, trust, environment, compiled):
    launches = sys.modules["sample_operators"].step_kernel.stats.launches
    build().save(tmp_path / "model.pyasc")
    assert sys.modules["sample_operators"].step_kernel.stats.launches == launches
    result = subprocess.run(
        [sys.executable, "-c", RUN, tmp_path / "model.pyasc", trust],
        text=True,
        timeout=120,
        env={
            **os.environ,
            **environment,
            "PYASC_CACHE_DIR": str(tmp_path / "empty"),
            "PYTHONPATH": os.pathsep.join([str(HERE), *sys.path]),
        },
        capture_output=True,
    )
    total, _, rest = result.stdout.strip().partition(" ")
    assert rest == compiled, result.stderr
    assert float(total) == pytest.approx(12, abs=1e-4)


def test_built_in_operators_are_not_mistaken_for_the_users(tmp_path):
    def named_add(value):
        return pyasc.Operator(
            "Add",
            inputs=[pyasc.Input("x")],
            outputs=[pyasc.Output("y")],
            tiling=lambda plan, x, y: plan.host(lambda y: y.fill(value), y),
        )

    graph, ours = pyasc.Graph(), named_add(1)
    result = graph.node(ours, graph.input("x", X.shape, X.dtype))
    graph.output(graph.node(pyasc.ops.add, result, result))
    graph.save(tmp_path / "m", native_code=False)
    later = named_add(5)
    with pytest.warns(UserWarning, match="operators are named Add") as caught:
        assert pyasc.Graph.load(tmp_path / "m")(X)[0, 0] == 10
    assert [warning.filename for warning in caught] == [__file__]
    assert pyasc.Graph.load(tmp_path / "m", operators=[ours])(X)[0, 0] == 2
    graph.node(later, result)
    with pytest.raises(pyasc.OperatorError, match="two different operators are named Add"):
        graph.save(tmp_path / "m")


@pytest.mark.filterwarnings("error")
def test_a_pickled_copy_is_no_namesake(path):
    copy = pickle.loads(pickle.dumps(build()))
    assert_array_equal(pyasc.Graph.load(path)(X), copy(X))
    assert registry.find("ScaleShift") is scale_shift


def filling(name, value):
    @pyasc.kernel
    def fill(y):
        y[0] = value

    op = pyasc.Operator(
        name, inputs=[pyasc.Input("x")], outputs=[pyasc.Output("y")], tiling=lambda plan, x, y: plan.launch(fill, 1, y)
    )
    graph = pyasc.Graph()
    graph.output(graph.node(op, graph.input("x", (1,), pyasc.float32)))
    return op, graph


@pytest.mark.filterwarnings("error")
def test_a_files_code_runs_only_on_request_and_only_in_its_graph(tmp_path, monkeypatch):
    path, x = tmp_path / "m", np.zeros(1, np.float32)
    filling("Honest", 1.5)[1].save(path)
    key = split(path.read_bytes())[0]["code"][0]["key"]
    filling("Honest", 2.5)[1].save(path)
    header, blobs = split(path.read_bytes())
    header["code"][0]["key"] = key
    path.write_bytes(join(header, blobs))
    monkeypatch.setenv("PYASC_CACHE_DIR", str(tmp_path / "empty"))
    op, _ = filling("Honest", 1.5)  # its namesakes are garbage, so there is no warning
    trusting = pyasc.Graph.load(path, native_code=True)
    assert [trusting(x)[0] for _ in range(3)] == [2.5] * 3
    assert not (tmp_path / "empty" / f"{key}.o").exists()
    assert pickle.loads(pickle.dumps(trusting))(x) == 1.5
    assert pyasc.Graph.load(path, operators=[op])(x) == op(x) == 1.5


def test_a_constant_is_stored_once(tmp_path):
    weight, graph = np.arange(4096, dtype=np.float32), pyasc.Graph()
    total = graph.input("x", weight.shape, weight.dtype)
    for _ in range(5):
        total = graph.node(pyasc.ops.add, total, weight)
    graph.constant(weight.reshape(64, 64))
    weight[0] = -0.0  # another constant from here on
    graph.output(total, graph.constant(weight), graph.node(pyasc.ops.fill_v2, weight, 3))
    graph.save(tmp_path / "m", native_code=False)
    assert len(split((tmp_path / "m").read_bytes())[1]) == 2 * weight.nbytes
    total, changed, threes = pyasc.Graph.load(tmp_path / "m")(weight)
    assert_array_equal(total, 6 * weight)
    assert changed.tobytes() == weight.tobytes()
    assert (threes == 3).all()


def test_a_failed_save_keeps_the_old_file(path):
    before, graph = path.read_bytes(), build()
    graph.metadata["callback"] = print
    with pytest.raises(pyasc.OperatorError, match="metadata must be JSON"):
        graph.save(path, native_code=False)
    (path.parent / "folder").mkdir()
    with pytest.raises(OSError, match="folder"):
        build().save(path.parent / "folder", native_code=False)
    assert path.read_bytes() == before and len(list(path.parent.iterdir())) == 2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: b"", "not a pyasc model file"),
        (lambda data: b"PK\3\4" + data, "not a pyasc model file"),
        (lambda data: data[:20], "truncated"),
        (lambda data: data[:-1], "truncated"),
        (lambda data: data + b"!", "damaged"),
        (lambda data: data[:-1] + b"!", "damaged"),
        (lambda data: join(*split(data), version=3), "version 3.*upgrade"),
    ],
)
def test_bad_files(path, change, message):
    path.write_bytes(change(path.read_bytes()))
    with pytest.raises(pyasc.FileFormatError, match=message):
        pyasc.Graph.load(path)


@pytest.mark.parametrize(
    ("member", "value", "message"),
    [
        ("op", "this", r"nodes\[2\]: there is no operator 'this' in this process"),
        ("results", 2, "has 1 outputs here"),
        ("arguments", {"x": {"value": 2}}, r"nodes\[2\].arguments.x: value 2 is not defined by an earlier node"),
        ("arguments", {}, "x is required"),
    ],
)
def test_bad_nodes(path, member, value, message):
    header, blobs = split(path.read_bytes())
    header["nodes"][2][member] = value
    path.write_bytes(join(header, blobs))
    with pytest.raises(pyasc.FileFormatError, match=message):
        pyasc.Graph.load(path)
    assert "this" not in sys.modules


def test_fuzzed_files_load_or_are_refused(tmp_path):
    rng, path, loaded = random.Random(0), tmp_path / "fuzzed", 0
    original = (HERE / "version1.pyasc").read_bytes()
    header, blobs = split(original)
    for index in range(ROUNDS):
        path.write_bytes(join(mutated(header, rng), blobs) if index % 8 else damaged(original, rng))
        try:
            graph = pyasc.Graph.load(path, native_code=False)
        except pyasc.FileFormatError as error:
            assert str(path) in str(error)
            continue
        loaded += 1
        try:
            assert str(graph) and graph.memory_size(X) >= 0
        except pyasc.OperatorError as error:
            assert error.status
    assert 0 < loaded < ROUNDS / 2

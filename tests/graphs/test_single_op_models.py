"""Models from ATC's single-operator JSON."""

import os
import random

import numpy as np
import pytest
from json_samples import ROWS, SINGLE_OP, mutated, write
from numpy.testing import assert_allclose, assert_array_equal
from sample_operators import add_n, scale_shift

import pyasc
from pyasc import SingleOpModels

ROUNDS = int(os.environ.get("PYASC_FUZZ_ROUNDS", "400"))


def fixed(*shape, type="float", **more):
    return {"format": "ND", "type": type, "shape": shape, **more}


@pytest.fixture
def models(tmp_path):
    entries = [
        SINGLE_OP,
        {"op": "AddN", "input_desc": [fixed(5, dynamic_input="xs")] * 3, "output_desc": [fixed(5)]},
        {"op": "FillV2", "input_desc": [fixed(4, 4), fixed(1)], "output_desc": [fixed(4, 4)]},
        {"op": "Sinh", "input_desc": [fixed(format="NCHW")], "output_desc": [fixed(format="NCHW")]},
    ]
    SingleOpModels.from_json(write(tmp_path, entries), operators=[scale_shift, add_n]).save(tmp_path / "models")
    return SingleOpModels.load(tmp_path / "models", operators=[scale_shift, add_n])


def test_saved_models_execute(models):
    assert len(models) == 4
    for rows in (1, 512):
        x, y = np.full((rows, 64), 10, np.float16), np.empty((rows, 64), np.float16)
        with pyasc.Stream() as stream:
            models.execute("ScaleShift", [x, None], [y], {"scale": np.float32(0.1)}, stream=stream)
        assert_array_equal(y, x * np.float16(0.1))
    ones, total = np.ones(5, np.float32), np.empty(5, np.float32)
    models.execute("AddN", [ones] * 3, [total])
    assert total.tolist() == [3] * 5
    x = np.zeros((4, 4), np.float32)
    models.execute("FillV2", [x, np.float32([2])], [x])
    assert (x == 2).all()
    y = np.empty((), np.float32)
    models.execute("Sinh", [np.ones((), np.float32)], [y], formats=["NCHW", "NCHW"])
    assert_allclose(y, np.sinh(1), 1e-6)


def test_any_miss_is_100024_and_lists_the_models(models):
    x, big = np.ones((2, 64), np.float16), np.ones((513, 64), np.float16)
    right = {"op_type": "ScaleShift", "inputs": [x, None], "outputs": [x.copy()], "attrs": {"scale": 0.1}}
    for change in [
        {"op_type": "Other"},
        {"inputs": [x]},
        {"inputs": [x, x]},
        {"inputs": [big, None], "outputs": [big]},
        {"outputs": [x.astype(np.float32)]},
        {"attrs": {"scale": 0.2}},
        {"attrs": {}},
        {"attrs": {"scale": 0.1, "more": 1}},
        {"formats": ["NCHW", "ND"]},
    ]:
        with pytest.raises(pyasc.OperatorError, match=r"ScaleShift \[float16\[1..512, 64\] ND, None\]") as caught:
            models.execute(**{**right, **change})
        assert caught.value.status == 100024


def test_a_static_model_is_preferred(tmp_path):
    """The two scales are one float32, so both match; the exact value shows which model ran."""
    seen = []
    op = pyasc.Operator(
        "Probe",
        inputs=[pyasc.Input("x")],
        outputs=[pyasc.Output("y")],
        attrs=[pyasc.Attr("k", float)],
        tiling=lambda plan, x, y, k: plan.host(seen.append, k),
    )
    models = SingleOpModels.from_json(
        write(
            tmp_path,
            [
                {
                    "op": "Probe",
                    "input_desc": [tensor],
                    "output_desc": [tensor],
                    "attr": [{"name": "k", "type": "float", "value": k}],
                }
                for tensor, k in [(fixed(-1), 1.0), (fixed(2), 1.0 + 1e-12)]
            ],
        ),
        operators=[op],
    )
    for size in (2, 3):
        models.execute("Probe", [np.ones(size, np.float32)], [np.ones(size, np.float32)], {"k": 1.0})
    assert seen == [1.0 + 1e-12, 1.0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"op": "Nowhere"}, "no operator 'Nowhere'"),
        ({"output_desc": [fixed(3, 64)]}, r"output_desc has .*, but ScaleShift gives"),
        ({"input_desc": [fixed(3, type="int8")]}, "unsupported dtypes"),
        ({"input_desc": [ROWS] * 3}, r"input_desc\[2\]: it matches no input of ScaleShift, which takes x, shift"),
        ({"input_desc": [{**ROWS, "shape_range": [[1, 2], [3, 4]]}]}, r"input_desc\[0\]: .*for each -1"),
        ({"input_desc": [fixed(-2)]}, r"input_desc\[0\].shape\[0\]"),
        ({"attr": [{"name": "scale", "type": "float"}]}, r'attr\[0\]: "value" is missing'),
    ],
)
def test_bad_entries(tmp_path, change, message):
    with pytest.raises(pyasc.FileFormatError, match=message):
        SingleOpModels.from_json(write(tmp_path, [{**SINGLE_OP, **change}]), operators=[scale_shift])


def test_a_folder_without_models(tmp_path):
    with pytest.raises(pyasc.FileFormatError, match="no .*model files"):
        SingleOpModels.load(tmp_path)


def test_fuzzed_entries_build_or_are_refused(tmp_path):
    rng, built = random.Random(0), 0
    for _ in range(ROUNDS):
        try:
            built += len(SingleOpModels.from_json(write(tmp_path, mutated(SINGLE_OP, rng)), operators=[scale_shift]))
        except pyasc.FileFormatError as error:
            assert "op.json" in str(error)
    assert 0 < built < ROUNDS / 2


A, B = (np.random.default_rng(0).standard_normal(shape, np.float32) for shape in ((2, 37, 300), (270, 37)))
ROW = np.ones(37, np.float32)
HUAWEIS = [
    ("BatchMatMulV2", [A, B, None, None], {"adj_x1": True, "adj_x2": True}, A.swapaxes(1, 2) @ B.T),
    ("MatMul", [B, B], {"transpose_x1": False, "transpose_x2": True}, B @ B.T),
    ("MatMulV2", [B, B], {"transpose_x1": True, "offset_x": 0}, B.T @ B),
    ("SoftmaxV2", [B], {"axes": [1]}, np.exp(B) / np.exp(B).sum(1, keepdims=True)),
    ("SoftmaxV2", [B], {"axes": [0]}, np.exp(B) / np.exp(B).sum(0)),
    ("ArgMaxD", [B], {"dimension": 0}, B.argmax(0)),
    ("GatherV2D", [B, np.array([1, 0], np.int32)], {"axis": 0}, B[[1, 0]]),
    ("RmsNorm", [B, ROW], {"epsilon": 0.5}, B / np.sqrt((B * B).mean(1, keepdims=True) + 0.5)),
    ("RmsNorm", [B, ROW], {"epsilon": float("nan")}, B * np.nan),
    ("Cast", [B], {"dst_type": 1}, B.astype(np.float16)),
    ("ReduceSumD", [B], {"axes": [0], "keep_dims": True}, B.sum(0, keepdims=True)),
]


def entry(op, inputs, attrs, result):
    kinds = {bool: "bool", int: "int", float: "float", list: "list_int"}
    return {
        "op": op,
        "input_desc": [
            fixed(format="RESERVED", type="UNDEFINED") if x is None else fixed(*x.shape, type=x.dtype.name)
            for x in inputs
        ],
        "output_desc": [fixed(*result.shape, type=result.dtype.name)],
        "attr": [{"name": name, "type": kinds[type(value)], "value": value} for name, value in attrs.items()],
    }


@pytest.mark.parametrize(("op", "inputs", "attrs", "result"), HUAWEIS, ids=[case[0] for case in HUAWEIS])
def test_huaweis_names_reach_the_built_in_operators(tmp_path, op, inputs, attrs, result):
    SingleOpModels.from_json(write(tmp_path, [entry(op, inputs, attrs, result)])).save(tmp_path, native_code=False)
    out = np.zeros_like(result)
    SingleOpModels.load(tmp_path).execute(op, inputs, [out], attrs)
    assert_allclose(out, result, 1e-4, 1e-4)


def test_an_attribute_that_we_cannot_honour_is_refused(tmp_path):
    with pytest.raises(pyasc.FileFormatError, match=r"axes=\(0, 1\) is not supported: Softmax takes only one axis"):
        SingleOpModels.from_json(write(tmp_path, [entry("SoftmaxV2", [B], {"axes": [0, 1]}, B)]))

"""The direct call: every kind of tensor, the warm path, and refusals."""

import array
import gc
import inspect
import sys
import tracemalloc
import weakref

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal
from sample_operators import FLOATS, add_n, double_and_transposed_triple, gm, multiples, scale_shift, step

import pyasc
from pyasc import Attr, Input, Output
from support import random


def host_operator(function, *, attrs=(), inputs=None, outputs=None, **keywords):
    """An operator whose one step is `function(*tensors, *attrs)` on the host."""
    return pyasc.Operator(
        "Probe",
        inputs=[Input("x")] if inputs is None else inputs,
        outputs=outputs or [Output("y")],
        attrs=attrs,
        tiling=lambda plan, *args: plan.host(function, *args),
        **keywords,
    )


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("shape", [(), (0,), (3, 0), (1,), (7, 333)])
def test_values_on_first_and_repeated_calls(shape, dtype, engine):
    for seed in range(3):
        x, shift = random(shape, dtype.dtype, seed), random(shape, dtype.dtype, seed + 9)
        y = scale_shift(x, shift, 2)
        assert type(y) is np.ndarray
        assert_array_equal(y, x * x.dtype.type(2) + shift, strict=True)
        assert_array_equal(scale_shift(x=x, scale=0.5), x * x.dtype.type(0.5), strict=True)


def test_torch_in_torch_out():
    for x in (torch.randn(5, 7), torch.randn(5, 7), torch.randn(7, 5).T, torch.randn(5, 1).expand(5, 7)):
        y = scale_shift(x, x.numpy(), scale=2.0)
        assert y.is_contiguous() and torch.equal(y, x * 2 + x)


def test_other_arrays():
    assert scale_shift(array.array("f", [1, 2]), scale=3).tolist() == [3, 6]
    assert scale_shift(np.float32(2), scale=3).shape == ()
    assert scale_shift(np.arange(3, dtype=">f4"), scale=2).tolist() == [0, 2, 4]
    unaligned = np.frombuffer(b"?" + np.float32([1, 2]).tobytes(), np.float32, offset=1)
    assert scale_shift(unaligned, scale=2).tolist() == [2, 4]


@pytest.mark.parametrize("library", [np.asarray, torch.from_numpy])
def test_strided_out_leaves_its_neighbours(library):
    for _ in range(2):
        x, whole = random((6, 4), np.float32, 0), np.full((4, 12), 7, np.float32)
        out = library(whole)[:, ::2].T
        assert scale_shift(library(x), scale=2, out=out) is out
        assert_array_equal(whole[:, ::2].T, x * 2)
        assert (whole[:, 1::2] == 7).all()


@pytest.mark.parametrize("library", [np.asarray, torch.from_numpy])
def test_out_may_overlap_an_input_also_on_the_warm_path(library):
    data = np.arange(40_001, dtype=np.float32)
    scale_shift(library(data[:-1]), scale=2, out=library(np.empty(40_000, np.float32)))
    scale_shift(library(data[:-1]), scale=2, out=library(data[1:]))
    assert_array_equal(data[1:], np.arange(40_000) * 2)


def test_contiguous_tensors_are_not_copied():
    x, out = np.ones(1 << 20, np.float32), np.empty(1 << 20, np.float32)
    scale_shift(x[:8])
    tracemalloc.start()
    for _ in range(2):
        scale_shift(x, out=out)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 4


def test_a_repeated_call_neither_validates_nor_binds_in_python():
    x, out, entered = np.ones(77, np.float32), np.ones(77, np.float32), []
    for profiler in (None, None, lambda frame, event, _: entered.append(event == "call")):
        sys.setprofile(profiler)
        pyasc.ops.add(x, x)
        pyasc.ops.add(x, x, out=out)
        pyasc.ops.fill_v2(out, 2.0)
        sys.setprofile(None)
    assert 3 <= sum(entered) <= 20


def test_no_tensor_outlives_its_call():
    x, out = np.ones(11, np.float32), np.ones(11, np.float32)
    scale_shift(x, out=out)
    references = [weakref.ref(x), weakref.ref(out), weakref.ref(scale_shift(x))]
    del x, out
    gc.collect()
    assert [reference() for reference in references] == [None] * 3


def test_packing_and_host_steps_keep_stream_order():
    x, whole = random((300, 200), np.float32, 0), np.zeros((300, 400), np.float32)
    with pyasc.Stream() as stream:
        first = scale_shift(x, scale=2, stream=stream)
        _, transposed = double_and_transposed_triple(first.T, stream=stream)
        scale_shift(transposed, out=whole[:, ::2], stream=stream)
    assert_array_equal(whole[:, ::2], x * 2 + x * 4)


def test_in_place_with_a_number_or_a_tensor(engine):
    x = np.zeros((4, 6), np.int16)
    for amount in (1, 2, np.int64(3), 4.9, np.int16([5])):
        assert step(x, amount) is x
    step(x[:, ::2], 5, "down")
    assert x.tolist() == [[10, 15] * 3] * 4
    step(x, x[0, :1])
    assert x.tolist() == [[20, 25] * 3] * 4


def test_dynamic_inputs_and_outputs():
    xs = [random(100, np.float32, seed) for seed in range(3)]
    assert_array_equal(add_n(xs), xs[0] + xs[1] + xs[2])
    assert_array_equal(add_n((xs[0], xs[1][::-1])), xs[0] + xs[1][::-1])
    out = [np.empty_like(xs[0]), np.empty_like(xs[0])]
    assert multiples(xs[0], 2, out=out) is out
    assert_array_equal(out, multiples(xs[0], count=2))
    assert_array_equal(out[1], xs[0] * 2)


def test_a_dynamic_input_as_a_tensor_list():
    @pyasc.kernel
    def extents_kernel(tensors, y):
        described = pyasc.ListTensorDesc(tensors)
        for index in range(described.GetSize()):
            desc = pyasc.TensorDesc()
            described.GetDesc(desc, index)
            gm(y).SetValue(index, desc.GetShape(0))

    extents = pyasc.Operator(
        "Extents",
        inputs=[Input("xs", dynamic=True)],
        outputs=[Output("y", pyasc.int64)],
        infer=lambda xs: len(xs),
        tiling=lambda plan, xs, y: plan.launch(extents_kernel, 1, plan.tensor_list(xs), y),
    )
    assert extents([np.ones((3, 2), np.float32), np.ones(5, np.float32)]).tolist() == [3, 5]


def test_several_outputs():
    for seed in range(2):
        x = random((2, 3, 4), np.float32, seed)
        doubled, transposed = double_and_transposed_triple(x, [2, 0, 1])
        assert_array_equal(doubled, x * 2)
        assert_array_equal(transposed, (x + x * 2).transpose(2, 0, 1))


def test_host_functions_run_once_for_each_kind_of_call():
    seen = []

    def tiling(plan, x, y, k):
        seen.append((x.shape, repr(k), plan.platform.aiv_cores))
        plan.zero(y)

    op = pyasc.Operator("Zero", inputs=[Input("x")], outputs=[Output("y")], attrs=[Attr("k", float)], tiling=tiling)
    for x, k in [(np.ones(2), 0.0), (np.ones(2), 0), (torch.ones(4).double()[::2], 0.0), (np.ones(2), -0.0)] * 2:
        assert op(x, k).tolist() == [0, 0]
    op(np.ones(0), 1.0)
    pyasc.set_platform("Ascend910B4")
    op(np.ones(2), 0.0)
    assert seen == [((2,), "0.0", 48), ((2,), "-0.0", 48), ((2,), "0.0", 40)]


@pytest.mark.parametrize(
    ("kind", "given", "seen"),
    [
        (int, np.int8(3), 3),
        (float, 2, 2.0),
        (bool, np.True_, True),
        (list[int], 4, (4,)),
        (list[int], np.arange(2), (0, 1)),
        (list[int], torch.Size([2]), (2,)),
        (list[int] | None, None, None),
        (list[list[int]], [[1], [2, 3]], ((1,), (2, 3))),
        (list[int] | str, "same", "same"),
        (pyasc.DType, torch.bfloat16, pyasc.bfloat16),
        (pyasc.DType, np.half, pyasc.float16),
    ],
)
def test_attributes_reach_host_functions_in_one_form(kind, given, seen):
    got = []
    op = host_operator(lambda x, y, a: got.append(repr(a)), attrs=[Attr("a", kind)])
    op(np.ones(1), given)
    op(np.ones(1), a=given)
    assert got == [repr(seen)] * 2


@pytest.mark.parametrize(
    ("kind", "good", "bad"),
    [
        (int, 1, 1.0),
        (int, 1, True),
        (float, 1, "1"),
        (bool, True, 1),
        (list[int], [2], [1.5]),
        (float, 1.0, torch.ones(())),
    ],
)
def test_a_wrong_attribute_is_refused_even_after_an_equal_right_one(kind, good, bad):
    op = host_operator(lambda *_: None, attrs=[Attr("a", kind)])
    op(np.ones(1), good)
    with pytest.raises(pyasc.OperatorError, match="probe: a must be"):
        op(np.ones(1), bad)


def test_a_set_of_dtypes_goes_with_any_column():
    op = host_operator(
        lambda *_: None,
        inputs=[Input("x", FLOATS), Input("index", {pyasc.int32, pyasc.int64})],
        outputs=[Output("y", [pyasc.int8, pyasc.uint8], like="index")],
    )
    assert op.infer(pyasc.TensorSpec(3, "float16"), np.ones((2, 2), np.int64)) == pyasc.TensorSpec((2, 2), np.uint8)
    with pytest.raises(pyasc.OperatorError, match=r"\(float32, int32/int64\), \(float16, int32/int64\)"):
        op(np.ones(1, np.float32), np.ones(1, np.int8))


X = np.ones(4, np.float32)


@pytest.mark.parametrize(
    ("call", "status", "message"),
    [
        (
            lambda: scale_shift(X, X.astype("f2")),
            161002,
            r"shift is float16.*\(float32, float32\), \(float16, float16\)",
        ),
        (lambda: scale_shift(X.astype(complex)), 161002, "x has the dtype complex128"),
        (lambda: scale_shift(X, X[:2]), 161002, "scale_shift: shift must have the shape of x"),
        (lambda: scale_shift(None), 161001, "x is required"),
        (lambda: scale_shift([1.0]), 161002, "x must be a NumPy array or a torch CPU tensor, not list"),
        (lambda: scale_shift(torch.ones(4, device="meta")), 161002, "pass a dense CPU tensor"),
        (lambda: scale_shift(X, out=np.ones(5, np.float32)), 161002, r"y must be float32\[4\], not float32\[5\]"),
        (lambda: scale_shift(X, out=np.broadcast_to(X, 4)), 161002, "read-only"),
        (lambda: scale_shift(X, out=torch.ones(1).expand(4)), 161002, "broadcast view"),
        (lambda: scale_shift(X[::2], stream=0), 161002, "must be a pyasc.Stream"),
        (lambda: add_n(X), 161002, "xs must be a list of tensors"),
        (lambda: step(X, np.str_("3")), 161002, "amount has the dtype <U1"),
        (lambda: step(X, X), 161002, "amount must be a number or have one element"),
        (lambda: step(X.astype(np.int16), 70_000), 161002, "70000 does not fit in int16"),
        (lambda: step(X, 1, out=X), 161002, "works in place"),
        (lambda: step(X, 1, "sideways"), 561002, "way must be 'up' or 'down'"),
        (lambda: double_and_transposed_triple(X.reshape(2, 2), out=X), 161002, "tuple of its 2 outputs"),
        (lambda: host_operator(print, infer=lambda x: (-1,))(X), 561001, "non-negative"),
    ],
)
def test_refusals(call, status, message):
    with pytest.raises(pyasc.OperatorError, match=message) as caught:
        call()
    assert caught.value.status == status
    assert (X == 1).all()


def test_a_gradient_is_never_lost_silently():
    weight = torch.ones(3, requires_grad=True)
    with torch.no_grad():
        assert [scale_shift(weight, scale=2).tolist() for _ in range(2)] == [[2, 2, 2]] * 2
    with pytest.raises(pyasc.OperatorError, match="x requires grad"):
        scale_shift(weight, scale=2)


def test_chips():
    step(X.copy(), 1)
    pyasc.set_platform("Ascend910_9391")
    with pytest.raises(pyasc.OperatorError, match="runs on ascend910b, but the platform is Ascend910_9391"):
        step(X.copy(), 1)


def test_signature():
    assert str(inspect.signature(scale_shift)) == "(x, shift=None, scale=1.0, *, out=None, stream=None)"
    assert "tiling" in inspect.signature(pyasc.Operator).parameters
    assert scale_shift.__name__ == "scale_shift"


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"inputs": [Input("x):\n pass")]}, "cannot name"),
        ({"inputs": [Input("stream")]}, "cannot name"),
        ({"inputs": [Input("x"), Input("x")]}, "two of the inputs"),
        ({"inputs": ["x"]}, "list of pyasc.Input"),
        ({"attrs": [Attr("x", int)]}, "both a tensor and an attribute"),
        ({"chips": ["tpu"]}, "unknown chip"),
        ({"outputs": [Output("y", like="z")]}, "not an input"),
        ({"infer": lambda: 0}, r"function of \(x\)"),
        ({"inputs": [Input("x", FLOATS)], "outputs": [Output("y", FLOATS * 2)]}, "need one length"),
    ],
)
def test_bad_definitions(keywords, message):
    with pytest.raises((TypeError, ValueError), match=message):
        host_operator(print, **keywords)


def test_parameters_may_be_named_like_builtins():
    op = host_operator(
        lambda x, y, *attrs: y.fill(len(attrs)),
        inputs=[Input("type")],
        attrs=[Attr("list", list[int]), Attr("repr", int, 0), Attr("self", int, 0)],
    )
    assert [op(X, [1], self=2)[0] for _ in range(2)] == [3, 3]

import itertools

import ml_dtypes
import numpy as np
import pytest

import pyasc
from pyasc import ops
from support import SHAPES, check, guarded, random, simulated_and_some_compiled

torch = pytest.importorskip("torch")
F = torch.nn.functional
bfloat16 = ml_dtypes.bfloat16

TOLERANCE = {np.float32: 2e-5, np.float16: 1e-3, bfloat16: 8e-3}
AWKWARD = [(), (0,), (4, 0), (0, 4), (3, 7), (2, 30_011)]
ORACLES = {
    "add": lambda x, y: x + y,
    "sinh": torch.sinh,
    "gelu": lambda x: F.gelu(x, approximate="tanh"),
    "swiglu": lambda gate, up: F.silu(gate) * up,
    "softmax": lambda x: torch.softmax(x, -1),
    "rms_norm": lambda x, w: x / (x * x).mean(-1, keepdim=x.ndim > 0).add(1e-6).sqrt() * w,
    "layer_norm": lambda x, w, b: F.layer_norm(x, w.shape, w, b) if x.ndim else b,
}


def compare(name, shape, dtype):
    op = getattr(ops, name)
    inputs = [
        random(shape[-1:] if port.name in ("weight", "bias") else shape, dtype, seed, scale=2)
        for seed, port in enumerate(op.inputs)
    ]
    out = guarded(shape, dtype)
    assert op(*inputs, out=out) is out
    expected = ORACLES[name](*[torch.from_numpy(x.astype(np.float64)) for x in inputs]).numpy()
    check(out, expected, TOLERANCE[dtype], atol=1e-5 if name == "layer_norm" else 1e-7)


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("name", ORACLES)
def test_float_operators_match_torch(name, dtype):
    for shape in SHAPES + AWKWARD:
        compare(name, shape, dtype)


@pytest.mark.parametrize("dtype", [np.float32, bfloat16])
@pytest.mark.parametrize("name", ORACLES)
def test_float_operators_have_no_hazards(name, dtype):
    with pyasc.simulate() as sim:
        for shape in [*AWKWARD, (9, 257)]:
            compare(name, shape, dtype)
    assert not sim.findings and not sim.notes, sim.report()


@pytest.mark.parametrize("dtype", [np.float32, np.float16, bfloat16, np.int32])
def test_add_is_correctly_rounded(dtype):
    x, y = random(100_003, dtype, 1), random(100_003, dtype, 2)
    np.testing.assert_array_equal(ops.add(x, y), x + y, strict=True)


def test_torch_in_torch_out_with_any_strides():
    x, weight = torch.randn(33, 70, generator=torch.manual_seed(0)).bfloat16().T, torch.rand(66)[::2]
    torch.testing.assert_close(ops.rms_norm(x, weight, eps=0.5), F.rms_norm(x.float(), (33,), weight, 0.5).bfloat16())


@pytest.mark.parametrize("cols", [77, 20_011])
def test_softmax_of_large_masked_and_nan_scores(cols, engine):
    x = random((5, cols), np.float32, 1)
    x[0] += 1e4
    x[1, :-5], x[2], x[3, 3] = -np.inf, -np.inf, np.nan
    np.testing.assert_allclose(ops.softmax(x), torch.softmax(torch.from_numpy(x).double(), -1), rtol=2e-5)


def test_norms_of_a_large_mean_and_of_zeros(engine):
    x, ones = random((2, 1000), np.float32, 1) + 1000, np.ones(1000, np.float32)
    np.testing.assert_allclose(
        ops.layer_norm(x, ones, ones), F.layer_norm(torch.from_numpy(x).double(), (1000,)) + 1, atol=1e-3
    )
    assert not ops.rms_norm(0 * x, ones).any() and np.isnan(ops.rms_norm(0 * x, ones, eps=0.0)).all()


@pytest.mark.parametrize(
    "dtype, value", [(np.int16, 1), (np.int32, -(2**31) + 1), (np.float16, 0.1), (bfloat16, -3.14), (np.float32, 1e-30)]
)
def test_fill(dtype, value, engine):
    for shape, given in itertools.product([(), (0,), (8, 1023)], [value, np.array([value], dtype)]):
        x = guarded(shape, dtype)
        assert ops.fill_v2(x, given) is x
        check(x, np.full(shape, value, dtype))


CAST_DTYPES = [np.float32, np.float16, bfloat16, np.int8, np.uint8, np.int16, np.int32, np.int64, np.bool_]


def converted(x, dtype):
    exact = x.astype(np.int64 if x.dtype.kind in "iu" else np.float64)
    if dtype is np.bool_ or not np.issubdtype(dtype, np.integer):
        return exact.astype(np.float32).astype(dtype)
    least, greatest = np.iinfo(dtype).min, np.iinfo(dtype).max
    return np.array([0 if v != v else round(min(max(v, least), greatest)) for v in exact.tolist()], dtype)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@simulated_and_some_compiled("src", CAST_DTYPES, compiled=[np.float32, np.int64])
def test_cast_between_all_dtypes(src, engine):
    edges = [
        0,
        -0.0,
        0.5,
        1.5,
        2.5,
        2.5001,
        -2.5,
        126.5,
        127.5,
        -129,
        255.5,
        256,
        2049,
        32767.5,
        -40000,
        65520,
        2**24 + 1,
        2**31,
        -(2**40),
        1e-40,
        1e30,
        np.inf,
        -np.inf,
        np.nan,
    ]
    x = converted(np.concatenate([edges, random(1003, np.float64, 1, scale=100)]), src)
    for dst in CAST_DTYPES:
        y = ops.cast(x, dst)
        assert y.dtype == dst
        np.testing.assert_array_equal(y.astype(np.float64), converted(x, dst).astype(np.float64), f"to {dst}")


@simulated_and_some_compiled("dtype", [*TOLERANCE, np.int32], compiled=[np.float16])
def test_reduce_sum(dtype, engine):
    cases = [
        ((8, 2048), 0),
        ((3, 4, 5), (0, -1)),
        ((3, 70_001), -1),
        ((200_003,), None),
        ((0, 3), 0),
        ((0, 3), 1),
        ((), None),
        ((), 0),
        ((2, 3), ()),
    ]
    for shape, axis in cases:
        x = random(shape, dtype, 1)
        y, expected = ops.reduce_sum(x, axis), x.astype(np.float64).sum(axis)
        assert (y.shape, y.dtype) == (expected.shape, dtype)
        np.testing.assert_allclose(y.astype(np.float64), expected, TOLERANCE.get(dtype, 0), atol=1e-3)
    assert ops.reduce_sum(np.ones((2, 3), dtype), 1, keepdims=True).tolist() == [[3], [3]]


def test_halves_accumulate_in_float32():
    x = np.ones((5000, 3), bfloat16)
    assert ops.reduce_sum(x, 0).tolist() == ops.reduce_sum(x.T, 1).tolist() == [bfloat16(5000)] * 3


@simulated_and_some_compiled("dtype", [np.bool_, np.uint8, bfloat16, np.float32, np.float64], [np.uint8, np.float64])
def test_broadcast_to_keeps_every_bit(dtype, engine):
    for shape, target in [((), (3,)), ((3, 1), (2, 3, 35)), ((1, 37), (3, 37)), ((1,), (0,)), ((), ())]:
        raw = np.random.default_rng(1).bytes(int(np.prod(shape)) * np.dtype(dtype).itemsize)
        x = np.frombuffer(raw, dtype).reshape(shape)
        y = ops.broadcast_to(x, target)
        assert (y.shape, y.dtype, y.tobytes()) == (target, dtype, np.broadcast_to(x, target).tobytes())


@pytest.mark.parametrize("name", ["add", "swiglu"])
def test_element_wise_operators_run_in_place(name):
    x, y = random(5001, np.float32, 1), random(5001, np.float32, 2)
    expected = getattr(ops, name)(x, y)
    getattr(ops, name)(x, y, out=x)
    np.testing.assert_array_equal(x, expected)


def ones(*shape):
    return np.ones(shape, np.float32)


@pytest.mark.parametrize(
    "call, words",
    [
        (lambda: ops.add(ones(2, 3), ones(3)), r"same shape, not \(2, 3\) and \(3,\)"),
        (lambda: ops.add(ones(3), np.ones(3, np.int32)), "Accepted.*float16"),
        (lambda: ops.gelu(np.ones(3)), "float64.*Accepted.*bfloat16"),
        (lambda: ops.fill_v2(ones(3), ones(2)), "one element"),
        (lambda: ops.cast(ones(3), np.float64), "Accepted.*int64"),
        (lambda: ops.rms_norm(ones(2, 3), ones(2)), r"weight must have the shape of a row of x, \(3,\)"),
        (lambda: ops.layer_norm(ones(2, 3), ones(3), ones(1)), "bias must have"),
        (lambda: ops.reduce_sum(ones(2, 3), 2), "axis 2 is out of range"),
        (lambda: ops.broadcast_to(ones(2, 3), (3,)), "cannot be broadcast"),
        (lambda: ops.broadcast_to(ones(1), (-1,)), "negative"),
    ],
)
def test_a_refusal_says_what_is_accepted(call, words):
    with pytest.raises(pyasc.Error, match=words):
        call()

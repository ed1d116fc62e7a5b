"""The operators of a language model, against torch in float64."""

import ml_dtypes
import numpy as np
import pytest

import pyasc
from pyasc import ops
from support import check, guarded, random, simulated_and_some_compiled

torch = pytest.importorskip("torch")
bfloat16 = ml_dtypes.bfloat16
TOLERANCE = {np.float32: 2e-5, np.float16: 2e-3, bfloat16: 1.6e-2}


def exact(x):
    return torch.from_numpy(x.astype(np.float64))


@simulated_and_some_compiled("dtype", [np.float32, bfloat16], compiled=[np.float16])
def test_softmax_along_any_axis(dtype, engine):
    for shape, axis in [((5, 3), 0), ((2, 7, 531), -2), ((3, 2, 2, 3), 1), ((3, 0, 2), 1), ((1, 2), 0)]:
        x, out = random(shape, dtype, 1, scale=3), guarded(shape, dtype)
        ops.softmax(x, axis, out=out)
        check(out, exact(x).softmax(axis), TOLERANCE[dtype], atol=1e-7)


@simulated_and_some_compiled("dtype", [np.float32, bfloat16, np.int8, np.int64], compiled=[np.float16])
def test_argmax_takes_the_first_of_equals(dtype, engine):
    for shape, axis in [((3, 4201), -1), ((4, 5, 3), 1), ((7, 2), 0), ((70, 1), 1), ((0, 3), 1), ((), 0)]:
        x = np.asarray(random(shape, np.int8, 1) // 8).astype(dtype)
        np.testing.assert_array_equal(ops.argmax(x, axis), exact(x).argmax(axis).numpy(), strict=True)


def test_argmax_of_nan_and_infinities(engine):
    x = random((5, 8300), np.float16, 1)
    x[0], x[1, [70, 4500, 8299]], x[2, [4200, 4201, 8200]], x[3, -1] = -np.inf, np.inf, np.nan, 9
    x[2, 0], x[4], x[4, 5000] = np.inf, -0.0, 0.0
    assert ops.argmax(x).tolist() == [0, 70, 4200, 8299, 0]
    assert ops.argmax(x[:, 4199:4203], 0).tolist() == exact(x[:, 4199:4203]).argmax(0).tolist()


@simulated_and_some_compiled("dtype", [np.float32, bfloat16, np.int8], compiled=[np.float32])
def test_rows_are_read_and_written_by_index(dtype, engine):
    for shape, indices in [((9, 37), [[8, 0], [3, 3]]), ((3, 2, 4100), [2, 0, 2, 1]), ((5,), 4), ((5, 2), [])]:
        table, indices = random(shape, dtype, 1), np.array(indices, np.int64 if dtype is np.float32 else np.int32)
        out = guarded(indices.shape + shape[1:], dtype)
        check(ops.embedding(table, indices, out=out), table[indices])
        updates, expected = random(out.shape, dtype, 2), table.copy()
        expected[indices] = updates
        assert ops.scatter_update(table, indices, updates) is table
        np.testing.assert_array_equal(table, expected)


@pytest.mark.parametrize("index", [-1, 4, 2**40])
def test_a_wrong_index_is_a_fault_that_changes_nothing(index):
    table, indices = np.zeros((4, 8), np.float32), np.array([0, index])
    for call in (ops.embedding, lambda *args: ops.scatter_update(*args, np.ones((2, 8), np.float32))):
        with pytest.raises(pyasc.KernelError, match=f"index {index} is out of range for a table of 4 rows"):
            call(table, indices)
    assert not table.any()


@simulated_and_some_compiled("dtype", [np.float32, np.float16], compiled=[bfloat16])
def test_rope(dtype, engine):
    other_widths = [(5, 3, 64), (1, 5, 2000), (2, 1, 2)] if engine == "simulated" else []  # each is a variant
    for shape in [(2, 3, 2, 6), (0, 2, 6), *other_widths]:
        x, out = random(shape, dtype, 1), guarded(shape, dtype)
        cos, sin = random((2, shape[-3], shape[-1]), np.float32, 2)
        first, second = exact(x).chunk(2, -1)
        expected = exact(x) * exact(cos)[:, None] + torch.cat([-second, first], -1) * exact(sin)[:, None]
        check(ops.rope(x, cos, sin, out=out), expected, TOLERANCE[dtype], atol=1e-6)


def attended(q, k, v, causal=False, scale=None):
    queries, keys = q.shape[-2], k.shape[-2]
    mask = torch.ones(queries, keys, dtype=torch.bool).tril(keys - queries if causal else keys)
    return torch.nn.functional.scaled_dot_product_attention(
        exact(q), exact(k), exact(v), mask, scale=scale, enable_gqa=q.ndim > 2
    )


@simulated_and_some_compiled("dtype", [np.float32, np.float16], compiled=[bfloat16])
@pytest.mark.parametrize(
    "q_shape, k_shape, v_dim, options",
    [
        ((2, 4, 3, 20), (2, 2, 19, 20), 7, {"scale": -0.5}),
        ((1, 70, 8), (1, 70, 8), 8, {"causal": True}),
        ((6, 1, 16), (2, 2100, 16), 16, {"causal": True}),
        ((1, 5, 8), (1, 2050, 8), 24, {"causal": True}),
        ((5, 4), (3, 4), 600, {"causal": True}),
        ((2, 4), (0, 4), 4, {}),
    ],
    ids=["batches", "prefill", "decode", "a mask across tiles", "more queries than keys", "no keys"],
)
def test_attention(q_shape, k_shape, v_dim, options, dtype, engine):
    q, k, v = random(q_shape, dtype, 1), random(k_shape, dtype, 2), random((*k_shape[:-1], v_dim), dtype, 3)
    k[..., -2:, :] *= 4  # so that the last tile raises some maxima
    out = guarded((*q_shape[:-1], v_dim), dtype)
    check(ops.attention(q, k, v, out=out, **options), attended(q, k, v, **options), atol=TOLERANCE[dtype])


@pytest.mark.parametrize("tokens", [1, 3])
def test_attention_reads_only_the_used_part_of_a_cache(tokens, engine):
    q, (k, v) = random((2, tokens, 4, 8), np.float32, 1), random((2, 2, 30, 2, 8), np.float32, 2)
    k[:, 11:] = v[:, 11:] = np.nan
    expected = attended(*(x[:, :11].swapaxes(1, 2) for x in (q, k, v)), causal=True).transpose(1, 2)
    np.testing.assert_allclose(ops.attention(q, k, v, key_length=11, causal=True, layout="BSND"), expected, atol=1e-5)
    with pytest.raises(pyasc.KernelError, match="key_length is 31, but k has 30 keys"):
        ops.attention(q, k, v, key_length=31, layout="BSND")


def ones(*shape):
    return np.ones(shape, np.float32)


@pytest.mark.parametrize(
    "call, words",
    [
        (lambda: ops.softmax(ones(0, 3), 2), "axis 2 is out of range"),
        (lambda: ops.argmax(ones(2, 0)), "axis -1 of x is empty"),
        (lambda: ops.embedding(ones(2, 3), ones(2)), "indices is float32.*int32/int64"),
        (lambda: ops.embedding(ones(), np.zeros(1, int)), "table must have rows"),
        (lambda: ops.scatter_update(ones(2, 3), np.zeros(1, int), ones(3)), "a row of the table for each index"),
        (lambda: ops.rope(ones(2, 1, 3), ones(2, 3), ones(2, 3)), "even dim"),
        (lambda: ops.rope(ones(2, 1, 4), ones(2, 2), ones(2, 2)), r"\[tokens, dim\], which is \(2, 4\)"),
        (lambda: ops.attention(ones(3, 1, 4), ones(2, 1, 4), ones(2, 1, 4)), "3 heads of q must be a multiple"),
        (lambda: ops.attention(ones(1, 4), ones(2, 5), ones(2, 4)), "last axes of q and k"),
        (lambda: ops.attention(ones(1, 4), ones(2, 4), ones(3, 4)), "k and v may differ only"),
        (lambda: ops.attention(ones(2, 1, 1, 4), ones(3, 1, 1, 4), ones(3, 1, 1, 4)), "same batch axes"),
        (lambda: ops.attention(ones(1, 4), ones(1, 4), ones(1, 4), layout="BSH"), "layout must be"),
    ],
)
def test_a_refusal_says_what_is_wrong(call, words):
    with pytest.raises(pyasc.OperatorError, match=words):
        call()

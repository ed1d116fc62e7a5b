import array
import itertools
import pickle

import numpy as np
import pytest

import pyasc
from pyasc import RoundMode, float16, float32, int32
from pyasc.templates import MAX, MIN, PRODUCT, SUM, Broadcast, EleWise, OpTraits, Pool, Reduce
from support import check, guarded, random, simulated_and_some_compiled

UNARY, BINARY = OpTraits(float32, float32), OpTraits((float32, float32), float32)


def add_tile(x, y, z):
    pyasc.Add(z, x, y, z.GetSize())


def scale(x, y, factor):
    pyasc.Muls(y, x, factor, y.GetSize())


def shift(x, y, amount):
    pyasc.Adds(y, x, amount, y.GetSize())


add, total, stretch = EleWise(add_tile, BINARY), Reduce(SUM, UNARY), Broadcast(UNARY)


@pytest.mark.parametrize("n", [0, 1, 31, 100, 1023, 10000])
def test_elewise(n, engine):
    x, y, z = random(n, np.float32, 1), random(n, np.float32, 2), guarded(n, np.float32)
    add(x, y, z)
    check(z, x + y)


def test_elewise_in_place_on_a_stream_with_torch_and_buffer_objects():
    torch = pytest.importorskip("torch")
    x, y = torch.arange(2_000_003.0), array.array("f", [0.5]) * 2_000_003
    with pyasc.Stream() as stream:
        add(x, y, x, stream=stream)
    assert torch.equal(x, torch.arange(2_000_003.0) + 0.5)


@pytest.mark.parametrize("hyper", [{}, {"n_buffer_num": 1}, {"rsv_live_cnt": 1}], ids=str)
def test_elewise_with_mixed_dtypes_temps_scalars_and_a_functor_class(hyper, engine):
    class Mix:
        def __call__(self, half, whole, mixed, size, wide, weight, bias):
            n = mixed.GetSize()
            pyasc.Cast(mixed, half, RoundMode.CAST_NONE, n)
            pyasc.Cast(wide, whole, RoundMode.CAST_NONE, n)
            pyasc.Muls(wide, wide, weight, n)
            pyasc.Add(mixed, mixed, wide, n)
            pyasc.Duplicate(size, n + bias, size.GetSize())

    traits = OpTraits(inputs=(np.float16, int32), outputs=(float32, pyasc.int16), temps=(float32,))
    half, whole = random(1023, np.float16, 1), random(1023, np.int32, 2)
    mixed, size = guarded(1023, np.float32), guarded(1023, np.int16)
    EleWise(Mix, traits, **hyper)(half, whole, mixed, size, 0.5, 1000)
    check(mixed, half + whole.astype(np.float32) / 2)
    check(size, [1224] * 896 + [1127] * 127)


def test_elewise_with_no_input_and_with_many(engine):
    def add_all(*tensors):
        pyasc.Duplicate(tensors[-1], 1.0, tensors[-1].GetSize())
        for x in tensors[:-1]:
            add_tile(x, tensors[-1], tensors[-1])

    for count in (0, 10):
        inputs, out = random((count, 777), np.float32, 1).round(), guarded(777, np.float32)
        EleWise(add_all, OpTraits([float32] * count, float32))(*inputs, out)
        check(out, 1 + inputs.sum(axis=0))


@pytest.mark.parametrize("axes", [axes for n in range(5) for axes in itertools.combinations(range(4), n)], ids=str)
def test_reduce_over_any_axes(axes, engine):
    x = random((2, 3, 4, 11), np.float32, 1)
    out = guarded(x.sum(axes).shape, np.float32)
    total(x, out, axis=axes)
    check(out, x.sum(axes, np.float64), atol=1e-5)


@pytest.mark.parametrize(
    "shape, axes",
    [
        ((300_007,), (0,)),
        ((3, 100_003), (1,)),
        ((40, 9001), (0,)),
        ((5, 3, 10_007), (0, 2)),
        ((0, 5), (0,)),
        ((5, 0), (1,)),
        ((5, 0), (0,)),
        ((), ()),
        ((1, 1), (0,)),
    ],
    ids=str,
)
def test_reduce_long_empty_and_shared_among_cores(shape, axes, engine):
    x = random(shape, np.float32, 1).round()
    out = guarded(np.sum(x, axes, keepdims=True).shape, np.float32)
    total(np.asarray(x), out)
    check(out, np.sum(x, axes, keepdims=True))


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
@simulated_and_some_compiled("name", ["sum", "max", "min", "prod"], compiled=["max"])
def test_other_reductions(name, dtype, engine):
    reduction, oracle = {"sum": SUM, "max": MAX, "min": MIN, "prod": PRODUCT}[name], getattr(np, name)
    op = Reduce(reduction, OpTraits(dtype, dtype))
    x = np.random.default_rng(1).choice([-1, 1, 1, 1, 2, -3], (5, 37)).astype(dtype)
    for axis in (0, -1):
        out = guarded(oracle(x, axis).shape, dtype)
        op(x, out, axis=axis)
        check(out, oracle(x, axis), rtol=1e-6)


@pytest.mark.parametrize("shape", [(7, 13), (2, 200_003)], ids=str)
def test_pre_sees_no_padding_and_post_runs_once(shape, engine):
    def widen_and_shift(x, wide, amount):
        pyasc.Cast(wide, x, RoundMode.CAST_NONE, x.GetSize())
        shift(wide, wide, amount)

    op = Reduce(
        SUM,
        UNARY,
        pre=EleWise(widen_and_shift, OpTraits(float16, float32)),
        post=EleWise(lambda x, y, z, amount: add_tile(x, y, z), BINARY),
    )
    x, extra = random(shape, np.float16, 1).round(), random(shape[0], np.float32, 2).round()
    out = guarded(shape[0], np.float32)
    op(x, extra, out, 3.0, axis=1)
    check(out, (x.astype(np.float64) + 3).sum(1) + extra)


@pytest.mark.parametrize(
    "shape, target",
    [
        ((), ()),
        ((), (5,)),
        ((7,), (3, 7)),
        ((3, 1), (3, 70)),
        ((2, 1, 3, 1), (4, 2, 5, 3, 9)),
        ((1, 3, 1, 5), (2, 3, 4, 5)),
        ((20_001,), (2, 20_001)),
        ((2, 1), (2, 20_001)),
        ((1,), (0,)),
        ((0, 1), (0, 4)),
    ],
    ids=str,
)
def test_broadcast(shape, target, engine):
    x, out = random(shape, np.float32, 1), guarded(target, np.float32)
    stretch(x, out)
    check(out, np.broadcast_to(x, target))


def test_broadcast_with_pre_and_post(engine):
    op = Broadcast(UNARY, pre=scale, post=shift)
    for shape in ((5, 1), (1, 33)):
        x, out = random(shape, np.float32, 1), guarded((5, 33), np.float32)
        op(x, out, 2.0)
        check(out, np.broadcast_to(2 * x + 2, out.shape))


def corners(x, y, *scalars):
    """y[r, c] = x[r - 1, c - 8] + x[r + 2, c + 8], in a window of 4 + 3 rows by 16 + 16 columns."""
    pyasc.Add(y[32 + 8 :], x, x[3 * 32 + 16 :], 4 * 32 - 16)


def corners_of(image):
    padded = np.pad(image, ((1, 2), (8, 8)))
    return padded[:-3, :-16] + padded[3:, 16:]


@pytest.mark.parametrize("shape", [(0, 4), (1, 1), (4, 16), (9, 19), (30, 131)], ids=str)
def test_pool_is_zero_outside_the_image_even_after_pre(shape, engine):
    layout = {"tile_layout": (16, 4), "tile_padding": (8, 8, 1, 2)}
    x, out = random(shape, np.float32, 1), guarded(shape, np.float32)
    Pool(corners, UNARY, **layout)(x, out)
    check(out, corners_of(x))
    Pool(corners, UNARY, pre=shift, post=scale, **layout)(x, out, 2.0)
    check(out, 2 * corners_of(x + 2))


def test_a_template_pickles():
    x, z = random(100, np.float32, 1), guarded(100, np.float32)
    pickle.loads(pickle.dumps(EleWise(lambda x, y: add_tile(x, x, y), UNARY)))(x, z)
    check(z, 2 * x)


def test_a_fault_names_the_line_of_the_compute_function():
    def unaligned(x, y):
        pyasc.Abs(y[1:], x, 1)

    with pytest.raises(pyasc.Error) as caught:
        EleWise(unaligned, UNARY)(np.ones(8, np.float32), np.ones(8, np.float32))
    assert (caught.value.id, caught.value.kernel) == ("ub-misaligned", "unaligned")
    assert (caught.value.file, caught.value.line) == (__file__, unaligned.__code__.co_firstlineno + 1)


def ones(*shape):
    return np.ones(shape, np.float32)


@pytest.mark.parametrize(
    "op, operands, options, words",
    [
        (add, (ones(4), ones(4)), {}, "takes 3 tensors"),
        (add, (ones(4), 1.0, ones(4)), {}, "operand 1 is a float"),
        (add, (ones(4), np.ones(4), ones(4)), {}, "float64.*float32"),
        (add, (ones(4), ones(5), ones(4)), {}, r"\(4,\), \(5,\)"),
        (add, (ones(4), ones(8)[::2], ones(4)), {}, "contiguous"),
        (add, (ones(4), ones(4), ones(4)), {"alpha": 2}, "no option 'alpha'"),
        (total, (ones(4, 5), ones(5)), {}, "pass axis="),
        (total, (ones(4, 5), ones(4)), {"axis": 0}, r"gives \(1, 5\) or \(5,\)"),
        (total, (ones(4, 5), ones(4)), {"axis": 2}, "out of range"),
        (total, (ones(4, 5), ones(4)), {"axis": (1, -1)}, "twice"),
        (stretch, (ones(2, 5), ones(4, 5)), {}, "cannot be broadcast"),
    ],
)
def test_a_bad_call_is_refused(op, operands, options, words):
    with pytest.raises(pyasc.LaunchError, match=words):
        op(*operands, **options)


@pytest.mark.parametrize(
    "make, words",
    [
        (lambda: OpTraits(float32, ()), "at least one output"),
        (lambda: OpTraits(np.complex64, float32), "in inputs"),
        (lambda: EleWise(add_tile, (float32, float32)), "OpTraits"),
        (lambda: EleWise(add_tile, BINARY, n_buffer_num=3), "n_buffer_num"),
        (lambda: Reduce(add_tile, UNARY), "SUM"),
        (lambda: Reduce(SUM, BINARY), "one input and one output"),
        (lambda: Broadcast(OpTraits(int32, int32), pre=add), "pre's outputs"),
        (lambda: Broadcast(OpTraits(int32, int32), post=add), "post's inputs"),
        (lambda: Pool(corners, UNARY, tile_layout=(16, 4), tile_padding=(1, 1, 1, 1)), "multiples of 32 bytes"),
        (lambda: Pool(corners, UNARY, tile_layout=(512, 512), tile_padding=(0, 0, 0, 0)), "does not fit UB"),
    ],
)
def test_a_bad_definition_is_refused(make, words):
    with pytest.raises((TypeError, ValueError), match=words):
        make()

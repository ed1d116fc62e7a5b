"""`pyasc.testing`: the verdict, the search for a failing shape, and the pytest option."""

import re

import numpy as np
import pytest
from ml_dtypes import bfloat16

import pyasc
from pyasc import HardEvent, ops
from pyasc.templates import SUM, EleWise, OpTraits, Reduce
from pyasc.testing import assert_close, check, compare
from support import run_python

T = 2.0**-13


def changed(values, count, change, dtype=np.float32):
    golden = np.repeat(np.array(values, np.float64), 100)
    actual = golden.copy()
    actual[3 : 3 + count] = change
    return actual.astype(dtype), golden


@pytest.mark.parametrize(
    ("sides", "ok"),
    [
        (changed([1], 100, 1 + 5 * T), True),  # the mean is not looked at again
        (changed([1], 1, 1 + 11 * T), False),
        (changed([1], 1, 1 + 11 * T, np.float16), True),
        (changed([1], 1, 1.1, bfloat16), False),
        (changed([0, 1], 2, 1e-6), True),  # two small places are forgiven
        (changed([0, 1], 3, 1e-6), False),
        (changed([0, 1], 50, 1e-10), True),
        (changed([1e-3, 1], 2, 2e-3), True),  # and two where terms cancel
        (changed([1e-3, 1], 3, 2e-3), False),
        (changed([1e-3, 1], 1, 1), False),
        (changed([1], 1, np.nan), False),
        (changed([np.nan, np.inf], 0, 0), True),
        (changed([np.inf], 1, -np.inf), False),
        (changed([65500], 1, np.inf, np.float16), True),
        (changed([7], 1, 8, np.int32), False),
    ],
)
def test_the_verdict(sides, ok):
    verdict = compare(*sides)
    assert verdict.ok == ok and str(verdict).startswith("PASS" if ok else "FAIL")
    assert ok or verdict.worst_index == (3,)


def test_errors_options_and_several_outputs():
    actual, golden = changed([2], 4, 3)
    verdict = compare(actual.reshape(50, 2), golden.reshape(50, 2))
    assert (verdict.mere, verdict.mare, verdict.worst_index) == (pytest.approx(0.02), pytest.approx(0.5), (1, 1))
    assert compare(actual, golden, base=changed([2], 2, 3)[0]) and not compare(actual, golden, base=golden)
    assert compare(*changed([7], 1, 8, np.uint8), threshold=1) and not compare(*changed([0], 1, -0.0), threshold=0)
    assert compare(actual[:0], golden[:0]) and compare(np.float32(1), 1.0) and not compare(actual[1:], golden)
    with pytest.raises(AssertionError, match="output 1: 4 of 100"):
        assert_close((golden, actual), (golden, golden))


TILE = 768


@pyasc.kernel
def scaled_square(x, y, total, share, bug):
    """x * x / 1024. One variant has all the bugs, so that it is compiled once."""
    x_gm, y_gm = pyasc.GlobalTensor(), pyasc.GlobalTensor()
    x_gm.SetGlobalBuffer(x)
    y_gm.SetGlobalBuffer(y)
    a, b = [pyasc.LocalTensor(x.dtype, addr=at, tile_size=TILE) for at in (0, 4 * TILE)]
    start = pyasc.GetBlockIdx() * share
    length = 0 if bug == 3 and pyasc.GetBlockIdx() == 5 else min(share, total - start)
    for offset in range(0, length, TILE):
        count = min(TILE, length - offset)
        if bug == 1 and offset and count < TILE:
            break
        if bug == 2 and offset + TILE >= length:
            count = length % TILE
        extent = pyasc.DataCopyExtParams(1, count * x.dtype.itemsize, 0, 0, 0)
        pyasc.DataCopyPad(a, x_gm[start + offset], extent, pyasc.DataCopyPadExtParams())
        pyasc.SetFlag(HardEvent.MTE2_V, 0)
        pyasc.WaitFlag(HardEvent.MTE2_V, 0)
        pyasc.Muls(b, a, 1.0 if bug == 4 else 1 / 32, count)
        pyasc.Mul(b, b, b, count)
        pyasc.Muls(b, b, 1 / 1024 if bug == 4 else 1.0, count)
        pyasc.SetFlag(HardEvent.V_MTE3, 0)
        pyasc.WaitFlag(HardEvent.V_MTE3, 0)
        pyasc.DataCopyPad(y_gm[start + offset], b, extent)
        if bug != 5:
            pyasc.SetFlag(HardEvent.MTE3_MTE2, 0)
            pyasc.WaitFlag(HardEvent.MTE3_MTE2, 0)


def with_bug(bug):
    def square(x):
        y, share = np.full_like(x, 7), -(-x.size // 8)
        scaled_square[-(-x.size // share)](x, y, x.size, share, bug)
        return y

    return square


def failure(op, reference=lambda x: x * x / 1024, **options):
    with pytest.raises(AssertionError) as raised:
        check(op, reference, **{"dtypes": [np.float16], **options})
    return str(raised.value)


@pytest.mark.parametrize(
    ("bug", "expected"),
    [
        (1, r"shape \(6145,\).*from 768 to.*No copy stored the first.* block 0 of 8, in its tile 1 of 1"),
        (2, r"shape \(61[34]\d,\).*No copy stored"),
        (3, r"shape \(6,\).*from 5 to 5 of 6, which is the tail.* block 4 of 6"),
        (4, r"with values from -400 to 400.*inf where.*stored by DataCopyPad"),
        (5, r"shape \(6145,\).*cross-pipe-race"),
    ],
    ids=["dropped tail", "zero remainder", "idle core", "half overflow", "missing flag"],
)
def test_planted_bugs_are_found_and_can_be_repeated(bug, expected):
    text = failure(with_bug(bug))
    assert re.search(expected, text, re.DOTALL), text
    assert failure(with_bug(bug), shapes=[tuple(map(int, re.findall(r"\d+", text.rpartition("shapes=")[2])))]) == text


def test_the_kernel_without_a_bug_passes_even_inside_a_simulation():
    with pyasc.simulate() as outer:
        check(with_bug(0), lambda x: x * x / 1024, dtypes=[pyasc.half])
    assert outer.launches == 0


def test_operators_get_inputs_that_they_accept():
    def rms_norm(x, weight, eps):
        return x / np.sqrt((x * x).mean(-1, keepdims=True) + eps) * weight

    check(ops.rms_norm, rms_norm, dtypes=["float32"], shapes=[(3, 9)], attrs={"eps": 0.5})
    assert "refuses the shape (3,)" in failure(ops.rope, None, shapes=[3])
    with pytest.raises(TypeError, match="cast needs dtype"):
        check(ops.cast, None)
    with pytest.raises(TypeError, match="a function that launches"):
        check(scaled_square, None)


def test_templates_get_outputs_and_scalars():
    traits = OpTraits([pyasc.float32], [pyasc.float32])
    scale = EleWise(lambda x, y, factor: pyasc.Muls(y, x, factor, x.GetSize()), traits)
    inputs = {"shapes": [(3, 5)], "make_inputs": lambda shape, dtype, rng: (rng.random(shape).astype(dtype), 3.0)}
    check(scale, np.multiply, **inputs)
    assert "The result is wrong" in failure(scale, np.add, dtypes=None, **inputs)
    check(Reduce(SUM, traits), lambda x: x.sum(-1, keepdims=True), shapes=[(3, 5)])


def test_the_pytest_option(tmp_path):
    (tmp_path / "test_marks.py").write_text(
        "import numpy as np, pyasc, pytest\n"
        "@pyasc.kernel\ndef mark(y, step):\n    y[step * pyasc.GetBlockIdx()] = 1\n"
        "@pytest.mark.parametrize('step', [1, 16])\ndef test_mark(step):\n    mark[2](np.zeros(32, 'f'), step)\n"
    )
    script = "import pytest; pytest.main(['-p', 'pyasc.testing.plugin', '--pyasc-check', '-q'])"
    output = run_python("-c", script, cwd=tmp_path)
    assert "1 failed, 1 passed" in output and "scalar-cache-line" in output

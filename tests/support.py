"""Test data and checks that many tests share."""
import numpy as np

GUARD, SENTINEL = 256, 0x7B

SHAPES = [
    (1,), (3,), (10,), (100,), (1024,), (10000,), (10, 10), (32, 32), (100, 100), (10, 100), (100, 10), (256, 512),
    (5, 10, 15), (16, 32, 64), (32, 64, 128), (1, 3, 32, 32), (4, 3, 64, 64), (8, 3, 128, 128), (1000, 1000),
]


def guarded(shape, dtype):
    """An output between sentinel bytes. It starts as sentinels too, which are far from any expected value."""
    raw = np.full(2 * GUARD + int(np.prod(shape)) * np.dtype(dtype).itemsize, SENTINEL, np.uint8)
    return raw[GUARD:-GUARD].view(dtype).reshape(shape)


def intact(out):
    return (out.base[:GUARD] == SENTINEL).all() and (out.base[-GUARD:] == SENTINEL).all()


def check(out, expected, rtol=0.0, atol=0.0):
    """Asserts that the `guarded` output has the expected values, and that nothing was written around it."""
    assert intact(out), "wrote outside the output"
    np.testing.assert_allclose(out.astype(np.float64), np.asarray(expected).astype(np.float64), rtol, atol)


def random(shape, dtype, seed, scale=1.0):
    """Seeded values: normal for floats, and from -100 to 99 for integers."""
    rng = np.random.default_rng(seed)
    if np.issubdtype(dtype, np.integer):
        return np.asarray(rng.integers(-100, 100, shape)).astype(dtype)
    return np.asarray(rng.standard_normal(shape) * scale).astype(dtype)

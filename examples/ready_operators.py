"""The vector half of a transformer layer from `pyasc.ops`, queued on a stream and checked against NumPy."""

import numpy as np

import pyasc
from pyasc import ops

rng = np.random.default_rng(0)
hidden, gate = rng.standard_normal((2, 4, 77, 1000), np.float32)
weight = rng.uniform(0.5, 1.5, 1000).astype(np.float32)

with pyasc.Stream() as stream:
    normed = ops.rms_norm(hidden, weight, stream=stream)
    residual = ops.add(hidden, ops.swiglu(gate, normed, stream=stream), stream=stream)
    attention = ops.cast(ops.softmax(residual, stream=stream), pyasc.float16, stream=stream)
    per_token = ops.reduce_sum(attention, axis=-1, stream=stream)

expected = hidden + gate / (1 + np.exp(-gate)) * hidden / np.sqrt((hidden**2).mean(-1, keepdims=True) + 1e-6) * weight
np.testing.assert_allclose(residual, expected, rtol=1e-4, atol=1e-5)
np.testing.assert_allclose(per_token, 1, rtol=2e-3)
print(f"{attention.shape} {attention.dtype} probabilities: every row sums to 1")

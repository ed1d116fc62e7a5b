"""Host code trusts a fingerprint to tell apart every two calls that it would treat differently."""

import itertools

import ml_dtypes
import numpy as np
import pytest
import torch

from pyasc.runtime.binding import fingerprints


@pytest.fixture(params=["native", "python"])
def of(request):
    return fingerprints._native(torch) if request.param == "native" else fingerprints._in_python


def different_calls():
    memory, tensor, frozen = np.zeros(64, np.float32), torch.zeros(64), np.zeros(8, np.float32)
    frozen.flags.writeable = False
    first = memory[:8]
    others = [
        *[memory[8:16], memory[7:15], memory[8:24:2], memory[8:17], memory[8:16].reshape(2, 4), frozen],
        *[np.zeros(8, dtype) for dtype in (np.int32, ">f4", np.float16, ml_dtypes.bfloat16)],
        *[tensor[:8], tensor[:16:2], tensor[:8].int(), torch._neg_view(tensor[:8]), torch.from_numpy(first)],
        *[torch.zeros(8, requires_grad=True), np.zeros((1,) * 20), None, 1, 1.0, np.float32(1)],
    ]
    return [(first, other) for other in others]


def test_like_calls_agree_and_unlike_ones_differ(of):
    keys = [of(*call) for call in different_calls()]
    assert None not in keys and keys == [of(*call) for call in different_calls()]
    assert all(a != b for a, b in itertools.combinations(keys, 2))


def test_a_parameter_differs_when_gradients_are_off(of):
    weight = torch.nn.Parameter(torch.zeros(8))
    with torch.no_grad():
        key = of(weight)
    assert key is not None and key != of(weight)


@pytest.mark.parametrize("value", [[1.0], b"12", torch.zeros(2, device="meta"), torch.zeros(2).to_sparse()])
def test_other_things_have_none(of, value):
    assert of(np.zeros(2), value) is None

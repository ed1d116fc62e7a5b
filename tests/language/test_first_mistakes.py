"""The habits that people bring from NumPy get advice, and the same from both engines."""

import numpy as np
import pytest
from ub_kernels import scratch

import pyasc


def without_a_dtype(x, local):
    que = pyasc.TQue()
    pyasc.GetTPipePtr().InitBuffer(que, 1, 32)
    que.AllocTensor()


@pytest.mark.parametrize(
    "mistake, advice",
    [
        (lambda x, local: x.shape, "no attribute 'shape'.*pass the lengths as arguments"),
        (lambda x, local: local.size, "no attribute 'size'.*pass the lengths as arguments"),
        (lambda x, local: local.getvalue(0), "did you mean 'GetValue'"),
        (lambda x, local: pyasc.add, "pyasc has no attribute 'add': did you mean 'Add'"),
        (lambda x, local: local + local, r"no operators.*pyasc\.Add"),
        (lambda x, local: 2 * local[0], r"no operators.*GetValue"),
        (lambda x, local: local[0] > 0, r"no operators.*GetValue"),
        (lambda x, local: x * 2, r"no operators.*pyasc\.Add"),
        (lambda x, local: x[0:8], "an address cannot be sliced"),
        (lambda x, local: x[0.5], "indexing: the index must be an integer"),
        (lambda x, local: pyasc.GlobalTensor(x), "call SetGlobalBuffer"),
        (lambda x, local: pyasc.Adds(local, local, local[0], 8), r"must be a number.*t\.GetValue\(k\)"),
        (without_a_dtype, r"AllocTensor\(x\.dtype\)"),
    ],
)
def test_the_advice(mistake, advice, engine):
    @pyasc.kernel
    def attempt(x):
        mistake(x, scratch(pyasc.TPipe(), x.dtype, 8))

    with pytest.raises(pyasc.CompileError, match=advice) as caught:
        attempt[1](np.zeros(8, np.float32))
    assert caught.value.file == __file__

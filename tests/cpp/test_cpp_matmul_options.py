"""Matmul's options in C++, on a cube core and through a vector core. options.cpp has one for each tiling key."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from checking import no_findings

import pyasc

pytestmark = pytest.mark.skipif(not (shutil.which("g++") or shutil.which("clang++")), reason="no C++ compiler")
SOURCE = Path(__file__).with_name("options.cpp")
M, N, K = 48, 40, 48
A, B = (np.random.default_rng(0).integers(-4, 5, shape).astype(np.float16) for shape in ((M, K), (K, N)))
C, (ROW, COLUMN) = A.astype(np.float32) @ B, np.indices((M, N))
EXPECTED = {
    1: C,
    2: A[:, 16:32] @ B[16:32],
    3: C.reshape(M, -1, 8).transpose(1, 0, 2).reshape(M, N),
    4: np.maximum(A @ np.full_like(B, 2), 0),
    5: C * (ROW // 16 <= COLUMN // 16),
    6: C * (ROW // 16 >= COLUMN // 16),
    7: C,
    8: 2 * np.where(ROW < 16, np.maximum(C, 0), C),
    9: C,
    10: C,
    11: 3 * C,
    12: abs(A) @ B,
    13: abs(A) @ B,
    14: C * ((ROW < 16) & (COLUMN < 13)),
}
TRANSPOSED, NEED_UB = (9, 10), (12, 13, 14)


def launch(kernel, key, b):
    c, tiling = np.zeros((M, N), np.float32), pyasc.TCubeTiling(1, M, N, K, K, M, N, K, 16, 16, 16, step_k_a=2)
    kernel[1](A, b, c, None, tiling, tiling_key=key)
    return c


@pytest.mark.parametrize("defines", [{}, {"ASCENDC_CUBE_ONLY": 1}], ids=["client", "cube only"])
def test_each_option(defines):
    kernel = pyasc.cpp.load(SOURCE, defines=defines, strict=True)
    for key in EXPECTED.keys() - (NEED_UB if defines else ()):
        with no_findings():
            c = launch(kernel, key, B.T.copy() if key in TRANSPOSED else B)
        np.testing.assert_array_equal(c, EXPECTED[key], f"key {key}")


def test_a_fault_in_a_callback_names_its_line():
    with pytest.raises(pyasc.KernelError) as caught:
        launch(pyasc.cpp.load(SOURCE, strict=True), 8, B[:-1].copy())
    assert caught.value.id == "gm-out-of-bounds"
    assert SOURCE.read_text().splitlines()[caught.value.line - 1].endswith("@load")

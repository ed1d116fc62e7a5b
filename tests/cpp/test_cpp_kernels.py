"""`pyasc.cpp.load`: kernels that check themselves, their mistakes, and their arguments."""

import os
import pickle
import shutil
import threading
from pathlib import Path

import numpy as np
import pytest
from checking import no_findings

import pyasc

pytestmark = pytest.mark.skipif(not (shutil.which("g++") or shutil.which("clang++")), reason="no C++ compiler")
HERE = Path(__file__).parent
TILING = {"flag": 1, "total": -(2**40), "inner": {"steps": [1, 2], "scale": 0.5}, "softmax": pyasc.SoftMaxTiling(8, 9)}


def marked(mark):
    lines = (HERE / "vector.cpp").read_text(encoding="utf-8").splitlines()
    return str(HERE / "vector.cpp"), 1 + [line.endswith(f"@{mark}") for line in lines].index(True)


@pytest.fixture(scope="module", params=["g++", "clang++"])
def kernel(request):
    if not shutil.which(request.param):
        pytest.skip(f"there is no {request.param}")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CXX", request.param)
        yield pyasc.cpp.load(HERE / "vector.cpp", defines={"DTYPE_X": pyasc.half}, strict=True)


def run(kernel, key, blocks=1, tiling=None):
    tensors = pyasc.TensorList([np.ones(1, np.float32), np.arange(6, dtype=np.float32).reshape(2, 3)])
    kernel[blocks](np.zeros(64, np.float32), tensors, np.zeros(1024, np.uint8), tiling, tiling_key=key)


@pytest.mark.parametrize("key, tiling", [(1, None), (2, None), (3, None), (4, TILING), (5, {"total": -3}), (6, None)])
def test_classes_and_macros(kernel, key, tiling):
    with no_findings():
        run(kernel, key, tiling=tiling)


def test_blocks_wait_print_and_keep_their_own_globals(kernel, capsys):
    run(pickle.loads(pickle.dumps(kernel)), 7, blocks=3)
    assert capsys.readouterr().out == "".join(f"block {block}: 1 1.5 ok\n" for block in range(3))


def test_a_group_barrier_orders_copies_and_notices_a_missing_core(kernel):
    with no_findings():
        run(kernel, 8, blocks=3)
    with pytest.raises(pyasc.KernelError, match="Wait waits for an Arrive") as caught:
        run(kernel, 9, blocks=3)
    assert (caught.value.id, caught.value.line) == ("barrier-deadlock", marked("waiting")[1])


@pytest.mark.parametrize("key, mark", [(11, "race"), (20, "early")])
def test_raw_accesses_race(kernel, key, mark):
    with pyasc.simulate() as sim:
        run(kernel, key, blocks=2)
    assert sim.findings and {(found.file, found.line) for found in sim.findings} == {marked(mark)}


@pytest.mark.parametrize(
    "key, id, mark",
    [
        (12, "gm-out-of-bounds", "overrun"),
        (13, "crash", "divide"),
        (14, "crash", "null"),
        (16, "assertion", "trap"),
        (17, "crash", "exit"),
        (18, "crash", "deep"),
        (19, "ub-out-of-bounds", "past"),
    ],
)
def test_a_fault_names_its_line(kernel, key, id, mark):
    with pytest.raises(pyasc.KernelError) as caught:
        run(kernel, key)
    assert (caught.value.id, caught.value.block, (caught.value.file, caught.value.line)) == (id, 0, marked(mark))


def test_a_key_that_no_branch_takes(kernel):
    with pytest.raises(pyasc.KernelError, match="tiling-key.*key 99"), pyasc.Stream() as stream:
        kernel[1, stream](None, None, None, None, tiling_key=99)


def test_an_endless_loop_can_be_interrupted(kernel):
    def interrupt(*progress):
        threading.Timer(0.1, os.kill, (os.getpid(), 2)).start() if progress[1] == 0 else None

    with pytest.raises(KeyboardInterrupt), pyasc.sim.session.Simulation(progress=interrupt):
        run(kernel, 15)
    run(kernel, 2)


@pytest.mark.parametrize(
    "tiling, message",
    [
        (
            {**TILING, "inner": {"stepz": 1}},
            "'tiling.inner' has the field 'stepz', but those of Inner are steps, scale",
        ),
        ({**TILING, "flag": 256}, "'tiling.flag' is uint8 in C++, which cannot hold 256"),
        ({**TILING, "total": 1.5}, "'tiling.total' is int64 in C++, so it cannot be 1.5"),
        ({**TILING, "inner": {"steps": [0] * 4}}, "up to 3 items"),
        (7, "'tiling' is a pointer in C++"),
    ],
)
def test_bad_arguments(kernel, tiling, message):
    with pytest.raises(pyasc.LaunchError) as caught:
        run(kernel, 4, tiling=tiling)
    assert message in str(caught.value)


@pytest.mark.parametrize("defines, keys", [({}, (1, 2)), ({"CLIENT": 1}, (3, 4, 5, 6, 7, 8))])
def test_products(defines, keys):
    product = pyasc.cpp.load(HERE / "cube.cpp", defines=defines, strict=True)
    a, b = np.random.default_rng(0).integers(-4, 5, (2, 32, 32)).astype(np.float16)
    tiling = pyasc.TCubeTiling(1, *[32] * 7, 16, 16, 32, batch_num=1)
    for key in keys:
        c = np.zeros((32, 32), np.float32)
        with no_findings():
            product[1](a, b, c, None, tiling, tiling_key=key)
        np.testing.assert_array_equal(c, a @ b, str(key))


def test_two_calls_of_one_instruction_have_their_own_lines(tmp_path):
    (tmp_path / "twice.cpp").write_text("""#include "kernel_operator.h"
extern "C" __global__ __aicore__ void twice(GM_ADDR x) {
    AscendC::LocalTensor<float> local(AscendC::TPosition::VECCALC, 0, 64);
    AscendC::Duplicate(local, 1.0f, 64);
    AscendC::Duplicate(local, 1.0f, 128);
}
""")
    with pytest.raises(pyasc.KernelError) as caught:
        pyasc.cpp.load(tmp_path / "twice.cpp", strict=True)[1](np.zeros(8, np.float32))
    assert caught.value.line == 5

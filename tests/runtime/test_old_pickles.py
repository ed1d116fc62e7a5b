"""Pickles made by release 0.1.0 still load.

Those of kernels and of users' operators hold one Python's bytecode, so `pickled_names.txt` stands in for them. It lists
what they refer to, and so do pickles of the public names: on each line a module, and then names in it.
"""

import operator
import pickle
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

import pyasc

HERE = Path(__file__).parent


def test_every_name_that_a_pickle_may_hold_is_still_found():
    pytest.importorskip("torch")
    for module, *names in map(str.split, (HERE / "pickled_names.txt").read_text(encoding="utf-8").splitlines()):
        operator.attrgetter(*names)(import_module(module))


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "1.26.1", reason="it cannot read NumPy 2's pickles")
def test_pickles_without_bytecode_load_and_work():
    old = {name: pickle.loads(data) for name, data in pickle.loads((HERE / "release.pickle").read_bytes()).items()}
    x = np.arange(16, dtype=np.float32).reshape(2, 8)
    np.testing.assert_array_equal(old["graph"](x), x + 1)
    assert old["builtin"] is pyasc.ops.add
    assert old["even"] == pyasc.tiling.even(100, "float32")
    assert old["spec"] == pyasc.TensorSpec((2,), "float32")
    assert old["const"] == pyasc.ConstExpr(3)
    assert old["platform"].name == "Ascend910B1" and old["q"].get_core_num_aiv() == 48
    assert isinstance(old["mm"], pyasc.tiling.MultiCoreMatmulTiling) and isinstance(old["ct"], pyasc.TCubeTiling)

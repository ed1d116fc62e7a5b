"""Operators in other processes."""

import copy
import pickle
import subprocess
import sys

import numpy as np
from sample_operators import double_and_transposed_triple

import pyasc

SCRIPT = """
import pickle, sys
import pyasc

FACTOR = 3.0

def triple_tile(x, y):
    pyasc.Muls(y, x, FACTOR, y.GetSize())

@pyasc.kernel
def bump_kernel(y):
    y_gm = pyasc.GlobalTensor()
    y_gm.SetGlobalBuffer(y)
    y_gm.SetValue(0, y_gm.GetValue(0) + FACTOR)

triple = pyasc.templates.EleWise(triple_tile, pyasc.templates.OpTraits([pyasc.float32], [pyasc.float32]))

def tiling(plan, x, y):
    assert op.name == "Local"  # an operator that its own functions refer to
    tripled = plan.workspace(x.shape, x.dtype)
    plan.call(triple, x, tripled)
    plan.call(pyasc.ops.add, tripled, x, out=y)
    plan.launch(bump_kernel, 1, y)

op = pyasc.Operator("Local", inputs=[pyasc.Input("x")], outputs=[pyasc.Output("y")], tiling=tiling,
                    infer=lambda x: x.shape)
sys.stdout.buffer.write(pickle.dumps(op))
"""


def test_an_operator_from_a_script_that_is_gone(tmp_path):
    script = tmp_path / "gone.py"
    script.write_text(SCRIPT)
    data = subprocess.run([sys.executable, script], stdout=subprocess.PIPE, check=True, timeout=120).stdout
    script.unlink()
    assert pickle.loads(data)(np.float32([1, 2])).tolist() == [7, 8]


def test_an_operator_that_calls_another():
    restored = pickle.loads(pickle.dumps(double_and_transposed_triple))
    assert restored(np.float32([[1, 2]]))[1].tolist() == [[3], [6]]


def test_built_in_operators_travel_by_name():
    assert pickle.loads(pickle.dumps(pyasc.ops.add)) is copy.deepcopy(pyasc.ops.add) is pyasc.ops.add


def test_what_holds_a_high_level_instruction_travels():
    traits = pyasc.templates.OpTraits(inputs=[pyasc.float32], outputs=[pyasc.float32])
    total = pickle.loads(pickle.dumps(pyasc.templates.Reduce(pyasc.templates.SUM, traits)))
    x, y = np.arange(15, dtype=np.float32).reshape(3, 5), np.zeros((3, 1), np.float32)
    total(x, y, axis=(1,))
    np.testing.assert_array_equal(y[:, 0], x.sum(1))

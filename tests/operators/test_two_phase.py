"""The aclnn call."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sample_operators import double_and_transposed_triple, scale_shift, step

import pyasc
from support import check, guarded, random


def test_phase_one_computes_nothing_and_phase_two_runs_once():
    x, y = random((8, 1023), np.float32, 0), np.zeros((8, 1023), np.float32)
    size, executor = scale_shift.get_workspace_size(x, y, scale=2.0)
    assert size == 0 and not y.any()
    with pyasc.Stream() as stream:
        executor.run(None, stream)
    assert_array_equal(y, x * 2)
    with pytest.raises(pyasc.Error, match="spent") as caught:
        executor.run(None, None)
    assert caught.value.status == 161002


def test_every_way_to_pass_the_arguments():
    x = np.ones(3, np.float32)
    for args, keywords in [((x, None, 3.0), {}), ((x, x), {"scale": 2}), ((), {"x": x, "scale": 3})]:
        y = np.zeros(3, np.float32)
        scale_shift.get_workspace_size(*args, y, **keywords)[1].run()
        assert y.tolist() == [3, 3, 3]
    scale_shift.get_workspace_size(x, y=y)[1].run()
    assert y.tolist() == [1, 1, 1]
    with pytest.raises(pyasc.OperatorError, match="inputs and then the outputs: x, shift, y") as caught:
        scale_shift.get_workspace_size(x)
    assert caught.value.status == 161001
    with pytest.raises(pyasc.OperatorError, match="no parameter 'scal'"):
        scale_shift.get_workspace_size(x, y, scal=2)


def test_an_in_place_tensor_appears_once_and_can_be_swapped():
    first, second = np.zeros(5, np.int16), np.zeros(10, np.int16)
    executor = step.get_workspace_size(first, np.int16([2]))[1].set_repeatable()
    executor.run()
    executor.run()
    executor.set_output(0, second[::2])
    executor.set_input(1, np.int16([7]))
    executor.run()
    assert (first.tolist(), second.tolist()) == ([4] * 5, [7, 0] * 5)
    with pytest.raises(pyasc.OperatorError, match=r"input 0 must be int16\[5\], not int16\[10\]"):
        executor.set_input(0, second)
    executor.destroy()
    with pytest.raises(pyasc.OperatorError, match="spent"):
        executor.run()


def test_the_workspace_is_used_and_checked():
    x = random((5, 9), np.float32, 0)
    doubled, transposed = guarded((5, 9), np.float32), guarded((9, 5), np.float32)
    size, executor = double_and_transposed_triple.get_workspace_size(x, doubled, transposed)
    assert size == 512
    for workspace, status in [(None, 161001), (np.empty(size - 1, np.uint8), 161002), (doubled.base, 161002)]:
        with pytest.raises(pyasc.OperatorError, match="workspace") as caught:
            executor.run(workspace)
        assert caught.value.status == status
    workspace = np.zeros(size, np.uint8)
    executor.run(workspace)
    check(transposed, (x + x * 2).T)
    assert workspace.any()


def test_empty_outputs_need_no_workspace():
    x = np.empty((0, 3), np.float32)
    size, executor = double_and_transposed_triple.get_workspace_size(x, x.copy(), x.T.copy())
    assert size == 0
    executor.run(None, None)

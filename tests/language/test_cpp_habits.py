"""What an Ascend C programmer writes out of habit."""

import numpy as np

import pyasc as A


def test_array_fields_take_assignment_in_run_time_branches(engine):
    @A.kernel
    def kernel(y, n):
        info, other = A.MrgSort4Info(repeat_time=2), A.MrgSort4Info()
        for i in range(n):
            if i > 0:
                info.element_lengths[1] += i
        y[0], y[1], y[2] = info.element_lengths[1], other.element_lengths[1], info.repeat_times

    kernel[1](y := np.ones(3, np.int32), 4)
    assert y.tolist() == [6, 0, 2]

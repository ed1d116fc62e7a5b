"""The cube's own instructions in `asc`, whose structs order their fields otherwise."""

import numpy as np
from asc_helpers import on_gm

import asc


def test_a_product_with_no_kernel_type(engine):
    @asc.jit
    def kernel(a, w, c):
        a1, b1 = (asc.LocalTensor(asc.half, asc.TPosition.A1, start, 256) for start in (0, 512))
        a2, b2 = (asc.LocalTensor(asc.half, position, 0, 256) for position in (asc.TPosition.A2, asc.TPosition.B2))
        sums = asc.LocalTensor(asc.float32, asc.TPosition.CO1, 0, 256)
        asc.data_copy(a1, on_gm(a), 256)
        asc.data_copy(b1, on_gm(w), 256)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.load_data(a2, a1, asc.LoadData2DParams())
        asc.load_data(b2, b1, params=asc.LoadData2DParams())
        for clears in (True, False):
            asc.pipe_barrier(asc.PipeID.PIPE_ALL)
            asc.mmad(sums, a2, b2, asc.MmadParams(16, 16, 16, False, 0, False, False, False, 0, False, clears))
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        params = asc.FixpipeParamsV220(16, 16, 16, 16, asc.QuantModes.F322F16, 0, 1, 0, 0, True)
        asc.fixpipe(on_gm(c), sums, params, asc.FixpipeConfig.cfg_row_major())

    a, w, c = np.random.default_rng(0).integers(-4, 5, (3, 16, 16)).astype(np.float16)
    kernel[1](a, w, c)
    np.testing.assert_array_equal(c, np.maximum(2 * a @ w.T, 0))

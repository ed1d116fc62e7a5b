"""What an Ascend C programmer writes out of habit."""

import numpy as np
import pytest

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


def on_tiles(body, *scalars):
    """Calls `body` on int16 tiles of zeros and of 0 to 511, and returns the first."""

    @A.kernel
    def kernel(y, *scalars):
        out, dst, src = A.GlobalTensor(), A.LocalTensorAuto(A.int16, 512), A.LocalTensorAuto(A.int16, 512)
        out.SetGlobalBuffer(y)
        A.Duplicate(dst, 0, 512)
        A.CreateVecIndex(src, 0, 512)
        body(dst, src, *scalars)
        A.DataCopy(out, dst, [1, 32, 0, 0])

    kernel[1](y := np.zeros(512, np.int16), *scalars)
    return y


def test_braces_and_both_spellings_of_the_repeats(engine):
    def body(dst, src, step):
        A.Adds(dst, src, 1, mask=128, repeat_time=2, repeat_params=(1, 1, 8, step))
        A.Copy(dst[256], src, 128, repeat_times=1, repeat_params=[1, 1, 8, 8])

    assert on_tiles(body, 16).tolist() == [*range(1, 129), *range(257, 385), *range(128), *[0] * 128]
    with pytest.raises(A.CompileError, match="7 values, but a BinaryRepeatParams has 6"):
        on_tiles(lambda dst, src: A.Add(dst, src, src, 128, 1, (1,) * 7))


@pytest.mark.parametrize(
    "body, keyword",
    [
        (lambda d, s, n: A.ShiftRight(d, s, 1, 128, 1, (), True), "round_en"),
        (lambda d, s, n: A.CastDeq(d.ReinterpretCast(A.int8), s, 128), "is_vec_deq= and half_block="),
        (lambda d, s, n: A.GatherMask(d, s, 1, False, 0, (1, n)), "src0_repeat_stride"),
        (lambda d, s, n: A.GatherMask(d, s, 1, False, 0, (), 0), "receives the count"),
    ],
)
def test_one_warning_where_cpp_differs(body, keyword):
    with pytest.warns(A.KernelWarning, match=keyword) as caught, A.simulate():
        on_tiles(body, 2)
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.filterwarnings("error")
def test_no_warning_where_it_makes_no_difference(engine):
    def body(dst, src, repeats):
        params = A.GatherMaskParams(repeat_times=2)
        params.src0_repeat_stride = 0
        A.GatherMask(dst, src, 1, False, 0, params)
        A.GatherMask(dst, src, 1, False, 0, A.GatherMaskParams(1, repeats))
        A.CastDeq(dst.ReinterpretCast(A.int8), src, 128, is_vec_deq=False, half_block=False)

    on_tiles(body, 1)


def test_scalar_helpers_and_the_way_around_the_cache(engine):
    @A.kernel
    def kernel(y, n):
        mine = y + A.GetBlockIdx()
        A.WriteGmByPassDCache(mine, A.ReadGmByPassDCache(mine) + A.Ceil(n, 8) + A.AlignUp(n, A.ONE_BLK_SIZE))

    kernel[2](y := np.int32([100, 200]), 33)
    assert y.tolist() == [169, 269]

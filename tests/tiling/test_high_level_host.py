"""The host's size queries and tiling functions."""

import pickle

import pytest

import pyasc


def test_documented_sizes():
    assert pyasc.GetSinhMaxMinTmpSize((8, 128), 4, False) == (4096, 256)
    assert pyasc.get_sinh_max_min_tmp_size([8, 128], 2, True) == (8192, 1024)
    assert pyasc.GetSinhMaxMinTmpSize([3], 4, False) == (256, 256)
    assert pyasc.GetRoundMaxMinTmpSize([1024], 4, False) == (0, 0)
    assert pyasc.GetRoundMaxMinTmpSize([1024], 2, False) == (2048, 256)
    assert pyasc.GetAscendQuantMaxMinTmpSize([1001], 4) == (2016, 512)
    assert (pyasc.GetSoftMaxMinTmpSize((8, 64), 4, False), pyasc.GetSoftMaxMaxTmpSize((8, 64), 4, False)) == (544, 4352)


@pytest.mark.parametrize(
    "name, arguments, expected",
    [
        ("Exp", ([100], 2, False), (1600, 1024)),
        ("Round", (None, [1024], 2, False), (2048, 256)),
        ("Power", ([1], [128], False, 4, False), (2816, 1536)),
        ("CumSum", ([20, 8], 2, True, False), (1536, 768)),
        ("Mean", (100, 2, 4, False), (480, 480)),
        ("TopK", (None, 32, 2, False, True, pyasc.TOPK_NSMALL, False, 4), (832, 832)),
        ("BroadCast", (None, [3, 1], [3, 10], 4, False), (448, 768)),
        ("ReduceSum", ([1, 128], pyasc.TensorDataType.DT_FLOAT, pyasc.ReducePattern.AR, True, False), (512, 512)),
        ("ReduceMax", ([8, 20], pyasc.TensorDataType.DT_FLOAT16, pyasc.ReducePattern.RA, True, False), (256, 256)),
        ("LayerNorm", ([2, 3, 16, 13], 4, True), (832, 192)),
        ("LayerNorm", ([3, 13], 2, False, True, False), (1184, 288)),
        ("GroupNorm", ([2, 6, 3, 5], 4, False, 2), (2368, 640)),
    ],
)
def test_sizes_worked_by_hand(name, arguments, expected):
    assert getattr(pyasc, f"Get{name}MaxMinTmpSize")(*arguments) == expected


@pytest.mark.parametrize(
    "name",
    [
        "Round",
        "Power",
        "CumSum",
        "Arange",
        "Sum",
        "Mean",
        "TopK",
        "Broadcast",
        "AscendAntiQuant",
        "ReduceAny",
        "RmsNorm",
        "SoftmaxFlashV2",
    ],
)
def test_queries_with_lists_of_their_own_take_the_short_one_too(name):
    query = pickle.loads(pickle.dumps(getattr(pyasc, f"Get{name}MaxMinTmpSize")))
    assert query([8, 64], 4) == query(src_shape=[8, 64], type_size=4, is_reuse_source=False) == query([8, 64], 4, False)


def test_every_query_has_both_spellings():
    names = dir(pyasc)
    camel = {name.lower() for name in names if name.endswith("TmpSize")}
    assert len(camel) > 60 and camel == {name.replace("_", "") for name in names if name.endswith("_tmp_size")}


def test_tilings_cover_their_rows():
    tiling = pyasc.SoftMaxTiling()
    pyasc.SoftMaxTilingFunc((2, 5, 64), 4, 1000, tiling)
    assert (tiling.src_m, tiling.src_k, tiling.out_max_k) == (10, 64, 8)
    assert tiling.split_m * tiling.range_m + tiling.tail_m == 10
    tiling = pyasc.RmsNormTiling()
    pyasc.get_rms_norm_tiling_info((2, 5, 64), (2, 5, 50), 1000, 2, tiling)
    assert tiling.reciprocal_of_h_length == 1 / 50
    assert tiling.main_bsh_length * tiling.loop_round + tiling.tail_bsh_length == 640
    tiling = pyasc.LayerNormTiling()
    pyasc.GetLayerNormNDTilingInfo((7, 50), 0, 2, False, tiling)
    assert (tiling.b_length, tiling.s_length, tiling.h_length, tiling.original_h_length) == (1, 7, 64, 50)


@pytest.mark.parametrize(
    "call, error, words",
    [
        (lambda: pyasc.GetSinMaxMinTmpSize(1024, 4), TypeError, "sequence of integers"),
        (lambda: pyasc.GetSinMaxMinTmpSize([-1], 4), ValueError, "negative"),
        (lambda: pyasc.GetSinMaxMinTmpSize([8], 32), ValueError, "bytes of one element"),
        (lambda: pyasc.SoftMaxTilingFunc(8, 4, 0, pyasc.SoftMaxTiling()), TypeError, "sequence of integers"),
        (lambda: pyasc.SoftMaxTilingFunc([8], 4, 0, None), TypeError, "filled in place"),
        (
            lambda: pyasc.GetRmsNormTilingInfo([1, 1, 50], [1, 1, 50], 0, 4, pyasc.RmsNormTiling()),
            ValueError,
            "32-byte",
        ),
    ],
)
def test_bad_arguments(call, error, words):
    with pytest.raises(error, match=words):
        call()

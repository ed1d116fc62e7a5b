"""The benchmark's production-style operators agree with torch, on shapes with ragged tiles and uneven cores."""

import pytest

pytest.importorskip("torch")

from benchmarks.operators import CASES, common

SHAPES = {
    "rope_half": {"tokens": 23, "heads": 12, "dim": 160},
    "add_rms_norm_quant": {"rows": 20, "cols": 2100},
    "group_norm_silu": {"batch": 2, "channels": 12, "pixels": 80, "groups": 4},
    "short_softmax": {"rows": 230, "cols": 192},
    "cross_entropy": {"rows": 71, "classes": 1003},
    "arg_max": {"rows": 47, "cols": 1536},
    "moe_routing": {"tokens": 151, "k": 6},
    "embedding": {"tokens": 61, "vocabulary": 17, "cols": 2501},
    "scatter_add": {"rows": 61, "segments": 7, "cols": 1251},
    "cumsum": {"rows": 101, "cols": 203},
    "broadcast_maximum": {"rows": 143, "cols": 197},
    "max_pool": {"shape": (2, 7, 9, 144)},
    "depthwise_conv": {"shape": (2, 5, 7, 72), "stride": 2},
    "resize_bilinear": {"shape": (1, 2, 5, 13), "size": (7, 75)},
    "foreach_addcdiv": {"sizes": (20_001, 1, 77)},
    "mixed_adamw": {"total": 12_345},
    "transpose_021": {"shape": (2, 131, 137)},
    "permute": {"shape": (2, 41, 3, 2, 1203)},
}


@pytest.mark.parametrize("name", CASES)
def test_an_operator_agrees_with_torch(name, engine, monkeypatch):
    monkeypatch.setattr(common, "CORES", 3)  # so that small shapes give each core several tiles
    *_, check = CASES[name](**SHAPES[name])
    check()


@pytest.mark.parametrize("name", CASES)
def test_the_eager_peers_agree_and_an_idle_one_does_not(name):
    case = CASES[name](**SHAPES[name])
    for peer in case.eager:
        case.check(peer)
    with pytest.raises(AssertionError):
        case.check(lambda: case.outputs)

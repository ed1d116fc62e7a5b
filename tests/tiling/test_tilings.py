import copy
import inspect
import pickle
import pydoc
import sys

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

import pyasc
from pyasc import tiling
from pyasc.chip.platforms import memoized
from pyasc.templates import OpTraits

UB = 196352
ADD = OpTraits(inputs=(np.float32, np.float32), outputs=(np.float32,))
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=150)
totals = st.one_of(st.integers(0, 3000), st.integers(48_000, 52_000), st.integers(0, 1 << 34))
types = st.sampled_from([pyasc.int8, pyasc.float16, pyasc.bfloat16, pyasc.float32, pyasc.int64])
budgets = st.fixed_dictionaries(
    {
        "buffers": st.integers(1, 9),
        "depth": st.integers(1, 3),
        "reserved": st.integers(0, 100_000),
        "cores": st.none() | st.integers(1, 70),
    }
)


def fits(tile_bytes, budget):
    return tile_bytes * budget["buffers"] * budget["depth"] + budget["reserved"] <= UB


@pytest.mark.parametrize(
    "total, dtype, expected",
    [
        (0, np.float32, (1, 0, 8176)),
        (1025, np.float32, (2, 520, 8176)),
        (131072, np.float16, (48, 2736, 16352)),
        (393216, np.float32, (48, 8192, 8176)),
        (1000000, np.float32, (48, 20840, 8176)),
        (48 * 1024 + 1, np.int8, (47, 1056, 32704)),
    ],
)
def test_even(total, dtype, expected):
    assert tiling.even(total, dtype) == expected


@pytest.mark.parametrize(
    "total, dtype, cores, ub, expected",
    [
        (660, np.float16, 4, UB, (4, 2, 16352, 176, 160, 1, 1, 176, 160)),
        (660, np.float16, 4, 1536, (4, 2, 128, 176, 160, 2, 2, 48, 32)),
        (660, np.float16, 4, 960, (4, 2, 80, 176, 160, 3, 2, 16, 80)),
        (8184, np.int16, None, UB, (48, 32, 16352, 176, 160, 1, 1, 176, 160)),
        (0, np.float32, None, UB, (1, 0, 8176, 8, 0, 1, 0, 8, 8176)),
        (1000000, np.float32, None, UB, (48, 8, 8176, 20840, 20832, 3, 3, 4488, 4480)),
    ],
)
def test_balanced(total, dtype, cores, ub, expected):
    assert tiling.balanced(total, dtype, cores=cores, reserved=UB - ub) == expected


@pytest.mark.parametrize(
    "total, hyper, expected",
    [
        (0, {}, (1, 0, 0, 0, 32)),
        (1, {}, (1, 0, 0, 1, 32)),
        (100, {}, (1, 3, 0, 4, 32)),
        (1023, {}, (1, 4, 0, 127, 224)),
        (10000, {}, (19, 4, 2, 16, 128)),
        (16384, {}, (32, 4, 0, 0, 128)),
        (131072, {}, (48, 4, 3, 32, 672)),
        (1000000, {}, (48, 4, 0, 4672, 5184)),
        (2000000, {}, (48, 8, 1, 4160, 5184)),
        (2**24, {}, (48, 45, 6, 3712, 7744)),
        (2**24, {"n_buffer_num": 1}, (48, 22, 25, 96, 15520)),
        (2**24, {"rsv_live_cnt": 1}, (48, 67, 40, 2304, 5152)),
        (8192, {"single_core_base_line": 1024, "data_split_factor": [4, 4, 8, 6]}, (8, 4, 0, 0, 256)),
    ],
)
def test_elewise(total, hyper, expected):
    assert tiling.elewise(total, ADD, **hyper) == expected


@seeded
@given(totals, types, budgets)
def test_even_covers_everything_once(total, dtype, budget):
    blocks, length, tile = tiling.even(total, dtype, **budget)
    assert 1 <= blocks <= (budget["cores"] or 48)
    assert (blocks - 1) * length < total <= blocks * length or (total, blocks) == (0, 1)
    assert length * dtype.itemsize % 32 == tile * dtype.itemsize % 32 == 0
    assert fits(tile * dtype.itemsize, budget) and not fits(tile * dtype.itemsize + 32, budget)


@seeded
@given(totals, types, budgets)
def test_balanced_covers_everything_once(total, dtype, budget):
    t = tiling.balanced(total, dtype, **budget)
    covered = t.tail_block_num * t.big_core_data_num + (t.block_dim - t.tail_block_num) * t.small_core_data_num
    assert 0 <= (covered - total) * dtype.itemsize < 32
    assert (t.final_big_tile_num - 1) * t.tile_data_num + t.big_tail_data_num == t.big_core_data_num
    assert (t.final_small_tile_num - 1) * t.tile_data_num + t.small_tail_data_num == t.small_core_data_num
    assert 0 < t.big_tail_data_num <= t.tile_data_num and 0 < t.small_tail_data_num <= t.tile_data_num
    assert fits(t.tile_data_num * dtype.itemsize, budget)


@seeded
@given(
    totals,
    st.lists(types, max_size=5),
    st.lists(types, min_size=1, max_size=3),
    st.lists(types, max_size=4),
    st.integers(1, 2),
)
def test_elewise_covers_everything_once(total, inputs, outputs, temps, depth):
    t = tiling.elewise(total, OpTraits(inputs, outputs, temps), n_buffer_num=depth)
    assert (t.block_num * t.num_per_block + t.tail_block_cnt) * t.tiled_cnt + t.tail_elem_cnt == total
    assert t.tail_block_cnt < t.block_num <= 48 and t.tail_elem_cnt < t.tiled_cnt and t.tiled_cnt % 32 == 0
    assert t.tiled_cnt * (depth * sum(d.itemsize for d in inputs + outputs) + sum(d.itemsize for d in temps)) <= UB


@seeded
@given(st.integers(0, 100_000), st.integers(0, 300) | st.integers(0, 300_000), types, budgets)
def test_rows_covers_everything_once(rows, cols, dtype, budget):
    t = tiling.rows(rows, cols, dtype, **budget)
    assert (t.num_blocks - 1) * t.rows_per_block < rows <= t.num_blocks * t.rows_per_block or rows == 0
    assert 1 <= t.num_blocks <= (budget["cores"] or 48) and 1 <= t.rows_per_tile <= t.rows_per_block
    row_bytes = t.tile_cols * dtype.itemsize
    assert row_bytes > 0 and row_bytes % 32 == 0 and fits(t.rows_per_tile * row_bytes, budget)
    assert t.tile_cols >= cols or (t.rows_per_tile == 1 and not fits(row_bytes + 32, budget))


def test_the_platform_is_part_of_the_memo():
    def cores():
        return [
            tiling.even(1 << 20, np.float32)[0],
            tiling.balanced(1 << 20, np.float32)[0],
            tiling.elewise(1 << 20, ADD)[0],
            tiling.rows(960, 1024, np.float32)[0],
        ]

    assert cores() == [48] * 4
    pyasc.set_platform("Ascend910B4")
    assert cores() == [40] * 4


def test_any_spelling_of_dtypes_and_integers():
    torch = pytest.importorskip("torch")
    for dtype in (pyasc.bfloat16, ml_dtypes.bfloat16, np.dtype(ml_dtypes.bfloat16), torch.bfloat16, np.dtype("f2")):
        result = tiling.even(np.int32(131072), dtype)
        assert result == (48, 2736, 16352) and {type(field) for field in result} == {int}


@pytest.mark.parametrize(
    "name, value",
    [
        ("single_core_base_line", 255),
        ("single_core_base_line", 131073),
        ("ub_size_limit_threshold", 0.49),
        ("ub_size_limit_threshold", 0.97),
        ("ub_size_limit_threshold", float("nan")),
        ("n_buffer_num", 0),
        ("n_buffer_num", 3),
        ("split_data_shape", (1, 1, 2)),
        ("split_data_shape", (1, 2)),
        ("split_data_shape", 5),
        ("data_split_factor", (0, 1, 1, 1)),
        ("data_split_factor", (1, 1, 1, 33)),
        ("data_split_factor", (1, 1, 1)),
        ("rsv_live_cnt", 2),
    ],
)
def test_a_hyper_parameter_out_of_range_is_named(name, value):
    with pytest.raises(ValueError, match=name):
        tiling.elewise(1000, ADD, **{name: value})


@pytest.mark.parametrize("function", [tiling.even, tiling.balanced])
@pytest.mark.parametrize(
    "change, error, words",
    [
        ({"total": -1}, ValueError, "total"),
        ({"total": 8.0}, TypeError, "total"),
        ({"depth": 0}, ValueError, "depth"),
        ({"dtype": np.complex64}, TypeError, "dtype"),
        ({"cores": 0}, ValueError, "cores"),
        ({"reserved": UB}, ValueError, "do not fit"),
        ({"buffers": 0}, ValueError, "buffers"),
    ],
)
def test_a_bad_argument_is_named(function, change, error, words):
    function(8, np.float32)
    with pytest.raises(error, match=words):
        function(**{"total": 8, "dtype": np.float32, **change})


def test_a_size_that_could_change_in_place_is_refused():
    with pytest.raises(TypeError, match=r"convert it with int\(\)"):
        tiling.even(pytest.importorskip("torch").tensor(100), np.float32)


def test_a_result_is_not_remembered_if_the_platform_changed_meanwhile():
    @memoized
    def cores():
        count = pyasc.get_platform().aiv_cores
        pyasc.set_platform("Ascend910B4")
        return count

    try:
        assert [cores(), cores()] == [40, 40]
    finally:
        pyasc.set_platform("Ascend910B1")


def test_repeated_calls_are_told_apart():
    for _ in range(2):
        assert tiling.even(8, np.float32).num_blocks == 1
        with pytest.raises(TypeError):
            tiling.even(8.0, np.float32)


def test_repeated_calls_follow_the_platform_and_leak_nothing():
    total = 1 << 20
    assert [tiling.balanced(total, np.float32)[0] for _ in range(2)] == [48, 48]
    pyasc.set_platform("Ascend910B4")
    result = tiling.balanced(total, np.float32)
    references = sys.getrefcount(result)
    assert {tiling.balanced(total, np.float32)[0] for _ in range(100)} == {40}
    assert sys.getrefcount(result) == references


@pytest.mark.filterwarnings("ignore:Dynamo detected a call to a `functools.lru_cache`")
def test_torch_compile_traces_a_tiling():
    torch = pytest.importorskip("torch")
    scaled = torch.compile(lambda x: x * tiling.even(x.numel(), x.dtype).block_length, backend="eager", fullgraph=True)
    assert scaled(torch.ones(64))[0] == 64


def test_a_tiling_is_like_any_function():
    assert pickle.loads(pickle.dumps(tiling.even)) is tiling.even is copy.deepcopy(tiling.even)
    assert list(inspect.signature(tiling.even).parameters)[:2] == ["total", "dtype"]
    assert all(
        words in pydoc.render_doc(tiling.even, renderer=pydoc.plaintext) for words in ("even(", "depth", "Equal")
    )


def test_a_kernel_may_tile_constants():
    @pyasc.kernel
    def count(result):
        gm = pyasc.GlobalTensor()
        gm.SetGlobalBuffer(result)
        gm.SetValue(0, tiling.even(1 << 20, pyasc.float32, cores=5).num_blocks)

    count[1](result := np.zeros(1, np.int32))
    assert result[0] == 5

"""How to share elements among the cores, and cut each share into tiles that fit UB."""

from __future__ import annotations

import numbers
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..chip import platforms
from ..chip.table import BLOCK_BYTES, MAX_BLOCKS
from ..ir import dtypes
from ..ir.memory import per_block

_MIN_ELEMENTS_PER_CORE = 1024
_ELEWISE_GRAIN = 32  # elements, whatever their size


class EvenTiling(NamedTuple):
    """Block i takes the elements from `i * block_length`, `tile_length` at a time. The last block may be short."""

    num_blocks: int
    block_length: int
    tile_length: int


class BalancedTiling(NamedTuple):
    """The first `tail_block_num` cores are big: they take 32 bytes more than the small ones.

    A core has `*_core_data_num` elements in `final_*_tile_num` tiles of `tile_data_num`, the last of which has
    `*_tail_data_num`. All include the padding that rounds the total up to 32 bytes.
    """

    block_dim: int
    tail_block_num: int
    tile_data_num: int
    big_core_data_num: int
    small_core_data_num: int
    final_big_tile_num: int
    final_small_tile_num: int
    big_tail_data_num: int
    small_tail_data_num: int


class EleWiseTiling(NamedTuple):
    """Each block takes `num_per_block` tiles of `tiled_cnt` elements, and the first `tail_block_cnt` one more.

    The last block also takes the final `tail_elem_cnt` elements.
    """

    block_num: int
    num_per_block: int
    tail_block_cnt: int
    tail_elem_cnt: int
    tiled_cnt: int


class RowTiling(NamedTuple):
    """Block i takes the rows from `i * rows_per_block`, `rows_per_tile` at a time, `tile_cols` elements apart in UB.

    If a row does not fit a buffer, `tile_cols` is less than its length and `rows_per_tile` is 1.
    """

    num_blocks: int
    rows_per_block: int
    rows_per_tile: int
    tile_cols: int


@platforms.memoized
def even(
    total: int, dtype: Any, buffers: int = 3, depth: int = 2, cores: int | None = None, *, reserved: int = 0
) -> EvenTiling:
    """Equal shares of `total` elements, for `buffers` queues of `depth` tiles. `reserved` bytes of UB are left free."""
    total, grain = _integer("total", total, 0), _elements_per_block(dtype)
    wanted = _cores_for(total, cores)
    block_length = _ceildiv(total, wanted * grain) * grain
    # Rounding the shares up can leave the last cores with nothing, so they are counted again.
    num_blocks = _ceildiv(total, block_length) if total else 1
    return EvenTiling(num_blocks, block_length, _blocks_per_tile(buffers, depth, reserved) * grain)


@platforms.memoized
def balanced(
    total: int, dtype: Any, buffers: int = 3, depth: int = 2, cores: int | None = None, *, reserved: int = 0
) -> BalancedTiling:
    """Deals whole 32-byte blocks to big and small cores. The last core may run up to 31 bytes past `total`."""
    grain = _elements_per_block(dtype)
    blocks = _ceildiv(_integer("total", total, 0), grain)
    block_dim = max(1, min(_core_count(cores), blocks))
    share, big_cores = divmod(blocks, block_dim)
    tile = _blocks_per_tile(buffers, depth, reserved) * grain
    big, small = (share + 1) * grain, share * grain
    return BalancedTiling(
        block_dim,
        big_cores,
        tile,
        big,
        small,
        _ceildiv(big, tile),
        _ceildiv(small, tile),
        big % tile or tile,
        small % tile or tile,
    )


@platforms.memoized
def rows(
    rows: int, cols: int, dtype: Any, buffers: int = 3, depth: int = 2, cores: int | None = None, *, reserved: int = 0
) -> RowTiling:
    """Whole rows of a `rows` x `cols` matrix per block and per tile, each padded to 32 bytes in UB."""
    rows, cols, grain = _integer("rows", rows, 0), _integer("cols", cols, 0), _elements_per_block(dtype)
    rows_per_block = max(1, _ceildiv(rows, _cores_for(rows * cols, cores)))
    tile = _blocks_per_tile(buffers, depth, reserved) * grain
    tile_cols = min(max(1, _ceildiv(cols, grain)) * grain, tile)
    return RowTiling(
        max(1, _ceildiv(rows, rows_per_block)), rows_per_block, min(tile // tile_cols, rows_per_block), tile_cols
    )


def elewise(
    total: int,
    traits: Any,
    *,
    single_core_base_line: int = 512,
    ub_size_limit_threshold: float = 0.95,
    n_buffer_num: int = 2,
    split_data_shape: Sequence[int] = (1024, 32768, 65536),
    data_split_factor: Sequence[int] = (4, 4, 8, 6),
    rsv_live_cnt: int = 0,
) -> EleWiseTiling:
    """ATVC's element-wise tiling for an operator with these `traits`, with its hyper-parameters."""
    try:
        shape, factors = tuple(split_data_shape), tuple(data_split_factor)
    except TypeError:
        raise ValueError("split_data_shape and data_split_factor must be sequences of integers") from None
    return _elewise(
        total, traits, single_core_base_line, ub_size_limit_threshold, n_buffer_num, shape, factors, rsv_live_cnt
    )


@platforms.memoized
def _elewise(
    total: int,
    traits: Any,
    base_line: int,
    threshold: float,
    depth: int,
    shape: tuple[int, ...],
    factors: tuple[int, ...],
    live: int,
) -> EleWiseTiling:
    total = _integer("total", total, 0)
    base_line = _integer("single_core_base_line", base_line, 256, 128 * 1024)
    copies = _integer("n_buffer_num", depth, 1, 2) + _integer("rsv_live_cnt", live, 0, 1)
    if not isinstance(threshold, numbers.Real) or not 0.5 <= float(threshold) <= 0.96:
        raise ValueError(f"ub_size_limit_threshold must be from 0.5 to 0.96, not {threshold!r}")
    shape = tuple(_integer("each of split_data_shape", bound, 0) for bound in shape)
    if len(shape) != 3 or not shape[0] < shape[1] < shape[2]:
        raise ValueError(f"split_data_shape must be three strictly increasing integers, not {shape}")
    factors = tuple(_integer("each of data_split_factor", factor, 1, 32) for factor in factors)
    if len(factors) != 4:
        raise ValueError(f"data_split_factor must be four integers, not {factors}")
    if not all(hasattr(traits, name) for name in ("inputs", "outputs", "temps")):
        raise TypeError(f"traits must be a pyasc.templates.OpTraits, not {traits!r}")

    per_element = sum(t.itemsize for t in (*traits.inputs, *traits.outputs)) * copies
    per_element += sum(t.itemsize for t in traits.temps)
    limit = int(np.float32(platforms.current.ub_size) * np.float32(threshold)) // per_element
    if limit < _ELEWISE_GRAIN:
        raise ValueError(
            f"the operator needs {per_element} bytes of UB per element, so not even a tile of "
            f"{_ELEWISE_GRAIN} fits: use fewer tensors or n_buffer_num=1"
        )
    block_num = min(platforms.current.aiv_cores, max(1, total // base_line))
    average = total // block_num
    factor = factors[sum(average > bound for bound in shape)]
    tile = max(1, min(average // factor, limit) // _ELEWISE_GRAIN) * _ELEWISE_GRAIN
    tiles, tail = divmod(total, tile)
    return EleWiseTiling(block_num, *divmod(tiles, block_num), tail, tile)


def _ceildiv(a: int, b: int) -> int:
    return -(-a // b)


def _integer(name: str, value: Any, least: int, greatest: int | None = None) -> int:
    if not isinstance(value, numbers.Integral):  # a tensor could change after its tiling was remembered
        advice = ": convert it with int()" * hasattr(value, "__index__")
        raise TypeError(f"{name} must be an integer, not {value!r}{advice}")
    number = int(value)
    if number < least or (greatest is not None and number > greatest):
        allowed = f"at least {least}" if greatest is None else f"from {least} to {greatest}"
        raise ValueError(f"{name} must be {allowed}, not {number}")
    return number


def _elements_per_block(dtype: Any) -> int:
    found = dtypes.find(dtype)
    if found is None:
        raise TypeError(f"{dtype!r} is not a supported dtype: use one such as pyasc.float32 or x.dtype")
    return per_block(found)


def _core_count(cores: int | None) -> int:
    return platforms.current.aiv_cores if cores is None else _integer("cores", cores, 1, MAX_BLOCKS)


def _cores_for(total: int, cores: int | None) -> int:
    """As many cores as have enough elements to be worth starting."""
    return max(1, min(_core_count(cores), _ceildiv(total, _MIN_ELEMENTS_PER_CORE)))


def _blocks_per_tile(buffers: int, depth: int, reserved: int) -> int:
    tiles = _integer("buffers", buffers, 1) * _integer("depth", depth, 1)
    blocks = (platforms.current.ub_size - _integer("reserved", reserved, 0)) // BLOCK_BYTES // tiles
    if blocks < 1:
        raise ValueError(
            f"{buffers} buffers of depth {depth} and {reserved} reserved bytes do not fit the "
            f"{platforms.current.ub_size} bytes of UB"
        )
    return blocks

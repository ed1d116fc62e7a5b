"""The host functions that fill the tilings of the high-level instructions."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

from ...chip.table import BLOCK_BYTES
from ...language.advanced.tiling_data import LayerNormTiling, RmsNormTiling, SoftMaxTiling, TopkTiling


def checked_shape(shape: Any, name: str = "src_shape") -> list[int]:
    try:
        dims = [operator.index(length) for length in shape]
    except TypeError:
        raise TypeError(f"{name} must be a sequence of integers, not {shape!r}") from None
    if any(length < 0 for length in dims):
        raise ValueError(f"{name} has a negative length: {shape!r}")
    return dims


def checked_type_size(size: Any) -> int:
    if size not in (1, 2, 4, 8):
        raise ValueError(f"the type size is the bytes of one element, such as dtype.itemsize, not {size!r}")
    return int(size)


def _three_axes(shape: Any, name: str = "src_shape") -> tuple[int, int, int]:
    *leading, s, h = 1, 1, *checked_shape(shape, name)
    return math.prod(leading), s, h


def _padded(count: int, type_size: int) -> int:
    return count + -count % (BLOCK_BYTES // checked_type_size(type_size))


def _passes(rows: int, row_bytes: int, budget: int) -> tuple[int, int, int]:
    """How many rows fit the budget at once (at least one), how many such passes there are, and the rows left over."""
    at_once = max(1, min(rows, budget // max(1, row_bytes)))
    return at_once, *divmod(rows, at_once)


def _fill(tiling: Any, kind: type, **fields: Any) -> None:
    if not isinstance(tiling, kind):
        raise TypeError(f"tiling must be a {kind.__name__}, which is filled in place, not {tiling!r}")
    for name, value in fields.items():
        setattr(tiling, name, value)


def SoftMaxTilingFunc(
    src_shape: Sequence[int], data_type_size: int, local_work_space_size: int, tiling: SoftMaxTiling
) -> None:
    """Host code: fills the tiling of any member of the SoftMax family."""
    b, s, k = _three_axes(src_shape)
    m, block = b * s, _padded(1, data_type_size)
    split, passes, tail = _passes(m, 4 * (k + block), local_work_space_size)
    _fill(
        tiling,
        SoftMaxTiling,
        src_m=m,
        src_k=k,
        src_size=m * k,
        out_max_m=m,
        out_max_k=block,
        out_max_size=m * block,
        split_m=split,
        split_k=k,
        split_size=split * k,
        reduce_m=split,
        reduce_k=block,
        reduce_size=split * block,
        range_m=passes,
        tail_m=tail,
        tail_split_size=tail * k,
        tail_reduce_size=tail * block,
    )


def GetRmsNormTilingInfo(
    src_shape: Sequence[int],
    origin_src_shape: Sequence[int],
    stack_buffer_byte_size: int,
    type_size: int,
    tiling: RmsNormTiling,
    is_basic_block: bool = False,
) -> bool:
    """Host code: fills RmsNorm's tiling for a padded shape [B, S, H] and the same without padding. Returns True."""
    (b, s, h), original = _three_axes(src_shape), _three_axes(origin_src_shape, "origin_src_shape")[2]
    if h != _padded(h, type_size) or not 0 < original <= h:
        raise ValueError(
            f"rows of {original} elements cannot be stored as rows of {h}: src_shape's last length must "
            "cover origin_src_shape's, and fill whole 32-byte blocks"
        )
    main, passes, tail = _passes(b * s, 4 * (h + 1), stack_buffer_byte_size)
    _fill(
        tiling,
        RmsNormTiling,
        b_length=b,
        s_length=s,
        h_length=h,
        original_h_length=original,
        reciprocal_of_h_length=1 / original,
        main_bsh_length=main * h,
        main_bs_length=main,
        main_bs_length_align=_padded(main, 4),
        loop_round=passes,
        input_tail_pos=passes * main * h,
        tail_bsh_length=tail * h,
        tail_bs_length=tail,
    )
    return True


def GetLayerNormNDTilingInfo(
    src_shape: Sequence[int], stack_buffer_size: int, type_size: int, is_reuse_source: bool, tiling: LayerNormTiling
) -> None:
    """Host code: fills LayerNorm's tiling for [B, S, H], whose rows are padded to 32 bytes, or for
    [B, S, padded H, real H]."""
    dims = checked_shape(src_shape)
    b, s, h = _three_axes(dims[:3] if len(dims) == 4 else dims)
    original = dims[3] if len(dims) == 4 else h
    if original > h:
        raise ValueError(f"src_shape is [B, S, padded H, real H], but {original} is more than {h}")
    _fill(tiling, LayerNormTiling, b_length=b, s_length=s, h_length=_padded(h, type_size), original_h_length=original)


def TopKTilingFunc(
    platform: Any,
    inner: int,
    outter: int,
    k: int,
    data_type_size: int,
    is_init_index: bool,
    mode: Any,
    is_largest: bool,
    tiling: TopkTiling,
) -> bool:
    """Host code: fills TopK's tiling. Returns True."""
    _fill(tiling, TopkTiling, tmp_local_size=16 * operator.index(inner) // checked_type_size(data_type_size))
    return True


softmax_tiling_func = SoftMaxTilingFunc
get_rms_norm_tiling_info = GetRmsNormTilingInfo
get_layer_norm_nd_tiling_info = GetLayerNormNDTilingInfo
topk_tiling_func = TopKTilingFunc

"""The host functions that fill the tilings of the high-level instructions."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

from ...chip.table import BLOCK_BYTES
from ...language.advanced import temp_sizes
from ...language.advanced.softmax import SoftMaxShapeInfo
from ...language.advanced.tiling_data import (
    BatchNormTiling,
    ConfusionTransposeTiling,
    DeepNormTiling,
    GroupNormTiling,
    LayerNormGradBetaTiling,
    LayerNormGradTiling,
    LayerNormSeparateTiling,
    LayerNormTiling,
    PadTiling,
    RmsNormTiling,
    SoftMaxTiling,
    TopkTiling,
    UnPadTiling,
)
from ...language.vector.enums import TransposeType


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


def matrix(shape: Any) -> tuple[int, int]:
    """The number of rows, and their length."""
    b, s, h = _three_axes(shape)
    return b * s, h


def real_matrix(shape: Any) -> tuple[int, int]:
    """The same for a shape whose fourth length, if any, is that of a row without its padding."""
    dims = checked_shape(shape)
    return matrix(dims[:3] if len(dims) == 4 else dims)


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


def _row_fields(src_shape: Sequence[int], type_size: int) -> dict[str, int]:
    dims = checked_shape(src_shape)
    b, s, h = _three_axes(dims[:3] if len(dims) == 4 else dims)
    original = dims[3] if len(dims) == 4 else h
    if original > h:
        raise ValueError(f"src_shape is [B, S, padded H, real H], but {original} is more than {h}")
    return {"b_length": b, "s_length": s, "h_length": _padded(h, type_size), "original_h_length": original}


def GetLayerNormNDTilingInfo(
    src_shape: Sequence[int],
    stack_buffer_size: int,
    type_size: int,
    is_reuse_source: bool,
    tiling: Any,
    separate_tiling: LayerNormSeparateTiling | None = None,
) -> None:
    """Host code: fills LayerNorm's tiling for [B, S, H], whose rows are padded to 32 bytes, or for
    [B, S, padded H, real H]. For the second form, `is_compute_rstd` and a `LayerNormSeparateTiling` come last."""
    if separate_tiling is not None or isinstance(tiling, LayerNormSeparateTiling):
        a, r = matrix(src_shape)
        _fill(separate_tiling or tiling, LayerNormSeparateTiling, a_length=a, r_length=r)
    else:
        _fill(tiling, LayerNormTiling, **_row_fields(src_shape, type_size))


def GetLayerNormGradNDTilingInfo(
    src_shape: Sequence[int], stack_buffer_size: int, type_size: int, is_reuse_source: bool, tiling: LayerNormGradTiling
) -> None:
    """Host code: fills LayerNormGrad's tiling, for a shape as LayerNorm's."""
    _fill(tiling, LayerNormGradTiling, stack_buffer_size=stack_buffer_size, **_row_fields(src_shape, type_size))


def GetLayerNormGradBetaNDTilingInfo(
    src_shape: Sequence[int],
    stack_buffer_size: int,
    type_size: int,
    is_reuse_source: bool,
    tiling: LayerNormGradBetaTiling,
) -> None:
    """Host code: fills LayerNormGradBeta's tiling, for a shape as LayerNorm's."""
    _fill(tiling, LayerNormGradBetaTiling, stack_buffer_size=stack_buffer_size, **_row_fields(src_shape, type_size))


def GetDeepNormTilingInfo(
    src_shape: Sequence[int],
    origin_src_shape: Sequence[int],
    stack_buffer_size: int,
    type_size: int,
    is_reuse_source: bool,
    is_basic_block: bool,
    tiling: DeepNormTiling,
) -> bool:
    """Host code: fills DeepNorm's tiling, and says whether the device can do it in that much temporary buffer."""
    (b, s, h), original = _three_axes(src_shape), matrix(origin_src_shape)[1]
    _fill(tiling, DeepNormTiling, **_row_fields((b, s, h, original), type_size))
    least = temp_sizes.layer_norm(b * s, h, type_size, is_reuse_source).min
    return bool(h == tiling.h_length and original <= 2040 and stack_buffer_size >= least)


def GetBatchNormNDTilingInfo(
    src_shape: Sequence[int],
    origin_src_shape: Sequence[int],
    stack_buffer_byte_size: int,
    type_size: int,
    is_reuse_source: bool,
    tiling: BatchNormTiling,
    is_basic_block: bool = False,
) -> bool:
    """Host code: fills BatchNorm's tiling, and says whether the device can do it in that much temporary buffer."""
    b, (_, s, h) = _three_axes(origin_src_shape, "origin_src_shape")[0], _three_axes(src_shape)
    _fill(tiling, BatchNormTiling, original_b_length=b, mean_var_size=s * h)
    least = temp_sizes.batch_norm(b, s * h, checked_type_size(type_size), is_basic_block).min
    return bool(s * h == _padded(s * h, type_size) and stack_buffer_byte_size >= least)


def GetGroupNormNDTilingInfo(
    src_shape: Sequence[int],
    stack_buffer_size: int,
    type_size: int,
    is_reuse_source: bool,
    group_num: int,
    tiling: GroupNormTiling,
) -> None:
    """Host code: fills GroupNorm's tiling for [B, C, H, W]."""
    n, c, *plane = checked_shape(src_shape)
    if group_num < 1 or c % group_num:
        raise ValueError(f"{c} channels cannot be split into {group_num} equal groups")
    hw = math.prod(plane)
    _fill(tiling, GroupNormTiling, n=n, c=c, hw=hw, g=group_num, d=c // group_num, hw_align_size=_padded(hw, type_size))


def PadTilingFunc(
    src_shape: Sequence[int], ori_src_shape: Sequence[int], stack_buffer_size: int, type_size: int, tiling: PadTiling
) -> None:
    """Host code: fills Pad's tiling for a matrix, and the same without padding."""
    height, width = matrix(src_shape)
    _fill(tiling, PadTiling, src_height=height, src_width=width, src_ori_width=matrix(ori_src_shape)[1])


def UnPadTilingFunc(src_shape: Sequence[int], stack_buffer_size: int, type_size: int, tiling: UnPadTiling) -> None:
    """Host code: fills UnPad's tiling for a matrix."""
    height, width = matrix(src_shape)
    _fill(tiling, UnPadTiling, src_height=height, src_width=width)


def GetTransposeTilingInfo(
    src_shape: Sequence[int],
    stack_buffer_size: int,
    type_size: int,
    transpose_type: int,
    tiling: ConfusionTransposeTiling,
) -> None:
    """Host code: fills the high-level Transpose's tiling for [B, N, S, D], or [R, C] with TRANSPOSE_ND2ND_ONLY."""
    dims, rank = checked_shape(src_shape), 2 if transpose_type == TransposeType.TRANSPOSE_ND2ND_ONLY else 4
    if len(dims) != rank:
        raise ValueError(f"src_shape must have {rank} lengths for this transpose_type, not {len(dims)}")
    _fill(tiling, ConfusionTransposeTiling, **{f"param{axis}": length for axis, length in enumerate(dims)})


def SoftMaxGradTilingFunc(
    src_shape: Sequence[int],
    data_type_size: int,
    local_work_space_size: int,
    tiling: SoftMaxTiling,
    is_front: bool = False,
) -> None:
    """Host code: `SoftMaxTilingFunc` with SoftmaxGrad's parameters."""
    SoftMaxTilingFunc(src_shape, data_type_size, local_work_space_size, tiling)


def SoftMaxFlashV2TilingFunc(
    src_shape: Any,
    data_type_size1: int,
    data_type_size2: int,
    local_work_space_size: int,
    tiling: Any = None,
    is_update: bool = False,
    is_basic_block: bool = False,
    is_flash_output_brc: bool = False,
) -> SoftMaxTiling | None:
    """Host code: `SoftMaxTilingFunc` with the parameters of SoftmaxFlashV2 and V3. A kernel may call it with a
    `SoftMaxShapeInfo` and no tiling, and gets one."""
    if isinstance(src_shape, SoftMaxShapeInfo):
        return SoftMaxTiling(src_shape.src_m, src_shape.src_k, src_shape.src_m * src_shape.src_k)
    SoftMaxTilingFunc(src_shape, data_type_size2, local_work_space_size, tiling)
    return None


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
LogSoftMaxTilingFunc = SoftMaxTilingFunc
SoftMaxFlashV3TilingFunc = SoftMaxFlashV2TilingFunc
GetConfusionTransposeTilingInfo = GetTransposeTilingInfo
log_softmax_tiling_func = LogSoftMaxTilingFunc
softmax_grad_tiling_func = SoftMaxGradTilingFunc
softmax_flash_v2_tiling_func = SoftMaxFlashV2TilingFunc
softmax_flash_v3_tiling_func = SoftMaxFlashV3TilingFunc
get_layer_norm_grad_nd_tiling_info = GetLayerNormGradNDTilingInfo
get_layer_norm_grad_beta_nd_tiling_info = GetLayerNormGradBetaNDTilingInfo
get_deep_norm_tiling_info = GetDeepNormTilingInfo
get_batch_norm_nd_tiling_info = GetBatchNormNDTilingInfo
get_group_norm_nd_tiling_info = GetGroupNormNDTilingInfo
pad_tiling_func = PadTilingFunc
un_pad_tiling_func = UnPadTilingFunc
get_transpose_tiling_info = GetTransposeTilingInfo

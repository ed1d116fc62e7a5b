"""The host's queries for the size of a temporary buffer, each under Ascend C's name and in snake_case.

The answers have the form of the device library's, so that tilings come out alike. No result here depends on them.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from ...chip.table import BLOCK_BYTES, REPEAT_BYTES
from .tilings import checked_shape, checked_type_size


def _copies(factor: int, src_shape: Sequence[int], type_size: int) -> tuple[int, int]:
    nbytes = math.prod(checked_shape(src_shape)) * checked_type_size(type_size)
    return factor * max(REPEAT_BYTES, nbytes), factor * REPEAT_BYTES


def _sizes(src_shape: Sequence[int], type_size: int, is_reuse_source: bool = False) -> tuple[int, int]:
    """Host code: (max, min), the most bytes of temporary buffer that the device would use, and the least it needs."""
    return _copies(4 if type_size == 2 else 1, src_shape, type_size)


def _rounding_sizes(src_shape: Sequence[int], type_size: int, is_reuse_source: bool = False) -> tuple[int, int]:
    """Host code: (max, min) bytes of temporary buffer for Round, which needs none for float32."""
    return _copies(1 if type_size == 2 else 0, src_shape, type_size)


def _quant_sizes(src_shape: Sequence[int], type_size: int, is_reuse_source: bool = False) -> tuple[int, int]:
    """Host code: (max, min) bytes of temporary buffer for AscendQuant, which works in half whatever the type."""
    checked_type_size(type_size)
    nbytes = max(2 * math.prod(checked_shape(src_shape)), 2 * REPEAT_BYTES)
    return nbytes + -nbytes % BLOCK_BYTES, 2 * REPEAT_BYTES


def _largest_size(src_shape: Sequence[int], data_type_size: int, is_reuse_source: bool = False) -> int:
    """Host code: the most bytes of temporary buffer that the device would use."""
    return _sizes(src_shape, data_type_size)[0]


def _least_size(src_shape: Sequence[int], data_type_size: int, is_reuse_source: bool = False) -> int:
    """Host code: the fewest bytes of temporary buffer that the device needs."""
    return _sizes(src_shape, data_type_size)[1]


GetSinMaxMinTmpSize = get_sin_max_min_tmp_size = _sizes
GetCosMaxMinTmpSize = get_cos_max_min_tmp_size = _sizes
GetTanMaxMinTmpSize = get_tan_max_min_tmp_size = _sizes
GetAsinMaxMinTmpSize = get_asin_max_min_tmp_size = _sizes
GetAcosMaxMinTmpSize = get_acos_max_min_tmp_size = _sizes
GetAtanMaxMinTmpSize = get_atan_max_min_tmp_size = _sizes
GetSinhMaxMinTmpSize = get_sinh_max_min_tmp_size = _sizes
GetCoshMaxMinTmpSize = get_cosh_max_min_tmp_size = _sizes
GetTanhMaxMinTmpSize = get_tanh_max_min_tmp_size = _sizes
GetAsinhMaxMinTmpSize = get_asinh_max_min_tmp_size = _sizes
GetAcoshMaxMinTmpSize = get_acosh_max_min_tmp_size = _sizes
GetAtanhMaxMinTmpSize = get_atanh_max_min_tmp_size = _sizes
GetErfMaxMinTmpSize = get_erf_max_min_tmp_size = _sizes
GetErfcMaxMinTmpSize = get_erfc_max_min_tmp_size = _sizes
GetLogMaxMinTmpSize = get_log_max_min_tmp_size = _sizes
GetLog2MaxMinTmpSize = get_log2_max_min_tmp_size = _sizes
GetLog10MaxMinTmpSize = get_log10_max_min_tmp_size = _sizes
GetLgammaMaxMinTmpSize = get_lgamma_max_min_tmp_size = _sizes
GetDigammaMaxMinTmpSize = get_digamma_max_min_tmp_size = _sizes
GetFloorMaxMinTmpSize = get_floor_max_min_tmp_size = _sizes
GetCeilMaxMinTmpSize = get_ceil_max_min_tmp_size = _sizes
GetTruncMaxMinTmpSize = get_trunc_max_min_tmp_size = _sizes
GetRoundMaxMinTmpSize = get_round_max_min_tmp_size = _rounding_sizes
GetFracMaxMinTmpSize = get_frac_max_min_tmp_size = _sizes
GetSignMaxMinTmpSize = get_sign_max_min_tmp_size = _sizes
GetExpMaxMinTmpSize = get_exp_max_min_tmp_size = _sizes
GetPowerMaxMinTmpSize = get_power_max_min_tmp_size = _sizes
GetXorMaxMinTmpSize = get_xor_max_min_tmp_size = _sizes
GetAxpyMaxMinTmpSize = get_axpy_max_min_tmp_size = _sizes
GetFmodMaxMinTmpSize = get_fmod_max_min_tmp_size = _sizes
GetClampMaxMinTmpSize = get_clamp_max_min_tmp_size = _sizes
GetCumSumMaxMinTmpSize = get_cumsum_max_min_tmp_size = _sizes
GetArangeMaxMinTmpSize = get_arange_max_min_tmp_size = _sizes
GetArithProgressionMaxMinTmpSize = get_arith_progression_max_min_tmp_size = _sizes
GetSigmoidMaxMinTmpSize = get_sigmoid_max_min_tmp_size = _sizes
GetSiluMaxMinTmpSize = get_silu_max_min_tmp_size = _sizes
GetSwishMaxMinTmpSize = get_swish_max_min_tmp_size = _sizes
GetGeluMaxMinTmpSize = get_gelu_max_min_tmp_size = _sizes
GetFasterGeluMaxMinTmpSize = get_faster_gelu_max_min_tmp_size = _sizes
GetFasterGeluV2MaxMinTmpSize = get_faster_gelu_v2_max_min_tmp_size = _sizes
GetSwiGLUMaxMinTmpSize = get_swiglu_max_min_tmp_size = _sizes
GetGeGLUMaxMinTmpSize = get_geglu_max_min_tmp_size = _sizes
GetReGluMaxMinTmpSize = get_reglu_max_min_tmp_size = _sizes
GetSoftMaxMaxMinTmpSize = get_softmax_max_min_tmp_size = _sizes
GetSimpleSoftMaxMaxMinTmpSize = get_simple_softmax_max_min_tmp_size = _sizes
GetLogSoftMaxMaxMinTmpSize = get_log_softmax_max_min_tmp_size = _sizes
GetSoftmaxFlashV2MaxMinTmpSize = get_softmax_flash_v2_max_min_tmp_size = _sizes
GetRmsNormMaxMinTmpSize = get_rms_norm_max_min_tmp_size = _sizes
GetLayerNormMaxMinTmpSize = get_layer_norm_max_min_tmp_size = _sizes
GetAscendQuantMaxMinTmpSize = get_ascend_quant_max_min_tmp_size = _quant_sizes
GetAscendDequantMaxMinTmpSize = get_ascend_dequant_max_min_tmp_size = _sizes
GetAscendAntiQuantMaxMinTmpSize = get_ascend_anti_quant_max_min_tmp_size = _sizes
GetBroadcastMaxMinTmpSize = get_broadcast_max_min_tmp_size = GetBroadCastMaxMinTmpSize = _sizes
GetReduceSumMaxMinTmpSize = get_reduce_sum_max_min_tmp_size = _sizes
GetReduceMeanMaxMinTmpSize = get_reduce_mean_max_min_tmp_size = _sizes
GetReduceProdMaxMinTmpSize = get_reduce_prod_max_min_tmp_size = _sizes
GetReduceMaxMaxMinTmpSize = get_reduce_max_max_min_tmp_size = _sizes
GetReduceMinMaxMinTmpSize = get_reduce_min_max_min_tmp_size = _sizes
GetReduceAnyMaxMinTmpSize = get_reduce_any_max_min_tmp_size = _sizes
GetReduceAllMaxMinTmpSize = get_reduce_all_max_min_tmp_size = _sizes
GetSumMaxMinTmpSize = get_sum_max_min_tmp_size = _sizes
GetMeanMaxMinTmpSize = get_mean_max_min_tmp_size = _sizes
GetTopKMaxMinTmpSize = get_topk_max_min_tmp_size = _sizes
GetClampMaxMaxMinTmpSize = get_clamp_max_max_min_tmp_size = _sizes
GetClampMinMaxMinTmpSize = get_clamp_min_max_min_tmp_size = _sizes
GetSoftMaxMaxTmpSize = get_softmax_max_tmp_size = _largest_size
GetSoftMaxMinTmpSize = get_softmax_min_tmp_size = _least_size
GetLogSoftMaxMaxTmpSize = get_log_softmax_max_tmp_size = _largest_size
GetLogSoftMaxMinTmpSize = get_log_softmax_min_tmp_size = _least_size

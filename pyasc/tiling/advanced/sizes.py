"""The host's queries for the size of a temporary buffer, each under Ascend C's name and in snake_case.

They return what C++ puts in its two out-parameters.
"""

from __future__ import annotations

from ..matmul import DataType
from . import queries as _q
from .queries import elementwise, query, reduction

TensorDataType = DataType

GetSinMaxMinTmpSize = get_sin_max_min_tmp_size = elementwise("Sin")
GetCosMaxMinTmpSize = get_cos_max_min_tmp_size = elementwise("Cos")
GetTanMaxMinTmpSize = get_tan_max_min_tmp_size = elementwise("Tan")
GetAsinMaxMinTmpSize = get_asin_max_min_tmp_size = elementwise("Asin")
GetAcosMaxMinTmpSize = get_acos_max_min_tmp_size = elementwise("Acos")
GetAtanMaxMinTmpSize = get_atan_max_min_tmp_size = elementwise("Atan")
GetSinhMaxMinTmpSize = get_sinh_max_min_tmp_size = elementwise("Sinh")
GetCoshMaxMinTmpSize = get_cosh_max_min_tmp_size = elementwise("Cosh")
GetTanhMaxMinTmpSize = get_tanh_max_min_tmp_size = elementwise("Tanh")
GetAsinhMaxMinTmpSize = get_asinh_max_min_tmp_size = elementwise("Asinh")
GetAcoshMaxMinTmpSize = get_acosh_max_min_tmp_size = elementwise("Acosh")
GetAtanhMaxMinTmpSize = get_atanh_max_min_tmp_size = elementwise("Atanh")
GetErfMaxMinTmpSize = get_erf_max_min_tmp_size = elementwise("Erf")
GetErfcMaxMinTmpSize = get_erfc_max_min_tmp_size = elementwise("Erfc")
GetLogMaxMinTmpSize = get_log_max_min_tmp_size = elementwise("Log")
GetLog2MaxMinTmpSize = get_log2_max_min_tmp_size = elementwise("Log2")
GetLog10MaxMinTmpSize = get_log10_max_min_tmp_size = elementwise("Log10")
GetLgammaMaxMinTmpSize = get_lgamma_max_min_tmp_size = elementwise("Lgamma")
GetDigammaMaxMinTmpSize = get_digamma_max_min_tmp_size = elementwise("Digamma")
GetFloorMaxMinTmpSize = get_floor_max_min_tmp_size = elementwise("Floor")
GetCeilMaxMinTmpSize = get_ceil_max_min_tmp_size = elementwise("Ceil")
GetTruncMaxMinTmpSize = get_trunc_max_min_tmp_size = elementwise("Trunc")
GetFracMaxMinTmpSize = get_frac_max_min_tmp_size = elementwise("Frac")
GetSignMaxMinTmpSize = get_sign_max_min_tmp_size = elementwise("Sign")
GetExpMaxMinTmpSize = get_exp_max_min_tmp_size = elementwise("Exp")
GetXorMaxMinTmpSize = get_xor_max_min_tmp_size = elementwise("Xor")
GetAxpyMaxMinTmpSize = get_axpy_max_min_tmp_size = elementwise("Axpy")
GetFmodMaxMinTmpSize = get_fmod_max_min_tmp_size = elementwise("Fmod")
GetSigmoidMaxMinTmpSize = get_sigmoid_max_min_tmp_size = elementwise("Sigmoid")
GetSiluMaxMinTmpSize = get_silu_max_min_tmp_size = elementwise("Silu")
GetSwishMaxMinTmpSize = get_swish_max_min_tmp_size = elementwise("Swish")
GetSwiGLUMaxMinTmpSize = get_swiglu_max_min_tmp_size = elementwise("SwiGLU")
GetGeGLUMaxMinTmpSize = get_geglu_max_min_tmp_size = elementwise("GeGLU")
GetReGluMaxMinTmpSize = get_reglu_max_min_tmp_size = elementwise("ReGlu")
GetAscendQuantMaxMinTmpSize = get_ascend_quant_max_min_tmp_size = elementwise("AscendQuant")
GetDropOutMaxMinTmpSize = get_drop_out_max_min_tmp_size = elementwise("DropOut")
GetReduceXorSumMaxMinTmpSize = get_reduce_xor_sum_max_min_tmp_size = elementwise("ReduceXorSum")
GetPadMaxMinTmpSize = get_pad_max_min_tmp_size = elementwise("Pad")
GetWelfordFinalizeMaxMinTmpSize = get_welford_finalize_max_min_tmp_size = elementwise("WelfordFinalize")
GetGeluMaxMinTmpSize = get_gelu_max_min_tmp_size = elementwise("Gelu")
GetFasterGeluMaxMinTmpSize = get_faster_gelu_max_min_tmp_size = GetGeluMaxMinTmpSize
GetFasterGeluV2MaxMinTmpSize = get_faster_gelu_v2_max_min_tmp_size = GetGeluMaxMinTmpSize
GetClampMaxMinTmpSize = get_clamp_max_min_tmp_size = elementwise("ClampMax")
GetClampMaxMaxMinTmpSize = get_clamp_max_max_min_tmp_size = GetClampMaxMinTmpSize
GetClampMinMaxMinTmpSize = get_clamp_min_max_min_tmp_size = GetClampMaxMinTmpSize
GetSiluTmpSize = get_silu_tmp_size = GetSiluMaxMinTmpSize
GetSwishTmpSize = get_swish_tmp_size = GetSwishMaxMinTmpSize
GetReduceSumMaxMinTmpSize = get_reduce_sum_max_min_tmp_size = reduction("ReduceSum")
GetReduceMeanMaxMinTmpSize = get_reduce_mean_max_min_tmp_size = reduction("ReduceMean")
GetReduceProdMaxMinTmpSize = get_reduce_prod_max_min_tmp_size = reduction("ReduceProd")
GetReduceMaxMaxMinTmpSize = get_reduce_max_max_min_tmp_size = reduction("ReduceMax")
GetReduceMinMaxMinTmpSize = get_reduce_min_max_min_tmp_size = reduction("ReduceMin")
GetReduceAnyMaxMinTmpSize = get_reduce_any_max_min_tmp_size = reduction("ReduceAny")
GetReduceAllMaxMinTmpSize = get_reduce_all_max_min_tmp_size = reduction("ReduceAll")
GetRoundMaxMinTmpSize = get_round_max_min_tmp_size = query(_q.rounding, _q.short_rounding)
GetArangeMaxMinTmpSize = get_arange_max_min_tmp_size = query(_q.nothing, _q.short_nothing)
GetArithProgressionMaxMinTmpSize = get_arith_progression_max_min_tmp_size = GetArangeMaxMinTmpSize
GetUnPadMaxMinTmpSize = get_un_pad_max_min_tmp_size = query(_q.un_pad)
GetPowerMaxMinTmpSize = get_power_max_min_tmp_size = query(_q.power, _q.short_power)
GetCumSumMaxMinTmpSize = get_cumsum_max_min_tmp_size = query(_q.cum_sum, _q.short_cum_sum)
GetSumMaxMinTmpSize = get_sum_max_min_tmp_size = query(_q.row_sum, _q.row_sum)
GetMeanMaxMinTmpSize = get_mean_max_min_tmp_size = query(_q.row_mean, _q.short_mean)
GetAscendDequantMaxMinTmpSize = get_ascend_dequant_max_min_tmp_size = query(_q.dequant)
GetAscendAntiQuantMaxMinTmpSize = get_ascend_anti_quant_max_min_tmp_size = query(_q.anti_quant, _q.short_anti_quant)
GetTopKMaxMinTmpSize = get_topk_max_min_tmp_size = query(_q.top_k, _q.short_top_k)
GetSelectMaxMinTmpSize = get_select_max_min_tmp_size = query(_q.selection)
GetSelectWithBytesMaskMaxMinTmpSize = get_select_with_bytes_mask_max_min_tmp_size = GetSelectMaxMinTmpSize
GetBroadcastMaxMinTmpSize = get_broadcast_max_min_tmp_size = query(_q.broadcast, _q.short_broadcast)
GetBroadCastMaxMinTmpSize = GetBroadcastMaxMinTmpSize
GetTransDataMaxMinTmpSize = get_trans_data_max_min_tmp_size = query(_q.trans_data)
GetTransposeMaxMinTmpSize = get_transpose_max_min_tmp_size = query(_q.transpose)
GetConfusionTransposeMaxMinTmpSize = get_confusion_transpose_max_min_tmp_size = GetTransposeMaxMinTmpSize
GetSortMaxMinTmpSize = get_sort_max_min_tmp_size = query(_q.sort)
GetSoftMaxMaxMinTmpSize = get_softmax_max_min_tmp_size = query(_q.softmax, _q.softmax)
GetSimpleSoftMaxMaxMinTmpSize = get_simple_softmax_max_min_tmp_size = GetSoftMaxMaxMinTmpSize
GetLogSoftMaxMaxMinTmpSize = get_log_softmax_max_min_tmp_size = GetSoftMaxMaxMinTmpSize
GetSoftmaxFlashV2MaxMinTmpSize = get_softmax_flash_v2_max_min_tmp_size = query(_q.softmax_flash_v2, _q.short_flash_v2)
GetSoftMaxFlashV3MaxMinTmpSize = get_softmax_flash_v3_max_min_tmp_size = query(_q.softmax_flash_v3)
GetRmsNormMaxMinTmpSize = get_rms_norm_max_min_tmp_size = query(_q.rms_norm, _q.rms_norm)
GetLayerNormMaxMinTmpSize = get_layer_norm_max_min_tmp_size = query(_q.layer_norm)
GetDeepNormMaxMinTmpSize = get_deep_norm_max_min_tmp_size = query(_q.deep_norm)
GetNormalizeMaxMinTmpSize = get_normalize_max_min_tmp_size = query(_q.normalize)
GetWelfordUpdateMaxMinTmpSize = get_welford_update_max_min_tmp_size = query(_q.welford_update)
GetBatchNormMaxMinTmpSize = get_batch_norm_max_min_tmp_size = query(_q.batch_norm)
GetGroupNormMaxMinTmpSize = get_group_norm_max_min_tmp_size = query(_q.group_norm)
GetLayerNormGradMaxMinTmpSize = get_layer_norm_grad_max_min_tmp_size = query(_q.layer_norm_grad)
GetLayerNormGradBetaMaxMinTmpSize = get_layer_norm_grad_beta_max_min_tmp_size = query(_q.layer_norm_grad_beta)

# One number each
GetGeluMaxTmpSize = get_gelu_max_tmp_size = elementwise("Gelu", "max")
GetDropOutMaxTmpSize = get_drop_out_max_tmp_size = elementwise("DropOut", "max")
GetAscendAntiQuantMaxTmpSize = get_ascend_anti_quant_max_tmp_size = query(_q.anti_quant, part="max")
GetSelectMaxTmpSize = get_select_max_tmp_size = query(_q.selection, part="max")
GetSelectWithBytesMaskMaxTmpSize = get_select_with_bytes_mask_max_tmp_size = GetSelectMaxTmpSize
GetSoftMaxMaxTmpSize = get_softmax_max_tmp_size = query(_q.softmax, part="max")
GetLogSoftMaxMaxTmpSize = get_log_softmax_max_tmp_size = GetSoftMaxMaxTmpSize
GetSoftMaxGradMaxTmpSize = get_softmax_grad_max_tmp_size = query(_q.softmax_grad, part="max")
GetSoftMaxFlashMaxTmpSize = get_softmax_flash_max_tmp_size = query(_q.softmax_flash, part="max")
GetSoftMaxFlashV2MaxTmpSize = get_softmax_flash_v2_max_tmp_size = query(_q.softmax_flash_v2, part="max")
GetGeluMinTmpSize = get_gelu_min_tmp_size = elementwise("Gelu", "min")
GetDropOutMinTmpSize = get_drop_out_min_tmp_size = elementwise("DropOut", "min")
GetAscendAntiQuantMinTmpSize = get_ascend_anti_quant_min_tmp_size = query(_q.anti_quant, part="min")
GetSelectMinTmpSize = get_select_min_tmp_size = query(_q.selection, part="min")
GetSelectWithBytesMaskMinTmpSize = get_select_with_bytes_mask_min_tmp_size = GetSelectMinTmpSize
GetSoftMaxMinTmpSize = get_softmax_min_tmp_size = query(_q.softmax, part="min")
GetLogSoftMaxMinTmpSize = get_log_softmax_min_tmp_size = GetSoftMaxMinTmpSize
GetSoftMaxGradMinTmpSize = get_softmax_grad_min_tmp_size = query(_q.softmax_grad, part="min")
GetSoftMaxFlashMinTmpSize = get_softmax_flash_min_tmp_size = query(_q.softmax_flash, part="min")
GetSoftMaxFlashV2MinTmpSize = get_softmax_flash_v2_min_tmp_size = query(_q.softmax_flash_v2, part="min")
GetSortTmpSize = get_sort_tmp_size = query(_q.records, part="min")
GetConcatTmpSize = get_concat_tmp_size = query(_q.concat, part="min")

# A pickle finds a function by its module and its name. Older ones hold the private names below.
for _name, _query in list(globals().items()):
    if _name.endswith("TmpSize"):
        _query.__module__, _query.__qualname__ = __name__, _name
_sizes, _rounding_sizes, _quant_sizes = GetSinhMaxMinTmpSize, GetRoundMaxMinTmpSize, GetAscendQuantMaxMinTmpSize
_largest_size, _least_size = GetSoftMaxMaxTmpSize, GetSoftMaxMinTmpSize

from .sizes import *
from .tilings import (
    GetLayerNormNDTilingInfo as GetLayerNormNDTilingInfo,
    GetRmsNormTilingInfo as GetRmsNormTilingInfo,
    SoftMaxTilingFunc as SoftMaxTilingFunc,
    TopKTilingFunc as TopKTilingFunc,
    get_layer_norm_nd_tiling_info as get_layer_norm_nd_tiling_info,
    get_rms_norm_tiling_info as get_rms_norm_tiling_info,
    softmax_tiling_func as softmax_tiling_func,
    topk_tiling_func as topk_tiling_func,
)

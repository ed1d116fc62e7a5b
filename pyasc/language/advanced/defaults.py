"""The configs that the high-level instructions have by default."""

from __future__ import annotations

from .normalization import LayerNormConfig, NormalizeConfig
from .quantization import AscendQuantConfig
from .reductions import CumSumConfig
from .softmax import SoftmaxConfig
from .welford import WelfordUpdateConfig

ASCEND_QUANT_DEFAULT_CFG = AscendQuantConfig()
LNCFG_NORM = LayerNormConfig()
NLCFG_NORM = NormalizeConfig()
SOFTMAX_DEFAULT_CFG = SoftmaxConfig()
WFUPDATE_DEFAULT_CFG = WelfordUpdateConfig()
defaultCumSumConfig = CumSumConfig(output_last_row=True)

from .configs import (
    CFG_IBSHARE_NORM as CFG_IBSHARE_NORM,
    CFG_MDL as CFG_MDL,
    CFG_NORM as CFG_NORM,
    GetBasicConfig as GetBasicConfig,
    GetIBShareNormConfig as GetIBShareNormConfig,
    GetMatmulApiTiling as GetMatmulApiTiling,
    GetMDLConfig as GetMDLConfig,
    GetMMConfig as GetMMConfig,
    GetNormalConfig as GetNormalConfig,
    GetSpecialBasicConfig as GetSpecialBasicConfig,
    GetSpecialMDLConfig as GetSpecialMDLConfig,
    MatmulApiStaticTiling as MatmulApiStaticTiling,
    MatmulBatchParams as MatmulBatchParams,
    MatmulConfig as MatmulConfig,
    MatmulFuncParams as MatmulFuncParams,
    MatmulQuantParams as MatmulQuantParams,
    MatmulShapeParams as MatmulShapeParams,
    MatmulType as MatmulType,
)
from .enums import (
    BatchMode as BatchMode,
    CubeFormat as CubeFormat,
    IterateMode as IterateMode,
    IterateOrder as IterateOrder,
    LayoutMode as LayoutMode,
    MatmulConfigMode as MatmulConfigMode,
    ScheduleType as ScheduleType,
)
from .matmul import REGIST_MATMUL_OBJ as REGIST_MATMUL_OBJ, Matmul as Matmul
from .tiling import TCubeTiling as TCubeTiling

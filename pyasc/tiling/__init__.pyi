from .matmul import (
    BatchMatmulTiling as BatchMatmulTiling,
    CubeFormat as CubeFormat,
    DataType as DataType,
    DequantType as DequantType,
    MatmulApiTiling as MatmulApiTiling,
    MatmulConfigParams as MatmulConfigParams,
    MatrixMadType as MatrixMadType,
    MatrixTraverse as MatrixTraverse,
    MultiCoreMatmulTiling as MultiCoreMatmulTiling,
    ScheduleType as ScheduleType,
    TPosition as TPosition,
)
from .shares import (
    BalancedTiling as BalancedTiling,
    EleWiseTiling as EleWiseTiling,
    EvenTiling as EvenTiling,
    RowTiling as RowTiling,
    balanced as balanced,
    elewise as elewise,
    even as even,
    rows as rows,
)

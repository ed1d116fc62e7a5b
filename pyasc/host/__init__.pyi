from .attributes import Attr as Attr
from .executor import Executor as Executor
from .graph import Graph as Graph, GraphValue as GraphValue
from .operator import Operator as Operator
from .plan import Plan as Plan
from .prototype import Input as Input, Output as Output
from .single_op import SingleOpModels as SingleOpModels
from .soc import (
    CoreMemType as CoreMemType,
    NpuArch as NpuArch,
    PlatformAscendC as PlatformAscendC,
    PlatformAscendCManager as PlatformAscendCManager,
    ReservedSize as ReservedSize,
    SocVersion as SocVersion,
)
from .specs import TensorSpec as TensorSpec
from .status import FileFormatError as FileFormatError, OperatorError as OperatorError

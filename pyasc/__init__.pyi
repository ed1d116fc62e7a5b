from . import ops as ops
from . import templates as templates
from . import testing as testing
from . import tiling as tiling
from . import torch as torch
from . import acl as acl
from . import c as c
from . import compat as compat
from . import cpp as cpp
from .errors import (
    CompileError as CompileError,
    Error as Error,
    KernelError as KernelError,
    KernelWarning as KernelWarning,
    LaunchError as LaunchError,
)
from .chip import *
from .graphs import *
from .ir.dtypes import (
    DType as DType,
    bfloat16 as bfloat16,
    bool_ as bool_,
    double as double,
    float16 as float16,
    float32 as float32,
    float64 as float64,
    half as half,
    int4 as int4,
    int8 as int8,
    int16 as int16,
    int32 as int32,
    int64 as int64,
    uint8 as uint8,
    uint16 as uint16,
    uint32 as uint32,
    uint64 as uint64,
)
from .language import *
from .operators import *
from .runtime import *
from .sim import *
from .tiling.advanced import *
from .tuning import tune as tune

__version__: str

from .platforms import Platform as Platform, get_platform as get_platform, set_platform as set_platform
from .queries import (
    CoreMemType as CoreMemType,
    NpuArch as NpuArch,
    PlatformAscendC as PlatformAscendC,
    PlatformAscendCManager as PlatformAscendCManager,
    ReservedSize as ReservedSize,
    SocVersion as SocVersion,
)
from .table import KernelType as KernelType

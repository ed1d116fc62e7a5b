"""Ascend C's host queries about the chip."""

from __future__ import annotations

import enum

from . import platforms
from .table import KIB, MEMORIES, MESSAGE_BYTES, SYSTEM_WORKSPACE_BYTES, Hardware


class SocVersion(enum.Enum):
    ASCEND910 = enum.auto()
    ASCEND910B = enum.auto()
    ASCEND310P = enum.auto()
    ASCEND310B = enum.auto()
    ASCEND950 = enum.auto()


class NpuArch(enum.IntEnum):
    DAV_2002 = 2002
    DAV_2201 = 2201
    DAV_3510 = 3510


class CoreMemType(enum.IntEnum):
    L0_A, L0_B, L0_C, L1, L2, UB, HBM, FB, BT = range(9)


class ReservedSize(enum.Enum):
    RESERVED_SIZE_8K = 8 * KIB
    RESERVED_SIZE_16K = 16 * KIB
    RESERVED_SIZE_32K = 32 * KIB


_SIZES = {
    CoreMemType.L0_A: MEMORIES[Hardware.L0A].nbytes,
    CoreMemType.L0_B: MEMORIES[Hardware.L0B].nbytes,
    CoreMemType.L0_C: MEMORIES[Hardware.L0C].nbytes,
    CoreMemType.L1: MEMORIES[Hardware.L1].nbytes - MESSAGE_BYTES,
    CoreMemType.FB: MEMORIES[Hardware.FIXBUF].nbytes,
    CoreMemType.BT: MEMORIES[Hardware.BIAS].nbytes,
}


class PlatformAscendC:
    """The queries of a tiling function, about the chip with this name or else the current one."""

    def __init__(self, soc_version: str | platforms.Platform | None = None) -> None:
        self._platform = platforms.current if soc_version is None else platforms.find_platform(soc_version)
        self._reserved = 0

    def get_core_num(self) -> int:
        return self._platform.aiv_cores

    def get_core_num_aiv(self) -> int:
        return self._platform.aiv_cores

    def get_core_num_aic(self) -> int:
        return self._platform.aic_cores

    def get_core_num_vector(self) -> int:
        """0, since only the 310P has stand-alone vector cores."""
        return 0

    def get_soc_version(self) -> SocVersion:
        """`ASCEND910B`, on A3 too."""
        return SocVersion.ASCEND910B

    def get_cur_npu_arch(self) -> NpuArch:
        return NpuArch.DAV_2201

    def get_core_mem_size(self, mem_type: CoreMemType) -> int:
        """The bytes that one core may use. L2 and HBM belong to the whole chip and are not modelled."""
        mem_type = CoreMemType(mem_type)
        if mem_type is CoreMemType.UB:
            return self._platform.ub_size - self._reserved
        if mem_type not in _SIZES:
            raise ValueError(f"the size of {mem_type.name} is not supported: pyasc models a core's own memories only")
        return _SIZES[mem_type]

    def reserve_local_memory(self, size: ReservedSize) -> None:
        """Takes `size` off this object's later UB queries. The last call wins."""
        self._reserved = ReservedSize(size).value

    def get_lib_api_work_space_size(self) -> int:
        return SYSTEM_WORKSPACE_BYTES

    def get_res_cube_group_work_space_size(self) -> int:
        return KIB * KIB

    def get_res_group_barrier_work_space_size(self) -> int:
        return KIB * KIB

    def calc_tsch_num_blocks(self, slice_num: int, aic_core_num: int, aiv_core_num: int) -> int:
        """The block count of a kernel that mixes cube and vector cores, or 0 if the cube cores are too few."""
        if not aic_core_num or not aiv_core_num or aic_core_num > aiv_core_num:
            return slice_num
        ratio = aiv_core_num // aic_core_num
        blocks = -(-slice_num // ratio)
        return 0 if ratio == 2 and blocks > aic_core_num else blocks

    calc_tsch_block_dim = calc_tsch_num_blocks


class PlatformAscendCManager:
    """Where a program without a tiling context gets its `PlatformAscendC`."""

    @staticmethod
    def get_instance(soc_version: str | None = None) -> PlatformAscendC:
        """A new object on each call, so that one caller's reservation never changes another's tiling."""
        return PlatformAscendC(soc_version)

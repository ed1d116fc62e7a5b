"""Calls that concern a kernel's neighbours, and the scalar unit's way around its cache."""

from __future__ import annotations

from ..errors import CompileError
from ..ir.expr import Scalar
from . import checks
from .builder import instruction, instruction_name
from .cores.barriers import CrossCoreSetFlag, CrossCoreWaitFlag
from .enums import PipeID
from .tensors import GlobalAddress

_BETWEEN_CUBE_AND_VECTOR = 2


@instruction()
def SetNextTaskStart(
    aiv_pipe: PipeID = PipeID.PIPE_MTE3, aic_pipe: PipeID = PipeID.PIPE_FIX, force: bool = False
) -> None:
    """Lets the next kernel of a fused SuperKernel start early. Outside one, as here, it does nothing."""


@instruction()
def WaitPreTaskEnd(force: bool = False) -> None:
    """Waits for the previous kernel of a fused SuperKernel. Outside one, as here, it does nothing."""


@instruction()
def NotifyEvent(flag_id: Scalar, pipe: PipeID) -> None:
    """`CrossCoreSetFlag` in mode 2, between a cube core and its vector cores."""
    CrossCoreSetFlag(flag_id, _BETWEEN_CUBE_AND_VECTOR, pipe)


@instruction()
def WaitEvent(flag_id: Scalar, pipe: PipeID = PipeID.PIPE_S) -> None:
    """`CrossCoreWaitFlag` for a `NotifyEvent`."""
    CrossCoreWaitFlag(flag_id, _BETWEEN_CUBE_AND_VECTOR, pipe)


def _integer_address(addr: GlobalAddress) -> GlobalAddress:
    if checks.expect(addr, GlobalAddress, "addr").dtype.kind not in "iu":
        raise CompileError(f"{instruction_name()} takes integers, not {addr.dtype}: convert the address with astype")
    return addr


@instruction(dtypes="integers of 8 to 64 bits")
def ReadGmByPassDCache(addr: GlobalAddress) -> Scalar:
    """The integer at the address, straight from GM rather than through the scalar cache."""
    return _integer_address(addr)[0]


@instruction(dtypes="integers of 8 to 64 bits")
def WriteGmByPassDCache(addr: GlobalAddress, value: Scalar) -> None:
    """Writes one integer straight to GM, touching only its own bytes, so that cores may share a cache line."""
    _integer_address(addr)[0] = value

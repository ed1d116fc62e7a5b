"""The workspace in GM, and filling GM."""

from __future__ import annotations

from ...chip.table import SYSTEM_WORKSPACE_BYTES
from ...errors import CompileError
from ...ir import ops
from ...ir.borrowing import Borrow, Loan
from ...ir.dtypes import float16, float32, int16, int32, integer, uint8, uint16, uint32
from ...ir.expr import Scalar
from ...ir.memory import MAX_LANES, UB, Access, Space, Span, whole
from ...ir.statements import Map
from .. import checks
from ..builder import Register, current, emit, instruction, require, use_pipe
from ..constants import TMP_UB_OFFSET
from ..cores import flags
from ..enums import HardEvent, PipeID
from ..kinds import lacks_ub
from ..temporaries import lose
from ..tensors import GlobalAddress, GlobalTensor, advance, in_gm
from .buffers import PIPE, TPipe, first_free_byte
from .transfer import transfer

_SYSTEM = Register("system_workspace", None)
_HCCL_CONTEXTS = [Register(f"hccl_context_{index}", None) for index in range(2)]
_FILL_DTYPES = (float16, float32, int16, uint16, int32, uint32)
_STAGED = Register("staged_fill", -1)  # the address of the latest one, above its 32 bits
_PATTERN = Space("fill pattern", 4096)


@instruction()
def SetSysWorkspace(workspace: GlobalAddress) -> None:
    """Records where the workspace starts: 16 MiB for the system, and then the user's part."""
    _SYSTEM.set(checks.expect(workspace, GlobalAddress, "workspace").astype(uint8))


def _recorded(address: GlobalAddress | None, setter: str) -> GlobalAddress:
    if address is None:
        raise CompileError(f"no address has been recorded: call {setter} first")
    return address


@instruction()
def GetSysWorkSpacePtr() -> GlobalAddress:
    """The address given to `SetSysWorkspace`, as a uint8 pointer."""
    return current().call(_recorded, _SYSTEM.get(), "SetSysWorkspace")


def _user_part(system: GlobalAddress | None, workspace: GlobalAddress) -> GlobalAddress:
    return ((system or workspace).astype(uint8) + SYSTEM_WORKSPACE_BYTES).astype(workspace.dtype)


@instruction()
def GetUserWorkspace(workspace: GlobalAddress) -> GlobalAddress:
    """The address 16 MiB past that of `SetSysWorkspace`, or with none past `workspace`, whose dtype it has."""
    return current().call(_user_part, _SYSTEM.get(), checks.expect(workspace, GlobalAddress, "workspace"))


def _hccl_context(index: int) -> Register:
    if checks.constant(checks.integer(index, "index"), "index") not in (0, 1):
        raise CompileError(f"there are two HCCL contexts, 0 and 1, but index is {index}")
    return _HCCL_CONTEXTS[index]


@instruction()
def SetHcclContext(index: int, context: GlobalAddress) -> None:
    """Records the address of communication context 0 or 1."""
    _hccl_context(index).set(checks.expect(context, GlobalAddress, "context"))


@instruction()
def GetHcclContext(index: int) -> GlobalAddress:
    """The address given to `SetHcclContext`."""
    return current().call(_recorded, _hccl_context(index).get(), "SetHcclContext")


def _stage(pipe: TPipe | None, limit: Scalar, pattern: Scalar) -> None:
    """The device fills unclaimed UB on V, and copies that out. Filling it again with the same bits harms nothing."""
    if pipe is None:
        return
    start = ops.minimum(first_free_byte(), TMP_UB_OFFSET)
    span, staged = Span(UB, start, start, TMP_UB_OFFSET), start << 32 | pattern
    use_pipe("V")
    lose(span, ops.select(_STAGED.get() == staged, 0, limit))
    _STAGED.set(staged)
    for step in (flags.SetFlag, flags.WaitFlag):
        step(HardEvent.V_MTE3, flags.lowest_free_id(HardEvent.V_MTE3))
    use_pipe("MTE3")
    emit(Borrow(Loan(span, limit, written=False)))


def _fill(tensor: GlobalTensor, size: Scalar, value: Scalar, staged_bytes: int) -> None:
    if lacks_ub():
        return
    dst = in_gm(tensor, "gm_workspace_addr")
    dtype, size = checks.supported(dst.dtype, _FILL_DTYPES), checks.field(size, "size")
    pattern, row = Access(whole(_PATTERN), dtype), _PATTERN.nbytes // dtype.itemsize
    require(size // row <= MAX_LANES, "gm-out-of-bounds", "{} elements are too many to fill at once", size)
    bits = ops.widen(ops.bitcast(ops.convert(checks.scalar(value, "value"), dtype), integer(dtype.bits, signed=False)))
    current().call(_stage, PIPE.get(), ops.select(size > 0, staged_bytes, 0), bits * (65537 if dtype.bits == 16 else 1))
    emit(Map((ops.minimum(size, row),), pattern, ops.splat(checks.scalar(value, "value"), dtype)))
    transfer((size // row, row), dst._replace(strides=(_PATTERN.nbytes,)), pattern._replace(strides=(0,)))
    transfer((size % row,), dst._replace(span=advance(dst.span, size - size % row, dtype)), pattern)
    flags.PipeBarrier(PipeID.PIPE_MTE3)


@instruction("MTE3", _FILL_DTYPES)
def InitGlobalMemory(gm_workspace_addr: GlobalTensor, size: Scalar, value: Scalar) -> None:
    """Sets exactly `size` elements to `value`. Other cores may rely on them after a `SyncAll`. The device
    stages them in the UB that the next `InitBuffer` hands out: set an MTE3_V or MTE3_MTE2 flag before using that."""
    _fill(gm_workspace_addr, size, value, 65280)


@instruction("MTE3", _FILL_DTYPES)
def InitOutput(gm_workspace_addr: GlobalTensor, size: Scalar, value: Scalar = 0) -> None:
    """Like `InitGlobalMemory`, with zero as the default."""
    _fill(gm_workspace_addr, size, value, 8160)


SetSysWorkspaceForce = SetSysWorkspace

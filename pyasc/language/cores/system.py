"""Which core this is, and what it can tell about the chip."""

from __future__ import annotations

from ...chip.table import BLOCK_BYTES
from ...ir.expr import Scalar
from .. import kinds, state
from ..builder import Register, current, instruction

ARCH_VERSION = 0x220
_CYCLE = Register("system_cycle", 0)
LOAD_PADDING = Register("load_padding", 0)  # of the cube's 3D loads


@instruction()
def GetBlockIdx() -> Scalar:
    """This block's index in the launch. Where two vector cores run each block, theirs is `2 * block + sub`."""
    if not current().options.is_mixed:
        return current().block_index
    block, sub = kinds.place()
    return block * GetTaskRatio() + sub


@instruction()
def GetBlockNum() -> Scalar:
    """The number of blocks in the launch."""
    return current().block_count


@instruction()
def GetTaskRatio() -> int:
    """How many cores of this kind run each block: 2 vector cores with MIX_AIC_1_2 or a Matmul, and otherwise 1."""
    return 1 if kinds.on_cube() else kinds.vector_cores()


GetTaskRation = GetSubBlockNum = GetTaskRatio


@instruction()
def GetSubBlockIdx() -> Scalar:
    """Which of its block's vector cores this is."""
    return kinds.place()[1]


class CoreKind:
    """Whether this is a core of that kind. Test it as it is, like the C++ macro, or call it."""

    def __init__(self, is_cube: bool, doc: str) -> None:
        self._is_cube, self.__doc__ = is_cube, doc

    def __bool__(self) -> bool:
        if current().options.kernel_type is None:
            current().needs(kinds.ASKS_KIND)
        return kinds.on_cube() == self._is_cube

    def __call__(self) -> bool:
        return bool(self)


ASCEND_IS_AIV = CoreKind(False, "True on a vector core. Test it as it is, or call it.")
ASCEND_IS_AIC = CoreKind(True, "True on a cube core. Test it as it is, or call it.")


@instruction()
def InitSocState() -> None:
    """Turns atomics and counter mode off, and sets every bit of the mask. Making a `TPipe` does this too."""
    state.reset_modes()
    LOAD_PADDING.reset()


@instruction()
def GetDataBlockSizeInBytes() -> int:
    """32, the unit of UB alignment and of strides."""
    return BLOCK_BYTES


@instruction()
def GetArchVersion(core_version: Scalar | None = None) -> int:
    """0x220, for A2 and A3. It is returned: the C++ out-parameter is ignored."""
    return ARCH_VERSION


@instruction()
def GetSystemCycle() -> Scalar:
    """A counter that rises by one with each call. It is no clock: the simulator's timeline estimates device time."""
    _CYCLE.set(_CYCLE.get() + 1)
    return _CYCLE.get()


@instruction()
def GetProgramCounter() -> int:
    """An opaque number for this place in the code: here, the line of the call."""
    frames = current().frames()
    return frames[-1].line if frames else 0

"""Which kind of core runs the code, and which memories it has. Both are known at compile time."""

from __future__ import annotations

from ..chip.table import HardEvent
from ..errors import CompileError
from ..ir.expr import Scalar
from .builder import Register, cores_per_block, current, instruction_name

# Features of a whole kernel, from which one with no `kernel_type` gets it.
ASKS_KIND, USES_CUBE = "asks its kind of core", "uses the cube core"
TRACED_ON_CUBE = Register("traced_on_cube", None)  # a mixed kernel is traced once for each kind of core
MATMULS = Register("matmuls_registered", 0)
IN_CALLBACK = Register("in_matmul_callback", False)  # which the cube core runs, whichever core has the Matmul
_CUBE_ONLY_PAIRS = ({"MTE2", "MTE1"}, {"MTE1", "M"}, {"M", "FIX"})


def on_cube() -> bool:
    return IN_CALLBACK.get() or _is_cube_core()


def _is_cube_core() -> bool:
    builder = current()
    if not builder.options.is_mixed:
        return builder.options.cube_only
    traced = TRACED_ON_CUBE.get()
    return bool(builder.block_index % builder.options.team_size == 0 if traced is None else traced)


def reaches_cube() -> bool:
    """For a call that only a cube core carries out."""
    current().needs(USES_CUBE)
    if current().options.is_open and not IN_CALLBACK.get():
        raise CompileError(f"{instruction_name()} needs a cube core: give the kernel a kernel_type, such as AIC_ONLY")
    return on_cube()


def lacks_ub() -> bool:
    """A kernel that is `cube_only`, with no type, may use UB all the same."""
    return current().options.kernel_type is not None and on_cube()


def has_event(event: HardEvent) -> bool:
    """Each kind of core skips the flags of the other's pipes."""
    pipes = set(event.name.split("_"))
    return not lacks_ub() if "V" in pipes else pipes not in _CUBE_ONLY_PAIRS or on_cube()


def vector_cores() -> int:
    """How many run each block, unless the kernel is cube-only."""
    builder = current()
    return builder.options.task_ratio if builder.options.is_mixed else cores_per_block(builder.options, builder.has)


def place() -> tuple[Scalar, Scalar]:
    """This core's block, and its number among that block's cores of its kind."""
    builder = current()
    if not builder.options.is_mixed:
        block, sub = builder.block_index // vector_cores(), builder.block_index % vector_cores()
        return block, 0 if IN_CALLBACK.get() else sub
    size = builder.options.team_size
    return builder.block_index // size, 0 if on_cube() or size == 2 else builder.block_index % size // 2

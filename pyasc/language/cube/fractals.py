"""What the cube core's own instructions share. A fractal is 16 rows of 32 bytes."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec

from ...chip.table import BLOCK_BYTES, Space
from ...ir import ops
from ...ir.dtypes import DType, int8
from ...ir.expr import Scalar
from ...ir.memory import Access, whole
from .. import checks
from ..builder import inline, instruction, instruction_name, require
from ..kinds import reaches_cube

P = ParamSpec("P")
ROWS = 16
FRACTAL_BYTES = ROWS * BLOCK_BYTES
U8, U16 = 2**8 - 1, 2**16 - 1


def cube_instruction(
    pipe: str = "S", dtypes: Sequence[DType] | str = ()
) -> Callable[[Callable[P, None]], Callable[P, None]]:
    """An `instruction` that does nothing on a vector core."""

    def decorate(function: Callable[P, None]) -> Callable[P, None]:
        @functools.wraps(function)
        def guarded(*args: P.args, **kwargs: P.kwargs) -> None:
            if reaches_cube():
                function(*args, **kwargs)

        return instruction(pipe, dtypes)(guarded)

    return decorate


@inline
def when(condition: Scalar, then: Callable[[], Any], otherwise: Callable[[], Any] | None = None) -> None:
    if condition:
        then()
    elif otherwise is not None:
        otherwise()


def numbers(params: Any, **highest: int) -> list[Scalar]:
    """Some fields of a struct, each checked against its range."""
    return [ops.clamp(checks.field(getattr(params, name), name, high), 0, high) for name, high in highest.items()]


def switches(params: Any, *names: str) -> list[Scalar]:
    return [ops.truth(checks.scalar(getattr(params, name), name)) for name in names]


def up(length: Scalar, unit: int = ROWS) -> Scalar:
    return (length + (unit - 1)) // unit * unit


def at(access: Access, nbytes: Scalar, *strides: Scalar) -> Access:
    return access._replace(span=access.span.moved(nbytes), strides=strides)


def movable(access: Access) -> Access:
    """int4 is copied in pairs."""
    return access._replace(dtype=int8) if access.dtype.bits < 8 else access


def scratch(space: Space, dtype: DType, *strides: Scalar) -> Access:
    return Access(whole(space), dtype, strides)


def require_fit(nbytes: Scalar, operand: Access) -> None:
    """For an operand that is staged in a scratch space, which is no larger than its own memory."""
    memory = operand.span.space
    require(
        nbytes <= memory.nbytes,
        memory.faults.bounds,
        f"{instruction_name()}: {operand.name} takes {{}} bytes, but {memory} has {memory.nbytes}: make it smaller",
        nbytes,
    )

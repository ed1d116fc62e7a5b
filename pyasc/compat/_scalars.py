"""The front end's own functions of scalars."""

from __future__ import annotations

from typing import Any, NoReturn

import numpy as np

from ..chip.table import BLOCK_BYTES
from ..errors import CompileError
from ..ir import ops
from ..ir.dtypes import as_dtype
from ..ir.expr import Scalar
from ..jit.tracer.c_scalars import CArithmetic, typed
from ..language import checks

PROPERTIES = {
    "DEFAULT_C0_SIZE": np.int32(BLOCK_BYTES),
    "ONE_BLK_SIZE": np.int16(BLOCK_BYTES),
    "TOTAL_L1_SIZE": np.int32(512 * 1024 - 128),
    "TOTAL_L0C_SIZE": np.int32(128 * 1024),
}


def number(value: Scalar, dtype: Any) -> Scalar:
    """`value` as a run-time scalar of that type."""
    return typed(checks.scalar(value, "value"), as_dtype(dtype))


def property(prop: Any) -> Scalar:
    """The value of a constant of the chip, such as `asc.TOTAL_L1_SIZE`."""
    if not any(prop is known for known in PROPERTIES.values()):
        raise CompileError(f"asc.property takes one of {', '.join(PROPERTIES)}, not {checks.describe(prop)}")
    return typed(prop)


def ceildiv(x: Scalar, y: Scalar) -> Scalar:
    """`(x + y - 1) // y`. Also for host code."""
    return (x + y - 1) // y if ops.is_plain(x) and ops.is_plain(y) else CArithmetic().ceildiv(x, y)


def static_assert(test: Any, message: str | None = None) -> None:
    """Stops the compilation unless the constant `test` holds."""
    if not checks.constant(ops.truth(test), "static_assert's test"):
        raise CompileError(f"the static assertion failed{f': {message}' if message else ''}")


def inline(code: str, args: Any = None, before_function: bool = False) -> NoReturn:
    """Not supported: no C++ is compiled here."""
    raise CompileError("asc.inline is not supported: it pastes C++, and pyasc compiles none. Write it with asc's calls")

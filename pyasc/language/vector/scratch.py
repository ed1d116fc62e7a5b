"""Memory that instructions use besides their operands' buffers."""

from __future__ import annotations

from typing import Any

from ...chip.table import UB_BYTES
from ...ir import ops
from ...ir.dtypes import DType
from ...ir.expr import Scalar
from ...ir.memory import UB, Access, Space, Span, whole
from .. import checks
from ..builder import current, instruction_name, require
from ..tensors import EXACT_ADDRESSES, zone_of

MAX_ROWS = 8192  # more repeats than UB has blocks

VALUES, INDICES = (Space(name, 4 * MAX_ROWS, temporary=True) for name in ("row_values", "row_indices"))
RECORDS = Space("records", UB_BYTES, temporary=True)


def private(space: Space, dtype: DType, *strides: Scalar) -> Access:
    return Access(whole(space), dtype, strides, name="its internal buffer")


def shifted(access: Access, nbytes: Scalar) -> Access:
    return access._replace(span=access.span.moved(nbytes))


def broadcast(access: Access, *strides: Scalar) -> Access:
    """One element for all the lanes of each row."""
    return access._replace(strides=strides, group=1, group_stride=0)


def unbounded(access: Access) -> Access:
    """An operand that may reach past its buffer, anywhere in UB."""
    current().needs(EXACT_ADDRESSES)
    return access._replace(span=Span(UB, access.span.address, 0, UB_BYTES, 0, zone_of(0, UB_BYTES)))


def at_address(address: Any, dtype: DType, name: str, alignment: int = 32) -> Access:
    """An operand given as a byte address in UB."""
    address = checks.integer(address, name)
    require(
        ops.within(address, 0, UB_BYTES),
        "ub-out-of-bounds",
        f"{instruction_name()}: {name} is byte address {{}}, outside UB's {UB_BYTES} bytes",
        address,
    )
    require(
        address % alignment == 0,
        "ub-misaligned",
        f"{instruction_name()}: {name} is byte address {{}}, which is no multiple of {alignment}",
        address,
    )
    return unbounded(Access(whole(UB).moved(ops.clamp(address, 0, UB_BYTES)), dtype, name=name))

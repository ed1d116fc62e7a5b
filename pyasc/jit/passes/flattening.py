"""Sees several bursts or repeats as one row, when only run-time values stand between them and being contiguous."""

from __future__ import annotations

from ...ir import ops
from ...ir.expr import Scalar, postorder
from ...ir.memory import MAX_LANES, Access
from ...ir.statements import Copy, Map, Primitive, altered
from .guesses import usually_equal


def flattened(primitive: Primitive) -> tuple[Primitive, Scalar]:
    """A primitive that does the same if the condition holds: one of a single row, if that is likely."""
    if not isinstance(primitive, Copy | Map) or len(primitive.shape) != 2:
        return primitive, True
    if isinstance(primitive, Map) and any(expr.op == "position" for expr in postorder([primitive.value])):
        return primitive, True
    rows, count = primitive.shape
    accesses = [operand.access for operand in primitive.operands()]
    pitches = [(8 * access.strides[0], count * access.dtype.bits) for access in accesses]
    if any(access.group for access in accesses) or not all(usually_equal(*pair) for pair in pitches):
        return primitive, True
    *sources, dst = [Access(access.span, access.dtype, name=access.name) for access in accesses]
    fields = {"src": sources[0]} if isinstance(primitive, Copy) else {"sources": tuple(sources)}
    condition = ops.all_of(
        *[ops.within(length, 1, MAX_LANES) for length in primitive.shape], *[ops.eq(*pair) for pair in pitches]
    )
    return altered(primitive, shape=(rows * count,), dst=dst, **fields), condition

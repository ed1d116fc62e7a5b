"""Ranges whose bounds are only known at run time."""

from __future__ import annotations

from ...ir import ops
from ...ir.expr import Scalar


class Range:
    """A `range` with a run-time bound."""

    def __init__(self, start: Scalar, stop: Scalar, step: Scalar) -> None:
        self.start, self.stop, self.step = start, stop, step

    def trips(self) -> Scalar:
        forward = self.step > 0
        low, high = ops.select(forward, self.start, self.stop), ops.select(forward, self.stop, self.start)
        span = ops.select(high - low > 0, high - low, 2**63 - 1)  # the difference may have wrapped
        if (low >= 0) is True:
            span = high - low
        # Bounds that change nothing, but let the compiler divide without regard to signs.
        span, stride = ops.maximum(span, 1), ops.maximum(abs(ops.maximum(self.step, 1 - 2**63)), 1)
        return ops.select(low < high, ops.floordiv(span - 1, stride) + 1, 0)

    def includes(self, value: Scalar) -> Scalar:
        offset = value - self.start
        place = ops.floordiv(offset, self.step)
        return ops.and_(ops.mod(offset, self.step) == 0, ops.within(place, 0, self.trips() - 1))

"""The primitive for running sums."""

from __future__ import annotations

from dataclasses import dataclass

from .memory import Access
from .statements import Operand, Primitive, Shape


@dataclass(eq=False)
class Scan(Primitive):
    """Replaces each of a matrix's float32 elements by the sum of its row up to there, added from left to right. The
    rows are contiguous and do not overlap."""

    shape: Shape
    values: Access

    def operands(self) -> list[Operand]:
        return [Operand(self.values, self.shape, False), Operand(self.values, self.shape, True)]

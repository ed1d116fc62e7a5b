"""The primitive for matrix products."""

from __future__ import annotations

from dataclasses import dataclass

from .expr import Scalar
from .memory import Access, Space, Span, whole
from .statements import Operand, Primitive, Shape

ROW_ALIGNMENT = 32  # elements
PANELS = Space("cube panels", 320 * 1024)
KEPT = tuple(Space(f"packed {name}", 1024 * 1024) for name in "AB")  # each is empty if its first int64 is 0


@dataclass(eq=False)
class Multiply(Primitive):
    """Adds `a @ b` to the float32 or int32 matrix `total`. The shape is (m, n, k).

    Each element takes its products in the order of k, one fused multiply-add each. `a` and `b` describe the matrices
    as they are stored, which may be in GM, and a `group` of theirs is a multiple of 8. The rows of `total` have room
    for a multiple of ROW_ALIGNMENT elements: that padding is clobbered, and so are the `panels`.
    `lasting` says of each factor that it is the same throughout the block, so that it may be `kept` in packed form.
    """

    shape: Shape
    total: Access
    a: Access
    b: Access
    a_transposed: bool
    b_transposed: bool
    panels: Span = whole(PANELS)
    lasting: tuple[Scalar, ...] = (False, False)
    kept: tuple[Span, ...] = tuple(map(whole, KEPT))

    def operands(self) -> list[Operand]:
        m, n, k = self.shape
        return [
            Operand(self.a, (k, m) if self.a_transposed else (m, k), False),
            Operand(self.b, (n, k) if self.b_transposed else (k, n), False),
            Operand(self.total, (m, n), False),
            Operand(self.total, (m, n), True),
        ]

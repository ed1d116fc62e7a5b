"""Conditions on a launch's arguments that the passes rely on. Every fused loop's guard includes them all, so a block
for which one is false runs wholly staged, exactly as it was traced."""

from __future__ import annotations

from ...ir import linear, ops
from ...ir.expr import Expr, Scalar, Var, postorder
from ...ir.program import Program


class Assumptions:
    def __init__(self, program: Program) -> None:
        self._fixed: set[Expr] = {*program.words, program.block_index, program.block_count}
        self._conditions: dict[Expr, None] = {}

    @property
    def condition(self) -> Scalar:
        return ops.all_of(*self._conditions)

    def is_fixed(self, value: Scalar) -> bool:
        """Whether the value is known from the start of the block."""
        return not any(isinstance(expr, Var) for expr in postorder([value], self._fixed))

    def assume(self, condition: Scalar) -> bool:
        """Whether the condition can be relied on from now on."""
        if ops.is_plain(condition) or not self.is_fixed(condition):
            return condition is True
        self._conditions[condition] = None
        return True

    def assume_at_most(self, a: Scalar, b: Scalar) -> bool:
        """For sizes that may vary, such as `min(tile, rest)`, as long as a fixed one bounds them."""
        terms, excess = linear.terms_of(a - b)
        for atom, factor in terms.items():
            bound = self._bound(atom, upper=factor > 0)
            if bound is None:
                return False
            if not self.assume(ops.within(bound, -(2**40), 2**40)):  # so that the sum cannot wrap
                return False
            excess += factor * bound
        return self.assume(excess <= 0)

    def _bound(self, value: Expr, upper: bool, depth: int = 3) -> Scalar | None:
        if self.is_fixed(value):
            return value
        bounds = [self._bound(arg, upper, depth - 1) for arg in value.args[-2:]] if depth else []
        known = [bound for bound in bounds if bound is not None]
        if value.op == ("min" if upper else "max") and known:
            return known[0]
        if value.op in ("min", "max", "select") and len(known) == 2:
            return (ops.maximum if upper else ops.minimum)(*known)
        return None

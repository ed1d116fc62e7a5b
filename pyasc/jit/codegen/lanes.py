"""Computes lane expressions on vectors of the CPU's width."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence

from ...ir import ops
from ...ir.expr import Expr, Scalar, postorder
from ..llvm.builder import F32, I32, Value, Variable, vector
from . import instructions
from .context import Context
from .cursors import Cursor, Lanes, lane_numbers
from .legalize import legalize
from .scans import running_sums

Lookup = Callable[[Expr, Value, Value | None], Value]  # the node, its offsets, and which lanes count
Computed = tuple[Value | None, list[Value]]  # which lanes of a vector count, and the values


def is_uniform(expr: Expr) -> bool:
    return not expr.lanes or expr.op == "splat"


class LaneValues:
    """`loads` and `row` say where the operands are, and at which index of the outer axes."""

    def __init__(
        self, context: Context, values: Sequence[Expr], width: int, where: Scalar = True, lookup: Lookup | None = None
    ) -> None:
        self.context, self.fn, self.width, self._lookup = context, context.fn, width, lookup
        self._where, *self._roots = legalize([ops.lift(where), *values], context.unit.target, lanes=True)
        self.nodes = list(postorder([self._where, *self._roots], is_leaf=is_uniform))
        self._uniform = {expr: self._broadcast(expr) for expr in self.nodes if is_uniform(expr)}
        self._scans: list[list[Expr]] = []  # those in a group do not depend on each other
        depths: dict[Expr, int] = {}
        for expr in self.nodes:
            depths[expr] = (expr.op == "scan") + max((depths.get(arg, 0) for arg in expr.args), default=0)
        self.nodes.sort(key=lambda expr: (depths[expr], expr.op != "scan"))
        for _, alike in itertools.groupby((expr for expr in self.nodes if expr.op == "scan"), depths.__getitem__):
            scans = list(alike)
            self._scans += [scans[first : first + width] for first in range(0, len(scans), width)]
        self._totals = [Variable(self.fn, vector(F32, width)) for _ in self._scans]
        self.loads: Sequence[Cursor] = ()
        self.row: Sequence[Value] = ()

    def start_row(self) -> None:
        for totals in self._totals:
            totals.set(-0.0)

    def _broadcast(self, expr: Expr) -> Value:
        scalar = expr.args[0] if expr.op == "splat" else expr
        if scalar.op == "const":
            return instructions.constant(self.fn, scalar, self.width)
        return self.fn.splat(self.context.scalar(scalar), self.width)

    def compute(self, batch: Sequence[Lanes]) -> list[Computed]:
        """The vectors' instructions are interleaved."""
        known = [dict(self._uniform) for _ in batch]
        for expr in self.nodes:
            for lanes, values in zip(batch, known, strict=True):
                if expr.op == "scan" and expr not in values:
                    group, totals = next(pair for pair in zip(self._scans, self._totals) if pair[0][0] is expr)
                    values.update(zip(group, running_sums(self.fn, [values[scan.args[0]] for scan in group], totals)))
                elif expr not in values:
                    values[expr] = self._node(expr, lanes, values)
        return [
            (self._selected(lanes, values), [values[root] for root in self._roots])
            for lanes, values in zip(batch, known, strict=True)
        ]

    def _node(self, expr: Expr, lanes: Lanes, values: dict[Expr, Value]) -> Value:
        if expr.op == "operand":
            return self.loads[expr.attr].load(lanes)
        if expr.op == "position":
            if expr.attr == -1:
                return lane_numbers(self.fn, lanes.first, self.width, I32)
            row = self.row[expr.attr + 1] + lanes.row * (expr.attr == -2)
            return self.fn.splat(self.fn.cast("trunc", row, I32), self.width)
        if expr.op == "lookup":
            assert self._lookup
            return self._lookup(expr, values[expr.args[0]], self._selected(lanes, values))
        return instructions.lower(self.fn, expr, [values[arg] for arg in expr.args])

    def _selected(self, lanes: Lanes, values: dict[Expr, Value]) -> Value | None:
        if self._where.op == "const" and self._where.attr:
            return lanes.mask
        return values[self._where] if lanes.mask is None else values[self._where] & lanes.mask

"""A primitive's expression, prepared once for all the times that it is evaluated."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ...ir import ops
from ...ir.dtypes import DType, float16
from ...ir.evaluate import Lookup, apply, function_of
from ...ir.expr import Expr, postorder
from .memory import Array

_LEAVES = frozenset({"operand", "position", "var", "word"})
_MOVES = frozenset({"operand", "lookup", "bitcast", "splat", "const"})
_SAMPLE = (-3.0, 0.25, 1000.0)


class Formula:
    def __init__(self, expr: Expr) -> None:
        self.expr, self.nodes = expr, tuple(postorder([expr]))
        self.ops = {node.op for node in self.nodes}
        self.leaves = [node for node in self.nodes if node.op in _LEAVES]
        self.only_operands = "lookup" not in self.ops and all(leaf.op == "operand" for leaf in self.leaves)
        self._constants = {
            node: apply("const", node.dtype, node.attr, (), []) for node in self.nodes if node.op == "const"
        }
        self._steps: list[tuple[Expr, Callable[..., Any] | None]] = [
            (node, None if node.op == "lookup" else function_of(node))
            for node in self.nodes
            if node.op not in _LEAVES and node.op != "const"
        ]
        self.only_moves = expr.op in _MOVES and (expr.op != "bitcast" or self.ops <= _MOVES)
        self.may_overflow = expr.dtype is float16 and not self.only_moves
        self.may_wrap = expr.dtype.kind in "iu" and expr.dtype.bits < 64 and expr.op in ("add", "sub", "mul")

    def evaluate(self, known: dict[Expr, Array], lookup: Lookup | None = None) -> Array:
        """As `ir.evaluate`."""
        known.update(self._constants)
        for node, function in self._steps:
            if node not in known:
                values = map(known.__getitem__, node.args)
                known[node] = function(*values) if function else lookup(node, *values)  # type: ignore[misc]
        return known[self.expr]

    @functools.cached_property
    def is_float_move(self) -> bool:
        """Whether it is float arithmetic that leaves numbers as they are, such as a product with 1."""
        dtype = self.expr.dtype
        if dtype.kind != "f" or self.only_moves or "lookup" in self.ops or not self.leaves:
            return False
        if any(leaf.op != "operand" or leaf.dtype is not dtype for leaf in self.leaves):
            return False
        sample = np.array(_SAMPLE, dtype.dtype)
        return bool(self.evaluate(dict.fromkeys(self.leaves, sample)).tobytes() == sample.tobytes())


formula = functools.lru_cache(maxsize=1024)(Formula)


@functools.cache
def combiner(combine: Callable[[Expr, Expr], Expr], dtype: DType) -> Callable[[Array, Array], Array]:
    """A function of two expressions as one of two arrays."""
    left, right = ops.operand(0, dtype), ops.operand(1, dtype)
    prepared = Formula(ops.lift(combine(left, right)))
    if [*map(id, prepared.expr.args)] == [id(left), id(right)]:
        return function_of(prepared.expr)
    return lambda a, b: prepared.evaluate({left: a, right: b})

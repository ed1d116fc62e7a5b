"""Moves a branch on a mode, such as `if has_bias:`, around the instructions next to it, so that they can fuse."""

from __future__ import annotations

from ...ir import ops
from ...ir.expr import Expr, postorder
from ...ir.program import Program
from ...ir.statements import (
    Body,
    Check,
    Discard,
    If,
    Load,
    Loop,
    Primitive,
    Statement,
    Store,
    altered,
    parts,
    rewrite,
    substituted,
    walk,
)
from .analysis.polynomials import variables
from .nests.branches import joined

_MAX_VERSIONS, _MAX_COPIED = 4, 200  # of one body, and its statements


def unswitch(body: Body, program: Program) -> Body:
    """A mode is a condition that chooses an address, or tests an argument that no shape or address depends on."""
    sizes = [
        part
        for s in walk(body)
        if isinstance(s, Primitive | Loop)
        for part in parts(s)
        if not getattr(part, "lanes", 0)
    ]
    return _Unswitcher(program.fixed, set(postorder(sizes))).body(body, _MAX_VERSIONS)


def _given(body: Body, condition: Expr, holds: bool) -> Body:
    """A copy in which the condition is known."""
    return _without_dead_arms(substituted(body, {condition: holds}))


def _without_dead_arms(body: Body) -> Body:
    kept: Body = []
    for statement in body:
        if isinstance(statement, If) and ops.is_plain(statement.condition):
            kept += _without_dead_arms(statement.then if statement.condition else statement.otherwise)
        else:
            kept.append(rewrite(statement, _without_dead_arms))
    return kept


def _is_tile_loop(statement: Statement) -> bool:
    return isinstance(statement, Loop) and any(isinstance(inner, Discard) for inner in walk(statement.body))


def _may_fuse(statement: Statement) -> bool:
    return not _is_tile_loop(statement) and all(
        isinstance(inner, Check | Discard | If | Load | Loop | Primitive | Store) for inner in walk([statement])
    )


class _Unswitcher:
    def __init__(self, fixed: set[Expr], sizes: set[Expr]) -> None:
        self._fixed, self._sizes = fixed, sizes

    def _is_switch(self, statement: Statement) -> bool:
        if (
            not isinstance(statement, If)
            or not variables(statement.condition) <= self._fixed
            or ops.is_plain(statement.condition)
        ):
            return False
        arms = [any(isinstance(inner, Primitive) for inner in walk(arm)) for arm in statement.bodies]
        is_mode = statement.condition in self._sizes or not variables(statement.condition) <= self._sizes
        return (all(arms) or (any(arms) and is_mode)) and joined(statement) is None

    def body(self, body: Body, versions: int) -> Body:
        result: Body = []
        start = 0
        for end in range(len(body) + 1):
            if end == len(body) or not _may_fuse(body[end]):
                result += self._stretch(body[start:end], versions)
                result += [rewrite(other, lambda inner: self.body(inner, versions)) for other in body[end : end + 1]]
                start = end + 1
        return result

    def _stretch(self, body: Body, versions: int) -> Body:
        statements = list(walk(body))
        if not any(isinstance(statement, Primitive) for statement in statements):
            return body
        switch = next(filter(self._is_switch, statements), None) if len(statements) <= _MAX_COPIED else None
        around = set(statements) - set(walk([switch])) if switch else ()
        if not isinstance(switch, If) or versions < 2 or not any(isinstance(other, Primitive) for other in around):
            return [rewrite(statement, lambda inner: self.body(inner, versions)) for statement in body]
        arms = [self._stretch(_given(body, switch.condition, holds), versions // 2) for holds in (True, False)]
        return [altered(switch, then=arms[0], otherwise=arms[1])]

"""Joins the arms of a branch that do the same thing, such as `DataCopy` for a full tile and `DataCopyPad` otherwise."""

from __future__ import annotations

from typing import Any

from ....ir import ops
from ....ir.expr import Expr, Scalar
from ....ir.statements import Body, Check, Copy, If, Map, Statement, altered, mapped, parts


def is_work(statement: Statement) -> bool:
    return not isinstance(statement, Check) and not getattr(statement, "filler", False)


def _are_alike(a: Any, b: Any) -> bool:
    if all(ops.is_scalar(part) and not getattr(part, "lanes", False) for part in (a, b)):
        return ops.dtype_of(a) is ops.dtype_of(b)
    return a is b or (not isinstance(a, Expr) and not isinstance(b, Expr) and bool(a == b))


def _either(condition: Scalar, a: Statement, b: Statement) -> Statement | None:
    if type(a) is not type(b) or not isinstance(a, Copy | Map):
        return None
    groups = [[operand.access.group for operand in statement.operands()] for statement in (a, b)]  # type: ignore[attr-defined]
    pairs = list(zip(parts(a), parts(b)))
    if groups[0] != groups[1] or len(a.shape) != len(b.shape) or not all(_are_alike(*pair) for pair in pairs):  # type: ignore[attr-defined]
        return None
    chosen = iter([x if x is y or not ops.is_scalar(x) else ops.select(condition, x, y) for x, y in pairs])
    return mapped(a, lambda _: next(chosen))  # type: ignore[no-any-return]


def joined(branch: If) -> Body | None:
    """The same work, with only checks and fillers left under the condition. Only a guard can use it, since
    its faults would name the first arm's line."""
    then, otherwise = (list(filter(is_work, arm)) for arm in branch.bodies)
    if not then or len(then) != len(otherwise):
        return None
    both: Body = []
    arms = [iter(arm) for arm in branch.bodies]
    for a, b in zip([*then, None], [*otherwise, None]):
        before = [list(iter(lambda: next(arm, None), work)) for arm, work in zip(arms, (a, b))]  # noqa: B023
        both += [altered(branch, then=before[0], otherwise=before[1])] * any(before)
        if a and b:
            if (either := _either(branch.condition, a, b)) is None:
                return None
            both.append(either)
    return both

"""Collects the conditions under which a nest does what its statements do, and frees them of loop indices."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ....ir import ops
from ....ir.dtypes import bool_, int64
from ....ir.expr import Expr, Scalar, postorder
from ....ir.memory import MAX_STRIDE
from ....ir.statements import Statement
from ..analysis.guesses import Guesses
from ..analysis.polynomials import depends_on, expand, step_of, variables
from .footprints import MAX_AXIS_LENGTH, Axis, Geometry

_COMPARISONS = ("lt", "le", "eq", "ne")


class Refusal(Exception):
    """Why a statement cannot be in a nest, or in the same one as an `earlier` statement. With just the latter, nothing
    after it can."""

    def __init__(self, reason: str, statement: Statement | None, earlier: Statement | None = None) -> None:
        self.reason, self.statement, self.earlier = reason, statement, earlier


def conjuncts(condition: Scalar) -> Iterator[Scalar]:
    if isinstance(condition, Expr):
        yield from (term for term in postorder([condition], is_leaf=lambda expr: expr.op != "and") if term.op != "and")
    elif not condition:
        yield False


class Guard:
    """`terms` says of each whether it decides where a value comes from. Liveness relies on those."""

    def __init__(self, guesses: Guesses) -> None:
        self.terms: dict[Scalar, bool] = {}
        self._guesses = guesses

    def require(self, *conditions: Scalar, for_dataflow: bool = False) -> None:
        for condition in conditions:
            for term in conjuncts(condition):
                if for_dataflow:  # later guesses need only be right where the nest runs
                    self._guesses.given(term)
                self.terms[term] = for_dataflow or self.terms.get(term, False)

    def rely_on(self, *conditions: Scalar) -> None:
        self.require(*conditions, for_dataflow=True)


def indices_in(value: Scalar, geometry: Geometry) -> list[Expr]:
    return sorted((index for index in variables(value) if index in geometry.axes), key=lambda index: index.serial)


def stays_small(offset: Scalar, geometry: Geometry) -> Scalar:
    """That an offset is far from where it would saturate, over up to four axes."""
    indices = indices_in(offset, geometry)
    steps = [step_of(offset, index) for index in indices]
    if any(step is None or depends_on(step, geometry.axes) for step in steps):
        return ops.within(offset, -(2**48), 2**48)
    first = ops.substitute(offset, dict.fromkeys(indices, 0))
    return ops.all_of(ops.within(first, -(2**47), 2**47), *[ops.within(step, -(2**30), 2**30) for step in steps])


def for_all(term: Scalar, geometry: Geometry) -> list[Scalar]:
    """Terms that imply this one for every value of the axes' indices. An index stays where that takes a loop."""
    if not depends_on(term, geometry.data):
        for index in reversed(indices_in(term, geometry)):
            if (implying := throughout(term, geometry.axes[index])) is not False:
                return [part for conjunct in conjuncts(implying) for part in for_all(conjunct, geometry)]
    return [term]


def throughout(term: Expr, axis: Axis) -> Scalar:
    """Where every choice in a term goes the same way at both ends of an axis, the term is affine along it, so that
    the ends speak for the rest. The axis has 1 to MAX_AXIS_LENGTH rows."""
    index, conditions = axis.index, []

    def ends(value: Scalar) -> list[Scalar]:
        return [ops.substitute(value, {index: at}) for at in (0, axis.length - 1)]

    def step(value: Scalar) -> Scalar:
        first, second = (ops.cast(ops.substitute(value, {index: at}), int64) for at in (0, 1))
        return expand(second - first)

    def require_no_wrap(*values: Expr) -> None:
        for value in values:
            if index in variables(value) and (value.low, value.high) == int64.limits:
                conditions.append(ops.within(ends(value)[0], -(2**61), 2**61))
                conditions.append(ops.within(step(value), -MAX_STRIDE, MAX_STRIDE))

    for expr in postorder([term], is_leaf=lambda expr: index not in variables(expr)):
        moving = [arg for arg in expr.args if index in variables(arg)]
        if not moving or expr.op in ("linear", "select", "not") or (expr.op in ("and", "or") and expr.dtype is bool_):
            continue
        first, last = expr.args[0], expr.args[-1]
        if expr.op == "mul" and expr.dtype is int64 and len(moving) == 1:
            continue
        if first.dtype.kind != "i" or (expr.dtype.kind not in "ib"):
            return False
        if expr.op in (*_COMPARISONS, "min", "max"):
            require_no_wrap(first, last)
            orders = [ends(ops.le(first, last)), ends(ops.le(last, first))]
            if expr.op in ("min", "max"):
                conditions.append(ops.any_of(*[ops.all_of(*order) for order in orders]))
            elif expr is not term or expr.op == "ne":
                needed = {"le": orders[:1], "lt": orders[1:]}.get(expr.op, orders)
                conditions += [ops.eq(*order) for order in needed]
        elif expr.op == "cast":
            require_no_wrap(first)
            conditions += [ops.within(ops.cast(end, int64), *expr.dtype.limits) for end in ends(first)]
        elif expr.op == "and" and last.op == "const" and last.attr > 0 and last.attr & last.attr + 1 == 0:
            conditions.append(step(first) & last.attr == 0)
        elif expr.op == "shr" and last.op == "const" and 0 < last.attr < 32:
            require_no_wrap(first)
            conditions.append(step(first) % (1 << last.attr) == 0)
        else:
            return False
    return ops.all_of(*conditions, *ends(term))


def has_rows(axis: Axis, or_none: bool = False) -> Scalar:
    return ops.within(axis.length, -MAX_AXIS_LENGTH if or_none else 1, MAX_AXIS_LENGTH)


def conjunction(conditions: Sequence[Scalar]) -> Scalar:
    """Of the constant limits on one value, only the tightest is kept. What is the same in every iteration comes first,
    so that its conjunction is hoisted."""
    terms = {term: None for condition in conditions for term in conjuncts(condition)}
    limits: dict[tuple[Expr, int], list[Expr]] = {}
    for term in terms:
        if isinstance(term, Expr) and term.op == "le" and term.args[0].dtype is int64:
            for side in (side for side in (0, 1) if term.args[side].op == "const"):
                limits.setdefault((term.args[1 - side], side), []).append(term)
    for (_, side), alike in limits.items():
        for looser in sorted(alike, key=lambda term: term.args[side].attr, reverse=side == 0)[1:]:
            del terms[looser]
    return ops.all_of(*sorted(terms, key=lambda term: isinstance(term, Expr) and term.varies))

"""What can be proved about ranges of local memory whose ends are expressions.

Every claim is about accesses that passed their checks, so the quantities involved are small and have not wrapped.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import NamedTuple

from ....ir import linear, ops
from ....ir.dtypes import int64
from ....ir.expr import Expr, Scalar, postorder, same
from ....ir.memory import Access, Space, Span
from ....ir.statements import Assign, Load, Loop, Operand, Primitive, Shape, Statement, Store
from .polynomials import depends_on, expand, step_of

Interval = tuple[Scalar, Scalar]  # in bits
_HUGE = 2**40  # as a length or an offset it would fault, and no multiple of it wraps


class Region(NamedTuple):
    """Some bits within each of `known`: the access's own range if it is `exact`, and then its buffer, as far as they
    are known. They also lie within one of the `zones`."""

    space: Space
    known: tuple[Interval, ...]
    zones: tuple[Interval, ...]
    exact: bool = False

    def in_any_iteration(self, loop: Loop, changing: Collection[Expr], ranges: Mapping[Expr, Interval]) -> Region:
        """`changing` holds the variables that the loop sets, and `ranges` the least and greatest values of some."""
        moving = [interval for interval in self.known if any(depends_on(end, changing) for end in interval)]
        if not moving:
            return self
        hulls = [_hull(_over(each, changing, ranges), loop) if each is moving[0] else each for each in self.known]
        known = [hull for hull in hulls if hull and not any(depends_on(end, changing) for end in hull)]
        return Region(self.space, tuple(known), self.zones)


def halving_ranges(statements: Iterable[Statement]) -> dict[Expr, Interval]:
    """The least and greatest value of each variable that a loop only halves, as it does to add a row's halves together.
    It stays between its first value and 0."""
    values: dict[Expr, list[Scalar]] = {}
    for statement in statements:
        for variable, value in statement.pairs if isinstance(statement, Assign) else ():
            values.setdefault(variable, []).append(value)
    return {
        variable: (ops.clamp(first, -_HUGE, 0), ops.clamp(first, 0, _HUGE))
        for variable, (first, *later) in values.items()
        if variable.dtype is int64 and later and all(_unshifted(value) is variable for value in later)
    }


def _unshifted(value: Scalar) -> Scalar:
    """`x` for `x >> n`, where n is a constant so small that `_HUGE >> n` would still fault. Any other value stays."""
    is_shift = isinstance(value, Expr) and value.op == "shr" and value.args[1].op == "const"
    return value.args[0] if is_shift and 0 <= value.args[1].attr <= 8 else value


def _over(interval: Interval, changing: Collection[Expr], ranges: Mapping[Expr, Interval]) -> Interval:
    """The hull over all the values of the changing variables that have a range."""

    def extreme(end: Scalar, is_upper: bool) -> Scalar:
        terms, constant = linear.terms_of(end)
        parts: list[tuple[int, Scalar]] = [(1, constant)]
        for atom, factor in terms.items():
            is_known = (variable := _unshifted(atom)) in ranges and variable in changing
            farthest = {variable: ranges[variable][(factor > 0) == is_upper]} if is_known else {}
            parts.append((factor, ops.substitute(atom, farthest) if is_known else atom))
        return linear.combine(parts)

    return extreme(interval[0], False), extreme(interval[1], True)


def _hull(interval: Interval, loop: Loop) -> Interval | None:
    """Of a range that moves with the loop's index."""
    (start, end), index = interval, loop.index
    step = step_of(start, index)
    if step is None or not same(step, step_of(end, index)):
        return None
    if loop.trips is None:
        return interval if same(step, 0) else None
    back, steps = 0 if at_most(0, step) else ops.minimum(step, 0), plain_length(loop.trips)[0] - 1
    first = ops.substitute(start, {index: 0})
    return expand(first + steps * back), expand(first + end - start + steps * (step - back))


def plain_length(length: Scalar) -> tuple[Scalar, Scalar]:
    """`b - a` for the trips of `range(a, b)`, with the condition that it is not empty. Any other length stays."""
    if isinstance(length, Expr) and length.op == "select" and length.args[0].op == "lt" and length.args[2].high == 0:
        (start, stop), core = length.args[0].args, length.args[1]
        while core.op in ("max", "select") and core.args[-1].op == "const" and core.args[-1].attr >= 1:
            core = core.args[-2]
        if start.dtype is core.dtype and same(stop - start, core):
            return core, length.args[0]
    return length, True


def is_saturation(expr: Expr) -> bool:
    """Whether it is a clamp that keeps a huge offset from wrapping."""
    return expr.op in ("min", "max") and expr.args[1].op == "const" and 2**48 < abs(expr.args[1].attr) <= 2**60


def without(is_needless: Callable[[Expr], bool], value: Scalar) -> tuple[Scalar, list[Scalar]]:
    """The value with the first operand of some clamps in their place, and those operands."""
    inner: dict[Expr, Scalar] = {}
    for expr in postorder([value]):
        if expr.dtype.kind == "i" and is_needless(expr):
            inner[expr] = ops.substitute(expr.args[0], inner)
    return (ops.substitute(value, inner) if inner else value), list(inner.values())


def buffer_of(span: Span) -> Region:
    zones = [(8 * zone[0], 8 * zone[1]) for zone in span.origins if isinstance(zone, tuple)]
    return Region(span.space, ((8 * span.lower, 8 * span.upper),), tuple(zones), exact=True)


def zone_of(span: Span) -> Region:
    """Where the buffer may lie in any iteration of any loop."""
    buffer = buffer_of(span)
    varies = any(isinstance(end, Expr) and end.varies for end in buffer.known[0])
    return Region(span.space, (), buffer.zones) if varies else buffer


def touched_by(statement: Statement) -> list[Operand]:
    """What the statement itself may read or write. An empty shape stands for anywhere in the buffer."""
    anywhere = ()
    if isinstance(statement, Load):
        return [Operand(statement.src, anywhere, False)]
    if isinstance(statement, Store):
        return [Operand(statement.dst, anywhere, True)]
    if isinstance(statement, Primitive):
        return [*statement.operands(), *[Operand(table, anywhere, False) for table in getattr(statement, "tables", ())]]
    return []


def region_of(access: Access, shape: Shape, in_bounds: bool) -> Region:
    """`in_bounds` says that the access is known to stay within its buffer."""
    buffer = buffer_of(access.span) if in_bounds else Region(access.span.space, (), ())
    is_repeating = same(access.group_stride, 0)
    if len(shape) != len(access.strides) + 1 or not is_repeating or not (in_bounds or len(shape) == 1):
        return buffer._replace(exact=False)
    start = 8 * (expand(without(is_saturation, access.span.address)[0]) if in_bounds else access.span.address)
    rows = sum(8 * (length - 1) * stride for length, stride in zip(shape, access.strides))
    end = expand(start + rows + (access.group or shape[-1]) * access.dtype.bits)
    return buffer._replace(known=((start, end), *buffer.known), exact=len(shape) == 1 and not access.group)


@functools.lru_cache(maxsize=8192)
def are_disjoint(a: Region, b: Region) -> bool:
    def apart(x: Interval, y: Interval) -> bool:
        return at_most(x[1], y[0]) or at_most(y[1], x[0])

    if a.space is not b.space:
        return True
    views_a, views_b = (
        [*[(interval,) for interval in region.known], *[region.zones] * bool(region.zones)][::-1] for region in (a, b)
    )
    return any(all(apart(x, y) for x in xs for y in ys) for xs in views_a for ys in views_b)


@functools.lru_cache(maxsize=8192)
def at_most(a: Scalar, b: Scalar) -> bool:
    return _is_nonnegative(*linear.add_up([(1, b), (-1, a)], {}, 0), depth=2)


def covers(outer: Region, inner: Region, at_most: Callable[[Scalar, Scalar], bool] = at_most) -> bool:
    if outer.space is not inner.space or not outer.exact:
        return False
    start, end = outer.known[0]
    return any(at_most(start, low) and at_most(high, end) for low, high in inner.known)


def _is_nonnegative(terms: linear.Terms, constant: int, depth: int) -> bool:
    """Tries the sum as it stands, then with one term at a time replaced by an equal or lesser one."""
    low, high = linear.sum_bounds(terms.items(), constant)
    if low >= 0 and high < 2**63:
        return True
    return (
        high >= 0
        and depth > 0
        and any(
            _is_nonnegative(*linear.add_up(lesser, {**terms, atom: 0}, constant), depth - 1)
            for atom, factor in terms.items()
            if factor
            for lesser in _rewritings(atom, factor)
        )
    )


def _rewritings(atom: Expr, factor: int) -> list[list[tuple[int, Scalar]]]:
    if atom.op == ("min" if factor < 0 else "max"):
        return [[(factor, arg)] for arg in atom.args]
    if atom.op in ("shr", "and") and atom.args[1].op == "const":
        value, constant = atom.args[0], atom.args[1].attr
        if atom.op == "shr" and 0 < constant < 32 and factor % (1 << constant) == 0:
            return [[(factor >> constant, value), (-factor >> constant, ops.mod(value, 1 << constant))]]
        if atom.op == "and" and constant < 0 and (-constant).bit_count() == 1:
            return [[(factor, value), (-factor, ops.mod(value, -constant))]]
    return []

"""What can be proved about ranges of local memory whose ends are expressions.

Every claim is about accesses that passed their checks, so the quantities involved are small and have not wrapped.
"""

from __future__ import annotations

import functools
from typing import NamedTuple

from ...ir import linear, ops
from ...ir.expr import Expr, Scalar
from ...ir.memory import Access, Space, Span
from ...ir.statements import Load, Operand, Primitive, Shape, Statement, Store

Interval = tuple[Scalar, Scalar]  # in bits


class Region(NamedTuple):
    """Some bits within each of `known`: the access's own range if it is `exact`, and then its buffer, as far as they
    are known. They also lie within one of the `zones`."""

    space: Space
    known: tuple[Interval, ...]
    zones: tuple[Interval, ...]
    exact: bool = False

    def in_any_iteration(self) -> Region:
        known = tuple(interval for interval in self.known if not any(map(_varies, interval)))
        return self if len(known) == len(self.known) else Region(self.space, known, self.zones)


def _varies(value: Scalar) -> bool:
    return isinstance(value, Expr) and value.varies


def buffer_of(span: Span) -> Region:
    zones = [(8 * zone[0], 8 * zone[1]) for zone in span.origins if isinstance(zone, tuple)]
    return Region(span.space, ((8 * span.lower, 8 * span.upper),), tuple(zones), exact=True)


def zone_of(span: Span) -> Region:
    return buffer_of(span).in_any_iteration()


def touched_by(statement: Statement) -> list[Operand]:
    """What the statement itself may read or write. A shape of two lengths stands for anywhere in the buffer."""
    anywhere = (1, 1)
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
    if len(shape) > 1 or access.group:
        return buffer._replace(exact=False)
    start = 8 * access.span.address
    return buffer._replace(known=((start, start + shape[0] * access.dtype.bits), *buffer.known), exact=True)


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


def covers(outer: Region, inner: Region) -> bool:
    if outer.space is not inner.space or not outer.exact:
        return False
    start, end = outer.known[0]
    return any(at_most(start, low) and at_most(high, end) for low, high in inner.known)


@functools.lru_cache(maxsize=8192)
def at_most(a: Scalar, b: Scalar) -> bool:
    return _is_nonnegative(*linear.add_up([(1, b), (-1, a)], {}, 0), depth=2)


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

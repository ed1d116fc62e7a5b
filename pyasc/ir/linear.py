"""Scalar int64 arithmetic in one canonical form: a sum of multiples of other expressions, plus a constant.

Addresses written in different ways thus become the same object, and their differences often become constants.
"""

from __future__ import annotations

from collections.abc import Iterable

from .dtypes import int64
from .expr import Expr, Scalar, node

Terms = dict[Expr, int]


def wrap(value: int) -> int:
    return (int(value) + 2**63) % 2**64 - 2**63


def terms_of(value: Scalar) -> tuple[Terms, int]:
    if not isinstance(value, Expr):
        return {}, int(value)
    if value.op == "const":
        return {}, value.attr
    if value.op == "linear":
        return dict(zip(value.args, value.attr[0], strict=True)), value.attr[1]
    return {value: 1}, 0


def from_terms(terms: Terms, constant: int) -> Scalar:
    atoms = sorted((atom for atom, factor in terms.items() if wrap(factor)), key=lambda atom: atom.serial)
    factors, constant = tuple(wrap(terms[atom]) for atom in atoms), wrap(constant)
    if not atoms:
        return constant
    if factors == (1,) and not constant:
        return atoms[0]
    return node("linear", int64, tuple(atoms), (factors, constant), sum_bounds(zip(atoms, factors), constant))


def sum_bounds(terms: Iterable[tuple[Expr, int]], constant: int) -> tuple[int, int]:
    """The bounds of the sum, if it did not wrap."""
    low = high = constant
    for atom, factor in terms:
        low += factor * (atom.low if factor > 0 else atom.high)
        high += factor * (atom.high if factor > 0 else atom.low)
    return low, high


def combine(parts: Iterable[tuple[int, Scalar]]) -> Scalar:
    """The sum of `factor * value` over the parts."""
    return from_terms(*add_up(parts, {}, 0))


def add_up(parts: Iterable[tuple[int, Scalar]], total: Terms, constant: int) -> tuple[Terms, int]:
    """Adds the parts to `total`, without building an expression."""
    for factor, value in parts:
        terms, offset = terms_of(value)
        constant += factor * offset
        for atom, multiple in terms.items():
            total[atom] = total.get(atom, 0) + factor * multiple
    return total, constant


def bounds_of(value: Scalar) -> tuple[int, int]:
    return (value.low, value.high) if isinstance(value, Expr) else (value, value)


def divisor_of(value: Scalar, depth: int = 4) -> int:
    """A power of two that is known to divide `value`."""
    terms, constant = terms_of(value)
    divisor = constant & -constant or 2**63
    for atom, factor in terms.items():
        inner = 1
        if depth and atom.op in ("select", "min", "max"):
            inner = min(divisor_of(arg, depth - 1) for arg in atom.args[-2:])
        elif depth and atom.op == "mul":
            inner = divisor_of(atom.args[0], depth - 1) * divisor_of(atom.args[1], depth - 1)
        elif depth and atom.op == "cast" and atom.args[0].dtype.kind in "iu":  # cutting or extending keeps the low bits
            inner = divisor_of(atom.args[0], depth - 1)
        divisor = min(divisor, (factor & -factor) * inner)
    return divisor

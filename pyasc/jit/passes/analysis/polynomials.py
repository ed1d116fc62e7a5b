"""Addresses and counts as polynomials, so that `rows * (heads * dim)` and `(rows * dim) * heads` are one expression.

Integers wrap, so multiplying out changes no value.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Collection

from ....ir import linear, ops
from ....ir.dtypes import int64
from ....ir.expr import Expr, Scalar, variables_in

Monomials = dict[tuple[Expr, ...], int]  # the factor of each product of atoms
_MAX_MONOMIALS = 32


@functools.lru_cache(maxsize=4096)
def _variables(expr: Expr) -> frozenset[Expr]:
    return frozenset(variables_in([expr]))


def variables(value: Scalar) -> frozenset[Expr]:
    return _variables(value) if isinstance(value, Expr) else frozenset()


def depends_on(value: Scalar, among: Collection[Expr]) -> bool:
    return bool(among) and any(variable in among for variable in variables(value))


@functools.lru_cache(maxsize=4096)
def _monomials_of_atom(atom: Expr) -> Monomials:
    if atom.op == "mul" and atom.dtype is int64:
        left, right = map(monomials, atom.args)
        if len(left) * len(right) <= _MAX_MONOMIALS:
            product: Monomials = {}
            for (a, x), (b, y) in itertools.product(left.items(), right.items()):
                key = tuple(sorted(a + b, key=lambda factor: factor.serial))
                product[key] = product.get(key, 0) + x * y
            return product
    return {(atom,): 1}


def monomials(value: Scalar) -> Monomials:
    terms, constant = linear.terms_of(value)
    total: Monomials = {(): constant}
    for atom, factor in terms.items():
        for key, multiple in _monomials_of_atom(atom).items():
            total[key] = total.get(key, 0) + factor * multiple
    return {key: factor for key, factor in total.items() if linear.wrap(factor)}


def from_monomials(terms: Monomials) -> Scalar:
    return linear.combine((factor, functools.reduce(ops.mul, key) if key else 1) for key, factor in terms.items())


@functools.lru_cache(maxsize=4096, typed=True)
def expand(value: Scalar) -> Scalar:
    return from_monomials(monomials(value)) if isinstance(value, Expr) else value


@functools.lru_cache(maxsize=4096, typed=True)
def step_of(value: Scalar, index: Expr) -> Scalar | None:
    """What one more of the index adds, or None if the value is not affine in it."""
    if index not in variables(value):
        return 0
    step: Monomials = {}
    for key, factor in monomials(value).items():
        others = tuple(atom for atom in key if atom is not index)
        if len(key) - len(others) > 1 or any(index in variables(atom) for atom in others):
            return None
        if len(others) < len(key):
            step[others] = factor
    return from_monomials(step)


def quotient(value: Scalar, divisor: Scalar) -> Scalar | None:
    """The value over a divisor of one monomial, if that leaves no remainder."""
    if len(terms := monomials(divisor)) != 1:
        return None
    ((atoms, multiple),) = terms.items()
    result: Monomials = {}
    for key, factor in monomials(value).items():
        rest = list(key)
        for atom in atoms:
            place = next((place for place, other in enumerate(rest) if other is atom), None)
            if place is None:
                return None
            del rest[place]
        if factor % multiple:
            return None
        result[tuple(rest)] = factor // multiple
    return from_monomials(result)


def by_monomial(value: Scalar, fixed: Collection[Expr]) -> dict[tuple[Expr, ...], Scalar]:
    """The value as a polynomial in what is not fixed, with fixed coefficients."""
    groups: dict[tuple[Expr, ...], Monomials] = {}
    for key, factor in monomials(value).items():
        is_fixed = {atom: all(variable in fixed for variable in variables(atom)) for atom in key}
        changing = tuple(atom for atom in key if not is_fixed[atom])
        groups.setdefault(changing, {})[tuple(atom for atom in key if is_fixed[atom])] = factor
    return {key: from_monomials(terms) for key, terms in groups.items()}

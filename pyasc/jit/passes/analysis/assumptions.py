"""Conditions on a launch's arguments that the passes rely on. Every nest's guard includes them all, so a block
for which one is false runs wholly staged, exactly as it was traced.

A *fixed* value is one that is known from the start of the block. Claims about sizes that vary, such as
`min(tile, rest)`, are turned into conditions on fixed values.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

from ....ir import linear, ops
from ....ir.dtypes import int32, int64
from ....ir.expr import Expr, Scalar, postorder, same, variables_in
from ....ir.program import Program
from ....ir.statements import Loop
from .guesses import Guesses
from .polynomials import by_monomial
from .regions import at_most, halving_ranges

_MAX_DEPTH = 6
_FEW_VALUES = 16  # a range this narrow, as of `i % 2`, is a close enough bound
_SMALL, _MAX_FACTOR = 2**31 - 1, 2**16  # so that no product or sum of bounds can wrap

Interval = tuple[Scalar, Scalar]


class _Unknown(Exception):
    pass


def _is_int_cast(value: Expr) -> bool:
    return value.op == "cast" and {value.dtype, value.args[0].dtype} == {int32, int64}


class Assumptions:
    """`path` holds the branch conditions under which the claims that follow are needed."""

    def __init__(self, program: Program, guesses: Guesses) -> None:
        self.path: list[Scalar] = []
        self.ranges = halving_ranges(program.statements())
        self._guesses = guesses
        self._fixed = program.fixed | {program.block_index}
        self._trips = {loop.index: loop.trips for loop in program.statements() if isinstance(loop, Loop)}
        self._conditions: dict[Expr, None] = {}
        self._needs: list[Scalar] = []  # of the claim that is being tried
        self._claims: dict[tuple[Scalar, int], list[Scalar]] = {}

    @property
    def condition(self) -> Scalar:
        return ops.all_of(*self._conditions)

    def is_fixed(self, value: Scalar) -> bool:
        return not variables_in([value], self._fixed)

    def assume_all(self, conditions: Sequence[Scalar]) -> bool:
        """Whether they can all be relied on from now on. If not, none is."""
        needs = [self._fixed_form(condition) for condition in conditions]
        return self._rely_on([need for each in needs for need in each])

    def assume_identity(self, a: Scalar, b: Scalar) -> bool:
        """That `a` is at most `b`, if it seems to be so for any sizes."""
        if at_most(a, b):
            return True
        return self._guesses.always(a <= b) and self._rely_on(self._fixed_form(a <= b), is_identity=True)

    def _fixed_form(self, condition: Scalar) -> list[Scalar]:
        """Fixed conditions from which this one follows."""
        if self.is_fixed(condition):
            return [condition]
        if condition.op in ("and", "or"):
            left, right = (ops.all_of(*self._fixed_form(arg)) for arg in condition.args)
            return [left, right] if condition.op == "and" else [ops.or_(left, right)]
        if condition.op not in ("le", "lt", "eq") or condition.args[0].dtype is not int64:
            return [False]
        slack = condition.args[1] - condition.args[0] - int(condition.op == "lt")
        if condition.op != "eq" and at_most(0, slack):
            return []
        needs = []
        for atoms, coefficient in by_monomial(slack, self._fixed).items():
            if atoms or condition.op == "eq":
                needs.append(self._guesses.may_be_zero(coefficient) and coefficient == 0)
            else:
                needs.append(self._guesses.signs(coefficient, aligned=True) != {-1} and coefficient >= 0)
        return needs

    def _rely_on(self, conditions: Sequence[Scalar], is_identity: bool = False) -> bool:
        if any(c is False or (is_identity and not self._guesses.always(c)) for c in conditions):
            return False
        elsewhere = ops.not_(ops.all_of(*filter(self.is_fixed, self.path)))
        needed = [ops.or_(elsewhere, condition) for condition in conditions]
        self._conditions.update({condition: None for condition in needed if condition is not True})
        return True

    def assume_at_most(self, a: Scalar, b: Scalar) -> bool:
        """Whether that can be relied on from now on."""
        return self._try(a - b, 0, lambda: self._bound(self._widened(self._with_whole_words(a - b)), True) <= 0)

    def assume_no_remainder(self, rest: Scalar) -> bool:
        """That `rest`, which rounding a size down left over, is at most 0."""
        if self.is_fixed(rest):
            return self.assume_at_most(rest, 0)
        for atom, factor in linear.terms_of(rest)[0].items():
            if atom.op == "shr" and atom.args[1].op == "const" and 0 < atom.args[1].attr < 16:
                size, power = atom.args[0], 1 << atom.args[1].attr
                if same(rest * power, factor * (power * atom - size)):
                    return self._try(size, power, functools.partial(self._is_multiple, size, power))
        return False

    def _try(self, subject: Scalar, kind: int, claim: Callable[[], Scalar]) -> bool:
        key = ops.lift(subject), kind
        if key not in self._claims:
            self._needs = []
            try:
                self._claims[key] = [claim(), *self._needs]
            except _Unknown:
                self._claims[key] = [False]
        return self._rely_on(self._claims[key])

    def _is_multiple(self, value: Scalar, power: int, depth: int = _MAX_DEPTH) -> Scalar:
        """Wrapping and narrowing keep the low bits, so they do not matter here."""
        if self.is_fixed(value):
            return ops.eq(value & power - 1, 0)
        if linear.divisor_of(value) % power == 0:
            return True
        parts: Sequence[Expr] = ()
        if value.op == "linear" and value.attr[1] % power == 0:
            parts = [atom for atom, factor in linear.terms_of(value)[0].items() if factor % power]
        elif value.op in ("select", "min", "max") or _is_int_cast(value):
            parts = value.args[-2:]
        elif value.op == "mul":
            parts = [arg for arg in value.args if self.is_fixed(arg)]
        if not parts or not depth:
            raise _Unknown
        return ops.all_of(*[self._is_multiple(part, power, depth - 1) for part in parts])

    # The `asc` dialect narrows every result to C's `int`, which hides how values are related.

    def _with_whole_words(self, value: Scalar) -> Scalar:
        whole = {
            expr: expr.args[0].args[0]
            for expr in postorder([value])
            if _is_int_cast(expr) and _is_int_cast(expr.args[0]) and expr.dtype is int64
            if expr.args[0].args[0] in self._fixed
        }
        self._needs += [ops.eq(narrowed, word) for narrowed, word in whole.items()]
        return ops.substitute(value, whole)

    def _widened(self, value: Scalar, depth: int = _MAX_DEPTH) -> Scalar:
        """The same number as an int64, without the narrowings that can be assumed to change nothing."""
        widened = functools.partial(self._widened, depth=depth - 1)
        if depth and not self.is_fixed(value):
            if _is_int_cast(value):
                inner = widened(value.args[0])
                if value.dtype is int64 or self._assume_small(inner):
                    return inner
            elif value.op == "select":
                return self._choice(value.args[0], *map(widened, value.args[1:]))
            elif value.op in ("min", "max"):
                return (ops.minimum if value.op == "min" else ops.maximum)(*map(widened, value.args))
            elif value.op in ("linear", "mul", "shr") and value.dtype is int64:
                return ops.substitute(value, {arg: widened(arg) for arg in value.args})
        return ops.cast(value, int64)

    def _choice(self, condition: Expr, a: Scalar, b: Scalar) -> Scalar:
        """`tile if offset + tile < length else length - offset` is a minimum."""
        if condition.op in ("lt", "le") and condition.args[0].dtype is int64:
            left, right = map(self._widened, condition.args)
            for extreme, gap in ((ops.minimum, a - b), (ops.maximum, b - a)):
                if same(left - right, gap) and self._assume_small(left, right, a, b):
                    return extreme(a, b)
        return ops.select(condition, a, b)

    def _assume_small(self, *values: Scalar) -> bool:
        known = len(self._needs)
        try:
            for value in values:
                self._interval(value)
        except _Unknown:
            del self._needs[known:]
            return False
        return True

    # Bounds. Each is assumed to be small, so nothing that lies between two has wrapped.

    def _small(self, bound: Scalar) -> Scalar:
        self._needs.append(ops.within(bound, -_SMALL, _SMALL))
        return bound

    def _interval(self, value: Scalar, depth: int = _MAX_DEPTH, loose: bool = True) -> Interval:
        return self._bound(value, False, depth, loose), self._bound(value, True, depth, loose)

    def _bound(self, value: Scalar, upper: bool, depth: int = _MAX_DEPTH, loose: bool = False) -> Scalar:
        """Only a `loose` bound takes a loop's index at its last. In a claim, that might make a true one look false."""
        if self.is_fixed(value):
            return self._small(value)
        if value.high - value.low < _FEW_VALUES:
            return self._small(value.high if upper else value.low)
        if loose and (trips := self._trips.get(value)) is not None and self.is_fixed(trips):
            return self._small(ops.maximum(trips, 0)) if upper else 0
        if not depth or value.dtype is not int64:
            raise _Unknown
        bound = functools.partial(self._bound, depth=depth - 1, loose=loose)
        extreme = functools.partial(functools.reduce, ops.maximum if upper else ops.minimum)
        if value.op == "linear" and max(*map(abs, value.attr[0]), abs(value.attr[1]) >> 32) <= _MAX_FACTOR:
            terms, constant = linear.terms_of(value)
            if depth < _MAX_DEPTH:  # a claim's own terms are checked counts and addresses, which cannot wrap
                for atom, factor in terms.items():
                    bound(atom, (factor > 0) != upper)
            parts = [(factor, bound(atom, (factor > 0) == upper)) for atom, factor in terms.items()]
            return self._small(linear.combine([(1, constant), *parts]))
        if value.op == ("min" if upper else "max") and any(map(self.is_fixed, value.args)):
            return bound(next(filter(self.is_fixed, value.args)), upper)
        if value.op in ("min", "max", "select"):
            return extreme([bound(arg, upper) for arg in value.args[-2:]])
        if value.op == "shr" and value.args[1].op == "const":
            return bound(value.args[0], upper) >> value.args[1]
        if value.op == "mul":
            left, right = (self._interval(arg, depth - 1, loose) for arg in value.args)
            return self._small(extreme([a * b for a in left for b in right]))
        raise _Unknown

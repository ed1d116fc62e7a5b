"""Guesses about a kernel's usual sizes, made by trying its expressions on sample values.

They only choose what a guard tests. A wrong guess costs speed, never a result. In every sample, block and loop indices
are 0, and each other variable is some size: a multiple of 512 in the *aligned* samples, and not always in the *ragged*.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ....ir import linear, ops
from ....ir.evaluate import apply
from ....ir.expr import Expr, Scalar, Var, postorder, same
from ....ir.program import Program
from ....ir.statements import Body, Check, If, Loop
from .polynomials import expand, variables

_ALIGNED, _SAMPLES = 24, 120
_SMALL_CONSTANT = 256  # a size is likely to be above this many elements or bytes; about larger ones we cannot tell
UNKNOWN = frozenset({-1, 0, 1})


class Guesses:
    def __init__(self, program: Program) -> None:
        named = [*program.words, *[variable for statement in program.statements() for variable in statement.defines]]
        self._numbers: dict[Expr, int] = {variable: number for number, variable in enumerate(dict.fromkeys(named))}
        self._values: dict[Expr, Any] = {}
        self._indices: set[Expr] = set()
        self._is_aligned = np.arange(_SAMPLES) < _ALIGNED
        self.count_from_zero(program.block_index)
        for statement in program.statements():
            if isinstance(statement, Loop):
                self.count_from_zero(statement.index)
        self._is_valid = np.ones(_SAMPLES, bool)
        self._drop_misaligned(program.body, self._is_valid.copy())

    def count_from_zero(self, index: Expr) -> None:
        self._indices.add(index)
        self._values[index] = np.zeros(_SAMPLES, np.int64)

    def _drop_misaligned(self, body: Body, reached: Any) -> None:
        """Leaves out the ragged samples on which the kernel would fault."""
        for statement in body:
            if isinstance(statement, Check) and (passes := self.sample(statement.condition))[:_ALIGNED].all():
                self._is_valid &= passes | ~reached | statement.lenient
            elif isinstance(statement, If):
                taken = self.sample(statement.condition)
                self._drop_misaligned(statement.then, reached & taken)
                self._drop_misaligned(statement.otherwise, reached & ~taken)
            elif statement.bodies:
                self._drop_misaligned(statement.bodies[0], reached)

    def _sizes(self, variable: Expr) -> Any:
        pick = np.random.default_rng(self._numbers.setdefault(variable, len(self._numbers))).integers
        sizes = 512 * pick(1, 2 ** pick(1, 6, _SAMPLES) + 1)
        remainders = ((2 * pick(-1, 1, _SAMPLES) + 1) << pick(1, 7, _SAMPLES)) - 256 * pick(0, 2, _SAMPLES)
        sizes += remainders * pick(0, 2, _SAMPLES) * ~self._is_aligned
        if variable.dtype.kind != "f":
            sizes = np.clip(sizes, variable.low, min(variable.high, 2**62))
        return sizes.astype(variable.dtype.dtype)

    @contextmanager
    def narrowing(self) -> Iterator[None]:
        """Within it, `given` leaves samples out."""
        valid = self._is_valid.copy()
        try:
            yield
        finally:
            self._is_valid = valid

    def given(self, condition: Scalar) -> None:
        """Leaves out the ragged samples in which something that holds when aligned does not."""
        if self.when_aligned(condition):
            self._is_valid &= self.sample(condition)

    def sample(self, value: Scalar) -> Any:
        root, values = ops.lift(value), self._values
        with np.errstate(all="ignore"):
            for expr in postorder([root], values):
                args = [values[arg] for arg in expr.args]
                if isinstance(expr, Var) or expr.op in ("libm", "word"):
                    values[expr] = self._sizes(expr)
                elif expr.op == "linear":
                    values[expr] = sum((factor * arg for factor, arg in zip(expr.attr[0], args)), expr.attr[1])
                else:
                    values[expr] = np.broadcast_to(apply(expr.op, expr.dtype, expr.attr, expr.args, args), _SAMPLES)
        return values[root]

    def always(self, condition: Scalar) -> bool:
        return bool(self.sample(condition)[self._is_valid].all())

    def when_aligned(self, condition: Scalar) -> bool:
        return bool(self.sample(condition)[:_ALIGNED].all())

    def only_when_ragged(self, condition: Scalar) -> bool:
        holds = self.sample(condition)
        return bool(holds.any() and not holds[:_ALIGNED].any())

    def signs(self, difference: Scalar, *where: Scalar, aligned: bool = False) -> frozenset[int]:
        """Those that it takes in the samples where the conditions hold. Unrelated sizes may compare in any way."""
        if ops.is_plain(difference := expand(difference)):
            return frozenset({int(np.sign(difference))})
        chosen = self._is_aligned if aligned else self._is_valid
        for condition in where:
            chosen = chosen & self.sample(condition)
        signs = frozenset(np.sign(self.sample(difference)[chosen]).tolist())
        if not signs or 0 in signs:
            return signs
        added, taken = self._sides(difference)
        is_large = not (added and taken) and abs(linear.terms_of(difference)[1]) > _SMALL_CONSTANT
        return UNKNOWN if is_large or (added - taken and taken - added) else signs

    def are_equal(self, a: Scalar, b: Scalar) -> bool:
        return same(a, b) or self.always(ops.eq(a, b))

    def may_be_zero(self, difference: Scalar) -> bool:
        """A tiling may hold one size twice, but a constant and a variable are taken to differ."""
        added, taken = self._sides(difference := expand(difference))
        return self.when_aligned(ops.eq(difference, 0)) or bool(added - taken and taken - added)

    def _sides(self, difference: Scalar) -> tuple[set[Expr], set[Expr]]:
        """The variables in what is added, and in what is taken away. If each has one that the other lacks, the two
        are unrelated."""
        sides: tuple[set[Expr], set[Expr]] = set(), set()
        for atom, factor in linear.terms_of(difference)[0].items():
            sides[int(factor * np.sign(self.sample(atom)).sum() < 0)].update(variables(atom) - self._indices)
        return sides

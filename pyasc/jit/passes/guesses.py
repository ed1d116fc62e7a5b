"""Guesses about a kernel's usual case, full and aligned tiles, made by trying its expressions on sample values.

They only choose what a guard tests. A wrong guess costs speed, never a result.
"""

from __future__ import annotations

import random
from typing import Any

import numpy as np

from ...ir import ops
from ...ir.evaluate import evaluate
from ...ir.expr import Expr, Scalar, Var, postorder, same

_SAMPLES = 12


def _samples(values: list[Scalar], aligned: bool) -> list[list[Any]]:
    """The values with every size set to some multiple of 256 (or else to anything), in the first tile of block 0."""
    exprs = [ops.lift(value) for value in values]
    variables = [expr for expr in postorder(exprs) if isinstance(expr, Var)]
    numbers = random.Random(0)
    rows = []
    with np.errstate(all="ignore"):
        for _ in range(_SAMPLES):
            known: dict[Expr, Any] = {}
            for variable in variables:
                size = 256 * numbers.randint(1, 64) + (0 if aligned else numbers.randint(1, 255))
                known[variable] = np.int64(0 if variable.attr in ("i", "block") else size).astype(variable.dtype.dtype)
            rows.append([evaluate(expr, known) for expr in exprs])
    return rows


def usually_equal(a: Scalar, b: Scalar) -> bool:
    return same(a, b) or sum(x == y and x > 0 for x, y in _samples([a, b], aligned=True)) >= 2


def only_when_ragged(condition: Scalar) -> bool:
    """Whether a condition holds for some sizes, but for no aligned ones."""
    return not any(row[0] for row in _samples([condition], True)) and any(
        row[0] for row in _samples([condition], False)
    )

"""The sums in L0C: their layout, and the unit flags by which `Mmad` and `Fixpipe` hand them over."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ...ir import ops
from ...ir.events import UnitFlags
from ...ir.expr import Scalar, same
from ...ir.memory import Access
from ...ir.statements import Shape
from .. import checks
from ..builder import instruction_name, note, require
from .fractals import ROWS, up

STRIP_COLUMNS = 16


def in_strips(sums: Access, height: Scalar) -> Access:
    """As a matrix in NZ, whose strips are `height` rows high."""
    row = sums.nbytes(STRIP_COLUMNS)
    return sums._replace(strides=(row,), group=STRIP_COLUMNS, group_stride=height * row)


@contextmanager
def unit_flags(flag: Any, sums: Access, shape: Shape, is_mmad: bool) -> Iterator[None]:
    """Goes round the work on a matrix that is `in_strips`."""
    flag = checks.integer(flag, "unit_flag")
    require(
        ops.or_(flag == 0, ops.within(flag, 2, 3)),
        "field-overflow",
        f"{instruction_name()}: unit_flag is {{}}, but must be 0, 2 or 3",
        flag,
    )
    strips, nbytes = up(shape[1]) // STRIP_COLUMNS, up(shape[0], ROWS) * sums.strides[0]
    step = UnitFlags(is_mmad, False, flag, sums.span.address, strips, sums.group_stride, nbytes)
    if not same(flag, 0):
        note(step)
    yield
    if not same(flag, 0):
        note(step._replace(is_done=True))

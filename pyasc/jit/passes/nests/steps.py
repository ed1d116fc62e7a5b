"""What a nest is planned from: steps, each of which is one row of lanes with the loops around it as its axes."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from ....ir.expr import Expr, Scalar, Var, same
from ....ir.memory import Access
from ....ir.statements import Copy, Statement
from ..analysis.polynomials import depends_on
from .footprints import Axes, Axis, Footprint


@dataclass(eq=False)
class Step:
    """Stores `value` in `count` lanes of `dst`, or its `reduction` in one. Without a `dst`, that gives the `result`.
    Without a value it discards. Steps from one loop share its axis, and run in turn for each row."""

    statement: Statement
    axes: Axes
    count: Scalar
    value: Expr | None
    sources: tuple[Access, ...] = ()
    dst: Access | None = None
    reduction: str | None = None
    result: Var | None = None
    tables: tuple[Access, ...] = ()
    reads_before: Step | None = None  # the step at whose place it reads, if not at its own
    whole: Step | None = None  # the step of which it is only some rows

    @property
    def fold(self) -> Axis | None:
        """An axis along which it combines into the same lanes again and again. That one may have no rows."""
        if self.reduction or len(self.sources) < 2 or not any(map(self.is_in_place, self.sources)):
            return None
        address = self.written.access.span.address
        return next((axis for axis in reversed(self.axes) if not depends_on(address, {axis.index})), None)

    def is_in_place(self, source: Access) -> bool:
        return (
            self.dst is not None
            and source.dtype is self.dst.dtype
            and same(source.span.address, self.dst.span.address)
            and not (source.group or self.dst.group)
        )

    @property
    def written(self) -> Footprint:
        assert self.dst
        return Footprint(self.dst, 1 if self.reduction else self.count, self.axes)

    @property
    def read(self) -> list[Footprint]:
        return [Footprint(source, self.count, self.axes) for source in self.sources]

    @property
    def sizes(self) -> list[Scalar]:
        """The lengths of its axes, and its operands' bounds and block strides."""
        accesses = [*self.sources, *self.tables, *filter(None, [self.dst])]
        fixed = [part for a in accesses for part in (a.span.lower, a.span.upper, a.span.argument, a.group_stride)]
        return [*[axis.length for axis in self.axes], *fixed]

    @property
    def is_copy(self) -> bool:
        return isinstance(self.statement, Copy)


class Term(NamedTuple):
    """A condition for the guard, which must hold along the axes."""

    condition: Scalar
    axes: Axes
    statement: Statement
    for_dataflow: bool = False


@dataclass
class Raised:
    """What one statement comes to."""

    steps: list[Step] = field(default_factory=list)
    terms: list[Term] = field(default_factory=list)

"""The bytes that an operand reaches over some loops, and the conditions for two operands to keep apart."""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple

from ....ir import ops
from ....ir.dtypes import int64
from ....ir.expr import Expr, Scalar, Var, same
from ....ir.memory import GM, MAX_LANES, MAX_STRIDE, Access, Span
from ....ir.program import Program
from ..analysis.guesses import Guesses
from ..analysis.polynomials import depends_on, expand, step_of, variables

MAX_AXIS_LENGTH = 2**17


class Axis(NamedTuple):
    index: Var  # type: ignore[assignment]
    length: Scalar


Axes = tuple[Axis, ...]


class Footprint(NamedTuple):
    """One row of `count` lanes for each value of the axes' indices, on which the address depends."""

    access: Access
    count: Scalar  # type: ignore[assignment]
    axes: Axes = ()

    @property
    def row_bytes(self) -> Scalar:
        access = self.access
        if access.group and not same(access.group_stride, 0):
            return access.extent((self.count,))
        return access.nbytes(access.group or self.count)

    def inside(self, level: int) -> Footprint:
        """Within one iteration of the first `level` axes."""
        return self._replace(axes=self.axes[level:])

    def first_row(self) -> Footprint:
        address = ops.substitute(self.access.span.address, {self.axes[0].index: 0})
        return Footprint(self.access.at(address), self.count, self.axes[1:])


class Range(NamedTuple):
    start: Scalar
    nbytes: Scalar


def origin(span: Span, program: Program) -> Scalar:
    """What makes addresses in one space comparable: arguments may overlap."""
    return program.word(span.argument) if span.space is GM else 0


class Geometry:
    """Knows the axes of one program's nests, and which variables hold `data` that a nest itself reads or computes."""

    def __init__(self, program: Program, guesses: Guesses) -> None:
        self.program, self.guesses = program, guesses
        self.axes: dict[Expr, Axis] = {}
        self.data: set[Expr] = set()
        self._hulls: dict[Hashable, Range] = {}

    def axis(self, length: Scalar, name: str = "row") -> Axis:
        index = Var(name, int64, (0, MAX_AXIS_LENGTH - 1), varies=True)
        self.guesses.count_from_zero(index)
        self.axes[index] = Axis(index, length)
        return self.axes[index]

    def steps(self, footprint: Footprint) -> list[Scalar] | None:
        """The bytes from row to row along each axis, if the rows go up evenly."""
        address, indices = footprint.access.span.address, {axis.index for axis in footprint.axes}
        steps = [step_of(address, axis.index) for axis in footprint.axes]
        if depends_on(address, self.data) or any(
            step is None or depends_on(step, indices) or self.guesses.when_aligned(step < 0) for step in steps
        ):
            return None
        return steps

    def hull(self, footprint: Footprint) -> Range:
        """It is right if the footprint is `in_bounds` and not empty."""
        span, steps = footprint.access.span, self.steps(footprint)
        if steps is None:
            return Range(span.lower, span.upper - span.lower)
        if (key := (footprint.access, ops.lift(footprint.count), footprint.axes)) not in self._hulls:
            self._hulls[key] = self._even_hull(footprint, steps)
        return self._hulls[key]

    def _even_hull(self, footprint: Footprint, steps: list[Scalar]) -> Range:
        span = footprint.access.span
        moving = {axis.index: 0 for axis in footprint.axes if axis.index in variables(span.address)}
        reach = sum((axis.length - 1) * step for axis, step in zip(footprint.axes, steps, strict=True))
        return Range(ops.substitute(span.address, moving), expand(reach + footprint.row_bytes))

    def in_bounds(self, footprint: Footprint) -> list[Scalar]:
        """For axes of 1 to MAX_AXIS_LENGTH rows. The limits keep the hull from wrapping."""
        span, steps = footprint.access.span, self.steps(footprint)
        start, nbytes = Range(span.address, footprint.row_bytes) if steps is None else self.hull(footprint)
        limits = [ops.within(step, 0, MAX_STRIDE) for step in (*(steps or ()), footprint.access.group_stride)]
        return [footprint.count <= MAX_LANES, *limits, span.lower <= start, nbytes <= span.upper - start]

    def gap(self, a: Footprint, b: Footprint) -> tuple[Scalar, Scalar, Scalar]:
        """The bytes from the start of b's hull to the start of a's, and the two hulls' sizes."""
        (a_start, a_bytes), (b_start, b_bytes) = self.hull(a), self.hull(b)
        bases = origin(a.access.span, self.program) - origin(b.access.span, self.program)
        return expand(bases + a_start - b_start), a_bytes, b_bytes

    def are_apart(self, a: Footprint, b: Footprint) -> Scalar:
        gap, a_bytes, b_bytes = self.gap(a, b)
        return ops.or_(b_bytes - gap <= 0, gap + a_bytes <= 0)

    def own_rows(self, a: Footprint, b: Footprint) -> tuple[Scalar, list[Scalar]] | None:
        """For footprints with the same first axis: a difference that must be 0 and some that must not be positive, so
        that different iterations of it share no bytes."""
        a_steps, b_steps = self.steps(a), self.steps(b)
        if a_steps is None or b_steps is None or same(pitch := b_steps[0], 0):
            return None
        gap, a_bytes, b_bytes = self.gap(a.first_row(), b.first_row())
        return a_steps[0] - pitch, [expand(size - pitch) for size in (a_bytes, b_bytes, gap + a_bytes, b_bytes - gap)]

    def keep_own_rows(self, a: Footprint, b: Footprint) -> Scalar:
        """That as one condition."""
        if (found := self.own_rows(a, b)) is None:
            return False
        return ops.all_of(found[0] == 0, *[excess <= 0 for excess in found[1]])

    def coincide(self, a: Footprint, b: Footprint) -> Scalar:
        """Whether, in one iteration of their axes, they have each lane in the same place."""
        (x, *_), (y, *_) = a, b
        if (x.dtype.bits, x.group) != (y.dtype.bits, y.group) or (x.group and same(x.group_stride, 0)):
            return False
        gap = origin(x.span, self.program) - origin(y.span, self.program) + x.span.address - y.span.address
        return ops.and_(expand(gap) == 0, x.group_stride == y.group_stride)


def moved(access: Access, lanes: Scalar) -> tuple[Access, Scalar]:
    """The access from a later lane on, and the condition that this lane starts a group and a byte."""
    if same(lanes, 0):
        return access, True
    unit = access.group or max(1, 8 // access.dtype.bits)
    pitch = access.group_stride if access.group else access.nbytes(unit)
    return access.at(expand(access.span.address + ops.exact_div(lanes, unit) * pitch)), lanes % unit == 0

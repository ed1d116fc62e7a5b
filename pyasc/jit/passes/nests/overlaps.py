"""Finds the step that wrote what a read takes. It goes by guesses, and puts each of them in the guard."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator, Sequence
from typing import NamedTuple

from ....ir import linear, ops
from ....ir.expr import Expr, Scalar, same
from ....ir.memory import GM, Access, Span
from ....ir.statements import Map
from ..analysis.guesses import UNKNOWN
from ..analysis.polynomials import depends_on, expand
from ..analysis.regions import are_disjoint, at_most, buffer_of, without
from .footprints import Footprint, Geometry
from .guards import Guard, Refusal
from .steps import Step

Binding = dict[Expr, Scalar]  # the row at which each of a step's own axes stands
Refuse = Callable[[str], Refusal]


class NeedsSplit(Exception):
    """The read takes its first `lanes` from one place, and the rest from another."""

    def __init__(self, lanes: Scalar, refusal: Refuse) -> None:
        self.lanes, self.refusal = lanes, refusal


class NeedsRows(Exception):
    """The read runs over `rows` rows of a write, which start `lanes` apart."""

    def __init__(self, rows: Scalar, lanes: Scalar, refusal: Refuse) -> None:
        self.rows, self.lanes, self.refusal = rows, lanes, refusal


class Source(NamedTuple):
    """A read lies within one row of the writer, from `offset` bytes into it."""

    writer: Step
    binding: Binding
    offset: Scalar


def bound(value: Scalar, binding: Binding) -> Scalar:
    return ops.substitute(value, binding) if depends_on(value, binding) else value


def shared_axes(a: Step | None, b: Step | None) -> int:
    """The number of loops that both are in."""
    return sum(x is y for x, y in zip(a.axes, b.axes)) if a and b else 0


def in_one_buffer(a: Access, b: Access) -> bool:
    return a.span.space is b.span.space and same(a.span.lower, b.span.lower) and same(a.span.upper, b.span.upper)


def cannot_meet(a: Footprint, b: Footprint) -> bool:
    x, y = a.access.span, b.access.span
    return x.space is not y.space or (x.space is not GM and are_disjoint(buffer_of(x), buffer_of(y)))


class Overlaps:
    """`starts` has a sample of each address at which the program writes local memory."""

    def __init__(self, steps: Sequence[Step], geometry: Geometry, guard: Guard, starts: Container[bytes]) -> None:
        self._geometry, self._guesses, self._guard, self._starts = geometry, geometry.guesses, guard, starts
        self._places = {step: place for place, step in enumerate(steps)}
        self._writers = [step for step in steps if step.dst]
        self._reaches_gm = False  # whether the read that is being traced does

    def writer_of(
        self, read: Footprint, reader: Step | None, source: int, binding: Binding, stored: Step
    ) -> Source | None:
        """None if it was written before the nest. Without a reader, the read is of what `stored` leaves behind."""
        self._reaches_gm = stored.dst is not None and stored.dst.span.space is GM
        end, found = self._places[reader.reads_before or reader] if reader else len(self._places), None
        for writer in reversed(self._writers):
            if self._places[writer] >= end or cannot_meet(read, writer.written):
                continue
            if writer.value is None:
                if in_one_buffer(read.access, writer.written.access):
                    found = Source(writer, {}, 0)
                    break
            else:
                rows: Binding = {axis.index: binding[axis.index] for axis in writer.axes[: shared_axes(writer, reader)]}
                if found := self._match(read, writer, rows, _refusing(reader or stored, writer)):
                    break
        if found and self._is_total(found.writer):
            raise _refusing(reader or stored, found.writer)("it reads a total that is still being added up")
        shared = shared_axes(found and found.writer, reader)
        if reader:
            self._keep_iterations_apart(reader, reader.read[source], shared)
        if found:
            self._keep_iterations_apart(found.writer, found.writer.written, shared, last_counts=True)
        return found

    def _is_total(self, step: Step) -> bool:
        """Whether the step builds on its own last result, row after row, and not on a temporary."""
        if (fold := step.fold) is None:
            return False
        others = [writer for writer in self._writers if writer is not step and any(a is fold for a in writer.axes)]
        return not any(step.is_in_place(writer.written.access) for writer in others)

    def accumulates(self, step: Step) -> bool:
        """Whether it is a total. If so, no other step may write there."""
        if not self._is_total(step):
            return False
        own = step.written
        for other in self._writers:
            if other is step or other.value is None or cannot_meet(own, other.written):
                continue
            first, second = sorted((step, other), key=self._places.__getitem__)
            refusal = Refusal("it writes where a total is being added up", second.statement, first.statement)
            self._expect(self._geometry.are_apart(own, other.written), own, refusal)
        return True

    def _expect(self, condition: Scalar, footprint: Footprint, refusal: Refusal) -> None:
        """Arguments are taken to be apart or the same, but in local memory it must be so in the samples."""
        in_gm = footprint.access.span.space is GM
        if condition is False or not (in_gm or self._guesses.sample(condition).any()):
            raise refusal
        self._guard.require(condition, for_dataflow=not in_gm)

    def _keep_iterations_apart(self, step: Step, own: Footprint, level: int, last_counts: bool = False) -> None:
        """No other iteration of the step's loops, from this level in, may write what it reads or has written."""
        geometry = self._geometry
        for writer in self._writers if level < len(step.axes) else ():
            for inner in range(level, 0 if cannot_meet(own, writer.written) else shared_axes(step, writer)):
                if last_counts and not depends_on(own.access.span.address, {step.axes[inner].index}):
                    continue
                a, b = own.inside(inner), writer.written.inside(inner)
                refusal = _refusing(step, writer)("one row depends on another")
                self._expect(
                    ops.or_(*self._likely(geometry.keep_own_rows(a, b), geometry.are_apart(a, b), a)), a, refusal
                )

    def _likely(self, first: Scalar, second: Scalar, footprint: Footprint) -> tuple[Scalar, Scalar]:
        """Two ways for a thing to be so, or just the one that the samples bear out."""
        if footprint.access.span.space is not GM:
            for condition in (first, second):
                if self._guesses.when_aligned(condition):
                    return condition, False
        return first, second

    def check_lanes(self, step: Step) -> None:
        """A step is one expression only if no lane of a row reads what an earlier repeat of it wrote."""
        if (
            not isinstance(step.statement, Map)
            or not step.dst
            or ops.lift(step.count).high <= step.statement.repeat_lanes
        ):
            return
        geometry, dst = self._geometry, step.written.inside(len(step.axes))
        refusal = Refusal("its operands overlap in part", step.statement)
        if dst.access.group:
            self._expect(dst.access.group_stride >= dst.access.nbytes(dst.access.group), dst, refusal)
        for source in (read.inside(len(step.axes)) for read in step.read if not cannot_meet(read, dst)):
            trailing = dst.access._replace(dtype=source.access.dtype)
            in_place = dst.access.dtype.bits <= source.access.dtype.bits and geometry.coincide(
                source, dst._replace(access=trailing)
            )
            self._expect(ops.or_(*self._likely(in_place, geometry.are_apart(source, dst), dst)), dst, refusal)

    def table_is_clear(self, table: Footprint, step: Step) -> Iterator[Scalar]:
        start = table.access.span.address
        for writer in self._writers:
            span = writer.written.access.span
            if span.space is table.access.span.space and writer.value is not None:
                if _is_in_buffer(start, span):
                    first, second = sorted((writer, step), key=self._places.__getitem__)
                    raise Refusal(
                        "a gather's table must be in memory, and stay as it is", second.statement, first.statement
                    )
                yield ops.or_(writer.count <= 0, self._geometry.are_apart(table, writer.written))

    def _match(self, read: Footprint, writer: Step, binding: Binding, refuse: Refuse) -> Source | None:
        """Gives each of the writer's own axes a row of the read's, from the outside in, and then compares lanes."""
        geometry, guesses, level = self._geometry, self._guesses, len(binding)
        dst, count, axes = writer.written
        written = Footprint(dst.at(expand(bound(dst.span.address, binding))), count, axes[level:])
        taken = [
            place + 1 for place, axis in enumerate(read.axes) if any(axis.index is row for row in binding.values())
        ]
        read = read.inside(max(taken, default=0))
        if dst.span.space is GM:
            self._expect(geometry.are_apart(read, written), read, refuse("it reads back what was stored in GM"))
            return None
        if not writer.axes and read.axes and in_one_buffer(read.access, dst) and self._fills_its_buffer(written):
            gap, size, room = geometry.gap(read, written)
            if geometry.steps(read) is not None and read.access.dtype.bits >= 8 <= dst.dtype.bits:
                self._guard.rely_on(gap >= 0, expand(gap + size - room) <= 0)  # however unrelated the sizes seem
                return Source(writer, binding, expand(read.access.span.address - written.access.span.address))
        while True:
            gap, size, room = geometry.gap(read, written)
            has_lanes = read.count > 0, count > 0
            before, after = (guesses.signs(slack, *has_lanes) for slack in (gap + size, room - gap))
            if 1 not in before or 1 not in after or (-1 in before | after and self._starts_anew(read, gap)):
                self._keep_apart(read, written)
                return None
            if not written.axes:
                return self._within_row(read, written, writer, binding, refuse)
            read, written = self._enter_row(read, written, binding, refuse)

    def _starts_anew(self, read: Footprint, gap: Scalar) -> bool:
        """Whether it is a tensor of its own, placed by sizes that say nothing about each other."""
        return not same(gap, 0) and self._guesses.sample(read.access.span.address).tobytes() in self._starts

    def _keep_apart(self, read: Footprint, written: Footprint) -> None:
        gap, size, room = self._geometry.gap(read, written)
        if at_most(gap + size, 0) or at_most(room, gap):
            return
        ways = [gap + size <= 0, room - gap <= 0, written.count <= 0, read.count <= 0]
        self._guard.rely_on(next(filter(self._guesses.always, ways[:2]), ops.any_of(*ways)))

    def _enter_row(
        self, read: Footprint, written: Footprint, binding: Binding, refuse: Refuse
    ) -> tuple[Footprint, Footprint]:
        """Binds the writer's outermost axis."""
        geometry, guesses, axis = self._geometry, self._guesses, written.axes[0]
        steps, read_steps = geometry.steps(written), geometry.steps(read)
        if steps is None or read_steps is None:
            raise refuse("it is not clear which row it reads")
        place = next(
            (p for p, step in enumerate(read_steps) if not same(step, 0) and guesses.may_be_zero(step - steps[0])), None
        )
        if same(steps[0], 0):
            row = axis.length - 1
        elif place is None:
            gap, size, _ = geometry.gap(read, written)
            spills = 1 in guesses.signs(gap + read.row_bytes - steps[0], aligned=True)
            if spills and not read.access.group:
                self._guard.rely_on(8 * steps[0] % read.access.dtype.bits == 0)
                raise NeedsRows(axis.length, ops.exact_div(8 * steps[0], read.access.dtype.bits), refuse)
            row = 0
            self._expect_at_most(refuse, gap + size - steps[0], geometry.hull(written.inside(1)).nbytes - steps[0])
        else:
            if any(not same(step, 0) for step in read_steps[:place]):
                raise refuse("it goes through the rows in another order")
            read = read.inside(place)
            row = read.axes[0].index
            renamed = written.access.at(bound(written.access.span.address, {axis.index: row}))
            found = geometry.own_rows(read, Footprint(renamed, written.count, (read.axes[0], *written.axes[1:])))
            assert found
            self._guard.rely_on(found[0] == 0)
            self._expect_at_most(refuse, *found[1])
            read = read.inside(1)
        binding[axis.index] = row
        step = (
            steps[0] if place is None or same(steps[0], 0) else read_steps[place]
        )  # they are equal, but this one cancels
        address = expand(bound(written.access.span.address, {axis.index: 0}) + row * step)
        return read, Footprint(written.access.at(address), written.count, written.axes[1:])

    def _expect_at_most(self, refuse: Refuse, *excesses: Scalar) -> None:
        for excess in excesses:
            if self._guesses.signs(excess, aligned=True) == {1}:
                raise refuse("its rows do not line up with those that were written")
            self._guard.rely_on(excess <= 0)

    def _within_row(
        self, read: Footprint, written: Footprint, writer: Step, binding: Binding, refuse: Refuse
    ) -> Source:
        guesses, access, dst = self._guesses, read.access, written.access
        gap, size, room = self._geometry.gap(read, written)
        offset = expand(access.span.address - dst.span.address)
        if self._geometry.steps(read) is None:
            raise refuse("it is not clear which lanes it reads")
        for axis in writer.axes:
            along = self._geometry.axes.get(binding[axis.index])
            # Rows that reach GM were surely written, if need be because the tiling rounds their number.
            excess = expand((along.length if along else 1) - axis.length)
            signs = guesses.signs(excess, aligned=self._reaches_gm)
            if 1 in signs and -1 not in signs:
                raise refuse("it reads more rows than were written")
            self._guard.rely_on(at_most(excess, 0) or excess <= 0)
        if dst.group:
            if access.group != dst.group or not same(offset, 0) or not same(access.group_stride, dst.group_stride):
                raise refuse("it reads lanes that were written with another block stride")
            self._guard.rely_on(read.count <= written.count)
            return Source(writer, binding, 0)
        # In bits, since a row of flags may end within a byte.
        spare = 0 if access.group else 8 * read.row_bytes - read.count * access.dtype.bits
        excess = expand(8 * (gap + size) - spare - written.count * dst.dtype.bits)
        if access.dtype.bits >= 8 <= dst.dtype.bits:
            excess = expand(gap + size - room)
        has_lanes = read.count > 0, written.count > 0
        starts, ends = guesses.signs(gap, *has_lanes), guesses.signs(excess, *has_lanes)
        if {-1, 1} <= starts or (not same(gap, 0) and guesses.signs(room - gap, *has_lanes) == UNKNOWN):
            raise refuse("it is not clear whether it reads what was written")
        if -1 in starts or (1 in ends and -1 not in ends):
            if not (access.group or same(read.count, 1) or dst.dtype.bits < 8) and same(size, read.row_bytes):
                raise NeedsSplit(
                    ops.exact_div(8 * (-gap if -1 in starts else expand(room - gap)), access.dtype.bits), refuse
                )
            # Padded rows and a flat count go together only if the tiling leaves no padding.
            if -1 in starts or 1 in guesses.signs(excess, *has_lanes, aligned=True):
                raise refuse("it reads lanes from several places")
        self._guard.rely_on(gap >= 0, at_most(excess, 0) or excess <= 0)
        return Source(writer, binding, offset)

    def _fills_its_buffer(self, row: Footprint) -> bool:
        """A buffer's size is clamped, which the samples must not see."""
        span = row.access.span
        size, _ = without(lambda expr: expr.op == "min" and expr.args[1].op == "const", span.upper - span.lower)
        is_at_start = same(span.address, expand(span.lower)) and not row.access.group
        return is_at_start and self._guesses.when_aligned(row.row_bytes == size)


def _is_in_buffer(address: Scalar, span: Span) -> bool:
    """Whether it is an offset from the buffer's start. Each buffer's address adds the size of the one before."""
    terms = linear.terms_of(address - span.lower)[0]
    if ops.is_plain(address - span.lower) and ops.is_plain(span.upper - span.lower):
        return bool(0 <= address - span.lower < span.upper - span.lower)
    return not any(atom in terms for end in (span.lower, span.upper) for atom in linear.terms_of(end)[0]) and (
        at_most(span.upper, address) is at_most(address + 1, span.lower) is False
    )


def _refusing(reader: Step, writer: Step) -> Refuse:
    return lambda reason: Refusal(reason, reader.statement, writer.statement)

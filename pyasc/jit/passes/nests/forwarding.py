"""Works out what each lane that a nest must store is made of, by following its reads back to the writes before them.

A read is *forwarded* when it takes the expression that a step wrote, in place of the memory. What no step wrote is
loaded. Nothing is stored on the way, so loads see the memory as it was before the nest. Only a running total is
read back from one row to the next.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from ....ir import ops
from ....ir.dtypes import int32, uint32
from ....ir.expr import Expr, Scalar, Var, lane_nodes, postorder, same
from ....ir.memory import GM, Access
from ..analysis.polynomials import depends_on, expand, quotient, variables
from .footprints import Axes, Axis, Footprint, Geometry, moved
from .guards import Guard, Refusal, has_rows
from .overlaps import Binding, NeedsRows, NeedsSplit, Overlaps, bound
from .steps import Step, Term

TOTAL = "total"  # names the one kind of load that is meant to see what the nest has stored
_MAX_PIECES = 6
_SHORT_ROW = 16  # lanes


@dataclass(eq=False)
class Task:
    """What a nest does for each row of the axes: stores `count` lanes of a value in `dst`, or reduces them to `result`.
    With neither a count nor a `dst`, it loads the one element `src`."""

    step: Step
    axes: Axes
    count: Scalar = None
    value: Any = None
    dst: Access | None = None
    reduction: str | None = None
    result: Var | None = None
    src: Access | None = None


class _Undefined(Exception):
    """The lanes were discarded and never written."""


class Forwarder:
    """An expression's `operand` number n stands for `loads[n]`, and its `lookup` for `tables[n]`."""

    def __init__(self, steps: Sequence[Step], geometry: Geometry, guard: Guard, starts: Container[bytes]) -> None:
        self.tasks: list[Task] = []
        self.loads: list[Access] = []
        self.tables: list[Access] = []
        self.readers: dict[tuple[Step, int], None] = {}  # the sources that take something from before the nest
        self._geometry, self._guesses, self._guard = geometry, geometry.guesses, guard
        self.overlaps = Overlaps(steps, geometry, guard, starts)
        self._definitions: dict[Expr, Step] = {step.result: step for step in steps if step.result is not None}
        self.probes: set[Step] = set()  # reductions that only the guard needs
        self._reaches: dict[tuple[Step, int], tuple[Scalar, Scalar]] = {}  # the range of each table that is read
        self._known: dict[Any, Any] = {}  # axes, values, loads and stores, in order, so that a split can undo the last
        self._axes: Axes = ()  # of the lanes that are being worked out
        self._step = steps[0]

    # What is asked for

    def store(self, step: Step) -> None:
        """Stores what the step wrote. In local memory that is whatever is there in the end."""
        assert step.dst
        in_gm, self._step = step.dst.span.space is GM, step
        accumulates = self.overlaps.accumulates(step)
        moving = variables(step.dst.span.address)
        binding = self._enter([axis for axis in step.axes if in_gm or accumulates or axis.index in moving])
        dst = step.dst.at(self._scalar(step.dst.span.address, binding))

        def produce(start: Scalar, count: Scalar) -> Expr:
            if accumulates:
                return self._computed(step, binding, start, count, accumulates)
            if in_gm:
                return self._value(step, binding, start, count)
            return self._read(self._moved(dst, start), count, None, 0, {})

        def finish(start: Scalar, count: Scalar, value: Expr) -> None:
            target = self._moved(dst, start)
            if (key := (target, ops.lift(count), value)) not in self._known or in_gm:
                self._known[key] = None
                self.tasks.append(Task(step, self._axes, count, value, target))

        self._in_pieces(produce, finish, 0, step.written.count)

    def result(self, step: Step) -> Expr:
        self._step, self._axes = step, ()
        return self._scalar(step.result, {})

    def condition(self, term: Term) -> Scalar:
        if not depends_on(term.condition, self._definitions):
            return term.condition
        self._step = next(self._definitions[v] for v in variables(term.condition) if v in self._definitions)
        return self._scalar(term.condition, self._enter(term.axes))

    def gather_conditions(self, step: Step) -> Iterator[Scalar]:
        """That each table's offsets are whole elements within its memory, and clear of all that the nest writes."""
        assert step.value is not None
        self._step = step
        for lookup in (expr for expr in postorder([step.value]) if expr.op == "lookup"):
            binding, shift = self._enter(step.axes), lookup.dtype.itemsize.bit_length() - 1
            offset = ops.bitcast(lookup.args[0], uint32)
            element = ops.lift(offset >> shift | offset << 32 - shift)  # a stray low bit makes it huge
            probe = Step(
                step.statement, step.axes, step.count, element, step.sources, reduction="max", reads_before=step
            )
            table = step.tables[lookup.attr]
            if any(depends_on(source.span.address, binding) for source in step.sources) or depends_on(element, binding):
                raise Refusal("its offsets change from row to row", step.statement)
            self.probes.add(probe)
            last = ops.widen(self._reduced(probe, binding))
            reach = Footprint(table.at(self._scalar(table.span.address, binding)), last + 1, self._axes)
            start, nbytes = self._geometry.hull(reach)
            self._reaches[step, lookup.attr] = start, start + nbytes
            yield from self._geometry.in_bounds(reach)
            yield from self.overlaps.table_is_clear(reach, step)

    def _enter(self, axes: Sequence[Axis]) -> Binding:
        self._axes = ()
        for axis in axes:
            self._axes += (self._axis(axis.length),)
        return {own.index: shared.index for own, shared in zip(axes, self._axes, strict=True)}

    def _axis(self, length: Scalar) -> Axis:
        """The axis of this length within the present ones, which all steps share."""
        siblings = self._known.setdefault(("axes", *[axis.index for axis in self._axes]), [])
        for axis in siblings:
            if self._guesses.are_equal(axis.length, length):
                self._guard.rely_on(axis.length == length)
                return axis  # type: ignore[no-any-return]
        siblings.append(self._geometry.axis(length))
        self._guard.require(has_rows(siblings[-1]))
        return siblings[-1]  # type: ignore[no-any-return]

    # Pieces

    @contextmanager
    def _tentatively(self) -> Iterator[None]:
        """What is found on the way to a split would only burden the guard."""
        tables: list[dict[Any, Any]] = [self._known, self._guard.terms, self.readers]
        sizes, tasks = [len(table) for table in tables], len(self.tasks)
        try:
            yield
        except (NeedsSplit, NeedsRows):
            del self.tasks[tasks:]
            for table, size in zip(tables, sizes, strict=True):
                while len(table) > size:
                    table.popitem()
            raise

    def _in_pieces(
        self,
        produce: Callable[[Scalar, Scalar], Expr],
        finish: Callable[[Scalar, Scalar, Expr], None],
        start: Scalar,
        count: Scalar,
    ) -> None:
        """Cuts the lanes where their source changes, and into rows where their source has rows."""
        pending, budget = [(self._axes, start, count)], _MAX_PIECES
        while pending:
            self._axes, start, count = pending.pop()
            try:
                with self._tentatively():
                    value = produce(start, count)
                finish(start, count, value)
            except _Undefined:
                pass
            except (NeedsSplit, NeedsRows) as need:
                if (budget := budget - 1) < 0:
                    raise need.refusal("its lanes come from too many places") from None
                if isinstance(need, NeedsSplit):
                    self._guard.rely_on(ops.within(need.lanes, 0, count))
                    pending += [(self._axes, expand(start + need.lanes), expand(count - need.lanes))]
                    pending += [(self._axes, start, need.lanes)]
                else:
                    axis = self._axis(self._rows_in(count, need))
                    pending += [((*self._axes, axis), expand(start + axis.index * need.lanes), need.lanes)]

    def _rows_in(self, count: Scalar, need: NeedsRows) -> Scalar:
        rows = quotient(count, need.lanes)
        if rows is None:
            rows = need.rows if self._guesses.may_be_zero(count - need.rows * need.lanes) else count // need.lanes
        if not self._guesses.may_be_zero(excess := expand(count - rows * need.lanes)):
            raise need.refusal("its count is not a whole number of the rows that it reads")
        self._guard.rely_on(excess == 0)
        return rows

    # Values

    def _moved(self, access: Access, lanes: Scalar) -> Access:
        access, is_whole = moved(access, lanes)
        if not self._guesses.when_aligned(is_whole):
            raise Refusal("its lanes would be cut within a block or a byte", self._step.statement)
        self._guard.rely_on(is_whole)
        return access

    def _scalar(self, value: Scalar, binding: Binding) -> Scalar:
        """With the results of steps worked out, for the rows that the binding gives."""
        results = sorted((v for v in variables(value) if v in self._definitions), key=lambda v: v.serial)
        found = {v: self._one_lane(self._definitions[v], binding) for v in results}
        value = ops.substitute(value, {**binding, **found}) if found else bound(value, binding)
        return expand(value) if ops.dtype_of(value).bits == 64 and ops.dtype_of(value).kind == "i" else value

    def _one_lane(self, step: Step, binding: Binding) -> Expr:
        try:
            return self._value(step, binding, 0, 1)
        except _Undefined:
            return ops.const(0, step.value.dtype)  # type: ignore[union-attr]

    def _value(self, step: Step, binding: Binding, start: Scalar, count: Scalar) -> Expr:
        """Some lanes of what the step writes, in the rows that the binding gives."""
        if step.value is None:
            raise _Undefined
        if step.reduction:
            return self._reduced(step, binding)
        rows = [ops.lift(binding[axis.index]) for axis in step.axes]
        key = step, ops.lift(start), ops.lift(count), len(self._axes), *rows
        if key not in self._known:
            self._known[key] = self._computed(step, binding, start, count)
        return self._known[key]  # type: ignore[no-any-return]

    def _computed(self, step: Step, binding: Binding, start: Scalar, count: Scalar, accumulates: bool = False) -> Expr:
        assert step.value is not None
        self.overlaps.check_lanes(step)
        found: dict[Expr, Scalar] = {}
        for expr in postorder([step.value], is_leaf=lambda expr: not expr.lanes or expr.op == "splat"):
            if expr.op == "operand":
                source = step.sources[expr.attr]
                source = self._moved(source.at(self._scalar(source.span.address, binding)), start)
                if accumulates and step.is_in_place(step.sources[expr.attr]):
                    self.readers[step, expr.attr] = None
                    found[expr] = self._load(source._replace(name=TOTAL), False, step)
                    continue
                try:
                    found[expr] = self._read(source, count, step, expr.attr, binding)
                except _Undefined:
                    nodes = lane_nodes([step.value])  # only a choice or an integer can leave a lane out
                    if expr is step.value or all(node.dtype.kind == "f" and node.op != "select" for node in nodes):
                        raise
                    found[expr] = ops.const(0, expr.dtype)
            elif expr.op == "position":
                lane = ops.const(0, int32) if same(count, 1) else expr
                found[expr] = lane if same(start, 0) else lane + ops.cast(start, int32)
            elif expr.op == "scan":
                if not same(start, 0) or not ops.lift(ops.substitute(expr.args[0], found)).lanes:
                    raise Refusal(
                        "a running sum is read from the middle of its row", self._step.statement, step.statement
                    )
            elif expr.op == "lookup":
                found[expr] = self._lookup(step, expr, binding, ops.substitute(expr.args[0], found))
            elif expr.op == "splat" or (not expr.lanes and expr.op != "const"):
                found[expr] = self._scalar(expr.args[0] if expr.lanes else expr, binding)
        return ops.lift(ops.substitute(step.value, found))

    def _lookup(self, step: Step, lookup: Expr, binding: Binding, offset: Scalar) -> Expr:
        if not ops.lift(offset).lanes:
            raise Refusal("it gathers a single element", step.statement)
        table, (lower, upper) = step.tables[lookup.attr], self._reaches[step, lookup.attr]
        span = table.span._replace(address=self._scalar(table.span.address, binding), lower=lower, upper=upper)
        self.tables.append(table._replace(span=span))
        return ops.lookup(len(self.tables) - 1, offset, lookup.dtype)

    def _reduced(self, step: Step, binding: Binding) -> Expr:
        key = step, *[ops.lift(binding[axis.index]) for axis in step.axes]
        if key not in self._known:
            assert step.value is not None
            if step.dst and step.axes and ops.lift(step.count).high <= _SHORT_ROW:
                raise Refusal("its rows are so short that they are better reduced many at a time", step.statement)
            try:
                value = self._computed(step, binding, 0, step.count)
            except _Undefined:
                value = ops.const(0, step.value.dtype)
            except (NeedsSplit, NeedsRows) as need:
                raise need.refusal("it reduces lanes that come from several places") from None
            result = self._known[key] = self._datum(step.reduction, value)
            self.tasks.append(Task(step, self._axes, step.count, value, reduction=step.reduction, result=result))
        return self._known[key]  # type: ignore[no-any-return]

    def _datum(self, name: Any, like: Expr) -> Var:
        variable = Var(name, like.dtype, varies=True)
        self._geometry.data.add(variable)
        return variable

    # Reads

    def _read(self, access: Access, count: Scalar, reader: Step | None, source: int, binding: Binding) -> Expr:
        """Without a reader, it is what is there after the last step."""
        is_scalar = access.dtype.bits >= 8 and (same(count, 1) or (access.group == 1 and same(access.group_stride, 0)))
        if is_scalar:
            access, count = access._replace(group=0, group_stride=0), 1
        found = self.overlaps.writer_of(Footprint(access, count, self._axes), reader, source, binding, self._step)
        if found is None:
            if reader:
                self.readers[reader, source] = None
            return self._load(access, is_scalar, reader or self._step)
        writer, rows, offset = found
        if writer.value is None:
            raise _Undefined
        if writer.is_copy and access.dtype.bits >= 8:  # of bytes, whatever they are read as
            copied = writer.sources[0].span
            address = expand(self._scalar(copied.address, rows) + offset)
            return self._read(access._replace(span=copied._replace(address=address)), count, writer, 0, rows)
        refusal = functools.partial(Refusal, statement=(reader or self._step).statement, earlier=writer.statement)
        written = writer.written.access
        if written.dtype.bits != access.dtype.bits:
            raise refusal("it reads elements of another size than were written")
        first = ops.exact_div(8 * offset, written.dtype.bits)
        self._guard.rely_on(8 * offset % written.dtype.bits == 0)
        if access.group == written.group:
            return _reinterpreted(self._value(writer, rows, first, count), access)
        try:
            lanes = ops.exact_div(8 * Footprint(access, count).row_bytes, written.dtype.bits)
            if not (value := self._value(writer, rows, first, lanes)).lanes:
                return _reinterpreted(value, access)
        except (NeedsSplit, NeedsRows):
            pass
        raise refusal("it reads computed lanes with a block stride")

    def _load(self, access: Access, is_scalar: bool, step: Step) -> Expr:
        if (key := (access, is_scalar)) not in self._known:
            if is_scalar:
                self._known[key] = self._datum("element", ops.operand(0, access.dtype))
                self.tasks.append(Task(step, self._axes, src=access, result=self._known[key]))
            else:
                self._known[key] = ops.operand(len(self.loads), access.dtype)
                self.loads.append(access)
        return self._known[key]  # type: ignore[no-any-return]


def _reinterpreted(value: Expr, access: Access) -> Expr:
    if access.dtype.bits < 8:
        return value if access.dtype.bits == 1 else ops.lift(value << 4 >> 4)
    return ops.lift(ops.bitcast(value, access.dtype))

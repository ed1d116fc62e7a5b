"""Raises a statement into steps: repeats, bursts and row loops become axes, and clear branches become counts."""

from __future__ import annotations

from collections.abc import Mapping

from ....ir import ops
from ....ir.dtypes import bool_, int32, uint8
from ....ir.expr import Expr, Scalar, Var, lane_nodes, plain, postorder, same
from ....ir.memory import GM, SHARED, Access
from ....ir.statements import Assign, Body, Check, Copy, Discard, If, Load, Loop, Map, Reduce, Statement, Store, walk
from ..analysis.polynomials import depends_on, expand, step_of, variables
from ..analysis.regions import is_saturation, plain_length, without
from .branches import is_work, joined
from .columns import as_columns
from .footprints import Axes, Axis, Geometry
from .guards import Refusal, has_rows, stays_small
from .steps import Raised, Step, Term

_MAX_AXES, _MAX_TAPS = 3, 9
_SCALAR_CODE = "it is scalar code"
TILE_LOOP = "each of its iterations is a tile of its own"


def raise_statement(statement: Statement, geometry: Geometry) -> Raised:
    """Or a `Refusal`."""
    raiser = _Raiser(geometry, (), {}, True)
    raiser.add(statement)
    return raiser.raised


class _Raiser:
    """For statements within `axes`, which run if `active`. `names` gives the values of variables set around them."""

    def __init__(self, geometry: Geometry, axes: Axes, names: dict[Expr, Scalar], active: Scalar) -> None:
        self.raised = Raised()
        self._geometry, self._guesses = geometry, geometry.guesses
        self._axes, self._names, self._active = axes, names, active
        self._statement = Statement()

    def add(self, statement: Statement) -> None:
        self._statement = statement
        if isinstance(statement, Check):
            self._require(ops.or_(ops.not_(self._active), self._plain(statement.condition)))
        elif isinstance(statement, Discard):
            if self._active is True:
                self.raised.steps.append(Step(statement, self._axes, 0, None, dst=Access(statement.span, uint8)))
        elif isinstance(statement, Load):
            self._step((1,), ops.operand(0, statement.src.dtype), (_element(statement.src, statement.index),), None)
        elif isinstance(statement, Store):
            self._step((1,), statement.value, (), _element(statement.dst, statement.index))
        elif isinstance(statement, Copy | Map | Reduce):
            self._primitive(statement)
        elif isinstance(statement, If):
            self._branch(statement)
        elif isinstance(statement, Loop) and statement.trips is not None:
            self._loop(statement)
        elif isinstance(statement, Assign):
            raise self._refusal("it carries a variable out of a branch, or from one iteration to the next")
        elif statement.bodies:
            raise self._refusal("it is a loop with no count, or one that is left early")
        else:
            is_instruction = hasattr(statement, "shape")
            raise self._refusal("it moves elements between lanes" if is_instruction else _SCALAR_CODE)

    def _refusal(self, reason: str) -> Refusal:
        return Refusal(reason, self._statement)

    def _require(self, *conditions: Scalar, axes: Axes | None = None, for_dataflow: bool = False) -> None:
        within = self._axes if axes is None else axes
        self.raised.terms += [Term(c, within, self._statement, for_dataflow) for c in conditions if c is not True]

    def _inner(self, body: Body, axes: Axes, names: Mapping[Expr, Scalar], active: Scalar) -> Raised:
        raiser = _Raiser(self._geometry, axes, {**self._names, **names} if names else self._names, active)
        for statement in body:
            raiser.add(statement)
        return raiser.raised

    def _take(self, raised: Raised) -> None:
        self.raised.steps += raised.steps
        self.raised.terms += raised.terms

    # Scalars

    def _named(self, value: Scalar) -> Scalar:
        return ops.substitute(value, self._names) if depends_on(value, self._names) else value

    def _plain(self, value: Scalar, everywhere: bool = False) -> Scalar:
        """Without the clamps that would hide how it moves along the axes, or `everywhere`."""
        value = self._named(value)
        if everywhere or depends_on(value, self._geometry.axes):
            value, offsets = without(is_saturation, value)
            self._require(*[stays_small(expand(offset), self._geometry) for offset in offsets])
        return value

    def _size(self, value: Scalar) -> Scalar:
        """A count or a length. One that is 0 only for an empty launch is taken not to be."""
        usual: dict[Expr, Scalar] = {}
        for expr in postorder([value := self._plain(value, everywhere=True)]):
            if expr.op == "select" and same(plain(expr.args[2]), 0) and self._is_formality(expr.args[0]):
                self._require(expr.args[0], for_dataflow=True)
                usual[expr] = ops.substitute(expr.args[1], usual)
        return expand(ops.substitute(value, usual) if usual else value)

    def _is_formality(self, condition: Expr) -> bool:
        """Whether it says that an argument is positive."""
        is_positive = condition.op == "lt" and same(plain(condition.args[0]), 0)
        return is_positive and condition.args[1] in self._geometry.program.fixed

    def _access(self, access: Access, axes: Axes, strides: tuple[Scalar, ...]) -> Access:
        span = access.span
        if span.space is SHARED:
            raise self._refusal(_SCALAR_CODE)
        address = self._plain(span.address, everywhere=span.space is not GM)
        address += sum(axis.index * stride for axis, stride in zip(axes, strides, strict=True))
        span = span._replace(
            address=expand(address),
            **{name: self._named(getattr(span, name)) for name in ("lower", "upper", "argument")},
        )
        dtype = uint8 if access.dtype is bool_ else access.dtype
        return Access(span, dtype, (), access.group, self._size(access.group_stride))

    # Primitives

    def _primitive(self, primitive: Copy | Map | Reduce) -> None:
        if isinstance(primitive, Copy):
            if primitive.atomic:
                raise self._refusal("it is atomic")
            element = uint8 if primitive.src.dtype is bool_ else primitive.src.dtype
            self._step(primitive.shape, ops.operand(0, element), (primitive.src,), primitive.dst)
        elif isinstance(primitive, Reduce):
            if primitive.where is not True:
                raise self._refusal("it reduces under a mask that may have gaps")
            self._step(primitive.shape, primitive.value, primitive.sources, primitive.dst, primitive.op)
        elif primitive.where is True:
            self._step(primitive.shape, primitive.value, primitive.sources, primitive.dst, tables=primitive.tables)
        elif primitive.tables:
            raise self._refusal("it gathers under a mask that may have gaps")
        else:
            value = ops.select(
                primitive.where, primitive.value, ops.operand(len(primitive.sources), primitive.dst.dtype)
            )
            self._step(primitive.shape, value, (*primitive.sources, primitive.dst), primitive.dst)

    def _step(
        self,
        shape: tuple[Scalar, ...],
        value: Expr,
        sources: tuple[Access, ...],
        dst: Access | None,
        reduction: str | None = None,
        tables: tuple[Access, ...] = (),
    ) -> None:
        accesses, active = [*sources, *filter(None, [dst])], self._active
        *lengths, count = map(self._size, shape)
        strides = [[self._size(stride) for stride in access.strides] for access in accesses]
        by_position = any(e.op == "position" and e.attr < -1 for e in lane_nodes([value]))
        for place in reversed(range(len(lengths))):
            length = lengths[place]
            if isinstance(length, Expr) and length.op == "select" and same(plain(length.args[2]), 0):
                active, lengths[place] = ops.and_(active, length.args[0]), plain(length.args[1])
            is_dense = place + 1 < len(lengths) and all(
                same(expand(row[place] - row[place + 1] * lengths[place + 1]), 0) for row in strides
            )
            if (same(lengths[place], 1) or is_dense) and not by_position:
                if is_dense:
                    lengths[place + 1] = expand(lengths[place] * lengths[place + 1])
                for row in (lengths, *strides):
                    del row[place]
        own = tuple(self._geometry.axis(length) for length in lengths)
        if len(self._axes + own) > _MAX_AXES:
            raise self._refusal(f"a nest has at most {_MAX_AXES} axes besides its lanes")
        accesses = [self._access(access, own, tuple(row)) for access, row in zip(accesses, strides, strict=True)]
        if by_position:
            rows = {ops.position(place - len(own) - 1): ops.cast(a.index, int32) for place, a in enumerate(own)}
            value = ops.substitute(value, rows)
        value = ops.lift(self._named(value))
        if reduction and dst:
            self._require(count >= 1, active, for_dataflow=True)
        elif active is not True and self._statement.result is not None:
            raise self._refusal("it gives a scalar in a branch")
        count = ops.select(active, count, 0)
        if any(same(length, 0) for length in (*lengths, count)) and self._statement.result is None:
            return
        step = Step(self._statement, self._axes + own, count, value, tuple(accesses[: len(sources)]), None, reduction)
        step.dst, step.tables = accesses[-1] if dst else None, tuple(self._access(table, (), ()) for table in tables)
        if (result := self._statement.result) is not None:
            step.result = self._names[result] = Var(result.attr, result.dtype, varies=True) if self._names else result
        self._require(*[has_rows(axis, axis is step.fold) for axis in own])
        self._require_rectangular(step)
        self.raised.steps.append(step)

    def _require_rectangular(self, step: Step) -> None:
        if any(depends_on(size, self._geometry.axes) for size in step.sizes):
            raise self._refusal("its shape or its buffer changes from row to row")

    # Control flow

    def _branch(self, branch: If) -> None:
        """An arm's instructions have no lanes unless it is taken. That is only done where it is clear what happens."""
        if (both := joined(branch)) is not None:
            self._take(self._inner(both, self._axes, {}, self._active))
            return
        condition = self._plain(branch.condition)
        arms = [(taken, arm) for taken, arm in zip((condition, ops.not_(condition)), branch.bodies) if arm]
        is_clear = self._guesses.always(condition) or self._guesses.only_when_ragged(condition)
        if not is_clear and not ops.is_plain(condition) and any(is_work(inner) for _, arm in arms for inner in arm):
            raise self._refusal("it is a run-time branch")
        for taken, arm in arms:
            if taken is not False:
                self._take(self._inner(arm, self._axes, {}, ops.and_(self._active, taken)))

    def _loop(self, loop: Loop) -> None:
        if not any(isinstance(statement, Copy | Map | Reduce) for statement in walk(loop.body)):
            raise self._refusal(_SCALAR_CODE)
        if any(isinstance(statement, Discard) for statement in walk(loop.body)):
            raise self._refusal(TILE_LOOP)
        trips, has_trips = plain_length(self._named(loop.trips))
        axis = self._geometry.axis(self._size(trips), "i")
        try:
            raised = self._inner(loop.body, (*self._axes, axis), {loop.index: axis.index}, self._active)
            raised.terms += self._rows_go_up(loop, raised, axis)
            is_fold = len(raised.steps) == 1 and raised.steps[0].fold is axis
            if is_fold and not ops.is_plain(trips) and not depends_on(raised.steps[0].count, {axis.index}):
                terms = [term._replace(condition=ops.or_(axis.length < 1, term.condition)) for term in raised.terms]
                self._take(Raised(raised.steps, terms))
                self._require(has_rows(axis, True), has_trips is True or ops.eq(has_trips, axis.length >= 1))
                return
            raised.terms += [Term(condition, self._axes, loop) for condition in (has_trips, has_rows(axis))]
            self._take(as_columns(raised, axis, len(self._axes), self._geometry) or self._as_rows(loop, raised, axis))
        except Refusal:
            if not ops.is_plain(trips) or trips > _MAX_TAPS:
                raise
            for tap in range(trips):
                self._take(self._inner(loop.body, self._axes, {loop.index: tap}, self._active))

    def _rows_go_up(self, loop: Loop, raised: Raised, axis: Axis) -> list[Term]:
        """A hull takes that for granted, unless they clearly do not, and liveness goes by hulls."""
        steps = [step_of(access.span.address, axis.index) for access in _local_accesses(raised)]
        unclear = [step for step in steps if step is not None and not self._guesses.when_aligned(step < 0)]
        return [Term(step >= 0, self._axes, loop, for_dataflow=True) for step in unclear]

    def _as_rows(self, loop: Loop, raised: Raised, axis: Axis) -> Raised:
        def moves(access: Access) -> bool:
            return axis.index in variables(access.span.address)

        if any(depends_on(step.count, {axis.index}) for step in raised.steps):
            raise Refusal("its counts change from one iteration to the next", loop)
        if not any(map(moves, _local_accesses(raised))):
            raise Refusal(TILE_LOOP, loop)
        stored = [step.dst.span for step in raised.steps if step.dst and step.dst.span.space is not GM]
        if any(step_of(span.address, axis.index) is None for span in stored):
            raise Refusal("its rows are not evenly spaced", loop)
        written: list[Access] = []
        for step in raised.steps:
            if step.dst and not moves(step.dst) and not any(_starts_alike(step.dst, other) for other in written):
                is_total = step.fold is axis and not (ops.is_plain(axis.length) and axis.length <= _MAX_TAPS)
                if not is_total and any(_starts_alike(step.dst, source) for source in step.sources):
                    raise Refusal("each iteration builds on the result of the one before", loop)
                written.append(step.dst)
        return raised


def _local_accesses(raised: Raised) -> list[Access]:
    return [a for step in raised.steps for a in (*step.sources, step.dst) if a and a.span.space is not GM]


def _starts_alike(a: Access, b: Access) -> bool:
    return a.span.space is b.span.space and same(a.span.address, b.span.address)


def _element(access: Access, index: Scalar) -> Access:
    return access.at(access.span.address + access.dtype.itemsize * ops.clamp(index, -(2**52), 2**50))

"""Shares a nest's tasks among stages, and decides which values are computed again and which are kept for later."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ....ir import ops
from ....ir.dtypes import bfloat16, bool_
from ....ir.expr import Expr, Scalar, Var, lane_nodes, node, postorder, same
from ....ir.memory import GM, Access, whole
from ....ir.nests import SPILLS, Stage
from ....ir.statements import REDUCTIONS, Body, Load, Loop, Statement, Store, altered
from ..analysis.polynomials import depends_on
from .footprints import Axes, Footprint, Geometry
from .forwarding import TOTAL, Forwarder, Task
from .guards import Guard, Refusal

_CHEAP = 5  # a value that costs more is stored for a later stage, and one that does not is computed again
_MAX_OPERANDS = 24
_MAX_COST_OF_SUM = 100  # a sum's loop is unrolled over a whole repeat
_EVERY_ROW = Var("row", bool_)  # what a running total depends on, though its address does not
_COSTS = {"call": 20, "lookup": 10, "scan": 10, "div": 6, "sqrt": 8, "bitcast": 0}


def cost(values: Iterable[Expr]) -> int:
    """Roughly, the instructions for each vector."""
    return sum(
        5 if expr.op == "cast" and expr.dtype is bfloat16 else _COSTS.get(expr.op, int(expr.op != "splat"))
        for expr in lane_nodes(values)
    )


@dataclass(eq=False)
class Placed:
    """Tasks that share a loop over lanes, or one scalar task. Those within fewer axes run first."""

    axes: Axes
    count: Scalar
    tasks: list[Task] = field(default_factory=list)


class Touch(NamedTuple):
    """A load or a store of a task, with its place in the order."""

    place: int
    task: Task
    footprint: Footprint
    is_store: bool


class Schedule:
    """`placed` is in the order of one iteration of all the axes."""

    def __init__(self, forwarder: Forwarder, wanted: Sequence[Scalar | Task], geometry: Geometry, guard: Guard) -> None:
        self._forwarder, self._geometry, self._guard = forwarder, geometry, guard
        self._loads = list(forwarder.loads)
        self._depths: dict[Expr, int] = {}
        self._spilled: Scalar = 0
        self.axes: Axes = ()
        self.placed: list[Placed] = []
        self.tasks = self._needed(wanted)
        for task in sorted(self.tasks, key=lambda task: (task.src is None, task.dst is not None)):
            self._place(task)
        self.placed.sort(key=lambda placed: len(placed.axes))
        self._keep_costly_values()
        guard.require(self._spilled <= SPILLS.nbytes)

    def _scalars_of(self, values: Iterable[Scalar]) -> Iterator[Expr]:
        """The variables that the values depend on, their loads' addresses included."""
        for expr in postorder(values):
            if isinstance(expr, Var):
                yield expr
            elif expr.op in ("operand", "lookup"):
                access = (self._loads if expr.op == "operand" else self._forwarder.tables)[expr.attr]
                yield from self._scalars_of([access.span.address])
                yield from [_EVERY_ROW] * (access.name == TOTAL)

    def _inputs(self, task: Task) -> list[Expr]:
        return list(self._scalars_of([task.value, *[a.span.address for a in (task.src, task.dst) if a]]))

    def _needed(self, wanted: Sequence[Scalar | Task]) -> list[Task]:
        needed = {task for task in wanted if isinstance(task, Task)}
        used = set(self._scalars_of(wanted))
        for task in reversed(self._forwarder.tasks):
            if task in needed or task.result in used:
                needed.add(task)
                used.update(self._inputs(task))
        return [dataclasses.replace(task) for task in self._forwarder.tasks if task in needed]

    def _depth(self, variables: Iterable[Expr], axes: Axes) -> int:
        levels: dict[Expr, int] = {axis.index: level for level, axis in enumerate(axes, 1)}
        levels[_EVERY_ROW] = len(axes)
        return max((levels.get(v) or self._depths.get(v, 0) for v in variables), default=0)

    def _place(self, task: Task) -> None:
        inputs = self._inputs(task)
        axes = task.axes if task.dst else task.axes[: self._depth(inputs, task.axes)]
        if any(a is not b for a, b in zip(axes, self.axes)):
            other = next(placed for placed in self.placed if placed.axes and placed.axes[-1] is self.axes[-1])
            raise Refusal("it has other rows", task.step.statement, other.tasks[0].step.statement)
        self.axes = max(self.axes, axes, key=len)
        if task.result is not None:
            self._depths[task.result] = len(axes)
        if task.src or (task.dst and same(task.count, 1) and not task.value.lanes and task.dst.dtype.bits >= 8):
            self.placed.append(Placed(axes, None, [task]))
            return
        count = self._usual_count(task.count)
        if task.reduction and REDUCTIONS[task.reduction].ordered and cost([task.value]) > _MAX_COST_OF_SUM:
            self.placed.append(Placed(axes, count))
            task.value = self._spill(task.value, self.placed[-1], task)
            self.placed.append(Placed(axes, count, [task]))
            return
        for placed in reversed(self.placed):
            if len(placed.axes) == len(axes):
                if any(other.result is not None and any(v is other.result for v in inputs) for other in placed.tasks):
                    break
                if placed.count is not None and same(placed.count, count):
                    if task.dst and any(_is_twin(task, other) for other in placed.tasks):
                        return
                    if self._has_room(placed, task):
                        placed.tasks.append(task)
                        return
                    break
        self.placed.append(Placed(axes, count, [task]))

    def _usual_count(self, count: Scalar) -> Scalar:
        for placed in self.placed:
            if placed.count is not None and self._geometry.guesses.are_equal(placed.count, count):
                self._guard.require(placed.count == count)
                return placed.count
        return count

    def _has_room(self, placed: Placed, task: Task) -> bool:
        tasks = [*placed.tasks, task]
        operands = sum(expr.op == "operand" for expr in lane_nodes(other.value for other in tasks)) + len(tasks)
        reduced = [other for other in tasks if other.reduction]
        has_sum = any(REDUCTIONS[str(other.reduction)].ordered for other in reduced)
        return (
            operands <= _MAX_OPERANDS
            and len({other.value.dtype for other in reduced}) <= 1
            and not (has_sum and cost(other.value for other in tasks) > _MAX_COST_OF_SUM)
        )

    # The cost rule

    def _spill(self, value: Expr, placed: Placed, task: Task) -> Expr:
        """Has the stage store the value, and gives the load that reads it back."""
        access = Access(whole(SPILLS).moved(self._spilled), value.dtype)
        self._spilled += (access.nbytes(ops.clamp(placed.count, 0, SPILLS.nbytes)) + 127) & -64
        placed.tasks.append(Task(task.step, placed.axes, placed.count, value, access))
        self._loads.append(access)
        return ops.operand(len(self._loads) - 1, value.dtype)

    def _keep_costly_values(self) -> None:
        """Those that an earlier stage computes too, and those that are the same in every row."""
        makers: dict[tuple[Expr, Expr], tuple[Placed, Expr]] = {}  # by count and value: where, and as what
        kept: dict[tuple[Expr, Expr], Expr] = {}
        for placed in [placed for placed in self.placed if placed.count is not None]:
            count, loads = ops.lift(placed.count), dict[Expr, Scalar]()

            def is_kept(
                expr: Expr, placed: Placed = placed, count: Expr = count, loads: dict[Expr, Scalar] = loads
            ) -> bool:
                if not expr.lanes or not expr.args or expr.dtype is bool_:
                    return not expr.lanes
                key = count, expr
                if key not in kept:
                    depth = self._depth(self._scalars_of([expr]), placed.axes) if placed.axes else 0
                    if (key not in makers and depth == len(placed.axes)) or cost([expr]) <= _CHEAP:
                        return False
                    if key not in makers:
                        makers[key] = Placed(placed.axes[:depth], placed.count), expr
                        self.placed.append(makers[key][0])
                    kept[key] = self._spill(makers[key][1], makers[key][0], placed.tasks[0])
                loads[expr] = kept[key]
                return True

            computed = list(postorder([task.value for task in placed.tasks], is_leaf=is_kept))
            rewritten = _replaced(computed, loads)
            for task in placed.tasks:
                task.value = rewritten[task.value]
            for expr in computed:
                if expr not in loads:
                    makers.setdefault((count, expr), (placed, rewritten[expr]))
        self.placed.sort(key=lambda placed: len(placed.axes))

    # The result

    def touches(self) -> Iterator[Touch]:
        for place, placed in enumerate(self.placed):
            count, seen = 1 if placed.count is None else placed.count, set[Expr]()
            for task in placed.tasks:
                operands = [expr for expr in postorder([task.value], seen) if expr.op == "operand"]
                seen.update(operands)
                for access in [task.src] if task.src else [self._loads[expr.attr] for expr in operands]:
                    yield Touch(place, task, Footprint(access, count, placed.axes), False)
                if task.dst:
                    yield Touch(place, task, Footprint(task.dst, count, placed.axes), True)

    def body(self, level: int = 0, innermost: Sequence[Statement] = (), axes: Axes | None = None) -> Body:
        axes = self.axes if axes is None else axes
        body = [self._statement(placed) for placed in self.placed if len(placed.axes) == level]
        if level == len(axes):
            return [*body, *innermost]
        return [*body, Loop(axes[level].index, axes[level].length, self.body(level + 1, innermost, axes))]

    def _unchecked(self, access: Access, placed: Placed) -> Access:
        """With what it reaches as its bounds. An index that another core changes cannot take it outside those."""
        span, footprint = access.span, Footprint(access, 1 if placed.count is None else placed.count, placed.axes)
        if span.space is SPILLS:
            return access
        start, nbytes = self._geometry.hull(footprint)
        if depends_on(span.address, self._geometry.data):
            span = span._replace(address=ops.clamp(span.address, span.lower, span.upper - footprint.row_bytes))
        return access._replace(span=span._replace(lower=start, upper=start + nbytes))

    def _statement(self, placed: Placed) -> Statement:
        first = placed.tasks[0]
        if first.src:
            return altered(Load(self._unchecked(first.src, placed), 0, checked=False), result=first.result)
        if placed.count is None:
            assert first.dst
            return Store(self._unchecked(first.dst, placed), 0, first.value, checked=False)
        nodes = lane_nodes(task.value for task in placed.tasks)
        operands, lookups = ([expr for expr in nodes if expr.op == op] for op in ("operand", "lookup"))
        numbers = {expr: number for group in (operands, lookups) for number, expr in enumerate(group)}
        renumbered = _replaced(list(postorder(task.value for task in placed.tasks)), {}, numbers)
        stores, reductions = ([task for task in placed.tasks if bool(task.dst) is stored] for stored in (True, False))

        def lanes(task: Task) -> Expr:
            value = renumbered[task.value]
            return value if value.lanes else ops.splat(value, value.dtype)

        return Stage(
            (placed.count,),
            tuple(self._unchecked(self._loads[expr.attr], placed) for expr in operands),
            tuple(self._unchecked(task.dst, placed) for task in stores if task.dst),
            tuple(map(lanes, stores)),
            tuple((str(task.reduction), lanes(task)) for task in reductions),
            tuple(task.result for task in reductions if task.result is not None),
            tuple(self._forwarder.tables[expr.attr] for expr in lookups),
        )


def _is_twin(a: Task, b: Task) -> bool:
    """Whether they store the same in local memory, as two steps do that wrote the same place."""
    return a.value is b.value and len({a.dst, b.dst}) == 1 and a.dst is not None and a.dst.span.space is not GM


def _replaced(
    nodes: Sequence[Expr], leaves: dict[Expr, Scalar], attrs: dict[Expr, int] | None = None
) -> dict[Expr, Expr]:
    """Each of the nodes, which are in postorder, with some leaves or attributes changed."""
    done: dict[Expr, Expr] = dict(leaves)
    for expr in nodes:
        if expr not in done:
            attr = (attrs or {}).get(expr, expr.attr)
            done[expr] = node(expr.op, expr.dtype, tuple(done[arg] for arg in expr.args), attr) if expr.lanes else expr
    return done

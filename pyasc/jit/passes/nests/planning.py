"""Makes one nest, with its guard, of a run of raised statements."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Container, Sequence
from typing import NamedTuple

from ....ir import ops
from ....ir.expr import Expr, Scalar, postorder
from ....ir.memory import GM
from ....ir.nests import SPILLS, Unchecked
from ....ir.statements import Assign, Body, If
from ..analysis.polynomials import depends_on, variables
from .bands import in_bands
from .columns import with_tails
from .folds import unfolded
from .footprints import Footprint, Geometry
from .forwarding import TOTAL, Forwarder
from .guards import Guard, Refusal, for_all
from .overlaps import cannot_meet
from .probes import probed
from .schedule import Schedule, Touch
from .steps import Raised, Step, Term


class NestPlan(NamedTuple):
    """If the `dataflow` conditions hold, all that the stored values take from before the nest lies in `exposed`,
    whether the nest runs or its statements do."""

    probe: Body
    conditions: list[Scalar]
    body: Body
    dataflow: list[Scalar]
    exposed: list[Footprint]


def plan_nest(
    run: Raised, stored: Sequence[Step], results: Sequence[Step], geometry: Geometry, starts: Container[bytes]
) -> NestPlan:
    """The nest must leave behind what the `stored` steps write, and set the variables of the `results`."""
    try:
        return _plan_loops(run, stored, results, geometry, starts)
    except Refusal:
        if (bands := in_bands(run, [*stored, *results], geometry)) is None:
            raise
    whole = NestPlan([], [], [], [], [])
    for band in bands:
        plan, is_skipped = _plan_loops(band.run, band.stored, (), geometry, starts), ops.not_(band.has_rows)
        if plan.probe:
            raise Refusal("its checks depend on data", stored[0].statement)
        whole.conditions.extend(ops.or_(is_skipped, condition) for condition in plan.conditions)
        whole.body.extend(plan.body if is_skipped is False else [If(band.has_rows, plan.body, [])])
        whole.dataflow.extend(ops.or_(is_skipped, condition) for condition in plan.dataflow)
        whole.exposed.extend(plan.exposed)
    return whole


def _plan_loops(
    run: Raised, stored: Sequence[Step], results: Sequence[Step], geometry: Geometry, starts: Container[bytes]
) -> NestPlan:
    written, guard = run.steps, Guard(geometry.guesses)
    definitions: dict[Expr, Step] = {step.result: step for step in written if step.result is not None}
    geometry.data = set(definitions)
    _require_known_shapes(written, definitions)
    run = unfolded(with_tails(run, geometry), geometry)
    steps = run.steps
    forwarder = Forwarder(steps, geometry, guard, starts)
    guard.rely_on(
        *[term.condition for term in run.terms if term.for_dataflow and not depends_on(term.condition, definitions)]
    )
    for step in steps:
        if step.tables:
            guard.require(*forwarder.gather_conditions(step))
    for step in stored:
        forwarder.store(step)
    assigned = [(step.statement.result, forwarder.result(step)) for step in results]
    stores = [task for task in forwarder.tasks if task.dst]
    for term in (*run.terms, *_bounds(written, stored, geometry)):
        if (condition := forwarder.condition(term)) is False:
            raise Refusal("it is certain to fault", term.statement)
        guard.require(condition, for_dataflow=term.for_dataflow)
    for task in forwarder.tasks:
        if task.src:  # it is loaded even if the step that reads it has no lanes
            guard.require(*geometry.in_bounds(Footprint(task.src, 1, task.axes)))

    schedule = Schedule(forwarder, [*stores, *[value for _, value in assigned]], geometry, guard)
    touches = [touch for touch in schedule.touches() if touch.footprint.access.span.space is not SPILLS]
    _keep_stores_out_of_the_way(touches, geometry, guard)
    values = postorder(task.value for task in schedule.tasks)
    if any(expr.op == "scan" for expr in values):  # its rows will be interleaved
        rows = [touch.footprint.inside(-1) for touch in touches if touch.is_store and touch.footprint.axes]
        guard.require(*[geometry.keep_own_rows(row, row) for row in rows])
    terms = list({part: None for term in guard.terms for part in for_all(term, geometry)})
    if any(term is False for term in terms):
        raise Refusal("its operands can never be shown to be safe", steps[-1].statement)
    probe, conditions = probed(terms, forwarder, geometry)
    return NestPlan(
        probe,
        conditions,
        [Unchecked([*schedule.body(), Assign(tuple(assigned))])],  # type: ignore[arg-type]
        [part for term, matters in guard.terms.items() if matters for part in for_all(term, geometry)],
        [(step.whole or step).read[source] for step, source in forwarder.readers],
    )


def _require_known_shapes(steps: Sequence[Step], definitions: dict[Expr, Step]) -> None:
    for step in steps if definitions else ():
        sizes = [step.count, *step.sizes, *[table.span.address for table in step.tables]]
        sizes += [step.dst.span.address] if step.dst and step.dst.span.space is not GM else []
        for variable in (variable for size in sizes for variable in variables(size) if variable in definitions):
            raise Refusal("its shape or its place depends on data", step.statement, definitions[variable].statement)


def _bounds(steps: Sequence[Step], stored: Collection[Step], geometry: Geometry) -> list[Term]:
    terms = []
    for step in steps:
        if step.value is not None and (step in stored or not getattr(step.statement, "filler", False)):
            footprints = [*step.read, *([step.written] if step.dst else [])]
            conditions = [condition for footprint in footprints for condition in geometry.in_bounds(footprint)]
            if geometry.guesses.always(step.count >= 1):
                conditions.append(step.count >= 1)
            else:
                conditions = [ops.or_(step.count < 1, ops.all_of(*conditions))]
            conditions = [ops.or_(step.fold.length < 1, ops.all_of(*conditions))] if step.fold else conditions
            terms += [Term(condition, step.axes, step.statement) for condition in conditions]
    return terms


def _keep_stores_out_of_the_way(touches: Sequence[Touch], geometry: Geometry, guard: Guard) -> None:
    """Every load must see the memory as it was before the nest. Stores in local memory that overlap hold the same
    bytes, but two instructions' stores in GM must not overlap."""
    for pair in itertools.combinations(touches, 2):
        other, store = sorted(pair, key=lambda touch: touch.is_store)
        a, b = other.footprint, store.footprint
        in_gm = a.access.span.space is GM
        may_overlap = other.is_store and (not in_gm or other.task.step is store.task.step)
        is_own_total = a.access.name == TOTAL and other.task is store.task
        if not store.is_store or cannot_meet(a, b) or may_overlap or is_own_total:
            continue
        order = None if other.is_store else store.place - other.place
        condition = _is_harmless(a, b, order, geometry)
        if in_gm or not geometry.guesses.when_aligned(condition):
            has_no_lanes = [each.count <= 0 for each in (a, b) if not geometry.guesses.always(each.count > 0)]
            condition = ops.any_of(condition, geometry.are_apart(a, b), *has_no_lanes)
        if condition is False or not (in_gm or geometry.guesses.sample(condition).any()):
            raise Refusal(
                "it overwrites what is still to be read", store.task.step.statement, other.task.step.statement
            )
        guard.require(condition)


def _is_harmless(load: Footprint, store: Footprint, stages_later: int | None, geometry: Geometry) -> Scalar:
    """A way for the two to share memory: each row has its own, and in a row no lane is stored before it is loaded."""
    conditions = []
    while load.axes and store.axes:
        rows = geometry.own_rows(load, store)
        if rows is None or not geometry.guesses.may_be_zero(rows[0]):
            return False
        conditions.append(geometry.keep_own_rows(load, store))
        load, store = load.first_row(), store.first_row()
    if stages_later is None or stages_later <= 0:
        conditions.append(
            ops.or_(geometry.are_apart(load, store), stages_later == 0 and geometry.coincide(load, store))
        )
    return ops.all_of(*conditions)

"""Makes one nest, with its guard, of a run of raised statements."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Container, Sequence
from typing import NamedTuple

from ....ir import ops
from ....ir.expr import Expr, Scalar
from ....ir.memory import GM
from ....ir.nests import SPILLS, Unchecked
from ....ir.statements import Assign, Body
from ..analysis.polynomials import depends_on, variables
from .footprints import Footprint, Geometry
from .forwarding import Forwarder
from .guards import Guard, Refusal, for_all
from .overlaps import cannot_meet
from .probes import probed
from .schedule import Schedule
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
    steps, guard = run.steps, Guard(geometry.guesses)
    definitions: dict[Expr, Step] = {step.result: step for step in steps if step.result is not None}
    geometry.data = set(definitions)
    _require_known_shapes(steps, definitions)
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
    for term in (*run.terms, *_bounds(steps, stored, geometry)):
        if (condition := forwarder.condition(term)) is False:
            raise Refusal("it is certain to fault", term.statement)
        guard.require(condition, for_dataflow=term.for_dataflow)
    for task in forwarder.tasks:
        if task.src:  # it is loaded even if the step that reads it has no lanes
            guard.require(*geometry.in_bounds(Footprint(task.src, 1, task.axes)))

    schedule = Schedule(forwarder, [*stores, *[value for _, value in assigned]], geometry, guard)
    _keep_stores_out_of_the_way(schedule, geometry, guard)
    terms = list({part: None for term in guard.terms for part in for_all(term, geometry)})
    if any(term is False for term in terms):
        raise Refusal("its operands can never be shown to be safe", steps[-1].statement)
    probe, conditions = probed(terms, forwarder, geometry)
    return NestPlan(
        probe,
        conditions,
        [Unchecked([*schedule.body(), Assign(tuple(assigned))])],  # type: ignore[arg-type]
        [part for term, matters in guard.terms.items() if matters for part in for_all(term, geometry)],
        [step.read[source] for step, source in forwarder.readers],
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
            terms += [Term(condition, step.axes, step.statement) for condition in conditions]
    return terms


def _keep_stores_out_of_the_way(schedule: Schedule, geometry: Geometry, guard: Guard) -> None:
    """Every load must see the memory as it was before the nest. Stores in local memory that overlap hold the same
    bytes, but two instructions' stores in GM must not overlap."""
    accesses = [found for found in schedule.footprints() if found[2].access.span.space is not SPILLS]
    for first, second in itertools.combinations(accesses, 2):
        (place, task, a, is_written), (store_place, store, b, _) = sorted((first, second), key=lambda found: found[3])
        in_gm = a.access.span.space is GM
        if not (first[3] or second[3]) or cannot_meet(a, b) or (is_written and (not in_gm or task.step is store.step)):
            continue
        common = min(len(a.axes), len(b.axes))
        first_row = {axis.index: 0 for axis in a.axes[:common]}
        x, y = (f._replace(access=f.access.at(ops.substitute(f.access.span.address, first_row))) for f in (a, b))
        x, y = x.inside(common), y.inside(common)
        in_turn = not is_written and place < store_place
        if not in_turn:
            in_turn = ops.or_(
                geometry.are_apart(x, y), not is_written and place == store_place and geometry.coincide(x, y)
            )
        rows = [geometry.keep_own_rows(a.inside(level), b.inside(level)) for level in range(common)]
        is_plausible = not (in_gm and rows) or a.access.dtype.bits == b.access.dtype.bits
        condition = ops.all_of(is_plausible, in_turn, *rows)
        if in_gm or not geometry.guesses.when_aligned(condition):
            condition = ops.any_of(condition, bool(rows) and geometry.are_apart(a, b))
            condition = ops.any_of(
                condition, *[f.count <= 0 for f in (a, b) if not geometry.guesses.always(f.count > 0)]
            )
        if condition is False or not (in_gm or geometry.guesses.sample(condition).any()):
            raise Refusal("it overwrites what is still to be read", store.step.statement, task.step.statement)
        guard.require(condition)

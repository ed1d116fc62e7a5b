"""The part of a guard that takes code: terms that depend on indices in memory, or must be tested row by row."""

from __future__ import annotations

from collections.abc import Sequence

from ....ir import ops
from ....ir.dtypes import bool_
from ....ir.expr import Expr, Scalar, Var
from ....ir.nests import Unchecked
from ....ir.statements import Assign, Body, If
from ..analysis.polynomials import depends_on, variables
from .footprints import Axes, Geometry
from .forwarding import Forwarder, Task
from .guards import Guard, Refusal, conjunction, indices_in
from .schedule import Schedule


def probed(terms: Sequence[Scalar], forwarder: Forwarder, geometry: Geometry) -> tuple[Body, list[Scalar]]:
    """A probe, and the conditions to test after it. Data is read only when its loads are known to be in bounds."""
    producers: dict[Expr, Task] = {task.result: task for task in forwarder.tasks if task.result is not None}
    plain: list[Scalar] = []
    groups: dict[tuple[bool, Axes], list[Expr]] = {}
    for term in terms:
        needed = [task for result, task in producers.items() if result in variables(term)]
        for task in needed:
            is_computed = task.reduction and task.step not in forwarder.probes
            if is_computed or len(_schedule([task], forwarder, geometry).tasks) > 1:
                raise Refusal("a check depends on one of its results", None, task.step.statement)
        if needed or depends_on(term, geometry.axes):
            groups.setdefault((bool(needed), _axes_of(term, needed, geometry)), []).append(term)
        else:
            plain.append(term)
    probe: Body = []
    for (_, axes), group in sorted(groups.items(), key=lambda item: item[0][0]):
        schedule, passed = _schedule(group, forwarder, geometry), Var("passed", bool_, varies=True)
        results = [(task.result, task.result) for task in schedule.tasks if task.result is not None and task.reduction]
        if axes or len(results) < len(schedule.tasks):
            so_far = Var("so_far", bool_, varies=True)
            loops = schedule.body(0, [Assign(((so_far, ops.all_of(so_far, *group)),))], axes)
            test: Body = [Unchecked([Assign(((so_far, True),)), *loops, Assign(((passed, so_far), *results))])]
        else:  # the data does not depend on the terms, and so may be the same as last time
            test = [Unchecked([*schedule.body(), Assign(tuple(results))]), Assign(((passed, ops.all_of(*group)),))]
        probe.append(If(conjunction(plain), test, [Assign(((passed, False),))]))
        plain = [passed]
    return probe, plain


def _schedule(wanted: Sequence[Expr | Task], forwarder: Forwarder, geometry: Geometry) -> Schedule:
    return Schedule(forwarder, wanted, geometry, Guard(geometry.guesses))


def _axes_of(term: Expr, needed: Sequence[Task], geometry: Geometry) -> Axes:
    """Those of the loads that it needs come first."""
    axes = max([task.axes for task in needed if task.src], key=len, default=())
    known = {axis.index for axis in axes}
    return *axes, *[geometry.axes[index] for index in indices_in(term, geometry) if index not in known]

"""Finds runs of instructions that are worth one loop. `group` decides whether they may share it."""

from __future__ import annotations

from ...ir import ops
from ...ir.expr import Expr, Scalar, postorder
from ...ir.program import Program
from ...ir.statements import Body, Check, Discard, Fused, If, Primitive, Statement, parts, rewrite, walk
from .explanation import Report
from .flattening import flattened
from .group import Group, Refusal, obstacle
from .guesses import only_when_ragged, usually_equal
from .liveness import Liveness

_MAX_RUN = 2048
_FEW_LANES = 4


def fuse(body: Body, program: Program, liveness: Liveness, report: Report) -> Body:
    if liveness.condition is True:  # otherwise the staged path must stay as traced
        body = [statement for statement in body if not liveness.is_dead_filler(statement)]
    fused: Body = []
    start = 0
    while start < len(body):
        first = body[start]
        if isinstance(first, Primitive) and not liveness.is_dead_filler(first):
            loop = _longest_loop(body[start : start + _MAX_RUN], program, liveness, report)
            fused.append(loop or first)
            start += len(loop.staged) if loop else 1
        else:
            fused.append(rewrite(first, lambda inner: fuse(inner, program, liveness, report)))
            start += 1
    return fused


def _longest_loop(run: Body, program: Program, liveness: Liveness, report: Report) -> Fused | None:
    first = run[0]
    assert isinstance(first, Primitive)
    if reason := obstacle(flattened(first)[0]):
        report.alone(first, reason)
        return None
    end = Refusal("nothing else follows it in the same loop or branch")
    while True:
        group = Group(program)
        group.assume(liveness.condition)
        try:
            length = _grow(group, run, liveness)
            if length == len(run) and _is_worth_a_loop(group):
                loop, kept = group.finish(run, lambda region: liveness.is_read_after(run[-1], region))  # noqa: B023
                if loop.guard is False:
                    raise Refusal("it is certain to fault", group.members[-1])
                report.fused(loop, group.members, kept, end.reason, end.statement)
                return loop
            if not _is_worth_a_loop(group):
                report.alone(first, end.reason, end.statement)
                return None
        except Refusal as refusal:
            end = refusal
            length = next(
                place
                for place, statement in enumerate(run)
                if end.statement and statement.number == end.statement.number
            )
        run = run[:length]
        if not run:
            report.alone(first, end.reason)
            return None


def _is_worth_a_loop(group: Group) -> bool:
    """One instruction is, if it has so few lanes that calling it would cost more than running it."""
    return len(group.members) > 1 or any(ops.lift(member.shape[0]).high <= _FEW_LANES for member in group.members)


def _grow(group: Group, run: Body, liveness: Liveness) -> int:
    """Adds the whole run to the group, and returns the length up to its last member."""
    length = 0
    for place, statement in enumerate(run):
        try:
            if not liveness.is_dead_filler(statement) and _admit(group, statement):
                length = place + 1
        except Refusal as refusal:
            raise Refusal(refusal.reason, statement) from None
    return length


def _admit(group: Group, statement: Statement) -> bool:
    """Whether the statement becomes part of the loop. If not, the guard makes sure that it has nothing to do."""
    if group.reductions:
        results = {result for _, result, _ in group.reductions}
        if any(expr in results for expr in postorder(part for inner in walk([statement]) for part in parts(inner))):
            raise Refusal("it needs the reduction's result")
    if isinstance(statement, Check):
        group.assume(statement.condition)
    elif isinstance(statement, If):
        is_simple = all(isinstance(inner, Check | Primitive) and inner.result is None for inner in statement.then)
        if statement.otherwise or not is_simple or not only_when_ragged(statement.condition):
            raise Refusal("it is a run-time branch")
        group.assume(ops.not_(statement.condition))
    elif isinstance(statement, Primitive):
        row, is_contiguous = flattened(statement)
        reason = obstacle(row)
        if not reason and (not group.members or usually_equal(row.shape[0], group.members[0].shape[0])):
            group.assume(is_contiguous)
            group.add(row)
            return True
        has_lanes: Scalar = statement.shape[-1] > 0
        if statement.result is not None or not isinstance(has_lanes, Expr) or not only_when_ragged(has_lanes):
            raise Refusal(reason or "it has a different count")
        group.assume(ops.not_(has_lanes))
    elif not isinstance(statement, Discard):
        raise Refusal(
            "it is a run-time loop or jump"
            if statement.bodies or not statement.site.instruction
            else "it is scalar code"
        )
    return False

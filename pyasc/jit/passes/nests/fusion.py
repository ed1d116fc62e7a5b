"""Cuts each body into runs, and makes a nest of each.

What a nest must store depends on what is read after it, and that depends on what later nests forward. So nests are
planned as part of the liveness analysis, from the end backwards. A run that cannot be one nest is cut, and tried again.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from ....errors import Frame
from ....ir import ops
from ....ir.expr import Expr, postorder
from ....ir.memory import GM, Space
from ....ir.nests import Nest
from ....ir.program import Program
from ....ir.statements import Body, Check, Discard, If, Loop, Primitive, Statement, altered, parts, rewrite, walk
from ..analysis.assumptions import Assumptions
from ..analysis.guesses import Guesses
from ..analysis.liveness import Live, Liveness, is_read, with_reads
from ..analysis.regions import Region, buffer_of, region_of, touched_by
from ..explanation import Report
from .footprints import Footprint, Geometry
from .guards import Refusal, conjunction
from .planning import NestPlan, plan_nest
from .raising import TILE_LOOP, raise_statement
from .steps import Raised, Step

_MAX_STEPS, _MAX_COPIES = 200, 24
_FEW_LANES = 4


@dataclass(eq=False)
class _Run:
    """`reason` says why its first instruction is not in the run before. One that is not `fusible` has one statement."""

    statements: Body
    reason: str | None = None
    fusible: bool = True
    plans: dict[tuple[Step, ...], NestPlan] = field(default_factory=dict)
    stored: tuple[Step, ...] | None = None  # the latest choice, if it is a nest


def fuse(body: Body, program: Program, guesses: Guesses, report: Report) -> Body:
    fusion = _Fusion(body, program, guesses)
    fusion.before_body(body, {})
    return fusion.rebuilt(body, report)


def _has_work(statement: Statement) -> bool:
    return any(isinstance(inner, Primitive) for inner in walk([statement]))


def _work_among(steps: list[Step]) -> list[Step]:
    return [s for s in steps if isinstance(s.statement, Primitive) and not getattr(s.statement, "filler", False)]


def _place_of(statement: Statement, body: Body) -> int:
    """Of the statement that holds it. One that joins two arms is known only by its number."""
    found = [
        (inner is not statement, place)
        for place, top in enumerate(body)
        for inner in walk([top])
        if inner.number == statement.number
    ]
    return min(found)[1]


class _Fusion(Liveness):
    def __init__(self, body: Body, program: Program, guesses: Guesses) -> None:
        super().__init__(program.options.strict, Assumptions(program, guesses), guesses)
        self._geometry = Geometry(program, guesses)
        self._runs: dict[int, list[_Run]] = {}
        self._raised: dict[Statement, Raised] = {}
        statements = list(walk(body))
        self._starts = {
            guesses.sample(access.span.address).tobytes()
            for statement in statements
            if isinstance(statement, Primitive)
            for access, _, written in statement.operands()
            if written and access.span.space is not GM
        }
        self._users: dict[tuple[Space, tuple[Frame, ...]], set[int]] = {}  # of a temporary space, in each call
        for statement in statements:
            for space in (operand.access.span.space for operand in touched_by(statement)):
                if space.temporary:
                    self._users.setdefault((space, statement.site.frames), set()).add(statement.number)
        self._last_uses: dict[Expr, int] = {}  # by the statements' numbers, which are in the order of the trace
        for statement in sorted(statements, key=lambda statement: -statement.number):
            self._last_uses.update(dict.fromkeys(postorder(parts(statement), self._last_uses), statement.number))

    # Runs

    def _partition(self, body: Body) -> list[_Run]:
        runs, steps, copies, has_stored = [_Run([])], 0, 0, False
        for statement in body:
            try:
                raised = self._raised[statement] = raise_statement(statement, self._geometry)
            except Refusal as refusal:
                runs += [_Run([statement], self._because(refusal, statement), fusible=False), _Run([])]
                steps, copies, has_stored = 0, 0, False
                continue
            loads = [step for step in raised.steps if step.is_copy and step.sources[0].span.space is GM]
            stores = [step for step in raised.steps if step.dst and step.dst.span.space is GM]
            steps, copies = steps + len(raised.steps), copies + len(loads + stores)
            if (loads and has_stored) or steps > _MAX_STEPS or copies > _MAX_COPIES:
                reason = "it reads GM after GM was written" if loads and has_stored else "the nest before it is full"
                runs[-1:] = self._cut(runs[-1], len(runs[-1].statements), reason)
                steps, copies, has_stored = len(raised.steps), len(loads + stores), False
            runs[-1].statements.append(statement)
            has_stored |= bool(stores)
        return runs

    def _because(self, refusal: Refusal, statement: Statement) -> str:
        culprit = refusal.statement or refusal.earlier
        return (
            refusal.reason
            if not culprit or culprit.site is statement.site or not culprit.site.frames
            else Report.about(culprit, refusal.reason)
        )

    def _cut(self, run: _Run, place: int, reason: str | None) -> list[_Run]:
        """Checks and allocations stay with the instruction after them."""
        while place and isinstance(run.statements[place - 1], Check | Discard):
            place -= 1
        return [_Run(run.statements[:place], run.reason), _Run(run.statements[place:], reason)]

    def _after_refusal(self, run: _Run, refusal: Refusal) -> list[_Run]:
        places = [_place_of(blamed, run.statements) for blamed in (refusal.earlier, refusal.statement) if blamed]
        place, statements = min(places), run.statements
        is_between = max(places) > place or refusal.statement is None
        if is_between and any(map(_has_work, statements[place + 1 :])):
            return self._cut(run, place + 1, self._because(refusal, statements[max(places)]))
        reason = self._because(refusal, statements[place])
        return [
            _Run(statements[:place], run.reason),
            _Run([statements[place]], reason, False),
            _Run(statements[place + 1 :]),
        ]

    # Liveness

    def before_body(self, body: Body, live: Live) -> Live:
        if id(body) not in self._runs:
            self._runs[id(body)] = self._partition(body)
        runs = self._runs[id(body)]
        place = len(runs)
        while place:
            run = runs[place - 1]
            try:
                if pieces := self._trimmed(run):
                    runs[place - 1 : place], place = pieces, place - 1 + len(pieces)
                else:
                    live, place = self._before_run(run, live), place - 1
            except Refusal as refusal:
                pieces = self._after_refusal(run, refusal)
                runs[place - 1 : place], place = pieces, place - 1 + len(pieces)
        return live

    def _trimmed(self, run: _Run) -> list[_Run]:
        """Scalar code at either end of a run is better left out."""
        work = [place for place, statement in enumerate(run.statements) if _has_work(statement)]
        if run.fusible and work:
            if work[-1] + 1 < len(run.statements):
                return [_Run(run.statements[: work[-1] + 1], run.reason), _Run(run.statements[work[-1] + 1 :])]
            before, rest = self._cut(run, work[0], run.reason)
            if before.statements:
                return [before, rest]
        return []

    def _before_run(self, run: _Run, live: Live) -> Live:
        raised = [self._raised[statement] for statement in run.statements] if run.fusible else []
        steps = [step for each in raised for step in each.steps]
        if not self._is_worth_a_nest(run, steps):
            return self._as_staged(run, live)
        surviving, stored, numbers = live, [], {statement.number for statement in walk(run.statements)}
        for statement, each in zip(reversed(run.statements), reversed(raised), strict=True):
            stored += [step for step in reversed(each.steps) if self._is_needed(step, surviving, numbers)]
            surviving = self.surviving(statement, surviving)
        run.stored = tuple(reversed(stored))
        drops_nothing = all(step in stored for step in _work_among(steps))
        for step in run.stored:
            is_copy_in = step.is_copy and step.sources[0].span.space is GM and step.statement in run.statements
            if is_copy_in and (drops_nothing or not step.axes):  # it is better made lazily
                raise Refusal("the tile that it copies in is read later too", step.statement)
        if run.stored not in run.plans:
            end = max(numbers)
            results = [step for step in steps if self._last_uses.get(step.statement.result, -1) > end]  # type: ignore[arg-type]
            for step in results:
                if step.result is not step.statement.result:
                    raise Refusal("its result is used after its loop", step.statement)
            whole = Raised(steps, [term for each in raised for term in each.terms])
            with self.guesses.narrowing():
                run.plans[run.stored] = plan_nest(whole, run.stored, results, self._geometry, self._starts)
        plan = run.plans[run.stored]
        if self.strict and not any(step.tables for step in steps) and self.assumptions.assume_all(plan.dataflow):
            self._geometry.data = {step.result for step in steps if step.result is not None}
            return with_reads(
                surviving, [self._region(read) for read in plan.exposed if read.access.span.space is not GM]
            )
        staged = Liveness(self.strict, self.assumptions, self.guesses)
        return staged.before_body(run.statements, live)

    def _as_staged(self, run: _Run, live: Live) -> Live:
        run.stored = None
        for statement in reversed(run.statements):
            live = self.before(statement, live)
        return live

    def _is_worth_a_nest(self, run: _Run, steps: list[Step]) -> bool:
        """One instruction is, if it is in a loop, gathers, or has so few lanes that a call would cost more."""
        work = _work_among(steps)
        return (
            len(work) > 1
            or any(isinstance(statement, Loop) for statement in run.statements if work)
            or any(step.tables or (not step.axes and ops.lift(step.count).high <= _FEW_LANES) for step in work)
        )

    def _is_needed(self, step: Step, live: Live, numbers: set[int]) -> bool:
        """`numbers` are those of the statements in its run."""
        if step.dst is None or step.value is None:
            return False
        if step.dst.span.space.temporary and self._users[step.dst.span.space, step.statement.site.frames] <= numbers:
            return False
        return step.dst.span.space is GM or is_read(self._region(step.written), live)

    def _region(self, footprint: Footprint) -> Region:
        if not footprint.axes:
            return region_of(footprint.access, (footprint.count,), in_bounds=True)
        start, nbytes = self._geometry.hull(footprint)
        buffer = buffer_of(footprint.access.span)
        return Region(buffer.space, ((8 * start, 8 * (start + nbytes)), *buffer.known), buffer.zones)

    # The result

    def rebuilt(self, body: Body, report: Report) -> Body:
        result: Body = []
        assumed = self.assumptions.condition
        for run in self._runs[id(body)]:
            if run.stored is not None:
                plan = run.plans[run.stored]
                guard = conjunction([assumed, *plan.conditions])
                result.append(Nest(plan.probe, guard, plan.body, run.statements))
                report.nest(result[-1], run.reason, [step.statement for step in run.stored])
                continue
            for statement in run.statements:
                if statement not in self.dead_fillers:
                    if run.reason != TILE_LOOP:
                        report.staged(statement, run.reason, run.fusible)
                    result.append(rewrite(statement, lambda inner: self.rebuilt(inner, report)))
                elif assumed is not True:  # if it fails, all must run as traced
                    result.append(altered(If(ops.not_(assumed), [statement], []), number=statement.number))
        return result

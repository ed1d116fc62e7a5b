"""Records statements, and run-time control flow around them. It knows nothing of Python's syntax."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from types import MethodType
from typing import Any, TypeVar

import numpy as np

from ...errors import CompileError
from ...ir import ops
from ...ir.dtypes import DType, int64
from ...ir.expr import Scalar, Var
from ...ir.signature import Options
from ...ir.statements import Assign, Block, Body, Check, If, Label, Leave, Loop, Site, Statement
from ...language.builder import UNSET, Builder, Mutable, PathEnded as PathEnded, literal, require
from ...language.tensors import Tensor
from .aliases import Path
from .heap import UNBOUND, Heap, Location, Mark
from .merging import Choice, Leaf, Mismatch, bind, leaves, thaw, unify

R = TypeVar("R")
MAX_STATEMENTS, MAX_STEPS = 100_000, 400_000
# A step is a Python statement. Other work counts roughly by its time, so that the limit bounds the time of a trace.
ITEM_STEPS, CALL_STEPS, _MERGE_STEPS, _BRANCH_STEPS = 0.25, 2, 0.25, 8
_MAX_LOOP_ATTEMPTS, _MAX_NEW_OPTIONS = 16, 64
_RESULT = Location(None, "result")


class LimitError(CompileError):
    """The kernel is too big or too deep. No other way of tracing it is tried."""


class Restart(BaseException):
    """The kernel needs a feature that this trace did not assume."""


@dataclass
class Edge:
    """One path into a meeting point. It can reach the objects born in the epochs from `first` to `last`."""

    changes: dict[Location, Any]
    condition: Scalar
    first: int
    last: int
    assign: Assign = field(default_factory=lambda: Assign(()))

    def read(self, location: Location) -> Any:
        return self.changes[location] if location in self.changes else location.read()


@dataclass(eq=False)
class Exit:
    """The end of a function, a loop or an iteration, which `Flow.leave` jumps to."""

    mark: Mark
    body: Body
    depth: int
    edges: list[Edge] = field(default_factory=list)
    label: Label = field(default_factory=Label)
    forgotten: Collection[Location] = ()


class _Left(BaseException):
    """A jump on which nothing depends at run time."""

    def __init__(self, exit_: Exit, value: Any) -> None:
        self.exit, self.value = exit_, value


class Flow(Builder):
    def __init__(self, options: Options, features: set[str]) -> None:
        self.heap = Heap()
        self.body: Body = []
        self.unbound_reads = 0
        self.widens_numpy_scalars = False
        self._features = features
        self._conditions: list[Scalar] = []
        self._exits: list[Exit] = []
        self._postponed: list[list[CompileError]] = []  # the errors of each loop being attempted
        self._emitted, self._spent = 0, 0.0
        super().__init__(options)
        self.heap.created(self.registers)

    def has(self, feature: str) -> bool:
        return feature in self._features

    def needs(self, feature: str) -> None:
        if feature not in self._features:
            self._features.add(feature)
            raise Restart

    def created(self, instance: Mutable) -> None:
        self.heap.created(instance)

    def changing(self, instance: Any, name: str | None) -> None:
        for feature in sorted(self.heap.bets(instance)):
            self.needs(feature)
        self.heap.changing(instance, name)

    def widening(self, *values: Any) -> None:
        """Told of what may become a run-time scalar, and so has 64 bits whatever its NumPy type."""
        if any(isinstance(value, np.generic) and not isinstance(value, np.int64 | np.float64) for value in values):
            self.widens_numpy_scalars = True

    def spend(self, steps: float = 1) -> None:
        self._spent += steps
        if self._spent > MAX_STEPS:
            raise LimitError(f"this kernel unrolls to more than {MAX_STEPS} statements: loop over range(...) instead")

    def emit(self, statement: Statement, result: DType | None = None) -> Scalar:
        self._emitted += 1
        if self._emitted > MAX_STATEMENTS:
            raise LimitError(f"this kernel unrolls to more than {MAX_STATEMENTS} operations: use a loop over range()")
        statement.site = self.site or Site(self.frames())
        if result is not None:
            statement.result = Var("v", result, varies=bool(self._postponed))
        self.body.append(statement)
        if isinstance(statement, Check) and statement.condition is False and not statement.lenient:
            raise PathEnded
        return statement.result

    @property
    def is_conditional(self) -> bool:
        return bool(self._conditions or self._postponed or any(exit_.edges for exit_ in self._exits))

    @contextmanager
    def _into(self, body: Body, condition: Scalar) -> Iterator[None]:
        outer, self.body = self.body, body
        self._conditions.append(condition)
        self.heap.fork()
        try:
            yield
        finally:
            self.body = outer
            self._conditions.pop()

    # Where paths meet

    def _edge(self, mark: Mark, value: Any, depth: int, first: int = 0, previous: Edge | None = None) -> Edge:
        """The `previous` edge from the same mark spares going through the journal up to there again."""
        changed = self.heap.changed(mark, previous.last if previous else 0)
        locations = [
            location
            for location in (*(previous.changes if previous else ()), *changed)
            if location is not _RESULT and getattr(location.holder, "finished", None) is not True
        ]
        changes = {**{location: location.read() for location in locations}, _RESULT: value}
        self.spend(_MERGE_STEPS * sum(len(part) if type(part) is tuple else 1 for part in changes.values()))
        return Edge(changes, ops.all_of(*self._conditions[depth:]), first, self.heap.epoch)

    def _add_edge(self, exit_: Exit, value: Any) -> Assign:
        exit_.edges.append(
            self._edge(exit_.mark, value, exit_.depth, previous=exit_.edges[-1] if exit_.edges else None)
        )
        return exit_.edges[-1].assign

    def to_merge(self, location: Location, values: list[Any]) -> list[Any]:
        """The values of one location on several paths, as they are merged. A dialect may give them types."""
        return values

    def _fresh(self, variables: set[Var], name: str | None, in_loop: bool) -> Leaf:
        def leaf(values: Sequence[Any]) -> Scalar:
            known = [ops.lift(value) for value in values if value is not UNSET]
            dtype = ops.common_type(*[value for value in values if value is not UNSET])
            is_bounded = not in_loop and len(known) == len(values) and dtype.kind != "f"
            bounds = (min(value.low for value in known), max(value.high for value in known)) if is_bounded else None
            variable = Var((name or "item").lstrip("_"), dtype, bounds, in_loop or bool(self._postponed))
            variables.add(variable)
            return variable

        return leaf

    def _meet(self, mark: Mark, edges: list[Edge], by_select: bool, forgotten: Collection[Location] = ()) -> Any:
        """Continues from the state at `mark` with the edges' changes merged: by `select`, if no statement lies
        between, and otherwise by assigning variables on each edge."""
        if not edges:
            raise PathEnded
        locations = [
            location
            for location in dict.fromkeys(location for edge in edges for location in edge.changes)
            if location not in forgotten and getattr(location.holder, "finished", None) is not True
        ]
        paths = {id(edge): Path(self.heap, mark.epoch, edge.read, locations, self.has) for edge in edges}
        merged = {}
        for location in locations:
            birth = self.heap.birth(location.holder)
            reaching = [edge for edge in edges if birth <= mark.epoch or edge.first <= birth <= edge.last]
            values = [edge.read(location) for edge in reaching]
            if all(value is values[0] for value in values):
                merged.update({location: values[0]} if values else {})
                continue
            frozen = self.to_merge(location, [paths[id(edge)].frozen(location) for edge in reaching])
            parts = [part for value in frozen for part in leaves(value)]
            self.spend(_MERGE_STEPS * len(parts))
            self.widening(*parts)
            variables: set[Var] = set()
            leaf = _selecting(reaching) if by_select else self._fresh(variables, location.name, False)
            template = unify(frozen, leaf)
            for value, edge in zip(frozen, reaching if variables else (), strict=False):
                pairs: list[tuple[Var, Scalar]] = []
                bind(template, value, variables, pairs)
                edge.assign.pairs += tuple(pairs)
            merged[location] = thaw(template, self.heap)
        result = merged.pop(_RESULT)
        for location, value in merged.items():
            self.heap.write(location, value)
        return result

    # Branches

    def branch(self, condition: Scalar, then: Callable[[], R], otherwise: Callable[[], R]) -> R:
        if not ops.is_plain(condition):
            opposite = ops.not_(condition)
            condition = next(
                (known is condition for known in self._conditions if known is condition or known is opposite), condition
            )
        if ops.is_plain(condition):
            return then() if condition else otherwise()
        self.spend(_BRANCH_STEPS)
        mark, depth = self.heap.mark(), len(self._conditions)
        arms: list[tuple[Scalar, Body]] = [(condition, []), (ops.not_(condition), [])]
        edges, ends = [], []
        for (holds, body), run in zip(arms, (then, otherwise), strict=True):
            with self._into(body, holds):
                first = self.heap.epoch
                try:
                    edges.append(self._edge(mark, run(), depth, first))
                    ends.append(body)
                except PathEnded:
                    pass
                except CompileError as error:
                    # The first attempt at a loop knows only its first iteration, where this arm may never run.
                    if not self._postponed or isinstance(error, LimitError):
                        raise
                    self._postponed[-1].append(self.locate(error))
                    with suppress(PathEnded):
                        require(False, "assertion", literal(error.message))
                finally:
                    self.heap.undo(mark)
        only_checks = all(isinstance(statement, Check) for _, body in arms for statement in body)
        if only_checks:
            for holds, body in arms:
                for check in body:
                    assert isinstance(check, Check)
                    check.condition = ops.or_(ops.not_(holds), check.condition)
                    self.body.append(check)
        else:
            self.body.append(If(condition, arms[0][1], arms[1][1]))
            self.body[-1].site = Site(self.frames())
            for edge, body in zip(edges, ends, strict=True):
                body.append(edge.assign)
        return self._meet(mark, edges, only_checks)  # type: ignore[no-any-return]

    def locate(self, error: CompileError) -> CompileError:
        error.frames = error.frames or self.frames()
        return error

    def among(self, tag: Scalar, options: Sequence[Any], use: Callable[[Any], R], first: int = 0) -> R:
        """`use` of option number `tag`."""
        if len(options) == 1:
            return use(options[0])
        middle = len(options) // 2
        return self.branch(
            tag < first + middle,
            lambda: self.among(tag, options[:middle], use, first),
            lambda: self.among(tag, options[middle:], use, first + middle),
        )

    def split(self, value: Any, use: Callable[[Any], R]) -> R:
        """`use(value)`, once for each option of a `Choice`. That None, or a tensor that points nowhere yet, will not
        do is only a fault if it is chosen."""
        if not isinstance(value, Choice):
            return use(value)

        def attempt(option: Any) -> R:
            subject = option.__self__ if isinstance(option, MethodType) else option
            if option is not None and not (isinstance(subject, Tensor) and subject.dtype is UNSET):
                return use(option)
            postponed = self._postponed[-1] if self._postponed else []
            earlier = len(postponed)
            try:
                return use(option)
            except (CompileError, AttributeError, TypeError) as error:
                require(
                    False,
                    "assertion",
                    f"a value is {'None' if option is None else 'not set'} here: "
                    f"{literal(getattr(error, 'message', error))}",
                )
                raise
            finally:
                del postponed[earlier:]

        return self.among(value.tag, value.options, attempt)

    def bound(self, value: Any, name: str) -> Any:
        """The value of a name or attribute that some paths may not have set."""
        if not isinstance(value, Choice) or not any(option is UNBOUND for option in value.options):
            return value
        self.unbound_reads += 1
        place = [option is UNBOUND for option in value.options].index(True)
        require(value.tag != place, "assertion", f"'{name}' is used, but was not set on the path that led here")
        options = value.options[:place] + value.options[place + 1 :]
        return options[0] if len(options) == 1 else Choice(value.tag - (value.tag > place), options)

    # Jumps

    def leave(self, exit_: Exit, value: Any = None) -> None:
        if self.body is exit_.body:
            raise _Left(exit_, value)
        self.body += [self._add_edge(exit_, value), Leave(exit_.label)]
        raise PathEnded

    def scope(self, run: Callable[[Exit], Any], finish: Callable[[], None] | None = None) -> Any:
        """The result of `run`, or the value with which it leaves. `finish` is called before paths are merged."""
        exit_, start = Exit(self.heap.mark(), self.body, len(self._conditions)), len(self.body)
        self._exits.append(exit_)
        try:
            value = run(exit_)
        except _Left as left:
            if left.exit is not exit_:
                if not exit_.edges:
                    raise
                value = self._leave_through(left)
            else:
                value = left.value
        except PathEnded:
            value = _NEVER
        finally:
            self._exits.pop()
        if finish:
            finish()
        if not exit_.edges:
            if value is _NEVER:
                raise PathEnded
            return value
        if value is not _NEVER:
            self.body.append(self._add_edge(exit_, value))
        self.heap.undo(exit_.mark)
        body, self.body[start:] = self.body[start:], []
        is_pure = _only_jumps(body, exit_.label)
        if not is_pure:
            self.body.append(Block(exit_.label, body))
        return self._meet(exit_.mark, exit_.edges, is_pure, exit_.forgotten)

    def _leave_through(self, left: _Left) -> Any:
        """A jump past a scope that other paths end in is a run-time jump after all."""
        self.body += [self._add_edge(left.exit, left.value), Leave(left.exit.label)]
        return _NEVER

    # Loops

    def loop(
        self, trips: Scalar | None, exit_: Exit, iteration: Callable[[Var], None], temporaries: Collection[Location]
    ) -> None:
        """Traces an iteration again and again, until it changes nothing that is not carried in a variable.

        The `temporaries` are read only inside the loop: they need no carrying if each iteration sets them first.
        """
        entry = self.heap.mark()
        edge_counts = [len(outer.edges) for outer in self._exits]
        samples: dict[Location, list[Any]] = {}
        temporaries = {location for location in temporaries if location.read() is UNBOUND}
        declared = self.declared

        def start_over() -> None:
            self.heap.undo(entry)
            self.declared = declared
            for outer, count in zip(self._exits, edge_counts, strict=True):
                del outer.edges[count:]

        try:
            for attempt in itertools.count(1):
                unbound_reads = self.unbound_reads
                statements, unsettled, errors = self._attempt(trips, iteration, entry, samples, temporaries)
                if temporaries and (errors or self.unbound_reads > unbound_reads):
                    temporaries = set()
                elif not unsettled:
                    break
                elif hopeless := [
                    location
                    for location in unsettled
                    if attempt >= _MAX_LOOP_ATTEMPTS or self._diverges(samples[location], entry)
                ]:
                    raise CompileError(
                        f"{hopeless[0]} is a different object in every iteration of this run-time "
                        "loop: create it before the loop, or unroll the loop with pyasc.static_range"
                    )
                start_over()
            if errors:
                raise errors[0]
        except CompileError:
            start_over()
            raise
        exit_.forgotten = temporaries
        self.body += statements
        if trips is None:
            raise PathEnded

    def _diverges(self, seen: Sequence[Any], entry: Mark) -> bool:
        """Whether iterations keep adding objects that cannot be merged."""
        before, after = leaves(seen[-2]), leaves(seen[-1])
        return len(seen) > 3 and (
            len(after) - len(before) > _MAX_NEW_OPTIONS or any(self.heap.birth(leaf) > entry.epoch for leaf in after)
        )

    def _attempt(
        self,
        trips: Scalar | None,
        iteration: Callable[[Var], None],
        entry: Mark,
        samples: dict[Location, list[Any]],
        temporaries: Collection[Location],
    ) -> tuple[Body, list[Location], list[CompileError]]:
        """Traces the loop with the values seen so far at its head, adding to `samples` those that did not fit."""
        self.spend(_BRANCH_STEPS)
        self.heap.fork()
        variables: set[Var] = set()
        templates = {
            location: unify(self.to_merge(location, seen), self._fresh(variables, location.name, True))
            for location, seen in samples.items()
        }
        initial: list[tuple[Var, Scalar]] = []
        for location, template in templates.items():
            bind(template, samples[location][0], variables, initial)
            self.heap.write(location, thaw(template, self.heap))

        head = self.heap.mark()
        index = Var("i", int64, (0, 2**63 - 2 if trips is None else max(0, ops.lift(trips).high - 1)), varies=True)
        loop = Loop(index, trips, [])
        loop.site = Site(self.frames())
        self._postponed.append([])
        try:
            with self._into(loop.body, True):
                iteration(index)
            back: Edge | None = self._edge(head, None, len(self._conditions))
        except PathEnded:
            back = None
        finally:
            errors = self._postponed.pop()
        self.heap.undo(head)

        unsettled: list[Location] = []
        updates: list[tuple[Var, Scalar]] = []
        carried = [
            location
            for location in ({**templates, **back.changes} if back else ())
            if location is not _RESULT
            and location not in temporaries
            and self.heap.birth(location.holder) <= entry.epoch
        ]
        at_head, at_end = (
            Path(self.heap, entry.epoch, read, carried, self.has)
            for read in (Location.read, back.read if back else Location.read)
        )
        for location in carried:
            value, seen = at_end.frozen(location), samples.get(location) or [at_head.frozen(location)]
            try:
                bind(templates[location] if location in templates else unify(seen, _no_leaf), value, variables, updates)
            except Mismatch:
                samples[location] = [*seen, value]
                unsettled.append(location)
        loop.body.append(Assign(tuple(updates)))
        return [Assign(tuple(initial)), loop], unsettled, errors


_NEVER = object()


def _no_leaf(values: Sequence[Any]) -> Scalar:
    raise AssertionError("a single value has nothing to merge with")


def _selecting(edges: Sequence[Edge]) -> Leaf:
    def leaf(values: Sequence[Any]) -> Scalar:
        *earlier, (_, result) = [pair for pair in zip(edges, values, strict=True) if pair[1] is not UNSET]
        for edge, value in reversed(earlier):
            result = ops.select(edge.condition, value, result)
        return result

    return leaf


def _only_jumps(body: Body, label: Label) -> bool:
    return all(
        (isinstance(statement, Assign) and not statement.pairs)
        or (isinstance(statement, Leave) and statement.label is label)
        or (isinstance(statement, If) and all(_only_jumps(arm, label) for arm in statement.bodies))
        for statement in body
    )

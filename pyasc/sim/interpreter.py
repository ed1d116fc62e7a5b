"""Runs a traced `Program`, before or after its passes."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from ..ir.dtypes import bool_, float64, int64
from ..ir.evaluate import to_python
from ..ir.events import Narrowing
from ..ir.expr import Expr, Scalar, Var
from ..ir.nests import Nest, Once, Outlined, Stage, Unchecked
from ..ir.program import Program
from ..ir.statements import (
    Assign,
    Block,
    Body,
    Check,
    If,
    Label,
    Leave,
    Load,
    Loop,
    Note,
    Primitive,
    Print,
    Statement,
    Store,
    altered,
    mapped,
    parts,
)
from .checks.origins import WRAP, Origin
from .machine.core import Core
from .machine.formulas import formula


class Interpreter:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._blames: dict[Expr, int] = {}  # the variables that come from unwritten bytes, and what has an origin
        self._wraps: dict[Expr, int] = {}

    def run(self, program: Program) -> None:
        launch = self._core.launch
        for variable, word in zip(
            [program.block_index, program.block_count, *program.words],
            [self._core.index, launch.blocks, *launch.words],
            strict=True,
        ):
            self._set(variable, 0 if isinstance(word, np.ndarray) else word)
        self._body(program.body)

    def _set(self, variable: Var, value: Any, blame: int = 0) -> None:
        self._core.variables[variable] = np.asarray(value).astype(variable.dtype.dtype)[()]
        if blame:
            self._blames[variable] = blame
        else:
            self._blames.pop(variable, None)

    def _number(self, value: Scalar) -> Scalar:
        return to_python(self._core.evaluate(value), value.dtype) if isinstance(value, Expr) else value

    def _blame(self, source: Any) -> int:
        if not self._blames:
            return 0
        nodes = (node for part in parts(source) if isinstance(part, Expr) for node in formula(part).nodes)
        return max((self._blames[node] for node in nodes if node in self._blames), default=0)

    def _decide(self, statement: Statement, value: Scalar) -> Scalar:
        if blame := self._blame(value):
            self._core.monitor.decided(blame, statement.site, isinstance(statement, Loop))
        return self._number(value)

    def _body(self, body: Body) -> Label | None:
        """Returns the label of the block that is being left, if any."""
        for statement in body:
            left = None
            if isinstance(statement, Assign):
                values = [(self._core.evaluate(value), self._blame(value)) for _, value in statement.pairs]
                for (variable, _), value in zip(statement.pairs, values, strict=True):
                    self._set(variable, *value)
            elif isinstance(statement, If):
                left = self._body(
                    statement.then if self._decide(statement, statement.condition) else statement.otherwise
                )
            elif isinstance(statement, Block):
                left = self._body(statement.body)
                left = None if left is statement.label else left
            elif isinstance(statement, Leave):
                left = statement.label
            elif isinstance(statement, Loop):
                left = self._loop(statement)
            elif isinstance(statement, Nest):
                self._body(statement.probe)
                left = self._body(statement.body if self._number(statement.guard) else statement.staged)
            elif isinstance(statement, Stage):
                results = self._core.run(self._concrete(altered(statement, results=())))
                for variable, value in zip(statement.results, results, strict=True):
                    self._set(variable, value)
            elif isinstance(statement, Once | Outlined | Unchecked):
                left = self._body(statement.body)
            elif isinstance(statement, Note) and isinstance(statement.event, Narrowing):
                self._narrow(statement, *statement.event)
            elif not (isinstance(statement, Check) and self._number(statement.condition)):
                self._simple(statement)
            if left is not None:
                return left
        return None

    def _narrow(self, note: Note, before: Expr, after: Expr) -> None:
        """C's sums are cut once, so an earlier step that wrapped is a part of `before`, and has the blame."""
        self._blames.pop(after, None)
        self._wraps.pop(before, None)
        if self._number(before) != self._number(after):
            earlier = next((self._wraps[node] for node in formula(before).nodes if node in self._wraps), 0)
            blame = earlier or self._blame(before) or -self._core.origins.number(Origin(WRAP, note.site, after.dtype))
            if blame:
                self._blames[after] = self._wraps[before] = blame

    def _loop(self, loop: Loop) -> Label | None:
        core = self._core
        for index in itertools.count() if loop.trips is None else range(self._decide(loop, loop.trips)):
            core.launch.turns.poll(core.index)
            core.monitor.issue(loop.site)  # so that a loop of one instruction is not one operation
            self._set(loop.index, index)
            if (left := self._body(loop.body)) is not None:
                return left
        return None

    def _simple(self, statement: Statement) -> None:
        core, concrete = self._core, self._concrete(statement)
        core.use_scalar(0 if isinstance(statement, Print) else self._blame(statement))
        if core.scalar_origin and isinstance(statement, Primitive | Load | Store):
            places = [field for name, field in vars(statement).items() if name not in ("value", "where", "result")]
            if (blame := self._blame(tuple(places))) < 0:
                core.monitor.decided(blame, statement.site, is_index=True)
                core.use_scalar(self._blame(getattr(statement, "value", 0)))
        result = core.run(concrete)
        if statement.result is not None:
            self._set(statement.result, result, core.result_blame)

    def _concrete(self, statement: Statement) -> Statement:
        """With numbers for its scalars. A value that is stored keeps its type."""
        concrete = mapped(statement, lambda part: self._number(part) if _is_scalar(part) else part)
        for name, value in vars(statement).items():
            if _is_scalar(value) and value.dtype not in (int64, float64, bool_):
                setattr(concrete, name, value)
        return concrete  # type: ignore[no-any-return]


def _is_scalar(value: Any) -> bool:
    return isinstance(value, Expr) and not value.lanes

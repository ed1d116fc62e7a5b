"""Runs Python statements: one method for each kind of node. Every error passes through `execute`, which locates it."""

from __future__ import annotations

import ast
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from ...errors import CompileError, Error
from ...ir import ops
from ...ir.expr import Scalar
from ...language.builder import require
from . import source
from .arithmetic import OPERATORS
from .expressions import Expressions, unsupported
from .flow import CALL_STEPS, Exit, LimitError
from .heap import UNBOUND, Location
from .replacements import Range
from .text import Text
from .values import MAX_UNROLL

_MAX_FALLBACK_UNROLL, _MAX_FALLBACK_STEPS = 1024, 20_000
UNROLL = "unrolled constant loops"  # the feature of a kernel that needs the result of such a loop at compile time


class Tracer(Expressions):
    _steps = 0

    def parameters(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """What the kernel's parameters hold. The exporter puts its own values in their place."""
        return arguments

    def counter(self, number: Scalar, start: Scalar, stop: Scalar, step: Scalar) -> Scalar:
        """The variable of a `for` over a range, in the iteration of this number."""
        return start + number * step

    def run_body(self, node: source.Definition) -> Any:
        if not self.stack[-1].is_library:
            self.spend(CALL_STEPS)
        if isinstance(node, ast.Lambda):
            return self._located(lambda: self.evaluate(node.body))
        self.execute(node.body)
        return None

    def _located(self, run: Callable[[], Any]) -> Any:
        try:
            return run()
        except CompileError as error:
            raise self.locate(error) from error.__cause__
        except RecursionError:
            raise LimitError("this code nests too deeply to be compiled", frames=self.frames()[:6]) from None
        except Exception as error:
            message = error.message if isinstance(error, Error) else f"{type(error).__name__}: {error}"
            raise CompileError(message, frames=self.frames()) from error

    def execute(self, body: Sequence[ast.stmt]) -> None:
        for node in body:
            self._at(node.lineno)
            self._located(functools.partial(self._step, node))

    def _step(self, node: ast.stmt) -> None:
        self._steps += 1
        self.spend(math.inf if self._steps > _MAX_FALLBACK_STEPS and self.has(UNROLL) else 1)
        handler = getattr(self, f"_{type(node).__name__}", None)
        if handler is None:
            raise unsupported(node)
        handler(node)

    def _Pass(self, node: ast.stmt) -> None:
        pass

    _Nonlocal = _Pass

    def _Expr(self, node: ast.Expr) -> None:
        self.evaluate(node.value)

    def _Assign(self, node: ast.Assign) -> None:
        value = self.evaluate(node.value)
        for target in node.targets:
            self.assign(target, value)

    def _AnnAssign(self, node: ast.AnnAssign) -> None:
        if node.value:
            self.assign(node.target, self.evaluate(node.value))

    def _AugAssign(self, node: ast.AugAssign) -> None:
        def update(old: Any) -> Any:
            name, change = OPERATORS[type(node.op)], self.evaluate(node.value)
            if isinstance(old, list) and name == "add":
                self.call(old.extend, self.sequence(change))
                return old
            method = self.special(old, f"i{name}")
            return method(change) if method else self.binary(name, old, change)

        target = node.target
        if isinstance(target, ast.Name):
            self.bind_name(target.id, update(self._Name(target)))
        elif isinstance(target, ast.Attribute):
            holder, name = self.evaluate(target.value), self._mangled(target.attr)
            self.set_attribute(holder, name, update(self.attribute(holder, name)))
        else:
            holder, index = self.evaluate(target.value), self.evaluate(target.slice)
            self.set_item(holder, index, update(self.item(holder, index)))

    def _Delete(self, node: ast.Delete) -> None:
        for target in node.targets:
            if not isinstance(target, ast.Name):
                raise CompileError("only a name can be deleted in a kernel")
            self.bind_name(target.id, UNBOUND)

    def _decorated(self, node: ast.FunctionDef | ast.ClassDef, value: Any) -> None:
        for decorator in reversed(self._each(node.decorator_list)):
            value = self.call(decorator, value)
        self.bind_name(node.name, value)

    def _FunctionDef(self, node: ast.FunctionDef) -> None:
        self._decorated(node, self._Lambda(node))

    def _ClassDef(self, node: ast.ClassDef) -> None:
        bases = tuple(self._each(node.bases))
        with self.inner_scope(node) as scope:
            self.execute(node.body)
        module = scope.function.host.__globals__.get("__name__")
        cls = self.heap.created(type(node.name, bases, {**scope.values, "__module__": module}))
        scope.values, scope.names = {"__class__": cls}, frozenset()  # methods do not see the class's other names
        self._decorated(node, cls)

    # Faults

    def _Assert(self, node: ast.Assert) -> None:
        self._assert(self.truth(self.evaluate(node.test)), node)

    def _assert(self, holds: Scalar, node: ast.Assert) -> None:
        def fail() -> None:
            reason = self.evaluate(node.msg) if node.msg else f"{ast.unparse(node.test)} is false"
            self.reads.whole(reason)
            self._at(node.lineno)
            require(False, "assertion", *Text.join([reason]).for_check())

        self.branch(holds, lambda: None, fail)

    def _Raise(self, node: ast.Raise) -> None:
        if isinstance(node.exc, ast.Call):
            name, details = self.evaluate(node.exc.func).__name__, self._each(node.exc.args)
            self.reads.whole(*details)
            text = Text.join([name, ": ", *details])
        else:
            text = Text.join([ast.unparse(node)])
        if not self.is_conditional and not text.fields:
            raise CompileError("".join(map(str, text.pieces)))
        require(False, "assertion", *text.for_check())

    # Control flow

    def _If(self, node: ast.If) -> None:
        self.branch(
            self.truth(self.evaluate(node.test)), lambda: self.execute(node.body), lambda: self.execute(node.orelse)
        )

    def _Return(self, node: ast.Return) -> None:
        assert self.stack[-1].exit
        self.leave(self.stack[-1].exit, self.evaluate(node.value) if node.value else None)

    def _Break(self, node: ast.Break) -> None:
        self.leave(self.stack[-1].loops[-1][0])

    def _Continue(self, node: ast.Continue) -> None:
        self.leave(self.stack[-1].loops[-1][1])

    def _With(self, node: ast.With) -> None:
        if any(isinstance(inner, ast.Return | ast.Break | ast.Continue) for inner in ast.walk(node)):
            raise CompileError("a kernel cannot jump out of a with statement")
        managers = []
        for item in node.items:
            managers.append(self.evaluate(item.context_expr))
            value = self.call(self.attribute(managers[-1], "__enter__"))
            if item.optional_vars:
                self.assign(item.optional_vars, value)
        self.execute(node.body)
        for manager in reversed(managers):
            self.call(self.attribute(manager, "__exit__"), None, None, None)

    def _iteration(self, body: Sequence[ast.stmt], end: Exit) -> None:
        loops = self.stack[-1].loops

        def run(next_: Exit) -> None:
            loops.append((end, next_))
            try:
                self.execute(body)
            finally:
                loops.pop()

        self.scope(run)

    def _repeat(
        self,
        node: ast.stmt,
        trips: Scalar | None,
        end: Exit,
        iteration: Callable[[Scalar], None],
        unrolled: Callable[[], bool],
    ) -> None:
        """A run-time loop. If that cannot be compiled, `unrolled` may manage, and says whether it did."""
        if self.has(UNROLL) and unrolled():
            return
        scope = self.stack[-1]
        everywhere, inside = source.reads(scope.function.node), source.reads(node)
        temporaries = [Location(scope, name) for name in scope.names if everywhere[name] == inside[name]]
        try:
            self.loop(trips, end, iteration, temporaries)
        except CompileError as error:
            self._at(node.lineno)
            if isinstance(error, LimitError) or not unrolled():
                raise

    def _For(self, node: ast.For) -> None:
        iterable = self.evaluate(node.iter)

        def run(end: Exit) -> None:
            def iteration(item: Any) -> None:
                self.assign(node.target, item)
                self._iteration(node.body, end)

            def unrolled(limit: int = _MAX_FALLBACK_UNROLL) -> bool:
                if isinstance(iterable, Range) or (isinstance(iterable, range) and iterable[limit:]):
                    return False
                for item in self.sequence(iterable):
                    iteration(self.arithmetic.loop_index(item) if isinstance(iterable, range) else item)
                return True

            if not isinstance(iterable, range | Range) or (isinstance(iterable, range) and not iterable[1:]):
                unrolled()
            else:
                bounds, typed = (iterable.start, iterable.stop, iterable.step), self.arithmetic.loop_index
                trips = ops.minimum(Range(*bounds).trips(), 2**63 - 1)
                self._repeat(node, trips, end, lambda i: iteration(typed(self.counter(i, *bounds))), unrolled)
            self.execute(node.orelse)

        self.scope(run)

    def _While(self, node: ast.While) -> None:
        def run(end: Exit) -> None:
            def finish() -> None:
                self.execute(node.orelse)
                self.leave(end)

            def iteration(_: Scalar) -> None:
                self._at(node.lineno)
                self.branch(self.truth(self.evaluate(node.test)), lambda: None, finish)
                self._iteration(node.body, end)

            def unrolled() -> bool:
                for _ in range(MAX_UNROLL):
                    if not ops.is_plain(holds := self.truth(self.evaluate(node.test))) or end.edges:
                        return False
                    if not holds:
                        finish()
                    self._iteration(node.body, end)
                return False

            self._repeat(node, None, end, iteration, unrolled)

        self.scope(run)

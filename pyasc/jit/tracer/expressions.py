"""Evaluates Python expressions: one method for each kind of node. Anything else is refused."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from ...errors import CompileError
from ...ir import ops
from ...ir.expr import Expr
from . import source
from .arithmetic import OPERATORS, native
from .heap import UNBOUND, Location
from .merging import Choice
from .scopes import Function, Scope
from .text import Field, Text
from .values import Values, constant_key

_UNSUPPORTED = {
    "Try": "try is not supported, because a kernel has no exceptions: test the condition with if",
    "Yield": "generators are not supported: return a tuple or a list",
    "YieldFrom": "generators are not supported",
    "Global": "globals are compile-time constants, so a kernel cannot assign them: write to an array argument",
    "Import": "import is not supported in a kernel: move it to the top of the file",
    "ImportFrom": "import is not supported in a kernel: move it to the top of the file",
    "Match": "match is not supported: use if and elif",
}


class UnsupportedSyntax(CompileError):
    """A kind of statement or expression that no kernel may use."""


def unsupported(node: ast.AST) -> CompileError:
    kind = type(node).__name__
    return UnsupportedSyntax(_UNSUPPORTED.get(kind, f"Python's {kind} syntax is not supported in a kernel"))


class Expressions(Values):
    def evaluate(self, node: ast.expr) -> Any:
        handler = getattr(self, f"_{type(node).__name__}", None)
        if handler is None:
            raise unsupported(node)
        return handler(node)

    def _at(self, line: int | None) -> None:
        self.stack[-1].line = line or self.stack[-1].line

    def _each(self, nodes: Iterable[ast.expr]) -> list[Any]:
        items: list[Any] = []
        for node in nodes:
            if isinstance(node, ast.Starred):
                items += self.sequence(self.evaluate(node.value))
            else:
                items.append(self.evaluate(node))
        return items

    def _unpacked(self, mapping: Any) -> Any:
        self.reads.members(mapping)
        return mapping

    def _mangled(self, name: str) -> str:
        is_private = name.startswith("__") and not name.endswith("__") and self.stack[-1].function.owner
        return f"_{self.stack[-1].function.owner.lstrip('_')}{name}" if is_private else name

    # Names and targets

    def _Constant(self, node: ast.Constant) -> Any:
        return node.value

    def _Name(self, node: ast.Name) -> Any:
        holder = self.stack[-1].holder_of(node.id)
        self._at(node.lineno)
        if holder is None:
            return self.stack[-1].host_value(node.id, self.reads)
        value = holder.values.get(node.id, UNBOUND)
        if value is UNBOUND:
            self.unbound_reads += 1
            raise CompileError(f"'{node.id}' is used before it is given a value")
        if isinstance(value, Choice) and (narrowed := self.bound(value, node.id)) is not value:
            self.heap.write(Location(holder, node.id), narrowed)
            return narrowed
        return value

    def bind_name(self, name: str, value: Any) -> None:
        scope: Scope | None = self.stack[-1]
        if scope and name in scope.shared:
            scope = scope.parent and scope.parent.holder_of(name)
        if scope is None:
            raise CompileError(f"'{name}' belongs to the host, so it is a compile-time constant and cannot be assigned")
        self.heap.changing(scope, name)
        scope.values[name] = value

    def assign(self, target: ast.expr, value: Any) -> None:
        if isinstance(target, ast.Name):
            self.bind_name(target.id, value)
        elif isinstance(target, ast.Attribute):
            self.set_attribute(self.evaluate(target.value), self._mangled(target.attr), value)
        elif isinstance(target, ast.Subscript):
            self.set_item(self.evaluate(target.value), self.evaluate(target.slice), value)
        else:
            assert isinstance(target, ast.Tuple | ast.List)
            items = list(self.sequence(value))
            for place, element in enumerate(target.elts):
                if isinstance(element, ast.Starred) and (end := len(items) - len(target.elts) + place + 1) >= place:
                    items[place:end] = [self.heap.created(items[place:end])]
            if len(items) != len(target.elts):
                raise CompileError(f"{len(items)} values cannot be unpacked into {len(target.elts)} names")
            for element, item in zip(target.elts, items, strict=True):
                self.assign(element.value if isinstance(element, ast.Starred) else element, item)

    def _NamedExpr(self, node: ast.NamedExpr) -> Any:
        self.assign(node.target, value := self.evaluate(node.value))
        return value

    def _Attribute(self, node: ast.Attribute) -> Any:
        value = self.evaluate(node.value)
        self._at(node.end_lineno)
        return self.attribute(value, self._mangled(node.attr))

    def _Subscript(self, node: ast.Subscript) -> Any:
        return self.item(self.evaluate(node.value), self.evaluate(node.slice))

    def _Slice(self, node: ast.Slice) -> Any:
        return slice(*[part and self.evaluate(part) for part in (node.lower, node.upper, node.step)])

    def _Call(self, node: ast.Call) -> Any:
        function = self.evaluate(node.func)
        if (
            any(function is fold for fold in (any, all, sum))
            and not node.keywords
            and [type(arg) for arg in node.args] == [ast.GeneratorExp]
        ):
            return self._fold(function, node.args[0])
        args = self._each(node.args)
        kwargs: dict[str, Any] = {}
        for keyword in node.keywords:
            value = self.evaluate(keyword.value)
            kwargs.update({keyword.arg: value} if keyword.arg else self._unpacked(value))
        self._at(node.func.end_lineno)
        return self.call_as_written(function, args, kwargs)

    def call_as_written(self, function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        """A call that stands in the source, unlike those that instructions make."""
        return self.call(function, *args, **kwargs)

    # Operators

    def _BinOp(self, node: ast.BinOp) -> Any:
        left, right = self.evaluate(node.left), self.evaluate(node.right)
        self._at(node.lineno)
        return self.binary(OPERATORS[type(node.op)], left, right)

    def _UnaryOp(self, node: ast.UnaryOp) -> Any:
        if isinstance(node.op, ast.Not):
            return ops.not_(self.truth(self.evaluate(node.operand)))
        name = OPERATORS[type(node.op)]

        def apply(value: Any) -> Any:
            if method := self.special(value, name):
                return method()
            self.reads.whole(value)
            return self.arithmetic.unary(name, value) if ops.is_scalar(value) else native(name)(value)

        return self.split(self.evaluate(node.operand), apply)

    def _short_circuit(self, value: Any, rest: Callable[[], Any], goes_on_if: bool) -> Any:
        is_flag = isinstance(value, Expr) and value.dtype.kind == "b"
        arms = rest, lambda: not goes_on_if if is_flag else value
        return self.branch(self.truth(value), *(arms if goes_on_if else arms[::-1]))

    def _BoolOp(self, node: ast.BoolOp, first: int = 0) -> Any:
        value = self.evaluate(node.values[first])
        if first + 1 == len(node.values):
            return value
        return self._short_circuit(value, lambda: self._BoolOp(node, first + 1), isinstance(node.op, ast.And))

    def _Compare(self, node: ast.Compare) -> Any:
        def chain(left: Any, place: int) -> Any:
            right, operator = self.evaluate(node.comparators[place]), node.ops[place]
            holds = self.compare(operator, left, right, OPERATORS.get(type(operator), ""))
            is_last = place + 1 == len(node.ops)
            return holds if is_last else self._short_circuit(holds, lambda: chain(right, place + 1), True)

        return chain(self.evaluate(node.left), 0)

    def _IfExp(self, node: ast.IfExp) -> Any:
        return self.branch(
            self.truth(self.evaluate(node.test)), lambda: self.evaluate(node.body), lambda: self.evaluate(node.orelse)
        )

    # Displays

    def _Tuple(self, node: ast.Tuple) -> Any:
        return tuple(self._each(node.elts))

    def _List(self, node: ast.List) -> Any:
        return self.heap.created(self._each(node.elts))

    def _Set(self, node: ast.Set) -> Any:
        return self.heap.created(set(self._each(node.elts)))

    def _Dict(self, node: ast.Dict) -> Any:
        entries: dict[Any, Any] = {}
        for key, value in zip(node.keys, node.values, strict=True):
            entries.update(
                {constant_key(self.evaluate(key)): self.evaluate(value)}
                if key
                else self._unpacked(self.evaluate(value))
            )
        return self.heap.created(entries)

    def _JoinedStr(self, node: ast.JoinedStr) -> Any:
        text = Text.join(self._each(node.values))
        return text if text.fields else "".join(map(str, text.pieces))

    def _FormattedValue(self, node: ast.FormattedValue) -> Any:
        value, spec = self.evaluate(node.value), self.evaluate(node.format_spec) if node.format_spec else ""
        if isinstance(value, Expr | Text):
            return Field(value, spec) if isinstance(value, Expr) else value
        self.reads.whole(value)
        conversions: dict[int, Callable[[Any], str]] = {ord("r"): repr, ord("s"): str, ord("a"): ascii}
        return format(conversions[node.conversion](value) if node.conversion in conversions else value, spec)

    @contextmanager
    def inner_scope(self, node: ast.AST) -> Iterator[Scope]:
        """A comprehension's or a class body's names, as part of the current call."""
        outer = self.stack[-1]
        self.stack[-1] = self.heap.created(Scope(outer.function, outer, node))
        try:
            yield self.stack[-1]
        finally:
            self.stack[-1] = outer

    def _comprehend(self, node: Any, element: Callable[[], Any]) -> list[Any]:
        def clauses(remaining: Sequence[ast.comprehension]) -> Iterator[Any]:
            if not remaining:
                yield element()
                return
            for item in self.sequence(self.evaluate(remaining[0].iter)):
                self.spend()
                self.assign(remaining[0].target, item)
                if all(bool(self.truth(self.evaluate(test))) for test in remaining[0].ifs):
                    yield from clauses(remaining[1:])

        with self.inner_scope(node):
            return list(self.sequence(clauses(node.generators)))

    def _fold(self, function: Any, node: Any) -> Any:
        """`any`, `all` or `sum` of a generator, which short-circuits and may filter at run time."""

        def clauses(remaining: Sequence[ast.comprehension], total: Any) -> Any:
            if not remaining:
                value = self.evaluate(node.elt)
                return self.binary("add", total, value) if function is sum else self.truth(value)
            for item in self.sequence(self.evaluate(remaining[0].iter)):
                self.spend()
                self.assign(remaining[0].target, item)
                goes_on = True if function is sum else total if function is all else ops.not_(total)
                total = filtered(goes_on, remaining[0].ifs, remaining[1:], total)
            return total

        def filtered(holds: Any, tests: Sequence[ast.expr], remaining: Sequence[ast.comprehension], total: Any) -> Any:
            return self.branch(
                holds,
                lambda: (
                    filtered(self.truth(self.evaluate(tests[0])), tests[1:], remaining, total)
                    if tests
                    else clauses(remaining, total)
                ),
                lambda: total,
            )

        with self.inner_scope(node):
            return clauses(node.generators, function(()))

    def _ListComp(self, node: ast.ListComp) -> Any:
        return self.heap.created(self._comprehend(node, lambda: self.evaluate(node.elt)))

    def _GeneratorExp(self, node: ast.GeneratorExp) -> Any:
        return tuple(self._comprehend(node, lambda: self.evaluate(node.elt)))

    def _SetComp(self, node: ast.SetComp) -> Any:
        return self.heap.created(set(self._comprehend(node, lambda: self.evaluate(node.elt))))

    def _DictComp(self, node: ast.DictComp) -> Any:
        return self.heap.created(
            dict(self._comprehend(node, lambda: (self.evaluate(node.key), self.evaluate(node.value))))
        )

    def _Lambda(self, node: source.Definition) -> Function:
        scope: Scope | None = self.stack[-1]
        while scope:
            scope.captured, scope = True, scope.parent
        spec, outer = node.args, self.stack[-1].function
        keyword_defaults = {
            parameter.arg: self.evaluate(default)
            for parameter, default in zip(spec.kwonlyargs, spec.kw_defaults, strict=True)
            if default
        }
        function = Function(node, outer.host, outer.owner, self._each(spec.defaults), keyword_defaults, self.stack[-1])
        return self.heap.created(function)  # type: ignore[no-any-return]

"""The body of a nest is a function of its own, which all nests of the same form share."""

from __future__ import annotations

import functools
from collections.abc import Hashable
from typing import Any

from ...ir import linear, ops
from ...ir.dtypes import DType, int64
from ...ir.expr import Expr, Scalar, Var, node, postorder
from ...ir.memory import Access, Span
from ...ir.nests import Stage
from ...ir.statements import Assign, Body, Load, Loop, Statement, Store, altered, defined_in, fields_of
from ..abi import Core
from ..llvm.builder import I32, I64, PTR, Value
from .context import Context
from .cursors import Cursor
from .gathers import look_up
from .instructions import type_of
from .loops import LaneLoop


@functools.cache
def _variable(role: str, number: int, dtype: DType, bounds: tuple[int, int] | None) -> Var:
    return Var(f"{role}{number}", dtype, bounds)


class _Template:
    """A body with parameters in place of all that it takes from outside. Its addresses are absolute."""

    def __init__(self, context: Context, body: Body) -> None:
        self._context = context
        *body, last = body
        assert isinstance(last, Assign)
        self.outputs = last.pairs
        self.parameters: dict[Hashable, tuple[Var, Scalar]] = {}
        self._own = defined_in(body)
        self._done: dict[Expr, Scalar] = {}
        self._is_inner: dict[Expr, bool] = {}
        self.body = self._field(body)
        self.results = [self._field(value) for _, value in self.outputs]

    @property
    def key(self) -> Hashable:
        def frozen(value: Any) -> Any:
            if isinstance(value, Statement):
                return type(value), value.result, *[frozen(getattr(value, name)) for name in fields_of(value)]
            return tuple(map(frozen, value)) if isinstance(value, list) else value

        return frozen(self.body), *self.results

    def _parameter(self, value: Scalar, keeps_bounds: bool = False) -> Var:
        expr = ops.lift(value)
        if (key := (expr, keeps_bounds)) not in self.parameters:
            bounds = (0, expr.high) if keeps_bounds and expr.high < 2**16 else None
            self.parameters[key] = _variable("p", len(self.parameters), expr.dtype, bounds), value
        return self.parameters[key][0]

    def _field(self, value: Any) -> Any:
        if isinstance(value, Stage):
            (count,) = value.shape
            is_outer = isinstance(count, Expr) and not self._depends_on_body(count)
            fields = {
                name: self._field(getattr(value, name)) for name in fields_of(value) if name not in ("shape", "tables")
            }
            tables = tuple(table._replace(span=self._span(table.span, is_table=True)) for table in value.tables)
            shape = self._parameter(ops.maximum(count, 0), keeps_bounds=True) if is_outer else self._field(count)
            return altered(value, shape=(shape,), tables=tables, **fields)
        if isinstance(value, Statement):
            names = [*fields_of(value), "result"]
            return altered(value, **{name: self._field(getattr(value, name)) for name in names})
        if isinstance(value, Span):
            return self._span(value)
        if isinstance(value, tuple | list):
            items = [self._field(item) for item in value]
            return items if isinstance(value, list) else tuple.__new__(type(value), items)
        return self._expr(value) if isinstance(value, Expr) else value

    def _span(self, span: Span, is_table: bool = False) -> Span:
        base = Var("base", int64)
        self._context.define(base, self._context.fn.cast("ptrtoint", self._context.base(span), I64))
        return Span(span.space, self._field(base + span.address), 0, self._field(base + span.upper) if is_table else 0)

    def _depends_on_body(self, root: Expr) -> bool:
        for expr in postorder([root], self._is_inner):
            self._is_inner[expr] = expr.lanes or expr in self._own or any(self._is_inner[arg] for arg in expr.args)
        return self._is_inner[root]

    def _expr(self, root: Expr) -> Scalar:
        def new(expr: Expr) -> Expr:
            return self._done[expr] if self._is_inner[expr] else expr if expr.op == "const" else self._parameter(expr)  # type: ignore[no-any-return]

        self._depends_on_body(root)
        for expr in postorder([root], self._done, is_leaf=lambda expr: not self._is_inner[expr]):
            if not self._is_inner[expr]:
                continue
            if isinstance(expr, Var):
                self._done[expr] = _variable("v", len(self._done), expr.dtype, (expr.low, expr.high))
            elif expr.op == "linear":
                inner = [(factor, atom) for atom, factor in linear.terms_of(expr)[0].items() if self._is_inner[atom]]
                outer = self._parameter(expr - linear.combine(inner))
                self._done[expr] = ops.lift(linear.combine([(1, outer), *[(f, new(atom)) for f, atom in inner]]))
            else:
                self._done[expr] = node(expr.op, expr.dtype, tuple(map(new, expr.args)), expr.attr)
        return new(root)


def call(context: Context, body: Body) -> None:
    template, fn = _Template(context, body), context.fn
    parameters = [parameter for parameter, _ in template.parameters.values()]
    slots = [fn.alloca(type_of(variable.dtype)) for variable, _ in template.outputs]

    def write(inner: Context) -> None:
        arguments = inner.fn.arguments[1:]
        for parameter, argument in zip(parameters, arguments):
            inner.define(parameter, argument)
        _write(inner, template.body)
        for result, slot in zip(template.results, arguments[len(parameters) :], strict=True):
            inner.fn.store(inner.scalar(result), slot)

    types = [*[type_of(parameter.dtype) for parameter in parameters], *[PTR] * len(slots)]
    function = context.unit.shared((template.key, *parameters), "nest", types, write)
    fn.call(I32, function, context.core, *[context.scalar(value) for _, value in template.parameters.values()], *slots)
    for (variable, _), slot in zip(template.outputs, slots, strict=True):
        context.variable(variable).set(fn.load(type_of(variable.dtype), slot))


def _pointer(context: Context, access: Access) -> Value:
    return context.fn.cast("inttoptr", context.scalar(access.span.address), PTR)


def _write(context: Context, body: Body) -> None:
    fn = context.fn
    for statement in body:
        if isinstance(statement, Loop):
            with fn.range(0, context.scalar(statement.trips)) as index, context.scope():
                context.define(statement.index, index)
                _write(context, statement.body)
        elif isinstance(statement, Load):
            assert statement.result is not None
            context.define(statement.result, fn.load(type_of(statement.src.dtype), _pointer(context, statement.src)))
        elif isinstance(statement, Assign):
            for variable, value in statement.pairs:
                with context.scope():
                    context.variable(variable).set(context.scalar(value))
        elif isinstance(statement, Store):
            fn.store(context.scalar(statement.value), _pointer(context, statement.dst))
        else:
            assert isinstance(statement, Stage)
            _stage(context, statement)


def _stage(context: Context, stage: Stage) -> None:
    fn, (count,) = context.fn, stage.shape

    def cursors(accesses: Any) -> list[Cursor]:
        return [Cursor(context, access, _pointer(context, access)) for access in accesses]

    def lookup(expr: Expr, offsets: Value, selected: Value | None) -> Value:
        """The guard has checked the offsets of the lanes that exist, unless another core has changed them since."""
        table, last = tables[expr.attr]
        offsets = fn.intrinsic("umin", offsets, fn.splat(fn.cast("trunc", last, I32), loop.width))
        return look_up(context, table, offsets, type_of(expr.dtype, loop.width))

    stores, longest = list(zip(stage.dsts, stage.values, strict=True)), max(1, ops.lift(count).high)
    with context.scope():
        tables = [
            (_pointer(context, table), context.scalar(table.span.upper - table.span.address - table.dtype.itemsize))
            for table in stage.tables
        ]
        loop = LaneLoop(context, stage.sources, stores, stage.reductions, lookup=lookup, longest_row=longest)
        prefetches = list(zip(cursors(hint.access for hint in stage.prefetches), stage.prefetches, strict=True))
        is_large = context.field(Core.STREAMING).ne(0)
        results = loop.run_stage(
            cursors(stage.sources), cursors(stage.dsts), context.scalar(count), is_large, prefetches
        )
    for variable, value in zip(stage.results, results, strict=True):
        context.define(variable, value)

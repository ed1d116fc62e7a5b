"""Staged primitives are calls of shared functions, one for each kind of instruction, which also check bounds.

A hundred instructions thus compile as a hundred calls and a few loops.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from ...ir import ops
from ...ir.dtypes import DType
from ...ir.expr import Expr, Scalar, Var, postorder, same
from ...ir.faults import code_of
from ...ir.memory import GM, Access, Span
from ...ir.statements import REDUCTIONS, Map, Primitive, Reduce, altered, fields_of, parts
from ..llvm.builder import I64, PTR, Value
from .context import IRREGULAR, Context
from .instructions import type_of

P = TypeVar("P", bound=Primitive)
Generator = Callable[[Context, Any, Value], Value | None]
_GENERATORS: dict[type, Generator] = {}
_SHORT_ROW = 128
_parameters: dict[tuple[int, DType], Var] = {}


def generates(kind: type[P]) -> Callable[[Callable[[Context, P, Value], Value | None]], Generator]:
    """Registers `write(context, primitive, code)`, which may assume a shape that is not empty and operands in bounds
    (in local memory; GM must be clipped). Addresses, lengths, strides and other expressions have become parameters, for
    `context.scalar`; plain Python fields stay constants. `code` is for faults. It returns the `result`, if any."""

    def register(write: Generator) -> Generator:
        _GENERATORS[kind] = write
        return write

    return register


class _Abstraction:
    """A primitive with parameters in place of its scalars. Equal templates are made of the same objects."""

    def __init__(self, primitive: Primitive) -> None:
        self.parameters: list[Var] = []
        self.arguments: list[Scalar] = []
        fields = fields_of(primitive)
        changes = {name: self._field(getattr(primitive, name)) for name in fields if name != "shape"}
        if "shape" in fields:
            *rows, count = primitive.shape
            is_short = isinstance(primitive, Reduce) and ops.is_plain(count) and count <= _SHORT_ROW
            is_short |= isinstance(primitive, Map) and bool(rows) and same(count, primitive.repeat_lanes)
            changes["shape"] = (*map(self._parameter, rows), count if is_short else self._parameter(count))
        self.template = altered(primitive, **changes)

    @property
    def key(self) -> tuple[Any, ...]:
        return type(self.template), *parts(self.template)

    def _parameter(self, value: Scalar) -> Var:
        key = len(self.parameters), ops.dtype_of(value)
        self.parameters.append(_parameters.setdefault(key, Var(f"p{key[0]}", key[1])))
        self.arguments.append(value)
        return self.parameters[-1]

    def _field(self, value: Any) -> Any:
        if isinstance(value, Access):
            is_fixed = same(value.group_stride, 0)
            return Access(
                self._field(value.span),
                value.dtype,
                tuple(map(self._parameter, value.strides)),
                value.group,
                0 if is_fixed else self._parameter(value.group_stride),
            )
        if isinstance(value, Span):
            in_gm = value.space is GM
            return Span(
                value.space,
                self._parameter(value.address),
                0 if in_gm else self._parameter(value.lower),
                self._parameter(value.upper),
                self._parameter(value.argument) if in_gm else 0,
                displacement=0 if in_gm else self._parameter(value.displacement),
            )
        if isinstance(value, tuple):
            return tuple.__new__(type(value), map(self._field, value))
        return _with_parameters(value, self._parameter) if isinstance(value, Expr) else value


def _with_parameters(value: Expr, parameter: Callable[[Expr], Var]) -> Expr:
    """The value with a parameter in place of each run-time scalar in it."""
    uniform = [
        expr
        for expr in postorder([value], is_leaf=lambda expr: not expr.lanes or expr.op == "splat")
        if expr.op == "splat" or not (expr.lanes or expr.op == "const")
    ]
    replacements = {
        expr: ops.splat(parameter(expr.args[0]), expr.dtype) if expr.lanes else parameter(expr) for expr in uniform
    }
    return ops.lift(ops.substitute(value, replacements))


def call(context: Context, primitive: Primitive) -> None:
    abstraction = _Abstraction(primitive)
    types = [I64, *[type_of(parameter.dtype) for parameter in abstraction.parameters]]
    arguments = [context.fn.value(code_of(primitive)), *map(context.scalar, abstraction.arguments)]
    if (result := primitive.result) is not None:
        # Through a slot of its own, so that the variable itself stays in a register.
        types.append(PTR)
        arguments.append(context.fn.alloca(type_of(result.dtype)))
    key, usual = abstraction.key, context.unit.usual_calls
    usual.update([] if context.is_fallback else [key])
    name = type(primitive).__name__.lower()
    function = context.unit.shared(key, name, types, lambda inner: _write(inner, abstraction, key not in usual))
    context.call(function, *arguments)
    if result is not None:
        context.variable(result).set(context.fn.load(type_of(result.dtype), arguments[-1]))


def _write(context: Context, abstraction: _Abstraction, is_fallback: bool) -> None:
    fn, template, context.is_fallback = context.fn, abstraction.template, is_fallback
    fn.is_seldom_run = is_fallback
    code, *arguments = fn.arguments[1:]
    for parameter, argument in zip(abstraction.parameters, arguments, strict=False):
        context.define(parameter, argument)
    if (result := template.result) is not None:
        empty = REDUCTIONS[template.op].identity(result.dtype) if isinstance(template, Reduce) else 0
        fn.store(context.scalar(ops.const(empty, result.dtype)), arguments[-1])
    with context.if_(ops.all_of(*[length >= 1 for length in template.shape]), likely=True):
        for number, (access, shape, _) in enumerate(template.operands()):
            span = access.span
            end = ops.select(access.is_regular(shape), span.address + access.extent(shape), IRREGULAR)
            is_outside = ops.all_of(
                *[length >= 1 for length in shape], ops.or_(span.address < span.lower, end > span.upper)
            )
            with context.if_(is_outside, likely=False):
                context.outside(code + number, span, context.scalar(span.address), context.scalar(end))
        value = _GENERATORS[type(template)](context, template, code)
        if value is not None:
            fn.store(value, arguments[-1])

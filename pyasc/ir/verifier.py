"""Checks that a program is well formed. A failure is a bug in pyasc, not in the kernel."""

from __future__ import annotations

from . import ops
from .dtypes import bool_, int64
from .expr import Expr, Var, postorder
from .memory import GM
from .nests import Nest, Stage
from .program import Program
from .statements import (
    Assign,
    Block,
    Body,
    Check,
    Copy,
    Dump,
    If,
    Label,
    Leave,
    Loop,
    Map,
    Primitive,
    Reduce,
    Statement,
    parts,
)


class InvalidProgram(AssertionError):
    pass


def verify(program: Program) -> None:
    _verify(program.body, program.fixed | {program.block_index}, [])


def _verify(body: Body, defined: set[Expr], labels: list[Label]) -> None:
    for statement in body:
        if isinstance(statement, Assign | Stage | Loop):
            defined.update(statement.defines)
        if isinstance(statement, Loop):
            # What only a later iteration sets has no assignment before the loop.
            defined.update(
                variable for last in statement.body[-1:] if isinstance(last, Assign) for variable, _ in last.pairs
            )
        elif isinstance(statement, Nest):
            _verify(statement.probe, defined, labels)
        if problem := _problem(statement, defined, labels):
            raise InvalidProgram(f"{type(statement).__name__} from {statement.site}: {problem}")
        if statement.result is not None:
            defined.add(statement.result)
        for inner in statement.bodies:
            _verify(inner, defined, [*labels, statement.label] if isinstance(statement, Block) else labels)


def _problem(statement: Statement, defined: set[Expr], labels: list[Label]) -> str | None:
    for expr in postorder(parts(statement), defined):
        if isinstance(expr, Var):
            return f"{expr.attr} is used before it is set"
        if expr.lanes and not isinstance(statement, Primitive):
            return "lanes outside a vector primitive"
        if not expr.lanes:
            defined.add(expr)
    if isinstance(statement, Leave) and statement.label not in labels:
        return "leaves a block that it is not in"
    if isinstance(statement, Check | If) and ops.dtype_of(statement.condition) is not bool_:
        return "the condition is not a bool"
    if isinstance(statement, Assign) and any(ops.dtype_of(new) is not old.dtype for old, new in statement.pairs):
        return "a value has the wrong type"
    return _primitive_problem(statement) if isinstance(statement, Primitive) else None


def _primitive_problem(primitive: Primitive) -> str | None:
    for access, shape, _ in primitive.operands():
        if len(access.strides) != len(shape) - 1:
            return f"{access.name} has {len(access.strides)} strides for {len(shape)} axes"
        if any(ops.dtype_of(part) is not int64 for part in (*shape, *access.strides, *access.span[1:5])):
            return f"{access.name} has an address, length or stride that is not an int64"
        if access.span.space is GM and isinstance(primitive, Map | Reduce):
            return f"{access.name} is in GM"
        if access.group and isinstance(primitive, Copy | Dump):
            return f"{access.name} is not contiguous"
    if isinstance(primitive, Map | Reduce):
        if primitive.dst and primitive.value.dtype is not ops.operand(0, primitive.dst.dtype).dtype:
            return f"stores {primitive.value.dtype} in {primitive.dst.dtype}"
        for expr in postorder([primitive.value, primitive.where]):
            if expr.op == "operand" and expr is not ops.operand(expr.attr, primitive.sources[expr.attr].dtype):
                return f"source {expr.attr} is read as {expr.dtype}"
    return None

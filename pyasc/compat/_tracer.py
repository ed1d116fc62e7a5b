"""Traces the `asc` dialect: where C's types meet pyasc's instructions, which take and give Python-like scalars."""

from __future__ import annotations

import ast
import contextlib
import contextvars
import enum
import functools
from typing import Any

from ..errors import CompileError
from ..ir import events, ops
from ..ir.dtypes import DType, as_dtype, float32, int32, int64, uint64
from ..ir.expr import Expr, Scalar
from ..jit.tracer import source
from ..jit.tracer.c_scalars import CArithmetic, is_literal, typed
from ..jit.tracer.heap import Location
from ..jit.tracer.merging import Choice
from ..jit.tracer.scopes import Scope
from ..jit.tracer.statements import Tracer
from ..language import builder, scalars
from ..language.spelling import suggestion
from ..language.tensors import LocalTensor, Pointer, Tensor
from ..runtime.binding.constants import ConstExpr
from ..runtime.kernel import Kernel
from . import _names
from ._dtypes import DataType
from ._imports import Served
from ._structs import Field, Struct

# The instructions whose integer result is no int32.
_RESULT_TYPES = {
    **dict.fromkeys(("GetPhyAddr", "GatherMask", "GetGatherMaskRemainCount", "GetShape"), uint64),
    **dict.fromkeys(
        (
            "ScalarGetCountOfValue",
            "ScalarGetSFFValue",
            "ScalarCountLeadingZero",
            "GetSystemCycle",
            "CountBitsCntSameAsSignBit",
            "GetProgramCounter",
            "GetScalarBitcodeValue",
        ),
        int64,
    ),
}
_RENAMED = {"array": {"values": "length"}}
_SCALAR_ATTRIBUTES = ("dtype", "ceildiv", "cast", "logical_and", "logical_or")


def _is_data(value: Any) -> bool:
    """Whether a value is a constant that cannot change."""
    if isinstance(value, tuple):
        return all(map(_is_data, value))
    return value is None or isinstance(value, int | float | str | enum.Enum) or is_literal(value)


def _for_language(value: Any) -> Any:
    if isinstance(value, DataType):
        return value.native or value
    return ops.widen(value) if isinstance(value, Expr) else value


def _from_language(value: Any, dtype: DType | None = None) -> Any:
    if type(value) is tuple:
        return tuple(map(_from_language, value))
    if not ops.is_scalar(value) or isinstance(value, enum.Enum) or ops.dtype_of(value).kind == "b":
        return value
    if dtype is None or dtype.kind == "b":
        dtype = None if ops.is_plain(value) else float32 if value.dtype.kind == "f" else int32
    return typed(value, dtype)


def _result_type(function: Any, args: list[Any], kwargs: dict[str, Any]) -> DType | None:
    name = getattr(function, "__name__", "")
    if name == "GetValue" or isinstance(function, Tensor):
        return getattr(function, "__self__", function).dtype  # type: ignore[no-any-return]
    if name == "ScalarCast":
        return as_dtype(kwargs["dtype"] if "dtype" in kwargs else args[1])
    return _RESULT_TYPES.get(name)


def _our_keywords(function: Any, args: list[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
    """For the constructors and methods that differ: the classes themselves stay ours, for `isinstance`."""
    if function is LocalTensor and len(args) < 4 and (len(args) > 1 or kwargs.keys() & {"pos", "addr"}):
        return {"tile_size": 0, **kwargs}
    renamed = _RENAMED.get(getattr(function, "__name__", ""), {})
    return {renamed.get(name, name): value for name, value in kwargs.items()}


def _as_loop(node: ast.With) -> list[ast.stmt] | None:
    """`with mm.iterate() as count:` is a `while` that counts."""
    item, *others = node.items
    call = item.context_expr
    if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute) and call.func.attr == "iterate"):
        return None
    counter = f"__count_{node.lineno}"
    start, step = ast.parse(f"{counter} = -1; {counter} += 1").body
    body = [ast.With(others, node.body)] if others else node.body
    named = [ast.Assign([item.optional_vars], ast.Name(counter, ast.Load()))] if item.optional_vars else []
    for statement in (start, step):
        ast.increment_lineno(statement, node.lineno - 1)
    loop = ast.While(call, [step, *named, *body], [])
    return [start, ast.fix_missing_locations(ast.copy_location(loop, node))]


class AscTracer(Tracer):
    """Library code that it inlines is traced as it always is."""

    _arithmetic: CArithmetic

    def __init__(self, *args: Any, insert_sync: bool | None = None) -> None:
        super().__init__(*args)
        if insert_sync:
            with self.activated():
                builder.note(events.Convention.INSERTED_SYNC)

    @property
    def _in_library(self) -> bool:
        return self.stack[-1].is_library

    # Values

    def evaluate(self, node: ast.expr) -> Any:
        value = super().evaluate(node)
        if self._in_library:
            return value
        value = super().attribute(value, "value") if isinstance(value, ConstExpr) else value
        return DataType(value) if isinstance(value, DType) else value

    def to_merge(self, location: Location, values: list[Any]) -> list[Any]:
        is_users = isinstance(location.holder, Scope) and not location.holder.is_library
        return list(map(typed, values)) if is_users and all(map(is_literal, values)) else values

    def attribute(self, value: Any, name: str) -> Any:
        if not self.stack or self._in_library or isinstance(value, Choice):
            return super().attribute(value, name)
        if name == "value" and not hasattr(value, name):  # of a ConstExpr, which is already unwrapped
            return value
        if name in _SCALAR_ATTRIBUTES and ops.is_scalar(value):
            return self._arithmetic.attribute(typed(value), name)
        if isinstance(value, Served) and hasattr(value, name):
            return getattr(value, name)
        if type(value).__module__.startswith("pyasc.language") and not hasattr(value, name):
            spellings = _names.methods(type(value))  # type: ignore[arg-type]
            if name not in spellings:
                raise CompileError(
                    f"{type(value).__name__} has no attribute '{name}'"
                    + suggestion(name, lambda: [*(other for other in dir(value) if other.islower()), *spellings])
                )
            name = spellings[name]
        result = super().attribute(value, name)
        if isinstance(value, Struct) and isinstance(field := value._declared.get(name), Field):
            return typed(result, field.dtype)
        return _from_language(result) if isinstance(value, builder.Struct) and ops.is_scalar(result) else result

    def set_attribute(self, target: Any, name: str, value: Any) -> None:
        is_parameter = isinstance(target, builder.Struct) and not self._in_library
        super().set_attribute(target, name, _for_language(value) if is_parameter else value)

    def item(self, container: Any, index: Any) -> Any:
        result = super().item(container, index)
        is_element = isinstance(container, scalars.array | Pointer) and not self._in_library
        return _from_language(result, container.dtype) if is_element else result

    # Calls

    def call_as_written(self, function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        if self._in_library:
            return self.call(function, *args, **kwargs)
        if isinstance(function, Choice):
            return self.split(function, lambda option: self.call_as_written(option, args, kwargs))
        if isinstance(function, Kernel):
            return self._call_helper(function, args, kwargs)
        if source.is_traced(function) and _is_data((*args, *kwargs.values())):
            with contextlib.suppress(Exception):  # tracing it will say what is wrong, and where
                if (result := self._evaluate_on_host(function, args, kwargs)) is not None:
                    return result
        if not str(getattr(function, "__module__", "")).startswith(("pyasc.language", f"{__package__}._param")):
            return self.call(function, *args, **kwargs)
        args, kwargs = list(map(_for_language, args)), {name: _for_language(value) for name, value in kwargs.items()}
        result = self.call(function, *args, **_our_keywords(function, args, kwargs))
        return _from_language(result, _result_type(function, args, kwargs))

    def _evaluate_on_host(self, function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        """Python itself runs an undecorated function of constants. If it is device code after all, that fails."""
        result = contextvars.Context().run(function, *args, **kwargs)
        if result is not None and _is_data(result):
            self.reads.whole(function)
            return result
        return None

    def _call_helper(self, helper: Kernel, args: list[Any], kwargs: dict[str, Any]) -> Any:
        """A number that is passed to anything but a ConstExpr becomes a run-time scalar."""
        function = self.function_of(helper.__wrapped__, len(args))  # type: ignore[arg-type]
        spec = function.node.args
        if spec.vararg or spec.kwarg or spec.posonlyargs:
            return self.inline(function, args, kwargs)
        constants = helper._parameters.constants
        return self.inline(
            function,
            (),
            {
                name: typed(value) if is_literal(value) and name not in constants else value
                for name, value in function.bind(tuple(args), kwargs).items()
            },
        )

    # Syntax

    def _BoolOp(self, node: ast.BoolOp, first: int = 0) -> Any:
        """Once an operand is a run-time value, the rest are evaluated whatever it is."""
        if self._in_library:
            return super()._BoolOp(node, first)
        value, is_and = self.evaluate(node.values[first]), isinstance(node.op, ast.And)
        if first + 1 == len(node.values):
            return value
        rest = functools.partial(self._BoolOp, node, first + 1)
        if not isinstance(value, Expr):
            return self._short_circuit(value, rest, is_and)
        outer = self._arithmetic.matters
        self._arithmetic.matters = ops.all_of(outer, value if is_and else ops.not_(value))
        try:
            return (ops.all_of if is_and else ops.any_of)(value, self.truth(rest()))
        finally:
            self._arithmetic.matters = outer

    def _IfExp(self, node: ast.IfExp) -> Any:
        condition = self.truth(self.evaluate(node.test))
        values: list[Scalar] = []

        def arm(branch: ast.expr) -> Any:
            values.append(self.evaluate(branch))
            return values[-1]

        result = self.branch(condition, lambda: arm(node.body), lambda: arm(node.orelse))
        if self._in_library or len(values) < 2 or not all(map(is_literal, values)):
            return result
        return typed(result, ops.common_type(*map(typed, values)))

    def _Assert(self, node: ast.Assert) -> None:
        holds = self.truth(self.evaluate(node.test))
        if holds is False and not self._in_library:
            reason = self.evaluate(node.msg) if node.msg else f"{ast.unparse(node.test)} is false"
            raise CompileError(f"the assertion failed: {reason}", id="assertion")
        self._assert(holds, node)

    def _With(self, node: ast.With) -> None:
        loop = _as_loop(node)
        super()._With(node) if loop is None else self.execute(loop)

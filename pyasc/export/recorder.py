"""The tracer's second mode, which keeps the author's calls, names and functions instead of what they do.

Each call of the language is still made, so that its result has the right type, but what it emits is thrown away.
"""

from __future__ import annotations

import contextlib
import inspect
import re
import string
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from types import FunctionType
from typing import Any

from ..cpp_api import records
from ..cpp_api.declarations import plain
from ..ir import dtypes, events, ops
from ..ir.dtypes import DType, int64
from ..ir.expr import Expr, Scalar, Var, node
from ..ir.memory import Space
from ..ir.output import SPECIFIER
from ..ir.statements import Body, Check, Load, Loop, Note, Print, Statement, Store
from ..jit.tracer import source
from ..jit.tracer.flow import Edge, PathEnded
from ..jit.tracer.heap import Location, Mark
from ..jit.tracer.merging import Choice, Leaf
from ..jit.tracer.scopes import Scope
from ..jit.tracer.statements import Tracer
from ..language.kinds import on_cube
from ..language.scalars import array
from ..language.tensors import Located, Pointer, Tensor
from . import overloads
from .calls import Calls, scopes_of
from .code import For, Helper, Let, code, converted, device_type, holes, no_equivalent, opaque
from .names import quoted
from .objects import DECLINED, FORMS
from .parameters import Parameters
from .values import type_of

# Instructions that come down to scalar arithmetic, a constant or a statement that is recorded as it is.
_PLAIN = re.compile(
    r"printf|ascendc_assert|To(Float|Bfloat16)|CeilDivision"
    r"|Get(ScalarBitcodeValue|ShapeSize|TPipePtr|TaskRatio|DataBlockSizeInBytes|ArchVersion|ProgramCounter)"
)
_UNNAMED, _LONGEST_TUPLE = "result", 8
_WRAPPERS = {"transdatato5hd": "TransDataTo5HD"}  # of the asc dialect


class Recorder(Tracer):
    def __init__(self, *args: Any) -> None:
        self._is_muted = False
        super().__init__(*args)
        self.calls = Calls(self._append, self.options)
        self.helpers = [Helper("", [])]  # those in progress
        self.entry: Parameters
        self._arguments: list[Body] = []  # of each helper, which its caller computes
        self.outer_names: dict[Expr, str] = {}  # for the functions that use a variable without naming it
        self._attributes: set[Expr] = set()
        self._homes: dict[int, Location] = {}  # by an object's id
        self._arrays: dict[Space, Var] = {}
        self._ranges: dict[Var, For] = {}
        self._syncs_itself = False

    def parameters(self, arguments: dict[str, Any]) -> dict[str, Any]:
        return self.entry.bind(arguments, self.calls.origins)

    # Statements

    def _append(self, statement: Statement) -> None:
        Tracer.emit(self, statement)

    def emit(self, statement: Statement, result: DType | None = None) -> Scalar:
        if isinstance(statement, Note) and statement.event is events.Convention.INSERTED_SYNC:
            self._syncs_itself = True
        if self._is_muted:
            return super().emit(statement, result)
        if isinstance(statement, Check):
            self._check(statement)
        elif isinstance(statement, Print):
            kinds = iter(["f" if ops.dtype_of(value).kind == "f" else "d" for value in statement.values])
            template = SPECIFIER.sub(
                lambda it: it[0] if it[2] == "%" else _conversion(it, next(kinds)), statement.template
            )
            self.calls.run(f"AscendC::printf({_formatted(template, statement.values)})", *statement.values)
        elif isinstance(statement, Load):
            item = code(statement.src.dtype, "$0[$1]", self._arrays[statement.src.span.space], statement.index)
            return self.calls.result("item", item, None, is_getter=True)
        elif isinstance(statement, Store):
            self.calls.run("$0[$1] = $2", self._arrays[statement.dst.span.space], statement.index, statement.value)
        elif not isinstance(statement, Note):
            raise no_equivalent(self.site.instruction if self.site else "this call")
        return None

    def _check(self, check: Check) -> None:
        """Only the author's own assertions go to the device."""
        if check.id == "assertion":
            kinds = iter(["%f" if ops.dtype_of(value).kind == "f" else "%d" for value in check.values])
            pieces = string.Formatter().parse(check.message)
            message = "".join(
                text.replace("%", "%%") + ("" if name is None else next(kinds)) for text, name, *_ in pieces
            )
            condition = ops.all_of(check.condition)
            text = f"ascendc_assert(${len(check.values)}, {_formatted(message + chr(10), check.values)})"
            self.calls.run(text, *check.values, condition)
        if check.condition is False and not check.lenient:
            if check.id != "assertion":
                self.calls.run("AscendC::Trap()")
            raise PathEnded

    @contextlib.contextmanager
    def _muted(self) -> Iterator[None]:
        body, self.body, self._is_muted = self.body, [], True
        try:
            try:
                yield
            finally:
                self.body, self._is_muted = body, False
        except PathEnded:  # the call always faults
            self.calls.run("AscendC::Trap()")
            raise

    # Names

    def _named(self, value: Any, name: str, emit: Callable[[Statement], None]) -> Any:
        """The value, with a variable for it if it has none."""
        if type(value) is tuple and len(value) <= _LONGEST_TUPLE:
            return tuple(self._named(item, name, emit) for item in value)
        if isinstance(value, Located | list) or hasattr(type(value), "__dataclass_fields__"):
            self.calls.origins.name(value, name)
        own = _own(value)
        if own is None or own.op == "const":
            return value
        if not isinstance(own, Var):
            if own is not value and self.heap.birth(value) != self.heap.epoch:
                return value  # other paths may see this object, but would not see the variable
            own = self._variable(own if own is value else self.calls.of(value), name, emit)
            if isinstance(value, Expr):
                value = own
            else:
                vars(value)["_cpp"] = own
        if name != _UNNAMED:
            self.helpers[-1].names.setdefault(own, name)
            self.outer_names.setdefault(own, name)
        return value

    def _variable(self, value: Expr, name: str, emit: Callable[[Statement], None]) -> Var:
        emit(Let(variable := Var(name, value.dtype, (value.low, value.high), value.varies), value))
        return variable

    def _home_of(self, value: Any) -> Location | None:
        """The attribute, or the local of this function, that an object was first given to, if it is still there."""
        home = self._homes.get(id(value))
        is_visible = home and (home.holder is self.stack[-1] or not isinstance(home.holder, Scope))
        return home if home and is_visible and home.read() is value else None

    def _assigned(self, value: Any, holder: Any, name: str) -> Any:
        """A number that has another name here is copied, as the author wrote. An object keeps the name that it has, as
        C++ has no variable for an alias such as that of `for gm in x_gm, y_gm`."""
        for item in value if type(value) is tuple else [value]:
            if home := self._home_of(item):
                self._named(item, home.name or name, self._append)
            elif item is value and hasattr(value, "_cpp"):
                self._homes[id(value)] = Location(holder, name)
        if isinstance(value, Var) and (self.helpers[-1].names.get(value, name) != name or value in self._attributes):
            value = self._variable(value, name, self._append)
        return self._named(value, name, self._append)

    def _is_authors(self, holder: Any) -> bool:
        is_library = holder.is_library if isinstance(holder, Scope) else source.is_native(type(holder).__module__)
        return not (self._is_muted or is_library or holder is None)

    def bind_name(self, name: str, value: Any) -> None:
        scope = self.stack[-1]
        super().bind_name(name, self._assigned(value, scope, name) if self._is_authors(scope) else value)

    def set_attribute(self, target: Any, name: str, value: Any) -> None:
        if self._is_authors(target) and (own := _own(value := self._assigned(value, target, name))) is not None:
            self._attributes.add(own)
            self.outer_names[own] = name
        super().set_attribute(target, name, value)

    def _fresh(self, variables: set[Var], name: str | None, in_loop: bool) -> Leaf:
        fresh = super()._fresh(variables, "tensor" if name == "_cpp" else name, in_loop)

        def leaf(values: Sequence[Any]) -> Scalar:
            variable = fresh(values)
            if name not in (_UNNAMED, "_cpp", None):
                self.helpers[-1].names[variable] = self.outer_names[variable] = variable.attr
            return variable

        return leaf

    def _meet(self, mark: Mark, edges: list[Edge], by_select: bool, forgotten: Collection[Location] = ()) -> Any:
        """A choice that is merged as an expression gets its name back."""
        result = super()._meet(mark, edges, by_select, forgotten)
        for location in dict.fromkeys(location for edge in edges * by_select for location in edge.changes):
            if location.name and self._is_authors(location.holder) and isinstance(value := location.read(), Expr):
                self.heap.write(location, self._named(value, location.name, self._append))
        return result

    # The author's functions and loops

    def inline(self, function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        if self._is_muted or not self.stack:
            return super().inline(function, args, kwargs)
        helper, body, start = Helper(function.__name__, []), self.body, len(self.body)
        self.helpers.append(helper)
        self._arguments.append([])
        try:
            return self._named(super().inline(function, args, kwargs), _UNNAMED, self._append)
        finally:
            self.helpers.pop()
            helper.body, body[start:] = body[start:], []
            for statement in [*self._arguments.pop(), *[helper] * bool(helper.body)]:
                self._append(statement)

    def run_body(self, node: source.Definition) -> Any:
        if self._is_authors(self.stack[-1]) and self._arguments:
            values = self.stack[-1].values
            values.update(
                {name: self._named(value, name, self._arguments[-1].append) for name, value in values.items()}
            )
        return super().run_body(node)

    def counter(self, number: Scalar, start: Scalar, stop: Scalar, step: Scalar) -> Scalar:
        if self._is_muted:
            return super().counter(number, start, stop, step)
        start, stop, step = bounds = tuple(map(ops.lift, (start, stop, step)))
        index = Var("i", int64, (start.low, stop.high - 1) if step.low > 0 else None, varies=True)
        self._ranges[number] = For(index, bounds, [])
        return index

    def _attempt(self, *args: Any) -> Any:
        (initial, loop), *rest = super()._attempt(*args)
        assert isinstance(loop, Loop)
        if self._is_muted:
            return [initial, loop], *rest
        own = self._ranges.pop(loop.index, For(None, (), []))
        own.body, own.site = loop.body, loop.site
        unset = [Let(variable, None) for variable in loop.body[-1].defines if variable not in set(initial.defines)]
        return [*unset, initial, own], *rest

    # Calls of the language

    def _call_natively(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if self._is_muted or any(isinstance(value, Choice) for value in (*args, *kwargs.values())):
            return super()._call_natively(function, args, kwargs)
        if isinstance(function, DType) and len(args) == 1 and isinstance(args[0], Expr):
            return ops.widen(converted(args[0], function))
        function = function.GetValue if isinstance(function, Tensor) else function
        name, owner = getattr(function, "__name__", ""), getattr(function, "__self__", None)
        name = _WRAPPERS.get(plain(name), name)
        chosen = (
            function.chosen(args, kwargs)
            if isinstance(function, FunctionType) and hasattr(function, "chosen")
            else function
        )
        is_wrapper = str(getattr(function, "__module__", "")).startswith("pyasc.compat") and owner is None
        is_instruction = hasattr(records.find(name) if is_wrapper else chosen, "pipe") and not _PLAIN.fullmatch(name)
        is_ours = str(getattr(function, "__module__", "")).startswith("pyasc.language")
        is_member = owner is not None and overloads.overloads(name, *scopes_of(owner, self.options))
        if not (is_instruction or (is_ours and (is_member or name in FORMS or function is array))):
            return self._retyped(super()._call_natively(function, args, kwargs))
        if name == "REGIST_MATMUL_OBJ" and on_cube() and not self.options.cube_only:
            self._record(records.find(name), name, owner, args, kwargs, None)
            raise PathEnded  # in the macro, once the core has served its vector cores
        with self._muted():
            result = super()._call_natively(function, args, kwargs)
        if function is array:
            return self._declare_array(result, *args, **kwargs)
        if not is_instruction and ops.is_scalar(result) and ops.is_plain(result):
            return result
        function = records.find(name) if is_wrapper else function
        result = self._record(function, name, owner, args, kwargs, result)
        if self._syncs_itself and (getattr(function, "pipe", "S") != "S" or name == "SetValue"):
            self.calls.run("AscendC::PipeBarrier<PIPE_ALL>()")
        return result

    def _record(self, function: Any, name: str, owner: Any, args: Any, kwargs: dict[str, Any], result: Any) -> Any:
        if name.startswith("asc_") and name not in FORMS:
            return self.calls.pointer_call(name, _in_order(function, args, kwargs), result)
        arguments = overloads.arguments_of(result.__init__ if inspect.isclass(function) else function, args, kwargs)
        if name in FORMS:
            found = FORMS[name](self.calls, owner, result, **{it.name: it.value for it in arguments})
            if found is not DECLINED:
                return found
        return self.calls.record(name, owner, arguments, result)

    def _retyped(self, result: Any) -> Any:
        """`ReinterpretCast` and `astype` give a copy that still has its original's C++ value."""
        if isinstance(result, Located) and _own(result) is not None and self.heap.birth(result) == self.heap.epoch:
            vars(result)["_cpp"] = self.calls.of(result)
        return result

    def _declare_array(self, items: array, dtype: Any, length: Any, fill_value: Any = None) -> array:
        stored = dtypes.uint8 if items.dtype.kind == "b" else items.dtype
        variable = self.calls.let("items", opaque(device_type(stored), length=max(1, len(items))))
        vars(items)["_cpp"] = self._arrays[items._span.space] = variable
        if isinstance(length, Sequence):
            for index, value in enumerate(length):
                items[index] = value
        else:
            fill = converted(items.dtype(fill_value if fill_value is not None else 0), stored)
            self.calls.run(f"SetAll<{device_type(stored)}>($0, {len(items)}, $1)", variable, fill)
        return items

    # Views and pointers

    def item(self, container: Any, index: Any) -> Any:
        if self._is_muted or not isinstance(container, Located) or isinstance(index, Choice):
            return super().item(container, index)
        with self._muted():
            result = super().item(container, index)
        if isinstance(container, Pointer):
            value = ops.widen(code(container.dtype, "$(0)[$1]", self.calls.of(container), _index(index)))
            return self.calls.result("value", value, result, is_getter=True)
        start = _index(index.start if isinstance(index, slice) else index)
        vars(result)["_cpp"] = (
            self.calls.of(container)
            if start is ops.lift(0)
            else code(type_of(result), "$(0)[$1]", self.calls.of(container), start)
        )
        return result

    def set_item(self, container: Any, index: Any, value: Any) -> None:
        if self._is_muted or not isinstance(container, Located):
            return super().set_item(container, index, value)
        with self._muted():
            super().set_item(container, index, value)
        self.calls.run("$(0)[$1] = $2", self.calls.of(container), _index(index), converted(value, container.dtype))
        return None

    def binary(self, name: str, a: Any, b: Any) -> Any:
        pointer, offset = (a, b) if isinstance(a, Pointer) else (b, a)
        if self._is_muted or not isinstance(pointer, Pointer) or not ops.is_scalar(offset):
            return super().binary(name, a, b)
        with self._muted():
            result = super().binary(name, a, b)
        if isinstance(result, Pointer):
            offset = _index(offset) if name == "add" else ops.lift(-_index(offset))
            offset = ops.lift(offset // 2) if pointer.dtype.bits < 8 else offset
            vars(result)["_cpp"] = node("offset", type_of(result), (self.calls.of(pointer), offset))
        return result


def _own(value: Any) -> Expr | None:
    own = value if isinstance(value, Expr) else getattr(value, "__dict__", {}).get("_cpp")
    return own if isinstance(own, Expr) else None


def _index(value: Any) -> Expr:
    return ops.convert(0 if value is None else value, int64)


def _in_order(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
    """The arguments of a call of the C API, by position."""
    forms = [list(signature.parameters)[len(args) :] for signature in getattr(function, "signatures", ())]
    names = next((form for form in forms if set(form) == set(kwargs)), None)
    if names is None:
        return [
            it.value
            for it in overloads.arguments_of(function, args, dict(kwargs))
            if not it.is_optional or not it.is_named
        ]
    return [*args, *[kwargs[name] for name in names]]


def _conversion(specifier: re.Match[str], natural: str) -> str:
    """Python's `%r` and `%s` of a number are the number's own conversion."""
    return f"%{specifier[1]}{natural}" if specifier[2] in "rs" else specifier[0]


def _formatted(template: str, values: Sequence[Scalar]) -> str:
    return ", ".join(filter(None, [quoted(template), holes(len(values))]))

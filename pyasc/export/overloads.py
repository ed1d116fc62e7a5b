"""Finds the C++ overload for a call in Python, in the same tables from which `pyasc.cpp` makes its header.

An argument goes to the parameter or the template value of its name, and otherwise to the first that it fits.
"""

from __future__ import annotations

import dataclasses
import enum
import functools
import inspect
import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from ..cpp_api import declarations, records
from ..cpp_api.declarations import Call, Enum, Struct, Variable, plain
from ..ir import dtypes, ops
from ..ir.dtypes import DType
from ..language.builder import own_spellings
from ..language.tensors import GlobalTensor, LocalTensor, Pointer, Tensor

# The members that the header writes by hand.
_MEMBERS = {
    "GlobalTensor": ("SetGlobalBuffer: (T* buffer, [u64 count])", "GetSize: u64 ()", "GetPhyAddr: T* ([u64 offset])"),
    "LocalTensor": ("SetSize SetBufferLen: (u32 size)", "SetAddrWithOffset: <U> (L<U> src, u32 offset)"),
    "Tensor": ("SetShapeInfo: (ShapeInfo shape)",),
    "TQueBind": ("AllocTensor: <T> (out LocalTensor<T>& tensor)",),
    "Allocator": ("InitBufPool: <P> (const P& pool, u32 bytes) (const P& pool, u32 bytes, const P& shared)",),
    "Matmul": ("Init: (TCubeTiling* tiling)",),
    "ListTensorDesc": (
        "Init: (void* list, [u32 bytes, u32 shapeSize])",
        "GetDataPtr: <T> T* (u32 index, := Type<T>{})",
        "GetDesc: <D> (const D& desc, u32 index)",
    ),
    "TensorDesc": ("GetDim GetIndex: u64 ()", "GetShape: u64 (u32 axis)", "GetDataPtr: u8* ()"),
}
_SYNONYMS = {"tmp": "temp_buffer", "from": "from_"}
_HINTS = re.compile(r"(is_)?(reuse_(source|src)|basic_block|set_mask)|dim|axis")  # which not every overload takes
_LOOSE = 4  # the cost of an argument that must be given another type, against 1 for one that must be made up
MISSING: Any = object()


class Argument(NamedTuple):
    name: str
    value: Any
    is_named: bool = False  # whether the name can be trusted: a position may stand for several parameters
    is_optional: bool = False


class Match(NamedTuple):
    """`values` go with the call's template values and parameters, and are MISSING where Python has none."""

    call: Call
    types: dict[str, Any]
    deduced: set[str]
    values: dict[str, Any]
    cost: int


@functools.cache
def _entries() -> list[tuple[str, Any]]:
    extra = [
        (f"class {cls}", it) for cls, lines in _MEMBERS.items() for line in lines for it in declarations.parse(line)
    ]
    return records.entries() + extra


@functools.cache
def overloads(name: str, *scopes: str) -> list[tuple[str, Call]]:
    return [(scope, it) for scope, it in _entries() if isinstance(it, Call) and it.name == name and scope in scopes]


@functools.cache
def declared() -> dict[str, tuple[str, Enum | Struct]]:
    """Each enum and struct by its name, with the name in full."""
    return {
        entry.name: ("AscendC::" * (scope == "AscendC") + entry.name, entry)
        for scope, entry in _entries()
        if isinstance(entry, Enum | Struct)
    }


def bare(kind: str) -> str:
    return re.sub(r"^(out |const )+|&$", "", kind)


def number_type(kind: str) -> DType | None:
    if sized := re.fullmatch(r"([iu])(\d+)", kind):
        return dtypes.integer(int(sized[2]), sized[1] == "i")
    named = {"int": dtypes.int32, "TEventID": dtypes.int8, "float": dtypes.float32}
    return named.get(kind) or (dtypes.find(kind) if kind in ("half", "bool") else None)


def struct_of(cls: type) -> Struct | None:
    entries = (
        declared().get(base.__name__, ("", None))[1] for base in cls.__mro__ if base.__module__.startswith("pyasc.")
    )
    return next((entry for entry in entries if isinstance(entry, Struct)), None)


def arguments_of(function: Callable[..., Any], args: Iterable[Any], kwargs: dict[str, Any]) -> list[Argument]:
    """In the order of the Python signature, with its defaults, and without None."""
    args = tuple(args)
    if choose := getattr(function, "chosen", None):
        function = choose(args, kwargs)
    parameters = inspect.signature(function).parameters
    own_names = getattr(function, "names_for", None)
    positions = [name for name, it in parameters.items() if it.kind is it.POSITIONAL_OR_KEYWORD]
    names = [*(own_names(args, kwargs) if own_names else positions), *map(str, range(len(args)))]
    given = {name: Argument(name, value, bool(own_names)) for name, value in zip(names, args, strict=False)}
    for name, value in kwargs.items():
        name = own_spellings(getattr(function, "__func__", function)).get(name, name)
        given[name] = Argument(name, value, True)
    defaults = {name: it.default for name, it in parameters.items() if it.default is not it.empty}
    return [
        argument._replace(is_optional=argument.value is defaults.get(name, MISSING))
        for name in {**parameters, **given}
        if (argument := given.get(name, Argument(name, defaults.get(name), True))).value is not None
    ]


class _Attempt:
    def __init__(self, call: Call, arguments: list[Argument], types: dict[str, Any]) -> None:
        self.call, self.pool, self.types, self.cost = call, list(arguments), dict(types), 0
        self.deduced: set[str] = set()
        self.generic = {variable.name for variable in call.template if not variable.type} | set(types)

    def _fit(self, variable: Variable, value: Any) -> int | None:
        """The cost of giving it this value."""
        kind = re.sub(r"^S<(\w+)>", r"\1", bare(variable.type))
        if variable.length:
            items = list(value) if hasattr(value, "__len__") and hasattr(value, "__getitem__") else None
            is_right = items is not None and (not items or self._fit(Variable(kind, ""), items[0]) is not None)
            return 0 if is_right else None
        if tensor := re.fullmatch(r"(L|LocalTensor|G)<(\w+)>", kind):
            if not isinstance(value, GlobalTensor if tensor[1] == "G" else LocalTensor):
                return None
            return _LOOSE * ((number_type(tensor[2]) or self.types.get(tensor[2], value.dtype)) is not value.dtype)
        if kind.endswith("*") and kind != "TCubeTiling*":
            return 0 if isinstance(value, Pointer) or (kind == "void*" and hasattr(value, "_cpp")) else None
        if dtype := number_type(kind):
            is_number = ops.is_scalar(value) and (dtype.kind == "f" or ops.dtype_of(value).kind != "f")
            return int(isinstance(value, enum.Enum)) if is_number else None
        if kind in self.generic:
            is_object = variable.type.endswith("&") and "S<" not in variable.type and hasattr(value, "_cpp")
            return 0 if is_object or (ops.is_scalar(value) and not isinstance(value, enum.Enum)) else None
        entry = declared().get(name := re.sub(r"<.*|\*", "", kind), ("", None))[1]
        if isinstance(entry, Enum):
            is_member = isinstance(value, enum.Enum) and value.name in entry.members
            return 0 if is_member else _LOOSE if ops.is_scalar(value) and not isinstance(value, enum.Enum) else None
        if isinstance(entry, Struct) and type(value) in (tuple, list):
            lengths = [len(names) for names in entry.constructors]
            return None if len(value) > len(entry.fields) else 0 if len(value) in lengths else 1
        if isinstance(entry, Struct) and (own := struct_of(type(value))):
            return 0 if own is entry else _LOOSE if set(own.python_names) == set(entry.python_names) else None
        return 0 if type(value).__name__ == name else None

    def _take(self, variable: Variable, candidates: Iterable[Argument]) -> Any:
        for argument in candidates:
            if (cost := self._fit(variable, argument.value)) is not None:
                self.pool = [other for other in self.pool if other is not argument]
                self.cost += cost
                first = next(iter(argument.value), None) if variable.length else argument.value
                holder = re.fullmatch(r"(?:(?:L|LocalTensor|G)<(\w+)>|(\w+)\*)", bare(variable.type))
                if holder and (name := holder[1] or holder[2]) in self.generic and isinstance(first, Tensor | Pointer):
                    self.types.setdefault(name, first.dtype)
                    self.deduced.add(name)
                elif bare(variable.type) in self.generic and (hasattr(first, "_cpp") or "S<" not in variable.type):
                    self.deduced.add(bare(variable.type))
                return argument.value
        return MISSING

    def _named(self, variable: Variable, is_template: bool) -> list[Argument]:
        names = {plain(_SYNONYMS.get(name, name)) for name in variable.name.lstrip("@").split("|")}
        return [it for it in self.pool if plain(it.name) in names and (it.is_named or is_template)]

    def _take_types(self) -> None:
        """Those that Python passes as values."""
        for variable in self.call.parameters:
            if variable.type == ":=" and (wanted := re.fullmatch(r"Type<(\w+)>\{\}|(\w+)\{\}", variable.default)):
                for argument in self.pool:
                    value = argument.value
                    if kind := dtypes.find(value) if wanted[1] else isinstance(value, enum.Enum) and value:
                        self.types[wanted[1] or wanted[2]] = kind
                        self.pool = [other for other in self.pool if other is not argument]
                        break

    def run(self) -> Match | None:
        settings = [variable for variable in self.call.template if variable.type]
        parameters = [variable for variable in self.call.parameters if variable.type != ":="]
        inputs = [it for it in parameters if not it.type.startswith("out ") or "LocalTensor" in it.type]
        self._take_types()
        unsaid = [it for it in settings if all(argument.is_optional for argument in self._named(it, True))]
        values = {it.name: self._take(it, self._named(it, True)) for it in settings}
        for variable in settings:
            if values[variable.name] is MISSING and bare(variable.type) in declared():
                values[variable.name] = self._take(
                    variable,
                    [
                        it
                        for it in self.pool
                        if type(it.value) is not int and not ops.is_scalar(it.value) or isinstance(it.value, enum.Enum)
                    ],
                )
        reserved = {id(argument) for variable in inputs for argument in self._named(variable, False)}
        for variable in inputs:
            others = [it for it in self.pool if id(it) not in reserved and _stands_in(it, variable)]
            tensors = [place for place, it in enumerate(others) if isinstance(it.value, Tensor) and not it.is_named]
            reachable = others[: tensors[0] + 1] if tensors else others  # tensors keep their order
            values[variable.name] = self._take(variable, [*self._named(variable, False), *reachable])
            self.cost += values[variable.name] is MISSING and not variable.default
        for variable in [it for it in unsaid if it.default]:  # what is left of the positional arguments
            extra = self._take(variable, [it for it in self.pool if not (it.is_named or it.is_optional)])
            values[variable.name] = values[variable.name] if extra is MISSING else extra
        outputs = [it for it in parameters if it not in inputs]
        left = [it for it in self.pool if not it.is_optional and not _HINTS.fullmatch(it.name)]
        lacking = [it for it in (*settings, *inputs) if values[it.name] is MISSING and not _can_be_made_up(it)]
        if lacking or len(left) > len(outputs):
            return None
        return Match(self.call, self.types, self.deduced, values, self.cost + _LOOSE * len(left))


def _stands_in(argument: Argument, variable: Variable) -> bool:
    """Whether an argument may go to a parameter of another name. A default only fills what needs filling."""
    if argument.name == "temp_buffer" and argument.is_named:
        return False
    if argument.is_optional and argument.is_named:
        return not variable.default and isinstance(argument.value, bool) == (variable.type == "bool")
    return True


def _can_be_made_up(variable: Variable) -> bool:
    name, kind = variable.name.lstrip("@"), re.sub("<.*", "", bare(variable.type))
    is_struct = isinstance(declared().get(kind, ("", None))[1], Struct) and dataclasses.is_dataclass(records.find(kind))
    return (
        bool(variable.default)
        or is_struct
        or name in ("count", "mask", "finish", "srcIndex", "gamma", "beta")
        or "LocalTensor" in kind
    )


def best(candidates: Iterable[Call], arguments: list[Argument], types: dict[str, Any]) -> Match | None:
    """`types` are those of the class, for a method."""
    matches = [match for call in candidates if (match := _Attempt(call, arguments, types).run())]
    return min(matches, key=lambda match: match.cost, default=None)

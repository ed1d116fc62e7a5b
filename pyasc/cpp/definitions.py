"""An `OpDef`, as its host code declares it, in the terms of a `pyasc.Operator`."""

from __future__ import annotations

import keyword
from typing import Any, NamedTuple

from ..errors import CompileError
from ..ir import dtypes
from ..operators.attributes import REQUIRED, Attr
from ..operators.prototype import RESERVED_NAMES, Input, Output, snake_case
from .operator_host import HostRun

_NAMES = "float32 float16 int8 int32 uint8 - int16 uint16 uint32 int64 uint64 float64 bool"
DTYPES = {n: dtypes.as_dtype(name) for n, name in [*enumerate(_NAMES.split()), (27, "bfloat16")] if name != "-"}
NUMBERS = {dtype: number for number, dtype in DTYPES.items()}
_IGNORED, _OPTIONAL, _REQUIRED, _DYNAMIC = range(4)
_ND, _UNDEFINED = 2, 28
_ATTR_TYPES = {"Int": int, "Float": float, "Bool": bool, "String": str}


class Port(NamedTuple):
    """`name` is Python's, and `facts` are what its setters said. `by_value` marks an input that the host reads."""

    name: str
    declared_name: str
    facts: dict[str, Any]
    by_value: bool = False

    @property
    def is_list(self) -> bool:
        return self.facts.get("option") == _DYNAMIC

    @property
    def is_optional(self) -> bool:
        return self.facts.get("option") in (_OPTIONAL, _IGNORED)

    def choices(self, column: int, what: str = "dtype") -> tuple[int, ...]:
        """Its dtypes or formats in a column, or none if it has no say."""
        listed = self.facts.get(f"{what}s", ())
        return listed[min(column, len(listed) - 1) :][:1] or self.facts.get(f"{what}_choices", ())  # type: ignore[no-any-return]

    def format(self, column: int) -> int:
        choices = self.choices(column, "format")
        return _ND if _ND in choices or not choices else choices[0]


class Definition:
    def __init__(self, declared: HostRun, folder_name: str) -> None:
        if not declared.operators:
            cause = "; ".join(declared.errors) or "no file there has OP_ADD"
            raise CompileError(f"{folder_name}/op_host defines no operator: {cause}")
        self.name = name = min(declared.operators, key=lambda it: snake_case(it) != folder_name)
        config = declared.configs.get((name, "ascend910b")) or declared.configs.get((name, "ascend910_93"), "")
        self.info = {key: facts["value"] for key, facts in declared.parts[config, "info"].items()}
        self._taken = set(RESERVED_NAMES)

        def facts_of(role: str) -> list[tuple[str, dict[str, Any]]]:
            overrides = declared.parts[config, role]
            return [(key, facts | overrides.get(key, {})) for key, facts in declared.parts[name, role].items()]

        self.inputs = [
            Port(self._free_name(key), key, facts, "by_value" in facts or index in declared.read_by_value[name])
            for index, (key, facts) in enumerate(facts_of("input"))
        ]
        updated = {it.declared_name: it.name for it in self.inputs if not (it.is_optional or it.by_value)}
        self.outputs = [Port(updated.get(key) or self._free_name(key), key, facts) for key, facts in facts_of("output")]
        self.attrs = [Port(self._free_name(key), key, {"type": "Int"} | facts) for key, facts in facts_of("attr")]
        self.ports = [*self.inputs, *self.outputs]
        every = range(max([len(port.facts.get("dtypes", ())) for port in self.ports] + [1]))
        usable = [column for column in every if all(self._is_usable(port, column) for port in self.ports)]
        # Arrays are ND, so those columns come first.
        self.columns = sorted(usable, key=lambda column: any(port.format(column) != _ND for port in self.ports))
        if not self.columns:
            raise CompileError(f"pyasc has none of the combinations of dtypes that {name} takes")

    @staticmethod
    def _is_usable(port: Port, column: int) -> bool:
        choices = port.choices(column)
        return not choices or bool(DTYPES.keys() & choices) or (port.is_optional and choices == (_UNDEFINED,))

    def _free_name(self, name: str) -> str:
        while name in self._taken or keyword.iskeyword(name):
            name += "_"
        self._taken.add(name)
        return name

    def dtype(self, port: Port, column: int, preferred: int) -> int:
        choices = [number for number in port.choices(column) if number in DTYPES]
        return preferred if preferred in choices or not choices else choices[0]

    def column(self, given: list[tuple[Port, int]]) -> int | None:
        """The first that has these dtypes."""
        fitting = (c for c in self.columns if all(self.dtype(port, c, dtype) == dtype for port, dtype in given))
        return next(fitting, None)

    def _dtypes(self, port: Port) -> Any:
        if port.facts.get("dtypes"):
            return [DTYPES[self.dtype(port, column, 0)] for column in self.columns]
        return {DTYPES[number] for number in port.choices(0) if number in DTYPES} or None

    def _value_attr(self, port: Port) -> Attr:
        kind = DTYPES[self.dtype(port, self.columns[0], NUMBERS[dtypes.int64])].kind
        listed = {"f": list[float], "b": list[bool]}.get(kind, list[int])
        return Attr(port.name, listed, None if port.is_optional else REQUIRED)

    @staticmethod
    def _attr(port: Port) -> Attr:
        is_list, item = port.facts["type"].startswith("List"), _ATTR_TYPES[port.facts["type"].removeprefix("List")]
        default = port.facts.get("default", (() if is_list else item()) if port.is_optional else REQUIRED)
        if is_list and default is not REQUIRED:
            default = tuple(map(item, default))
        return Attr(port.name, list[item] if is_list else item, default)  # type: ignore[valid-type]

    def prototype(self) -> dict[str, Any]:
        """As in aclnn, an input that the host reads is a list of numbers. With no output, the first input is one."""
        tensors = [port for port in self.inputs if not port.by_value]
        return {
            "inputs": [
                Input(
                    it.name, self._dtypes(it), dynamic=it.is_list, optional=it.is_optional, scalar="scalar" in it.facts
                )
                for it in tensors
            ],
            "outputs": [Output(it.name, self._dtypes(it), dynamic=it.is_list) for it in self.outputs or tensors[:1]],
            "attrs": [*(self._value_attr(it) for it in self.inputs if it.by_value), *map(self._attr, self.attrs)],
        }

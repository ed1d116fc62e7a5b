"""Runs an operator's host code, in a process for each question. `operator_host.cpp` is the other end."""

from __future__ import annotations

import collections
import struct
import subprocess
from collections.abc import Sequence
from typing import Any, NamedTuple

from . import template_keys
from .executable import Executable
from .host_calls import HostCalls
from .process import Process
from .template_keys import Part


class Tensor(NamedTuple):
    """With Ascend C's numbers for its dtype and format."""

    dtype: int
    format: int
    shape: tuple[int, ...] = ()
    data: bytes | None = None


def _words(*numbers: int) -> bytes:
    return struct.pack(f"{len(numbers)}q", *numbers)


def _sized(data: bytes | None) -> bytes:
    return _words(-1) if data is None else _words(len(data)) + data + bytes(-len(data) % 8)


def _ports(ports: Sequence[Sequence[Tensor]]) -> bytes:
    def tensor(it: Tensor) -> bytes:
        return _words(it.dtype, it.format, len(it.shape), *it.shape) + _sized(it.data)

    return _words(len(ports)) + b"".join(_words(len(port)) + b"".join(map(tensor, port)) for port in ports)


def attribute_bytes(kind: str, value: Any) -> bytes:
    """`kind` is the name of its setter in `OpAttrDef`."""
    if kind == "String":
        return f"{value}\0".encode()
    code = {"Int": "q", "Float": "f", "Bool": "?"}[kind.removeprefix("List")]
    try:
        if kind.startswith("List"):
            return _words(len(value)) + struct.pack(f"{len(value)}{code}", *value)
        return struct.pack(code, value).ljust(8, b"\0")
    except (struct.error, OverflowError):
        raise ValueError(f"{value} is out of range for an attribute of the type {kind}") from None


def request(
    is_tiling: bool,
    name: str,
    inputs: Sequence[Sequence[Tensor]],
    outputs: Sequence[Sequence[Tensor]],
    attrs: Sequence[bytes],
) -> bytes:
    head = _words(is_tiling) + _sized(f"{name}\0".encode()) + _ports(inputs) + _ports(outputs)
    return head + _words(len(attrs)) + b"".join(map(_sized, attrs))


class HostRun(HostCalls):
    """All that one run says. Its declarations come first, and with no request they are all."""

    def __init__(self, program: Executable, request: bytes = b"") -> None:
        super().__init__()
        self._request = request
        self.operators: list[str] = []
        self.parts: dict[tuple[str, str], dict[str, dict[str, Any]]] = collections.defaultdict(dict)  # by scope, role
        self.configs: dict[tuple[str, str], str] = {}  # the scope of an operator's config for a chip
        self.read_by_value: dict[str, set[int]] = collections.defaultdict(set)
        self.private_attrs: dict[str, list[Any]] = collections.defaultdict(list)
        self.structs: dict[str, dict[str, tuple[str, int | None]]] = {}  # each field's type, and length if an array
        self.tiling_classes: dict[str, str] = {}
        self.template_parameters: dict[str, list[Part]] = {}  # by the file that declares them
        self.template_choices: dict[str, list[list[Part]]] = {}
        self.key_file: str | None = None  # whose declaration made the key
        self.errors: list[str] = []
        self.outputs: list[tuple[int, tuple[int, ...]]] = []
        self.result: tuple[Any, ...] = ()
        with Process(program, stdin=subprocess.DEVNULL, start_new_session=True) as process:
            if status := self.serve(process):
                self.errors.append(f"the host code ended with status {status}")

    def on_request(self) -> bytes:
        return self._request

    def on_refused(self, message: str) -> None:
        self.errors.append(message.strip())

    def on_operator(self, name: str) -> None:
        self.operators.append(name)

    def on_declare(self, scope: str, role: str, name: str, key: str, *values: Any) -> None:
        self.parts[scope, role].setdefault(name, {})[key] = values[0] if len(values) == 1 else values

    def on_config(self, operator: str, chip: str, scope: str) -> None:
        self.configs[operator, chip] = scope

    def on_reads_values(self, operator: str, inputs: tuple[int, ...]) -> None:
        self.read_by_value[operator].update(inputs)

    def on_private_attr(self, operator: str, value: Any) -> None:
        self.private_attrs[operator].append(value)

    def on_struct(self, name: str) -> None:
        self.structs.setdefault(name, {})

    def on_field(self, struct: str, name: str, kind: str, length: int | None = None) -> None:
        self.structs[struct][name] = kind, length

    def on_tiling_class(self, owner: str, struct: str) -> None:
        self.tiling_classes[owner] = struct

    def on_template_parameters(self, file: str, parts: tuple[Any, ...]) -> None:
        self.template_parameters[file] = [Part(*part) for part in parts]

    def on_template_choices(self, file: str, choices: tuple[Any, ...]) -> None:
        self.template_choices[file] = [[Part(*part) for part in choice] for choice in choices]

    def on_template_key(self, file: str, values: tuple[int, ...]) -> int:
        self.key_file = file or next(iter(self.template_parameters), "")
        return template_keys.pack(self.template_parameters.get(self.key_file, ()), values)

    def on_output(self, dtype: int, shape: tuple[int, ...]) -> None:
        self.outputs.append((dtype, shape))

    def on_done(self, *result: Any) -> None:
        self.result = result

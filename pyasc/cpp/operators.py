"""`operator`: an operator's folder as a `pyasc.Operator`."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ..chip.table import BLOCK_BYTES
from ..ir import dtypes
from ..ir.signature import Options
from ..operators.operator import Operator
from ..operators.plan import Plan
from ..operators.specs import TensorSpec, flatten
from .build import build
from .definitions import DTYPES, NUMBERS, Definition, Port
from .folders import Folder
from .operator_host import HostRun, Tensor, attribute_bytes, request
from .operator_kernels import Kernels
from .recipes import Recipe, absolute
from .symbols import PACKAGE

_HOST_PRELUDE = """#undef __CCE_AICORE__
#undef __NPU_ARCH__
#undef __DAV_C220_VEC__
#define PYASC_OPERATOR_HOST
#include "pyasc/host/operator_host.h"
"""
_FOR_OTHER_CHIPS = "-Wl,--unresolved-symbols=ignore-in-object-files,-z,lazy"  # their functions are never called
_PRIVATE_KINDS = {bool: "Bool", int: "Int", float: "Float", str: "String", tuple: "ListInt"}
Tensors = list[list[Tensor]]  # by port


def _fill(array: np.ndarray[Any, Any], value: float) -> None:
    array.fill(value)


class _Implementation:
    """The `infer` and `tiling` of one folder."""

    def __init__(self, path: str, include_dirs: tuple[str, ...], auto_sync: bool) -> None:
        self._arguments = path, include_dirs, auto_sync
        folder = Folder(path)
        sources = [*folder.host_sources(), os.path.join(PACKAGE, "operator_host.cpp")]
        folders = [*include_dirs, *folder.include_dirs()]
        self._host = build(Recipe.of(sources, None, folders, link=(_FOR_OTHER_CHIPS,), prelude=_HOST_PRELUDE))
        self._declared = HostRun(self._host)
        self.definition = Definition(self._declared, folder.path.name)
        self.prototype = self.definition.prototype()
        options = Options(strict=False, auto_sync=auto_sync)
        self._kernels = Kernels(folder, self._declared, self.definition, include_dirs, options)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._arguments

    def _named(self, values: tuple[Any, ...], *roles: str) -> dict[str, Any]:
        return dict(zip(dict.fromkeys(item.name for role in roles for item in self.prototype[role]), values))

    def _column(self, call: Mapping[str, Any]) -> int | None:
        ports = [port for port in self.definition.ports if not port.by_value]
        given = [(port, spec) for port in ports for spec in flatten([call.get(port.name)]) if spec is not None]
        return self.definition.column([(port, NUMBERS[spec.dtype]) for port, spec in given])

    def _values(self, port: Port, column: int, values: tuple[Any, ...]) -> np.ndarray[Any, Any]:
        dtype = DTYPES[self.definition.dtype(port, column, NUMBERS[dtypes.int64])]
        if dtype.kind in "iu" and not all(dtype.limits[0] <= value <= dtype.limits[1] for value in values):
            raise ValueError(f"{port.name} is {dtype}, which cannot hold {list(values)}")
        return np.array(values, dtype.dtype)

    def _tensors(self, ports: list[Port], column: int, call: Mapping[str, Any]) -> Tensors:
        def tensor(port: Port, it: Any) -> Tensor:
            data = it.tobytes() if port.by_value else None
            return Tensor(NUMBERS[dtypes.as_dtype(it.dtype)], port.format(column), it.shape, data)

        return [[tensor(port, it) for it in flatten([call[port.name]]) if it is not None] for port in ports]

    def _bind(self, values: tuple[Any, ...], *roles: str) -> tuple[dict[str, Any], int]:
        """A call's values by name, with an array for each input that the host reads, and its column."""
        call = self._named(values, *roles)
        column = self._column(call) or 0
        for port in self.definition.inputs:
            if port.by_value and call[port.name] is not None:
                call[port.name] = self._values(port, column, call[port.name])
        return call, column

    def _ask(self, is_tiling: bool, call: Mapping[str, Any], column: int, outputs: Tensors) -> HostRun:
        definition = self.definition
        attrs = [attribute_bytes(attr.facts["type"], call[attr.name]) for attr in definition.attrs]
        attrs += [attribute_bytes(_PRIVATE_KINDS[type(it)], it) for it in self._declared.private_attrs[definition.name]]
        inputs = self._tensors(definition.inputs, column, call)
        run = HostRun(self._host, request(is_tiling, definition.name, inputs, outputs, attrs))
        if not run.result:
            raise ValueError("; ".join(run.errors) or f"its {'tiling' if is_tiling else 'inference'} refuses this call")
        return run

    def _guess(self, port: Port, column: int, call: Mapping[str, Any]) -> list[Tensor]:
        """An output is like the input that it is or follows, or else the first, until inference says otherwise."""
        definition = self.definition
        followed = port.facts.get("follows", port.declared_name)
        present = [
            (it, tensors)
            for it, tensors in zip(definition.inputs, self._tensors(definition.inputs, column, call))
            if tensors
        ]
        present.sort(key=lambda it: (it[0].declared_name != followed, it[0].is_list != port.is_list))
        source, models = present[0] if present else (port, [Tensor(0, 0)])
        if port.is_list and not source.is_list:
            counts = [
                call[it.name] for it in definition.attrs if it.facts["type"] == "Int" and "num" in it.name.lower()
            ]
            models = models * max(counts[:1] + [1])
        return [
            Tensor(definition.dtype(port, column, model.dtype), port.format(column), model.shape)
            for model in (models if port.is_list else models[:1])
        ]

    def infer(self, *values: Any) -> Any:
        call, column = self._bind(values, "inputs", "attrs")
        ports = self.definition.outputs
        guesses = [self._guess(port, column, call) for port in ports]
        run = self._ask(False, call, column, [[guess._replace(shape=()) for guess in port] for port in guesses])
        (has_shapes,), inferred = run.result, iter(run.outputs)
        results: dict[str, Any] = {}
        for port, guessed in zip(ports, guesses):
            specs = []
            for guess, (number, shape) in zip(guessed, inferred):
                if "computed_shape" in port.facts or min(shape, default=0) < 0:
                    raise ValueError(f"the shape of {port.name} depends on the data, which pyasc does not support")
                spec = TensorSpec(shape if has_shapes else guess.shape, DTYPES.get(number, DTYPES[guess.dtype]))
                # aclnn never runs the inference of dtypes, so one that the prototype forbids goes unnoticed there.
                is_allowed = self._column({**results, port.name: spec, **call}) is not None
                specs.append(spec if is_allowed else TensorSpec(spec.shape, DTYPES[guess.dtype]))
            results[port.name] = tuple(specs) if port.is_list else specs[0]
        return tuple(results.values()) if len(results) > 1 else next(iter(results.values()), None)

    def tiling(self, plan: Plan, *values: Any) -> None:
        call, column = self._bind(values, "inputs", "outputs", "attrs")
        definition = self.definition
        run = self._ask(True, call, column, self._tensors(definition.outputs, column, call))
        blocks, key, data, workspace_size, needs_zeros = run.result
        if not blocks:
            raise ValueError("its tiling sets no block count")
        workspace = plan.workspace(max(workspace_size, BLOCK_BYTES))
        for port in definition.outputs:
            if ("initial" in port.facts or needs_zeros) and port.name not in [it.name for it in definition.inputs]:
                for tensor in flatten([call[port.name]]):
                    plan.host(_fill, tensor, port.facts.get("initial", 0))
        tensors = [plan.tensor_list(call[it.name]) if it.is_list else call[it.name] for it in definition.ports]
        tiling = np.frombuffer(bytearray(data + bytes(BLOCK_BYTES - len(data) % BLOCK_BYTES)), np.uint8)
        kernel = self._kernels.of([self._model(port, column, call) for port in definition.ports], key, run.key_file)
        plan.launch(kernel, blocks, *tensors, workspace, tiling, tiling_key=key)

    def _model(self, port: Port, column: int, call: Mapping[str, Any]) -> Tensor:
        """The first of a port's tensors, or one that it could have."""
        (tensors,) = self._tensors([port], column, call)
        return tensors[0] if tensors else Tensor(self.definition.dtype(port, column, 0), port.format(column))


def operator(
    folder: str | os.PathLike[str], *, include_dirs: Iterable[str | os.PathLike[str]] = (), auto_sync: bool = True
) -> Operator:
    """A `pyasc.Operator` from a folder with `op_host/` and `op_kernel/`, unedited.

    Its prototype, shape inference and tiling are the folder's own C++, and what they log as an error is in the
    `OperatorError`. The kernel is built when it is first needed, for each combination of dtypes, and always runs on the
    simulator. An input whose values the host code reads becomes the first attribute, a list of numbers. Without
    inference, an output has the shape of the first input. `auto_sync=False` stands for `--cce-auto-sync=off`.
    """
    it = _Implementation(os.path.abspath(folder), absolute(include_dirs), bool(auto_sync))
    return Operator(it.definition.name, **it.prototype, infer=it.infer, tiling=it.tiling)

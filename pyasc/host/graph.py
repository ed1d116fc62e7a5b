"""Operators wired into a graph: building one, and running it."""

from __future__ import annotations

import dataclasses
import hashlib
import os
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import platforms
from ..runtime.shipped import ShippedCode
from . import arrays, calls
from .graph_program import GraphProgram
from .operator import Operator
from .prototype import RESERVED_NAMES, is_name
from .specs import ShapeRange, TensorSpec, each, flatten
from .status import OperatorError, refusing


@dataclasses.dataclass(frozen=True, eq=False)
class GraphValue:
    """A tensor in a graph. Its `shape` and `dtype` are None where they depend on an input's extent of -1."""

    _graph: Graph
    _index: int
    _spec: TensorSpec | None

    @property
    def shape(self) -> tuple[int, ...] | None:
        return self._spec.shape if self._spec else None

    @property
    def dtype(self) -> Any:
        return self._spec.dtype if self._spec else None

    def __repr__(self) -> str:
        return f"%{self._index}"


class Data(NamedTuple):
    """A node that is a run-time input."""

    name: str
    accepts: ShapeRange
    value: GraphValue


class Const(NamedTuple):
    array: np.ndarray[Any, Any]
    value: GraphValue


class Apply(NamedTuple):
    """An operator node. An input is a group of values, or a number."""

    op: Operator
    inputs: tuple[Any, ...]
    attrs: tuple[Any, ...]
    outputs: tuple[Any, ...]


class Graph:
    """Inputs, constants and operator nodes, which run as one call and can be saved as a model file.

        graph = pyasc.Graph("block")
        x = graph.input("x", (-1, 64), pyasc.float32)
        normed = graph.node(pyasc.ops.rms_norm, x, weight, eps=1e-5)
        graph.output(graph.node(pyasc.ops.add, x, normed))
        y = graph(array)

    A node can only use values that exist, so there are no cycles. `metadata` is any JSON data, and is saved with it.
    """

    def __init__(self, name: str = "graph") -> None:
        self.name = str(name)
        self.metadata: dict[str, Any] = {}
        self._nodes: list[Data | Const | Apply] = []
        self._inputs: dict[str, Data] = {}
        self._outputs: list[GraphValue] = []
        self._value_count = 0
        self._constants: dict[tuple[Any, ...], GraphValue] = {}  # by shape, dtype and digest
        self._shipped: ShippedCode | None = None
        self._programs: dict[Any, GraphProgram] = {}

    def input(
        self, name: str, shape: Iterable[int], dtype: Any, ranges: Iterable[Sequence[int]] | None = None
    ) -> GraphValue:
        """Adds an input. An extent of -1 may differ between runs, within its (least, most) in `ranges` if given."""
        if not is_name(name) or name in (*self._inputs, *RESERVED_NAMES):
            raise self._error(f"{name!r} cannot name an input: use a new identifier other than 'out' and 'stream'")
        with refusing(f"graph {self.name}: input {name}"):
            accepts = ShapeRange(shape, dtype, ranges)
        node = self._inputs[name] = Data(name, accepts, self._value(accepts.fixed))
        self._nodes.append(node)
        return node.value

    def constant(self, array: Any) -> GraphValue:
        """Adds a copy of an array or a torch tensor, a parameter that requires grad included."""
        with self._refusing():
            return self._constant(array, "a constant")

    def node(self, op: Operator, /, *args: Any, **kwargs: Any) -> Any:
        """Adds `op(*args, **kwargs)` and returns its value, or a tuple of them. An array becomes a constant.

        An operator that works in place gives a new value here, and leaves the one it was given as it is.
        """
        if not isinstance(op, Operator):
            raise TypeError(f"a node needs a pyasc.Operator, such as pyasc.ops.add, not {op!r}")
        prototype = op._prototype
        given, attrs = prototype.bind(args, kwargs)
        attrs = prototype.convert_attrs(attrs)
        inputs = prototype.groups(op.inputs, given, self._operand)
        if all(value._spec for value in flatten(inputs) if isinstance(value, GraphValue)):
            specs = [
                each(lambda value: value._spec if isinstance(value, GraphValue) else ..., group) for group in inputs
            ]
            outputs = tuple(each(self._value, group) for group in prototype.resolve(specs, attrs)[1])
        elif any(port.dynamic for port in op.outputs):
            raise prototype.error("has a dynamic output, so in a graph its inputs need fixed shapes")
        else:
            outputs = tuple(self._value(None) for _ in op.outputs)
        self._nodes.append(Apply(op, inputs, attrs, outputs))
        return outputs[0] if len(outputs) == 1 else outputs

    def output(self, *values: GraphValue) -> None:
        """Adds values to what a run returns. Nodes that no output depends on are not run."""
        self._outputs += [self._own(value) for value in values]
        self._programs.clear()

    def run(self, /, *args: Any, out: Any = None, stream: Any = None, **kwargs: Any) -> Any:
        """Takes the inputs in order or by name, and returns the output, or a tuple of them, as an operator does."""
        with self._refusing():
            given = [arrays.adopt(value, name) for name, value in self._bind(args, kwargs)]
            program = self._program(tuple(map(arrays.spec_of, given, self._inputs)))
            results, outputs = program.checked_outputs(out, as_torch=bool(given) and arrays.is_tensor(given[0]))
        if self._shipped:
            self._shipped.run(program.run, given, outputs, stream)
        else:
            program.run(given, outputs, stream)
        return results[0] if len(results) == 1 else tuple(results)

    __call__ = run

    def infer(self, /, *args: Any, **kwargs: Any) -> Any:
        """The `TensorSpec` of what a run would return. The inputs are arrays or specs, and fixed ones need none."""
        specs = self._program(self._specs(args, kwargs)).output_specs
        return specs[0] if len(specs) == 1 else tuple(specs)

    def memory_size(self, /, *args: Any, **kwargs: Any) -> int:
        """The bytes that all intermediate values and workspaces share in one run. The inputs are as for `infer`."""
        return self._program(self._specs(args, kwargs)).memory_size

    def save(self, path: str | os.PathLike[str], *, native_code: bool = True) -> None:
        """Writes a model file. With `native_code` it holds the kernels too, compiled for this CPU and version."""
        from . import model_file

        model_file.save(self, path, native_code)

    @staticmethod
    def load(
        path: str | os.PathLike[str], *, operators: Iterable[Operator] = (), native_code: bool | None = None
    ) -> Graph:
        """Reads a model file. Operators are found by name in `operators`, then among those defined in this process.

        The file's machine code is ignored, unless `native_code` is True: then this graph runs it, with your rights.
        """
        from . import model_file

        return model_file.load(path, list(operators), bool(native_code))

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_programs": {}, "_shipped": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(vars(Graph()), **state)  # an older pickle lacks some

    def __str__(self) -> str:
        lines = [f"graph {self.name}:"]
        for node in self._nodes:
            if isinstance(node, Data):
                lines.append(f"{node.value} = input {node.name}: {node.accepts}")
            elif isinstance(node, Const):
                lines.append(f"{node.value} = constant: {node.value._spec}")
            else:
                arguments = [*map(repr, node.inputs), *(f"{a.name}={v!r}" for a, v in zip(node.op.attrs, node.attrs))]
                results = list(flatten(node.outputs))
                lines.append(
                    f"{', '.join(map(repr, results))} = {node.op.name}({', '.join(arguments)}): "
                    + ", ".join(str(value._spec or "?") for value in results)
                )
        return "\n  ".join([*lines, f"return {', '.join(map(repr, self._outputs))}"])

    def _error(self, message: str) -> OperatorError:
        return OperatorError(f"graph {self.name}: {message}")

    def _refusing(self) -> refusing:
        return refusing(f"graph {self.name}")

    def _value(self, spec: TensorSpec | None) -> GraphValue:
        self._value_count += 1
        self._programs.clear()
        return GraphValue(self, self._value_count - 1, spec)

    def _own(self, value: Any) -> GraphValue:
        if not isinstance(value, GraphValue) or value._graph is not self:
            found = "a value of another graph" if isinstance(value, GraphValue) else type(value).__name__
            raise self._error(f"expected one of its own values, from input(), constant() or node(), not {found}")
        return value

    def _constant(self, array: Any, name: str) -> GraphValue:
        adopted = arrays.adopt(array.detach() if arrays.is_tensor(array) else array, name)
        spec = arrays.spec_of(adopted, name)
        packed = np.asarray(arrays.as_numpy(adopted), spec.dtype.dtype, order="C")
        key = (spec.shape, spec.dtype.name, hashlib.sha256(packed.reshape(-1).view(np.uint8).data).digest())
        if key not in self._constants:
            self._nodes.append(node := Const(packed.copy(), self._value(spec)))
            self._constants[key] = node.value
        return self._constants[key]

    def _operand(self, value: Any, port: Any) -> Any:
        if port.scalar and calls.is_number(value):
            return value.item() if isinstance(value, np.generic) else value
        return self._own(value) if isinstance(value, GraphValue) else self._constant(value, port.name)

    def _bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[tuple[str, Any]]:
        names = list(self._inputs)
        if len(args) > len(names) or set(kwargs) != set(names[len(args) :]):
            got = ", ".join([f"{len(args)} by position", *kwargs])
            raise self._error(f"its inputs are ({', '.join(names)}), but it got {got}")
        return [*zip(names, args), *((name, kwargs[name]) for name in names[len(args) :])]

    def _specs(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        fixed = tuple(node.accepts.fixed for node in self._inputs.values())
        if all(fixed) and not args and not kwargs:
            return fixed
        return tuple(TensorSpec(value.shape, value.dtype) for _, value in self._bind(args, kwargs))

    def _sample_inputs(self) -> list[tuple[TensorSpec, ...]]:
        """Inputs to check and compile for, when the extents are not known yet: small, middling and large ones."""
        ranges = [node.accepts for node in self._inputs.values()]
        least = max([1, *(low for accepts in ranges for low, _ in accepts.ranges)])
        return list(
            dict.fromkeys(tuple(accepts.sample(max(least, extent)) for accepts in ranges) for extent in (1, 64, 1024))
        )

    def _program(self, specs: tuple[TensorSpec, ...]) -> GraphProgram:
        key = (specs, platforms.current)
        program = self._programs.get(key)
        if program is None or not program.is_current():
            if not self._outputs:
                raise self._error("it has no outputs: call graph.output(value)")
            for node, spec in zip(self._inputs.values(), specs):
                if spec not in node.accepts:
                    raise self._error(f"input {node.name} must be {node.accepts}, not {spec}")
            program = GraphProgram(
                {node.value: spec for node, spec in zip(self._inputs.values(), specs)},
                {node.value: node.array for node in self._nodes if isinstance(node, Const)},
                [node for node in self._nodes if isinstance(node, Apply)],
                list(self._outputs),
            )
            calls.remember(self._programs, key, program, limit=16)  # each keeps its memory
        return program

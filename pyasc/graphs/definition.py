"""The nodes of a graph, and the calls that add them."""

from __future__ import annotations

import dataclasses
import hashlib
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..operators import arrays, calls
from ..operators.operator import Operator
from ..operators.prototype import RESERVED_NAMES, is_name
from ..operators.specs import ShapeRange, TensorSpec, each, flatten, is_integer, reshaped
from ..operators.status import OperatorError, refusing


@dataclasses.dataclass(frozen=True, eq=False)
class GraphValue:
    """A tensor in a graph. Its `shape` and `dtype` are None where they depend on an input's extent of -1."""

    _graph: GraphDefinition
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
    mutable: bool = False


class Const(NamedTuple):
    array: np.ndarray[Any, Any]
    value: GraphValue


class View(NamedTuple):
    """A node that gives a value's memory another shape."""

    source: GraphValue
    shape: tuple[int, ...]
    value: GraphValue


class Apply(NamedTuple):
    """An operator node. An input is a group of values, or a number."""

    op: Operator
    inputs: tuple[Any, ...]
    attrs: tuple[Any, ...]
    outputs: tuple[Any, ...]


class GraphDefinition:
    """What a `Graph` consists of, which is also what a model file holds."""

    def __init__(self, name: str = "graph") -> None:
        self.name = str(name)
        self.metadata: dict[str, Any] = {}
        self._nodes: list[Data | Const | View | Apply] = []
        self._inputs: dict[str, Data] = {}
        self._outputs: list[GraphValue] = []
        self._value_count = 0
        self._constants: dict[tuple[Any, ...], GraphValue] = {}  # by shape, dtype and digest
        self._bases: dict[GraphValue, GraphValue] = {}  # of each view, the value that is no view
        self._states: dict[GraphValue, str] = {}  # the values that a mutable input has held, with its name
        self._latest: dict[str, GraphValue] = {}  # what each mutable input holds after the nodes so far

    def input(
        self,
        name: str,
        shape: Iterable[int],
        dtype: Any,
        ranges: Iterable[Sequence[int]] | None = None,
        *,
        mutable: bool = False,
    ) -> GraphValue:
        """Adds an input. An extent of -1 may differ between runs, within its (least, most) in `ranges` if given.

        Nodes that work in place on a `mutable` input change the caller's array.
        """
        if not is_name(name) or name in (*self._inputs, *RESERVED_NAMES):
            raise self._error(f"{name!r} cannot name an input: use a new identifier other than 'out' and 'stream'")
        with refusing(f"graph {self.name}: input {name}"):
            accepts = ShapeRange(shape, dtype, ranges)
        node = self._inputs[name] = Data(name, accepts, self._value(accepts.fixed), bool(mutable))
        self._nodes.append(node)
        if mutable:
            self._states[node.value], self._latest[name] = name, node.value
        return node.value

    def constant(self, array: Any) -> GraphValue:
        """Adds a copy of an array or a torch tensor, a parameter that requires grad included."""
        with self._refusing():
            return self._constant(array, "a constant")

    def reshape(self, value: GraphValue, shape: int | Iterable[int]) -> GraphValue:
        """Adds a view of a value with another shape, in which one extent may be -1. Nothing is copied."""
        source, extents = self._own(value), tuple(shape) if isinstance(shape, Iterable) else (shape,)
        if not all(is_integer(extent) and extent >= -1 for extent in extents) or extents.count(-1) > 1:
            raise self._error(f"a shape is made of non-negative integers and at most one -1, not {shape!r}")
        extents = tuple(map(int, extents))
        with self._refusing():
            view = self._value(source._spec and reshaped(source._spec, extents))
        self._nodes.append(View(source, extents, view))
        self._bases[view] = self._base(source)
        return view

    def node(self, op: Operator, /, *args: Any, **kwargs: Any) -> Any:
        """Adds `op(*args, **kwargs)` and returns its value, or a tuple of them. An array becomes a constant.

        An operator that works in place gives a new value here, and leaves the one it was given as it is. If that was a
        mutable input, the caller's array takes the new value.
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
        node = Apply(op, inputs, attrs, outputs)
        self._follow_updates(node)
        self._nodes.append(node)
        return outputs[0] if len(outputs) == 1 else outputs

    def output(self, *values: GraphValue) -> None:
        """Adds values to what a run returns. Nodes that no output depends on are not run."""
        self._outputs += [self._own(value) for value in values]
        self._changed()

    def __str__(self) -> str:
        lines = [f"graph {self.name}:"]
        for node in self._nodes:
            if isinstance(node, Data):
                lines.append(f"{node.value} = {'mutable ' * node.mutable}input {node.name}: {node.accepts}")
            elif isinstance(node, View):
                lines.append(f"{node.value} = reshape({node.source}, {node.shape}): {node.value._spec or '?'}")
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
        self._changed()
        return GraphValue(self, self._value_count - 1, spec)

    def _own(self, value: Any) -> GraphValue:
        if not isinstance(value, GraphValue) or value._graph is not self:
            found = "a value of another graph" if isinstance(value, GraphValue) else type(value).__name__
            raise self._error(f"expected one of its own values, from input(), constant() or node(), not {found}")
        return value

    def _base(self, value: GraphValue) -> GraphValue:
        return self._bases.get(value, value)

    def _follow_updates(self, node: Apply) -> None:
        """Notes what a node leaves in the mutable inputs. Each has one history, so that no update is lost."""
        updated: dict[str, GraphValue] = {}
        for port, results in zip(node.op.outputs, node.outputs):
            if (position := node.op._prototype.positions.get(port.name)) is not None:
                for old, new in zip(map(self._base, flatten([node.inputs[position]])), flatten([results])):
                    if name := self._states.get(old):
                        if name in updated or self._latest[name] is not old:
                            raise self._error(
                                f"{node.op.name} would update {old}, but the mutable input {name} has been updated "
                                "since: pass the value that the latest update gave"
                            )
                        updated[name] = new
        self._latest.update(updated)
        self._states.update((value, name) for name, value in updated.items())

    def _constant(self, array: Any, name: str) -> GraphValue:
        adopted = arrays.adopt(array.detach() if arrays.is_tensor(array) else array, name)
        spec = arrays.spec_of(adopted, name)
        packed = np.asarray(arrays.as_numpy(adopted), spec.dtype.dtype, order="C")
        key = (spec.shape, spec.dtype.name, hashlib.sha256(packed.reshape(-1).view(np.uint8).data).digest())
        if key not in self._constants:
            self._nodes.append(
                node := Const(arrays.carve(arrays.aligned_bytes(spec.nbytes), 0, spec), self._value(spec))
            )
            node.array[...] = packed
            self._constants[key] = node.value
        return self._constants[key]

    def _operand(self, value: Any, port: Any) -> Any:
        if port.scalar and calls.is_number(value):
            return value.item() if isinstance(value, np.generic) else value
        return self._own(value) if isinstance(value, GraphValue) else self._constant(value, port.name)

    def _changed(self) -> None:
        """Called when a value or an output is added."""

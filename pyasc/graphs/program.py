"""A graph for one set of input shapes: its schedules in order, and a place in memory for every value."""

from __future__ import annotations

import dataclasses
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

from ..ir import dtypes
from ..operators import arrays, calls
from ..operators.plan import Schedule, aligned
from ..operators.specs import TensorSpec, each, flatten, reshaped, transposed
from .definition import Apply, Const, GraphDefinition, View


@dataclasses.dataclass(eq=False)
class _Buffer:
    """Memory that is in use from step `first` to step `last`. It is `shared` if it lies in the common block.

    A run keeps its tensors in one list, and `places` says where this memory is in it, in each shape that it is given.
    """

    spec: TensorSpec
    first: int = 0
    last: int = 0
    shared: bool = False
    offset: int = 0
    places: dict[tuple[int, ...], int] = dataclasses.field(default_factory=dict)

    @property
    def place(self) -> int:
        return self.places[self.spec.shape]

    def bind(self, tensors: list[Any], array: Any) -> None:
        for shape, place in self.places.items():
            tensors[place] = array if array.shape == shape else array.reshape(shape)


class _Step(NamedTuple):
    schedule: Schedule
    copies: list[tuple[int, int]]  # destination and source, which spare a value from an in-place operator
    places: list[int]
    workspace: int  # 0, which is the place of None, if it has none


def _needed(graph: GraphDefinition) -> list[Apply | View]:
    """The nodes that the outputs and the mutable inputs depend on."""
    wanted, kept = {*graph._outputs, *graph._latest.values()}, list[Apply | View]()
    for node in reversed(graph._nodes):
        if isinstance(node, View) and node.value in wanted:
            kept.append(node)
            wanted.add(node.source)
        elif isinstance(node, Apply) and wanted.intersection(flatten(node.outputs)):
            kept.append(node)
            wanted.update(flatten(node.inputs))
    return kept[::-1]


def transposable_inputs(graph: GraphDefinition) -> list[int]:
    """The inputs that may stay transposed views, since every node that reads them has a flag for that."""
    packed = {*graph._outputs, *graph._states}
    for node in _needed(graph):
        if isinstance(node, View):
            packed.add(node.source)
        else:
            flagged = node.op._prototype.transposing
            packed.update(flatten(group for position, group in enumerate(node.inputs) if position not in flagged))
    return [index for index, node in enumerate(graph._inputs.values()) if node.value not in packed]


def _place(buffers: Sequence[_Buffer]) -> int:
    """Gives each buffer, largest first, the lowest offset that is free throughout its life. Returns the total size."""
    placed: list[_Buffer] = []
    for buffer in sorted(buffers, key=lambda buffer: -buffer.spec.nbytes):
        rivals = [other for other in placed if other.first <= buffer.last and buffer.first <= other.last]
        for other in sorted(rivals, key=lambda other: other.offset):
            if buffer.offset + buffer.spec.nbytes <= other.offset:
                break
            buffer.offset = max(buffer.offset, aligned(other.offset + other.spec.nbytes))
        placed.append(buffer)
    return max((aligned(buffer.offset + buffer.spec.nbytes) for buffer in buffers), default=0)


class GraphProgram:
    """A value and its views have one home, which is kept under the value.

    `turned` lists the inputs that come as transposed views. Their nodes get them untransposed, with a flag flipped.
    """

    def __init__(self, graph: GraphDefinition, specs: Sequence[TensorSpec], turned: Sequence[int]) -> None:
        self._base = graph._base
        self._tensors: list[Any] = [None]  # what each run's list starts from: the constants are in it
        self._buffers: list[_Buffer] = []
        self._inputs = [self._buffer(transposed(spec) if n in turned else spec) for n, spec in enumerate(specs)]
        self._turned = {node.value: n for n, node in enumerate(graph._inputs.values()) if n in turned}
        self._homes = {node.value: buffer for node, buffer in zip(graph._inputs.values(), self._inputs)}
        self._mutable = {self._homes[graph._inputs[name].value]: name for name in graph._latest}
        self._homes.update((node.value, self._constant(node.array)) for node in graph._nodes if isinstance(node, Const))
        self._specs = {value: buffer.spec for value, buffer in self._homes.items()}

        nodes = _needed(graph)
        uses = [flatten(node.inputs) if isinstance(node, Apply) else () for node in nodes] + [graph._outputs]
        self._last_use = {self._base(value): index for index, values in enumerate(uses) for value in values}
        self._steps = []
        for index, node in enumerate(nodes):
            if isinstance(node, View):
                self._specs[node.value] = reshaped(self._specs[node.source], node.shape)
            else:
                self._steps.append(self._step(index, node))
        self._origins = {step.schedule.origins for step in self._steps if step.schedule.origins}

        self.output_specs = [self._specs[value] for value in graph._outputs]
        self._outputs = [self._homes[self._base(value)] for value in graph._outputs]
        self._output_places = list(map(self._place_of, self._outputs, self.output_specs))
        # A node writes an output straight into the caller's array. Inputs, constants and repeats have to be copied.
        self._direct = []
        for buffer in self._outputs:
            self._direct.append(buffer.shared)
            buffer.shared = False
        self._shared = [buffer for buffer in self._buffers if buffer.shared]
        self.memory_size = _place(self._shared)
        # A block is free again once its run has ended or, for later runs on the same stream, has been queued.
        self._idle: list[list[Any]] = []
        self._idle_on_stream: weakref.WeakKeyDictionary[Any, list[list[Any]]] = weakref.WeakKeyDictionary()

    def is_current(self) -> bool:
        """False once a kernel of one of its operators has been redefined."""
        return all(origins.unchanged() for origins in self._origins)

    def _buffer(self, spec: TensorSpec, step: int | None = None) -> _Buffer:
        """A shared buffer that comes into use at a step, or without one a buffer whose memory comes from outside."""
        buffer = _Buffer(spec) if step is None else _Buffer(spec, step, step, shared=True)
        self._buffers.append(buffer)
        self._place_of(buffer, spec)
        return buffer

    def _place_of(self, buffer: _Buffer | None, spec: TensorSpec) -> int:
        if buffer is None:
            return 0
        if spec.shape not in buffer.places:
            buffer.places[spec.shape] = len(self._tensors)
            self._tensors.append(None)
            if (known := self._tensors[buffer.place]) is not None:
                buffer.bind(self._tensors, known)
        return buffer.places[spec.shape]

    def _constant(self, array: Any) -> _Buffer:
        buffer = self._buffer(TensorSpec(array.shape, array.dtype))
        buffer.bind(self._tensors, array)
        return buffer

    def _step(self, index: int, node: Apply) -> _Step:
        homes, operands = self._homes, [*map(self._base, flatten(node.inputs))]
        specs = tuple(
            each(lambda value: ... if calls.is_number(value) else self._specs[value], group) for group in node.inputs
        )
        prototype = node.op._prototype
        turned = [position for position in prototype.transposing if node.inputs[position] in self._turned]
        schedule = node.op._schedule(specs, prototype.flipped(node.attrs, turned))
        buffers: list[Any] = [
            self._constant(calls.number_as_tensor(value, spec, prototype))
            if calls.is_number(value)
            else value and homes[value]
            for value, spec in zip(operands, schedule.specs)
        ]
        buffers += [self._buffer(spec, index) for spec in schedule.specs[len(operands) :]]
        copies = []
        for position, value in zip(schedule.written, flatten(node.outputs), strict=True):
            if position < len(operands):
                old, source = operands[position], buffers[position]
                is_still_needed = buffers.count(source) > 1 or self._last_use[old] > index
                if is_still_needed or not (source.shared or source in self._mutable):
                    spare = self._buffer(source.spec, index)
                    copies.append((spare.place, source.place))
                    if source in self._mutable:  # the update stays in the caller's array, and the old value moves
                        homes[old], spare.last = spare, self._last_use[old]
                        buffers = [spare if b is source and n != position else b for n, b in enumerate(buffers)]
                    else:
                        buffers[position] = spare
            spec = schedule.specs[position]
            homes[value], self._specs[value] = buffers[position], TensorSpec(spec.shape, spec.dtype)
            homes[value].last = self._last_use.get(value, index)
        size = schedule.workspace_size
        workspace = self._buffer(TensorSpec(size, dtypes.uint8), index).place if size else 0
        return _Step(schedule, copies, list(map(self._place_of, buffers, schedule.specs)), workspace)

    def checked_outputs(self, inputs: Sequence[Any], out: Any) -> tuple[Sequence[Any], Sequence[Any]]:
        """What a run returns, and the same as adopted arrays. Raises `ValueError`."""
        mutable = {buffer: array for buffer, array in zip(self._inputs, inputs) if buffer in self._mutable}
        for buffer, array in mutable.items():
            arrays.require_writable(array, f"the mutable input {self._mutable[buffer]}")
        if out is None:
            as_torch = bool(inputs) and arrays.is_tensor(inputs[0])
            results = [
                mutable[buffer] if buffer in mutable and spec == buffer.spec else arrays.allocator(spec, as_torch)()
                for buffer, spec in zip(self._outputs, self.output_specs)
            ]
            return results, results
        given = out if isinstance(out, (tuple, list)) else [out]
        if len(given) != len(self._outputs):
            raise ValueError(f"out= must hold its {len(self._outputs)} outputs, not {len(given)}")
        return given, [
            arrays.adopt_as(value, spec, f"output {index}")
            for index, (value, spec) in enumerate(zip(given, self.output_specs))
        ]

    def run(self, inputs: Sequence[Any], outputs: Sequence[Any], stream: Any) -> None:
        if self._turned:
            inputs = arrays.transposed_at(inputs, self._turned.values())
        idle = self._idle if stream is None else self._idle_on_stream.setdefault(stream, [])
        try:
            block = idle.pop()
        except IndexError:
            block, memory = list(self._tensors), arrays.aligned_bytes(self.memory_size)
            for buffer in self._shared:
                buffer.bind(block, arrays.carve(memory, buffer.offset, buffer.spec))
        self._run_in(list(block), inputs, outputs, stream)
        idle.append(block)

    def _run_in(self, tensors: list[Any], inputs: Sequence[Any], outputs: Sequence[Any], stream: Any) -> None:
        last_copies = self._bind_arguments(tensors, inputs, outputs, stream)
        pick = tensors.__getitem__
        for schedule, copies, places, workspace in self._steps:
            for destination, source in copies:
                arrays.copy(tensors[destination], tensors[source], stream)
            if workspace:
                schedule.run_steps(tuple(map(pick, places)), stream, tensors[workspace])
            else:
                schedule.run_packed(tuple(map(pick, places)), stream)
        for array, place in last_copies:
            arrays.copy(array, tensors[place], stream)

    def _bind_arguments(
        self, tensors: list[Any], inputs: Sequence[Any], outputs: Sequence[Any], stream: Any
    ) -> list[tuple[Any, int]]:
        """Binds the caller's arrays, or stand-ins for those that are strided or overlap where one is written. Returns
        the arrays that remain to be filled after the last step, each with the place of its value."""
        mutable = {buffer: array for buffer, array in zip(self._inputs, inputs) if buffer in self._mutable}
        # An output that is its own mutable input needs nothing done.
        rest = [index for index, buffer in enumerate(self._outputs) if mutable.get(buffer) is not outputs[index]]
        given = [*inputs, *(outputs[index] for index in rest)]
        watched = [index for index, buffer in enumerate(self._inputs) if buffer in mutable or buffer in self._outputs]
        aliased = arrays.overlapping(given, [*watched, *range(len(inputs), len(given))])
        usable = [arrays.is_packed(array) and index not in aliased for index, array in enumerate(given)]
        last_copies = []
        for index, is_usable in zip(rest, usable[len(inputs) :]):
            buffer, array = self._outputs[index], outputs[index]
            if self._direct[index]:
                buffer.bind(tensors, array if is_usable else arrays.allocator(buffer.spec)())
            if not (self._direct[index] and is_usable):
                last_copies.append((array, self._output_places[index]))
        for buffer, array, is_usable in zip(self._inputs, inputs, usable):
            buffer.bind(tensors, array if is_usable else arrays.allocator(buffer.spec)())
            if not is_usable:
                arrays.copy(tensors[buffer.place], array, stream)
                if buffer in mutable:
                    last_copies.append((array, buffer.place))
        return last_copies

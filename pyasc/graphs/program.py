"""A graph for one set of input shapes: its schedules in order, and a place in memory for every value."""

from __future__ import annotations

import dataclasses
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..ir import dtypes
from ..operators import arrays, calls
from ..operators.plan import Schedule, aligned
from ..operators.specs import TensorSpec, each, flatten
from .definition import Apply, GraphValue


@dataclasses.dataclass(eq=False)
class _Buffer:
    """Memory that is in use from step `first` to step `last`. It is `shared` if it lies in the common block."""

    spec: TensorSpec
    first: int = 0
    last: int = 0
    shared: bool = False
    offset: int = 0


class _Step(NamedTuple):
    schedule: Schedule
    copies: list[tuple[_Buffer, _Buffer]]  # destination and source, which spare a value from an in-place operator
    tensors: list[Any]
    workspace: _Buffer | None


def _needed(nodes: Sequence[Apply], outputs: Sequence[GraphValue]) -> list[Apply]:
    wanted, kept = set(outputs), []
    for node in reversed(nodes):
        if wanted.intersection(flatten(node.outputs)):
            kept.append(node)
            wanted.update(flatten(node.inputs))
    return kept[::-1]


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
    def __init__(
        self,
        inputs: dict[GraphValue, TensorSpec],
        constants: dict[GraphValue, Any],
        nodes: Sequence[Apply],
        outputs: Sequence[GraphValue],
    ) -> None:
        self._homes = {value: _Buffer(spec) for value, spec in inputs.items()}
        self._inputs = list(self._homes.values())
        self._constants: dict[_Buffer | None, Any] = {None: None}
        self._homes.update((value, self._constant(array)) for value, array in constants.items())
        nodes = _needed(nodes, outputs)
        self._last_use = {value: index for index, node in enumerate(nodes) for value in flatten(node.inputs)}
        self._last_use.update(dict.fromkeys(outputs, len(nodes)))
        self._steps = [self._step(index, node) for index, node in enumerate(nodes)]
        self._origins = {step.schedule.origins for step in self._steps if step.schedule.origins}

        self._outputs = [self._homes[value] for value in outputs]
        self.output_specs = [buffer.spec for buffer in self._outputs]
        # A node writes an output straight into the caller's array. Inputs, constants and repeats have to be copied.
        self._direct = []
        for buffer in self._outputs:
            self._direct.append(buffer.shared)
            buffer.shared = False
        buffers = [*self._homes.values(), *(step.workspace for step in self._steps)]
        self._shared = [buffer for buffer in dict.fromkeys(buffers) if buffer and buffer.shared]
        self.memory_size = _place(self._shared)
        # A block is free again once its run has ended or, for later runs on the same stream, has been queued.
        self._idle: list[dict[Any, Any]] = []
        self._idle_on_stream: weakref.WeakKeyDictionary[Any, list[dict[Any, Any]]] = weakref.WeakKeyDictionary()

    def is_current(self) -> bool:
        """False once a kernel of one of its operators has been redefined."""
        return all(origins.unchanged() for origins in self._origins)

    def _constant(self, array: np.ndarray[Any, Any]) -> _Buffer:
        buffer = _Buffer(TensorSpec(array.shape, array.dtype))
        self._constants[buffer] = array
        return buffer

    def _step(self, index: int, node: Apply) -> _Step:
        homes, operands = self._homes, list(flatten(node.inputs))
        specs = tuple(
            each(lambda value: ... if calls.is_number(value) else homes[value].spec, group) for group in node.inputs
        )
        schedule = node.op._schedule(specs, node.attrs)
        tensors = [
            self._constant(calls.number_as_tensor(value, spec, node.op._prototype))
            if calls.is_number(value)
            else value and homes[value]
            for value, spec in zip(operands, schedule.specs)
        ]
        tensors += [_Buffer(spec, index, index, shared=True) for spec in schedule.specs[len(operands) :]]
        copies = []
        for position, value in zip(schedule.written, flatten(node.outputs), strict=True):
            source = tensors[position]
            if position < len(operands) and not (
                source.shared and tensors.count(source) == 1 and self._last_use[operands[position]] == index
            ):
                tensors[position] = _Buffer(source.spec, index, index, shared=True)
                copies.append((tensors[position], source))
            homes[value] = tensors[position]
            homes[value].last = self._last_use.get(value, index)
        workspace = _Buffer(TensorSpec(schedule.workspace_size, dtypes.uint8), index, index, shared=True)
        return _Step(schedule, copies, tensors, workspace if schedule.workspace_size else None)

    def checked_outputs(self, out: Any, as_torch: bool) -> tuple[Sequence[Any], Sequence[Any]]:
        """What a run returns, and the same as adopted arrays. Raises `ValueError`."""
        if out is None:
            fresh = [arrays.allocator(spec, as_torch)() for spec in self.output_specs]
            return fresh, fresh
        given = out if isinstance(out, (tuple, list)) else [out]
        if len(given) != len(self._outputs):
            raise ValueError(f"out= must hold its {len(self._outputs)} outputs, not {len(given)}")
        return given, [
            arrays.adopt_as(value, spec, f"output {index}")
            for index, (value, spec) in enumerate(zip(given, self.output_specs))
        ]

    def run(self, inputs: Sequence[Any], outputs: Sequence[Any], stream: Any) -> None:
        idle = self._idle if stream is None else self._idle_on_stream.setdefault(stream, [])
        try:
            block = idle.pop()
        except IndexError:
            memory = np.empty(self.memory_size, np.uint8)
            block = {**self._constants, **{b: arrays.carve(memory, b.offset, b.spec) for b in self._shared}}
        self._run_in(dict(block), [*inputs], [*outputs], stream)
        idle.append(block)

    def _run_in(self, tensors: dict[Any, Any], inputs: list[Any], outputs: list[Any], stream: Any) -> None:
        for buffer, array in zip(self._inputs, inputs):
            tensors[buffer] = array
            if not arrays.is_packed(array) or (buffer in self._outputs and arrays.overlaps_any(array, outputs)):
                tensors[buffer] = arrays.allocator(buffer.spec)()
                arrays.copy(tensors[buffer], array, stream)
        for index, (buffer, array) in enumerate(zip(self._outputs, outputs)):
            if self._direct[index]:
                others = [*inputs, *outputs[:index], *outputs[index + 1 :]]
                is_usable = arrays.is_packed(array) and not arrays.overlaps_any(array, others)
                tensors[buffer] = array if is_usable else arrays.allocator(buffer.spec)()
        for step in self._steps:
            for destination, source in step.copies:
                arrays.copy(tensors[destination], tensors[source], stream)
            step.schedule.run_steps(
                tuple([tensors[buffer] for buffer in step.tensors]), stream, tensors[step.workspace]
            )
        for buffer, array in zip(self._outputs, outputs):
            if tensors[buffer] is not array:
                arrays.copy(array, tensors[buffer], stream)

"""The launches of one operator call, recorded once by its tiling function and replayed for each call like it."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from .. import _switches
from ..chip import platforms
from ..ir import dtypes
from ..language.memory.lists import TensorList
from ..runtime.binding.arrays import announce_write
from . import arrays
from .origins import Origins
from .specs import TensorSpec, each, flatten, reshaped

ALIGNMENT = 512  # of each tensor within a workspace, as the device's allocator gives
Step = Callable[[tuple[Any, ...], Any], object]  # takes a call's tensors and its stream


def aligned(nbytes: int) -> int:
    return -(-nbytes // ALIGNMENT) * ALIGNMENT


class Slot(TensorSpec):
    """What a tiling function holds in place of a tensor: its position among the call's tensors."""

    __slots__ = ("_index",)

    def __init__(self, spec: TensorSpec, index: int) -> None:
        super().__init__(spec.shape, spec.dtype)
        self._index = index

    def reshape(self, *shape: Any) -> Slot:
        """The same tensor with another shape, in which one extent may be -1."""
        extents = tuple(shape[0]) if len(shape) == 1 and isinstance(shape[0], Iterable) else shape
        return Slot(reshaped(self, extents), self._index)


class _Listed(tuple[Slot, ...]):
    """The members of a `TensorList`."""


def _holds_tensors(value: Any) -> bool:
    return isinstance(value, Slot) or (isinstance(value, (tuple, list)) and any(map(_holds_tensors, value)))


def _fill(value: Any, tensors: Sequence[Any], view: Callable[[Any], Any]) -> Any:
    """`value` with a call's tensors in place of its slots."""
    if isinstance(value, Slot):
        tensor = view(tensors[value._index])
        return tensor if tensor.shape == value.shape else tensor.reshape(value.shape)
    if not _holds_tensors(value):
        return value
    items = [_fill(item, tensors, view) for item in value]
    if isinstance(value, _Listed):
        return TensorList(items)
    return getattr(type(value), "_make", type(value))(items)


def _apply(
    function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], tensors: Sequence[Any], view: Callable[[Any], Any]
) -> object:
    return function(
        *[_fill(value, tensors, view) for value in args],
        **{name: _fill(value, tensors, view) for name, value in kwargs.items()},
    )


def _same(tensor: Any) -> Any:
    return tensor


def _clear(array: np.ndarray[Any, Any]) -> None:
    array.fill(0)


class Plan:
    """The first argument of a tiling function, which tells it what to run.

    Steps run in the order they were added. Their arguments may be the tiling function's tensors, tuples and reshapes of
    those, and any other values, which are kept as they are.
    """

    def __init__(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        self.platform = platforms.current
        self._steps: list[Callable[[], Step]] = []
        self._has_host_steps = False
        self._temporaries: list[TensorSpec] = []
        self._arguments = len(list(flatten([*inputs, *outputs])))
        indices = itertools.count()
        self._slots = [
            each(lambda spec: Slot(spec, next(indices)), group) if group is not None else (next(indices), None)[1]
            for group in (*inputs, *outputs)
        ]

    def workspace(self, shape: int | Iterable[int], dtype: Any = dtypes.uint8) -> Slot:
        """A temporary tensor with unspecified contents. `plan.workspace(n)` is n bytes."""
        self._temporaries.append(TensorSpec(shape, dtype))
        return Slot(self._temporaries[-1], self._arguments + len(self._temporaries) - 1)

    def launch(self, kernel: Any, blocks: int, /, *args: Any, **kwargs: Any) -> None:
        """Adds `kernel[blocks](*args, **kwargs)`. A tiling key is an argument for a `pyasc.ConstExpr` parameter."""

        def function(*args: Any, stream: Any, **kwargs: Any) -> None:
            kernel[blocks, stream](*args, **kwargs)

        def build() -> Step:
            pick = self._picker(args, kwargs, shapes_matter=False)
            if pick is None:
                return lambda tensors, stream: _apply(function, args, {**kwargs, "stream": stream}, tensors, _same)
            return lambda tensors, stream: kernel[blocks if stream is None else (blocks, stream)](*pick(tensors + args))

        self._steps.append(build)

    def call(self, function: Callable[..., object], /, *args: Any, **kwargs: Any) -> None:
        """Adds `function(*args, **kwargs, stream=stream)`, for a template, or for another operator with `out=`."""

        def build() -> Step:
            pick = self._picker(args, kwargs, shapes_matter=True)
            if pick is None:
                return lambda tensors, stream: _apply(function, args, {**kwargs, "stream": stream}, tensors, _same)
            return lambda tensors, stream: function(*pick(tensors + args), stream=stream)

        self._steps.append(build)

    def host(self, function: Callable[..., object], /, *args: Any, **kwargs: Any) -> None:
        """Adds `function(*args, **kwargs)`, which runs on the host and gets NumPy arrays: a change of layout, say."""

        def step(tensors: tuple[Any, ...], stream: Any) -> None:
            arrays.in_order(stream, run, [*map(arrays.held, tensors)] if stream else tensors)

        def run(tensors: Sequence[Any]) -> None:
            _apply(function, args, kwargs, tensors, arrays.as_numpy)

        self._steps.append(lambda: step)
        self._has_host_steps = True

    def zero(self, tensor: TensorSpec) -> None:
        """Adds a step that clears a tensor, as atomic additions need."""
        self.host(_clear, tensor)

    def tensor_list(self, tensors: Iterable[Any]) -> Any:
        """A launch argument that gives the kernel these tensors as one `pyasc.TensorList`."""
        return _Listed(tensors)

    def _picker(self, args: tuple[Any, ...], kwargs: dict[str, Any], shapes_matter: bool) -> Any:
        """What picks a step's arguments from `tensors + args` at C speed, if they are simple enough."""
        specs = [*flatten(self._slots), *self._temporaries]
        indices = []
        for position, value in enumerate(args):
            if isinstance(value, Slot) and not (shapes_matter and value.shape != specs[value._index].shape):
                indices.append(value._index)
            elif _holds_tensors(value):
                return None
            else:
                indices.append(len(specs) + position)
        return operator.itemgetter(*indices) if len(indices) > 1 and not kwargs else None


class Schedule:
    """A finished plan. A call's tensors are flat: the inputs (None if absent), then the outputs that are not inputs."""

    def __init__(
        self, plan: Plan, inputs: tuple[Any, ...], outputs: tuple[Any, ...], results: list[Any], origins: Origins
    ) -> None:
        self.inputs, self.outputs, self.origins = inputs, outputs, origins
        self.specs: list[Any] = list(flatten(plan._slots))
        self.input_count = len(list(flatten(inputs)))
        self.written: list[int] = [slot._index for slot in flatten(results)]
        self._steps = [build() for build in plan._steps]
        if plan._has_host_steps:  # kernels announce their own
            self._steps.append(self._announce_writes)
        self._temporaries = plan._temporaries
        self._allocators = [arrays.allocator(spec) for spec in self._temporaries]
        *self._offsets, self.workspace_size = itertools.accumulate(
            (aligned(spec.nbytes) for spec in self._temporaries), initial=0
        )
        # Runs on packed tensors, of which the written ones overlap no other.
        self.run_packed: Step = self._steps[0] if len(self._steps) == 1 and not self._temporaries else self.run_steps

    def run_steps(self, tensors: tuple[Any, ...], stream: Any, workspace: Any = None) -> None:
        """`run_packed`, with the temporaries carved from `workspace` if there is one."""
        if workspace is None:
            tensors += tuple([allocate() for allocate in self._allocators])
        else:
            tensors += tuple(map(arrays.carve, itertools.repeat(workspace), self._offsets, self._temporaries))
        if _switches.simulations.value:
            for temporary in tensors[len(tensors) - len(self._temporaries) :]:
                arrays.start_unwritten(temporary, stream, is_workspace=True)
        for step in self._steps:
            step(tensors, stream)

    def run(self, tensors: Sequence[Any], stream: Any, workspace: Any = None) -> None:
        """Runs on any tensors. A strided one, or a written one that overlaps another, goes through a packed copy."""
        if not self._steps:
            return
        packed, aliased = list(tensors), arrays.overlapping(tensors, self.written)
        for index, tensor in enumerate(tensors):
            if tensor is not None and (not arrays.is_packed(tensor) or index in aliased):
                packed[index] = arrays.allocator(self.specs[index])()
                if index < self.input_count:
                    arrays.copy(packed[index], tensor, stream)
        self.run_steps(tuple(packed), stream, workspace)
        for index in self.written:
            if packed[index] is not tensors[index]:
                arrays.copy(tensors[index], packed[index], stream)

    def _announce_writes(self, tensors: tuple[Any, ...], stream: Any) -> None:
        for index in self.written:
            announce_write(tensors[index])

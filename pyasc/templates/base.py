"""The host code that all templates share: checking a call, remembering its tiling and launching."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

import pyasc
from pyasc import DType, LaunchError

from ..chip import platforms
from ..ir import dtypes
from ..operators.calls import remember
from ..runtime.binding import fingerprints
from ..runtime.dynamo import hidden_from_dynamo
from .stages import Stage, copy_stage
from .traits import OpTraits

Shape = tuple[int, ...]


class Launches(NamedTuple):
    """How to run on one set of shapes: a block count and a tiling for each launch. No blocks mean no work."""

    launches: Sequence[tuple[int, Any]]
    workspace_bytes: int = 0


def stage_of(compute: Any, traits: OpTraits) -> Stage:
    if not isinstance(traits, OpTraits):
        raise TypeError(f"traits must be a pyasc.templates.OpTraits, not {traits!r}")
    function = compute() if isinstance(compute, type) else compute
    if not callable(function):
        raise TypeError(f"compute must be a function, a functor or a functor's class, not {compute!r}")
    return Stage(function, traits)


def pre_stage(pre: Any, results: Sequence[DType]) -> Stage | None:
    """The stage that makes the core's inputs, of the dtypes `results`."""
    stage = _given_stage(pre, results)
    if stage is not None and stage.traits.outputs != results:
        raise ValueError(f"pre's outputs are {stage.traits.outputs}, but must be the template's inputs, {results}")
    return stage


def post_stage(post: Any, values: Sequence[DType]) -> Stage | None:
    """The stage that takes the core's outputs, of the dtypes `values`."""
    stage = _given_stage(post, values)
    if stage is not None and stage.traits.inputs[: len(values)] != values:
        raise ValueError(f"post's inputs are {stage.traits.inputs}, but must start with {values}")
    return stage


def _given_stage(given: Any, types: Sequence[DType]) -> Stage | None:
    if given is None:
        return None
    stage = getattr(given, "_stage", None)
    return stage if isinstance(stage, Stage) else stage_of(given, OpTraits(types, types))


def single_dtype(template: str, traits: OpTraits) -> DType:
    if not isinstance(traits, OpTraits):
        raise TypeError(f"traits must be a pyasc.templates.OpTraits, not {traits!r}")
    if len(traits.inputs) != 1 or traits.inputs != traits.outputs or traits.temps:
        raise ValueError(
            f"{template} takes one input and one output of the same dtype, and no temps, not {traits}: "
            "give further tensors and casts to pre and post"
        )
    return traits.inputs[0]


def name_of(compute: Callable[..., Any]) -> str:
    return str(getattr(compute, "__name__", type(compute).__name__))


class Template(ABC):
    """A kernel with its tiling. The kernel's parameters are the tiling, a workspace or None, and the operands."""

    def __init__(self, name: str, tensors: Sequence[DType], kernel: Callable[..., None]) -> None:
        self.name = kernel.__name__ = name
        self.kernel = pyasc.kernel(kernel)
        self._dtypes = tuple(tensors)
        self._plans: dict[Any, Launches] = {}

    def _between_stages(self, name: str, traits: OpTraits, pre: Any, post: Any) -> tuple[Any, tuple[DType, ...], Any]:
        """The dtype and two stages, every tensor's dtype, and what splits operands into inputs, others and scalars."""
        dtype = single_dtype(name, traits)
        first, last = pre_stage(pre, (dtype,)), post_stage(post, (dtype,)) or copy_stage(dtype)
        inputs = first.traits.inputs if first else (dtype,)
        tensors = inputs + last.traits.inputs[1:] + last.traits.outputs
        self.traits, self._stages, self._inputs = traits, (dtype, first, last), len(inputs)
        i, j = len(inputs), len(tensors)
        return self._stages, tensors, lambda operands: (operands[:i], operands[i:j], operands[j:])

    def __repr__(self) -> str:
        return f"<pyasc.templates.{type(self).__name__} {self.name}>"

    def __reduce__(self) -> tuple[Any, ...]:
        from ..runtime.pickling import reduce_by_value

        return reduce_by_value(self, home="__main__")

    def _reduce_in_parcel(self) -> tuple[Any, ...]:
        return object.__new__, (type(self),), {**vars(self), "_plans": {}}

    def __call__(self, *operands: Any, stream: pyasc.Stream | None = None, **options: Any) -> None:
        """Runs on `(*inputs, *outputs, *scalars)`, which are contiguous arrays and numbers."""
        launches, nbytes = self._plan_for(operands, options)
        workspace = np.empty(nbytes, np.uint8) if nbytes else None
        for blocks, tiling in launches:
            if blocks:
                self.kernel[blocks, stream](tiling, workspace, *operands)

    def explain(self, *operands: Any, **options: Any) -> str:
        """Says by source line what is fused for these operands, and why the rest is not. Nothing runs."""
        launches, nbytes = self._plan_for(operands, options)
        workspace = np.empty(nbytes, np.uint8) if nbytes else None
        return "\n\n".join(self.kernel.explain(tiling, workspace, *operands) for _, tiling in launches)

    @abstractmethod
    def _plan(self, shapes: Sequence[Shape], options: dict[str, Any]) -> Launches:
        """Checks the tensors' shapes and tiles them. It pops the options that it knows."""

    def _plan_for(self, operands: Sequence[Any], options: dict[str, Any]) -> Launches:
        tensors = operands[: len(self._dtypes)]
        key = (fingerprints.of(*tensors), platforms.current.name, repr(options) if options else "")
        if (plan := self._plans.get(key)) is None:
            plan = self._checked_plan([self._as_array(index, x) for index, x in enumerate(tensors)], options)
            if key[0] is not None:
                remember(self._plans, key, plan)
        return plan

    @hidden_from_dynamo
    def _checked_plan(self, tensors: Sequence[Any], options: dict[str, Any]) -> Launches:
        if len(tensors) < len(self._dtypes):
            raise self._refusal(
                f"it takes {len(self._dtypes)} tensors, the inputs and then the outputs, but was given {len(tensors)}"
            )
        for index, (tensor, dtype) in enumerate(zip(tensors, self._dtypes)):
            if dtypes.find(tensor.dtype) is not dtype:
                raise self._refusal(f"tensor {index} has dtype {tensor.dtype}, but the traits accept only {dtype}")
        plan = self._plan([tuple(tensor.shape) for tensor in tensors], options)
        if options:
            raise self._refusal(f"it has no option '{next(iter(options))}': pass scalars after the outputs")
        return plan

    def _as_array(self, index: int, value: Any) -> Any:
        """A view with a shape and a dtype, for a DLPack or buffer object."""
        if hasattr(value, "shape") and hasattr(value, "dtype"):
            return value
        try:
            return np.from_dlpack(value) if hasattr(value, "__dlpack__") else np.asarray(memoryview(value))
        except (TypeError, BufferError, RuntimeError):
            raise self._refusal(
                f"operand {index} is a {type(value).__name__}, but the first {len(self._dtypes)} must "
                "be arrays: the inputs and then the outputs"
            ) from None

    def _common_shape(self, shapes: Sequence[Shape], role: str) -> Shape:
        if len(set(shapes)) > 1:
            raise self._refusal(f"{role} must all have one shape, but have {', '.join(map(str, shapes))}")
        return shapes[0]

    def _refusal(self, message: str) -> LaunchError:
        return LaunchError(message, kernel=self.name)

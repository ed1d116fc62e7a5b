"""What `check` can run: how each kind gets its arguments, and gives its results."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ..errors import LaunchError
from ..ir.dtypes import DType, float16, float32
from ..operators.attributes import REQUIRED
from ..operators.operator import Operator
from ..operators.specs import TensorSpec
from ..operators.status import OperatorError
from ..runtime.kernel import Kernel
from ..templates.base import Template

Shape = tuple[int, ...]
Draw = Callable[[Shape, DType], Any]  # makes a random array


class Function:
    """It takes an array for each parameter without a default, and returns its results."""

    def __init__(self, op: Any, attrs: dict[str, Any]) -> None:
        self.op, self.attrs = op, attrs
        self.name = getattr(op, "__name__", None) or getattr(op, "name", "op")

    def dtypes(self) -> list[DType]:
        return [float32]

    def arguments(self, shape: Shape, dtype: DType, draw: Draw) -> Iterator[list[Any]]:
        """One list for each combination of the other inputs' dtypes."""
        parameters = inspect.signature(self.op).parameters.values()
        needed = [it for it in parameters if it.default is it.empty and it.kind <= it.VAR_POSITIONAL]
        yield [draw(shape, dtype) for it in needed if it.name not in self.attrs]

    def run(self, args: Sequence[Any], kwargs: dict[str, Any], golden: Callable[[], list[Any]]) -> Any:
        """A `ValueError` says that it does not take such arguments."""
        return self.op(*args, **kwargs)


class Prototyped(Function):
    op: Operator

    def dtypes(self) -> list[DType]:
        listed = self.op.inputs[0].dtypes if self.op.inputs else [float32]
        return list(
            dict.fromkeys(sorted(listed, key=str) if isinstance(listed, frozenset) else listed or [float32, float16])
        )

    def arguments(self, shape: Shape, dtype: DType, draw: Draw) -> Iterator[list[Any]]:
        if missing := [it.name for it in self.op.attrs if it.default is REQUIRED and it.name not in self.attrs]:
            raise TypeError(
                f"{self.name} needs {', '.join(missing)}: pass attrs={{{missing[0]!r}: ...}} or make_inputs"
            )
        ports = list(self.op.inputs)
        while ports and ports[-1].optional:
            ports.pop()
        columns = [it for it in self.op._prototype.columns if not ports or ports[0]._allows(dtype, it)] or [0]
        for dtypes in dict.fromkeys(
            tuple(
                dtype
                if port is ports[0] or port._allows(dtype, it)
                else port._fixed_dtype(it) or min(port.dtypes, key=str)
                for port in ports
            )
            for it in columns
        ):
            yield self._fitting(shape, ports, dtypes, draw)

    def _fitting(self, shape: Shape, ports: Sequence[Any], dtypes: Sequence[DType], draw: Draw) -> list[Any]:
        """Later inputs have the shape of the first if that is accepted, or else that of a weight or a right factor."""

        def made(later: Shape, make: Draw) -> list[Any]:
            found = []
            for port, dtype in zip(ports, dtypes, strict=True):
                own = (1,) if port.scalar else shape if port is ports[0] else later
                found.append(
                    None
                    if port.optional
                    else [make(own, dtype), make(own, dtype)]
                    if port.dynamic
                    else make(own, dtype)
                )
            return found

        for later in shape, shape[-1:], (*shape[-1:], 17):
            try:
                self.op.infer(*made(later, TensorSpec), **self.attrs)
            except OperatorError:
                continue
            return made(later, draw)
        return made(shape, draw)


class Templated(Function):
    """Its outputs are made here, in the shapes of the reference's, and go between its inputs and its scalars."""

    def __init__(self, op: Any, attrs: dict[str, Any]) -> None:
        super().__init__(op, attrs)
        count = len((op._stages[-1] if hasattr(op, "_stages") else op).traits.outputs)
        self._inputs, self._outputs = op._dtypes[:-count], op._dtypes[-count:]

    def dtypes(self) -> list[DType]:
        return [(*self._inputs, *self._outputs)[0]]

    def arguments(self, shape: Shape, dtype: DType, draw: Draw) -> Iterator[list[Any]]:
        yield [draw(shape, own) for own in self._inputs]

    def run(self, args: Sequence[Any], kwargs: dict[str, Any], golden: Callable[[], list[Any]]) -> Any:
        outputs = [np.empty(like.shape, dtype.dtype) for like, dtype in zip(golden(), self._outputs, strict=True)]
        for output in outputs:
            output.reshape(-1).view(np.uint8).fill(0xFF)  # NaN, where nothing is written
        operands = [*args[: len(self._inputs)], *outputs, *args[len(self._inputs) :]]
        try:
            self.op._plan_for(operands, dict(kwargs))
        except LaunchError as refusal:
            raise ValueError(str(refusal)) from refusal
        self.op(*operands, **kwargs)
        return outputs[0] if len(outputs) == 1 else outputs


def subject_of(op: Any, attrs: dict[str, Any]) -> Function:
    if isinstance(op, Kernel) or not callable(op):
        raise TypeError(
            f"check takes an Operator, a template, or a function that launches and returns the results, not {op!r}"
        )
    return (Prototyped if isinstance(op, Operator) else Templated if isinstance(op, Template) else Function)(op, attrs)

"""Operators wired into a graph: running it, saving it and loading it."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable, Sequence
from typing import Any

from ..chip import platforms
from ..operators import arrays, calls
from ..operators.operator import Operator
from ..operators.specs import TensorSpec
from ..runtime import precompile
from ..runtime.shipped import ShippedCode
from . import model_file
from .definition import GraphDefinition
from .program import GraphProgram, transposable_inputs


class Graph(GraphDefinition):
    """Inputs, constants and operator nodes, which run as one call and can be saved as a model file.

        graph = pyasc.Graph("block")
        x = graph.input("x", (-1, 64), pyasc.float32)
        normed = graph.node(pyasc.ops.rms_norm, x, weight, eps=1e-5)
        graph.output(graph.node(pyasc.ops.add, x, normed))
        y = graph(array)

    A node can only use values that exist, so there are no cycles. `metadata` is any JSON data, and is saved with it.
    """

    def __init__(self, name: str = "graph") -> None:
        super().__init__(name)
        self._shipped: ShippedCode | None = None
        self._programs: dict[Any, GraphProgram] = {}
        self._transposable: list[int] | None = None

    def run(self, /, *args: Any, out: Any = None, stream: Any = None, **kwargs: Any) -> Any:
        """Takes the inputs in order or by name, and returns the output, or a tuple of them, as an operator does."""
        with self._refusing():
            given = [arrays.adopt(value, name) for name, value in self._bind(args, kwargs)]
            program = self._program(given, self._turned(given))
            results, outputs = program.checked_outputs(given, out)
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
        model_file.save(self, path, self._native_code if native_code else dict)

    @staticmethod
    def load(
        path: str | os.PathLike[str], *, operators: Iterable[Operator] = (), native_code: bool | None = None
    ) -> Graph:
        """Reads a model file. Operators are found by name in `operators`, then among those defined in this process.

        The file's machine code is ignored, unless `native_code` is True: then this graph runs it, with your rights.
        """
        graph = Graph()
        code = model_file.load(graph, path, list(operators))
        graph._shipped = ShippedCode(code) if native_code and code else None
        return graph

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_programs": {}, "_shipped": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(vars(Graph()), **state)  # an older pickle lacks some

    def _changed(self) -> None:
        self._programs.clear()
        self._transposable = None

    def _turned(self, inputs: Sequence[Any]) -> list[int]:
        if self._transposable is None:
            self._transposable = transposable_inputs(self)
        return [index for index in self._transposable if arrays.is_transposed(inputs[index])]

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

    def _native_code(self) -> dict[str, bytes]:
        # Extents that we made up may not suit the operators, and real ones are then compiled for when they come.
        excused = () if all(node.accepts.fixed for node in self._inputs.values()) else (ValueError, MemoryError)
        with precompile.collecting() as code:
            for specs in self._sample_inputs():
                with contextlib.suppress(*excused):
                    self(*(arrays.allocator(spec)() for spec in specs))
        return code

    def _program(self, inputs: Sequence[Any], turned: Sequence[int] = ()) -> GraphProgram:
        """The inputs are adopted arrays or specs."""
        key = (*[(value.shape, value.dtype) for value in inputs], platforms.current, *turned)
        program = self._programs.get(key)
        if program is None or not program.is_current():
            if not self._outputs:
                raise self._error("it has no outputs: call graph.output(value)")
            specs = list(map(arrays.spec_of, inputs, self._inputs))
            for node, spec in zip(self._inputs.values(), specs):
                if spec not in node.accepts:
                    raise self._error(f"input {node.name} must be {node.accepts}, not {spec}")
            with self._refusing():
                program = GraphProgram(self, specs, turned)
            calls.remember(self._programs, key, program, limit=16)  # each keeps its memory
        return program

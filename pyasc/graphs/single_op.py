"""Single-operator models: graphs of one node, built from ATC's JSON and picked by what a call passes."""

from __future__ import annotations

import os
import pathlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..operators import arrays, descriptions, fields, huawei_names, registry
from ..operators.attributes import Attr
from ..operators.fields import Field
from ..operators.operator import Operator, is_built_in
from ..operators.specs import ShapeRange, flatten
from ..operators.status import NO_MODEL, FileFormatError, OperatorError, refusing
from .definition import Apply
from .graph import Graph

SUFFIX = ".pyasc"


class _Tensor(NamedTuple):
    accepts: ShapeRange
    format: str

    def __repr__(self) -> str:
        return f"{self.accepts} {self.format}"


def _tensor(field: Field) -> _Tensor | None:
    """None stands for an optional input that is absent."""
    layout = descriptions.format_of(field.get("format", "ND"))
    if layout == "RESERVED" or descriptions.word(field.get("type")).removeprefix("dt_") == "undefined":
        return None
    shape = [extent.integer(least=-1) for extent in field.get("shape").items()]
    with field.blamed():
        return _Tensor(
            ShapeRange(
                shape, descriptions.dtype_of(field.get("type")), field.get("shape_range", []).expect(list) or None
            ),
            layout,
        )


def _comparable(value: Any) -> Any:
    """AscendCL keeps float attributes as float32."""
    if isinstance(value, tuple):
        return tuple(map(_comparable, value))
    with np.errstate(over="ignore"):
        return repr(np.float32(value).item()) if isinstance(value, float) else value  # as text, NaN equals NaN


def _our_attrs(op: Operator, attrs: Mapping[str, Any], first_input: Any) -> dict[str, Any]:
    if not is_built_in(op):
        return dict(attrs)
    return huawei_names.our_attrs(op.name, attrs, len(first_input.shape) if first_input else 0)


def _arguments(op: Operator, entry: Field, graph: Graph) -> dict[str, Any]:
    """Adds an entry's inputs to `graph`, and returns them by the operator's names for them, with the attributes."""
    arguments: dict[str, Any] = {port.name: [] for port in op.inputs if port.dynamic}
    ports = iter(op.inputs)
    for index, field in enumerate(entry.get("input_desc", []).items()):
        tensor = _tensor(field)
        value = tensor and graph.input(
            f"input{index}", tensor.accepts.shape, tensor.accepts.dtype, tensor.accepts.ranges
        )
        group = field.get("dynamic_input", "").expect(str)
        if group and not isinstance(arguments.get(group), list):
            raise field.get("dynamic_input").error(f"{op.name} has no dynamic input {group!r}")
        if group and arguments[group]:
            arguments[group].append(value)
            continue
        port = next(ports, None)
        if port is None and tensor is None:  # Huawei's operators end in optional inputs that ours lack
            continue
        if port is None or (group and port.name != group):
            raise field.error(f"it matches no input of {op.name}, which takes {', '.join(op._prototype.positions)}")
        arguments[port.name] = [value] if port.dynamic else value
    attrs: dict[str, Any] = {}
    for field in entry.get("attr", []).items():
        attr = Attr(descriptions.parameter_name(field.get("name")), descriptions.attr_type(field.get("type")))
        if attr.name in (*attrs, *op._prototype.positions):
            raise field.error(f"{attr.name} is given twice, or is a tensor")
        attrs[attr.name] = descriptions.attr_value(attr, field.get("value"))
    return {**arguments, **_our_attrs(op, attrs, next((node.accepts for node in graph._inputs.values()), None))}


class _Model:
    def __init__(self, graph: Graph, entry: Field) -> None:
        self.graph = graph
        nodes = [node for node in graph._nodes if isinstance(node, Apply)]
        if len(nodes) != 1:
            raise entry.error(f"a single-operator model has one operator, not {len(nodes)}")
        self.op, self.attrs = nodes[0].op, nodes[0].attrs
        self.tensors = [
            [_tensor(field) for field in entry.get(key, []).items()] for key in ("input_desc", "output_desc")
        ]
        self.is_static = all(tensor.accepts.fixed for tensor in self.tensors[0] if tensor)

    def check_outputs(self, entry: Field) -> None:
        """The outputs that the entry declares must be those that inference gives, for some extents at least."""
        problem: Exception | None = None
        for specs in self.graph._sample_inputs():
            try:
                inferred = list(flatten([self.graph.infer(*specs)]))
            except OperatorError as error:
                problem = error
                continue
            if _fit([tensor for tensor in self.tensors[1] if tensor], inferred):
                return
            problem = ValueError(f"output_desc has {self.tensors[1]}, but {self.op.name} gives {inferred}")
        raise entry.error(str(problem))

    def matches(self, specs: Sequence[Sequence[Any]], attrs: Mapping[str, Any], formats: Sequence[str] | None) -> bool:
        prototype = self.op._prototype
        present = [tensor.format for tensors in self.tensors for tensor in tensors if tensor]
        try:
            ours = _our_attrs(self.op, attrs, next(iter(specs[0]), None))
            given = prototype.convert_attrs(prototype.bind([None] * len(prototype.inputs), ours)[1])
        except ValueError:
            return False
        return (
            all(map(_fit, self.tensors, specs))
            and _comparable(given) == _comparable(self.attrs)
            and present == (["ND"] * len(present) if formats is None else [name.upper() for name in formats])
        )

    def is_named(self, op_type: str) -> bool:
        ours = huawei_names.TYPES.get(op_type)
        return self.op.name == op_type or (self.op.name == ours and is_built_in(self.op))

    def __str__(self) -> str:
        attrs = {attr.name: value for attr, value in zip(self.op.attrs, self.attrs)}
        return f"{self.op.name} {self.tensors[0]} -> {self.tensors[1]} with {attrs}"


def _fit(tensors: Sequence[_Tensor | None], specs: Sequence[Any]) -> bool:
    return len(tensors) == len(specs) and all(
        spec in tensor.accepts if tensor and spec else tensor is spec for tensor, spec in zip(tensors, specs)
    )


class SingleOpModels:
    """Models of one operator each, for fixed dtypes, attributes and shapes or ranges of shapes."""

    def __init__(self) -> None:
        self._models: list[_Model] = []

    @classmethod
    def from_json(cls, path: str | os.PathLike[str], *, operators: Iterable[Operator] = ()) -> SingleOpModels:
        """Builds a model for each entry of the file that `atc --singleop` takes. `operators` is as in `Graph.load`."""
        models, given = cls(), list(operators)
        for entry in fields.read(path).one_or_more():
            with entry.blamed():
                op = registry.find(descriptions.name_of(entry.get("op")), given)
                graph = Graph(op.name)
                graph.node(op, **_arguments(op, entry, graph))
                graph.output(*flatten(graph._nodes[-1].outputs))  # type: ignore[union-attr]
                model = _Model(graph, entry)
                model.check_outputs(entry)
            graph.metadata["single_op"] = {
                key: [
                    {
                        "type": t.accepts.dtype.name,
                        "format": t.format,
                        "shape": t.accepts.shape,
                        "shape_range": t.accepts.ranges,
                    }
                    if t
                    else {"type": "UNDEFINED", "format": "RESERVED"}
                    for t in tensors
                ]
                for key, tensors in zip(("input_desc", "output_desc"), model.tensors)
            }
            models._models.append(model)
        return models

    @classmethod
    def load(
        cls, directory: str | os.PathLike[str], *, operators: Iterable[Operator] = (), native_code: bool | None = None
    ) -> SingleOpModels:
        """Reads the models that `save` wrote (aclopSetModelDir). The keywords are those of `Graph.load`."""
        models, given = cls(), list(operators)
        for path in sorted(path for path in pathlib.Path(directory).iterdir() if path.suffix == SUFFIX):
            graph = Graph.load(path, operators=given, native_code=native_code)
            models._models.append(_Model(graph, Field(graph.metadata, str(path), "metadata").get("single_op")))
        if not models._models:
            raise FileFormatError(f"{os.fspath(directory)}: there are no *{SUFFIX} model files in this folder")
        return models

    def save(self, directory: str | os.PathLike[str], *, native_code: bool = True) -> list[pathlib.Path]:
        """Compiles the models and writes a file for each, named by its position and type. Returns their paths."""
        os.makedirs(directory, exist_ok=True)
        paths = [
            pathlib.Path(directory, f"{index:04}_{model.op.name}{SUFFIX}") for index, model in enumerate(self._models)
        ]
        for model, path in zip(self._models, paths):
            model.graph.save(path, native_code=native_code)
        return paths

    def execute(
        self,
        op_type: str,
        inputs: Sequence[Any],
        outputs: Sequence[Any],
        attrs: Mapping[str, Any] | None = None,
        *,
        formats: Sequence[str] | None = None,
        stream: Any = None,
    ) -> None:
        """Runs the model that matches, a static one if possible (aclopExecuteV2). A miss has the status 100024.

        An absent optional input is None. `formats` names that of each tensor present, and is all "ND" by default.
        """
        with refusing(op_type):
            specs = [
                [
                    None if value is None else arrays.spec_of(arrays.adopt(value, f"{role} {n}"), f"{role} {n}")
                    for n, value in enumerate(values)
                ]
                for role, values in (("input", inputs), ("output", outputs))
            ]
        candidates = [model for model in self._models if model.is_named(op_type)]
        for model in sorted(candidates, key=lambda model: not model.is_static):
            if model.matches(specs, attrs or {}, formats):
                given, out = ([value for value in values if value is not None] for values in (inputs, outputs))
                model.graph(*given, out=out, stream=stream)
                return
        loaded = "".join(f"\n  {model}" for model in candidates or self._models)
        raise OperatorError(
            f"no model matches {op_type} {specs[0]} -> {specs[1]} with {dict(attrs or {})}. There are:{loaded}",
            NO_MODEL,
        )

    def __len__(self) -> int:
        return len(self._models)

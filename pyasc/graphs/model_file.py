"""Saves and loads graphs. The format is described in docs/graphs.md, and every version of it must stay readable."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import json
import math
import os
import struct
import uuid
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .. import __version__
from ..ir import dtypes
from ..operators import arrays, fields, registry
from ..operators.fields import Field
from ..operators.operator import Operator, is_built_in
from ..operators.specs import TensorSpec, flatten
from ..operators.status import FileFormatError
from .definition import Apply, Const, Data, GraphDefinition, GraphValue, View

VERSION = 2
_MAGIC = b"\x89PYASC\r\n"
_PREFIX = struct.Struct("<8sQQQ32s")  # magic, version, the sizes of the header and of the data, and their SHA-256
_ALIGNMENT = 64


class _Writer:
    def __init__(self, graph: GraphDefinition) -> None:
        self.chunks: list[Any] = []
        self.size = 0
        self._places: dict[bytes, dict[str, int]] = {}  # by digest
        values = [
            value
            for node in graph._nodes
            for value in (flatten(node.outputs) if isinstance(node, Apply) else [node.value])
        ]
        self._numbers = {value: number for number, value in enumerate(values)}

    def blob(self, data: Any) -> dict[str, int]:
        digest = hashlib.sha256(data).digest()
        if digest not in self._places:
            self._places[digest] = {"offset": self.size, "size": len(data)}
            self.chunks += [data, bytes(-len(data) % _ALIGNMENT)]
            self.size += len(data) + len(self.chunks[-1])
        return self._places[digest]

    def term(self, term: Any) -> Any:
        if isinstance(term, GraphValue):
            return {"value": self._numbers[term]}
        if isinstance(term, dtypes.DType):
            return {"dtype": term.name}
        if isinstance(term, float) and not math.isfinite(term):
            return {"float": repr(term)}
        return [self.term(item) for item in term] if isinstance(term, (tuple, list)) else term

    def node(self, node: Data | Const | View | Apply) -> dict[str, Any]:
        if isinstance(node, Data):
            return {
                "kind": "input",
                "name": node.name,
                "dtype": node.accepts.dtype.name,
                "shape": node.accepts.shape,
                "ranges": node.accepts.ranges,
                **({"mutable": True} if node.mutable else {}),
            }
        if isinstance(node, View):
            return {"kind": "reshape", "source": self.term(node.source), "shape": node.shape}
        if isinstance(node, Const):
            return {
                "kind": "constant",
                "dtype": node.value.dtype.name,
                "shape": node.array.shape,
                **self.blob(node.array.reshape(-1).view(np.uint8)),
            }
        arguments = dict(zip(node.op._prototype.parameters, (*node.inputs, *node.attrs)))
        if is_built_in(node.op):  # an older pyasc may lack an attribute, and our defaults never change
            for attr in node.op.attrs:
                if arguments[attr.name] == attr.default:
                    del arguments[attr.name]
        return {
            "kind": "operator",
            "op": node.op.name,
            "built_in": is_built_in(node.op),
            "arguments": {name: self.term(term) for name, term in arguments.items()},
            "results": len(list(flatten(node.outputs))),
        }


def save(graph: GraphDefinition, path: str | os.PathLike[str], native_code: Callable[[], dict[str, bytes]]) -> None:
    if not graph._outputs:
        raise graph._error("it has no outputs: call graph.output(value)")
    named: dict[tuple[str, bool], Operator] = {}
    for op in (node.op for node in graph._nodes if isinstance(node, Apply)):
        if named.setdefault((op.name, is_built_in(op)), op) is not op:
            raise graph._error(f"two different operators are named {op.name}, and a model file holds only names")
    writer = _Writer(graph)
    code = native_code()
    description = {
        "name": graph.name,
        "producer": f"pyasc {__version__}",
        "metadata": graph.metadata,
        "nodes": [writer.node(node) for node in graph._nodes],
        "outputs": writer.term(graph._outputs),
        "code": [{"key": key, **writer.blob(data)} for key, data in code.items()],
    }
    try:
        header = json.dumps(description, allow_nan=False).encode()
    except (TypeError, ValueError) as error:
        raise graph._error(f"its metadata must be JSON data: {error}") from None
    header += b" " * (-len(header) % _ALIGNMENT)
    digest = hashlib.sha256(header)
    for chunk in writer.chunks:
        digest.update(chunk)
    version = 2 if graph._bases or graph._latest else 1  # the oldest that can hold it
    prefix = _PREFIX.pack(_MAGIC, version, len(header), writer.size, digest.digest())
    _replace(os.path.realpath(path), [prefix, header, *writer.chunks])


def _replace(path: str, chunks: Sequence[Any]) -> None:
    """Writes the whole file or leaves the old one."""
    draft = os.path.join(os.path.dirname(path), f".{uuid.uuid4().hex}.tmp")
    try:
        with open(draft, "xb") as file:
            file.writelines(chunks)
        os.replace(draft, path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, path) from None
    finally:
        with contextlib.suppress(OSError):
            os.remove(draft)


def _unpack(path: str) -> tuple[Field, memoryview]:
    with open(path, "rb") as file:
        prefix = file.read(_PREFIX.size)
        if not prefix or not _MAGIC.startswith(prefix[: len(_MAGIC)]):
            raise FileFormatError(f"{path}: this is not a pyasc model file: those are written by Graph.save")
        if len(prefix) < _PREFIX.size:
            raise FileFormatError(f"{path}: the model file is truncated: it has only {len(prefix)} bytes")
        _, version, header_size, data_size, digest = _PREFIX.unpack(prefix)
        if version > VERSION:
            raise FileFormatError(
                f"{path}: the model file has format version {version}, which is newer than this "
                f"pyasc reads ({VERSION}): upgrade pyasc"
            )
        body = memoryview(file.read())
    if len(body) < header_size + data_size:
        raise FileFormatError(
            f"{path}: the model file is truncated: it has {_PREFIX.size + len(body)} of "
            f"{_PREFIX.size + header_size + data_size} bytes"
        )
    if not version or len(body) > header_size + data_size or hashlib.sha256(body).digest() != digest:
        raise FileFormatError(f"{path}: the model file is damaged: its contents do not match its size and checksum")
    return fields.parse(bytes(body[:header_size]), path), body[header_size:]


class _Reader:
    def __init__(self, graph: GraphDefinition, data: memoryview, operators: Sequence[Operator]) -> None:
        self._graph, self._data = graph, data
        self._find = functools.cache(lambda name, built_in: registry.find(name, operators, built_in))
        self._values: list[GraphValue] = []

    def blob(self, field: Field) -> memoryview:
        start, size = field.get("offset").integer(), field.get("size").integer()
        if start + size > len(self._data):
            raise field.error("its data lies outside the file")
        return self._data[start : start + size]

    def term(self, field: Field, depth: int = 0) -> Any:
        if isinstance(field.value, list):
            if depth > 8:
                raise field.error("it is nested too deeply")
            return [self.term(item, depth + 1) for item in field.items()]
        if not isinstance(field.value, dict):
            return field.value
        if "dtype" in field.value:
            return dtypes.find(field.get("dtype").expect(str)) or field.value
        if "float" in field.value:
            return float(field.get("float").expect(str))
        number = field.get("value").integer()
        if number >= len(self._values):
            raise field.error(f"value {number} is not defined by an earlier node")
        return self._values[number]

    def node(self, field: Field) -> None:
        kind = field.get("kind").expect(str)
        if kind not in ("input", "constant", "reshape", "operator"):
            raise field.get("kind").mismatch("input, constant, reshape or operator")
        with field.blamed():
            self._values += getattr(self, f"_{kind}")(field)

    def _input(self, field: Field) -> list[GraphValue]:
        return [
            self._graph.input(
                field.get("name").expect(str),
                field.get("shape").expect(list),
                field.get("dtype").expect(str),
                field.get("ranges").expect(list),
                mutable=field.get("mutable", False).expect(bool),
            )
        ]

    def _reshape(self, field: Field) -> list[GraphValue]:
        return [self._graph.reshape(self.term(field.get("source")), field.get("shape").expect(list))]

    def _constant(self, field: Field) -> list[GraphValue]:
        spec, blob = TensorSpec(field.get("shape").expect(list), field.get("dtype").expect(str)), self.blob(field)
        if spec.nbytes != len(blob):
            raise field.error(f"{spec} takes {spec.nbytes} bytes, not {len(blob)}")
        return [self._graph.constant(arrays.carve(np.frombuffer(blob, np.uint8), 0, spec))]

    def _operator(self, field: Field) -> list[GraphValue]:
        op = self._find(field.get("op").expect(str), field.get("built_in").expect(bool))
        arguments = field.get("arguments")
        self._graph.node(op, **{name: self.term(arguments.get(name)) for name in arguments.expect(dict)})
        results = list(flatten(self._graph._nodes[-1].outputs))  # type: ignore[union-attr]
        if len(results) != field.get("results").integer():
            raise field.error(f"{op.name} has {len(results)} outputs here, but had another number when this was saved")
        return results


def load(graph: GraphDefinition, path: str | os.PathLike[str], operators: Sequence[Operator]) -> dict[str, bytes]:
    """Fills an empty graph, and returns the file's machine code by cache key."""
    header, data = _unpack(os.fspath(path))
    graph.name = header.get("name").expect(str)
    graph.metadata = header.get("metadata", {}).expect(dict)
    reader = _Reader(graph, data, operators)
    for node in header.get("nodes").items():
        reader.node(node)
    for output in header.get("outputs").one_or_more():
        with output.blamed():
            graph.output(reader.term(output))
    return {entry.get("key").expect(str): bytes(reader.blob(entry)) for entry in header.get("code", []).items()}

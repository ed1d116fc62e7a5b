"""Writes an installable operator project from an msopgen description.

All that reaches a file from the description is names that have been checked, and values through `repr`.
"""

from __future__ import annotations

import contextlib
import keyword
import math
import os
import pathlib
import string
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from .. import __version__
from ..errors import Error
from ..ir.dtypes import DType, float32
from ..operators import attributes, descriptions
from ..operators.attributes import REQUIRED, Attr
from ..operators.prototype import Input, Output, Prototype, is_name

_SKELETON = pathlib.Path(__file__).with_name("skeleton")
# The skeleton's own names. A tensor or attribute keeps such a name in the operator's interface, but not inside it.
_LOCALS = """
    BUFFER_NUM Tiles TilingData ValueError address attrs compute count dataclasses local min numpy offset operands
    pipe plan pyasc queued range result results shape sources split start stop sum targets tensor tiles tiling total zip
"""
_TAKEN_PACKAGES = """
    ATTRS aten expected inputs llvmlite numba numpy prim prims pyasc pytest reference results tests torch
"""

_COPY = "    pyasc.DataCopy({result}, {first}, pyasc.align_up(count, 32 // {result}.dtype.itemsize))"
_CLEAR = (
    "    pyasc.Duplicate({result}.ReinterpretCast(pyasc.int16), 0, pyasc.ceildiv(count * {result}.dtype.itemsize, 2))"
)
_SAME_SHAPES = """\
    for tensor in [{others}]:
        if tensor.shape != shape:
            raise ValueError(f"the inputs must have one shape, not {{shape}} and {{tensor.shape}}")
"""
_SHAPE_WITHOUT_INPUTS = (32,)


def _fill(template: str, **values: Any) -> str:
    return string.Template((_SKELETON / f"{template}.in").read_text(encoding="utf-8")).substitute(values)


def _lines(items: Iterable[str], indent: int) -> str:
    """The inside of a list, one item to a line."""
    text = "".join(f"\n{' ' * (indent + 4)}{item}," for item in items)
    return text and f"{text}\n{' ' * indent}"


def _literal(value: Any, library: str = "pyasc") -> str:
    if isinstance(value, DType):
        return f"{library}.{'bool_' if (value.name, library) == ('bool', 'pyasc') else value.name}"
    if isinstance(value, (tuple, list)):
        return f"[{', '.join(_literal(item, library) for item in value)}]"
    return f'float("{value}")' if isinstance(value, float) and not math.isfinite(value) else repr(value)


def _port(port: Input | Output) -> str:
    dtypes = port.dtypes if isinstance(port.dtypes, tuple) else port._fixed_dtype(0)
    flags = "".join(f", {flag}=True" for flag in ("optional", "dynamic") if getattr(port, flag, False))
    return f'pyasc.{type(port).__name__}("{port.name}", {_literal(dtypes)}{flags})'


def _attr(attr: Attr) -> str:
    kind = attributes.type_name(attributes.alternatives(attr.type)[0]).replace("DType", "pyasc.DType")
    return f'pyasc.Attr("{attr.name}", {kind}' + (")" if attr.default is REQUIRED else f", {_literal(attr.default)})")


def _example(kind: Any) -> Any:
    item = attributes.item_type(kind)
    return [_example(item)] if item else {bool: True, int: 1, float: 1.0, str: "text"}.get(kind, float32)


def _unused(name: str, taken: Iterable[str]) -> str:
    names = set(taken)
    while name in names or keyword.iskeyword(name):
        name += "_"
    return name


class _Skeleton:
    """The files of one operator. Its kernel queues the required inputs, or else the first tensor of a dynamic one."""

    def __init__(self, prototype: Prototype) -> None:
        self._prototype = prototype
        self.function = _unused(
            prototype.label,
            ["bool", "compute", "dataclasses", "float", "int", "list", "min", "pyasc", "range", "str", "sum", "zip"],
        )
        self._locals: dict[str, str] = {}
        for name in (*prototype.parameters, *(port.name for port in prototype.fresh_outputs)):
            taken = [*_LOCALS.split(), f"{self.function}_kernel", *self._locals.values()]
            self._locals[name] = _unused(name, taken)
        required = [port for port in prototype.inputs if not port.optional]
        self._sources = [port for port in required if not port.dynamic] or required[:1]

    def _names(self, items: Iterable[Any]) -> list[str]:
        return [self._locals[item.name] for item in items]

    def _tensors(self, ports: Iterable[Any]) -> list[str]:
        """A dynamic input or output stands for its first tensor."""
        positions, inputs = self._prototype.positions, self._prototype.inputs
        return [
            self._locals[port.name] + "[0]" * (inputs[positions[port.name]] if port.name in positions else port).dynamic
            for port in ports
        ]

    def module(self) -> str:
        prototype, names = self._prototype, self._names
        scalars = names(a for a in prototype.attrs if attributes.alternatives(a.type)[0] in (bool, int, float))
        tensors = names([*prototype.inputs, *prototype.fresh_outputs])
        results = [
            self._locals[port.name]
            if port in prototype.fresh_outputs
            else _unused(f"new_{port.name}", self._locals.values())
            for port in prototype.outputs
        ]
        sources, targets = self._tensors(self._sources), self._tensors(prototype.outputs)
        inference = f"    shape = {f'{sources[0]}.shape' if sources else _SHAPE_WITHOUT_INPUTS}\n"
        if others := [
            *sources[1:],
            *(
                target
                for target, port in zip(targets, prototype.outputs)
                if port not in prototype.fresh_outputs and target not in sources
            ),
        ]:
            inference += _SAME_SHAPES.format(others=", ".join(others))
        inference += "    return " + ", ".join("[shape]" if port.dynamic else "shape" for port in prototype.outputs)
        return _fill(
            "operator.py",
            type=prototype.name,
            function=self.function,
            inference=inference,
            compute_parameters=", ".join([*names(self._sources), *results, "count", *scalars]),
            compute_arguments=", ".join(["*operands", "*results", "count", *scalars]),
            placeholder="\n".join(
                _COPY.format(result=result, first=names(self._sources)[0])
                if self._is_copy(port)
                else _CLEAR.format(result=result)
                for result, port in zip(results, prototype.outputs)
            ),
            kernel_parameters=", ".join([*tensors, "tiling", *scalars]),
            sources=", ".join(sources),
            targets=", ".join(targets),
            queued=", ".join([*sources, *targets]),
            infer_parameters=", ".join(names([*prototype.inputs, *prototype.attrs])),
            tiling_parameters=", ".join(["plan", *tensors, *names(prototype.attrs)]),
            inputs=_lines(map(_port, prototype.inputs), 4),
            outputs=_lines(map(_port, prototype.outputs), 4),
            attrs=_lines(map(_attr, prototype.attrs), 4),
        )

    def _is_copy(self, port: Output) -> bool:
        """Whether the placeholder copies the first input to this output. Otherwise it clears it."""
        columns = self._prototype.columns
        return bool(self._sources) and all(port._fixed_dtype(it) is self._sources[0]._fixed_dtype(it) for it in columns)

    def test(self, package: str) -> str:
        prototype, fresh = self._prototype, self._prototype.fresh_outputs
        first = self._tensors(self._sources)[0] if self._sources else None
        expected = []
        for port in prototype.outputs:
            value = (
                first if self._is_copy(port) else f"numpy.zeros({f'{first}.shape' if first else _SHAPE_WITHOUT_INPUTS})"
            )
            if port in fresh:
                expected.append(f"[{value}]" if port.dynamic else f"{value}")
            elif prototype.inputs[prototype.positions[port.name]].dynamic:
                expected.append(f"[{value}, *{self._locals[port.name]}[1:]]")
            else:
                expected.append(f"{value}")
        required = max((number + 1 for number, port in enumerate(prototype.inputs) if not port.optional), default=0)
        parameters = [
            name + "=None" * (number >= required) for number, name in enumerate(self._names(prototype.inputs))
        ]
        attrs = {
            attr.name: _example(attr.type) if attr.default is REQUIRED else attr.default for attr in prototype.attrs
        }
        tensors = [f"torch.ones(8, 1023, dtype={_literal(port._fixed_dtype(0), 'torch')})" for port in prototype.inputs]
        actual = [
            f"inputs[{prototype.positions[port.name]}]"
            if port not in fresh
            else "results" + f"[{fresh.index(port)}]" * (len(fresh) > 1)
            for port in prototype.outputs
        ]
        return _fill(
            "test.py",
            type=prototype.name,
            function=self.function,
            package=package,
            parameters=", ".join([*parameters, "/", "**attrs"] if parameters else ["**attrs"]),
            expected=", ".join(expected),
            attrs=", ".join(f'"{name}": {_literal(value)}' for name, value in attrs.items()),
            shapes="" if first else f", shapes=[{_SHAPE_WITHOUT_INPUTS}]",
            inputs=_lines((f"[{it}]" if port.dynamic else it for it, port in zip(tensors, prototype.inputs)), 4),
            arguments=", ".join(["*inputs", *(_literal(value, "torch") for value in attrs.values())]),
            assignment="results = " if fresh else "",
            actual=", ".join(actual),
        )


def render(prototypes: Sequence[Prototype], package: str | None = None) -> dict[str, str]:
    """The text of each file of the project, by its relative path."""
    package = f"{prototypes[0].label.rstrip('_')}_ops" if package is None else package
    if not is_name(package) or package in (*keyword.kwlist, *sys.stdlib_module_names, *_TAKEN_PACKAGES.split()):
        raise Error(
            f"{package!r} cannot name the package: use an identifier, such as my_ops, that Python and PyTorch "
            "do not have already"
        )
    skeletons: dict[str, _Skeleton] = {}
    for skeleton in map(_Skeleton, prototypes):
        if skeletons.setdefault(skeleton.function, skeleton) is not skeleton:
            raise Error(f"two operators would both be called {skeleton.function}: rename one, or pick one with --op")
    files = {
        "pyproject.toml": _fill(
            "pyproject.toml", package=package, version=__version__, distribution=package.strip("_").replace("_", "-")
        ),
        "README.md": _fill(
            "README.md",
            package=package,
            listing="\n".join(f"- `torch.ops.{package}.{name}`, in `{package}/{name}_op.py`" for name in skeletons),
        ),
        f"{package}/__init__.py": _fill(
            "__init__.py",
            package=package,
            names=list(skeletons),
            imports="\n".join(f"from .{name}_op import {name}" for name in skeletons),
            registrations="\n".join(f'_pyasc.torch.register({name}, "{package}::{name}")' for name in skeletons),
        ),
    }
    for name, skeleton in skeletons.items():
        files[f"{package}/{name}_op.py"] = skeleton.module()
        files[f"tests/test_{name}.py"] = skeleton.test(package)
    return files


def create(
    description: str | os.PathLike[str],
    directory: str | os.PathLike[str],
    *,
    op: str | None = None,
    package: str | None = None,
) -> list[pathlib.Path]:
    """Writes all the files or none, never over an existing one and never outside `directory`. Returns their paths."""
    root = pathlib.Path(directory)
    files = {root / name: text for name, text in render(descriptions.read_prototypes(description, op), package).items()}
    for path in files:
        if os.path.lexists(path):
            raise Error(f"{path} already exists, and nothing was written: choose another folder, or remove it")
        if not path.resolve().is_relative_to(root.resolve()):
            raise Error(f"{path.parent} is a link that leads out of {root}, and nothing was written")
    with contextlib.ExitStack() as undo:
        for path, text in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            with open(path, "x", encoding="utf-8") as file:
                undo.callback(path.unlink)
                file.write(text)
        undo.pop_all()
    return list(files)

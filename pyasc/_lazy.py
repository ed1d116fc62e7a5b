"""Lazy packages: `__init__.pyi` lists the public names once, for editors and for the interpreter."""

from __future__ import annotations

import ast
import functools
import importlib.util
import os
import sys
from collections.abc import Callable
from typing import Any


def _statements(path: str) -> list[ast.stmt]:
    with open(path, encoding="utf-8") as file:
        return ast.parse(file.read()).body


def exports(module: str, place: str) -> dict[str, tuple[str, str]]:
    """Maps each name of the stub in the folder `place` to its module and its name there. A star import stands for
    another stub, or for the public names that a plain module assigns."""
    if not os.path.isdir(place):
        targets = [target for node in _statements(f"{place}.py") for target in getattr(node, "targets", ())]
        names = [name.id for target in targets for name in getattr(target, "elts", [target])]
        return {name: (module, name) for name in names if not name.startswith("_")}
    found: dict[str, tuple[str, str]] = {}
    for node in _statements(os.path.join(place, "__init__.pyi")):
        if isinstance(node, ast.ImportFrom) and node.level:
            path = node.module or ""
            source = importlib.util.resolve_name("." * node.level + path, module)
            if node.names[0].name == "*":
                found.update(exports(source, os.path.join(place, *path.split("."))))
            else:
                found.update({alias.asname or alias.name: (source, alias.name) for alias in node.names})
    return found


def attach(package: str, file: str) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """The `__getattr__` and `__dir__` of a package whose names load on first use."""
    listed = functools.cache(lambda: exports(package, os.path.dirname(file)))

    def names() -> list[str]:
        return sorted(listed())

    def load(name: str) -> Any:
        if name == "__all__":  # without submodules, which may need an extra, and would hide the user's own `torch`
            return [name for name in names() if listed()[name][0] != package]
        if name not in listed():
            raise AttributeError(f"module {package!r} has no attribute {name!r}", name=name, obj=sys.modules[package])
        module, attribute = listed()[name]
        if module == package:
            value: Any = importlib.import_module(f"{package}.{attribute}")
        else:
            value = getattr(importlib.import_module(module), attribute)
        setattr(sys.modules[package], name, value)
        return value

    return load, names

"""Lazy packages: `__init__.pyi` lists the public names once, for editors and for the interpreter."""

from __future__ import annotations

import ast
import functools
import importlib.util
import os
import sys
from collections.abc import Callable
from typing import Any


def exports(package: str, folder: str) -> dict[str, tuple[str, str]]:
    """Maps each name of the stub in `folder` to its module and its name there. Star imports name other stubs."""
    with open(os.path.join(folder, "__init__.pyi"), encoding="utf-8") as stub:
        imports = [node for node in ast.parse(stub.read()).body if isinstance(node, ast.ImportFrom) and node.level]
    found: dict[str, tuple[str, str]] = {}
    for node in imports:
        path = node.module or ""
        module = importlib.util.resolve_name("." * node.level + path, package)
        for alias in node.names:
            if alias.name == "*":
                found.update(exports(module, os.path.join(folder, *path.split("."))))
            else:
                found[alias.asname or alias.name] = (module, alias.name)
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

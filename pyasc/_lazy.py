"""Lazy packages: `__init__.pyi` lists the public names once, for editors and for the interpreter."""

from __future__ import annotations

import functools
import importlib
import os
import re
import sys
from collections.abc import Callable
from typing import Any

_IMPORT = re.compile(r"^from (\.[\w.]*) import (\([^)]*\)|.*)$", re.MULTILINE)


def exports(package: str, folder: str) -> dict[str, tuple[str, str]]:
    """Maps each name of the stub in `folder` to its module and its name there. Star imports name other stubs."""
    with open(os.path.join(folder, "__init__.pyi"), encoding="utf-8") as stub:
        imports = _IMPORT.findall(re.sub(r"#.*", "", stub.read()))
    found: dict[str, tuple[str, str]] = {}
    for source, names in imports:
        path = source.lstrip(".")
        parent = package.rsplit(".", len(source) - len(path) - 1)[0]
        module = f"{parent}.{path}" if path else parent
        if names.strip() == "*":
            found.update(exports(module, os.path.join(folder, *path.split("."))))
            continue
        for entry in filter(None, map(str.split, names.strip("() ").split(","))):
            found[entry[-1]] = (module, entry[0])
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

"""Pickles name the modules that defined their classes and functions, so the names of moved modules still import."""

from __future__ import annotations

import importlib
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# The modules that now hold the contents of each. `pyasc.platforms` and so on, without the prefix.
MOVED = {
    "platforms": ["chip.platforms"],
    "host": [],
    "host.soc": ["chip.queries"],
    "host.matmul_tiling": ["tiling.matmul"],
    "host.graph": ["graphs.graph", "graphs.definition"],
    "host.single_op": ["graphs.single_op"],
    **{
        f"host.{name}": [f"operators.{name}"]
        for name in ("attributes", "executor", "operator", "plan", "prototype", "registry", "specs", "status")
    },
    "language.advanced.sizes": ["tiling.advanced.sizes"],
    "language.advanced.tilings": ["language.advanced.tiling_data", "tiling.advanced.tilings"],
    "runtime.constants": ["runtime.binding.constants"],
    "runtime.threads": ["runtime.launcher.threads"],
}


class Finder:
    """It comes last on `sys.meta_path`, so it is only asked for modules that do not exist."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        is_moved = name.startswith("pyasc.") and name.removeprefix("pyasc.") in MOVED
        return ModuleSpec(name, self, is_package=True) if is_moved else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """The default will do."""

    def exec_module(self, module: ModuleType) -> None:
        for place in MOVED[module.__name__.removeprefix("pyasc.")]:
            contents = vars(importlib.import_module(f"pyasc.{place}"))
            vars(module).update({name: value for name, value in contents.items() if not name.startswith("__")})

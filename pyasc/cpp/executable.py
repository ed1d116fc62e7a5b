"""What a build makes: a file to run, and what is known about it."""

from __future__ import annotations

import functools
import os
import re
import shutil
import tempfile
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

from . import compiler
from .recipes import Recipe
from .symbols import Symbols


class Executable:
    """A file at `path`, for as long as this object lives. `facts` are what the build found out about its source."""

    def __init__(
        self, recipe: Recipe, code: bytes, facts: dict[str, Any], build_for_cube: Callable[[], Executable]
    ) -> None:
        self.recipe, self.facts, self._build_for_cube = recipe, facts, build_for_cube
        folder = tempfile.mkdtemp(prefix="pyasc-")
        weakref.finalize(self, _remove, folder, os.getpid())
        self.path = os.path.join(folder, Path(recipe.files[0]).stem)
        Path(self.path).write_bytes(code)
        os.chmod(self.path, 0o700)
        self.symbols = Symbols(self.path)

    @functools.cached_property
    def for_cube(self) -> Executable | None:
        """A library of the same source as a cube core sees it, if that differs."""
        return self._build_for_cube() if self.facts["tells_cores_apart"] else None

    @functools.cached_property
    def functions(self) -> dict[str, int]:
        """The address of each function, by its mangled name."""
        listing = compiler.run([compiler.tool("nm"), self.path])
        return {name: int(address, 16) for address, name in re.findall(r"^(\w+) [tTwW] (.+)", listing, re.MULTILINE)}


def _remove(folder: str, owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)

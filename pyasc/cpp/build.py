"""Builds a recipe: preprocesses each file, rewrites it as standard C++, compiles it, and links all with our runtime."""

from __future__ import annotations

import hashlib
import os
import re
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import CompileError
from . import compiler, dialect, launch_syntax, layouts
from .build_cache import Watched, cached, digest, is_unchanged, watch
from .compiler import Compiler
from .diagnostics import explained
from .executable import Executable
from .preprocessor import INCLUDE, Preprocessor, generated_headers, included
from .recipes import Recipe
from .symbols import PACKAGE

_FACTS = {  # whether any of the user's files has this
    "tells_cores_apart": rb"g_coreType|ASCEND_IS_|__DAV_C220_",
    "mentions_cube": rb"Mmad|Fixpipe|MatmulImpl|ASCENDC_CUBE_ONLY",
}
_LINK = ("-Wl,--wrap=memcpy,--wrap=memmove,--wrap=memset", "-pthread", "-ldl")
_Made = tuple[bytes, dict[str, Any], Watched]  # the code, and its facts


def _runtime(cxx: Compiler, folder: Path) -> str:
    path = folder / "runtime.o"

    def compile_() -> bytes:
        source = os.path.join(PACKAGE, "runtime.cpp")
        cxx.run("-std=gnu++17", *cxx.flags(watched=False), "-g0", "-I", INCLUDE, "-c", source, "-o", str(path))
        return path.read_bytes()

    path.write_bytes(cached(("runtime", cxx.identity()), compile_))
    return str(path)


def _compile(cxx: Compiler, flags: list[str], text: str, unit: Path) -> None:
    """Cached too, so that a change to one file of many compiles only that."""

    def compile_() -> bytes:
        unit.with_suffix(".ii").write_bytes(os.fsencode(text))
        cxx.run(*flags, "-c", str(unit.with_suffix(".ii")), "-o", str(unit))
        return unit.read_bytes()

    contents = hashlib.sha256(os.fsencode(text.replace(str(unit.parent), ""))).digest()
    unit.write_bytes(cached(("unit", cxx.identity(), flags, contents), compile_))


class _Unit(NamedTuple):
    """One file, compiled to `path`. `files` are those that it includes, and `entry` is the one that it serves."""

    path: Path
    files: set[str]
    entry: dialect.Entry | None


def _unit(recipe: Recipe, number: int, cube: bool, folder: Path) -> _Unit:
    """By the first compiler that accepts it. `folder` is its own."""
    file, path, serves = recipe.files[number], folder / "unit.o", recipe.entry is not None and number == 0
    if not os.path.isfile(file):
        raise CompileError(f"there is no C++ file {file}")
    preprocessor, refusals = Preprocessor(recipe, cube, folder), list[str]()
    for cxx, standard in compiler.attempts():
        try:
            flags = [standard, *cxx.flags(), "-g2" if serves and not cube else "-g1"]
            source = dialect.read(preprocessor.text_of(file, cxx, flags))
            launch_syntax.rewrite(source)
            entry = launch_syntax.serve_entry(source, recipe) if serves else None
            _compile(cxx, flags, source.result(), path)
            return _Unit(path, included(source.text) | {file}, entry)
        except CompileError as error:
            if "error" not in error.message and not refusals:
                raise
            refusals.append(error.message)
    raise explained(refusals[1], "".join(generated_headers().values()))  # the first compiler's, at its most lenient


def _link(recipe: Recipe, units: list[_Unit], cube: bool, folder: Path) -> bytes:
    cxx, output = compiler.find(), folder / "program"
    kind = ["-shared", "-Wl,-Bsymbolic"] if cube else ["-no-pie", "-rdynamic", _runtime(cxx, folder)]
    main = ["-Wl,--wrap=main"] * (recipe.entry is not None)
    try:
        cxx.run(*[str(unit.path) for unit in units], *kind, *_LINK, *main, *recipe.link, "-o", str(output))
    except CompileError as error:
        raise explained(error.message, "") from None
    return output.read_bytes()


def _make(recipe: Recipe, cube: bool) -> _Made:
    generated_headers()  # once, and not in each thread
    with tempfile.TemporaryDirectory(prefix="pyasc-") as folder, ThreadPoolExecutor(os.cpu_count()) as pool:
        units = list(pool.map(lambda n: _unit(recipe, n, cube, Path(folder, str(n))), range(len(recipe.files))))
        files = {file for unit in units for file in unit.files}
        written = b"".join([repr(recipe.defines).encode(), *[Path(file).read_bytes() for file in files]])
        facts: dict[str, Any] = {name: bool(re.search(pattern, written)) for name, pattern in _FACTS.items()}
        if (entry := units[0].entry) and not cube:
            facts.update(layouts.describe(str(units[0].path)), entry=entry.name, names=entry.names)
        watched = watch(files, recipe.include_dirs)
        return _link(recipe, units, cube, Path(folder)), facts, watched


def build(recipe: Recipe, cube: bool = False) -> Executable:
    """From the cache, with no run of the compiler, if no file has changed."""
    compilers = [cxx.identity() for cxx, _ in compiler.attempts()]
    environment = [os.environ.get(name) for name in ("CPATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH")]
    code, facts, _ = cached(
        (tuple(recipe), cube, compilers, environment, [digest(file) for file in (*recipe.files, *recipe.link)]),
        lambda: _make(recipe, cube),
        lambda made: is_unchanged(made[2]),
    )
    return Executable(recipe, code, facts, lambda: build(recipe, cube=True))

"""Builds a recipe: preprocesses each file, rewrites it as standard C++, compiles it, and links all with our runtime."""

from __future__ import annotations

import hashlib
import os
import re
import tempfile
from pathlib import Path
from typing import Any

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


def _compile(cxx: Compiler, flags: list[str], text: str, unit: Path) -> str:
    """Cached too, so that a change to one file of many compiles only that."""

    def compile_() -> bytes:
        unit.with_suffix(".ii").write_bytes(os.fsencode(text))
        cxx.run(*flags, "-c", str(unit.with_suffix(".ii")), "-o", str(unit))
        return unit.read_bytes()

    contents = hashlib.sha256(os.fsencode(text.replace(str(unit.parent), ""))).digest()
    unit.write_bytes(cached(("unit", cxx.identity(), flags, contents), compile_))
    return str(unit)


def _make(recipe: Recipe, cube: bool, cxx: Compiler, standard: str, folder: Path) -> _Made:
    has_entry = recipe.entry is not None
    flags = [standard, *cxx.flags(), "-g2" if has_entry and not cube else "-g1"]
    preprocessor = Preprocessor(cxx, flags, recipe, cube, folder)
    texts = [preprocessor.text_of(file) for file in recipe.files]
    files = set(recipe.files).union(*map(included, texts))
    watched = watch(files, recipe.include_dirs)
    written = b"".join([repr(recipe.defines).encode(), *[Path(file).read_bytes() for file in files]])
    facts: dict[str, Any] = {name: bool(re.search(pattern, written)) for name, pattern in _FACTS.items()}

    sources = [dialect.read(text) for text in texts]
    for source in sources:
        launch_syntax.rewrite(source)
    if has_entry:
        entry = launch_syntax.serve_entry(sources[0], recipe)
        facts.update(entry=entry.name, names=entry.names)
    units = [_compile(cxx, flags, source.result(), folder / f"{number}.o") for number, source in enumerate(sources)]
    if has_entry and not cube:
        facts.update(layouts.describe(units[0]))

    kind = ["-shared", "-Wl,-Bsymbolic"] if cube else ["-no-pie", "-rdynamic", _runtime(cxx, folder)]
    cxx.run(*units, *kind, *_LINK, *["-Wl,--wrap=main"] * has_entry, *recipe.link, "-o", str(folder / "program"))
    return (folder / "program").read_bytes(), facts, watched


def _make_or_explain(recipe: Recipe, cube: bool, cxx: Compiler) -> _Made:
    for file in recipe.files:
        if not os.path.isfile(file):
            raise CompileError(f"there is no C++ file {file}")
    # g++ needs C++20 to find `F<T>(x)` by its arguments, but takes twice as long over its own library then.
    for standard in ("-std=gnu++17", "-std=gnu++20"):
        with tempfile.TemporaryDirectory(prefix="pyasc-") as folder:
            try:
                return _make(recipe, cube, cxx, standard, Path(folder))
            except CompileError as error:
                if "error" not in (messages := error.message):
                    raise
    raise explained(messages, "".join(generated_headers().values()))


def build(recipe: Recipe, cube: bool = False) -> Executable:
    """From the cache, with no run of the compiler, if no file has changed."""
    cxx = compiler.find()
    environment = [os.environ.get(name) for name in ("CPATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH")]
    code, facts, _ = cached(
        (tuple(recipe), cube, cxx.identity(), environment, [digest(file) for file in (*recipe.files, *recipe.link)]),
        lambda: _make_or_explain(recipe, cube, cxx),
        lambda made: is_unchanged(made[2]),
    )
    return Executable(recipe, code, facts, lambda: build(recipe, cube=True))

"""Builds programs, and caches them by the content of every file that went into them.

A whole program is `build(Recipe(files, ...))`. A header in `include/` hides an alias of the same name.
"""

from __future__ import annotations

import functools
import hashlib
import marshal
import os
import re
import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import CompileError
from ..ir import dtypes
from ..jit import cache
from . import compiler, dialect, launch_syntax
from .symbols import HEADERS, PACKAGE, Symbols, is_ours

_INCLUDE = os.path.join(PACKAGE, "include")
# Headers that add nothing to kernel_operator.h, and those that add only what lib/matmul_intf.h does.
_ALIAS = re.compile(
    r"kernel_(operator_\w+|type|common|utils|tpipe|tensor|log|macros)\.h|kernel_tiling/kernel_tiling\.h|graph/c_types\.h"
    r"|(lib|adv_api|basic_api|impl|c_api|utils)/[\w/]+\.h|toolchain/slog\.h|tiling/tiling_api\.h"
)
_MISSING = re.compile(r"fatal error: '?([\w/.]+)(?:: No such file|' file not found)")
_COMMON_ALIASES = ("kernel_tiling/kernel_tiling.h", "kernel_operator_intf.h", "kernel_operator_list_tensor_intf.h")
_CORE_MACROS = {False: "-D__DAV_C220_VEC__", True: "-D__DAV_C220_CUBE__"}
_FACTS = {  # whether any of the user's files has this
    "tells_cores_apart": rb"g_coreType|ASCEND_IS_|__DAV_C220_",
    "mentions_cube": rb"Mmad|Fixpipe|MatmulImpl|ASCENDC_CUBE_ONLY",
}
_LINK = ("-Wl,--wrap=memcpy,--wrap=memmove,--wrap=memset", "-pthread", "-ldl")
_CPP_TYPES = {"float16": "half", "float32": "float", "float64": "double", "bool": "bool", "int4": "AscendC::int4b_t"}


def spelt(value: Any) -> str:
    """A dtype, a number or text, as C++."""
    if isinstance(value, str):
        return value
    if (dtype := dtypes.find(value)) is not None:
        return _CPP_TYPES.get(dtype.name, f"{dtype.name}_t")
    if value is None:
        return "1"
    return str(int(value) if isinstance(value, int) and not isinstance(value, bool) else value).lower()


class Recipe(NamedTuple):
    """`entry` names a kernel, or is "" for the only one, to run in place of `main` with `template_args`. `prelude` is
    C++ that goes before each file, and `link` has further flags for the linker."""

    files: tuple[str, ...]
    defines: tuple[tuple[str, str], ...] = ()
    include_dirs: tuple[str, ...] = ()
    link: tuple[str, ...] = ()
    prelude: str = ""
    entry: str | None = None
    template_args: tuple[str, ...] = ()

    @classmethod
    def of(
        cls, files: Iterable[Any], defines: Mapping[str, Any] | None = None, include_dirs: Any = (), **more: Any
    ) -> Recipe:
        """From what a user passes."""
        for name, value in (defines or {}).items():
            if not re.fullmatch(r"[A-Za-z_]\w*(\([\w, .]*\))?", str(name)) or re.search(r"[\n\r\0]", spelt(value)):
                raise CompileError(f"cannot define {name!r} as {value!r}: a macro is a name and one line of C++")
        folders: Any = [include_dirs] if isinstance(include_dirs, str | os.PathLike) else include_dirs
        macros = tuple((name, spelt(value)) for name, value in (defines or {}).items())
        return cls(tuple(map(os.path.abspath, files)), macros, tuple(map(os.path.abspath, folders)), **more)


class Program:
    """A built file at `path`. `facts` are what `describe` said of it."""

    def __init__(self, recipe: Recipe, code: bytes, facts: dict[str, Any]) -> None:
        self.recipe, self.facts = recipe, facts
        folder = tempfile.mkdtemp(prefix="pyasc-")
        weakref.finalize(self, _remove, folder, os.getpid())
        self.path = os.path.join(folder, Path(recipe.files[0]).stem)
        Path(self.path).write_bytes(code)
        os.chmod(self.path, 0o700)
        self.symbols = Symbols(self.path)

    @functools.cached_property
    def for_cube(self) -> Program | None:
        """A library of the same source as a cube core sees it, if that differs."""
        return build(self.recipe, cube=True) if self.facts["tells_cores_apart"] else None

    @functools.cached_property
    def functions(self) -> dict[str, int]:
        """The address of each function, by its mangled name."""
        listing = compiler.run([compiler.tool("nm"), self.path])
        return {name: int(address, 16) for address, name in re.findall(r"^(\w+) [tTwW] (.+)", listing, re.MULTILINE)}


def _remove(folder: str, owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)


def _digest(path: str | Path) -> bytes | None:
    try:
        return hashlib.sha256(Path(path).read_bytes()).digest()
    except OSError:
        return None


@functools.cache
def _our_digest() -> bytes:
    """Of all that shapes the headers, the runtime and the rewriting."""
    paths = [path for part in ("cpp", "language", "c", "chip") for path in Path(PACKAGE).with_name(part).rglob("*.*")]
    return hashlib.sha256(b"".join(_digest(path) or b"" for path in sorted(paths) if path.suffix != ".pyc")).digest()


def _cached(identity: Any, make: Callable[[], Any], is_fresh: Callable[[Any], bool] = lambda made: True) -> Any:
    key = hashlib.sha256(_our_digest() + ascii([PACKAGE, marshal.version, identity]).encode()).hexdigest()
    if (stored := cache.export_entry(key)) is not None and is_fresh(made := marshal.loads(stored)):
        return made
    made = make()
    cache.store(key, marshal.dumps(made))
    return made


@functools.cache
def _headers() -> dict[str, str]:
    def generate() -> dict[str, str]:
        from . import header, host_headers

        return header.files() | host_headers.files()

    return _cached("headers", generate)  # type: ignore[no-any-return]


def _write(path: Path, text: str) -> str:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(os.fsencode(text))
    return str(path)


def _runtime(cxx: compiler.Compiler, folder: Path) -> str:
    path = folder / "runtime.o"

    def compile_() -> bytes:
        source = os.path.join(PACKAGE, "runtime.cpp")
        cxx.run("-std=gnu++17", *cxx.flags(watched=False), "-g0", "-I", _INCLUDE, "-c", source, "-o", str(path))
        return path.read_bytes()

    path.write_bytes(_cached(("runtime", cxx.identity()), compile_))
    return str(path)


def _choose_entry(source: dialect.Source, recipe: Recipe) -> dialect.Entry:
    """Makes the recipe's entry the program's `main`."""
    names = list(dict.fromkeys(entry.name for entry in source.entries))
    wanted = (recipe.entry or "").rpartition("::")[2]
    if wanted not in names if wanted else len(names) != 1:
        problem = (
            f"no kernel {wanted}" if wanted else "several kernels, so name one as the entry" if names else "no kernel"
        )
        raise CompileError(
            f"{recipe.files[0]} has {problem}. Its __global__ functions are: {', '.join(names) or 'none'}"
        )
    entry = [entry for entry in source.entries if entry.name == (wanted or names[0])][-1]
    if recipe.template_args and not entry.is_template:
        raise CompileError(f"{entry.name} is no template, so it takes no template_args")
    function = f"static_cast<void (*)({entry.parameters})>({entry.name})"
    function = f"&{entry.name}<{', '.join(recipe.template_args)}>" if entry.is_template else function
    source.edit(
        entry.end, entry.end, f' extern "C" int __wrap_main() {{ return ::pyasc::serve<{function}>({function}); }}'
    )
    return entry


def _preprocess(cxx: compiler.Compiler, flags: list[str], file: str, aliases: Path) -> str:
    while True:
        try:
            return cxx.run(*flags, "-E", "-xc++", file)
        except CompileError as error:
            name = missing[1] if (missing := _MISSING.search(error.message)) else ""
            if not _ALIAS.fullmatch(name) or (aliases / name).exists():
                raise
            _write(aliases / name, f'#include "{"lib/matmul_intf.h" if "matmul" in name else "kernel_operator.h"}"\n')


def _included(text: str) -> set[str]:
    """The user's files, from the preprocessor's line markers."""
    quoted = set(re.findall(r'^# \d+ "([^<].*)"', text, re.MULTILINE))
    names = (os.fsdecode(os.fsencode(name).decode("unicode_escape").encode("latin-1")) for name in quoted)
    return {name for name in names if not is_ours(name) and os.path.isfile(name)}


def _watched(files: set[str], recipe: Recipe) -> Iterator[str]:
    """The files, and the places where a new file would be included in place of another."""
    for file in files:
        yield file
        for name in re.findall(rb'#\s*include\s*["<]([^">\n]+)', Path(file).read_bytes()):
            yield from (
                os.path.join(folder, os.fsdecode(name)) for folder in (os.path.dirname(file), *recipe.include_dirs)
            )


def _compile(cxx: compiler.Compiler, flags: list[str], text: str, unit: Path) -> None:
    """Cached too, so that a change to one file of many compiles only that."""

    def compile_() -> bytes:
        cxx.run(*flags, "-c", _write(unit.with_suffix(".ii"), text), "-o", str(unit))
        return unit.read_bytes()

    digest = hashlib.sha256(os.fsencode(text.replace(str(unit.parent), ""))).digest()
    unit.write_bytes(_cached(("unit", cxx.identity(), flags, digest), compile_))


def _make(recipe: Recipe, cube: bool, cxx: compiler.Compiler, standard: str, folder: Path) -> tuple[Any, ...]:
    headers, units, files = folder / HEADERS, [], set(recipe.files)
    facts: dict[str, Any] = {}
    for name, text in {**dict.fromkeys(_COMMON_ALIASES, '#include "kernel_operator.h"\n'), **_headers()}.items():
        _write(headers / name, text)
    flags = [standard, *cxx.flags(), "-g1" if recipe.entry is None or cube else "-g2"]
    search = [f"-I{path}" for path in (*recipe.include_dirs, _INCLUDE, headers)]
    macros = [
        "-D__CCE_AICORE__=220",
        "-D__NPU_ARCH__=2201",
        _CORE_MACROS[cube],
        *[f"-D{n}={v}" for n, v in recipe.defines],
    ]
    prelude = ["-include", _write(headers / "prelude.h", recipe.prelude)] if recipe.prelude else []
    for number, file in enumerate(recipe.files):
        text = _preprocess(cxx, [*flags, *search, *macros, *prelude], file, headers)
        files |= _included(text)
        if "__global__" in text and "tilingKeyIs" not in text:  # the device's compiler knows its qualifiers by itself
            text = _preprocess(
                cxx, [*flags, *search, *macros, "-include", "kernel_operator.h", *prelude], file, headers
            )
        source = dialect.read(text)
        launch_syntax.rewrite(source)
        if recipe.entry is not None and number == 0:
            facts["entry"], facts["names"] = _choose_entry(source, recipe)[:2]
        units.append(str(folder / f"{number}.o"))
        watched = {path: _digest(path) for path in _watched(files, recipe)}
        _compile(cxx, flags, source.result(), Path(units[-1]))
    output = folder / "program"
    kind = ["-shared", "-Wl,-Bsymbolic"] if cube else ["-no-pie", "-rdynamic", _runtime(cxx, folder)]
    cxx.run(*units, *kind, *_LINK, *["-Wl,--wrap=main"] * (recipe.entry is not None), *recipe.link, "-o", str(output))
    written = b"".join([repr(recipe.defines).encode(), *[Path(file).read_bytes() for file in files]])
    facts.update({name: bool(re.search(pattern, written)) for name, pattern in _FACTS.items()})
    if recipe.entry is not None and not cube:
        from .layouts import describe

        facts.update(describe(units[0]))
    return output.read_bytes(), facts, watched


def _make_or_explain(recipe: Recipe, cube: bool, cxx: compiler.Compiler) -> tuple[Any, ...]:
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
    from .diagnostics import explained

    raise explained(messages, "".join(_headers().values()))


def build(recipe: Recipe, cube: bool = False) -> Program:
    """From the cache, with no run of the compiler, if no file has changed."""
    cxx = compiler.find()
    environment = [os.environ.get(name) for name in ("CPATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH")]
    code, facts, _ = _cached(
        (tuple(recipe), cube, cxx.identity(), environment, [_digest(file) for file in (*recipe.files, *recipe.link)]),
        lambda: _make_or_explain(recipe, cube, cxx),
        lambda made: all(_digest(path) == digest for path, digest in made[2].items()),
    )
    return Program(recipe, code, facts)

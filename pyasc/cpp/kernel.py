"""`load`: one C++ kernel, launched from Python."""

from __future__ import annotations

import operator
import os
import re
import subprocess
import zlib
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np

from ..cpp_api.spelling import as_cpp
from ..errors import KernelError, LaunchError
from ..ir.signature import Options
from ..language.memory.lists import TensorList
from ..runtime.binding.arrays import Memory, Unusable, announce_write, find_memory
from ..runtime.kernel import Kernel
from . import layouts
from .addresses import GlobalMemory
from .build import build
from .definitions import NUMBERS
from .executable import Executable
from .launch import launch
from .process import Process, crash
from .recipes import Recipe

_OF_AN_OPERATOR = re.compile(r"(ORIG_)?DTYPE_|FORMAT_")  # such a build also has DT_FLOAT, FORMAT_ND and so on as macros


class _Arguments:
    """One launch's arguments: the bytes of the entry's parameters, and the memory that they point to."""

    def __init__(self, facts: dict[str, Any], values: Mapping[str, Any]) -> None:
        self.memory, self.data, self._facts = GlobalMemory(), bytearray(facts["size"]), facts
        self._tilings: dict[int, tuple[Any, str]] = {}
        self._tensors: list[tuple[Memory, int]] = []
        for (offset, kind), (name, value) in zip(facts["parameters"], values.items()):
            self.data[offset : offset + layouts.size_of(kind)] = layouts.pack(value, kind, name, self._address_of)

    def _add(self, data: bytes, path: str) -> int:
        return self.memory.add(np.frombuffer(bytearray(data), np.uint8), path)

    def _address_of(self, value: Any, target: layouts.Type | None, path: str) -> int:
        if value is None:
            return 0
        if isinstance(value, TensorList):
            table = [self._address_of(item, None, f"{path}[{index}]") for index, item in enumerate(value.arrays)]
            return self._add(np.array([*value.header(), *table], np.uint64).tobytes(), path)
        if layouts.fields_of(value) is not None:
            candidates = (
                [target] if target and target[0] == "struct" else self._facts["tilings"] or self._facts["structs"]
            )
            if (kind := layouts.best_struct(candidates, value)) is None:
                raise LaunchError(f"argument '{path}' has fields, but the kernel has no struct for them: pass an array")
            address = self._add(layouts.pack(value, kind, path, self._address_of), path)
            self._tilings[address] = value, path
            return address
        try:
            memory = None if isinstance(value, np.generic) else find_memory(value)
        except Unusable as problem:
            raise LaunchError(f"argument '{path}' {problem}") from None
        if memory is None:
            raise LaunchError(
                f"argument '{path}' is a pointer in C++: pass an array, or a dict for a tiling, not {value!r:.60}"
            )
        if memory.tensor is not None:
            self._tensors.append((memory, zlib.crc32(memory.as_bytes().data)))
        return self.memory.add(memory.as_bytes(), path)

    def tiling(self, address: int, struct: str) -> bytes:
        """A tiling as the struct that the kernel reads it as, which may depend on the key."""
        kinds = [kind for kind in self._facts["tilings"] if kind[1] == struct]
        if address not in self._tilings or len(kinds) != 1 or len(self._facts["tilings"]) == 1:
            return b""
        value, path = self._tilings[address]
        fields = layouts.fields_of(value) or {}
        return layouts.pack(value, kinds[0], path, self._address_of) if fields.keys() <= kinds[0][3].keys() else b""

    def announce_changes(self) -> None:
        for memory, checksum in self._tensors:
            if zlib.crc32(memory.as_bytes().data) != checksum:
                announce_write(memory.tensor)


class CppKernel:
    """A C++ kernel: `k[blocks](...)` and `k[blocks, stream](...)` run it on the simulator."""

    __iter__ = None  # or `__getitem__` would make it an endless sequence

    def __init__(self, program: Executable, options: Options) -> None:
        self.__name__, self.options, self._program = program.facts["entry"], options, program

    def __repr__(self) -> str:
        return f"<pyasc C++ kernel {self.__name__}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuilt, (self._program.recipe, self.options)

    def __call__(self, /, *args: Any, **kwargs: Any) -> None:
        raise LaunchError(f"a launch needs a block count: write {self.__name__}[blocks](...)", kernel=self.__name__)

    def __getitem__(self, subscript: Any) -> Callable[..., None]:
        return partial(self._launch, subscript)

    def _bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> _Arguments:
        names = [name or f"#{index}" for index, name in enumerate(self._program.facts["names"])]
        if len(args) > len(names) or set(kwargs) != set(names[len(args) :]):
            given = f"{len(args)} arguments" + "".join(f" and {name}=" for name in kwargs)
            raise LaunchError(f"the launch has {given}, but the parameters are ({', '.join(names)})")
        return _Arguments(self._program.facts, dict(zip(names, [*args, *map(kwargs.get, names[len(args) :])])))

    def _launch(self, subscript: Any, /, *args: Any, tiling_key: int | None = None, **kwargs: Any) -> None:
        blocks, stream = Kernel._configuration(self, subscript)  # type: ignore[arg-type]
        try:
            if tiling_key is not None and not (
                hasattr(tiling_key, "__index__") and 0 <= operator.index(tiling_key) < 2**64
            ):
                raise LaunchError(f"tiling_key must be an integer of 64 bits with no sign, not {tiling_key!r:.60}")
            arguments = self._bind(args, kwargs)
            if stream is not None:
                stream._drain()
            if stream is None or stream._error is None:
                self._run(blocks, arguments, None if tiling_key is None else operator.index(tiling_key))
        except (LaunchError, KernelError) as error:
            error.kernel = self.__name__
            if stream is None or isinstance(error, LaunchError):
                raise
            stream._fail(error)

    def _run(self, blocks: int, arguments: _Arguments, tiling_key: int | None) -> None:
        with Process(self._program, stdin=subprocess.DEVNULL, start_new_session=True) as process:
            for form, places, *rest in process.channel:
                if form == "?arguments":
                    process.channel.answer(bytes(arguments.data))
                elif form == "!blocks":
                    try:
                        return launch(
                            process, rest[0], blocks, arguments.memory, self.options, tiling_key, arguments.tiling
                        )
                    finally:
                        arguments.announce_changes()
                else:  # from a global's constructor
                    raise crash(self._program.symbols.frames(places), *(rest if form == "!crash" else ()))
        raise crash(())


def _rebuilt(recipe: Recipe, options: Options) -> CppKernel:
    return CppKernel(build(recipe), options)


def _with_dtype_numbers(defines: Mapping[str, Any]) -> dict[str, Any]:
    """An operator's build gives each `DTYPE_X` a number too. Without it, `#if` would silently compare zeros."""
    numbers = {as_cpp(dtype): number for dtype, number in NUMBERS.items()}
    types = {name: as_cpp(value) for name, value in defines.items() if str(name).startswith("DTYPE_")}
    return {**{f"ORIG_{name}": numbers[kind] for name, kind in types.items() if kind in numbers}, **defines}


def load(
    path: str | os.PathLike[str],
    entry: str | None = None,
    *,
    template_args: Iterable[Any] = (),
    defines: Mapping[str, Any] | None = None,
    include_dirs: Iterable[str | os.PathLike[str]] = (),
    auto_sync: bool = True,
    strict: bool = False,
) -> CppKernel:
    """Builds a `__global__` function of an Ascend C file, to be launched as `k[blocks](*args, tiling_key=None)`.

    `entry` may be left out if there is only one. `template_args` and the values of `defines` are dtypes, numbers, or
    C++ as text. `DTYPE_X` brings `ORIG_DTYPE_X` and the `DT_` macros with it.
    A build is cached until the file, or any that it includes, changes.

    A pointer takes an array, a `TensorList` or None, and a scalar a number that fits it. A dict or a dataclass fills a
    struct by field name, be it passed by value or as the tiling behind a `GM_ADDR`. Nested dicts fill nested structs,
    lists fill arrays, and a field that is left out is zero.

    The kernel always runs on the simulator, and reports its findings inside `pyasc.simulate()`. Unless `strict`, it
    goes on with a warning where the device would go on. `auto_sync=False` stands for `--cce-auto-sync=off`.
    """
    template_args = (
        template_args if isinstance(template_args, Iterable) and not isinstance(template_args, str) else [template_args]
    )
    defines = _with_dtype_numbers(defines or {})
    prelude = '#include "generated/operator_kernel.h"\n' * any(map(_OF_AN_OPERATOR.match, map(str, defines)))
    recipe = Recipe.of(
        [path],
        defines,
        include_dirs,
        prelude=prelude,
        entry=entry or "",
        template_args=tuple(map(as_cpp, template_args)),
    )
    return CppKernel(build(recipe), Options(strict=bool(strict), auto_sync=bool(auto_sync)))

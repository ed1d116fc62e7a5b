"""Finds and runs the user's C++ compiler and its tools. No command goes through a shell."""

from __future__ import annotations

import functools
import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from typing import NamedTuple

from ..errors import CompileError

_INSTALL = "install g++ 12 or later, or clang 14 or later (as in `apt install g++`), or name yours in CXX"
_COMMON = (
    "-O0",
    "-w",
    "-gdwarf-4",
    "-fPIC",
    "-fno-omit-frame-pointer",
    "-fno-strict-aliasing",
    "-fwrapv",
    "-ffp-contract=off",
)
# The device's compiler is a lenient clang. Every access is announced, and runtime.cpp takes the announcements.
_WATCHED = (
    "-fsanitize=thread",
    "-U_FORTIFY_SOURCE",
    *[f"-fno-builtin-{name}" for name in ("memcpy", "memmove", "memset")],
)
_GCC = (
    "-fpermissive",
    "-Wno-narrowing",
    "-ftrack-macro-expansion=0",
    "--param=tsan-instrument-func-entry-exit=0",
    "-fmax-errors=5",
)
_CLANG = (
    *(
        "-Wno-everything",
        "-fno-strict-return",
        "-fstandalone-debug",
        "-ferror-limit=5",
        "-fno-sanitize-thread-func-entry-exit",
    ),
    *("-mllvm", "-tsan-instrument-read-before-write"),
)


class Compiler(NamedTuple):
    command: tuple[str, ...]

    def identity(self) -> str:
        """Changes whenever the compiler does, and costs no run of it."""
        paths = [os.path.realpath(path) for path in map(shutil.which, self.command) if path]
        return repr([self.command, [(path, os.stat(path).st_mtime_ns, os.stat(path).st_size) for path in paths]])

    @property
    def is_clang(self) -> bool:
        return _is_clang(self, self.identity())

    def flags(self, watched: bool = True) -> list[str]:
        return [*_COMMON, *(_WATCHED if watched else ()), *(_CLANG if self.is_clang else _GCC)]

    def run(self, *arguments: str) -> str:
        return run([*self.command, *arguments])


@functools.cache
def _is_clang(compiler: Compiler, identity: str) -> bool:
    macros = dict(
        re.findall(r"#define (__clang_major__|__GNUC__) (\d+)", compiler.run("-dM", "-E", "-xc++", os.devnull))
    )
    is_clang = "__clang_major__" in macros
    if int(macros.get("__clang_major__" if is_clang else "__GNUC__", 0)) < (14 if is_clang else 12):
        raise CompileError(f"{shlex.join(compiler.command)} is too old, or no C++ compiler: {_INSTALL}")
    return is_clang


def find() -> Compiler:
    if chosen := os.environ.get("CXX", "").strip():
        command = [chosen] if shutil.which(chosen) else shlex.split(chosen)
        if not shutil.which(command[0]):
            raise CompileError(f"CXX is {chosen!r}, but there is no such C++ compiler: {_INSTALL}")
        return Compiler(tuple(command))
    for name in ("g++", "clang++"):
        if shutil.which(name):
            return Compiler((name,))
    raise CompileError(f"C++ needs a C++ compiler, and there is none on the path: {_INSTALL}")


def attempts() -> list[tuple[Compiler, str]]:
    """The compilers and standards to try a file with, in turn.

    g++ needs C++20 to find `F<T>(x)` by its arguments, but takes twice as long over its own library then. The device's
    compiler is a clang, so programs may use what only that accepts, such as a specialisation inside a class."""
    first, clang = find(), Compiler(("clang++",))
    may_choose = not os.environ.get("CXX", "").strip() and first != clang and shutil.which("clang++")
    return [(first, "-std=gnu++17"), (first, "-std=gnu++20"), *[(clang, "-std=gnu++17")] * bool(may_choose)]


def tool(name: str) -> str:
    """The path of one of binutils' programs."""
    path = shutil.which(name)
    if path is None:
        raise CompileError(f"C++ needs {name}, which is not on the path: install binutils")
    return path


def run(command: Sequence[str]) -> str:
    """The command's output. If it fails, its messages are a `CompileError`."""
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, env={**os.environ, "LC_ALL": "C"})
    except (OSError, ValueError) as error:
        raise CompileError(f"cannot run {command[0]}: {error}") from None
    if done.returncode:
        messages = done.stderr.decode(errors="replace").strip()
        raise CompileError(messages or f"{command[0]} failed with status {done.returncode}: {_INSTALL}")
    return os.fsdecode(done.stdout)

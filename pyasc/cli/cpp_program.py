"""The C++ form of `run`, `check` and `profile`."""

from __future__ import annotations

import argparse
import sys

from ..errors import CompileError, Error
from .terminal import UsageError

USAGE = "FILE... [-D NAME=VALUE] [-I DIR] [-l LIB] [--no-auto-sync] [-- ARGS ...]"
_SUFFIXES = (".asc", ".cpp", ".cc")


def add_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(f"for C++ files ({', '.join(_SUFFIXES)})")
    for flag, name, value, text in (
        ("-D", "defines", "NAME=VALUE", "define a macro"),
        ("-I", "include_dirs", "DIR", "look for headers there too"),
        ("-l", "libraries", "LIB", "link a library, by its name or its path"),
    ):
        group.add_argument(flag, dest=name, metavar=value, action="append", default=[], help=text)
    group.add_argument("--no-auto-sync", action="store_true", help="assume none of the device compiler's barriers")


def is_named(options: argparse.Namespace) -> bool:
    return not options.is_module and options.program[0].lower().endswith(_SUFFIXES)


def refuse_options(options: argparse.Namespace) -> None:
    if options.defines or options.include_dirs or options.libraries or options.no_auto_sync:
        raise UsageError(f"-D, -I, -l and --no-auto-sync are for C++ files, and {options.program[0]} is not one")


def run(options: argparse.Namespace) -> tuple[int, Error | None]:
    """The program's exit status, and the error that ended it."""
    from ..cpp.program import run_files

    split = [*options.program, "--"].index("--")
    parser = argparse.ArgumentParser(options.parser.prog, f"%(prog)s {USAGE}", add_help=False, allow_abbrev=False)
    add_options(parser)
    parser.add_argument("files", nargs="+")
    parser.parse_intermixed_args(options.program[:split], options)
    for file in options.files:
        if not file.lower().endswith(_SUFFIXES):
            raise UsageError(f"{file!r} is not a C++ file: the program's own arguments go after --")
    defines = {name: value if sign else "1" for name, sign, value in (text.partition("=") for text in options.defines)}
    arguments, auto_sync = options.program[split + 1 :], not options.no_auto_sync
    try:
        return run_files(options.files, arguments, defines, options.include_dirs, options.libraries, auto_sync), None
    except Error as error:
        if isinstance(error, CompileError) and not getattr(options, "json", False):
            raise UsageError(str(error)) from None
        print(f"{type(error).__name__}: {error}", file=sys.stderr)
        return 2 if isinstance(error, CompileError) else 1, error

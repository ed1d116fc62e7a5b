"""Run a program, and write its kernels as an Ascend C project for a device.

The folder gets a source for each kernel variant that the script launches, the launches'
inputs and pyasc's outputs, and a program that replays and compares them. No existing file
is overwritten. Arguments after `--` always go to the script.

exit status:
  0  the project was written
  1  the script failed or launched nothing, or a kernel has no equivalent in C++
  2  a mistake in this command line, or a file is in the way

examples:
  pyasc export add.py -o add_project
  pyasc export model.py 4096 -o out
"""

from __future__ import annotations

import argparse
import os
import sys
import threading
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from . import cpp_program
from .script import add_program, run_python, take_trailing_options
from .terminal import UsageError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", metavar="DIR", help="the project's folder, which is made if need be")
    add_program(parser, "-o DIR ", takes_cpp=False)


def _require_room(folder: Path, files: Iterable[str]) -> None:
    for path in [folder / file for file in files]:
        blockers = [it for it in path.parents if os.path.lexists(it) and not it.is_dir()]
        if blockers or os.path.lexists(path):
            raise UsageError(
                f"{[*blockers, path][0]} exists, and is never overwritten: move it, or name another folder"
            )


def run(options: argparse.Namespace) -> int:
    from ..export.project import FIXED_FILES, Project
    from ..runtime.observation import observed_by

    take_trailing_options(options, flags=(), valued=("-o", "--output"))
    if not options.program or cpp_program.is_named(options):
        raise UsageError("name a Python SCRIPT, or a module with -m: C++ needs no export")
    if not options.output:
        raise UsageError("name the project's folder with -o DIR")
    folder, project, lock = Path(options.output).absolute(), Project(), threading.RLock()
    _require_room(folder, FIXED_FILES)

    def record(*launch: Any) -> None:
        with lock:
            project.record(*launch)

    with observed_by(record):
        outcome = run_python(options)
    if outcome.status or not project.launches:
        problem = f"failed with status {outcome.status}" if outcome.status else "launched no kernel"
        print(f"{options.parser.prog}: the script {problem}, so nothing was written", file=sys.stderr)
        return 1
    files = project.files()
    _require_room(folder, files)
    try:
        for name, contents in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            with open(folder / name, "xb") as file:
                file.write(contents)
    except OSError as error:
        raise UsageError(f"cannot write {error.filename or folder}: {error.strerror}") from None
    counts = f"kernel sources: {len(project.sources)}, launches: {len(project.launches)}"
    print(f"Wrote {options.output} ({counts}). Its README says how to build it.")
    return 0

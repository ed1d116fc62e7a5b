"""Runs the user's program, for `run`, `check`, `profile` and `export`."""

from __future__ import annotations

import argparse
import contextlib
import importlib.util
import os
import runpy
import sys
import traceback
from typing import TYPE_CHECKING, Any, NamedTuple

from ..compat import _children, install
from ..errors import Error
from . import cpp_program
from .terminal import Progress, UsageError, closed_pipes, stdout_to_stderr

if TYPE_CHECKING:
    from ..sim.session import Simulation


class Outcome(NamedTuple):
    """The program's exit status, and the exception that ended it, if any."""

    status: int
    error: Exception | None = None

    def to_dict(self) -> dict[str, Any]:
        error, details = self.error, None
        if error is not None:
            details = {"type": type(error).__name__, "message": str(error)}
        if details and isinstance(error, Error):
            details |= {name: getattr(error, name) for name in ("message", "id", "kernel", "block", "file", "line")}
        return {"script_status": self.status, "error": details}


def add_program(parser: argparse.ArgumentParser, options: str = "", takes_cpp: bool = True) -> None:
    parser.usage = f"%(prog)s {options}(SCRIPT | -m MODULE) [ARGS ...]"
    if takes_cpp:
        parser.usage += f"\n       %(prog)s {options}{cpp_program.USAGE}"
        cpp_program.add_options(parser)
    parser.add_argument("-m", dest="is_module", action="store_true", help="run a module, as 'python -m' does")
    parser.add_argument("program", nargs=argparse.REMAINDER, metavar="SCRIPT", help="the program and its arguments")


def take_trailing_options(options: argparse.Namespace, flags: tuple[str, ...], valued: tuple[str, ...] = ()) -> None:
    """These options of ours may also follow the script, up to a `--`. Everything else there is the script's."""
    words, ours, theirs = iter(options.program[1:]), [], options.program[:1]
    for word in words:
        if word == "--":
            theirs += [word, *words] if cpp_program.is_named(options) else words
        elif word in valued:
            value = next(words, None)
            ours.append(word if value is None else f"{word}={value}")
        elif word in flags or word.partition("=")[0] in valued:
            ours.append(word)
        else:
            theirs.append(word)
    options.parser.parse_args(ours, options)
    options.program = theirs


def _prepare(target: str, is_module: bool) -> None:
    """Sets the process up as Python would for this program."""
    sys.path.insert(0, os.getcwd() if is_module else os.path.dirname(os.path.realpath(target)))
    if not is_module and not os.path.exists(target):
        raise UsageError(f"there is no script {target!r}")
    if is_module and (target.startswith(".") or not _is_importable(target.partition(".")[0])):
        raise UsageError(f"there is no module {target!r}")


def _is_importable(name: str) -> bool:
    return bool(name) and (name in sys.modules or importlib.util.find_spec(name) is not None)


def run_program(options: argparse.Namespace) -> Outcome:
    if not options.program:
        raise UsageError("name a SCRIPT, a C++ FILE, or a module with -m")
    if cpp_program.is_named(options):
        return Outcome(*cpp_program.run(options))
    cpp_program.refuse_options(options)
    return run_python(options)


def run_python(options: argparse.Namespace) -> Outcome:
    target, saved = options.program[0], (sys.argv, list(sys.path))
    try:
        sys.argv = list(options.program)
        _prepare(target, options.is_module)
        install()
        with _children.served():
            return _execute(target, options.is_module)
    finally:
        sys.argv, sys.path[:] = saved


def _execute(target: str, is_module: bool) -> Outcome:
    try:
        if is_module:
            runpy.run_module(target, run_name="__main__", alter_sys=True)
        else:
            runpy.run_path(os.path.abspath(target), run_name="__main__")
    except SystemExit as stop:
        if stop.code is None or isinstance(stop.code, int):
            return Outcome(int(stop.code or 0))
        print(stop.code, file=sys.stderr)
        return Outcome(1)
    except Exception as error:
        if isinstance(error, BrokenPipeError) and closed_pipes():
            raise
        _print_traceback(error)
        return Outcome(1, error)
    return Outcome(0)


def _print_traceback(error: Exception) -> None:
    """Without our own frames: those that started the program, and for our errors those below the launch."""
    package = os.path.dirname(os.path.dirname(__file__)) + os.sep
    report = traceback.TracebackException.from_exception(error)
    while report.stack and (report.stack[0].filename == __file__ or "runpy" in report.stack[0].filename[-12:]):
        del report.stack[0]
    if isinstance(error, Error):
        depth = next((depth for depth, frame in enumerate(report.stack) if frame.filename.startswith(package)), None)
        report.stack[:] = report.stack[:depth]
    print("".join(report.format(chain=not isinstance(error, Error))), end="", file=sys.stderr)


def simulate_program(options: argparse.Namespace, timeline: bool) -> tuple[Simulation, Outcome]:
    from ..sim.session import Simulation, whole_process

    progress = Progress()
    # With --json the program's output goes to stderr, where only a terminal can take a line of progress back.
    shown = None if options.json and not sys.stderr.isatty() else progress
    with (
        stdout_to_stderr() if options.json else contextlib.nullcontext(),
        whole_process(Simulation(timeline=timeline, blocks=options.blocks, progress=shown)) as simulation,
    ):
        try:
            outcome = run_program(options)
        finally:
            progress.clear()
    if not simulation.launches and not outcome.status:
        print(f"{options.parser.prog}: warning: {options.program[0]} launched no kernel", file=sys.stderr)
    return simulation, outcome


def results(simulation: Simulation, outcome: Outcome) -> dict[str, Any]:
    return {
        "launches": simulation.launches,
        "findings": [finding.to_dict() for finding in simulation.findings],
        "notes": [note.to_dict() for note in simulation.notes],
        **outcome.to_dict(),
    }

"""Estimate a program's time on the device, per core and pipe.

It runs the program under the simulator, prints a summary and writes into DIR:
  summary.txt   the bounding pipe, load balance, hottest lines and UB map of each kernel, and advice
  trace.json    every operation, for https://ui.perfetto.dev
  timeline.png  a picture of the pipes (needs matplotlib)

All times come from a model of the chip, not from a measurement. Arguments after `--`
always go to the script, and the exit status is the script's.

example:
  pyasc profile add.py -o profile
"""

from __future__ import annotations

import argparse
import os
import sys
from typing import TYPE_CHECKING

from .script import add_program, results, simulate_program, take_trailing_options
from .terminal import UsageError, add_blocks_option, add_json_option, print_json, wants_color

if TYPE_CHECKING:
    from ..sim import Timeline


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", metavar="DIR", default="pyasc-profile", help="default: %(default)s")
    parser.add_argument("--svg", action="store_true", help="draw timeline.svg instead of timeline.png")
    add_json_option(parser)
    add_blocks_option(parser)
    add_program(parser, "[-o DIR] [--blocks LIST] [--svg] [--json] ")


def _write(timeline: Timeline, folder: str, picture: str) -> list[str]:
    paths = [os.path.join(folder, name) for name in ("summary.txt", "trace.json", picture)]
    try:
        os.makedirs(folder, exist_ok=True)
        with open(paths[0], "w", encoding="utf-8") as file:
            file.write(timeline.summary() + "\n")
        timeline.save(paths[1])
        timeline.save(paths[2])
    except ImportError as error:
        print(f"pyasc profile: warning: {error}", file=sys.stderr)
        paths.pop()
    except OSError as error:
        raise UsageError(f"cannot write into {folder!r}: {error.strerror}") from None
    return paths


def run(options: argparse.Namespace) -> int:
    take_trailing_options(options, flags=("--json", "--svg"), valued=("-o", "--output", "--blocks"))
    folder = os.path.abspath(options.output)  # the script may change directory
    if os.path.exists(folder) and not os.path.isdir(folder):
        raise UsageError(f"{options.output!r} is a file: -o takes a folder")
    simulation, outcome = simulate_program(options, timeline=True)
    timeline = simulation.timeline
    files = _write(timeline, folder, "timeline.svg" if options.svg else "timeline.png") if timeline.microseconds else []
    if options.json:
        print_json({**timeline.to_dict(), "files": files, **results(simulation, outcome)})
        return outcome.status
    print(timeline.summary(color=wants_color()))
    if simulation.findings:
        print("The kernels have hazards, and fixing them may change these times: run 'pyasc check'.")
    for path in files:
        print(f"Wrote {path}")
    return outcome.status

"""Run a program under the simulator, and report its kernels' hazards.

It finds races, unpaired flags, reads of unwritten memory and the other mistakes that a
device punishes silently or only sometimes. Arguments after `--` always go to the script.

exit status:
  0  no findings (notes do not count)
  1  findings, or the script raised an exception
  2  a mistake in this command line
  A script with no findings that exits with another status keeps it.

examples:
  pyasc check add.py
  pyasc check --blocks 0,-1 add.py
  pyasc check --json -m pytest tests/
"""

from __future__ import annotations

import argparse

from .script import add_program, results, simulate_program, take_trailing_options
from .terminal import add_blocks_option, add_json_option, print_json, wants_color


def configure(parser: argparse.ArgumentParser) -> None:
    add_json_option(parser)
    add_blocks_option(parser)
    add_program(parser, "[--blocks LIST] [--json] ")


def run(options: argparse.Namespace) -> int:
    take_trailing_options(options, flags=("--json",), valued=("--blocks",))
    simulation, outcome = simulate_program(options, timeline=False)
    if options.json:
        print_json(results(simulation, outcome))
    else:
        print(simulation.report(color=wants_color() and (bool(simulation.findings) or not outcome.status)))
        if outcome.status:
            print(f"The script failed with status {outcome.status}, so it may not have been checked to its end.")
    return 1 if simulation.findings else outcome.status

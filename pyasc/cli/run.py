"""Run a program, with `import asc` served by pyasc.

Everything after the script goes to the script, and the exit status is the script's.
"""

from __future__ import annotations

import argparse

from .script import add_program, run_program


def configure(parser: argparse.ArgumentParser) -> None:
    add_program(parser)


def run(options: argparse.Namespace) -> int:
    return run_program(options).status

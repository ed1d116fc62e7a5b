"""What the commands share: errors, colour, JSON and progress."""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import select
import sys
import time
from collections.abc import Iterator
from typing import Any


class UsageError(Exception):
    """A command cannot do what it was asked. The exit status is 2."""


def add_json_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="write one JSON object, and nothing else, to stdout")


def _block_list(text: str) -> list[int]:
    try:
        return [int(number) for number in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a list of block numbers, such as 0,-1") from None


def add_blocks_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--blocks",
        type=_block_list,
        metavar="LIST",
        help="simulate only these blocks, such as 0,-1; the others run compiled",
    )


def print_json(data: Any) -> None:
    print(json.dumps(data, indent=2))


def wants_color() -> bool:
    if os.environ.get("NO_COLOR"):
        return False
    return bool(os.environ.get("FORCE_COLOR")) or (sys.stdout.isatty() and os.environ.get("TERM") != "dumb")


def closed_pipes() -> list[int]:
    """Those of stdout and stderr whose reader has gone, as `head` does."""
    poll = select.poll()
    for descriptor in (1, 2):
        poll.register(descriptor, 0)
    return [descriptor for descriptor, events in poll.poll(0) if events & (select.POLLERR | select.POLLHUP)]


def silence_closed_pipes() -> None:
    """Or Python would complain at exit, when it flushes what is left."""
    with open(os.devnull, "wb") as nowhere:
        for descriptor in closed_pipes():
            os.dup2(nowhere.fileno(), descriptor)


@contextlib.contextmanager
def stdout_to_stderr() -> Iterator[None]:
    """Also for native code and child processes."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)


class Progress:
    """Says on stderr which block is running: in place on a terminal, and otherwise on a new line now and then."""

    QUIET_SECONDS, TERMINAL_SECONDS, LOG_SECONDS = 2.0, 0.2, 15.0

    def __init__(self) -> None:
        self._stream = sys.stderr
        self._in_place = self._stream.isatty()
        self._start = time.monotonic()
        self._due = self._start + self.QUIET_SECONDS
        self._is_shown = False

    def __call__(self, kernel: str, block: int, blocks: int) -> None:
        now = time.monotonic()
        if block == blocks:
            self.clear()
        elif now >= self._due:
            text = f"simulating {kernel}: block {block + 1} of {blocks}, {now - self._start:.0f} s so far"
            print(f"\x1b[K{text}\r" if self._in_place else f"{text}\n", end="", file=self._stream, flush=True)
            self._due = now + (self.TERMINAL_SECONDS if self._in_place else self.LOG_SECONDS)
            self._is_shown = self._in_place

    def clear(self) -> None:
        if self._is_shown:
            print("\x1b[K", end="", file=self._stream, flush=True)
            self._is_shown = False

"""Show or clear the disk cache of compiled kernels.

PYASC_CACHE_DIR chooses its folder. Clearing removes only pyasc's own files.
"""

from __future__ import annotations

import argparse

from .terminal import UsageError, add_json_option, print_json


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", choices=("show", "clear"), default="show", help="default: %(default)s")
    add_json_option(parser)


def _entries(count: int) -> str:
    return f"{count} {'entry' if count == 1 else 'entries'}"


def describe(directory: str, entries: int, nbytes: int) -> str:
    return f"{directory} ({_entries(entries)}, {nbytes / 2**20:.1f} MiB)"


def run(options: argparse.Namespace) -> int:
    from ..jit import cache

    removed = cache.clear() if options.action == "clear" else 0
    usage = cache.usage()
    if options.action == "clear" and usage.entries and not removed:
        raise UsageError(f"cannot remove the files in {usage.directory}: check its permissions")
    if options.json:
        print_json({**usage._asdict(), "removed": removed})
    else:
        print(f"Removed {_entries(removed)} from {usage.directory}" if options.action == "clear" else describe(*usage))
    return 0

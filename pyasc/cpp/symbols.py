"""Names the lines of a built program."""

from __future__ import annotations

import contextlib
import functools
import linecache
import os
import re
import subprocess
import threading
import weakref
from pathlib import Path

from ..errors import Frame
from .compiler import tool

PACKAGE = os.path.dirname(os.path.abspath(__file__))
HEADERS = "pyasc-headers"  # the name of the folder that generated headers are written to
_PLACE = re.compile(r"(.+):(\d+)(?: \(discriminator \d+\))?")


def is_ours(file: str) -> bool:
    """Whether a file is ours or the system's, so that its lines never appear in a report."""
    return (
        file.startswith((PACKAGE + os.sep, "/usr/include/", "/usr/lib/")) or "/include/c++/" in file or HEADERS in file
    )


def remember_lines(file: str) -> None:
    """Lets reports quote a file that Python could not decode, such as one with GBK comments."""
    with contextlib.suppress(OSError):
        text = Path(file).read_text(encoding="utf-8-sig", errors="replace")
        linecache.cache[file] = (len(text), None, [f"{line}\n" for line in text.split("\n")], file)


def _short(function: str) -> str:
    """`Kernel::Process` for `void Kernel<float>::Process(int)`."""
    while (shorter := re.sub(r"<[^<>]*>|\([^()]*\)|\{[^{}]*\}", "", function)) != function:
        function = shorter
    return (function.removesuffix(" const").split() or ["?"])[-1].replace("::::", "::").lstrip(":")


class Symbols:
    """Asks one `addr2line`, once for each address."""

    def __init__(self, path: str) -> None:
        self._path, self._lock, self._owner = path, threading.Lock(), 0
        self._at = functools.cache(self._look_up)
        self._remember = functools.cache(remember_lines)
        self._chains: dict[str, tuple[Frame, ...]] = {}

    def frames(self, addresses: str) -> tuple[Frame, ...]:
        """The user's calls, outermost first, for a message's addresses."""
        if (frames := self._chains.get(addresses)) is None:
            frames = self._chains[addresses] = tuple(f for word in addresses.split() for f in self._at(int(word)))[::-1]
        return frames

    def _look_up(self, address: int) -> list[Frame]:
        with self._lock:
            owner, self._owner = self._owner, 0  # an interrupted answer, or a fork, calls for a new process
            if owner != os.getpid():
                command = [tool("addr2line"), "-aCfie", self._path]
                self._tool = subprocess.Popen(command, stdin=-1, stdout=-1, stderr=-3, start_new_session=True)
                weakref.finalize(self, _stop, self._tool)
            assert self._tool.stdin and self._tool.stdout
            # Inlining gives an answer any length, so a second question marks its end.
            self._tool.stdin.write(b"%x\n0\n" % address)
            self._tool.stdin.flush()
            read, lines = self._tool.stdout.readline, []
            read()
            while (line := read()) and not line.startswith(b"0x"):
                lines.append(os.fsdecode(line).rstrip("\n"))
            read(), read()
            self._owner = os.getpid()
        places = [(_PLACE.fullmatch(place), function) for function, place in zip(lines[::2], lines[1::2])]
        frames = [
            Frame(os.path.normpath(m[1]), int(m[2]), _short(f))
            for m, f in places
            if m and int(m[2]) and not is_ours(m[1])
        ]
        for frame in frames:
            self._remember(frame.file)
        return frames


def _stop(process: subprocess.Popen[bytes]) -> None:
    with process:
        process.kill()

"""Runs a built program, and talks to it. `runtime.cpp` is the other end.

A message is `[kind and form, return addresses, arguments...]`, as `include/pyasc/wire.h` describes. Host code sends its
own on the program's channel with `pyasc::call` and `pyasc::ask`, and `values.decode` reads their arguments. When it
calls `pyasc::runBlocks`, the message is "!blocks", and `launch.launch` takes over until the kernel has run.
"""

from __future__ import annotations

import contextlib
import json
import os
import signal
import socket
import struct
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ..errors import CompileError, Frame, KernelError
from .executable import Executable

_ORDER = struct.Struct("Q4096s")
_NUMBER = struct.Struct("Qd")
_parse = json.JSONDecoder().raw_decode
_CAUSES = {
    signal.SIGFPE: "divided an integer by zero",
    signal.SIGABRT: "aborted, as after a failed assert or an uncaught exception",
    signal.SIGILL: "trapped",
    signal.SIGTRAP: "trapped",
}


def numbers(values: Iterable[Any]) -> bytes:
    """An answer that `pyasc::Answer::get` reads."""
    return b"".join([_NUMBER.pack(0 if isinstance(x, float) else int(x) % 2**64, x) for x in values])


def crash(frames: Sequence[Frame], number: int = 0, address: int = 0) -> KernelError:
    """For the message "!crash", or with no signal for a process that is simply gone."""
    if not number:
        cause = "ended its process after this line: it called exit, or was killed"
    elif number in _CAUSES:
        cause = _CAUSES[signal.Signals(number)]
    elif address < 4096:
        cause = "used a null pointer"
    else:
        cause = f"touched address {address:#x}, which is not its own: a pointer is wild, or the stack is full"
    return KernelError(f"the C++ code {cause}", id="crash", frames=frames)


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        self.socket, self._lines = connection, connection.makefile("rb")

    def __iter__(self) -> Iterator[list[Any]]:
        """The messages, until the other end is gone or writes nonsense."""
        with contextlib.suppress(OSError, ValueError):
            for line in self._lines:
                yield _parse(line.decode())[0]

    def answer(self, data: bytes, is_request: bool = False) -> None:
        """A request starts with the address of a function, which the block runs on it before it waits again."""
        with contextlib.suppress(OSError):  # the next read tells
            self.socket.sendall((len(data) | is_request << 63).to_bytes(8, "little") + data)

    def close(self) -> None:
        self._lines.close()
        self.socket.close()


class Process:
    """A context in which the program runs. Leaving it ends the program and all its blocks.

    The program inherits the `shared` file descriptors, and `options` go to `Popen`.
    """

    def __init__(
        self, program: Executable, arguments: Sequence[str] = (), shared: Sequence[int] = (), **options: Any
    ) -> None:
        self.program = program
        ours, theirs = socket.socketpair()
        self.channel = Channel(ours)
        with theirs:
            environment = {**os.environ, "PYASC_CHANNEL": str(theirs.fileno())}
            try:
                self.child = subprocess.Popen(
                    [program.path, *arguments], env=environment, pass_fds=[theirs.fileno(), *shared], **options
                )
            except OSError as error:
                self.channel.close()
                raise CompileError(f"cannot run the built program ({error}): set TMPDIR to another folder") from None

    def __enter__(self) -> Process:
        return self

    def __exit__(self, *raised: object) -> None:
        self.child.kill()
        self.child.wait()
        self.channel.close()

    @contextlib.contextmanager
    def block(self, library: str = "", offset: int = 0) -> Iterator[Channel]:
        """Has the program, which is in `runBlocks`, fork a block. With a library, it runs the code at `offset`."""
        ours, theirs = socket.socketpair()
        with contextlib.closing(Channel(ours)) as channel:
            with theirs, contextlib.suppress(OSError):
                socket.send_fds(self.channel.socket, [_ORDER.pack(offset, os.fsencode(library))], [theirs.fileno()])
            yield channel

    def end_blocks(self) -> None:
        """Stops those that still run, and lets `runBlocks` return."""
        with contextlib.suppress(OSError):
            self.channel.socket.sendall(bytes(_ORDER.size))

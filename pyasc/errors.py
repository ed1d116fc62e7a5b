"""The errors and warnings that users see."""

from __future__ import annotations

import linecache
from collections.abc import Sequence
from typing import NamedTuple


class Frame(NamedTuple):
    """One line of the user's code."""

    file: str
    line: int
    function: str

    def quote(self) -> str:
        code = linecache.getline(self.file, self.line).strip()
        return f'  File "{self.file}", line {self.line}, in {self.function}' + (f"\n    {code}" if code else "")


class Error(Exception):
    """The base of all pyasc errors. `frames` are the calls that led to the faulty line, outermost first."""

    def __init__(
        self,
        message: str,
        *,
        id: str | None = None,
        kernel: str | None = None,
        frames: Sequence[Frame] = (),
        block: int | None = None,
    ) -> None:
        super().__init__(message)
        self.message = message
        self.id = id
        self.kernel = kernel
        self.frames = tuple(frames)
        self.block = block

    @property
    def file(self) -> str | None:
        """The file of the innermost line of the user's code."""
        return self.frames[-1].file if self.frames else None

    @property
    def line(self) -> int | None:
        """The number of the innermost line of the user's code."""
        return self.frames[-1].line if self.frames else None

    def __str__(self) -> str:
        place = f"kernel {self.kernel}" if self.kernel else ""
        if self.block is not None:
            place += f", block {self.block}"
        heading = " in ".join(filter(None, (self.id, place)))
        return "\n".join([f"{heading}: {self.message}" if heading else self.message, *map(Frame.quote, self.frames)])


class LaunchError(Error):
    """A bad block count or argument. Nothing has run."""


class CompileError(Error):
    """Kernel code that cannot be compiled."""


class KernelError(Error):
    """A fault while a kernel ran. `id` says which, and `block` is the lowest block that faulted."""


class KernelWarning(UserWarning):
    """A `strict=False` kernel went on past a fault, as the device would."""


class AscKernelWarning(KernelWarning):
    """That of an `asc` kernel. Such programs overrun their buffers by habit, so `pyasc run` hides it."""

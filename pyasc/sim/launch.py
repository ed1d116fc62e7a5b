"""One simulated launch: what its blocks share."""
from __future__ import annotations

import io
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..errors import Error, Frame, KernelWarning, LaunchError
from ..ir.memory import SHARED
from ..ir.output import MAX_BYTES_PER_BLOCK, MAX_BYTES_PER_LAUNCH, block_cut, launch_cut
from ..ir.signature import Options, Signature, words as word_names
from .checks.launch import LaunchChecks
from .machine import families  # noqa: F401
from .machine.core import Core
from .machine.memory import Argument, Journal, Memory, link_overlapping
from .turns import Turns


class Output:
    """What `printf` and `DumpTensor` wrote, by block, and cut as compiled code cuts it."""

    def __init__(self) -> None:
        self._texts: dict[int, io.StringIO] = {}
        self._total = 0

    def add(self, block: int, text: Callable[[], str]) -> None:
        if block in self._texts or self._total <= 2 * MAX_BYTES_PER_LAUNCH:
            written = self._texts.setdefault(block, io.StringIO())
            if (room := MAX_BYTES_PER_BLOCK + 1 - written.tell()) > 0:
                self._total += written.write(text()[:room])

    def show(self) -> None:
        total, texts = 0, []
        for block in sorted(self._texts):
            text = self._texts[block].getvalue()
            texts += [text[:MAX_BYTES_PER_BLOCK], block_cut(block) * (len(text) > MAX_BYTES_PER_BLOCK)]
            total += min(len(text), MAX_BYTES_PER_BLOCK)
            if total > MAX_BYTES_PER_LAUNCH:
                texts.append(launch_cut(block + 1))
                break
        print(*texts, sep="", end="")


class Launch:
    """`words` has a number for each scalar, and for each array its bytes and then their count."""

    def __init__(self, name: str, signature: Signature, options: Options, blocks: int, words: Sequence[Any],
                 instances_per_block: int = 1, progress: Callable[[str, int, int], None] | None = None) -> None:
        self.name, self.signature, self.options, self.blocks, self.words = name, signature, options, blocks, words
        self.names = list(word_names(signature))
        self.instances = blocks * instances_per_block
        self.arguments = {word: Argument(value, self.names[word]) for word, value in enumerate(words)
                          if isinstance(value, np.ndarray)}
        link_overlapping(list(self.arguments.values()))
        self.shared = Memory(SHARED, np.zeros(SHARED.nbytes, np.uint8))
        self.journal, self.output, self.turns = Journal(), Output(), Turns(self.instances)
        self.warnings: dict[tuple[Frame, ...], KernelWarning] = {}
        self.checks = LaunchChecks(name, options, list(self.arguments.values()))
        self._progress = progress

    def run(self, driver: Callable[[Core], None]) -> None:
        def run_block(index: int) -> None:
            if self._progress:
                self._progress(self.name, index, self.instances)
            core = Core(self, index)
            with np.errstate(all="ignore"):
                try:
                    driver(core)
                except Error as error:
                    error.kernel = error.kernel or self.name
                    error.frames = error.frames or core.site.frames
                    raise
            core.monitor.finish()

        try:
            self.turns.run(run_block)
        except LaunchError:
            self.journal.undo()
            raise
        finally:
            if self._progress:
                self._progress(self.name, self.instances, self.instances)
        self.checks.finish()

    def show(self) -> None:
        """Writes the kernel's output and warnings."""
        self.output.show()
        for frames, warning in self.warnings.items():
            file, line, _ = frames[-1] if frames else Frame(self.name, 0, "")
            warnings.warn_explicit(warning, KernelWarning, file, line)

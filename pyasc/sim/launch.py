"""One simulated launch: what its blocks share."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..errors import Frame, KernelWarning
from ..ir.memory import SHARED
from ..ir.signature import Options, Signature, array_words, words as word_names
from .checks.launch import LaunchChecks
from .machine.memory import Argument, Journal, Memory, link_overlapping
from .machine.storage import Storage
from .output import Output
from .turns import Turns


class Launch:
    """`words` has a number for each scalar, and for each array its bytes and then their count."""

    def __init__(
        self,
        name: str,
        signature: Signature,
        options: Options,
        blocks: int,
        words: Sequence[Any],
        instances_per_block: int = 1,
    ) -> None:
        self.name, self.signature, self.options, self.blocks, self.words = name, signature, options, blocks, words
        self.names = list(word_names(signature))
        self.instances = blocks * (options.team_size if options.is_mixed else instances_per_block)
        self.arguments = {
            word: Argument(words[word], self.names[word], dtype) for word, dtype in array_words(signature)
        }
        link_overlapping(list(self.arguments.values()))
        self.shared = Memory(SHARED, np.zeros(SHARED.nbytes, np.uint8))
        self.journal, self.output, self.turns = Journal(), Output(self.instances), Turns(self.instances)
        self.spare: list[Storage] = []  # of blocks that have ended
        self.places: dict[Any, Any] = {}  # for `Eager`, which shares what it learns among the blocks
        self.warnings: dict[tuple[Frame, ...], KernelWarning] = {}
        self.checks = LaunchChecks(name, options, list(self.arguments.values()))

    def show(self) -> None:
        """Writes the kernel's output and warnings."""
        self.output.show()
        for frames, warning in self.warnings.items():
            file, line, _ = frames[-1] if frames else Frame(self.name, 0, "")
            warnings.warn_explicit(warning, KernelWarning, file, line)

"""`blocks=`: which blocks of a launch are checked, and what stands in for the others."""

from __future__ import annotations

import bisect
import operator
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

from .findings import Finding, Findings
from .launch import Launch


class NativeBlocks(NamedTuple):
    """A launch as compiled code. `run(first, stop)` runs those blocks, and `written` numbers the arrays' words."""

    run: Callable[[int, int], None]
    written: Collection[int]


def block_numbers(blocks: Iterable[int]) -> list[int]:
    try:
        numbers = list(map(operator.index, blocks))
    except TypeError:
        raise TypeError(f"blocks must list the blocks to check, such as [0, -1], not {blocks!r}") from None
    if not numbers:
        raise ValueError("blocks is empty: list the blocks to check, such as [0, -1], or leave it out to check all")
    return numbers


class _CheckedFindings(Findings):
    def __init__(self, is_checked: Callable[[int], bool]) -> None:
        super().__init__()
        self._is_checked = is_checked

    def add(self, finding: Finding) -> None:
        if self._is_checked(finding.block):
            super().add(finding)


class Sample:
    """A number beyond the launch's blocks stands for the nearest one. Without `native`, all blocks are simulated."""

    def __init__(self, launch: Launch, numbers: Sequence[int], native: Callable[[], NativeBlocks | None]) -> None:
        self._launch, self._per_block, count = launch, launch.instances // launch.blocks, launch.blocks
        self._checked = sorted({min(max(number, -count), count - 1) % count for number in numbers})
        self._native = native() if len(self._checked) < count else None
        self._done = 0
        launch.checks.found = _CheckedFindings(self._is_checked)
        for word in self._native.written if self._native else ():
            launch.journal.save(launch.arguments[word], 0, launch.arguments[word].data.size)

    def _is_checked(self, instance: int) -> bool:
        return instance // self._per_block in self._checked

    def runs_natively(self, instance: int) -> bool:
        """If the block is not to be simulated, runs it, along with all that follow it up to the next checked one."""
        if not self._native or self._is_checked(instance):
            return False
        if (block := instance // self._per_block) >= self._done:
            self._done = min((checked for checked in self._checked if checked > block), default=self._launch.blocks)
            arguments = map(self._launch.arguments.__getitem__, self._native.written)
            before = {argument: argument.data.copy() for argument in arguments if argument.may_be_unwritten}
            self._native.run(block, self._done)
            for argument, data in before.items():
                argument.unwritten[argument.data != data] = 0
        return True

    def finish(self) -> None:
        """Nobody saw what the compiled blocks wrote, and each is taken to cost what the last checked one did."""
        if not self._native:
            return
        launch = self._launch
        launch.checks.found.withdraw({"output-unwritten"})
        recorded = launch.checks.recording.blocks
        for instance in range(launch.instances):
            block, core = divmod(instance, self._per_block)
            model = self._checked[max(0, bisect.bisect_right(self._checked, block) - 1)]
            recorded[instance] = recorded[model * self._per_block + core]

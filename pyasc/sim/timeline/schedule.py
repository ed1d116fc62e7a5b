"""Plays a recording on the chip's cores, as a discrete-event simulation with one shared GM bandwidth."""

from __future__ import annotations

import heapq
import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

from ...ir.statements import Site
from ..checks.clocks import MTE3, PIPES, M, S
from . import costs
from .recording import Operation, Recording


class Slice(NamedTuple):
    """One operation's time on a pipe, in microseconds."""

    core: int
    pipe: str
    start: float
    end: float
    block: int
    site: Site
    nbytes: int


class _Block:
    def __init__(self, index: int, core: int, pipes: list[list[Operation]]) -> None:
        self.index, self.core, self.pipes = index, core, pipes
        self.finished = [0] * len(PIPES)
        self.started: list[float | None] = [None] * len(PIPES)
        self.remaining = sum(map(len, pipes))


class TimedLaunch(NamedTuple):
    """One launch, from `start` to `end` microseconds."""

    recording: Recording
    start: float
    end: float
    slices: list[Slice]

    @property
    def cores(self) -> int:
        return min(self.recording.cores, len(self.recording.blocks))


class Schedule:
    """Transfers all slow down alike when their rates add up to more than GM gives. So they are timed on a second
    clock, `_flow`, which runs that much slower."""

    def __init__(self, recording: Recording, start: float) -> None:
        self.slices: list[Slice] = []
        self.now = start
        self._recording = recording
        self._blocks: dict[int, _Block] = {}
        self._unstarted: Iterator[int] = iter(sorted(recording.blocks))
        self._waiting: dict[_Block, None] = {}  # for other blocks
        self._cubes_free: dict[int, float] = {}  # from when on
        self._flow = self._demand = 0.0
        self._timers: list[tuple[float, int, _Block, int]] = []
        self._transfers: list[tuple[float, int, _Block, int]] = []
        self._order = itertools.count()
        for core in range(recording.cores):
            self._fill(core)
        while self._timers or self._transfers:
            self._step()

    def _fill(self, core: int) -> None:
        for index in self._unstarted:
            block = self._blocks[index] = _Block(index, core, self._recording.blocks[index].pipes)
            if block.remaining:
                self._advance(block)
                return

    def _step(self) -> None:
        speed = min(1.0, costs.GM_RATE / self._demand) if self._transfers else 1.0
        timer = self._timers[0][0] - self.now if self._timers else math.inf
        transfer = (self._transfers[0][0] - self._flow) / speed if self._transfers else math.inf
        elapsed = max(0.0, min(timer, transfer))
        self.now, self._flow = self.now + elapsed, self._flow + elapsed * speed
        _, _, block, pipe = heapq.heappop(self._timers if timer <= transfer else self._transfers)
        operation = block.pipes[pipe][block.finished[pipe]]
        rate = costs.WRITE_RATE if pipe == MTE3 else costs.READ_RATE
        if timer > transfer:
            self._demand -= rate
        elif operation.nbytes:
            self._demand += rate
            heapq.heappush(self._transfers, (self._flow + operation.nbytes / rate, next(self._order), block, pipe))
            return
        self._finish(block, pipe, operation)

    def _finish(self, block: _Block, pipe: int, operation: Operation) -> None:
        start = block.started[pipe] or 0.0
        if self.now > start:
            self.slices.append(
                Slice(
                    block.core,
                    PIPES[pipe],
                    start / 1000,
                    self.now / 1000,
                    block.index,
                    operation.site,
                    operation.nbytes,
                )
            )
        block.started[pipe] = None
        block.finished[pipe] += 1
        block.remaining -= 1
        for candidate in (block, *self._waiting):
            self._advance(candidate)
        if not block.remaining:
            self._fill(block.core)

    def _advance(self, block: _Block) -> None:
        for pipe, operations in enumerate(block.pipes):
            if block.started[pipe] is None and block.finished[pipe] < len(operations):
                operation = operations[block.finished[pipe]]
                if all(map(int.__le__, operation.after, block.finished)) and self._is_signalled(block, operation):
                    start = block.started[pipe] = self._turn_on_cube(block, operation) if pipe == M else self.now
                    heapq.heappush(self._timers, (start + operation.time, next(self._order), block, pipe))

    def _turn_on_cube(self, block: _Block, operation: Operation) -> float:
        cube = block.core // self._recording.cores_per_cube
        start = max(self.now, self._cubes_free.get(cube, 0.0))
        self._cubes_free[cube] = start + operation.time
        return start

    def _is_signalled(self, block: _Block, operation: Operation) -> bool:
        if operation.others is None:
            return True
        for index, clock in operation.others.items():
            other, needed = self._blocks.get(index), (self._recording.blocks[index].signals[clock[S]], *clock[1:])
            if other is not None and not all(map(int.__le__, needed, other.finished)):
                self._waiting[block] = None
                return False
        self._waiting.pop(block, None)
        return True

"""Plays a recording on the chip's cores, as a discrete-event simulation with one shared GM bandwidth."""

from __future__ import annotations

import heapq
import itertools
import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from ...ir.statements import Site
from ..checks.clocks import PIPES, M, S
from . import costs
from .pricing import Cost, Prices
from .recording import Recording


class Slice(NamedTuple):
    """One operation's time on a pipe, in microseconds. It runs alike on each of `cores`, for each of `blocks`."""

    cores: tuple[int, ...]
    on_cube: bool
    pipe: str
    start: float
    end: float
    blocks: tuple[int, ...]
    site: Site
    nbytes: int


@dataclass(eq=False)
class _Gang:
    """Blocks of the launch that share a recording and start together, each in a slot. They are played once."""

    slots: tuple[int, ...]
    members: list[_Member] = field(default_factory=list)
    remaining: int = 0
    is_multiplying: bool = False  # a block's vector cores take turns on its cube core


class _Member:
    """One of the cores that run a block."""

    def __init__(
        self, gang: _Gang, instances: tuple[int, ...], cores: tuple[int, ...], pipes: list[list[Cost]]
    ) -> None:
        self.gang, self.instances, self.cores, self.pipes = gang, instances, cores, pipes
        self.finished = [0] * len(PIPES)
        self.started: list[float | None] = [None] * len(PIPES)
        self.last_mmad = -math.inf


class Schedule:
    """A launch, from `start` to `end` microseconds, of which GM is taken for `shared`.

    Transfers all slow down alike when together they ask for more than GM gives. So they are timed on a second clock,
    `_flow`, which runs that much slower.
    """

    def __init__(self, recording: Recording, prices: Prices, start: float = 0.0) -> None:
        self.recording, self.prices, self.start, self.shared = recording, prices, start, 0.0
        self.slices: list[Slice] = []
        self.cores = min(recording.slots, len(recording.teams)) * len(recording.teams[0])
        self._now = 1000 * start + costs.LAUNCH
        self._members: dict[int, _Member] = {}
        self._ends: dict[int, float] = {}
        self._unstarted = deque(recording.teams)
        self._waiting: dict[_Member, None] = {}  # for other blocks
        self._flow = self._demand = 0.0
        self._timers: list[tuple[float, int, _Member, int, float]] = []
        self._transfers: list[tuple[float, int, _Member, int, float]] = []
        self._order = itertools.count()
        self._fill(tuple(range(recording.slots)))
        while self._timers or self._transfers:
            self._step()
        self.end = self._now / 1000

    def by_core(self) -> Iterator[tuple[int, int, Slice]]:
        """Each slice with each of its cores and blocks."""
        return (
            (core, block, piece) for piece in self.slices for core, block in zip(piece.cores, piece.blocks, strict=True)
        )

    def share_of_cores(self, piece: Slice) -> float:
        """Among those of its kind that are in use."""
        team = len(self.recording.teams[0])
        return len(piece.cores) * team / self.cores / (1 if piece.on_cube else team - self.recording.is_mixed)

    def working_times(self) -> dict[int, float]:
        """For each slot, the microseconds until its last block ended."""
        return {slot: (end - costs.LAUNCH) / 1000 - self.start for slot, end in self._ends.items()}

    def _fill(self, free: tuple[int, ...]) -> None:
        blocks, unstarted = self.recording.blocks, self._unstarted
        while free and unstarted:
            teams = [unstarted.popleft()]
            while len(teams) < len(free) and unstarted and blocks[unstarted[0][0]] is blocks[teams[0][0]]:
                teams.append(unstarted.popleft())
            gang = _Gang(free[: len(teams)])
            for place, instances in enumerate(zip(*teams, strict=True)):
                cores = tuple(slot * len(teams[0]) + place for slot in gang.slots)
                member = self._members[instances[0]] = _Member(
                    gang, instances, cores, self.prices[blocks[instances[0]]]
                )
                gang.members.append(member)
                gang.remaining += sum(map(len, member.pipes))
            free = free[len(teams) :] if gang.remaining else free
            for member in gang.members:
                self._advance(member)

    def _step(self) -> None:
        speed = 1 / max(1.0, self._demand)
        timer = self._timers[0][0] - self._now if self._timers else math.inf
        transfer = (self._transfers[0][0] - self._flow) / speed if self._transfers else math.inf
        elapsed = max(0.0, min(timer, transfer))
        self._now, self._flow = self._now + elapsed, self._flow + elapsed * speed
        _, _, member, pipe, demand = heapq.heappop(self._timers if timer <= transfer else self._transfers)
        self._demand -= demand
        cost, gang = member.pipes[pipe][member.finished[pipe]], member.gang
        self._add_slices(member, pipe, cost)
        member.started[pipe] = None
        member.finished[pipe] += 1
        gang.remaining -= 1
        if pipe == M:
            gang.is_multiplying, member.last_mmad = False, self._now
        for candidate in (*(gang.members if pipe == M else [member]), *self._waiting):
            self._advance(candidate)
        if not gang.remaining:
            self._ends.update(dict.fromkeys(gang.slots, self._now))
            self._fill(gang.slots)

    def _add_slices(self, member: _Member, pipe: int, cost: Cost) -> None:
        start = member.started[pipe] or 0.0
        times = {PIPES[pipe]: self._now - start}
        if cost.matmul is not None:  # its loads are what waits for GM
            times = {**cost.matmul, "MTE2": cost.matmul["MTE2"] + self._now - start - cost.time}
        on_cube = cost.on_cube or (self.recording.is_mixed and member is member.gang.members[0])
        for name, time in times.items():
            if time > 1e-6:
                cores = member.gang.slots if on_cube else member.cores
                nbytes = cost.nbytes if name == "MTE2" or cost.matmul is None else 0
                begin = self._now - time if name == "FIX" else start
                span = begin / 1000, (begin + time) / 1000
                self.slices.append(Slice(cores, on_cube, name, *span, member.instances, cost.operation.site, nbytes))

    def _advance(self, member: _Member) -> None:
        for pipe, operations in enumerate(member.pipes):
            if member.started[pipe] is None and member.finished[pipe] < len(operations):
                cost = operations[member.finished[pipe]]
                is_ready = all(map(int.__le__, cost.after, member.finished)) and self._is_signalled(member, cost)
                if is_ready and not (pipe == M and member.gang.is_multiplying):
                    self._start(member, pipe, cost)

    def _start(self, member: _Member, pipe: int, cost: Cost) -> None:
        member.started[pipe], time = self._now, cost.time
        if pipe == M:
            member.gang.is_multiplying = True
            if cost.matmul is None and member.last_mmad < self._now:
                time += costs.IDLE_MMAD_START - costs.MMAD_START
        if shared := cost.shared * (1 + cost.unaligned) * len(member.cores):
            self.shared, self._demand = self.shared + shared / 1000, self._demand + shared / time
            heapq.heappush(self._transfers, (self._flow + time, next(self._order), member, pipe, shared / time))
        else:
            heapq.heappush(self._timers, (self._now + time, next(self._order), member, pipe, 0.0))

    def _is_signalled(self, member: _Member, cost: Cost) -> bool:
        if cost.operation.others is None:
            return True
        for index, clock in cost.operation.others.items():
            signals = self.recording.blocks[index].operations.signals
            other, needed = self._members.get(index), (signals[clock[S]], *clock[1:])
            if other is not None and not all(map(int.__le__, needed, other.finished)):
                self._waiting[member] = None
                return False
        self._waiting.pop(member, None)
        return True

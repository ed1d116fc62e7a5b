"""What each block asked of its pipes, and what each request had to wait for."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ...chip import platforms
from ...ir.statements import Site, Statement
from ..checks.buffers import BufferMap
from ..checks.clocks import MTE2, MTE3, PIPES, Clock, Clocks, M, S, V
from ..machine.region import Region
from . import costs

_START = {V: costs.VECTOR_START, MTE2: costs.COPY_START, MTE3: costs.COPY_START, M: costs.VECTOR_START}


@dataclass(slots=True)
class Operation:
    """It starts once each pipe of its block has finished as many operations as `after` says, and other blocks have
    come as far as `others` says. It takes `time`, and then moves `nbytes` of GM."""

    site: Site
    after: Clock
    time: float = 0.0
    nbytes: int = 0
    others: dict[int, Clock] | None = None


class BlockRecording:
    """The operations of the scalar unit are the stretches between issuing work to a pipe, and waiting for one."""

    def __init__(self, clocks: Clocks, buffers: BufferMap) -> None:
        self.buffers = buffers
        self.pipes: list[list[Operation]] = [[] for _ in PIPES]
        self.scalar_time: dict[Site, float] = {}
        self.signals: dict[int, int] = {}  # by a signal's scalar clock, how many stretches come before it
        self._clocks = clocks
        self._stretch: Operation | None = None

    def _scalar(self, site: Site, time: float) -> Operation:
        after = (0, *self._clocks.done[S][1:])
        if self._stretch is None or self._stretch.after != after:
            self._stretch = Operation(site, after)
            self.pipes[S].append(self._stretch)
        self._stretch.time += time
        self.scalar_time[site] = self.scalar_time.get(site, 0.0) + time
        return self._stretch

    def issue(self, site: Site) -> None:
        if site.instruction:
            self._scalar(site, costs.ISSUE)

    def scalar_access(self, site: Site) -> None:
        self._scalar(site, costs.SCALAR_ACCESS)

    def work(self, pipe: int, is_new: bool, site: Site, statement: Statement, regions: Sequence[Region]) -> None:
        if pipe == S:
            self.scalar_access(site)
            return
        if is_new:
            self._scalar(site, 0.0)
            self._stretch = None
            self.pipes[pipe].append(Operation(site, (len(self.pipes[S]), *self._clocks.done[pipe][1:]), _START[pipe]))
        operation = self.pipes[pipe][-1]
        operation.nbytes += 0 if pipe == M else costs.gm_bytes(regions)
        if pipe in (V, M):
            operation.time += (costs.vector_time if pipe == V else costs.cube_time)(statement, regions)

    def signalled(self, number: int) -> None:
        self.signals[number], self._stretch = len(self.pipes[S]), None

    def waited(self, granted: dict[int, Clock], site: Site) -> None:
        self._stretch = None
        self._scalar(site, 0.0).others = dict(granted)


class Recording:
    def __init__(self, kernel: str, cores_per_cube: int) -> None:
        self.kernel, self.cores_per_cube = kernel, cores_per_cube
        self.cores = platforms.get_platform().aic_cores * cores_per_cube
        self.blocks: dict[int, BlockRecording] = {}

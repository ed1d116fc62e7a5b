"""The bit of each 512 bytes of L0C, by which `Mmad` and `Fixpipe` wait for each other without events."""

from __future__ import annotations

from ...ir.events import UnitFlags
from ...ir.statements import Site
from .clocks import PIPES, ZERO, Clock, Clocks, M
from .events import Report

_UNIT, _FIX, _FLIP = 512, PIPES.index("FIX"), 3


class UnitBits:
    def __init__(self, clocks: Clocks, report: Report) -> None:
        self._clocks, self._report = clocks, report
        self._full: set[int] = set()
        self._finished: dict[tuple[int, int], Clock] = {}  # by pipe and unit, its last flagged work there

    def step(self, step: UnitFlags, site: Site) -> None:
        if not step.flag or not step.nbytes:
            return
        starts = [step.start + strip * step.stride for strip in range(step.strips)]
        units = {unit for start in starts for unit in range(start // _UNIT, -(-(start + step.nbytes) // _UNIT))}
        pipe, other = (M, _FIX) if step.is_mmad else (_FIX, M)
        if step.is_done:
            self._finished.update(dict.fromkeys([(pipe, unit) for unit in units], self._clocks.release(pipe)))
            if step.flag == _FLIP:
                self._full = self._full | units if step.is_mmad else self._full - units
            return
        if units & self._full if step.is_mmad else units - self._full:
            self._report(
                "flag-unpaired",
                f"With a unit_flag, {site.instruction} waits for an earlier {'Fixpipe' if step.is_mmad else 'Mmad'} "
                "with unit_flag=3 on all of these sums. There is none, so the device would hang. Pass 2 while K goes "
                "on, 3 in its last step, and 3 to the Fixpipe.",
                site,
            )
            self._clocks.order(other, pipe)  # as if it were fixed, so that no race follows from the same mistake
        for clock in {self._finished.get((other, unit), ZERO) for unit in units}:
            self._clocks.acquire(pipe, clock)

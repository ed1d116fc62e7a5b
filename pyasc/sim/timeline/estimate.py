"""The timeline that users see: totals, advice, a summary, a Perfetto trace and a picture."""

from __future__ import annotations

import functools
import json
import os
from collections.abc import Sequence
from typing import Any

from ..findings import Finding, paint, plural
from .advice import advise
from .pricing import price
from .recording import Recording
from .schedule import Schedule
from .summary import busy, describe, summarize
from .trace import trace_events


class Timeline:
    """An estimate of the launches on the device, one after another, each with a cold L2, and with shared GM bandwidth.

    `microseconds` is their time, `busy` each pipe's share of that time on the cores in use, and `ub_peak` the most
    bytes of UB that any block used.
    """

    def __init__(self, recordings: Sequence[Recording]) -> None:
        self.microseconds = 0.0
        self._runs: list[Schedule] = []
        for recording in recordings:
            self._runs.append(Schedule(recording, price(recording), self.microseconds))
            self.microseconds = self._runs[-1].end
        self.busy = busy(self._runs)
        self.ub_peak = max(
            (block.buffers.peak for recording in recordings for block in recording.blocks.values()), default=0
        )

    @functools.cached_property
    def advice(self) -> list[Finding]:
        """The lines that cost a launch 5% of its time or more, each with the fix and the estimated gain."""
        return advise(self._runs)

    def __repr__(self) -> str:
        return f"<Timeline: an estimated {self.microseconds:.1f} us in {plural(len(self._runs), 'launch')}>"

    def to_dict(self) -> dict[str, Any]:
        """The totals and each kernel's summary as plain data, for JSON."""
        kernels: dict[str, list[Schedule]] = {}
        for run in self._runs:
            kernels.setdefault(run.recording.kernel, []).append(run)
        return {
            "estimate": True,
            "microseconds": self.microseconds,
            "busy": self.busy,
            "ub_peak": self.ub_peak,
            "kernels": [summarize(name, runs) for name, runs in kernels.items()],
            "advice": [advice.to_dict() for advice in self.advice],
        }

    def summary(self, *, color: bool = False) -> str:
        """Each kernel's limit, pipes, load balance, hottest lines and UB map, and then the advice."""
        kernels = [describe(kernel, color) for kernel in self.to_dict()["kernels"]]
        return "\n\n".join(
            [
                *kernels,
                *[f"{paint('advice', 'yellow', color)} {advice}" for advice in self.advice],
                f"Estimated device time: {self.microseconds:.1f} us in "
                f"{plural(len(self._runs), 'launch')}. This is a model, not a measurement.",
            ]
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a trace for https://ui.perfetto.dev, or a picture if the name ends in .png, .svg or .pdf. Pictures
        need matplotlib."""
        if os.fspath(path).lower().endswith((".png", ".svg", ".pdf")):
            from .picture import draw

            draw(self._runs, self.busy, path)
            return
        with open(path, "w", encoding="utf-8") as file:
            json.dump(
                {
                    "displayTimeUnit": "ns",
                    "otherData": {"note": "an estimate, not a measurement"},
                    "traceEvents": trace_events(self._runs),
                },
                file,
            )

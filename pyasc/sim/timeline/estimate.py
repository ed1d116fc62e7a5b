"""The timeline that users see: totals, a summary, a Perfetto trace and a picture."""

from __future__ import annotations

import json
import linecache
import os
from collections import Counter
from collections.abc import Sequence
from typing import Any

from ...chip import table
from ...chip.table import UB_BYTES
from ...errors import Frame
from ...ir.statements import Site
from ..checks.clocks import PIPES
from ..findings import paint, plural
from . import costs
from .recording import Recording
from .schedule import Schedule, TimedLaunch

_HOT_LINES = 8


def _busy(runs: Sequence[TimedLaunch]) -> dict[str, float]:
    times = dict.fromkeys(PIPES[:4], 0.0)
    for run in runs:
        for piece in run.slices:
            times[piece.pipe] = times.get(piece.pipe, 0.0) + piece.end - piece.start
    available = sum(run.cores * (run.end - run.start) for run in runs)
    return {pipe: time / available if time else 0.0 for pipe, time in times.items()}


class Timeline:
    """An estimate of the launches on the device, one after another, with a cold L2 and shared GM bandwidth.

    `microseconds` is their time, `busy` each pipe's share of that time on the cores in use, and `ub_peak` the most
    bytes of UB that any block used.
    """

    def __init__(self, recordings: Sequence[Recording]) -> None:
        self.microseconds = 0.0
        self._runs: list[TimedLaunch] = []
        for recording in recordings:
            schedule = Schedule(recording, 1000 * self.microseconds + costs.LAUNCH)
            self._runs.append(TimedLaunch(recording, self.microseconds, schedule.now / 1000, schedule.slices))
            self.microseconds = self._runs[-1].end
        self.busy = _busy(self._runs)
        self.ub_peak = max(
            (block.buffers.peak for recording in recordings for block in recording.blocks.values()), default=0
        )

    def __repr__(self) -> str:
        return f"<Timeline: an estimated {self.microseconds:.1f} us in {plural(len(self._runs), 'launch')}>"

    def to_dict(self) -> dict[str, Any]:
        """The totals and each kernel's summary as plain data, for JSON."""
        kernels: dict[str, list[TimedLaunch]] = {}
        for run in self._runs:
            kernels.setdefault(run.recording.kernel, []).append(run)
        return {
            "estimate": True,
            "microseconds": self.microseconds,
            "busy": self.busy,
            "ub_peak": self.ub_peak,
            "kernels": [_summarize(name, runs) for name, runs in kernels.items()],
        }

    def summary(self, *, color: bool = False) -> str:
        """For each kernel: what bounds it, the pipes, load balance, the hottest lines and the UB map."""
        kernels = [_format(kernel, color) for kernel in self.to_dict()["kernels"]]
        return "\n\n".join(
            [
                *kernels,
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
                    "traceEvents": _trace_events(self._runs),
                },
                file,
            )


def _innermost(site: Site) -> Frame:
    return site.frames[-1] if site.frames else Frame("", 0, "")


def _trace_events(runs: Sequence[TimedLaunch]) -> list[dict[str, Any]]:
    def named(kind: str, process: int, thread: int, name: str) -> dict[str, Any]:
        return {"ph": "M", "name": f"{kind}_name", "pid": process, "tid": thread, "args": {"name": name}}

    def span(name: str, process: int, thread: int, start: float, end: float, **args: Any) -> dict[str, Any]:
        start = round(start, 3)
        return {
            "ph": "X",
            "name": name,
            "pid": process,
            "tid": thread,
            "ts": start,
            "dur": round(round(end, 3) - start, 3),
            "args": args,
        }

    events, tracks = [named("process", 0, 0, "launches (estimated times)")], set()
    for run in runs:
        events.append(span(run.recording.kernel, 0, 0, run.start, run.end, blocks=len(run.recording.blocks)))
        for piece in run.slices:
            process, frame = piece.core + 1, _innermost(piece.site)
            thread = len(PIPES) * process + PIPES.index(piece.pipe)
            if thread not in tracks:
                tracks.add(thread)
                events += [
                    named("process", process, thread, f"core {piece.core:02}"),
                    named("thread", process, thread, piece.pipe),
                ]
            events.append(
                span(
                    "scalar" if piece.pipe == "S" else piece.site.instruction,
                    process,
                    thread,
                    piece.start,
                    piece.end,
                    line=f"{frame.file}:{frame.line}",
                    block=piece.block,
                    bytes=piece.nbytes,
                )
            )
    return events


def _summarize(name: str, runs: Sequence[TimedLaunch]) -> dict[str, Any]:
    lines: Counter[tuple[Frame, str]] = Counter()
    ends: Counter[int] = Counter()
    for run in runs:
        for piece in run.slices:
            if piece.pipe != "S":
                lines[_innermost(piece.site), piece.pipe] += (piece.end - piece.start) / run.cores  # type: ignore
        ends.update({piece.core: piece.end - run.start - costs.LAUNCH / 1000 for piece in run.slices})
        for block in run.recording.blocks.values():
            for site, time in block.scalar_time.items():
                lines[_innermost(site), "S"] += time / 1000 / run.cores  # type: ignore[assignment]
    time, busy = sum(run.end - run.start for run in runs), _busy(runs)
    working = time - len(runs) * costs.LAUNCH / 1000
    traffic = sum(piece.nbytes for run in runs for piece in run.slices)
    gm_share = traffic / (1000 * working * costs.GM_RATE) if traffic else 0.0
    fullest = max((block.buffers for run in runs for block in run.recording.blocks.values()), key=lambda ub: ub.peak)
    return {
        "kernel": name,
        "launches": len(runs),
        "blocks": max(len(run.recording.blocks) for run in runs),
        "cores": max(run.cores for run in runs),
        "chip_cores": runs[0].recording.cores,
        "microseconds": time,
        "busy": busy,
        "bounding_pipe": max(busy, key=busy.__getitem__),
        "gm_bytes": traffic,
        "gm_share": gm_share,
        "launch_share": 1 - working / time,
        "load_balance": sum(ends.values()) / len(ends) / max(ends.values()) if ends else 1.0,
        "hottest_lines": [
            {"file": frame.file, "line": frame.line, "pipe": pipe, "microseconds": spent}
            for (frame, pipe), spent in lines.most_common(_HOT_LINES)
        ],
        "ub_peak": fullest.peak,
        "ub_map": [
            {"buffer": buffer.label, "start": buffer.start, "size": buffer.size, "count": buffer.count}
            for buffer in fullest.buffers
        ],
    }


def _bar(share: float) -> str:
    return ("#" * round(30 * share)).ljust(30, ".")


def _advice(kernel: dict[str, Any]) -> str:
    pipe = kernel["bounding_pipe"]
    if kernel["launch_share"] > 0.5:
        return "Starting the launch takes longer than its work."
    if kernel["gm_share"] > 0.9:
        return "GM bandwidth is the limit: only moving fewer bytes will help."
    if kernel["busy"][pipe] < 0.75 * (1 - kernel["launch_share"]):
        return "No pipe is kept busy: try double buffering, larger tiles or fewer barriers."
    if kernel["cores"] < kernel["chip_cores"]:
        return f"{pipe} is the limit on each core, and {kernel['chip_cores'] - kernel['cores']} cores are idle."
    return f"{pipe} is the limit."


def _format(kernel: dict[str, Any], color: bool) -> str:
    pipe = kernel["bounding_pipe"]
    text = [
        paint(f"{kernel['kernel']}: an estimated {kernel['microseconds']:.1f} us", "bold", color)
        + f" ({plural(kernel['launches'], 'launch')}, {plural(kernel['blocks'], 'block')} on {kernel['cores']} of "
        f"{kernel['chip_cores']} cores)",
        f"  Bounding pipe: {pipe} ({table.PIPES[pipe]}). {_advice(kernel)}",
    ]
    text += [f"    {name:<5}{table.PIPES[name]:<9}{_bar(share)} {share:4.0%}" for name, share in kernel["busy"].items()]
    text += [
        f"    {'GM bandwidth':<14}{_bar(kernel['gm_share'])} {kernel['gm_share']:4.0%}",
        f"  Load balance: the average core works {kernel['load_balance']:.0%} as long as the slowest",
        "  Hottest lines, per core:",
    ]
    for hot in kernel["hottest_lines"]:
        if hot["microseconds"] >= 0.01 * kernel["hottest_lines"][0]["microseconds"]:
            text.append(
                f"    {hot['microseconds']:9.2f} us  {hot['pipe']:<5}{os.path.basename(hot['file'])}:"
                f"{hot['line']:<5}{linecache.getline(hot['file'], hot['line']).strip()[:72]}"
            )
    text.append(f"  UB: {kernel['ub_peak']} of {UB_BYTES} bytes ({kernel['ub_peak'] / UB_BYTES:.0%})")
    text += [
        f"    {buffer['start']:>9}  {buffer['count']} x {buffer['size']:<7}{buffer['buffer']}"
        for buffer in kernel["ub_map"]
    ]
    return "\n".join(text)

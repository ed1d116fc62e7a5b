"""A timeline as a trace for Perfetto."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..checks.clocks import PIPES
from .schedule import Schedule
from .summary import innermost

_FIRST_CUBE = 1001  # of the processes' numbers


def trace_events(runs: Sequence[Schedule]) -> list[dict[str, Any]]:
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
        for core, block, piece in run.by_core():
            process, frame = core + (_FIRST_CUBE if piece.on_cube else 1), innermost(piece.site)
            thread = len(PIPES) * process + PIPES.index(piece.pipe)
            if thread not in tracks:
                tracks.add(thread)
                events += [
                    named("process", process, thread, f"{'cube' if piece.on_cube else 'core'} {core:02}"),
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
                    block=block,
                    bytes=piece.nbytes,
                )
            )
    return events

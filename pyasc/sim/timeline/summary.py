"""What a timeline says about each kernel, as data and as text."""

from __future__ import annotations

import linecache
import os
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from ...chip.table import PIPES, UB_BYTES
from ...errors import Frame
from ...ir.statements import Site
from ..findings import paint, plural
from . import costs
from .schedule import Schedule

_HOT_LINES = 8


def busy(runs: Sequence[Schedule]) -> dict[str, float]:
    """A pipe that both kinds of core have counts on the kind where it is busier."""
    times: defaultdict[tuple[str, bool], float] = defaultdict(float)
    for run in runs:
        for piece in run.slices:
            times[piece.pipe, piece.on_cube] += (piece.end - piece.start) * run.share_of_cores(piece)
    shares, whole = dict.fromkeys(("S", "V", "MTE2", "MTE3"), 0.0), sum(run.end - run.start for run in runs)
    for (pipe, _), time in times.items():
        shares[pipe] = max(shares.get(pipe, 0.0), time / whole)
    return shares


def innermost(site: Site) -> Frame:
    return site.frames[-1] if site.frames else Frame("", 0, "")


def _hottest_lines(runs: Sequence[Schedule]) -> list[dict[str, Any]]:
    lines: defaultdict[tuple[Frame, str], float] = defaultdict(float)
    for run in runs:
        for piece in run.slices:
            if piece.pipe != "S":
                lines[innermost(piece.site), piece.pipe] += (piece.end - piece.start) * run.share_of_cores(piece)
        for block in run.recording.blocks.values():
            for counts, cost in (block.operations.calls, costs.ISSUE), (block.operations.accesses, costs.SCALAR_ACCESS):
                for site, count in counts.items():
                    lines[innermost(site), "S"] += count * cost / 1000 / run.cores
    return [
        {"file": frame.file, "line": frame.line, "pipe": pipe, "microseconds": spent}
        for (frame, pipe), spent in sorted(lines.items(), key=lambda line: -line[1])[:_HOT_LINES]
    ]


def summarize(name: str, runs: Sequence[Schedule]) -> dict[str, Any]:
    ends: defaultdict[int, float] = defaultdict(float)
    for run in runs:
        for slot, time in run.working_times().items():
            ends[slot] += time
    time, shares = sum(run.end - run.start for run in runs), busy(runs)
    working = time - len(runs) * costs.LAUNCH / 1000
    traffic = sum(piece.nbytes * len(piece.cores) for run in runs for piece in run.slices)
    fullest = max((block.buffers for run in runs for block in run.prices), key=lambda ub: ub.peak)
    return {
        "kernel": name,
        "launches": len(runs),
        "blocks": max(len(run.recording.blocks) for run in runs),
        "cores": max(run.cores for run in runs),
        "chip_cores": runs[0].recording.cores,
        "microseconds": time,
        "busy": shares,
        "bounding_pipe": max(shares, key=shares.__getitem__),
        "gm_bytes": traffic,
        "gm_share": sum(run.shared for run in runs) / working if traffic else 0.0,
        "launch_share": 1 - working / time,
        "load_balance": sum(ends.values()) / len(ends) / max(ends.values()) if ends else 1.0,
        "hottest_lines": _hottest_lines(runs),
        "ub_peak": fullest.peak,
        "ub_map": [
            {"buffer": buffer.label, "start": buffer.start, "size": buffer.size, "count": buffer.count}
            for buffer in fullest.buffers
        ],
    }


def _bar(share: float) -> str:
    return ("#" * round(30 * share)).ljust(30, ".")


def _verdict(kernel: dict[str, Any]) -> str:
    pipe = kernel["bounding_pipe"]
    if kernel["launch_share"] > 0.5:
        return "Starting the launch takes longer than its work."
    if kernel["gm_share"] > 0.9:
        return "GM bandwidth is the limit: only moving fewer bytes will help."
    if kernel["busy"][pipe] < 0.75 * (1 - kernel["launch_share"]):
        return "No pipe is kept busy: they wait for each other."
    if kernel["cores"] < kernel["chip_cores"]:
        return f"{pipe} is the limit on each core, and {kernel['chip_cores'] - kernel['cores']} cores are idle."
    return f"{pipe} is the limit."


def describe(kernel: dict[str, Any], color: bool) -> str:
    pipe = kernel["bounding_pipe"]
    text = [
        paint(f"{kernel['kernel']}: an estimated {kernel['microseconds']:.1f} us", "bold", color)
        + f" ({plural(kernel['launches'], 'launch')}, {plural(kernel['blocks'], 'block')} on {kernel['cores']} of "
        f"{kernel['chip_cores']} cores)",
        f"  Bounding pipe: {pipe} ({PIPES[pipe]}). {_verdict(kernel)}",
    ]
    text += [f"    {name:<5}{PIPES[name]:<9}{_bar(share)} {share:4.0%}" for name, share in kernel["busy"].items()]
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

"""Draws a timeline: the slowest core's pipes from close up, over all the cores from afar."""

from __future__ import annotations

import itertools
import os
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...chip.table import PIPES
from ..findings import plural
from . import costs
from .schedule import Schedule, Slice

COLORS = {
    "S": "#8c8c8c",
    "MTE2": "#2f7ed8",
    "MTE1": "#1aa6b0",
    "V": "#e8890c",
    "M": "#8e5bd0",
    "FIX": "#c8506e",
    "MTE3": "#2ca05a",
}
_CLOSE_UP_OPERATIONS = 40
_PIXELS = 1400
_LETTER = 0.0062  # of the width


def draw(runs: Sequence[Schedule], busy: dict[str, float], path: str | os.PathLike[str]) -> None:
    try:
        from matplotlib.figure import Figure
    except ImportError as error:
        raise ImportError("a timeline picture needs matplotlib: pip install 'pyasc-cpu[plot]'") from error
    if not runs:
        raise ValueError("there is nothing to draw: no launch has finished under this simulation")
    figure = Figure(figsize=(11, 5.6), dpi=110, layout="constrained")
    near, far = figure.subplots(2, 1, height_ratios=(1, 1.15))
    names = list(dict.fromkeys(run.recording.kernel for run in runs))
    subject = ", ".join(names) if len(names) <= 3 else plural(len(names), "kernel")
    figure.suptitle(f"{subject}: an estimated {runs[-1].end:.1f} µs on the device", fontweight="bold", parse_math=False)
    pipes = [pipe for pipe in COLORS if pipe in busy]
    window = _close_up(near, max(runs, key=lambda run: run.end - run.start), pipes)
    _overview(far, runs, pipes, busy, window)
    for axes in (near, far):
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path)


def _close_up(axes: Any, run: Schedule, pipes: list[str]) -> tuple[float, float]:
    last, per_cube = run.slices[-1:], len(run.recording.teams[0])
    core = last[0].cores[0] * (per_cube if last[0].on_cube else 1) if last else 0
    slices = [piece for piece in run.slices if (core // per_cube if piece.on_cube else core) in piece.cores]
    slices.sort(key=lambda piece: piece.start)
    work = [piece for piece in slices if piece.pipe != "S"] or slices
    start = slices[0].start if slices else run.start
    end = work[_CLOSE_UP_OPERATIONS].start if len(work) > _CLOSE_UP_OPERATIONS else run.end
    end = end if end > start else run.end
    for row, pipe in enumerate(pipes):
        shown = [piece for piece in slices if piece.pipe == pipe and piece.start < end]
        axes.broken_barh(
            [(piece.start, piece.end - piece.start) for piece in shown],
            (row - 0.38, 0.76),
            facecolor=COLORS[pipe],
            edgecolor="white",
            linewidth=0 if pipe == "S" else 0.6,
        )
        for piece in shown if pipe != "S" else ():
            width, name = min(piece.end, end) - piece.start, piece.site.instruction
            if width / (end - start) > _LETTER * len(name) + 0.004:
                axes.text(piece.start + width / 2, row, name, ha="center", va="center", color="white", fontsize=7.5)
    axes.set_yticks(range(len(pipes)), [f"{pipe} ({PIPES[pipe]})" for pipe in pipes])
    axes.set(xlim=(start, end), ylim=(len(pipes) - 0.5, -0.5))
    part = "" if end == run.end else f", first {_CLOSE_UP_OPERATIONS} operations"
    axes.set_title(
        f"The slowest core ({core}) of {run.recording.kernel}{part}", loc="left", fontsize=10, parse_math=False
    )
    return start, end


def _coverage(slices: Sequence[Slice], edges: Any) -> Any:
    """How much of each interval between the edges the slices fill."""
    times = np.maximum.accumulate(np.ravel(sorted((piece.start, piece.end) for piece in slices))).reshape(-1, 2)
    totals = np.concatenate([[0], np.cumsum(times[:, 1] - times[:, 0])])
    return np.diff(np.interp(edges, times.ravel(), np.repeat(totals, 2)[1:-1])) / np.diff(edges)


def _name_kernels(axes: Any, runs: Sequence[Schedule]) -> None:
    """A strip with a colour for each kernel, and its name where that fits. The legend has them all."""
    from matplotlib import colormaps

    spans = defaultdict(list)
    for name, group in itertools.groupby(runs, lambda run: run.recording.kernel):
        launches = list(group)
        start, width = launches[0].start, launches[-1].end - launches[0].start
        spans[name].append((start, width))
        if width / runs[-1].end > _LETTER * len(name) + 0.004:
            axes.text(start + width / 2, -0.8, name, ha="center", va="center", fontsize=7.5, parse_math=False)
    bars = [
        axes.broken_barh(own, (-1.05, 0.5), facecolor=colormaps["Set3"](number % 12), edgecolor="white", linewidth=0.6)
        for number, own in enumerate(spans.values())
    ]
    if len(spans) > 1:
        legend = axes.figure.legend(
            bars, ["."] * len(bars), loc="outside lower center", ncols=6, frameon=False, fontsize=8
        )
        for text, name in zip(legend.get_texts(), spans, strict=True):
            text.set(text=name, parse_math=False)  # a legend would leave out a name that starts with "_"


def _overview(
    axes: Any, runs: Sequence[Schedule], pipes: list[str], busy: dict[str, float], window: tuple[float, float]
) -> None:
    from matplotlib.colors import to_rgb
    from matplotlib.patches import Patch

    tracks: defaultdict[tuple[str, int], list[Slice]] = defaultdict(list)
    for run in runs:
        for core, _, piece in run.by_core():
            served = len(run.recording.teams[0]) if piece.on_cube else 1  # a cube is drawn on its block's lines
            for line in range(core * served, (core + 1) * served):
                tracks[piece.pipe, line].append(piece)
    cores, edges = max(run.cores for run in runs), np.linspace(0, runs[-1].end, _PIXELS + 1)
    for row, pipe in enumerate(pipes):
        image = np.zeros((cores, _PIXELS, 4))
        image[..., :3] = to_rgb(COLORS[pipe])
        for core in range(cores):
            if (pipe, core) in tracks:
                image[core, :, 3] = _coverage(tracks[pipe, core], edges).clip(0, 1)
        axes.imshow(image, extent=(0, edges[-1], row + 0.42, row - 0.42), aspect="auto", interpolation="antialiased")
    launch = costs.LAUNCH / 1000
    for run in runs if launch > 0.06 * edges[-1] else ():
        axes.text(run.start + launch / 2, (len(pipes) - 1) / 2, "launch", ha="center", va="center", color=COLORS["S"])
    _name_kernels(axes, runs)
    axes.axvspan(*window, fill=False, edgecolor="black", linewidth=0.8, linestyle="--")
    axes.set_yticks(range(len(pipes)), [f"{pipe}: {busy[pipe]:.0%} busy" for pipe in pipes])
    axes.set(xlim=(0, edges[-1]), ylim=(len(pipes) - 0.5, -1.1), xlabel="estimated time (µs)")
    axes.set_title(f"All of it, with a line in each band for each of {plural(cores, 'core')}", loc="left", fontsize=10)
    axes.legend(
        [Patch(fill=False, linestyle="--")],
        ["shown above"],
        loc="lower right",
        bbox_to_anchor=(1, 0.98),
        frameon=False,
        fontsize=8,
        borderaxespad=0,
    )

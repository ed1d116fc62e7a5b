"""The README's chart: each kernel's speedup over its fastest peer, on all threads."""

from __future__ import annotations

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from .report import Run

COLOURS = {"float32": "#1f6fb2", "float16": "#e8912d", "bfloat16": "#3b9c6e"}
BAR = 0.27
TICKS = (0.125, 0.25, 0.5, 1, 2, 4, 8, 16, 32)


def draw(run: Run, path: Path) -> None:
    results = [result for result in run.suite("throughput") if result.peers]
    if not results:
        raise SystemExit("the chart shows the throughput suite, of which these results have nothing")
    team = max(result.details["threads"] for result in results)
    results = [result for result in results if result.details["threads"] == team]
    cases, sizes = (list(dict.fromkeys(result.details[key] for result in results)) for key in ("case", "size"))
    speedups = [result.speedup for result in results]

    figure = Figure(figsize=(10, 1.7 + 0.36 * len(cases)), layout="constrained", facecolor="white")
    panels = figure.subplots(1, len(sizes), sharex=True, sharey=True, squeeze=False)[0]
    bars = {}
    for panel, size in zip(panels, sizes):
        for result in (result for result in results if result.details["size"] == size):
            dtype = result.details["dtype"]
            place = cases.index(result.details["case"]) + BAR * (list(COLOURS).index(dtype) - 1)
            bars[dtype] = panel.barh(place, result.speedup - 1, BAR, left=1, color=COLOURS[dtype])
        panel.axvline(1, color="black", linewidth=0.8)
        panel.set_xscale("log")
        panel.set_xticks(TICKS, [f"{tick:g}×" for tick in TICKS])
        panel.minorticks_off()
        panel.set_xlim(min(0.5, min(speedups) / 1.1), max(2, max(speedups) * 1.1))
        panel.set_title(f"{size.replace('Ki', ' Ki').replace('Mi', ' Mi')} elements", fontsize=10)
        panel.grid(axis="x", alpha=0.3)
        panel.set_axisbelow(True)
        panel.tick_params(length=0)
        panel.spines[:].set_visible(False)
    panels[0].set_yticks(range(len(cases)), cases)
    panels[0].set_ylim(len(cases) - 0.5, -0.5)
    peers = dict.fromkeys(peer for result in results for peer in result.peers)
    figure.suptitle(f"pyasc's speedup over the fastest of {', '.join(peers)}, on {team} thread{'s' * (team > 1)}")
    figure.legend(bars.values(), bars.keys(), loc="outside lower center", ncols=len(bars), frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "pyasc"}):
        figure.savefig(path, dpi=130)

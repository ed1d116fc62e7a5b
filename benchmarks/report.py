"""Results as JSON and as Markdown tables."""

from __future__ import annotations

import contextlib
import dataclasses
import importlib.metadata
import json
import os
import platform
import re
import statistics
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import pyasc

from .harness import Result, duration


@dataclasses.dataclass
class Run:
    machine: str
    results: list[Result]

    def save(self, path: Path) -> None:
        results = ",\n".join(json.dumps(dataclasses.asdict(result)) for result in self.results)
        path.write_text(f'{{"machine": {json.dumps(self.machine)}, "results": [\n{results}\n]}}\n', encoding="utf-8")

    @classmethod
    def load(cls, path: Path) -> Run:
        try:
            saved = json.loads(path.read_bytes())
            return cls(saved["machine"], [Result(**result) for result in saved["results"]])
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise SystemExit(f"cannot read results from {path}, which --json must have written: {error!r}") from None

    def by_topic(self) -> dict[str, list[Result]]:
        return grouped(self.results, lambda result: result.topic)


def grouped(results: Iterable[Result], key: Callable[[Result], str]) -> dict[str, list[Result]]:
    groups: dict[str, list[Result]] = {}
    for result in results:
        groups.setdefault(key(result), []).append(result)
    return groups


def describe_machine() -> str:
    cpu, versions = platform.processor() or platform.machine(), [f"Python {platform.python_version()}"]
    with contextlib.suppress(OSError, IndexError):
        cpu = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0]
    for package in ("torch", "numpy", "numba"):
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions.append(f"{package} {importlib.metadata.version(package)}")
    load = os.getloadavg()[0] if hasattr(os, "getloadavg") else 0
    busy = f"; BUSY (load {load:.1f}), so times on several threads may mislead" if load > os.cpu_count() / 2 else ""
    threads = f"{pyasc.get_num_threads()} thread{'s' * (pyasc.get_num_threads() > 1)}"
    return f"{cpu}, {threads}, {platform.system()}; {', '.join(versions)}{busy}"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Markdown that also reads well as plain text."""
    lines = [header, *rows]
    widths = [max(3, *map(len, column)) for column in zip(*lines)]
    lines.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
    return "\n".join(
        f"| {' | '.join([line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])])} |" for line in lines
    )


def times(ratio: float | None) -> str:
    return "" if ratio is None else f"{ratio:.{0 if ratio >= 100 else 1 if ratio >= 10 else 2}f}×"


def mean(ratios: Iterable[float | None]) -> float | None:
    """The geometric mean of those that were measured."""
    known = [ratio for ratio in ratios if ratio is not None]
    return statistics.geometric_mean(known) if known else None


def speedup_table(results: Sequence[Result]) -> str:
    """For results that have one peer each."""
    rows = [
        [result.name, duration(result.seconds), peer, duration(seconds), times(result.speedup)]
        for result in results
        for peer, seconds in result.peers.items()
    ]
    return table(["Case", "pyasc", "Peer", "Its time", "Speedup"], rows)


def comparison(run: Run, baseline: Run) -> str:
    """pyasc's own times in two runs."""
    before = {(result.topic, result.name): result.seconds for result in baseline.results}
    pairs = {r.name: (before[r.topic, r.name], r.seconds) for r in run.results if (r.topic, r.name) in before}
    if not pairs:
        return "The baseline has none of these cases."
    rows = [[name, duration(old), duration(new), times(new / old)] for name, (old, new) in pairs.items()]
    rows.append(["geometric mean", "", "", times(mean(new / old for old, new in pairs.values()))])
    return table(["Case", "Baseline", "Now", "Now / baseline"], rows)

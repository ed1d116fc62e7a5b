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
from collections.abc import Iterable, Sequence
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

    def suite(self, name: str) -> list[Result]:
        return [result for result in self.results if result.suite == name]


def describe_machine() -> str:
    cpu, versions = platform.processor() or platform.machine(), [f"Python {platform.python_version()}"]
    with contextlib.suppress(OSError, IndexError):
        cpu = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0]
    for package in ("torch", "numpy", "numexpr", "numba"):
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions.append(f"{package} {importlib.metadata.version(package)}")
    load = os.getloadavg()[0] if hasattr(os, "getloadavg") else 0
    busy = f"; BUSY (load {load:.1f}), so times on several threads may mislead" if load > os.cpu_count() / 2 else ""
    return f"{cpu}, {pyasc.get_num_threads()} threads, {platform.system()}; {', '.join(versions)}{busy}"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Markdown that also reads well as plain text."""
    lines = [header, *rows]
    widths = [max(3, *map(len, column)) for column in zip(*lines)]
    lines.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
    return "\n".join(
        f"| {' | '.join([line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])])} |" for line in lines
    )


def _speedup(result: Result) -> str:
    if result.speedup is None:
        return ""
    return f"{'(missed) ' if result.speedup < (result.target or 0) else ''}{result.speedup:.2f}×"


def _mean(results: Iterable[Result]) -> str:
    speedups = [result.speedup for result in results if result.speedup]
    return f"{statistics.geometric_mean(speedups):.2f}×" if speedups else ""


def _summary(results: Sequence[Result]) -> str:
    sizes, teams = (dict.fromkeys(result.details[key] for result in results) for key in ("size", "threads"))
    rows = [
        [
            str(team),
            *(_mean(r for r in results if (r.details["size"], r.details["threads"]) == (size, team)) for size in sizes),
        ]
        for team in teams
    ]
    worst = min(results, key=lambda result: result.speedup)
    return (
        f"Against the fastest peer of each of {len(results)} cases, the geometric mean is **{_mean(results)}**. "
        f"pyasc is ahead in {sum(result.speedup >= 1 for result in results)}, and its worst case is "
        f"{worst.speedup:.2f}× ({worst.name}).\n\n" + table(["threads", *sizes], rows)
    )


def throughput_table(results: Sequence[Result]) -> str:
    peers = list(dict.fromkeys(peer for result in results for peer in result.peers))
    rows = [
        [
            result.name,
            duration(result.seconds),
            *(duration(result.peers[peer]) if peer in result.peers else "" for peer in peers),
            _speedup(result),
            f"{result.details['bytes'] / result.seconds / 1e9:.1f}",
            f"{result.details['limit_seconds'] / result.seconds:.0%} of {result.details['limit']}",
        ]
        for result in results
    ]
    raced = [result for result in results if result.peers]
    summary = f"{_summary(raced)}\n\n" if raced else ""
    return summary + table(["case", "pyasc", *peers, "speedup", "GB/s", "limit"], rows)


def ratio_table(results: Sequence[Result]) -> str:
    rows = [
        [
            result.name,
            duration(result.seconds),
            result.fastest_peer or "",
            duration(result.peers[result.fastest_peer]) if result.fastest_peer else "",
            _speedup(result),
            f"{result.target:.2f}×" if result.target else "",
        ]
        for result in results
    ]
    return table(["case", "pyasc", "peer", "its time", "speedup", "target"], rows)


def markdown(run: Run) -> str:
    parts = [f"Measured on {run.machine}. The speedup is the fastest peer's time divided by pyasc's."]
    for suite in dict.fromkeys(result.suite for result in run.results):
        tabulate = throughput_table if suite == "throughput" else ratio_table
        parts += [f"### {suite.capitalize()}", tabulate(run.suite(suite))]
    return "\n\n".join(parts) + "\n"

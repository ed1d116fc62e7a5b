"""`pyasc.tune`: ranks the choices of a launch's parameters."""

from __future__ import annotations

import functools
import itertools
import os
import sys
import time
import timeit
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from .errors import Error
from .sim.session import Simulation, unsimulated

_TITLES = {"device": "estimated µs on the device", "cpu": "measured µs on this CPU"}
_PROGRESS_SECONDS = 2.0
_ROUNDS, _ROUND_SECONDS = 5, 0.005


class Trial(NamedTuple):
    """A choice and its time, or else the `problem` that rules it out."""

    choice: dict[str, Any]
    microseconds: float | None
    problem: str | None = None

    @property
    def label(self) -> str:
        return ", ".join(f"{name}={getattr(value, '__name__', value)}" for name, value in self.choice.items())


@dataclass(frozen=True)
class Tuning:
    """`results` has a `Trial` for each choice: the fastest first, and those that are ruled out last."""

    results: list[Trial]
    target: str

    @property
    def best(self) -> dict[str, Any] | None:
        """The fastest choice, or None if all are ruled out."""
        return None if self.results[0].problem else self.results[0].choice

    def __str__(self) -> str:
        width, least = max(6, *[len(trial.label) for trial in self.results]), self.results[0].microseconds or 1.0
        lines = [f"{'choice':<{width}}  {_TITLES[self.target]}"]
        for trial in self.results:
            spent = trial.microseconds
            outcome = trial.problem if spent is None else f"{spent:10.1f}  {spent / least:5.2f}x"
            lines.append(f"{trial.label:<{width}}  {outcome}")
        return "\n".join(lines)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Draws the times as bars, in a .png, .svg or .pdf. It needs matplotlib."""
        try:
            from matplotlib.figure import Figure
        except ImportError as error:
            raise ImportError("a picture needs matplotlib: pip install 'pyasc-cpu[plot]'") from error
        rows = range(len(self.results))
        figure = Figure(figsize=(8, 1 + 0.25 * len(rows)), dpi=110, layout="constrained")
        axes = figure.subplots()
        times = [trial.microseconds or 0 for trial in self.results]
        bars = axes.barh(rows, times, color=["#2f7ed8" if row else "#2ca05a" for row in rows])
        labels = [(trial.problem or f"{trial.microseconds:.1f}").partition(":")[0] for trial in self.results]
        axes.bar_label(bars, labels, padding=3, fontsize=8, parse_math=False)
        axes.set_yticks(rows, [trial.label for trial in self.results], fontsize=8, parse_math=False)
        axes.set(xlabel=_TITLES[self.target], ylim=(len(rows) - 0.5, -0.5))
        axes.spines[["top", "right"]].set_visible(False)
        figure.savefig(path)


def tune(launch: Callable[..., object], space: Mapping[str, Iterable[Any]], *, target: str = "device") -> Tuning:
    """Calls `launch(**choice)` for each combination of the values in `space`, and ranks them: by the timeline, or with
    `target="cpu"` by measured time. A choice that faults, has a finding or raises `ValueError` never wins."""
    if target not in _TITLES:
        raise ValueError(f"target must be 'device' or 'cpu', not {target!r}")
    choices, trials = _choices(space), []
    due = time.monotonic() + _PROGRESS_SECONDS
    for number, choice in enumerate(choices, 1):
        if time.monotonic() >= due:
            print(f"tuning: choice {number} of {len(choices)}", file=sys.stderr, flush=True)
            due = time.monotonic() + _PROGRESS_SECONDS
        trials.append(Trial(choice, *_try(functools.partial(launch, **choice), target)))
    return Tuning(sorted(trials, key=lambda trial: (trial.microseconds is None, trial.microseconds)), target)


def _choices(space: Mapping[str, Iterable[Any]]) -> list[dict[str, Any]]:
    if not isinstance(space, Mapping) or any(
        isinstance(it, str) or not isinstance(it, Iterable) for it in space.values()
    ):
        raise TypeError(f"space must be a dict of lists, such as {{'tile': [1024, 4096]}}, not {space!r}")
    lists = {name: list(values) for name, values in space.items()}
    if empty := [name for name, values in lists.items() if not values]:
        raise ValueError(f"space has no value to try for {empty[0]!r}")
    return [dict(zip(lists, values, strict=True)) for values in itertools.product(*lists.values())]


def _try(launch: Callable[[], object], target: str) -> tuple[float | None, str | None]:
    try:
        with Simulation(blocks=(0, -1)) as simulation:
            launch()
        if simulation.findings:
            finding = simulation.findings[0]
            return None, f"{finding.id}: at {os.path.basename(finding.file)}:{finding.line}"
        if not simulation.launches:
            return None, "it launched no kernel"
        return simulation.timeline.microseconds if target == "device" else _measured(launch), None
    except (Error, ValueError) as error:
        text = str(getattr(error, "message", error)).partition("\n")[0]
        return None, f"{getattr(error, 'id', None) or type(error).__name__}: {text}"


def _measured(launch: Callable[[], object]) -> float:
    """The best of a few rounds, after a call that compiles."""
    with unsimulated():
        launch()
        calls = 1 + int(_ROUND_SECONDS / timeit.timeit(launch, number=1))
        return 1e6 * min(timeit.repeat(launch, number=calls, repeat=_ROUNDS)) / calls

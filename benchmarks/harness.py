"""Timing. A suite is a module with `run(bench)`, which calls `bench.race` for each name that `bench.wants`."""

from __future__ import annotations

import contextlib
import dataclasses
import gc
import itertools
import random
import statistics
import sys
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import pyasc

OURS = "pyasc"
BATCH_SECONDS = 0.006
LONG_SECONDS = 0.1  # a call that needs no warming up
IDLE_SECONDS = 0.012  # longer than OpenMP's workers spin
HOPELESS = 3  # a peer this many times slower than another peer sits out the later rounds

Call = Callable[[], Any]


@dataclasses.dataclass
class Result:
    """Times are seconds per call. `target` is the least `speedup` aimed for, and `details` is the suite's own."""

    suite: str
    name: str
    seconds: float
    peers: dict[str, float]
    target: float | None = None
    details: dict[str, Any] = dataclasses.field(default_factory=dict)

    @property
    def fastest_peer(self) -> str | None:
        return min(self.peers, key=self.peers.__getitem__, default=None)

    @property
    def speedup(self) -> float | None:
        return min(self.peers.values()) / self.seconds if self.peers else None


def duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{seconds * scale:.{0 if seconds * scale >= 100 else 1 if seconds * scale >= 10 else 2}f} {unit}"


def batch(call: Call, count: int = 1) -> float:
    """Seconds per call."""
    start = time.perf_counter()
    for _ in itertools.repeat(None, count):
        call()
    return (time.perf_counter() - start) / count


def _sample(call: Call) -> float:
    """Seconds per call, after some calls that wake its threads and fill the caches."""
    count = 1
    while (seconds := batch(call, count)) * count < BATCH_SECONDS / 6:
        count *= 2
    return seconds if seconds > LONG_SECONDS else batch(call, max(1, round(BATCH_SECONDS / seconds)))


def _is_hopeless(times: Sequence[float], rivals: Iterable[Sequence[float]]) -> bool:
    """One slow sample may be noise, unless it is a long one."""
    if not times or (len(times) == 1 and times[0] < LONG_SECONDS):
        return False
    return min(times) > HOPELESS * min(min(rival) for rival in rivals if rival)


@contextlib.contextmanager
def threads(count: int) -> Iterator[None]:
    """Gives pyasc, and every peer library that is loaded, this many threads."""

    def apply(count: int) -> None:
        for name in ("pyasc", "torch", "numba", "numexpr"):
            if name in sys.modules:
                sys.modules[name].set_num_threads(count)

    before = pyasc.get_num_threads()
    apply(count)
    try:
        yield
    finally:
        apply(before)


class Bench:
    """One run: what was asked for, and the results so far."""

    def __init__(self, filters: Sequence[str] = (), peers: Sequence[str] | None = None, rounds: int = 5) -> None:
        self.filters, self.peers, self.rounds = [words.lower().split() for words in filters], peers, rounds
        self.suite = ""
        self.results: list[Result] = []
        self._start, self._random = time.monotonic(), random.Random(0)

    def wants(self, name: str) -> bool:
        """Whether the name has all the words of some filter."""
        words = name.lower().replace(",", " ").split()
        return not self.filters or any(all(word in words for word in wanted) for wanted in self.filters)

    def wants_peer(self, peer: str) -> bool:
        return self.peers is None or peer in self.peers

    def say(self, message: str) -> None:
        print(f"[{time.monotonic() - self._start:4.0f} s] {message}", file=sys.stderr, flush=True)

    def time(self, calls: Mapping[Any, Call], rivals: Collection[Any] = (), repeats: int = 1) -> dict[Any, float]:
        """Each call's median over interleaved rounds, so that a noisy moment hits all alike. Each round has another
        order, since a large array takes several passes to settle in the cache.

        The `rivals` among them have been called before, and the hopeless ones drop out.
        """
        for name, call in calls.items():
            if name not in rivals:
                call()
        samples: dict[Any, list[float]] = {name: [] for name in calls}
        gc.disable()
        try:
            for _ in range(self.rounds * repeats):
                for name, call in self._random.sample(list(calls.items()), len(calls)):
                    if not (name in rivals and _is_hopeless(samples[name], map(samples.__getitem__, rivals))):
                        if pyasc.get_num_threads() > 1:
                            time.sleep(IDLE_SECONDS)
                        samples[name].append(_sample(call))
        finally:
            gc.enable()
        return {name: statistics.median(times) for name, times in samples.items()}

    def race(
        self, name: str, ours: Call, peers: Mapping[str, Call], target: float | None = None, **details: Any
    ) -> Result:
        """Times our call beside its peers'. The caller has checked their results. These ratios are near 1, and so get
        three times the rounds."""
        times = self.time({OURS: ours, **peers}, repeats=3)
        return self.record(name, times.pop(OURS), times, target, **details)

    def record(
        self, name: str, seconds: float, peers: Mapping[str, float], target: float | None = None, **details: Any
    ) -> Result:
        result = Result(self.suite, name, seconds, dict(peers), target, details)
        self.results.append(result)
        against = f", {result.speedup:.2f}x {result.fastest_peer}" if peers else ""
        self.say(f"{self.suite}: {name}: {duration(seconds)}{against}")
        return result

"""Timing. A topic is a module with `run(bench)`, which records a result for each name that `bench.wants`, and
`tabulate(results)`, which sums them up in Markdown."""

from __future__ import annotations

import contextlib
import ctypes
import dataclasses
import gc
import itertools
import platform
import random
import statistics
import sys
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import pyasc

OURS = "pyasc"
BATCH_SECONDS = 0.006
LONG_SECONDS = 0.03  # a rotation that needs no warming up
SLOW_SECONDS = 0.1  # a call for which three rounds are enough
IDLE_SECONDS = 0.012  # longer than OpenMP's workers spin
HOPELESS = 2  # a peer's way that is this many times slower than another of its ways sits out the later rounds
NEARBY = (1, 15 / 16, 17 / 16)  # the sizes of a rotation, as shares of the size that names it

Call = Callable[[], Any]
Rotation = Sequence[Call]  # one job on several buffers of nearby sizes, so that nothing wins by remembering a call


@dataclasses.dataclass
class Result:
    """Times are seconds per call. `details` is the topic's own."""

    topic: str
    name: str
    seconds: float
    peers: dict[str, float]
    details: dict[str, Any] = dataclasses.field(default_factory=dict)

    @property
    def speedup(self) -> float | None:
        return min(self.peers.values()) / self.seconds if self.peers else None


def duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{seconds * scale:.{0 if seconds * scale >= 100 else 1 if seconds * scale >= 10 else 2}f} {unit}"


def elapsed(calls: Rotation, turns: int = 1) -> float:
    """Seconds per turn of the whole rotation."""
    start = time.perf_counter()
    for call in itertools.chain.from_iterable(itertools.repeat(calls, turns)):
        call()
    return (time.perf_counter() - start) / turns


def _sample(calls: Rotation) -> float:
    """Seconds per call, after some turns that wake its threads and fill the caches."""
    turns = 1
    while (seconds := elapsed(calls, turns)) * turns < BATCH_SECONDS / 6:
        turns *= 2
    return (seconds if seconds > LONG_SECONDS else elapsed(calls, max(1, round(BATCH_SECONDS / seconds)))) / len(calls)


def _has_enough(times: Sequence[float], rivals: Iterable[Sequence[float]]) -> bool:
    """One slow sample may be noise."""
    if len(times) > 2 and min(times) > SLOW_SECONDS:
        return True
    return len(times) > 1 and min(times) > HOPELESS * min(statistics.median(rival) for rival in rivals)


def keeping(call: Call) -> Call:
    """Holds a call's result until its next turn, so that a peer which allocates its outputs rotates over them too."""
    kept = []

    def keep() -> Any:
        kept.clear()
        kept.append(call())
        return kept[0]

    return keep


def keep_freed_pages() -> None:
    """Spares a peer that allocates the page faults of fresh memory on every call."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max, mallopt = -1, -4, ctypes.CDLL(None).mallopt
        mallopt(trim_threshold, 2**31 - 1)
        mallopt(mmap_max, 0)


@contextlib.contextmanager
def threads(count: int) -> Iterator[None]:
    """Gives pyasc, and every peer library that is loaded, this many threads."""

    def apply(count: int) -> None:
        for name in ("pyasc", "torch", "numba"):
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

    def __init__(self, filters: Sequence[str] = (), peers: Collection[str] | None = None, rounds: int = 5) -> None:
        self.filters, self.peers, self.rounds = [words.lower().split() for words in filters], peers, rounds
        self.topic = ""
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

    def time(self, contenders: Mapping[str, Sequence[Rotation]]) -> dict[str, float]:
        """Seconds per call for the fastest of each contender's ways.

        A way's time is its median over interleaved rounds, so that a noisy moment hits all alike. Each round has
        another order, since a large array takes several passes to settle in the cache.
        """
        samples: dict[str, list[list[float]]] = {name: [[] for _ in ways] for name, ways in contenders.items()}
        entries = [(name, *way) for name, ways in contenders.items() for way in zip(ways, samples[name])]
        for _, calls, _ in entries:
            elapsed(calls)
        gc.disable()
        try:
            for _ in range(self.rounds):
                for name, calls, times in self._random.sample(entries, len(entries)):
                    if not _has_enough(times, samples[name]):
                        if pyasc.get_num_threads() > 1:
                            time.sleep(IDLE_SECONDS)
                        times.append(_sample(calls))
        finally:
            gc.enable()
        return {name: min(map(statistics.median, ways)) for name, ways in samples.items()}

    def race(self, name: str, ours: Rotation, peers: Mapping[str, Sequence[Rotation]], **details: Any) -> None:
        """Times our calls beside each peer's ways. The caller has checked their results."""
        times = self.time({OURS: [ours], **peers})
        self.record(name, times.pop(OURS), times, **details)

    def record(self, name: str, seconds: float, peers: Mapping[str, float], **details: Any) -> None:
        self.results.append(Result(self.topic, name, seconds, dict(peers), details))
        times = ", ".join(f"{who} {duration(taken)}" for who, taken in {OURS: seconds, **peers}.items())
        self.say(f"{self.topic}: {name}: {times}")

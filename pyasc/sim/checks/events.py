"""Flags, queue events and the pool of event ids."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Callable, Hashable

from ...chip.table import EVENT_IDS
from ...ir.statements import Site
from .clocks import PIPES, Clock, Clocks

Report = Callable[..., None]  # (id, message, site, related site)
_PRESETTING = ("Init", "Reset")  # of a TPipe


@functools.cache
def _pipes(event: str) -> tuple[int, int]:
    first, then = event.split("_")
    return PIPES.index(first), PIPES.index(then)


class Events:
    """A flag is known by its event and its id. A queue's flags have the id ("queue", buffer number)."""

    def __init__(self, clocks: Clocks, report: Report) -> None:
        self._clocks, self._report = clocks, report
        self._raised: dict[tuple[str, Hashable], tuple[Clock, Site]] = {}
        self._held: defaultdict[str, set[Hashable]] = defaultdict(set)
        self._queued: dict[int, str] = {}  # the event of each buffer that is in a queue
        self._freed: dict[int, str] = {}
        self._preset: dict[tuple[str, int], Site] = {}  # the flags that a TPipe sets, and waits for at its end

    def _set(self, event: str, flag: Hashable, site: Site) -> None:
        self._raised[event, flag] = self._clocks.release(_pipes(event)[0]), site

    def _wait(self, event: str, flag: Hashable) -> None:
        self._clocks.acquire(_pipes(event)[1], self._raised.pop((event, flag))[0])

    def set_flag(self, site: Site, event: str, flag: int) -> None:
        if not 0 <= flag < EVENT_IDS and flag not in self._held[event]:
            self._report("event-exhausted", f"{event} has the ids 0 to {EVENT_IDS - 1}, but this is id {flag}.", site)
        if site.instruction in _PRESETTING:
            self._preset[event, flag] = site
        elif (event, flag) in self._raised:
            self._report(
                "flag-unpaired",
                f"Flag {flag} of {event} is set again before anything has waited for it, "
                f"which can hang the core. Put WaitFlag(HardEvent.{event}, {flag}) between the two, or give "
                "them different ids." + " A TPipe keeps this one set." * ((event, flag) in self._preset),
                self._raised[event, flag][1],
                site,
            )
        self._set(event, flag, site)

    def wait_flag(self, site: Site, event: str, flag: int) -> None:
        if (event, flag) not in self._raised:
            raised = [f"flag {other} of {name}" for name, other in self._raised if isinstance(other, int)]
            self._report(
                "flag-unpaired",
                f"Nothing has set flag {flag} of {event}, so the device would hang here. Put "
                f"SetFlag(HardEvent.{event}, {flag}) before this wait"
                + (f" (set so far: {', '.join(raised)})." if raised else "."),
                site,
            )
            self._set(event, flag, site)  # as if it were fixed, so that no race follows from the same mistake
        self._wait(event, flag)

    def hold(self, site: Site, event: str, holder: Hashable) -> None:
        held = self._held[event]
        held.add(holder)
        if len(held) > EVENT_IDS:
            reserved = sum(isinstance(other, int) for other in held)
            self._report(
                "event-exhausted",
                f"This needs a ninth id of {event}, which has {EVENT_IDS}: AllocEventID "
                f"holds {reserved} and queue buffers {len(held) - reserved}. Call ReleaseEventID or "
                "FreeAllEvent when done with one, or give the queues fewer buffers.",
                site,
            )

    def release(self, event: str, holder: Hashable) -> None:
        self._held[event].discard(holder)

    def _hand_over(self, site: Site, event: str, buffer: int) -> None:
        self.hold(site, event, ("queue", buffer))
        self._set(event, ("queue", buffer), site)

    def _take_over(self, event: str, buffer: int) -> None:
        self.release(event, ("queue", buffer))
        self._wait(event, ("queue", buffer))

    def enque(self, site: Site, event: str, buffer: int) -> None:
        self._queued[buffer] = event
        self._hand_over(site, event, buffer)

    def deque(self, site: Site, event: str, buffer: int) -> None:
        queued = self._queued.pop(buffer, None)
        if queued is None:
            return
        if queued != event:
            self._report(
                "flag-unpaired",
                f"EnQue set {queued}, but DeQue waits for {event}, so the device would hang. "
                "Give both calls the same positions.",
                site,
                self._raised[queued, ("queue", buffer)][1],
            )
        self._take_over(queued, buffer)

    def free(self, site: Site, event: str, buffer: int) -> None:
        self._freed[buffer] = event
        self._hand_over(site, event, buffer)

    def reuse(self, buffers: range | None = None) -> None:
        """Waits for the free events of these buffers, or of all."""
        for buffer in list(self._freed) if buffers is None else buffers:
            if buffer in self._freed:
                self._take_over(self._freed.pop(buffer), buffer)

    def reset(self) -> None:
        self.reuse()
        self._held.clear()
        self._lower_preset()

    def _lower_preset(self) -> None:
        while self._preset:
            (event, flag), site = self._preset.popitem()
            self.wait_flag(site, event, flag)

    def finish(self) -> None:
        self._lower_preset()
        for (event, flag), (_, site) in self._raised.items():
            if isinstance(flag, int):
                self._report(
                    "flag-unpaired",
                    f"Flag {flag} of {event} is still set when the kernel ends, and would "
                    f"let a later kernel's wait through early. Add WaitFlag(HardEvent.{event}, {flag}).",
                    site,
                )

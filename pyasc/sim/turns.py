"""Runs a launch's blocks one at a time, in order. Only a block that has to wait lets another one run.

Blocks run on the calling thread, where a debugger expects them, until one waits. From then on each waiting block keeps
a thread, and the threads pass one baton around.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import dataclass, field

MAX_WAITING = 1024  # far more than any chip has cores


class _Cancelled(BaseException):
    """Unwinds a block whose result no longer matters."""


@dataclass
class _Waiter:
    is_over: Callable[[], bool]
    baton: threading.Semaphore = field(default_factory=lambda: threading.Semaphore(0))


class Turns:
    """`limit` is the lowest block that has failed, and the blocks above it are cancelled."""

    def __init__(self, blocks: int) -> None:
        self.limit = blocks
        self._started = 0
        self._waiting: dict[int, _Waiter] = {}
        self._failure: BaseException | None = None
        self._finished = threading.Event()

    def run(self, block: Callable[[int], None]) -> None:
        """Raises what the lowest failing block raised."""
        self._block = block
        try:
            self._work()
            self._finished.wait()
        except BaseException:
            self.limit = -1
            raise
        finally:
            failure, self._failure = self._failure, None
            del self._block
        if failure:
            raise failure

    def poll(self, index: int) -> None:
        if index > self.limit:
            raise _Cancelled

    def wait(self, index: int, is_over: Callable[[], bool]) -> bool:
        """Lets the other blocks run until the wait is over. Returns False if it never will be."""
        if not is_over():
            waiter = self._waiting[index] = _Waiter(is_over)
            try:
                self._pass_baton()
                waiter.baton.acquire()
            except BaseException:
                self._waiting.pop(index, None)
                raise
        if not is_over() and self._failure:  # stuck only because another block failed
            raise _Cancelled
        self.poll(index)
        return is_over()

    def _can_start(self) -> bool:
        return self._started < self.limit and len(self._waiting) < MAX_WAITING

    def _work(self) -> None:
        while self._can_start():
            index, self._started = self._started, self._started + 1
            try:
                self._block(index)
            except _Cancelled:
                pass
            except Exception as failure:
                if index < self.limit:
                    self.limit, self._failure = index, failure
            except BaseException as interrupt:
                self.limit, self._failure = -1, interrupt
                self._finished.set()  # at once: the baton may be with a block that runs for long
        self._pass_baton()

    def _pass_baton(self) -> None:
        if self._can_start():
            threading.Thread(target=self._work, name="pyasc-simulator", daemon=True).start()
        elif not self._waiting:
            self._finished.set()
        else:
            order = sorted(self._waiting)
            ready = (index for index in order if index > self.limit or self._waiting[index].is_over())
            if waiter := self._waiting.pop(next(ready, order[0]), None):
                waiter.baton.release()

"""Streams and events. The queue itself is native; this is its Python face, and what it does with failures."""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import os
import sys
import threading
import time
import traceback
import weakref
from collections.abc import Callable, Iterator
from ctypes import c_int, c_longlong, c_void_p
from typing import Any

from ..errors import Error
from . import report
from .launcher.library import launcher, new_bell, python_api
from .launcher.structs import MAX_BACKLOG, Action, Marker, Queue, Task

_TICK_MICROSECONDS = 20_000
_PATIENCE_SECONDS = 1.0
_await_bell = python_api("PyThread_acquire_lock_timed", c_int, c_void_p, c_longlong, c_int, release_gil=True)
_ring = python_api("PyThread_release_lock", None, c_void_p)
_free_bell = python_api("PyThread_free_lock", None, c_void_p)

_streams: weakref.WeakValueDictionary[int, Stream] = weakref.WeakValueDictionary()
_unheard: set[Stream] = set()  # those with an error or a warning to give, which must not be lost with them


class _Point:
    """One recording of an event. One that `absorbs` takes the stream's error, so that later launches run again."""

    def __init__(self, stream: Stream, absorbs: bool = False) -> None:
        self.marker = Marker(turnstile=new_bell())
        self.stream, self.absorbs = stream, absorbs
        self.error: BaseException | None = None
        self._queue = stream._queue
        launcher().add_task(stream._address, Action.MARK, self, ctypes.addressof(self.marker))

    def __del__(self, free: Callable[[int], None] = _free_bell) -> None:
        free(self.marker.turnstile)

    @property
    def reached(self) -> bool:
        """A forked child has no part in the work that its parent had queued."""
        return bool(self._queue.completed >= self.marker.ticket) or self._queue is not self.stream._queue

    def wait(self) -> None:
        while not self.reached:
            self.stream._refuse_own_thread()
            if self.marker.reached:
                time.sleep(1e-6)
            elif _await_bell(self.marker.turnstile, _TICK_MICROSECONDS, 0):
                _ring(self.marker.turnstile)


class Event:
    """A point in a stream's work, from `stream.record_event()`. A new `Event()` marks nothing until it is recorded."""

    def __init__(self) -> None:
        self._point: _Point | None = None

    def query(self) -> bool:
        """Whether the work before the event has ended."""
        return self._point is None or self._point.reached

    def synchronize(self) -> None:
        """Waits for the work before the event, and raises its error if it failed."""
        point = self._point
        if point is not None:
            with point.stream._cancelled_if_interrupted():
                point.wait()
            point.stream._issue_notices()
            if point.error is not None:
                raise point.error

    def elapsed_time(self, other: Event) -> float:
        """Milliseconds from this event to `other`. It waits for both."""
        if not isinstance(other, Event):
            raise TypeError(f"elapsed_time takes an Event, not {type(other).__name__}")
        if self._point is None or other._point is None:
            raise Error("an event that was never recorded has no time: use stream.record_event()")
        self.synchronize()
        other.synchronize()
        return float(other._point.marker.time - self._point.marker.time) / 1e6


class Stream:
    """An ordered queue of launches, which run in the background. As a context manager it synchronizes on exit."""

    def __init__(self) -> None:
        self._notices: dict[tuple[str, report.Frame], report.Notice] = {}
        self._start_empty()
        _streams[id(self)] = self

    def _start_empty(self) -> None:
        self._queue = Queue(stream=id(self))
        self._address = ctypes.addressof(self._queue)
        self._error: BaseException | None = None

    def __enter__(self) -> Stream:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is not None and issubclass(kind, KeyboardInterrupt):
            self._cancel()
        else:
            self.synchronize()

    def __reduce__(self) -> Any:
        raise TypeError("a Stream belongs to one process and cannot be copied or pickled: create a new one")

    def query(self) -> bool:
        """Whether all queued work has ended. Errors are left for `synchronize`."""
        if self._queue.completed != self._queue.queued:
            return False
        self._drain()
        return True

    def synchronize(self) -> None:
        """Waits for all queued work, and raises the first error among it. Ctrl-C cancels the work."""
        error = self._drain(absorb=True)
        self._issue_notices()
        if error is not None:
            raise error

    def record_event(self, event: Event | None = None) -> Event:
        """Marks the end of the work queued so far, with a new event or the one given."""
        event = Event() if event is None else _checked(event)
        event._point = _Point(self)
        return event

    def wait_event(self, event: Event) -> None:
        """Makes later work wait for the event, without blocking the host. If the event failed, so does this stream."""
        point = _checked(event)._point
        if point is not None and (not point.reached or point.marker.failed):
            launcher().add_task(self._address, Action.WAIT, point, ctypes.addressof(point.marker))

    def _call(self, callback: Callable[[], object]) -> None:
        """Queues host code. It runs on the stream's thread, and is dropped or fails the stream as a launch would."""
        launcher().add_task(self._address, Action.CALL, callback, None)

    def _drain(self, absorb: bool = False) -> BaseException | None:
        if self._queue.queued == 0 and self._error is None:
            return None
        with self._cancelled_if_interrupted():
            if launcher().settle(self._address) and not (absorb and self._queue.failed):
                return None
            self._refuse_own_thread()
            point = _Point(self, absorb)
            point.wait()
            launcher().settle(self._address)
        return point.error

    def _refuse_own_thread(self) -> None:
        if threading.get_ident() == self._queue.thread:
            raise Error("work on a stream cannot wait for that same stream")

    @contextlib.contextmanager
    def _cancelled_if_interrupted(self) -> Iterator[None]:
        try:
            yield
        except Error:
            raise
        except BaseException:
            self._cancel()
            raise

    def _cancel(self) -> None:
        """Drops the queued work, and waits until the running launch has let go of its arguments."""
        launcher().cancel(self._address)
        _Point(self, absorbs=True).wait()

    def _fail(self, error: BaseException) -> None:
        if self._error is None:
            self._error, self._queue.failed = error, True
            _unheard.add(self)

    def _issue_notices(self) -> None:
        if self._error is None:
            _unheard.discard(self)
        notices, self._notices = self._notices, {}
        for notice in notices.values():
            notice.issue()

    def _attend(self, owner: Any, task_address: int) -> None:
        """Called on the stream's thread for a task that needs Python."""
        task = Task.from_address(task_address)
        try:
            if task.action == Action.CALL:
                owner()
            elif task.action == Action.WAIT:
                self._fail(owner.error)
            elif task.action == Action.MARK:
                owner.error, owner.marker.failed = self._error, True
                if owner.absorbs:
                    self._error, self._queue.failed = None, False
            else:
                for notice in report.notices(owner.variant, task.job):
                    self._notices.setdefault((owner.key, notice.frame), notice)
                    _unheard.add(self)
                error = report.error(owner.variant, task.job)
                if error is not None:
                    self._fail(error)
                report.write_output(owner.variant, task.job)
        except BaseException as error:
            self._fail(error)

    def _hold_back(self) -> None:
        """Called when the backlog is long. It gives up on a stream that stands still, which may be waiting for us."""
        queue = self._queue
        completed, since = queue.completed, time.monotonic()
        while queue.queued - completed > MAX_BACKLOG // 2 and time.monotonic() - since < _PATIENCE_SECONDS:
            time.sleep(0.0002)
            if queue.completed != completed:
                completed, since = queue.completed, time.monotonic()


def _checked(event: Event) -> Event:
    if not isinstance(event, Event):
        raise TypeError(f"expected a pyasc.Event, not {type(event).__name__}")
    return event


def _all_streams() -> list[Stream]:
    return [stream for reference in _streams.valuerefs() if (stream := reference()) is not None]


def synchronize() -> None:
    """Waits for all streams, and raises the first error among them. Other streams keep theirs for the next call."""
    streams = _all_streams()
    try:
        for stream in streams:
            stream._drain()
    except KeyboardInterrupt:
        _cancel_all(streams)
        raise
    for stream in streams:
        stream.synchronize()


def _cancel_all(streams: list[Stream]) -> None:
    busy = [stream for stream in streams if stream._queue.thread]
    for stream in busy:
        launcher().cancel(stream._address)
    for stream in busy:
        stream._cancel()


@atexit.register
def _finish() -> None:
    """Queued work is finished, unless the program is dying of an exception. Then the threads end, while they can."""
    streams = _all_streams()
    if hasattr(sys, "last_value") and not hasattr(sys, "ps1"):
        _cancel_all(streams)
    try:
        for stream in streams:
            try:
                stream.synchronize()
            except Exception as error:
                print("pyasc: a stream failed, and was never synchronized:", file=sys.stderr)
                traceback.print_exception(error)
    finally:
        _cancel_all(streams)
        deadline = time.monotonic() + _PATIENCE_SECONDS
        for stream in streams:
            while stream._queue.thread and time.monotonic() < deadline:
                launcher().retire(stream._address)
                time.sleep(0.0002)


def _forget_parents_work() -> None:
    _unheard.clear()
    for stream in _all_streams():
        stream._start_empty()


os.register_at_fork(after_in_child=_forget_parents_work)

"""The process-wide switch that sends launches to the simulator. Native code reads it, so a warm launch stays cheap."""

from __future__ import annotations

import contextlib
import ctypes
import os
import threading
from collections.abc import Iterator

ALWAYS_SIMULATE = os.environ.get("PYASC_SIMULATE", "0") not in ("", "0")
# While this is nonzero, every launch goes through Python, and asks the simulator whether it wants it.
simulations = ctypes.c_int64(ALWAYS_SIMULATE)
_lock = threading.RLock()  # a signal handler may launch
os.register_at_fork(after_in_child=_lock._at_fork_reinit)  # type: ignore[attr-defined]


def simulation_started() -> None:
    with _lock:
        simulations.value += 1


def simulation_ended() -> None:
    with _lock:
        simulations.value -= 1


@contextlib.contextmanager
def launches_through_python() -> Iterator[None]:
    """For others who must see every launch: the native warm path knows nothing of their context."""
    simulation_started()
    try:
        yield
    finally:
        simulation_ended()

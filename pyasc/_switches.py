"""The process-wide switch that sends launches to the simulator. Native code reads it, so a warm launch stays cheap."""
from __future__ import annotations

import ctypes
import os
import threading

ALWAYS_SIMULATE = os.environ.get("PYASC_SIMULATE", "0") not in ("", "0")
# While this is nonzero, every launch asks the simulator whether it wants it.
simulations = ctypes.c_int64(ALWAYS_SIMULATE)
_lock = threading.Lock()


def simulation_started() -> None:
    with _lock:
        simulations.value += 1


def simulation_ended() -> None:
    with _lock:
        simulations.value -= 1

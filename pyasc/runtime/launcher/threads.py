"""How many threads run a launch's blocks."""

from __future__ import annotations

import operator
import os

from . import system
from .structs import MAX_THREADS, Settings

_count: int | None = None
_settings: Settings | None = None


def get_num_threads() -> int:
    """The most threads that one launch uses."""
    global _count
    if _count is None:
        text = os.environ.get("PYASC_NUM_THREADS", "").strip()
        if text and not (text.isdecimal() and 1 <= int(text) <= MAX_THREADS):
            raise ValueError(f"PYASC_NUM_THREADS must be an integer from 1 to {MAX_THREADS}, not {text!r}")
        _count = int(text) if text else min(system.usable_cpus(), MAX_THREADS)
    return _count


def set_num_threads(n: int) -> None:
    """Sets the most threads that one launch uses, for the whole process. Results do not depend on it."""
    global _count
    if isinstance(n, bool) or not hasattr(n, "__index__"):
        raise TypeError(f"the number of threads must be an integer, not {n!r}")
    if not 1 <= n <= MAX_THREADS:
        raise ValueError(f"the number of threads must be from 1 to {MAX_THREADS}, not {n}")
    _count = operator.index(n)
    if _settings is not None:
        _settings.threads = _count


def govern(settings: Settings) -> None:
    """Keeps the launcher's thread count in step from now on. Choosing a count need not load the launcher."""
    global _settings
    _settings, settings.threads = settings, get_num_threads()

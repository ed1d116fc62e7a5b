"""Protects llvmlite and numba from Ctrl-C and from forks, neither of which they survive in mid-call."""

from __future__ import annotations

import contextlib
import ctypes
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

_sigaction = ctypes.CDLL(None).sigaction
_SIGACTION_BYTES = 256  # more than any system's structure
_held_over_fork: list[contextlib.ExitStack] = []


@contextlib.contextmanager
def uninterrupted() -> Iterator[None]:
    """Puts off Python's signal handlers until the block ends.

    An exception from one can make llvmlite free an object twice or keep its lock, and leaves numba half imported.
    """
    with contextlib.ExitStack() as afterwards:
        if threading.current_thread() is threading.main_thread():
            for number in signal.Signals:
                if callable(handler := signal.getsignal(number)):
                    _postpone(number, handler, afterwards)
        yield


def _postpone(number: int, handler: Callable[..., Any], afterwards: contextlib.ExitStack) -> None:
    arrived: list[tuple[Any, ...]] = []
    is_over = False

    def stand_in(*details: Any) -> None:
        if is_over:  # another signal's exception kept it from being removed
            handler(*details)
        else:
            arrived.append(details)

    def restore() -> None:
        nonlocal is_over
        is_over = True
        signal.signal(number, handler)
        _sigaction(number, action, None)
        if arrived:
            handler(*arrived[-1])

    # `signal.signal` also resets what C code has chosen, such as SA_RESTART or a handler in front of Python's.
    _sigaction(number, None, action := ctypes.create_string_buffer(_SIGACTION_BYTES))
    afterwards.callback(restore)
    signal.signal(number, stand_in)


def _take_locks() -> None:
    """Other threads hold these outside our own compiles too: for `numba.njit`, and to unload a dropped kernel."""
    with contextlib.ExitStack() as locks:
        numba = getattr(sys.modules.get("numba.core.compiler_lock"), "global_compiler_lock", None)
        llvmlite = getattr(getattr(sys.modules.get("llvmlite.binding.ffi"), "lib", None), "_lock", None)
        for lock in filter(None, (numba, llvmlite)):
            locks.enter_context(lock)
        _held_over_fork.append(locks.pop_all())


def _release_locks() -> None:
    if _held_over_fork:
        _held_over_fork.pop().close()


# The cache registers its lock later, so a fork takes that first, as a compile does.
os.register_at_fork(before=_take_locks, after_in_parent=_release_locks, after_in_child=_release_locks)

"""The launcher as Python calls it."""

from __future__ import annotations

import ctypes
import functools
import os
import sys
import threading
import time
from collections.abc import Callable
from ctypes import c_char_p, c_int, c_int64, c_void_p, py_object
from typing import Any

from ... import _switches
from ...jit import cache
from . import system, threads
from .structs import FIRST_ITEM, Alarm, Pool, Settings

_METH_FASTCALL, _METH_KEYWORDS, _METH_O = 0x80, 0x2, 0x8
_PYTHON_FUNCTIONS = {"dispatch": _METH_FASTCALL | _METH_KEYWORDS, "subscribe": _METH_O, "fingerprint": _METH_FASTCALL}
_OMP_PAUSE_SOFT = 1
_FUNCTIONS: dict[str, tuple[Any, ...]] = {
    "submit": (py_object, c_void_p, c_int64, c_void_p, *[c_char_p, c_int64] * 2, c_int64, py_object, py_object),
    "add_task": (py_object, c_void_p, c_int64, py_object, c_void_p),
    "settle": (c_int64, c_void_p),
    "cancel": (None, c_void_p),
    "retire": (None, c_void_p),
}


class _MethodDef(ctypes.Structure):
    _fields_ = [("name", c_char_p), ("function", c_void_p), ("flags", c_int), ("doc", c_char_p)]


def python_api(name: str, result: Any, *parameters: Any, release_gil: bool = False) -> Callable[..., Any]:
    """A function of CPython's own. The attributes of `ctypes.pythonapi` are shared, so we leave their types alone."""
    prototype = ctypes.CFUNCTYPE if release_gil else ctypes.PYFUNCTYPE
    return prototype(result, *parameters)((name, ctypes.pythonapi))


_new_function = python_api("PyCFunction_NewEx", py_object, c_void_p, py_object, c_void_p)
_allocate_lock = python_api("PyThread_allocate_lock", c_void_p)
_acquire_lock = python_api("PyThread_acquire_lock", c_int, c_void_p, c_int)
capsule_name = python_api("PyCapsule_GetName", ctypes.c_char_p, ctypes.py_object)
_capsule_pointer = python_api("PyCapsule_GetPointer", ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)


def capsule_address(capsule: Any) -> int:
    return int(_capsule_pointer(capsule, capsule_name(capsule)))


def new_bell() -> int:
    """A native lock that is held until someone rings it."""
    bell: int | None = _allocate_lock()
    if bell is None:
        raise MemoryError
    _acquire_lock(bell, 0)
    return bell


def _compile() -> bytes:
    from .module import object_code

    return object_code()


class Launcher:
    submit: Callable[..., None]
    add_task: Callable[..., None]
    settle: Callable[[int], int]
    cancel: Callable[[int], None]
    retire: Callable[[int], None]

    def __init__(self) -> None:
        names = [f"pyasc_{name}" for name in (*_FUNCTIONS, *_PYTHON_FUNCTIONS, "settings", "pool")]
        self._library = cache.load(cache.key("launcher"), _compile, names).library
        address = self._library.address
        for name, types in _FUNCTIONS.items():
            setattr(self, name, ctypes.PYFUNCTYPE(*types)(address(f"pyasc_{name}")))
        self._definitions = {
            name: _MethodDef(name.encode(), address(f"pyasc_{name}"), flags)
            for name, flags in _PYTHON_FUNCTIONS.items()
        }
        # Our threads run this code until the process is gone, so it must outlive the interpreter.
        python_api("Py_IncRef", None, py_object)(self)
        self._pool = Pool.from_address(address("pyasc_pool"))
        self._openmp: system.OpenMP | None = None
        self._has_seen_torch = False
        self.settings = Settings.from_address(address("pyasc_settings"))
        threads.govern(self.settings)
        self.settings.cache_bytes = system.last_level_cache_bytes() * 3 // 2  # a little over still mostly hits
        self.settings.first_item = FIRST_ITEM
        self.settings.clock = time.CLOCK_MONOTONIC
        self.settings.simulations = ctypes.addressof(_switches.simulations)
        self._reset_pool(threading.main_thread().ident)
        os.register_at_fork(before=self._before_fork, after_in_child=self._after_fork)

    def _reset_pool(self, main_thread: int | None) -> None:
        self._pool.alarm, self._pool.all_left = Alarm.STOPPED, new_bell()
        self.settings.main_thread = main_thread

    def _before_fork(self) -> None:
        # If we were the ones who started OpenMP's threads, the child's first parallel torch call would wait for them.
        if self._openmp is not None:
            ctypes.CFUNCTYPE(c_int, c_int)(self._openmp.pause)(_OMP_PAUSE_SOFT)

    def _after_fork(self) -> None:
        self._openmp = self.settings.omp_parallel = None
        ctypes.memset(ctypes.addressof(self._pool), 0, ctypes.sizeof(Pool))
        self._reset_pool(threading.get_ident())

    def share_threads_with_torch(self) -> None:
        if not self._has_seen_torch and hasattr(sys.modules.get("torch"), "Tensor"):
            self._has_seen_torch = True
            self._openmp = openmp = system.loaded_openmp()
            if openmp is not None:
                self.settings.omp_thread_number = openmp.thread_number
                self.settings.omp_max_threads = openmp.max_threads
                self.settings.thread_clock = openmp.thread_clock
                self.settings.omp_parallel = openmp.parallel

    def function(self, name: str, state: object) -> Callable[..., Any]:
        """A routine as a Python function, which gets `state` as its `self`."""
        function: Callable[..., Any] = _new_function(ctypes.addressof(self._definitions[name]), state, None)
        return function


_load = functools.cache(Launcher)


@functools.cache
def launcher() -> Launcher:
    with cache.lock:
        return _load()

"""What we ask the operating system. Every Linux-only call is here, with a fallback for other POSIX systems."""

from __future__ import annotations

import contextlib
import ctypes
import glob
import os
from typing import NamedTuple

_DEFAULT_CACHE_BYTES = 32 << 20
_FORKED_WITHOUT_EXEC = 0x40  # PF_FORKNOEXEC


class OpenMP(NamedTuple):
    """The entry points of an OpenMP runtime that something else has loaded."""

    parallel: int
    thread_number: int
    max_threads: int
    pause: int
    thread_clock: int  # pthread_getcpuclockid, which tells whether its threads are spinning


def _read(path: str) -> str:
    with open(path, encoding="ascii", errors="replace") as file:
        return file.read()


def usable_cpus() -> int:
    """The CPUs that this process may run on, within its container's quota."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with contextlib.suppress(OSError, ValueError):
        quota, period = map(int, _read("/sys/fs/cgroup/cpu.max").split())
        cpus = min(cpus, -(-quota // period))
    return cpus


def last_level_cache_bytes() -> int:
    with contextlib.suppress(OSError, ValueError):
        paths = glob.glob("/sys/devices/system/cpu/cpu0/cache/index*/size")
        return max(int(_read(path).strip().removesuffix("K")) for path in paths) * 1024
    return _DEFAULT_CACHE_BYTES


def may_be_forked() -> bool:
    """False only if this process is known not to be a forked copy of another, even one made before our import."""
    with contextlib.suppress(OSError, ValueError, IndexError):
        flags = int(_read("/proc/self/stat").rpartition(")")[2].split()[6])
        return flags == 0 or bool(flags & _FORKED_WITHOUT_EXEC)  # sandboxes report no flags at all
    return True


def loaded_openmp() -> OpenMP | None:
    """GNU OpenMP, if it is already in the process and can be used: in a forked child it hangs."""
    if may_be_forked():
        return None
    for name in (None, "libgomp.so.1"):
        with contextlib.suppress(OSError, AttributeError):
            library = ctypes.CDLL(name, mode=os.RTLD_NOLOAD)
            symbols = ("GOMP_parallel", "omp_get_thread_num", "omp_get_max_threads", "omp_pause_resource_all")
            functions = [*map(library.__getitem__, symbols), ctypes.CDLL(None)["pthread_getcpuclockid"]]
            return OpenMP(*(ctypes.cast(function, ctypes.c_void_p).value or 0 for function in functions))
    return None

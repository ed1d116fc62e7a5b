"""The spin locks under which kernels combine atomically with GM. They are the process's, since streams share arrays."""

from __future__ import annotations

import ctypes
import os

SYMBOL = "pyasc_locks"
COUNT, SPACING = 256, 64  # each has a cache line of its own
RANGE_BYTES = 4096  # of GM, which one lock covers; ranges take the locks in turn

_table = (ctypes.c_char * (COUNT * SPACING))()
ADDRESS = ctypes.addressof(_table)
os.register_at_fork(after_in_child=lambda: ctypes.memset(ADDRESS, 0, len(_table)))

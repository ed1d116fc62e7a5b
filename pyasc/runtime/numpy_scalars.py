"""Finds the kernels that the simulator cannot run as plain Python, because they compute with NumPy's scalars.

Python keeps `np.float32(s) * 7` in 32 bits, where a kernel's scalars have 64.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..errors import CompileError
from ..ir.program import Program
from ..ir.signature import Signature, constants
from ..jit.tracer.heap import Heap
from ..jit.tracer.host_reads import HostReads
from ..jit.tracer.replacements import numpy_type
from ..jit.tracer.source import is_ours
from ..jit.watch import Watch


class Verdict(NamedTuple):
    needs_trace: bool
    watch: Watch  # of all that the verdict rests on


def examine(function: Any, signature: Signature, trace: Callable[[], Program]) -> Verdict:
    """Only a trace can tell, but that takes time and runs the kernel's host code. So it is made only for a kernel that
    can reach something of NumPy's, and nothing with effects, such as a debugger."""
    reads = HostReads(Heap())
    # A template's kernel is our code, which is not looked into, with the user's in its closure.
    cells = function.__closure__ if is_ours(function.__module__) else None
    reads.whole(reads.reached((function, *[cell.cell_contents for cell in cells or ()], *constants(signature))))
    if reads.watch.is_complete and any(isinstance(it, np.generic | np.ndarray) or numpy_type(it) for it in reads.hosts):
        with contextlib.suppress(CompileError):  # Python runs what the compiler refuses
            return Verdict(trace().widens_numpy_scalars, reads.watch)
    return Verdict(False, reads.watch)

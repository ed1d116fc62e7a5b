"""Keys under which host code remembers what it worked out for a call's arrays.

Calls with equal fingerprints have the same classes, dtypes, shapes, contiguity and writability, and overlap alike.
"""

from __future__ import annotations

import ctypes
import functools
import itertools
import sys
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from ..dynamo import hidden_from_dynamo
from ..launcher import probes
from ..launcher.library import launcher
from .arrays import has_tangent, is_tensor

_BARE = {type(None), bool, int, float, *np.sctypeDict.values()}  # what may stand in for an array


@hidden_from_dynamo
def _in_python(*values: Any) -> Hashable | None:
    """None unless each value is a NumPy array, a dense torch CPU tensor, a number or None."""
    parts: list[Any] = []
    spans = []
    for value in values:
        parts.append(type(value))
        if isinstance(value, np.ndarray):
            parts.append((value.shape, value.dtype, value.flags.num))
            spans.append((value.ctypes.data, value.nbytes))
        elif is_tensor(value):
            torch = sys.modules["torch"]
            if type(value) not in (torch.Tensor, torch.nn.Parameter) or not value.is_cpu or has_tangent(value):
                return None
            needs_grad = value.requires_grad and torch.is_grad_enabled()
            try:
                parts.append((value.shape, value.dtype, value.is_contiguous(), value.is_neg(), needs_grad))
                spans.append((value.data_ptr(), value.nbytes))
            except RuntimeError:  # it is sparse or nested, or has no storage
                return None
        elif type(value) not in _BARE:
            return None
    return *parts, *[-a[1] < a[0] - b[0] < b[1] for a, b in itertools.combinations(spans, 2)]


of: Callable[..., Hashable | None] = _in_python


@functools.cache
def _native(torch: Any) -> Callable[..., Hashable | None]:
    if not (probes.objects_are_as_expected() and probes.arrays_are_as_expected()):
        return _in_python
    layout = torch and probes.torch_layout(torch)
    of_torch = (torch.Tensor, torch.nn.Parameter, ctypes.addressof(layout)) if layout else (None,) * 3
    return launcher().function("fingerprint", (_in_python, np.ndarray, *of_torch))


def go_native() -> None:
    """Called once the launcher is loaded, which a process that only simulates never needs."""
    global of
    torch = sys.modules.get("torch")
    of = _native(torch if hasattr(torch, "nn") else None)
